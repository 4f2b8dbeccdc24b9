//! The controller's service account, and the least permissions that it needs.

use berth_api::config::CertManagement;
use berth_api::resources::{GROUP, RESOURCES, Reservation, Resource};
use berth_model::jobs::{JOB_KINDS, RUNTIME_GROUP, RUNTIME_KINDS};
use serde_json::{Value, json};

use super::{CONTROLLER, MUTATING_CONFIGURATION, VALIDATING_CONFIGURATION, object};

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
pub(super) const RBAC_VERSION: &str = "rbac.authorization.k8s.io/v1";
pub(super) const READ: &[&str] = &["get", "list", "watch"];

pub(super) fn objects(namespace: &str) -> Vec<Value> {
    // The rule does not name the Lease, because the Configuration may rename it.
    let leader_election = vec![
        rule("coordination.k8s.io", &["leases"], &["create", "get", "list", "update", "watch"]),
        // The record of usage and the history are stored in ConfigMaps.
        rule("", &["configmaps"], &["create", "delete", "list", "update", "watch"]),
    ];
    let secret = vec![
        // MultiKueueClusters name Secrets, and Berth watches each by its name.
        rule("", &["secrets"], &["create", "get", "list", "watch"]),
        rule("multicluster.x-k8s.io", &["clusterprofiles"], READ),
        update_rule("", "secrets", &[CertManagement::default().secret_name]),
    ];
    let reviews = vec![
        rule("authentication.k8s.io", &["tokenreviews"], &["create"]),
        rule("authorization.k8s.io", &["subjectaccessreviews"], &["create"]),
    ];
    let roles = [
        (None, "kueue-manager-role", cluster_rules()),
        (None, "kueue-metrics-auth-role", reviews),
        (Some(namespace), "kueue-leader-election-role", leader_election),
        (Some(namespace), "kueue-manager-secrets-role", secret),
    ];
    let mut objects = vec![object("v1", "ServiceAccount", Some(namespace), CONTROLLER, json!({}))];
    for (scope, name, rules) in roles {
        let kind = if scope.is_some() { "Role" } else { "ClusterRole" };
        objects.push(object(RBAC_VERSION, kind, scope, name, json!({"rules": rules})));
        objects.push(binding(scope, &format!("{name}binding"), (kind, name), namespace));
    }
    objects
}

/// Binds a role to the controller's service account in `namespace`. `scope` is the namespace of a RoleBinding, or None
/// for a ClusterRoleBinding.
pub(super) fn binding(scope: Option<&str>, name: &str, role: (&str, &str), namespace: &str) -> Value {
    binding_for(CONTROLLER, scope, name, role, namespace)
}

pub(super) fn binding_for(
    account: &str,
    scope: Option<&str>,
    name: &str,
    (kind, role): (&str, &str),
    namespace: &str,
) -> Value {
    let body = json!({
        "roleRef": {"apiGroup": RBAC_GROUP, "kind": kind, "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
    });
    object(RBAC_VERSION, &format!("{kind}Binding"), scope, name, body)
}

pub(super) fn cluster_rules() -> Vec<Value> {
    let statuses = [
        "admissionchecks/status",
        "clusterqueues/status",
        "cohorts/status",
        "localqueues/status",
        "multikueueclusters/status",
    ];
    let definitions = RESOURCES.map(|resource| format!("{}.{GROUP}", resource.plural));
    let webhooks = "admissionregistration.k8s.io";
    let mut rules = vec![
        rule("", &["limitranges", "namespaces", "nodes", "persistentvolumes", "resourcequotas"], READ),
        // To follow owner references from a pod to its Deployment.
        rule("apps", &["replicasets"], &["get"]),
        rule(RUNTIME_GROUP, &RUNTIME_KINDS.map(|(_, plural)| plural), READ),
        // To notice when an operator is installed.
        rule("apiextensions.k8s.io", &["customresourcedefinitions"], &["list", "watch"]),
        // Where OwnerReferencesPermissionEnforcement is on, as on OpenShift, changing an object's owner references
        // takes the permission to delete the object.
        rule("", &["podtemplates"], &["create", "delete", "update"]),
        rule("autoscaling.x-k8s.io", &["provisioningrequests"], &["create", "delete", "get", "list", "watch"]),
        rule("resource.k8s.io", &["deviceclasses", "resourceclaims", "resourceclaimtemplates", "resourceslices"], READ),
        rule("node.k8s.io", &["runtimeclasses"], READ),
        rule("scheduling.k8s.io", &["priorityclasses"], READ),
        rule("events.k8s.io", &["events"], &["create"]),
        rule(GROUP, &RESOURCES.map(|resource| resource.plural), READ),
        rule(GROUP, &["workloads"], &["create", "delete", "patch", "update"]),
        rule(GROUP, &["workloads/finalizers", "workloads/status"], &["patch", "update"]),
        // To add and remove their finalizers.
        rule(
            GROUP,
            &["admissionchecks", "clusterqueues", "multikueueclusters", "resourceflavors", "topologies"],
            &["update"],
        ),
        rule(GROUP, &statuses, &["update"]),
        rule(Reservation::GROUP, &[Reservation::PLURAL], READ),
        rule(Reservation::GROUP, &["reservations/status"], &["update"]),
        update_rule("apiextensions.k8s.io", "customresourcedefinitions", &definitions),
        update_rule(webhooks, "mutatingwebhookconfigurations", &[MUTATING_CONFIGURATION.into()]),
        update_rule(webhooks, "validatingwebhookconfigurations", &[VALIDATING_CONFIGURATION.into()]),
    ];
    for kind in JOB_KINDS {
        if kind.gates_its_pods() {
            rules.push(rule(kind.group, &[kind.plural], READ));
            continue;
        }
        rules.extend([
            // A pod is deleted to stop it, and a job when the retention of its deactivated Workload ends.
            rule(kind.group, &[kind.plural], &["delete", "get", "list", "patch", "watch"]),
            rule(kind.group, &[&format!("{}/finalizers", kind.plural)], &["update"]),
        ]);
        // A MultiKueue manager copies the status from the worker.
        if kind.needs_status_patches || kind.managed_by.is_some() {
            rules.push(rule(kind.group, &[&format!("{}/status", kind.plural)], &["patch"]));
        }
    }
    rules
}

pub(super) fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

/// Restricts a rule to objects of these names. A list or a watch then needs a field selector on `metadata.name`.
pub(super) fn named(mut rule: Value, names: impl Into<Value>) -> Value {
    rule["resourceNames"] = names.into();
    rule
}

fn update_rule(group: &str, resource: &str, names: &[String]) -> Value {
    named(rule(group, &[resource], &["get", "list", "update", "watch"]), names)
}
