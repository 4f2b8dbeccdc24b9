//! What a snapshot keeps of each object. These are lists of what may stay, so a field that is new to Kubernetes goes.

use berth_api::config::{GROUP, KIND};
use serde_json::{Value, json};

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

pub(super) fn only(object: &Value, fields: &[&str]) -> Value {
    Value::from_iter(fields.iter().filter_map(|field| Some((*field, object.get(field)?.clone()))))
}

pub(super) fn each(list: &Value, change: impl Fn(&Value) -> Value) -> Value {
    list.as_array().into_iter().flatten().map(change).collect()
}

fn annotations(metadata: &Value, prefix: &str) -> Value {
    let all = metadata["annotations"].as_object().into_iter().flatten();
    Value::from_iter(all.filter(|(key, _)| key.starts_with(prefix)).map(|(key, value)| (key, value.clone())))
}

/// Without the fields that are empty.
pub(super) fn tidy(mut object: Value) -> Value {
    let is_empty = |value: &Value| value.is_null() || *value == json!({}) || *value == json!([]);
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !is_empty(value)));
    object
}

/// A queue, a flavor, a class or the like.
pub(super) fn setup(object: &Value, (api_version, kind): (&str, &str)) -> Value {
    let mut kept = only(object, &["spec", "value", "globalDefault", "handler", "overhead", "scheduling"]);
    let mut metadata = only(&object["metadata"], &["name", "namespace", "labels"]);
    metadata["annotations"] = annotations(&object["metadata"], "berth.dev/");
    (kept["apiVersion"], kept["kind"], kept["metadata"]) = (json!(api_version), json!(kind), tidy(metadata));
    // The parameters of drivers and of autoscalers are free text.
    match kind {
        "DeviceClass" => kept["spec"] = only(&object["spec"], &["extendedResourceName"]),
        "ResourceClaimTemplate" => {
            kept["spec"] =
                json!({"spec": {"devices": only(&object["spec"]["spec"]["devices"], &["requests", "constraints"])}});
        }
        "ProvisioningRequestConfig" => {
            kept["spec"] = only(&object["spec"], &["provisioningClassName", "managedResources"])
        }
        _ => {}
    }
    kept
}

pub(super) fn configuration(written: &Value) -> Value {
    let mut kept = only(written, &SCHEDULING_SECTIONS);
    kept["kind"] = json!(KIND);
    kept["apiVersion"] = written.get("apiVersion").cloned().unwrap_or_else(|| json!(format!("{GROUP}/v1beta2")));
    kept
}

pub(super) fn pod_template(template: &Value) -> Value {
    let container = |container: &Value| {
        let mut kept = only(container, &["name", "resources", "restartPolicy"]);
        kept["ports"] =
            each(&container["ports"], |port| only(port, &["containerPort", "hostPort", "hostIP", "protocol"]));
        tidy(kept)
    };
    let mut spec = only(&template["spec"], &POD_FIELDS);
    for list in ["containers", "initContainers"] {
        spec[list] = each(&template["spec"][list], container);
    }
    let metadata = &template["metadata"];
    let metadata =
        json!({"labels": metadata["labels"], "annotations": annotations(metadata, "kueue.x-k8s.io/podset-")});
    tidy(json!({"metadata": tidy(metadata), "spec": tidy(spec)}))
}
