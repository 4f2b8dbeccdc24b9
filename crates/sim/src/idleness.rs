//! Idle GPUs over time, and those of them that are stranded: pods wait that may use their node, but none fits there.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_engine::{
    Amount, Cluster, ClusterQueue, Name, Node, NodeCache, NodeConstraints, PodProfile, ResourceGroup, Time, Workload,
    is_accelerator,
};
use rustc_hash::FxHashMap;

use crate::NodeReport;
use crate::scheduler::Scheduler;

const HOUR: f64 = 3_600_000.0;

type Requests = Vec<(Name, Amount)>;
/// A place in [`Idleness::pools`].
type PoolId = usize;

/// Pods of one size that may use the same nodes.
struct Demand {
    profile: Arc<PodProfile>,
    pool: PoolId,
}

pub(crate) struct Idleness {
    queues: BTreeMap<Name, Arc<ClusterQueue>>,
    /// The nodes that take pods, in the order of [`NodeCache::vacancies`]. They never change in a simulation.
    nodes: Vec<Arc<Node>>,
    /// For each of `nodes`, whether the pods may use it, whatever its size.
    pools: Vec<Vec<bool>>,
    /// By the pods' ClusterQueue, their constraints and the resources that they request.
    pool_ids: FxHashMap<(Name, Arc<NodeConstraints>, Vec<Name>), PoolId>,
    /// Whether any node of the pool is large enough.
    is_possible: FxHashMap<(PoolId, Requests), bool>,
    /// The pod sets that want GPUs and wait, with their number.
    waiting: FxHashMap<(PoolId, Requests), (Arc<PodProfile>, i64)>,
    /// Those of `waiting` that need no more than another in their pool does. None if it is out of date.
    smallest: Option<Vec<Demand>>,
    since: Time,
    /// Idle and stranded, in that order.
    now: [Amount; 2],
    hours: [f64; 2],
    most_stranded: Amount,
}

impl Idleness {
    pub(crate) fn new(fleet: &NodeCache, cluster: &Cluster, since: Time) -> Self {
        Self {
            queues: cluster.queues.clone(),
            nodes: fleet.free_capacity().map(|vacancy| vacancy.node.clone()).collect(),
            pools: Vec::new(),
            pool_ids: FxHashMap::default(),
            is_possible: FxHashMap::default(),
            waiting: FxHashMap::default(),
            smallest: None,
            since,
            now: [0; 2],
            hours: [0.0; 2],
            most_stranded: 0,
        }
    }

    /// `change` is 1 when the Workload begins to wait, and -1 when it stops.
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
            let (_, count) = self.waiting.entry((pool, profile.requests.clone())).or_insert((profile, 0));
            *count += change;
            if *count == change || *count == 0 {
                self.smallest = None;
            }
        }
    }

    /// None if no node that such a pod may use is large enough for it.
    fn demand(&mut self, queue_name: &Name, profile: &Arc<PodProfile>) -> Option<Demand> {
        let queue = self.queues.get(queue_name)?;
        let key = (queue_name.clone(), profile.constraints.clone(), requested(profile).cloned().collect());
        let pool = *self.pool_ids.entry(key).or_insert_with(|| {
            let pool = Vec::from_iter(self.nodes.iter().map(|node| may_use(queue, profile, node)));
            self.pools.iter().position(|known| *known == pool).unwrap_or_else(|| {
                self.pools.push(pool);
                self.pools.len() - 1
            })
        });
        let is_possible = *self.is_possible.entry((pool, profile.requests.clone())).or_insert_with(|| {
            let is_large_enough =
                |node: &Node| profile.requests.iter().all(|(resource, each)| *each <= node.allocatable(resource));
            self.nodes.iter().zip(&self.pools[pool]).any(|(node, may_use)| *may_use && is_large_enough(node))
        });
        is_possible.then(|| Demand { profile: profile.clone(), pool })
    }

    /// Call it once all is decided for the moment.
    pub(crate) fn sample(&mut self, fleet: &NodeCache, now: Time) {
        let span = (now - std::mem::replace(&mut self.since, now)) as f64 / HOUR;
        self.hours = [0, 1].map(|kind| self.hours[kind] + self.now[kind] as f64 * span);
        let smallest = self.smallest.get_or_insert_with(|| {
            self.waiting.retain(|_, (_, count)| *count > 0);
            let mut smallest = Vec::<Demand>::new();
            for (&(pool, _), (profile, _)) in &self.waiting {
                if smallest
                    .iter()
                    .all(|known| known.pool != pool || known.profile.footprint.exceeds(&profile.footprint))
                {
                    smallest.retain(|known| known.pool != pool || profile.footprint.exceeds(&known.profile.footprint));
                    smallest.push(Demand { profile: profile.clone(), pool });
                }
            }
            smallest
        });
        self.now = [0; 2];
        for (place, vacancy) in fleet.free_capacity().enumerate() {
            let idle = vacancy.free_accelerators();
            let candidates = || smallest.iter().filter(|demand| self.pools[demand.pool][place]);
            let is_stranded = idle > 0
                && !candidates().any(|demand| vacancy.is_large_enough(&demand.profile))
                && candidates().any(|demand| vacancy.has_accelerator_of(&demand.profile));
            self.now = [self.now[0] + idle, self.now[1] + if is_stranded { idle } else { 0 }];
        }
        self.most_stranded = self.most_stranded.max(self.now[1]);
    }

    pub(crate) fn report(&self, fleet: &NodeCache, scheduler: &Scheduler) -> NodeReport {
        let stocks = fleet.nodes().flat_map(|node| node.resources()).filter(|(name, _)| is_accelerator(name));
        let narrow = |amount: Amount| u64::try_from(amount).unwrap_or(u64::MAX);
        NodeReport {
            count: fleet.nodes().count(),
            gpus: narrow(stocks.map(|(_, amount)| amount).sum()),
            admitted_pods: scheduler.admitted_pods,
            pods_without_node: scheduler.homeless_pods,
            idle_gpu_hours: self.hours[0],
            stranded_gpu_hours: self.hours[1],
            peak_stranded_gpus: narrow(self.most_stranded),
        }
    }
}

fn requested(profile: &PodProfile) -> impl Iterator<Item = &Name> {
    profile.requests.iter().filter(|(_, each)| *each > 0).map(|(resource, _)| resource)
}

/// Whether the queue has flavors on the node for what the pod requests, and the pod's constraints accept the node with
/// the tolerations of those flavors.
fn may_use(queue: &ClusterQueue, profile: &PodProfile, node: &Node) -> bool {
    let is_needed = |group: &&ResourceGroup| requested(profile).any(|resource| group.resources.contains(resource));
    let mut flavors = Vec::new();
    for group in queue.groups.iter().filter(is_needed) {
        let offered = group.flavors.iter().map(|offer| &offer.flavor);
        let before = flavors.len();
        flavors.extend(offered.filter(|flavor| node.belongs_to(flavor)).cloned());
        if flavors.len() == before {
            return false;
        }
    }
    profile.constraints.accept(node, &flavors)
}
