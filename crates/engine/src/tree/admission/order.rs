//! The order in which the heads of different queues are admitted.

use std::cmp::{Ordering, Reverse};
use std::sync::Arc;

use smallvec::SmallVec;

use super::verdict::Plan;
use crate::node_cache::Seniority;
use crate::tree::pending::Pending;
use crate::tree::quota::layout::{Layout, Member};
use crate::tree::quota::ledger::Ledger;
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
#[derive(Clone, Copy)]
struct LevelShare {
    borrows_for_it: bool,
    share: Share,
}

/// Without fair sharing: least borrowing, then priority, then age. The head that goes first ends up last in the slice.
pub(crate) fn sort_heads(layout: &Layout, heads: &mut [Head]) {
    heads.sort_by_key(|head| Reverse((head.plan.choice.borrowing, head.seniority(layout))));
}

/// With fair sharing, a tournament: each cohort picks the head that leaves its child with the lowest share.
pub(crate) fn fairest_head(layout: &Layout, planned: &mut Ledger, heads: &[Head]) -> usize {
    if heads.len() < 2 {
        return 0;
    }
    let levels: Vec<_> = heads.iter().map(|head| level_shares(layout, planned, head)).collect();
    let mut head_of = vec![None; layout.queues.len()];
    heads.iter().enumerate().for_each(|(index, head)| head_of[head.pending.queue] = Some(index));
    let compare = |(a, level_a): (usize, usize), (b, level_b): (usize, usize)| {
        let (one, other) = (levels[a][level_a], levels[b][level_b]);
        (one.borrows_for_it.cmp(&other.borrows_for_it))
            .then_with(|| one.share.cmp(&other.share))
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
fn level_shares(layout: &Layout, planned: &mut Ledger, head: &Head) -> SmallVec<[LevelShare; 2]> {
    let (queue, usage) = (head.pending.queue, &head.plan.choice.usage);
    planned.add(layout, queue, usage);
    let level_share = |member| LevelShare {
        borrows_for_it: layout.policy.non_borrowers_first
            && usage.iter().any(|(slot, _)| planned.spare(layout, member, slot) < 0),
        share: Share::of(layout, planned, member),
    };
    let levels = layout.path(queue).filter(|&member| member != layout.root).map(level_share).collect();
    planned.remove(layout, queue, usage);
    levels
}
