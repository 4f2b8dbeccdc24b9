//! Parses an object into JSON without `metadata.managedFields`. Berth never reads them, and they hold most of an
//! object's maps.
//!
//! The API server keeps the stored `managedFields` when an update or a conversion leaves them out.

use std::fmt;

use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::object::decode;

#[derive(Default)]
pub(crate) struct WithoutManagedFields(pub(crate) Value);

/// Returns null if the object cannot be parsed.
pub(crate) fn without_managed_fields(json: &RawValue) -> Value {
    let (WithoutManagedFields(object), _) = decode(json);
    object
}

impl<'de> Deserialize<'de> for WithoutManagedFields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Level::Object.deserialize(deserializer).map(Self)
    }
}

#[derive(Clone, Copy)]
enum Level {
    Object,
    Metadata,
}

impl<'de> DeserializeSeed<'de> for Level {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Level {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let mut kept = Map::new();
        while let Some(key) = fields.next_key::<String>()? {
            match (self, key.as_str()) {
                (Self::Metadata, "managedFields") => drop(fields.next_value::<IgnoredAny>()?),
                (Self::Object, "metadata") => drop(kept.insert(key, fields.next_value_seed(Self::Metadata)?)),
                _ => drop(kept.insert(key, fields.next_value()?)),
            }
        }
        Ok(kept.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::WithoutManagedFields;

    #[test]
    fn only_the_objects_own_managed_fields_are_left_out() {
        let spec = json!({"metadata": {"managedFields": "a user's"}});
        let object = json!({"metadata": {"name": "a", "managedFields": [{}]}, "spec": spec});
        let WithoutManagedFields(without_managed_fields) = serde_json::from_value(object).unwrap();
        assert_eq!(without_managed_fields, json!({"metadata": {"name": "a"}, "spec": spec}));
    }
}
