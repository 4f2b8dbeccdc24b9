//! What the engine decides.

use std::sync::Arc;

use crate::{Admission, WorkloadId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// The Workload holds this from now on.
    Admit { id: WorkloadId, admission: Arc<Admission> },
    /// The victim must stop. It counts as evicted, and holds its quota until the engine is told otherwise.
    Preempt { victim: WorkloadId, preemptor: WorkloadId, cause: PreemptionCause },
    /// The Workload may now wait for another reason than before.
    NewReason(WorkloadId),
}

/// The grounds for a preemption.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PreemptionCause {
    /// A Workload of the same queue is more urgent.
    Priority,
    /// The victim's queue borrows what the preemptor has title to.
    Reclaim,
    /// Both queues borrow, and the preemptor is more urgent.
    ReclaimWhileBorrowing,
    /// The victim's queue has more than its share.
    FairShare,
    /// No node could hold some of the victim's pods, and any others only wait for those.
    Unschedulable,
    /// The same, and the victim is its own preemptor: it can start on a flavor whose nodes can hold its pods.
    OtherFlavor,
}
