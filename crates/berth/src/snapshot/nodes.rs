//! Nodes, less the room of the pods that no queue holds.

use std::collections::HashMap;

use berth_api::amounts::{amount, quantity};
use berth_api::keys;
use berth_api::pod::PartialPod;
use serde_json::{Value, json};

use super::scrub::{each, only, tidy};
use super::{dispensable, list};
use crate::session::Session;

pub(super) fn read(session: &Session) -> anyhow::Result<Vec<Value>> {
    let mut nodes = list(session, ("v1", "nodes"), &[], |node| Some(scrubbed(&node)))?;
    let unqueued = [("labelSelector", &*format!("!{}", keys::POD_SET)), ("fieldSelector", "status.phase!=Succeeded")];
    let digests =
        list(session, ("v1", "pods"), &unqueued, |pod| serde_json::from_value::<PartialPod>(pod).ok()?.digest());
    let mut by_node = HashMap::<_, Vec<_>>::new();
    for pod in dispensable("the room of pods that are not queued", digests)? {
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
    let taints = each(&node["spec"]["taints"], |taint| only(taint, &["key", "value", "effect"]));
    let conditions = each(&node["status"]["conditions"], |own| only(own, &["type", "status"]));
    tidy(json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": only(&node["metadata"], &["name", "labels"]),
        "spec": tidy(json!({"taints": taints, "unschedulable": node["spec"]["unschedulable"]})),
        "status": {"allocatable": node["status"]["allocatable"], "conditions": conditions},
    }))
}
