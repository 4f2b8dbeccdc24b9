//! `waitForPodsReady`: evicts a Workload whose pods do not all become ready in time, or do not recover in time.

use std::time::Duration;

use berth_api::duration;

use super::conditions::{ADMITTED, EvictionReason, PODS_READY, api_time};
use super::owner::Owner;
use super::status_builder::StatusBuilder;
use super::workload::ObservedWorkload;
use super::{StoredWorkload, after, backoff};

const WAIT_FOR_START: &str = "WaitForStart";
const WAIT_FOR_RECOVERY: &str = "WaitForRecovery";
const RECOVERED: &str = "Recovered";
/// How long a job gets to create its first pod, if its pod templates violate a ResourceQuota.
const FIRST_POD_TIMEOUT: Duration = Duration::from_secs(20);
const NOT_STARTED: &str = "Its pods are not all ready yet";

impl StoredWorkload {
    /// Whether all pods have been ready at some time since the admission. False without `waitForPodsReady`.
    pub(crate) fn has_been_ready(&self) -> bool {
        self.status.condition(PODS_READY).is_some_and(|condition| condition.reason != WAIT_FOR_START)
    }
}

impl StatusBuilder<'_> {
    /// None if Berth does not maintain the condition `PodsReady` for this Workload.
    fn pods_are_ready(&self) -> Option<bool> {
        self.catalog.settings.wait_for_pods_ready.as_ref()?;
        let are_ready = match self.observed.owner {
            _ if self.workload.cluster().is_some() => self.observed.dispatch.as_ref()?.are_pods_ready?,
            Owner::Job(job) if !self.awaits_larger_slice() => {
                !job.digest.is_suspended && (job.digest.progress.is_ready || job.has_ready_children)
            }
            Owner::Pods(pods) => pods.summary.is_ready,
            _ => return None,
        };
        Some(self.workload.is(ADMITTED) && are_ready)
    }

    /// Whether an elastic job has pods that wait for quota. Its status then does not tell whether the other pods are
    /// ready.
    fn awaits_larger_slice(&self) -> bool {
        let ObservedWorkload { workload, catalog, owner, .. } = self.observed;
        let is_outgrown = matches!(owner, Owner::Job(job) if workload.is_outgrown_by(job.digest, catalog));
        is_outgrown && self.status.is_true(ADMITTED)
    }

    pub(super) fn update_pods_ready(&mut self) {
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

    /// Adds the initial `PodsReady=False` to a write that happens anyway. It is not worth a write of its own.
    pub(super) fn add_initial_pods_ready(&mut self) {
        if self.pods_are_ready().is_some() && self.status.condition(PODS_READY).is_none() {
            self.set((PODS_READY, false), WAIT_FOR_START, NOT_STARTED);
        }
    }

    /// Returns whether the Workload was evicted. The cause is known, so this does not wait for the timeout of
    /// `waitForPodsReady`.
    pub(super) fn evict_if_pods_are_refused(&mut self) -> bool {
        let Some((violation, admitted)) = self
            .observed
            .pods
            .quota_violation
            .filter(|_| self.workload.cluster().is_none())
            .zip(self.workload.true_condition(ADMITTED))
        else {
            return false;
        };
        let is_due = self.is_due(after(admitted.last_transition_time.0, FIRST_POD_TIMEOUT));
        if is_due {
            self.evict(EvictionReason::PodsRefused, "", &format!("None of its pods was created. {violation}"));
        }
        is_due
    }

    pub(super) fn enforce_pods_ready(&mut self) {
        let workload = self.workload;
        let rules = self.catalog.settings.wait_for_pods_ready.as_ref();
        let Some((rules, admitted)) = rules.zip(workload.true_condition(ADMITTED)) else { return };
        // Without a controller for the owner's kind, nothing reports whether the pods are ready and nothing would stop
        // them.
        let is_unobserved = matches!(self.observed.owner, Owner::External { has_controller: false });
        if workload.is(PODS_READY) || self.pods_are_ready() == Some(true) || is_unobserved || self.awaits_larger_slice()
        {
            return;
        }
        let not_ready = workload.status.condition(PODS_READY).filter(|condition| condition.reason == WAIT_FOR_RECOVERY);
        let awaits_later_stage =
            matches!(self.observed.owner, Owner::Job(job) if job.digest.progress.awaits_later_stage);
        let (cause, since, timeout) = match (not_ready, rules.recovery_timeout) {
            // The pods of a later stage start for the first time, so they get at least the start timeout.
            (Some(not_ready), Some(timeout)) if awaits_later_stage => {
                (WAIT_FOR_RECOVERY, not_ready, timeout.max(rules.timeout))
            }
            (Some(not_ready), Some(timeout)) => (WAIT_FOR_RECOVERY, not_ready, timeout),
            (Some(_), None) => return,
            (None, _) => (WAIT_FOR_START, admitted, rules.timeout),
        };
        if !self.is_due(after(since.last_transition_time.0, timeout)) {
            return;
        }
        let earlier = self.status.requeue_state.as_ref().and_then(|state| state.count).unwrap_or(0).max(0);
        if rules.backoff_limit_count.is_some_and(|limit| earlier.unsigned_abs() >= limit) {
            return self.mark_for_deactivation(
                "RequeuingLimitExceeded",
                "its pods did not become ready, and it has no retries left",
            );
        }
        let delay = backoff(rules.backoff_base, earlier.unsigned_abs(), rules.backoff_max);
        let state = self.status.requeue_state.get_or_insert_default();
        (state.count, state.requeue_at) = (Some(earlier.saturating_add(1)), Some(api_time(after(self.now, delay))));
        let (timeout, delay) = (duration::format(timeout), duration::format(delay));
        let message = format!("Its pods were not all ready within {timeout}; it is queued again after {delay}");
        self.evict(EvictionReason::PodsReadyTimeout, cause, &message);
    }
}
