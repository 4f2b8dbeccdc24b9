//! Compares the containers of two pod templates.
//!
//! A job's template and its Workload's are stored under different schemas and may have passed through Kueue, so they
//! are compared by meaning. Quantities are compared by value. A field counts as absent if it is empty, has its default
//! value, or is not in the schema of a container.

use std::hash::{DefaultHasher, Hash, Hasher};

use berth_api::json::amount;
use berth_api::validation::schema::Schema;
use rustc_hash::FxHashMap;
use serde_json::Value;

const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];

pub(super) fn of_containers(spec: &Value) -> u64 {
    let shape = Schema::pod_template().child("spec");
    hash(CONTAINER_LISTS.map(|list| semantic_hash((list, shape?.child(list)?), &spec[list], false)))
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// None for a value that is equivalent to an absent field.
fn semantic_hash((key, shape): (&str, &Schema), value: &Value, is_quantity: bool) -> Option<u64> {
    let all = |parts: Vec<_>| (!parts.is_empty()).then(|| hash(parts));
    let of_item = |item| semantic_hash(("", shape.elements()?), item, false);
    if (is_quantity || key == "divisor")
        && let Some(exact) = amount(value)
    {
        return (is_quantity || !exact.is_zero()).then(|| hash(exact));
    }
    match value {
        Value::Null | Value::Bool(false) => None,
        Value::Number(number) if number.as_i64() == Some(0) => None,
        Value::String(text) if text.is_empty() || (key == "protocol" && text == "TCP") => None,
        Value::Array(items) if key == "env" => all(deduplicated(items).map(of_item).collect()),
        Value::Array(items) => all(items.iter().map(of_item).collect()),
        Value::Object(fields) => {
            let has_quantities = matches!(key, "requests" | "limits");
            let parts = fields.iter().filter_map(|(key, value)| {
                Some(hash((key, semantic_hash((key, shape.child(key)?), value, has_quantities)?)))
            });
            parts.reduce(u64::wrapping_add)
        }
        _ => Some(hash(value)),
    }
}

/// Deduplicates environment variables. Each keeps the position of its first entry and the value of its last.
fn deduplicated(variables: &[Value]) -> impl Iterator<Item = &Value> {
    let mut last: FxHashMap<_, _> = variables.iter().map(|variable| (&variable["name"], variable)).collect();
    variables.iter().filter_map(move |variable| last.remove(&variable["name"]))
}

/// Kueue's schema for Workloads allows each variable once, while a job may repeat it.
pub(crate) fn without_repeated_variables(template: &mut Value) {
    for list in CONTAINER_LISTS {
        let containers = template.get_mut("spec").and_then(|spec| spec.get_mut(list)?.as_array_mut());
        for variables in containers.into_iter().flatten().filter_map(|c| c.get_mut("env")?.as_array_mut()) {
            if deduplicated(variables).count() < variables.len() {
                *variables = deduplicated(variables).cloned().collect();
            }
        }
    }
}
