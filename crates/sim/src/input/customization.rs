//! What a kustomization changes in the objects that it lists: their namespace, labels and annotations.

use std::collections::BTreeMap;

use serde_json::Value;

use super::setup::is_cluster_scoped;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Customization {
    pub namespace: Option<String>,
    pub labels: BTreeMap<String, String>,
    /// Labels for the pod templates and Job templates of Kubernetes' built-in kinds.
    pub template_labels: BTreeMap<String, String>,
    /// Annotations for both the objects and their templates.
    pub annotations: BTreeMap<String, String>,
}

impl Customization {
    /// Combines two customizations. `outer` wins where both set the same thing.
    #[must_use]
    pub fn followed_by(mut self, outer: &Self) -> Self {
        self.namespace = outer.namespace.clone().or(self.namespace);
        self.labels.extend(outer.labels.clone());
        self.template_labels.extend(outer.template_labels.clone());
        self.annotations.extend(outer.annotations.clone());
        self
    }

    pub fn apply(&self, object: &mut Value) {
        if *self == Self::default() || !object["metadata"].is_object() {
            return;
        }
        let [api_version, kind] = ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap_or_default().to_owned());
        if let Some(namespace) = &self.namespace {
            if (&*api_version, &*kind) == ("v1", "Namespace") {
                object["metadata"]["name"] = namespace.as_str().into();
            } else if !is_cluster_scoped(&kind) {
                object["metadata"]["namespace"] = namespace.as_str().into();
            }
        }
        extend(object, "labels", &self.labels);
        extend(object, "annotations", &self.annotations);
        let templates: &[&str] = match (&*api_version, &*kind) {
            ("batch/v1", "CronJob") => &["/spec/jobTemplate", "/spec/jobTemplate/spec/template"],
            ("batch/v1" | "apps/v1", _) => &["/spec/template"],
            _ => &[],
        };
        for pointer in templates {
            if let Some(template) = object.pointer_mut(pointer) {
                extend(template, "labels", &self.template_labels);
                extend(template, "annotations", &self.annotations);
            }
        }
    }
}

/// Adds labels or annotations to an object or a template. A field that is not a map is left for validation to refuse.
fn extend(object: &mut Value, map: &str, entries: &BTreeMap<String, String>) {
    let can_be_map = |value: &Value| value.is_object() || value.is_null();
    if !entries.is_empty() && [&*object, &object["metadata"], &object["metadata"][map]].into_iter().all(can_be_map) {
        entries.iter().for_each(|(key, value)| object["metadata"][map][key] = value.as_str().into());
    }
}
