//! Lifts the topology gate and the elastic gate from pods, and deletes the pods that may not run.

use berth_api::json::patch::{remove, set};
use berth_report::pod_diagnosis::FAILED_UPDATE;

use super::Context;
use crate::change::Change;
use crate::ids::{Key, PodId};
use crate::lifecycle::Event;
use crate::lifecycle::conditions::EVICTED;
use crate::queue::{Action, Response};
use crate::request::Request;
use crate::watched_kind::WatchedKind;

pub(super) fn on_change(change: &Change, cx: &mut Context) {
    match change {
        Change::PodDecision(id) | Change::MustStop(Key::Pod(id)) => cx.queue.add(*id),
        Change::Elected => {
            let abandoned = cx.store.pods.iter().filter(|pod| cx.scheduler.pods.is_abandoned(pod, cx.store.now));
            cx.queue.add_all(std::collections::BTreeSet::from_iter(abandoned.map(|pod| pod.id)));
        }
        _ => {}
    }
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
