//! Seats: the room that is promised to a Workload, from its admission until its quota is released.

use std::sync::Arc;

use super::grid::Grid;
use super::host::{Bond, Seats};
use super::{Ask, Index, NodeCache, NodeHealth, Outlook, Placement, PodSetKey, PodState, Seating};
use crate::{Admission, Name, WorkloadId};

/// The promise to one pod set.
#[derive(Clone)]
pub(super) struct Part {
    pub(super) ask: Ask,
    pub(super) bond: Bond,
    placement: Option<Arc<Placement>>,
    /// It is above `ask.count` while finished pods are not known to be gone, and below if room was lacking.
    pub(super) seated: u32,
}

impl Part {
    fn new(ask: &Ask, admission: &Admission) -> Self {
        let placement = admission.pod_sets[ask.pod_set].placement.clone();
        let bond =
            if placement.as_ref().is_some_and(|placement| placement.pins()) { Bond::Pinned } else { Bond::Loose };
        Self::with(ask, bond, placement)
    }

    fn with(ask: &Ask, bond: Bond, placement: Option<Arc<Placement>>) -> Self {
        Self { ask: Ask { avoids: Vec::new(), ..ask.clone() }, bond, placement, seated: 0 }
    }
}

impl NodeCache {
    /// Keeps the seating for a Workload that is admitted so or, without an admission, for a preemptor.
    pub(crate) fn promise(&mut self, id: WorkloadId, asks: &[Ask], seating: &Seating, admission: Option<&Admission>) {
        self.withdraw(id);
        let claimed = |ask: &Ask| Part::with(ask, Bond::Claimed, None);
        let parts = asks.iter().map(|ask| admission.map_or_else(|| claimed(ask), |given| Part::new(ask, given)));
        self.promises.extend((!asks.is_empty()).then(|| (id, parts.collect())));
        for (ask, spots) in asks.iter().zip(&seating.0) {
            for &(index, pods) in spots {
                self.change_seats((id, ask.pod_set), index, pods.into());
            }
        }
    }

    pub(crate) fn withdraw(&mut self, id: WorkloadId) {
        if self.promises.remove(&id).is_none() {
            return;
        }
        for index in Vec::from_iter(self.homes(id)) {
            let withdrawn = self.hosts[index].seats.extract_if(.., |seats| seats.owner.0 == id).count();
            (0..withdrawn).for_each(|_| self.leave(id, index));
            self.refresh(index);
        }
    }

    /// Whether a preemptor's seats would be good, were these Workloads and the leaving pods gone.
    pub(crate) fn claim_stands(&self, id: WorkloadId, gone: &[WorkloadId]) -> bool {
        let mut trial = self.trial(Outlook::Later, Some(id)).without(gone.iter().copied());
        self.promises.get(&id).into_iter().flatten().all(|Part { ask, .. }| {
            let spots = self.spots((id, ask.pod_set));
            let guest = trial.guest(ask);
            let fits = spots.iter().all(|&(index, pods)| self.suits(index, ask) && trial.fit(index, &guest) >= pods);
            trial.add(&ask.profile.footprint, &spots);
            fits
        })
    }

    pub(super) fn suits(&self, index: Index, ask: &Ask) -> bool {
        self.hosts[index].node.as_ref().is_some_and(|node| ask.profile.accepts(node, &ask.flavors))
    }

    fn spots(&self, owner: PodSetKey) -> Vec<(Index, u32)> {
        self.homes(owner.0).filter_map(|index| Some((index, self.hosts[index].seats_of(owner)?.count))).collect()
    }

    /// Brings the promise in line with an admission as it is stored.
    pub(crate) fn honour(&mut self, id: WorkloadId, mut asks: Vec<Ask>, admission: &Admission) {
        asks.retain(|ask| ask.needs_room() || admission.pod_sets[ask.pod_set].placement.is_some());
        let mut parts: Vec<_> = asks.iter().map(|ask| Part::new(ask, admission)).collect();
        let is_same = |old: &Part, new: &Part| {
            (old.ask.pod_set, old.bond, &old.placement) == (new.ask.pod_set, new.bond, &new.placement)
                && old.ask.profile.footprint == new.ask.profile.footprint
                && old.ask.count >= new.ask.count
        };
        match self.promises.get_mut(&id) {
            Some(old) if old.len() == parts.len() && old.iter().zip(&parts).all(|(old, new)| is_same(old, new)) => {
                parts.iter_mut().zip(&*old).for_each(|(new, old)| new.seated = old.seated);
                *old = parts;
            }
            _ => {
                self.withdraw(id);
                self.promises.extend((!parts.is_empty()).then(|| (id, parts.clone())));
                parts.iter().for_each(|part| self.seat_anew(id, part));
                self.shaken.extend((!self.is_fully_assumed(id)).then_some(id));
            }
        }
        for (ask, index) in asks.iter().flat_map(|ask| Vec::from_iter(self.surplus(id, ask))).collect::<Vec<_>>() {
            if self.shed_at((id, ask), index) {
                self.refresh(index);
            }
        }
    }

    /// Where to look for seats to give up, if the pod set has more than it needs.
    fn surplus(&self, id: WorkloadId, ask: &Ask) -> impl Iterator<Item = (usize, Index)> {
        let has_surplus = self.part((id, ask.pod_set)).is_some_and(|part| part.seated > ask.count);
        self.homes(id).rev().take_while(move |_| has_surplus).map(|index| (ask.pod_set, index))
    }

