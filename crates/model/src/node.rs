//! Reads a Node. A malformed amount counts as no capacity, and is never an error.

use std::collections::BTreeMap;

use berth_api::quantity::ExactQuantity;
use berth_api::resources::{Taint, Time};
use berth_engine::{Name, Node};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::amounts::amount;
use crate::unavailable_nodes::NodeUnavailability;

/// Kubernetes adds and removes these taints by itself, as a node's conditions change.
const TRANSIENT_TAINTS: [&str; 10] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/unschedulable",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/network-unavailable",
    "node.kubernetes.io/out-of-service",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cloudprovider.kubernetes.io/shutdown",
];

/// The fields of a Node that Berth uses.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PartialNode {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: Name,
    labels: Option<BTreeMap<Name, Name>>,
    deletion_timestamp: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: Option<bool>,
    taints: Option<Vec<Taint>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    allocatable: Option<BTreeMap<Name, Value>>,
    conditions: Option<Vec<Condition>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    #[serde(rename = "type")]
    type_: String,
    status: String,
    last_transition_time: Option<Time>,
}

pub struct NodeDigest {
    pub node: Node,
    /// Whether new pods can be scheduled on it.
    pub is_open: bool,
    /// Why no new pods can be scheduled on it, if that is so.
    pub unavailability: Option<NodeUnavailability>,
    /// None while it is ready.
    pub unready_since: Option<Timestamp>,
    pub is_unreachable: bool,
}

/// The taints that keep pods off a node, which `PreferNoSchedule` does not.
pub(crate) fn hard_taints(taints: &[Taint]) -> impl Iterator<Item = berth_engine::Taint> {
    let hard = taints.iter().filter(|taint| matches!(taint.effect.as_str(), "NoSchedule" | "NoExecute"));
    hard.map(|taint| berth_engine::Taint {
        key: taint.key.clone(),
        value: taint.value.clone().unwrap_or_default(),
        effect: taint.effect.clone(),
    })
}

impl PartialNode {
    pub fn digest(self) -> NodeDigest {
        let Self { metadata, spec, status } = self;
        let is_unreachable = spec.taints.iter().flatten().any(|taint| taint.key == "node.kubernetes.io/unreachable");
        let (transient, permanent): (Vec<_>, _) = hard_taints(&spec.taints.unwrap_or_default())
            .partition(|taint| TRANSIENT_TAINTS.contains(&taint.key.as_str()));
        let parse = |(resource, written): (Name, Value)| {
            let exact: ExactQuantity = written.as_str().map_or_else(|| written.to_string().parse(), str::parse).ok()?;
            Some((resource.clone(), amount(&resource, exact)))
        };
        let allocatable: Vec<_> = status.allocatable.into_iter().flatten().filter_map(parse).collect();
        let labels = metadata.labels.unwrap_or_default();
        let ready = status.conditions.into_iter().flatten().find(|condition| condition.type_ == "Ready");
        let unready_since = match ready {
            Some(ready) if ready.status == "True" => None,
            ready => Some(ready.and_then(|ready| ready.last_transition_time).map_or(Timestamp::UNIX_EPOCH, |at| at.0)),
        };
        let has_taint = |key: &str| transient.iter().any(|taint| taint.key == key);
        let unavailability = if spec.unschedulable == Some(true) {
            Some(NodeUnavailability::Cordoned)
        } else if metadata.deletion_timestamp.is_some() {
            Some(NodeUnavailability::BeingDeleted)
        } else if unready_since.is_some() {
            Some(NodeUnavailability::NotReady)
        } else {
            TRANSIENT_TAINTS.into_iter().find(|key| has_taint(key)).map(NodeUnavailability::Tainted)
        };
        NodeDigest {
            is_open: unavailability.is_none(),
            unavailability,
            unready_since,
            is_unreachable,
            node: Node::new(metadata.name, labels.into_iter().collect(), permanent, &allocatable),
        }
    }
}

#[cfg(test)]
mod tests {
    use berth_engine::HOSTNAME;
    use serde_json::json;

    use super::*;

    fn digest(change: Value) -> NodeDigest {
        let status = json!({"allocatable": {"cpu": "7500m"}, "conditions": [{"type": "Ready", "status": "True"}]});
        let mut node = json!({"metadata": {"name": "n", "labels": {HOSTNAME: "n"}}, "status": status});
        json_patch::merge(&mut node, &change);
        PartialNode::deserialize(node).unwrap().digest()
    }

    #[test]
    fn malformed_amounts_are_left_out_and_the_rest_is_kept() {
        let odd =
            digest(json!({"status": {"allocatable": {"memory": "-1", "a/b": "lots", "a/c": null, "a/d": "1e30"}}}));
        let amounts: Vec<_> = odd.node.resources().map(|(name, amount)| (&**name, amount)).collect();
        assert_eq!(amounts, [("a/d", i64::MAX.into()), ("cpu", 7500)]);
        assert!(odd.is_open);
    }

    #[test]
    fn cordons_pressure_and_unreadiness_make_a_node_unschedulable_but_keep_its_shape() {
        let pressure = json!({"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"});
        let changes = [
            json!({"spec": {"unschedulable": true}}),
            json!({"spec": {"taints": [pressure]}}),
            json!({"status": {"conditions": null}}),
        ];
        for (change, cause) in
            changes.into_iter().zip(["cordoned", "tainted node.kubernetes.io/disk-pressure", "not ready"])
        {
            let closed = digest(change);
            assert_eq!(closed.unavailability.unwrap().to_string(), cause);
            assert!(!closed.is_open && closed.node == digest(json!({})).node);
        }
    }
}
