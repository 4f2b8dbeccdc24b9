//! The hardware and its use: by pool and team, and node by node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_engine::{Amount, Flavor, Name, NodeHealth, ResourceGroup, Synced, is_accelerator};
use berth_model::amounts::in_units;
use berth_report::answers::{NodeInventory, PodOnNode, Pool, Team, TeamUsage, Top, UnavailableNodes};

use crate::source::Source;
use crate::state::State;
use crate::state::workloads::Standing;

/// Each flavor and resource that the groups have a quota for.
pub(super) fn quotas(groups: &[ResourceGroup]) -> impl Iterator<Item = (&Arc<Flavor>, &Name, &berth_engine::Quota)> {
    groups.iter().flat_map(|group| {
        let offers = group.flavors.iter();
        offers.flat_map(|offer| {
            group.resources.iter().zip(&offer.quotas).map(|(name, quota)| (&offer.flavor, name, quota))
        })
    })
}

impl State {
    /// Those that the namespace's LocalQueues lead to or, without one, any ClusterQueue has.
    pub(super) fn flavors_for(&self, scope: Option<&str>) -> BTreeMap<&Name, &Arc<Flavor>> {
        let locals = scope.and_then(|namespace| self.catalog.local_queues.get(namespace)).into_iter().flatten();
        let reached = BTreeSet::from_iter(locals.map(|(_, local)| local.spec.cluster_queue.as_str()));
        let queues =
            self.catalog.cluster().queues.iter().filter(|(name, _)| scope.is_none() || reached.contains(&***name));
        queues.flat_map(|(_, queue)| queue.flavors()).map(|flavor| (&flavor.name, flavor)).collect()
    }

    pub(super) fn pools(&self, scope: Option<&str>) -> Vec<Pool> {
        let (cluster, mut sums) = (self.catalog.cluster(), BTreeMap::<_, [Amount; 2]>::new());
        let groups =
            cluster.queues.values().map(|own| &own.groups).chain(cluster.cohorts.values().map(|own| &own.groups));
        for (flavor, resource, quota) in groups.flat_map(|groups| quotas(groups)) {
            let [sum, _] = sums.entry((&flavor.name, resource)).or_default();
            *sum = sum.saturating_add(quota.nominal);
        }
        let tallies = cluster.queues.keys().filter_map(|name| self.tallies.of_cluster_queue(name));
        for ((flavor, resource), amount) in tallies.flat_map(|tally| tally.reservations()) {
            sums.entry((flavor, resource)).or_default()[1] += amount;
        }
        let nodes_of = |flavor| Vec::from_iter(self.engine.node_cache().nodes().filter(|node| node.belongs_to(flavor)));
        let nodes =
            BTreeMap::from_iter(self.flavors_for(scope).into_iter().map(|(name, flavor)| (name, nodes_of(flavor))));
        let unavailable_pools = self.unavailable_pools();
        let pools = sums.into_iter().filter_map(|((flavor, resource), [quota, used])| {
            let nodes = nodes.get(flavor)?;
            let capacity = nodes.iter().map(|node| node.allocatable(resource)).sum();
            let closed = unavailable_pools.get(flavor).map(|pool| {
                let closed = nodes.iter().filter(|node| self.nodes.unavailable.contains_key(&node.name));
                let capacity = in_units(resource, closed.map(|node| node.allocatable(resource)).sum());
                UnavailableNodes { nodes: pool.closed_nodes(), capacity, cause: pool.causes() }
            });
            let [capacity, quota, used] = [capacity, quota, used].map(|amount| in_units(resource, amount));
            let (flavor, resource, is_accelerator) = (flavor.clone(), resource.clone(), is_accelerator(resource));
            Some(Pool { flavor, resource, is_accelerator, nodes: nodes.len(), capacity, closed, quota, used })
        });
        let mut pools = Vec::from_iter(pools);
        pools.sort_by_key(|pool| !pool.is_accelerator);
        pools
    }

    pub(crate) fn top(&self, scope: Option<&str>) -> Top {
        let namespaces = self.catalog.local_queues.iter().filter(|(name, _)| scope.is_none_or(|scope| scope == *name));
        let locals = namespaces.flat_map(|(namespace, queues)| queues.iter().map(move |own| (namespace, own)));
        let teams = locals.map(|(namespace, (name, local))| {
            let tally = self.tallies.get(Source::LocalQueue, &(namespace.as_str().into(), name.as_str().into()));
            let uses = BTreeMap::from_iter(tally.into_iter().flat_map(|tally| tally.reservations())).into_iter();
            let uses = uses.map(|((flavor, resource), amount)| TeamUsage {
                flavor: flavor.clone(),
                resource: resource.clone(),
                amount: in_units(resource, amount),
            });
            Team {
                namespace: namespace.clone(),
                local_queue: name.clone(),
                cluster_queue: local.spec.cluster_queue.clone(),
                running: tally.map_or(0, |tally| tally.reserving),
                waiting: tally.map_or(0, |tally| tally.pending),
                uses: uses.collect(),
            }
        });
        Top { at: self.now, pools: self.pools(scope), teams: teams.collect() }
    }

    pub(crate) fn survey(&self, scope: Option<&str>) -> NodeInventory {
        let (fleet, mut waiting) = (self.engine.node_cache(), BTreeSet::<Vec<_>>::new());
        let in_line = self.workloads.values().filter_map(|own| match &own.standing {
            Standing::InLine(workload) => Some(workload),
            _ => None,
        });
        for pods in in_line.flat_map(|workload| workload.pod_sets.iter()) {
            let requests = pods.profile.as_ref().map_or(&pods.requests, |profile| &profile.requests);
            if requests.iter().any(|(name, each)| *each > 0 && is_accelerator(name)) && !waiting.contains(requests) {
                waiting.insert(requests.clone());
            }
        }
        NodeInventory {
            at: self.now,
            nodes: fleet
                .nodes()
                .map(|node| (node.clone(), fleet.health(&node.name) == NodeHealth::Schedulable))
                .collect(),
            unavailable: self
                .nodes
                .unavailable
                .iter()
                .map(|(name, unavailability)| (name.clone(), *unavailability))
                .collect(),
            flavors: self.flavors_for(scope).into_values().cloned().collect(),
            waiting,
        }
    }

    /// None unless all pods are watched.
    pub(crate) fn occupants(&self) -> Option<Vec<PodOnNode>> {
        let pods = (self.engine.synced() == Synced::NodesAndPods).then_some(self.pods.records.values())?;
        Some(pods.filter_map(|pod| PodOnNode::of(pod.key.0.clone(), &pod.digest)).collect())
    }
}
