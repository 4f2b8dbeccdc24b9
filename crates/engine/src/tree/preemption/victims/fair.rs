//! Victims under fair sharing: from the queue with the highest share, as long as that evens the shares out.
//!
//! A *sweep* goes down the tree again and again, to the member with the highest share at each level, and tries that
//! queue's next candidate. Members are read from the lists of borrowers only when they could have the highest share.

use std::cmp::Reverse;
use std::sync::Arc;

use super::{Victim, VictimSearch};
use crate::tree::quota::admitted::{Admitted, Candidates, Subset, VictimRank};
use crate::tree::quota::borrowers::Borrower;
use crate::tree::quota::layout::Member;
use crate::tree::quota::share::Share;
use crate::{FairStrategy, PreemptionCause};

#[derive(Clone, Copy, PartialEq)]
enum Sweep {
    /// The preemptor stays within its quota, and takes any borrower's Workloads.
    Reclaim,
    FirstStrategy,
    /// Takes one more victim from each queue whose share is still above the preemptor's.
    SecondStrategy,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    /// The member has no candidate left in this sweep.
    Exhausted,
    Tried,
    MadeRoom,
}

/// A member that the search has looked at.
struct Visited<'a> {
    member: Member,
    share: Share,
    /// Whether it is the preemptor's queue or a cohort above that queue.
    is_own: bool,
    offer: Offer<'a>,
}

enum Offer<'a> {
    Queue {
        candidates: Candidates<'a>,
        /// None if the queue has no more to give in this sweep.
        next: Option<&'a Arc<Admitted>>,
        /// The first candidate that the first strategy has refused.
        passed_over: Option<&'a Arc<Admitted>>,
    },
    Cohort {
        /// The preemptor's side is the first, if it is in this cohort.
        children: Vec<Visited<'a>>,
        listed: &'a [Borrower],
        /// The end of `listed` that this sweep has not read.
        unread: &'a [Borrower],
        is_exhausted: bool,
    },
}

/// The lowest goes first: the highest share, then a cohort before a queue, and among queues the better victim.
type Turn = (Reverse<Share>, Option<(bool, bool, VictimRank)>, Reverse<Member>);

/// The two children of the lowest shared cohort that lead to the preemptor's queue and to a victim's queue.
#[derive(Clone, Copy)]
struct Sides {
    preemptor_share: Share,
    other: Member,
    /// False if past borrowing ranks the two sides, and does not clearly favour the preemptor's.
    may_even_out: bool,
}

impl Visited<'_> {
    /// None if the member has nothing to give.
    fn turn(&self) -> Option<Turn> {
        let victim = match &self.offer {
            Offer::Queue { next, .. } => Some((*next)?.rank),
            Offer::Cohort { is_exhausted: false, .. } => None,
            Offer::Cohort { is_exhausted: true, .. } => return None,
        };
        let victim = victim.map(|rank| (rank.running, self.is_own, rank));
        (self.share.borrows() || self.is_own).then_some((Reverse(self.share), victim, Reverse(self.member)))
    }

    /// Restarts each queue at its first refused candidate, or at its next candidate if none was refused.
    fn begin_second_sweep(&mut self) {
        match &mut self.offer {
            Offer::Queue { next, passed_over, .. } => *next = passed_over.or(*next).filter(|_| !self.is_own),
            Offer::Cohort { children, listed, unread, is_exhausted } => {
                (*unread, *is_exhausted) = (listed, false);
                children.iter_mut().for_each(Self::begin_second_sweep);
            }
        }
    }
}

