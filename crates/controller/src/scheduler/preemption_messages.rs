//! What a victim and its preemptor are told of each other. A Workload is named only within its own namespace.

use berth_engine::PreemptionCause;
use berth_report::messages::preemption_message;

use crate::ids::WorkloadId;
use crate::lifecycle::Event;
use crate::store::Store;

pub(super) fn for_victim(
    store: &Store,
    victim: WorkloadId,
    (preemptor, queue): (WorkloadId, &str),
    cause: PreemptionCause,
) -> String {
    let (Some(victim), Some(preemptor)) = (store.workloads.get(victim), store.workloads.get(preemptor)) else {
        return String::new();
    };
    let meta = &preemptor.meta;
    let who = if meta.namespace == victim.meta.namespace { &format!("Workload {}", meta.name) } else { "a Workload" };
    preemption_message((who, &meta.uid), queue, cause)
}

pub(super) fn for_preemptor(store: &Store, preemptor: WorkloadId, victims: &[WorkloadId]) -> Event {
    let namespace = store.workloads.get(preemptor).map(|preemptor| &preemptor.meta.namespace);
    let victims = Vec::from_iter(victims.iter().filter_map(|id| Some(&store.workloads.get(*id)?.meta)));
    let visible = victims.iter().filter(|victim| Some(&victim.namespace) == namespace);
    let mut names = Vec::from_iter(visible.map(|victim| victim.name.to_string()));
    let hidden = victims.len() - names.len();
    let and = if names.is_empty() { "" } else { "and " };
    names.extend((hidden > 0).then(|| format!("{and}{hidden} in other namespaces")));
    let noun = if victims.len() == 1 { "Workload" } else { "Workloads" };
    Event::new("PreemptedWorkload", format!("Preempted {} {noun}: {}", victims.len(), names.join(", ")))
}
