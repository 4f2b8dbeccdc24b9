//! How far a job has got, by its status.

use berth_api::json::true_condition;
use json_patch::PatchOperation;
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    /// Whether every pod that it should have at present is ready.
    pub is_ready: bool,
    /// Whether a pod set is not ready that had to wait for another to succeed.
    pub awaits_later_stage: bool,
    /// For a kind that runs its pods in Jobs, how many Jobs it should have at present.
    pub child_jobs: u32,
    /// For a JobSet, whether deleting it would delete PersistentVolumeClaims.
    pub owns_volume_claims: bool,
    /// Whether any pod may still be running.
    pub is_active: bool,
    /// Whether it needs no quota at present, though it has not ended.
    pub is_on_hold: bool,
    /// For a Job that has succeeded or failed, and only waits for its pods to stop: since when.
    pub ending_since: Option<Box<str>>,
    /// For a RayService, the name of the cluster that serves.
    pub serving_child: Option<Box<str>>,
    pub outcome: Option<JobOutcome>,
    /// For each pod set, how many of its pods' quota it will not need again.
    pub reclaimable: Vec<u32>,
    /// For a set, how many groups of pods it has, each with a Workload.
    pub groups: u32,
    /// JSON patch operations for its status, if its operator does not look at the suspend flag at the present stage.
    pub suspend_status_patch: Vec<PatchOperation>,
    /// If its operator replaces one child with another, the name of the newest. The others get no more changes.
    pub newest_child: Option<Box<str>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobOutcome {
    pub succeeded: bool,
    pub message: String,
}

impl JobOutcome {
    pub(super) fn new(succeeded: bool, message: &Value) -> Self {
        Self { succeeded, message: message.as_str().unwrap_or_default().to_owned() }
    }

    /// By the conditions `Failed` and `success`.
    pub(super) fn by_conditions(job: &Value, success: &str) -> Option<Self> {
        let outcome = |type_, succeeded| Some(Self::new(succeeded, &true_condition(job, type_)?["message"]));
        outcome(success, true).or_else(|| outcome("Failed", false))
    }
}
