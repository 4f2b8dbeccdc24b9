//! The defaults that a schema cannot express.

use serde_json::{Value, json};

use super::ValidationRules;
use crate::json::items_mut;
use crate::resources::{ClusterQueue, Resource, ResourceFlavor, Workload};

/// Delays the deletion of a ClusterQueue or a ResourceFlavor until nothing uses it.
pub const RESOURCE_IN_USE_FINALIZER: &str = "kueue.x-k8s.io/resource-in-use";

/// Defaults a new object, for the mutating webhook. Malformed parts are left for validation to report.
pub fn apply_defaults(kind: &str, object: &mut Value, rules: ValidationRules) {
    match kind {
        ClusterQueue::KIND => {
            add_finalizer(object);
            if let Some(spec) = field_or(object, "spec", json!({})) {
                complete_quantities(spec);
            }
        }
        ResourceFlavor::KIND => add_finalizer(object),
        Workload::KIND if !rules.partial_admission => {
            for pod_set in items_mut(object, "/spec/podSets").filter_map(Value::as_object_mut) {
                pod_set.remove("minCount");
            }
        }
        _ => {}
    }
}

fn add_finalizer(object: &mut Value) {
    let metadata = field_or(object, "metadata", json!({}));
    if let Some(Value::Array(finalizers)) = metadata.and_then(|metadata| field_or(metadata, "finalizers", json!([])))
        && !finalizers.iter().any(|finalizer| finalizer == RESOURCE_IN_USE_FINALIZER)
    {
        finalizers.push(RESOURCE_IN_USE_FINALIZER.into());
    }
}

/// Kueue accepts a new ClusterQueue with unquoted fractions or without a nominal quota, although the schema does not.
/// This rewrites such quantities to pass the schema.
fn complete_quantities(spec: &mut Value) {
    let flavors = items_mut(spec, "/resourceGroups").flat_map(|group| items_mut(group, "/flavors"));
    for quota in flavors.flat_map(|flavor| items_mut(flavor, "/resources")) {
        field_or(quota, "nominalQuota", json!("0"));
        for field in ["nominalQuota", "borrowingLimit", "lendingLimit"] {
            quote_fraction(quota.get_mut(field));
        }
    }
    quote_fraction(spec.pointer_mut("/fairSharing/weight"));
}

fn quote_fraction(quantity: Option<&mut Value>) {
    if let Some(quantity) = quantity.filter(|quantity| quantity.is_number() && !quantity.is_i64()) {
        *quantity = quantity.to_string().into();
    }
}

fn field_or<'a>(object: &'a mut Value, name: &str, default: Value) -> Option<&'a mut Value> {
    let field = object.as_object_mut()?.entry(name).or_insert(Value::Null);
    if field.is_null() {
        *field = default;
    }
    Some(field)
}
