//! The objects of a controller in shadow mode, which runs next to a live Kueue. They share no name and no label with
//! Kueue's objects, and grant read access only.

use berth_api::json::items;
use serde_json::{Value, json};

use super::controller::{CONFIG_FILE, CONFIG_MAP, container_security, pod_security, requests};
use super::rbac::{RBAC_VERSION, READ, binding_for, cluster_rules, rule};
use super::{Options, object};

const NAME: &str = "berth-shadow";

pub fn shadow(Options { namespace, image, .. }: &Options) -> Vec<Value> {
    let (scope, labels) = (Some(namespace.as_str()), json!({"app.kubernetes.io/name": NAME}));
    let container = json!({
        "name": "shadow",
        "image": image,
        "args": ["controller", "--shadow", format!("--config=/etc/kueue/config/{CONFIG_FILE}")],
        "resources": requests(),
        "securityContext": container_security(),
        "volumeMounts": [{"name": "config", "mountPath": "/etc/kueue/config", "readOnly": true}],
    });
    let deployment = json!({"spec": {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {
            "serviceAccountName": NAME,
            "securityContext": pod_security(),
            "containers": [container],
            "volumes": [{"name": "config", "configMap": {"name": CONFIG_MAP}}],
        }},
    }});
    let rules = Value::from_iter(cluster_rules().into_iter().filter_map(read_only_rule));
    let mut objects = vec![
        object("v1", "ServiceAccount", scope, NAME, json!({})),
        object(RBAC_VERSION, "ClusterRole", None, NAME, json!({"rules": rules})),
        binding_for(NAME, None, NAME, ("ClusterRole", NAME), namespace),
        object(RBAC_VERSION, "Role", scope, NAME, json!({"rules": [rule("", &["configmaps"], READ)]})),
        binding_for(NAME, scope, NAME, ("Role", NAME), namespace),
        object("apps/v1", "Deployment", scope, NAME, deployment),
    ];
    objects.iter_mut().for_each(|object| object["metadata"]["labels"] = labels.clone());
    objects
}

fn read_only_rule(mut rule: Value) -> Option<Value> {
    let is_watched = items(&rule["verbs"]).any(|verb| verb == "watch");
    rule["verbs"] = json!(["list", "watch"]);
    is_watched.then_some(rule)
}
