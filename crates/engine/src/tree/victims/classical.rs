//! Victims without fair sharing: borrowers of what the preemptor has title to, other borrowers, then its own queue.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Search, Victim};
use crate::tree::holders::{Holder, Wave};
use crate::tree::layout::Member;
use crate::tree::ledger::Usage;
use crate::{PreemptionCause, VictimPolicy};

/// Where a victim's queue stands towards the preemptor, in the order in which they are drawn on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    /// It borrows from a part of the tree whose quota covers the preemptor.
    Debtor,
    /// It borrows, as the preemptor would have to.
    Rival,
    Own,
}

#[derive(Clone, Copy)]
struct Source {
    queue: Member,
    standing: Standing,
    /// The lowest cohort that has both it and the preemptor's queue.
    shared: Member,
}

impl<'a> Search<'a, '_> {
    pub(super) fn by_title_and_priority(&mut self) -> Vec<Victim> {
        let mut sources = self.borrowers();
        let (has_borrowers, has_debtors) =
            (!sources.is_empty(), sources.iter().any(|s| s.standing == Standing::Debtor));
        sources.push(Source { queue: self.queue(), standing: Standing::Own, shared: self.queue() });

        let only_reclaims = self.rules.while_borrowing.is_none();
        let under_quota = self.contested.iter().all(|&slot| self.ledger.spare(self.layout, self.queue(), slot) > 0);
        // Staying within its quota lets a preemptor take more rivals; borrowing lets it make do with fewer victims.
        let attempts: &[bool] = if !has_borrowers || (only_reclaims && !under_quota) {
            &[true]
        } else if only_reclaims && !has_debtors {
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
        let (mut unmet, mut standing) = (self.wanted.clone(), Standing::Rival);
        for (branch, shared) in layout.path(self.queue()).zip(layout.path(self.queue()).skip(1)) {
            let covered = |(slot, _)| unmet.get(slot) <= self.ledger.spare(layout, branch, slot);
            if self.wanted.iter().all(covered) {
                standing = Standing::Debtor;
            }
            let passed_up =
                |(slot, amount): (_, i128)| (slot, (amount - self.ledger.spare_kept(layout, branch, slot)).max(0));
            unmet = unmet.iter().map(passed_up).collect::<Usage>();
            for &sibling in layout.members[shared].children.iter().filter(|&&sibling| sibling != branch) {
                self.collect_borrowers(Source { queue: sibling, standing, shared }, &mut sources);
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
        let candidates = || self.candidates(member, self.rules.reclaim, Wave::ALL);
        if self.layout.queues.get(member).is_some_and(|queue| queue.spec.active) && candidates().peek().is_some() {
            sources.push(source);
        }
    }

    fn attempt(&mut self, sources: &[Source], may_borrow: bool) -> Vec<Victim> {
        let mut taken = Vec::new();
        self.waves().any(|wave| self.draw(wave, sources, may_borrow, &mut taken));
        self.conclude(taken, may_borrow)
    }

    /// Takes victims of one wave, and says whether that made room.
    fn draw(&mut self, wave: Wave<'a>, sources: &[Source], may_borrow: bool, taken: &mut Vec<Victim>) -> bool {
        let rules = self.rules;
        let streams = sources.iter().map(|source| {
            let victims = if source.standing == Standing::Own { rules.within_queue } else { rules.reclaim };
            self.candidates(source.queue, victims, wave)
        });
        let mut streams: Vec<_> = streams.collect();
        let turn =
            |index: usize, next: &Holder| Reverse((next.rank.running, sources[index].standing, next.rank, index));
        let mut turns: BinaryHeap<_> =
            streams.iter().enumerate().filter_map(|(index, stream)| Some(turn(index, stream.peek()?))).collect();
        while let Some(Reverse((.., index))) = turns.pop() {
            let source = sources[index];
            let mut branch = self.layout.path(source.queue).take_while(|&member| member != source.shared);
            if !branch.all(|member| self.borrows(member)) {
                continue;
            }
            let Some(holder) = streams[index].next() else { continue };
            let cause = self.cause(holder, source.standing, may_borrow);
            // Without scores, running candidates only grow more urgent, so if this one is out of reach, the rest are.
            if cause.is_some() || !holder.rank.running || self.holders[source.queue].scores.are_in_use() {
                turns.extend(streams[index].peek().map(|next| turn(index, next)));
            }
            if let Some(cause) = cause {
                self.take(holder);
                taken.push(Victim { holder: holder.clone(), cause });
                if self.fits(may_borrow) {
                    return true;
                }
            }
        }
        false
    }

    /// On what grounds the holder may be taken, if any.
    fn cause(&self, holder: &Holder, standing: Standing, may_borrow: bool) -> Option<PreemptionCause> {
        let priority = holder.rank.priority;
        let outranked = self.rules.while_borrowing.is_some_and(|rule| {
            priority < self.preemptor.place.priority.0 && rule.max_victim_priority.is_none_or(|most| priority <= most)
        });
        match standing {
            Standing::Own => Some(PreemptionCause::Priority),
            Standing::Debtor => Some(PreemptionCause::Reclaim),
            Standing::Rival if outranked => Some(PreemptionCause::ReclaimWhileBorrowing),
            Standing::Rival => (!may_borrow).then_some(PreemptionCause::Reclaim),
        }
    }
}
