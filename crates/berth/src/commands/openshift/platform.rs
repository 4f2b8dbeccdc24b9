//! Reads OpenShift AI's resources with the user's own permissions, so that it works while Berth is down.

use berth_api::json::{condition, items, name_of, namespace_of};
use berth_api::quantity::Quantity;
use berth_api::resources::{GROUP, OLD_VERSION, VERSION};
use berth_install::openshift::enforcement::default_queue;
use berth_install::openshift::profile::HardwareProfile;
use berth_install::openshift::{
    DASHBOARD_CONFIG, DATA_SCIENCE_CLUSTER, HARDWARE_PROFILE, INITIALIZATION, KUEUE, KueueComponent, OptIn,
    OptionalKind, embedded,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::client::{ApiClient, ApiErrorExt, ApiErrorKind, PAGE_SIZE};

pub(super) const NAMESPACES: &str = "/api/v1/namespaces";
const DASHBOARD_NAME: &str = "odh-dashboard-config";

/// One of Kueue's kinds in both API versions, since an embedded Kueue serves only the older version.
const fn of_kueue(name: &'static str, plural: &'static str) -> OptionalKind {
    OptionalKind { group: GROUP, versions: &[VERSION, OLD_VERSION], name, plural }
}

pub(super) const LOCAL_QUEUE: OptionalKind = of_kueue("LocalQueue", "localqueues");
pub(super) const CLUSTER_QUEUE: OptionalKind = of_kueue("ClusterQueue", "clusterqueues");
pub(super) const WORKLOAD: OptionalKind = of_kueue("Workload", "workloads");

/// Calls `take` for each object of a kind in `namespace`, or in all namespaces if that is empty. Returns whether the
/// cluster serves the kind.
pub(super) fn visit(
    client: &ApiClient,
    kind: OptionalKind,
    namespace: &str,
    mut take: impl FnMut(&Value),
) -> anyhow::Result<bool> {
    for path in kind.collections(namespace) {
        if client.visit(&path, &[], |object| take(object))? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Lists the objects of a kind. Empty if the cluster does not serve it.
pub(super) fn all(client: &ApiClient, kind: OptionalKind, namespace: &str) -> anyhow::Result<Vec<Value>> {
    let mut found = Vec::new();
    visit(client, kind, namespace, |object| found.push(object.clone())).map(|_| found)
}

pub(super) fn is_served(client: &ApiClient, kind: OptionalKind) -> anyhow::Result<bool> {
    match client.get::<APIResourceList>(&format!("/apis/{}", kind.api_version())) {
        Err(error) if error.api_kind() == Some(ApiErrorKind::NotServed) => Ok(false),
        found => Ok(found?.resources.iter().any(|served| served.name == kind.plural)),
    }
}

#[derive(Default)]
pub(super) struct PlatformState {
    pub(super) component: Option<KueueComponent>,
    pub(super) kueue: Option<Value>,
    pub(super) dashboard: Option<Value>,
    pub(super) namespaces: Vec<Value>,
    local_queues: Vec<Value>,
    cluster_queues: Vec<Value>,
    profiles: Vec<Value>,
    /// The kinds that the caller may not read.
    pub(super) forbidden: Vec<&'static str>,
}

impl PlatformState {
    /// Reads the state of the namespace `scope`, or with None of all namespaces.
    pub(super) fn read(client: &ApiClient, scope: Option<&str>) -> anyhow::Result<Self> {
        let mut forbidden = Vec::new();
        let mut read = |kind: OptionalKind, namespace: &str| match all(client, kind, namespace) {
            Err(error) if error.is_forbidden() => {
                forbidden.push(kind.name);
                Ok(Vec::new())
            }
            found => found,
        };
        let mut dashboards = read(DASHBOARD_CONFIG, "")?;
        dashboards.retain(|dashboard| name_of(dashboard) == DASHBOARD_NAME);
        // A user's project may have a dashboard configuration of the same name. The platform's is preferred.
        let initializations = if dashboards.len() > 1 { read(INITIALIZATION, "")? } else { Vec::new() };
        let platform_namespaces = embedded::namespaces(&initializations);
        let dashboard =
            dashboards.into_iter().min_by_key(|dashboard| !platform_namespaces.contains(&namespace_of(dashboard)));
        let mut profiles = read(HARDWARE_PROFILE, scope.unwrap_or_default())?;
        if let Some(shared) =
            dashboard.as_ref().map(namespace_of).filter(|shared| scope.is_some_and(|scope| scope != *shared))
        {
            profiles.extend(read(HARDWARE_PROFILE, shared)?);
        }
        Ok(Self {
            component: read(DATA_SCIENCE_CLUSTER, "")?.first().map(KueueComponent::of),
            kueue: read(KUEUE, "")?.pop(),
            local_queues: read(LOCAL_QUEUE, scope.unwrap_or_default())?,
            cluster_queues: read(CLUSTER_QUEUE, "")?,
            namespaces: match scope {
                Some(name) => vec![client.get(&format!("{NAMESPACES}/{name}"))?],
                None => client.list(NAMESPACES, &[], PAGE_SIZE)?,
            },
            dashboard,
            profiles,
            forbidden,
        })
    }

    pub(super) fn may_read(&self, kind: OptionalKind) -> bool {
        !self.forbidden.contains(&kind.name)
    }

    /// The dashboard's `disableKueue`, which defaults to true. None if there is no dashboard.
    pub(super) fn disables_kueue(&self) -> Option<bool> {
        self.dashboard.as_ref().map(|dashboard| dashboard["spec"]["dashboardConfig"]["disableKueue"] != false)
    }

    pub(super) fn queues_in(&self, namespace: &str) -> Vec<Value> {
        self.local_queues.iter().filter(|queue| namespace_of(queue) == namespace).cloned().collect()
    }

    pub(super) fn default_queue_in(&self, namespace: &str) -> Option<String> {
        default_queue(&self.queues_in(namespace), self.component.as_ref()).map(str::to_owned)
    }

    /// Why a LocalQueue can admit nothing, if it cannot.
    pub(super) fn obstacle(&self, local_queue: &Value, namespace: &Value) -> Option<String> {
        let (active, name) = (condition(local_queue, "Active"), &local_queue["spec"]["clusterQueue"]);
        if active["status"] != "True" {
            return Some(active["message"].as_str().unwrap_or("no controller has seen it yet").to_owned());
        }
        let spec = &self.cluster_queues.iter().find(|queue| name == name_of(queue))?["spec"];
        let flavors = items(&spec["resourceGroups"]).flat_map(|group| items(&group["flavors"]));
        let quotas = flavors.flat_map(|flavor| items(&flavor["resources"]));
        let mut quotas = quotas.filter_map(|quota| Quantity::deserialize(&quota["nominalQuota"]).ok());
        let may_borrow = !spec["cohortName"].is_null() || !spec["cohort"].is_null();
        let has_quota = quotas.any(|quota| may_borrow || quota.parse().is_ok_and(|exact| !exact.is_zero()));
        let labels = Deserialize::deserialize(&namespace["metadata"]["labels"]).unwrap_or_default();
        let selector = Deserialize::deserialize(&spec["namespaceSelector"]).ok().flatten();
        let is_selected = selector.is_some_and(|selector| berth_api::selector::matches(&selector, &labels));
        let lack = [(is_selected, "does not select this namespace"), (has_quota, "has no quota")];
        lack.iter()
            .find(|(holds, _)| !holds)
            .map(|(_, lack)| format!("ClusterQueue {} {lack}", name.as_str().unwrap_or_default()))
    }

    /// The enabled hardware profiles of a project and of the dashboard's namespace.
    pub(super) fn profiles_for(&self, namespace: &str) -> impl Iterator<Item = HardwareProfile<'_>> {
        let shared = self.dashboard.as_ref().map(namespace_of);
        let visible_namespaces = [Some(namespace.to_owned()), shared.map(str::to_owned)];
        let near = self
            .profiles
            .iter()
            .filter(move |profile| visible_namespaces.iter().flatten().any(|home| home == namespace_of(profile)));
        near.map(HardwareProfile).filter(|profile| !profile.is_disabled())
    }

    /// The names of the hardware profiles that the dashboard offers to the users of a project.
    pub(super) fn offered_in(&self, namespace: &Value) -> Vec<String> {
        let (queues, is_managed) = (self.queues_in(name_of(namespace)), OptIn::of(namespace) == OptIn::Managed);
        let is_offered = |profile: &HardwareProfile| match profile.queue() {
            Some(queue) => {
                is_managed && self.disables_kueue() != Some(true) && queues.iter().any(|local| name_of(local) == queue)
            }
            None => !is_managed,
        };
        self.profiles_for(name_of(namespace)).filter(is_offered).map(|profile| profile.name().to_owned()).collect()
    }
}
