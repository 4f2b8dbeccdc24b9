//! Looks after admitted Workloads whose pods have seats: moves their seats if it must, and gives up if it cannot.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_api::resources::{CheckState, DelayedTopologyRequestState};
use berth_engine::{Admission, PlacementProblem, Synced, WorkloadProgress};
use rustc_hash::{FxHashMap, FxHashSet};

use super::directory::Key;
use super::lanes::Lane;
use super::pods::PodRecord;
use super::workloads::WorkloadRecord;
use super::{Id, State};
use crate::lifecycle::conditions::EVICTED;
use crate::lifecycle::{Event, StoredWorkload};

/// A decision about a stored admission that is not stored itself yet.
pub(super) enum Upheaval {
    Moved(Arc<Admission>),
    /// It is to be queued again, and told this.
    Stranded(String),
}

#[derive(Default)]
pub(super) struct Lodging {
    /// Whether any ClusterQueue needs to know the free room.
    pub(super) is_room_checked: bool,
    /// Those whose stored admission has a topology assignment, or waits for one.
    pub(super) placed: FxHashSet<Id>,
    pub(super) untended: BTreeSet<Id>,
    /// Those whose seats are not known to be good.
    shaken: FxHashSet<Id>,
    told_of_delay: FxHashSet<Id>,
    pub(super) upheavals: FxHashMap<Id, Upheaval>,
}

fn awaits_placement(stored: &StoredWorkload) -> bool {
    let mut assignments = stored.admission().into_iter().flat_map(|admission| &admission.pod_set_assignments);
    assignments.any(|given| given.delayed_topology_request == Some(DelayedTopologyRequestState::Pending))
}

impl Lodging {
    pub(super) fn follow(&mut self, id: Id, old: &StoredWorkload, new: &StoredWorkload) {
        let is_placed = new.has_topology_assignment() || awaits_placement(new);
        if new.admission().is_none() || !(is_placed || self.is_room_checked) {
            return self.forget(id);
        }
        if old.admission() != new.admission() || new.is(EVICTED) {
            self.upheavals.remove(&id);
            self.shaken.insert(id);
        }
        self.placed.remove(&id);
        self.placed.extend(is_placed.then_some(id));
        self.untended.insert(id);
    }

    pub(super) fn forget(&mut self, id: Id) {
        self.placed.remove(&id);
        self.untended.remove(&id);
        self.shaken.remove(&id);
        self.told_of_delay.remove(&id);
        self.upheavals.remove(&id);
    }
}

impl State {
    /// One of the Workload's pods needs a place, or has left one.
    pub(super) fn pods_changed(&mut self, workload: &Key) {
        self.slices.touch(workload);
        let Some(id) = self.holder_of(workload) else { return };
        self.lodging.untended.extend(self.feeds.keeps_all_pods.then_some(id));
        if self.workloads.get(&id).is_some_and(|record| record.stored.is_releasing_quota()) {
            self.lanes.push(Lane::Urgent, id, self.now);
        }
    }

    pub(super) fn tend_lodgers(&mut self) {
        if self.engine.synced() < Synced::NodesAndPods {
            return;
        }
        for id in self.engine.node_cache_mut().take_affected().into_iter().filter(|id| self.workloads.contains_key(id))
        {
            self.lodging.shaken.insert(id);
            self.lodging.untended.insert(id);
        }
        while let Some(id) = self.lodging.untended.pop_first() {
            if let Some(upheaval) = self.tend(id) {
                self.lodging.upheavals.insert(id, upheaval);
                self.lanes.push(Lane::Urgent, id, self.now);
            }
        }
    }

    fn tend(&mut self, id: Id) -> Option<Upheaval> {
        let record = self
            .workloads
            .get(&id)
            .filter(|record| record.stored.admission().is_some() && self.replaced_by(record).is_none())?;
        if record.stored.is(EVICTED) {
            // It may be waiting for its pods to stop.
            self.lanes.push(Lane::Urgent, id, self.now);
            return None;
        }
        if record.preemption.is_some() || self.lodging.upheavals.contains_key(&id) {
            return None;
        }
        if awaits_placement(&record.stored) {
            return self.place_late(id);
        }
        let key = record.key();
        match self.lodging.shaken.get(&id).and_then(|_| self.engine.node_cache().placement_problem(id)) {
            Some(placement_problem) => self.answer_mishap(id, placement_problem).or_else(|| {
                self.release_pods(id);
                None
            }),
            None => {
                self.lodging.shaken.remove(&id);
                self.release_pods(id);
                // Seats follow pods that were not pinned, and the assignment must follow them before they are used.
                let is_any_left = self.pods.of(&key).any(|(_, pod)| pod.is_waiting());
                is_any_left.then(|| self.engine.relocate(id)).flatten().and_then(|moved| self.unless_stored(id, moved))
            }
        }
    }

