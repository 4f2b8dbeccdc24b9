//! In which order the heads of different queues get their turns.

use std::cmp::{Ordering, Reverse};

use smallvec::SmallVec;

use super::Tree;
use super::layout::Member;
use super::round::Turn;
use super::share::Share;

/// A head's standing at one level of the tree, with its Workload counted as admitted.
#[derive(Clone, Copy)]
struct Standing {
    borrows_for_it: bool,
    share: Share,
}

impl Tree {
    fn seniority(&self, turn: &Turn) -> impl Ord + use<> {
        let place = turn.demand.place;
        (self.layout.policy.priority_across_queues.then_some(place.priority), place.queued_at, place.id)
    }

    /// Without fair sharing: who reaches least far up the tree, then priority, then age. The first comes last.
    pub(super) fn sort_turns(&self, turns: &mut [Turn]) {
        turns.sort_by_key(|turn| Reverse((turn.plan.choice.borrowing, self.seniority(turn))));
    }

    /// With fair sharing: each cohort sends up the head that leaves its child with the lowest share.
    pub(super) fn fairest_turn(&mut self, turns: &[Turn]) -> usize {
        if turns.len() < 2 {
            return 0;
        }
        let standings: Vec<_> = turns.iter().map(|turn| self.standings(turn)).collect();
        let mut turn_of = vec![None; self.lines.len()];
        turns.iter().enumerate().for_each(|(index, turn)| turn_of[turn.demand.queue] = Some(index));
        let compare = |(a, level_a): (usize, usize), (b, level_b): (usize, usize)| {
            let (one, other) = (standings[a][level_a], standings[b][level_b]);
            (one.borrows_for_it.cmp(&other.borrows_for_it))
                .then_with(|| one.share.compare(other.share))
                .then_with(|| self.seniority(&turns[a]).cmp(&self.seniority(&turns[b])))
        };
        self.winner(self.layout.root, &turn_of, &compare).map_or(0, |(turn, _)| turn)
    }

    /// The turn that the member sends up, and how many levels above its queue the member is.
    fn winner(
        &self,
        member: Member,
        turn_of: &[Option<usize>],
        compare: &impl Fn((usize, usize), (usize, usize)) -> Ordering,
    ) -> Option<(usize, usize)> {
        if let Some(turn) = turn_of.get(member) {
            return turn.map(|turn| (turn, 0));
        }
        let entrants =
            self.layout.members[member].children.iter().filter_map(|&child| self.winner(child, turn_of, compare));
        entrants.min_by(|&a, &b| compare(a, b)).map(|(turn, level)| (turn, level + 1))
    }

    /// From its queue up to the root's child.
    fn standings(&mut self, turn: &Turn) -> SmallVec<[Standing; 2]> {
        let (layout, queue, usage) = (&*self.layout, turn.demand.queue, &turn.plan.choice.usage);
        self.planned.add(layout, queue, usage);
        let standing = |member| Standing {
            borrows_for_it: layout.policy.non_borrowers_first
                && usage.iter().any(|(slot, _)| self.planned.spare(layout, member, slot) < 0),
            share: Share::of(layout, &self.planned, member),
        };
        let standings = layout.path(queue).filter(|&member| member != layout.root).map(standing).collect();
        self.planned.remove(layout, queue, usage);
        standings
    }
}
