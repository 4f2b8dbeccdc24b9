//! How an evicted Workload is queued again: where it stands in its queue, and how much of its time limit is left.

use crate::{Policy, PreemptionCause, Time, Workload};

/// The evictions that can cost a Workload its position. After any other, it is still ordered by its creation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Eviction {
    AdmissionCheck,
    /// `keeps_position` is true where `waitForPodsReady` requeues by the time of creation.
    PodsReadyTimeout {
        keeps_position: bool,
    },
    Preemption(PreemptionCause),
}

impl Eviction {
    /// Whether the Workload is ordered by the time of this eviction from now on. The argument is
    /// [`Policy::priority_across_queues`].
    pub fn sends_to_back(self, priority_across_queues: bool) -> bool {
        match self {
            Self::AdmissionCheck => true,
            Self::PodsReadyTimeout { keeps_position } => !keeps_position,
            // Where priority does not order queues, the victim would otherwise go before the borrower that outranked it.
            Self::Preemption(cause) => cause == PreemptionCause::ReclaimWhileBorrowing && !priority_across_queues,
        }
    }
}

/// Why and when a Workload was preempted.
#[derive(Clone, Copy, Debug)]
pub struct Preempted {
    pub cause: PreemptionCause,
    pub at: Time,
}

impl Workload {
    /// The same Workload, marked as a victim. Its position and its time limit stay as they are.
    #[must_use]
    pub fn preempted(&self) -> Self {
        Self { was_preempted: true, ..self.clone() }
    }

    /// The Workload as it is queued again after a preemption that ended a run of length `run`.
    pub(crate) fn requeued(&self, run: Time, preempted: Option<Preempted>, policy: &Policy) -> Self {
        let mut requeued = self.preempted();
        requeued.was_preempted = preempted.is_none_or(|Preempted { cause, .. }| cause.has_preemptor());
        if !self.limit_restarts {
            requeued.time_used = self.time_used.saturating_add(run.max(0));
        }
        if let Some(Preempted { cause, at }) = preempted
            && Eviction::Preemption(cause).sends_to_back(policy.priority_across_queues)
        {
            requeued.queued_at = at;
        }
        requeued
    }
}
