//! Jobs of every kind: what is remembered of them, and who must hear of a change.

use std::sync::Arc;

use berth_api::config::Settings;
use berth_model::jobs::{JobDigest, JobKind};
use serde_json::Value;
use serde_json::value::RawValue;

use super::ancestry::{Ancestry, Descent};
use super::directory::Key;
use super::events::ObjectEvent;
use super::exchange::Move;
use super::gangs::Membership;
use super::lanes::Lane;
use super::workloads::WorkloadRecord;
use super::{Id, State};
use crate::lifecycle::Event;
use crate::lifecycle::conditions::finished;
use crate::lifecycle::pod_group::PodAction;
use crate::managed_fields::without_managed_fields;
use crate::object::{Meta, Object};
use crate::request::Request;
use crate::source::Source;

pub(super) struct JobRecord {
    pub(super) meta: Meta,
    pub(super) digest: JobDigest,
    /// The shortest `activeDeadlineSeconds` that it has had since it was started.
    pub(super) tightest_deadline: Option<u32>,
    /// Whether it has been seen suspended, or with the marks of an admission.
    was_held: bool,
    /// The whole job, kept only while a Workload may have to be made from it.
    json: Option<Box<RawValue>>,
    /// What its user was last told is wrong, so as not to say it again.
    complaint: Option<Box<Event>>,
    pub(super) descent: Option<Box<Descent>>,
    /// For a pod.
    pub(super) membership: Option<Box<Membership>>,
}

impl JobRecord {
    pub(super) fn source(&self) -> Option<Value> {
        self.json.as_deref().map(without_managed_fields)
    }

    pub(super) fn shed_source(&mut self) {
        self.json = None;
    }

    /// What is wrong with it. A standby knows this only of pods.
    pub(super) fn complaint(&self) -> Option<&Event> {
        match self.membership.as_ref().and_then(|own| own.action.as_ref()) {
            Some(PodAction::Warn(note)) => Some(note),
            _ => self.complaint.as_deref(),
        }
    }

    pub(super) fn read_request(&self) -> Request {
        Request::get(Source::of_job(self.digest.kind), &self.meta.namespace, &self.meta.name)
    }

    pub(super) fn event(&self, note: Event) -> ObjectEvent {
        ObjectEvent::new((self.digest.kind.api_version(), self.digest.kind.kind), &self.meta, note)
    }

    /// Whether it is queued, unless its namespace or an ancestor stands against that.
    pub(super) fn asks_for_queue(&self, settings: &Settings) -> bool {
        let JobDigest { kind, queue, is_exempt, .. } = &self.digest;
        kind.asks_for_queue(queue.is_some(), settings)
            && !is_exempt
            && if self.membership.is_some() { kind.is_watched(settings) } else { kind.is_enabled(settings) }
    }
}

impl State {
    pub(super) fn observe_job(&mut self, id: Id, kind: &'static JobKind, object: Object) {
        let digest = JobDigest::read(kind, &without_managed_fields(&object.json), &self.catalog);
        self.enter_job(id, object, digest, None);
    }

    pub(super) fn enter_job(
        &mut self,
        id: Id,
        Object { meta, json }: Object,
        digest: JobDigest,
        membership: Option<Box<Membership>>,
    ) {
        let (uid, key, old) = (meta.uid.clone(), meta.key(), self.jobs.remove(&id));
        let controller = |meta: &Meta| meta.controller().map(|owner| owner.uid.clone());
        let concerns_others = old.as_ref().is_none_or(|old| {
            (old.meta.generation, &old.digest.queue, controller(&old.meta))
                != (meta.generation, &digest.queue, controller(&meta))
                || old.digest.progress.newest_child != digest.progress.newest_child
        });
        let earlier = old.as_ref().filter(|_| !digest.is_suspended).and_then(|old| old.tightest_deadline);
        let tightest_deadline = earlier.into_iter().chain(digest.deadline).min();
        let has_new_deadline = old.as_ref().map_or([None; 2], |old| [old.digest.deadline, old.tightest_deadline])
            != [digest.deadline, tightest_deadline];
        let has_new_readiness =
            old.as_ref().is_some_and(|old| old.digest.progress.is_ready != digest.progress.is_ready);
        let has_new_progress =
            old.as_ref().is_some_and(|old| old.digest.progress.reclaimable != digest.progress.reclaimable);
        let was_held = digest.is_suspended || digest.was_admitted() || old.as_ref().is_some_and(|old| old.was_held);
        let (complaint, descent) = old.map_or((None, None), |old| {
            (old.complaint, old.descent.filter(|_| controller(&old.meta) == controller(&meta)))
        });
        self.jobs.insert(
            id,
            Box::new(JobRecord {
                meta,
                digest,
                tightest_deadline,
                was_held,
                json: Some(json),
                complaint,
                descent,
                membership,
            }),
        );
        self.job_by_uid.insert(uid.clone(), id);
        if has_new_deadline {
            Vec::from_iter(self.workloads_of(&uid).map(|(workload, _)| workload))
                .into_iter()
                .for_each(|own| self.place(own));
        }
        self.follow_relatives(id);
        self.shed_source(id);
        self.lanes.push(Lane::Urgent, id, self.now);
        self.job_changed(&uid, Lane::Urgent);
        if concerns_others {
            self.wake_relatives(&key);
        }
        if has_new_progress {
            self.resource_quotas.note_change(&key.0);
        }
        if has_new_readiness {
            self.wake_ancestor(id);
        }
        self.wake_starting_ancestor(id);
    }

