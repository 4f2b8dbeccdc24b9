//! Simulates kube-scheduler: binds each pod of an admitted Workload to the emptiest feasible node.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_engine::{
    Admission, BoundPod, ClusterQueue, Flavor, FreeCapacity, Name, NodeCache, Placement, PodId, PodProfile, PodSetKey,
    PodState, Workload, WorkloadId,
};
use rustc_hash::FxHashMap;

/// Identical pods that are not bound yet.
struct UnboundPods {
    owner: PodSetKey,
    profile: Arc<PodProfile>,
    flavors: Vec<Arc<Flavor>>,
    /// Their topology assignment, and the index of their domain in it.
    domain: Option<(Arc<Placement>, usize)>,
    pods: u32,
}

#[derive(Default)]
pub(crate) struct Scheduler {
    /// The unbound pods of each Workload, in the order of admission.
    pending: BTreeMap<u64, Vec<UnboundPods>>,
    /// Each Workload's key in `pending`.
    pending_keys: FxHashMap<WorkloadId, u64>,
    /// The node of each bound pod.
    bound_to: FxHashMap<WorkloadId, Vec<Name>>,
    /// The nodes that pods have left since the pending pods were last tried.
    freed: Vec<Name>,
    /// The nodes that pods have come to or left since the last call of [`Self::take_changed_nodes`].
    changed: Vec<Name>,
    last_serial: u64,
    pub(crate) admitted_pods: u64,
    /// The admitted pods that fitted no node at the time of their admission.
    pub(crate) pods_without_node: u64,
}

impl Scheduler {
    /// Binds as many pods as fit, and returns whether the Workload can run. Pods for an autoscaled flavor get new nodes
    /// at once, unless `may_get_nodes` is false because they are too large for the flavor's node shapes.
    pub(crate) fn launch(
        &mut self,
        nodes: &mut NodeCache,
        queue: &ClusterQueue,
        (id, workload): (WorkloadId, &Workload),
        (admission, may_get_nodes): (&Admission, bool),
    ) -> bool {
        let mut all = Vec::new();
        for (pod_set, (pods, assignment)) in workload.pod_sets.iter().zip(&admission.pod_sets).enumerate() {
            let Some(profile) = &pods.profile else { continue };
            let flavors = queue.flavors_named(assignment.resources.iter().map(|assigned| &assigned.flavor));
            let pending = |domain, pods| UnboundPods {
                owner: (id, pod_set),
                profile: profile.clone(),
                flavors: flavors.clone(),
                domain,
                pods,
            };
            match &assignment.placement {
                Some(placement) => {
                    let domains = placement.domains.iter().enumerate();
                    all.extend(domains.map(|(domain, (_, pods))| pending(Some((placement.clone(), domain)), *pods)));
                }
                None => all.push(pending(None, assignment.count)),
            }
        }
        self.admitted_pods += admission.pods();
        self.bind(nodes, &mut all, None);
        all.retain(|left| {
            !may_get_nodes || !left.flavors.iter().any(|flavor| flavor.awaits_nodes || !flavor.shapes.is_empty())
        });
        if all.is_empty() {
            return true;
        }
        self.pods_without_node += all.iter().map(|left| u64::from(left.pods)).sum::<u64>();
        self.last_serial += 1;
        self.pending_keys.insert(id, self.last_serial);
        self.pending.insert(self.last_serial, all);
        false
    }

    fn bind(&mut self, nodes: &mut NodeCache, all: &mut Vec<UnboundPods>, among: Option<&[Name]>) {
        for pending in all.iter_mut() {
            while pending.pods > 0
                && let Some(node) = pending.best_node(nodes, among)
            {
                (self.last_serial, pending.pods) = (self.last_serial + 1, pending.pods - 1);
                let pod = BoundPod {
                    owner: Some(pending.owner),
                    footprint: pending.profile.footprint.clone(),
                    state: PodState::Bound,
                };
                nodes.put_pod(PodId(self.last_serial), &node, pod);
                self.changed.push(node.clone());
                self.bound_to.entry(pending.owner.0).or_default().push(node);
            }
        }
        all.retain(|pending| pending.pods > 0);
    }

    pub(crate) fn stop(&mut self, nodes: &mut NodeCache, id: WorkloadId) {
        nodes.remove_workload(id);
        self.pending_keys.remove(&id).and_then(|key| self.pending.remove(&key));
        let left = self.bound_to.remove(&id).unwrap_or_default();
        self.changed.extend_from_slice(&left);
        self.freed.extend(left);
    }

    pub(crate) fn take_changed_nodes(&mut self) -> Vec<Name> {
        std::mem::take(&mut self.changed)
    }

    /// Offers the freed nodes to the pending pods. Returns the Workloads whose pods are now all bound.
    pub(crate) fn retry(&mut self, nodes: &mut NodeCache) -> Vec<WorkloadId> {
        let (mut freed, mut complete) = (std::mem::take(&mut self.freed), Vec::new());
        if freed.is_empty() {
            return complete;
        }
        freed.sort_unstable();
        freed.dedup();
        let mut pending = std::mem::take(&mut self.pending);
        pending.retain(|_, all| {
            let id = all.first().map(|first| first.owner.0);
            self.bind(nodes, all, Some(&freed));
            complete.extend(id.filter(|_| all.is_empty()));
            !all.is_empty()
        });
        self.pending = pending;
        complete.iter().for_each(|id| _ = self.pending_keys.remove(id));
        complete
    }
}

impl UnboundPods {
    fn best_node(&self, nodes: &NodeCache, among: Option<&[Name]>) -> Option<Name> {
        let domain = self.domain.as_ref().map(|(placement, domain)| (placement, &placement.domains[*domain].0));
        let pinned =
            domain.filter(|(placement, _)| placement.pins()).and_then(|(_, values)| nodes.node_at(values.last()?));
        let among = pinned.map(|node| std::slice::from_ref(&node.name)).or(among);
        let is_within = |capacity: &FreeCapacity| {
            let mut wanted = domain.into_iter().flat_map(|(placement, values)| placement.levels.iter().zip(values));
            wanted.all(|(level, value)| capacity.node.label(level) == Some(value))
        };
        let feasible = nodes.feasible_nodes(&self.profile, &self.flavors, among).into_iter().filter(is_within);
        let scored = feasible.map(|capacity| (self.emptiness(&capacity), capacity.node));
        scored.min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, node)| node.name.clone())
    }

    /// Scores a node as kube-scheduler does by default: by the fractions of CPU and memory that would be left. GPUs do
    /// not count.
    fn emptiness(&self, capacity: &FreeCapacity) -> f64 {
        let asked = |resource: &str| {
            self.profile.requests.iter().find(|(name, _)| **name == *resource).map_or(0, |(_, amount)| *amount)
        };
        let scored = capacity.resources().filter(|(resource, ..)| matches!(*resource, "cpu" | "memory"));
        scored.map(|(resource, free, all)| (free - asked(resource)) as f64 / all as f64).sum()
    }
}
