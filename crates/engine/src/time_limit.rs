//! Which time limit holds for a Workload, and when it is stopped for reaching that limit.

use crate::{ClusterQueue, Time, Workload};

/// A job's own controller counts `activeDeadlineSeconds` from a later moment. It gets this long to end the job itself.
const DEADLINE_GRACE: Time = 60_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeLimit {
    /// The Workload's maximum execution time, for all its runs together.
    Total(Time),
    /// The job's `activeDeadlineSeconds`, which starts afresh with each run.
    EachRun(Time),
    /// The Workload has no limit of its own. Its queue's default holds, for all its runs together.
    QueueDefault,
}

impl TimeLimit {
    /// From a maximum execution time and an `activeDeadlineSeconds`, both in seconds.
    pub fn of(maximum: Option<i32>, deadline: Option<u32>) -> Self {
        match (maximum, deadline) {
            (Some(seconds), _) => Self::Total(Time::from(seconds) * 1000),
            (None, Some(seconds)) => Self::EachRun(Time::from(seconds) * 1000),
            (None, None) => Self::QueueDefault,
        }
    }

    /// Whether each run gets the whole limit.
    pub fn restarts(self) -> bool {
        matches!(self, Self::EachRun(_))
    }

    /// [`Workload::time_limit`] and [`Workload::time_used`], given how long the earlier runs took.
    pub fn for_engine(self, earlier_runs: Time) -> (Option<Time>, Time) {
        match self {
            Self::Total(limit) => (Some(limit), earlier_runs),
            Self::EachRun(limit) => (Some(limit), 0),
            Self::QueueDefault => (None, earlier_runs),
        }
    }

    /// How long after its start the present run must be stopped, which is negative if earlier runs have overrun the
    /// limit. None if Berth never stops it.
    ///
    /// A job's own controller enforces its deadline, and users may raise it. Only in a queue that backfills does Berth
    /// enforce it too, since the job may have started early because of it.
    pub fn stop_after(self, queue: Option<&ClusterQueue>, earlier_runs: Time) -> Option<Time> {
        let total = match self {
            Self::Total(limit) => limit,
            Self::EachRun(limit) => return queue?.backfill.map(|_| limit.saturating_add(DEADLINE_GRACE)),
            Self::QueueDefault => queue?.default_limit?,
        };
        Some(total.saturating_sub(earlier_runs))
    }
}

impl ClusterQueue {
    /// How long a trial run of the Workload holds its quota. None if the queue gives no trial runs.
    pub(crate) fn trial_length(&self, workload: &Workload) -> Option<Time> {
        self.backfill.and(self.trial_run).map(|length| length.saturating_add(workload.stop_time))
    }

    /// The longest that the Workload may run from its next start or, if it runs, from its last.
    pub fn time_left(&self, workload: &Workload) -> Option<Time> {
        Some(workload.time_limit.or(self.default_limit)?.saturating_sub(workload.time_used).max(0))
    }
}
