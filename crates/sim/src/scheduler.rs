//! Stands in for kube-scheduler: binds the pods of admitted Workloads, each to the emptiest node that it may take.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_engine::{
    Admission, BoundPod, ClusterQueue, Flavor, FreeCapacity, Name, NodeCache, Placement, PodId, PodProfile, PodSetKey,
    PodState, Workload, WorkloadId,
};
use rustc_hash::FxHashMap;

/// Like pods that are not bound yet.
struct Pending {
    owner: PodSetKey,
    profile: Arc<PodProfile>,
    flavors: Vec<Arc<Flavor>>,
    /// A placement, and the one of its domains that they are sent to.
    domain: Option<(Arc<Placement>, usize)>,
    pods: u32,
}

#[derive(Default)]
pub(crate) struct Scheduler {
    /// By the order of admission.
    pending: BTreeMap<u64, Vec<Pending>>,
    turns: FxHashMap<WorkloadId, u64>,
    homes: FxHashMap<WorkloadId, Vec<Name>>,
    /// The nodes that pods have left since the pending ones were last tried.
    freed: Vec<Name>,
    last_serial: u64,
    pub(crate) admitted_pods: u64,
    /// Those that fitted no node when they were admitted.
    pub(crate) homeless_pods: u64,
}

impl Scheduler {
    /// Binds what it can, and says whether that was all. Pods for a pool that can grow get new nodes at once,
    /// unless `may_get_nodes` says that they are too large for the shapes that it declares.
    pub(crate) fn launch(
        &mut self,
        fleet: &mut NodeCache,
        queue: &ClusterQueue,
        (id, workload): (WorkloadId, &Workload),
        (admission, may_get_nodes): (&Admission, bool),
    ) -> bool {
        let mut all = Vec::new();
        for (pod_set, (pods, given)) in workload.pod_sets.iter().zip(&admission.pod_sets).enumerate() {
            let Some(profile) = &pods.profile else { continue };
            let flavors = queue.flavors_named(given.resources.iter().map(|grant| &grant.flavor));
            let pending = |domain, pods| Pending {
                owner: (id, pod_set),
                profile: profile.clone(),
                flavors: flavors.clone(),
                domain,
                pods,
            };
            match &given.placement {
                Some(placement) => {
                    let domains = placement.domains.iter().enumerate();
                    all.extend(domains.map(|(domain, (_, pods))| pending(Some((placement.clone(), domain)), *pods)));
                }
                None => all.push(pending(None, given.count)),
            }
        }
        self.admitted_pods += admission.pods();
        self.bind(fleet, &mut all, None);
        all.retain(|left| {
            !may_get_nodes || !left.flavors.iter().any(|flavor| flavor.awaits_nodes || !flavor.shapes.is_empty())
        });
        if all.is_empty() {
            return true;
        }
        self.homeless_pods += all.iter().map(|left| u64::from(left.pods)).sum::<u64>();
        self.last_serial += 1;
        self.turns.insert(id, self.last_serial);
        self.pending.insert(self.last_serial, all);
        false
    }

    fn bind(&mut self, fleet: &mut NodeCache, all: &mut Vec<Pending>, among: Option<&[Name]>) {
        for pending in all.iter_mut() {
            while pending.pods > 0
                && let Some(node) = pending.best_node(fleet, among)
            {
                (self.last_serial, pending.pods) = (self.last_serial + 1, pending.pods - 1);
                let tenant = BoundPod {
                    owner: Some(pending.owner),
                    footprint: pending.profile.footprint.clone(),
                    state: PodState::Bound,
                };
                fleet.put_pod(PodId(self.last_serial), &node, tenant);
                self.homes.entry(pending.owner.0).or_default().push(node);
            }
        }
        all.retain(|pending| pending.pods > 0);
    }

    pub(crate) fn stop(&mut self, fleet: &mut NodeCache, id: WorkloadId) {
        fleet.remove_workload(id);
        self.turns.remove(&id).and_then(|turn| self.pending.remove(&turn));
        self.freed.extend(self.homes.remove(&id).into_iter().flatten());
    }

    /// Offers the freed nodes to the pending pods. Returns the Workloads whose pods are now all bound.
    pub(crate) fn retry(&mut self, fleet: &mut NodeCache) -> Vec<WorkloadId> {
        let (mut freed, mut complete) = (std::mem::take(&mut self.freed), Vec::new());
        if freed.is_empty() {
            return complete;
        }
        freed.sort_unstable();
        freed.dedup();
        let mut pending = std::mem::take(&mut self.pending);
        pending.retain(|_, all| {
            let id = all.first().map(|first| first.owner.0);
            self.bind(fleet, all, Some(&freed));
            complete.extend(id.filter(|_| all.is_empty()));
            !all.is_empty()
        });
        self.pending = pending;
        complete.iter().for_each(|id| _ = self.turns.remove(id));
        complete
    }
}

impl Pending {
    fn best_node(&self, fleet: &NodeCache, among: Option<&[Name]>) -> Option<Name> {
        let domain = self.domain.as_ref().map(|(placement, domain)| (placement, &placement.domains[*domain].0));
        let pinned =
            domain.filter(|(placement, _)| placement.pins()).and_then(|(_, values)| fleet.node_at(values.last()?));
        let among = pinned.map(|node| std::slice::from_ref(&node.name)).or(among);
        let is_within = |vacancy: &FreeCapacity| {
            let mut wanted = domain.into_iter().flat_map(|(placement, values)| placement.levels.iter().zip(values));
            wanted.all(|(level, value)| vacancy.node.label(level) == Some(value))
        };
        let openings = fleet.feasible_nodes(&self.profile, &self.flavors, among).into_iter().filter(is_within);
        let scored = openings.map(|vacancy| (self.emptiness(&vacancy), vacancy.node));
        scored.min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, node)| node.name.clone())
    }

    /// As kube-scheduler's default does, it goes by the fractions of CPU and memory that would be left, not by GPUs.
    fn emptiness(&self, vacancy: &FreeCapacity) -> f64 {
        let asked =
            |resource: &str| self.profile.requests.iter().find(|own| *own.0 == *resource).map_or(0, |own| own.1);
        let scored = vacancy.resources().filter(|(resource, ..)| matches!(*resource, "cpu" | "memory"));
        scored.map(|(resource, free, all)| (free - asked(resource)) as f64 / all as f64).sum()
    }
}
