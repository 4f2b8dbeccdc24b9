//! When admitted Workloads release their quota at the latest, and in which order.

use crate::{Allocation, ClusterQueue, Time, Workload, WorkloadId};

/// The expected end of a Workload without a time limit. It sorts after the end of every Workload that has a limit.
pub(crate) const UNKNOWN: Time = Time::MAX - 1;

/// The length of a pending Workload without a time limit. It outlasts even [`UNKNOWN`].
pub(crate) const ENDLESS: Time = Time::MAX;

/// Among Workloads without a time limit, the one that has run longest is expected to end first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ExpectedEnd {
    pub(crate) at: Time,
    pub(crate) since: Time,
    pub(crate) id: WorkloadId,
}

impl ExpectedEnd {
    pub(crate) const FIRST: Self = Self { at: Time::MIN, since: Time::MIN, id: WorkloadId(0) };

    pub(crate) fn of(id: WorkloadId, queue: &ClusterQueue, workload: &Workload, allocation: &Allocation) -> Self {
        let by_limit = Self::by_limit(id, queue, workload, allocation);
        if allocation.evicted { by_limit.overdue() } else { by_limit }
    }

    /// The end of its time limit or of its trial run, whether or not it has been evicted.
    pub(crate) fn by_limit(id: WorkloadId, queue: &ClusterQueue, workload: &Workload, allocation: &Allocation) -> Self {
        let since = allocation.started.unwrap_or(allocation.since);
        let length =
            if allocation.is_trial { queue.trial_length(workload).or(Some(0)) } else { queue.time_left(workload) };
        Self { at: length.map_or(UNKNOWN, |length| since.saturating_add(length).min(UNKNOWN)), since, id }
    }

    /// The expected end once the Workload has been evicted, which is in the past.
    pub(crate) fn overdue(self) -> Self {
        Self { at: self.since, ..self }
    }
}

/// Whether a Workload of this length that starts now may still run after the moment.
pub(crate) fn outlasts(length: Time, now: Time, moment: Time) -> bool {
    length == ENDLESS || now.saturating_add(length) > moment
}
