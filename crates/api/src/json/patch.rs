//! Builds the operations of a JSON patch (RFC 6902). Each `path` is a JSON pointer.

use std::fmt::Display;

use json_patch::jsonptr::{PointerBuf, Token};
use json_patch::{AddOperation, PatchOperation, RemoveOperation, ReplaceOperation};
use serde::Serialize;
use serde_json::json;

/// An `add` operation: it sets a field whether or not the field exists, or inserts into a list.
pub fn set(path: impl Display, value: impl Serialize) -> PatchOperation {
    PatchOperation::Add(AddOperation { path: pointer(path), value: json!(value) })
}

/// Unlike [`set`], this overwrites an item of a list, and fails if nothing is at `path`.
pub fn replace(path: impl Display, value: impl Serialize) -> PatchOperation {
    PatchOperation::Replace(ReplaceOperation { path: pointer(path), value: json!(value) })
}

pub fn remove(path: impl Display) -> PatchOperation {
    PatchOperation::Remove(RemoveOperation { path: pointer(path) })
}

pub fn label_pointer(key: &str) -> PointerBuf {
    PointerBuf::from_tokens(["metadata", "labels", key])
}

pub fn annotation_pointer(key: &str) -> PointerBuf {
    PointerBuf::from_tokens(["metadata", "annotations", key])
}

/// Text that is not a valid pointer is taken as one key. The root would be a worse fallback: it is the whole object.
pub(super) fn pointer(path: impl Display) -> PointerBuf {
    PointerBuf::parse(path.to_string()).unwrap_or_else(|_| Token::new(path.to_string()).into())
}
