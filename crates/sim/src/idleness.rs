//! Measures idle GPUs over time.
//!
//! An idle GPU is *stranded* if pending pods may use its node, but none of them fits in the room that is left there.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_engine::{
    Amount, Cluster, ClusterQueue, FreeCapacity, Name, Node, NodeCache, NodeConstraints, PodProfile, Time, Workload,
    is_accelerator,
};
use rustc_hash::FxHashMap;

use crate::NodeReport;
use crate::scheduler::Scheduler;

const HOUR: f64 = 3_600_000.0;

type Requests = Vec<(Name, Amount)>;
/// An index into [`Idleness::pools`].
type PoolId = usize;

/// Pending pods of one size that may use the same nodes.
struct Demand {
    profile: Arc<PodProfile>,
    pool: PoolId,
}

impl Demand {
    fn identity(&self) -> (PoolId, &Requests) {
        (self.pool, &self.profile.requests)
    }
}

#[derive(Default)]
pub(crate) struct Idleness {
    queues: BTreeMap<Name, Arc<ClusterQueue>>,
    /// The nodes that take pods, in the order of [`NodeCache::free_capacity`]. They never change in a simulation.
    nodes: Vec<Arc<Node>>,
    positions: FxHashMap<Name, usize>,
    /// For each of `nodes`, its idle and its stranded GPUs at the last sample.
    counted: Vec<(Amount, Amount)>,
    /// Each pool says, for each of `nodes`, whether some kind of pod may use the node, leaving size aside.
    pools: Vec<Vec<bool>>,
    /// The pool for a ClusterQueue, a pod's constraints and the names of the resources that the pod requests.
    pool_ids: FxHashMap<(Name, Arc<NodeConstraints>, Vec<Name>), PoolId>,
    /// Caches whether any node of a pool is large enough for these requests.
    fits_a_node: FxHashMap<(PoolId, Requests), bool>,
    /// The pending pod sets that request GPUs, with how many there are of each size.
    pending: FxHashMap<(PoolId, Requests), (Arc<PodProfile>, i64)>,
    /// The smallest sizes among `pending` in each pool. If these fit nowhere, nothing does. None before the first
    /// sample.
    smallest: Option<Vec<Demand>>,
    /// Whether a size has come to `pending` or left it since the last sample.
    has_new_sizes: bool,
    sampled_at: Time,
    idle_gpus: Amount,
    stranded_gpus: Amount,
    idle_gpu_hours: f64,
    stranded_gpu_hours: f64,
    peak_stranded_gpus: Amount,
}

impl Idleness {
    pub(crate) fn new(node_cache: &NodeCache, cluster: &Cluster, since: Time) -> Self {
        let nodes = Vec::from_iter(node_cache.free_capacity().map(|capacity| capacity.node.clone()));
        Self {
            queues: cluster.queues.clone(),
            positions: nodes.iter().map(|node| node.name.clone()).zip(0..).collect(),
            counted: vec![(0, 0); nodes.len()],
            nodes,
            has_new_sizes: true,
            sampled_at: since,
            ..Self::default()
        }
    }

    /// `change` is 1 when the Workload starts to wait for quota or nodes, and -1 when it stops waiting.
    pub(crate) fn count(&mut self, workload: &Workload, change: i64) {
        let wants_gpus = |profile: &PodProfile| requested(profile).any(|resource| is_accelerator(resource));
        let profiles =
            || workload.pod_sets.iter().filter(|pods| pods.count > 0).filter_map(|pods| pods.profile.as_ref());
        if !profiles().any(|profile| wants_gpus(profile)) {
            return;
        }
        // No packing could help a Workload that has a pod which no node could hold even when empty.
        let demands: Option<Vec<_>> = profiles().map(|profile| self.demand(&workload.queue, profile)).collect();
        for Demand { profile, pool } in demands.into_iter().flatten().filter(|demand| wants_gpus(&demand.profile)) {
            let (_, count) = self.pending.entry((pool, profile.requests.clone())).or_insert((profile, 0));
            *count += change;
            if *count == change || *count == 0 {
                self.has_new_sizes = true;
            }
        }
    }

