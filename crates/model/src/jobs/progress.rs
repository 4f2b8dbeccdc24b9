//! The status of a job, in the same form for every kind.

use berth_api::json::true_condition;
use json_patch::PatchOperation;
use serde_json::Value;

/// Each kind fills this in through [`super::JobKind::progress`]. Most kinds need only `is_ready`, `is_active` and
/// `outcome`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    /// Whether every pod that the job should have at present is ready. This becomes the Workload's condition
    /// `PodsReady`.
    pub is_ready: bool,
    /// Whether a pod set that had to wait for another to succeed is not ready yet.
    pub awaits_later_stage: bool,
    /// For a kind that runs its pods in child Jobs: how many Jobs it should have at present.
    pub child_jobs: u32,
    /// For a JobSet, whether deleting it would delete PersistentVolumeClaims.
    pub owns_volume_claims: bool,
    /// Whether any pod may still be running. An evicted job keeps its quota until this is false.
    pub is_active: bool,
    /// Whether the job needs no quota at present, though it has not finished.
    pub is_on_hold: bool,
    /// Whether its operator runs a Job for it while it is being deleted.
    pub cleans_up_after_deletion: bool,
    /// For a Job that has succeeded or failed and only waits for its pods to stop: the time at which that began.
    pub ending_since: Option<Box<str>>,
    /// For a RayService, the name of the cluster that serves.
    pub serving_child: Option<Box<str>>,
    /// Set once the job has finished.
    pub outcome: Option<JobOutcome>,
    /// For each pod set, the number of pods whose quota the job will not need again. May be empty.
    pub reclaimable: Vec<u32>,
    /// For a pod parent, the number of its Workloads: one for each pod or each pod group.
    pub groups: u32,
    /// A status patch that makes the operator suspend the job, if the operator ignores the suspend field in the job's
    /// current state.
    pub suspend_status_patch: Vec<PatchOperation>,
    /// If the operator replaces one child with another, the name of the newest child. The operator no longer updates
    /// the older children.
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

    /// Reads the condition `Failed`, and the condition of the type `success`.
    pub(super) fn by_conditions(job: &Value, success: &str) -> Option<Self> {
        let outcome = |type_, succeeded| Some(Self::new(succeeded, &true_condition(job, type_)?["message"]));
        outcome(success, true).or_else(|| outcome("Failed", false))
    }
}
