//! What a job asked for, as far as a replay needs it. Images, commands and variables are not recorded.

use std::collections::BTreeMap;

use berth_api::quantity::Quantity;
use berth_engine::{NODE_NAME, Name, Operator, PodSet, Requirement};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{MAX_RESOURCES, plain};
use crate::amounts::quantity;
use crate::digest::{PodSetDigest, wants_topology};

/// A larger `placement` is not recorded, so that a few jobs cannot fill the history.
const MAX_PLACEMENT_BYTES: usize = 2048;

const TOPOLOGY_REQUEST: &str = "topologyRequest";

/// One pod set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunPods {
    pub count: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_count: Option<u32>,
    /// What one pod was charged.
    pub requests: BTreeMap<Name, Quantity>,
    /// The pods' `nodeSelector`, `tolerations` and required `affinity`, and the pod set's `topologyRequest`.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub placement: Map<String, Value>,
}

fn expression(Requirement { key, operator }: &Requirement) -> Value {
    let (operator, values) = match operator {
        Operator::In(values) => ("In", values.clone()),
        Operator::NotIn(values) => ("NotIn", values.clone()),
        Operator::Exists => ("Exists", Vec::new()),
        Operator::Absent => ("DoesNotExist", Vec::new()),
        Operator::Above(bound) => ("Gt", vec![bound.to_string()]),
        Operator::Below(bound) => ("Lt", vec![bound.to_string()]),
    };
    json!({"key": key, "operator": operator, "values": values})
}

fn node_affinity(terms: &[Vec<Requirement>]) -> Value {
    let term = |term: &Vec<Requirement>| {
        let of = |is_field| Vec::from_iter(term.iter().filter(|it| (it.key == NODE_NAME) == is_field).map(expression));
        json!({"matchExpressions": of(false), "matchFields": of(true)})
    };
    let terms = Vec::from_iter(terms.iter().map(term));
    json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}})
}

impl RunPods {
    pub fn of(PodSetDigest { count, min_count, topology, template, .. }: &PodSetDigest, charged: &PodSet) -> Self {
        let (info, affinity) = (&template.info, &template.constraints.affinity);
        let parts = [
            ("nodeSelector", (!info.node_selector.is_empty()).then(|| json!(info.node_selector))),
            ("tolerations", (!info.tolerations.is_empty()).then(|| json!(info.tolerations))),
            ("affinity", (!affinity.is_empty()).then(|| node_affinity(affinity))),
            (TOPOLOGY_REQUEST, topology.as_deref().filter(|request| wants_topology(request)).map(|it| json!(it))),
        ];
        let placement = Map::from_iter(parts.into_iter().filter_map(|(name, part)| Some((name.to_owned(), part?))));
        let is_storable = placement.is_empty() || {
            let text = json!(placement).to_string();
            text.len() <= MAX_PLACEMENT_BYTES && !text.contains("\\u0000")
        };
        let requests = charged.requests.iter().take(MAX_RESOURCES);
        Self {
            count: *count,
            min_count: *min_count,
            requests: requests.map(|(resource, each)| (plain(resource).into(), quantity(resource, *each))).collect(),
            placement: if is_storable { placement } else { Map::new() },
        }
    }

    /// As an item of a Workload's `spec.podSets`.
    pub fn manifest(&self, name: &str) -> Value {
        let mut spec = self.placement.clone();
        let topology_request = spec.remove(TOPOLOGY_REQUEST);
        spec.insert("containers".to_owned(), json!([{"name": "main", "resources": {"requests": self.requests}}]));
        let mut pods = json!({"name": name, "count": self.count, "template": {"spec": spec}});
        for (field, value) in [("minCount", self.min_count.map(Value::from)), (TOPOLOGY_REQUEST, topology_request)] {
            value.into_iter().for_each(|value| pods[field] = value);
        }
        pods
    }
}
