//! The `why` report: the state of one job, and the reason for it.

use std::time::Duration;

use berth_api::duration;
use berth_engine::Name;
use berth_model::history::{Outcome, Run};
use berth_model::pending::PendingCategory;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::StartEstimate;
use crate::diagnosis::{Actor, Diagnosis};
use crate::messages::ending_in_words;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WhyQuery {
    /// `KIND/NAME`, or a name alone.
    pub job: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Why {
    pub at: Timestamp,
    pub namespace: Name,
    /// As `kind/name`. If the caller asked about a child of a queued job, this is the queued job.
    pub job: String,
    pub workload: Option<Name>,
    #[serde(default)]
    pub user: Option<Name>,
    pub stage: JobPhase,
    /// Set while the job is pending.
    #[serde(rename = "ground")]
    pub category: Option<PendingCategory>,
    /// When the job entered `stage`.
    pub since: Option<Timestamp>,
    /// The job's size, in words. Once the job has quota, this is the admitted size.
    pub asks: Option<String>,
    pub local_queue: Option<String>,
    pub cluster_queue: Option<Name>,
    /// The position in the queue, counted from 1.
    pub position: Option<usize>,
    pub line_length: Option<usize>,
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    /// Why the job cannot get each flavor. This restates the diagnosis's cause, with current numbers.
    pub flavors: Vec<Detail>,
    /// Further facts: the jobs ahead of this one, its admission checks, its pods.
    pub details: Vec<Detail>,
    pub earlier: Option<LastEviction>,
    pub start: Option<StartEstimate>,
    /// The victims that this job waits for, or the job itself while it is stopping.
    #[serde(default)]
    pub stopping: Vec<StoppingJob>,
    /// How the job's pods have failed, latest first.
    #[serde(default)]
    pub failures: Vec<FailureSummary>,
    /// The earliest time at which Kubernetes replaces or restarts a failed pod.
    #[serde(default)]
    pub next_try: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobPhase {
    #[default]
    NotQueued,
    Waiting,
    /// The job is admitted, and some of its pods are not running.
    Starting,
    Running,
    /// The job is evicted, and holds its quota until its pods have stopped.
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
    /// As `namespace/kind/name`, if the caller may see the job.
    pub job: Option<String>,
    /// The end of its pods' grace period.
    pub by: Timestamp,
    /// Whether `by` passed a minute or more ago.
    pub is_overdue: bool,
}

/// The pod failures that have one cause.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct FailureSummary {
    /// Such as `container main was OOMKilled (exit code 137)`.
    pub cause: String,
    /// Kubernetes keeps only the last cause of a restarted container, so all its failures count under that cause.
    pub times: u64,
    pub last_at: Option<Timestamp>,
    /// The pod that failed last in this way.
    pub pod: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LastEviction {
    pub at: Option<Timestamp>,
    pub text: String,
    /// The number of all the job's evictions.
    pub times: i32,
    /// The GPU time, or without GPUs the CPU time, that the evicted run had used, such as `3.2 GPU-hours`.
    pub lost: Option<String>,
}

impl Why {
    /// For a job that no longer exists. `runs` are those of jobs with its name, the latest first.
    pub fn from_history(runs: &[Run], at: Timestamp) -> Option<Self> {
        let last = runs.iter().find(|run| run.ended_at.is_some() && run.outcome.is_of_run())?;
        let own = || runs.iter().filter(|run| run.workload_uid() == last.workload_uid());
        let evicted =
            || own().filter(|run| matches!(run.outcome, Outcome::Preempted | Outcome::Evicted | Outcome::TimedOut));
        let earlier = evicted().next().filter(|run| run.id != last.id).map(|run| LastEviction {
            at: run.ended_at,
            text: ending_in_words(run),
            times: evicted().count() as i32,
            lost: None,
        });
        let mut details = Vec::from_iter(own().find_map(Run::span).map(|[start, end]| {
            Detail::new("last run", duration::format(Duration::from_millis((end - start).unsigned_abs())))
        }));
        details.extend((!last.nodes.is_empty()).then(|| Detail::new("nodes", last.nodes.join(", "))));
        let cause = format!("{}. The job no longer exists", ending_in_words(last));
        let see_all = format!("see all its runs: berth history {} -n {}", last.job, last.namespace);
        Some(Self {
            at,
            namespace: last.namespace.clone(),
            job: last.job.clone(),
            user: last.user.clone(),
            stage: JobPhase::Finished,
            since: last.ended_at,
            local_queue: Some(last.local_queue.to_string()),
            cluster_queue: last.cluster_queue.clone(),
            diagnosis: Diagnosis::new(Actor::Nobody, cause).user_can(see_all),
            details,
            earlier,
            ..Self::default()
        })
    }
}

impl Detail {
    pub fn new(subject: impl Into<String>, text: impl Into<String>) -> Self {
        Self { subject: subject.into(), text: text.into() }
    }
}
