//! Nodes as the scheduler sees them, which knows nothing of promises.

use std::sync::Arc;

use super::host::{Free, pods_within};
use super::{Ask, Index, Node, NodeCache, NodeHealth, Outlook, PodProfile};
use crate::{Amount, Flavor};

pub struct FreeCapacity<'a> {
    pub node: &'a Arc<Node>,
    free: Free,
}

impl FreeCapacity<'_> {
    /// Each resource, with what is free and what there is.
    pub fn resources(&self) -> impl Iterator<Item = (&str, Amount, Amount)> {
        self.node.resources().zip(&self.free).map(|((name, all), free)| (&**name, Amount::from(*free).max(0), all))
    }

    pub fn free_accelerators(&self) -> Amount {
        let stocks = self.node.allocatable.iter().zip(&self.free).filter(|(stock, _)| stock.is_accelerator);
        stocks.map(|(_, free)| Amount::from(*free).max(0)).sum()
    }

    /// Whether the node has a kind of accelerator that such a pod requests.
    pub fn has_accelerator_of(&self, profile: &PodProfile) -> bool {
        let mut stocks = self.node.resources().zip(&self.node.allocatable);
        stocks.any(|((name, _), stock)| stock.is_accelerator && profile.footprint.request(name) > 0)
    }

    pub fn is_large_enough(&self, profile: &PodProfile) -> bool {
        pods_within(&self.free, self.node, &profile.footprint) > 0
    }
}

impl NodeCache {
    /// The nodes that take pods at present.
    pub fn free_capacity(&self) -> impl Iterator<Item = FreeCapacity<'_>> {
        let trial = self.trial(Outlook::Bound, None);
        let open = self.hosts.iter().enumerate().filter(|(_, host)| host.health == NodeHealth::Schedulable);
        open.filter_map(move |(index, host)| {
            Some(FreeCapacity { node: host.node.as_ref()?, free: trial.free(index).into_owned() })
        })
    }

    /// Where such a pod could be bound: on any node, or on one of those named.
    pub fn feasible_nodes(
        &self,
        profile: &Arc<PodProfile>,
        flavors: &[Arc<Flavor>],
        among: Option<&[crate::Name]>,
    ) -> Vec<FreeCapacity<'_>> {
        let ask = Ask { pod_set: 0, profile: profile.clone(), count: 1, flavors: flavors.into(), avoids: Vec::new() };
        let trial = self.trial(Outlook::Bound, None);
        let guest = trial.guest(&ask);
        let opening = |index: Index| {
            let node = self.hosts[index].node.as_ref().filter(|_| trial.fit(index, &guest) > 0)?;
            Some(FreeCapacity { node, free: trial.free(index).into_owned() })
        };
        match among {
            Some(names) => (names.iter().filter_map(|name| opening(*self.by_name.get(name)?)))
                .filter(|vacancy| profile.accepts(vacancy.node, flavors))
                .collect(),
            None => self.pool(&ask).hosts.iter().copied().filter_map(opening).collect(),
        }
    }
}
