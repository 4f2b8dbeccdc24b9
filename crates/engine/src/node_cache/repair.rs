//! What to do when a node that pods have seats on fails, closes, or is taken by others.

use rustc_hash::FxHashMap;

use super::grid::Grid;
use super::host::Bond;
use super::promises::Part;
use super::trial::{Spots, Trial};
use super::{Ask, HOSTNAME, Index, NodeCache, NodeHealth, Outlook, PodSetKey, PodState, Seating};
use crate::{Name, WorkloadId};

/// From the mildest to the worst. All but the first name a node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PlacementProblem {
    /// It was admitted before room was checked, and some of its pods have found none.
    NoRoom,
    /// It cannot take pods that are promised to it, none of which has been sent yet.
    NodeUnavailable(Name),
    /// It has failed under pods that a topology placed, and another may take its place.
    NodeReplaceable(Name),
    /// It has failed under other pods.
    NodeFailed(Name),
    /// It cannot take a pod that has been sent to it, and that can go nowhere else.
    PodStranded(Name),
}

/// How far a Workload has come whose seats cannot be moved.
#[derive(Clone, Copy)]
pub struct WorkloadProgress {
    /// Whether its pods are told where to go.
    pub is_placed: bool,
    pub has_been_ready: bool,
    pub has_pods_without_node: bool,
}

impl NodeCache {
    /// The worst that has happened to the Workload's seats.
    pub fn placement_problem(&self, id: WorkloadId) -> Option<PlacementProblem> {
        self.inspect(id).1.max((!self.is_fully_assumed(id)).then_some(PlacementProblem::NoRoom))
    }

    /// Whether it is better queued again than left to wait for room.
    pub fn must_requeue(
        &self,
        id: WorkloadId,
        placement_problem: &PlacementProblem,
        progress: WorkloadProgress,
    ) -> bool {
        let has_lost_node = match placement_problem {
            PlacementProblem::PodStranded(_) | PlacementProblem::NodeFailed(_) => return true,
            // Its pods may yet come back.
            PlacementProblem::NodeReplaceable(node) => self.node(node).is_none(),
            PlacementProblem::NodeUnavailable(node) => self.health(node) == NodeHealth::Failed,
            PlacementProblem::NoRoom => false,
        };
        // A job that has been whole loses work by an eviction, so its next pod waits for as long as recovery may take.
        let is_at_work = progress.has_been_ready && self.has_good_seats(id);
        (progress.is_placed && has_lost_node) || (progress.has_pods_without_node && !is_at_work)
    }

    pub(crate) fn has_good_seats(&self, id: WorkloadId) -> bool {
        self.inspect(id).0.iter().any(|spots| !spots.is_empty())
    }

    /// By hostname label, the seats of a set that are still good. None unless they are pinned.
    pub fn valid_assumed_pods(&self, (id, pod_set): PodSetKey) -> Option<FxHashMap<&Name, u32>> {
        let is_it = |part: &Part| part.ask.pod_set == pod_set && part.bond == Bond::Pinned;
        let spots =
            self.promises.get(&id)?.iter().position(is_it).map(|place| self.inspect(id).0.swap_remove(place))?;
        let named = |(index, pods): (Index, u32)| Some((self.hosts[index].node.as_ref()?.label(HOSTNAME)?, pods));
        Some(spots.into_iter().filter_map(named).collect())
    }

    /// For each part of the promise, the seats that are still good.
    fn inspect(&self, id: WorkloadId) -> (Vec<Spots>, Option<PlacementProblem>) {
        let (mut firm, mut bound) = (self.trial(Outlook::Firm, Some(id)), self.trial(Outlook::BoundToStay, None));
        let (mut good, mut worst) = (Vec::new(), None);
        for part in self.promises.get(&id).into_iter().flatten() {
            let (ask, mut spots) = (&part.ask, Spots::new());
            let (owner, footprint) = ((id, ask.pod_set), &ask.profile.footprint);
            let guest = firm.guest(ask);
            for (index, host) in self.homes(id).map(|index| (index, &self.hosts[index])) {
                let Some(seats) = host.seats_of(owner) else { continue };
                let [sent, staying] = [PodState::Unbound, PodState::Bound]
                    .map(|state| host.pods_of(owner, |tenant| tenant.state == state));
                let fit = |trial: &Trial| match self.suits(index, ask) {
                    true if host.is_in_question() => trial.fit(index, &guest),
                    true => u32::MAX,
                    false => 0,
                };
                let open = seats.count.saturating_sub(sent + staying);
                let lost = match host.health {
                    NodeHealth::Failed if part.bond == Bond::Pinned => seats.count,
                    _ if open == 0 => 0,
                    _ => open.saturating_sub(fit(&firm)),
                };
                let placement_problem = if part.bond == Bond::Pinned && sent > 0 && fit(&bound) < sent {
                    Some(PlacementProblem::PodStranded as fn(_) -> _)
                } else if lost > open {
                    Some(if ask.levels().is_empty() {
                        PlacementProblem::NodeFailed as fn(_) -> _
                    } else {
                        PlacementProblem::NodeReplaceable
                    })
                } else {
                    (lost > 0).then_some(PlacementProblem::NodeUnavailable as fn(_) -> _)
                };
                worst = worst.max(placement_problem.map(|placement_problem| placement_problem(host.name.clone())));
                for (trial, pods) in [(&mut firm, open.saturating_sub(lost)), (&mut bound, sent)] {
                    trial.add(footprint, &[(index, pods)]);
                }
                spots.extend((lost < seats.count).then(|| (index, seats.count - lost)));
            }
            good.push(spots);
        }
        (good, worst)
    }

