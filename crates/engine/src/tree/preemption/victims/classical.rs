//! Victims without fair sharing: first borrowers of quota that the preemptor may reclaim, then other borrowers, then
//! Workloads of the preemptor's own queue.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use super::{Victim, VictimSearch};
use crate::tree::quota::admitted::{Candidates, Subset, VictimRank};
use crate::tree::quota::borrowers::Borrower;
use crate::tree::quota::layout::Member;
use crate::tree::quota::ledger::Usage;
use crate::{PreemptionCause, VictimPolicy};

/// How a victim's queue relates to the preemptor, in the order in which victims are taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Relation {
    /// The queue borrows from a part of the tree whose quota covers the preemptor.
    Reclaimable,
    /// The queue borrows, as the preemptor would have to.
    OtherBorrower,
    SameQueue,
}

/// The queues of one cohort that borrow, sorted by their first Workloads.
#[derive(Clone, Copy)]
struct Siblings<'a> {
    queues: &'a [Borrower],
    relation: Relation,
    /// The lowest cohort that contains both these queues and the preemptor's queue.
    shared: Member,
}

type AllSiblings<'a> = SmallVec<[Siblings<'a>; 2]>;

/// The candidates of one queue.
struct Stream<'a> {
    queue: Member,
    shared: Member,
    candidates: Candidates<'a>,
}

/// The order in which the candidates of different queues are taken.
type Turn = (bool, Relation, VictimRank);

fn turn(rank: VictimRank, relation: Relation) -> Turn {
    (rank.running, relation, rank)
}

/// Merges the candidates of several queues.
#[derive(Default)]
struct Merge<'a> {
    streams: SmallVec<[Stream<'a>; 3]>,
    /// The next candidate of each stream, with the index of the stream.
    turns: BinaryHeap<Reverse<(Turn, usize)>>,
}

impl<'a> Merge<'a> {
    fn add(&mut self, stream: Stream<'a>, relation: Relation) {
        if let Some(first) = stream.candidates.peek() {
            self.turns.push(Reverse((turn(first.rank, relation), self.streams.len())));
            self.streams.push(stream);
        }
    }
}

