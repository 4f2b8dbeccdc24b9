//! What a Workload's lifecycle needs to know about its owner.

use berth_api::resources::ReclaimablePod;
use berth_model::jobs::{JobDigest, JobKind};

use super::StoredWorkload;
use super::pod_group::PodGroupSummary;
use crate::object::Meta;

#[derive(Clone, Copy)]
pub(crate) enum Owner<'a> {
    None,
    /// A kind that Berth does not manage. `has_controller` is set if an external controller manages the Workload.
    External {
        has_controller: bool,
    },
    /// A job that names the Workload as prebuilt and does not own it yet.
    Adopter(&'static JobKind, &'a Meta),
    /// A job that is not in the cache. Either the watch is behind, or the job does not exist.
    NotObserved,
    Gone,
    Job(OwnerJob<'a>),
    Pods(OwnerPods<'a>),
}

#[derive(Clone, Copy)]
pub(crate) struct OwnerJob<'a> {
    pub(crate) digest: &'a JobDigest,
    /// Whether every write that Berth sent for the job is known to have been stored or to have failed.
    pub(crate) has_no_write_in_flight: bool,
    /// Whether the job is still managed and still uses this Workload.
    pub(crate) needs_workload: bool,
    /// Whether the job runs its pods through child Jobs, and each of those is ready or has succeeded.
    pub(crate) has_ready_children: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct OwnerPods<'a> {
    pub(crate) summary: &'a PodGroupSummary,
    /// The StatefulSet or LeaderWorkerSet that the pods belong to, or else their representative pod.
    pub(crate) digest: Option<&'a JobDigest>,
    pub(crate) belongs_to_set: bool,
    /// False if the pods' set no longer has a group for this Workload.
    pub(crate) needs_workload: bool,
}

impl OwnerJob<'_> {
    /// Whether the job is suspended and restored, and no write in flight can change that.
    pub(super) fn is_stopped(&self, workload: &StoredWorkload) -> bool {
        self.has_no_write_in_flight && self.digest.stop(Some(&workload.spec)).is_none()
    }

    pub(super) fn has_no_pods(&self, workload: &StoredWorkload) -> bool {
        self.is_stopped(workload) && !self.digest.progress.is_active
    }
}

impl<'a> Owner<'a> {
    /// The job's new LocalQueue, if its queue label has changed. The webhook allows that change only while none of the
    /// job's pods is ready, so a job that already runs with a different label is left alone.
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

    /// None if Berth does not manage the owner.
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
