//! A ValidatingAdmissionPolicy that rejects new jobs during a migration, while no webhook is there to suspend them.

use std::collections::BTreeSet;

use berth_api::config::Settings;
use berth_api::keys::OPENSHIFT_MANAGED_LABEL;
use berth_api::keys::{QUEUE, SUSPENDING_PARENT};
use berth_install::openshift::enforcement::ENFORCED;
use berth_model::jobs::{JOB_KINDS, JobKind};
use serde_json::{Value, json};

use crate::cluster::change::Change;
use crate::cluster::client::ApiClient;
use crate::cluster::mutation::Mutation;
use crate::cluster::probe;
use crate::cluster::resource::{ApiResource, cluster_scoped};

const NAME: &str = "berth-migration";
const API_VERSION: &str = "admissionregistration.k8s.io/v1";
const POLICY: ApiResource = cluster_scoped(API_VERSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies");
const BINDING: ApiResource =
    cluster_scoped(API_VERSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings");
const MESSAGE: &str = "the cluster is moving to a new queue controller, and this would start without waiting in its \
                       queue; submit it again once an administrator has completed berth openshift migrate";

fn kinds(is_wanted: impl Fn(&JobKind) -> bool) -> Value {
    JOB_KINDS.iter().filter(|kind| is_wanted(kind)).map(|kind| kind.kind).collect()
}

/// `with_default_queue` has the namespaces in which a job without a queue label goes to a default LocalQueue.
fn policy(settings: &Settings, with_default_queue: &BTreeSet<String>) -> Value {
    let resources = JOB_KINDS.iter().map(|kind| (kind.group, kind.plural));
    let resources = BTreeSet::from_iter(resources.chain(ENFORCED.map(|kind| (kind.group, kind.plural))));
    let rules = Value::from_iter(resources.into_iter().map(|(group, plural)| {
        json!({"apiGroups": [group], "apiVersions": ["*"], "resources": [plural], "operations": ["CREATE"]})
    }));
    let has_controller_in = |kinds: &str| {
        let is_one = format!("has(owner.controller) && owner.controller && owner.kind in {kinds}");
        format!("has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(owner, {is_one})")
    };
    let has = |part: &str, key: &str| format!("(has(object.metadata.{part}) && '{key}' in object.metadata.{part})");
    let in_queued_namespace = match settings.manage_jobs_without_queue_name {
        true => "true".to_owned(),
        false => format!("request.namespace in {}", json!(with_default_queue)),
    };
    let (enforced, enabled) = (json!(ENFORCED.map(|kind| kind.name)), kinds(|kind| kind.is_enabled(settings)));
    let variables = [
        // A job with a suspend field has quota that covers its pods and its child Jobs.
        ("isPartOfJob", has_controller_in(&kinds(|kind| kind.is_suspendable()).to_string())),
        ("isChild", has_controller_in(&format!("{} + ['ReplicaSet']", kinds(|_| true)))),
        ("namesQueue", format!("{} || {}", has("labels", QUEUE), has("annotations", SUSPENDING_PARENT))),
        (
            "fallsToQueue",
            format!("request.kind.kind in {enforced} || (request.kind.kind in {enabled} && {in_queued_namespace})"),
        ),
    ];
    let is_allowed = "variables.namesQueue ? variables.isPartOfJob : variables.isChild || !variables.fallsToQueue";
    json!({
        "failurePolicy": "Fail",
        "matchConstraints": {"namespaceSelector": {"matchLabels": {OPENSHIFT_MANAGED_LABEL: "true"}}, "resourceRules": rules},
        "variables": variables.map(|(name, expression)| json!({"name": name, "expression": expression})),
        "validations": [{"expression": is_allowed, "message": MESSAGE, "reason": "Forbidden"}],
    })
}

/// The changes that create the policy and its binding, except those that an earlier run has made.
pub(super) fn creation(
    client: &ApiClient,
    settings: &Settings,
    with_default_queue: &BTreeSet<String>,
) -> anyhow::Result<Vec<Change>> {
    let binding = json!({"policyName": NAME, "validationActions": ["Deny"]});
    let objects = [
        (POLICY, policy(settings, with_default_queue), "to refuse new jobs"),
        (BINDING, binding, "to enforce that policy"),
    ];
    let mut changes = Vec::new();
    for (resource, spec, purpose) in objects {
        let path = resource.object_path("", NAME)?;
        if client.find::<Value>(&path)?.is_none_or(|stored| stored["spec"]["variables"] != spec["variables"]) {
            let object =
                json!({"apiVersion": API_VERSION, "kind": resource.kind, "metadata": {"name": NAME}, "spec": spec});
            changes.push(Change::new(
                format!("Apply {} {NAME}, {purpose}", resource.kind),
                path,
                Mutation::Apply(object),
            ));
        }
    }
    Ok(changes)
}

/// The changes that remove the policy.
pub(super) fn deletions() -> anyhow::Result<Vec<Change>> {
    let delete = |resource: ApiResource| {
        let title = format!("Delete {} {NAME}, to accept new jobs again", resource.kind);
        Ok(Change::delete(title, resource.object_path("", NAME)?))
    };
    [BINDING, POLICY].into_iter().map(delete).collect()
}

/// The changes that remove the policy, or none if it does not exist.
pub(crate) fn removal_if_present(client: &ApiClient) -> anyhow::Result<Vec<Change>> {
    if exists(client)? { deletions() } else { Ok(Vec::new()) }
}

/// Only the policy is checked, since it is created before its binding and deleted after it.
pub(crate) fn exists(client: &ApiClient) -> anyhow::Result<bool> {
    Ok(!client
        .list_if_served(&POLICY.collection_path(None), &[("fieldSelector", &format!("metadata.name={NAME}"))])?
        .is_empty())
}

/// Returns a message while the policy is not in force yet: the API server takes a moment to load it. Any rejection of
/// the dry-run Job counts, since such a Job could not start either.
pub(super) fn not_yet_in_force(client: &ApiClient, namespace: &str) -> Option<String> {
    let is_accepted = probe::job(client, namespace, &format!("{NAME}-")).is_ok();
    is_accepted.then(|| format!("{} {NAME} does not refuse a trial Job in namespace {namespace}", POLICY.kind))
}
