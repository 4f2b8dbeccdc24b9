//! Kubernetes API resources and their URL paths.

use anyhow::ensure;
use berth_api::paths::{collection, group_of};
use berth_api::resources::{API_VERSION, Reservation, Resource};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::cluster::fields::JsonFields;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

/// Like `kube::api::ApiResource`, but it knows its scope, and can be a constant.
#[derive(Clone, Copy)]
pub(crate) struct ApiResource<'a> {
    pub(crate) api_version: &'a str,
    pub(crate) kind: &'a str,
    pub(crate) plural: &'a str,
    pub(crate) is_namespaced: bool,
}

pub(crate) const CLUSTER_QUEUE: ApiResource = kueue("ClusterQueue", "clusterqueues", false);
pub(crate) const LOCAL_QUEUE: ApiResource = kueue("LocalQueue", "localqueues", true);
pub(crate) const FLAVOR: ApiResource = kueue("ResourceFlavor", "resourceflavors", false);
pub(crate) const WORKLOAD: ApiResource = kueue("Workload", "workloads", true);
pub(crate) const RESERVATION: ApiResource =
    cluster_scoped(Reservation::API_VERSION, Reservation::KIND, Reservation::PLURAL);
pub(crate) const POD: ApiResource = namespaced("v1", "Pod", "pods");
pub(crate) const DEPLOYMENT: ApiResource = namespaced("apps/v1", "Deployment", "deployments");
pub(crate) const CONFIG_MAP: ApiResource = namespaced("v1", "ConfigMap", "configmaps");
pub(crate) const CRD: ApiResource =
    cluster_scoped("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");

pub(crate) const fn kueue(kind: &'static str, plural: &'static str, is_namespaced: bool) -> ApiResource<'static> {
    ApiResource { api_version: API_VERSION, kind, plural, is_namespaced }
}

pub(crate) const fn namespaced<'a>(api_version: &'a str, kind: &'a str, plural: &'a str) -> ApiResource<'a> {
    ApiResource { api_version, kind, plural, is_namespaced: true }
}

pub(crate) const fn cluster_scoped<'a>(api_version: &'a str, kind: &'a str, plural: &'a str) -> ApiResource<'a> {
    ApiResource { api_version, kind, plural, is_namespaced: false }
}

impl ApiResource<'_> {
    /// The path of the collection in one namespace, or with None in all namespaces.
    pub(crate) fn collection_path(self, namespace: Option<&str>) -> String {
        collection(self.api_version, self.plural, namespace.filter(|_| self.is_namespaced).unwrap_or_default())
    }

    /// The path of one object. The name is checked and escaped, since it may be any text, as in an owner reference.
    pub(crate) fn object_path(self, namespace: &str, name: &str) -> anyhow::Result<String> {
        ensure!(!["", ".", ".."].contains(&name) && !name.contains('/'), "{name:?} is not the name of a {}", self.kind);
        Ok(format!("{}/{}", self.collection_path(Some(namespace)), utf8_percent_encode(name, ESCAPED)))
    }

    /// The path of an object that came from the API server.
    pub(crate) fn path_of(self, object: &Value) -> anyhow::Result<String> {
        self.object_path(object.namespace(), object.name())
    }

    /// The kind and name of an object, such as `Job nlp/train`.
    pub(crate) fn title(self, object: &Value) -> String {
        format!("{} {}", self.kind, format!("{}/{}", object.namespace(), object.name()).trim_start_matches('/'))
    }

    /// Sets the object's `apiVersion` and `kind`, which lists of built-in kinds leave out.
    pub(crate) fn set_type(self, item: &mut Value) {
        if let Some(item) = item.as_object_mut() {
            item.extend([("apiVersion".into(), self.api_version.into()), ("kind".into(), self.kind.into())]);
        }
    }
}

/// A kind or a plural with its API group, such as `jobs.batch`, or `pods` for the core group.
pub(crate) fn qualified(word: &str, api_version: &str) -> String {
    format!("{}.{}", word.to_lowercase(), group_of(api_version)).trim_end_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use super::POD;

    #[test]
    fn a_name_stays_one_segment_of_the_path() {
        assert_eq!(POD.object_path("nlp", "a.b-c?x=1").unwrap(), "/api/v1/namespaces/nlp/pods/a.b-c%3Fx%3D1");
        assert!(["", "..", "a/b"].iter().all(|name| POD.object_path("nlp", name).is_err()));
    }
}
