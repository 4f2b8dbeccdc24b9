//! Eviction, deactivation and requeueing.
//!
//! First the condition `Evicted` is set. Then the job is stopped, and only then is the quota released.

use berth_api::resources::{CheckState, Condition, StopPolicy, WorkloadSchedulingStatsEviction};
use berth_engine::PreemptionCause;
use berth_report::messages::preemption_code;

use super::Event;
use super::conditions::{ADMITTED, DEACTIVATION_TARGET, EVICTED, EvictionReason, PREEMPTED, REQUEUED, TRIAL_RUN};
use super::owner::Owner;
use super::status_builder::StatusBuilder;
use super::time_limit::MAX_EXECUTION_TIME_EXCEEDED;
use super::workload::{SchedulerDecision, WorkloadAction};

/// After these evictions a Workload is requeued as soon as its quota is released.
const REQUEUED_AT_ONCE: [EvictionReason; 10] = [
    EvictionReason::VariantEvicted,
    EvictionReason::ConcurrentAdmission,
    EvictionReason::Reservation,
    EvictionReason::TrialRunOver,
    EvictionReason::Preempted,
    EvictionReason::NodeFailures,
    EvictionReason::FlavorMigration,
    EvictionReason::PodsExceedQuota,
    EvictionReason::QueueChanged,
    EvictionReason::PodsRefused,
];

