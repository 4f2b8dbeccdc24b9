//! Finds the queued job that an object descends from, by following controller references through the API server.

use berth_api::config::Settings;
use berth_api::names;
use berth_api::paths::{collection, group_of};
use berth_model::jobs::{asks_for_queue, is_queued_separately};
use kube::Client;

use crate::managed_fields::without_managed_fields;
use crate::object::{Object, OwnerReference};

/// Bounds the search, since owner references can form a cycle.
pub(crate) const MAX_OWNER_DEPTH: usize = 10;

/// A ReplicaSet is never queued, but links a pod to its Deployment.
fn is_replica_set(owner: &OwnerReference) -> bool {
    owner.kind == "ReplicaSet" && group_of(&owner.api_version) == "apps"
}

fn is_unqueued_kind(owner: &OwnerReference, settings: &Settings) -> bool {
    owner.job_kind().is_some_and(|kind| !kind.is_followed(settings))
        && !settings.integrations.is_external(&owner.api_version, &owner.kind)
}

/// Whether the owner's kind can be queued, or can be the child of a queued kind. A JobSet that is not queued itself may
/// belong to a queued TrainJob.
pub(crate) fn may_lead_to_queued_job(owner: &OwnerReference, settings: &Settings) -> bool {
    owner.job_kind().is_some()
        || settings.integrations.is_external(&owner.api_version, &owner.kind)
        || is_replica_set(owner)
}

/// The owners of an object that has a queued ancestor.
pub(crate) struct Ancestors {
    /// The object's direct controller.
    pub(crate) parent: Object,
    /// The topmost queued ancestor.
    pub(crate) queued: Object,
}

/// Searches upwards from `owner`. The search ends at an owner that is gone, or that is queued separately from its own
/// owner.
pub(crate) async fn queued_ancestor(
    client: &Client,
    settings: &Settings,
    (namespace, owner): (&str, OwnerReference),
) -> kube::Result<Option<Ancestors>> {
    let (mut next, mut parent, mut topmost) = (Some(owner), None, None);
    for _ in 0..MAX_OWNER_DEPTH {
        let Some(owner) = next.take().filter(|owner| may_lead_to_queued_job(owner, settings)) else { break };
        let found = match read(client, settings, namespace, &owner).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => None,
            // Berth's role may lack the right to read kinds that are not queued.
            Err(kube::Error::Api(status)) if status.is_forbidden() && is_unqueued_kind(&owner, settings) => None,
            found => found?.filter(|found| found.meta.uid == owner.uid),
        };
        let Some(found) = found else { break };
        let object = without_managed_fields(&found.json);
        next = found.meta.controller().filter(|_| !is_queued_separately(&object, settings)).cloned();
        parent.get_or_insert_with(|| found.clone());
        let is_queued = match owner.job_kind().filter(|kind| kind.is_followed(settings)) {
            Some(kind) => kind.is_queued(&object, settings),
            None => {
                settings.integrations.is_external(&owner.api_version, &owner.kind) && asks_for_queue(&object, settings)
            }
        };
        topmost = is_queued.then_some(found).or(topmost);
    }
    Ok(parent.zip(topmost).map(|(parent, queued)| Ancestors { parent, queued }))
}

async fn read(
    client: &Client,
    settings: &Settings,
    namespace: &str,
    owner: &OwnerReference,
) -> kube::Result<Option<Object>> {
    // The API server does not validate the name in an owner reference, and the name becomes part of a URL.
    if names::dns_subdomain(&owner.name).is_err() || names::dns_label(namespace).is_err() {
        return Ok(None);
    }
    let mut externals = settings.integrations.external_frameworks.iter();
    let external = externals.find(|known| known.kind == owner.kind && known.group == group_of(&owner.api_version));
    let path = match (external, owner.job_kind()) {
        (Some(known), _) => {
            let api_version = format!("{}/{}", known.group, known.version);
            let served = client.list_api_group_resources(&api_version).await?.resources;
            let resource = served.iter().find(|resource| resource.kind == known.kind && !resource.name.contains('/'));
            let Some(resource) = resource else { return Ok(None) };
            collection(&api_version, &resource.name, if resource.namespaced { namespace } else { "" })
        }
        (None, Some(kind)) => collection(&kind.api_version(), kind.plural, namespace),
        (None, None) => collection("apps/v1", "replicasets", namespace),
    };
    let request = http::Request::get(format!("{path}/{}", owner.name)).body(Vec::new());
    client.request(request.map_err(kube::Error::HttpError)?).await.map(Some)
}
