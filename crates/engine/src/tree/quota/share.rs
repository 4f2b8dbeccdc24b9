//! A member's dominant resource share: the fraction that it has borrowed of what its cohort can lend, in the resource
//! where that fraction is largest.
//!
//! Shares are floating-point numbers, as they are in Kueue, so that both see the same ties.

use std::cmp::Ordering;

use super::layout::{Layout, Member, Slot};
use super::ledger::{Ledger, Usage};
use crate::Amount;

pub(crate) const PER_MILLE: f64 = 1000.0;

/// Shares are ordered by their weighted values. Two infinite shares are ordered by their values before weighting.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Share {
    /// The bits of both values, since floats that are not negative sort as their bits do. The second is 0 unless the
    /// first is infinite.
    order: (u64, u64),
    borrows: bool,
}

impl Share {
    pub(crate) const ZERO: Self = Self { order: (0, 0), borrows: false };

    pub(crate) fn of(layout: &Layout, ledger: &Ledger, member: Member) -> Self {
        Self::with_spare(layout, member, |slot| ledger.spare(layout, member, slot))
    }

    /// The share that a queue would have without some of its usage.
    pub(crate) fn without(layout: &Layout, ledger: &Ledger, queue: Member, usage: &Usage) -> Self {
        Self::with_spare(layout, queue, |slot| ledger.spare(layout, queue, slot) + usage.get(slot))
    }

    /// The share before it is divided by the member's weight.
    pub(crate) fn per_mille(layout: &Layout, ledger: &Ledger, member: Member) -> f64 {
        Self::unweighted(layout, member, |slot| ledger.spare(layout, member, slot)).0
    }

    fn with_spare(layout: &Layout, member: Member, spare: impl Fn(Slot) -> Amount) -> Self {
        let (per_mille, borrows) = Self::unweighted(layout, member, spare);
        let weighted = if per_mille == 0.0 { 0.0 } else { per_mille / layout.members[member].weight.abs() };
        Self { order: (weighted.to_bits(), if weighted.is_infinite() { per_mille.to_bits() } else { 0 }), borrows }
    }

    /// The per mille, and whether the member borrows anything.
    #[inline]
    fn unweighted(layout: &Layout, member: Member, spare: impl Fn(Slot) -> Amount) -> (f64, bool) {
        let own = &layout.members[member];
        let Some(parent) = own.parent else { return (0.0, false) };
        let (mut per_mille, mut borrows) = (0.0_f64, false);
        for slots in own.slots.chunk_by(|&a, &b| layout.resource_of[a] == layout.resource_of[b]) {
            let borrowed: Amount = slots.iter().map(|&slot| (-spare(slot)).max(0)).sum();
            let lendable = layout.members[parent].lendable[layout.resource_of[slots[0]]];
            borrows |= borrowed > 0;
            if borrowed > 0 && lendable > 0 {
                per_mille = per_mille.max(approximately(borrowed) * PER_MILLE / approximately(lendable));
            }
        }
        (per_mille, borrows)
    }

    /// Infinite for a borrower of weight zero.
    pub(crate) fn weighted(self) -> f64 {
        f64::from_bits(self.order.0)
    }

    /// A member can borrow and yet have a share of zero, if its cohort has nothing to lend.
    pub(crate) fn borrows(self) -> bool {
        self.borrows
    }
}

impl Ord for Share {
    fn cmp(&self, other: &Self) -> Ordering {
        self.order.cmp(&other.order)
    }
}

impl PartialOrd for Share {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Share {
    fn eq(&self, other: &Self) -> bool {
        self.order == other.order
    }
}

impl Eq for Share {}

/// The processor converts 64 bits itself; 128 take a slow library call.
pub(crate) fn approximately(amount: Amount) -> f64 {
    #[cold]
    #[inline(never)]
    fn wide(amount: Amount) -> f64 {
        amount as f64
    }
    i64::try_from(amount).map_or_else(|_| wide(amount), |narrow| narrow as f64)
}
