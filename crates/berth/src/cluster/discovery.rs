//! API discovery: the resources that the cluster serves.
//!
//! This reads kube's types for aggregated discovery, which takes two requests and works while an APIService is down.
//! `kube::Discovery` does not fit on top of them: it drops singular and short names, and the server's order of groups,
//! which decides what an ambiguous name such as `job` means.

use berth_api::paths::group_of;
use http::Request;
use http::header::ACCEPT;
use kube::core::discovery::v2::{ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscoveryList, APIResourceDiscovery};
use serde_json::Value;

use crate::cluster::client::ApiClient;
use crate::cluster::fields::JsonFields;
use crate::cluster::resource::ApiResource;

/// Every served resource with its `apiVersion`. The preferred groups and versions come first.
pub(crate) struct Discovery(Vec<(String, APIResourceDiscovery)>);

impl Discovery {
    pub(crate) fn read(client: &ApiClient) -> anyhow::Result<Self> {
        let mut resources = Vec::new();
        for root in ["/api", "/apis"] {
            let request = Request::get(root).header(ACCEPT, ACCEPT_AGGREGATED_DISCOVERY_V2);
            for group in client.call::<APIGroupDiscoveryList>(request, Vec::new())?.items {
                let prefix = group.metadata.and_then(|metadata| metadata.name).map(|name| name + "/");
                for version in group.versions {
                    let api_version = prefix.clone().unwrap_or_default() + &version.version.unwrap_or_default();
                    resources.extend(version.resources.into_iter().map(|served| (api_version.clone(), served)));
                }
            }
        }
        Ok(Self(resources))
    }

    fn resources(&self) -> impl Iterator<Item = ApiResource<'_>> {
        self.0.iter().map(api_resource)
    }

    /// The resource of an owner reference, in any version, since the reference's version may no longer be served.
    pub(crate) fn of_owner(&self, owner: &Value) -> Option<ApiResource<'_>> {
        let group = group_of(owner.text_at("/apiVersion"));
        self.resources().find(|resource| group_of(resource.api_version) == group && owner["kind"] == resource.kind)
    }

    pub(crate) fn of_manifest(&self, object: &Value) -> Option<ApiResource<'_>> {
        self.resources()
            .find(|resource| object["apiVersion"] == resource.api_version && object["kind"] == resource.kind)
    }

    /// Looks up `TYPE[.VERSION][.GROUP]` as kubectl does. `TYPE` is a plural, a singular or a short name.
    pub(crate) fn by_name(&self, text: &str) -> Option<ApiResource<'_>> {
        let (wanted, suffix) = text.split_once('.').unwrap_or((text, ""));
        let found = self.0.iter().find(|(api_version, served)| {
            let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
            let mut names = served.resource.iter().chain(&served.singular_resource).chain(&served.short_names);
            names.any(|name| name == wanted) && ["", group, &format!("{version}.{group}")].contains(&suffix)
        });
        found.map(api_resource)
    }
}

fn api_resource((api_version, served): &(String, APIResourceDiscovery)) -> ApiResource<'_> {
    ApiResource {
        api_version,
        kind: served.response_kind.as_ref().and_then(|response| response.kind.as_deref()).unwrap_or_default(),
        plural: served.resource.as_deref().unwrap_or_default(),
        is_namespaced: served.scope.as_deref() == Some("Namespaced"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_resource_is_found_by_any_of_its_names_and_the_group_resolves_ambiguity() {
        let jobs = json!({"resource": "jobs", "singularResource": "job", "shortNames": ["j"]});
        let served = |api_version: &str| (api_version.to_owned(), serde_json::from_value(jobs.clone()).unwrap());
        let discovery = super::Discovery(vec![served("batch/v1"), served("batch.volcano.sh/v2")]);
        let found = ["job", "j.v1.batch", "jobs.batch.volcano.sh", "job.apps", ""]
            .map(|text| discovery.by_name(text).map(|resource| resource.api_version));
        assert_eq!(found, [Some("batch/v1"), Some("batch/v1"), Some("batch.volcano.sh/v2"), None, None]);
    }
}
