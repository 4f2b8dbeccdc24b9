//! When Workloads give their quota back at the latest, and in which order.

use crate::{Allocation, ClusterQueue, Time, Workload, WorkloadId};

/// When a Workload without a limit ends, as the others see it: after all that have one.
pub(crate) const UNKNOWN: Time = Time::MAX - 1;

/// The length of a Workload without a limit, when it wants to overtake: it outlasts even [`UNKNOWN`].
pub(crate) const ENDLESS: Time = Time::MAX;

/// Among those without a limit, the one that has run longest is expected to end first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ExpectedEnd {
    pub(crate) at: Time,
    pub(crate) since: Time,
    pub(crate) id: WorkloadId,
}

impl ExpectedEnd {
    pub(crate) const FIRST: Self = Self { at: Time::MIN, since: Time::MIN, id: WorkloadId(0) };

    pub(crate) fn of(id: WorkloadId, queue: &ClusterQueue, workload: &Workload, allocation: &Allocation) -> Self {
        let since = allocation.started.unwrap_or(allocation.since);
        let at = queue.time_left(workload).map_or(UNKNOWN, |left| since.saturating_add(left).min(UNKNOWN));
        let expected_end = Self { at, since, id };
        if allocation.evicted { expected_end.overdue() } else { expected_end }
    }

    /// As it is once the Workload has been told to stop.
    pub(crate) fn overdue(self) -> Self {
        Self { at: self.since, ..self }
    }
}

/// Whether a Workload of this length that starts now may still run after the moment.
pub(crate) fn outlasts(length: Time, now: Time, moment: Time) -> bool {
    length == ENDLESS || now.saturating_add(length) > moment
}
