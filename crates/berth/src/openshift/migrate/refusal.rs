//! The admission policy that refuses new jobs while no controller's webhook would hold them.

use std::collections::BTreeSet;

use berth_api::config::Settings;
use berth_api::jobs::{JOB_KINDS, JobKind};
use berth_api::keys::{QUEUE, SUSPENDING_PARENT};
use berth_api::openshift::MANAGED_LABEL;
use berth_api::openshift::enforcement::ENFORCED;
use http::Request;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};

use crate::change::{Change, Verb};
use crate::noun::{Noun, global};
use crate::session::{Quiet, Session};

const NAME: &str = "berth-migration";
const API_VERSION: &str = "admissionregistration.k8s.io/v1";
const POLICY: Noun = global(API_VERSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies");
const BINDING: Noun = global(API_VERSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings");
const MESSAGE: &str = "the cluster is moving to a new queue controller, and this would start without waiting in its \
                       queue; submit it again once an administrator has completed berth openshift migrate";

fn kinds(is_wanted: impl Fn(&JobKind) -> bool) -> Value {
    JOB_KINDS.iter().filter(|kind| is_wanted(kind)).map(|kind| kind.kind).collect()
}

/// `with_default_queue` has the namespaces in which a job without a label falls to a queue.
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
        // The quota of such a job covers its pods and its child Jobs.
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
        "matchConstraints": {"namespaceSelector": {"matchLabels": {MANAGED_LABEL: "true"}}, "resourceRules": rules},
        "variables": variables.map(|(name, expression)| json!({"name": name, "expression": expression})),
        "validations": [{"expression": is_allowed, "message": MESSAGE, "reason": "Forbidden"}],
    })
}

/// The changes that put the policy in force, unless an earlier run has made them.
pub(super) fn impose(
    session: &Session,
    settings: &Settings,
    with_default_queue: &BTreeSet<String>,
) -> anyhow::Result<Vec<Change>> {
    let binding = json!({"policyName": NAME, "validationActions": ["Deny"]});
    let objects = [
        (POLICY, policy(settings, with_default_queue), "to refuse new jobs"),
        (BINDING, binding, "to put it in force"),
    ];
    let mut changes = Vec::new();
    for (noun, spec, purpose) in objects {
        let path = noun.one("", NAME)?;
        if session.find::<Value>(&path)?.is_none_or(|stored| stored["spec"]["variables"] != spec["variables"]) {
            let object =
                json!({"apiVersion": API_VERSION, "kind": noun.kind, "metadata": {"name": NAME}, "spec": spec});
            changes.push(Change::new(format!("Apply {} {NAME}, {purpose}", noun.kind), Verb::Apply, path, object));
        }
    }
    Ok(changes)
}

/// The changes that remove the policy.
pub(super) fn deletions() -> anyhow::Result<Vec<Change>> {
    let delete = |noun: Noun| {
        let title = format!("Delete {} {NAME}, to accept new jobs again", noun.kind);
        Ok(Change::delete(title, noun.one("", NAME)?))
    };
    [BINDING, POLICY].into_iter().map(delete).collect()
}

/// The same, or none if there is no such policy.
pub(crate) fn lift(session: &Session) -> anyhow::Result<Vec<Change>> {
    if exists(session)? { deletions() } else { Ok(Vec::new()) }
}

/// It is made before its binding, and deleted after it.
pub(crate) fn exists(session: &Session) -> anyhow::Result<bool> {
    Ok(!session.list_if_served(&POLICY.all(None), &[("fieldSelector", &format!("metadata.name={NAME}"))])?.is_empty())
}

/// The API server takes a moment to load a policy. A trial Job that is refused for any reason could not start either.
pub(super) fn delay(session: &Session, namespace: &str) -> Option<String> {
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "probe", "image": "probe"}]}});
    let job = json!({"metadata": {"generateName": format!("{NAME}-"), "labels": {QUEUE: "probe"}}, "spec": {"template": pod}});
    let request = Request::post(format!("/apis/batch/v1/namespaces/{namespace}/jobs?dryRun=All"));
    let request = request.header(CONTENT_TYPE, "application/json").extension(Quiet);
    let is_accepted = session.call::<Value>(request, job.to_string().into_bytes()).is_ok();
    is_accepted.then(|| format!("{} {NAME} does not refuse a trial Job in namespace {namespace}", POLICY.kind))
}
