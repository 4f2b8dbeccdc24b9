//! What the pods of a set ask of nodes, and how closely each flavor checks that.

mod constraints;
mod footprint;

use std::sync::Arc;

pub use self::constraints::NodeConstraints;
pub use self::footprint::{AntiAffinity, Footprint, HostPort, PODS};
use crate::{Amount, CapacityCheck, ClusterQueue, Flavor, HOSTNAME, Name, Node, Obstacle};

/// The pods of a set as kube-scheduler will see them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodProfile {
    /// Of one pod, before any exclusion or transformation for quota.
    pub requests: Vec<(Name, Amount)>,
    pub footprint: Arc<Footprint>,
    pub constraints: Arc<NodeConstraints>,
    /// Whether Berth models every reason for which kube-scheduler could refuse a node.
    pub is_modelled: bool,
    pub topology_request: Option<TopologyRequest>,
}

/// A request for topology-aware scheduling. Levels are named by their node labels.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TopologyRequest {
    /// The level of which one domain should hold all pods.
    pub level: Option<Name>,
    pub is_required: bool,
    /// Whether pods that only prefer the level are spread evenly over the fewest domains.
    pub is_balanced: bool,
    /// Levels and sizes, from the widest to the narrowest.
    pub slices: Vec<(Name, u32)>,
    /// Pod sets of one group share that domain.
    pub group: Option<Name>,
}

/// Where the pods of a set go. The order of the domains is that of the pods' ranks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pub levels: Vec<Name>,
    /// A value for each level, and a number of pods.
    pub domains: Vec<(Vec<Name>, u32)>,
}

impl Placement {
    /// Whether each domain is one node.
    pub fn pins(&self) -> bool {
        self.levels.last().is_some_and(|level| &**level == HOSTNAME)
    }
}

/// How closely the nodes are looked at before a pod set gets a flavor.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NodeCheck {
    None,
    Shape,
    Room,
}

impl Flavor {
    /// With no profile, the strictest check for any pod.
    pub(crate) fn node_check(&self, profile: Option<&PodProfile>) -> NodeCheck {
        let asks_for =
            |resources: &Vec<Name>| resources.is_empty() || profile.is_none_or(|profile| profile.uses_any(resources));
        let wants_room = self.check == CapacityCheck::Free
            || self.topology.is_some()
            || self.free_for.as_ref().is_some_and(asks_for);
        if wants_room && !self.awaits_nodes {
            NodeCheck::Room
        } else if self.check >= CapacityCheck::Shape {
            NodeCheck::Shape
        } else {
            NodeCheck::None
        }
    }

    /// Whether pods that fit none of the flavor's nodes may still take it, with a provisional admission.
    pub fn admits_provisionally(&self, profile: Option<&PodProfile>) -> bool {
        let is_unchecked = profile.is_none_or(|profile| self.node_check(Some(profile)) == NodeCheck::None);
        self.check == CapacityCheck::Warn && !self.awaits_nodes && is_unchecked
    }
}

impl ClusterQueue {
    /// Whether the queue's Workloads need profiles, and the engine needs the nodes.
    pub fn checks_nodes(&self) -> bool {
        self.checks_room() || self.flavors().any(|flavor| flavor.node_check(None) > NodeCheck::None)
    }

    /// Whether the engine needs the pods too.
    pub fn checks_room(&self) -> bool {
        self.flavors().any(|flavor| flavor.node_check(None) == NodeCheck::Room || flavor.topology.is_some())
    }

    /// Whether any of its flavors is under `Warn`, so that its Workloads need profiles in a cluster that has nodes.
    pub fn admits_provisionally(&self) -> bool {
        self.flavors().any(|flavor| flavor.admits_provisionally(None))
    }
}

impl PodProfile {
    /// Whether the node belongs to all these flavors, and the pods may run on it.
    pub fn accepts(&self, node: &Node, flavors: &[Arc<Flavor>]) -> bool {
        flavors.iter().all(|flavor| node.belongs_to(flavor)) && self.constraints.accept(node, flavors)
    }

    /// Whether the pod requests more than zero of any of the resources.
    pub fn uses_any(&self, resources: &[Name]) -> bool {
        self.requests.iter().any(|(resource, amount)| *amount > 0 && resources.contains(resource))
    }

    /// As in Kueue, a flavor with a topology is only for pods that request a topology, unless the queue has no other
    /// flavors.
    pub(crate) fn topology_obstacle(
        &self,
        flavor: &Flavor,
        covered: &[Name],
        queue: &ClusterQueue,
    ) -> Option<Obstacle> {
        match (&self.topology_request, &flavor.topology) {
            (Some(wanted), Some(levels)) => {
                let mut named = wanted.level.iter().chain(wanted.slices.iter().map(|(level, _)| level));
                named.find(|level| !levels.contains(level)).cloned().map(Obstacle::NoLevel)
            }
            // Berth itself gives pods an empty topology request on a flavor that checks room, and a copy of their job
            // keeps it.
            (Some(wanted), None)
                if *wanted == TopologyRequest::default() && flavor.node_check(Some(self)) == NodeCheck::Room =>
            {
                None
            }
            (Some(_), None) => {
                let is_for_nodes = self.uses_any(covered);
                (is_for_nodes || queue.flavors().all(|other| other.topology.is_none())).then_some(Obstacle::NoTopology)
            }
            (None, Some(_)) => queue.flavors().any(|other| other.topology.is_none()).then_some(Obstacle::OnlyTopology),
            (None, None) => None,
        }
    }
}