    pub(super) fn forget_job(&mut self, id: Id) {
        self.wake_starting_ancestor(id);
        let Some(job) = self.jobs.remove(&id) else { return };
        self.job_by_uid.remove(&job.meta.uid);
        self.links.set(id, Vec::new());
        for workload in self.workloads_by_owner.get(&job.meta.uid).into_iter().flatten() {
            self.workloads.entry(*workload).and_modify(|record| record.owner_is_gone = true);
        }
        self.job_changed(&job.meta.uid, Lane::Urgent);
        self.wake_relatives(&job.meta.key());
    }

    /// Notes the names that the job depends on, and takes in what it has from them.
    pub(super) fn follow_relatives(&mut self, id: Id) {
        self.follow_child(id);
        self.follow_serving_child(id);
        let Some(job) = self.jobs.get(&id) else { return };
        let names = match &job.membership {
            Some(membership) => vec![membership.pod.set.as_ref().map(|set| set.name.clone())],
            None => vec![
                job.digest.prebuilt_workload.clone(),
                job.digest.resized_child().or(job.digest.progress.serving_child.as_deref()).map(Into::into),
                job.meta.controller().map(|owner| owner.name.as_str().into()),
                if let Ancestry::Queued(ancestor) = self.ancestry(job) { Some(ancestor.name) } else { None },
            ],
        };
        let keys = Vec::from_iter(names.into_iter().flatten().map(|name| (job.meta.namespace.clone(), name)));
        if let Some(prebuilt) = self.prebuilt_for(job) {
            self.lanes.push(Lane::Urgent, prebuilt, self.now);
        }
        self.links.set(id, keys);
        self.assign_pods_of(id);
    }

    /// KubeRay stops writing a RayService's status once the head pod is gone, so the service may stay `Ready` for ever.
    /// It is no longer active once its cluster is suspended or gone.
    fn follow_serving_child(&mut self, id: Id) {
        let Some(job) = self.jobs.get(&id) else { return };
        let Some(name) = job.digest.progress.serving_child.as_deref() else { return };
        let child_runs = self.child_named(job, name).is_some_and(|child| !child.digest.is_suspended);
        self.jobs
            .entry(id)
            .and_modify(|job| job.digest.progress.is_active = job.digest.progress.is_ready && child_runs);
    }

    /// The RayCluster of that name, for a RayJob or a RayService.
    pub(super) fn child_named(&self, job: &JobRecord, name: &str) -> Option<&JobRecord> {
        let source = Source::of_job(job.digest.kind.children()?);
        let id = self.directory.find(source, &(job.meta.namespace.clone(), name.into()))?;
        self.jobs.get(&id).map(|child| &**child)
    }

    /// A job or a Workload of this name has changed.
    pub(super) fn wake_relatives(&mut self, name: &Key) {
        for id in Vec::from_iter(self.links.to(name)) {
            self.follow_relatives(id);
            self.lanes.push(Lane::Urgent, id, self.now);
            self.jobs.get(&id).map(|job| job.meta.uid.clone()).inspect(|uid| self.job_changed(uid, Lane::Urgent));
        }
    }

    pub(super) fn job_changed(&mut self, uid: &Arc<str>, lane: Lane) {
        for &workload in self.workloads_by_owner.get(uid).into_iter().flatten() {
            self.exchanges.read_is_overtaken(workload);
            self.lanes.push(lane, workload, self.now);
        }
    }

    pub(super) fn workload_of_job_changed(&mut self, uid: &Arc<str>) {
        let Some(&id) = self.job_by_uid.get(uid) else { return };
        self.exchanges.child_appeared(id);
        self.assign_pods_of(id);
        self.shed_source(id);
        self.lanes.push(Lane::Urgent, id, self.now);
    }

    /// Their pod sets depend on runtimes, and one of those has changed.
    pub(super) fn reread_runtime_users(&mut self) {
        let users = self.jobs.iter().filter(|(_, job)| job.digest.kind.uses_runtimes);
        let users = users.filter_map(|(id, job)| Some((*id, (job.digest.kind, job.meta.clone(), job.json.clone()?))));
        for (id, (kind, meta, json)) in std::collections::BTreeMap::from_iter(users) {
            self.observe_job(id, kind, Object { meta, json });
        }
    }

