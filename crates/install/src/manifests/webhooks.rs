//! The webhook configurations, and the list of guarded namespaces inside them.
//!
//! While Berth is down, a job that would be queued must be refused, and any other job must be let through. So each job
//! is sent to one of three webhooks: the webhook of its kind if it has a queue label, a webhook that fails closed if it
//! is unlabelled in a guarded namespace (where unlabelled jobs are queued too), or else a webhook that fails open. A
//! fourth webhook gates the unlabelled pods of a queued pod parent, such as a Deployment.

use std::collections::BTreeSet;

use berth_api::config::{NAMESPACE_NAME, WEBHOOK_SERVICE};
use berth_api::json::{items_mut, put_item};
use berth_api::keys::{self, QUEUE as QUEUE_LABEL, SUSPENDING_PARENT};
use berth_api::resources::{GROUP, Reservation, Resource, VERSION};
use berth_api::validation;
use berth_model::jobs::{JOB_KINDS, JobKind, POD};
use serde_json::{Value, json};

use super::controller::default_kinds;
use super::{CONTROLLER, object, with_label};

pub const MUTATING_CONFIGURATION: &str = "kueue-mutating-webhook-configuration";
pub const VALIDATING_CONFIGURATION: &str = "kueue-validating-webhook-configuration";
/// `"true"` on the webhook configurations that come from these manifests. The controller may edit only those.
const MANAGED_WEBHOOKS_LABEL: &str = "berth.dev/managed-webhooks";

/// The paths of the webhooks that accept a job of any kind.
pub const MUTATE_ANY_JOB: &str = "/mutate-job";
pub const VALIDATE_ANY_JOB: &str = "/validate-job";
pub const MUTATE_USER: &str = "/mutate-user";
pub const VALIDATE_POD_EDIT: &str = "/validate-pod-edit";

/// No namespace can have this name. It keeps the list of guarded namespaces from being empty, and marks the expression
/// that holds the list.
const PLACEHOLDER: &str = "none.berth.dev";
const KUEUE_SUFFIX: &str = ".kb.io";
/// The resources that Kueue has webhooks for. Its CRDs validate the other resources.
const CHECKED_BY_KUEUE: [&str; 4] = ["clusterqueues", "cohorts", "resourceflavors", "workloads"];
const GUARDED_SUFFIX: &str = ".guarded.berth.dev";
const UNGUARDED_SUFFIX: &str = ".unguarded.berth.dev";

/// The namespaces in which jobs without a queue label are queued.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GuardedNamespaces {
    Only(BTreeSet<String>),
    /// This also covers namespaces that are made while Berth is down.
    AllBut(BTreeSet<String>),
}

#[derive(Clone, Copy, PartialEq)]
enum WebhookType {
    Mutate,
    Validate,
}

pub(super) fn configurations(namespace: &str) -> [Value; 2] {
    [
        (WebhookType::Mutate, "MutatingWebhookConfiguration", MUTATING_CONFIGURATION),
        (WebhookType::Validate, "ValidatingWebhookConfiguration", VALIDATING_CONFIGURATION),
    ]
    .map(|(webhook_type, kind, name)| {
        let mut webhooks = resource_webhooks(webhook_type, namespace);
        webhooks.extend(job_webhooks(webhook_type, namespace));
        webhooks.extend(
            (webhook_type == WebhookType::Validate).then(|| pod_edit_webhooks(namespace)).into_iter().flatten(),
        );
        webhooks.push(match webhook_type {
            WebhookType::Mutate => user_webhook(namespace),
            WebhookType::Validate => reservation_webhook(namespace),
        });
        let configuration = object("admissionregistration.k8s.io/v1", kind, None, name, json!({"webhooks": webhooks}));
        with_label(configuration, MANAGED_WEBHOOKS_LABEL, "true")
    })
}

fn resource_webhooks(webhook_type: WebhookType, namespace: &str) -> Vec<Value> {
    let for_kind = |hook: &validation::Webhook| {
        let path = if webhook_type == WebhookType::Mutate { hook.mutate_path? } else { hook.validate_path };
        let status = format!("{}/status", hook.plural);
        let sees_status = webhook_type == WebhookType::Validate && hook.validates_status;
        let resources = if sees_status { &[hook.plural, &status][..] } else { &[hook.plural] };
        let name = webhook_type.name(&hook.kind.to_ascii_lowercase(), KUEUE_SUFFIX);
        Some(webhook(
            &name,
            path,
            json!([rule(GROUP, VERSION, resources, webhook_type == WebhookType::Validate)]),
            namespace,
        ))
    };
    validation::WEBHOOKS.iter().filter_map(for_kind).collect()
}

