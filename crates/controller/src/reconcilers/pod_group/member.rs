//! The requests for one queued pod.

use std::time::Duration;

use berth_api::keys;
use berth_model::jobs::{PodParent, QueuedPod};
use serde_json::json;

use crate::ids::PodId;
use crate::lifecycle::conditions::api_time;
use crate::lifecycle::job::{cannot_be_started, started};
use crate::lifecycle::pod_group::{PodAction, stop_reason};
use crate::lifecycle::{Event, after};
use crate::queue::Action;
use crate::reconcilers::Context;
use crate::request::{POD_MANAGER, Request, without_finalizer};
use crate::store::{JobRecord, Store};
use crate::watched_kind::WatchedKind;

/// How long the watch gets to show the set of a new pod.
const SET_WATCH_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn request(id: PodId, job: &JobRecord, action: &PodAction, cx: &mut Context) -> Action {
    let (store, meta) = (cx.store, &job.meta);
    let workload =
        store.pod_groups.of(id).and_then(|group| store.workload_named(&group.workload)).map(|(_, stored)| stored);
    let patch = |operations| Request::patch(WatchedKind::Pod, meta, operations);
    let remove_finalizer = || meta.has_finalizer(keys::MANAGED).then(|| without_finalizer(meta, keys::MANAGED));
    let (request, event) = match action {
        PodAction::Warn(event) => return cx.warn(job, Event::clone(event)),
        PodAction::Start => {
            let Some(grant) = workload.and_then(|workload| workload.grant(&store.catalog)) else { return Action::Done };
            match job.digest.ungate_patch(&grant) {
                Ok(operations) => (patch(operations), Some(started(&grant))),
                Err(error) => return cx.warn(job, cannot_be_started(error)),
            }
        }
        // A pod is first told by a condition why it is stopped, and then deleted.
        PodAction::Stop => {
            let (reason, message) = stop_reason(workload);
            if job.pod.as_ref().is_some_and(|pod| pod.has_termination_target) {
                (Request::delete(WatchedKind::Pod, meta), Some(Event::new("Stopped", message)))
            } else {
                let condition = json!({
                    "type": QueuedPod::TERMINATION_TARGET, "status": "True",
                    "reason": reason, "message": message, "lastTransitionTime": api_time(store.now),
                });
                (Request::apply(WatchedKind::Pod, meta, POD_MANAGER, json!({"conditions": [condition]})), None)
            }
        }
        PodAction::DeleteAsExcess => {
            let event = Event::new("ExcessPodDeleted", "Deleted, since its pod group already has all its pods");
            (Request::delete(WatchedKind::Pod, meta), Some(event))
        }
        PodAction::RemoveFinalizer => (patch(Vec::from_iter(remove_finalizer())), None),
        PodAction::RunUnqueued => {
            (patch(job.digest.release_patch().into_iter().chain(remove_finalizer()).collect()), None)
        }
    };
    Action::send(request, meta).with_events(event.map(|event| job.event(event)))
}

/// A gated pod of a StatefulSet or LeaderWorkerSet must be labelled with its group before it can be started. None if
/// the pod needs nothing of that kind.
pub(super) fn join_group_of_set(job: &JobRecord, store: &Store) -> Option<Action> {
    let (meta, pod) = (&job.meta, job.pod.as_ref().filter(|pod| pod.is_gated)?);
    let PodParent { kind, name, index } = pod.set.as_ref()?;
    if meta.is_deleting() || !store.watches.can_read(kind) {
        return None;
    }
    let (is_enabled, set_due_at) =
        (kind.is_enabled(&store.catalog.settings), after(meta.created_at(), SET_WATCH_TIMEOUT));
    let operations = match store.job_named(kind, &(meta.namespace.clone(), name.clone())) {
        Some(set) if store.is_queued(set)? => {
            let index = (*index)?;
            let existing =
                store.workloads.owned_by(&set.meta.uid).find(|(_, stored)| set.group_of(stored) == Some(index));
            let group = existing.map_or_else(
                || store.workload_name_for(&set.meta, kind.group_name(set.identity_of_groups(), index)),
                |(_, stored)| stored.meta.name.to_string(),
            );
            job.digest.join_group_patch(pod, &set.digest, &group)
        }
        _ if is_enabled && set_due_at > store.now => return Some(Action::RequeueAt(set_due_at)),
        None if is_enabled => {
            let event = job.event(Event::new("Stopped", "Deleted, since its owner no longer exists"));
            return Some(Action::send(Request::delete(WatchedKind::Pod, meta), meta).with_events([event]));
        }
        _ => job.digest.release_patch(),
    };
    (!operations.is_empty()).then(|| Action::send(Request::patch(WatchedKind::Pod, meta, operations), meta))
}