    pub(super) fn shed_source(&mut self, id: Id) {
        let Some(job) = self.jobs.get(&id).filter(|job| job.json.is_some()) else { return };
        let (kind, is_unqueued) = (job.digest.kind, !job.asks_for_queue(&self.catalog.settings));
        let workload = self.workload_of(job).and_then(|workload| self.workloads.get(&workload));
        let is_needless = job.digest.progress.outcome.is_some()
            || match (&job.membership, workload) {
                (Some(membership), _) => !membership.pod.is_gated || membership.pod.set.is_some(),
                _ if kind.uses_runtimes => false,
                (_, Some(record)) => job.digest.matches(&record.stored.spec, record.stored.admission()),
                _ => is_unqueued || matches!(self.ancestry(job), Ancestry::Queued(_)),
            };
        self.jobs.entry(id).and_modify(|job| drop(job.json.take_if(|_| is_needless)));
    }

    /// Keeps a job that was read directly, if it is the version that the watch has shown.
    pub(super) fn keep_source(&mut self, Object { meta, json }: Object) -> bool {
        let job = self.job_by_uid.get(&meta.uid).and_then(|id| self.jobs.get_mut(id));
        job.filter(|job| job.meta.resource_version == meta.resource_version).map(|job| job.json = Some(json)).is_some()
    }

    pub(super) fn job_with(&self, uid: &str) -> Option<&JobRecord> {
        self.jobs.get(self.job_by_uid.get(uid)?).map(|job| &**job)
    }

    pub(super) fn workloads_of(&self, owner: &str) -> impl Iterator<Item = (Id, &WorkloadRecord)> {
        let owned = self.workloads_by_owner.get(owner).into_iter().flatten();
        owned.filter_map(|id| Some((*id, &**self.workloads.get(id)?)))
    }

    /// None while its namespace or its ancestors are unknown.
    pub(super) fn is_queued(&self, job: &JobRecord) -> Option<bool> {
        let asks = self.catalog.namespace_policy(&job.meta.namespace)?.is_managed
            && (job.asks_for_queue(&self.catalog.settings) || self.is_left_over(job))
            && !self.is_bystander(job);
        // The webhook has looked at the ancestors of a pod or a set, and would not have marked it otherwise.
        if !asks || !job.digest.kind.is_suspendable() {
            return Some(asks);
        }
        Some(self.ancestry(job))
            .filter(|ancestry| *ancestry != Ancestry::Untraced)
            .map(|ancestry| ancestry == Ancestry::Free)
    }

    /// Whether it was started before its kind or its namespace came under the queue, and so runs on without quota.
    pub(super) fn is_bystander(&self, job: &JobRecord) -> bool {
        job.digest.kind.leaves_running_jobs_alone(&self.catalog.settings)
            && job.digest.kind.is_suspendable()
            && !job.was_held
            && self.workloads_of(&job.meta.uid).next().is_none()
    }

    /// It was queued before its kind left the `Kueue` resource.
    fn is_left_over(&self, job: &JobRecord) -> bool {
        self.catalog.settings.platform.job_kinds_can_change()
            && job.digest.queue.is_some()
            && !job.digest.is_exempt
            && self.workloads_of(&job.meta.uid).next().is_some()
    }

    /// The Workload that a job names as prebuilt, if it has no controller yet.
    pub(super) fn prebuilt_for(&self, job: &JobRecord) -> Option<Id> {
        let name = job.digest.prebuilt_workload.clone().filter(|_| job.membership.is_none())?;
        let id = self.directory.find(Source::Workload, &(job.meta.namespace.clone(), name))?;
        self.workloads.get(&id).filter(|record| record.stored.is_adoptable()).map(|_| id)
    }

    /// The Workload that stands for a job with a suspend flag. One that holds quota does so to the end, even if the job
    /// leaves the queue.
    pub(super) fn workload_of(&self, job: &JobRecord) -> Option<Id> {
        let candidates = self.workloads_of(&job.meta.uid).filter(|(_, record)| {
            let stored = &record.stored;
            job.digest.kind.is_suspendable()
                && stored.meta.namespace == job.meta.namespace
                && job.digest.prebuilt_workload.as_ref().is_none_or(|name| *name == stored.meta.name)
                && !stored.has_finished_as(finished::REPLACED)
                // Kueue ends a slice like this when a newer one asks for other counts.
                && !(stored.slice.is_some() && stored.has_finished_as(finished::OUT_OF_SYNC))
                && self.replaced_by(record).is_none()
        });
        let (id, record) = candidates.min_by_key(|(id, record)| {
            let stored = &record.stored;
            let is_growth = self.predecessor(stored).is_some();
            (!job.digest.matches(&stored.spec, stored.admission()), stored.admission().is_none(), is_growth, *id)
        })?;
        (record.stored.admission().is_some() || self.is_queued(job) != Some(false)).then_some(id)
    }

    pub(super) fn complain(&mut self, id: Id, note: Event) -> Move {
        if let Some(job) = self.jobs.get_mut(&id).filter(|job| job.complaint.as_deref() != Some(&note)) {
            self.events.push(job.event(note.clone()), self.now);
            job.complaint = Some(Box::new(note));
        }
        Move::Rest(None)
    }
}
