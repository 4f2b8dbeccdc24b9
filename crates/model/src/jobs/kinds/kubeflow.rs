//! The jobs of Kubeflow's training operator, which differ only in their roles.

use berth_api::json::{escape_key, name_of, number, true_condition};
use serde_json::Value;

use crate::jobs::{JobKind, JobOutcome, JobReader, PodSetSource, Progress, SuspendMode};

const REPLICA_INDEX: &str = "training.kubeflow.org/replica-index";
pub(super) const MASTER_AND_WORKERS: &[&str] = &["Master", "Worker"];

pub(super) const COMMON: JobKind = JobKind {
    group: "kubeflow.org",
    suspend_mode: SuspendMode::Field("/spec/runPolicy/suspend"),
    pod_labels: |job| pod_labels(job, job["kind"].as_str().unwrap_or_default().to_lowercase() + "-controller"),
    progress,
    priority_class: Some("/spec/runPolicy/schedulingPolicy/priorityClass"),
    deadline: Some("/spec/runPolicy/activeDeadlineSeconds"),
    has_mutable_templates: true,
    managed_by: Some(("/spec/runPolicy/managedBy", "kubeflow.org/training-operator")),
    ..JobKind::DEFAULTS
};

pub(super) const JAX: JobKind = JobKind {
    framework: "kubeflow.org/jaxjob",
    kind: "JAXJob",
    plural: "jaxjobs",
    pod_sets: |reader| roles(reader, "/spec/jaxReplicaSpecs", &["Worker"]),
    ..COMMON
};

pub(super) const PADDLE: JobKind = JobKind {
    framework: "kubeflow.org/paddlejob",
    kind: "PaddleJob",
    plural: "paddlejobs",
    pod_sets: |reader| roles(reader, "/spec/paddleReplicaSpecs", MASTER_AND_WORKERS),
    ..COMMON
};

pub(super) const PYTORCH: JobKind = JobKind {
    framework: "kubeflow.org/pytorchjob",
    kind: "PyTorchJob",
    plural: "pytorchjobs",
    pod_sets: |reader| roles(reader, "/spec/pytorchReplicaSpecs", MASTER_AND_WORKERS),
    ..COMMON
};

pub(super) const TENSORFLOW: JobKind = JobKind {
    framework: "kubeflow.org/tfjob",
    kind: "TFJob",
    plural: "tfjobs",
    pod_sets: |reader| roles(reader, "/spec/tfReplicaSpecs", &["Chief", "Master", "PS", "Worker", "Evaluator"]),
    ..COMMON
};

pub(super) const XGBOOST: JobKind = JobKind {
    framework: "kubeflow.org/xgboostjob",
    kind: "XGBoostJob",
    plural: "xgboostjobs",
    pod_sets: |reader| roles(reader, "/spec/xgbReplicaSpecs", MASTER_AND_WORKERS),
    ..COMMON
};

/// A pod set for each role, in the order of `known`. The operator creates pods for every key in any letter case, so an
/// unknown key is an error.
pub(super) fn roles<'a>(reader: &mut JobReader<'a>, specs: &str, known: &[&str]) -> Vec<PodSetSource<'a>> {
    let mut sources = Vec::new();
    for (role, _) in reader.at(specs).as_object().into_iter().flatten().filter(|(_, spec)| !spec.is_null()) {
        let spec = format!("{specs}/{}", escape_key(role));
        let Some(rank) = known.iter().position(|known| known.eq_ignore_ascii_case(role)) else {
            let why = format_args!("is not a role of this kind of job; use {}", known.join(" or "));
            reader.problems.invalid(berth_api::json::field_path(specs), role, why);
            continue;
        };
        let count = reader.count(&format!("{spec}/replicas")).unwrap_or(1);
        sources.push((rank, reader.pod_set(role, format!("{spec}/template"), count).indexed_by(REPLICA_INDEX)));
    }
    sources.sort_by_key(|(rank, _)| *rank);
    sources.into_iter().map(|(_, source)| source).collect()
}

pub(super) fn pod_labels(job: &Value, operator: String) -> Vec<(&'static str, String)> {
    vec![("training.kubeflow.org/job-name", name_of(job).to_owned()), ("training.kubeflow.org/operator-name", operator)]
}

fn progress(job: &Value, _: &[PodSetSource]) -> Progress {
    let mut roles = job["status"]["replicaStatuses"].as_object().into_iter().flatten();
    Progress {
        is_ready: true_condition(job, "Running").is_some(),
        is_active: roles.any(|(_, status)| number(&status["active"]) > Some(0)),
        outcome: JobOutcome::by_conditions(job, "Succeeded"),
        ..Progress::default()
    }
}
