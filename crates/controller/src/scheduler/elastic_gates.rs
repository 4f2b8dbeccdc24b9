//! Chooses the pods that may pass the elastic gate, which keeps a job's pods within the quota that it holds.
//!
//! Every pod of an elastic job has that gate. The pod of any other job has it if its pod set was full when it was made.

use std::collections::BTreeSet;

use berth_engine::{Amount, Assignment, Engine};

use super::pods::PodTracker;
use super::{Context, engine_input};
use crate::change::Change;
use crate::ids::{NamespacedName, PodId};
use crate::store::{PodRecord, Store};
use crate::watched_kind::WatchedKind;

#[derive(Default)]
pub(super) struct ElasticGates {
    /// The Workloads that may have pods to let through, by the name that their pods carry.
    dirty: BTreeSet<NamespacedName>,
}

impl ElasticGates {
    pub(super) fn on_change(&mut self, change: &Change, store: &Store) {
        let name = match change {
            Change::GatedPods(name) => {
                self.dirty.insert(name.clone());
                return;
            }
            Change::WorkloadPods(name) => Some(name.clone()),
            Change::Workload { id, .. } => store.workloads.get(*id).map(|workload| workload.name_on_pods()),
            Change::WorkloadDeleted { old, .. } => {
                // A standby takes no name from the set, so names must not outlive their job.
                self.dirty.remove(&old.name_on_pods());
                Some(old.name_on_pods())
            }
            _ => None,
        };
        self.dirty.extend(name.filter(|name| store.has_slices(name)));
    }

    /// Deals with one Workload, since the pods that pass must be charged before the next Workload's turn. Returns false
    /// if no Workload was due.
    pub(super) fn lift_next(&mut self, engine: &Engine, tracker: &mut PodTracker, cx: &mut Context) -> bool {
        let Some(name) = cx.store.watches.is_listed(WatchedKind::Pod).then(|| self.dirty.pop_first()).flatten() else {
            return false;
        };
        for pod in pods_to_let_through(&name, cx.store, engine, tracker).unwrap_or_default() {
            tracker.lift_elastic_gate(pod, cx);
        }
        true
    }
}

fn pods_to_let_through(
    name: &NamespacedName,
    store: &Store,
    engine: &Engine,
    tracker: &PodTracker,
) -> Option<Vec<PodId>> {
    let (_, stored) = store.workload_for_pods(name)?;
    let (held, queue) = (engine_input::base(store, stored)?.held, &stored.admission()?.cluster_queue);
    let pod_set_of =
        |pod: &PodRecord| stored.spec.pod_set_index(pod.pod_set()?).filter(|index| *index < held.pod_sets.len());
    let (gated, passed): (Vec<_>, Vec<_>) =
        store.pods.of(name).partition(|pod| pod.elastic_gate().is_some() && !tracker.is_passing_elastic_gate(pod.id));

    // For each pod set: how many more pods it has quota for, and how many terminating pods still use that quota.
    let mut free = Vec::from_iter(held.pod_sets.iter().map(|assignment| assignment.count));
    let mut terminating = vec![0_u32; free.len()];
    for (index, pod) in passed.into_iter().filter_map(|pod| Some((pod_set_of(pod)?, pod))) {
        if pod.is_terminating() {
            terminating[index] += u32::from(tracker.may_run(pod, engine, store.now));
        } else {
            free[index] = free[index].saturating_sub(1);
        }
    }

    // A pod may start beyond its Workload's quota if the queue has that much to spare: beside the terminating pod that it
    // replaces, or as one more pod of a job that cannot ask for more. Spare quota goes to one pod set at a time.
    let is_of_second_cluster = store.second_cluster_test(name);
    let (mut chosen, mut spare) = (Vec::new(), None);
    for (index, pod) in gated.into_iter().filter_map(|pod| Some((pod_set_of(pod)?, pod))) {
        let can_ask_for_more = stored.slice.is_some() && !is_of_second_cluster(pod.id);
        if pod.is_terminating() || (free[index] == 0 && can_ask_for_more) {
            continue;
        }
        if free[index] <= terminating[index] {
            let (pod_set, pods) =
                spare.get_or_insert_with(|| (index, spare_pods(engine, queue, &held.pod_sets[index])));
            if *pod_set != index || *pods == 0 {
                continue;
            }
            *pods -= 1;
        }
        free[index] = free[index].saturating_sub(1);
        chosen.push(pod.id);
    }
    Some(chosen)
}

/// For how many more pods like these the queue has quota.
fn spare_pods(engine: &Engine, queue: &str, pods: &Assignment) -> Amount {
    let limits = pods.resources.iter().filter_map(|assigned| {
        let available = engine.available(queue, &assigned.flavor, &assigned.resource)?;
        available.max(0).saturating_mul(pods.count.into()).checked_div(assigned.amount)
    });
    limits.min().unwrap_or(if pods.count == 0 { 0 } else { Amount::MAX })
}
