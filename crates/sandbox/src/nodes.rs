//! Pools of simulated nodes.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{
        DaemonEndpoint, Node, NodeAddress, NodeCondition, NodeDaemonEndpoints, NodeSpec, NodeStatus, NodeSystemInfo,
        Taint,
    },
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::Time},
};
use kube::{
    Api, Client,
    api::{ObjectMeta, PostParams},
};

use crate::{Result, binaries::KUBERNETES_VERSION, error::During};

/// Identical simulated nodes, named `{name}-0`, `{name}-1` and so on.
#[derive(Clone, Debug)]
pub struct NodePool {
    pub name: String,
    pub count: u32,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// Each node's CPUs, as a Kubernetes quantity.
    pub cpu: String,
    /// Each node's memory, as a Kubernetes quantity.
    pub memory: String,
    /// Each node's `nvidia.com/gpu`.
    pub gpus: u32,
    /// The most pods that each node holds.
    pub pods: u32,
}

impl Default for NodePool {
    fn default() -> Self {
        Self {
            name: "node".into(),
            count: 1,
            labels: BTreeMap::new(),
            taints: Vec::new(),
            cpu: "64".into(),
            memory: "256Gi".into(),
            gpus: 0,
            pods: 110,
        }
    }
}

impl NodePool {
    pub(crate) async fn create(&self, client: Client, kubelet_port: u16) -> Result<()> {
        let nodes = Api::<Node>::all(client);
        for index in 0..self.count {
            let name = format!("{}-{index}", self.name);
            nodes
                .create(&PostParams::default(), &self.node(&name, kubelet_port))
                .await
                .during(format!("create Node {name}"))?;
        }
        Ok(())
    }

    /// The API server dials the Node's address for logs, so that is the simulated kubelet's port on loopback.
    fn node(&self, name: &str, kubelet_port: u16) -> Node {
        let standard =
            [("kubernetes.io/hostname", name), ("kubernetes.io/os", "linux"), ("kubernetes.io/arch", "amd64")];
        let mut labels = BTreeMap::from(standard.map(|(key, value)| (key.to_owned(), value.to_owned())));
        labels.extend(self.labels.clone());
        let now = Some(Time(Timestamp::now()));
        let ready = NodeCondition {
            type_: "Ready".into(),
            status: "True".into(),
            reason: Some("Simulated".into()),
            last_heartbeat_time: now.clone(),
            last_transition_time: now,
            message: None,
        };
        Node {
            metadata: ObjectMeta { name: Some(name.to_owned()), labels: Some(labels), ..ObjectMeta::default() },
            spec: Some(NodeSpec { taints: Some(self.taints.clone()), ..NodeSpec::default() }),
            status: Some(NodeStatus {
                capacity: Some(self.capacity()),
                allocatable: Some(self.capacity()),
                conditions: Some(vec![ready]),
                addresses: Some(vec![NodeAddress { type_: "InternalIP".into(), address: "127.0.0.1".into() }]),
                daemon_endpoints: Some(NodeDaemonEndpoints {
                    kubelet_endpoint: Some(DaemonEndpoint { port: kubelet_port.into() }),
                }),
                node_info: Some(NodeSystemInfo {
                    kubelet_version: format!("v{KUBERNETES_VERSION}"),
                    ..NodeSystemInfo::default()
                }),
                ..NodeStatus::default()
            }),
        }
    }

    fn capacity(&self) -> BTreeMap<String, Quantity> {
        let gpus = self.gpus.to_string();
        let always = [
            ("cpu", self.cpu.as_str()),
            ("memory", &self.memory),
            ("ephemeral-storage", "1Ti"),
            ("pods", &self.pods.to_string()),
        ];
        let amounts = always.into_iter().chain((self.gpus > 0).then_some(("nvidia.com/gpu", gpus.as_str())));
        amounts.map(|(resource, amount)| (resource.to_owned(), Quantity(amount.to_owned()))).collect()
    }
}
