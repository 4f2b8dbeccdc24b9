//! Reads and edits jobs as JSON. Places are JSON pointers.

use serde_json::Value;

use crate::problem::FieldPath;

pub(super) fn at<'a>(job: &'a Value, pointer: &str) -> &'a Value {
    job.pointer(pointer).unwrap_or(&Value::Null)
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn number(value: &Value) -> Option<u32> {
    value.as_u64().map(|number| u32::try_from(number).unwrap_or(u32::MAX))
}

pub(super) fn path_of(pointer: &str) -> FieldPath {
    pointer.split('/').skip(1).fold(FieldPath::default(), |path, step| match step.parse::<usize>() {
        Ok(index) => path.at(index),
        Err(_) => path.field(&step.escape_debug().to_string()),
    })
}

/// Sets a field, and makes or replaces whatever on the way to it is no object or list.
pub(super) fn put(object: &mut Value, pointer: &str, value: impl Into<Value>) {
    let place = pointer.split('/').skip(1).try_fold(object, |parent, step| match (parent, step.parse::<usize>()) {
        (Value::Array(list), Ok(index)) => list.get_mut(index),
        (parent, _) => {
            if !parent.is_object() {
                *parent = Value::Object(serde_json::Map::new());
            }
            Some(&mut parent[step.replace("~1", "/").replace("~0", "~")])
        }
    });
    place.into_iter().zip([value.into()]).for_each(|(place, value)| *place = value);
}

pub(super) fn escaped(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// `holder` points to the object or the template that has the metadata.
pub(super) fn put_label(object: &mut Value, holder: &str, key: &str, value: &str) {
    put(object, &format!("{holder}/metadata/labels/{}", escaped(key)), value);
}

pub(super) fn put_annotation(object: &mut Value, holder: &str, key: &str, value: &str) {
    put(object, &format!("{holder}/metadata/annotations/{}", escaped(key)), value);
}

/// Adds an item to a list, unless it is there.
pub(super) fn put_item(object: &mut Value, list: &str, item: Value) {
    if items(at(object, list)).all(|present| *present != item) {
        put(object, list, Value::from_iter(items(at(object, list)).cloned().chain([item])));
    }
}

pub(super) fn put_gate(object: &mut Value, holder: &str, gate: &str) {
    put_item(object, &format!("{holder}/spec/schedulingGates"), serde_json::json!({"name": gate}));
}

pub(super) fn has_gate(holder: &Value, gate: &str) -> bool {
    items(&holder["spec"]["schedulingGates"]).any(|present| present["name"] == gate)
}

pub(super) fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"][key].as_str()
}

pub(super) fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

pub(super) fn label_path(key: &str) -> FieldPath {
    FieldPath::new("metadata.labels").at(key)
}

pub(super) fn annotation_path(key: &str) -> FieldPath {
    FieldPath::new("metadata.annotations").at(key)
}

/// In any of the spellings that Kueue accepts.
pub(super) fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" | "t" | "T" | "1" => Some(true),
        "false" | "False" | "FALSE" | "f" | "F" | "0" => Some(false),
        _ => None,
    }
}

pub(super) fn parse_positive(text: &str) -> Option<i32> {
    text.parse().ok().filter(|number| *number > 0)
}

/// A name that may be too long for a label, and so can be an annotation instead.
pub(super) fn identifier<'a>(job: &'a Value, key: &str) -> Option<(FieldPath, &'a str)> {
    let by_annotation = annotation(job, key).filter(|name| !name.is_empty()).map(|name| (annotation_path(key), name));
    by_annotation.or_else(|| Some((label_path(key), label(job, key)?)))
}
