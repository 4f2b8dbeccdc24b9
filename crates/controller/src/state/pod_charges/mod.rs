//! Quota follows the pods: each pod that a queue is responsible for is charged until it has stopped.
//!
//! Usually the pod's Workload holds enough quota for it. What the pods of a Workload use beyond that is their *excess*,
//! and is charged to the queue too. This holds for every kind of job, and whether the Workload has shrunk, has finished
//! or is gone. Nothing is stored for it, since the excess can always be counted from the pods again.
//!
//! This file finds each pod's Workload. `count.rs` works out the excess, `charge.rs` charges it, and `stop.rs` stops the
//! pods that may not go on.

mod charge;
mod count;
mod stop;

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_engine::Name;
use berth_model::jobs::{SuspendMode, workload_name};
use berth_model::pod::PodCharge;
use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use self::charge::Charged;
use super::ancestry::Ancestry;
use super::directory::Key;
use super::jobs::JobRecord;
use super::timers::Timers;
use super::{Id, State};
use crate::lifecycle::StoredWorkload;
use crate::object::{Meta, Object};

/// By Workload, its pod sets that have as many pods as quota. The webhook gates a further pod of these.
pub(crate) type FullPodSets = FxHashMap<Key, Vec<Name>>;

/// A pod that a queue is, or may turn out to be, responsible for.
struct TrackedPod {
    charge: Arc<PodCharge>,
    /// What it requested when it was first seen.
    first_charge: Arc<PodCharge>,
    created_at: Timestamp,
    /// The UID of its controller.
    owner: Option<Arc<str>>,
    /// These stay as they are if the pod's labels or its owner are taken away.
    workload: Option<Key>,
    pod_set: Option<Name>,
}

/// The pods that are charged to one Workload, which need not exist any more.
#[derive(Default)]
struct WorkloadPods {
    pods: BTreeSet<Id>,
    /// The Workload as it was when it was deleted, if it had an admission then.
    deleted: Option<Box<StoredWorkload>>,
    /// Whether a pod has appeared or grown since the last count.
    has_grown: bool,
    /// For each pod set, how many pods run and have not been deleted.
    running: Vec<u32>,
    full_pod_sets: Vec<Name>,
    /// None while the Workload's admission accounts for all its pods.
    charged: Option<Box<Charged>>,
}

/// The pods that have one controller.
#[derive(Default)]
struct OwnedPods {
    pods: BTreeSet<Id>,
    /// The Workload of that controller, or of its queued ancestor.
    workload: Option<Key>,
}

#[derive(Default)]
pub(super) struct PodCharges {
    pods: FxHashMap<Id, TrackedPod>,
    by_workload: FxHashMap<Key, WorkloadPods>,
    by_owner: FxHashMap<Arc<str>, OwnedPods>,
    /// One copy of each charge, for the pods to share.
    charges: FxHashSet<Arc<PodCharge>>,
    /// The Workloads whose pods must be counted again.
    dirty: BTreeSet<Key>,
    /// The Workloads with pods that are left out because their node has failed.
    on_failed_nodes: BTreeSet<Key>,
    /// The Workload of each excess, by the ids that the excess has in the engine.
    by_engine_id: FxHashMap<Id, Key>,
    timers: Timers,
    /// Why each pod is to be deleted, each job suspended, and each Workload evicted.
    stops: FxHashMap<Id, Arc<str>>,
    /// Changes that the webhooks have not been told of yet.
    full_pod_sets: FullPodSets,
    /// Whether a list of pods is under way, so that some which are known may be gone.
    pub(super) is_listing: bool,
    /// When the pods were first counted.
    counting_since: Timestamp,
}

impl PodCharges {
    pub(super) fn recount(&mut self, workload: &Key) {
        self.dirty.extend(self.by_workload.contains_key(workload).then(|| workload.clone()));
    }

    pub(super) fn recount_pod(&mut self, pod: Id) {
        self.dirty.extend(self.pods.get(&pod).and_then(|pod| pod.workload.clone()));
    }

    /// Somebody other than Berth has lifted the pod's gate, so it may be a pod too many.
    pub(super) fn note_release_by_hand(&mut self, pod: Id) {
        let workload = self.pods.get(&pod).and_then(|pod| pod.workload.as_ref());
        if let Some(entry) = workload.and_then(|workload| self.by_workload.get_mut(workload)) {
            entry.has_grown = true;
        }
    }

    /// For when a node has failed or come back.
    pub(super) fn recount_excess(&mut self) {
        self.dirty.extend(self.by_engine_id.values().chain(&self.on_failed_nodes).cloned());
    }

    pub(super) fn recount_in(&mut self, namespaces: &BTreeSet<Arc<str>>) {
        self.dirty.extend(self.by_workload.keys().filter(|(namespace, _)| namespaces.contains(namespace)).cloned());
    }