    /// Keeps the good seats, and finds new ones for the other pods within the topology that they asked for.
    pub(crate) fn reseat(&mut self, id: WorkloadId, asks: &[Ask]) -> Option<Seating> {
        let (parts, good) = (self.promises.get(&id).into_iter().flatten(), self.inspect(id).0);
        let good: Vec<_> = parts.map(|part| part.ask.pod_set).zip(good).collect();
        let kept = |ask: &Ask| good.iter().find(|(pod_set, _)| *pod_set == ask.pod_set).map(|(_, spots)| spots.clone());
        let mut seating: Vec<_> = asks.iter().map(|ask| kept(ask).unwrap_or_default()).collect();
        let mut trial = self.trial(Outlook::Now, Some(id));
        let mut has_pods = false;
        for (ask, spots) in asks.iter().zip(&seating) {
            for &(index, seats) in spots {
                let present = self.hosts[index].pods_of((id, ask.pod_set), |_| true);
                has_pods |= present > 0;
                trial.add(&ask.profile.footprint, &[(index, seats.saturating_sub(present))]);
            }
        }
        let mended = (0..asks.len()).try_for_each(|index| {
            let is_mate =
                |other: &usize| *other == index || asks[index].group().is_some_and(|g| asks[*other].group() == Some(g));
            let anchor = (0..asks.len()).filter(is_mate).find_map(|mate| Some(seating[mate].first()?.0));
            trial.complete(&asks[index], &mut seating[index], anchor)
        });
        // While none of its pods is anywhere, the whole gang may move.
        let anew = || (!has_pods).then(|| self.trial(Outlook::Now, Some(id)).seat(asks)).flatten();
        let is_blank = good.iter().all(|(_, spots)| spots.is_empty());
        let found = mended.filter(|()| !is_blank).map(|()| Seating(seating)).or_else(anew);
        self.homeless.extend(found.is_none().then_some(id));
        found
    }
}

fn total(spots: &Spots) -> u32 {
    spots.iter().fold(0, |sum, (_, pods)| sum.saturating_add(*pods))
}

impl Trial<'_> {
    /// Adds the pods that `spots` lacks: first those of broken slices, then the rest near the anchor.
    fn complete(&mut self, ask: &Ask, spots: &mut Spots, anchor: Option<Index>) -> Option<()> {
        let (slices, hosts) = (ask.slices()?, &self.nodes.hosts);
        for (layer, &(tier, size)) in slices.iter().enumerate().rev() {
            for (index, _) in spots.clone() {
                let node = hosts[index].node.as_deref()?;
                let is_beside = |other: Index| {
                    hosts[other].node.as_ref().is_some_and(|other| other.is_beside(node, &ask.levels()[..tier]))
                };
                let present: u64 = spots.iter().filter(|spot| is_beside(spot.0)).map(|spot| u64::from(spot.1)).sum();
                let lacking =
                    (present.next_multiple_of(size) - present).min(ask.count.saturating_sub(total(spots)).into());
                if lacking > 0 {
                    spots.extend(self.add_beside(ask, slices[layer + 1..].to_vec(), (tier, node), lacking as u32)?);
                }
            }
        }
        let missing = ask.count.saturating_sub(total(spots));
        if missing == 0 {
            return Some(());
        }
        let added = match anchor.and_then(|index| hosts[index].node.as_deref()) {
            Some(node) => {
                ask.tiers().rev().find_map(|tier| self.add_beside(ask, slices.clone(), (tier, node), missing))
            }
            None => {
                let grid = Grid::new(self, ask, slices);
                let tightest = |tier| Some((tier, *grid.domains(tier, missing).first()?));
                let added = ask.tiers().rev().find_map(tightest).map(|(tier, at)| grid.fill(self, tier, at, missing));
                added.inspect(|added| self.add(&ask.profile.footprint, added))
            }
        };
        spots.extend(added?);
        Some(())
    }
}
