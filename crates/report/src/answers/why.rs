//! Why one job is where it is.

use berth_engine::Name;
use berth_model::pending::PendingCategory;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::StartEstimate;
use crate::diagnosis::Diagnosis;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WhyQuery {
    /// `KIND/NAME`, or a name alone.
    pub job: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Why {
    pub at: Timestamp,
    pub namespace: Name,
    /// As `kind/name`. For a child of a queued job, that job.
    pub job: String,
    pub workload: Option<Name>,
    pub stage: JobPhase,
    /// While it waits.
    pub ground: Option<PendingCategory>,
    /// When that stage began.
    pub since: Option<Timestamp>,
    /// Its size, in words. Once it has quota, that is the size that it was admitted with.
    pub asks: Option<String>,
    pub local_queue: Option<String>,
    pub cluster_queue: Option<Name>,
    /// From 1.
    pub position: Option<usize>,
    pub line_length: Option<usize>,
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    /// What keeps it from each flavor. Together they say what the cause does, with the numbers of the moment.
    pub flavors: Vec<Detail>,
    /// Who is in its way, its checks, its pods.
    pub details: Vec<Detail>,
    pub earlier: Option<LastEviction>,
    pub start: Option<StartEstimate>,
    /// The jobs that it has preempted and waits for or, while it is stopping, itself.
    #[serde(default)]
    pub stopping: Vec<StoppingJob>,
    /// How its pods have failed, the latest first.
    #[serde(default)]
    pub failures: Vec<FailureSummary>,
    /// When Kubernetes replaces or restarts a pod that has failed, at the earliest.
    #[serde(default)]
    pub next_try: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobPhase {
    #[default]
    NotQueued,
    Waiting,
    /// It is admitted, and some of its pods do not run.
    Starting,
    Running,
    /// It is evicted, and holds its quota until its pods have stopped.
    Stopping,
    Deactivated,
    Finished,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Detail {
    pub subject: String,
    pub text: String,
}

/// A job that was told to stop, and still holds its quota.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct StoppingJob {
    /// As `namespace/kind/name`, if the asker may know.
    pub job: Option<String>,
    /// The end of its pods' grace period.
    pub by: Timestamp,
    /// Whether that has passed by a minute or more.
    pub is_overdue: bool,
}

/// One way in which pods have failed.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct FailureSummary {
    /// Such as `container main was OOMKilled (exit code 137)`.
    pub cause: String,
    /// Kubernetes keeps only the last cause of a container that is restarted, so all its failures count under that.
    pub times: u64,
    pub last_at: Option<Timestamp>,
    /// The pod that failed last in this way.
    pub pod: String,
}

/// Its last eviction.
#[derive(Debug, Serialize, Deserialize)]
pub struct LastEviction {
    pub at: Option<Timestamp>,
    pub text: String,
    /// Of all its evictions.
    pub times: i32,
    /// What the run had used of its GPUs or, without any, its CPUs, such as `3.2 GPU-hours`.
    pub lost: Option<String>,
}

impl Detail {
    pub fn new(subject: impl Into<String>, text: impl Into<String>) -> Self {
        Self { subject: subject.into(), text: text.into() }
    }
}
