//! Roles for users: an editor and a viewer role for each resource, aggregated into the two batch roles.

use berth_api::resources::{GROUP, Reservation, Resource};
use berth_model::jobs::JOB_KINDS;
use serde_json::{Value, json};

use super::rbac::{RBAC_VERSION, READ, rule};
use super::{object, with_label};

const EDIT: &[&str] = &["create", "delete", "get", "list", "patch", "update", "watch"];

/// The labels that aggregate a role into another.
pub(super) const BATCH_ADMIN: &str = "rbac.kueue.x-k8s.io/batch-admin";
const BATCH_USER: &str = "rbac.kueue.x-k8s.io/batch-user";
pub(super) const KUBERNETES_ADMIN: &str = "rbac.authorization.k8s.io/aggregate-to-admin";
pub(super) const KUBERNETES_EDIT: &str = "rbac.authorization.k8s.io/aggregate-to-edit";
pub(super) const KUBERNETES_VIEW: &str = "rbac.authorization.k8s.io/aggregate-to-view";

const ADMINS: &[&str] = &[BATCH_ADMIN, KUBERNETES_ADMIN];
pub(super) const EVERYONE: &[&str] = &[BATCH_ADMIN, BATCH_USER, KUBERNETES_ADMIN, KUBERNETES_EDIT, KUBERNETES_VIEW];

/// A resource, and the roles into which its editor role and its viewer role are aggregated.
struct RoleTarget {
    group: &'static str,
    kind: &'static str,
    resource: &'static str,
    /// Whether the roles may read the `status` subresource.
    status: bool,
    editors: &'static [&'static str],
    viewers: &'static [&'static str],
}

pub(super) fn objects() -> Vec<Value> {
    let kueue_kinds = [
        ("ClusterQueue", "clusterqueues", true, ADMINS),
        ("Cohort", "cohorts", false, ADMINS),
        ("LocalQueue", "localqueues", true, EVERYONE),
        ("ResourceFlavor", "resourceflavors", false, ADMINS),
        ("Topology", "topologies", false, ADMINS),
        ("Workload", "workloads", true, EVERYONE),
    ]
    .map(|(kind, resource, status, viewers)| RoleTarget {
        group: GROUP,
        kind,
        resource,
        status,
        editors: &[BATCH_ADMIN],
        viewers,
    });
    let reservations = RoleTarget {
        group: Reservation::GROUP,
        kind: Reservation::KIND,
        resource: Reservation::PLURAL,
        status: true,
        editors: &[BATCH_ADMIN],
        viewers: ADMINS,
    };
    // As in Kueue, the batch roles give no rights to Pods, Deployments or StatefulSets.
    let jobs = JOB_KINDS.iter().filter(|job| !["", "apps"].contains(&job.group)).map(|job| RoleTarget {
        group: job.group,
        kind: job.kind,
        resource: job.plural,
        status: true,
        editors: &[BATCH_ADMIN, BATCH_USER],
        viewers: EVERYONE,
    });
    let mut roles =
        vec![aggregate("kueue-batch-admin-role", BATCH_ADMIN), aggregate("kueue-batch-user-role", BATCH_USER)];
    for target in kueue_kinds.into_iter().chain([reservations]).chain(jobs) {
        roles.push(role(&target, "editor", EDIT, target.editors));
        roles.push(role(&target, "viewer", READ, target.viewers));
    }
    roles
}

fn aggregate(name: &str, label: &str) -> Value {
    let body = json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {label: "true"}}]}});
    object(RBAC_VERSION, "ClusterRole", None, name, body)
}

fn role(target: &RoleTarget, title: &str, verbs: &[&str], aggregate_into: &[&str]) -> Value {
    let mut rules = vec![rule(target.group, &[target.resource], verbs)];
    if target.status {
        rules.push(rule(target.group, &[&format!("{}/status", target.resource)], &["get"]));
    }
    user_role(&format!("{}-{title}", target.kind.to_ascii_lowercase()), rules, aggregate_into)
}

pub(super) fn user_role(title: &str, rules: Vec<Value>, aggregate_into: &[&str]) -> Value {
    let role = object(RBAC_VERSION, "ClusterRole", None, &format!("kueue-{title}-role"), json!({"rules": rules}));
    let role = with_label(role, "rbac.kueue.x-k8s.io/role", title);
    aggregate_into.iter().fold(role, |role, label| with_label(role, label, "true"))
}
