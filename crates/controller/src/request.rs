//! A request to the API server and its outcome, as plain data. `client::send` sends it.

use std::time::Duration;

use berth_api::json::patch::set;
use berth_api::resources::{API_VERSION, Resource, Workload};
use bytes::Bytes;
use json_patch::PatchOperation;
use serde::Serialize;
use serde_json::{Value, json};

use crate::object::{Meta, Object};
use crate::watched_kind::WatchedKind;

/// The field manager of admissions. Kueue clears an admission by leaving it out of an apply under this manager, which
/// works only if this manager owns it.
pub(crate) const ADMISSION_MANAGER: &str = "kueue-admission";
/// The field manager of a pod's condition `TerminationTarget`.
pub(crate) const POD_MANAGER: &str = "kueue";
/// The field manager of the condition `WaitingForReplacementPods`. Kueue leaves that condition out when it applies an
/// admission. If the admission's manager alone owned some of its fields, those would be removed, and the API server
/// would refuse the rest as incomplete.
pub(crate) const GROUP_MANAGER: &str = "kueue-pod-controller";
pub(crate) const RECLAIM_MANAGER: &str = "kueue-reclaimable-pods";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Get,
    /// Gets the owner that the body names, then its owner, and so on. The outcome is the topmost queued ancestor.
    GetQueuedAncestor,
    Create,
    Update,
    JsonPatch,
    /// A forced server-side apply under this field manager.
    Apply(&'static str),
    Delete,
}

impl Verb {
    pub(crate) fn is_write(self) -> bool {
        !matches!(self, Self::Get | Self::GetQueuedAncestor)
    }
}

/// Every change to a watched object is conditional on the resourceVersion that was seen, so it is safe to repeat.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) verb: Verb,
    /// For [`Verb::GetQueuedAncestor`], the namespace.
    pub(crate) path: String,
    /// JSON, or empty.
    pub(crate) body: Bytes,
}

#[derive(Debug)]
pub(crate) enum Outcome {
    Done(Box<Object>),
    /// The resourceVersion has changed, or the object exists already.
    Conflict,
    NotFound,
    /// Nothing was stored, and sending the request again will not help.
    Refused(String),
    /// A 429: nothing was stored. Holds the `Retry-After`.
    Throttled(Duration),
    /// The write may have been stored, or may still be stored later.
    Unknown(String),
}

impl Request {
    pub(crate) fn new(verb: Verb, path: String, body: &impl Serialize) -> Self {
        // Serializing fails only for a map whose keys are not strings, and no resource has such a map.
        Self { verb, path, body: serde_json::to_vec(body).unwrap_or_default().into() }
    }

    pub(crate) fn get(source: WatchedKind, namespace: &str, name: &str) -> Self {
        Self { verb: Verb::Get, path: source.path(namespace, name), body: Bytes::new() }
    }

    pub(crate) fn patch(source: WatchedKind, meta: &Meta, operations: Vec<PatchOperation>) -> Self {
        Self::patch_at(source.path(&meta.namespace, &meta.name), meta, operations)
    }

    pub(crate) fn patch_at(path: String, meta: &Meta, operations: Vec<PatchOperation>) -> Self {
        let seen = berth_api::json::patch::replace("/metadata/resourceVersion", &*meta.resource_version);
        let body: Vec<_> = std::iter::once(seen).chain(operations).collect();
        Self::new(Verb::JsonPatch, path, &body)
    }

    /// `body` is the whole object as it was observed, with the changes made.
    pub(crate) fn update(source: WatchedKind, meta: &Meta, body: Value) -> Self {
        Self::new(Verb::Update, source.path(&meta.namespace, &meta.name), &body)
    }

    /// Applies the status as `manager`.
    pub(crate) fn apply(source: WatchedKind, meta: &Meta, manager: &'static str, status: impl Serialize) -> Self {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Applied<Status> {
            api_version: &'static str,
            kind: &'static str,
            metadata: Value,
            status: Status,
        }
        let (api_version, kind) =
            if source == WatchedKind::Pod { ("v1", "Pod") } else { (API_VERSION, Workload::KIND) };
        let metadata =
            json!({"name": meta.name, "namespace": meta.namespace, "resourceVersion": meta.resource_version});
        let body = Applied { api_version, kind, metadata, status };
        Self::new(Verb::Apply(manager), source.path(&meta.namespace, &meta.name), &body).on_status()
    }

    pub(crate) fn delete(source: WatchedKind, meta: &Meta) -> Self {
        let seen = json!({"uid": meta.uid, "resourceVersion": meta.resource_version});
        let body = json!({"preconditions": seen, "propagationPolicy": "Background"});
        Self::new(Verb::Delete, source.path(&meta.namespace, &meta.name), &body)
    }

    /// Whether the requests are equal apart from `lastTransitionTime`, which changes with each attempt.
    pub(crate) fn asks_the_same_as(&self, other: &Self) -> bool {
        (self.verb, &self.path) == (other.verb, &other.path)
            && without_times(self.json()) == without_times(other.json())
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub(crate) fn on_status(self) -> Self {
        Self { path: self.path + "/status", ..self }
    }
}

/// The JSON patch operation that removes a finalizer.
pub(crate) fn without_finalizer(meta: &Meta, finalizer: &str) -> PatchOperation {
    set("/metadata/finalizers", Vec::from_iter(meta.finalizers.iter().filter(|name| *name != finalizer)))
}

fn without_times(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_times).collect(),
        Value::Object(fields) => {
            let kept = fields.into_iter().filter(|(field, _)| field != "lastTransitionTime");
            kept.map(|(field, value)| (field, without_times(value))).collect()
        }
        other => other,
    }
}
