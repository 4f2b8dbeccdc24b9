//! The next step in a Workload's life.

use berth_api::config::Gate;
use berth_api::json::patch::{remove, set};
use berth_api::resources::{Admission, CheckState, Condition, PodSetRequest, ReclaimablePod, WorkloadStatus};
use berth_api::validation::RESOURCE_IN_USE_FINALIZER;
use berth_engine::PreemptionCause;
use berth_model::catalog::Catalog;
use berth_model::limits::Limit;
use berth_model::resource_quota::QuotaViolation;
use berth_model::wait::Wait;
use jiff::Timestamp;
use json_patch::PatchOperation;

use super::conditions::{DEACTIVATION_TARGET, FINISHED, finished};
use super::missing_pods::follow_absences;
use super::owner::{Owner, OwnerJob};
use super::owner_sync::{follow_owner, outdated};
use super::provisioning::RequestState;
use super::status_builder::StatusBuilder;
use super::{Event, StoredWorkload, after};
use crate::request::without_finalizer;

pub(crate) struct ObservedWorkload<'a> {
    pub(crate) now: Timestamp,
    pub(crate) catalog: &'a Catalog,
    pub(crate) workload: &'a StoredWorkload,
    pub(crate) owner: Owner<'a>,
    /// For the growth of an elastic job, the Workload that it is to take over from.
    pub(crate) predecessor: Option<&'a StoredWorkload>,
    /// The name of the Workload that has taken over from it.
    pub(crate) replaced_by: Option<&'a str>,
    pub(crate) decision: SchedulerDecision,
    pub(crate) limit: Limit,
    /// Whether the value of its WorkloadPriorityClass has changed since it was last looked at.
    pub(crate) class_has_changed: bool,

    pub(crate) pods: ObservedPods<'a>,
}

#[derive(Default)]
pub(crate) struct ObservedPods<'a> {
    /// Whether room is kept for all its pods that need it. None while that is not known.
    pub(crate) has_room_reserved: Option<bool>,
    /// Whether pods or ProvisioningRequests must go before its quota does.
    pub(crate) is_cleanup_pending: bool,
    /// For each pod set, how many of its pods run and have not been deleted.
    pub(crate) running_pods: &'a [u32],
    /// Why it must be evicted for what its pods use, if it must.
    pub(crate) over_quota: Option<&'a str>,
    /// What a ResourceQuota has against its pods, if it has had none since it was admitted.
    pub(crate) quota_violation: Option<&'a QuotaViolation>,
    /// By the name of the request. None while they are not known.
    pub(crate) provisioning_requests: Option<Vec<(&'a str, RequestState<'a>)>>,
}

/// What the engine has made of the Workload, as far as that is not stored yet.
pub(crate) enum SchedulerDecision {
    None,
    Admit(Admission),
    Preempt {
        cause: PreemptionCause,
        message: String,
    },
    /// The same admission, with other topology assignments.
    Relocate(Admission),
    /// Its nodes are lost to it, as the message says.
    EvictForNodeFailure(String),
    /// Its job has no pods, and can grow only on other flavors, as the message says.
    EvictForFlavorMigration(String),
    Pending {
        why: Wait,
        requests: Vec<PodSetRequest>,
    },
}

#[derive(Debug, PartialEq)]
pub(crate) enum WorkloadAction {
    Idle {
        until: Option<Timestamp>,
    },
    /// Ask the API server whether the owner exists.
    LookUpOwner,
    ApplyStatus {
        status: Box<WorkloadStatus>,
        events: Vec<Event>,
        is_urgent: bool,
    },
    ApplyReclaimablePods(Vec<ReclaimablePod>),
    /// Store the condition about missing pods.
    ApplyReplacementCondition(Vec<Condition>),
    Patch(Vec<PatchOperation>, Option<Event>),
    PatchStatus(Vec<PatchOperation>),
    /// Make the spec anew from the job.
    RebuildSpec,
    Delete(Event),
}

pub(super) const IDLE: WorkloadAction = WorkloadAction::Idle { until: None };

pub(crate) fn next_action(facts: &ObservedWorkload) -> WorkloadAction {
    let workload = facts.workload;
    if workload.is(FINISHED) || workload.meta.is_deleting() {
        return wind_up(facts);
    }
    if let Some(step) = follow_absences(facts) {
        return step;
    }
    if let Some(successor) = facts.replaced_by {
        return StatusBuilder::new(facts)
            .finish(finished::REPLACED, &format!("Its job has grown, and runs under {successor}"));
    }
    if let Some(step) = follow_owner(facts).or_else(|| follow_own_status(facts)).or_else(|| drop_old_updates(facts)) {
        return step;
    }
    // An admission is sized by the stored count, which cannot be lowered afterwards.
    if let Some(step) = workload.admission().is_none().then(|| reclaim(facts)).flatten() {
        return step;
    }
    match StatusBuilder::new(facts).advance() {
        rest @ WorkloadAction::Idle { .. } => reclaim(facts).unwrap_or(rest),
        step => step,
    }
}

