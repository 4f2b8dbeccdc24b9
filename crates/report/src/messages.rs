//! Messages about a Workload's state and its preemption.
//!
//! The reasons why a Workload is pending have their messages in `berth_model::pending`, which says how to add one.

use berth_engine::PreemptionCause;

pub const IN_BACKOFF: &str = "Waiting to be queued again, after an eviction or a failed admission";
pub const AWAITING_CHECKS: &str = "It has its quota, and waits for its admission checks";
pub const BEING_ADMITTED: &str = "It is being admitted";
pub const READING_NODES: &str = "Waiting until Berth has read the nodes and their pods";

/// The prefix of an eviction's message once the Workload has quota again.
pub const EARLIER_PREFIX: &str = "Earlier: ";
const BEFORE_UID: &str = " (UID ";

/// The `reason` of the condition `Preempted`. All are Kueue's, except `FitsNoNode`.
pub fn preemption_code(cause: PreemptionCause) -> &'static str {
    match cause {
        PreemptionCause::Priority => "InClusterQueue",
        PreemptionCause::Reclaim => "InCohortReclamation",
        PreemptionCause::ReclaimWhileBorrowing => "InCohortReclaimWhileBorrowing",
        PreemptionCause::FairShare => "InCohortFairSharing",
        PreemptionCause::Unschedulable | PreemptionCause::OtherFlavor => "FitsNoNode",
    }
}

/// The cause that a `Preempted` condition with this reason stands for.
pub fn preemption_cause(code: &str) -> Option<PreemptionCause> {
    use PreemptionCause::{FairShare, Priority, Reclaim, ReclaimWhileBorrowing, Unschedulable};
    [Priority, Reclaim, ReclaimWhileBorrowing, FairShare, Unschedulable]
        .into_iter()
        .find(|cause| preemption_code(*cause) == code)
}

/// Completes the sentence "Preempted by a Workload of ClusterQueue X, …".
pub fn preemption_explanation(cause: PreemptionCause) -> &'static str {
    match cause {
        PreemptionCause::Priority => "which ranks higher in the same ClusterQueue",
        PreemptionCause::Reclaim => "which reclaimed the quota that its ClusterQueue had lent",
        PreemptionCause::ReclaimWhileBorrowing => "which has a higher priority and borrows the same quota",
        PreemptionCause::FairShare => "whose ClusterQueue had less than its fair share",
        PreemptionCause::Unschedulable => "which can use the quota; no node could hold some of this job's pods",
        PreemptionCause::OtherFlavor => "which is the same job, moving to a flavor whose nodes can hold its pods",
    }
}

pub fn preemption_message((who, uid): (&str, &str), queue: &str, cause: PreemptionCause) -> String {
    if cause == PreemptionCause::OtherFlavor {
        return "No node of its flavor could hold its pods, and it can now start on another flavor".to_owned();
    }
    format!("Preempted by {who}{BEFORE_UID}{uid}) of ClusterQueue {queue}, {}", preemption_explanation(cause))
}

/// Rewrites a [`preemption_message`] with the name that `name_of` finds for its UID. None for any other message.
pub fn with_preemptor_named(message: &str, name_of: impl FnOnce(&str) -> Option<String>) -> Option<String> {
    let (uid, rest) = message.split_once(BEFORE_UID)?.1.split_once(')')?;
    Some(format!("Preempted by {}{rest}", name_of(uid).as_deref().unwrap_or("a job")))
}