impl StatusBuilder<'_> {
    pub(super) fn evict(&mut self, reason: EvictionReason, cause: &str, message: &str) {
        let has_cause = reason == EvictionReason::Deactivated && !cause.is_empty();
        let full_reason = if has_cause {
            format!("{}{cause}", EvictionReason::DEACTIVATED_DUE_TO)
        } else {
            reason.as_str().to_owned()
        };
        self.set((EVICTED, true), &full_reason, message);
        self.reset_checks();
        self.status.unhealthy_nodes.clear();
        self.close_gates(&full_reason);
        self.status.nominated_cluster_names.clear();
        let evictions = &mut self.status.scheduling_stats.get_or_insert_default().evictions;
        match evictions.iter_mut().find(|known| known.reason == reason && known.underlying_cause == cause) {
            Some(known) => known.count = known.count.saturating_add(1),
            None => evictions.push(WorkloadSchedulingStatsEviction {
                reason: reason.as_str().into(),
                underlying_cause: cause.into(),
                count: 1,
            }),
        }
        if self.status.admission.is_some() {
            self.events.push(Event::new(format!("EvictedDueTo{full_reason}"), message));
        }
    }

    /// Sets `DeactivationTarget`. The cause is stored before `spec.active`, since the spec and the status cannot be
    /// written together.
    pub(super) fn mark_for_deactivation(&mut self, cause: &str, why: &str) {
        self.set((DEACTIVATION_TARGET, true), cause, why);
    }

    pub(super) fn sync_activation(&mut self) {
        let workload = self.workload;
        if workload.spec.active {
            return self.requeue_if_due();
        }
        let target = workload.true_condition(DEACTIVATION_TARGET);
        let names_cause = |eviction: &Condition| {
            target.is_none_or(|target| {
                eviction.reason.strip_prefix(EvictionReason::DEACTIVATED_DUE_TO) == Some(&target.reason)
            })
        };
        let is_recorded = self.status.is_true(EVICTED) && workload.true_condition(EVICTED).is_some_and(names_cause);
        if !is_recorded {
            // The deactivation replaces an earlier eviction, and retention counts from now.
            self.status.conditions.retain(|condition| condition.type_ != EVICTED);
            let since = target.map(|target| format!(", since {}", target.message)).unwrap_or_default();
            let message = format!("Deactivated{since}; set spec.active to true to queue it again");
            self.evict(EvictionReason::Deactivated, target.map_or("", |target| &target.reason), &message);
        }
        self.status.conditions.retain(|condition| condition.type_ != DEACTIVATION_TARGET);
        self.status.requeue_state = None;
    }

    /// Whether the Workload has reserved quota but may not run yet. A reservation without admission checks counts as
    /// admitted.
    fn is_only_reserved(&self) -> bool {
        let needs_no_check = self.workload.status.admission_checks.is_empty() && self.has_passed_checks();
        !self.status.is_true(ADMITTED) && !self.workload.has_replaced_slice() && !needs_no_check
    }

    /// The stop policies of the LocalQueue and of the ClusterQueue. A policy is None if the queue does not exist, or if
    /// it is being deleted and the Workload is not admitted yet.
    fn stop_policies(&self) -> [Option<StopPolicy>; 2] {
        let (catalog, workload) = (self.catalog, self.workload);
        let local = catalog.local_queue(&workload.meta.namespace, &workload.spec.queue);
        let name = self.status.admission.as_ref().map(|admission| &admission.cluster_queue);
        let cluster =
            name.or(local.map(|local| &local.spec.cluster_queue)).and_then(|name| catalog.cluster_queues.get(name));
        let is_reserving = self.is_only_reserved();
        [
            local.filter(|queue| !(queue.is_deleting && is_reserving)).map(|queue| queue.spec.stop_policy),
            cluster.filter(|queue| !(queue.is_deleting && is_reserving)).map(|queue| queue.spec.stop_policy),
        ]
    }

    pub(super) fn evict_if_due(&mut self) {
        if self.workload.admission().is_none() || self.status.admission.is_none() {
            return;
        }
        if self.status.is_true(EVICTED) {
            return self.enforce_time_limit_under_notice();
        }
        if let SchedulerDecision::Preempt { cause, message } = &self.observed.decision {
            match cause {
                PreemptionCause::Reservation => return self.evict(EvictionReason::Reservation, "", message),
                PreemptionCause::TrialOver => return self.evict(EvictionReason::TrialRunOver, "", message),
                _ => {}
            }
            self.set((PREEMPTED, true), preemption_code(*cause), message);
            self.evict(EvictionReason::Preempted, "", message);
            // Replace the Event `EvictedDueToPreempted` with `Preempted`, the reason that people search for.
            self.events.pop();
            return self.events.push(Event::new(PREEMPTED, message));
        }
        if let SchedulerDecision::EvictForFlavorMigration(message) = &self.observed.decision {
            return self.evict(EvictionReason::FlavorMigration, "", message);
        }
        if let SchedulerDecision::EvictForNodeFailure(message) = &self.observed.decision {
            return self.evict(EvictionReason::NodeFailures, "", message);
        }
        if self.act_on_checks() || self.enforce_quota() || self.evict_if_pods_are_refused() {
            return;
        }
        if let Some(queue) = self.observed.owner.new_queue(self.workload) {
            return self.evict(EvictionReason::QueueChanged, "", &format!("Its job has moved to LocalQueue {queue}"));
        }
        let queues =
            [("LocalQueue", EvictionReason::LocalQueueStopped), ("ClusterQueue", EvictionReason::ClusterQueueStopped)];
        for (policy, (kind, reason)) in self.stop_policies().into_iter().zip(queues) {
            if self.is_only_reserved() && policy != Some(StopPolicy::None) {
                return self
                    .unreserve("Inadmissible", &format!("Its {kind} was stopped or deleted before it was admitted"));
            }
            if policy == Some(StopPolicy::HoldAndDrain) {
                return self.evict(reason, "", &format!("Its {kind} is being drained"));
            }
        }
        // The parent has the time limit and the pods.
        if self.workload.is_variant() {
            return;
        }
        // A trial run costs no retry.
        // A worker sees to the pods of the jobs that it runs.
        if !self.enforce_time_limit() && !self.status.is_true(TRIAL_RUN) && self.workload.cluster().is_none() {
            self.enforce_pods_ready();
        }
    }

    pub(super) fn release_if_stopped(&mut self) {
        let workload = self.workload;
        let holds_quota = workload.admission().is_some() && self.status.admission.is_some();
        let Some(eviction) = self.status.condition(EVICTED).filter(|_| workload.is(EVICTED) && holds_quota).cloned()
        else {
            return;
        };
        let is_stopped = match self.observed.owner {
            _ if self.observed.family.as_ref().is_some_and(|family| family.must_keep_admission(workload)) => false,
            _ if workload.is_variant() => true,
            Owner::None if workload.spec.is_from_manager => true,
            Owner::Job(job) => job.has_no_pods(workload),
            Owner::Pods(pods) => !pods.summary.is_active,
            // If Berth manages no job for the Workload, its creator releases the quota, unless it is deactivated.
            Owner::None | Owner::External { has_controller: false } => !workload.spec.active,
            Owner::External { has_controller: true } | Owner::Adopter(..) | Owner::NotObserved | Owner::Gone => false,
        };
        if is_stopped && !self.observed.pods.is_cleanup_pending {
            let is_requeued = REQUEUED_AT_ONCE.iter().any(|reason| eviction.reason == *reason);
            self.set((REQUEUED, is_requeued), &eviction.reason, &eviction.message);
            self.unreserve("Pending", &eviction.message);
            // A check that became ready during the eviction applied to the quota that is being released.
            self.reset_checks_that(|state| state == CheckState::Ready);
            if eviction.reason.ends_with(MAX_EXECUTION_TIME_EXCEEDED) {
                self.status.accumulated_past_execution_time_seconds = None;
            }
        }
    }

    /// Completes the eviction of a single pod. The pod has been deleted, so its Workload is not requeued.
    pub(super) fn release_without_requeue(mut self, eviction: &Condition) -> WorkloadAction {
        self.set((REQUEUED, false), &eviction.reason, &eviction.message);
        self.unreserve("Pending", &eviction.message);
        self.into_action()
    }

    fn requeue_if_due(&mut self) {
        let workload = self.workload;
        // An external controller may start the backoff before it releases the quota.
        let requeued = workload.status.condition(REQUEUED).filter(|condition| condition.status == "False");
        if self.status.admission.is_some() && !(requeued.is_some() && self.status.is_true(EVICTED)) {
            return;
        }
        if let Some(moment) = self.status.requeue_state.as_ref().and_then(|state| state.requeue_at.clone()) {
            if !self.is_due(moment.0) {
                return;
            }
            let state = self.status.requeue_state.take().filter(|state| state.count.is_some());
            self.status.requeue_state =
                state.map(|state| berth_api::resources::RequeueState { requeue_at: None, ..state });
        }
        let Some(requeued) = requeued else { return };
        // If its queue has been deleted, the Workload is requeued anyway, and gets that as its pending reason.
        let [local_runs, cluster_runs] =
            self.stop_policies().map(|policy| policy.is_none_or(|policy| policy == StopPolicy::None));
        let (reason, message) = match &requeued.reason {
            was if *was == EvictionReason::PodsReadyTimeout || *was == EvictionReason::AdmissionCheck => {
                ("BackoffFinished", "Its backoff has ended")
            }
            was if *was == EvictionReason::LocalQueueStopped && local_runs => {
                ("LocalQueueRestarted", "Its LocalQueue is no longer stopped")
            }
            was if *was == EvictionReason::ClusterQueueStopped && cluster_runs => {
                ("ClusterQueueRestarted", "Its ClusterQueue is no longer stopped")
            }
            was if was.starts_with(EvictionReason::Deactivated.as_str()) => ("Reactivated", "It is active again"),
            _ => return,
        };
        self.set((REQUEUED, true), reason, message);
    }
}
