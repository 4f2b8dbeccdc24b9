//! Deployment: each of its pods has its own Workload, so some replicas can run while others wait.

use berth_api::json::{number, put_label};
use berth_api::keys;
use berth_api::resources::DEFAULT_POD_SET_NAME;

use crate::jobs::pods::{copy_labels_to_template, mark_template};
use crate::jobs::{JobKind, POD, Progress, SuspendMode};

const TEMPLATE: &str = "/spec/template";

pub(super) const KIND: JobKind = JobKind {
    framework: "deployment",
    group: "apps",
    kind: "Deployment",
    plural: "deployments",
    suspend_mode: SuspendMode::GateEachPod,
    children: Some(POD),
    pod_sets: |reader| vec![reader.pod_set(DEFAULT_POD_SET_NAME, TEMPLATE.to_owned(), 1)],
    progress: |job, _| Progress { groups: number(&job["spec"]["replicas"]).unwrap_or(1), ..Progress::default() },
    prepare: |job, _| {
        mark_template(job, TEMPLATE, "deployment");
        copy_labels_to_template(job, TEMPLATE);
        put_label(job, TEMPLATE, keys::MANAGED, "true");
    },
    short_name: Some("deploy"),
    ..JobKind::DEFAULTS
};
