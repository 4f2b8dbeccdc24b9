//! Jobs of every kind, queued pods included.

use std::sync::Arc;

use berth_api::config::Settings;
use berth_model::jobs::{JobDigest, JobKind, QueuedPod};
use rustc_hash::FxHashMap;
use serde_json::Value;
use serde_json::value::RawValue;

use super::index::Index;
use super::{Ancestry, Store};
use crate::change::{Change, JobChange};
use crate::ids::{JobId, JobObjectId, NamespacedName, PodId};
use crate::lifecycle::conditions::FINISHED;
use crate::lifecycle::{Event, StoredWorkload};
use crate::managed_fields::without_managed_fields;
use crate::object::{Meta, Object};
use crate::queue::ObjectEvent;
use crate::watched_kind::WatchedKind;

pub(crate) struct JobRecord {
    pub(crate) id: JobId,
    pub(crate) meta: Meta,
    pub(crate) digest: JobDigest,
    /// Set if the job is a pod.
    pub(crate) pod: Option<Box<QueuedPod>>,
    /// The shortest `activeDeadlineSeconds` that it has had since it was started.
    pub(crate) shortest_deadline: Option<u32>,
    /// Whether it has been seen suspended, or with the marks that an admission leaves.
    pub(super) was_suspended_or_admitted: bool,
    /// The whole job. To save memory, it is kept only while a Workload may have to be made from it, or
    /// MultiKueue may send it.
    pub(super) manifest: Option<Box<RawValue>>,
    /// What reading its owners from the API server has shown.
    pub(super) traced_ancestry: Option<Box<Ancestry>>,
}

#[derive(Default)]
pub(crate) struct Jobs {
    records: FxHashMap<JobId, Box<JobRecord>>,
    by_uid: FxHashMap<Arc<str>, JobId>,
    /// For each job, the names of the jobs and Workloads that it depends on. Kinds are not told apart, since it costs
    /// little to look at a job in vain.
    dependencies: FxHashMap<JobId, Vec<NamespacedName>>,
    /// The reverse of `dependencies`.
    dependents: Index<NamespacedName, JobId>,
}

impl JobRecord {
    /// None if the job must be read from the API server first.
    pub(crate) fn manifest(&self) -> Option<Value> {
        self.manifest.as_deref().map(without_managed_fields)
    }

    pub(crate) fn watched_kind(&self) -> WatchedKind {
        WatchedKind::of_job(self.digest.kind)
    }

    pub(crate) fn has_suspend_flag(&self) -> bool {
        self.digest.kind.is_suspendable()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.digest.progress.outcome.is_some()
    }

    pub(crate) fn event(&self, event: Event) -> ObjectEvent {
        ObjectEvent::about_job(self.digest.kind, &self.meta, event)
    }

    /// Whether its own labels and its kind say that it is queued. Its namespace or an ancestor may still rule that out.
    pub(super) fn asks_for_queue(&self, settings: &Settings) -> bool {
        let JobDigest { kind, queue, is_exempt, .. } = &self.digest;
        let is_kind_queued = if self.pod.is_some() { kind.is_watched(settings) } else { kind.is_enabled(settings) };
        is_kind_queued && !is_exempt && kind.asks_for_queue(queue.is_some(), settings)
    }

    /// The name and the UID that the names of a set's Workloads are made from.
    pub(crate) fn identity_of_groups(&self) -> (&str, &str) {
        (&self.meta.name, self.digest.origin_uid.as_deref().unwrap_or(&self.meta.uid))
    }

    /// For a set, the index of the group that the Workload is for. None if the set has no such group.
    pub(crate) fn group_of(&self, workload: &StoredWorkload) -> Option<u32> {
        let groups = self.digest.progress.groups;
        let by_name = || self.digest.kind.group_index((self.identity_of_groups(), groups), &workload.meta.name);
        workload.group_index.or_else(by_name).filter(|index| *index < groups)
    }

    fn controller_uid(&self) -> Option<&Arc<str>> {
        self.meta.controller().map(|owner| &owner.uid)
    }
}

impl Jobs {
    pub(crate) fn get(&self, id: JobId) -> Option<&JobRecord> {
        self.records.get(&id).map(|job| &**job)
    }

    /// None unless the pod is queued by itself or in a pod group.
    pub(crate) fn queued_pod(&self, id: PodId) -> Option<&JobRecord> {
        self.get(JobId::Pod(id))
    }

    pub(crate) fn with_uid(&self, uid: &str) -> Option<&JobRecord> {
        self.get(*self.by_uid.get(uid)?)
    }

