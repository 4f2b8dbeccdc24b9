//! Placing all pod sets of a Workload at once.

use std::cmp::Reverse;
use std::sync::Arc;

use super::grid::Grid;
use super::trial::{Spots, Trial};
use super::{Ask, Node, NodeCache, Placement};
use crate::Admission;

/// The most domains that are tried for a group whose largest pod set fits them.
const MAX_GROUP_TRIES: usize = 64;

/// Where the pods of each ask go.
#[derive(Clone, PartialEq)]
pub(crate) struct Seating(pub(super) Vec<Spots>);

impl Trial<'_> {
    pub(crate) fn fits(&mut self, asks: &[Ask]) -> bool {
        let [ask @ Ask { profile, .. }] = asks else { return self.seat(asks).is_some() };
        if profile.topology_request.is_some() {
            return self.seat(asks).is_some();
        }
        let (pool, guest, mut left) = (self.nodes.pool(ask), self.guest(ask), ask.count);
        pool.hosts.iter().any(|&index| {
            left = left.saturating_sub(self.fit(index, &guest));
            left == 0
        })
    }

    /// Pod sets of different shapes make this bin packing, so it is greedy: the largest pods go first, and a set that
    /// finds no room moves to the front for another try.
    pub(crate) fn seat(&mut self, asks: &[Ask]) -> Option<Seating> {
        let mut units = Vec::<Vec<usize>>::new();
        for (index, ask) in asks.iter().enumerate() {
            match units.iter_mut().find(|unit| ask.group().is_some() && asks[unit[0]].group() == ask.group()) {
                Some(unit) => unit.push(index),
                None => units.push(vec![index]),
            }
        }
        units.iter_mut().for_each(|unit| unit.sort_by_key(|&index| Reverse(asks[index].count)));
        units.sort_by_key(|unit| Reverse(accelerators(&asks[unit[0]])));
        for _ in 0..units.len().max(1) {
            let mut seating = vec![Spots::new(); asks.len()];
            let mut done = Vec::new();
            let failed = units.iter().position(|unit| {
                let placed = self.seat_unit(asks, unit);
                placed.map(|placed| done.extend(placed)).is_none()
            });
            for (index, spots) in done.into_iter().rev() {
                self.retract(&spots);
                seating[index] = spots;
            }
            match failed {
                None => return Some(Seating(seating)),
                Some(0) => return None,
                Some(failed) => units[..=failed].rotate_right(1),
            }
        }
        None
    }

    /// Adds a pod set, or a group of them within one domain, and gives the additions in their order.
    fn seat_unit(&mut self, asks: &[Ask], unit: &[usize]) -> Option<Vec<(usize, Spots)>> {
        let main = &asks[unit[0]];
        let grid = Grid::new(self, main, main.slices().filter(|_| main.has_its_topology())?);
        let domains = main.tiers().rev().flat_map(|tier| {
            let mut fitting = grid.domains(tier, main.count);
            // The tightest are best, and the roomiest are likeliest to hold the rest of the group too.
            if let Some(untried @ 1..) = fitting.len().checked_sub(MAX_GROUP_TRIES) {
                fitting.drain(MAX_GROUP_TRIES / 2..MAX_GROUP_TRIES / 2 + untried);
            }
            fitting.into_iter().map(move |domain| (tier, domain))
        });
        for (tier, domain) in domains {
            if let [only] = unit {
                let spots = grid.fill(self, tier, domain, main.count);
                self.add(&main.profile.footprint, &spots);
                return Some(vec![(*only, spots)]);
            }
            let anchor = self.nodes.hosts[grid.pool.first_host(tier, domain)].node.clone()?;
            let in_turn = self.seat_beside(asks, unit.iter(), tier, &anchor);
            if let Some(placed) = in_turn.or_else(|| self.seat_beside(asks, unit.iter().rev(), tier, &anchor)) {
                return Some(placed);
            }
        }
        None
    }

    fn seat_beside<'a>(
        &mut self,
        asks: &[Ask],
        members: impl Iterator<Item = &'a usize>,
        tier: usize,
        anchor: &Node,
    ) -> Option<Vec<(usize, Spots)>> {
        let mut placed = Vec::<(usize, Spots)>::new();
        for &index in members {
            let ask = &asks[index];
            let Some(spots) = ask.slices().and_then(|slices| self.add_beside(ask, slices, (tier, anchor), ask.count))
            else {
                placed.iter().rev().for_each(|(_, spots)| self.retract(spots));
                return None;
            };
            placed.push((index, spots));
        }
        Some(placed)
    }

    /// Adds pods within the domain of the tier that a node is in.
    pub(super) fn add_beside(
        &mut self,
        ask: &Ask,
        slices: Vec<super::grid::Slice>,
        (tier, anchor): (usize, &Node),
        pods: u32,
    ) -> Option<Spots> {
        let grid = (tier <= ask.levels().len()).then(|| Grid::new(self, ask, slices))?;
        let domain = grid.domain_of(self, tier, anchor).filter(|&domain| grid.holds(tier, domain, pods))?;
        let spots = grid.fill(self, tier, domain, pods);
        self.add(&ask.profile.footprint, &spots);
        Some(spots)
    }
}

fn accelerators(ask: &Ask) -> crate::Amount {
    let each = ask.profile.requests.iter().filter(|(name, _)| super::is_accelerator(name));
    each.fold(0, |sum, (_, amount)| sum.saturating_add(*amount))
}

impl Ask {
    fn has_its_topology(&self) -> bool {
        let level = self.profile.topology_request.as_ref().and_then(|wanted| wanted.level.as_ref());
        level.is_none_or(|level| self.levels().contains(level))
    }
}

impl NodeCache {
    /// Writes the seating into the admission, as far as the pods are to be told.
    pub(crate) fn state(&self, asks: &[Ask], seating: &Seating, admission: &mut Admission) {
        for (ask, spots) in asks.iter().zip(&seating.0) {
            admission.pod_sets[ask.pod_set].placement = self.placement(ask, spots).map(Arc::new);
        }
    }

    fn placement(&self, ask: &Ask, spots: &Spots) -> Option<Placement> {
        let levels = ask.stated_levels()?;
        let mut nodes: Vec<_> =
            spots.iter().filter_map(|&(index, pods)| Some((self.hosts[index].node.as_ref()?, pods))).collect();
        nodes.sort_by_cached_key(|(node, _)| {
            (Vec::from_iter(ask.levels().iter().map(|level| node.label(level))), &node.name)
        });
        let domain = |run: &[(&Arc<Node>, u32)]| {
            let values = levels.iter().map(|level| run[0].0.label(level).cloned().unwrap_or_default());
            (values.collect(), run.iter().map(|(_, pods)| pods).sum())
        };
        let domains = nodes.chunk_by(|a, b| a.0.is_beside(b.0, &levels)).map(domain).collect();
        Some(Placement { levels, domains })
    }
}
