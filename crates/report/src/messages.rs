//! Messages about a Workload's state and its preemption.
//!
//! The reasons why a Workload is pending have their messages in `berth_model::pending`, which says how to add one.

use std::time::Duration;

use berth_api::duration;
use berth_engine::{PreemptionCause, Time};
use berth_model::history::{Outcome, Preemptor, Run};

pub const IN_BACKOFF: &str = "Waiting to be queued again, after an eviction or a failed admission";
pub const AWAITING_CHECKS: &str = "It has its quota, and waits for its admission checks";
pub const BEING_ADMITTED: &str = "It is being admitted";
pub const READING_NODES: &str = "Waiting until Berth has read the nodes and their pods";

/// The prefix of an eviction's message once the Workload has quota again.
pub const EARLIER_PREFIX: &str = "Earlier: ";
pub const TRIAL_IS_OVER: &str = "Its trial run is over, and its turn has not come. It keeps its place in the queue";
const BEFORE_UID: &str = " (UID ";

/// The `reason` of the condition `Preempted`, or of `Evicted` where there is no preemptor. The first four are Kueue's.
pub fn preemption_code(cause: PreemptionCause) -> &'static str {
    match cause {
        PreemptionCause::Priority => "InClusterQueue",
        PreemptionCause::Reclaim => "InCohortReclamation",
        PreemptionCause::ReclaimWhileBorrowing => "InCohortReclaimWhileBorrowing",
        PreemptionCause::FairShare => "InCohortFairSharing",
        PreemptionCause::Unschedulable | PreemptionCause::OtherFlavor => "FitsNoNode",
        PreemptionCause::Reservation => "Reservation",
        PreemptionCause::TrialOver => "TrialRunOver",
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
        PreemptionCause::Reservation => "which needs its room",
        PreemptionCause::TrialOver => "whose trial run is over",
        PreemptionCause::OtherFlavor => "which is the same job, moving to a flavor whose nodes can hold its pods",
    }
}

pub fn preemption_message((who, uid): (&str, &str), queue: &str, cause: PreemptionCause) -> String {
    if cause == PreemptionCause::OtherFlavor {
        return "No node of its flavor could hold its pods, and it can now start on another flavor".to_owned();
    }
    format!("Preempted by {who}{BEFORE_UID}{uid}) of ClusterQueue {queue}, {}", preemption_explanation(cause))
}

pub fn evicted_for(reservation: &str) -> String {
    format!("Evicted for Reservation {reservation}. It keeps its place in the queue")
}

/// `length` is in milliseconds.
pub fn on_trial(length: Time) -> String {
    let length = duration::format(Duration::from_millis(length.unsigned_abs()));
    format!("It is on a trial run of {length}, and is then queued again unless its turn has come")
}

/// Rewrites a [`preemption_message`] with the name that `name_of` finds for its UID. None for any other message.
pub fn with_preemptor_named(message: &str, name_of: impl FnOnce(&str) -> Option<String>) -> Option<String> {
    let (uid, rest) = message.split_once(BEFORE_UID)?.1.split_once(')')?;
    Some(format!("Preempted by {}{rest}", name_of(uid).as_deref().unwrap_or("a job")))
}

/// The UID and the ClusterQueue of the preemptor that a [`preemption_message`] names.
pub fn preemptor_of(message: &str) -> Option<(&str, &str)> {
    let (uid, rest) = message.split_once(BEFORE_UID)?.1.split_once(") of ClusterQueue ")?;
    Some((uid, rest.split_once(',')?.0))
}

/// How a run ended, in a sentence without its full stop.
pub fn ending_in_words(run: &Run) -> String {
    let message = run.message.as_deref();
    if let Some(Preemptor { namespace, job, user, .. }) = &run.preemptor {
        let of_user = user.as_ref().map(|user| format!(" (user {user})")).unwrap_or_default();
        let name =
            namespace.as_ref().zip(job.as_ref()).map(|(namespace, job)| format!("by {namespace}/{job}{of_user}"));
        return message.unwrap_or("Preempted").replacen("by a job", name.as_deref().unwrap_or("by a job"), 1);
    }
    let plain = match run.outcome {
        Outcome::Running => "It is running",
        Outcome::Succeeded => "Succeeded",
        Outcome::Failed => "Failed",
        Outcome::Cancelled if run.started_at.is_none() => "Cancelled while it waited",
        Outcome::Cancelled => "Cancelled",
        Outcome::TimedOut => return "It reached its time limit".to_owned(),
        Outcome::Preempted | Outcome::Evicted => "Evicted",
        Outcome::Resized => "It was scaled up, and went on as another run",
        Outcome::UnusedReservation => "Its LocalQueues left reserved room idle",
        Outcome::ExcessPods => "Its pods were charged beyond its Workload's quota, or after its end",
    };
    message.map_or(plain.to_owned(), |message| format!("{plain}. {}", message.trim_end_matches('.')))
}
