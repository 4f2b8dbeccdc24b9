//! Nodes, which people write with less than a kubelet would report.

use berth_api::node::{NodeDigest, NodeParts};
use berth_api::problem::{FieldPath, Problems};
use berth_api::quantity::Exact;
use berth_engine::{HOSTNAME, PODS};
use k8s_openapi::api::core::v1::{Node, NodeCondition};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde_json::{Value, json};

/// The kubelet's default.
const MAX_PODS: &str = "110";

pub(super) fn read(object: &Value, name: &str) -> Result<NodeDigest, Problems> {
    let (mut node, mut problems) = (berth_schema::read::<Node>(object)?, Problems::default());
    let status = node.status.get_or_insert_default();
    for (field, amounts) in [("status.capacity", &status.capacity), ("status.allocatable", &status.allocatable)] {
        for (resource, quantity) in amounts.iter().flatten() {
            if let Err(why) = quantity.0.parse::<Exact>() {
                problems.invalid(FieldPath::new(field).at(resource), quantity, why);
            }
        }
    }
    let allocatable = status.allocatable.get_or_insert_with(|| status.capacity.clone().unwrap_or_default());
    allocatable.entry(PODS.into()).or_insert_with(|| Quantity(MAX_PODS.into()));
    let ready = NodeCondition { type_: "Ready".into(), status: "True".into(), ..NodeCondition::default() };
    status.conditions.get_or_insert_default().push(ready);
    node.metadata.labels.get_or_insert_default().entry(HOSTNAME.into()).or_insert_with(|| name.into());
    problems.or(serde_json::from_value::<NodeParts>(json!(node)).unwrap_or_default().digest())
}