fn reservation_webhook(namespace: &str) -> Value {
    let rules = json!([rule(Reservation::GROUP, Reservation::VERSION, &[Reservation::PLURAL], true)]);
    webhook("vreservation.berth.dev", Reservation::VALIDATE_PATH, rules, namespace)
}

/// The webhooks for labelled jobs come first, so that a job which gets its label from a later webhook is not sent
/// twice.
fn job_webhooks(webhook_type: WebhookType, namespace: &str) -> Vec<Value> {
    let outside_system = outside_system(namespace);
    let for_jobs = |name: String, path: &str, kinds: &[&JobKind], operator: &str| {
        let mut webhook = webhook(&name, path, webhook_type.job_rules(kinds), namespace);
        webhook["objectSelector"] = json!({"matchExpressions": [{"key": QUEUE_LABEL, "operator": operator}]});
        webhook["namespaceSelector"] = json!({"matchExpressions": [outside_system]});
        if webhook_type == WebhookType::Validate && kinds.contains(&POD) {
            add_condition(&mut webhook, pod_metadata_may_change());
        }
        webhook
    };
    let labelled = |kind: &&JobKind| {
        let name = webhook_type.name(&kind.kind.to_ascii_lowercase(), KUEUE_SUFFIX);
        for_jobs(name, &kind.webhook_path(webhook_type.verb()), &[kind], "Exists")
    };
    let unlabelled = |(suffix, operator, failure_policy): (&str, &str, &str)| {
        let path = if webhook_type == WebhookType::Mutate { MUTATE_ANY_JOB } else { VALIDATE_ANY_JOB };
        let mut webhook = for_jobs(webhook_type.name("job", suffix), path, &default_kinds(), "DoesNotExist");
        webhook["namespaceSelector"] = json!({"matchExpressions": [outside_system, by_name(operator, [PLACEHOLDER])]});
        webhook["failurePolicy"] = failure_policy.into();
        if failure_policy == "Ignore" {
            // While Berth hangs, every unqueued pod and job waits for both timeouts. The mutating webhook gets longer,
            // because it may read an object's owners.
            webhook["timeoutSeconds"] = if webhook_type == WebhookType::Mutate { 3 } else { 1 }.into();
        }
        add_condition(&mut webhook, never_labelled());
        webhook
    };
    let for_parented_pods = (webhook_type == WebhookType::Mutate).then(|| {
        let name = webhook_type.name("pod", ".of-set.berth.dev");
        let mut webhook = for_jobs(name, &POD.webhook_path(webhook_type.verb()), &[POD], "DoesNotExist");
        let has_parent =
            format!("has(object.metadata.annotations) && '{SUSPENDING_PARENT}' in object.metadata.annotations");
        add_condition(&mut webhook, json!({"name": "gated-by-parent", "expression": has_parent}));
        webhook
    });
    let others = [(GUARDED_SUFFIX, "In", "Fail"), (UNGUARDED_SUFFIX, "NotIn", "Ignore")].map(unlabelled);
    JOB_KINDS.iter().map(labelled).chain(for_parented_pods).chain(others).collect()
}

/// For an update that adds a job's queue label, or drops its user. The validating webhooks decide whether an update
/// may go through while Berth is down.
fn user_webhook(namespace: &str) -> Value {
    let update = |kind: &&JobKind| {
        let mut rule = rule(kind.group, kind.version, &[kind.plural], true);
        rule["operations"] = json!(["UPDATE"]);
        rule
    };
    let mut webhook = webhook("mjob.user.berth.dev", MUTATE_USER, JOB_KINDS.iter().map(update).collect(), namespace);
    webhook["objectSelector"] = json!({"matchExpressions": [{"key": QUEUE_LABEL, "operator": "Exists"}]});
    webhook["namespaceSelector"] = json!({"matchExpressions": [outside_system(namespace)]});
    (webhook["failurePolicy"], webhook["timeoutSeconds"]) = ("Ignore".into(), 5.into());
    let [old_user, new_user] =
        ["oldObject", "object"].map(|object| format!("{object}.metadata.?annotations[?'{}'].hasValue()", keys::USER));
    let expression =
        format!("oldObject.metadata.?labels[?'{QUEUE_LABEL}'].orValue('') == '' || ({old_user} && !{new_user})");
    add_condition(&mut webhook, json!({"name": "lacks-its-user", "expression": expression}));
    webhook
}

