//! The OpenAPI schemas of the resources, for the CRDs and for validation. What `schemars` derives is rewritten into the
//! structural schemas that Kubernetes requires.

pub mod format;
mod old_version;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::resources::{OLD_VERSION, ResourceInfo};

/// `k8s-openapi` requires `name` in these types, but Kubernetes lets it be left out.
const NAME_IS_OPTIONAL: [&str; 8] = [
    ".ConfigMapEnvSource",
    ".ConfigMapKeySelector",
    ".ConfigMapProjection",
    ".ConfigMapVolumeSource",
    ".LocalObjectReference",
    ".SecretEnvSource",
    ".SecretKeySelector",
    ".SecretProjection",
];

/// The schema of a resource, without `apiVersion`, `kind` and `metadata`.
pub fn of_resource(resource: &ResourceInfo, version: &str) -> Value {
    let mut schema = generate(resource.schema);
    if version == OLD_VERSION {
        old_version::rewrite(resource.kind, &mut schema);
    }
    schema
}

pub(crate) fn of<T: JsonSchema>() -> Value {
    generate(T::json_schema)
}

fn generate(derived: fn(&mut SchemaGenerator) -> Schema) -> Value {
    let mut generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let mut schema = derived(&mut generator).to_value();
    make_structural(&mut schema, generator.definitions());
    schema
}

fn make_structural(node: &mut Value, definitions: &Map<String, Value>) {
    drop_null(node);
    if let Some(Value::String(reference)) = remove(node, "$ref") {
        let name = reference.rsplit('/').next().unwrap_or_default();
        inherit(node, custom_definition(name).or_else(|| definitions.get(name).cloned()).unwrap_or_default());
        if NAME_IS_OPTIONAL.iter().any(|type_| name.ends_with(type_)) {
            node["properties"]["name"]["default"] = "".into();
        }
    }
    if let Some(Value::String(description)) = node.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    list_variants(node);
    pass_format_to_elements(node);
    children(node).for_each(|child| make_structural(child, definitions));
    if let Some(Value::Array(mut required)) = remove(node, "required") {
        required.retain(|name| node["properties"][name.as_str().unwrap_or_default()].get("default").is_none());
        if !required.is_empty() {
            node["required"] = required.into();
        }
    }
}

/// An optional field is absent, never null.
fn drop_null(node: &mut Value) {
    if let Some(Value::Array(types)) = node.get("type") {
        node["type"] = types.iter().find(|name| *name != "null").cloned().unwrap_or_default();
    }
    if node["anyOf"][1]["type"] == "null" {
        let present = remove(node, "anyOf").map(|mut choices| choices[0].take()).unwrap_or_default();
        inherit(node, present);
    }
}

/// Copies the keywords of a field's type into the field's schema. The field's own keywords take precedence.
fn inherit(node: &mut Value, from: Value) {
    if let (Value::Object(keywords), Value::Object(inherited)) = (node, from) {
        for (key, value) in inherited {
            keywords.entry(key).or_insert(value);
        }
    }
}

/// Documented variants become a plain `enum`, explained in the description.
fn list_variants(node: &mut Value) {
    let Some(Value::Array(mut variants)) = remove(node, "oneOf") else { return };
    if let Some(allowed) = node["enum"].as_array() {
        variants.retain(|variant| allowed.contains(&variant["const"]));
    }
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let lines =
        variants.iter().map(|variant| format!("\n- {}: {}", text(&variant["const"]), text(&variant["description"])));
    node["description"] = (text(&node["description"]) + &lines.collect::<String>()).into();
    node["enum"] = variants.iter().map(|variant| variant["const"].clone()).collect();
    node["type"] = "string".into();
}

/// A format on a list or a map is meant for its elements.
fn pass_format_to_elements(node: &mut Value) {
    for elements in ["items", "additionalProperties"] {
        if node[elements].is_object()
            && let Some(format) = remove(node, "format")
        {
            node[elements]["format"] = format;
        }
    }
}

/// Hand-written schemas for the types whose derived schema lacks formats or bounds.
fn custom_definition(name: &str) -> Option<Value> {
    match name.rsplit('.').next()? {
        "Quantity" => Some(json!({
            "anyOf": [{"type": "integer"}, {"type": "string"}],
            "x-kubernetes-int-or-string": true,
            "format": "quantity",
        })),
        "Condition" => Some(json!({
            "type": "object",
            "required": ["type", "status", "reason", "message", "lastTransitionTime"],
            "properties": {
                "type": {"description": "What is reported.", "type": "string", "format": "label-key", "maxLength": 316},
                "status": {"description": "Whether it holds.", "type": "string", "enum": ["True", "False", "Unknown"]},
                "reason": {"description": "Why, in one word.", "type": "string", "format": "reason", "maxLength": 1024},
                "message": {"description": "Why, for people to read.", "type": "string", "maxLength": 32768},
                "lastTransitionTime": {"description": "When it last changed.", "type": "string", "format": "date-time"},
                "observedGeneration": {
                    "description": "The generation of the object that was judged.",
                    "type": "integer", "format": "int64", "minimum": 0,
                },
            },
        })),
        _ => None,
    }
}

/// The schemas of an object's fields, a list's items or a map's values.
pub fn children(node: &mut Value) -> impl Iterator<Item = &mut Value> {
    node.as_object_mut().into_iter().flatten().flat_map(|(key, value)| match (key.as_str(), value) {
        ("properties", Value::Object(fields)) => fields.values_mut().collect(),
        ("items" | "additionalProperties", elements) => vec![elements],
        _ => Vec::new(),
    })
}

pub fn remove(node: &mut Value, key: &str) -> Option<Value> {
    node.as_object_mut()?.remove(key)
}
