//! The next action for a Workload.

use berth_api::config::Gate;
use berth_api::json::patch::{remove, set};
use berth_api::resources::{Admission, CheckState, Condition, PodSetRequest, ReclaimablePod, WorkloadStatus};
use berth_api::validation::RESOURCE_IN_USE_FINALIZER;
use berth_engine::{PreemptionCause, Time, TimeLimit};
use berth_model::catalog::Catalog;
use berth_model::pending::PendingReason;
use berth_model::resource_quota::QuotaViolation;
use jiff::Timestamp;
use json_patch::PatchOperation;

use super::conditions::{DEACTIVATION_TARGET, FINISHED, finished};
use super::dispatch::{Dispatch, DispatchStep};
use super::missing_pods::update_replacement_condition;
use super::owner::{Owner, OwnerJob};
use super::owner_sync::{deleted_as_outdated, sync_with_owner};
use super::provisioning::RequestState;
use super::status_builder::StatusBuilder;
use super::variants::{self, Family};
use super::{Event, StoredWorkload, after};
use crate::request::without_finalizer;

pub(crate) struct ObservedWorkload<'a> {
    pub(crate) now: Timestamp,
    pub(crate) catalog: &'a Catalog,
    pub(crate) workload: &'a StoredWorkload,
    pub(crate) owner: Owner<'a>,
    /// For a new slice of an elastic job, the slice that it is to replace.
    pub(crate) predecessor: Option<&'a StoredWorkload>,
    /// The name of the slice that has replaced this Workload.
    pub(crate) replaced_by: Option<&'a str>,
    /// Set if the Workload takes part in concurrent admission.
    pub(crate) family: Option<Family<'a>>,
    pub(crate) decision: SchedulerDecision,
    /// Set if the Workload is in a queue that sends its jobs to other clusters.
    pub(crate) dispatch: Option<Dispatch>,
    pub(crate) limit: TimeLimit,
    /// None unless the Workload has yet to run, and names jobs to wait for.
    pub(crate) dependencies: Option<DependencyStatus>,
    /// Whether the value of its WorkloadPriorityClass has changed since the last reconcile.
    pub(crate) class_has_changed: bool,

    /// Whether the history still lacks a run of the Workload, or its end. It is then kept, to be read again after a crash.
    pub(crate) awaits_history: bool,
    pub(crate) pods: ObservedPods<'a>,
}

/// The condition `berth.dev/DependenciesMet`.
pub(crate) struct DependencyStatus {
    pub(crate) are_met: bool,
    pub(crate) reason: &'static str,
    pub(crate) record: String,
}

/// What is known of a Workload's pods and ProvisioningRequests.
#[derive(Default)]
pub(crate) struct ObservedPods<'a> {
    /// Whether the nodes have room reserved for all pods that need it. None until nodes and pods have been listed.
    pub(crate) has_room_reserved: Option<bool>,
    /// The failed node of its topology assignment that nothing has replaced yet, if any. None until that is known.
    pub(crate) unhealthy_node: Option<Option<&'a str>>,
    /// Whether the quota must stay held because pods or ProvisioningRequests still exist.
    pub(crate) is_cleanup_pending: bool,
    /// For each pod set, how many of its pods run and have not been deleted.
    pub(crate) running_pods: &'a [u32],
    /// If the pods use more than the Workload's quota and it must be evicted, the explanation.
    pub(crate) over_quota: Option<&'a str>,
    /// The ResourceQuota that the pod templates violate, if no pod has been created since the admission.
    pub(crate) quota_violation: Option<&'a QuotaViolation>,
    /// By request name. None until ProvisioningRequests have been listed.
    pub(crate) provisioning_requests: Option<Vec<(&'a str, RequestState<'a>)>>,
}

