//! The `nodes` report: the namespaces that use each node, and the stranded GPUs. A free GPU is stranded if pods are
//! pending for GPUs, but none of them fits on its node.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use berth_engine::{Amount, Flavor, Footprint, Name, Node, is_accelerator};
use berth_model::amounts::{dominant_request, in_units};
use berth_model::pod::PodDigest;
use berth_model::unavailable_nodes::NodeUnavailability;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct NodeMap {
    pub at: Timestamp,
    pub nodes: Vec<NodeUse>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NodeUse {
    pub name: Name,
    pub flavors: Vec<Name>,
    /// Whether the node takes new pods.
    pub is_open: bool,
    /// Why the node takes no new pods, such as `cordoned`.
    #[serde(default)]
    pub closed_because: Option<String>,
    /// The resource that all amounts refer to: the node's accelerator, or else `cpu`.
    pub resource: Name,
    pub capacity: f64,
    pub free: f64,
    pub is_stranded: bool,
    /// The amount that pods request, by namespace.
    pub held: BTreeMap<Name, f64>,
    /// The amount requested in namespaces that the caller may not read.
    pub held_by_others: f64,
}

pub struct PodOnNode {
    pub node: Name,
    pub namespace: Name,
    pub footprint: Arc<Footprint>,
}

impl PodOnNode {
    pub fn of(namespace: Name, pod: &PodDigest) -> Option<Self> {
        Some(Self { node: pod.node.clone()?, namespace, footprint: pod.footprint.clone() })
    }
}

/// The input for a [`NodeMap`].
pub struct NodeInventory {
    pub at: Timestamp,
    /// Each node, and whether it takes new pods.
    pub nodes: Vec<(Arc<Node>, bool)>,
    /// Why nodes take no new pods, by node name.
    pub unavailable: HashMap<Name, NodeUnavailability>,
    pub flavors: Vec<Arc<Flavor>>,
    /// The distinct requests of the pods that are pending for GPUs.
    pub waiting: BTreeSet<Vec<(Name, Amount)>>,
}

impl NodeInventory {
    /// Builds the report. For the namespace `scope`, nodes outside its flavors are left out.
    pub fn map(mut self, all_pods: &[PodOnNode], scope: Option<&str>) -> NodeMap {
        let is_possible = |requests: &Vec<(Name, Amount)>| {
            self.nodes.iter().any(|(node, _)| requests.iter().all(|(name, each)| *each <= node.allocatable(name)))
        };
        self.waiting.retain(is_possible);
        let mut by_node = HashMap::<_, Vec<_>>::new();
        all_pods.iter().for_each(|pod| by_node.entry(&pod.node).or_default().push(pod));
        let uses = self.nodes.iter().filter_map(|(node, is_open)| {
            self.use_of((node, *is_open), by_node.get(&node.name).map_or(&[], Vec::as_slice), scope)
        });
        let mut nodes = Vec::from_iter(uses.filter(|node| scope.is_none() || !node.flavors.is_empty()));
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        NodeMap { at: self.at, nodes }
    }

    fn use_of(&self, (node, is_open): (&Node, bool), pods: &[&PodOnNode], scope: Option<&str>) -> Option<NodeUse> {
        let allocatable = Vec::from_iter(node.resources().map(|(name, amount)| (name.clone(), amount)));
        let (resource, capacity) = dominant_request(&allocatable)?;
        let taken = |name| pods.iter().map(|pod| pod.footprint.request(name)).sum::<Amount>();
        let free = HashMap::<_, _>::from_iter(allocatable.iter().map(|(name, all)| (name, (all - taken(name)).max(0))));
        let free = |name: &Name| free.get(name).copied().unwrap_or(0);
        let fits = |requests: &Vec<(Name, Amount)>| requests.iter().all(|(name, each)| *each <= free(name));
        let mut pending =
            self.waiting.iter().filter(|requests| requests.iter().any(|(name, _)| name == resource)).peekable();
        let is_stranded =
            is_open && is_accelerator(resource) && free(resource) > 0 && pending.peek().is_some() && !pending.any(fits);
        let (mut held, mut held_by_others) = (BTreeMap::new(), 0.0);
        for PodOnNode { namespace, footprint, .. } in pods.iter().filter(|pod| pod.footprint.request(resource) > 0) {
            let is_known = scope.is_none_or(|scope| scope == &**namespace);
            let sum = if is_known { held.entry(namespace.clone()).or_default() } else { &mut held_by_others };
            *sum += in_units(resource, footprint.request(resource));
        }
        Some(NodeUse {
            name: node.name.clone(),
            flavors: self
                .flavors
                .iter()
                .filter(|flavor| node.belongs_to(flavor))
                .map(|flavor| flavor.name.clone())
                .collect(),
            is_open,
            closed_because: self.unavailable.get(&node.name).map(NodeUnavailability::to_string),
            resource: resource.clone(),
            capacity: in_units(resource, *capacity),
            free: in_units(resource, free(resource)),
            is_stranded,
            held,
            held_by_others,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gpus(count: Amount) -> Vec<(Name, Amount)> {
        vec![("nvidia.com/gpu".into(), count)]
    }

    fn map(waiting: Amount, scope: Option<&str>) -> NodeUse {
        let footprint = Arc::new(Footprint::new("", std::iter::empty(), &gpus(3), Default::default()));
        let pods = ["nlp", "vision"].map(|name| PodOnNode {
            node: "a".into(),
            namespace: name.into(),
            footprint: footprint.clone(),
        });
        let nodes = vec![(Arc::new(Node::new("a".into(), Vec::new(), Vec::new(), &gpus(8))), true)];
        let inventory = NodeInventory {
            at: Timestamp::UNIX_EPOCH,
            nodes,
            unavailable: HashMap::new(),
            flavors: vec![Arc::default()],
            waiting: [gpus(waiting)].into(),
        };
        inventory.map(&pods, scope).nodes.remove(0)
    }

    #[test]
    fn gpus_are_stranded_only_by_a_pod_that_some_node_could_hold() {
        assert_eq!([2, 4, 16].map(|waiting| map(waiting, None).is_stranded), [false, true, false]);
    }

    #[test]
    fn other_namespaces_are_summed_and_not_named() {
        let node = map(1, Some("nlp"));
        assert_eq!((node.held, node.held_by_others, node.free), ([("nlp".into(), 3.0)].into(), 3.0, 2.0));
    }
}
