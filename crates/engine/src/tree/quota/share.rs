//! A member's dominant resource share: the fraction that it has borrowed of what its cohort can lend, in the resource
//! where that fraction is largest.
//!
//! Shares are floating-point numbers, as they are in Kueue, so that both see the same ties.

use std::cmp::Ordering;

use super::layout::{Layout, Member};
use super::ledger::Ledger;
use crate::Amount;

pub(crate) const PER_MILLE: f64 = 1000.0;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Share {
    per_mille: f64,
    weight: f64,
    pub(crate) borrows: bool,
}

impl Share {
    pub(crate) fn of(layout: &Layout, ledger: &Ledger, member: Member) -> Self {
        let own = &layout.members[member];
        let mut share = Self { per_mille: 0.0, weight: own.weight, borrows: false };
        let Some(parent) = own.parent else { return share };
        for slots in own.slots.chunk_by(|&a, &b| layout.resource_of[a] == layout.resource_of[b]) {
            let borrowed: Amount = slots.iter().map(|&slot| (-ledger.spare(layout, member, slot)).max(0)).sum();
            let lendable = layout.members[parent].lendable[layout.resource_of[slots[0]]];
            share.borrows |= borrowed > 0;
            if borrowed > 0 && lendable > 0 {
                share.per_mille = share.per_mille.max(approximately(borrowed) * PER_MILLE / approximately(lendable));
            }
        }
        share
    }

    /// Infinite for a borrower of weight zero.
    pub(crate) fn weighted(self) -> f64 {
        if self.per_mille == 0.0 { 0.0 } else { self.per_mille / self.weight }
    }

    pub(crate) fn compare(self, other: Self) -> Ordering {
        let (own, others) = (self.weighted(), other.weighted());
        if own.is_infinite() && others.is_infinite() {
            self.per_mille.total_cmp(&other.per_mille)
        } else {
            own.total_cmp(&others)
        }
    }
}

/// The processor converts 64 bits itself; 128 take a slow library call.
pub(crate) fn approximately(amount: Amount) -> f64 {
    #[cold]
    #[inline(never)]
    fn wide(amount: Amount) -> f64 {
        amount as f64
    }
    i64::try_from(amount).map_or_else(|_| wide(amount), |narrow| narrow as f64)
}
