//! The hardware and its use, for `berth top`: by flavor, by team, and node by node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_engine::Node;
use berth_engine::{Amount, Flavor, Name, NodeHealth, Quota, ResourceGroup, Synced, is_accelerator};
use berth_model::amounts::in_units;
use berth_model::catalog::Catalog;
use berth_report::answers::FreeDevices;
use berth_report::answers::ReservationSummary;
use berth_report::answers::{
    JobFilter, NodeInventory, PendingPods, PodOnNode, Pool, Team, TeamUsage, Top, UnavailableNodes,
};
use rustc_hash::FxHashMap;

use super::job_state::{group, live_pods};
use super::{View, WorkloadView, is_in};
use crate::scheduler::QueueState;

/// Each flavor and resource that the groups have a quota for.
pub(super) fn quotas(groups: &[ResourceGroup]) -> impl Iterator<Item = (&Arc<Flavor>, &Name, &Quota)> {
    groups.iter().flat_map(|group| {
        (group.flavors.iter()).flat_map(|offer| {
            group.resources.iter().zip(&offer.quotas).map(|(name, quota)| (&offer.flavor, name, quota))
        })
    })
}

/// The names of the ClusterQueues that the LocalQueues of the scope point to.
pub(super) fn cluster_queues_of<'a>(catalog: &'a Catalog, scope: Option<&str>) -> BTreeSet<&'a str> {
    let namespaces = catalog.local_queues.iter().filter(|(namespace, _)| is_in(scope, namespace));
    namespaces.flat_map(|(_, queues)| queues.values()).map(|local| local.spec.cluster_queue.as_str()).collect()
}

/// The flavors that the namespace can use or, without a scope, that any ClusterQueue has.
pub(super) fn flavors_in<'a>(catalog: &'a Catalog, scope: Option<&str>) -> BTreeMap<&'a Name, &'a Arc<Flavor>> {
    let usable = scope.map(|_| cluster_queues_of(catalog, scope));
    let queues = catalog.cluster().queues.iter();
    let queues = queues.filter(|(name, _)| usable.as_ref().is_none_or(|usable| usable.contains(&***name)));
    queues.flat_map(|(_, queue)| queue.flavors()).map(|flavor| (&flavor.name, flavor)).collect()
}

#[derive(Default)]
struct PoolTotals {
    quota: Amount,
    used: Amount,
}

/// One pool for each flavor and resource, accelerators first.
pub(super) fn pools(view: &View, scope: Option<&str>) -> Vec<Pool> {
    let (cluster, mut totals) = (view.store.catalog.cluster(), BTreeMap::<_, PoolTotals>::new());
    let of_cohorts = cluster.cohorts.values().map(|cohort| &cohort.groups);
    let groups = cluster.queues.values().map(|queue| &queue.groups).chain(of_cohorts);
    for (flavor, resource, quota) in groups.flat_map(|groups| quotas(groups)) {
        let totals = totals.entry((&flavor.name, resource)).or_default();
        totals.quota = totals.quota.saturating_add(quota.nominal);
    }
    let queue_usage = &view.scheduler.cache.queue_usage;
    for ((flavor, resource), amount) in
        cluster.queues.keys().flat_map(|name| queue_usage.of_cluster_queue(name).reserved())
    {
        totals.entry((flavor, resource)).or_default().used += amount;
    }
    let nodes_of = |flavor| Vec::from_iter(view.engine().node_cache().nodes().filter(|node| node.belongs_to(flavor)));
    let flavors = flavors_in(&view.store.catalog, scope).into_iter();
    let nodes_by_flavor = BTreeMap::from_iter(flavors.map(|(name, flavor)| (name, nodes_of(flavor))));
    let unavailable_pools = view.unavailable_pools();
    let pools = totals.into_iter().filter_map(|((flavor, resource), PoolTotals { quota, used })| {
        let nodes = nodes_by_flavor.get(flavor)?;
        let of_devices =
            |node: &Node| view.store.catalog.device_index().map_or(0, |index| index.capacity(&node.name, resource));
        let amount_on = |node: &&Arc<Node>| node.allocatable(resource).max(of_devices(node));
        let capacity = nodes.iter().map(amount_on).sum();
        let closed = unavailable_pools.get(flavor).map(|pool| {
            let unavailable = nodes.iter().filter(|node| view.store.nodes.unavailable.contains_key(&node.name));
            let capacity = in_units(resource, unavailable.map(amount_on).sum());
            UnavailableNodes { nodes: pool.closed_nodes(), capacity, cause: pool.causes() }
        });
        let [capacity, quota, used] = [capacity, quota, used].map(|amount| in_units(resource, amount));
        let is_mapped =
            view.store.catalog.settings.resources.device_class_mappings.iter().any(|it| *it.name == **resource);
        let (flavor, resource, is_accelerator) =
            (flavor.clone(), resource.clone(), is_mapped || is_accelerator(resource));
        Some(Pool { flavor, resource, is_accelerator, nodes: nodes.len(), capacity, closed, quota, used })
    });
    let mut pools = Vec::from_iter(pools);
    pools.sort_by_key(|pool| !pool.is_accelerator);
    pools
}

/// For each LocalQueue, the numbers of jobs that run, are starting and wait.
fn job_counts<'a>(view: &View<'a>, scope: Option<&str>) -> FxHashMap<(&'a str, &'a str), [i32; 3]> {
    let mut counts = FxHashMap::<_, [i32; 3]>::default();
    for (_, stored) in
        view.store.workloads.iter().filter(|(_, stored)| is_in(scope, &stored.meta.namespace) && !stored.is_variant())
    {
        let column = match group(view.store, stored) {
            JobFilter::Running => 0,
            JobFilter::Starting => 1,
            JobFilter::Waiting => 2,
            _ => continue,
        };
        counts.entry((&*stored.meta.namespace, &*stored.spec.queue)).or_default()[column] += 1;
    }
    counts
}

