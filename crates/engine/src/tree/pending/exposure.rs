//! How much a preemptor could free in other queues by preempting Workloads of a lower priority.
//!
//! Each queue's part is kept until that queue's admitted Workloads change.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::SortKey;
use crate::VictimPolicy;
use crate::tree::quota::admitted::{AdmittedSet, Exemptions, Subset};
use crate::tree::quota::layout::{Layout, Member};
use crate::tree::quota::ledger::{Ledger, Usage};

/// With sums for more priorities than this, all are dropped when the tree changes.
const MAX_KEPT: usize = 32;

/// By the preemptor's priority.
#[derive(Clone, Default)]
pub(crate) struct Exposures {
    by_priority: FxHashMap<i64, Sums>,
    /// The version of the tree at the last use.
    used_at: u64,
}

#[derive(Clone, Default)]
struct Sums {
    /// The version of the tree that `total` is valid for.
    version: Option<u64>,
    total: Usage,
    /// By queue, with the version of its admitted Workloads.
    parts: Vec<(u64, Usage)>,
}

impl Exposures {
    /// The sum over all queues except `queue`. `version` is that of the tree.
    pub(crate) fn outside(
        &mut self,
        (layout, held, admitted_in): (&Layout, &Ledger, &[AdmittedSet]),
        version: u64,
        queue: Member,
        priority: i64,
    ) -> Usage {
        if std::mem::replace(&mut self.used_at, version) != version && self.by_priority.len() > MAX_KEPT {
            self.by_priority.clear();
        }
        let sums = self.by_priority.entry(priority).or_default();
        if sums.version.replace(version) != Some(version) {
            sums.parts.resize(admitted_in.len(), Default::default());
            let key = SortKey { priority: Reverse(priority), ..SortKey::FRONT };
            for (other, (admitted, (made_at, part))) in admitted_in.iter().zip(&mut sums.parts).enumerate() {
                if std::mem::replace(made_at, admitted.version) != admitted.version {
                    part.iter().for_each(|(slot, amount)| sums.total.add(slot, -amount));
                    *part = exposure(layout, held, admitted, other, key);
                    part.iter().for_each(|(slot, amount)| sums.total.add(slot, amount));
                }
            }
        }
        sums.total.iter().map(|(slot, amount)| (slot, amount - sums.parts[queue].1.get(slot))).collect()
    }
}

/// An upper bound on what the preemptor could free in the queue. A queue loses Workloads in their order, and only while
/// it borrows. Fair sharing, scores and the search for room may skip some Workloads, and so go further.
fn exposure(layout: &Layout, ledger: &Ledger, admitted_in: &AdmittedSet, queue: Member, preemptor: SortKey) -> Usage {
    let slots = (0..layout.slot_count()).map(|slot| (slot, -ledger.spare(layout, queue, slot)));
    let (mut borrowed, mut exposed): (SmallVec<[_; 6]>, _) =
        (slots.filter(|(_, amount)| *amount > 0).collect(), Usage::default());
    if borrowed.is_empty() || !layout.queues[queue].spec.active {
        return exposed;
    }
    if layout.is_fair() || layout.checks_nodes() || layout.resource_weights(queue).is_some() {
        admitted_in.sum_yielding(preemptor, VictimPolicy::LowerPriority, &mut exposed);
        return exposed;
    }
    let mut candidates = admitted_in.candidates(
        (Subset::ALL, Exemptions::AS_THEY_ARE),
        &preemptor,
        VictimPolicy::LowerPriority,
        &layout.members[layout.root].slots,
    );
    while borrowed.iter().any(|(_, amount)| *amount > 0)
        && let Some(admitted) = candidates.next()
    {
        admitted.usage.iter().for_each(|(slot, amount)| exposed.add(slot, amount));
        // A Workload that is stopping may be skipped, so it does not count against what is borrowed.
        if admitted.rank.running {
            borrowed.iter_mut().for_each(|(slot, amount)| *amount -= admitted.usage.get(*slot));
        }
    }
    exposed
}
