//! Deletes pods by force that are stuck on a node which cannot be reached, if they allow it. Their job can then replace them.

use std::time::Duration;

use berth_api::json::patch::set;
use berth_api::keys;
use berth_model::jobs::POD;
use serde_json::json;

use super::Context;
use crate::change::Change;
use crate::ids::PodId;
use crate::lifecycle::{Event, after};
use crate::queue::{Action, ObjectEvent};
use crate::request::{Request, Verb};
use crate::store::RECOVERY_CONDITION;
use crate::watched_kind::WatchedKind;

/// How long after its grace period a pod may still end by itself.
const PATIENCE: Duration = Duration::from_secs(60);
const REASON: &str = "KueueForcefullyDeleted";

pub(super) fn on_change(change: &Change, cx: &mut Context) {
    let pods = cx.store.stuck_pods.iter();
    match change {
        Change::StuckPod(id) => cx.queue.add(*id),
        Change::Node { digest, .. } if digest.is_unreachable => {
            cx.queue.add_all(pods.filter(|(_, pod)| pod.node == digest.node.name).map(|(id, _)| *id));
        }
        Change::Elected => cx.queue.add_all(pods.map(|(id, _)| *id)),
        _ => {}
    }
}

/// When the pod is to be deleted by force, if ever.
pub(super) fn due_at(id: PodId, cx: &Context) -> Option<jiff::Timestamp> {
    let pod = cx.store.stuck_pods.get(&id).filter(|pod| cx.store.nodes.unreachable.contains(&pod.node))?;
    Some(after(pod.due_at, PATIENCE))
}

/// None unless that time has come.
pub(super) fn reconcile(id: PodId, cx: &Context) -> Option<Action> {
    due_at(id, cx).filter(|at| *at <= cx.store.now)?;
    let pod = cx.store.stuck_pods.get(&id)?;
    let meta = &pod.meta;
    if pod.is_marked {
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": meta.uid}});
        return Some(Action::send(
            Request::new(Verb::Delete, WatchedKind::Pod.path(&meta.namespace, &meta.name), &options),
            meta,
        ));
    }
    let message = format!(
        "Deleted by force, as {} allows: node {} cannot be reached, and the pod has not ended {}s after its grace period",
        keys::SAFE_TO_FORCE,
        pod.node,
        PATIENCE.as_secs()
    );
    let mut operations = Vec::from_iter((!pod.has_conditions).then(|| set("/status/conditions", json!([]))));
    operations.push(set(
        "/status/conditions/-",
        json!({"type": RECOVERY_CONDITION, "status": "True", "reason": REASON, "message": message}),
    ));
    operations.extend((!pod.has_ended).then(|| set("/status/phase", "Failed")));
    let event = ObjectEvent::about_job(POD, meta, Event::new(REASON, message).warning());
    Some(Action::send(Request::patch(WatchedKind::Pod, meta, operations).on_status(), meta).with_events([event]))
}
