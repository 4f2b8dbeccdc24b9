//! Victims without fair sharing: first borrowers of quota that the preemptor may reclaim, then other borrowers, then
//! Workloads of the preemptor's own queue.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Victim, VictimSearch};
use crate::tree::quota::admitted::{Admitted, Subset};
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

#[derive(Clone, Copy)]
struct Source {
    queue: Member,
    relation: Relation,
    /// The lowest cohort that contains both this queue and the preemptor's queue.
    shared: Member,
}

impl<'a> VictimSearch<'a, '_> {
    pub(crate) fn by_classical_rules(&mut self) -> Vec<Victim> {
        let mut sources = self.borrowers();
        let (has_borrowers, has_reclaimable) =
            (!sources.is_empty(), sources.iter().any(|s| s.relation == Relation::Reclaimable));
        sources.push(Source { queue: self.queue(), relation: Relation::SameQueue, shared: self.queue() });

        let only_reclaims = self.rules.while_borrowing.is_none();
        let under_quota = self.contested.iter().all(|&slot| self.ledger.spare(self.layout, self.queue(), slot) > 0);
        // A preemptor that stays within its quota may take more victims from other borrowers. If it borrows, it needs
        // fewer victims.
        let attempts: &[bool] = if !has_borrowers || (only_reclaims && !under_quota) {
            &[true]
        } else if only_reclaims && !has_reclaimable {
            &[false, true]
        } else {
            &[true, false]
        };
        let mut outcomes = attempts.iter().map(|&may_borrow| self.attempt(&sources, may_borrow));
        outcomes.find(|victims| !victims.is_empty()).unwrap_or_default()
    }

    /// The other queues that borrow a contested slot and have a candidate.
    fn borrowers(&self) -> Vec<Source> {
        let (layout, mut sources) = (self.layout, Vec::new());
        if self.rules.reclaim == VictimPolicy::Never {
            return sources;
        }
        let (mut unmet, mut relation) = (self.wanted.clone(), Relation::OtherBorrower);
        for (branch, shared) in layout.path(self.queue()).zip(layout.path(self.queue()).skip(1)) {
            let covered = |(slot, _)| unmet.get(slot) <= self.ledger.spare(layout, branch, slot);
            if self.wanted.iter().all(covered) {
                relation = Relation::Reclaimable;
            }
            let passed_up =
                |(slot, amount): (_, i128)| (slot, (amount - self.ledger.spare_kept(layout, branch, slot)).max(0));
            unmet = unmet.iter().map(passed_up).collect::<Usage>();
            for &sibling in layout.members[shared].children.iter().filter(|&&sibling| sibling != branch) {
                self.collect_borrowers(Source { queue: sibling, relation, shared }, &mut sources);
            }
        }
        sources
    }

    fn collect_borrowers(&self, source: Source, sources: &mut Vec<Source>) {
        let member = source.queue;
        if !self.borrows(member) {
            return;
        }
        for &queue in &self.layout.members[member].children {
            self.collect_borrowers(Source { queue, ..source }, sources);
        }
        let candidates = || self.candidates(member, self.rules.reclaim, Subset::ALL);
        if self.layout.queues.get(member).is_some_and(|queue| queue.spec.active) && candidates().peek().is_some() {
            sources.push(source);
        }
    }

    fn attempt(&mut self, sources: &[Source], may_borrow: bool) -> Vec<Victim> {
        let mut taken = Vec::new();
        self.subsets().any(|subset| self.draw(subset, sources, may_borrow, &mut taken));
        self.conclude(taken, may_borrow)
    }

    /// Takes victims from one subset. Returns whether that made room.
    fn draw(&mut self, subset: Subset<'a>, sources: &[Source], may_borrow: bool, taken: &mut Vec<Victim>) -> bool {
        let rules = self.rules;
        let streams = sources.iter().map(|source| {
            let victims = if source.relation == Relation::SameQueue { rules.within_queue } else { rules.reclaim };
            self.candidates(source.queue, victims, subset)
        });
        let mut streams: Vec<_> = streams.collect();
        let turn =
            |index: usize, next: &Admitted| Reverse((next.rank.running, sources[index].relation, next.rank, index));
        let mut turns: BinaryHeap<_> =
            streams.iter().enumerate().filter_map(|(index, stream)| Some(turn(index, stream.peek()?))).collect();
        while let Some(Reverse((.., index))) = turns.pop() {
            let source = sources[index];
            let mut branch = self.layout.path(source.queue).take_while(|&member| member != source.shared);
            if !branch.all(|member| self.borrows(member)) {
                continue;
            }
            let Some(admitted) = streams[index].next() else { continue };
            let cause = self.cause(admitted, source.relation, may_borrow);
            // Without scores, running candidates come by rising priority. If this candidate may not be taken, no later
            // one may.
            if cause.is_some() || !admitted.rank.running || self.admitted_in[source.queue].scores.are_in_use() {
                turns.extend(streams[index].peek().map(|next| turn(index, next)));
            }
            if let Some(cause) = cause {
                self.take(admitted);
                taken.push(Victim { admitted: admitted.clone(), cause });
                if self.fits(may_borrow) {
                    return true;
                }
            }
        }
        false
    }

    /// The cause for which the Workload may be preempted, if any.
    fn cause(&self, admitted: &Admitted, relation: Relation, may_borrow: bool) -> Option<PreemptionCause> {
        let priority = admitted.rank.priority;
        let outranked = self.rules.while_borrowing.is_some_and(|rule| {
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