    pub(super) fn recount_all(&mut self) {
        self.dirty.extend(self.by_workload.keys().cloned());
    }

    pub(super) fn workload_deleted(&mut self, workload: &Key, stored: StoredWorkload) {
        if let Some(entry) = self.by_workload.get_mut(workload).filter(|_| stored.status.admission.is_some()) {
            entry.deleted = Some(Box::new(stored));
        }
        self.recount(workload);
    }

    pub(super) fn pods_of(&self, workload: &Key) -> impl Iterator<Item = Id> {
        self.by_workload.get(workload).into_iter().flat_map(|entry| entry.pods.iter().copied())
    }

    pub(super) fn running_pods(&self, workload: &Key) -> &[u32] {
        self.by_workload.get(workload).map_or(&[], |entry| &entry.running)
    }

    /// Why the pod, the job or the Workload must be stopped, if it must.
    pub(super) fn reason_to_stop(&self, id: Id) -> Option<&str> {
        self.stops.get(&id).map(|why| &**why)
    }

    pub(super) fn next_deadline(&self) -> Option<Timestamp> {
        self.timers.next()
    }

    fn shared(&mut self, charge: PodCharge) -> Arc<PodCharge> {
        if let Some(known) = self.charges.get(&charge) {
            return known.clone();
        }
        if self.charges.len() > 4 * self.pods.len() {
            self.charges.retain(|charge| Arc::strong_count(charge) > 1);
        }
        let charge = Arc::new(charge);
        self.charges.insert(charge.clone());
        charge
    }

    /// `has_moved` says whether its node, its gates or its deletion have changed.
    pub(super) fn track(&mut self, id: Id, meta: &Meta, charge: PodCharge, has_moved: bool) {
        let (charge, owner) = (self.shared(charge), meta.controller().map(|owner| owner.uid.clone()));
        let pod = self.pods.entry(id).or_insert_with(|| TrackedPod {
            charge: charge.clone(),
            first_charge: charge.clone(),
            created_at: meta.created_at(),
            owner: None,
            workload: None,
            pod_set: None,
        });
        if let Some(entry) = pod.workload.as_ref().and_then(|workload| self.by_workload.get_mut(workload)) {
            entry.has_grown |= charge != pod.charge && charge.exceeds(&pod.charge);
        }
        let has_changed = has_moved || charge != pod.charge || pod.owner != owner;
        pod.charge = charge;
        if pod.owner != owner {
            let former = std::mem::replace(&mut pod.owner, owner.clone());
            self.disown(id, former);
            owner.into_iter().for_each(|owner| _ = self.by_owner.entry(owner).or_default().pods.insert(id));
        }
        if has_changed {
            self.recount_pod(id);
        }
    }

    pub(super) fn untrack(&mut self, id: Id) {
        let Some(TrackedPod { owner, workload, .. }) = self.pods.remove(&id) else { return };
        self.disown(id, owner);
        self.leave(id, workload);
    }

    fn disown(&mut self, pod: Id, owner: Option<Arc<str>>) {
        let Some(owner) = owner else { return };
        if self.by_owner.get_mut(&owner).is_some_and(|owned| owned.pods.remove(&pod) && owned.pods.is_empty()) {
            self.by_owner.remove(&owner);
        }
    }

    /// An entry without pods is removed when it is next counted.
    fn leave(&mut self, pod: Id, workload: Option<Key>) {
        let Some(workload) = workload else { return };
        self.by_workload.get_mut(&workload).map(|entry| entry.pods.remove(&pod));
        self.dirty.insert(workload);
    }
}

fn is_owned_by_set(job: &JobRecord) -> bool {
    let owner = job.meta.controller().filter(|_| job.membership.is_none());
    owner.is_some_and(|owner| owner.kind == "ReplicaSet" || owner.job_kind().is_some_and(|kind| kind.gates_its_pods()))
}

impl State {
    /// Most pods have nothing to do with a queue, and are not worth decoding.
    pub(super) fn may_be_queued(&self, pod: &Object) -> bool {
        let owner = pod.meta.controller().and_then(|owner| owner.job_kind());
        let known = || self.directory.find(crate::source::Source::Pod, &pod.meta.key());
        owner.is_some_and(|kind| matches!(kind.suspend_mode, SuspendMode::Field(_) | SuspendMode::SchedulingGate))
            || pod.json.get().contains(berth_api::resources::GROUP)
            || known().and_then(|id| self.pod_charges.pods.get(&id)).is_some_and(|known| known.workload.is_some())
    }

