//! The usage of each member of a cohort tree, and what is left.
//!
//! A member first uses the quota that it does not lend. Only the rest counts at its parent.

use smallvec::SmallVec;

use super::layout::{Layout, Member, Slot};
use crate::Amount;

/// Amounts by slot, each slot at most once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Usage(SmallVec<[(Slot, Amount); 3]>);

impl Usage {
    pub(crate) fn of(slot: Slot, amount: Amount) -> Self {
        std::iter::once((slot, amount)).collect()
    }

    pub(crate) fn add(&mut self, slot: Slot, amount: Amount) {
        match self.0.binary_search_by_key(&slot, |entry| entry.0) {
            Ok(index) => self.0[index].1 += amount,
            Err(index) => self.0.insert(index, (slot, amount)),
        }
    }

    pub(crate) fn get(&self, slot: Slot) -> Amount {
        self.0.iter().find(|entry| entry.0 == slot).map_or(0, |entry| entry.1)
    }

    /// The slots of which something is used.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Slot, Amount)> {
        self.0.iter().copied().filter(|entry| entry.1 != 0)
    }

    /// Whether any of the slots is listed, even with an amount of zero.
    pub(crate) fn touches(&self, slots: &[Slot]) -> bool {
        self.0.iter().any(|entry| slots.contains(&entry.0))
    }
}

impl FromIterator<(Slot, Amount)> for Usage {
    fn from_iter<I: IntoIterator<Item = (Slot, Amount)>>(amounts: I) -> Self {
        let mut usage = Self::default();
        amounts.into_iter().for_each(|(slot, amount)| usage.add(slot, amount));
        usage
    }
}

/// How far up the tree a request must reach for its quota.
#[derive(Clone, Copy)]
pub(crate) struct Borrowing {
    /// The height of the lowest member whose quota covers it: 0 if that is the queue.
    pub(crate) height: u32,
    /// Whether that member is below the root, and so may have lent out what it now needs.
    pub(crate) may_reclaim: bool,
}

#[derive(Clone)]
pub(crate) struct Ledger {
    used: Vec<Amount>,
}

impl Ledger {
    pub(crate) fn new(layout: &Layout) -> Self {
        Self { used: vec![0; layout.members.len() * layout.slot_count()] }
    }

    pub(crate) fn used(&self, layout: &Layout, member: Member, slot: Slot) -> Amount {
        self.used[layout.cell(member, slot)]
    }

    pub(crate) fn add(&mut self, layout: &Layout, queue: Member, usage: &Usage) {
        usage.iter().for_each(|(slot, amount)| self.shift(layout, queue, slot, amount));
    }

    pub(crate) fn remove(&mut self, layout: &Layout, queue: Member, usage: &Usage) {
        usage.iter().for_each(|(slot, amount)| self.shift(layout, queue, slot, -amount));
    }

    pub(crate) fn shift(&mut self, layout: &Layout, queue: Member, slot: Slot, mut change: Amount) {
        for member in layout.path(queue) {
            let (used, kept) = (&mut self.used[layout.cell(member, slot)], layout.limits(member, slot).kept);
            let before = (*used - kept).max(0);
            *used += change;
            change = (*used - kept).max(0) - before;
        }
    }

    /// The member's quota less its usage. Negative while it borrows.
    pub(crate) fn spare(&self, layout: &Layout, member: Member, slot: Slot) -> Amount {
        layout.limits(member, slot).quota - self.used(layout, member, slot)
    }

    /// What is left of the quota that the member does not lend.
    pub(crate) fn spare_kept(&self, layout: &Layout, member: Member, slot: Slot) -> Amount {
        (layout.limits(member, slot).kept - self.used(layout, member, slot)).max(0)
    }

    /// How much more the member can use. Negative if a limit was lowered under running work.
    pub(crate) fn available(&self, layout: &Layout, member: Member, slot: Slot) -> Amount {
        let spare = self.spare(layout, member, slot);
        let Some(parent) = layout.parent(member) else { return spare };
        let reachable = self.spare_kept(layout, member, slot) + self.available(layout, parent, slot);
        layout.limits(member, slot).borrowing.map_or(reachable, |limit| reachable.min(spare + limit))
    }

    pub(crate) fn fits(&self, layout: &Layout, queue: Member, usage: &Usage) -> bool {
        usage.iter().all(|(slot, amount)| amount <= self.available(layout, queue, slot))
    }

    pub(crate) fn borrows_any(&self, layout: &Layout, member: Member, slots: &[Slot]) -> bool {
        slots.iter().any(|&slot| self.spare(layout, member, slot) < 0)
    }

    pub(crate) fn borrowing(&self, layout: &Layout, queue: Member, slot: Slot, mut amount: Amount) -> Borrowing {
        for member in layout.path(queue).filter(|&member| member != layout.root) {
            if amount <= self.spare(layout, member, slot) {
                return Borrowing { height: layout.members[member].height, may_reclaim: true };
            }
            amount -= self.spare_kept(layout, member, slot);
        }
        Borrowing { height: layout.members[layout.root].height, may_reclaim: false }
    }
}
