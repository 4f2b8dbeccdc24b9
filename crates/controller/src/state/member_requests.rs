//! Turns the duty of a pod that is queued as such into a request.

use berth_api::keys;
use berth_model::jobs::QueuedPod;
use serde_json::json;

use super::exchange::Move;
use super::{Id, State};
use crate::lifecycle::Event;
use crate::lifecycle::conditions::api_time;
use crate::lifecycle::job::{cannot_be_started, started};
use crate::lifecycle::pod_group::{PodAction, stop_reason};
use crate::request::{POD_MANAGER, Request, without_finalizer};
use crate::source::Source;

impl State {
    pub(super) fn examine_member(&mut self, id: Id) -> Move {
        let Some((job, membership)) = self.jobs.get(&id).and_then(|job| Some((job, job.membership.as_deref()?))) else {
            return Move::Rest(None);
        };
        let (meta, pod) = (&job.meta, &membership.pod);
        if let Some(step) = pod.set.as_ref().filter(|_| pod.is_gated).and_then(|set| self.enrol(job, pod, set)) {
            return step;
        }
        let workload =
            self.gangs.key_of(membership).and_then(|key| self.workload_named(key)).map(|record| &record.stored);
        let patch = |changes| Request::patch(Source::Pod, meta, changes);
        let release = || meta.has_finalizer(keys::MANAGED).then(|| without_finalizer(meta, keys::MANAGED));
        let (request, note) = match &membership.action {
            None => return self.examine_pod(id),
            Some(PodAction::Warn(note)) => return self.complain(id, Event::clone(note)),
            Some(PodAction::Start) => {
                let Some(grant) = workload.and_then(|workload| workload.grant(&self.catalog)) else {
                    return Move::Rest(None);
                };
                match job.digest.ungate_patch(&grant) {
                    Ok(changes) => (patch(changes), Some(started(&grant))),
                    Err(error) => return self.complain(id, cannot_be_started(error)),
                }
            }
            Some(PodAction::Stop) if pod.has_termination_target => {
                (Request::delete(Source::Pod, meta), Some(Event::new("Stopped", stop_reason(workload).1)))
            }
            Some(PodAction::Stop) => {
                let (reason, message) = stop_reason(workload);
                let condition = json!({
                    "type": QueuedPod::TERMINATION_TARGET, "status": "True",
                    "reason": reason, "message": message, "lastTransitionTime": api_time(self.now),
                });
                (Request::apply(Source::Pod, meta, POD_MANAGER, json!({"conditions": [condition]})), None)
            }
            Some(PodAction::DeleteAsExcess) => {
                let note = Event::new("ExcessPodDeleted", "Deleted, since its group is whole without it");
                (Request::delete(Source::Pod, meta), Some(note))
            }
            Some(PodAction::RemoveFinalizer) => (patch(Vec::from_iter(release())), None),
            Some(PodAction::RunUnqueued) => {
                (patch(job.digest.release_patch().into_iter().chain(release()).collect()), None)
            }
        };
        let sending =
            Move::send(request, &meta.resource_version, note.into_iter().map(|note| job.event(note)).collect());
        if let Some(membership) = self.jobs.get_mut(&id).and_then(|job| job.membership.as_mut()) {
            membership.is_ungating |= membership.action == Some(PodAction::Start);
        }
        sending
    }
}
