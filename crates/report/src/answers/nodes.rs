//! The `nodes` report: the namespaces that use each node, and the stranded GPUs. A free GPU is stranded if pods that
//! may use its node wait for GPUs, but none of those pods fits in the room that is left there.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use berth_engine::{Amount, ClusterQueue, Flavor, Footprint, Name, Node, NodeConstraints, is_accelerator};
use berth_model::amounts::{dominant_request, in_units};
use berth_model::pod::PodDigest;
use berth_model::unavailable_nodes::NodeUnavailability;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeQuery {
    /// Only the node of this name.
    pub name: Option<String>,
}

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
    pub waiting: Vec<PendingPods>,
}

/// The most groups of waiting pods, and the most sizes in a group, that are tried on the nodes.
const MAX_GROUPS: usize = 1000;
const MAX_SIZES: usize = 1000;

type Requests = Vec<(Name, Amount)>;

/// Pods that wait for GPUs, and that may use the same nodes.
pub struct PendingPods {
    pub queue: Arc<ClusterQueue>,
    pub constraints: Arc<NodeConstraints>,
    /// The names of the resources that each of the pods requests.
    pub resources: Vec<Name>,
    /// The distinct requests of one pod.
    pub sizes: BTreeSet<Requests>,
}

/// A node with what is left on it.
struct Room<'a> {
    node: &'a Node,
    is_open: bool,
    pods: &'a [&'a PodOnNode],
    /// The node's accelerator, or else `cpu`.
    resource: Name,
    free: HashMap<Name, Amount>,
    /// Whether a pod that may use the node waits for `resource`.
    is_wanted: bool,
    /// Whether such a pod fits.
    is_usable: bool,
}

impl<'a> Room<'a> {
    fn of(node: &'a Node, is_open: bool, pods: &'a [&'a PodOnNode]) -> Option<Self> {
        let allocatable = Vec::from_iter(node.resources().map(|(name, amount)| (name.clone(), amount)));
        let resource = dominant_request(&allocatable)?.0.clone();
        let taken = |name: &str| pods.iter().map(|pod| pod.footprint.request(name)).sum::<Amount>();
        let free = allocatable.iter().map(|(name, all)| (name.clone(), (all - taken(name)).max(0))).collect();
        Some(Self { node, is_open, pods, resource, free, is_wanted: false, is_usable: false })
    }

    fn free(&self, resource: &str) -> Amount {
        self.free.get(resource).copied().unwrap_or(0)
    }

    fn may_be_stranded(&self) -> bool {
        self.is_open && !self.is_usable && is_accelerator(&self.resource) && self.free(&self.resource) > 0
    }
}

impl PendingPods {
    fn may_use(&self, node: &Node) -> bool {
        self.queue.may_use_node(node, &self.constraints, &self.resources)
    }

    /// Wherever a size fits, any smaller size fits too, so only the smallest sizes matter. A pod that is too large for
    /// every node that it may use is left out, since no packing could help it.
    fn smallest_sizes(&self, nodes: &[(Arc<Node>, bool)]) -> Vec<&Requests> {
        let mut smallest = Vec::<&Requests>::new();
        for size in self.sizes.iter().take(MAX_SIZES) {
            let is_smaller = |known: &&Requests| known.iter().zip(size).all(|(known, size)| known.1 <= size.1);
            let could_hold = |node: &Node| size.iter().all(|(name, each)| *each <= node.allocatable(name));
            if !smallest.iter().any(is_smaller) && nodes.iter().any(|(node, _)| could_hold(node) && self.may_use(node))
            {
                smallest.push(size);
            }
        }
        smallest
    }
}

impl NodeInventory {
    /// Builds the report of all nodes, or of the node of this name. For the namespace `scope`, nodes outside its
    /// flavors are left out.
    pub fn map(self, all_pods: &[PodOnNode], scope: Option<&str>, name: Option<&str>) -> NodeMap {
        let mut by_node = HashMap::<_, Vec<_>>::new();
        all_pods.iter().for_each(|pod| by_node.entry(&pod.node).or_default().push(pod));
        let asked = self.nodes.iter().filter(|(node, _)| name.is_none_or(|name| name == &*node.name));
        let pods_on = |node: &Node| by_node.get(&node.name).map_or(&[][..], Vec::as_slice);
        let mut rooms = Vec::from_iter(asked.filter_map(|(node, is_open)| Room::of(node, *is_open, pods_on(node))));
        for pending in self.waiting.iter().take(MAX_GROUPS) {
            let mut sizes = None;
            for room in rooms.iter_mut().filter(|room| room.may_be_stranded()) {
                if pending.resources.contains(&room.resource) && pending.may_use(room.node) {
                    let sizes = sizes.get_or_insert_with(|| pending.smallest_sizes(&self.nodes));
                    room.is_wanted |= !sizes.is_empty();
                    room.is_usable = sizes.iter().any(|size| size.iter().all(|(name, each)| *each <= room.free(name)));
                }
            }
        }
        let uses = rooms.iter().map(|room| self.use_of(room, scope));
        let mut nodes = Vec::from_iter(uses.filter(|node| scope.is_none() || !node.flavors.is_empty()));
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        NodeMap { at: self.at, nodes }
    }

