//! Builds a Workload's next status. All changes that are due are collected here, so that they take one write.
//!
//! The steps of `build` are in the files beside this one: checks, eviction, provisioning, pods-ready, and limits.

use berth_api::resources::UnhealthyNode;
use berth_api::resources::{Admission, CheckState, DelayedTopologyRequestState, WorkloadStatus};
use berth_engine::Reason;
use berth_model::catalog::Catalog;
use berth_model::pending::PendingReason;
use berth_report::diagnosis::{CANNOT_START, diagnose};
use berth_report::messages::{EARLIER_PREFIX, on_trial};
use jiff::Timestamp;

use super::conditions::BLOCKED_ON_GATES;
use super::conditions::{
    ADMITTED, ConditionSetter, DEPENDENCIES_MET, EVICTED, FINISHED, PREEMPTED, QUOTA_RESERVED, TRIAL_RUN,
};
use super::owner::Owner;
use super::workload::{DependencyStatus, ObservedWorkload, SchedulerDecision, WorkloadAction};
use super::{Event, StoredWorkload};

pub(super) struct StatusBuilder<'a> {
    pub(super) observed: &'a ObservedWorkload<'a>,
    pub(super) now: Timestamp,
    pub(super) catalog: &'a Catalog,
    /// The Workload as it is stored.
    pub(super) workload: &'a StoredWorkload,
    /// The next status, as far as it has been built.
    pub(super) status: WorkloadStatus,
    pub(super) events: Vec<Event>,
    /// The earliest future time that a step is waiting for.
    deadline: Option<Timestamp>,
}

impl<'a> StatusBuilder<'a> {
    pub(super) fn new(observed: &'a ObservedWorkload<'a>) -> Self {
        let ObservedWorkload { now, catalog, workload, .. } = *observed;
        Self { observed, now, catalog, workload, status: workload.status.clone(), events: Vec::new(), deadline: None }
    }

    pub(super) fn set(&mut self, condition: (&str, bool), reason: &str, message: &str) {
        let setter = ConditionSetter { now: self.now, generation: self.workload.meta.generation };
        setter.set(&mut self.status.conditions, condition, reason, message);
    }

    /// Whether `moment` has passed. If it has not, the Workload is reconciled again at that time.
    pub(super) fn is_due(&mut self, moment: Timestamp) -> bool {
        if moment > self.now {
            self.deadline = Some(self.deadline.map_or(moment, |deadline| deadline.min(moment)));
        }
        moment <= self.now
    }

    pub(super) fn finish(mut self, reason: &str, message: &str) -> WorkloadAction {
        self.set((FINISHED, true), reason, message);
        if matches!(self.observed.owner, Owner::Job(_) | Owner::Pods(_)) {
            let text = format!("Workload {} has finished: {reason}. {message}", self.workload.meta.name);
            self.events.push(Event::new("FinishedWorkload", text.trim_end()).on_job());
        }
        self.into_action()
    }

    pub(super) fn into_action(self) -> WorkloadAction {
        WorkloadAction::ApplyStatus { status: Box::new(self.status), events: self.events, is_urgent: true }
    }

    pub(super) fn build(mut self) -> WorkloadAction {
        let stored = &self.workload.status;
        match &self.observed.decision {
            SchedulerDecision::Admit(admission) => self.reserve(admission),
            SchedulerDecision::AdmitForTrial(admission, length) => {
                self.reserve(admission);
                self.set((TRIAL_RUN, true), "Running", &on_trial(*length));
            }
            SchedulerDecision::RunOn => {
                let message = "Its turn has come during its trial run, so it runs on";
                self.set((TRIAL_RUN, false), "TurnHasCome", message);
                self.events.push(Event::new("TurnHasCome", message));
            }
            SchedulerDecision::Relocate(admission) => self.relocate(admission),
            _ if self.status.admission.is_some() && !self.status.is_true(QUOTA_RESERVED) => {
                self.unreserve("Pending", "It was given an admission without the condition QuotaReserved");
            }
            _ => {}
        }
        self.follow_family();
        self.list_gates();
        self.list_unhealthy_nodes();
        if !self.is_parent() {
            self.sync_checks();
        }
        self.update_provisioning_checks();
        self.follow_workers();
        self.sync_activation();
        self.act_on_late_checks();
        self.evict_if_due();
        self.release_if_stopped();
        self.admit_if_ready();
        self.update_pods_ready();
        if let Some(until) = self.workload.pods_expected_until() {
            self.is_due(until);
        }
        let has_changed = self.status != *stored;
        self.set_pending_reason();
        // Another controller waits for this condition, to open a gate.
        let is_urgent = has_changed || self.status.is_true(BLOCKED_ON_GATES) != stored.is_true(BLOCKED_ON_GATES);
        self.say_why_unadmitted();
        self.record_dependencies();
        if self.status == *stored {
            return WorkloadAction::Idle { until: self.deadline };
        }
        self.add_initial_pods_ready();
        WorkloadAction::ApplyStatus { status: Box::new(self.status), events: self.events, is_urgent }
    }

