//! Counts what the pods of a Workload use, and holds that against its admission.

use std::sync::Arc;

use berth_engine::{Admission, AssignedResource, Flavor, Name, PODS};
use berth_model::jobs::POD;
use berth_model::pod::PodCharge;
use rustc_hash::FxHashMap;

use super::{TrackedPod, WorkloadPods};
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::excess::{Excess, SimilarPods};
use crate::state::directory::Key;
use crate::state::lanes::Lane;
use crate::state::pods::PodRecord;
use crate::state::{Id, State};

/// The result of counting the pods of one Workload.
#[derive(Default)]
pub(super) struct Count {
    /// The ClusterQueue and the LocalQueue. None if no queue is responsible for the pods.
    pub(super) queues: Option<(Name, Name)>,
    /// What the Workload holds now.
    pub(super) held: Option<Admission>,
    pub(super) similar: Vec<SimilarPods>,
    /// Each pod that runs and has not been deleted, with its place in `similar`.
    pub(super) running: Vec<(Id, usize)>,
    pub(super) excess: Excess,
    pub(super) has_gated_pods: bool,
    has_pods_on_failed_nodes: bool,
}

impl State {
    /// Brings the charges up to date with all that was observed. It must come before any decision.
    pub(in crate::state) fn count_pods(&mut self) {
        while let Some(id) = self.pod_charges.timers.pop_due(self.now) {
            self.recount_excess_of(id);
        }
        while self.unlisted.is_empty()
            && let Some(key) = self.pod_charges.dirty.pop_first()
        {
            let Some(entry) = self.pod_charges.by_workload.get(&key) else { continue };
            let count = self.count(&key, entry);
            self.note_count(&key, &count);
            self.charge_excess(&key, &count);
            if self.pod_charges.by_workload.get(&key).is_some_and(|entry| entry.pods.is_empty()) {
                self.pod_charges.by_workload.remove(&key);
            }
        }
    }

    /// `id` may be one under which the engine knows an excess.
    pub(in crate::state) fn recount_excess_of(&mut self, id: Id) {
        self.pod_charges.dirty.extend(self.pod_charges.by_engine_id.get(&id).cloned());
    }

    /// The Workload of that name as it is stored. For an elastic job, it is the one that holds quota.
    pub(super) fn stored_workload(&self, key: &Key) -> Option<(Id, &StoredWorkload)> {
        self.holder_of(key).and_then(|id| Some((id, &self.workloads.get(&id)?.stored)))
    }

    /// The Workload that says on which queue and flavors the pods were admitted, even if it has finished or is gone.
    pub(super) fn admitting_workload(&self, key: &Key) -> Option<&StoredWorkload> {
        let stored =
            self.stored_workload(key).map(|(_, stored)| stored).filter(|stored| stored.status.admission.is_some());
        stored.or_else(|| self.pod_charges.by_workload.get(key)?.deleted.as_deref())
    }

    fn queues_of_pods(&self, key: &Key, entry: &WorkloadPods) -> Option<(Name, Name)> {
        if let Some(stored) = self.admitting_workload(key) {
            let admission = stored.status.admission.as_ref()?;
            return Some((admission.cluster_queue.as_str().into(), stored.spec.queue.as_str().into()));
        }
        self.catalog.namespace_policy(&key.0).filter(|namespace_policy| namespace_policy.is_managed)?;
        let waits_in = self.stored_workload(key).map(|(_, stored)| &*stored.spec.queue);
        entry.pods.iter().filter_map(|id| self.pod_charges.pods.get(id)).find_map(|pod| {
            let of_job = || self.queued_job_of(self.job_with(pod.owner.as_ref()?)?)?.digest.queue.as_deref();
            let local = pod.charge.local_queue.as_deref().or(waits_in).or_else(of_job);
            self.catalog.queues_for(&key.0, local, pod.charge.cluster_queue.as_deref())
        })
    }

    /// A gated pod counts from the moment that Berth decides to lift its gate.
    fn is_charged(&self, id: Id, record: &PodRecord) -> bool {
        let is_being_released =
            record.digest.node.is_none() && (record.is_let_through || self.exchanges.is_unsettled(id));
        (self.may_run(record) && !record.digest.is_past_grace)
            || (is_being_released && record.digest.stops_by.is_none())
    }

    fn count(&self, key: &Key, entry: &WorkloadPods) -> Count {
        let Some(queues) = self.queues_of_pods(key, entry) else { return Count::default() };
        let admitting = self.admitting_workload(key);
        let admitted = admitting.and_then(|stored| self.last_held(stored));
        let holds_quota = self.stored_workload(key).is_some_and(|(_, stored)| stored.admission().is_some());
        let flavors = self.granted_flavors(&queues.0, admitted.as_ref());
        let mut count = Count::default();
        let mut places = FxHashMap::<(Option<usize>, *const PodCharge, Option<&Name>), usize>::default();
        for &id in &entry.pods {
            let (Some(pod), Some(record)) = (self.pod_charges.pods.get(&id), self.pods.records.get(&id)) else {
                continue;
            };
            count.has_gated_pods |= record.elastic_gate().is_some();
            if !self.is_charged(id, record) {
                count.has_pods_on_failed_nodes |= record.digest.node.as_ref().is_some_and(|node| self.has_failed(node));
                continue;
            }
            let pod_set =
                admitting.zip(pod.pod_set.as_ref()).and_then(|(stored, name)| stored.spec.pod_set_index(name));
            // The node matters only for a pod that may not be on the flavors that it was admitted on.
            let is_as_admitted = pod_set
                .and_then(|place| flavors.get(place))
                .is_some_and(|flavors| flavors.iter().all(|flavor| self.is_on(record, flavor)));
            let node = record.digest.node.as_ref().filter(|_| !is_as_admitted);
            let place = *places.entry((pod_set, Arc::as_ptr(&pod.charge), node)).or_insert_with(|| {
                let charge = self.grants_for(&queues.0, (pod, record), admitted.as_ref(), pod_set);
                count.similar.push(SimilarPods { pod_set, charge, running: 0, stopping: 0 });
                count.similar.len() - 1
            });
            if record.digest.stops_by.is_some() {
                count.similar[place].stopping += 1;
            } else {
                count.similar[place].running += 1;
                count.running.push((id, place));
            }
        }
        let held = admitted.filter(|_| holds_quota);
        Count { excess: Excess::of(held.as_ref(), &count.similar), held, queues: Some(queues), ..count }
    }

