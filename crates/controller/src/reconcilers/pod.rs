//! Lifts the topology gate and the elastic gate from pods, gives them notice of an eviction, and deletes the pods that
//! may not run.

use berth_api::json::patch::{annotation_pointer, remove, set};
use berth_api::keys;
use berth_report::pod_diagnosis::FAILED_UPDATE;
use jiff::Timestamp;
use serde_json::json;

use super::Context;
use crate::change::Change;
use crate::ids::{Key, PodId, WorkloadId};
use crate::lifecycle::conditions::EVICTED;
use crate::lifecycle::{Event, StoredWorkload};
use crate::queue::{Action, Response};
use crate::request::Request;
use crate::scheduler::notice;
use crate::store::Store;
use crate::watched_kind::WatchedKind;

pub(super) fn on_change(change: &Change, cx: &mut Context) {
    match change {
        Change::PodDecision(id) | Change::MustStop(Key::Pod(id)) => cx.queue.add(*id),
        Change::Workload { id, .. } => add_pods_under_notice([*id], cx),
        Change::Reconfigured(change) => add_pods_under_notice(change.workloads.iter().copied(), cx),
        Change::Pod { id, .. } if notice_to_give(*id, cx.store).is_some() => cx.queue.add(*id),
        Change::Elected => {
            add_pods_under_notice(cx.store.workloads.select(StoredWorkload::is_releasing_quota), cx);
            let abandoned = cx.store.pods.iter().filter(|pod| cx.scheduler.pods.is_abandoned(pod, cx.store.now));
            cx.queue.add_all(std::collections::BTreeSet::from_iter(abandoned.map(|pod| pod.id)));
        }
        _ => {}
    }
}

fn add_pods_under_notice(ids: impl IntoIterator<Item = WorkloadId>, cx: &mut Context) {
    let store = cx.store;
    for stored in ids.into_iter().filter_map(|id| store.workloads.get(id)) {
        if notice::running_until(store, stored).is_some() {
            cx.queue.add_all(store.charged_pods.of(&stored.name_on_pods()).iter().copied());
        }
    }
}

/// The time of the pod's eviction, if it has yet to be told.
fn notice_to_give(id: PodId, store: &Store) -> Option<Timestamp> {
    let (_, stored) = store.workload_for_pods(store.charged_pods.get(id)?.workload.as_ref()?)?;
    let (at, pod) = (notice::running_until(store, stored)?, store.pods.get(id)?);
    (!pod.is_terminating() && pod.digest.eviction_at.as_deref() != Some(&at)).then_some(at)
}

pub(super) fn reconcile(id: PodId, cx: &Context) -> Action {
    let (store, scheduler) = (cx.store, cx.scheduler);
    let Some(pod) = store.pods.get(id) else { return Action::Done };
    let (meta, is_abandoned) = (pod.meta(), scheduler.pods.is_abandoned(pod, store.now));
    let never_starts = is_abandoned.then_some("its Workload holds no quota and it could never start");
    if let Some(why) = never_starts.or(scheduler.pod_charges.reason_to_stop(id)) {
        let event = pod.event(Event::new("Stopped", format!("Deleted, since {why}")).warning());
        return Action::send(Request::delete(WatchedKind::Pod, &meta), &meta).with_events([event]);
    }
    if let Some(at) = notice_to_give(id, store) {
        let annotations = (!pod.digest.has_annotations).then(|| set("/metadata/annotations", json!({})));
        let operations = annotations.into_iter().chain([set(annotation_pointer(keys::EVICTION_AT), at)]).collect();
        return Action::send(Request::patch(WatchedKind::Pod, &meta, operations), &meta);
    }
    let Some((pod_set, _)) = store.admitted_pod_set(pod).filter(|(_, stored)| !stored.is(EVICTED)) else {
        return Action::Done;
    };

    let lift = |gate: usize| remove(format!("/spec/schedulingGates/{gate}"));
    let elastic_gate = pod.elastic_gate().filter(|_| scheduler.pods.is_passing_elastic_gate(id));
    let operations = if let Some(elastic_gate) = elastic_gate {
        // The first RayCluster of a RayService keeps all its room until the second serves. So kube-scheduler chooses
        // nodes for the second, unless the service asked for a topology.
        let skips_placement = scheduler.engine().node_cache().planned_without_topology(pod_set).is_some()
            && pod.workload().is_some_and(|name| store.second_cluster_test(&name)(id));
        let mut gates =
            Vec::from_iter(pod.topology_gate().filter(|_| skips_placement).into_iter().chain([elastic_gate]));
        // The last is removed first, so that the other's index stays right.
        gates.sort_unstable();
        gates.into_iter().rev().map(lift).collect()
    } else if let Some((gate, selector)) = pod.topology_gate().zip(scheduler.pods.destination(id)) {
        vec![lift(gate), set("/spec/nodeSelector", selector)]
    } else if scheduler.pods.has_stale_topology_gate(pod, store) {
        Vec::from_iter(pod.topology_gate().map(lift))
    } else {
        return Action::Done;
    };
    Action::send(Request::patch(WatchedKind::Pod, &meta, operations), &meta)
}

pub(super) fn on_response(id: PodId, response: &Response, cx: &mut Context) {
    if let Some((pod, why)) = cx.store.pods.get(id).zip(response.refusal_to_report()) {
        cx.queue
            .record_event(pod.event(Event::new(FAILED_UPDATE, format!("The pod cannot be updated: {why}")).warning()));
    }
}
