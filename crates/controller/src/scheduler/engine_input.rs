//! Turns a stored Workload into the engine's terms, adding what the store knows of its job and its slices.

use std::sync::Arc;

use berth_engine::{self as engine, Admission, Allocation, Name, PodControl, PodSet, Time, TimeLimit};
use berth_model::catalog::PodAdditions;
use berth_model::growth::RunningSlice;
use berth_model::intake::{Intake, Profiles};
use berth_model::jobs::JobKind;

use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::{EVICTED, FINISHED, PODS_READY, PREEMPTED, QUOTA_RESERVED, TRIAL_RUN, finished};
use crate::object::OwnerReference;
use crate::store::{JobRecord, Store};

pub(crate) fn workload(
    store: &Store,
    stored: &StoredWorkload,
    queue: Name,
    pod_sets: Arc<[PodSet]>,
) -> engine::Workload {
    let catalog = &store.catalog;
    let checks = stored.admission().map_or(&[][..], |_| &stored.status.admission_checks);
    let intake = Intake {
        queued_at: stored.queued_at(&catalog.settings).as_millisecond(),
        limit: time_limit(store, stored),
        earlier_runs: Time::from(stored.status.accumulated_past_execution_time_seconds.unwrap_or(0)) * 1000,
        was_preempted: stored.is(PREEMPTED),
        pod_control: pod_control(store, stored),
        may_have_trial: !stored.has_had_quota()
            && stored.replaced_name().is_none()
            && store.queued_kind(stored).is_some_and(JobKind::is_suspendable),
        is_preemption_gated: stored.has_closed_preemption_gate()
            && catalog.settings.features().enforces_preemption_gates,
        profiles: if stored.has_topology_assignment() { Profiles::Always } else { Profiles::IfNeeded },
        additions: PodAdditions { uid: stored.meta.controller().map(|owner| &*owner.uid), checks },
        ..Intake::new(catalog, &stored.meta.namespace, &stored.spec)
    };
    engine::Workload {
        is_part_of_job: stored.is_variant() && store.family(stored).is_some_and(|it| it.parent.admission().is_some()),
        ..intake.build(queue, pod_sets)
    }
}

/// What a pending Workload asks for. A slice asks only for the pods that it adds to its predecessor. None if that
/// predecessor does not run in the same ClusterQueue, so that there is nothing to add to.
pub(super) fn pending(
    store: &Store,
    stored: &StoredWorkload,
    queue: Name,
    pod_sets: Arc<[PodSet]>,
) -> Option<engine::Workload> {
    let Some((_, predecessor)) = store.predecessor(stored) else {
        return Some(workload(store, stored, queue, pod_sets));
    };
    predecessor.admission().filter(|admission| *admission.cluster_queue == *queue)?;
    let growth = workload(store, stored, queue, base(store, predecessor)?.growth(&pod_sets));
    // With a higher priority, it could preempt the very job that it belongs to.
    Some(engine::Workload {
        priority: predecessor.spec.effective_priority(&store.catalog.settings),
        is_part_of_job: true,
        ..growth
    })
}

/// A Workload with a stored admission, and the quota that it holds. `moved` replaces the nodes of that admission.
pub(super) fn admitted(
    store: &Store,
    stored: &StoredWorkload,
    moved: Option<&Admission>,
) -> Option<(Arc<engine::Workload>, Allocation)> {
    let (admission, spec) = (stored.admission()?, &stored.spec);
    let reclaimed = store.catalog.effective_reclaimable(&stored.status.reclaimable_pods);
    let pod_sets = store.catalog.pod_sets(&stored.meta.namespace, spec, reclaimed).unwrap_or_default();
    let relocated = moved.map(|moved| spec.relocated(admission, moved));
    let allocation = Allocation {
        admission: Arc::new(spec.held(relocated.as_ref().unwrap_or(admission), reclaimed)),
        since: stored.true_since(QUOTA_RESERVED).unwrap_or_default(),
        started: stored.started_at(),
        evicted: stored.is(EVICTED),
        is_trial: stored.is(TRIAL_RUN),
        starting: spec.active && !stored.is(PODS_READY) && may_get_ready(store, stored),
    };
    Some((Arc::new(workload(store, stored, admission.cluster_queue.as_str().into(), pod_sets)), allocation))
}

