//! The role hash, which says which pods of a group share a pod set.
//!
//! A pod set is named by a hash of its pods' shape. After a swap, a replacement pod that Berth hashes must join a
//! Workload that Kueue created, and the reverse. So the shape is serialized byte for byte as Go serializes it.

use berth_api::json::items;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const SHAPE_FIELDS: [&str; 8] = [
    "affinity",
    "nodeSelector",
    "overhead",
    "priority",
    "resourceClaims",
    "runtimeClassName",
    "tolerations",
    "topologySpreadConstraints",
];
/// These fields are maps, whose keys Go sorts.
const MAPS: [&str; 5] = ["matchLabels", "nodeSelector", "overhead", "requests", "resources"];
/// Go writes struct fields in the order of their declaration. This order fits every Kubernetes type in a shape, except
/// for spread constraints.
const FIELD_ORDER: &str = "nodeAffinity podAffinity podAntiAffinity requiredDuringSchedulingIgnoredDuringExecution \
    preferredDuringSchedulingIgnoredDuringExecution weight preference podAffinityTerm labelSelector namespaces \
    topologyKey namespaceSelector matchLabelKeys mismatchLabelKeys matchLabels matchExpressions matchFields key \
    operator values value effect tolerationSeconds name hostPort containerPort protocol hostIP resourceClaimName \
    resourceClaimTemplateName";
const SPREAD_ORDER: &str =
    "maxSkew topologyKey whenUnsatisfiable labelSelector minDomains nodeAffinityPolicy nodeTaintsPolicy matchLabelKeys";

pub(in crate::jobs) fn role_hash(spec: &Value) -> String {
    let mut text = String::new();
    write(&mut text, "", &json!({"spec": shape(spec)}));
    Sha256::digest(text)[..4].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The fields of a pod's spec that decide where it can run.
pub(super) fn shape(spec: &Value) -> Value {
    let containers = |list: &'static str| {
        let each = |container: &Value| json!({"ports": container["ports"], "resources": {"requests": container["resources"]["requests"]}});
        (list, if spec[list][0].is_null() { Value::Null } else { items(&spec[list]).map(each).collect() })
    };
    let pod_level = spec.get("resources").map(|resources| ("resources", resources["requests"].clone()));
    let fields = SHAPE_FIELDS.map(|field| (field, spec[field].clone()));
    fields.into_iter().chain(["containers", "initContainers"].map(containers)).chain(pod_level).collect()
}

fn write(text: &mut String, field: &str, value: &Value) {
    match value {
        Value::Array(items) => {
            text.push('[');
            for (index, item) in items.iter().enumerate() {
                text.push_str(if index == 0 { "" } else { "," });
                write(text, field, item);
            }
            text.push(']');
        }
        Value::Object(fields) if !MAPS.contains(&field) => {
            let order = if field == "topologySpreadConstraints" { SPREAD_ORDER } else { FIELD_ORDER };
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|(key, _)| (order.split(' ').position(|known| known == *key), *key));
            text.push('{');
            for (index, (key, value)) in fields.into_iter().enumerate() {
                text.push_str(&format!("{}{}:", if index == 0 { "" } else { "," }, json!(key)));
                write(text, key, value);
            }
            text.push('}');
        }
        plain => text.push_str(&plain.to_string()),
    }
}