/// One webhook for admitted pods, and one for pods that are waiting for their own admission. They fail open, so that an
/// administrator can release pods while Berth is down. The controller then charges or stops those pods.
fn pod_edit_webhooks(namespace: &str) -> [Value; 2] {
    let gates =
        |object: &str| format!("(has({object}.spec.schedulingGates) ? size({object}.spec.schedulingGates) : 0)");
    let changes = |part: &str, keys: &[&str]| {
        let [old, new] = ["oldObject", "object"].map(|object| format!("{object}.metadata.?{part}[?key].orValue('')"));
        format!("{}.exists(key, {old} != {new})", json!(keys))
    };
    let may_escape = [
        "(has(request.subResource) && request.subResource == 'resize')".to_owned(),
        format!("{} < {}", gates("object"), gates("oldObject")),
        changes("labels", &keys::ADMITTED_POD_LABELS),
        changes("annotations", &keys::ADMITTED_POD_ANNOTATIONS),
    ];
    [("vpod.admitted.berth.dev", keys::POD_SET), ("vpod.waiting.berth.dev", keys::MANAGED)].map(|(name, label)| {
        let mut rule = rule("", POD.version, &["pods", "pods/resize"], true);
        rule["operations"] = json!(["UPDATE"]);
        let mut webhook = webhook(name, VALIDATE_POD_EDIT, json!([rule]), namespace);
        let without_pod_set =
            (label != keys::POD_SET).then(|| json!({"key": keys::POD_SET, "operator": "DoesNotExist"}));
        let labels = Value::from_iter([json!({"key": label, "operator": "Exists"})].into_iter().chain(without_pod_set));
        webhook["objectSelector"] = json!({"matchExpressions": labels});
        webhook["namespaceSelector"] = json!({"matchExpressions": [outside_system(namespace)]});
        (webhook["failurePolicy"], webhook["timeoutSeconds"]) = ("Ignore".into(), 5.into());
        add_condition(&mut webhook, json!({"name": "may-escape-quota", "expression": may_escape.join(" || ")}));
        webhook
    })
}

pub(super) fn outside_system(namespace: &str) -> Value {
    by_name("NotIn", ["kube-system", namespace])
}

pub(super) fn add_condition(webhook: &mut Value, condition: Value) {
    put_item(webhook, "/matchConditions", condition);
}

/// A CEL expression for whether an update changes the map at this path. A missing map counts as empty.
fn is_changed(path: &str) -> String {
    let [new, old] = ["object", "oldObject"].map(|o| format!("(has({o}.{path}) ? {o}.{path} : {{}})"));
    format!("{new} != {old}")
}

/// Skips an update of a pod that changes neither labels nor annotations. Nothing else of it is validated, and this lets
/// finalizers be removed while Berth is down.
fn pod_metadata_may_change() -> Value {
    let [labels, annotations] = ["metadata.labels", "metadata.annotations"].map(is_changed);
    let expression = format!("request.kind.kind != 'Pod' || oldObject == null || {labels} || {annotations}");
    json!({"name": "marks-may-change", "expression": expression})
}

impl WebhookType {
    fn verb(self) -> &'static str {
        if self == Self::Mutate { "mutate" } else { "validate" }
    }

    fn job_rules(self, kinds: &[&JobKind]) -> Value {
        // An update of a pod parent may replace the template that has its pods gated. An update of a running job may
        // remove what its admission injected.
        let sees_updates =
            |kind: &JobKind| self == Self::Validate || kind.gates_its_pods() || kind.has_mutable_templates;
        kinds.iter().map(|kind| rule(kind.group, kind.version, &[kind.plural], sees_updates(kind))).collect()
    }

    fn name(self, kind: &str, suffix: &str) -> String {
        format!("{}{kind}{suffix}", if self == Self::Mutate { 'm' } else { 'v' })
    }
}

fn rule(group: &str, version: &str, resources: &[&str], sees_updates: bool) -> Value {
    let operations = if sees_updates { &["CREATE", "UPDATE"][..] } else { &["CREATE"] };
    json!({"apiGroups": [group], "apiVersions": [version], "resources": resources, "operations": operations, "scope": "*"})
}

pub(super) fn webhook(name: &str, path: &str, rules: Value, namespace: &str) -> Value {
    json!({
        "name": name,
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"name": WEBHOOK_SERVICE, "namespace": namespace, "path": path}},
        "rules": rules,
        "failurePolicy": "Fail",
        "sideEffects": "None",
        "matchConditions": [not_from_berth(namespace), not_only_finalizers()],
    })
}

/// Skips Berth's own writes, because Berth runs the same defaults and validation in process.
fn not_from_berth(namespace: &str) -> Value {
    let account = Value::from(format!("system:serviceaccount:{namespace}:{CONTROLLER}"));
    json!({"name": "not-from-berth", "expression": format!("request.userInfo.username != {account}")})
}

