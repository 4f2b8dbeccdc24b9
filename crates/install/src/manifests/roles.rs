//! Roles for people: an editor and a viewer of each resource, gathered into the two batch roles.

use berth_api::resources::GROUP;
use berth_model::jobs::JOB_KINDS;
use serde_json::{Value, json};

use super::rbac::{RBAC_VERSION, READ, rule};
use super::{object, with_label};

const EDIT: &[&str] = &["create", "delete", "get", "list", "patch", "update", "watch"];

/// The labels by which a role joins another.
pub(super) const BATCH_ADMIN: &str = "rbac.kueue.x-k8s.io/batch-admin";
const BATCH_USER: &str = "rbac.kueue.x-k8s.io/batch-user";
pub(super) const KUBERNETES_ADMIN: &str = "rbac.authorization.k8s.io/aggregate-to-admin";
pub(super) const KUBERNETES_EDIT: &str = "rbac.authorization.k8s.io/aggregate-to-edit";
pub(super) const KUBERNETES_VIEW: &str = "rbac.authorization.k8s.io/aggregate-to-view";

const ADMINS: &[&str] = &[BATCH_ADMIN, KUBERNETES_ADMIN];
pub(super) const EVERYONE: &[&str] = &[BATCH_ADMIN, BATCH_USER, KUBERNETES_ADMIN, KUBERNETES_EDIT, KUBERNETES_VIEW];

struct Subject {
    group: &'static str,
    kind: &'static str,
    resource: &'static str,
    /// Whether the roles may read the `status` subresource.
    status: bool,
    editors: &'static [&'static str],
    viewers: &'static [&'static str],
}

pub(super) fn objects() -> Vec<Value> {
    let own = [
        ("ClusterQueue", "clusterqueues", true, ADMINS),
        ("Cohort", "cohorts", false, ADMINS),
        ("LocalQueue", "localqueues", true, EVERYONE),
        ("ResourceFlavor", "resourceflavors", false, ADMINS),
        ("Topology", "topologies", false, ADMINS),
        ("Workload", "workloads", true, EVERYONE),
    ]
    .map(|(kind, resource, status, viewers)| Subject {
        group: GROUP,
        kind,
        resource,
        status,
        editors: &[BATCH_ADMIN],
        viewers,
    });
    // As in Kueue, the batch roles give no rights to Pods, Deployments or StatefulSets.
    let jobs = JOB_KINDS.iter().filter(|job| !["", "apps"].contains(&job.group)).map(|job| Subject {
        group: job.group,
        kind: job.kind,
        resource: job.plural,
        status: true,
        editors: &[BATCH_ADMIN, BATCH_USER],
        viewers: EVERYONE,
    });
    let mut roles =
        vec![aggregate("kueue-batch-admin-role", BATCH_ADMIN), aggregate("kueue-batch-user-role", BATCH_USER)];
    for subject in own.into_iter().chain(jobs) {
        roles.push(role(&subject, "editor", EDIT, subject.editors));
        roles.push(role(&subject, "viewer", READ, subject.viewers));
    }
    roles
}

fn aggregate(name: &str, label: &str) -> Value {
    let body = json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {label: "true"}}]}});
    object(RBAC_VERSION, "ClusterRole", None, name, body)
}

fn role(subject: &Subject, title: &str, verbs: &[&str], joins: &[&str]) -> Value {
    let mut rules = vec![rule(subject.group, &[subject.resource], verbs)];
    if subject.status {
        rules.push(rule(subject.group, &[&format!("{}/status", subject.resource)], &["get"]));
    }
    titled(&format!("{}-{title}", subject.kind.to_ascii_lowercase()), rules, joins)
}

pub(super) fn titled(title: &str, rules: Vec<Value>, joins: &[&str]) -> Value {
    let role = object(RBAC_VERSION, "ClusterRole", None, &format!("kueue-{title}-role"), json!({"rules": rules}));
    let role = with_label(role, "rbac.kueue.x-k8s.io/role", title);
    joins.iter().fold(role, |role, label| with_label(role, label, "true"))
}
