//! The discovery documents of the aggregated APIs, which the API server and kubectl fetch before anything else.

use berth_api::aggregated::{GROUP, PLANS, REPORTS, VERSION, VISIBILITY_GROUP, VISIBILITY_VERSIONS};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    APIGroup, APIGroupList, APIResource, APIResourceList, GroupVersionForDiscovery,
};
use serde_json::{Value, json};

use super::visibility::{KIND, PENDING};

const GROUPS: [(&str, &[&str]); 2] = [(VISIBILITY_GROUP, &VISIBILITY_VERSIONS), (GROUP, &[VERSION])];

pub(super) fn document(path: &str) -> Option<Value> {
    let versions = |group: &str| GROUPS.iter().find(|(name, _)| *name == group).map(|(_, versions)| *versions);
    Some(match Vec::from_iter(path.trim_matches('/').split('/'))[..] {
        ["apis"] => json!(APIGroupList { groups: GROUPS.map(group).into() }),
        ["apis", name] => json!(group((name, versions(name)?))),
        ["apis", name, version] if versions(name)?.contains(&version) => {
            json!(APIResourceList { group_version: format!("{name}/{version}"), resources: resources(name) })
        }
        // The API server asks for the OpenAPI documents, and logs errors for as long as they are missing.
        ["openapi", "v2"] => {
            json!({"swagger": "2.0", "info": {"title": "Berth", "version": env!("CARGO_PKG_VERSION")}, "paths": {}})
        }
        ["openapi", "v3"] => json!({"paths": {}}),
        _ => return None,
    })
}

fn group((name, versions): (&str, &[&str])) -> APIGroup {
    let entry = |&version: &&str| GroupVersionForDiscovery {
        group_version: format!("{name}/{version}"),
        version: version.into(),
    };
    let versions = Vec::from_iter(versions.iter().map(entry));
    APIGroup { name: name.into(), preferred_version: versions.first().cloned(), versions, ..APIGroup::default() }
}

/// No resource has the verbs `list` or `delete`, so the garbage collector ignores them all.
fn resources(group: &str) -> Vec<APIResource> {
    let resource = |name: &str, singular: &str, kind: &str, namespaced, verb: Option<&str>| APIResource {
        name: name.into(),
        singular_name: singular.into(),
        kind: kind.into(),
        namespaced,
        verbs: Vec::from_iter(verb.map(String::from)),
        ..APIResource::default()
    };
    if group == GROUP {
        return vec![
            resource(REPORTS, "report", "Report", true, Some("get")),
            resource(PLANS, "plan", "Plan", true, Some("create")),
        ];
    }
    let with_subresource = |(queue, namespaced): (&str, bool)| {
        [
            resource(&format!("{queue}s"), queue, KIND, namespaced, None),
            resource(&format!("{queue}s/{PENDING}"), "", KIND, namespaced, Some("get")),
        ]
    };
    [("clusterqueue", false), ("localqueue", true)].into_iter().flat_map(with_subresource).collect()
}
