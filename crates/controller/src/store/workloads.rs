//! Workloads, and how each is tied to its job.

use std::sync::Arc;

use berth_model::digest::PodSetDigest;
use berth_model::jobs::{JobKind, POD, SuspendMode};
use berth_model::jobs::{configured_name, shortened};
use rustc_hash::FxHashMap;

use super::index::Index;
use super::{JobRecord, Store};
use crate::change::Change;
use crate::ids::{JobId, NamespacedName, WorkloadId};
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::{FINISHED, finished};
use crate::object::Meta;
use crate::object::Object;
use crate::watched_kind::WatchedKind;

#[derive(Default)]
pub(crate) struct Workloads {
    records: FxHashMap<WorkloadId, Box<StoredWorkload>>,
    by_uid: FxHashMap<Arc<str>, WorkloadId>,
    /// By the UID of their owner.
    by_owner: Index<Arc<str>, WorkloadId>,
    /// The unfinished slices of each elastic job, by the name of its first slice.
    pub(super) slices: Index<NamespacedName, WorkloadId>,
    /// The unfinished slices, by the name of the Workload that each is to replace.
    pub(super) replacing: Index<NamespacedName, WorkloadId>,
    /// The Workloads of a parameter sweep are alike and arrive together, so they share one copy of their pod sets.
    last_pod_sets: Arc<[PodSetDigest]>,
}

impl Workloads {
    pub(crate) fn get(&self, id: WorkloadId) -> Option<&StoredWorkload> {
        self.records.get(&id).map(|workload| &**workload)
    }

    pub(crate) fn with_uid(&self, uid: &str) -> Option<(WorkloadId, &StoredWorkload)> {
        let id = *self.by_uid.get(uid)?;
        Some((id, self.get(id)?))
    }

    /// In no order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (WorkloadId, &StoredWorkload)> {
        self.records.iter().map(|(id, workload)| (*id, &**workload))
    }

    /// The Workloads that pass the test, oldest first.
    pub(crate) fn select(&self, test: impl Fn(&StoredWorkload) -> bool) -> Vec<WorkloadId> {
        let mut ids = Vec::from_iter(self.iter().filter(|(_, workload)| test(workload)).map(|(id, _)| id));
        ids.sort_unstable();
        ids
    }

    pub(crate) fn owned_by(&self, uid: &str) -> impl Iterator<Item = (WorkloadId, &StoredWorkload)> + use<'_> {
        self.look_up(self.by_owner.get(uid))
    }

    pub(crate) fn has_any_owned_by(&self, uid: &str) -> bool {
        !self.by_owner.get(uid).is_empty()
    }

    pub(super) fn look_up<'a>(
        &'a self,
        ids: &'a [WorkloadId],
    ) -> impl Iterator<Item = (WorkloadId, &'a StoredWorkload)> {
        ids.iter().filter_map(|id| Some((*id, self.get(*id)?)))
    }

    /// Replaces or, given None, removes the Workload. Returns its previous version.
    fn set(&mut self, id: WorkloadId, new: Option<StoredWorkload>) -> Option<Box<StoredWorkload>> {
        let old = self.records.remove(&id);
        let versions = [old.as_deref(), new.as_ref()];
        match versions {
            [None, Some(new)] => _ = self.by_uid.insert(new.meta.uid.clone(), id),
            [Some(old), None] => _ = self.by_uid.remove(&old.meta.uid),
            _ => {}
        }
        let [old_owner, new_owner] = versions.map(|workload| Some(workload?.owner()?.uid.clone()));
        self.by_owner.update(id, old_owner, new_owner);
        let slices = versions.map(|workload| workload.filter(|stored| stored.slice.is_some() && !stored.is(FINISHED)));
        let [old_first, new_first] = slices.map(|slice| slice.map(StoredWorkload::name_on_pods));
        self.slices.update(id, old_first, new_first);
        let [old_replaced, new_replaced] = slices.map(|slice| slice?.replaced_name());
        self.replacing.update(id, old_replaced, new_replaced);
        self.records.extend(new.map(|new| (id, Box::new(new))));
        old
    }
}

impl Store {
    pub(super) fn put_workload(&mut self, id: WorkloadId, object: Object) {
        let workloads = &mut self.workloads;
        let mut workload = StoredWorkload::read(object, workloads.get(id), &self.catalog.settings);
        if workload.spec.pod_sets != workloads.last_pod_sets {
            workloads.last_pod_sets = workload.spec.pod_sets.clone();
        }
        workload.spec.pod_sets = workloads.last_pod_sets.clone();
        let related = RelatedNames::of(&workload);
        let old = workloads.set(id, Some(workload));
        if let Some(group) = self.pod_groups.named(&related.workload).filter(|_| old.is_none()) {
            group.members.clone().into_iter().for_each(|pod| self.drop_needless_manifest(JobId::Pod(pod)));
        }
        self.unreported.push_back(Change::Workload { id, old });
        self.refresh_related_jobs(&related);
    }

    pub(super) fn remove_workload(&mut self, id: WorkloadId) {
        let Some(old) = self.workloads.set(id, None) else { return };
        let related = RelatedNames::of(&old);
        self.unreported.push_back(Change::WorkloadDeleted { id, old });
        self.refresh_related_jobs(&related);
    }

    fn refresh_related_jobs(&mut self, RelatedNames { workload, owner_uid, owner_name }: &RelatedNames) {
        self.refresh_dependents(workload);
        if let Some(owner) = owner_uid.as_ref().and_then(|uid| self.jobs.with_uid(uid)).map(|job| job.id) {
            self.assign_pods_of(owner);
            self.drop_needless_manifest(owner);
        }
        if let Some(name) = owner_name {
            self.refresh_dependents(name);
        }
    }

