//! Counts what the pods of a Workload use, and compares that with its admission.

use std::sync::Arc;

use berth_engine::{Admission, AssignedResource, Engine, Flavor, Name, PODS};
use berth_model::jobs::POD;
use berth_model::pod::PodCharge;
use rustc_hash::FxHashMap;

use crate::ids::{NamespacedName, PodId, WorkloadId};
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::FINISHED;
use crate::lifecycle::excess::{Excess, SimilarPods};
use crate::scheduler::pods::PodTracker;
use crate::scheduler::{Context, engine_input, has_failed, notice};
use crate::store::{PodRecord, Store};

/// The queues that are charged for a Workload's pods.
pub(super) struct Queues {
    pub(super) cluster_queue: Name,
    pub(super) local_queue: NamespacedName,
}

/// The result of counting the pods of one Workload.
pub(super) struct Count<'a> {
    /// The Workload name that the pods are charged to.
    pub(super) name: &'a NamespacedName,
    /// The Workload of that name. For an elastic job, it is the slice that holds quota.
    pub(super) workload: Option<(WorkloadId, &'a StoredWorkload)>,
    /// The Workload whose admission the pods were started under, even if it has finished or is gone.
    pub(super) admitting: Option<&'a StoredWorkload>,
    /// None if no queue is responsible for the pods.
    pub(super) queues: Option<Queues>,
    /// The quota that the Workload holds now.
    pub(super) held: Option<Admission>,
    pub(super) similar: Vec<SimilarPods>,
    /// Each pod that runs and is not terminating, with its index in `similar`.
    pub(super) running: Vec<(PodId, usize)>,
    pub(super) excess: Excess,
    pub(super) has_gated_pods: bool,
    pub(super) has_pods_on_failed_nodes: bool,
}

impl<'a> Count<'a> {
    pub(super) fn of(
        name: &'a NamespacedName,
        admitting: Option<&'a StoredWorkload>,
        engine: &Engine,
        tracker: &PodTracker,
        cx: &Context<'a>,
    ) -> Self {
        let mut count = Self {
            name,
            workload: cx.store.workload_for_pods(name),
            admitting,
            queues: None,
            held: None,
            similar: Vec::new(),
            running: Vec::new(),
            excess: Excess::default(),
            has_gated_pods: false,
            has_pods_on_failed_nodes: false,
        };
        let Some((cluster_queue, local_name)) = count.find_queues(cx.store) else { return count };
        let admission = admitting.and_then(|stored| engine_input::last_admission(cx.store, stored));
        count.add_pods(
            &Pricing { store: cx.store, engine, queue: &cluster_queue, admission: admission.as_ref() },
            tracker,
            cx,
        );
        count.held = admission.filter(|_| count.workload.is_some_and(|(_, stored)| stored.admission().is_some()));
        count.excess = Excess::of(count.held.as_ref(), &count.similar);
        count.queues = Some(Queues { cluster_queue, local_queue: (name.0.clone(), local_name) });
        count
    }

    /// The names of the ClusterQueue and the LocalQueue.
    fn find_queues(&self, store: &Store) -> Option<(Name, Name)> {
        if let Some(stored) = self.admitting {
            let admission = stored.status.admission.as_ref()?;
            return Some((admission.cluster_queue.as_str().into(), stored.spec.queue.as_str().into()));
        }
        let (namespace, _) = self.name;
        if !store.is_managed(namespace) {
            return None;
        }
        let of_workload = self.workload.map(|(_, stored)| &*stored.spec.queue);
        store.charged_pods.of(self.name).iter().filter_map(|id| store.charged_pods.get(*id)).find_map(|pod| {
            let of_job =
                || store.job_with_quota_for(store.jobs.with_uid(pod.owner.as_ref()?)?)?.digest.queue.as_deref();
            let local = pod.charge.local_queue.as_deref().or(of_workload).or_else(of_job);
            store.catalog.queues_for(namespace, local, pod.charge.cluster_queue.as_deref())
        })
    }

    fn add_pods(&mut self, pricing: &Pricing, tracker: &PodTracker, cx: &Context) {
        let (store, engine, flavors) = (cx.store, pricing.engine, pricing.flavors_by_pod_set());
        let mut indexes = FxHashMap::<(Option<usize>, *const PodCharge, Option<&Name>), usize>::default();
        for &id in store.charged_pods.of(self.name) {
            let (Some(charged), Some(pod)) = (store.charged_pods.get(id), store.pods.get(id)) else { continue };
            self.has_gated_pods |= pod.elastic_gate().is_some();
            if !is_charged(pod, engine, tracker, cx) {
                self.has_pods_on_failed_nodes |= pod.digest.node.as_ref().is_some_and(|node| has_failed(engine, node));
                continue;
            }
            let pod_set =
                self.admitting.zip(charged.pod_set.as_ref()).and_then(|(stored, name)| stored.spec.pod_set_index(name));
            // The node matters only for a pod that may not be on the flavors that it was admitted on.
            let assigned = pod_set.and_then(|index| flavors.get(index));
            let is_as_admitted =
                assigned.is_some_and(|flavors| flavors.iter().all(|flavor| pricing.is_on(pod, flavor)));
            let node = pod.digest.node.as_ref().filter(|_| !is_as_admitted);
            let index = *indexes.entry((pod_set, Arc::as_ptr(&charged.charge), node)).or_insert_with(|| {
                let charge = pricing.charge_for(pod, &charged.charge, pod_set);
                self.similar.push(SimilarPods { pod_set, charge, running: 0, stopping: 0 });
                self.similar.len() - 1
            });
            if pod.is_terminating() {
                self.similar[index].stopping += 1;
            } else {
                self.similar[index].running += 1;
                self.running.push((id, index));
            }
        }
    }

