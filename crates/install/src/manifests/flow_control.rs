//! How API priority and fairness treats the controller's requests.
//!
//! Without these objects, the controller shares the priority level `workload-low` with every service account outside
//! `kube-system`. Their load could then cost it its lease, and its own load could delay them.

use berth_api::resources::GROUP;
use serde_json::{Value, json};

use super::{CONTROLLER, object};

pub const FLOW_CONTROL_VERSION: &str = "flowcontrol.apiserver.k8s.io/v1";
/// The priority level that Kubernetes has for the leases of its own controllers.
const LEADER_ELECTION: &str = "leader-election";
const MAIN: &str = "berth-controller";
const BACKGROUND: &str = "berth-background";

/// Kubernetes' own levels have 245 shares, and an API server has 600 seats by default. So the first level gets 24 seats,
/// which covers the controller's 16 writes in flight, and the second gets 5.
pub(super) fn objects(namespace: &str) -> Vec<Value> {
    let leases = rule("coordination.k8s.io", &["leases"], &["create", "get", "update"]);
    let events = rule("events.k8s.io", &["events"], &["create"]);
    let statuses = rule(GROUP, &["clusterqueues/status", "cohorts/status", "localqueues/status"], &["*"]);
    vec![
        priority_level(MAIN, json!({"nominalConcurrencyShares": 10, "lendablePercent": 0})),
        priority_level(
            BACKGROUND,
            json!({"nominalConcurrencyShares": 2, "lendablePercent": 0, "borrowingLimitPercent": 0}),
        ),
        // Kubernetes' own schemas for leases have the precedences 100 and 200, and its schema for service accounts 9000.
        flow_schema(namespace, ("berth-leader-election", 250), LEADER_ELECTION, vec![leases]),
        flow_schema(namespace, (BACKGROUND, 950), BACKGROUND, vec![events, statuses]),
        flow_schema(namespace, (MAIN, 951), MAIN, vec![rule("*", &["*"], &["*"])]),
    ]
}

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs, "namespaces": ["*"], "clusterScope": true})
}

fn priority_level(name: &str, mut limited: Value) -> Value {
    limited["limitResponse"] =
        json!({"type": "Queue", "queuing": {"queues": 16, "handSize": 4, "queueLengthLimit": 50}});
    let spec = json!({"spec": {"type": "Limited", "limited": limited}});
    object(FLOW_CONTROL_VERSION, "PriorityLevelConfiguration", None, name, spec)
}

/// Requests are queued by their namespace, so that one team's many jobs do not delay another team's.
fn flow_schema(namespace: &str, (name, precedence): (&str, u32), level: &str, rules: Vec<Value>) -> Value {
    let subject = json!({"kind": "ServiceAccount", "serviceAccount": {"namespace": namespace, "name": CONTROLLER}});
    let spec = json!({"spec": {
        "matchingPrecedence": precedence,
        "priorityLevelConfiguration": {"name": level},
        "distinguisherMethod": {"type": "ByNamespace"},
        "rules": [{"subjects": [subject], "resourceRules": rules}],
    }});
    object(FLOW_CONTROL_VERSION, "FlowSchema", None, name, spec)
}
