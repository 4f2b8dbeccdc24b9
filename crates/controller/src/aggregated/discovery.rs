//! What the API server and kubectl ask before they ask anything else.

use berth_api::aggregated::{GROUP, PLANS, REPORTS, VERSION, VISIBILITY_GROUP, VISIBILITY_VERSIONS};
use serde_json::{Value, json};

use super::visibility::{KIND, PENDING};

const GROUPS: [(&str, &[&str]); 2] = [(VISIBILITY_GROUP, &VISIBILITY_VERSIONS), (GROUP, &[VERSION])];

pub(super) fn document(path: &str) -> Option<Value> {
    let versions = |group: &str| GROUPS.iter().find(|(name, _)| *name == group).map(|(_, versions)| *versions);
    match Vec::from_iter(path.trim_matches('/').split('/'))[..] {
        ["apis"] => Some(json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": GROUPS.map(group)})),
        ["apis", name] => Some(group((name, versions(name)?))),
        ["apis", name, version] if versions(name)?.contains(&version) => Some(json!({
            "apiVersion": "v1", "kind": "APIResourceList", "groupVersion": format!("{name}/{version}"), "resources": resources(name),
        })),
        // The API server asks for these, and logs an error for ever if they are missing.
        ["openapi", "v2"] => Some(
            json!({"swagger": "2.0", "info": {"title": "Berth", "version": env!("CARGO_PKG_VERSION")}, "paths": {}}),
        ),
        ["openapi", "v3"] => Some(json!({"paths": {}})),
        _ => None,
    }
}

fn group((name, versions): (&str, &[&str])) -> Value {
    let versions =
        Vec::from_iter(versions.iter().map(|own| json!({"groupVersion": format!("{name}/{own}"), "version": own})));
    json!({"apiVersion": "v1", "kind": "APIGroup", "name": name, "preferredVersion": versions.first(), "versions": versions})
}

/// None can be listed or deleted, so the garbage collector leaves them alone.
fn resources(group: &str) -> Vec<Value> {
    let resource = |name: &str, singular: &str, kind: &str, is_namespaced: bool, verbs: &[&str]| json!({"name": name, "singularName": singular, "kind": kind, "namespaced": is_namespaced, "verbs": verbs});
    if group == GROUP {
        return vec![
            resource(REPORTS, "report", "Report", true, &["get"]),
            resource(PLANS, "plan", "Plan", true, &["create"]),
        ];
    }
    let both = |(queue, is_namespaced): (&str, bool)| {
        [
            resource(&format!("{queue}s"), queue, KIND, is_namespaced, &[]),
            resource(&format!("{queue}s/{PENDING}"), "", KIND, is_namespaced, &["get"]),
        ]
    };
    [("clusterqueue", false), ("localqueue", true)].into_iter().flat_map(both).collect()
}