    /// For each pod set.
    fn granted_flavors(&self, queue: &str, admitted: Option<&Admission>) -> Vec<Vec<&Flavor>> {
        let offered = || self.catalog.cluster().queues.get(queue).into_iter().flat_map(|queue| queue.flavors());
        let assignments = admitted.into_iter().flat_map(|admitted| &admitted.pod_sets);
        let granted = |grants: &[AssignedResource]| {
            let flavors = offered().filter(|flavor| grants.iter().any(|grant| grant.flavor == flavor.name));
            flavors.map(|flavor| &**flavor).collect()
        };
        assignments.map(|assignment| granted(&assignment.resources)).collect()
    }

    /// Whether the pod is on a node of the flavor or, if it has no node yet, selects such nodes.
    fn is_on(&self, pod: &PodRecord, flavor: &Flavor) -> bool {
        match (&pod.digest.node, &pod.digest.unbound) {
            (Some(node), _) => self.engine.node_cache().node(node).is_some_and(|node| node.belongs_to(flavor)),
            (None, unbound) => unbound.as_ref().is_some_and(|unbound| {
                flavor.node_labels.iter().all(|(key, value)| unbound.selector.get(key) == Some(value))
            }),
        }
    }

    /// What one pod is charged, of the resources that the queue has quota for.
    fn grants_for(
        &self,
        queue: &str,
        (pod, record): (&TrackedPod, &PodRecord),
        admitted: Option<&Admission>,
        pod_set: Option<usize>,
    ) -> Vec<AssignedResource> {
        let mut amounts = self.catalog.charge_for(&record.key.0, &pod.charge);
        amounts.retain(|(resource, amount)| *amount > 0 && &**resource != PODS);
        amounts.push((PODS.into(), 1));
        let own = admitted.zip(pod_set).and_then(|(admitted, place)| admitted.pod_sets.get(place));
        let grants = || {
            own.into_iter().flat_map(|own| &own.resources).chain(admitted.into_iter().flat_map(Admission::resources))
        };
        let grant = |(resource, amount): (Name, _)| {
            let granted = grants().find(|grant| grant.resource == resource).map(|grant| &grant.flavor);
            let flavor = self.catalog.flavor_for((queue, &resource), granted, |flavor| self.is_on(record, flavor))?;
            Some(AssignedResource { resource, flavor, amount })
        };
        amounts.into_iter().filter_map(grant).collect()
    }

    /// Passes on what others need to know of the count.
    fn note_count(&mut self, key: &Key, count: &Count) {
        let held = count.held.as_ref().map_or(&[][..], |held| &held.pod_sets);
        let in_pod_set = |place| count.similar.iter().filter(move |pods| pods.pod_set == Some(place));
        let running =
            Vec::from_iter((0..held.len()).map(|place| in_pod_set(place).map(|pods| pods.running).sum::<u32>()));
        let workload = self.stored_workload(key);
        let is_full = |place: &usize| {
            running[*place] + in_pod_set(*place).map(|pods| pods.stopping).sum::<u32>() >= held[*place].count
        };
        // The pods of elastic jobs, and those that are queued as such, have gates anyway.
        let takes_any_pod =
            |stored: &StoredWorkload| stored.slice.is_none() && !stored.is_group && stored.job_kind() != Some(POD);
        let gated =
            workload.filter(|(_, stored)| stored.may_run() && takes_any_pod(stored) && !count.similar.is_empty());
        let names = gated.into_iter().flat_map(|(_, stored)| {
            (0..held.len()).filter(is_full).filter_map(|place| stored.spec.pod_sets.get(place))
        });
        let full_pod_sets = Vec::from_iter(names.map(|pods| pods.name.clone()));
        let workload = workload.map(|(id, _)| id);

        let charges = &mut self.pod_charges;
        let Some(entry) = charges.by_workload.get_mut(key) else { return };
        // Quota that its job does not need any more can be given back once the pods are fewer.
        if let Some(id) = workload.filter(|_| entry.running.iter().zip(&running).any(|(before, now)| now < before)) {
            self.lanes.push(Lane::Urgent, id, self.now);
        }
        if entry.running != running {
            self.resource_quotas.note_pods(&key.0, workload, running.iter().any(|count| *count > 0));
        }
        entry.running = running;
        if entry.full_pod_sets != full_pod_sets {
            entry.full_pod_sets.clone_from(&full_pod_sets);
            charges.full_pod_sets.insert(key.clone(), full_pod_sets);
        }
        charges.on_failed_nodes.remove(key);
        charges.on_failed_nodes.extend(count.has_pods_on_failed_nodes.then(|| key.clone()));
        if count.has_gated_pods && self.is_leading {
            self.slices.expect_gated_pods(key);
        }
    }
}
