//! A Workload's next status. All that is due goes into one draft, and so into one write.

use berth_api::resources::{Admission, CheckState, DelayedTopologyRequestState, WorkloadStatus};
use berth_report::diagnosis::{CANNOT_START, diagnose};
use berth_report::messages::EARLIER;
use jiff::Timestamp;

use super::Event;
use super::conditions::{ADMITTED, ConditionSetter, EVICTED, FINISHED, PREEMPTED, QUOTA_RESERVED};
use super::owner::Owner;
use super::workload::{ObservedWorkload, SchedulerDecision, WorkloadAction};

pub(super) struct StatusBuilder<'a> {
    pub(super) facts: &'a ObservedWorkload<'a>,
    pub(super) status: WorkloadStatus,
    pub(super) events: Vec<Event>,
    deadline: Option<Timestamp>,
}

impl<'a> StatusBuilder<'a> {
    pub(super) fn new(facts: &'a ObservedWorkload<'a>) -> Self {
        Self { facts, status: facts.workload.status.clone(), events: Vec::new(), deadline: None }
    }

    pub(super) fn set(&mut self, condition: (&str, bool), reason: &str, message: &str) {
        let setter = ConditionSetter { now: self.facts.now, generation: self.facts.workload.meta.generation };
        setter.set(&mut self.status.conditions, condition, reason, message);
    }

    /// Whether the moment has come. If not, the Workload is looked at again then.
    pub(super) fn is_due(&mut self, moment: Timestamp) -> bool {
        if moment > self.facts.now {
            self.deadline = Some(self.deadline.map_or(moment, |deadline| deadline.min(moment)));
        }
        moment <= self.facts.now
    }

    pub(super) fn finish(mut self, reason: &str, message: &str) -> WorkloadAction {
        self.set((FINISHED, true), reason, message);
        if matches!(self.facts.owner, Owner::Job(_) | Owner::Pods(_)) {
            let note = format!("Workload {} has finished: {reason}. {message}", self.facts.workload.meta.name);
            self.events.push(Event::new("FinishedWorkload", note.trim_end()).on_job());
        }
        self.written()
    }

    pub(super) fn written(self) -> WorkloadAction {
        WorkloadAction::ApplyStatus { status: Box::new(self.status), events: self.events, is_urgent: true }
    }

    pub(super) fn advance(mut self) -> WorkloadAction {
        let stored = &self.facts.workload.status;
        if let SchedulerDecision::Admit(admission) = &self.facts.decision {
            self.reserve(admission);
        } else if let SchedulerDecision::Relocate(admission) = &self.facts.decision {
            self.relocate(admission);
        } else if self.status.admission.is_some() && !self.status.is_true(QUOTA_RESERVED) {
            self.unreserve("Pending", "Its admission came without the condition QuotaReserved");
        }
        self.follow_checks();
        self.answer_provisioning();
        self.follow_activity();
        self.obey_late_checks();
        self.evict_if_due();
        self.release_if_stopped();
        self.admit_if_cleared();
        self.follow_pods();
        if let Some(until) = self.facts.workload.pods_expected_until() {
            self.is_due(until);
        }
        let is_urgent = self.status != *stored;
        self.explain();
        if self.status == *stored {
            return WorkloadAction::Idle { until: self.deadline };
        }
        self.expect_pods();
        WorkloadAction::ApplyStatus { status: Box::new(self.status), events: self.events, is_urgent }
    }

    fn reserve(&mut self, admission: &Admission) {
        let message = format!("Quota is reserved in ClusterQueue {}", admission.cluster_queue);
        self.status.admission = Some(admission.clone());
        self.status.resource_requests.clear();
        if let Some(predecessor) = self.facts.predecessor {
            self.status.accumulated_past_execution_time_seconds = Some(predecessor.execution_time(self.facts.now));
        }
        self.set((QUOTA_RESERVED, true), QUOTA_RESERVED, &message);
        for type_ in [EVICTED, PREEMPTED] {
            if let Some(earlier) = self.facts.workload.true_condition(type_) {
                self.set((type_, false), QUOTA_RESERVED, &format!("{EARLIER}{}", earlier.message));
            }
        }
        self.events.push(Event::new(QUOTA_RESERVED, message));
    }

    fn relocate(&mut self, admission: &Admission) {
        self.status.admission = Some(admission.clone());
        self.status.unhealthy_nodes.clear();
        if self.facts.workload.has_topology_assignment() {
            self.events
                .push(Event::new("Relocated", "A node can no longer take its pods; they are assigned to others"));
        }
    }

    pub(super) fn unreserve(&mut self, reason: &str, message: &str) {
        self.status.admission = None;
        self.set((QUOTA_RESERVED, false), reason, message);
        if self.facts.workload.is(ADMITTED) {
            self.status.accumulated_past_execution_time_seconds =
                Some(self.facts.workload.execution_time(self.facts.now));
            self.set((ADMITTED, false), "NoReservation", "It holds no quota");
        }
    }

    /// Whether it holds quota, and waits for no admission check and no topology assignment.
    pub(super) fn is_cleared(&self) -> bool {
        let Some(admission) = &self.status.admission else { return false };
        let mut assignments = admission.pod_set_assignments.iter();
        self.status.admission_checks.iter().all(|check| check.state == CheckState::Ready)
            && assignments.all(|given| given.delayed_topology_request != Some(DelayedTopologyRequestState::Pending))
    }

    fn admit_if_cleared(&mut self) {
        let Some(admission) = self.status.admission.as_ref().filter(|_| self.facts.workload.spec.active) else {
            return;
        };
        if self.is_cleared() && !self.status.is_true(ADMITTED) && !self.status.is_true(EVICTED) {
            let waited = self.facts.now.duration_since(self.facts.workload.queued_at(&self.facts.catalog.settings));
            let waited =
                berth_api::duration::format(std::time::Duration::from_secs(waited.as_secs().max(0).unsigned_abs()));
            let message = format!("Admitted by ClusterQueue {}", admission.cluster_queue);
            self.set((ADMITTED, true), ADMITTED, &message);
            self.events.retain(|note| note.reason != QUOTA_RESERVED);
            self.events.push(Event::new(ADMITTED, format!("{message}, {waited} after it was queued")));
        }
    }

    fn explain(&mut self) {
        let SchedulerDecision::Pending { why, requests } = &self.facts.decision else { return };
        let before = self.status.condition(QUOTA_RESERVED).cloned();
        self.set((QUOTA_RESERVED, false), why.code(), &why.to_string());
        self.status.resource_requests.clone_from(requests);
        let after = self.status.condition(QUOTA_RESERVED);
        if let Some(after) = after.filter(|after| before.is_none_or(|before| before.message != after.message)) {
            self.events.push(Event::new(&after.reason, &after.message).warning());
            if why.ground().is_permanent() && matches!(self.facts.owner, Owner::Job(_) | Owner::Pods(_)) {
                let diagnosis = diagnose(self.facts.catalog, &self.facts.workload.meta.namespace, why);
                self.events.push(Event::new("CannotStart", format!("{CANNOT_START}. {diagnosis}")).on_job().warning());
            }
        }
    }
}