    /// Decides which Workload the pod is charged to: its own, else that of its job, else the one that its labels name.
    pub(super) fn assign_pod(&mut self, id: Id) {
        let (Some(pod), Some(record)) = (self.pod_charges.pods.get(&id), self.pods.records.get(&id)) else { return };
        let as_job = self.jobs.get(&id);
        let own = as_job.and_then(|job| self.gangs.key_of(job.membership.as_ref()?)).cloned();
        let of_job = || self.workload_of_owner(self.job_with(pod.owner.as_ref()?)?).filter(|key| key.0 == record.key.0);
        let workload = own.or_else(of_job).or_else(|| pod.workload.clone()).or_else(|| record.workload());
        let labelled = record.digest.member_of.as_ref().map(|(_, pod_set)| pod_set);
        let pod_set = pod.pod_set.as_ref().or(labelled).or(as_job.map(|job| job.digest.role())).cloned();

        let charges = &mut self.pod_charges;
        let Some(pod) = charges.pods.get_mut(&id) else { return };
        pod.pod_set = pod_set;
        if let Some(workload) = workload.filter(|workload| pod.workload.as_ref() != Some(workload)) {
            let former = pod.workload.replace(workload.clone());
            charges.leave(id, former);
            let entry = charges.by_workload.entry(workload.clone()).or_default();
            entry.pods.insert(id);
            entry.has_grown = true;
            charges.dirty.insert(workload);
        }
    }

    /// The job, its Workload or its ancestors have changed, and its pods may have been seen before them.
    pub(super) fn assign_pods_of(&mut self, job: Id) {
        let Some(job) = self.jobs.get(&job).filter(|job| self.pod_charges.by_owner.contains_key(&job.meta.uid)) else {
            return;
        };
        let workload = self.workload_of_owner(job);
        let owned = self.pod_charges.by_owner.get_mut(&job.meta.uid).filter(|owned| owned.workload != workload);
        let Some(owned) = owned else { return };
        owned.workload = workload;
        owned.pods.clone().into_iter().for_each(|pod| self.assign_pod(pod));
    }

    /// Once every kind has been listed, in whatever order.
    pub(super) fn assign_all_pods(&mut self) {
        self.pod_charges.counting_since = self.now;
        let mut pods = Vec::from_iter(self.pod_charges.pods.keys().copied());
        pods.sort_unstable();
        pods.into_iter().for_each(|pod| self.assign_pod(pod));
    }

    /// The job itself, or else its topmost ancestor that is queued. A set has quota only for its own pods, so a job that
    /// names one as its owner stands for itself.
    fn queued_job_of<'a>(&'a self, job: &'a JobRecord) -> Option<&'a JobRecord> {
        match self.ancestry(job) {
            Ancestry::Queued(ancestor) if self.workload_of(job).is_none() && !is_owned_by_set(job) => {
                self.job_with(&ancestor.uid)
            }
            _ => Some(job),
        }
    }

    /// The name that the Workload for the job's pods has or, if the job is queued and has none, would have.
    fn workload_of_owner(&self, job: &JobRecord) -> Option<Key> {
        let job = self.queued_job_of(job)?;
        if let Some(own) = job.membership.as_ref() {
            return self.gangs.key_of(own).cloned();
        }
        let job = Some(job).filter(|job| job.digest.kind.is_suspendable())?;
        let stored =
            self.workload_of(job).and_then(|workload| self.workloads.get(&workload)).map(|record| record.key());
        let expected =
            || (job.meta.namespace.clone(), workload_name(job.digest.kind, job.meta.identity(), None).into());
        let names_queue = is_owned_by_set(job) && job.digest.queue.is_some() && !self.is_bystander(job);
        stored.or_else(|| (names_queue || self.is_queued(job) == Some(true)).then(expected))
    }

    /// For the Workload of a RayService, a test for the pods of a second cluster, which KubeRay makes for an upgrade. The
    /// first cluster is that of the oldest pod that runs.
    pub(super) fn is_of_second_cluster(&self, workload: &Key) -> impl Fn(Id) -> bool {
        let is_service =
            self.stored_workload(workload).is_some_and(|(_, stored)| stored.is_upgraded_by_second_cluster());
        let pods = is_service.then(|| self.pods.of(workload)).into_iter().flatten();
        let running = pods.filter(|(_, pod)| pod.digest.node.is_some() && pod.digest.stops_by.is_none());
        let tracked = running.filter_map(|(id, _)| self.pod_charges.pods.get(&id));
        let first = tracked.min_by_key(|pod| pod.created_at).map(|pod| &pod.owner);
        move |pod| first.zip(self.pod_charges.pods.get(&pod)).is_some_and(|(first, pod)| pod.owner != *first)
    }

    /// Those that have changed since the last call.
    pub(crate) fn take_full_pod_sets(&mut self) -> FullPodSets {
        std::mem::take(&mut self.pod_charges.full_pod_sets)
    }
}
