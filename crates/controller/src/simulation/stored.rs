//! Reads stored objects as plain JSON, so that the model shares no mistake with the controller's own readers.

use serde_json::Value;

pub(super) trait Stored {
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

    fn is_deleting(&self) -> bool {
        !self.json()["metadata"]["deletionTimestamp"].is_null()
    }

    fn has_finalizers(&self) -> bool {
        !items(&self.json()["metadata"]["finalizers"]).is_empty()
    }

    /// The reason of the condition, if it is true.
    fn reason(&self, type_: &str) -> Option<&str> {
        let mut conditions = items(&self.json()["status"]["conditions"]).iter();
        conditions.find(|c| c["type"] == type_ && c["status"] == "True").map(|condition| condition.text(&["reason"]))
    }

    fn is(&self, type_: &str) -> bool {
        self.reason(type_).is_some()
    }

    /// Of a Workload: the UID of its Job.
    fn owner(&self) -> &str {
        self.json()["metadata"]["ownerReferences"][0].text(&["uid"])
    }

    /// Of a Workload: what it holds for its one pod set.
    fn assignment(&self) -> Option<&Value> {
        self.json()["status"]["admission"]["podSetAssignments"].get(0).filter(|_| !self.is("Finished"))
    }

    /// Of a Workload: how many pods it holds quota for. Each takes one CPU.
    fn pods_held(&self) -> u64 {
        let Some(assignment) = self.assignment() else { return 0 };
        let count = |of: &Value| of["count"].as_u64().unwrap_or_default();
        let (asked, done) = (&self.json()["spec"]["podSets"][0], &self.json()["status"]["reclaimablePods"][0]);
        count(assignment).min(count(asked).saturating_sub(count(done)))
    }

    /// Of a pod.
    fn is_gated(&self) -> bool {
        !items(&self.json()["spec"]["schedulingGates"]).is_empty()
    }

    /// Of a pod. Empty until it is bound.
    fn node(&self) -> &str {
        self.text(&["spec", "nodeName"])
    }

    /// Of a Job.
    fn has_ended(&self) -> bool {
        self.is("Complete") || self.is("Failed")
    }

    /// Of a Job.
    fn is_suspended(&self) -> bool {
        self.json()["spec"]["suspend"] == true
    }

    /// Of a Job: how many pods it runs unless it is suspended.
    fn pods_wanted(&self) -> u64 {
        self.number("spec", "parallelism").min(self.number("spec", "completions") - self.number("status", "succeeded"))
    }
}

impl Stored for Value {
    fn json(&self) -> &Value {
        self
    }
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
