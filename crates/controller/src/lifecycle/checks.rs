//! Admission checks: which a Workload has, and what their answers lead to.

use berth_api::resources::{AdmissionCheckState, CheckState};
use jiff::{SignedDuration, Timestamp};

use super::conditions::{EvictionReason, api_time};
use super::status_builder::StatusBuilder;
use super::{Event, after};

/// The shortest pause after a `Retry` for a Workload without quota. Without one, a controller that repeats that answer
/// at once would cause writes without end.
const LATE_RETRY_SECONDS: i32 = 5;

impl StatusBuilder<'_> {
    /// Keeps the list of checks in step with the ClusterQueue's.
    pub(super) fn follow_checks(&mut self) {
        let (catalog, workload) = (self.facts.catalog, self.facts.workload);
        let admission = self.status.admission.as_ref();
        let local = || catalog.local_queue(&workload.meta.namespace, &workload.spec.queue);
        let queue = admission.map(|given| &given.cluster_queue).or_else(|| Some(&local()?.spec.cluster_queue));
        let Some(required) = queue.and_then(|queue| catalog.required_checks(queue, admission)) else { return };
        let checks = &mut self.status.admission_checks;
        checks.retain(|check| required.contains(&check.name));
        for name in required {
            if checks.iter().all(|check| check.name != *name) {
                checks.push(AdmissionCheckState {
                    name: name.clone(),
                    last_transition_time: api_time(self.facts.now),
                    ..Default::default()
                });
            }
        }
    }

    fn answers(&self, state: CheckState) -> Option<String> {
        let answered = self.status.admission_checks.iter().filter(|check| check.state == state);
        let named = answered.map(|check| match check.message.as_str() {
            "" => check.name.clone(),
            message => format!("{} ({message})", check.name),
        });
        Some(named.collect::<Vec<_>>().join(", ")).filter(|names| !names.is_empty())
    }

    /// When the longest pause ends that a check with the answer `Retry` asks for. It lasts at least `least_seconds`.
    fn retry_at(&self, least_seconds: i32) -> Option<Timestamp> {
        let retries = self.status.admission_checks.iter().filter(|check| check.state == CheckState::Retry);
        let end = |check: &AdmissionCheckState| {
            let seconds = check.requeue_after_seconds.unwrap_or(0).max(least_seconds);
            after(check.last_transition_time.0, SignedDuration::from_secs(seconds.into()))
        };
        retries.filter(|check| check.requeue_after_seconds.is_some() || least_seconds > 0).map(end).max()
    }

    /// Says whether any check has rejected the Workload.
    fn obey_rejection(&mut self) -> bool {
        let Some(names) = self.answers(CheckState::Rejected) else { return false };
        let message = format!("it was rejected by admission check {names}");
        self.mark_for_deactivation(EvictionReason::AdmissionCheck.as_str(), &message);
        self.events.push(Event::new("AdmissionCheckRejected", format!("Deactivated, since {message}")).warning());
        true
    }

    /// Says whether any check has turned the Workload away.
    pub(super) fn obey_checks(&mut self) -> bool {
        if self.obey_rejection() {
            return true;
        }
        let Some(names) = self.answers(CheckState::Retry) else { return false };
        if let Some(moment) = self.retry_at(0).filter(|moment| *moment > self.facts.now) {
            self.status.requeue_state.get_or_insert_default().requeue_at = Some(api_time(moment));
        }
        self.evict(
            EvictionReason::AdmissionCheck,
            "",
            &format!("To be tried again, at the request of admission check {names}"),
        );
        true
    }

    /// A check may answer when the Workload has been evicted already, or has lost its reservation. No further eviction
    /// would reset that answer, and it would keep the Workload out of line for ever.
    pub(super) fn obey_late_checks(&mut self) {
        let workload = self.facts.workload;
        let has_no_quota = workload.admission().is_none() && self.status.admission.is_none();
        if !workload.spec.active || !(has_no_quota || workload.is_releasing_quota()) || self.obey_rejection() {
            return;
        }
        if has_no_quota && self.retry_at(LATE_RETRY_SECONDS).is_some_and(|moment| self.is_due(moment)) {
            self.reset_checks_that(|state| state == CheckState::Retry);
        }
    }

    /// Answers hold for one reservation only.
    pub(super) fn reset_checks(&mut self) {
        self.reset_checks_that(|state| state != CheckState::Pending);
    }

    pub(super) fn reset_checks_that(&mut self, is_reset: impl Fn(CheckState) -> bool) {
        for check in self.status.admission_checks.iter_mut().filter(|check| is_reset(check.state)) {
            *check = AdmissionCheckState {
                name: check.name.clone(),
                message: format!("To be checked again with its next quota; it was {:?}", check.state),
                last_transition_time: api_time(self.facts.now),
                requeue_after_seconds: check.requeue_after_seconds,
                retry_count: (check.state == CheckState::Retry)
                    .then(|| check.retry_count.unwrap_or(0).saturating_add(1)),
                ..AdmissionCheckState::default()
            };
        }
    }
}
