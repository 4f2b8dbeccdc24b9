//! What the engine decides.

use std::sync::Arc;

use crate::{Admission, WorkloadId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// The Workload holds this quota from now on.
    Admit { id: WorkloadId, admission: Arc<Admission> },
    /// The victim must stop. It counts as evicted, and holds its quota until the engine is told otherwise.
    Preempt { victim: WorkloadId, preemptor: WorkloadId, cause: PreemptionCause },
    /// The trial run of the Workload is over, and its turn has come. It keeps its quota, as any other Workload.
    RunsOn(WorkloadId),
    /// The Workload may now wait for another reason than before.
    NewReason(WorkloadId),
}

/// The grounds for a preemption.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PreemptionCause {
    /// The preemptor is in the victim's own queue, and outranks the victim.
    Priority,
    /// The victim's queue borrows quota that the preemptor may reclaim.
    Reclaim,
    /// Both queues borrow, and the preemptor has the higher priority.
    ReclaimWhileBorrowing,
    /// The victim's queue has more than its share.
    FairShare,
    /// Some of the victim's pods fit no node, and its other pods, if any, only wait for them.
    Unschedulable,
    /// Like `Unschedulable`, but the victim is its own preemptor: it can start on a flavor whose nodes fit its pods.
    OtherFlavor,
    /// An advance reservation needs the victim's room. The victim is named as its own preemptor.
    Reservation,
    /// The victim's trial run is over, and its turn has not come. It is named as its own preemptor.
    TrialOver,
}

impl PreemptionCause {
    /// False if the victim makes way for no Workload in particular.
    pub fn has_preemptor(self) -> bool {
        !matches!(self, Self::Reservation | Self::TrialOver)
    }
}
