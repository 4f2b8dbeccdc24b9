//! Chooses a topology domain for each pod of an admitted Workload that waits at the topology gate.

use std::sync::Arc;

use berth_engine::{Engine, Labels, Name, NodeCache, NodeConstraints, Placement, PodSetKey};
use berth_model::pod::UnboundPod;
use berth_model::ranks;
use rustc_hash::FxHashMap;

use super::pods::PodTracker;
use crate::ids::WorkloadId;
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::ADMITTED;
use crate::store::{PodRecord, Store};

/// One pod set that has a topology assignment.
struct PlacedPodSet<'a> {
    key: PodSetKey,
    placement: &'a Placement,
    node_cache: &'a NodeCache,
    tracker: &'a PodTracker,
}

/// The waiting pods for which a domain has room, each with its new node selector.
pub(super) fn destinations<'a>(
    id: WorkloadId,
    stored: &StoredWorkload,
    store: &'a Store,
    engine: &Engine,
    tracker: &PodTracker,
) -> Vec<(&'a PodRecord, Labels)> {
    let name = stored.name_on_pods();
    let is_due = stored.is(ADMITTED) && store.pods.of(&name).any(|pod| tracker.needs_destination(pod));
    let Some(allocation) = engine.allocation(id).filter(|_| is_due) else { return Vec::new() };
    let mut destinations = Vec::new();
    for (index, assignment) in allocation.admission.pod_sets.iter().enumerate() {
        let Some(placement) = &assignment.placement else { continue };
        let pod_set = PlacedPodSet { key: (id, index), placement, node_cache: engine.node_cache(), tracker };
        let is_member =
            |pod: &&PodRecord| pod.pod_set().is_some_and(|name| stored.spec.pod_set_index(name) == Some(index));
        let members = Vec::from_iter(store.pods.of(&name).filter(is_member));
        let waiting = members.iter().filter(|pod| tracker.needs_destination(pod));
        let waiting = Vec::from_iter(waiting.filter_map(|pod| Some((*pod, pod.digest.unbound.as_deref()?))));
        let admitted = placement.domains.iter().fold(0_u32, |sum, (_, pods)| sum.saturating_add(*pods));
        let ranks = Vec::from_iter(waiting.iter().map(|(_, unbound)| stored.spec.rank(index, admitted, unbound)));
        let domains = ranks::assign(placement, &mut pod_set.free_slots(&members), &ranks);
        for ((pod, unbound), domain) in waiting.into_iter().zip(domains) {
            destinations.extend(domain.map(|domain| (pod, pod_set.selector(pod, unbound, domain, store))));
        }
    }
    destinations
}

impl PlacedPodSet<'_> {
    /// For each domain, how many more pods it takes.
    fn free_slots(&self, members: &[&PodRecord]) -> Vec<u32> {
        let mut pods_by_domain = FxHashMap::<Vec<&str>, u32>::default();
        for pod in members.iter().filter(|pod| !pod.is_terminating()) {
            let value = |level: &Name| match &pod.digest.node {
                Some(node) => Some(&**self.node_cache.node(node)?.label(level)?),
                None => self.tracker.selector(pod)?.get(&**level).map(String::as_str),
            };
            if let Some(domain) = self.placement.levels.iter().map(value).collect() {
                *pods_by_domain.entry(domain).or_default() += 1;
            }
        }
        let assumed_by_node = self.node_cache.valid_assumed_pods(self.key);
        let free = |(values, assigned): &(Vec<Name>, u32)| {
            let with_room = assumed_by_node
                .as_ref()
                .map_or(*assigned, |by_node| values.last().and_then(|node| by_node.get(node)).copied().unwrap_or(0));
            let present = pods_by_domain.get(&Vec::from_iter(values.iter().map(|value| &**value)));
            with_room.min(*assigned).saturating_sub(present.copied().unwrap_or(0))
        };
        self.placement.domains.iter().map(free).collect()
    }

    /// The pod's node selector, with the labels of the domain added if the pod can be held to it.
    fn selector(&self, pod: &PodRecord, unbound: &UnboundPod, domain: usize, store: &Store) -> Labels {
        let ((values, _), mut selector) = (&self.placement.domains[domain], unbound.selector.clone());
        let hostname = values.last().filter(|_| self.placement.pins());
        if self.may_pin(pod, unbound, hostname, store) {
            for (level, value) in self.placement.levels.iter().zip(values) {
                selector.entry(level.to_string()).or_insert_with(|| value.to_string());
            }
        }
        selector
    }

    /// A pod may differ from its template, since webhooks change pods and a StatefulSet adds volumes. Such a pod is left
    /// to kube-scheduler, unless its job asked for a topology and the node can reach the pod's volumes. `hostname` is
    /// None if the domain is wider than one node.
    fn may_pin(&self, pod: &PodRecord, unbound: &UnboundPod, hostname: Option<&Name>, store: &Store) -> bool {
        let node = hostname.and_then(|hostname| self.node_cache.node_at(hostname));
        let mut of_volumes = Arc::<NodeConstraints>::default();
        store.catalog.narrow_to_volumes(&mut of_volumes, &pod.namespace, &unbound.volume_claims);
        if node.is_some_and(|node| !of_volumes.accept_labels(node)) {
            return false;
        }
        let Some(planned) = self.node_cache.planned_without_topology(self.key) else { return true };
        let accepts_node = hostname.is_none() || node.is_some_and(|node| unbound.constraints.accept(node, &[]));
        accepts_node
            && unbound.is_modelled
            && (!unbound.has_claims || planned.has_devices())
            && !pod.digest.footprint.exceeds(planned)
    }
}
