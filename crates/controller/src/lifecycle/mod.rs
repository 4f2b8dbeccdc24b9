//! Pure functions from the observed state of a Workload, a job or a pod group to its next action.
//!
//! Nothing here does I/O or reads the clock. The reconcilers gather the inputs and turn the actions into requests.

mod checks;
pub(crate) mod conditions;
pub(crate) mod dispatch;
mod eviction;
pub(crate) mod excess;
pub(crate) mod job;
mod missing_pods;
mod over_quota;
pub(crate) mod owner;
mod owner_sync;
pub(crate) mod pod_group;
mod pods_ready;
mod preemption_gates;
pub(crate) mod provisioning;
mod status_builder;
mod stored;
#[cfg(test)]
mod tests;
mod time_limit;
pub(crate) mod title;
mod unadmitted;
pub(crate) mod variants;
pub(crate) mod workload;

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

pub(crate) use self::stored::{ConcurrentRole, StoredWorkload};
pub(crate) use self::time_limit::MAX_EXECUTION_TIME_EXCEEDED;

/// How long Berth waits for a pod to end by itself after its grace period has run out or its Workload has finished.
pub(crate) const TERMINATION_SLACK: Duration = Duration::from_secs(30);

/// The content of a Kubernetes Event. It is sent once the write that it reports has been stored.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Event {
    /// Whether the Event goes on the job instead of on its Workload.
    pub(crate) about_job: bool,
    pub(crate) is_warning: bool,
    pub(crate) reason: String,
    /// Kueue's reason for the same case, if that differs. The Event is then written under both.
    pub(crate) kueue_reason: Option<&'static str>,
    pub(crate) message: String,
}

impl Event {
    pub(crate) fn new(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { about_job: false, is_warning: false, reason: reason.into(), kueue_reason: None, message: message.into() }
    }

    pub(crate) fn also_as(self, kueue_reason: &'static str) -> Self {
        Self { kueue_reason: Some(kueue_reason), ..self }
    }

    pub(crate) fn on_job(self) -> Self {
        Self { about_job: true, ..self }
    }

    pub(crate) fn warning(self) -> Self {
        Self { is_warning: true, ..self }
    }
}

/// `moment + delay`. It saturates, since either may come from a user.
pub(crate) fn after(moment: Timestamp, delay: impl TryInto<SignedDuration>) -> Timestamp {
    moment.saturating_add(delay.try_into().unwrap_or(SignedDuration::MAX)).unwrap_or(Timestamp::MAX)
}

/// Exponential backoff: `base`, doubled `doublings` times, and at most `max`.
pub(crate) fn backoff(base: Duration, doublings: u32, max: Duration) -> Duration {
    base.saturating_mul(2_u32.saturating_pow(doublings)).min(max)
}
