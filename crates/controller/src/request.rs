//! What is asked of the API server, and what comes of it.

use std::time::Duration;

use serde_json::{Value, json};

use crate::object::{Meta, Object, Source};

/// Kueue clears an admission by leaving it out of an apply under this name, so admissions must be owned by it.
pub(crate) const ADMISSION_MANAGER: &str = "kueue-admission";
pub(crate) const RECLAIM_MANAGER: &str = "kueue-reclaimable-pods";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Get,
    Create,
    Update,
    JsonPatch,
    /// Server-side apply, by force, under this field manager.
    Apply(&'static str),
    Delete,
}

/// Every change but a creation is conditional on the resourceVersion that was seen, so it is safe to repeat.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) verb: Verb,
    pub(crate) path: String,
    pub(crate) body: Value,
}

#[derive(Debug)]
pub(crate) enum Outcome {
    Done(Box<Object>),
    /// The object has changed, or exists already.
    Conflict,
    NotFound,
    /// Nothing was stored, and nothing will be if it is sent again.
    Refused(String),
    /// Nothing was stored; come back after this long.
    Throttled(Duration),
    /// It may have been stored, or may yet be.
    Unknown(String),
}

impl Request {
    pub(crate) fn get(source: Source, namespace: &str, name: &str) -> Self {
        Self { verb: Verb::Get, path: source.path(namespace, name), body: Value::Null }
    }

    pub(crate) fn patch(source: Source, meta: &Meta, operations: Vec<Value>) -> Self {
        let seen = json!({"op": "replace", "path": "/metadata/resourceVersion", "value": meta.resource_version});
        let body = std::iter::once(seen).chain(operations).collect();
        Self { verb: Verb::JsonPatch, path: source.path(&meta.namespace, &meta.name), body }
    }

    /// `body` is the object as it was seen, with changes.
    pub(crate) fn update(source: Source, meta: &Meta, mut body: Value) -> Self {
        // Without them, the API server keeps its own.
        body.get_mut("metadata").and_then(Value::as_object_mut).map(|metadata| metadata.remove("managedFields"));
        Self { verb: Verb::Update, path: source.path(&meta.namespace, &meta.name), body }
    }

    pub(crate) fn delete(source: Source, meta: &Meta) -> Self {
        let seen = json!({"uid": meta.uid, "resourceVersion": meta.resource_version});
        let body = json!({"preconditions": seen, "propagationPolicy": "Background"});
        Self { verb: Verb::Delete, path: source.path(&meta.namespace, &meta.name), body }
    }

    pub(crate) fn on_status(self) -> Self {
        Self { path: self.path + "/status", ..self }
    }
}

/// A JSON patch operation that adds or replaces.
pub(crate) fn set(path: &str, value: impl serde::Serialize) -> Value {
    json!({"op": "add", "path": path, "value": value})
}
