//! What an installation on OpenShift has besides.

use berth_api::config::LEASE_NAME;
use berth_api::json::put_annotation;
use berth_api::resources::GROUP;
use berth_model::jobs::JOB_KINDS;
use serde_json::{Value, json};

use super::rbac::{RBAC_VERSION, READ, binding, named, rule};
use super::webhooks::{VALIDATING_CONFIGURATION, add_condition, outside_system, webhook};
use super::{CONFIG_MAP, object};
use crate::openshift::children::{self, PARENT_KINDS};
use crate::openshift::enforcement::{self, ENFORCED};
use crate::openshift::{
    DATA_SCIENCE_CLUSTER, HARDWARE_PROFILE, INITIALIZATION, KUEUE, LEGACY_LABEL, MANAGED_LABEL, definition,
};

const ROLE: &str = "kueue-openshift-role";

/// Adapts the objects of an ordinary installation, and adds to them.
pub(super) fn adapt(objects: &mut Vec<Value>, namespace: &str) {
    for object in &mut *objects {
        let name = object["metadata"]["name"].clone();
        if object["kind"] == "Deployment" {
            let template = &mut object["spec"]["template"];
            put_annotation(template, "", "openshift.io/required-scc", "restricted-v2");
            template["spec"]["priorityClassName"] = "system-cluster-critical".into();
            let arguments = template["spec"]["containers"][0]["args"].as_array_mut();
            arguments.into_iter().for_each(|arguments| arguments.push("--openshift".into()));
        } else if let Some(webhooks) = object.get_mut("webhooks").and_then(Value::as_array_mut) {
            // Those for jobs have a selector. Kueue's own resources are checked everywhere, as their CRDs rely on.
            for selector in webhooks.iter_mut().filter_map(|webhook| webhook.get_mut("namespaceSelector")) {
                selector["matchLabels"] = json!({MANAGED_LABEL: "true"});
            }
            // First, so that the webhook of a job's kind sees the label that is given here.
            webhooks.splice(..0, own_webhooks(&name, namespace));
        }
    }
    let role = object(RBAC_VERSION, "ClusterRole", None, ROLE, json!({"rules": rules()}));
    let binding = binding(None, &format!("{ROLE}binding"), ("ClusterRole", ROLE), namespace);
    objects.splice(1..1, [definition(), role, binding]);
}

fn rules() -> Vec<Value> {
    let mut rules = vec![
        rule(KUEUE.group, &[KUEUE.plural], &["create", "get", "list", "patch", "watch"]),
        rule(KUEUE.group, &["kueues/status"], &["patch"]),
        rule(DATA_SCIENCE_CLUSTER.group, &[DATA_SCIENCE_CLUSTER.plural], READ),
        rule(INITIALIZATION.group, &[INITIALIZATION.plural], &["list"]),
        rule(GROUP, &["clusterqueues", "localqueues", "resourceflavors"], &["create"]),
        // A pod whose gate is lifted is admitted again, by the constraints of its service account and of whoever lifts
        // the gate. A pod that a user made may need a constraint that only that user has. Berth cannot create pods.
        rule("security.openshift.io", &["securitycontextconstraints"], &["use"]),
        // For the legacy label.
        rule("", &["namespaces"], &["patch"]),
        // Those of an embedded Kueue.
        named(rule("", &["configmaps"], &["get"]), [CONFIG_MAP]),
        named(rule("coordination.k8s.io", &["leases"], READ), [LEASE_NAME]),
    ];
    rules.extend(PARENT_KINDS.iter().chain([&HARDWARE_PROFILE]).map(|kind| rule(kind.group, &[kind.plural], &["get"])));
    rules
}

fn own_webhooks(configuration: &Value, namespace: &str) -> Vec<Value> {
    let matching = |group: &str, plural: &str| json!({"apiGroups": [group], "apiVersions": ["*"], "resources": [plural], "operations": ["CREATE", "UPDATE"]});
    // A selector has no "or", so each label has a webhook.
    let for_both_labels = |name: &str, path: &str, rules: Value| {
        let unlabelled = json!({"key": MANAGED_LABEL, "operator": "DoesNotExist"});
        [(MANAGED_LABEL, "openshift", None), (LEGACY_LABEL, "legacy", Some(unlabelled))].map(|(label, suffix, also)| {
            let mut own = webhook(&format!("{name}.{suffix}.berth.dev"), path, rules.clone(), namespace);
            let expressions = Value::from_iter([outside_system(namespace)].into_iter().chain(also));
            own["namespaceSelector"] = json!({"matchLabels": {label: "true"}, "matchExpressions": expressions});
            // A finalizer can then be removed while Berth is down.
            add_condition(
                &mut own,
                json!({"name": "not-deleted", "expression": "!has(object.metadata.deletionTimestamp)"}),
            );
            own
        })
    };
    let enforced = Value::from_iter(ENFORCED.iter().map(|kind| matching(kind.group, kind.plural)));
    if configuration == VALIDATING_CONFIGURATION {
        return for_both_labels("vqueue", enforcement::VALIDATE_PATH, enforced).into();
    }
    let sets = JOB_KINDS.iter().filter(|kind| kind.gates_its_pods());
    let sets = Value::from_iter(sets.map(|kind| matching(kind.group, kind.plural)));
    let wholes = Value::from_iter(PARENT_KINDS.map(|kind| kind.name));
    let is_part = format!(
        "has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(owner, owner.kind in {wholes})"
    );
    let of_parts = for_both_labels("mpart", children::MUTATE_PATH, sets).map(|mut own| {
        add_condition(&mut own, json!({"name": "is-part", "expression": is_part}));
        own
    });
    [for_both_labels("mqueue", enforcement::MUTATE_PATH, enforced), of_parts].concat()
}
