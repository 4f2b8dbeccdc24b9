//! The jobs of Kubeflow's training operator, which differ only in their roles.

use serde_json::Value;

use crate::jobs::{JobKind, JobOutcome, PodSource, Progress, Reading, SuspendMode};
use crate::json::true_condition;
use crate::json::{escaped, number};

const REPLICA_INDEX: &str = "training.kubeflow.org/replica-index";
pub(super) const MASTER_AND_WORKERS: &[&str] = &["Master", "Worker"];

pub(super) const COMMON: JobKind = JobKind {
    group: "kubeflow.org",
    suspend_mode: SuspendMode::Field("/spec/runPolicy/suspend"),
    priority_class: Some("/spec/runPolicy/schedulingPolicy/priorityClass"),
    deadline: Some("/spec/runPolicy/activeDeadlineSeconds"),
    progress,
    ..JobKind::ORDINARY
};

pub(super) const JAX: JobKind = JobKind {
    framework: "kubeflow.org/jaxjob",
    kind: "JAXJob",
    plural: "jaxjobs",
    pod_sets: |reading| roles(reading, "/spec/jaxReplicaSpecs", &["Worker"]),
    ..COMMON
};

pub(super) const PADDLE: JobKind = JobKind {
    framework: "kubeflow.org/paddlejob",
    kind: "PaddleJob",
    plural: "paddlejobs",
    pod_sets: |reading| roles(reading, "/spec/paddleReplicaSpecs", MASTER_AND_WORKERS),
    ..COMMON
};

pub(super) const PYTORCH: JobKind = JobKind {
    framework: "kubeflow.org/pytorchjob",
    kind: "PyTorchJob",
    plural: "pytorchjobs",
    pod_sets: |reading| roles(reading, "/spec/pytorchReplicaSpecs", MASTER_AND_WORKERS),
    ..COMMON
};

pub(super) const TENSORFLOW: JobKind = JobKind {
    framework: "kubeflow.org/tfjob",
    kind: "TFJob",
    plural: "tfjobs",
    pod_sets: |reading| roles(reading, "/spec/tfReplicaSpecs", &["Chief", "Master", "PS", "Worker", "Evaluator"]),
    ..COMMON
};

pub(super) const XGBOOST: JobKind = JobKind {
    framework: "kubeflow.org/xgboostjob",
    kind: "XGBoostJob",
    plural: "xgboostjobs",
    pod_sets: |reading| roles(reading, "/spec/xgbReplicaSpecs", MASTER_AND_WORKERS),
    ..COMMON
};

/// In the order of `known`. The operator makes pods for every key, in any letter case, so none may be passed over.
pub(super) fn roles<'a>(reading: &mut Reading<'a>, specs: &str, known: &[&str]) -> Vec<PodSource<'a>> {
    let mut sources = Vec::new();
    for (role, _) in reading.at(specs).as_object().into_iter().flatten().filter(|(_, spec)| !spec.is_null()) {
        let spec = format!("{specs}/{}", escaped(role));
        let Some(rank) = known.iter().position(|known| known.eq_ignore_ascii_case(role)) else {
            let why = format_args!("is not a role of this kind of job; use {}", known.join(" or "));
            reading.problems.invalid(crate::json::path_of(specs), role, why);
            continue;
        };
        let count = reading.count(&format!("{spec}/replicas")).unwrap_or(1);
        sources.push((rank, reading.pods(role, format!("{spec}/template"), count).indexed_by(REPLICA_INDEX)));
    }
    sources.sort_by_key(|(rank, _)| *rank);
    sources.into_iter().map(|(_, source)| source).collect()
}

fn progress(job: &Value, _: &[PodSource]) -> Progress {
    let mut roles = job["status"]["replicaStatuses"].as_object().into_iter().flatten();
    Progress {
        is_ready: true_condition(job, "Running").is_some(),
        is_active: roles.any(|(_, status)| number(&status["active"]) > Some(0)),
        outcome: JobOutcome::by_conditions(job, "Succeeded"),
        ..Progress::default()
    }
}
