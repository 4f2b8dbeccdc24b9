//! Placing the pods of one set. They are alike, so what the domains can hold adds up, and no fit is missed.

use std::cmp::Reverse;
use std::sync::Arc;

use super::pools::Pool;
use super::trial::{Spots, Trial};
use super::{Ask, Index, Node};
use crate::Name;

/// A tier, and the number of pods that must be together in one of its domains.
pub(super) type Slice = (usize, u64);

/// How many pods each domain can hold.
pub(super) struct Grid<'a> {
    ask: &'a Ask,
    pub(super) pool: Arc<Pool>,
    /// For each tier, and then for the hosts.
    room: Vec<Vec<u64>>,
    slices: Vec<Slice>,
}

impl Ask {
    fn tier(&self, level: &Name) -> Option<usize> {
        self.levels().iter().position(|known| known == level).map(|depth| depth + 1)
    }

    /// From the widest to the narrowest. None if they do not nest.
    pub(super) fn slices(&self) -> Option<Vec<Slice>> {
        let wanted = self.profile.topology_request.iter().flat_map(|wanted| &wanted.slices);
        let slices: Vec<Slice> =
            wanted.map(|(level, size)| Some((self.tier(level)?, (*size).max(1).into()))).collect::<Option<_>>()?;
        let nests = slices.is_sorted_by(|outer, inner| outer.0 < inner.0 && outer.1 % inner.1 == 0);
        (nests && slices.first().is_none_or(|outer| outer.0 >= *self.tiers().end())).then_some(slices)
    }

    /// The tiers of which one domain may hold all pods. The narrowest is best.
    pub(super) fn tiers(&self) -> std::ops::RangeInclusive<usize> {
        let wanted = self.profile.topology_request.as_ref();
        let narrowest = wanted.and_then(|wanted| self.tier(wanted.level.as_ref()?)).unwrap_or(0);
        (if wanted.is_some_and(|wanted| wanted.is_required) { narrowest } else { 0 })..=narrowest
    }
}

impl<'a> Grid<'a> {
    pub(super) fn new(trial: &Trial, ask: &'a Ask, slices: Vec<Slice>) -> Self {
        let (pool, guest) = (trial.nodes.pool(ask), trial.guest(ask));
        let mut room = vec![Vec::from_iter(pool.hosts.iter().map(|&index| u64::from(trial.fit(index, &guest))))];
        for (tier, domains) in pool.tiers.iter().enumerate().rev() {
            let size = slices.iter().find(|slice| slice.0 == tier).map_or(1, |slice| slice.1);
            let sums = domains.iter().map(|children| room[0][children.clone()].iter().sum::<u64>() / size * size);
            room.insert(0, sums.collect());
        }
        Self { ask, pool, room, slices }
    }

    /// A last slice that is short takes the room of a whole one while domains are chosen.
    fn rounded(&self, pods: u32) -> u64 {
        u64::from(pods).next_multiple_of(self.slices.first().map_or(1, |slice| slice.1))
    }

    pub(super) fn holds(&self, tier: usize, domain: usize, pods: u32) -> bool {
        self.room[tier][domain] >= self.rounded(pods)
    }

    /// The domains of the tier that hold so many, the tightest first.
    pub(super) fn domains(&self, tier: usize, pods: u32) -> Vec<usize> {
        let mut domains: Vec<_> = (0..self.room[tier].len()).filter(|&domain| self.holds(tier, domain, pods)).collect();
        domains.sort_by_key(|&domain| self.room[tier][domain]);
        domains
    }

    /// The domain of the tier that the node is in.
    pub(super) fn domain_of(&self, trial: &Trial, tier: usize, node: &Node) -> Option<usize> {
        (0..self.room[tier].len()).find(|&domain| {
            let first = trial.nodes.hosts[self.pool.first_host(tier, domain)].node.as_ref();
            first.is_some_and(|first| first.is_beside(node, &self.ask.levels()[..tier]))
        })
    }