    pub(super) fn reserve(&mut self, admission: &Admission) {
        let message = format!("Quota is reserved in ClusterQueue {}", admission.cluster_queue);
        self.status.admission = Some(admission.clone());
        self.status.resource_requests.clear();
        if let Some(predecessor) = self.observed.predecessor {
            self.status.accumulated_past_execution_time_seconds = Some(predecessor.execution_time(self.now));
        }
        self.status.cluster_name = self.observed.predecessor.and_then(|slice| slice.status.cluster_name.clone());
        self.set((QUOTA_RESERVED, true), QUOTA_RESERVED, &message);
        self.end_wait_for_gates(QUOTA_RESERVED);
        for type_ in [EVICTED, PREEMPTED] {
            if let Some(earlier) = self.workload.true_condition(type_) {
                self.set((type_, false), QUOTA_RESERVED, &format!("{EARLIER_PREFIX}{}", earlier.message));
            }
        }
        self.events.push(Event::new(QUOTA_RESERVED, message));
    }

    fn relocate(&mut self, admission: &Admission) {
        self.status.admission = Some(admission.clone());
        self.status.unhealthy_nodes.clear();
        if self.workload.has_topology_assignment() {
            self.events
                .push(Event::new("Relocated", "A node can no longer run its pods; they are assigned to other nodes"));
        }
    }

    fn list_unhealthy_nodes(&mut self) {
        if let Some(node) = self.observed.pods.unhealthy_node.filter(|_| self.workload.may_run()) {
            self.status.unhealthy_nodes = Vec::from_iter(node.map(|name| UnhealthyNode { name: name.to_owned() }));
        }
    }

    pub(super) fn unreserve(&mut self, reason: &str, message: &str) {
        self.status.admission = None;
        self.status.cluster_name = None;
        self.status.nominated_cluster_names.clear();
        self.set((QUOTA_RESERVED, false), self.reason_without_quota(reason), message);
        if self.status.is_true(TRIAL_RUN) {
            self.set(
                (TRIAL_RUN, false),
                "Over",
                "It has had its trial run, which does not count against its time limit",
            );
        } else if self.workload.is(ADMITTED) {
            self.status.accumulated_past_execution_time_seconds = Some(self.workload.execution_time(self.now));
        }
        if self.workload.is(ADMITTED) {
            self.set((ADMITTED, false), "NoReservation", "It holds no quota");
        }
    }

    /// Whether the Workload holds quota, all its admission checks are ready, and no topology assignment is delayed.
    pub(super) fn has_passed_checks(&self) -> bool {
        let Some(admission) = &self.status.admission else { return false };
        let mut assignments = admission.pod_set_assignments.iter();
        self.status.admission_checks.iter().all(|check| check.state == CheckState::Ready)
            && assignments.all(|pod_set| pod_set.delayed_topology_request != Some(DelayedTopologyRequestState::Pending))
    }

    fn admit_if_ready(&mut self) {
        let Some(admission) = self.status.admission.as_ref().filter(|_| self.workload.spec.active) else {
            return;
        };
        if self.has_passed_checks() && !self.status.is_true(ADMITTED) && !self.status.is_true(EVICTED) {
            let waited = self.now.duration_since(self.workload.queued_at(&self.catalog.settings));
            let waited =
                berth_api::duration::format(std::time::Duration::from_secs(waited.as_secs().max(0).unsigned_abs()));
            let purpose = if self.status.is_true(TRIAL_RUN) { " for a trial run" } else { "" };
            let message = format!("Admitted by ClusterQueue {}{purpose}", admission.cluster_queue);
            self.set((ADMITTED, true), ADMITTED, &message);
            self.events.retain(|event| event.reason != QUOTA_RESERVED);
            self.events.push(Event::new(ADMITTED, format!("{message}, {waited} after it was queued")));
        }
    }

    fn record_dependencies(&mut self) {
        if let Some(DependencyStatus { are_met, reason, record }) = &self.observed.dependencies {
            self.set((DEPENDENCIES_MET, *are_met), reason, record);
        } else if self.workload.spec.after.is_none() {
            self.status.conditions.retain(|condition| condition.type_ != DEPENDENCIES_MET);
        }
    }

    fn set_pending_reason(&mut self) {
        let SchedulerDecision::Pending { why, requests } = &self.observed.decision else { return };
        if self.status.admission.is_some() {
            return;
        }
        let before = self.status.condition(QUOTA_RESERVED).cloned();
        let code = if self.catalog.settings.features().fine_reasons { why.fine_code() } else { why.code() };
        self.set((QUOTA_RESERVED, false), code, &why.condition_message());
        if matches!(why, PendingReason::InQueue { reason: Reason::PreemptionGated, .. }) {
            self.set(
                (BLOCKED_ON_GATES, true),
                "PreemptionGated",
                "It needs to preempt, and a preemption gate is closed",
            );
        }
        self.status.resource_requests.clone_from(requests);
        let after = self.status.condition(QUOTA_RESERVED);
        if let Some(after) = after.filter(|after| before.is_none_or(|before| before.message != after.message)) {
            self.events.push(Event::new(&after.reason, &after.message).warning());
            if why.category().is_permanent() && matches!(self.observed.owner, Owner::Job(_) | Owner::Pods(_)) {
                let diagnosis = diagnose(self.catalog, &self.workload.meta.namespace, why);
                self.events.push(Event::new("CannotStart", format!("{CANNOT_START}. {diagnosis}")).on_job().warning());
            }
        }
    }
}
