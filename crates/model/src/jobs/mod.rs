//! The kinds of job that can be queued.
//!
//! A [`JobKind`] says where a kind has its pod templates and its suspend field, and how it reports its status.
//! Everything else is done in the same way for all kinds. Jobs are read as JSON and changed by patches, so that unknown
//! fields survive.

mod child_jobs;
mod children;
mod digest;
mod elastic;
mod kind;
mod kinds;
mod pod_edits;
mod pods;
mod progress;
mod reader;
mod reapply;
mod start_stop;
#[cfg(test)]
mod tests;
mod topology;
mod webhook;
mod workload;

use berth_api::config::Settings;
use berth_api::json::label;
use berth_api::keys;
use serde_json::Value;

pub use self::children::{Owners, is_queued_separately, prepare_child};
pub use self::digest::JobDigest;
pub use self::elastic::Predecessor;
use self::kind::{ACTIVE_DEADLINE, Elasticity};
pub use self::kind::{JobKind, SuspendMode};
pub(crate) use self::kinds::train_job::MANAGER as RUNTIME_PATCH_MANAGER;
pub use self::kinds::{JOB_KINDS, POD, RUNTIME_GROUP, RUNTIME_KINDS, RUNTIME_VERSION};
pub use self::pod_edits::{
    check_pod_edit, check_pod_resize, gate_surplus_pod, import_patch, waits_for_admission, workload_of_pod,
};
pub(crate) use self::pods::GROUP_SIZE;
pub use self::pods::{PodGroupInfo, PodParent, PodPhase, QueuedPod};
pub use self::progress::{JobOutcome, Progress};
use self::reader::{JobReader, PodSetSource};
pub use self::reapply::Reapplication;
pub use self::start_stop::{AdmittedWorkload, StartStep, StopStep};
use self::webhook::JobChange;
pub use self::webhook::{default_job, is_gated_by_parent, validate_job};
pub use self::workload::{configured_name, shortened, variant_name, workload_name};

/// Whether the object's labels, or the Configuration, ask that it be queued.
pub fn asks_for_queue(job: &Value, settings: &Settings) -> bool {
    queue(job).is_some() || settings.manage_jobs_without_queue_name
}

/// The LocalQueue that its label names.
pub fn queue(job: &Value) -> Option<&str> {
    label(job, keys::QUEUE).filter(|name| !name.is_empty())
}
