//! Admission checks: keeps a Workload's list of checks current, and acts on the states `Retry` and `Rejected`.

use berth_api::resources::{AdmissionCheckState, CheckState};
use jiff::{SignedDuration, Timestamp};

use super::conditions::{EvictionReason, api_time};
use super::status_builder::StatusBuilder;
use super::{Event, after};

/// The shortest delay before a `Retry` is reset on a Workload without quota. Without a delay, a check controller that
/// sets `Retry` again at once would cause endless writes.
const MIN_LATE_RETRY_SECONDS: i32 = 5;

impl StatusBuilder<'_> {
    /// Adds the checks that the ClusterQueue requires, and removes the others.
    pub(super) fn sync_checks(&mut self) {
        let (catalog, workload) = (self.catalog, self.workload);
        let admission = self.status.admission.as_ref();
        let local = || catalog.local_queue(&workload.meta.namespace, &workload.spec.queue);
        let queue = admission.map(|admission| &admission.cluster_queue).or_else(|| Some(&local()?.spec.cluster_queue));
        let Some(required) = queue.and_then(|queue| catalog.required_checks(queue, admission)) else { return };
        let checks = &mut self.status.admission_checks;
        checks.retain(|check| required.contains(&check.name));
        for name in required {
            if checks.iter().all(|check| check.name != *name) {
                checks.push(AdmissionCheckState {
                    name: name.clone(),
                    last_transition_time: api_time(self.now),
                    ..Default::default()
                });
            }
        }
    }

    /// The names and messages of the checks in `state`, or None if there are no such checks.
    fn describe_checks_in(&self, state: CheckState) -> Option<String> {
        let checks = self.status.admission_checks.iter().filter(|check| check.state == state);
        let named = checks.map(|check| match check.message.as_str() {
            "" => check.name.clone(),
            message => format!("{} ({message})", check.name),
        });
        Some(named.collect::<Vec<_>>().join(", ")).filter(|names| !names.is_empty())
    }

    /// The latest time that a check in state `Retry` asks to wait for. Each delay counts as at least `min_seconds`.
    fn retry_at(&self, min_seconds: i32) -> Option<Timestamp> {
        let retries = self.status.admission_checks.iter().filter(|check| check.state == CheckState::Retry);
        let end = |check: &AdmissionCheckState| {
            let seconds = check.requeue_after_seconds.unwrap_or(0).max(min_seconds);
            after(check.last_transition_time.0, SignedDuration::from_secs(seconds.into()))
        };
        retries.filter(|check| check.requeue_after_seconds.is_some() || min_seconds > 0).map(end).max()
    }

    /// Deactivates the Workload if a check is `Rejected`. Returns whether one is.
    fn deactivate_if_rejected(&mut self) -> bool {
        let Some(names) = self.describe_checks_in(CheckState::Rejected) else { return false };
        let message = format!("it was rejected by admission check {names}");
        self.mark_for_deactivation(EvictionReason::AdmissionCheck.as_str(), &message);
        self.events.push(Event::new("AdmissionCheckRejected", format!("Deactivated, since {message}")).warning());
        true
    }

    /// Deactivates the Workload if a check is `Rejected`, or evicts it if a check is `Retry`. Returns whether it did.
    pub(super) fn act_on_checks(&mut self) -> bool {
        if self.deactivate_if_rejected() {
            return true;
        }
        let Some(names) = self.describe_checks_in(CheckState::Retry) else { return false };
        if let Some(moment) = self.retry_at(0).filter(|moment| *moment > self.now) {
            self.status.requeue_state.get_or_insert_default().requeue_at = Some(api_time(moment));
        }
        self.evict(EvictionReason::AdmissionCheck, "", &format!("Admission check {names} asked for a retry"));
        true
    }

    /// Handles a check that became `Retry` or `Rejected` after the Workload was evicted or lost its quota. No further
    /// eviction would reset that state, so it would keep the Workload out of its queue for ever.
    pub(super) fn act_on_late_checks(&mut self) {
        let workload = self.workload;
        let has_no_quota = workload.admission().is_none() && self.status.admission.is_none();
        if !workload.spec.active || !(has_no_quota || workload.is_releasing_quota()) || self.deactivate_if_rejected() {
            return;
        }
        if has_no_quota && self.retry_at(MIN_LATE_RETRY_SECONDS).is_some_and(|moment| self.is_due(moment)) {
            self.reset_checks_that(|state| state == CheckState::Retry);
        }
    }

    /// A check's result is valid for one quota reservation only.
    pub(super) fn reset_checks(&mut self) {
        self.reset_checks_that(|state| state != CheckState::Pending);
    }

    pub(super) fn reset_checks_that(&mut self, is_reset: impl Fn(CheckState) -> bool) {
        for check in self.status.admission_checks.iter_mut().filter(|check| is_reset(check.state)) {
            *check = AdmissionCheckState {
                name: check.name.clone(),
                message: format!(
                    "Checked again when the Workload next gets quota; the last state was {:?}",
                    check.state
                ),
                last_transition_time: api_time(self.now),
                requeue_after_seconds: check.requeue_after_seconds,
                retry_count: (check.state == CheckState::Retry)
                    .then(|| check.retry_count.unwrap_or(0).saturating_add(1)),
                ..AdmissionCheckState::default()
            };
        }
    }
}