/// Lets an object that is being deleted lose its finalizers while Berth is down, so that its namespace can be deleted
/// too.
fn not_only_finalizers() -> Value {
    let parts = ["spec", "status", "metadata.labels", "metadata.annotations"].map(is_changed);
    let expression =
        format!("oldObject == null || !has(oldObject.metadata.deletionTimestamp) || {}", parts.join(" || "));
    json!({"name": "not-only-finalizers", "expression": expression})
}

/// An object selector matches if either the old or the new object does. Without this condition, an update that adds or
/// removes the queue label would be sent to two webhooks.
fn never_labelled() -> Value {
    let lacks_label = format!("o == null || !has(o.metadata.labels) || !('{QUEUE_LABEL}' in o.metadata.labels)");
    json!({"name": "never-labelled", "expression": format!("[object, oldObject].all(o, {lacks_label})")})
}

fn by_name<'a>(operator: &str, namespaces: impl IntoIterator<Item = &'a str>) -> Value {
    json!({"key": NAMESPACE_NAME, "operator": operator, "values": Value::from_iter(namespaces)})
}

/// Writes the guarded namespaces and the queued kinds into a webhook configuration that comes from these manifests.
/// Returns whether that changed it. Any other configuration, and every other field, is left alone.
pub fn set_guarded_namespaces(configuration: &mut Value, guarded: &GuardedNamespaces, kinds: &[&JobKind]) -> bool {
    if configuration["metadata"]["labels"][MANAGED_WEBHOOKS_LABEL] != "true" {
        return false;
    }
    let (names, inside, outside) = match guarded {
        GuardedNamespaces::Only(names) => (names, "In", "NotIn"),
        GuardedNamespaces::AllBut(names) => (names, "NotIn", "In"),
    };
    let webhook_type = if configuration["metadata"]["name"] == MUTATING_CONFIGURATION {
        WebhookType::Mutate
    } else {
        WebhookType::Validate
    };
    let (rules, mut changed) = (webhook_type.job_rules(kinds), false);
    for webhook in items_mut(configuration, "/webhooks") {
        let operator = match webhook["name"].as_str() {
            Some(name) if name.ends_with(GUARDED_SUFFIX) => inside,
            Some(name) if name.ends_with(UNGUARDED_SUFFIX) => outside,
            _ => continue,
        };
        changed |= std::mem::replace(&mut webhook["rules"], rules.clone()) != rules;
        let wanted = by_name(operator, [PLACEHOLDER].into_iter().chain(names.iter().map(String::as_str)));
        for expression in items_mut(webhook, "/namespaceSelector/matchExpressions") {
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

/// Prepares a configuration from these manifests for Kueue: drops the webhooks that Kueue does not serve, and the
/// filters that would hide requests from it. Returns false, and changes nothing, for any other configuration.
pub fn hand_webhooks_to_kueue(configuration: &mut Value) -> bool {
    let labels = configuration.pointer_mut("/metadata/labels").and_then(Value::as_object_mut);
    if labels.and_then(|labels| labels.remove(MANAGED_WEBHOOKS_LABEL)).is_none() {
        return false;
    }
    let is_served = |webhook: &Value| {
        let (name, plural) = (webhook["name"].as_str().unwrap_or_default(), &webhook["rules"][0]["resources"][0]);
        let is_for_kueue_group = webhook["rules"][0]["apiGroups"][0] == GROUP;
        name.ends_with(KUEUE_SUFFIX)
            && (!is_for_kueue_group || CHECKED_BY_KUEUE.iter().any(|checked| plural == checked))
    };
    if let Some(webhooks) = configuration.get_mut("webhooks").and_then(Value::as_array_mut) {
        webhooks.retain(is_served);
    }
    // Kueue suspends every job that is sent to its mutating webhook, so updates of a running job must not be sent
    // there.
    let is_mutating = configuration["metadata"]["name"] == MUTATING_CONFIGURATION;
    for webhook in items_mut(configuration, "/webhooks").filter(|_| is_mutating) {
        let Some(rule) = webhook.pointer_mut("/rules/0") else { continue };
        if JOB_KINDS.iter().any(|kind| kind.has_mutable_templates && rule["resources"][0] == kind.plural) {
            rule["operations"] = json!(["CREATE"]);
        }
    }
    for webhook in items_mut(configuration, "/webhooks").filter_map(Value::as_object_mut) {
        webhook.retain(|field, _| field != "objectSelector" && field != "matchConditions");
    }
    true
}
