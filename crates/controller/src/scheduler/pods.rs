//! Keeps the pods in the engine's node cache, and remembers which scheduling gates Berth has decided to lift.

use berth_engine::{BoundPod, Engine, HOSTNAME, Labels, Name, PodSetKey, PodState};
use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Context, has_failed};
use crate::change::{Change, PreviousPod};
use crate::ids::{NamespacedName, PodId};
use crate::lifecycle::{StoredWorkload, TERMINATION_SLACK, after};
use crate::queue::Timers;
use crate::store::{PodRecord, Store};

#[derive(Default)]
pub(crate) struct PodTracker {
    /// The pods whose topology gate is being lifted, each with the node selector that it gets.
    destinations: FxHashMap<PodId, Labels>,
    /// The pods whose elastic gate is being lifted.
    passing_elastic_gate: FxHashSet<PodId>,
    /// The pods whose Workload holds no quota, each with the time since when.
    orphaned_at: FxHashMap<PodId, Timestamp>,
    /// When each terminating or orphaned pod should be gone.
    timers: Timers<PodId>,
}

impl PodTracker {
    pub(crate) fn destination(&self, pod: PodId) -> Option<&Labels> {
        self.destinations.get(&pod)
    }

    pub(crate) fn is_passing_elastic_gate(&self, pod: PodId) -> bool {
        self.passing_elastic_gate.contains(&pod)
    }

    /// Whether the pod has only its topology gate left, and has not been given a destination.
    pub(super) fn needs_destination(&self, pod: &PodRecord) -> bool {
        pod.waits_at_topology_gate() && self.destination(pod.id).is_none()
    }

    /// Whether the pod has a gate that nobody will lift any more, since its Workload holds no quota.
    pub(crate) fn is_abandoned(&self, pod: &PodRecord, now: Timestamp) -> bool {
        pod.topology_gate().or(pod.elastic_gate()).is_some()
            && !pod.is_terminating()
            && self.orphaned_at.get(&pod.id).is_some_and(|since| after(*since, TERMINATION_SLACK) <= now)
    }

    /// The node selector of a pod that is not bound yet, and whose gates are lifted or being lifted.
    pub(super) fn selector<'a>(&'a self, pod: &'a PodRecord) -> Option<&'a Labels> {
        let unbound = pod.digest.unbound.as_ref().filter(|_| !pod.is_terminating() && pod.elastic_gate().is_none())?;
        if pod.topology_gate().is_some() { self.destination(pod.id) } else { Some(&unbound.selector) }
    }

    /// Whether the pod runs, or may be about to. A pod that is long past its grace period does not count, and neither
    /// does a pod on a failed node: nobody should wait for those.
    pub(crate) fn may_run(&self, pod: &PodRecord, engine: &Engine, now: Timestamp) -> bool {
        let Some(node) = &pod.digest.node else { return self.selector(pod).is_some() };
        pod.digest.stops_by.is_none_or(|end| after(end, TERMINATION_SLACK) > now) && !has_failed(engine, node)
    }

    /// Whether the pod has the topology gate although its admission has no topology assignment to wait for. Its template
    /// then has the gate from an earlier admission. A queued pod does not count: it loses that gate when it is started.
    pub(crate) fn has_stale_topology_gate(&self, pod: &PodRecord, store: &Store) -> bool {
        if !self.needs_destination(pod) || store.jobs.queued_pod(pod.id).is_some() {
            return false;
        }
        let assignment = store.admitted_pod_set(pod).filter(|(_, stored)| stored.may_run()).and_then(|(_, stored)| {
            let pod_set = pod.pod_set()?;
            stored.admission()?.pod_set_assignments.iter().find(|assignment| *assignment.name == **pod_set)
        });
        assignment.is_some_and(|assignment| {
            assignment.topology_assignment.is_none() && assignment.delayed_topology_request.is_none()
        })
    }

    pub(super) fn next_deadline(&self) -> Option<Timestamp> {
        self.timers.next()
    }

    pub(super) fn on_change(&mut self, change: &Change, engine: &mut Engine, cx: &mut Context) {
        let store = cx.store;
        match change {
            Change::Pod { id, old } => {
                store.pods.get(*id).into_iter().for_each(|pod| self.update(pod, *old, engine, cx))
            }
            Change::PodDeleted(id) => {
                engine.node_cache_mut().remove_pod(id.for_engine());
                self.cancel_ungating(*id);
                self.orphaned_at.remove(id);
                self.timers.set(*id, None);
            }
            Change::Workload { id, old } => {
                let was_admitted = old.as_deref().and_then(StoredWorkload::admission).is_some();
                if let Some(new) = store.workloads.get(*id).filter(|new| new.admission().is_some() != was_admitted) {
                    self.sync_pods_of(&new.name_on_pods(), engine, cx);
                }
            }
            Change::WorkloadDeleted { old, .. } => self.sync_pods_of(&old.name_on_pods(), engine, cx),
            _ => {}
        }
    }

