//! Looks after the admitted Workloads for which room is kept on the nodes. If their nodes no longer fit, it moves them to
//! other nodes or, failing that, has them queued again.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_api::resources::CheckState;
use berth_engine::Name;
use berth_engine::{Admission, Engine, PlacementProblem, Synced, WorkloadProgress};
use rustc_hash::FxHashMap;
use rustc_hash::FxHashSet;

use super::cache::{Cache, Relocation};
use super::pods::PodTracker;
use super::{Context, engine_input, topology_gates};
use crate::change::Change;
use crate::ids::WorkloadId;
use crate::lifecycle::conditions::EVICTED;
use crate::lifecycle::{Event, StoredWorkload};
use crate::queue::ObjectEvent;
use crate::store::{PodRecord, Store};

#[derive(Default)]
pub(crate) struct Placement {
    /// The Workloads whose stored admission has a topology assignment, or waits for one.
    with_topology: FxHashSet<WorkloadId>,
    /// The Workloads to look at again.
    dirty: BTreeSet<WorkloadId>,
    /// The Workloads whose nodes are not known to have room for them.
    unverified: FxHashSet<WorkloadId>,
    /// The Workloads that have been told that their topology assignment is late.
    warned: FxHashSet<WorkloadId>,
    /// For each Workload with a topology assignment that has been looked at: its failed node that nothing has replaced.
    unhealthy: FxHashMap<WorkloadId, Option<Name>>,
}

/// One admitted Workload, and what is needed to place its pods.
struct Placer<'a> {
    id: WorkloadId,
    stored: &'a StoredWorkload,
    store: &'a Store,
    engine: &'a mut Engine,
    pods: &'a mut PodTracker,
}

impl Placement {
    pub(crate) fn unhealthy_node(&self, id: WorkloadId) -> Option<Option<&str>> {
        self.unhealthy.get(&id).map(Option::as_deref)
    }

    fn note_unhealthy_node(
        &mut self,
        Placer { id, stored, .. }: &Placer,
        problem: Option<&PlacementProblem>,
        cx: &mut Context,
    ) {
        // The API's limit on the name.
        let node = match problem {
            Some(PlacementProblem::NodeReplaceable(node)) if node.len() <= 63 => Some(node.clone()),
            _ => None,
        };
        if stored.has_topology_assignment() {
            let is_stored = stored.status.unhealthy_nodes.iter().map(|it| it.name.as_str()).eq(node.as_deref());
            cx.changes.extend((!is_stored).then_some(Change::WorkloadInputs(*id)));
            self.unhealthy.insert(*id, node);
        }
    }

    pub(super) fn has_topology_assignments(&self) -> bool {
        !self.with_topology.is_empty()
    }

    pub(super) fn on_change(&mut self, change: &Change, store: &Store) {
        match change {
            Change::Workload { id, old } => self.update(*id, old.as_deref(), store),
            Change::WorkloadDeleted { id, .. } => self.forget(*id),
            Change::WorkloadPods(name) if store.watches.keeps_all_pods => {
                self.dirty.extend(store.workload_for_pods(name).map(|(id, _)| id));
            }
            Change::Preemption(id)
                if store.workloads.get(*id).is_some_and(|stored| engine_input::needs_nodes(store, stored)) =>
            {
                self.dirty.insert(*id);
            }
            Change::NodeCacheSynced => self.dirty.extend(&self.with_topology),
            _ => {}
        }
    }

    fn update(&mut self, id: WorkloadId, old: Option<&StoredWorkload>, store: &Store) {
        let Some(new) = store.workloads.get(id).filter(|new| engine_input::needs_nodes(store, new)) else {
            return self.forget(id);
        };
        if old.and_then(StoredWorkload::admission) != new.admission() || new.is(EVICTED) {
            self.unverified.insert(id);
        }
        if new.has_topology_assignment() || new.awaits_topology_assignment() {
            self.with_topology.insert(id);
        } else {
            self.with_topology.remove(&id);
        }
        self.dirty.insert(id);
    }

    fn forget(&mut self, id: WorkloadId) {
        self.with_topology.remove(&id);
        self.dirty.remove(&id);
        self.unverified.remove(&id);
        self.warned.remove(&id);
        self.unhealthy.remove(&id);
    }

    pub(super) fn run(&mut self, cache: &mut Cache, pods: &mut PodTracker, cx: &mut Context) {
        let store = cx.store;
        if cache.engine.synced() < Synced::NodesAndPods {
            return;
        }
        for id in cache.engine.node_cache_mut().take_affected() {
            if store.workloads.get(id).is_some() {
                self.unverified.insert(id);
                self.dirty.insert(id);
            }
        }
        while let Some(id) = self.dirty.pop_first() {
            let (Some(stored), Some(entry)) = (store.workloads.get(id), cache.entries.get_mut(&id)) else { continue };
            if stored.admission().is_none() || store.admitted_successor(stored).is_some() {
                continue;
            }
            if stored.is(EVICTED) {
                cx.report(Change::PodsMayHaveStopped(id));
            } else if entry.preemption.is_none()
                && entry.relocation.is_none()
                && let Some(relocation) = self.place(Placer { id, stored, store, engine: &mut cache.engine, pods }, cx)
            {
                entry.relocation = Some(Box::new(relocation));
                cx.report(Change::Decision(id));
            }
        }
    }

