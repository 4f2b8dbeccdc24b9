//! Deployment: each of its pods is queued by itself, so it can run in part.

use berth_api::config::frameworks;
use berth_api::json::{number, put_label};
use berth_api::keys;
use berth_api::resources::DEFAULT_POD_SET_NAME;

use crate::jobs::pods::{hand_down_labels, mark_template};
use crate::jobs::{JobKind, POD, Progress, SuspendMode};

const TEMPLATE: &str = "/spec/template";

pub(super) const KIND: JobKind = JobKind {
    plural: "deployments",
    suspend_mode: SuspendMode::GateEachPod,
    children: Some(POD),
    pod_sets: |reading| vec![reading.pods(DEFAULT_POD_SET_NAME, TEMPLATE.to_owned(), 1)],
    progress: |job, _| Progress { groups: number(&job["spec"]["replicas"]).unwrap_or(1), ..Progress::default() },
    prepare: |job, _| {
        mark_template(job, TEMPLATE, "deployment");
        hand_down_labels(job, TEMPLATE);
        put_label(job, TEMPLATE, keys::MANAGED, "true");
    },
    ..JobKind::new(frameworks::DEPLOYMENT)
};
