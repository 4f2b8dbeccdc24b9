//! The scores by which a cohort ranks its members: what each has lately borrowed, divided by its weight.

use std::sync::Arc;

use super::layout::{Layout, Member};
use crate::Time;
use crate::borrowing_history::BorrowingHistory;
use crate::usage_history::weighted;

/// Under fair sharing, a member takes quota from a sibling only if the sibling's score is more than this many times its
/// own. Freed quota goes to the lower score, so two members with similar scores would otherwise preempt each other each
/// time that their scores cross.
const MIN_RATIO_TO_PREEMPT: f64 = 1.15;

/// By member. A member has no score if its cohort does not rank. Empty if no cohort of the tree ranks.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct BorrowingScores(Arc<[Option<f64>]>);

impl BorrowingScores {
    pub(crate) fn new(layout: &Layout, history: &BorrowingHistory, now: Time) -> Self {
        let mut scores = vec![None; layout.members.len()];
        for (member, _) in layout.ranked_borrowers() {
            let average = history.average(&layout.borrower(member), now).unwrap_or(0.0);
            scores[member] = Some(weighted(average, layout.members[member].weight));
        }
        Self(scores.into())
    }

    fn of(&self, member: Member) -> Option<f64> {
        self.0.get(member).copied().flatten()
    }

    /// The lowest goes first. None if the member's cohort does not rank.
    pub(crate) fn turn(&self, member: Member) -> Option<u64> {
        // Floats that are not negative sort as their bits do.
        self.of(member).map(f64::to_bits)
    }

    /// Whether a member may preempt a sibling's Workloads to even out their shares.
    pub(crate) fn allow_fair_preemption(&self, preemptor: Member, sibling: Member) -> bool {
        self.of(preemptor).zip(self.of(sibling)).is_none_or(|(own, other)| own * MIN_RATIO_TO_PREEMPT < other)
    }
}
