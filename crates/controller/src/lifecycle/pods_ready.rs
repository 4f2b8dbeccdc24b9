//! `waitForPodsReady`: a gang that does not start whole, or falls apart, gives its quota back.

use std::time::Duration;

use berth_api::duration;

use super::conditions::{ADMITTED, EvictionReason, PODS_READY, api_time};
use super::owner::Owner;
use super::status_builder::StatusBuilder;
use super::workload::ObservedWorkload;
use super::{StoredWorkload, after};

const WAIT_FOR_START: &str = "WaitForStart";
const WAIT_FOR_RECOVERY: &str = "WaitForRecovery";
const RECOVERED: &str = "Recovered";
/// How long a job gets to make one pod, if a ResourceQuota would refuse its pods as their templates have them.
const TIME_FOR_FIRST_POD: Duration = Duration::from_secs(20);
const NOT_STARTED: &str = "Its pods are not all ready yet";

impl StoredWorkload {
    /// Whether all its pods have been ready since it was admitted, as far as that is followed.
    pub(crate) fn has_been_ready(&self) -> bool {
        self.status.condition(PODS_READY).is_some_and(|condition| condition.reason != WAIT_FOR_START)
    }
}

impl StatusBuilder<'_> {
    /// Whether its pods are ready, if it is Berth's business to say.
    fn pods_are_ready(&self) -> Option<bool> {
        self.facts.catalog.settings.wait_for_pods_ready.as_ref()?;
        let are_ready = match self.facts.owner {
            Owner::Job(job) if !self.waits_to_grow() => {
                !job.digest.is_suspended && (job.digest.progress.is_ready || job.has_ready_children)
            }
            Owner::Pods(pods) => pods.summary.is_ready,
            _ => return None,
        };
        Some(self.facts.workload.is(ADMITTED) && are_ready)
    }

    /// Some of its job's pods wait for quota, so the job cannot say whether the others are ready.
    fn waits_to_grow(&self) -> bool {
        let ObservedWorkload { workload, catalog, owner, .. } = self.facts;
        let is_outgrown = matches!(owner, Owner::Job(job) if workload.is_outgrown_by(job.digest, catalog));
        is_outgrown && self.status.is_true(ADMITTED)
    }

    pub(super) fn follow_pods(&mut self) {
        let Some(are_ready) = self.pods_are_ready() else { return };
        let before = self.status.condition(PODS_READY);
        let (were_ready, old_reason) =
            (self.status.is_true(PODS_READY), before.map(|condition| condition.reason.as_str()));
        let (reason, message) = match (are_ready, old_reason) {
            _ if !self.status.is_true(ADMITTED) => (WAIT_FOR_START, NOT_STARTED),
            (true, Some(WAIT_FOR_RECOVERY | RECOVERED)) => (RECOVERED, "Its pods are all ready again"),
            (true, _) => ("Started", "Its pods are all ready"),
            (false, _) if were_ready || old_reason == Some(WAIT_FOR_RECOVERY) => {
                (WAIT_FOR_RECOVERY, "A pod is no longer ready")
            }
            (false, _) => (WAIT_FOR_START, NOT_STARTED),
        };
        if old_reason.unwrap_or(WAIT_FOR_START) != reason {
            self.set((PODS_READY, are_ready && reason != WAIT_FOR_START), reason, message);
        }
    }

    /// That nothing has started yet is not worth a write, but goes along with another.
    pub(super) fn expect_pods(&mut self) {
        if self.pods_are_ready().is_some() && self.status.condition(PODS_READY).is_none() {
            self.set((PODS_READY, false), WAIT_FOR_START, NOT_STARTED);
        }
    }

    /// Says whether it was evicted. This does not wait for the timeout of `waitForPodsReady`, since the cause is known.
    pub(super) fn evict_if_pods_are_refused(&mut self) -> bool {
        let Some((violation, admitted)) =
            self.facts.pods.quota_violation.zip(self.facts.workload.true_condition(ADMITTED))
        else {
            return false;
        };
        let is_due = self.is_due(after(admitted.last_transition_time.0, TIME_FOR_FIRST_POD));
        if is_due {
            self.evict(EvictionReason::PodsRefused, "", &format!("None of its pods was made. {violation}"));
        }
        is_due
    }

    pub(super) fn enforce_readiness(&mut self) {
        let workload = self.facts.workload;
        let rules = self.facts.catalog.settings.wait_for_pods_ready.as_ref();
        let Some((rules, admitted)) = rules.zip(workload.true_condition(ADMITTED)) else { return };
        // Nobody reports on the pods of a kind that is not queued, and nobody would stop them.
        let is_unobserved = matches!(self.facts.owner, Owner::External { has_controller: false });
        if workload.is(PODS_READY) || self.pods_are_ready() == Some(true) || is_unobserved || self.waits_to_grow() {
            return;
        }
        let relapse = workload.status.condition(PODS_READY).filter(|condition| condition.reason == WAIT_FOR_RECOVERY);
        let awaits_later_stage = matches!(self.facts.owner, Owner::Job(job) if job.digest.progress.awaits_later_stage);
        let (cause, since, timeout) = match (relapse, rules.recovery_timeout) {
            // Its pods may be starting for the first time, and need as long for that as those of the first stage.
            (Some(relapse), Some(timeout)) if awaits_later_stage => {
                (WAIT_FOR_RECOVERY, relapse, timeout.max(rules.timeout))
            }
            (Some(relapse), Some(timeout)) => (WAIT_FOR_RECOVERY, relapse, timeout),
            (Some(_), None) => return,
            (None, _) => (WAIT_FOR_START, admitted, rules.timeout),
        };
        if !self.is_due(after(since.last_transition_time.0, timeout)) {
            return;
        }
        let earlier = self.status.requeue_state.as_ref().and_then(|state| state.count).unwrap_or(0).max(0);
        if rules.backoff_limit_count.is_some_and(|limit| earlier.unsigned_abs() >= limit) {
            return self.mark_for_deactivation("RequeuingLimitExceeded", "its pods did not get ready on its last try");
        }
        let pause =
            rules.backoff_base.saturating_mul(2_u32.saturating_pow(earlier.unsigned_abs())).min(rules.backoff_max);
        let state = self.status.requeue_state.get_or_insert_default();
        (state.count, state.requeue_at) =
            (Some(earlier.saturating_add(1)), Some(api_time(after(self.facts.now, pause))));
        let (timeout, pause) = (duration::format(timeout), duration::format(pause));
        let message = format!("Its pods were not all ready within {timeout}; it is queued again after {pause}");
        self.evict(EvictionReason::PodsReadyTimeout, cause, &message);
    }
}
