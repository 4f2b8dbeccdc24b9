//! Places the pods of one set in topology domains. The pods are alike, so the capacities of domains add up, and no fit
//! is missed.

use std::cmp::Reverse;
use std::sync::Arc;

use super::NodeIndex;
use super::feasible::FeasibleNodes;
use super::node_info::{Fullness, fullness};
use super::overlay::{Overlay, PodsByNode};
use super::request::PodSetRequest;
use crate::{Name, Node};

/// A tier, and the number of pods that must be together in one of its domains.
pub(super) type Slice = (usize, u64);

/// How many pods each domain can hold.
pub(super) struct DomainCapacity<'a> {
    pub(super) request: &'a PodSetRequest,
    pub(super) feasible: Arc<FeasibleNodes>,
    /// By tier and domain. The last entry is by node.
    pub(super) room: Vec<Vec<u64>>,
    /// Like `room`: how much the pods prefer the nodes of each domain. Empty if they prefer none.
    scores: Vec<Vec<u64>>,
    pub(super) slices: Vec<Slice>,
}

impl PodSetRequest {
    fn tier(&self, level: &Name) -> Option<usize> {
        self.levels().iter().position(|known| known == level).map(|depth| depth + 1)
    }

    /// The requested slices, from the widest to the narrowest. None if they do not nest.
    pub(super) fn slices(&self) -> Option<Vec<Slice>> {
        let wanted = self.profile.topology_request.iter().flat_map(|wanted| &wanted.slices);
        let slices: Vec<Slice> =
            wanted.map(|(level, size)| Some((self.tier(level)?, (*size).max(1).into()))).collect::<Option<_>>()?;
        let nests = slices.is_sorted_by(|outer, inner| outer.0 < inner.0 && outer.1 % inner.1 == 0);
        (nests && slices.first().is_none_or(|outer| outer.0 >= *self.tiers().end())).then_some(slices)
    }

    /// The tiers in which a single domain is acceptable for all pods. The narrowest is best.
    pub(super) fn tiers(&self) -> std::ops::RangeInclusive<usize> {
        let wanted = self.profile.topology_request.as_ref();
        let narrowest = wanted.and_then(|wanted| self.tier(wanted.level.as_ref()?)).unwrap_or(0);
        (if wanted.is_some_and(|wanted| wanted.is_required) { narrowest } else { 0 })..=narrowest
    }
}

impl<'a> DomainCapacity<'a> {
    pub(super) fn new(overlay: &Overlay, request: &'a PodSetRequest, slices: Vec<Slice>) -> Self {
        let (feasible, incoming) = (overlay.nodes.feasible(request), overlay.incoming(request));
        let mut room =
            vec![Vec::from_iter(feasible.infos.iter().map(|&index| u64::from(overlay.fit(index, &incoming))))];
        for (tier, domains) in feasible.tiers.iter().enumerate().rev() {
            let size = slices.iter().find(|slice| slice.0 == tier).map_or(1, |slice| slice.1);
            let sums = domains.iter().map(|children| room[0][children.clone()].iter().sum::<u64>() / size * size);
            room.insert(0, sums.collect());
        }
        let mut scores = Vec::new();
        if request.has_preferences() {
            let nodes = feasible.infos.iter().map(|&index| overlay.nodes.infos[index].node.as_ref());
            scores.push(Vec::from_iter(
                nodes.map(|node| node.map_or(0, |node| request.profile.constraints.preference_for(node))),
            ));
            for domains in feasible.tiers.iter().rev() {
                scores.insert(0, domains.iter().map(|children| scores[0][children.clone()].iter().sum()).collect());
            }
        }
        Self { request, feasible, room, scores, slices }
    }

    /// Lower for a domain that the pods prefer.
    fn preference(&self, tier: usize, domain: usize) -> Reverse<u64> {
        Reverse(self.scores.get(tier).map_or(0, |scores| scores[domain]))
    }

    /// While domains are chosen, an incomplete last slice counts as a whole slice.
    pub(super) fn rounded(&self, pods: u32) -> u64 {
        u64::from(pods).next_multiple_of(self.slices.first().map_or(1, |slice| slice.1))
    }

    pub(super) fn holds(&self, tier: usize, domain: usize, pods: u32) -> bool {
        self.room[tier][domain] >= self.rounded(pods)
    }

    /// The domains of the tier that can hold the pods: the preferred first, and then the tightest.
    pub(super) fn domains(&self, tier: usize, pods: u32) -> Vec<usize> {
        let mut domains: Vec<_> = (0..self.room[tier].len()).filter(|&domain| self.holds(tier, domain, pods)).collect();
        domains.sort_by_key(|&domain| (self.preference(tier, domain), self.room[tier][domain]));
        domains
    }

