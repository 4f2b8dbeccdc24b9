//! For each cohort, its members that borrow, in the order in which they lose Workloads to preemption.
//!
//! A search for victims reads these lists from the front, and stops as soon as it has enough victims or no later member
//! can give any. So it does not visit every queue.
//!
//! The lists count nominated preemptors as admitted. No ledger that a search works on has more usage than that. So in
//! every search, a member's share is at most the listed share, and none of its candidates comes before the listed rank.

use std::cmp::Reverse;

use super::admitted::{AdmittedSet, VictimRank};
use super::layout::{Layout, Member};
use super::ledger::Ledger;
use super::past_borrowing::BorrowingScores;
use super::share::Share;

/// For a queue with more admitted Workloads than this, [`Borrower::final_share`] is simply its share.
const MAX_COMPARED: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Borrower {
    /// The same for all members without fair sharing.
    pub(crate) share: Reverse<Share>,
    /// The rank of a queue's first admitted Workload. None for a cohort.
    pub(crate) first: Option<VictimRank>,
    pub(crate) member: Reverse<Member>,
    /// An upper bound on its share after it has lost any one Workload.
    pub(crate) final_share: Share,
}

#[derive(Clone, Copy)]
pub(crate) struct ShareToBeat {
    pub(crate) weighted: f64,
    /// If not, the preemptor's share must be lower.
    pub(crate) may_equal: bool,
}

#[derive(Clone)]
pub(crate) struct Borrowers {
    /// Sorted. The first list is that of the first cohort.
    by_cohort: Vec<Vec<Borrower>>,
    /// For each cohort, how many of its borrowers may keep their share when they lose a Workload.
    steady: Vec<usize>,
    /// By member.
    listed: Vec<Option<Borrower>>,
    pub(crate) scores: BorrowingScores,
}

impl Borrowers {
    pub(crate) fn new(layout: &Layout) -> Self {
        let cohorts = layout.members.len() - layout.queues.len();
        Self {
            by_cohort: vec![Vec::new(); cohorts],
            steady: vec![0; cohorts],
            listed: vec![None; layout.members.len()],
            scores: BorrowingScores::default(),
        }
    }

    pub(crate) fn of(&self, layout: &Layout, cohort: Member) -> &[Borrower] {
        &self.by_cohort[cohort - layout.queues.len()]
    }

    /// The highest share at which this member can preempt in another member of its cohort.
    pub(crate) fn share_to_beat(&self, layout: &Layout, member: Member) -> ShareToBeat {
        let Some(cohort) = layout.parent(member) else { return ShareToBeat { weighted: 0.0, may_equal: false } };
        let highest = self.of(layout, cohort).iter().find(|other| other.member.0 != member);
        let weighted = highest.map_or(0.0, |sibling| sibling.share.0.weighted());
        ShareToBeat { weighted, may_equal: self.steady[cohort - layout.queues.len()] > 0 }
    }

    /// Call it after each change of the queue's admitted Workloads or nominations. `claimed` has the usage of both.
    pub(crate) fn update(&mut self, layout: &Layout, claimed: &Ledger, queue: Member, admitted: &AdmittedSet) {
        if !layout.has_reclaiming_queue {
            return;
        }
        for (member, cohort) in layout.path(queue).zip(layout.path(queue).skip(1)) {
            let first = if member == queue { admitted.first_rank() } else { None };
            let can_lose = member != queue || (first.is_some() && layout.queues[queue].spec.active);
            let borrows = (0..layout.slot_count()).any(|slot| claimed.spare(layout, member, slot) < 0);
            let new = (can_lose && borrows).then(|| {
                let share = if layout.is_fair() { Share::of(layout, claimed, member) } else { Share::ZERO };
                let is_compared = layout.is_fair() && member == queue && admitted.len() <= MAX_COMPARED;
                let final_share = if is_compared { highest_final_share(layout, claimed, admitted) } else { share };
                Borrower { share: Reverse(share), first, member: Reverse(member), final_share }
            });
            let index = cohort - layout.queues.len();
            let (list, steady) = (&mut self.by_cohort[index], &mut self.steady[index]);
            if let Some(old) = std::mem::replace(&mut self.listed[member], new)
                && let Ok(index) = list.binary_search(&old)
            {
                list.remove(index);
                *steady -= usize::from(old.final_share == old.share.0);
            }
            if let Some(new) = new {
                list.insert(list.partition_point(|other| *other < new), new);
                *steady += usize::from(new.final_share == new.share.0);
            }
        }
    }
}

fn highest_final_share(layout: &Layout, claimed: &Ledger, admitted: &AdmittedSet) -> Share {
    let final_shares = admitted.iter().map(|admitted| Share::without(layout, claimed, admitted.queue, &admitted.usage));
    final_shares.max().unwrap_or(Share::ZERO)
}