impl<'a> VictimSearch<'a, '_> {
    pub(crate) fn by_classical_rules(&mut self) -> Vec<Victim> {
        let all_siblings = self.borrowing_queues();
        let has_candidate = |least: Relation| {
            all_siblings.iter().any(|siblings| siblings.relation <= least && self.has_candidate(siblings))
        };
        let only_reclaims = self.pool.rules.while_borrowing.is_none();
        let under_quota = self.contested.iter().all(|&slot| self.ledger.spare(self.layout, self.queue(), slot) > 0);
        let must_borrow = (only_reclaims && !under_quota) || self.exceeds_quota_with_any_victims();
        // A preemptor that stays within its quota may take more victims from other borrowers. If it borrows, it needs
        // fewer victims.
        let attempts: &[bool] = if must_borrow || !has_candidate(Relation::OtherBorrower) {
            &[true]
        } else if only_reclaims && !has_candidate(Relation::Reclaimable) {
            &[false, true]
        } else {
            &[true, false]
        };
        let mut outcomes = attempts.iter().map(|&may_borrow| self.attempt(&all_siblings, may_borrow));
        outcomes.find(|victims| !victims.is_empty()).unwrap_or_default()
    }

    /// Saves an attempt that would take a victim from every borrower and then fail. The search for room on nodes needs
    /// that attempt, to learn which victims the policy allows.
    fn exceeds_quota_with_any_victims(&self) -> bool {
        let freed = self.pool.own_queue_usage(self.preemptor);
        let exceeds = |(slot, amount)| amount > self.ledger.spare(self.layout, self.queue(), slot) + freed.get(slot);
        self.layout.takes_shortcuts() && self.preferred.is_empty() && self.wanted.iter().any(exceeds)
    }

    /// The queues that may borrow a contested slot, in cohorts that do.
    fn borrowing_queues(&self) -> AllSiblings<'a> {
        let (layout, mut all) = (self.layout, AllSiblings::new());
        if self.pool.rules.reclaim == VictimPolicy::Never {
            return all;
        }
        let (mut unmet, mut relation) = (self.wanted.clone(), Relation::OtherBorrower);
        for (branch, shared) in layout.path(self.queue()).zip(layout.path(self.queue()).skip(1)) {
            let covered = |(slot, _)| unmet.get(slot) <= self.ledger.spare(layout, branch, slot);
            if self.wanted.iter().all(covered) {
                relation = Relation::Reclaimable;
            }
            self.collect_siblings(shared, branch, Siblings { queues: &[], relation, shared }, &mut all);
            if shared != layout.root {
                let passed_up =
                    |(slot, amount): (_, i128)| (slot, (amount - self.ledger.spare_kept(layout, branch, slot)).max(0));
                unmet = unmet.iter().map(passed_up).collect::<Usage>();
            }
        }
        all
    }

    fn collect_siblings(&self, cohort: Member, own_branch: Member, like: Siblings<'a>, all: &mut AllSiblings<'a>) {
        let listed = self.pool.borrowers.of(self.layout, cohort);
        let (cohorts, queues) = listed.split_at(listed.iter().take_while(|member| member.first.is_none()).count());
        all.extend((!queues.is_empty()).then_some(Siblings { queues, ..like }));
        for Reverse(child) in cohorts.iter().map(|child| child.member) {
            if child != own_branch && self.borrows(child) {
                self.collect_siblings(child, own_branch, like, all);
            }
        }
    }

    fn has_candidate(&self, siblings: &Siblings) -> bool {
        let mut queues = siblings.queues.iter().take_while(|queue| !self.is_out_of_reach(queue, |_| true));
        queues.any(|queue| self.borrower_candidates(queue, Subset::ALL).is_some_and(|all| all.peek().is_some()))
    }

    /// Whether neither this queue nor any later one has a candidate whose priority `allows` accepts.
    fn is_out_of_reach(&self, queue: &Borrower, allows: impl Fn(i64) -> bool) -> bool {
        let yields = |priority| self.pool.rules.reclaim.reaches(priority, self.preemptor.key.priority.0);
        let is_too_high = |first: VictimRank| first.running && !(yields(first.priority) && allows(first.priority));
        self.layout.takes_shortcuts() && queue.first.is_some_and(is_too_high)
    }

    /// None for the preemptor's own queue, and for a queue that borrows no contested slot.
    fn borrower_candidates(&self, borrower: &Borrower, subset: Subset<'a>) -> Option<Candidates<'a>> {
        let Reverse(queue) = borrower.member;
        (queue != self.queue() && self.borrows(queue)).then(|| self.candidates(queue, self.pool.rules.reclaim, subset))
    }

    fn attempt(&mut self, all_siblings: &[Siblings<'a>], may_borrow: bool) -> Vec<Victim> {
        let mut taken = Vec::new();
        self.subsets().any(|subset| self.draw(subset, all_siblings.into(), may_borrow, &mut taken));
        self.conclude(taken, may_borrow)
    }

    /// Takes victims from one subset. Returns whether that made room.
    fn draw(
        &mut self,
        subset: Subset<'a>,
        mut unread: AllSiblings<'a>,
        may_borrow: bool,
        taken: &mut Vec<Victim>,
    ) -> bool {
        let (mut merge, queue) = (Merge::default(), self.queue());
        let candidates = self.candidates(queue, self.pool.rules.within_queue, subset);
        merge.add(Stream { queue, shared: queue, candidates }, Relation::SameQueue);
        loop {
            unread.iter_mut().for_each(|siblings| self.read_due_queues(siblings, (subset, may_borrow), &mut merge));
            let Some(Reverse(((_, relation, _), index))) = merge.turns.pop() else { return false };
            let stream = &mut merge.streams[index];
            let mut branch = self.layout.path(stream.queue).take_while(|&member| member != stream.shared);
            if !branch.all(|member| self.borrows(member)) {
                continue;
            }
            let Some(admitted) = stream.candidates.next() else { continue };
            let cause = self.cause(admitted.rank.priority, relation, may_borrow);
            // Without scores, running candidates come by rising priority. If this candidate may not be taken, no later
            // one may.
            if cause.is_some() || !admitted.rank.running || self.pool.admitted_in[stream.queue].scores.are_in_use() {
                merge.turns.extend(stream.candidates.peek().map(|next| Reverse((turn(next.rank, relation), index))));
            }
            if let Some(cause) = cause {
                self.take(admitted);
                taken.push(Victim { admitted: admitted.clone(), cause });
                if self.fits(may_borrow) {
                    return true;
                }
            }
        }
    }

    /// Moves the queues into the merge whose first candidate could be the next victim.
    fn read_due_queues(
        &self,
        siblings: &mut Siblings<'a>,
        (subset, may_borrow): (Subset<'a>, bool),
        merge: &mut Merge<'a>,
    ) {
        let Siblings { relation, shared, .. } = *siblings;
        while let Some((borrower @ Borrower { first: Some(first), .. }, rest)) = siblings.queues.split_first() {
            let is_later = merge.turns.peek().is_some_and(|Reverse((next, _))| *next < turn(*first, relation));
            if is_later && self.layout.takes_shortcuts() {
                return;
            }
            if self.is_out_of_reach(borrower, |priority| self.cause(priority, relation, may_borrow).is_some()) {
                return siblings.queues = &[];
            }
            if let Some(candidates) = self.borrower_candidates(borrower, subset) {
                merge.add(Stream { queue: borrower.member.0, shared, candidates }, relation);
            }
            siblings.queues = rest;
        }
    }

    /// The cause for which a Workload of this priority may be preempted, if any.
    fn cause(&self, priority: i64, relation: Relation, may_borrow: bool) -> Option<PreemptionCause> {
        let outranked = self.pool.rules.while_borrowing.is_some_and(|rule| {
            priority < self.preemptor.key.priority.0 && rule.max_victim_priority.is_none_or(|most| priority <= most)
        });
        match relation {
            Relation::SameQueue => Some(PreemptionCause::Priority),
            Relation::Reclaimable => Some(PreemptionCause::Reclaim),
            Relation::OtherBorrower if outranked => Some(PreemptionCause::ReclaimWhileBorrowing),
            Relation::OtherBorrower => (!may_borrow).then_some(PreemptionCause::Reclaim),
        }
    }
}
