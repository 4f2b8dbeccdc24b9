//! Makes the variant of a Workload for one flavor.

use berth_api::keys;
use berth_api::resources::{API_VERSION, Workload};
use berth_model::jobs::{configured_name, variant_name};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use crate::lifecycle::{ConcurrentRole, Event, StoredWorkload};
use crate::object::decode;
use crate::queue::{Action, ObjectEvent};
use crate::request::{Request, Verb};
use crate::store::Store;
use crate::watched_kind::WatchedKind;

pub(super) fn create(parent: &StoredWorkload, flavor: &str, store: &Store) -> Action {
    let Some(ConcurrentRole::Parent(json)) = parent.concurrent.as_deref() else { return Action::Done };
    let (Workload { metadata, mut spec, .. }, meta) = (decode::<Workload>(json).0, &parent.meta);
    let (mut labels, mut annotations) = (metadata.labels.unwrap_or_default(), metadata.annotations.unwrap_or_default());
    labels.remove(keys::CONCURRENT_PARENT);
    // Nothing would lift a gate from the copy. The parent's gates hold its variants.
    annotations.remove(keys::ADMISSION_GATES);
    annotations.insert(keys::ALLOWED_FLAVORS.to_owned(), flavor.to_owned());
    spec.preemption_gates.push(berth_api::resources::PreemptionGate { name: keys::CONCURRENT_GATE.to_owned() });
    let name = configured_name(variant_name(meta.identity(), flavor), &store.catalog.settings);
    let event = ObjectEvent::about_workload(
        meta,
        Event::new("CreatedVariant", format!("Workload {name} waits for flavor {flavor}")),
    );
    let owner = OwnerReference {
        api_version: API_VERSION.to_owned(),
        kind: "Workload".to_owned(),
        name: meta.name.to_string(),
        uid: meta.uid.to_string(),
        controller: Some(true),
        block_owner_deletion: Some(true),
    };
    let metadata = ObjectMeta {
        name: Some(name),
        namespace: metadata.namespace,
        labels: Some(labels),
        annotations: Some(annotations),
        owner_references: Some(vec![owner]),
        ..ObjectMeta::default()
    };
    let variant = Workload { metadata, spec, ..Workload::default() };
    Action::send(Request::new(Verb::Create, WatchedKind::Workload.collection(&meta.namespace), &variant), meta)
        .with_events([event])
}
