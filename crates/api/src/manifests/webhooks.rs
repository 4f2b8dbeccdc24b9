//! The webhook configurations, and the list of guarded namespaces inside them.
//!
//! While Berth is down, a job that would be queued must be refused, and any other let through. So each job kind
//! has three webhooks, of which a request meets one: for labelled jobs, for unlabelled jobs in guarded namespaces
//! (where those are queued too), and for the rest.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{CONTROLLER, object, with_label};
use crate::admission;
use crate::config::NAMESPACE_NAME;
use crate::crd::WEBHOOK_SERVICE;
use crate::jobs::{JOB_KINDS, JobKind};
use crate::keys::QUEUE as QUEUE_LABEL;
use crate::resources::{GROUP, VERSION};

pub const MUTATING_CONFIGURATION: &str = "kueue-mutating-webhook-configuration";
pub const VALIDATING_CONFIGURATION: &str = "kueue-validating-webhook-configuration";
/// `"true"` on the webhook configurations that these manifests made, and that the controller may reshape.
pub const MANAGED_WEBHOOKS_LABEL: &str = "berth.dev/managed-webhooks";

/// No namespace can have this name. It keeps the list from being empty, and marks which expression holds it.
const PLACEHOLDER: &str = "none.berth.dev";
const KUEUE_SUFFIX: &str = ".kb.io";
const GUARDED_SUFFIX: &str = ".guarded.berth.dev";
const UNGUARDED_SUFFIX: &str = ".unguarded.berth.dev";

/// The namespaces in which jobs without a queue label are queued.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Guarded {
    Only(BTreeSet<String>),
    /// This also covers namespaces that are made while Berth is down.
    AllBut(BTreeSet<String>),
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Mutate,
    Validate,
}

pub(super) fn configurations(namespace: &str) -> [Value; 2] {
    [
        (Stage::Mutate, "MutatingWebhookConfiguration", MUTATING_CONFIGURATION),
        (Stage::Validate, "ValidatingWebhookConfiguration", VALIDATING_CONFIGURATION),
    ]
    .map(|(stage, kind, name)| {
        let mut webhooks = own_webhooks(stage, namespace);
        webhooks.extend(JOB_KINDS.iter().flat_map(|kind| job_webhooks(stage, kind, namespace)));
        let configuration = object("admissionregistration.k8s.io/v1", kind, None, name, json!({"webhooks": webhooks}));
        with_label(configuration, MANAGED_WEBHOOKS_LABEL, "true")
    })
}

fn own_webhooks(stage: Stage, namespace: &str) -> Vec<Value> {
    let for_kind = |own: &admission::Webhook| {
        let path = if stage == Stage::Mutate { own.mutate_path? } else { own.validate_path };
        let status = format!("{}/status", own.plural);
        let sees_status = stage == Stage::Validate && own.validates_status;
        let resources = if sees_status { &[own.plural, &status][..] } else { &[own.plural] };
        let name = stage.name(&own.kind.to_ascii_lowercase(), KUEUE_SUFFIX);
        Some(webhook(&name, path, &stage.rule(GROUP, VERSION, resources), namespace))
    };
    admission::WEBHOOKS.iter().filter_map(for_kind).collect()
}

