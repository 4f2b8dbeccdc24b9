//! The pods that a queue is responsible for, and the Workload that each is charged to.
//!
//! A pod stays charged to its Workload even if its labels or its owner are taken away, or the Workload is deleted.

use std::sync::Arc;

use berth_engine::Name;
use berth_model::jobs::{SuspendMode, workload_name};
use berth_model::pod::PodCharge;
use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use super::index::Index;
use super::{JobRecord, Store};
use crate::change::{Change, Changes};
use crate::ids::{JobId, NamespacedName, PodId};
use crate::object::{Meta, Object};
use crate::watched_kind::WatchedKind;

/// A pod that a queue is, or may turn out to be, responsible for.
pub(crate) struct ChargedPod {
    pub(crate) charge: Arc<PodCharge>,
    /// What it requested when it was first seen.
    first_charge: Arc<PodCharge>,
    pub(crate) created_at: Timestamp,
    /// The UID of its controller.
    pub(crate) owner: Option<Arc<str>>,
    pub(crate) workload: Option<NamespacedName>,
    pub(crate) pod_set: Option<Name>,
}

#[derive(Default)]
pub(crate) struct ChargedPods {
    records: FxHashMap<PodId, ChargedPod>,
    by_workload: Index<NamespacedName, PodId>,
    /// By the UID of their controller.
    by_owner: Index<Arc<str>, PodId>,
    /// The Workload that each controller's pods were last assigned to, so that they are visited only when it changes.
    workload_by_owner: FxHashMap<Arc<str>, NamespacedName>,
    /// One copy of each distinct charge, for the pods to share.
    charges: FxHashSet<Arc<PodCharge>>,
}

impl ChargedPod {
    /// Whether it was resized in place to request more than at first.
    pub(crate) fn has_grown(&self) -> bool {
        self.charge.exceeds(&self.first_charge)
    }
}

impl ChargedPods {
    pub(crate) fn get(&self, id: PodId) -> Option<&ChargedPod> {
        self.records.get(&id)
    }

    /// The pods that are charged to the Workload of that name, oldest first.
    pub(crate) fn of(&self, workload: &NamespacedName) -> &[PodId] {
        self.by_workload.get(workload)
    }

    /// The pods whose controller has this UID.
    pub(crate) fn owned_by(&self, uid: &str) -> &[PodId] {
        self.by_owner.get(uid)
    }

    pub(super) fn ids(&self) -> Vec<PodId> {
        let mut ids = Vec::from_iter(self.records.keys().copied());
        ids.sort_unstable();
        ids
    }

    fn shared(&mut self, charge: PodCharge) -> Arc<PodCharge> {
        if let Some(known) = self.charges.get(&charge) {
            return known.clone();
        }
        if self.charges.len() > 4 * self.records.len() {
            self.charges.retain(|charge| Arc::strong_count(charge) > 1);
        }
        let charge = Arc::new(charge);
        self.charges.insert(charge.clone());
        charge
    }

    /// `is_as_before` says that the pod's node, gates and deletion have not changed.
    pub(super) fn put(&mut self, id: PodId, meta: &Meta, charge: PodCharge, is_as_before: bool, changes: &mut Changes) {
        let (charge, owner) = (self.shared(charge), meta.controller().map(|owner| owner.uid.clone()));
        let pod = self.records.entry(id).or_insert_with(|| ChargedPod {
            charge: charge.clone(),
            first_charge: charge.clone(),
            created_at: meta.created_at(),
            owner: None,
            workload: None,
            pod_set: None,
        });
        let is_resized = charge != pod.charge;
        if let Some(workload) = pod.workload.as_ref().filter(|_| !is_as_before || is_resized || pod.owner != owner) {
            let has_grown = is_resized && charge.exceeds(&pod.charge);
            changes.push_back(Change::ChargedPods { workload: workload.clone(), has_grown });
        }
        pod.charge = charge;
        let old_owner = std::mem::replace(&mut pod.owner, owner.clone());
        self.set_owner(id, old_owner, owner);
    }

    pub(super) fn remove(&mut self, id: PodId, changes: &mut Changes) {
        let Some(ChargedPod { owner, workload, .. }) = self.records.remove(&id) else { return };
        self.set_owner(id, owner, None);
        self.by_workload.update(id, workload.clone(), None);
        changes.extend(workload.map(|workload| Change::ChargedPods { workload, has_grown: false }));
    }

    fn set_owner(&mut self, id: PodId, old: Option<Arc<str>>, new: Option<Arc<str>>) {
        self.by_owner.update(id, old.clone(), new);
        if let Some(old) = old.filter(|old| self.by_owner.get(old).is_empty()) {
            self.workload_by_owner.remove(&old);
        }
    }
}

/// Whether the job names a Deployment's ReplicaSet, a StatefulSet or the like as its controller, without being its pod.
fn is_owned_by_set(job: &JobRecord) -> bool {
    let owner = job.meta.controller().filter(|_| job.pod.is_none());
    owner.is_some_and(|owner| owner.kind == "ReplicaSet" || owner.job_kind().is_some_and(|kind| kind.gates_its_pods()))
}