    fn place(&mut self, mut placer: Placer, cx: &mut Context) -> Option<Relocation> {
        let id = placer.id;
        if placer.stored.awaits_topology_assignment() {
            return self.assign_delayed_topology(placer, cx);
        }
        if let Some(problem) = self.unverified.get(&id).and_then(|_| placer.engine.node_cache().placement_problem(id)) {
            let relocation = placer.solve(problem.clone());
            self.note_unhealthy_node(&placer, relocation.is_none().then_some(&problem), cx);
            if relocation.is_none() {
                placer.lift_gates(cx);
            }
            return relocation;
        }
        self.unverified.remove(&id);
        self.note_unhealthy_node(&placer, None, cx);
        placer.lift_gates(cx);
        // The room that is kept follows pods that kube-scheduler has placed. The stored assignment must follow too,
        // before the remaining pods are sent by it.
        if !placer.has_pod(|pod| placer.pods.needs_destination(pod)) {
            return None;
        }
        let moved = placer.engine.relocate(id)?;
        placer.move_to(moved)
    }

    /// For a Workload that was admitted before an autoscaler had made its nodes.
    fn assign_delayed_topology(
        &mut self,
        Placer { id, stored, engine, .. }: Placer,
        cx: &mut Context,
    ) -> Option<Relocation> {
        if stored.status.admission_checks.iter().any(|check| check.state != CheckState::Ready) {
            return None;
        }
        let placed = engine.relocate(id);
        if placed.is_none() && self.warned.insert(id) {
            let message = "Its checks have passed, but the nodes have no room for its pods yet";
            cx.record_event(ObjectEvent::about_workload(
                &stored.meta,
                Event::new("SecondPassFailed", message).warning(),
            ));
        }
        placed.map(Relocation::Move)
    }
}

impl Placer<'_> {
    fn has_pod(&self, test: impl FnMut(&PodRecord) -> bool) -> bool {
        self.store.pods.of(&self.stored.name_on_pods()).any(test)
    }

    fn lift_gates(&mut self, cx: &mut Context) {
        for (pod, selector) in topology_gates::destinations(self.id, self.stored, self.store, self.engine, self.pods) {
            self.pods.lift_topology_gate(pod, selector, self.engine, cx);
        }
    }

    /// None if that admission is the stored one.
    fn move_to(&self, moved: Arc<Admission>) -> Option<Relocation> {
        let stored = self.stored.admission()?;
        if self.stored.spec.relocated(stored, &moved) == *stored {
            return None;
        }
        // The node selector of a pod that was sent to a whole rack or block cannot be changed to another.
        let names_wider_domains = moved
            .pod_sets
            .iter()
            .filter_map(|assignment| assignment.placement.as_ref())
            .any(|placement| !placement.pins());
        if names_wider_domains && self.has_pod(|pod| self.pods.selector(pod).is_some()) {
            return Some(requeue("a pod no longer fits on the nodes that it was assigned to"));
        }
        Some(Relocation::Move(moved))
    }

    /// A pod that was sent to a node is never deleted to be placed again, since a Job would count that as a failure.
    /// The whole job is suspended instead.
    fn solve(&mut self, problem: PlacementProblem) -> Option<Relocation> {
        let node = match &problem {
            PlacementProblem::PodStranded(node) => {
                return Some(requeue(&format!("node {node} can no longer run a pod that was assigned to it")));
            }
            PlacementProblem::NodeFailed(node) => return Some(requeue(&format!("node {node} has failed"))),
            PlacementProblem::NodeReplaceable(node) | PlacementProblem::NodeUnavailable(node) => Some(node),
            PlacementProblem::NoRoom => None,
        };
        let progress = WorkloadProgress {
            is_placed: self.stored.has_topology_assignment(),
            has_been_ready: self.stored.has_been_ready(),
            has_pods_without_node: self
                .has_pod(|pod| pod.digest.node.is_none() && !pod.is_terminating() && pod.elastic_gate().is_none()),
        };
        if !progress.has_pods_without_node && self.expects_no_new_pod(&problem) {
            return None;
        }
        if let Some(moved) = self.engine.relocate(self.id) {
            return self.move_to(moved);
        }
        self.engine.node_cache().must_requeue(self.id, &problem, progress).then(|| match node {
            Some(node) => {
                requeue(&format!("node {node} can no longer run the job's pods, and no other node has room for them"))
            }
            None => requeue("the nodes have no room for its pods"),
        })
    }

    /// Whether room on another node would only be kept from other Workloads. Nothing replaces a single pod, and a pod
    /// on a node that has only gone silent is not replaced until it is deleted.
    fn expects_no_new_pod(&self, problem: &PlacementProblem) -> bool {
        if self.stored.is_for_single_pod() && self.stored.has_topology_assignment() {
            return true;
        }
        let PlacementProblem::NodeReplaceable(node) = problem else { return false };
        self.engine.node_cache().node(node).is_some()
            && self.has_pod(|pod| pod.digest.node.as_ref() == Some(node) && !pod.is_terminating())
    }
}

fn requeue(why: &str) -> Relocation {
    Relocation::Requeue(format!("Queued again, since {why}"))
}
