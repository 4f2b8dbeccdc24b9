//! Which time limit holds for a Workload.

use berth_engine::Time;

/// A Workload's own. Without any, its queue's default holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// Its maximum execution time, for all its runs together.
    Total(Time),
    /// Its job's `activeDeadlineSeconds`, which starts afresh with each run.
    EachRun(Time),
    None,
}

impl Limit {
    /// Both in seconds.
    pub fn of(maximum: Option<i32>, deadline: Option<u32>) -> Self {
        match (maximum, deadline) {
            (Some(seconds), _) => Self::Total(Time::from(seconds) * 1000),
            (None, Some(seconds)) => Self::EachRun(Time::from(seconds) * 1000),
            (None, None) => Self::None,
        }
    }

    /// Whether each run gets all of it.
    pub fn restarts(self) -> bool {
        matches!(self, Self::EachRun(_))
    }

    /// A Workload's `time_limit` and `time_used`, given how long its earlier runs took.
    pub fn for_engine(self, earlier_runs: Time) -> (Option<Time>, Time) {
        match self {
            Self::Total(limit) => (Some(limit), earlier_runs),
            Self::EachRun(limit) => (Some(limit), 0),
            Self::None => (None, earlier_runs),
        }
    }
}
