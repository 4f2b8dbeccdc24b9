//! The jobs of Kubeflow's training operator, which differ only in their roles.

use berth_api::config::frameworks::{self, Framework};
use berth_api::json::{escape_key, number, true_condition};
use serde_json::Value;

use crate::jobs::{JobKind, JobOutcome, PodSource, Progress, Reading, SuspendMode};

const REPLICA_INDEX: &str = "training.kubeflow.org/replica-index";
pub(super) const MASTER_AND_WORKERS: &[&str] = &["Master", "Worker"];

pub(super) const fn common(framework: Framework) -> JobKind {
    JobKind {
        suspend_mode: SuspendMode::Field("/spec/runPolicy/suspend"),
        priority_class: Some("/spec/runPolicy/schedulingPolicy/priorityClass"),
        deadline: Some("/spec/runPolicy/activeDeadlineSeconds"),
        progress,
        ..JobKind::new(framework)
    }
}

pub(super) const JAX: JobKind = JobKind {
    plural: "jaxjobs",
    pod_sets: |reading| roles(reading, "/spec/jaxReplicaSpecs", &["Worker"]),
    ..common(frameworks::JAX_JOB)
};

pub(super) const PADDLE: JobKind = JobKind {
    plural: "paddlejobs",
    pod_sets: |reading| roles(reading, "/spec/paddleReplicaSpecs", MASTER_AND_WORKERS),
    ..common(frameworks::PADDLE_JOB)
};

pub(super) const PYTORCH: JobKind = JobKind {
    plural: "pytorchjobs",
    pod_sets: |reading| roles(reading, "/spec/pytorchReplicaSpecs", MASTER_AND_WORKERS),
    ..common(frameworks::PYTORCH_JOB)
};

pub(super) const TENSORFLOW: JobKind = JobKind {
    plural: "tfjobs",
    pod_sets: |reading| roles(reading, "/spec/tfReplicaSpecs", &["Chief", "Master", "PS", "Worker", "Evaluator"]),
    ..common(frameworks::TF_JOB)
};

pub(super) const XGBOOST: JobKind = JobKind {
    plural: "xgboostjobs",
    pod_sets: |reading| roles(reading, "/spec/xgbReplicaSpecs", MASTER_AND_WORKERS),
    ..common(frameworks::XGBOOST_JOB)
};

/// In the order of `known`. The operator makes pods for every key, in any letter case, so none may be passed over.
pub(super) fn roles<'a>(reading: &mut Reading<'a>, specs: &str, known: &[&str]) -> Vec<PodSource<'a>> {
    let mut sources = Vec::new();
    for (role, _) in reading.at(specs).as_object().into_iter().flatten().filter(|(_, spec)| !spec.is_null()) {
        let spec = format!("{specs}/{}", escape_key(role));
        let Some(rank) = known.iter().position(|known| known.eq_ignore_ascii_case(role)) else {
            let why = format_args!("is not a role of this kind of job; use {}", known.join(" or "));
            reading.problems.invalid(berth_api::json::field_path(specs), role, why);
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
