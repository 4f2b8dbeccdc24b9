//! Which pods of a group are alike.
//!
//! Their pod set is named by a hash of their shape. A replacement that one controller hashes must join a Workload that
//! the other made, so the shape is written byte for byte as Go writes it.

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
/// These have keys of the user's choosing, which Go sorts.
const MAPS: [&str; 5] = ["matchLabels", "nodeSelector", "overhead", "requests", "resources"];
/// Each of Kubernetes' types in a shape has its fields in this order, but for spread constraints.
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

/// What decides where a pod can run.
pub(super) fn shape(spec: &Value) -> Value {
    let containers = |list: &'static str| {
        let each =
            |one: &Value| json!({"ports": one["ports"], "resources": {"requests": one["resources"]["requests"]}});
        (list, if spec[list][0].is_null() { Value::Null } else { items(&spec[list]).map(each).collect() })
    };
    let own = spec.get("resources").map(|resources| ("resources", resources["requests"].clone()));
    let fields = SHAPE_FIELDS.map(|field| (field, spec[field].clone()));
    fields.into_iter().chain(["containers", "initContainers"].map(containers)).chain(own).collect()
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
