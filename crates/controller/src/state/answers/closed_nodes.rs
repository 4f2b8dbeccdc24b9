//! Which flavors have nodes that take no new pods.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_engine::Workload;
use berth_model::unavailable_nodes::{UnavailablePool, UnavailablePools};

use crate::state::State;

impl State {
    /// Worked out once for each version of the nodes and the catalog, since every waiting Workload's message asks.
    pub(in crate::state) fn unavailable_pools(&self) -> Arc<UnavailablePools> {
        let (fleet, nodes) = (self.engine.node_cache(), &self.nodes);
        let version = [fleet.generation(), nodes.unavailable_version, nodes.catalog_version];
        let mut known = nodes.unavailable_pools.borrow_mut();
        if known.0 != version {
            let flavors = self.catalog.cluster().queues.values().flat_map(|queue| queue.flavors());
            let flavors = flavors.filter(|_| !nodes.unavailable.is_empty()).map(|flavor| (&flavor.name, &**flavor));
            let all = Vec::from_iter(fleet.nodes().map(|node| (&**node, nodes.unavailable.get(&node.name).copied())));
            *known = (version, Arc::new(UnavailablePools::of(BTreeMap::from_iter(flavors).into_values(), &all)));
        }
        known.1.clone()
    }

    /// Among the flavors that a waiting Workload may get.
    pub(super) fn closed_pools_for(&self, workload: &Workload) -> Vec<UnavailablePool> {
        let (pools, queue) = (self.unavailable_pools(), self.catalog.cluster().queues.get(&workload.queue));
        let usable = queue.into_iter().flat_map(|queue| &queue.groups).flat_map(|group| {
            group.flavors.iter().filter(|offer| {
                workload.pod_sets.iter().any(|pods| {
                    pods.requests.iter().any(|(resource, each)| *each > 0 && group.resources.contains(resource))
                        && pods.constraints.obstacle(&offer.flavor).is_none()
                })
            })
        });
        usable.filter_map(|offer| pools.get(&offer.flavor.name).cloned()).collect()
    }
}