    /// The domain of the tier that the node is in.
    pub(super) fn domain_of(&self, overlay: &Overlay, tier: usize, node: &Node) -> Option<usize> {
        (0..self.room[tier].len()).find(|&domain| {
            let first = overlay.nodes.infos[self.feasible.first_node(tier, domain)].node.as_ref();
            first.is_some_and(|first| first.is_beside(node, &self.request.levels()[..tier]))
        })
    }

    /// Spreads the pods over a domain that [`Self::holds`] them.
    pub(super) fn fill(&self, overlay: &Overlay, tier: usize, domain: usize, pods: u32) -> PodsByNode {
        let mut positions = Vec::new();
        if tier == 0 && *self.request.tiers().end() == 0 && self.slices.is_empty() {
            positions = self.pack(overlay, pods.into(), |_| true);
        } else {
            self.descend(tier, domain, self.rounded(pods), &mut positions);
        }
        self.counts(positions, pods)
    }

    /// Turns shares by the position of their node into pods by node, and cuts an incomplete last slice short.
    pub(super) fn counts(&self, mut positions: Vec<(usize, u64)>, pods: u32) -> PodsByNode {
        positions.sort_unstable();
        let mut left = u64::from(pods);
        let counts = positions.into_iter().map(|(position, share)| {
            let share = share.min(left);
            left -= share;
            (self.feasible.infos[position], share as u32)
        });
        counts.filter(|(_, share)| *share > 0).collect()
    }

    /// Places as many of the pods as fit on the nodes that `passes` accepts, ignoring any topology request.
    pub(super) fn fill_anywhere(&self, overlay: &Overlay, pods: u32, passes: impl Fn(NodeIndex) -> bool) -> PodsByNode {
        let positions = self.pack(overlay, pods.into(), passes).into_iter();
        positions.map(|(position, share)| (self.feasible.infos[position], share as u32)).collect()
    }

    /// Fills the fullest nodes first, so that empty nodes stay empty. Under a topology, prefers one node for all pods.
    fn pack(&self, overlay: &Overlay, pods: u64, passes: impl Fn(NodeIndex) -> bool) -> Vec<(usize, u64)> {
        let room = &self.room[self.feasible.tiers.len()];
        let usable = (0..room.len()).filter(|&position| room[position] > 0 && passes(self.feasible.infos[position]));
        let wants_one =
            pods == 1 || (!self.request.levels().is_empty() && usable.clone().any(|position| room[position] >= pods));
        let usable = usable.filter(|&position| !wants_one || room[position] >= pods);
        let ranked = usable.map(|position| {
            let index = self.feasible.infos[position];
            (
                (
                    self.preference(self.feasible.tiers.len(), position),
                    overlay.device_looseness(index, &self.request.profile.footprint),
                    overlay.looseness(index, room[position]),
                ),
                position,
            )
        });
        let mut ranked = if wants_one { Vec::from_iter(ranked.min()) } else { ranked.collect() };
        ranked.sort_unstable();
        in_order(ranked.into_iter().map(|(_, position)| position), room, pods)
    }

    pub(super) fn descend(&self, tier: usize, domain: usize, pods: u64, positions: &mut Vec<(usize, u64)>) {
        let Some(children) = self.feasible.tiers.get(tier).map(|domains| domains[domain].clone()) else {
            return positions.push((domain, pods));
        };
        let room = &self.room[tier + 1];
        let mut children: Vec<_> = children.filter(|&child| room[child] > 0).collect();
        let wants_closeness = *self.request.tiers().end() > 0;
        let shares = if wants_closeness || children.iter().any(|&child| room[child] >= pods) {
            children.sort_by_key(|&child| (self.preference(tier + 1, child), Reverse(room[child])));
            fewest(&children, room, pods, |child| self.preference(tier + 1, child))
        } else {
            children.sort_by_key(|&child| (self.preference(tier + 1, child), room[child]));
            in_order(children.into_iter(), room, pods)
        };
        shares.into_iter().for_each(|(child, share)| self.descend(tier + 1, child, share, positions));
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

/// Fills the largest domains, and gives the remaining pods to the smallest domain that holds them.
pub(super) fn fewest<T: Ord>(
    largest_first: &[usize],
    room: &[u64],
    pods: u64,
    preference: impl Fn(usize) -> T,
) -> Vec<(usize, u64)> {
    let mut shares = in_order(largest_first.iter().copied(), room, pods);
    let others = &largest_first[shares.len().saturating_sub(1)..];
    if let Some((last, rest)) = shares.last_mut() {
        *last = others
            .iter()
            .copied()
            .filter(|&other| room[other] >= *rest)
            .min_by_key(|&other| (preference(other), room[other]))
            .unwrap_or(*last);
    }
    shares
}

impl Overlay<'_> {
    /// Lower for a node that is better to fill. It ranks by fewest free GPUs, then by having GPUs in use, then by room
    /// for the fewest such pods.
    fn looseness(&self, index: NodeIndex, fit: u64) -> (Option<Fullness>, u64) {
        (self.nodes.infos[index].node.as_ref().map(|node| fullness(node, &self.free(index))), fit)
    }
}