impl Store {
    /// A quick test, since most pods have nothing to do with a queue and are not worth decoding.
    pub(super) fn may_be_charged(&self, pod: &Object) -> bool {
        let owner = pod.meta.controller().and_then(|owner| owner.job_kind());
        let known = || self.charged_pods.get(PodId(self.ids.find(WatchedKind::Pod, &pod.meta.key())?));
        owner.is_some_and(|kind| matches!(kind.suspend_mode, SuspendMode::Field(_) | SuspendMode::SchedulingGate))
            || pod.json.get().contains(berth_api::resources::GROUP)
            || known().is_some_and(|known| known.workload.is_some())
    }

    /// Decides which Workload the pod is charged to: that of its pod group, else that of its job, else the one that it
    /// was charged to before, else the one that its labels name.
    pub(super) fn assign_pod(&mut self, id: PodId) {
        let (Some(charged), Some(pod)) = (self.charged_pods.get(id), self.pods.get(id)) else { return };
        let of_group = self.pod_groups.of(id).map(|group| group.workload.clone());
        let of_job = || {
            let workload = self.workload_name_for_pods_of(self.jobs.with_uid(charged.owner.as_ref()?)?);
            workload.filter(|(namespace, _)| *namespace == pod.namespace)
        };
        let workload = of_group.or_else(of_job).or_else(|| charged.workload.clone()).or_else(|| pod.workload());
        let role = self.jobs.queued_pod(id).map(|job| job.digest.role());
        let pod_set = charged.pod_set.as_ref().or(pod.pod_set()).or(role).cloned();

        let Some(charged) = self.charged_pods.records.get_mut(&id) else { return };
        charged.pod_set = pod_set;
        if let Some(workload) = workload.filter(|workload| charged.workload.as_ref() != Some(workload)) {
            let old = charged.workload.replace(workload.clone());
            self.charged_pods.by_workload.update(id, old.clone(), Some(workload.clone()));
            self.unreported.extend(old.map(|workload| Change::ChargedPods { workload, has_grown: false }));
            self.unreported.push_back(Change::ChargedPods { workload, has_grown: true });
        }
    }

    /// Call it when the job, its Workload or its ancestors have changed, since its pods may have been seen before them.
    pub(super) fn assign_pods_of(&mut self, job: JobId) {
        let Some(job) = self.jobs.get(job) else { return };
        let (uid, pods) = (job.meta.uid.clone(), self.charged_pods.by_owner.get(&job.meta.uid));
        if pods.is_empty() {
            return;
        }
        let workload = self.workload_name_for_pods_of(job);
        if self.charged_pods.workload_by_owner.get(&uid) == workload.as_ref() {
            return;
        }
        let pods = pods.to_vec();
        self.charged_pods.workload_by_owner.remove(&uid);
        self.charged_pods.workload_by_owner.extend(workload.map(|workload| (uid, workload)));
        pods.into_iter().for_each(|pod| self.assign_pod(pod));
    }

    /// The job on whose quota this job's pods run: its topmost queued ancestor, or else the job itself. A set has quota
    /// only for its own pods, so a job that names a set as its owner stands for itself.
    pub(crate) fn job_with_quota_for<'a>(&'a self, job: &'a JobRecord) -> Option<&'a JobRecord> {
        match self.queued_ancestor(job) {
            Some(ancestor) if self.workload_of(job).is_none() && !is_owned_by_set(job) => {
                self.jobs.with_uid(&ancestor.uid)
            }
            _ => Some(job),
        }
    }

    /// The name of the Workload for the job's pods. If the job is queued and has no Workload, the name that it would have.
    fn workload_name_for_pods_of(&self, job: &JobRecord) -> Option<NamespacedName> {
        let job = self.job_with_quota_for(job)?;
        if let JobId::Pod(pod) = job.id {
            return self.pod_groups.of(pod).map(|group| group.workload.clone());
        }
        if !job.has_suspend_flag() {
            return None;
        }
        if let Some((_, workload)) = self.workload_of(job) {
            return Some(workload.name_on_pods());
        }
        let names_queue = is_owned_by_set(job) && job.digest.queue.is_some() && !self.predates_queueing(job);
        (names_queue || self.is_queued(job) == Some(true)).then(|| {
            (
                job.meta.namespace.clone(),
                self.workload_name_for(&job.meta, workload_name(job.digest.kind, job.meta.identity(), None)).into(),
            )
        })
    }

    /// For the Workload of a RayService, returns a test for the pods of the second RayCluster, which KubeRay makes for
    /// an upgrade. The first RayCluster is that of the oldest pod that runs.
    pub(crate) fn second_cluster_test(&self, workload: &NamespacedName) -> impl Fn(PodId) -> bool {
        let is_service =
            self.workload_for_pods(workload).is_some_and(|(_, stored)| stored.is_upgraded_by_second_cluster());
        let pods = is_service.then(|| self.pods.of(workload)).into_iter().flatten();
        let running = pods.filter(|pod| pod.digest.node.is_some() && !pod.is_terminating());
        let oldest = running.filter_map(|pod| self.charged_pods.get(pod.id)).min_by_key(|pod| pod.created_at);
        move |pod| oldest.zip(self.charged_pods.get(pod)).is_some_and(|(oldest, pod)| pod.owner != oldest.owner)
    }
}
