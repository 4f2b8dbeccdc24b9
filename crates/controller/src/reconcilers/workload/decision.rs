//! What the scheduler has to say about a Workload and its pods, in the terms of the Workload's lifecycle.

use std::sync::Arc;

use berth_engine::{EmptyCluster, Synced};
use berth_model::catalog::engine_policy;
use berth_model::digest::requests;

use crate::ids::WorkloadId;
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::EVICTED;
use crate::lifecycle::variants::Family;
use crate::lifecycle::workload::{ObservedPods, SchedulerDecision};
use crate::reconcilers::Context;
use crate::reconcilers::provisioning::{ProvisioningReconciler, may_have_requests};
use crate::scheduler::{QueueState, Relocation, Scheduler, engine_input};
use crate::store::{PodRecord, Store};
use crate::watched_kind::WatchedKind;

/// The decision that is ready to be stored, if any. A pending Workload gets its reason only if it `needs_reason`.
pub(super) fn for_workload(
    id: WorkloadId,
    stored: &StoredWorkload,
    needs_reason: bool,
    cx: &Context,
) -> SchedulerDecision {
    let (store, scheduler) = (cx.store, cx.scheduler);
    let (entry, unstored) = (scheduler.entry(id), &scheduler.cache.unstored);
    if let Some(assumed) = &entry.assumed {
        let may_predecessor_change =
            store.predecessor(stored).is_some_and(|(predecessor, _)| cx.queue.in_flight.is_unsettled(predecessor));
        if may_predecessor_change || !unstored.may_store_admission(assumed, store) {
            return SchedulerDecision::None;
        }
        let decided = assumed.whole.as_deref().unwrap_or(&assumed.allocation.admission);
        let mut admission = stored.spec.admission(&assumed.workload.queue, decided);
        store.catalog.mark_delayed(&mut admission);
        let queue = store.catalog.cluster().queues.get(&assumed.workload.queue);
        return match queue.filter(|_| assumed.allocation.is_trial) {
            Some(queue) => SchedulerDecision::AdmitForTrial(admission, queue.trial_run.unwrap_or(0)),
            None => SchedulerDecision::Admit(admission),
        };
    }
    if let Some(preemption) = entry.preemption.as_ref().filter(|preemption| unstored.may_store_eviction(preemption)) {
        return SchedulerDecision::Preempt { cause: preemption.cause, message: preemption.message.clone() };
    }
    if entry.runs_on && stored.is_on_trial() {
        return SchedulerDecision::RunOn;
    }
    if must_change_flavors(stored, store, scheduler) == Some(true) {
        let message = "Queued again, since it was scaled from zero to more pods than its flavor can ever hold";
        return SchedulerDecision::EvictForFlavorMigration(message.to_owned());
    }
    match (entry.relocation.as_deref().zip(stored.admission()), &entry.state) {
        (Some((Relocation::Move(moved), admission)), _) => {
            SchedulerDecision::Relocate(stored.spec.relocated(admission, moved))
        }
        (Some((Relocation::Requeue(why), _)), _) => SchedulerDecision::EvictForNodeFailure(why.clone()),
        (None, QueueState::Blocked(why)) if needs_reason => {
            SchedulerDecision::Pending { why: (**why).clone(), requests: Vec::new() }
        }
        (None, QueueState::Queued(workload)) if needs_reason => {
            let Some(reason) = scheduler.engine().explain(id) else { return SchedulerDecision::None };
            let why = scheduler.unavailable_pools(store).wait(workload.queue.clone(), reason);
            SchedulerDecision::Pending { why, requests: requests(workload) }
        }
        _ => SchedulerDecision::None,
    }
}

/// Whether an elastic job without pods has grown to more than its flavors can ever hold, while other flavors could hold
/// it. It must then be queued again, since a job's node selector cannot change while it runs. No work is lost.
fn must_change_flavors(stored: &StoredWorkload, store: &Store, scheduler: &Scheduler) -> Option<bool> {
    let ((id, slice), engine, catalog) = (store.successors(stored).next()?, scheduler.engine(), &store.catalog);
    store.queued_kind(stored)?;
    if engine_input::base(store, stored)?.held.pods() > 0 || !engine.explain(id)?.is_permanent() {
        return None;
    }
    let pod_sets = catalog.pod_sets(&slice.meta.namespace, &slice.spec, &[]).ok()?;
    let whole = engine_input::workload(store, slice, engine.workload(id)?.queue.clone(), pod_sets);
    let mut empty = EmptyCluster::new(engine_policy(&catalog.settings), catalog.cluster(), engine.node_cache().nodes());
    Some(empty.permanent_reason(Arc::new(whole)).is_none())
}

pub(super) fn family<'a>(stored: &'a StoredWorkload, store: &'a Store, scheduler: &Scheduler) -> Option<Family<'a>> {
    let family = store.family(stored)?;
    let is_undecided =
        |id: &WorkloadId| scheduler.entry(*id).assumed.is_some() || scheduler.entry(*id).preemption.is_some();
    let undecided = store.workloads.owned_by(&family.parent.meta.uid).filter(|(id, _)| is_undecided(id));
    Some(Family { undecided: undecided.map(|(_, variant)| variant).collect(), ..family })
}

pub(super) fn observed_pods<'a>(
    id: WorkloadId,
    stored: &'a StoredWorkload,
    provisioning: &'a ProvisioningReconciler,
    store: &'a Store,
    scheduler: &'a Scheduler,
) -> ObservedPods<'a> {
    let engine = scheduler.engine();
    let has_requests = || stored.is(EVICTED) && may_have_requests(stored, store);
    let violation = scheduler.cache.resource_quotas.likely_violation(id, &stored.meta.namespace);
    ObservedPods {
        has_room_reserved: (engine.synced() == Synced::NodesAndPods).then(|| engine.node_cache().is_fully_assumed(id)),
        unhealthy_node: scheduler.placement.unhealthy_node(id),
        is_cleanup_pending: stored.is_releasing_quota() && (waits_for_pods(stored, store, scheduler) || has_requests()),
        running_pods: scheduler.cache.running_pods(&stored.name_on_pods()),
        over_quota: scheduler.pod_charges.reason_to_stop(id),
        quota_violation: violation.filter(|_| store.watches.is_readable(WatchedKind::Pod)),
        provisioning_requests: provisioning.request_states(id, stored, store),
    }
}

/// Whether the Workload must keep its quota because pods of it may still run.
fn waits_for_pods(stored: &StoredWorkload, store: &Store, scheduler: &Scheduler) -> bool {
    let is_suspended_by_berth = store.queued_kind(stored).is_some_and(|kind| kind.is_suspendable());
    let queue = stored.admission().and_then(|admission| store.catalog.cluster().queues.get(&*admission.cluster_queue));
    let has_room_on_nodes = stored.has_topology_assignment() || queue.is_some_and(|queue| queue.checks_room());
    // Whatever else stops a Workload's pods knows when they are deleted, but not when their room on the nodes is free.
    let counts = |pod: &PodRecord| {
        (is_suspended_by_berth || pod.is_terminating()) && scheduler.pods.may_run(pod, scheduler.engine(), store.now)
    };
    (is_suspended_by_berth || has_room_on_nodes)
        && store.watches.is_readable(WatchedKind::Pod)
        && (!store.watches.is_listed(WatchedKind::Pod) || store.pods.of(&stored.name_on_pods()).any(counts))
}
