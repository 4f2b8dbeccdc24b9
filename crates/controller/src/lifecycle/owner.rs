//! What a Workload stands for, as far as its own life depends on that.

use berth_api::jobs::{JobDigest, JobKind};
use berth_api::resources::ReclaimablePod;

use super::StoredWorkload;
use super::gang::Census;
use crate::object::Meta;

#[derive(Clone, Copy)]
pub(crate) enum Owner<'a> {
    Nobody,
    /// A kind that Berth does not queue. With `has_controller`, someone else looks after the Workload.
    Foreign {
        has_controller: bool,
    },
    /// A job names it as prebuilt, and does not own it yet.
    Claimed(&'static JobKind, &'a Meta),
    /// A job that the watch has not shown yet, or will never show.
    Unseen,
    Gone,
    Job(OwnerJob<'a>),
    Pods(OwnerPods<'a>),
}

#[derive(Clone, Copy)]
pub(crate) struct OwnerJob<'a> {
    pub(crate) digest: &'a JobDigest,
    /// Whether no write of Berth's to the job can still land.
    pub(crate) is_settled: bool,
    /// Whether the job is still to be queued, and by this Workload.
    pub(crate) wants_it: bool,
    /// Whether it runs its pods in Jobs, and each of them is ready or has succeeded.
    pub(crate) has_ready_children: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct OwnerPods<'a> {
    pub(crate) census: &'a Census,
    /// Their set, or else a pod that speaks for them all.
    pub(crate) digest: Option<&'a JobDigest>,
    pub(crate) is_of_set: bool,
    /// Whether their set still has a group for this Workload.
    pub(crate) wants_it: bool,
}

impl OwnerJob<'_> {
    /// Whether it is suspended and restored, and sure to stay so.
    pub(super) fn is_stopped(&self, workload: &StoredWorkload) -> bool {
        self.is_settled && self.digest.stop(Some(&workload.spec)).is_none()
    }

    pub(super) fn has_no_pods(&self, workload: &StoredWorkload) -> bool {
        self.is_stopped(workload) && !self.digest.progress.is_active
    }
}

impl<'a> Owner<'a> {
    /// The LocalQueue that the job's label names, if the job has been moved there. The webhook allows that only while
    /// nothing of it is ready to run, so a job that runs with another label is left alone.
    pub(super) fn new_queue(&self, workload: &StoredWorkload) -> Option<&'a str> {
        let digest = match *self {
            Self::Job(job) => Some(job.digest).filter(|digest| digest.has_changed_queue(&workload.spec)),
            Self::Pods(OwnerPods { digest, census, is_of_set: true, .. }) => digest.filter(|_| !census.has_ready_pod),
            Self::Pods(OwnerPods { digest, census, .. }) => {
                digest.filter(|pod| !census.is_active && pod.has_changed_queue(&workload.spec))
            }
            _ => None,
        };
        digest?.queue.as_deref().filter(|queue| *queue != workload.spec.queue)
    }

    /// None if that is not Berth's to say.
    pub(super) fn reclaimable_pods(&self, workload: &StoredWorkload) -> Option<Vec<ReclaimablePod>> {
        match self {
            Self::Job(job) => Some(job.digest.reclaimable_pods(&workload.spec)),
            Self::Pods(OwnerPods { digest: Some(set), is_of_set: true, .. }) => Some(set.surplus_pods(&workload.spec)),
            Self::Pods(pods) => Some(pods.census.reclaimable.clone()),
            _ => None,
        }
    }
}
