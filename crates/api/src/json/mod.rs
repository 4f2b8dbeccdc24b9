//! Helpers that read and edit Kubernetes objects as JSON.

pub mod patch;

use json_patch::jsonptr::Token;
use serde::Deserialize;
use serde_json::Value;

use crate::problem::FieldPath;
use crate::quantity::{ExactQuantity, Quantity};

/// The value at a JSON pointer, or null.
pub fn at<'a>(object: &'a Value, pointer: &str) -> &'a Value {
    object.pointer(pointer).unwrap_or(&Value::Null)
}

/// The items of a list. Any other value has none.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The items of the list at a JSON pointer.
pub fn items_mut<'a>(object: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}

/// The status condition of this type, or null.
pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    items(&object["status"]["conditions"]).find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}

pub fn true_condition<'a>(object: &'a Value, type_: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).find(|condition| condition["type"] == type_ && condition["status"] == "True")
}

/// The value as a string. None if it is empty or not a string.
pub fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// Empty for a cluster-scoped object.
pub fn namespace_of(object: &Value) -> &str {
    object["metadata"]["namespace"].as_str().unwrap_or_default()
}

/// The owner reference that has `controller: true`.
pub fn controller_of(object: &Value) -> Option<&Value> {
    items(&object["metadata"]["ownerReferences"]).find(|owner| owner["controller"] == true)
}

/// A non-negative integer, capped at `u32::MAX`.
pub fn number(value: &Value) -> Option<u32> {
    value.as_u64().map(|number| u32::try_from(number).unwrap_or(u32::MAX))
}

/// Parses a string or a number as a quantity.
pub fn amount(value: &Value) -> Option<ExactQuantity> {
    Quantity::deserialize(value).ok()?.parse().ok()
}

/// Turns a JSON pointer into the path that error messages show.
pub fn field_path(pointer: &str) -> FieldPath {
    pointer.split('/').skip(1).fold(FieldPath::default(), |path, step| match step.parse::<usize>() {
        Ok(index) => path.at(index),
        Err(_) => path.field(&step.escape_debug().to_string()),
    })
}

/// Sets the field at a JSON pointer. A parent that is missing, or is neither an object nor a list, becomes an object.
///
/// `jsonptr`'s `assign` would not do: under a missing parent it takes a key such as `0`, a valid label key, for the
/// index of a new list.
pub fn put(object: &mut Value, pointer: &str, value: impl Into<Value>) {
    let pointer = patch::pointer(pointer);
    let target = pointer.tokens().try_fold(object, |parent, token| match (parent, token.encoded().parse::<usize>()) {
        (Value::Array(list), Ok(index)) => list.get_mut(index),
        (parent, _) => {
            if !parent.is_object() {
                *parent = Value::Object(serde_json::Map::new());
            }
            Some(&mut parent[&*token.decoded()])
        }
    });
    if let Some(target) = target {
        *target = value.into();
    }
}

/// Escapes a key for use in a JSON pointer.
pub fn escape_key(key: &str) -> String {
    Token::new(key).encoded().to_owned()
}

/// `parent` points to the object or the template that has the metadata. It is empty for the object itself.
pub fn put_label(object: &mut Value, parent: &str, key: &str, value: &str) {
    put(object, &format!("{parent}{}", patch::label_pointer(key)), value);
}

pub fn put_annotation(object: &mut Value, parent: &str, key: &str, value: &str) {
    put(object, &format!("{parent}{}", patch::annotation_pointer(key)), value);
}

/// Appends an item to the list at a JSON pointer, unless the list already contains it.
pub fn put_item(object: &mut Value, list: &str, item: Value) {
    if items(at(object, list)).all(|present| *present != item) {
        put(object, list, Value::from_iter(items(at(object, list)).cloned().chain([item])));
    }
}

/// Adds a scheduling gate to the pod or the pod template that `parent` points to.
pub fn put_gate(object: &mut Value, parent: &str, gate: &str) {
    put_item(object, &format!("{parent}/spec/schedulingGates"), serde_json::json!({"name": gate}));
}

pub fn has_gate(pod: &Value, gate: &str) -> bool {
    items(&pod["spec"]["schedulingGates"]).any(|present| present["name"] == gate)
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

/// Parses a boolean in any spelling that Kueue accepts.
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

/// A name that is given in an annotation or a label, with the path of the field that gives it. The annotation takes
/// precedence; it is for names that are too long for a label.
pub fn annotation_or_label<'a>(object: &'a Value, key: &str) -> Option<(FieldPath, &'a str)> {
    let by_annotation =
        annotation(object, key).filter(|name| !name.is_empty()).map(|name| (annotation_path(key), name));
    by_annotation.or_else(|| Some((label_path(key), label(object, key)?)))
}