/// The scheduler's decision about the Workload that has not been stored yet.
pub(crate) enum SchedulerDecision {
    None,
    Admit(Admission),
    /// Like `Admit`, for a trial run of this length.
    AdmitForTrial(Admission, Time),
    /// Its trial run is over, and its turn has come.
    RunOn,
    Preempt {
        cause: PreemptionCause,
        message: String,
    },
    /// The same admission, with other topology assignments.
    Relocate(Admission),
    /// The pods cannot stay on their nodes and cannot be relocated. Holds the message.
    EvictForNodeFailure(String),
    /// An elastic job without pods can grow only on other flavors. Holds the message.
    EvictForFlavorMigration(String),
    Pending {
        why: PendingReason,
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
        /// False if only the pending reason changes.
        is_urgent: bool,
    },
    ApplyReclaimablePods(Vec<ReclaimablePod>),
    /// Apply the condition `WaitingForReplacementPods`, which has its own field manager.
    ApplyReplacementCondition(Vec<Condition>),
    Patch(Vec<PatchOperation>, Option<Event>),
    PatchStatus(Vec<PatchOperation>),
    /// Build the spec again from the job.
    RebuildSpec,
    /// Create the parent's variant for this flavor.
    CreateVariant(String),
    Delete(Event),
    /// The Workload is over. Its finalizer is removed once the history has that.
    AwaitHistory {
        /// Whether other work waits for the Workload to be gone.
        is_urgent: bool,
    },
}

pub(super) const IDLE: WorkloadAction = WorkloadAction::Idle { until: None };

pub(crate) fn next_action(observed: &ObservedWorkload) -> WorkloadAction {
    let workload = observed.workload;
    if workload.is(FINISHED) || workload.meta.is_deleting() {
        return finalize(observed);
    }
    if let Some(action) = update_replacement_condition(observed) {
        return action;
    }
    if let Some(successor) = observed.replaced_by {
        return StatusBuilder::new(observed)
            .finish(finished::REPLACED, &format!("Its job was scaled up, and now runs under {successor}"));
    }
    if let Some(action) = sync_with_owner(observed)
        .or_else(|| update_spec(observed))
        .or_else(|| remove_stale_pod_set_updates(observed))
        .or_else(|| variants::next_action(observed))
    {
        return action;
    }
    if let Some(DispatchStep::Finish { reason, message }) = observed.dispatch.as_ref().map(|dispatch| &dispatch.step) {
        return StatusBuilder::new(observed).finish(reason, message);
    }
    // Correct `reclaimablePods` first: an admission is sized by the stored count, and the count cannot be lowered
    // afterwards.
    if workload.admission().is_none()
        && let Some(action) = reclaim(observed)
    {
        return action;
    }
    match StatusBuilder::new(observed).build() {
        idle @ WorkloadAction::Idle { .. } => reclaim(observed).unwrap_or(idle),
        action => action,
    }
}

