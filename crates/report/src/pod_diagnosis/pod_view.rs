//! The fields of a Pod that say whether it runs, and how it has failed.

use std::collections::BTreeMap;

use berth_api::keys;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodView {
    pub(super) metadata: Metadata,
    pub(super) spec: Spec,
    pub(super) status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub(super) name: String,
    pub(super) uid: String,
    pub(super) annotations: BTreeMap<String, String>,
    pub(super) creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<String>,
    owner_references: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) node_name: String,
    pub(super) scheduler_name: String,
    pub(super) scheduling_gates: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) phase: String,
    pub(super) reason: String,
    pub(super) message: String,
    conditions: Vec<Value>,
    init_container_statuses: Vec<Value>,
    container_statuses: Vec<Value>,
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn timestamp(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

impl PodView {
    /// Whether the pod is annotated with this Workload's name, and is not being deleted.
    pub fn belongs_to(&self, workload: &str) -> bool {
        let named =
            [keys::FIRST_SLICE, keys::POD_WORKLOAD].into_iter().find_map(|key| self.metadata.annotations.get(key));
        named.is_some_and(|name| name == workload) && self.metadata.deletion_timestamp.is_none()
    }

    pub fn has_failed(&self) -> bool {
        self.status.phase == "Failed"
    }

    pub(super) fn has_ended(&self) -> bool {
        self.has_failed() || self.status.phase == "Succeeded"
    }

    /// The statuses of the pod's containers, init containers first.
    pub(super) fn containers(&self) -> impl Iterator<Item = &Value> {
        self.status.init_container_statuses.iter().chain(&self.status.container_statuses)
    }

    pub(super) fn condition(&self, type_: &str, status: &str) -> Option<&Value> {
        self.status.conditions.iter().find(|condition| condition["type"] == type_ && condition["status"] == status)
    }

    pub(super) fn controller(&self) -> Option<&Value> {
        self.metadata.owner_references.iter().find(|owner| owner["controller"] == true)
    }

    /// The name of the `batch/v1` Job that controls the pod.
    pub fn job(&self) -> Option<&str> {
        let owner = self.controller().filter(|owner| owner["kind"] == "Job" && owner["apiVersion"] == "batch/v1")?;
        owner["name"].as_str()
    }

    /// When an ended pod's last container finished or, if that is unknown, when the pod stopped being ready.
    pub(super) fn ended_at(&self) -> Option<Timestamp> {
        let ends =
            self.status.container_statuses.iter().map(|status| timestamp(&status["state"]["terminated"]["finishedAt"]));
        let of_containers = ends.collect::<Option<Vec<_>>>().and_then(|ends| ends.into_iter().max());
        let unready = || timestamp(&self.condition("Ready", "False")?["lastTransitionTime"]);
        of_containers.or_else(unready).or(self.metadata.creation_timestamp)
    }
}
