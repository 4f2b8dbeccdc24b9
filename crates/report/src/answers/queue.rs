//! The `queue` report: the pending jobs, with their reasons and start estimates.

use std::collections::BTreeMap;

use berth_api::quantity::Quantity;
use berth_engine::{ClusterQueue, Estimate, Name, NoEstimate, Reason, ReleaseCause, Time, WorkloadId};
use berth_model::pending::{PendingCategory, PendingReason};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ReservationSummary;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct QueueQuery {
    /// The name of a ClusterQueue or a LocalQueue.
    pub queue: Option<String>,
    /// Only the jobs of this user.
    pub user: Option<String>,
    /// Only the jobs of the caller.
    pub mine: bool,
    /// The most Workloads that are listed for each ClusterQueue.
    pub limit: usize,
}

impl Default for QueueQuery {
    fn default() -> Self {
        Self { queue: None, user: None, mine: false, limit: 100 }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct QueueReport {
    pub at: Timestamp,
    pub cluster_queues: Vec<QueueLength>,
    /// Grouped by ClusterQueue, in queue order. Jobs that have reached no ClusterQueue, wait for admission checks or
    /// are on a trial run come last.
    pub waiting: Vec<PendingJob>,
    /// How many more jobs are pending beyond the limit.
    pub omitted: usize,
    /// The jobs that name a LocalQueue but have got no Workload, oldest first.
    #[serde(default)]
    pub without_workload: Vec<UnqueuedJob>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reservations: Vec<ReservationSummary>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UnqueuedJob {
    pub namespace: Name,
    /// As `kind/name`.
    pub job: String,
    pub local_queue: Option<String>,
    pub created_at: Timestamp,
    pub reason: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct QueueLength {
    pub name: Name,
    /// `StrictFIFO`, `BestEffortFIFO`, `Easy` or `ShortestFirst`.
    pub order: String,
    /// The number of pending Workloads, in all namespaces.
    pub waiting: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PendingJob {
    pub namespace: Name,
    pub workload: Name,
    /// As `kind/name`.
    pub job: Option<String>,
    #[serde(default)]
    pub user: Option<Name>,
    pub local_queue: String,
    pub cluster_queue: Option<Name>,
    /// Counted from 1. None while something other than quota keeps the job out of the pending queue.
    pub position: Option<usize>,
    pub priority: i32,
    pub queued_at: Timestamp,
    /// The sum over all pods.
    pub requests: BTreeMap<Name, Quantity>,
    pub time_limit_seconds: Option<i64>,
    pub has_reservation: bool,
    pub reason: String,
    pub start: StartEstimate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StartEstimate {
    pub outlook: EstimateStatus,
    /// The start time if every job runs until its time limit.
    pub by: Option<Timestamp>,
    /// The job whose time limit decides `by`, as `namespace/kind/name`, if the caller may see it.
    pub after: Option<String>,
    /// The job whose grace period decides `by`, if the caller may see it.
    #[serde(default)]
    pub stopping: Option<String>,
    /// The start time if every job runs as long as similar jobs have.
    pub about: Option<Timestamp>,
    /// Why `by` is None.
    pub cause: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EstimateStatus {
    Estimated,
    Unknown,
    Never,
}

impl PendingJob {
    /// The job as `kind/name`, or the Workload if it has no job.
    pub fn title(&self) -> String {
        self.job.clone().unwrap_or_else(|| format!("workload/{}", self.workload))
    }
}

impl QueueLength {
    pub fn new(name: Name, queue: &ClusterQueue, waiting: usize) -> Self {
        let order = match queue.backfill {
            Some(backfill) if backfill.shortest_first => "ShortestFirst",
            Some(_) => "Easy",
            None if queue.strict => "StrictFIFO",
            None => "BestEffortFIFO",
        };
        Self { name, order: order.to_owned(), waiting }
    }
}

fn moment(time: Time) -> Option<Timestamp> {
    Timestamp::from_millisecond(time).ok()
}

impl StartEstimate {
    fn untimed(outlook: EstimateStatus, cause: &str) -> Self {
        Self { outlook, by: None, after: None, stopping: None, about: None, cause: Some(cause.to_owned()) }
    }

    /// For a Workload that is not in a pending queue. If `why` is None, it is in backoff after an eviction.
    pub fn not_in_queue(why: Option<&PendingReason>) -> Self {
        match why {
            Some(PendingReason::BudgetSpent { spent, .. }) if spent.renews_at.is_some() => {
                Self::untimed(EstimateStatus::Unknown, "not before its budget renews")
            }
            Some(why) if why.category().is_permanent() || why.category() == PendingCategory::Budget => {
                Self::untimed(EstimateStatus::Never, "the job or its queue must change")
            }
            Some(PendingReason::ResourceQuota(_)) => {
                Self::untimed(EstimateStatus::Unknown, "not before its namespace's ResourceQuota has room")
            }
            Some(PendingReason::NodesUnavailable { .. }) => {
                Self::untimed(EstimateStatus::Unknown, "not before its nodes are available again")
            }
            _ => Self::untimed(EstimateStatus::Unknown, "it is not in the queue now"),
        }
    }

    pub fn on_trial() -> Self {
        Self::untimed(EstimateStatus::Unknown, "it is estimated again after its trial run")
    }

    pub fn awaiting_checks() -> Self {
        Self::untimed(EstimateStatus::Unknown, "it depends on its admission checks")
    }

    /// For a Workload in a pending queue. `name_of` names the job that it waits for, if the caller may see that job.
    pub fn of(
        estimate: Estimate,
        wait: Option<&PendingReason>,
        name_of: impl Fn(WorkloadId) -> Option<String>,
    ) -> Self {
        let Estimate { by_limits, by_history } = estimate;
        let start = match by_limits {
            Ok(start) => {
                let name_if =
                    |releases: [ReleaseCause; 2]| name_of(start.after.filter(|(_, how)| releases.contains(how))?.0);
                Self {
                    outlook: EstimateStatus::Estimated,
                    by: moment(start.at),
                    after: name_if([ReleaseCause::End, ReleaseCause::LimitAndStop]),
                    stopping: name_if([ReleaseCause::Stop, ReleaseCause::LimitAndStop]),
                    about: None,
                    cause: None,
                }
            }
            Err(_) if matches!(wait, Some(PendingReason::NodesUnavailable { .. })) => Self::not_in_queue(wait),
            Err(NoEstimate::UnknownEnd)
                if matches!(wait, Some(PendingReason::InQueue { reason: Reason::Preempting, .. })) =>
            {
                Self::untimed(
                    EstimateStatus::Unknown,
                    "a job that it preempted has not stopped within its grace period",
                )
            }
            Err(NoEstimate::UnknownEnd)
                if matches!(wait, Some(PendingReason::InQueue { reason: Reason::Unschedulable { .. }, .. })) =>
            {
                Self::untimed(EstimateStatus::Unknown, "not before a node can hold its pods")
            }
            Err(NoEstimate::UnknownEnd) if wait.is_some_and(|wait| wait.category() == PendingCategory::Dependency) => {
                Self::untimed(EstimateStatus::Unknown, "nothing says when the jobs that it waits for will get that far")
            }
            Err(NoEstimate::Never) => {
                Self::untimed(EstimateStatus::Never, "the job, its queue or the nodes must change")
            }
            Err(NoEstimate::UnknownEnd) => {
                Self::untimed(EstimateStatus::Unknown, "what it waits for has no time limit or known end")
            }
            Err(NoEstimate::NotCovered) => {
                Self::untimed(EstimateStatus::Unknown, "it is not estimated yet; ask again in 10 seconds")
            }
            Err(NoEstimate::ForecastStopped) => {
                Self::untimed(EstimateStatus::Unknown, "too many jobs start or end before it to estimate")
            }
        };
        let about = by_history.and_then(|start| moment(start.at));
        Self { about, outlook: if about.is_some() { EstimateStatus::Estimated } else { start.outlook }, ..start }
    }
}