/// A Workload that has run to its own end, with the times of its start and its end.
pub(super) fn finished_run(store: &Store, stored: &StoredWorkload) -> Option<(engine::Workload, [Time; 2])> {
    if stored.has_finished_as(finished::OWNER_NOT_FOUND) {
        return None;
    }
    let span = [stored.started_at()?, stored.true_since(FINISHED)?];
    let queue = stored.status.admission.as_ref().filter(|_| stored.slice.is_none())?.cluster_queue.as_str().into();
    let pod_sets = store.catalog.pod_sets(&stored.meta.namespace, &stored.spec, &[]).unwrap_or_default();
    Some((workload(store, stored, queue, pod_sets), span))
}

/// The quota that the Workload holds, or held when it finished.
pub(crate) fn last_admission(store: &Store, stored: &StoredWorkload) -> Option<Admission> {
    Some(
        stored.spec.held(
            stored.status.admission.as_ref()?,
            store.catalog.effective_reclaimable(&stored.status.reclaimable_pods),
        ),
    )
}

/// What a new slice adds its pods to. None unless this predecessor runs.
pub(crate) fn base<'a>(store: &Store, predecessor: &'a StoredWorkload) -> Option<RunningSlice<'a>> {
    predecessor.admission().filter(|_| predecessor.may_run())?;
    Some(RunningSlice { spec: &predecessor.spec, held: last_admission(store, predecessor)? })
}

/// In a queue that backfills, a job may have started early because of its `activeDeadlineSeconds`. So raising that
/// deadline while the job runs does not raise its time limit.
pub(crate) fn time_limit(store: &Store, stored: &StoredWorkload) -> TimeLimit {
    let admission = stored.status.admission.as_ref();
    let queue = admission.and_then(|admission| store.catalog.cluster().queues.get(&*admission.cluster_queue));
    let backfills = queue.is_some_and(|queue| queue.backfill.is_some());
    let deadline = |job: &JobRecord| if backfills { job.shortest_deadline } else { job.digest.deadline };
    TimeLimit::of(stored.spec.time_limit, store.job_of(stored).and_then(deadline))
}

/// Whether the Workload is admitted and Berth keeps room on the nodes for its pods.
pub(super) fn needs_nodes(store: &Store, stored: &StoredWorkload) -> bool {
    stored.admission().is_some()
        && (store.setup.checks_room || stored.has_topology_assignment() || stored.awaits_topology_assignment())
}

/// How the Workload's pods can be stopped.
fn pod_control(store: &Store, stored: &StoredWorkload) -> PodControl {
    let kind = store.catalog.has_nodes.then(|| store.queued_kind(stored)).flatten();
    // The pods of an elastic job that grows still run under its earlier Workload.
    kind.filter(|_| store.predecessor(stored).is_none()).map_or(PodControl::External, JobKind::pod_control)
}

/// Whether anybody will set the `PodsReady` condition. Nobody does for a kind that is not watched, nor for a job that
/// waits to grow.
fn may_get_ready(store: &Store, stored: &StoredWorkload) -> bool {
    let (settings, owners) = (&store.catalog.settings, &stored.meta.owner_references);
    let has_controller = |kind: &JobKind| {
        (kind.is_watched(settings) && store.watches.can_read(kind))
            || settings.integrations.is_external(&kind.api_version(), kind.kind)
    };
    let is_external = |owner: &OwnerReference| settings.integrations.is_external(&owner.api_version, &owner.kind);
    stored.job_kind().map_or_else(|| owners.is_empty() || owners.iter().any(is_external), has_controller)
        && store.successors(stored).next().is_none()
}
