//! The finalizer that keeps a ClusterQueue, flavor, topology, admission check or worker from being deleted while it is in use.

use berth_api::validation::RESOURCE_IN_USE_FINALIZER;

use crate::object::Meta;
use crate::reconcilers::Context;
use crate::watched_kind::WatchedKind;

/// The finalizers that the object should have. None if it has those.
pub(super) fn changed<'a>(kind: WatchedKind, meta: &'a Meta, cx: &Context) -> Option<Vec<&'a str>> {
    let (catalog, cache, name) = (&cx.store.catalog, &cx.scheduler.cache, &*meta.name);
    let mut queues = catalog.cluster_queues.values().map(|queue| &queue.spec);
    let is_needed = match kind {
        WatchedKind::ClusterQueue
        | WatchedKind::ResourceFlavor
        | WatchedKind::Topology
        | WatchedKind::AdmissionCheck
            if !meta.is_deleting() =>
        {
            true
        }
        WatchedKind::ClusterQueue => {
            cache.queue_usage.of_cluster_queue(name).reserving > 0 || cache.unstored.has_admissions_in(name)
        }
        WatchedKind::ResourceFlavor => queues.any(|queue| queue.flavor_names().any(|flavor| **flavor == *name)),
        WatchedKind::Topology => catalog.flavors.values().any(|flavor| flavor.topology_name.as_deref() == Some(name)),
        WatchedKind::AdmissionCheck => queues.any(|queue| queue.check_names().any(|check| **check == *name)),
        WatchedKind::MultiKueueCluster => {
            super::workers::is_in_use(name, meta.has_finalizer(RESOURCE_IN_USE_FINALIZER), cx.store)
        }
        _ => return None,
    };
    let others = meta.finalizers.iter().map(String::as_str).filter(|name| *name != RESOURCE_IN_USE_FINALIZER);
    let wanted = Vec::from_iter(others.chain(is_needed.then_some(RESOURCE_IN_USE_FINALIZER)));
    // The API server refuses a new finalizer on an object that is being deleted.
    let can_change = !(is_needed && meta.is_deleting());
    (can_change && wanted.len() != meta.finalizers.len()).then_some(wanted)
}
