//! Objects as they come from the API server: decoded metadata, and the rest as JSON text.

use std::sync::Arc;

use berth_api::problem::{FieldPath, Problems};
use berth_api::resources::Time;
use berth_model::jobs::JobKind;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use serde_path_to_error::Segment;

/// The most invalid fields that are dropped from one object before the whole object counts as unreadable.
const MAX_CUTS: usize = 32;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Meta {
    pub(crate) name: Arc<str>,
    /// Empty for cluster-scoped kinds.
    pub(crate) namespace: Arc<str>,
    pub(crate) uid: Arc<str>,
    pub(crate) resource_version: Arc<str>,
    pub(crate) generation: i64,
    pub(crate) creation_timestamp: Option<Time>,
    deletion_timestamp: Option<serde::de::IgnoredAny>,
    pub(crate) finalizers: Vec<String>,
    pub(crate) owner_references: Vec<OwnerReference>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct OwnerReference {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    pub(crate) name: String,
    pub(crate) uid: Arc<str>,
    pub(crate) controller: bool,
}

impl Meta {
    /// The minimal metadata that a conditional write needs.
    pub(crate) fn at((namespace, name): &(Arc<str>, Arc<str>), uid: &Arc<str>, version: &Arc<str>) -> Self {
        let (uid, resource_version) = (uid.clone(), version.clone());
        Self { namespace: namespace.clone(), name: name.clone(), uid, resource_version, ..Self::default() }
    }

    pub(crate) fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub(crate) fn key(&self) -> (Arc<str>, Arc<str>) {
        (self.namespace.clone(), self.name.clone())
    }

    /// The name and the UID.
    pub(crate) fn identity(&self) -> (&str, &str) {
        (&self.name, &self.uid)
    }

    pub(crate) fn created_at(&self) -> jiff::Timestamp {
        self.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default()
    }

    pub(crate) fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == name)
    }

    pub(crate) fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }
}

impl OwnerReference {
    pub(crate) fn job_kind(&self) -> Option<&'static JobKind> {
        JobKind::of(&self.api_version, &self.kind)
    }
}

/// A list or a watch decodes only the metadata, so that an invalid spec or status cannot stall the watch.
#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub(crate) meta: Meta,
    pub(crate) json: Box<RawValue>,
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            #[serde(default)]
            metadata: Meta,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let head: Head = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        Ok(Self { meta: head.metadata, json })
    }
}

/// Decodes the object, dropping fields that cannot be decoded. Returns the dropped fields as problems.
pub(crate) fn decode<T: DeserializeOwned + Default>(json: &RawValue) -> (T, Problems) {
    let mut problems = Problems::default();
    if let Ok(whole) = serde_json::from_str(json.get()) {
        return (whole, problems);
    }
    let mut rest = serde_json::from_str(json.get()).unwrap_or_else(|error| {
        problems.add(FieldPath::default(), format_args!("the object cannot be read: {error}"));
        Value::Null
    });
    for _ in 0..MAX_CUTS {
        let error = match serde_path_to_error::deserialize(&rest) {
            Ok(readable) => return (readable, problems),
            Err(error) => error,
        };
        let Some(value) = cut(&mut rest, &error.path().iter().collect::<Vec<_>>()) else { break };
        problems.invalid(
            FieldPath::new(error.path().to_string()),
            &value,
            format_args!("cannot be read: {}", error.inner()),
        );
    }
    (T::default(), problems)
}

/// All the metadata, with the labels and the annotations.
pub(crate) fn metadata(json: &RawValue) -> ObjectMeta {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Head {
        metadata: ObjectMeta,
    }
    decode::<Head>(json).0.metadata
}

fn cut(value: &mut Value, path: &[&Segment]) -> Option<Value> {
    match (path, value) {
        ([Segment::Map { key }], Value::Object(fields)) => fields.remove(key),
        ([Segment::Seq { index }], Value::Array(items)) => (*index < items.len()).then(|| items.remove(*index)),
        ([Segment::Map { key }, rest @ ..], value) => cut(value.get_mut(key)?, rest),
        ([Segment::Seq { index }, rest @ ..], value) => cut(value.get_mut(index)?, rest),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use berth_api::resources::WorkloadStatus;
    use serde_json::json;
    use serde_json::value::to_raw_value;

    use super::decode;

    #[test]
    fn an_unreadable_field_does_not_hide_the_others() {
        let status = json!({"admission": {"clusterQueue": "research"}, "requeueState": {"count": "many"}});
        let (status, problems) = decode::<WorkloadStatus>(&to_raw_value(&status).unwrap());
        assert_eq!(status.admission.unwrap().cluster_queue, "research");
        assert!(problems.to_string().starts_with(r#"requeueState.count: "many" cannot be read"#), "{problems}");
    }
}
