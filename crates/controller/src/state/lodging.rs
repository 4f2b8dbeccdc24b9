//! Looks after admitted Workloads whose pods are placed: moves their seats if it must, and gives up if it cannot.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_api::resources::{CheckState, DelayedTopologyRequestState};
use berth_engine::{Admission, Health, Knowledge, Mishap};
use rustc_hash::{FxHashMap, FxHashSet};

use super::directory::Key;
use super::lanes::Lane;
use super::{Id, State};
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::EVICTED;
use crate::object::Source;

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
    pub(super) upheavals: FxHashMap<Id, Upheaval>,
}

fn awaits_placement(stored: &StoredWorkload) -> bool {
    let mut assignments = stored.admission().into_iter().flat_map(|admission| &admission.pod_set_assignments);
    assignments.any(|given| given.delayed_topology_request == Some(DelayedTopologyRequestState::Pending))
}

impl Lodging {
    pub(super) fn follow(&mut self, id: Id, old: &StoredWorkload, new: &StoredWorkload) {
        if !new.is_placed() && !awaits_placement(new) {
            return self.forget(id);
        }
        if old.admission() != new.admission() || new.is(EVICTED) {
            self.upheavals.remove(&id);
            self.shaken.insert(id);
        }
        self.placed.insert(id);
        self.untended.insert(id);
    }

    pub(super) fn forget(&mut self, id: Id) {
        if self.placed.remove(&id) {
            self.untended.remove(&id);
            self.shaken.remove(&id);
            self.upheavals.remove(&id);
        }
    }
}

impl State {
    /// One of the Workload's pods waits for a place, or has left one.
    pub(super) fn pods_changed(&mut self, workload: &Key) {
        let Some(id) = self.directory.find(Source::Workload, workload) else { return };
        self.lodging.untended.extend(self.lodging.placed.get(&id));
        if self.workloads.get(&id).is_some_and(|record| record.stored.is(EVICTED)) {
            self.lanes.push(Lane::Urgent, id, self.now);
        }
    }

    pub(super) fn tend_lodgers(&mut self) {
        if self.engine.knowledge() < Knowledge::NodesAndPods {
            return;
        }
        for id in self.engine.fleet_mut().take_shaken().into_iter().filter(|id| self.lodging.placed.contains(id)) {
            self.lodging.shaken.insert(id);
            self.lodging.untended.insert(id);
        }
        while let Some(id) = self.lodging.untended.pop_first() {
            self.tend(id);
        }
    }

    fn tend(&mut self, id: Id) {
        let Some(record) = self.workloads.get(&id) else { return };
        if record.stored.is(EVICTED) {
            // It may be waiting for pods on a node that has now failed.
            return self.lanes.push(Lane::Urgent, id, self.now);
        }
        if record.preemption.is_some() || self.lodging.upheavals.contains_key(&id) {
            return;
        }
        let upheaval = if awaits_placement(&record.stored) {
            let has_passed = record.stored.status.admission_checks.iter().all(|check| check.state == CheckState::Ready);
            has_passed.then(|| self.engine.relocate(id)).flatten().map(Upheaval::Moved)
        } else if let Some(mishap) = self.lodging.shaken.get(&id).and_then(|_| self.engine.fleet().mishap(id)) {
            self.answer_mishap(id, mishap)
        } else {
            self.lodging.shaken.remove(&id);
            return self.release_pods(id);
        };
        match upheaval {
            // The seats had strayed from what is stored, and are back.
            Some(Upheaval::Moved(moved)) if self.is_stored(id, &moved) => self.release_pods(id),
            Some(upheaval) => {
                self.lodging.upheavals.insert(id, upheaval);
                self.lanes.push(Lane::Urgent, id, self.now);
            }
            None => {}
        }
    }

    fn is_stored(&self, id: Id, moved: &Admission) -> bool {
        let stored = self.workloads.get(&id).map(|record| &record.stored);
        stored.is_some_and(|own| own.admission().is_some_and(|given| own.spec.relocated(given, moved) == *given))
    }

    /// A pod that has been released is never deleted: a Job would count that as a failure, and a suspension it does not.
    fn answer_mishap(&mut self, id: Id, mishap: Mishap) -> Option<Upheaval> {
        let why = match mishap {
            Mishap::Strands(node) => format!("node {node} can no longer take a pod that was sent to it"),
            Mishap::Failed(node) => format!("node {node} has failed"),
            Mishap::Replaceable(node) | Mishap::Refuses(node) => {
                if let Some(moved) = self.engine.relocate(id) {
                    return Some(Upheaval::Moved(moved));
                }
                // An empty seat that is lost harms nobody until a pod comes for it.
                let is_needed = self.pods.of(&self.workloads.get(&id)?.key()).any(|(_, pod)| pod.is_waiting());
                if !is_needed && self.engine.fleet().health(&node) != Health::Failed {
                    return None;
                }
                format!("node {node} can no longer take its pods, and no other has room for them")
            }
        };
        Some(Upheaval::Stranded(format!("Queued again, since {why}")))
    }
}
