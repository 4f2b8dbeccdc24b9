mod files;
mod queues;
mod workloads;

use serde_json::json;

use super::*;

const NOTHING: [&str; 0] = [];

fn object(kind: &str, spec: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": "test"}, "spec": spec})
}

fn patched(object: &Value, patch: Value) -> Value {
    let mut patched = object.clone();
    json_patch::merge(&mut patched, &patch);
    patched
}

fn paths(problems: &Problems) -> Vec<String> {
    problems.iter().map(|problem| problem.path.to_string()).collect()
}

/// The fields for which the creation of `object` is refused.
fn create(object: &Value) -> Vec<String> {
    paths(&validate(object["kind"].as_str().unwrap(), object, None, ValidationRules::default()))
}

/// The fields for which a merge patch is refused.
fn update(old: &Value, patch: Value) -> Vec<String> {
    paths(&validate(old["kind"].as_str().unwrap(), &patched(old, patch), Some(old), ValidationRules::default()))
}

fn cpu_quota(quota: Value) -> Value {
    let quota = patched(&json!({"name": "cpu", "nominalQuota": 8}), quota);
    json!([{"coveredResources": ["cpu"], "flavors": [{"name": "spot", "resources": [quota]}]}])
}
