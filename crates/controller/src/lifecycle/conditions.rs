//! The condition types and reasons of Kueue's API, and how to set a condition.

use berth_api::resources::{Condition, Time};
use jiff::Timestamp;

pub(crate) const QUOTA_RESERVED: &str = "QuotaReserved";
pub(crate) const ADMITTED: &str = "Admitted";
pub(crate) const EVICTED: &str = "Evicted";
pub(crate) const PREEMPTED: &str = "Preempted";
pub(crate) const REQUEUED: &str = "Requeued";
pub(crate) const FINISHED: &str = "Finished";
pub(crate) const PODS_READY: &str = "PodsReady";
pub(crate) const DEACTIVATION_TARGET: &str = "DeactivationTarget";
pub(crate) const WAITING_FOR_REPLACEMENT_PODS: &str = "WaitingForReplacementPods";
pub(crate) const BLOCKED_ON_GATES: &str = "BlockedOnPreemptionGates";
pub(crate) const ACTIVE: &str = "Active";
/// The messages of these two conditions record the quota that a Workload held earlier. Each field manager has its own
/// condition, since an apply by Kueue would break up a condition that two managers own.
pub(crate) const EARLIER_RUNS: &str = "berth.dev/EarlierRuns";
pub(crate) const EARLIER_SIZES: &str = "berth.dev/EarlierSizes";

/// Its message records which of the Workload's dependencies are met, so that they stay met after a restart.
pub(crate) const DEPENDENCIES_MET: &str = berth_model::dependencies::CONDITION;
/// True during the Workload's trial run, and false ever after.
pub(crate) const TRIAL_RUN: &str = "berth.dev/TrialRun";

/// The conditions that the admission field manager owns.
pub(crate) const ADMISSION_CONDITIONS: [&str; 12] = [
    DEPENDENCIES_MET,
    TRIAL_RUN,
    QUOTA_RESERVED,
    ADMITTED,
    EVICTED,
    PREEMPTED,
    REQUEUED,
    FINISHED,
    PODS_READY,
    DEACTIVATION_TARGET,
    EARLIER_RUNS,
    BLOCKED_ON_GATES,
];

/// The reason of `QuotaReserved=False` while the job needs no quota, such as a StatefulSet scaled to zero.
pub(crate) const ON_HOLD: &str = "OnHold";

/// Reasons of the condition `Finished`.
pub(crate) mod finished {
    pub(crate) const FAILED_TO_START: &str = "FailedToStart";
    /// The job was deleted before it ended.
    pub(crate) const OWNER_NOT_FOUND: &str = "OwnerNotFound";
    pub(crate) const OUT_OF_SYNC: &str = "OutOfSync";
    /// A newer slice of the elastic job has replaced this Workload.
    pub(crate) const REPLACED: &str = "WorkloadSliceReplaced";
}

/// The reason of the condition `Evicted`, and the label `reason` of the eviction metrics.
///
/// Other controllers evict too, so a stored condition may have a reason that is not listed here.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum EvictionReason {
    Preempted,
    Deactivated,
    PodsReadyTimeout,
    AdmissionCheck,
    LocalQueueStopped,
    ClusterQueueStopped,
    NodeFailures,
    FlavorMigration,
    PodsExceedQuota,
    PodsRefused,
    QueueChanged,
    Reservation,
    TrialRunOver,
    /// Of a parent, whose admitted variant was evicted.
    VariantEvicted,
    /// Of a parent whose admitted variant is gone, or of a variant whose parent was evicted.
    ConcurrentAdmission,
}

impl EvictionReason {
    /// The prefix of the stored reason if Berth, and not a user, deactivated the Workload. The cause follows it.
    pub(crate) const DEACTIVATED_DUE_TO: &str = "DeactivatedDueTo";

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Preempted => "Preempted",
            Self::Deactivated => "Deactivated",
            Self::PodsReadyTimeout => "PodsReadyTimeout",
            Self::AdmissionCheck => "AdmissionCheck",
            Self::LocalQueueStopped => "LocalQueueStopped",
            Self::ClusterQueueStopped => "ClusterQueueStopped",
            Self::NodeFailures => "NodeFailures",
            Self::FlavorMigration => "FlavorMigration",
            Self::PodsExceedQuota => "PodsExceedQuota",
            Self::PodsRefused => "PodsRefused",
            Self::QueueChanged => "QueueChanged",
            Self::Reservation => "Reservation",
            Self::TrialRunOver => "TrialRunOver",
            Self::VariantEvicted => "VariantEvicted",
            Self::ConcurrentAdmission => "ConcurrentAdmission",
        }
    }
}

impl PartialEq<EvictionReason> for String {
    fn eq(&self, reason: &EvictionReason) -> bool {
        self == reason.as_str()
    }
}

/// The API allows 32,768 characters; nobody reads that many.
pub(super) const MAX_MESSAGE_BYTES: usize = 4096;

/// Rounds down to the second, as the API server does when it stores a time.
pub(crate) fn api_time(now: Timestamp) -> Time {
    Time(Timestamp::from_second(now.as_second()).unwrap_or(now))
}

pub(crate) fn truncated(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        text.to_owned()
    } else {
        format!("{}...", &text[..text.floor_char_boundary(max_bytes - 3)])
    }
}

/// Sets conditions with the given transition time and `observedGeneration`.
#[derive(Clone, Copy)]
pub(crate) struct ConditionSetter {
    pub(crate) now: Timestamp,
    pub(crate) generation: i64,
}

impl ConditionSetter {
    /// `lastTransitionTime` changes only if the condition's status does.
    pub(crate) fn set(
        self,
        conditions: &mut Vec<Condition>,
        (type_, is_true): (&str, bool),
        reason: &str,
        message: &str,
    ) {
        let new = Condition {
            type_: type_.to_owned(),
            status: if is_true { "True" } else { "False" }.to_owned(),
            reason: reason.to_owned(),
            message: truncated(message, MAX_MESSAGE_BYTES),
            last_transition_time: api_time(self.now),
            observed_generation: Some(self.generation),
        };
        match conditions.iter_mut().find(|old| old.type_ == type_) {
            Some(old) if old.status == new.status => {
                *old = Condition { last_transition_time: old.last_transition_time.clone(), ..new };
            }
            Some(old) => *old = new,
            None => conditions.push(new),
        }
    }
}
