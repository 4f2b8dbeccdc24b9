//! Logs what the scheduler holds in memory. SIGUSR2 asks for it, as in Kueue.

use std::collections::BTreeMap;

use berth_model::amounts::quantity;

use super::{View, WorkloadView};
use crate::scheduler::QueueState;
use crate::statistics::all_cohorts;

fn balances(view: &View, name: &str, is_queue: bool) -> String {
    let each = view.engine().balances(name, is_queue).into_iter().map(|it| {
        let [uses, owns] = [it.uses, it.owns].map(|amount| quantity(&it.resource, amount));
        format!("{} of {owns} {} on {}", uses, it.resource, it.flavor)
    });
    Vec::from_iter(each).join(", ")
}

pub(crate) fn log(view: &View) {
    let (catalog, mut workloads) = (&view.store.catalog, BTreeMap::<_, [Vec<String>; 3]>::new());
    for WorkloadView { id, stored, entry } in view.workloads() {
        let list = match entry.state {
            QueueState::NotQueued if view.engine().allocation(id).is_some() => 0,
            QueueState::NotQueued => continue,
            QueueState::Queued(_) => 1,
            QueueState::Blocked(_) => 2,
        };
        let of_queue = workloads.entry(view.store.cluster_queue_of(stored).unwrap_or_default()).or_default();
        of_queue[list].push(format!("{}/{}", stored.meta.namespace, stored.meta.name));
    }
    for (name, queue) in &catalog.cluster().queues {
        let [holding, pending, blocked] = workloads.remove(&**name).unwrap_or_default().map(|names| names.join(" "));
        let (cohort, usage) = (queue.cohort.as_deref(), balances(view, name, true));
        tracing::info!(%name, cohort, is_active = queue.active, usage, holding, pending, blocked, "Dump of a ClusterQueue");
    }
    all_cohorts(catalog)
        .iter()
        .for_each(|name| tracing::info!(%name, usage = balances(view, name, false), "Dump of a cohort"));
    for capacity in view.engine().node_cache().free_capacity().filter(|_| view.store.watches.keeps_all_pods) {
        let free = Vec::from_iter(
            capacity.resources().map(|(resource, free, _)| format!("{} {resource}", quantity(resource, free))),
        );
        tracing::info!(name = %capacity.node.name, free = free.join(", "), "Dump of a node");
    }
}
