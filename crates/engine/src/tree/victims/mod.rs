//! Choosing whom to preempt.

mod classical;
mod clearing;
mod fair;

use std::sync::Arc;

use super::demand::Demand;
use super::holders::{Candidates, Holder, Holders, PendingVictims, Wave};
use super::layout::{Layout, Member, Slot};
use super::ledger::{Ledger, Usage};
use crate::node_cache::Probe;
use crate::{Preemption, PreemptionCause, VictimPolicy, WorkloadId};

#[derive(Clone)]
pub(super) struct Victim {
    pub(super) holder: Arc<Holder>,
    pub(super) cause: PreemptionCause,
}

/// A search for victims. It tries them out on the ledger, and leaves it as it was.
pub(super) struct Search<'a, 'nodes> {
    pub(super) layout: &'a Layout,
    pub(super) holders: &'a [Holders],
    /// Holders that the ledger leaves out, and that cannot be taken again.
    pub(super) pending_victims: Option<&'a PendingVictims>,
    pub(super) rules: Preemption,
    pub(super) ledger: &'a mut Ledger,
    pub(super) preemptor: &'a Demand,
    pub(super) wanted: &'a Usage,
    /// The slots that are too full for it.
    pub(super) contested: &'a [Slot],
    /// The nodes, if they are too full for it as well.
    pub(super) room: Option<&'a mut Probe<'nodes>>,
    /// Those who are drawn on before the others, by id.
    pub(super) first: &'a [WorkloadId],
    /// Those of them whom the rules have let it take.
    pub(super) tried: Vec<WorkloadId>,
}

impl<'a> Search<'a, '_> {
    /// Empty if no permitted victims make enough room.
    pub(super) fn run(mut self) -> Vec<Victim> {
        if self.room.is_some() { self.by_clearing() } else { self.by_rules() }
    }

    fn by_rules(&mut self) -> Vec<Victim> {
        if self.layout.is_fair() { self.by_shares() } else { self.by_title_and_priority() }
    }

    fn waves(&self) -> impl Iterator<Item = Wave<'a>> + use<'a> {
        let first = self.first;
        (!first.is_empty()).then_some(Wave::Among(first)).into_iter().chain([Wave::Besides(first)])
    }

    fn candidates(&self, queue: Member, victims: VictimPolicy, wave: Wave<'a>) -> Candidates<'a> {
        self.holders[queue].candidates_in(wave, self.pending_victims, self.preemptor.place, victims, self.contested)
    }

    fn queue(&self) -> Member {
        self.preemptor.queue
    }

    fn borrows(&self, member: Member) -> bool {
        self.ledger.borrows_any(self.layout, member, self.contested)
    }

    /// Who of a queue may be taken. None for another queue that is inactive or does not borrow.
    fn exposure(&self, queue: Member) -> Option<VictimPolicy> {
        if queue == self.queue() {
            return Some(self.rules.within_queue);
        }
        (self.layout.queues[queue].spec.active && self.borrows(queue)).then_some(self.rules.reclaim)
    }

    fn fits(&mut self, may_borrow: bool) -> bool {
        let within_quota = |(slot, amount)| amount <= self.ledger.spare(self.layout, self.queue(), slot);
        (may_borrow || self.wanted.iter().all(within_quota))
            && self.ledger.fits(self.layout, self.queue(), self.wanted)
            && self.room.as_mut().is_none_or(|room| room.fits())
    }

    fn take(&mut self, holder: &Holder) {
        self.ledger.remove(self.layout, holder.queue, &holder.usage);
        self.room.iter_mut().for_each(|room| room.set_gone(holder.id(), true));
    }

    fn put_back(&mut self, holder: &Holder) {
        self.ledger.add(self.layout, holder.queue, &holder.usage);
        self.room.iter_mut().for_each(|room| room.set_gone(holder.id(), false));
    }

    /// Ends an attempt. If it made room, spares those who are not needed after all, the last taken first.
    fn conclude(&mut self, taken: Vec<Victim>, may_borrow: bool) -> Vec<Victim> {
        let mut needed = Vec::new();
        self.tried
            .extend(taken.iter().map(|victim| victim.holder.id()).filter(|id| self.first.binary_search(id).is_ok()));
        let made_room = self.fits(may_borrow);
        for victim in taken.into_iter().rev() {
            self.put_back(&victim.holder);
            if made_room && !self.fits(may_borrow) {
                self.take(&victim.holder);
                needed.push(victim);
            }
        }
        needed.iter().for_each(|victim| self.put_back(&victim.holder));
        needed.reverse();
        needed
    }
}
