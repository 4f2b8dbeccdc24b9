//! What a Workload stands for, as far as its own life depends on that.

use berth_api::resources::ReclaimablePod;
use berth_model::jobs::{JobDigest, JobKind};

use super::StoredWorkload;
use super::pod_group::PodGroupSummary;
use crate::object::Meta;

#[derive(Clone, Copy)]
pub(crate) enum Owner<'a> {
    None,
    /// A kind that Berth does not queue. With `has_controller`, someone else looks after the Workload.
    External {
        has_controller: bool,
    },
    /// A job names it as prebuilt, and does not own it yet.
    Adopter(&'static JobKind, &'a Meta),
    /// A job that the watch has not shown yet, or will never show.
    NotObserved,
    Gone,
    Job(OwnerJob<'a>),
    Pods(OwnerPods<'a>),
}

#[derive(Clone, Copy)]
pub(crate) struct OwnerJob<'a> {
    pub(crate) digest: &'a JobDigest,
    /// Whether no write of Berth's to the job can still land.
    pub(crate) has_no_write_in_flight: bool,
    /// Whether the job is still to be queued, and by this Workload.
    pub(crate) needs_workload: bool,
    /// Whether it runs its pods in Jobs, and each of them is ready or has succeeded.
    pub(crate) has_ready_children: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct OwnerPods<'a> {
    pub(crate) summary: &'a PodGroupSummary,
    /// Their set, or else a pod that speaks for them all.
    pub(crate) digest: Option<&'a JobDigest>,
    pub(crate) belongs_to_set: bool,
    /// Whether their set still has a group for this Workload.
    pub(crate) needs_workload: bool,
}

impl OwnerJob<'_> {
    /// Whether it is suspended and restored, and sure to stay so.
    pub(super) fn is_stopped(&self, workload: &StoredWorkload) -> bool {
        self.has_no_write_in_flight && self.digest.stop(Some(&workload.spec)).is_none()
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
            Self::Pods(OwnerPods { digest, summary, belongs_to_set: true, .. }) => {
                digest.filter(|_| !summary.has_ready_pod)
            }
            Self::Pods(OwnerPods { digest, summary, .. }) => {
                digest.filter(|pod| !summary.is_active && pod.has_changed_queue(&workload.spec))
            }
            _ => None,
        };
        digest?.queue.as_deref().filter(|queue| *queue != workload.spec.queue)
    }

    /// None if that is not Berth's to say.
    pub(super) fn reclaimable_pods(&self, workload: &StoredWorkload) -> Option<Vec<ReclaimablePod>> {
        match self {
            Self::Job(job) => Some(job.digest.reclaimable_pods(&workload.spec)),
            Self::Pods(OwnerPods { digest: Some(set), belongs_to_set: true, .. }) => {
                Some(set.surplus_pods(&workload.spec))
            }
            Self::Pods(pods) => Some(pods.summary.reclaimable.clone()),
            _ => None,
        }
    }
}