    /// Spreads the pods over a domain that [`Self::holds`] them.
    pub(super) fn fill(&self, trial: &Trial, tier: usize, domain: usize, pods: u32) -> Spots {
        let mut places = Vec::new();
        if tier == 0 && *self.ask.tiers().end() == 0 && self.slices.is_empty() {
            places = self.pack(trial, pods.into(), |_| true);
        } else {
            self.descend(tier, domain, self.rounded(pods), &mut places);
        }
        places.sort_unstable();
        let mut left = u64::from(pods);
        let spots = places.into_iter().map(|(place, share)| {
            let share = share.min(left);
            left -= share;
            (self.pool.hosts[place], share as u32)
        });
        spots.filter(|(_, share)| *share > 0).collect()
    }

    /// Places as many of the pods as fit on the hosts that pass, whatever topology they ask for.
    pub(super) fn fill_anywhere(&self, trial: &Trial, pods: u32, passes: impl Fn(Index) -> bool) -> Spots {
        let places = self.pack(trial, pods.into(), passes).into_iter();
        places.map(|(place, share)| (self.pool.hosts[place], share as u32)).collect()
    }

    /// Fills the fullest nodes first, so that whole ones stay free. Under a topology, one node for all is preferred.
    fn pack(&self, trial: &Trial, pods: u64, passes: impl Fn(Index) -> bool) -> Vec<(usize, u64)> {
        let room = &self.room[self.pool.tiers.len()];
        let usable = (0..room.len()).filter(|&place| room[place] > 0 && passes(self.pool.hosts[place]));
        let wants_one = pods == 1 || (!self.ask.levels().is_empty() && usable.clone().any(|place| room[place] >= pods));
        let usable = usable.filter(|&place| !wants_one || room[place] >= pods);
        let ranked = usable.map(|place| (trial.looseness(self.pool.hosts[place], room[place]), place));
        let mut ranked = if wants_one { Vec::from_iter(ranked.min()) } else { ranked.collect() };
        ranked.sort_unstable();
        in_order(ranked.into_iter().map(|(_, place)| place), room, pods)
    }

    fn descend(&self, tier: usize, domain: usize, pods: u64, places: &mut Vec<(usize, u64)>) {
        let Some(children) = self.pool.tiers.get(tier).map(|domains| domains[domain].clone()) else {
            return places.push((domain, pods));
        };
        let room = &self.room[tier + 1];
        let mut children: Vec<_> = children.filter(|&child| room[child] > 0).collect();
        let wants_closeness = *self.ask.tiers().end() > 0;
        let shares = if wants_closeness || children.iter().any(|&child| room[child] >= pods) {
            children.sort_by_key(|&child| Reverse(room[child]));
            fewest(&children, room, pods)
        } else {
            children.sort_by_key(|&child| room[child]);
            in_order(children.into_iter(), room, pods)
        };
        shares.into_iter().for_each(|(child, share)| self.descend(tier + 1, child, share, places));
    }
}

fn in_order(domains: impl Iterator<Item = usize>, room: &[u64], mut pods: u64) -> Vec<(usize, u64)> {
    let shares = domains.map(|domain| {
        let share = room[domain].min(pods);
        pods -= share;
        (domain, share)
    });
    shares.take_while(|(_, share)| *share > 0).collect()
}

/// Fills the largest domains, and gives the rest to the smallest that holds it.
fn fewest(largest_first: &[usize], room: &[u64], pods: u64) -> Vec<(usize, u64)> {
    let mut shares = in_order(largest_first.iter().copied(), room, pods);
    let others = &largest_first[shares.len().saturating_sub(1)..];
    if let Some((last, rest)) = shares.last_mut() {
        *last = others.iter().copied().filter(|&other| room[other] >= *rest).min_by_key(|&d| room[d]).unwrap_or(*last);
    }
    shares
}

impl Trial<'_> {
    /// Lower for a node that is better to fill: fewer free GPUs, then some in use, then fewer such pods.
    fn looseness(&self, index: Index, fit: u64) -> (i64, bool, u64) {
        let free = self.free(index);
        let stocks = self.nodes.hosts[index].node.iter().flat_map(|node| &node.allocatable).zip(free.iter());
        let accelerators = stocks.filter(|(stock, _)| stock.is_accelerator);
        let (idle, is_whole) = accelerators.fold((0_i64, true), |(idle, is_whole), (stock, &left)| {
            (idle.saturating_add(left.max(0)), is_whole && left == stock.amount)
        });
        (idle, is_whole, fit)
    }
}