/// The end: the finalizer comes off, and retention runs out.
fn wind_up(ObservedWorkload { now, catalog, workload, owner, pods, .. }: &ObservedWorkload) -> WorkloadAction {
    let is_free_to_go = workload.is(FINISHED)
        || match owner {
            Owner::Job(job) => {
                job.digest.progress.outcome.is_some()
                    || !job.needs_workload
                    || (job.is_stopped(workload) && !pods.is_cleanup_pending)
            }
            Owner::Pods(pods) => !pods.summary.is_active,
            Owner::External { has_controller } => !has_controller,
            Owner::None | Owner::Adopter(..) | Owner::Gone => true,
            Owner::NotObserved => return WorkloadAction::LookUpOwner,
        };
    if workload.meta.has_finalizer(RESOURCE_IN_USE_FINALIZER) && is_free_to_go {
        return WorkloadAction::Patch(vec![without_finalizer(&workload.meta, RESOURCE_IN_USE_FINALIZER)], None);
    }
    let Some(finished) = workload.true_condition(FINISHED).filter(|_| !workload.meta.is_deleting()) else {
        return IDLE;
    };
    match owner {
        // Its job would get a new Workload, which is of use only once the job has changed.
        Owner::Job(OwnerJob { digest, .. })
            if digest.progress.outcome.is_none() && finished.reason == finished::FAILED_TO_START =>
        {
            let has_changed = !digest.matches(&workload.spec, None) && digest.prebuilt_workload.is_none();
            return if has_changed { WorkloadAction::Delete(outdated(&workload.meta.name)) } else { IDLE };
        }
        // Its job runs again, as a SparkApplication does after an edit, and needs a Workload that can be admitted.
        Owner::Job(OwnerJob { digest, needs_workload: true, .. })
            if digest.progress.outcome.is_none() && digest.prebuilt_workload.is_none() =>
        {
            return WorkloadAction::Delete(outdated(&workload.meta.name));
        }
        // Kubernetes does not collect a Workload without owners.
        _ if workload.pods_expected_until().is_some() => {
            return WorkloadAction::Delete(Event::new(
                "Deleted",
                "Deleted, since the pods of its group were not made again",
            ));
        }
        Owner::Pods(pods) if pods.belongs_to_set || pods.summary.has_next_run => {
            return WorkloadAction::Delete(Event::new(
                "Deleted",
                "Deleted, to make way for a new Workload of its group",
            ));
        }
        Owner::Pods(pods) if pods.summary.has_gated_pods && finished.reason == finished::FAILED_TO_START => {
            return IDLE;
        }
        _ => {}
    }
    let retention = catalog.settings.retention.after_finished;
    match retention.map(|retention| after(finished.last_transition_time.0, retention)) {
        Some(end) if end <= *now => WorkloadAction::Delete(Event::new(
            "Deleted",
            "Deleted, since it finished longer ago than Workloads are kept",
        )),
        until => WorkloadAction::Idle { until },
    }
}

/// Changes of the spec that do not come from a job.
fn follow_own_status(
    ObservedWorkload { catalog, workload, class_has_changed, .. }: &ObservedWorkload,
) -> Option<WorkloadAction> {
    if workload.spec.active && workload.is(DEACTIVATION_TARGET) {
        return Some(WorkloadAction::Patch(vec![set("/spec/active", false)], None));
    }
    let class = workload.spec.priority_class.as_ref().filter(|_| *class_has_changed)?;
    let value = catalog.workload_priorities.get(&class.name).filter(|value| **value != workload.spec.priority)?;
    Some(WorkloadAction::Patch(vec![set("/spec/priority", value)], None))
}

/// Kueue stores these under a field manager of their own, so the apply that resets a check leaves them behind.
fn drop_old_updates(ObservedWorkload { catalog, workload, .. }: &ObservedWorkload) -> Option<WorkloadAction> {
    let checks = workload.status.admission_checks.iter().enumerate().filter(|_| workload.admission().is_none());
    let outdated = checks.filter(|(_, check)| {
        check.state == CheckState::Pending
            && !check.pod_set_updates.is_empty()
            && catalog.provisioning(&check.name).is_some()
    });
    let removals =
        Vec::from_iter(outdated.map(|(place, _)| remove(format!("/status/admissionChecks/{place}/podSetUpdates"))));
    (!removals.is_empty()).then_some(WorkloadAction::PatchStatus(removals))
}

fn reclaim(ObservedWorkload { catalog, workload, owner, pods, .. }: &ObservedWorkload) -> Option<WorkloadAction> {
    let (stored, mut reclaimable) = (&workload.status.reclaimable_pods, owner.reclaimable_pods(workload)?);
    // Whatever the job's status says, the quota of pods that still run is not given back.
    for (pod_set, running) in
        workload.spec.pod_sets.iter().zip(pods.running_pods).filter(|_| workload.admission().is_some())
    {
        let most = pod_set.reclaimable(pod_set.count.saturating_sub(pod_set.unfinished(stored).min(*running))).count;
        reclaimable.iter_mut().filter(|new| *new.name == *pod_set.name).for_each(|new| new.count = new.count.min(most));
    }
    reclaimable.retain(|pods| pods.count > 0);
    // Quota that was given back may be in use by another.
    let keeps = |old: &ReclaimablePod| reclaimable.iter().any(|new| new.name == old.name && new.count >= old.count);
    let is_allowed = workload.admission().is_none() || stored.iter().all(keeps);
    (catalog.settings.gates.enabled(Gate::ReclaimablePods) && is_allowed && reclaimable != *stored)
        .then_some(WorkloadAction::ApplyReclaimablePods(reclaimable))
}
