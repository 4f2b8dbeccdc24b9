//! Ties the manager's Workloads to the objects that are created for them on a worker: a job, a set, or pods.

use berth_model::jobs::POD;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{JobRecord, RemoteJob, Store, Worker};
use crate::ids::{JobId, NamespacedName, WorkloadId};
use crate::lifecycle::StoredWorkload;
use crate::managed_fields::without_managed_fields;
use crate::object::Meta;
use crate::remote::RemoteKind;

/// A job on the manager that can be sent to a worker.
#[derive(Clone, Copy)]
pub(crate) struct HomeJob<'a> {
    pub(crate) kind: RemoteKind,
    pub(crate) meta: &'a Meta,
    /// None for a job of an external framework.
    pub(crate) record: Option<&'a JobRecord>,
    json: Option<&'a RawValue>,
}

impl<'a> HomeJob<'a> {
    /// None for the pod of a set, which the worker's set makes itself.
    pub(crate) fn of(job: &'a JobRecord) -> Option<Self> {
        let home = Self {
            kind: RemoteKind::Known(job.watched_kind()),
            meta: &job.meta,
            record: Some(job),
            json: job.manifest.as_deref(),
        };
        job.pod.as_ref().is_none_or(|pod| pod.set.is_none()).then_some(home)
    }

    /// None if the job must be read from the API server first.
    pub(crate) fn manifest(&self) -> Option<Value> {
        self.json.map(without_managed_fields)
    }

    pub(crate) fn is_read(&self) -> bool {
        self.json.is_some()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.record.is_some_and(JobRecord::has_ended)
    }

    /// The job of the same name on the worker, whatever it was made from.
    pub(crate) fn on<'w>(&self, worker: &'w Worker) -> Option<&'w RemoteJob> {
        worker.job(self.kind, &self.meta.key())
    }
}

impl Store {
    pub(crate) fn home_job(&self, kind: RemoteKind, name: &NamespacedName) -> Option<HomeJob<'_>> {
        match kind.job_kind() {
            Some(known) => HomeJob::of(self.job_named(known, name)?),
            None => self.workers.home.job(kind, name).map(|job| HomeJob {
                kind,
                meta: &job.meta,
                record: None,
                json: Some(&job.json),
            }),
        }
    }

    /// Whether a job of this kind that the store lacks does not exist.
    pub(crate) fn knows_home_jobs(&self, kind: RemoteKind) -> bool {
        match kind.job_kind() {
            Some(known) => self.watches.can_read(known) && (known != POD || self.watches.has_listed_pods),
            None => self.workers.home.is_listed(kind),
        }
    }

    pub(crate) fn is_served_at_home(&self, kind: RemoteKind) -> bool {
        !matches!(kind, RemoteKind::Known(kind) if self.watches.unserved.contains(&kind))
    }

    /// The kind that is created on a worker for the Workload. None if MultiKueue cannot send its owner.
    pub(crate) fn remote_kind_of(&self, workload: &StoredWorkload) -> Option<RemoteKind> {
        let settings = &self.catalog.settings;
        if let Some(kind) = workload.job_kind().filter(|kind| kind.can_be_dispatched() && kind.is_followed(settings)) {
            return Some(RemoteKind::of_job(kind));
        }
        let (owner, mut external) = (workload.owner()?, settings.multikueue.as_ref()?.external_frameworks.iter());
        let group = berth_api::paths::group_of(&owner.api_version);
        external.position(|it| it.kind == owner.kind && it.group == group).map(RemoteKind::External)
    }

    pub(crate) fn home_jobs_of(&self, workload: &StoredWorkload) -> Vec<HomeJob<'_>> {
        let Some(kind) = self.remote_kind_of(workload) else { return Vec::new() };
        if kind.job_kind() == Some(POD) {
            let members = self.pod_groups.named(&workload.meta.key()).into_iter().flat_map(|group| &group.members);
            return members.filter_map(|pod| HomeJob::of(self.jobs.queued_pod(*pod)?)).collect();
        }
        let owner = workload.owner().and_then(|owner| {
            self.home_job(kind, &(workload.meta.namespace.clone(), owner.name.as_str().into()))
                .filter(|job| job.meta.uid == owner.uid)
        });
        Vec::from_iter(owner)
    }

    pub(crate) fn workloads_of_home_job(&self, job: &HomeJob) -> Vec<(WorkloadId, &StoredWorkload)> {
        match job.record.map(|record| record.id) {
            Some(JobId::Pod(pod)) => {
                Vec::from_iter(self.pod_groups.of(pod).and_then(|group| self.workload_named(&group.workload)))
            }
            _ => self
                .workloads
                .owned_by(&job.meta.uid)
                .filter(|(_, it)| it.meta.namespace == job.meta.namespace)
                .collect(),
        }
    }

    /// The Workload under which the job is to run on this worker now.
    pub(crate) fn placed_workload(&self, job: &HomeJob, worker: &str) -> Option<&StoredWorkload> {
        let is_placed = |it: &&StoredWorkload| {
            it.cluster() == Some(worker) && it.keeps_quota() && self.admitted_successor(it).is_none()
        };
        self.workloads_of_home_job(job).into_iter().map(|(_, workload)| workload).find(is_placed)
    }
}