impl<'a> VictimSearch<'a, '_> {
    pub(crate) fn by_shares(&mut self) -> Vec<Victim> {
        // Shares are compared as they would be with the preemptor admitted.
        self.ledger.add(self.layout, self.queue(), self.wanted);
        let mut taken = Vec::new();
        self.subsets().any(|subset| self.sweep_subset(subset, &mut taken));
        self.ledger.remove(self.layout, self.queue(), self.wanted);
        self.conclude(taken, true)
    }

    /// Takes victims from one subset. Returns whether that made room.
    fn sweep_subset(&mut self, subset: Subset<'a>, taken: &mut Vec<Victim>) -> bool {
        let policy = &self.layout.policy;
        let reclaims = policy.reclaim_within_nominal && !self.borrows(self.queue());
        let mut root = self.visit_own_path(subset);
        if self.sweep(&mut root, (if reclaims { Sweep::Reclaim } else { Sweep::FirstStrategy }, subset), taken) {
            return true;
        }
        root.begin_second_sweep();
        policy.fair_sharing.len() > 1 && self.sweep(&mut root, (Sweep::SecondStrategy, subset), taken)
    }

    fn sweep(&mut self, root: &mut Visited<'a>, sweep: (Sweep, Subset<'a>), taken: &mut Vec<Victim>) -> bool {
        loop {
            match self.step(root, None, sweep, taken) {
                Step::Tried => {}
                last => return last == Step::MadeRoom,
            }
        }
    }

    /// The root, with the preemptor's side of each cohort visited.
    fn visit_own_path(&self, subset: Subset<'a>) -> Visited<'a> {
        let candidates = self.candidates(self.queue(), self.pool.rules.within_queue, subset);
        let mut below =
            self.visited(self.queue(), true, Offer::Queue { next: candidates.peek(), candidates, passed_over: None });
        for cohort in self.layout.path(self.queue()).skip(1) {
            let mut children = Vec::with_capacity(4);
            children.push(below);
            below = self.visited(cohort, true, self.cohort_offer(cohort, children));
        }
        below
    }

    fn visited(&self, member: Member, is_own: bool, offer: Offer<'a>) -> Visited<'a> {
        Visited { member, share: self.share(member), is_own, offer }
    }

    fn cohort_offer(&self, cohort: Member, children: Vec<Visited<'a>>) -> Offer<'a> {
        let listed = if self.pool.reclaims() { self.pool.borrowers.of(self.layout, cohort) } else { &[] };
        Offer::Cohort { children, listed, unread: listed, is_exhausted: false }
    }

    /// None for a queue that has no candidate.
    fn visit_other(&self, member: Member, subset: Subset<'a>) -> Option<Visited<'a>> {
        if !self.layout.is_queue(member) {
            return Some(self.visited(member, false, self.cohort_offer(member, Vec::new())));
        }
        let candidates = self.candidates(member, self.exposure(member)?, subset);
        let next = Some(candidates.peek()?);
        Some(self.visited(member, false, Offer::Queue { candidates, next, passed_over: None }))
    }

    /// Tries one candidate within the member. `sides` is None on the path to the preemptor's queue.
    fn step(
        &mut self,
        visited: &mut Visited<'a>,
        sides: Option<Sides>,
        (sweep, subset): (Sweep, Subset<'a>),
        taken: &mut Vec<Victim>,
    ) -> Step {
        let taken_before = taken.len();
        let step = match &mut visited.offer {
            Offer::Queue { next: None, .. } => Step::Exhausted,
            Offer::Queue { candidates, next, passed_over } => {
                let victim = match (sides, sweep) {
                    (None, _) => candidates.next().zip(Some(PreemptionCause::Priority)),
                    (Some(_), Sweep::Reclaim) => candidates.next().zip(Some(PreemptionCause::Reclaim)),
                    (Some(Sides { may_even_out: false, .. }), _) => None,
                    (Some(sides), Sweep::FirstStrategy) => {
                        self.first_fair(sides, candidates, passed_over).zip(Some(PreemptionCause::FairShare))
                    }
                    (Some(sides), Sweep::SecondStrategy) => next
                        .filter(|_| sides.preemptor_share < self.share(sides.other))
                        .zip(Some(PreemptionCause::FairShare)),
                };
                *next = candidates.peek().filter(|_| victim.is_some() && sweep != Sweep::SecondStrategy);
                victim.map_or(Step::Tried, |(admitted, cause)| self.take_for_room(admitted, cause, taken))
            }
            Offer::Cohort { children, unread, is_exhausted, .. } => {
                let step = self.step_in_cohort((children, unread), sides, (sweep, subset), taken);
                *is_exhausted = step == Step::Exhausted;
                step
            }
        };
        if step == Step::Tried && taken.len() > taken_before {
            visited.share = self.share(visited.member);
        }
        step
    }

    fn step_in_cohort(
        &mut self,
        (children, unread): (&mut Vec<Visited<'a>>, &mut &'a [Borrower]),
        sides: Option<Sides>,
        (sweep, subset): (Sweep, Subset<'a>),
        taken: &mut Vec<Victim>,
    ) -> Step {
        // A member whose share is below the preemptor's side gives no victim. Once that side has no candidate left, its
        // share cannot fall any more.
        let is_too_low = |children: &[Visited], share: Share| {
            let own = children.first().filter(|own| own.is_own && own.turn().is_none());
            own.is_some_and(|own| match sweep {
                Sweep::Reclaim => false,
                Sweep::FirstStrategy => share < own.share,
                Sweep::SecondStrategy => share <= own.share,
            })
        };
        let takes_shortcuts = self.layout.takes_shortcuts();
        loop {
            let turns = children.iter().enumerate().filter_map(|(index, child)| Some((child.turn()?, index)));
            let mut best = turns.min();
            while let Some((borrower @ Borrower { share, first, member, .. }, rest)) = unread.split_first() {
                let earliest = (*share, first.map(|rank| (rank.running, false, rank)), *member);
                if takes_shortcuts && (best.is_some_and(|(turn, _)| turn < earliest) || is_too_low(children, share.0)) {
                    break;
                }
                *unread = rest;
                let is_needless =
                    takes_shortcuts && sweep == Sweep::FirstStrategy && self.must_refuse(borrower, children.first());
                let is_new = || children.iter().all(|child| child.member != member.0);
                if !is_needless
                    && is_new()
                    && let Some(child) = self.visit_other(member.0, subset)
                {
                    best = best.into_iter().chain(child.turn().zip(Some(children.len()))).min();
                    children.push(child);
                }
            }
            let Some(((Reverse(share), ..), index)) = best else { return Step::Exhausted };
            if takes_shortcuts && is_too_low(children, share) {
                return Step::Exhausted;
            }
            let other = children[index].member;
            let may_even_out = self.pool.borrowers.scores.allow_fair_preemption(children[0].member, other);
            let here = Sides { preemptor_share: children[0].share, other, may_even_out };
            let sides = sides.or((!children[index].is_own).then_some(here));
            match self.step(&mut children[index], sides, (sweep, subset), taken) {
                Step::Exhausted => {}
                step => return step,
            }
        }
    }

    /// Whether the first strategy will refuse all candidates of a sibling of the preemptor's side.
    fn must_refuse(&self, sibling: &Borrower, own: Option<&Visited>) -> bool {
        let by_final_share = self.layout.policy.fair_sharing.first() == Some(&FairStrategy::AtMostFinalShare);
        let Some(own) = own.filter(|own| by_final_share && own.is_own && sibling.final_share < own.share) else {
            return false;
        };
        // The preemptor's side may lose a Workload first, and then have a lower share.
        own.turn().is_none_or(|(_, own_victim, _)| {
            let (share, goes_first_on_tie) =
                (self.share(sibling.member.0), own_victim.is_some_and(|(running, ..)| running));
            share > own.share || (share == own.share && goes_first_on_tie)
        })
    }

    /// The queue's first candidate that the first strategy permits. The first that it refuses goes into `passed_over`.
    fn first_fair(
        &mut self,
        Sides { preemptor_share, other, .. }: Sides,
        candidates: &mut Candidates<'a>,
        passed_over: &mut Option<&'a Arc<Admitted>>,
    ) -> Option<&'a Arc<Admitted>> {
        let before = self.share(other);
        let by_final_share = self.layout.policy.fair_sharing.first() == Some(&FairStrategy::AtMostFinalShare);
        for admitted in candidates {
            let permitted = if by_final_share {
                preemptor_share <= self.share_without(other, admitted)
            } else {
                preemptor_share < before
            };
            if permitted {
                return Some(admitted);
            }
            passed_over.get_or_insert(admitted);
            if !by_final_share || preemptor_share > before {
                break;
            }
        }
        None
    }

    fn take_for_room(&mut self, admitted: &Arc<Admitted>, cause: PreemptionCause, taken: &mut Vec<Victim>) -> Step {
        self.take(admitted);
        taken.push(Victim { admitted: admitted.clone(), cause });
        self.ledger.remove(self.layout, self.queue(), self.wanted);
        let fits = self.fits(true);
        self.ledger.add(self.layout, self.queue(), self.wanted);
        if fits { Step::MadeRoom } else { Step::Tried }
    }

    fn share_without(&mut self, member: Member, admitted: &Admitted) -> Share {
        if member == admitted.queue {
            return Share::without(self.layout, self.ledger, member, &admitted.usage);
        }
        self.ledger.remove(self.layout, admitted.queue, &admitted.usage);
        let share = self.share(member);
        self.ledger.add(self.layout, admitted.queue, &admitted.usage);
        share
    }

    fn share(&self, member: Member) -> Share {
        Share::of(self.layout, self.ledger, member)
    }
}