    pub(crate) fn workload_named(&self, name: &NamespacedName) -> Option<(WorkloadId, &StoredWorkload)> {
        let id = WorkloadId(self.ids.find(WatchedKind::Workload, name)?);
        Some((id, self.workloads.get(id)?))
    }

    /// The name of a job's Workload, given its full form. A Workload keeps its name if the gate for short names changes.
    pub(crate) fn workload_name_for(&self, job: &Meta, full: String) -> String {
        let exists = |name: &String| self.workload_named(&(job.namespace.clone(), name.as_str().into())).is_some();
        let short = Some(shortened(&full)).filter(|short| *short != full);
        let existing = short.and_then(|short| [short, full.clone()].into_iter().find(exists));
        existing.unwrap_or_else(|| configured_name(full, &self.catalog.settings))
    }

    /// The job that owns the Workload.
    pub(crate) fn job_of(&self, workload: &StoredWorkload) -> Option<&JobRecord> {
        self.jobs.with_uid(&workload.owner()?.uid).filter(|job| job.meta.namespace == workload.meta.namespace)
    }

    /// The kind of the Workload's owner, if Berth queues that kind. Queued pods are followed to their end even if
    /// their kind is no longer queued.
    pub(crate) fn queued_kind(&self, workload: &StoredWorkload) -> Option<&'static JobKind> {
        let settings = &self.catalog.settings;
        let is_queued =
            |kind: &&JobKind| *kind == POD || settings.platform.job_kinds_can_change() || kind.is_enabled(settings);
        workload.job_kind().filter(is_queued).filter(|kind| kind.suspend_mode != SuspendMode::GateEachPod)
    }

    /// The kind of the Workload's owner, if Berth queues that kind but cannot list it.
    pub(crate) fn unreadable_kind(&self, workload: &StoredWorkload) -> Option<&'static JobKind> {
        if self.watches.unreadable.is_empty() {
            return None;
        }
        self.queued_kind(workload).filter(|kind| !self.watches.can_read(kind))
    }

    /// The ClusterQueue that has admitted the Workload or, failing that, the one that its LocalQueue points to.
    pub(crate) fn cluster_queue_of<'a>(&'a self, workload: &'a StoredWorkload) -> Option<&'a str> {
        match &workload.status.admission {
            Some(admission) => Some(&admission.cluster_queue),
            None => Some(&self.catalog.local_queue(&workload.meta.namespace, &workload.spec.queue)?.spec.cluster_queue),
        }
    }

    /// The Workload that the job names as prebuilt, if it has no controller yet.
    pub(crate) fn adoptable_workload(&self, job: &JobRecord) -> Option<WorkloadId> {
        let name = job.digest.prebuilt_workload.clone().filter(|_| job.pod.is_none())?;
        let (id, workload) = self.workload_named(&(job.meta.namespace.clone(), name))?;
        workload.is_adoptable().then_some(id)
    }

    /// The set or the elastic job that is to own this copy of a manager's Workload, although it does not name it.
    pub(crate) fn adopter_of_copy(&self, copy: &StoredWorkload) -> Option<&JobRecord> {
        if !copy.spec.is_from_manager || !copy.meta.owner_references.is_empty() || copy.is(FINISHED) {
            return None;
        }
        let job = match copy.set.as_deref() {
            Some((kind, name)) => self
                .job_named(kind, &(copy.meta.namespace.clone(), name.clone()))
                .filter(|set| set.digest.origin_uid.is_some() && set.group_of(copy).is_some()),
            None => self.job_of(
                self.workload_named(&copy.replaced_name()?).filter(|(_, earlier)| earlier.spec.is_from_manager)?.1,
            ),
        };
        job.filter(|job| !job.meta.is_deleting())
    }

    /// The Workload that stands for a job with a suspend flag. A Workload that holds quota stands for its job to the
    /// end, even if the job leaves the queue.
    pub(crate) fn workload_of(&self, job: &JobRecord) -> Option<(WorkloadId, &StoredWorkload)> {
        let candidates = self.workloads.owned_by(&job.meta.uid).filter(|(_, workload)| {
            job.has_suspend_flag()
                && workload.meta.namespace == job.meta.namespace
                && (job.digest.prebuilt_workload.as_ref().is_none_or(|name| *name == workload.meta.name) || workload.is_slice_from_manager())
                && !workload.has_finished_as(finished::REPLACED)
                // Kueue ends a slice like this when a newer slice asks for other counts.
                && !(workload.slice.is_some() && workload.has_finished_as(finished::OUT_OF_SYNC))
                && self.admitted_successor(workload).is_none()
        });
        let best = candidates.min_by_key(|(id, workload)| {
            let is_outdated = !job.digest.matches(&workload.spec, workload.admission());
            (is_outdated, workload.admission().is_none(), self.predecessor(workload).is_some(), *id)
        });
        best.filter(|(_, workload)| workload.admission().is_some() || self.is_queued(job) != Some(false))
    }
}

/// The names by which jobs can depend on a Workload.
struct RelatedNames {
    workload: NamespacedName,
    owner_uid: Option<Arc<str>>,
    /// None if the owner is a set, since a set's pods depend on the Workload of their own group alone.
    owner_name: Option<NamespacedName>,
}

impl RelatedNames {
    fn of(workload: &StoredWorkload) -> Self {
        let (owner, namespace) = (workload.owner(), &workload.meta.namespace);
        Self {
            workload: workload.meta.key(),
            owner_uid: owner.map(|owner| owner.uid.clone()),
            owner_name: owner
                .filter(|_| !workload.is_group)
                .map(|owner| (namespace.clone(), owner.name.as_str().into())),
        }
    }
}