    fn in_pod_set(&self, index: usize) -> impl Iterator<Item = &SimilarPods> {
        self.similar.iter().filter(move |pods| pods.pod_set == Some(index))
    }

    /// For each pod set that holds quota, how many of its pods run and are not terminating.
    pub(super) fn running_by_pod_set(&self) -> Vec<u32> {
        let pod_sets = self.held.as_ref().map_or(0, |held| held.pod_sets.len());
        (0..pod_sets).map(|index| self.in_pod_set(index).map(|pods| pods.running).sum()).collect()
    }

    /// The pod sets that have as many pods as quota, and whose further pods the webhook must gate.
    pub(super) fn full_pod_sets(&self) -> Vec<Name> {
        let (Some((_, stored)), Some(held)) = (self.workload, &self.held) else { return Vec::new() };
        let is_gated_anyway = stored.slice.is_some() || stored.is_group || stored.job_kind() == Some(POD);
        if is_gated_anyway || !stored.may_run() || self.similar.is_empty() {
            return Vec::new();
        }
        let pod_sets = held.pod_sets.iter().zip(stored.spec.pod_sets.iter()).enumerate();
        let full = pod_sets.filter(|(index, (assignment, _))| {
            self.in_pod_set(*index).map(|pods| pods.running + pods.stopping).sum::<u32>() >= assignment.count
        });
        full.map(|(_, (_, pod_set))| pod_set.name.clone()).collect()
    }

    /// Whether pods run although their Workload exists, and is pending or being evicted.
    pub(super) fn runs_without_admission(&self, store: &Store) -> bool {
        let is_unadmitted = self.workload.is_some_and(|(_, stored)| {
            store.queued_kind(stored).is_some()
                && !(stored.may_run() || stored.has_replaced_slice() || stored.is(FINISHED))
                && notice::running_until(store, stored).is_none()
        });
        is_unadmitted && !self.running.is_empty()
    }
}

/// A gated pod counts from the moment that Berth decides to lift its gate.
fn is_charged(pod: &PodRecord, engine: &Engine, tracker: &PodTracker, cx: &Context) -> bool {
    let is_being_ungated =
        pod.digest.node.is_none() && (tracker.is_passing_elastic_gate(pod.id) || cx.in_flight.is_unsettled(pod.id));
    (tracker.may_run(pod, engine, cx.store.now) && !pod.digest.is_past_grace)
        || (is_being_ungated && !pod.is_terminating())
}

/// Works out which flavors of a ClusterQueue a pod is charged to.
struct Pricing<'a> {
    store: &'a Store,
    engine: &'a Engine,
    queue: &'a str,
    /// The admission that the pods were started under.
    admission: Option<&'a Admission>,
}

impl Pricing<'_> {
    fn flavors_by_pod_set(&self) -> Vec<Vec<&Flavor>> {
        let offered =
            || self.store.catalog.cluster().queues.get(self.queue).into_iter().flat_map(|queue| queue.flavors());
        let assignments = self.admission.into_iter().flat_map(|admission| &admission.pod_sets);
        let flavors_of = |resources: &[AssignedResource]| {
            let flavors = offered().filter(|flavor| resources.iter().any(|assigned| assigned.flavor == flavor.name));
            flavors.map(|flavor| &**flavor).collect()
        };
        assignments.map(|assignment| flavors_of(&assignment.resources)).collect()
    }

    /// Whether the pod is on a node of the flavor or, if it has no node yet, selects such nodes.
    fn is_on(&self, pod: &PodRecord, flavor: &Flavor) -> bool {
        match (&pod.digest.node, &pod.digest.unbound) {
            (Some(node), _) => self.engine.node_cache().node(node).is_some_and(|node| node.belongs_to(flavor)),
            (None, Some(unbound)) => {
                flavor.node_labels.iter().all(|(key, value)| unbound.selector.get(key) == Some(value))
            }
            (None, None) => false,
        }
    }

    /// What one pod is charged, of the resources that the queue has quota for.
    fn charge_for(&self, pod: &PodRecord, charge: &PodCharge, pod_set: Option<usize>) -> Vec<AssignedResource> {
        let catalog = &self.store.catalog;
        let mut amounts = catalog.charge_for(&pod.namespace, charge);
        amounts.retain(|(resource, amount)| *amount > 0 && &**resource != PODS);
        amounts.push((PODS.into(), 1));
        let of_pod_set = self.admission.zip(pod_set).and_then(|(admission, index)| admission.pod_sets.get(index));
        let assign = |(resource, amount): (Name, _)| {
            let of_any_pod_set = self.admission.into_iter().flat_map(Admission::resources);
            let mut assigned =
                of_pod_set.into_iter().flat_map(|assignment| &assignment.resources).chain(of_any_pod_set);
            let preferred = assigned.find(|assigned| assigned.resource == resource).map(|assigned| &assigned.flavor);
            let flavor = catalog.flavor_for((self.queue, &resource), preferred, |flavor| self.is_on(pod, flavor))?;
            Some(AssignedResource { resource, flavor, amount })
        };
        amounts.into_iter().filter_map(assign).collect()
    }
}