    /// In no order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &JobRecord> {
        self.records.values().map(|job| &**job)
    }

    /// The jobs that pass the test, in a fixed order.
    pub(crate) fn select(&self, test: impl Fn(&JobRecord) -> bool) -> Vec<JobId> {
        let mut ids = Vec::from_iter(self.iter().filter(|job| test(job)).map(|job| job.id));
        ids.sort_unstable();
        ids
    }

    /// The jobs that depend on a job or a Workload of this name.
    pub(crate) fn dependents(&self, name: &NamespacedName) -> impl DoubleEndedIterator<Item = &JobRecord> + use<'_> {
        self.dependents.get(name).iter().filter_map(|id| self.get(*id))
    }

    /// Whether this is the version of a job that the watch has shown last.
    pub(crate) fn is_current(&self, meta: &Meta) -> bool {
        self.with_uid(&meta.uid).is_some_and(|job| job.meta.resource_version == meta.resource_version)
    }

    /// Takes in a job that was read directly, if it is the version that the watch has shown last.
    pub(crate) fn keep_manifest(&mut self, Object { meta, json }: &Object) {
        if self.is_current(meta)
            && let Some(job) = self.by_uid.get(&meta.uid).and_then(|id| self.records.get_mut(id))
        {
            job.manifest = Some(json.clone());
        }
    }

    pub(super) fn set_traced_ancestry(&mut self, id: JobId, ancestry: Ancestry) {
        self.records.entry(id).and_modify(|job| job.traced_ancestry = Some(Box::new(ancestry)));
    }

    fn set_dependencies(&mut self, id: JobId, names: Vec<NamespacedName>) {
        if self.dependencies.get(&id).map_or(&[][..], Vec::as_slice) == names {
            return;
        }
        self.dependencies.remove(&id).iter().flatten().for_each(|name| self.dependents.remove(name, id));
        names.iter().for_each(|name| self.dependents.insert(name.clone(), id));
        self.dependencies.extend((!names.is_empty()).then_some((id, names)));
    }
}

impl Store {
    pub(super) fn read_job(&mut self, id: JobId, kind: &'static JobKind, object: Object) {
        let digest = JobDigest::read(kind, &without_managed_fields(&object.json), &self.catalog);
        self.put_job(id, object, digest, None);
    }

    pub(super) fn put_job(&mut self, id: JobId, object: Object, digest: JobDigest, pod: Option<Box<QueuedPod>>) {
        let (old, name) = (self.jobs.records.remove(&id), object.meta.key());
        let deadline_so_far = old.as_ref().filter(|_| !digest.is_suspended).and_then(|old| old.shortest_deadline);
        let mut new = JobRecord {
            id,
            shortest_deadline: deadline_so_far.into_iter().chain(digest.deadline).min(),
            was_suspended_or_admitted: digest.is_suspended
                || digest.was_admitted()
                || old.as_ref().is_some_and(|old| old.was_suspended_or_admitted),
            meta: object.meta,
            manifest: Some(object.json),
            digest,
            pod,
            traced_ancestry: None,
        };
        let change = compare(old.as_deref(), &new);
        let concerns_dependents = old.as_ref().is_none_or(|old| {
            change.has_new_owner
                || old.meta.generation != new.meta.generation
                || old.digest.queue != new.digest.queue
                || old.digest.progress.newest_child != new.digest.progress.newest_child
        });
        new.traced_ancestry = old.filter(|_| !change.has_new_owner).and_then(|old| old.traced_ancestry);
        self.jobs.by_uid.insert(new.meta.uid.clone(), id);
        self.jobs.records.insert(id, Box::new(new));
        self.unreported.push_back(Change::Job(change));
        self.refresh_job(id);
        self.drop_needless_manifest(id);
        if concerns_dependents {
            self.refresh_dependents(&name);
        }
    }

    pub(super) fn remove_job(&mut self, id: JobId) {
        let Some(job) = self.jobs.records.remove(&id) else { return };
        self.jobs.by_uid.remove(&job.meta.uid);
        self.jobs.set_dependencies(id, Vec::new());
        let ancestor = self.queued_ancestor(&job).map(|ancestor| ancestor.uid);
        self.unreported.push_back(Change::JobDeleted {
            id,
            uid: job.meta.uid.clone(),
            ancestor,
            kind: job.digest.kind,
            name: job.meta.key(),
        });
        self.refresh_dependents(&job.meta.key());
    }

    /// The pod sets of a TrainJob depend on its training runtime.
    pub(super) fn reread_jobs_with_runtimes(&mut self) {
        for id in self.jobs.select(|job| job.digest.kind.uses_runtimes) {
            if let Some(JobRecord { meta, digest, manifest: Some(json), .. }) = self.jobs.get(id) {
                self.read_job(id, digest.kind, Object { meta: meta.clone(), json: json.clone() });
            }
        }
    }

    /// Call it when a job or a Workload of this name has changed.
    pub(super) fn refresh_dependents(&mut self, name: &NamespacedName) {
        for id in self.jobs.dependents.get(name).to_vec() {
            self.unreported.push_back(Change::JobDependency(id));
            self.refresh_job(id);
        }
    }

