//! Each object's life as a pure function, from what is observed to the next step.

mod checks;
pub(crate) mod conditions;
mod eviction;
pub(crate) mod excess;
pub(crate) mod job;
mod missing_pods;
mod over_quota;
pub(crate) mod owner;
mod owner_sync;
pub(crate) mod pod_group;
mod pods_ready;
pub(crate) mod provisioning;
mod status_builder;
mod stored;
#[cfg(test)]
mod tests;
mod time_limit;
pub(crate) mod workload;

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

pub(crate) use self::stored::StoredWorkload;
pub(crate) use self::time_limit::MAX_EXECUTION_TIME_EXCEEDED;

/// How long past its grace period, or past its Workload, a pod is still expected to go by itself.
pub(crate) const TERMINATION_SLACK: Duration = Duration::from_secs(30);

/// What an Event will say once the write that it goes with is stored.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Event {
    pub(crate) about_job: bool,
    pub(crate) is_warning: bool,
    pub(crate) reason: String,
    pub(crate) message: String,
}

impl Event {
    pub(crate) fn new(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { about_job: false, is_warning: false, reason: reason.into(), message: message.into() }
    }

    pub(crate) fn on_job(self) -> Self {
        Self { about_job: true, ..self }
    }

    pub(crate) fn warning(self) -> Self {
        Self { is_warning: true, ..self }
    }
}

/// Saturates, since both may come from a user.
pub(crate) fn after(moment: Timestamp, delay: impl TryInto<SignedDuration>) -> Timestamp {
    moment.saturating_add(delay.try_into().unwrap_or(SignedDuration::MAX)).unwrap_or(Timestamp::MAX)
}
