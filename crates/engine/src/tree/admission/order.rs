//! The order in which the heads of different queues are admitted.

use std::cmp::{Ordering, Reverse};
use std::sync::Arc;

use smallvec::SmallVec;

use super::verdict::Plan;
use crate::node_cache::Seniority;
use crate::tree::pending::Pending;
use crate::tree::quota::layout::{Layout, Member};
use crate::tree::quota::ledger::Ledger;
use crate::tree::quota::past_borrowing::BorrowingScores;
use crate::tree::quota::share::Share;

pub(crate) struct Head {
    pub(crate) pending: Arc<Pending>,
    pub(crate) plan: Box<Plan>,
    /// The head of a strict queue that cannot start. It keeps later heads from the quota that it waits for.
    pub(crate) is_blocked: bool,
}

impl Head {
    fn seniority(&self, layout: &Layout) -> Seniority {
        self.pending.key.seniority_in_tree(&layout.policy)
    }
}

/// A head's share at one level of the tree, with its Workload counted as admitted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct LevelShare {
    /// Under fair sharing, 1 if it counts that the member borrows for the Workload. Otherwise the height in the tree
    /// from which the Workload borrows.
    borrowing: u32,
    /// Where the member stands by what it has lately borrowed. None if it would not borrow, or its cohort does
    /// not rank.
    past: Option<u64>,
    share: Share,
}

/// Without fair sharing: least borrowing, then priority, then age. The head that goes first ends up last in the slice.
pub(crate) fn sort_heads(layout: &Layout, heads: &mut [Head]) {
    heads.sort_by_key(|head| Reverse((head.plan.choice.borrowing, head.seniority(layout))));
}

/// A tournament, in which each cohort picks one of its members' heads. A cohort that ranks by past borrowing picks the
/// member with the lowest score. After that, fair sharing picks the head that leaves its member with the lowest share.
pub(crate) fn winning_head(layout: &Layout, planned: &mut Ledger, scores: &BorrowingScores, heads: &[Head]) -> usize {
    if heads.len() < 2 {
        return 0;
    }
    let levels: Vec<_> = heads.iter().map(|head| level_shares(layout, planned, scores, head)).collect();
    let mut head_of = vec![None; layout.queues.len()];
    heads.iter().enumerate().for_each(|(index, head)| head_of[head.pending.queue] = Some(index));
    let compare = |(a, level_a): (usize, usize), (b, level_b): (usize, usize)| {
        levels[a][level_a]
            .cmp(&levels[b][level_b])
            .then_with(|| heads[a].seniority(layout).cmp(&heads[b].seniority(layout)))
    };
    winner(layout, layout.root, &head_of, &compare).map_or(0, |(head, _)| head)
}

/// The index of the head that wins within the member, and how many levels above that head's queue the member is.
fn winner(
    layout: &Layout,
    member: Member,
    head_of: &[Option<usize>],
    compare: &impl Fn((usize, usize), (usize, usize)) -> Ordering,
) -> Option<(usize, usize)> {
    if let Some(head) = head_of.get(member) {
        return head.map(|head| (head, 0));
    }
    let contenders =
        layout.members[member].children.iter().filter_map(|&child| winner(layout, child, head_of, compare));
    contenders.min_by(|&a, &b| compare(a, b)).map(|(head, level)| (head, level + 1))
}

/// From the head's queue up to the root's child.
fn level_shares(
    layout: &Layout,
    planned: &mut Ledger,
    scores: &BorrowingScores,
    head: &Head,
) -> SmallVec<[LevelShare; 2]> {
    let (queue, usage) = (head.pending.queue, &head.plan.choice.usage);
    planned.add(layout, queue, usage);
    let level_share = |member| {
        let borrows = || usage.iter().any(|(slot, _)| planned.spare(layout, member, slot) < 0);
        let past = (layout.ranks_borrowers && borrows()).then(|| scores.turn(member)).flatten();
        if layout.is_fair() {
            let borrowing = u32::from(layout.policy.non_borrowers_first && borrows());
            LevelShare { borrowing, past, share: Share::of(layout, planned, member) }
        } else {
            LevelShare { borrowing: head.plan.choice.borrowing, past, share: Share::ZERO }
        }
    };
    let levels = layout.path(queue).filter(|&member| member != layout.root).map(level_share).collect();
    planned.remove(layout, queue, usage);
    levels
}
