//! Where one pod of a gang stands.

use berth_api::keys;
use berth_model::jobs::{JobDigest, PodGroupInfo, PodPhase, QueuedPod};
use jiff::Timestamp;

use crate::lifecycle::{TERMINATION_SLACK, after};
use crate::object::Meta;

pub(crate) struct GroupMember<'a> {
    pub(crate) meta: &'a Meta,
    pub(crate) digest: &'a JobDigest,
    pub(crate) pod: &'a QueuedPod,
    /// Whether the Configuration and its labels still make it Berth's business.
    pub(crate) is_queued: bool,
    /// Whether a write that lifts its gate may have landed, or may yet.
    pub(crate) is_ungating: bool,
    /// Whether its node can no longer stop it.
    pub(crate) is_on_failed_node: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Waiting,
    Running,
    /// It is being deleted, and may still run.
    Stopping,
    Succeeded,
    /// It has failed, or was deleted and has stopped.
    Lost,
}

impl GroupMember<'_> {
    pub(super) fn stage(&self, now: Timestamp) -> Stage {
        let pod = self.pod;
        // A pod may exit well when it is told to stop, and its work is still not done.
        // One that was deleted while it ran has lost its finalizer by then.
        let was_stopped = pod.has_termination_target || (pod.stops_by.is_some() && !self.is_kept());
        let is_done = !was_stopped && !self.group().is_some_and(|group| group.is_serving);
        match (pod.phase, self.given_up_at()) {
            (PodPhase::Succeeded, _) if is_done => Stage::Succeeded,
            (PodPhase::Succeeded | PodPhase::Failed, _) => Stage::Lost,
            (_, Some(end)) if end > now && pod.is_bound && !pod.is_past_grace && !self.is_on_failed_node => {
                Stage::Stopping
            }
            (_, Some(_)) => Stage::Lost,
            (_, None) if pod.is_gated && !self.is_ungating => Stage::Waiting,
            (_, None) => Stage::Running,
        }
    }

    /// For a pod that is being deleted, when nobody waits for it any more.
    pub(super) fn given_up_at(&self) -> Option<Timestamp> {
        self.pod.stops_by.map(|moment| after(moment, TERMINATION_SLACK))
    }

    pub(super) fn group(&self) -> Option<&PodGroupInfo> {
        self.pod.group.as_ref()
    }

    pub(super) fn is_retriable(&self) -> bool {
        self.group().is_none_or(|group| group.is_retriable)
    }

    pub(super) fn is_kept(&self) -> bool {
        self.meta.has_finalizer(keys::MANAGED)
    }
}
