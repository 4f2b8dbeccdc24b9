//! The nodes of a snapshot. The requests of pods that are not queued are subtracted from what is allocatable.

use std::collections::HashMap;

use berth_api::keys;
use berth_model::amounts::{amount, quantity};
use berth_model::pod::PartialPod;
use serde_json::{Value, json};

use super::scrub::{keep_fields, map_items, without_empty_fields};
use super::{list, optional};
use crate::cluster::client::ApiClient;
use crate::cluster::resource::{POD, cluster_scoped};

pub(super) fn read(client: &ApiClient) -> anyhow::Result<Vec<Value>> {
    let mut nodes = list(client, cluster_scoped("v1", "Node", "nodes"), &[], |node| Some(scrubbed(&node)))?;
    let unqueued = [("labelSelector", &*format!("!{}", keys::POD_SET)), ("fieldSelector", "status.phase!=Succeeded")];
    let digests = list(client, POD, &unqueued, |pod| serde_json::from_value::<PartialPod>(pod).ok()?.digest());
    let mut by_node = HashMap::<_, Vec<_>>::new();
    for pod in optional("the node capacity used by pods that are not queued", digests)? {
        by_node.entry(pod.node.unwrap_or_default()).or_default().push(pod.footprint);
    }
    for node in &mut nodes {
        let Some(pods) = node["metadata"]["name"].as_str().and_then(|name| by_node.get(name)) else { continue };
        for (resource, stock) in node["status"]["allocatable"].as_object_mut().into_iter().flatten() {
            let Some(all) = stock.as_str().and_then(|text| text.parse().ok()) else { continue };
            let taken: i128 = pods.iter().map(|pod| pod.request(resource)).sum();
            *stock = json!(quantity(resource, (amount(resource, all) - taken).max(0)));
        }
    }
    Ok(nodes)
}

fn scrubbed(node: &Value) -> Value {
    let taints = map_items(&node["spec"]["taints"], |taint| keep_fields(taint, &["key", "value", "effect"]));
    let conditions = map_items(&node["status"]["conditions"], |condition| keep_fields(condition, &["type", "status"]));
    without_empty_fields(json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": keep_fields(&node["metadata"], &["name", "labels"]),
        "spec": without_empty_fields(json!({"taints": taints, "unschedulable": node["spec"]["unschedulable"]})),
        "status": {"allocatable": node["status"]["allocatable"], "conditions": conditions},
    }))
}
