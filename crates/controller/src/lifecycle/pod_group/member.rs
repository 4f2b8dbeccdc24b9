//! One pod of a pod group, and its phase.

use berth_api::keys;
use berth_model::jobs::{JobDigest, PodGroupInfo, PodPhase, QueuedPod};
use jiff::Timestamp;

use crate::lifecycle::{TERMINATION_SLACK, after};
use crate::object::Meta;

pub(crate) struct GroupMember<'a> {
    pub(crate) meta: &'a Meta,
    pub(crate) digest: &'a JobDigest,
    pub(crate) pod: &'a QueuedPod,
    /// Whether Berth still manages the pod, going by the Configuration and the pod's labels.
    pub(crate) is_queued: bool,
    /// Whether a write that removes the pod's gate is in flight, or may have been stored without an answer.
    pub(crate) is_ungating: bool,
    /// A failed node cannot stop the pod, so Berth does not wait for that.
    pub(crate) is_on_failed_node: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum MemberPhase {
    Gated,
    Running,
    /// The pod is being deleted, and may still be running.
    Terminating,
    Succeeded,
    /// The pod has failed, or was deleted and has stopped.
    Failed,
}

impl GroupMember<'_> {
    pub(super) fn phase(&self, now: Timestamp) -> MemberPhase {
        let pod = self.pod;
        // A pod may exit with code 0 when it is stopped, although its work is not done. A pod that was deleted while it
        // ran has lost its finalizer by the time that it exits.
        let was_stopped = pod.has_termination_target || (pod.stops_by.is_some() && !self.has_finalizer());
        let is_done = !was_stopped && !self.group().is_some_and(|group| group.is_serving);
        match (pod.phase, self.termination_deadline()) {
            (PodPhase::Succeeded, _) if is_done => MemberPhase::Succeeded,
            (PodPhase::Succeeded | PodPhase::Failed, _) => MemberPhase::Failed,
            (_, Some(end)) if end > now && pod.is_bound && !pod.is_past_grace && !self.is_on_failed_node => {
                MemberPhase::Terminating
            }
            (_, Some(_)) => MemberPhase::Failed,
            (_, None) if pod.is_gated && !self.is_ungating => MemberPhase::Gated,
            (_, None) => MemberPhase::Running,
        }
    }

    /// For a pod that is being deleted, when Berth stops waiting for it to terminate.
    pub(super) fn termination_deadline(&self) -> Option<Timestamp> {
        self.pod.stops_by.map(|moment| after(moment, TERMINATION_SLACK))
    }

    pub(super) fn group(&self) -> Option<&PodGroupInfo> {
        self.pod.group.as_ref()
    }

    pub(super) fn is_retriable(&self) -> bool {
        self.group().is_none_or(|group| group.is_retriable)
    }

    pub(super) fn has_finalizer(&self) -> bool {
        self.meta.has_finalizer(keys::MANAGED)
    }
}
