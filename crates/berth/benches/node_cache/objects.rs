//! A large cluster's nodes and pods, as the API server sends them.

use serde_json::{Map, Value, json};

pub(crate) const NODES: usize = 5000;
pub(crate) const PODS: usize = 100_000;
pub(crate) const GPU: &str = "nvidia.com/gpu";

/// A node with 60 labels. A rack has 20 nodes, and a block has 500.
pub(crate) fn node(index: usize) -> Value {
    let name = format!("node-{index}");
    let mut labels: Map<_, _> =
        (0..56).map(|feature| (format!("feature.example.com/f{feature}"), json!("true"))).collect();
    let identifying = [
        ("pool", "gpu".into()),
        ("block", format!("b{}", index / 500)),
        ("rack", format!("r{}", index / 20)),
        ("kubernetes.io/hostname", name.clone()),
    ];
    labels.extend(identifying.map(|(key, value)| (key.to_owned(), value.into())));
    let size = json!({"cpu": "96", "memory": "1Ti", "ephemeral-storage": "1Ti", "pods": "110", GPU: "8"});
    let status = json!({"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status})
}

/// Each node has twenty pods. Up to six of them have a GPU, and one has a host port.
pub(crate) fn pod(index: usize) -> Value {
    let (node, place) = (index % NODES, index / NODES);
    let gpus = u32::from(place < node % 7).to_string();
    let resources =
        json!({"requests": {"cpu": "2", "memory": "8Gi", GPU: gpus}, "limits": {"memory": "8Gi", GPU: gpus}});
    let env =
        Vec::from_iter((0..12).map(|variable| json!({"name": format!("SETTING_{variable}"), "value": "some value"})));
    let ports = Vec::from_iter((place == 19).then(|| json!({"containerPort": 9100, "hostPort": 9100})));
    let container =
        json!({"name": "main", "ports": ports, "image": "example.com/trainer:1.0", "env": env, "resources": resources});
    let name = format!("pod-{index}");
    let labels = json!({"app": format!("app-{}", index % 500), "tier": "batch", "team": "research", "instance": name});
    let condition =
        |type_: &str| json!({"type": type_, "status": "True", "lastTransitionTime": "2030-01-01T00:00:00Z"});
    let conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"].map(condition);
    let running = json!({"name": "main", "ready": true, "resources": resources, "state": {"running": {}}});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "labels": labels},
        "spec": {"nodeName": format!("node-{node}"), "containers": [container]},
        "status": {"phase": "Running", "conditions": conditions, "containerStatuses": [running]},
    })
}
