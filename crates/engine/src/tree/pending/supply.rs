//! Keeps the knowledge that none of a queue's Workloads can start, until something changes that it depends on.
//!
//! A queue's [`QuotaBound`](super::quota_bound::QuotaBound) depends on the queue's own admitted Workloads, and on a few
//! numbers from the rest of the tree: its *supply*. The bound never shrinks when one of these numbers grows. So a queue
//! that had no candidate has none as long as it is unchanged and no number is higher.

use smallvec::SmallVec;

use super::SortKey;
use super::quota_bound::LongJobLimit;
use crate::tree::preemption::victims::VictimPool;
use crate::tree::quota::borrowers::ShareToBeat;
use crate::tree::quota::layout::{Layout, Member};
use crate::tree::quota::ledger::Ledger;
use crate::{Amount, MAX_REQUEST, VictimPolicy};

#[derive(Clone, Default)]
pub(crate) struct Supply {
    /// The version of the queue's own admitted Workloads.
    own_version: u64,
    numbers: SmallVec<[Amount; 5]>,
}

/// No Workload from this key on could start with this supply.
#[derive(Clone)]
pub(crate) struct TooLittle {
    pub(crate) from: SortKey,
    pub(crate) supply: Supply,
}

impl Supply {
    /// None if the bound also depends on the priorities of the Workloads in other queues.
    pub(crate) fn of(
        (layout, ledger): (&Layout, &Ledger),
        queue: Member,
        pool: &VictimPool,
        long_jobs: Option<&LongJobLimit>,
    ) -> Option<Self> {
        let may_outrank = pool.rules.while_borrowing.is_some() && !layout.is_fair();
        if pool.reclaims() && (may_outrank || pool.rules.reclaim == VictimPolicy::LowerPriority) {
            return None;
        }
        let (mut numbers, slots) = (SmallVec::new(), &layout.members[queue].slots);
        numbers.push(Amount::from(pool.reclaims()));
        for (member, cohort) in layout.path(queue).zip(layout.path(queue).skip(1)) {
            // A cohort's share also counts the flavors that the queue does not have.
            let has_share = layout.is_fair() && cohort != layout.root;
            let relevant = if has_share { &layout.members[cohort].slots } else { slots };
            relevant.iter().for_each(|&slot| numbers.push(ledger.spare(layout, cohort, slot)));
            if layout.is_fair() {
                // Floats that are not negative sort as their bits do.
                let ShareToBeat { weighted, may_equal } = pool.borrowers.share_to_beat(layout, member);
                numbers.push(2 * Amount::from(weighted.to_bits()) + Amount::from(may_equal));
            }
        }
        if layout.queues[queue].reserves() {
            numbers.push(long_jobs.map_or(Amount::MAX, |limit| limit.longest_short));
            slots.iter().for_each(|&slot| numbers.push(long_jobs.map_or(MAX_REQUEST, |limit| limit.left_over(slot))));
        }
        Some(Self { own_version: pool.admitted_in[queue].version, numbers })
    }
}

impl TooLittle {
    pub(crate) fn covers(&self, from: &SortKey, supply: &Supply) -> bool {
        self.is_current(supply)
            && supply.numbers.iter().zip(&self.supply.numbers).all(|(now, then)| now <= then)
            && self.from <= *from
    }

    /// Whether the queue's own admitted Workloads are still the same.
    pub(crate) fn is_current(&self, supply: &Supply) -> bool {
        self.supply.own_version == supply.own_version
    }
}