/// For a Workload that has finished or is being deleted: removes the finalizer, and deletes it when retention ends.
fn finalize(observed: &ObservedWorkload) -> WorkloadAction {
    let ObservedWorkload { now, catalog, workload, owner, pods, .. } = observed;
    let may_remove_finalizer = workload.is(FINISHED)
        || match owner {
            Owner::Job(job) => {
                job.digest.progress.outcome.is_some()
                    || !job.needs_workload
                    || (job.is_stopped(workload) && !pods.is_cleanup_pending)
            }
            Owner::Pods(owned) => {
                !owned.summary.is_active && (workload.cluster().is_none() || !pods.is_cleanup_pending)
            }
            Owner::External { has_controller } => !has_controller,
            Owner::None | Owner::Adopter(..) | Owner::Gone => true,
            Owner::NotObserved => return WorkloadAction::LookUpOwner,
        };
    if may_remove_finalizer && observed.awaits_history {
        // A new Workload may need its name.
        let may_be_replaced = match owner {
            // A job that is deleted in the foreground, as when its time to live ends, stays until its Workload is gone.
            Owner::Job(job) => job.digest.progress.outcome.is_none() || workload.meta.is_deleting(),
            Owner::Gone => workload.is_group,
            Owner::Pods(pods) => workload.is_group || pods.summary.outcome.is_none(),
            _ => workload.meta.is_deleting(),
        };
        return WorkloadAction::AwaitHistory { is_urgent: may_be_replaced || workload.admission().is_some() };
    }
    if workload.meta.has_finalizer(RESOURCE_IN_USE_FINALIZER) && may_remove_finalizer {
        return WorkloadAction::Patch(vec![without_finalizer(&workload.meta, RESOURCE_IN_USE_FINALIZER)], None);
    }
    let Some(finished) = workload.true_condition(FINISHED).filter(|_| !workload.meta.is_deleting()) else {
        return IDLE;
    };
    match owner {
        // Deleting it would give the job a new Workload, which fails in the same way unless the job has changed.
        Owner::Job(OwnerJob { digest, .. })
            if digest.progress.outcome.is_none() && finished.reason == finished::FAILED_TO_START =>
        {
            let has_changed = !digest.matches(&workload.spec, None) && digest.prebuilt_workload.is_none();
            return if has_changed { WorkloadAction::Delete(deleted_as_outdated(&workload.meta.name)) } else { IDLE };
        }
        // Its worker has reported the end, and the job's status could not be copied.
        Owner::Job(_) if workload.cluster().is_some() && ["Succeeded", "Failed"].contains(&&*finished.reason) => {}
        // The job runs again, as a SparkApplication does after an edit, and needs a Workload that can be admitted.
        Owner::Job(OwnerJob { digest, needs_workload: true, .. })
            if digest.progress.outcome.is_none() && digest.prebuilt_workload.is_none() =>
        {
            return WorkloadAction::Delete(deleted_as_outdated(&workload.meta.name));
        }
        // The garbage collector does not delete a Workload without owners.
        _ if workload.pods_expected_until().is_some() => {
            return WorkloadAction::Delete(Event::new(
                "Deleted",
                "Deleted, since the pods of its group were not created again",
            ));
        }
        Owner::Pods(pods) if pods.belongs_to_set || pods.summary.has_new_group => {
            return WorkloadAction::Delete(Event::new(
                "Deleted",
                "Deleted, so that its pod group can get a new Workload",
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
            "Deleted, since the retention period for finished Workloads has passed",
        )),
        until => WorkloadAction::Idle { until },
    }
}

/// Changes of the spec that do not come from the job: deactivation, and a new value of the priority class.
fn update_spec(
    ObservedWorkload { catalog, workload, class_has_changed, .. }: &ObservedWorkload,
) -> Option<WorkloadAction> {
    if workload.spec.active && workload.is(DEACTIVATION_TARGET) {
        return Some(WorkloadAction::Patch(vec![set("/spec/active", false)], None));
    }
    let class =
        workload.spec.priority_class.as_ref().filter(|_| *class_has_changed && !workload.spec.is_from_manager)?;
    let value = catalog.workload_priorities.get(&class.name).filter(|value| **value != workload.spec.priority)?;
    Some(WorkloadAction::Patch(vec![set("/spec/priority", value)], None))
}

/// Removes the `podSetUpdates` of checks that were reset. Kueue stores them under a separate field manager, so the
/// apply that resets a check leaves them behind.
fn remove_stale_pod_set_updates(
    ObservedWorkload { catalog, workload, .. }: &ObservedWorkload,
) -> Option<WorkloadAction> {
    let checks = workload.status.admission_checks.iter().enumerate().filter(|_| workload.admission().is_none());
    let outdated = checks.filter(|(_, check)| {
        check.state == CheckState::Pending
            && !check.pod_set_updates.is_empty()
            && catalog.provisioning(&check.name).is_some()
    });
    let removals =
        Vec::from_iter(outdated.map(|(index, _)| remove(format!("/status/admissionChecks/{index}/podSetUpdates"))));
    (!removals.is_empty()).then_some(WorkloadAction::PatchStatus(removals))
}

fn reclaim(ObservedWorkload { catalog, workload, owner, pods, .. }: &ObservedWorkload) -> Option<WorkloadAction> {
    let (stored, mut reclaimable) = (&workload.status.reclaimable_pods, owner.reclaimable_pods(workload)?);
    // The quota of pods that still run is not released, whatever the job's status says.
    for (pod_set, running) in
        workload.spec.pod_sets.iter().zip(pods.running_pods).filter(|_| workload.admission().is_some())
    {
        let most = pod_set.reclaimable(pod_set.count.saturating_sub(pod_set.unfinished(stored).min(*running))).count;
        reclaimable.iter_mut().filter(|new| *new.name == *pod_set.name).for_each(|new| new.count = new.count.min(most));
    }
    reclaimable.retain(|pods| pods.count > 0);
    // While quota is held, the count may not fall: another Workload may already use the released quota.
    let keeps = |old: &ReclaimablePod| reclaimable.iter().any(|new| new.name == old.name && new.count >= old.count);
    let is_allowed = workload.admission().is_none() || stored.iter().all(keeps);
    (catalog.settings.gates.enabled(Gate::ReclaimablePods) && is_allowed && reclaimable != *stored)
        .then_some(WorkloadAction::ApplyReclaimablePods(reclaimable))
}
