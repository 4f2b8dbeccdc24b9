//! RayService: a RayCluster that serves requests and never finishes.

use berth_api::json::annotation;
use berth_api::json::{at, text, true_condition};
use serde_json::Value;

use super::ray_cluster;
use crate::jobs::{Elasticity, JobKind, PodSetSource, Progress, SuspendMode};

const CLUSTER_NAME: &str = "/status/activeServiceStatus/rayClusterName";
const CLUSTER: &str = "/spec/rayClusterConfig";

pub(super) const KIND: JobKind = JobKind {
    framework: "ray.io/rayservice",
    managed_by: Some(("/spec/managedBy", "ray.io/kuberay-operator")),
    group: "ray.io",
    kind: "RayService",
    plural: "rayservices",
    pod_labels: |job| ray_cluster::pod_labels(at(job, CLUSTER_NAME)),
    creates: &["RayCluster"],
    suspend_mode: SuspendMode::Field("/spec/rayClusterConfig/suspend"),
    children: Some(&ray_cluster::KIND),
    elasticity: Elasticity::ThroughChild { name: CLUSTER_NAME, is_gated: true },
    pod_sets: |reader| ray_cluster::pod_sets(reader, CLUSTER),
    progress,
    validate: |change, problems| ray_cluster::check(change, CLUSTER, problems),
    has_mutable_templates: true,
    upgrades_by_second_cluster: true,
    ..JobKind::DEFAULTS
};

fn progress(job: &Value, _: &[PodSetSource]) -> Progress {
    let cluster = |role| text(&job["status"][role]["rayClusterName"]);
    let is_ready = true_condition(job, "Ready").is_some();
    Progress {
        is_ready,
        is_active: is_ready,
        cleans_up_after_deletion: at(job, CLUSTER)["gcsFaultToleranceOptions"].is_object()
            || annotation(job, "ray.io/ft-enabled").is_some_and(|text| text.eq_ignore_ascii_case("true")),
        serving_child: cluster("activeServiceStatus").map(Into::into),
        newest_child: cluster("pendingServiceStatus").or(cluster("activeServiceStatus")).map(Into::into),
        ..Progress::default()
    }
}
