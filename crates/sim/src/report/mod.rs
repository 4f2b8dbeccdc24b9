//! The result of a simulation. As JSON, it is the output of `berth simulate -o json`.

mod comparison;
mod sizes;

use std::sync::Arc;

use berth_engine::{Estimate, Name, Time};
use berth_report::answers::UsageRow;
use serde::{Serialize, Serializer};

pub use self::comparison::{Comparison, Figures, SizeFigures, Team, TeamFigures, Waits};
pub use self::sizes::{Measure, Size, SizeClass, WaitsBySize};

/// Runs shorter than this count as this long in the slowdown, so that they do not drown out the rest.
const SLOWDOWN_FLOOR: Time = 10_000;

fn is_zero<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A time span that is stored in milliseconds and serialized in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seconds(pub Time);

impl Seconds {
    pub fn as_f64(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

impl Serialize for Seconds {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0 % 1000 == 0 {
            serializer.serialize_i64(self.0 / 1000)
        } else {
            serializer.serialize_f64(self.as_f64())
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub summary: Summary,
    pub waits_by_size: WaitsBySize,
    /// In order of arrival.
    pub workloads: Vec<WorkloadReport>,
    pub preemptions: Vec<Preemption>,
    pub queues: Vec<QueueReport>,
    /// Resource-hours by LocalQueue.
    pub usage: Vec<UsageRow>,
    /// Resource-hours by LocalQueue, flavor and day.
    pub usage_by_day: Vec<UsageRow>,
    /// Resource-hours by user. Empty if no job has a user.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub usage_by_user: Vec<UsageRow>,
    /// None if no Node was given.
    pub nodes: Option<NodeReport>,
}

#[derive(Debug, Serialize)]
pub struct NodeReport {
    pub count: usize,
    pub gpus: u64,
    /// A Workload that is admitted twice counts twice.
    pub admitted_pods: u64,
    /// The admitted pods that fitted no node at the time of their admission.
    pub pods_without_node: u64,
    pub idle_gpu_hours: f64,
    /// GPUs that were idle while pods waited for GPUs, on nodes where none of those pods fitted.
    pub stranded_gpu_hours: f64,
    pub peak_stranded_gpus: u64,
}

/// Waits and slowdowns are over the Workloads that ran to their end.
#[derive(Debug, Default, Serialize)]
pub struct Summary {
    pub workloads: usize,
    pub finished: usize,
    pub out_of_time: usize,
    pub never_admitted: usize,
    pub preemptions: usize,
    pub mean_wait_seconds: f64,
    pub longest_wait_seconds: Seconds,
    pub mean_bounded_slowdown: f64,
    pub end_seconds: Seconds,
    /// The trial runs after which a Workload was queued again, and for how long they had run together.
    #[serde(skip_serializing_if = "is_zero")]
    pub trial_runs_ended: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub trial_seconds_lost: Seconds,
    pub skipped_trace_rows: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Finished,
    /// Stopped at its time limit.
    OutOfTime,
    NeverAdmitted,
    /// Preempted, and never admitted again.
    Displaced,
    /// Admitted, but its pods never all found a node.
    Unschedulable,
}

#[derive(Debug, Serialize)]
pub struct WorkloadReport {
    pub kind: &'static str,
    pub namespace: Name,
    pub name: Box<str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<Name>,
    /// Empty if it names none, and its namespace has no default LocalQueue.
    pub local_queue: Name,
    pub cluster_queue: Option<Name>,
    pub outcome: Outcome,
    pub submitted_seconds: Seconds,
    /// When its last run started.
    pub started_seconds: Option<Seconds>,
    pub ended_seconds: Option<Seconds>,
    /// The total time that it waited for quota or for nodes, over all its runs.
    pub wait_seconds: Seconds,
    /// The number of pods in its last run.
    pub pods: u64,
    pub flavors: Arc<[Name]>,
    pub times_preempted: u32,
    /// Why it first had to wait or, if it is waiting at the end, why it still does.
    pub waited_because: Option<Arc<str>>,
    #[serde(skip)]
    pub size: Size,
    /// How long it runs, unless a time limit stops it.
    #[serde(skip)]
    pub run_seconds: Seconds,
    /// Whether it was running when it finished or reached its time limit. If not, it never stopped waiting.
    #[serde(skip)]
    pub ran_to_end: bool,
    /// The start estimate from when it first had to wait, if the scenario records estimates.
    #[serde(skip)]
    pub estimate: Option<Box<Estimate>>,
}

#[derive(Debug, Serialize)]
pub struct Preemption {
    pub at_seconds: Seconds,
    /// `victim` and `preemptor` are written as `namespace/name`. A Reservation is written as `reservation/name`.
    pub victim: String,
    pub preemptor: String,
    /// The reason of the victim's condition `Preempted`.
    pub reason: &'static str,
    #[serde(skip)]
    pub explanation: &'static str,
    /// How long the victim had run. It starts over, so that work is lost.
    pub lost_seconds: Seconds,
    /// The size of the victim.
    #[serde(skip)]
    pub size: Size,
    /// The index of the victim in [`Report::workloads`].
    #[serde(skip)]
    pub victim_index: usize,
}

#[derive(Debug, Serialize)]
pub struct QueueReport {
    pub name: Name,
    pub resources: Vec<ResourceReport>,
    #[serde(skip)]
    pub nominal: Size,
}

#[derive(Debug, Serialize)]
pub struct ResourceReport {
    pub flavor: Name,
    pub resource: Name,
    /// `nominal_quota` and `peak` are Kubernetes quantities.
    pub nominal_quota: String,
    pub peak: String,
    /// Mean use from the first arrival to the end, as a fraction of the nominal quota. None if that is zero.
    pub utilization: Option<f64>,
}

impl WorkloadReport {
    pub fn team(&self) -> Team {
        Team { namespace: self.namespace.clone(), local_queue: self.local_queue.clone() }
    }

    /// The start and the end of its last run. None if that run did not end.
    pub fn last_run(&self) -> Option<[Seconds; 2]> {
        Some([self.started_seconds?, self.ended_seconds?])
    }
}

impl Preemption {
    /// The start and the end of the run that the victim lost.
    pub fn lost_run(&self) -> [Seconds; 2] {
        [Seconds(self.at_seconds.0 - self.lost_seconds.0), self.at_seconds]
    }
}

/// The time from arrival to end, as a multiple of the run time.
fn bounded_slowdown(response: Time, run: Time) -> f64 {
    (response as f64 / run.max(SLOWDOWN_FLOOR) as f64).max(1.0)
}

impl Summary {
    pub(crate) fn of(workloads: &[WorkloadReport], preemptions: usize, end: Time) -> Self {
        let count = |outcome| workloads.iter().filter(|workload| workload.outcome == outcome).count();
        let ended = || {
            workloads
                .iter()
                .filter_map(|workload| Some((workload, workload.ended_seconds?.0 - workload.started_seconds?.0)))
        };
        let mean = |sum: f64| if ended().next().is_some() { sum / ended().count() as f64 } else { 0.0 };
        let slowdown = |(workload, run): (&WorkloadReport, Time)| {
            let response = workload.ended_seconds.unwrap_or_default().0 - workload.submitted_seconds.0;
            bounded_slowdown(response, run)
        };
        Self {
            workloads: workloads.len(),
            finished: count(Outcome::Finished),
            out_of_time: count(Outcome::OutOfTime),
            never_admitted: count(Outcome::NeverAdmitted),
            preemptions,
            mean_wait_seconds: mean(ended().map(|(workload, _)| workload.wait_seconds.0 as f64).sum()) / 1000.0,
            longest_wait_seconds: ended().map(|(workload, _)| workload.wait_seconds).max().unwrap_or_default(),
            mean_bounded_slowdown: mean(ended().map(slowdown).sum()),
            end_seconds: Seconds(end),
            ..Self::default()
        }
    }
}
