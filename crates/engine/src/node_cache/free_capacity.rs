//! Free capacity as kube-scheduler sees it: without the assumed pods.

use std::sync::Arc;

use super::NodeIndex;
use super::node_info::{Free, Occupancy, pods_within};
use super::request::PodSetRequest;
use crate::{Amount, Flavor, Name, Node, NodeCache, NodeHealth, PodProfile};

pub struct FreeCapacity<'a> {
    pub node: &'a Arc<Node>,
    free: Free,
}

impl FreeCapacity<'_> {
    /// Each resource, with its free and its allocatable amount.
    pub fn resources(&self) -> impl Iterator<Item = (&str, Amount, Amount)> {
        self.node.resources().zip(&self.free).map(|((name, all), free)| (&**name, Amount::from(*free).max(0), all))
    }

    pub fn free_accelerators(&self) -> Amount {
        let resources = self.node.allocatable.iter().zip(&self.free).filter(|(resource, _)| resource.is_accelerator);
        resources.map(|(_, free)| Amount::from(*free).max(0)).sum()
    }

    /// Whether the node has a kind of accelerator that such a pod requests.
    pub fn has_accelerator_of(&self, profile: &PodProfile) -> bool {
        let mut resources = self.node.resources().zip(&self.node.allocatable);
        resources.any(|((name, _), resource)| resource.is_accelerator && profile.footprint.request(name) > 0)
    }

    pub fn is_large_enough(&self, profile: &PodProfile) -> bool {
        pods_within(&self.free, self.node, &profile.footprint) > 0
    }
}

impl NodeCache {
    /// The nodes that take pods at present.
    pub fn free_capacity(&self) -> impl Iterator<Item = FreeCapacity<'_>> {
        let overlay = self.overlay(Occupancy::Bound, None);
        let open = self.infos.iter().enumerate().filter(|(_, info)| info.health == NodeHealth::Schedulable);
        open.filter_map(move |(index, info)| {
            Some(FreeCapacity { node: info.node.as_ref()?, free: overlay.free(index).into_owned() })
        })
    }

    /// None unless the node takes pods at present.
    pub fn free_capacity_of(&self, name: &str) -> Option<FreeCapacity<'_>> {
        let index = *self.by_name.get(name)?;
        let node = self.infos[index].node.as_ref().filter(|_| self.infos[index].health == NodeHealth::Schedulable)?;
        Some(FreeCapacity { node, free: self.overlay(Occupancy::Bound, None).free(index).into_owned() })
    }

    /// The nodes to which such a pod could be bound now. With `among`, only the named nodes are considered.
    pub fn feasible_nodes(
        &self,
        profile: &Arc<PodProfile>,
        flavors: &[Arc<Flavor>],
        among: Option<&[Name]>,
    ) -> Vec<FreeCapacity<'_>> {
        let request = PodSetRequest {
            pod_set: 0,
            profile: profile.clone(),
            count: 1,
            flavors: flavors.into(),
            avoids: Vec::new(),
        };
        let overlay = self.overlay(Occupancy::Bound, None);
        let incoming = overlay.incoming(&request);
        let opening = |index: NodeIndex| {
            let node = self.infos[index].node.as_ref().filter(|_| overlay.fit(index, &incoming) > 0)?;
            Some(FreeCapacity { node, free: overlay.free(index).into_owned() })
        };
        match among {
            Some(names) => (names.iter().filter_map(|name| opening(*self.by_name.get(name)?)))
                .filter(|vacancy| profile.accepts(vacancy.node, flavors))
                .collect(),
            None => self.feasible(&request).infos.iter().copied().filter_map(opening).collect(),
        }
    }
}
