//! What users ask for, and what they are given.

use std::sync::Arc;

use crate::{Amount, MAX_REQUEST, Name, NodeConstraints, Placement, PodProfile, Time, User};

/// Chosen by the caller, rising with arrival. Among Workloads of equal priority and time, the lower id goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadId(pub u64);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Workload {
    /// The ClusterQueue.
    pub queue: Name,
    /// The LocalQueue that its usage counts against.
    pub account: Name,
    /// Its LocalQueue as `namespace/name`. It may be empty unless an advance reservation names that queue.
    pub local_queue: Name,
    /// A hash of its user's name, by which its run time is predicted. 0 if it has no user.
    pub submitter: u64,
    /// None unless one of its queues has a rule for users.
    pub user: Option<Arc<User>>,
    /// Whether it only adds pods to a job that another Workload stands for, and so does not count as a job.
    pub is_part_of_job: bool,
    pub priority: i64,
    pub queued_at: Time,
    pub pod_sets: Arc<[PodSet]>,
    /// Whether it is pending because it was preempted.
    pub was_preempted: bool,
    pub time_limit: Option<Time>,
    /// What earlier runs have used of its limit, or of its queue's default.
    pub time_used: Time,
    /// Whether each run gets the whole time limit, whatever earlier runs have used.
    pub limit_restarts: bool,
    /// How long its pods are expected to take to stop. Only forecasts count it.
    pub stop_time: Time,
    /// The longest that its pods may take to stop.
    pub grace_period: Time,
    /// False once it has had its trial run, or if it cannot be queued again afterwards.
    pub may_have_trial: bool,
    /// Whether a closed preemption gate keeps it from preempting.
    pub is_preemption_gated: bool,
    pub pod_control: PodControl,
}

/// What an eviction does to a Workload's pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PodControl {
    /// Its job is suspended, and the Workload waits again.
    #[default]
    Suspend,
    /// Its pods are deleted, and there may be no controller to make them again.
    Delete,
    /// Another controller decides. The engine may not be told of its pods, so `Warn` acts like `Off` for it.
    External,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodSet {
    pub name: Name,
    pub count: u32,
    /// The fewest pods that the set will start with.
    pub min_count: u32,
    /// Of one pod.
    pub requests: Vec<(Name, Amount)>,
    /// What all pods of the set take together, such as a device that they share. Each resource is in `requests` too.
    pub shared: Box<[(Name, Amount)]>,
    pub constraints: Arc<NodeConstraints>,
    /// If None, the pods are not checked against any node.
    pub profile: Option<Arc<PodProfile>>,
}

impl PodSet {
    pub fn shared(&self, resource: &str) -> Amount {
        self.shared.iter().find(|(name, _)| **name == *resource).map_or(0, |(_, amount)| *amount)
    }

    /// What so many pods take of a resource, of which they request `each`.
    pub fn amount(&self, resource: &str, each: Amount, pods: u32) -> Amount {
        total(each, pods) + total(self.shared(resource), pods.min(1))
    }
}

/// What `pods` pods ask for together.
pub(crate) fn total(each: Amount, pods: u32) -> Amount {
    each.saturating_mul(pods.into()).clamp(0, MAX_REQUEST)
}

/// Quota given to a Workload: one assignment for each pod set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Admission {
    pub pod_sets: Vec<Assignment>,
}

impl Admission {
    pub fn resources(&self) -> impl Iterator<Item = &AssignedResource> {
        self.pod_sets.iter().flat_map(|assignment| &assignment.resources)
    }

    pub fn pods(&self) -> u64 {
        self.pod_sets.iter().map(|assignment| u64::from(assignment.count)).sum()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    pub count: u32,
    pub resources: Vec<AssignedResource>,
    pub placement: Option<Arc<Placement>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AssignedResource {
    pub resource: Name,
    pub flavor: Name,
    /// For all pods of the set.
    pub amount: Amount,
}

/// The quota that a Workload holds, and the state of its run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    pub admission: Arc<Admission>,
    pub since: Time,
    /// Since when its pods may run. None while the quota is only reserved.
    pub started: Option<Time>,
    /// The Workload has been told to stop. It holds its quota until it has stopped.
    pub evicted: bool,
    /// Its pods are not all ready yet.
    pub starting: bool,
    /// It is on a trial run, and is evicted at the end of that unless its turn has come.
    pub is_trial: bool,
}

impl Allocation {
    /// The allocation at the moment of admission.
    pub fn new(admission: Arc<Admission>, since: Time) -> Self {
        Self { admission, since, started: Some(since), evicted: false, starting: true, is_trial: false }
    }
}
