//! A pod set that needs room on nodes.

use std::sync::Arc;

use smallvec::SmallVec;

use super::reservations::NodeReservation;
use crate::pod::NodeCheck;
use crate::{Admission, Assignment, ClusterQueue, Flavor, HOSTNAME, NODE_NAME, Name, PodProfile, PodSet, Workload};

/// One pod set, with its flavors chosen.
#[derive(Clone)]
pub(crate) struct PodSetRequest {
    pub(crate) pod_set: usize,
    pub(crate) profile: Arc<PodProfile>,
    pub(crate) count: u32,
    pub(crate) flavors: SmallVec<[Arc<Flavor>; 2]>,
    /// The reservations that these pods would outlast, and so must leave room for.
    pub(crate) avoids: Vec<Arc<NodeReservation>>,
}

impl PodSetRequest {
    /// A request for each pod set that has a profile.
    pub(crate) fn all(queue: Option<&ClusterQueue>, workload: &Workload, admission: &Admission) -> Vec<Self> {
        let pod_sets = workload.pod_sets.iter().zip(&admission.pod_sets).enumerate();
        let request = |(pod_set, (pods, given)): (usize, (&PodSet, &Assignment))| {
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
        pod_sets.filter_map(request).collect()
    }

    pub(crate) fn node_check(&self) -> NodeCheck {
        let each = self.flavors.iter().map(|flavor| flavor.node_check(Some(&self.profile)));
        each.max().filter(|_| self.count > 0).unwrap_or(NodeCheck::None)
    }

    pub(crate) fn needs_room(&self) -> bool {
        self.node_check() == NodeCheck::Room
    }

    pub(crate) fn levels(&self) -> &[Name] {
        self.flavors.iter().find_map(|flavor| flavor.topology.as_deref()).unwrap_or_default()
    }

    pub(super) fn has_preferences(&self) -> bool {
        !self.profile.constraints.preferences.is_empty() && !self.levels().is_empty()
    }

    pub(super) fn group(&self) -> Option<&Name> {
        self.profile.topology_request.as_ref().filter(|wanted| wanted.level.is_some())?.group.as_ref()
    }

    /// Whether the pods must be near each other. If not, a placement only keeps room for them.
    pub(crate) fn asks_for_topology(&self) -> bool {
        let wanted = self.profile.topology_request.as_ref().filter(|_| !self.levels().is_empty());
        wanted.is_some_and(|wanted| wanted.level.is_some() || !wanted.slices.is_empty())
    }

    /// The levels that the set's placement names. None if kube-scheduler is left to choose the nodes.
    pub(super) fn stated_levels(&self) -> Option<Vec<Name>> {
        match self.levels() {
            // Kubernetes allows no gate on a pod that names its node.
            _ if self.profile.constraints.selector.iter().any(|required| required.key == NODE_NAME) => None,
            _ if !self.profile.is_modelled && !self.asks_for_topology() => None,
            levels if levels.last().is_none_or(|last| &**last == HOSTNAME) => Some(vec![HOSTNAME.into()]),
            levels => Some(levels.to_vec()),
        }
    }

    pub(super) fn has_its_topology(&self) -> bool {
        let level = self.profile.topology_request.as_ref().and_then(|wanted| wanted.level.as_ref());
        level.is_none_or(|level| self.levels().contains(level))
    }
}
