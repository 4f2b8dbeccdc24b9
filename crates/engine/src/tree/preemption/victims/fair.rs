//! Victims under fair sharing: from the queue with the highest share, as long as that evens the shares out.

use std::sync::Arc;

use super::{Victim, VictimSearch};
use crate::tree::quota::admitted::{Admitted, Candidates, Subset};
use crate::tree::quota::layout::Member;
use crate::tree::quota::share::Share;
use crate::{FairStrategy, PreemptionCause, VictimPolicy};

/// The candidates that are left in one sweep over the tree.
struct Sweep<'a> {
    /// For each queue, the candidate that is next.
    next: Vec<Option<&'a Arc<Admitted>>>,
    /// For each member, the children that may still have candidates to give.
    open: Vec<Vec<Member>>,
    shares: Vec<Option<Share>>,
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
        let layout = self.layout;
        let streams = (0..layout.queues.len()).map(|queue| {
            let victims = self.exposure(queue).filter(|&victims| victims != VictimPolicy::Never)?;
            Some(self.candidates(queue, victims, subset))
        });
        let mut streams: Vec<_> = streams.collect();
        let mut passed_over = vec![None; streams.len()];
        self.first_sweep(&mut streams, taken, &mut passed_over)
            || (layout.policy.fair_sharing.len() > 1 && self.second_sweep(passed_over, taken))
    }

    /// Takes victims by the first strategy. Returns whether that made room.
    fn first_sweep(
        &mut self,
        streams: &mut [Option<Candidates<'a>>],
        taken: &mut Vec<Victim>,
        passed_over: &mut [Option<&'a Arc<Admitted>>],
    ) -> bool {
        let reclaims = self.layout.policy.reclaim_within_nominal && !self.borrows(self.queue());
        let mut sweep = self.sweep(streams.iter().map(|stream| stream.as_ref()?.peek()).collect());
        while let Some(queue) = self.highest_share(&mut sweep, self.layout.root) {
            let Some(stream) = &mut streams[queue] else { break };
            let victim = if queue == self.queue() {
                stream.next().map(|admitted| (admitted, PreemptionCause::Priority))
            } else if reclaims {
                stream.next().map(|admitted| (admitted, PreemptionCause::Reclaim))
            } else {
                self.first_fair(queue, stream, &mut passed_over[queue])
                    .map(|admitted| (admitted, PreemptionCause::FairShare))
            };
            sweep.next[queue] = victim.and(stream.peek());
            if victim.is_some_and(|(admitted, cause)| self.take_for_room(admitted, cause, &mut sweep, taken)) {
                return true;
            }
        }
        false
    }

    /// Takes one more victim from each queue whose share is still above the preemptor's.
    fn second_sweep(&mut self, passed_over: Vec<Option<&'a Arc<Admitted>>>, taken: &mut Vec<Victim>) -> bool {
        let mut sweep = self.sweep(passed_over);
        while let Some(queue) = self.highest_share(&mut sweep, self.layout.root) {
            let Some(admitted) = sweep.next[queue].take() else { break };
            let (preemptor_side, other) = self.branches(queue);
            if self.share(preemptor_side).compare(self.share(other)).is_lt()
                && self.take_for_room(admitted, PreemptionCause::FairShare, &mut sweep, taken)
            {
                return true;
            }
        }
        false
    }

    /// The queue's first candidate that the first strategy permits. The first that it refuses goes into `passed_over`.
    fn first_fair(
        &mut self,
        queue: Member,
        stream: &mut Candidates<'a>,
        passed_over: &mut Option<&'a Arc<Admitted>>,
    ) -> Option<&'a Arc<Admitted>> {
        let (preemptor_side, other) = self.branches(queue);
        let (preemptor_side, before) = (self.share(preemptor_side), self.share(other));
        let by_final_share = self.layout.policy.fair_sharing.first() == Some(&FairStrategy::AtMostFinalShare);
        for admitted in stream {
            let permitted = if by_final_share {
                self.take(admitted);
                let after = self.share(other);
                self.put_back(admitted);
                preemptor_side.compare(after).is_le()
            } else {
                preemptor_side.compare(before).is_lt()
            };
            if permitted {
                return Some(admitted);
            }
            passed_over.get_or_insert(admitted);
            if !by_final_share || preemptor_side.compare(before).is_gt() {
                break;
            }
        }
        None
    }

    fn take_for_room(
        &mut self,
        admitted: &Arc<Admitted>,
        cause: PreemptionCause,
        sweep: &mut Sweep,
        taken: &mut Vec<Victim>,
    ) -> bool {
        self.take(admitted);
        taken.push(Victim { admitted: admitted.clone(), cause });
        self.layout.path(admitted.queue).for_each(|member| sweep.shares[member] = None);
        self.ledger.remove(self.layout, self.queue(), self.wanted);
        let fits = self.fits(true);
        self.ledger.add(self.layout, self.queue(), self.wanted);
        fits
    }

    fn sweep(&self, next: Vec<Option<&'a Arc<Admitted>>>) -> Sweep<'a> {
        let members = &self.layout.members;
        let offers = |child: &Member| next.get(*child).is_none_or(Option::is_some);
        let open = members.iter().map(|member| member.children.iter().copied().filter(offers).collect()).collect();
        Sweep { next, open, shares: vec![None; members.len()] }
    }

    /// The queue with a candidate that is reached by going down to the highest share at each level.
    fn highest_share(&self, sweep: &mut Sweep, member: Member) -> Option<Member> {
        if self.layout.is_queue(member) {
            return sweep.next[member].map(|_| member);
        }
        loop {
            let Sweep { next, open, shares } = sweep;
            let mut share = |child: Member| *shares[child].get_or_insert_with(|| self.share(child));
            open[member].retain(|&child| {
                let is_own = || self.layout.path(self.queue()).any(|preemptor_side| preemptor_side == child);
                next.get(child).is_none_or(Option::is_some) && (share(child).borrows || is_own())
            });
            // On a tie, a cohort goes before a queue, and among queues the better victim decides.
            let victim = |child: Member| {
                let admitted = next.get(child).copied().flatten();
                admitted.map(|admitted| (admitted.rank.running, child == self.queue(), admitted.rank))
            };
            let children = open[member].iter().copied();
            let best = children.max_by(|&a, &b| share(a).compare(share(b)).then_with(|| victim(b).cmp(&victim(a))))?;
            match self.highest_share(sweep, best) {
                Some(queue) => return Some(queue),
                None => sweep.open[member].retain(|&child| child != best),
            }
        }
    }

    /// The two children of the lowest shared cohort that lead to the preemptor's queue and to `other`.
    fn branches(&self, other: Member) -> (Member, Member) {
        let layout = self.layout;
        let sibling_of =
            |preemptor_side| layout.path(other).find(|&member| layout.parent(member) == layout.parent(preemptor_side));
        layout
            .path(self.queue())
            .find_map(|preemptor_side| Some((preemptor_side, sibling_of(preemptor_side)?)))
            .unwrap_or((self.queue(), other))
    }

    fn share(&self, member: Member) -> Share {
        Share::of(self.layout, self.ledger, member)
    }
}