    /// For pods that were waiting for nodes to be made.
    fn place_late(&mut self, id: Id) -> Option<Upheaval> {
        let stored = &self.workloads.get(&id)?.stored;
        if stored.status.admission_checks.iter().any(|check| check.state != CheckState::Ready) {
            return None;
        }
        let placed = self.engine.relocate(id);
        if placed.is_none() && self.lodging.told_of_delay.insert(id) {
            let note =
                Event::new("SecondPassFailed", "Its checks have passed, but the nodes have no room for its pods yet");
            self.events.push(self.event(stored, note.warning())?, self.now);
        }
        placed.map(Upheaval::Moved)
    }

    fn unless_stored(&self, id: Id, moved: Arc<Admission>) -> Option<Upheaval> {
        let record = self.workloads.get(&id)?;
        let stored = record.stored.admission()?;
        if record.stored.spec.relocated(stored, &moved) == *stored {
            return None;
        }
        let names_racks = moved.pod_sets.iter().filter_map(|given| given.placement.as_ref()).any(|own| !own.pins());
        Some(if names_racks && self.pods.of(&record.key()).any(|(_, pod)| pod.selector().is_some()) {
            requeue("the nodes that a pod was sent to have no room for it")
        } else {
            Upheaval::Moved(moved)
        })
    }

    /// A released pod is never deleted: a Job would count that as a failure, and a suspension it does not.
    fn answer_mishap(&mut self, id: Id, placement_problem: PlacementProblem) -> Option<Upheaval> {
        let node = match &placement_problem {
            PlacementProblem::PodStranded(node) => {
                return Some(requeue(&format!("node {node} can no longer take a pod that was sent to it")));
            }
            PlacementProblem::NodeFailed(node) => return Some(requeue(&format!("node {node} has failed"))),
            PlacementProblem::NodeReplaceable(node) | PlacementProblem::NodeUnavailable(node) => Some(node),
            PlacementProblem::NoRoom => None,
        };
        let record = self.workloads.get(&id)?;
        let lacks_node = |pod: &PodRecord| {
            pod.digest.node.is_none() && pod.digest.stops_by.is_none() && pod.elastic_gate().is_none()
        };
        let plight = WorkloadProgress {
            is_placed: record.stored.has_topology_assignment(),
            has_been_ready: record.stored.has_been_ready(),
            has_pods_without_node: self.pods.of(&record.key()).any(|(_, pod)| lacks_node(pod)),
        };
        if !plight.has_pods_without_node && self.needs_no_new_seat(record, &placement_problem) {
            return None;
        }
        if let Some(moved) = self.engine.relocate(id) {
            return self.unless_stored(id, moved);
        }
        self.engine.node_cache().must_requeue(id, &placement_problem, plight).then(|| match node {
            Some(node) => requeue(&format!("node {node} can no longer take its pods, and no other has room for them")),
            None => requeue("the nodes have no room for its pods"),
        })
    }

    /// Whether a new seat would only keep room from others: a single pod has no successor, and a pod on a node that is
    /// only silent gets none until it is deleted.
    fn needs_no_new_seat(&self, record: &WorkloadRecord, placement_problem: &PlacementProblem) -> bool {
        if record.stored.is_for_single_pod() && record.stored.has_topology_assignment() {
            return true;
        }
        let PlacementProblem::NodeReplaceable(node) = placement_problem else { return false };
        let may_run_there = |pod: &PodRecord| pod.digest.node.as_ref() == Some(node) && pod.digest.stops_by.is_none();
        self.engine.node_cache().node(node).is_some() && self.pods.of(&record.key()).any(|(_, pod)| may_run_there(pod))
    }
}

fn requeue(why: &str) -> Upheaval {
    Upheaval::Stranded(format!("Queued again, since {why}"))
}