    fn use_of(&self, room @ Room { node, pods, resource, .. }: &Room, scope: Option<&str>) -> NodeUse {
        let (mut held, mut held_by_others) = (BTreeMap::new(), 0.0);
        for PodOnNode { namespace, footprint, .. } in pods.iter().filter(|pod| pod.footprint.request(resource) > 0) {
            let is_known = scope.is_none_or(|scope| scope == &**namespace);
            let sum = if is_known { held.entry(namespace.clone()).or_default() } else { &mut held_by_others };
            *sum += in_units(resource, footprint.request(resource));
        }
        NodeUse {
            name: node.name.clone(),
            flavors: self
                .flavors
                .iter()
                .filter(|flavor| node.belongs_to(flavor))
                .map(|flavor| flavor.name.clone())
                .collect(),
            is_open: room.is_open,
            closed_because: self.unavailable.get(&node.name).map(NodeUnavailability::to_string),
            resource: resource.clone(),
            capacity: in_units(resource, node.allocatable(resource)),
            free: in_units(resource, room.free(resource)),
            is_stranded: room.is_wanted && room.may_be_stranded(),
            held,
            held_by_others,
        }
    }
}

#[cfg(test)]
mod tests {
    use berth_engine::{FlavorQuotas, Quota, ResourceGroup};

    use super::*;

    const GPU: &str = "nvidia.com/gpu";

    fn gpus(count: Amount) -> Requests {
        vec![(GPU.into(), count)]
    }

    fn flavor(name: &str) -> Arc<Flavor> {
        Arc::new(Flavor { name: name.into(), node_labels: [("pool".into(), name.into())].into(), ..Flavor::default() })
    }

    /// A pod that waits in a ClusterQueue that has only this flavor.
    fn pending((pool, count): (&str, Amount)) -> PendingPods {
        let quotas = vec![Quota { nominal: 8, borrowing_limit: None, lending_limit: None }];
        let flavors = vec![FlavorQuotas { flavor: flavor(pool), quotas }];
        let groups = vec![ResourceGroup { resources: vec![GPU.into()], flavors }];
        PendingPods {
            queue: Arc::new(ClusterQueue { groups, ..ClusterQueue::default() }),
            constraints: Arc::default(),
            resources: vec![GPU.into()],
            sizes: [gpus(count)].into(),
        }
    }

    /// The flavors `a` and `b` have one node each. Two namespaces use 3 of each node's 8 GPUs.
    fn map(waiting: &[(&str, Amount)], scope: Option<&str>) -> Vec<NodeUse> {
        let footprint = Arc::new(Footprint::new("", std::iter::empty(), &gpus(3), Default::default()));
        let pod = |node: &str, name: &str| PodOnNode {
            node: node.into(),
            namespace: name.into(),
            footprint: footprint.clone(),
        };
        let pods = [pod("a", "nlp"), pod("a", "vision"), pod("b", "nlp"), pod("b", "vision")];
        let node = |name: &str| Node::new(name.into(), vec![("pool".into(), name.into())], Vec::new(), &gpus(8));
        let inventory = NodeInventory {
            at: Timestamp::UNIX_EPOCH,
            nodes: vec![(Arc::new(node("a")), true), (Arc::new(node("b")), true)],
            unavailable: HashMap::new(),
            flavors: vec![flavor("a"), flavor("b")],
            waiting: waiting.iter().copied().map(pending).collect(),
        };
        inventory.map(&pods, scope, None).nodes
    }

    fn stranded(waiting: &[(&str, Amount)]) -> String {
        map(waiting, None).iter().filter(|node| node.is_stranded).map(|node| &*node.name).collect()
    }

    #[test]
    fn gpus_are_stranded_only_by_a_pod_that_some_node_could_hold() {
        assert_eq!([2, 4, 16].map(|count| stranded(&[("a", count)])), ["", "a", ""]);
    }

    #[test]
    fn a_small_pod_that_waits_for_another_flavor_does_not_make_gpus_usable() {
        assert_eq!(stranded(&[("a", 4), ("b", 1)]), "a");
        assert_eq!(stranded(&[("a", 4), ("a", 1), ("b", 8)]), "b");
    }

    #[test]
    fn other_namespaces_are_summed_and_not_named() {
        let node = map(&[], Some("nlp")).remove(0);
        assert_eq!((node.held, node.held_by_others, node.free), ([("nlp".into(), 3.0)].into(), 3.0, 2.0));
    }
}