/// The labelled one is first, so that a job which is given its label here is not sent a second time.
fn job_webhooks(stage: Stage, job: &JobKind, namespace: &str) -> [Value; 3] {
    let verb = if stage == Stage::Mutate { "mutate" } else { "validate" };
    let kind = job.kind.to_ascii_lowercase();
    let path = job.webhook_path(verb);
    let rule = stage.rule(job.group, job.version, &[job.plural]);
    let by_label = |operator: &str| json!({"matchExpressions": [{"key": QUEUE_LABEL, "operator": operator}]});
    let outside_system = by_name("NotIn", ["kube-system", namespace]);

    let mut labelled = webhook(&stage.name(&kind, KUEUE_SUFFIX), &path, &rule, namespace);
    labelled["objectSelector"] = by_label("Exists");
    labelled["namespaceSelector"] = json!({"matchExpressions": [outside_system]});
    let unlabelled = |suffix: &str, operator: &str, failure_policy: &str| {
        let mut webhook = webhook(&stage.name(&kind, suffix), &path, &rule, namespace);
        webhook["objectSelector"] = by_label("DoesNotExist");
        webhook["namespaceSelector"] = json!({"matchExpressions": [outside_system, by_name(operator, [PLACEHOLDER])]});
        webhook["failurePolicy"] = failure_policy.into();
        if stage == Stage::Validate {
            webhook["matchConditions"] = json!([not_from_berth(namespace), never_labelled()]);
        }
        webhook
    };
    [labelled, unlabelled(GUARDED_SUFFIX, "In", "Fail"), unlabelled(UNGUARDED_SUFFIX, "NotIn", "Ignore")]
}

impl Stage {
    fn rule(self, group: &str, version: &str, resources: &[&str]) -> Value {
        let operations = if self == Self::Mutate { &["CREATE"][..] } else { &["CREATE", "UPDATE"] };
        json!({"apiGroups": [group], "apiVersions": [version], "resources": resources, "operations": operations})
    }

    fn name(self, kind: &str, suffix: &str) -> String {
        format!("{}{kind}{suffix}", if self == Self::Mutate { 'm' } else { 'v' })
    }
}

fn webhook(name: &str, path: &str, rule: &Value, namespace: &str) -> Value {
    json!({
        "name": name,
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"name": WEBHOOK_SERVICE, "namespace": namespace, "path": path}},
        "rules": [rule],
        "failurePolicy": "Fail",
        "sideEffects": "None",
        "matchConditions": [not_from_berth(namespace)],
    })
}

/// Berth runs the same defaults and validation in process.
fn not_from_berth(namespace: &str) -> Value {
    let account = Value::from(format!("system:serviceaccount:{namespace}:{CONTROLLER}"));
    json!({"name": "not-from-berth", "expression": format!("request.userInfo.username != {account}")})
}

/// An object selector matches if either the old or the new object does, so an update that adds or removes the
/// label would otherwise meet two webhooks.
fn never_labelled() -> Value {
    let lacks_label = format!("o == null || !has(o.metadata.labels) || !('{QUEUE_LABEL}' in o.metadata.labels)");
    json!({"name": "never-labelled", "expression": format!("[object, oldObject].all(o, {lacks_label})")})
}

fn by_name<'a>(operator: &str, namespaces: impl IntoIterator<Item = &'a str>) -> Value {
    json!({"key": NAMESPACE_NAME, "operator": operator, "values": Value::from_iter(namespaces)})
}

/// Writes `guarded` into a webhook configuration that these manifests made, and tells whether that changed it.
/// Any other configuration, and every other field, is left alone.
pub fn set_guarded_namespaces(configuration: &mut Value, guarded: &Guarded) -> bool {
    if configuration["metadata"]["labels"][MANAGED_WEBHOOKS_LABEL] != "true" {
        return false;
    }
    let (names, inside, outside) = match guarded {
        Guarded::Only(names) => (names, "In", "NotIn"),
        Guarded::AllBut(names) => (names, "NotIn", "In"),
    };
    let mut changed = false;
    for webhook in items(configuration, "/webhooks") {
        let operator = match webhook["name"].as_str() {
            Some(name) if name.ends_with(GUARDED_SUFFIX) => inside,
            Some(name) if name.ends_with(UNGUARDED_SUFFIX) => outside,
            _ => continue,
        };
        let wanted = by_name(operator, [PLACEHOLDER].into_iter().chain(names.iter().map(String::as_str)));
        for expression in items(webhook, "/namespaceSelector/matchExpressions") {
            let holds_list =
                expression["values"].as_array().is_some_and(|names| names.iter().any(|n| n == PLACEHOLDER));
            if holds_list && *expression != wanted {
                expression.clone_from(&wanted);
                changed = true;
            }
        }
    }
    changed
}

fn items<'a>(value: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    value.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}
