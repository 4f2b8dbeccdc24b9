//! MPIJob, of the MPI operator.

use berth_api::config::frameworks;
use berth_api::json::{annotation, at, put_annotation};
use berth_api::keys;
use berth_api::validation::ValidationRules;
use serde_json::Value;

use super::kubeflow::{common, roles};
use crate::jobs::{JobKind, topology};

const LAUNCHER: &str = "/spec/mpiReplicaSpecs/Launcher/template";
const WORKER: &str = "/spec/mpiReplicaSpecs/Worker/template";

pub(super) const KIND: JobKind = JobKind {
    plural: "mpijobs",
    creates: |kind| matches!(kind, "Job" | "Pod"),
    pod_sets: |reading| roles(reading, "/spec/mpiReplicaSpecs", &["Launcher", "Worker"]),
    prepare,
    ..common(frameworks::MPI_JOB)
};

/// A launcher that works too takes the index 0.
fn prepare(job: &mut Value, rules: ValidationRules) {
    let has_both = [LAUNCHER, WORKER].iter().all(|template| at(job, template).is_object());
    let is_grouped = annotation(at(job, LAUNCHER), topology::GROUP).is_some();
    if rules.topology_aware_scheduling && job["spec"]["runLauncherAsWorker"] == true && has_both && !is_grouped {
        put_annotation(job, WORKER, keys::INDEX_OFFSET, "1");
    }
}
