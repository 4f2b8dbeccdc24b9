//! Choosing whom to preempt.

mod classical;
mod fair;

use std::sync::Arc;

use super::demand::Demand;
use super::holders::{Holder, Holders};
use super::layout::{Layout, Member, Slot};
use super::ledger::{Ledger, Usage};
use crate::{Cause, Preemption, Victims};

#[derive(Clone)]
pub(super) struct Victim {
    pub(super) holder: Arc<Holder>,
    pub(super) cause: Cause,
}

/// A search for victims. It tries them out on the ledger, and leaves it as it was.
pub(super) struct Search<'a> {
    pub(super) layout: &'a Layout,
    pub(super) holders: &'a [Holders],
    pub(super) rules: Preemption,
    pub(super) ledger: &'a mut Ledger,
    pub(super) preemptor: &'a Demand,
    pub(super) wanted: &'a Usage,
    /// The slots that are too full for it.
    pub(super) contested: &'a [Slot],
}

impl Search<'_> {
    /// Empty if no permitted victims make enough room.
    pub(super) fn run(mut self) -> Vec<Victim> {
        let Preemption { within_queue, reclaim, .. } = self.rules;
        if within_queue == Victims::Nobody && reclaim == Victims::Nobody {
            Vec::new()
        } else if self.layout.is_fair() {
            self.by_shares()
        } else {
            self.by_title_and_priority()
        }
    }

    fn queue(&self) -> Member {
        self.preemptor.queue
    }

    fn borrows(&self, member: Member) -> bool {
        self.ledger.borrows_any(self.layout, member, self.contested)
    }

    fn fits(&self, may_borrow: bool) -> bool {
        let within_quota = |(slot, amount)| amount <= self.ledger.spare(self.layout, self.queue(), slot);
        (may_borrow || self.wanted.iter().all(within_quota)) && self.ledger.fits(self.layout, self.queue(), self.wanted)
    }

    fn take(&mut self, holder: &Holder) {
        self.ledger.remove(self.layout, holder.queue, &holder.usage);
    }

    fn put_back(&mut self, holder: &Holder) {
        self.ledger.add(self.layout, holder.queue, &holder.usage);
    }

    /// Ends an attempt. If it made room, spares those who are not needed after all, the last taken first.
    fn conclude(&mut self, taken: Vec<Victim>, may_borrow: bool) -> Vec<Victim> {
        let mut needed = Vec::new();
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
