//! Keeps the limits of advance reservations in step with the queues and the nodes, and evicts Workloads for them.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::NodeHealth;
use crate::windows::Windows;
use crate::{
    Admission, AdvanceReservation, AssignedResource, Assignment, Cluster, Decision, Engine, Name, PreemptionCause,
    ReservedRoom, Time, WorkloadId,
};

#[derive(Clone, Default)]
pub(super) struct Reservations {
    /// None while there is no reservation.
    cluster: Option<Arc<Cluster>>,
    rooms: Arc<[ReservedRoom]>,
    /// The generation of the nodes that the rooms were worked out for, and at what time.
    basis: Option<(u64, Time)>,
}

/// A Workload that must make way for a reservation, unless it ends first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedEviction {
    pub id: WorkloadId,
    pub at: Time,
    pub reservation: Arc<AdvanceReservation>,
}

impl Engine {
    pub(super) fn configure_reservations(&mut self, cluster: &Cluster, have_queues_changed: bool) {
        self.reservations.cluster = (!cluster.reservations.is_empty()).then(|| Arc::new(cluster.clone()));
        self.reservations.basis = None;
        if have_queues_changed {
            self.count_holders();
        }
    }

    fn count_holders(&mut self) {
        let admitted =
            if self.nodes.windows.is_empty() && self.trials.is_empty() { Vec::new() } else { self.admitted() };
        admitted.into_iter().for_each(|(id, _)| self.track(id));
    }

    /// Works out the rooms again if the queues or the nodes have changed, or a reservation has ended.
    fn update_rooms(&mut self, decisions: &mut Vec<Decision>) {
        let (Reservations { cluster, rooms, basis }, generation) =
            (&mut self.reservations, self.nodes.generation() + self.nodes.failures);
        let is_current = basis.is_some_and(|(known, at)| known == generation && at <= self.now)
            && rooms.iter().all(|room| self.now < room.reservation.span[1]);
        if is_current || (cluster.is_none() && rooms.is_empty()) {
            return;
        }
        *basis = Some((generation, self.now));
        let new = cluster
            .as_ref()
            .map(|cluster| {
                cluster.reserved_rooms_among(
                    self.nodes.nodes(),
                    &|node| self.nodes.health(&node.name) != NodeHealth::Failed,
                    self.now,
                )
            })
            .unwrap_or_default();
        if **rooms == *new {
            return;
        }
        let changed =
            rooms.iter().filter(|room| !new.contains(room)).chain(new.iter().filter(|room| !rooms.contains(room)));
        let flavors = BTreeSet::from_iter(changed.map(|room| room.reservation.flavor.name.clone()));
        self.nodes.windows = Windows::new(&new, self.now);
        *rooms = new.into();
        self.count_holders();

        let has_flavor =
            |queue| self.queue(queue).is_some_and(|queue| queue.flavors().any(|it| flavors.contains(&it.name)));
        let pending = self.entries.iter().filter(|(_, it)| it.allocation.is_none() && has_flavor(&it.workload.queue));
        decisions.extend(BTreeSet::from_iter(pending.map(|(id, _)| *id)).into_iter().map(Decision::NewReason));
    }

    /// Evicts the Workloads whose time has come, and lets those that were kept out try again if there is more room.
    pub(super) fn enforce_reservations(&mut self, decisions: &mut Vec<Decision>) {
        self.update_rooms(decisions);
        loop {
            let mut windows = std::mem::take(&mut self.nodes.windows);
            let due = windows.evictions(&|nodes| self.nodes.workloads_on(nodes));
            self.nodes.windows = windows;
            let Some((victims, reservation)) = due else { break };
            decisions
                .extend(victims.into_iter().map(|id| self.evict(id, PreemptionCause::Reservation, Some(&reservation))));
        }
        if std::mem::take(&mut self.nodes.windows.has_loosened) {
            for (index, tree) in self.trees.iter_mut().enumerate().filter(|(_, tree)| tree.has_waiting()) {
                tree.unpark_for_reservations(&self.nodes);
                self.dirty.mark(index);
            }
        }
    }

    pub(super) fn review_heads_for_reservations(&mut self) {
        for index in (0..self.trees.len()).filter(|_| !self.nodes.windows.is_empty()) {
            if self.trees[index].review_heads_for_reservations(&self.nodes) {
                self.dirty.mark(index);
            }
        }
    }

    /// For a copy of the engine: takes in new reservations without evicting anything yet.
    pub fn update_reserved_rooms(&mut self) {
        self.update_rooms(&mut Vec::new());
    }

    /// The reservations that have not ended, as of the last call of [`Self::schedule`].
    pub fn reserved_rooms(&self) -> &Arc<[ReservedRoom]> {
        &self.reservations.rooms
    }

    /// Whether all Workloads that must make way for the reservation have stopped.
    pub fn is_room_clear(&self, reservation: &str) -> bool {
        self.nodes.windows.is_clear(reservation, &|nodes| self.nodes.workloads_on(nodes))
    }

    /// The reservation that the Workload is being evicted for.
    pub fn evicting_reservation(&self, id: WorkloadId) -> Option<&Name> {
        self.evicted_by_engine.get(&id)?.as_ref()
    }

    /// The running Workloads that reservations will evict, each with its first eviction.
    pub fn planned_evictions(&self) -> Vec<PlannedEviction> {
        let mut victims = self.nodes.windows.victims(&|nodes| self.nodes.workloads_on(nodes));
        victims.sort_by_key(|(at, id, _)| (*id, *at));
        victims.dedup_by_key(|(_, id, _)| *id);
        victims
            .into_iter()
            .map(|(at, id, reservation)| PlannedEviction { id, at: at.max(self.now), reservation })
            .collect()
    }

    /// What the reservation's LocalQueues leave idle of its room. Takes time in proportion to all Workloads.
    pub fn unused_room(&self, ReservedRoom { reservation, amounts, .. }: &ReservedRoom) -> Admission {
        let mut unused = amounts.clone();
        let held = self.entries.values().filter_map(super::Entry::held);
        for (_, allocation) in held.filter(|(workload, _)| reservation.local_queues.contains(&workload.local_queue)) {
            for held in allocation.admission.resources().filter(|held| held.flavor == reservation.flavor.name) {
                unused.entry(held.resource.clone()).and_modify(|left| *left = left.saturating_sub(held.amount));
            }
        }
        let idle = unused.into_iter().filter(|(_, amount)| *amount > 0);
        let resources = idle.map(|(resource, amount)| AssignedResource {
            resource,
            flavor: reservation.flavor.name.clone(),
            amount,
        });
        Admission { pod_sets: vec![Assignment { count: 0, resources: resources.collect(), placement: None }] }
    }
}
