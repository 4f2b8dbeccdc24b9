//! The fields that a snapshot keeps. These are allowlists, so a field that Kubernetes adds later is left out.

use berth_api::config::{GROUP, KIND};
use serde_json::{Value, json};

use crate::cluster::resource::ApiResource;

const POD_FIELDS: [&str; 12] = [
    "affinity",
    "hostNetwork",
    "nodeName",
    "nodeSelector",
    "overhead",
    "priorityClassName",
    "resourceClaims",
    "resources",
    "runtimeClassName",
    "schedulerName",
    "tolerations",
    "topologySpreadConstraints",
];
const SCHEDULING_SECTIONS: [&str; 10] = [
    "apiVersion",
    "admissionFairSharing",
    "fairSharing",
    "featureGates",
    "integrations",
    "manageJobsWithoutQueueName",
    "managedJobsNamespaceSelector",
    "namespace",
    "resources",
    "waitForPodsReady",
];

pub(super) fn keep_fields(object: &Value, fields: &[&str]) -> Value {
    Value::from_iter(fields.iter().filter_map(|field| Some((*field, object.get(field)?.clone()))))
}

pub(super) fn map_items(list: &Value, change: impl Fn(&Value) -> Value) -> Value {
    list.as_array().into_iter().flatten().map(change).collect()
}

fn annotations(metadata: &Value, prefix: &str) -> Value {
    let all = metadata["annotations"].as_object().into_iter().flatten();
    Value::from_iter(all.filter(|(key, _)| key.starts_with(prefix)).map(|(key, value)| (key, value.clone())))
}

/// Removes the fields that are null or empty.
pub(super) fn without_empty_fields(mut object: Value) -> Value {
    let is_empty = |value: &Value| value.is_null() || *value == json!({}) || *value == json!([]);
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !is_empty(value)));
    object
}

/// Scrubs an object other than a node or a Workload, such as a queue, a flavor or a priority class.
pub(super) fn setup(object: &Value, ApiResource { api_version, kind, .. }: ApiResource) -> Value {
    let mut kept = keep_fields(object, &["spec", "value", "globalDefault", "handler", "overhead", "scheduling"]);
    let mut metadata = keep_fields(&object["metadata"], &["name", "namespace", "labels"]);
    metadata["annotations"] = annotations(&object["metadata"], "berth.dev/");
    (kept["apiVersion"], kept["kind"], kept["metadata"]) =
        (json!(api_version), json!(kind), without_empty_fields(metadata));
    // Parameters for drivers and autoscalers are free text that may hold secrets, so they are left out.
    match kind {
        "DeviceClass" => kept["spec"] = keep_fields(&object["spec"], &["extendedResourceName"]),
        "ResourceClaimTemplate" => {
            kept["spec"] = json!({"spec": {"devices": keep_fields(&object["spec"]["spec"]["devices"], &["requests", "constraints"])}});
        }
        "ProvisioningRequestConfig" => {
            kept["spec"] = keep_fields(&object["spec"], &["provisioningClassName", "managedResources"])
        }
        _ => {}
    }
    kept
}

pub(super) fn configuration(written: &Value) -> Value {
    let mut kept = keep_fields(written, &SCHEDULING_SECTIONS);
    kept["kind"] = json!(KIND);
    kept["apiVersion"] = written.get("apiVersion").cloned().unwrap_or_else(|| json!(format!("{GROUP}/v1beta2")));
    kept
}

pub(super) fn pod_template(template: &Value) -> Value {
    let container = |container: &Value| {
        let mut kept = keep_fields(container, &["name", "resources", "restartPolicy"]);
        kept["ports"] = map_items(&container["ports"], |port| {
            keep_fields(port, &["containerPort", "hostPort", "hostIP", "protocol"])
        });
        without_empty_fields(kept)
    };
    let mut spec = keep_fields(&template["spec"], &POD_FIELDS);
    for list in ["containers", "initContainers"] {
        spec[list] = map_items(&template["spec"][list], container);
    }
    let metadata = &template["metadata"];
    let metadata =
        json!({"labels": metadata["labels"], "annotations": annotations(metadata, "kueue.x-k8s.io/podset-")});
    without_empty_fields(json!({"metadata": without_empty_fields(metadata), "spec": without_empty_fields(spec)}))
}