    /// Updates all that is derived for the job from other objects, and records which objects those are.
    pub(super) fn refresh_job(&mut self, id: JobId) {
        self.follow_resized_child(id);
        self.follow_serving_child(id);
        let Some(job) = self.jobs.get(id) else { return };
        let names = match &job.pod {
            Some(pod) => vec![pod.set.as_ref().map(|set| set.name.clone())],
            None => vec![
                job.digest.prebuilt_workload.clone(),
                job.digest.resized_child().or(job.digest.progress.serving_child.as_deref()).map(Into::into),
                job.meta.controller().map(|owner| owner.name.as_str().into()),
                self.queued_ancestor(job).map(|ancestor| ancestor.name),
            ],
        };
        let names = names.into_iter().flatten().map(|name| (job.meta.namespace.clone(), name)).collect();
        self.jobs.set_dependencies(id, names);
        self.assign_pods_of(id);
    }

    /// An elastic RayJob or RayService takes its pod counts from its RayCluster.
    fn follow_resized_child(&mut self, id: JobId) {
        let Some(job) = self.jobs.get(id) else { return };
        let Some(name) = job.digest.resized_child() else { return };
        let child = self.child_named(job, name).map(|child| (child.digest.clone(), child.meta.generation));
        let child = child.as_ref().map(|(digest, generation)| (digest, *generation));
        self.jobs.records.entry(id).and_modify(|job| job.digest.follow_child(child));
    }

    /// KubeRay stops writing a RayService's status once the head pod is gone, so the service may stay `Ready` for ever.
    /// It counts as inactive once its RayCluster is suspended or gone.
    fn follow_serving_child(&mut self, id: JobId) {
        let Some(job) = self.jobs.get(id) else { return };
        let Some(name) = job.digest.progress.serving_child.as_deref() else { return };
        let child_runs = self.child_named(job, name).is_some_and(|child| !child.digest.is_suspended);
        let is_active = job.digest.progress.is_ready && child_runs;
        self.jobs.records.entry(id).and_modify(|job| job.digest.progress.is_active = is_active);
    }

    fn child_named(&self, job: &JobRecord, name: &str) -> Option<&JobRecord> {
        self.job_named(job.digest.kind.children()?, &(job.meta.namespace.clone(), name.into()))
    }

    pub(crate) fn job_named(&self, kind: &JobKind, name: &NamespacedName) -> Option<&JobRecord> {
        let kind = WatchedKind::of_job(kind);
        let number = self.ids.find(kind, name)?;
        self.jobs.get(if kind == WatchedKind::Pod {
            JobId::Pod(PodId(number))
        } else {
            JobId::Object(JobObjectId(number))
        })
    }

    pub(super) fn drop_needless_manifest(&mut self, id: JobId) {
        if self.jobs.get(id).is_some_and(|job| job.manifest.is_some() && !self.may_need_new_workload(job)) {
            self.jobs.records.entry(id).and_modify(|job| job.manifest = None);
        }
    }

    /// A wrong "no" costs only a read of the job.
    fn may_need_new_workload(&self, job: &JobRecord) -> bool {
        if job.has_ended() {
            return false;
        }
        let queue = job.digest.queue.as_deref().filter(|_| !job.has_suspend_flag() && !self.workers.is_empty());
        if job.digest.is_left_to_multikueue
            || queue.is_some_and(|queue| self.catalog.dispatches(&job.meta.namespace, queue) == Some(true))
        {
            return true;
        }
        if let Some(pod) = &job.pod {
            let name = pod.group.as_ref().map(|group| (job.meta.namespace.clone(), group.name.clone()));
            let of_group = name.and_then(|name| self.workload_named(&name));
            let has_workload = of_group.is_some_and(|(_, stored)| !stored.is(FINISHED) && !stored.meta.is_deleting());
            return pod.is_gated && pod.set.is_none() && !has_workload;
        }
        match self.workload_of(job) {
            _ if job.digest.kind.uses_runtimes => true,
            Some((_, workload)) => !job.digest.matches(&workload.spec, workload.admission()),
            None => job.asks_for_queue(&self.catalog.settings) && self.queued_ancestor(job).is_none(),
        }
    }
}

fn compare(old: Option<&JobRecord>, new: &JobRecord) -> JobChange {
    let deadlines = |job: &JobRecord| [job.digest.deadline, job.shortest_deadline];
    let progress = &new.digest.progress;
    JobChange {
        id: new.id,
        has_new_owner: old.is_some_and(|old| old.controller_uid() != new.controller_uid()),
        has_new_deadline: old.map(deadlines).unwrap_or_default() != deadlines(new),
        has_new_readiness: old.is_some_and(|old| old.digest.progress.is_ready != progress.is_ready),
        has_new_reclaimable_pods: old.is_some_and(|old| old.digest.progress.reclaimable != progress.reclaimable),
    }
}