    /// None if the pod is too large for every node that it may use.
    fn demand(&mut self, queue_name: &Name, profile: &Arc<PodProfile>) -> Option<Demand> {
        let queue = self.queues.get(queue_name)?;
        let resources = Vec::from_iter(requested(profile).cloned());
        let key = (queue_name.clone(), profile.constraints.clone(), resources.clone());
        let pool = *self.pool_ids.entry(key).or_insert_with(|| {
            let pool = Vec::from_iter(
                self.nodes.iter().map(|node| queue.may_use_node(node, &profile.constraints, &resources)),
            );
            self.pools.iter().position(|known| *known == pool).unwrap_or_else(|| {
                self.pools.push(pool);
                self.pools.len() - 1
            })
        });
        let fits_a_node = *self.fits_a_node.entry((pool, profile.requests.clone())).or_insert_with(|| {
            let is_large_enough =
                |node: &Node| profile.requests.iter().all(|(resource, each)| *each <= node.allocatable(resource));
            self.nodes.iter().zip(&self.pools[pool]).any(|(node, may_use)| *may_use && is_large_enough(node))
        });
        fits_a_node.then(|| Demand { profile: profile.clone(), pool })
    }

    /// Call this after all decisions for the time `now` have been made. `changed` names the nodes whose pods have changed.
    pub(crate) fn sample(&mut self, node_cache: &NodeCache, changed: &[Name], now: Time) {
        let hours = (now - std::mem::replace(&mut self.sampled_at, now)) as f64 / HOUR;
        self.idle_gpu_hours += self.idle_gpus as f64 * hours;
        self.stranded_gpu_hours += self.stranded_gpus as f64 * hours;
        if std::mem::take(&mut self.has_new_sizes) && self.update_smallest() {
            node_cache.free_capacity().for_each(|capacity| self.recount(&capacity));
        } else {
            changed
                .iter()
                .filter_map(|name| node_cache.free_capacity_of(name))
                .for_each(|capacity| self.recount(&capacity));
        }
        self.peak_stranded_gpus = self.peak_stranded_gpus.max(self.stranded_gpus);
    }

    /// Returns whether the smallest sizes have changed.
    fn update_smallest(&mut self) -> bool {
        self.pending.retain(|_, (_, count)| *count > 0);
        let mut smallest = Vec::<Demand>::new();
        for (&(pool, _), (profile, _)) in &self.pending {
            if smallest.iter().all(|known| known.pool != pool || known.profile.footprint.exceeds(&profile.footprint)) {
                smallest.retain(|known| known.pool != pool || profile.footprint.exceeds(&known.profile.footprint));
                smallest.push(Demand { profile: profile.clone(), pool });
            }
        }
        smallest.sort_by(|a, b| a.identity().cmp(&b.identity()));
        let is_same = |old: &Vec<Demand>| old.iter().map(Demand::identity).eq(smallest.iter().map(Demand::identity));
        let has_changed = !self.smallest.as_ref().is_some_and(is_same);
        self.smallest = Some(smallest);
        has_changed
    }

    fn recount(&mut self, capacity: &FreeCapacity) {
        let Some(&position) = self.positions.get(&capacity.node.name) else { return };
        let idle = capacity.free_accelerators();
        let candidates = || self.smallest.iter().flatten().filter(|demand| self.pools[demand.pool][position]);
        let is_stranded = idle > 0
            && !candidates().any(|demand| capacity.is_large_enough(&demand.profile))
            && candidates().any(|demand| capacity.has_accelerator_of(&demand.profile));
        let stranded = if is_stranded { idle } else { 0 };
        let (idle_before, stranded_before) = std::mem::replace(&mut self.counted[position], (idle, stranded));
        self.idle_gpus += idle - idle_before;
        self.stranded_gpus += stranded - stranded_before;
    }

    pub(crate) fn report(&self, node_cache: &NodeCache, scheduler: &Scheduler) -> NodeReport {
        let accelerators =
            node_cache.nodes().flat_map(|node| node.resources()).filter(|(name, _)| is_accelerator(name));
        let to_u64 = |amount: Amount| u64::try_from(amount).unwrap_or(u64::MAX);
        NodeReport {
            count: node_cache.nodes().count(),
            gpus: to_u64(accelerators.map(|(_, amount)| amount).sum()),
            admitted_pods: scheduler.admitted_pods,
            pods_without_node: scheduler.pods_without_node,
            idle_gpu_hours: self.idle_gpu_hours,
            stranded_gpu_hours: self.stranded_gpu_hours,
            peak_stranded_gpus: to_u64(self.peak_stranded_gpus),
        }
    }
}

fn requested(profile: &PodProfile) -> impl Iterator<Item = &Name> {
    profile.requests.iter().filter(|(_, each)| *each > 0).map(|(resource, _)| resource)
}
