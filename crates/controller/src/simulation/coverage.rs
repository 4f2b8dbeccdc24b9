//! Records what the runs reach, since a simulation in which nothing happens passes every check.

use std::collections::{BTreeMap, BTreeSet};

use super::kinds::Kind;
use super::network::Fault;
use super::process::Disruption;

/// A milestone that only one seed reaches is reached by luck.
const SEEDS_PER_MILESTONE: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Milestone {
    Fault(Fault),
    Disruption(Disruption),
    Conflict,
    /// A standby becomes the leader.
    Failover,
    /// A new leader resumes a watch that lags.
    ResumedBehind,
    /// The leader starts over with new settings.
    StartedOver,
    /// The leader has used up the burst of its rate limit.
    RateLimited,
    Admitted(Kind),
    Started(Kind),
    Preempted(Kind),
    Stopped(Kind),
    Succeeded(Kind),
    /// A new slice of an elastic job is admitted.
    ScaledUp,
    /// An admitted slice gives quota back.
    ScaledDown,
    UserAtLimit,
    DependencyMet,
    NoticeGiven,
    PartialAdmission,
    /// An admission in a StrictFIFO queue that had to follow another.
    StrictOrder,
    QueueBorrows,
    /// A cohort borrows from its parent.
    CohortBorrows,
    QueueAtBorrowingLimit,
    CohortAtBorrowingLimit,
    /// All quota of the tree is in use, apart from quota that lending limits keep back.
    OnlyUnlendableQuotaLeft,
    /// A pod loses its topology gate.
    PodPlaced,
    /// Several pods that require one rack are admitted.
    RackRequired,
    Relocation,
    /// Pods run on after their Workload has given up their quota.
    PodsOutliveQuota,
    Eviction(&'static str),
    Preemption(&'static str),
}

pub(super) const EVICTIONS: [&str; 9] = [
    "Preempted",
    "Deactivated",
    "PodsReadyTimeout",
    "AdmissionCheck",
    "LocalQueueStopped",
    "ClusterQueueStopped",
    "NodeFailures",
    "Reservation",
    "TrialRunOver",
];
pub(super) const PREEMPTIONS: [&str; 3] = ["InClusterQueue", "InCohortReclamation", "InCohortFairSharing"];

/// What one seed has reached.
pub(super) type Coverage = BTreeSet<Milestone>;

pub(super) fn count_seeds(runs: &[Coverage]) -> BTreeMap<Milestone, u64> {
    let mut seeds = BTreeMap::new();
    runs.iter().flatten().for_each(|milestone| *seeds.entry(*milestone).or_default() += 1);
    seeds
}

pub(super) fn too_rare(runs: &[Coverage]) -> Vec<Milestone> {
    use Milestone as M;
    let seeds = count_seeds(runs);
    let of_processes = [M::Conflict, M::Failover, M::StartedOver, M::RateLimited];
    let of_admission = [M::ScaledUp, M::ScaledDown, M::PartialAdmission, M::StrictOrder];
    let of_quota = [M::QueueBorrows, M::CohortBorrows, M::QueueAtBorrowingLimit, M::CohortAtBorrowingLimit];
    let of_pods = [M::PodPlaced, M::RackRequired, M::Relocation, M::PodsOutliveQuota];
    let of_each_kind = [M::Admitted, M::Started, M::Preempted, M::Stopped, M::Succeeded];
    [of_processes, of_admission, of_quota, of_pods]
        .into_iter()
        .flatten()
        .chain([M::OnlyUnlendableQuotaLeft, M::ResumedBehind, M::UserAtLimit, M::DependencyMet, M::NoticeGiven])
        .chain(of_each_kind.into_iter().flat_map(|stage| Kind::ALL.map(stage)))
        .chain(Fault::ALL.map(M::Fault))
        .chain(Disruption::ALL.map(M::Disruption))
        .chain(EVICTIONS.map(M::Eviction))
        .chain(PREEMPTIONS.map(M::Preemption))
        .filter(|milestone| seeds.get(milestone).is_none_or(|seeds| *seeds < SEEDS_PER_MILESTONE))
        .collect()
}
