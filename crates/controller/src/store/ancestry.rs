//! Which jobs are queued. A job that descends from a queued job is not queued again: it runs on its ancestor's quota.

use std::sync::Arc;

use berth_model::jobs::Progress;

use super::{JobRecord, Store};
use crate::object::Meta;
use crate::owner_chain::{MAX_OWNER_DEPTH, may_lead_to_queued_job};

#[derive(Clone, PartialEq)]
pub(crate) struct Ancestor {
    pub(crate) uid: Arc<str>,
    pub(crate) name: Arc<str>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Ancestry {
    /// An owner is not among the jobs that are watched, and must be read from the API server.
    Unknown,
    /// No ancestor is queued.
    NotQueued,
    /// The topmost ancestor that is queued.
    Queued(Ancestor),
}

impl Ancestry {
    pub(super) fn of(ancestor: Option<&Meta>) -> Self {
        let queued = |meta: &Meta| Self::Queued(Ancestor { uid: meta.uid.clone(), name: meta.name.clone() });
        ancestor.map_or(Self::NotQueued, queued)
    }
}

impl JobRecord {
    /// Whether it is a batch Job that another object controls, and is not being deleted.
    pub(crate) fn is_child_job(&self) -> bool {
        self.digest.kind.is_batch_job() && self.meta.controller().is_some() && !self.meta.is_deleting()
    }
}

impl Store {
    /// Whether the job needs a Workload of its own. None while its namespace or its ancestors are unknown.
    pub(crate) fn is_queued(&self, job: &JobRecord) -> Option<bool> {
        let asks = self.catalog.namespace_policy(&job.meta.namespace)?.is_managed
            && (job.asks_for_queue(&self.catalog.settings) || self.is_left_over(job))
            && !self.predates_queueing(job);
        // The webhook has looked at the ancestors of a pod or a set, and would not have marked it otherwise.
        if !asks || !job.has_suspend_flag() {
            return Some(asks);
        }
        match self.ancestry(job) {
            Ancestry::Unknown => None,
            Ancestry::NotQueued => Some(true),
            Ancestry::Queued(_) => Some(false),
        }
    }

    pub(crate) fn is_managed(&self, namespace: &str) -> bool {
        self.catalog.namespace_policy(namespace).is_some_and(|namespace_policy| namespace_policy.is_managed)
    }

    /// Whether the job was started before its kind or its namespace came under the queue. It then runs on without quota.
    pub(crate) fn predates_queueing(&self, job: &JobRecord) -> bool {
        job.digest.kind.leaves_running_jobs_alone(&self.catalog.settings)
            && job.has_suspend_flag()
            && !job.was_suspended_or_admitted
            && !self.workloads.has_any_owned_by(&job.meta.uid)
    }

    /// Whether the job was queued before its kind was taken out of OpenShift's `Kueue` resource.
    fn is_left_over(&self, job: &JobRecord) -> bool {
        self.catalog.settings.platform.job_kinds_can_change()
            && job.digest.queue.is_some()
            && !job.digest.is_exempt
            && self.workloads.has_any_owned_by(&job.meta.uid)
    }

    pub(crate) fn ancestry(&self, job: &JobRecord) -> Ancestry {
        let (settings, mut topmost, mut child) = (&self.catalog.settings, Ancestry::NotQueued, job);
        for _ in 0..MAX_OWNER_DEPTH {
            let owner = child.meta.controller().filter(|_| !child.digest.is_queued_separately);
            let Some(owner) = owner.filter(|owner| may_lead_to_queued_job(owner, settings)) else { break };
            let parent = self.jobs.with_uid(&owner.uid).filter(|parent| parent.meta.namespace == job.meta.namespace);
            let Some(parent) = parent else {
                if self.workloads.has_any_owned_by(&owner.uid) {
                    return Ancestry::Queued(Ancestor { uid: owner.uid.clone(), name: owner.name.as_str().into() });
                }
                return match job.traced_ancestry.as_deref() {
                    Some(traced @ Ancestry::Queued(_)) => traced.clone(),
                    None if topmost == Ancestry::NotQueued => Ancestry::Unknown,
                    _ => topmost,
                };
            };
            child = parent;
            if parent.asks_for_queue(settings) && !self.predates_queueing(parent) {
                topmost = Ancestry::of(Some(&parent.meta));
            }
        }
        topmost
    }

    pub(crate) fn queued_ancestor(&self, job: &JobRecord) -> Option<Ancestor> {
        match self.ancestry(job) {
            Ancestry::Queued(ancestor) => Some(ancestor),
            Ancestry::Unknown | Ancestry::NotQueued => None,
        }
    }

    /// The job's controller, if that is a job too.
    pub(crate) fn parent(&self, job: &JobRecord) -> Option<&JobRecord> {
        self.jobs.with_uid(&job.meta.controller()?.uid)
    }

    /// The jobs of any kind that run on this job's quota.
    pub(crate) fn descendants<'a>(&'a self, job: &'a JobRecord) -> impl DoubleEndedIterator<Item = &'a JobRecord> {
        let is_descendant =
            |child: &&JobRecord| self.queued_ancestor(child).is_some_and(|ancestor| ancestor.uid == job.meta.uid);
        self.jobs.dependents(&job.meta.key()).filter(is_descendant)
    }

    /// Whether all the Jobs of a JobSet are ready although the JobSet does not say so. JobSet does not count a Job as
    /// ready that lacks a pod, even if that pod has succeeded and will never be made again.
    pub(crate) fn has_ready_children(&self, job: &JobRecord) -> bool {
        let progress = &job.digest.progress;
        if progress.is_ready || progress.child_jobs == 0 || job.digest.is_suspended {
            return false;
        }
        let ready = self.descendants(job).filter(|child| child.is_child_job()).filter(|child| {
            let Progress { outcome, is_ready, .. } = &child.digest.progress;
            outcome.as_ref().map_or(*is_ready && !child.digest.is_suspended, |outcome| outcome.succeeded)
        });
        ready.count() >= progress.child_jobs as usize
    }

    /// Whether it is the Job with which KubeRay clears Redis. KubeRay waits for that Job before it lets the RayCluster
    /// go, so the Job must run although the cluster's Workload is evicted, has finished or is gone.
    pub(crate) fn is_redis_cleanup(&self, job: &JobRecord) -> bool {
        let is_cluster_deleted = || self.parent(job).is_some_and(|cluster| cluster.meta.is_deleting());
        job.digest.redis_cleanup.is_some_and(|is_labelled| is_labelled || is_cluster_deleted())
    }
}