/// Empty unless the ResourceClaims can be read.
fn devices(view: &View, scope: Option<&str>) -> Vec<FreeDevices> {
    let flavors = flavors_in(&view.store.catalog, scope).into_values().filter(|_| view.store.catalog.knows_allocations);
    let of_flavor = |flavor: &Arc<Flavor>| {
        let (name, kinds) = (flavor.name.clone(), view.engine().node_cache().free_devices(flavor).into_iter());
        kinds.map(move |(device, [free, when_empty])| FreeDevices { flavor: name.clone(), device, free, when_empty })
    };
    flavors.flat_map(of_flavor).collect()
}

pub(crate) fn top(view: &View, scope: Option<&str>) -> Top {
    let namespaces = view.store.catalog.local_queues.iter().filter(|(namespace, _)| is_in(scope, namespace));
    let locals = namespaces.flat_map(|(namespace, queues)| queues.iter().map(move |queue| (namespace, queue)));
    let counts = job_counts(view, scope);
    let teams =
        locals.map(|(namespace, (name, local))| {
            let totals = view.scheduler.cache.queue_usage.of_local_queue(namespace, name);
            let uses = BTreeMap::from_iter(totals.reserved()).into_iter().map(|((flavor, resource), amount)| {
                TeamUsage { flavor: flavor.clone(), resource: resource.clone(), amount: in_units(resource, amount) }
            });
            let [running, starting, waiting] = counts.get(&(namespace, name)).copied().unwrap_or_default();
            Team {
                namespace: namespace.clone(),
                local_queue: name.clone(),
                cluster_queue: local.spec.cluster_queue.clone(),
                running,
                starting,
                waiting,
                inactive_because: view.store.catalog.route(namespace, name).err().map(|reason| reason.to_string()),
                uses: uses.collect(),
            }
        });
    Top {
        clusters: super::workers::summaries(view, scope),
        at: view.store.now,
        pools: pools(view, scope),
        devices: devices(view, scope),
        teams: teams.collect(),
        reservations: ReservationSummary::all(view.engine().reserved_rooms(), scope),
    }
}

/// The pods that wait for accelerators: those of queued Workloads, and those of admitted Workloads that have no node.
fn pending_pods(view: &View) -> Vec<PendingPods> {
    let mut sizes = FxHashMap::<_, BTreeSet<_>>::default();
    for WorkloadView { id, stored, entry } in view.workloads() {
        let Some(workload) = view.engine().workload(id) else { continue };
        let is_queued = matches!(entry.state, QueueState::Queued(_));
        if !is_queued && !stored.may_run() {
            continue;
        }
        for pods in workload.pod_sets.iter().filter(|pods| pods.count > 0) {
            // An admitted pod also selects the nodes of its flavor.
            let unbound = || {
                let mut of_set = live_pods(view.store, stored).filter(|pod| pod.pod_set() == Some(&pods.name));
                of_set.find_map(|pod| pod.digest.unbound.as_ref()).map(|unbound| &unbound.constraints)
            };
            let Some(constraints) = (if is_queued { Some(&pods.constraints) } else { unbound() }) else { continue };
            let requests = pods.profile.as_ref().map_or(&pods.requests, |profile| &profile.requests);
            let size = Vec::from_iter(requests.iter().filter(|(_, each)| *each > 0).cloned());
            if size.iter().any(|(name, _)| is_accelerator(name)) {
                let resources = Vec::from_iter(size.iter().map(|(name, _)| name.clone()));
                sizes.entry((&workload.queue, constraints, resources)).or_default().insert(size);
            }
        }
    }
    let groups = sizes.into_iter().filter_map(|((queue, constraints, resources), sizes)| {
        let queue = view.store.catalog.cluster().queues.get(queue)?.clone();
        Some(PendingPods { queue, constraints: constraints.clone(), resources, sizes })
    });
    groups.collect()
}

pub(crate) fn node_inventory(view: &View, scope: Option<&str>) -> NodeInventory {
    let node_cache = view.engine().node_cache();
    NodeInventory {
        at: view.store.now,
        nodes: node_cache
            .nodes()
            .map(|node| (node.clone(), node_cache.health(&node.name) == NodeHealth::Schedulable))
            .collect(),
        unavailable: view.store.nodes.unavailable.iter().map(|(name, cause)| (name.clone(), *cause)).collect(),
        flavors: flavors_in(&view.store.catalog, scope).into_values().cloned().collect(),
        waiting: pending_pods(view),
    }
}

/// None unless all pods are watched.
pub(crate) fn pods_on_nodes(view: &View) -> Option<Vec<PodOnNode>> {
    let pods = (view.engine().synced() == Synced::NodesAndPods).then(|| view.store.pods.iter())?;
    Some(pods.filter_map(|pod| PodOnNode::of(pod.namespace.clone(), &pod.digest)).collect())
}

/// For the metrics on idle GPUs. None on a standby, and in a cluster without GPUs.
pub(crate) fn gpu_inventory(view: &View) -> Option<(NodeInventory, Option<Vec<PodOnNode>>)> {
    let has_gpus =
        view.engine().node_cache().nodes().any(|node| node.resources().any(|(name, _)| is_accelerator(name)));
    (view.is_leading && has_gpus).then(|| (node_inventory(view, None), pods_on_nodes(view)))
}
