//! What an installation on OpenShift adds and changes.

use berth_api::config::LEASE_NAME;
use berth_api::json::put_annotation;
use berth_api::keys::OPENSHIFT_MANAGED_LABEL;
use berth_api::resources::GROUP;
use berth_model::jobs::JOB_KINDS;
use serde_json::{Value, json};

use super::rbac::{RBAC_VERSION, READ, binding, named, rule};
use super::webhooks::{VALIDATING_CONFIGURATION, add_condition, outside_system, webhook};
use super::{CONFIG_MAP, object};
use crate::openshift::children::{self, PARENT_KINDS};
use crate::openshift::enforcement::{self, ENFORCED};
use crate::openshift::{DATA_SCIENCE_CLUSTER, HARDWARE_PROFILE, INITIALIZATION, KUEUE, LEGACY_LABEL, definition};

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
            // Only the webhooks for jobs have a namespace selector. Kueue's resources are validated in every namespace,
            // because their CRDs rely on the webhook.
            for selector in webhooks.iter_mut().filter_map(|webhook| webhook.get_mut("namespaceSelector")) {
                selector["matchLabels"] = json!({OPENSHIFT_MANAGED_LABEL: "true"});
            }
            // These go first, so that the webhook of a job's kind sees the queue label that they add.
            webhooks.splice(..0, openshift_webhooks(&name, namespace));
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
        // When a pod's gate is removed, OpenShift checks the pod again, against the SecurityContextConstraints of its
        // service account and of the client that removes the gate. A pod that a user created may need a constraint that
        // only that user has. Berth cannot create pods.
        rule("security.openshift.io", &["securitycontextconstraints"], &["use"]),
        // To keep the managed label and the legacy label of a namespace in step.
        rule("", &["namespaces"], &["patch"]),
        // The Configuration and the Lease of an embedded Kueue.
        named(rule("", &["configmaps"], &["get"]), [CONFIG_MAP]),
        named(rule("coordination.k8s.io", &["leases"], READ), [LEASE_NAME]),
    ];
    rules.extend(PARENT_KINDS.iter().chain([&HARDWARE_PROFILE]).map(|kind| rule(kind.group, &[kind.plural], &["get"])));
    rules
}

fn openshift_webhooks(configuration: &Value, namespace: &str) -> Vec<Value> {
    let matching = |group: &str, plural: &str| json!({"apiGroups": [group], "apiVersions": ["*"], "resources": [plural], "operations": ["CREATE", "UPDATE"]});
    // A label selector cannot express "or", so each label gets its own webhook.
    let for_both_labels = |name: &str, path: &str, rules: Value| {
        let unlabelled = json!({"key": OPENSHIFT_MANAGED_LABEL, "operator": "DoesNotExist"});
        [(OPENSHIFT_MANAGED_LABEL, "openshift", None), (LEGACY_LABEL, "legacy", Some(unlabelled))].map(
            |(label, suffix, also)| {
                let mut hook = webhook(&format!("{name}.{suffix}.berth.dev"), path, rules.clone(), namespace);
                let expressions = Value::from_iter([outside_system(namespace)].into_iter().chain(also));
                hook["namespaceSelector"] = json!({"matchLabels": {label: "true"}, "matchExpressions": expressions});
                // A finalizer can then be removed while Berth is down.
                add_condition(
                    &mut hook,
                    json!({"name": "not-deleted", "expression": "!has(object.metadata.deletionTimestamp)"}),
                );
                hook
            },
        )
    };
    let enforced = Value::from_iter(ENFORCED.iter().map(|kind| matching(kind.group, kind.plural)));
    if configuration == VALIDATING_CONFIGURATION {
        return for_both_labels("vqueue", enforcement::VALIDATE_PATH, enforced).into();
    }
    let pod_parents = JOB_KINDS.iter().filter(|kind| kind.gates_its_pods());
    let pod_parents = Value::from_iter(pod_parents.map(|kind| matching(kind.group, kind.plural)));
    let parent_kinds = Value::from_iter(PARENT_KINDS.map(|kind| kind.name));
    let is_child = format!(
        "has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(owner, owner.kind in {parent_kinds})"
    );
    let for_children = for_both_labels("mpart", children::MUTATE_PATH, pod_parents).map(|mut hook| {
        add_condition(&mut hook, json!({"name": "is-part", "expression": is_child}));
        hook
    });
    [for_both_labels("mqueue", enforcement::MUTATE_PATH, enforced), for_children].concat()
}
