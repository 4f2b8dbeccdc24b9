//! Reads and edits objects as JSON. Places are JSON pointers.

pub mod patch;

use serde::Deserialize;
use serde_json::Value;

use crate::problem::FieldPath;
use crate::quantity::{ExactQuantity, Quantity};

pub fn at<'a>(job: &'a Value, pointer: &str) -> &'a Value {
    job.pointer(pointer).unwrap_or(&Value::Null)
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Those of the list at `pointer`.
pub fn items_mut<'a>(object: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}

/// Null if there is none of that type.
pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    items(&object["status"]["conditions"]).find(|own| own["type"] == type_).unwrap_or(&Value::Null)
}

pub fn true_condition<'a>(object: &'a Value, type_: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).find(|own| own["type"] == type_ && own["status"] == "True")
}

/// None if it is empty.
pub fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// Empty for kinds that have none.
pub fn namespace_of(object: &Value) -> &str {
    object["metadata"]["namespace"].as_str().unwrap_or_default()
}

/// The reference to the owner that controls it.
pub fn controller_of(object: &Value) -> Option<&Value> {
    items(&object["metadata"]["ownerReferences"]).find(|owner| owner["controller"] == true)
}

pub fn number(value: &Value) -> Option<u32> {
    value.as_u64().map(|number| u32::try_from(number).unwrap_or(u32::MAX))
}

/// None if it is no quantity.
pub fn amount(value: &Value) -> Option<ExactQuantity> {
    Quantity::deserialize(value).ok()?.parse().ok()
}

pub fn field_path(pointer: &str) -> FieldPath {
    pointer.split('/').skip(1).fold(FieldPath::default(), |path, step| match step.parse::<usize>() {
        Ok(index) => path.at(index),
        Err(_) => path.field(&step.escape_debug().to_string()),
    })
}

/// Sets a field, and makes or replaces whatever on the way to it is no object or list.
pub fn put(object: &mut Value, pointer: &str, value: impl Into<Value>) {
    let place = pointer.split('/').skip(1).try_fold(object, |parent, step| match (parent, step.parse::<usize>()) {
        (Value::Array(list), Ok(index)) => list.get_mut(index),
        (parent, _) => {
            if !parent.is_object() {
                *parent = Value::Object(serde_json::Map::new());
            }
            Some(&mut parent[step.replace("~1", "/").replace("~0", "~")])
        }
    });
    if let Some(place) = place {
        *place = value.into();
    }
}

pub fn escape_key(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// `holder` points to the object or the template that has the metadata.
pub fn put_label(object: &mut Value, holder: &str, key: &str, value: &str) {
    put(object, &format!("{holder}/metadata/labels/{}", escape_key(key)), value);
}

pub fn put_annotation(object: &mut Value, holder: &str, key: &str, value: &str) {
    put(object, &format!("{holder}/metadata/annotations/{}", escape_key(key)), value);
}

/// Adds an item to a list, unless it is there.
pub fn put_item(object: &mut Value, list: &str, item: Value) {
    if items(at(object, list)).all(|present| *present != item) {
        put(object, list, Value::from_iter(items(at(object, list)).cloned().chain([item])));
    }
}

pub fn put_gate(object: &mut Value, holder: &str, gate: &str) {
    put_item(object, &format!("{holder}/spec/schedulingGates"), serde_json::json!({"name": gate}));
}

pub fn has_gate(holder: &Value, gate: &str) -> bool {
    items(&holder["spec"]["schedulingGates"]).any(|present| present["name"] == gate)
}

pub fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"][key].as_str()
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

pub fn label_path(key: &str) -> FieldPath {
    FieldPath::new("metadata.labels").at(key)
}

pub fn annotation_path(key: &str) -> FieldPath {
    FieldPath::new("metadata.annotations").at(key)
}

/// In any of the spellings that Kueue accepts.
pub fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" | "t" | "T" | "1" => Some(true),
        "false" | "False" | "FALSE" | "f" | "F" | "0" => Some(false),
        _ => None,
    }
}

pub fn parse_positive(text: &str) -> Option<i32> {
    text.parse().ok().filter(|number| *number > 0)
}

/// A name that may be too long for a label, and so can be an annotation instead.
pub fn annotation_or_label<'a>(job: &'a Value, key: &str) -> Option<(FieldPath, &'a str)> {
    let by_annotation = annotation(job, key).filter(|name| !name.is_empty()).map(|name| (annotation_path(key), name));
    by_annotation.or_else(|| Some((label_path(key), label(job, key)?)))
}
