//! RayService: a cluster that serves, and never ends.

use berth_api::config::frameworks;
use berth_api::json::{text, true_condition};
use serde_json::Value;

use super::ray_cluster;
use crate::jobs::{Elasticity, JobKind, PodSource, Progress, SuspendMode};

const CLUSTER: &str = "/spec/rayClusterConfig";

pub(super) const KIND: JobKind = JobKind {
    plural: "rayservices",
    creates: |kind| kind == "RayCluster",
    suspend_mode: SuspendMode::Field("/spec/rayClusterConfig/suspend"),
    children: Some(&ray_cluster::KIND),
    elasticity: Elasticity::ThroughChild { name: "/status/activeServiceStatus/rayClusterName", is_gated: true },
    pod_sets: |reading| ray_cluster::pod_sets(reading, CLUSTER),
    progress,
    validate: |change, problems| ray_cluster::check(change, CLUSTER, problems),
    ..JobKind::new(frameworks::RAY_SERVICE)
};

fn progress(job: &Value, _: &[PodSource]) -> Progress {
    let cluster = |role| text(&job["status"][role]["rayClusterName"]);
    let is_ready = true_condition(job, "Ready").is_some();
    Progress {
        is_ready,
        is_active: is_ready,
        serving_child: cluster("activeServiceStatus").map(Into::into),
        newest_child: cluster("pendingServiceStatus").or(cluster("activeServiceStatus")).map(Into::into),
        ..Progress::default()
    }
}
