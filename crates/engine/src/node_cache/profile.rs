//! What a pod set asks of nodes, and where it is sent.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Earmark, Footprint, HOSTNAME, NODE_NAME, Node};
use crate::{Admission, Amount, CapacityCheck, ClusterQueue, Flavor, Name, NodeConstraints, Obstacle, Workload};

/// The pods of a set as the scheduler will see them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodProfile {
    /// Of one pod, before any exclusion or transformation for quota.
    pub requests: Vec<(Name, Amount)>,
    pub footprint: Arc<Footprint>,
    pub constraints: Arc<NodeConstraints>,
    /// Whether Berth knows of every ground on which the scheduler could refuse a node.
    pub is_modelled: bool,
    pub topology_request: Option<TopologyRequest>,
}

/// A request for topology-aware scheduling. Levels are named by their node labels.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TopologyRequest {
    /// The level of which one domain should hold all pods.
    pub level: Option<Name>,
    pub is_required: bool,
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
pub(crate) enum Scrutiny {
    None,
    Shape,
    Room,
}

impl Flavor {
    pub(crate) fn levels(&self) -> &[Name] {
        self.topology.as_deref().unwrap_or_default()
    }

    /// With no profile, the most for any pod.
    pub(crate) fn scrutiny(&self, profile: Option<&PodProfile>) -> Scrutiny {
        let asks_for =
            |resources: &Vec<Name>| resources.is_empty() || profile.is_none_or(|profile| profile.uses_any(resources));
        let wants_room = self.check == CapacityCheck::Free
            || self.topology.is_some()
            || self.free_for.as_ref().is_some_and(asks_for);
        if wants_room && !self.awaits_nodes {
            Scrutiny::Room
        } else if self.check >= CapacityCheck::Shape {
            Scrutiny::Shape
        } else {
            Scrutiny::None
        }
    }
}

impl ClusterQueue {
    pub fn flavors(&self) -> impl Iterator<Item = &Arc<Flavor>> {
        self.groups.iter().flat_map(|group| &group.flavors).map(|offer| &offer.flavor)
    }

    /// Whether its Workloads need profiles, and the engine the nodes.
    pub fn checks_nodes(&self) -> bool {
        self.checks_room() || self.flavors().any(|flavor| flavor.scrutiny(None) > Scrutiny::None)
    }

    /// Whether the engine needs the pods too.
    pub fn checks_room(&self) -> bool {
        self.flavors().any(|flavor| flavor.scrutiny(None) == Scrutiny::Room || flavor.topology.is_some())
    }

    /// The flavors of these names, each once.
    pub fn flavors_named<'a>(&self, names: impl Iterator<Item = &'a Name> + Clone) -> Vec<Arc<Flavor>> {
        self.flavors().filter(|flavor| names.clone().any(|name| *name == flavor.name)).cloned().collect()
    }
}

impl PodProfile {
    /// Whether the node is one of all these flavors', and it and the pods accept each other.
    pub fn accepts(&self, node: &Node, flavors: &[Arc<Flavor>]) -> bool {
        flavors.iter().all(|flavor| node.belongs_to(flavor)) && self.constraints.accept(node, flavors)
    }

    /// Whether the pod requests more than zero of any of the resources.
    pub fn uses_any(&self, resources: &[Name]) -> bool {
        self.requests.iter().any(|(resource, amount)| *amount > 0 && resources.contains(resource))
    }

    /// As in Kueue, a flavor with a topology is for pods that ask for one, unless the queue has no other kind.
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
            // Berth itself marks pods so on such a flavor, and a copy of their job keeps the mark.
            (Some(wanted), None)
                if *wanted == TopologyRequest::default() && flavor.scrutiny(Some(self)) == Scrutiny::Room =>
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

/// One pod set, with its flavors chosen.
#[derive(Clone)]
pub(crate) struct Ask {
    pub(crate) pod_set: usize,
    pub(crate) profile: Arc<PodProfile>,
    pub(crate) count: u32,
    pub(crate) flavors: SmallVec<[Arc<Flavor>; 2]>,
    /// Those that its pods would outlast, and must leave their room.
    pub(crate) avoids: Vec<Arc<Earmark>>,
}

impl Ask {
    /// One for each pod set that has a profile.
    pub(crate) fn all(queue: Option<&ClusterQueue>, workload: &Workload, admission: &Admission) -> Vec<Self> {
        let pod_sets = workload.pod_sets.iter().zip(&admission.pod_sets).enumerate();
        let ask = |(pod_set, (pods, given)): (usize, (&crate::PodSet, &crate::Assignment))| {
            let profile = pods.profile.clone()?;
            let flavors =
                queue.map(|queue| queue.flavors_named(given.resources.iter().map(|assigned| &assigned.flavor)));
            Some(Self {
                pod_set,
                profile,
                count: given.count,
                flavors: flavors.unwrap_or_default().into(),
                avoids: Vec::new(),
            })
        };
        pod_sets.filter_map(ask).collect()
    }

    pub(crate) fn scrutiny(&self) -> Scrutiny {
        let each = self.flavors.iter().map(|flavor| flavor.scrutiny(Some(&self.profile)));
        each.max().filter(|_| self.count > 0).unwrap_or(Scrutiny::None)
    }

    pub(crate) fn needs_room(&self) -> bool {
        self.scrutiny() == Scrutiny::Room
    }

    pub(crate) fn levels(&self) -> &[Name] {
        self.flavors.iter().find_map(|flavor| flavor.topology.as_deref()).unwrap_or_default()
    }

    pub(super) fn group(&self) -> Option<&Name> {
        self.profile.topology_request.as_ref().filter(|wanted| wanted.level.is_some())?.group.as_ref()
    }

    /// Whether its pods must be near each other. If not, a placement only keeps room for them.
    pub(crate) fn asks_for_topology(&self) -> bool {
        let wanted = self.profile.topology_request.as_ref().filter(|_| !self.levels().is_empty());
        wanted.is_some_and(|wanted| wanted.level.is_some() || !wanted.slices.is_empty())
    }

    /// The levels that its placement names. None if the scheduler is left to choose.
    pub(super) fn stated_levels(&self) -> Option<Vec<Name>> {
        match self.levels() {
            // Kubernetes allows no gate on a pod that names its node.
            _ if self.profile.constraints.selector.iter().any(|required| required.key == NODE_NAME) => None,
            _ if !self.profile.is_modelled && !self.asks_for_topology() => None,
            levels if levels.last().is_none_or(|last| &**last == HOSTNAME) => Some(vec![HOSTNAME.into()]),
            levels => Some(levels.to_vec()),
        }
    }
}
