//! MultiKueue's part of a Workload's status: the nominated workers, the chosen one, and the admission check.
//!
//! The job is created on a worker only once `clusterName` is stored, and that name is cleared only once the job is gone
//! from there. So no crash and no lost write can make it run in two places.

use berth_api::resources::{CheckState, DelayedTopologyRequestState};
use jiff::Timestamp;

use super::Event;
use super::conditions::{EVICTED, EvictionReason, QUOTA_RESERVED, api_time, truncated};
use super::status_builder::StatusBuilder;

const MAX_MESSAGE_BYTES: usize = 4096;

#[derive(Default)]
pub(crate) struct Dispatch {
    /// None if the queue no longer has the check.
    pub(crate) check: Option<String>,
    pub(crate) step: DispatchStep,
    /// When to look again even if nothing changes.
    pub(crate) until: Option<Timestamp>,
    /// Whether the job may still be running on its worker.
    pub(crate) may_still_run: bool,
    /// None while the worker cannot be reached.
    pub(crate) are_pods_ready: Option<bool>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) enum DispatchStep {
    #[default]
    None,
    /// The message says why none of the workers has admitted it yet.
    Nominate {
        workers: Vec<String>,
        message: String,
    },
    /// The worker has admitted its copy.
    Ready(String),
    Retry {
        message: String,
        after_seconds: i32,
    },
    Reject(String),
    Deactivate {
        cause: String,
        message: String,
    },
    Finish {
        reason: String,
        message: String,
    },
}

impl StatusBuilder<'_> {
    /// Returns whether the Workload has the check.
    fn set_dispatch_check(&mut self, state: CheckState, message: &str, after_seconds: Option<i32>) -> bool {
        let name = self.observed.dispatch.as_ref().and_then(|dispatch| dispatch.check.as_ref());
        let Some(check) = self.status.admission_checks.iter_mut().find(|check| Some(&check.name) == name) else {
            return false;
        };
        if check.state != state {
            (check.state, check.last_transition_time) = (state, api_time(self.now));
            check.requeue_after_seconds = after_seconds;
        }
        check.message = truncated(message, MAX_MESSAGE_BYTES);
        true
    }

    pub(super) fn follow_workers(&mut self) {
        let Some(Dispatch { step, until, .. }) = &self.observed.dispatch else { return };
        until.inspect(|until| _ = self.is_due(*until));
        if self.status.admission.is_none() || self.status.is_true(EVICTED) {
            return;
        }
        match step {
            DispatchStep::None | DispatchStep::Finish { .. } => {}
            DispatchStep::Nominate { workers, message } => {
                self.status.nominated_cluster_names.clone_from(workers);
                self.set_dispatch_check(CheckState::Pending, message, None);
                // The Event `MultiKueue` is about to say more.
                self.events.retain(|event| event.reason != QUOTA_RESERVED);
            }
            DispatchStep::Ready(worker) => {
                let message = format!("Cluster {worker} has admitted it");
                self.status.nominated_cluster_names.clear();
                self.status.cluster_name = Some(worker.clone());
                self.set_dispatch_check(CheckState::Ready, &message, None);
                // Kueue, as the manager, waits for this.
                for pods in self.status.admission.iter_mut().flat_map(|admission| &mut admission.pod_set_assignments) {
                    pods.delayed_topology_request =
                        pods.delayed_topology_request.map(|_| DelayedTopologyRequestState::Ready);
                }
                self.events.push(Event::new("MultiKueue", message));
            }
            DispatchStep::Retry { message, after_seconds } => {
                if !self.set_dispatch_check(
                    CheckState::Retry,
                    message,
                    Some(*after_seconds).filter(|seconds| *seconds > 0),
                ) {
                    self.evict(EvictionReason::AdmissionCheck, "", message);
                }
            }
            DispatchStep::Reject(message) => _ = self.set_dispatch_check(CheckState::Rejected, message, None),
            DispatchStep::Deactivate { cause, message } => self.mark_for_deactivation(cause, message),
        }
    }
}
