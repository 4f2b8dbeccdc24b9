//! The `jobs` report: one page of the jobs in every state, filtered and sorted as the caller asks.

use berth_engine::Name;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{JobPhase, StartEstimate};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct JobsQuery {
    /// Words that must all occur in the names of the job, its Workload or its group's pods, in any letter case.
    pub search: Option<String>,
    pub state: Option<JobFilter>,
    pub user: Option<String>,
    pub cluster_queue: Option<String>,
    /// Only jobs that were admitted to this flavor, or are queued and may get it.
    pub flavor: Option<String>,
    /// Only jobs that have a pod on this node now.
    pub node: Option<String>,
    /// Only the Workload of this name.
    pub workload: Option<String>,
    pub sort: JobOrder,
    pub reverse: bool,
    pub offset: usize,
    pub limit: usize,
}

impl JobsQuery {
    pub const MAX_LIMIT: usize = 500;
    pub const MAX_SEARCH_BYTES: usize = 500;
}

impl Default for JobsQuery {
    fn default() -> Self {
        let (search, state, user, cluster_queue, flavor, node, workload, sort) = Default::default();
        Self { search, state, user, cluster_queue, flavor, node, workload, sort, reverse: false, offset: 0, limit: 50 }
    }
}

/// The groups into which the list is divided. Each job is in exactly one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobFilter {
    /// It will not start until somebody changes the job or its queue.
    Blocked,
    /// It is admitted, but not all its pods run.
    Starting,
    /// Its pods run, or are stopping.
    Running,
    Waiting,
    /// It asks for no quota: it is deactivated, or needs no pods, or no queue manages it.
    Inactive,
    /// It has finished, or has reached its time limit.
    Ended,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobOrder {
    /// In the order of [`JobFilter`]. Waiting jobs are in queue order, and the others newest first.
    #[default]
    State,
    Name,
    Team,
    /// The most GPUs first, and then the most CPUs.
    Size,
    /// The longest time in its present state first.
    Age,
    /// The earliest start first, whether it is past or expected.
    Start,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct JobList {
    pub at: Timestamp,
    /// Of the jobs that pass every filter but `state`.
    pub counts: JobCounts,
    /// The number of jobs that pass every filter.
    pub total: usize,
    pub jobs: Vec<JobSummary>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobCounts {
    pub blocked: usize,
    pub starting: usize,
    pub running: usize,
    pub waiting: usize,
    pub inactive: usize,
    pub ended: usize,
}

impl JobCounts {
    pub fn of_mut(&mut self, state: JobFilter) -> &mut usize {
        match state {
            JobFilter::Blocked => &mut self.blocked,
            JobFilter::Starting => &mut self.starting,
            JobFilter::Running => &mut self.running,
            JobFilter::Waiting => &mut self.waiting,
            JobFilter::Inactive => &mut self.inactive,
            JobFilter::Ended => &mut self.ended,
        }
    }

    pub fn of(mut self, state: JobFilter) -> usize {
        *self.of_mut(state)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct JobSummary {
    pub namespace: Name,
    /// As `kind/name`.
    pub job: String,
    /// What to ask the `why` report about. It differs from `job` if a job has several Workloads.
    pub subject: String,
    pub workload: Option<Name>,
    #[serde(default)]
    pub user: Option<Name>,
    pub local_queue: Option<String>,
    pub cluster_queue: Option<Name>,
    /// The MultiKueue worker that has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Name>,
    pub state: JobFilter,
    pub stage: JobPhase,
    /// Set for a job that has succeeded or failed.
    pub has_succeeded: Option<bool>,
    pub evictions: i32,
    pub time_limit_seconds: Option<i64>,
    /// Why the job is in this state.
    pub reason: String,
    /// The position in the ClusterQueue, counted from 1.
    pub position: Option<usize>,
    pub priority: Option<i32>,
    /// Its pods and what each requests, in words.
    pub size: Option<String>,
    /// Its GPUs or, without any, its CPUs, over all its pods.
    pub amounts: Vec<FlavorAmount>,
    /// Where its pods are or, once it has ended, where the pods that still exist have run.
    pub nodes: Vec<PodsOnNode>,
    pub submitted_at: Timestamp,
    /// When it entered its stage. A job that was evicted has waited since that eviction.
    pub since: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    /// When it reaches its time limit. Set only while it is admitted.
    pub limit_at: Option<Timestamp>,
    /// Set only while it waits.
    pub start: Option<StartEstimate>,
    pub has_reservation: bool,
}

/// An amount in CPUs, GiB or devices.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct FlavorAmount {
    /// None until the job is admitted.
    pub flavor: Option<Name>,
    pub resource: Name,
    pub amount: f64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct PodsOnNode {
    pub node: Name,
    pub pods: usize,
}
