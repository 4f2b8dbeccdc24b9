//! Reads objects as plain JSON, so that the model shares no mistake with the controller's own readers.

use serde_json::{Value, json};

pub(super) trait ObjectExt {
    fn json(&self) -> &Value;

    fn text(&self, path: &[&str]) -> &str {
        path.iter().fold(self.json(), |value, key| &value[key]).as_str().unwrap_or_default()
    }

    fn number(&self, part: &str, field: &str) -> u64 {
        self.json()[part][field].as_u64().unwrap_or_default()
    }

    fn name(&self) -> &str {
        self.text(&["metadata", "name"])
    }

    fn uid(&self) -> &str {
        self.text(&["metadata", "uid"])
    }

    fn version(&self) -> &str {
        self.text(&["metadata", "resourceVersion"])
    }

    fn label(&self, key: &str) -> &str {
        self.text(&["metadata", "labels", key])
    }

    fn annotation(&self, key: &str) -> &str {
        self.text(&["metadata", "annotations", key])
    }

    /// The UID of its first owner.
    fn owner(&self) -> &str {
        self.json()["metadata"]["ownerReferences"][0].text(&["uid"])
    }

    fn is_deleting(&self) -> bool {
        !self.json()["metadata"]["deletionTimestamp"].is_null()
    }

    fn has_finalizers(&self) -> bool {
        !items(&self.json()["metadata"]["finalizers"]).is_empty()
    }

    fn has_finalizer(&self, name: &str) -> bool {
        items(&self.json()["metadata"]["finalizers"]).iter().any(|finalizer| finalizer == name)
    }

    fn condition(&self, type_: &str) -> Option<&Value> {
        items(&self.json()["status"]["conditions"]).iter().find(|condition| condition["type"] == type_)
    }

    /// The reason of the condition, if it is true.
    fn reason(&self, type_: &str) -> Option<&str> {
        self.condition(type_).filter(|condition| condition["status"] == "True").map(|it| it.text(&["reason"]))
    }

    /// Whether the condition is true.
    fn is(&self, type_: &str) -> bool {
        self.reason(type_).is_some()
    }

    /// Of a Workload: its pod set assignments. Empty once it has finished.
    fn assignments(&self) -> &[Value] {
        if self.is("Finished") { &[] } else { items(&self.json()["status"]["admission"]["podSetAssignments"]) }
    }

    /// Of a Workload.
    fn holds_quota(&self) -> bool {
        !self.assignments().is_empty()
    }

    /// Of a Workload: how many pods of this assignment it still holds quota for.
    fn reserved_pods_of(&self, assignment: &Value) -> u64 {
        let count_in = |list: &Value| {
            let named = items(list).iter().find(|pod_set| pod_set["name"] == assignment["name"]);
            named.and_then(|pod_set| pod_set["count"].as_u64()).unwrap_or_default()
        };
        let (asked, done) = (&self.json()["spec"]["podSets"], &self.json()["status"]["reclaimablePods"]);
        assignment["count"].as_u64().unwrap_or_default().min(count_in(asked).saturating_sub(count_in(done)))
    }

    /// Of a Workload: how many pods it holds quota for.
    fn reserved_pods(&self) -> u64 {
        self.assignments().iter().map(|assignment| self.reserved_pods_of(assignment)).sum()
    }

    /// Of a Workload or a pod: the Workload name that pods carry. For an elastic job it is that of the first slice.
    fn name_on_pods(&self) -> &str {
        match self.annotation("kueue.x-k8s.io/workload-slice-name") {
            "" if self.json()["spec"]["podSets"].is_null() => self.annotation("kueue.x-k8s.io/workload"),
            "" => self.name(),
            first_slice => first_slice,
        }
    }

    /// Of a Workload: the name of the slice that it is to replace.
    fn predecessor(&self) -> Option<&str> {
        Some(self.annotation("kueue.x-k8s.io/workload-slice-replacement-for").split_once('/')?.1)
    }

    /// Of a pod.
    fn is_gated(&self) -> bool {
        !items(&self.json()["spec"]["schedulingGates"]).is_empty()
    }

    /// Of a pod.
    fn has_gate(&self, name: &str) -> bool {
        items(&self.json()["spec"]["schedulingGates"]).iter().any(|gate| gate["name"] == name)
    }

    /// Of a pod. Empty until it is bound.
    fn node(&self) -> &str {
        self.text(&["spec", "nodeName"])
    }

    /// Of a pod.
    fn phase(&self) -> &str {
        self.text(&["status", "phase"])
    }

    /// Of a pod.
    fn has_exited(&self) -> bool {
        matches!(self.phase(), "Succeeded" | "Failed")
    }

    /// Of a Job or a JobSet.
    fn has_ended(&self) -> bool {
        self.is("Complete") || self.is("Completed") || self.is("Failed")
    }

    /// Of a Job or a JobSet.
    fn is_suspended(&self) -> bool {
        self.json()["spec"]["suspend"] == true
    }

    /// Of a Job: how many pods it runs unless it is suspended.
    fn wanted_pods(&self) -> u64 {
        let left = self.number("spec", "completions").saturating_sub(self.number("status", "succeeded"));
        self.number("spec", "parallelism").min(left)
    }
}

impl ObjectExt for Value {
    fn json(&self) -> &Value {
        self
    }
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

/// The merge patch that makes `owner` an object's controller.
pub(super) fn owned_by(owner: &Value) -> Value {
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner.name(), "uid": owner.uid(), "controller": true,
    });
    json!({"metadata": {"ownerReferences": [reference]}})
}
