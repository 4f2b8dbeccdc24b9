//! Shorthand for reading Kubernetes objects as JSON.

use serde_json::Value;

/// Reads fields of a JSON object by JSON pointer. An absent field reads as empty.
pub(crate) trait JsonFields {
    fn text_at(&self, pointer: &str) -> &str;
    fn items_at(&self, pointer: &str) -> &[Value];

    fn name(&self) -> &str {
        self.text_at("/metadata/name")
    }

    fn namespace(&self) -> &str {
        self.text_at("/metadata/namespace")
    }

    fn owners(&self) -> &[Value] {
        self.items_at("/metadata/ownerReferences")
    }
}

impl JsonFields for Value {
    fn text_at(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn items_at(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }
}