    fn seat_anew(&mut self, id: WorkloadId, Part { ask, bond, placement, .. }: &Part) {
        let owner = (id, ask.pod_set);
        let (levels, domains) = match placement.as_deref() {
            Some(Placement { levels, domains }) => (&levels[..], &domains[..]),
            None => (&[][..], &[(Vec::new(), ask.count)][..]),
        };
        for (values, pods) in domains {
            match values.last().filter(|_| *bond == Bond::Pinned) {
                Some(hostname) => {
                    let index = self.by_hostname.get(hostname).copied().unwrap_or_else(|| self.host_named(hostname));
                    self.change_seats(owner, index, (*pods).into());
                }
                None => self.seat_loosely(owner, ask, (levels, values), *pods),
            }
        }
        for index in Vec::from_iter(self.homes(id)) {
            while self.follow_pod(owner, index) {}
        }
    }

    /// Seats go under the pods that are there, and the rest wherever they fit.
    fn seat_loosely(&mut self, owner: PodSetKey, ask: &Ask, (levels, values): (&[Name], &[Name]), mut pods: u32) {
        let is_within = |nodes: &Self, index: Index| {
            let node = nodes.hosts[index].node.as_ref();
            node.is_some_and(|node| levels.iter().zip(values).all(|(level, value)| node.label(level) == Some(value)))
        };
        for index in Vec::from_iter(self.homes(owner.0).filter(|&index| is_within(self, index))) {
            let present = self.hosts[index].pods_of(owner, |_| true).min(pods);
            pods -= present;
            self.change_seats(owner, index, present.into());
        }
        if pods == 0 {
            return;
        }
        let trial = self.trial(Outlook::Now, None);
        let spots = Grid::new(&trial, ask, Vec::new()).fill_anywhere(&trial, pods, |index| is_within(self, index));
        spots.into_iter().for_each(|(index, pods)| self.change_seats(owner, index, pods.into()));
    }

    pub(crate) fn has_promise(&self, id: WorkloadId) -> bool {
        self.promises.contains_key(&id)
    }

    pub(super) fn part(&self, (id, pod_set): PodSetKey) -> Option<&Part> {
        self.promises.get(&id)?.iter().find(|part| part.ask.pod_set == pod_set)
    }

    fn change_seats(&mut self, owner: PodSetKey, index: Index, by: i64) {
        self.count_seats(owner, index, by);
        self.refresh(index);
    }

    fn count_seats(&mut self, owner: PodSetKey, index: Index, by: i64) {
        let changed = |count: u32| (i64::from(count) + by).clamp(0, u32::MAX.into()) as u32;
        let mut parts = self.promises.get_mut(&owner.0).into_iter().flatten();
        let Some(part) = parts.find(|part| part.ask.pod_set == owner.1).filter(|_| by != 0) else { return };
        part.seated = changed(part.seated);
        let all = &mut self.hosts[index].seats;
        match all.iter().position(|seats| seats.owner == owner) {
            Some(position) if changed(all[position].count) > 0 => all[position].count = changed(all[position].count),
            Some(position) => {
                all.remove(position);
                self.leave(owner.0, index);
            }
            None => {
                let footprint = part.ask.profile.footprint.clone();
                all.push(Seats { owner, footprint, count: changed(0), bond: part.bond, open: 0 });
                self.enter(owner.0, index);
            }
        }
    }

    /// A pod that is on a node without a seat brings an open one along. Says whether one did.
    pub(super) fn follow_pod(&mut self, owner: PodSetKey, index: Index) -> bool {
        let (host, Some(part)) = (&self.hosts[index], self.part(owner)) else { return false };
        let staying = host.pods_of(owner, |tenant| tenant.state != PodState::Terminating);
        if host.health == NodeHealth::Failed || staying <= host.seats_of(owner).map_or(0, |seats| seats.count) {
            return false;
        }
        if part.seated >= part.ask.count {
            let levels = part.placement.as_ref().filter(|_| part.bond == Bond::Loose).map_or(&[][..], |at| &at.levels);
            let is_spare = |&other: &Index| {
                let (there, here) = (&self.hosts[other], host.node.as_ref());
                there.has_spare_seat(owner)
                    && there.node.as_ref().zip(here).is_none_or(|(there, here)| there.is_beside(here, levels))
            };
            let Some(from) = self.homes(owner.0).rev().filter(|&other| other != index).find(is_spare) else {
                return false;
            };
            self.change_seats(owner, from, -1);
        }
        self.change_seats(owner, index, 1);
        true
    }

    /// Gives up open seats on the host that finished pods have left for good. Says whether there were any.
    pub(super) fn shed_at(&mut self, owner: PodSetKey, index: Index) -> bool {
        let surplus = self.part(owner).map_or(0, |part| part.seated.saturating_sub(part.ask.count));
        let host = &self.hosts[index];
        let open = host.seats_of(owner).map_or(0, |seats| seats.count.saturating_sub(host.pods_of(owner, |_| true)));
        self.count_seats(owner, index, -i64::from(surplus.min(open)));
        surplus.min(open) > 0
    }

    /// The pod that the set's seats were measured for, if they are there only to keep it room.
    pub fn planned_without_topology(&self, owner: PodSetKey) -> Option<&super::Footprint> {
        self.part(owner).filter(|part| !part.ask.asks_for_topology()).map(|part| &*part.ask.profile.footprint)
    }

    /// Whether room is kept for every pod of the Workload that needs it.
    pub fn is_fully_assumed(&self, id: WorkloadId) -> bool {
        self.promises.get(&id).into_iter().flatten().all(|part| part.seated >= part.ask.count)
    }
}
