//! MPIJob, of the MPI operator.

use berth_api::json::{annotation, at, put_annotation};
use berth_api::keys;
use berth_api::validation::ValidationRules;
use serde_json::Value;

use super::kubeflow::{COMMON, pod_labels, roles};
use crate::jobs::{JobKind, topology};

const LAUNCHER: &str = "/spec/mpiReplicaSpecs/Launcher/template";
const WORKER: &str = "/spec/mpiReplicaSpecs/Worker/template";

pub(super) const KIND: JobKind = JobKind {
    framework: "kubeflow.org/mpijob",
    managed_by: Some(("/spec/runPolicy/managedBy", "kubeflow.org/mpi-operator")),
    version: "v2beta1",
    kind: "MPIJob",
    plural: "mpijobs",
    pod_labels: |job| pod_labels(job, "mpi-operator".to_owned()),
    creates: &["Job", "Pod"],
    pod_sets: |reader| roles(reader, "/spec/mpiReplicaSpecs", &["Launcher", "Worker"]),
    prepare,
    keeps_outdated_launcher: true,
    ..COMMON
};

/// A launcher that also runs as a worker has the index 0, so the workers' indexes start at 1.
fn prepare(job: &mut Value, rules: ValidationRules) {
    let has_both = [LAUNCHER, WORKER].iter().all(|template| at(job, template).is_object());
    let is_grouped = annotation(at(job, LAUNCHER), topology::GROUP).is_some();
    if rules.topology_aware_scheduling && job["spec"]["runLauncherAsWorker"] == true && has_both && !is_grouped {
        put_annotation(job, WORKER, keys::INDEX_OFFSET, "1");
    }
}