    fn update(&mut self, pod: &PodRecord, old: Option<PreviousPod>, engine: &mut Engine, cx: &mut Context) {
        if pod.elastic_gate().is_none() {
            let was_lifted_by_berth = self.passing_elastic_gate.remove(&pod.id);
            // Somebody else has lifted the gate, so it may be a pod too many.
            if !was_lifted_by_berth && old.is_some_and(|old| old.had_elastic_gate) {
                recount(pod.id, true, cx);
            }
        }
        if !pod.waits_at_topology_gate() {
            self.destinations.remove(&pod.id);
        }
        if self.destination(pod.id).is_some() || self.is_passing_elastic_gate(pod.id) {
            cx.report(Change::PodDecision(pod.id));
        }
        if self.needs_destination(pod)
            || pod.elastic_gate().is_some()
            || (pod.digest.unbound.is_some() && old.is_none())
            || pod.is_terminating() != old.is_some_and(|old| old.was_terminating)
        {
            cx.changes.extend(pod.workload().map(Change::WorkloadPods));
        }
        self.sync(pod, engine, cx);
    }

    pub(super) fn fire_timers(&mut self, engine: &mut Engine, cx: &mut Context) {
        let store = cx.store;
        while let Some(id) = self.timers.pop_due(store.now) {
            let Some(pod) = store.pods.get(id) else { continue };
            self.sync(pod, engine, cx);
            recount(id, false, cx);
            if self.is_abandoned(pod, store.now) {
                cx.report(Change::PodDecision(id));
            }
            cx.changes.extend(pod.workload().map(Change::WorkloadPods));
        }
    }

    pub(super) fn lift_topology_gate(
        &mut self,
        pod: &PodRecord,
        selector: Labels,
        engine: &mut Engine,
        cx: &mut Context,
    ) {
        self.destinations.insert(pod.id, selector);
        self.sync(pod, engine, cx);
        cx.report(Change::PodDecision(pod.id));
    }

    pub(super) fn lift_elastic_gate(&mut self, pod: PodId, cx: &mut Context) {
        self.passing_elastic_gate.insert(pod);
        recount(pod, false, cx);
        cx.report(Change::PodDecision(pod));
    }

    fn cancel_ungating(&mut self, pod: PodId) {
        self.destinations.remove(&pod);
        self.passing_elastic_gate.remove(&pod);
    }

    /// Call it when the Workload has got or lost its quota.
    fn sync_pods_of(&mut self, workload: &NamespacedName, engine: &mut Engine, cx: &mut Context) {
        for pod in cx.store.pods.of(workload) {
            // When one slice takes over from another, the pods still have quota, and their gates are still lifted.
            if cx.store.admitted_pod_set(pod).is_none() {
                self.cancel_ungating(pod.id);
            }
            self.sync(pod, engine, cx);
        }
    }

    /// Tells the engine on which node the pod takes room, if on any.
    fn sync(&mut self, pod: &PodRecord, engine: &mut Engine, cx: &mut Context) {
        let (store, now) = (cx.store, cx.store.now);
        if self.has_stale_topology_gate(pod, store) {
            cx.report(Change::PodDecision(pod.id));
        }
        let owner: Option<PodSetKey> = store.admitted_pod_set(pod).map(|(owner, _)| owner);
        let orphaned_at = if pod.digest.member_of.is_some() && owner.is_none() {
            Some(*self.orphaned_at.entry(pod.id).or_insert(now))
        } else {
            self.orphaned_at.remove(&pod.id);
            None
        };
        let gone_by = pod.digest.stops_by.or(orphaned_at).map(|time| after(time, TERMINATION_SLACK));
        self.timers.set(pod.id, gone_by.filter(|time| *time > now));

        let node_cache = engine.node_cache_mut();
        let pinned_to =
            || -> Option<Name> { Some(node_cache.node_at(self.selector(pod)?.get(HOSTNAME)?)?.name.clone()) };
        let (node, state, owner) = match (pod.digest.node.clone(), gone_by) {
            (Some(node), None) => (Some(node), PodState::Bound, owner),
            (Some(node), Some(time)) if time > now => (Some(node), PodState::Terminating, owner),
            // A pod that should be gone by now is no longer its Workload's, so that its replacement gets room.
            (Some(node), Some(_)) => (Some(node), PodState::Bound, None),
            (None, _) => (owner.and_then(|_| pinned_to()), PodState::Unbound, owner),
        };
        match node {
            Some(node) => {
                let footprint = pod.digest.footprint.clone();
                node_cache.put_pod(pod.id.for_engine(), &node, BoundPod { owner, footprint, state });
            }
            None => node_cache.remove_pod(pod.id.for_engine()),
        }
    }
}

/// Has the pods counted again that are charged to the same Workload as this pod.
fn recount(pod: PodId, has_grown: bool, cx: &mut Context) {
    let workload = cx.store.charged_pods.get(pod).and_then(|pod| pod.workload.clone());
    cx.changes.extend(workload.map(|workload| Change::ChargedPods { workload, has_grown }));
}
