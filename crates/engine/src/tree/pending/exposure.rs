//! How much a preemptor could free in other queues by preempting Workloads of a lower priority.
//!
//! Each queue's part is kept until that queue's admitted Workloads change.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::SortKey;
use crate::VictimPolicy;
use crate::tree::quota::admitted::{AdmittedSet, Exemptions, Subset};
use crate::tree::quota::layout::{Layout, Member, Slot};
use crate::tree::quota::ledger::{Ledger, Usage};

/// Each kind of preemptor takes one part for each queue. With more parts than this, all are dropped to save memory.
const MAX_PARTS: usize = 32_768;

/// What a preemptor is like, as far as that matters here.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Preemptor {
    pub(crate) priority: i64,
    /// Whether it takes a single flavor. Then a queue can only lose Workloads on a flavor that it borrows.
    pub(crate) has_one_need: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Exposures {
    by_preemptor: FxHashMap<Preemptor, Sums>,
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
        preemptor: Preemptor,
    ) -> Usage {
        if self.by_preemptor.len() * admitted_in.len() > MAX_PARTS && !self.by_preemptor.contains_key(&preemptor) {
            self.by_preemptor.clear();
        }
        let sums = self.by_preemptor.entry(preemptor).or_default();
        if sums.version.replace(version) != Some(version) {
            sums.parts.resize(admitted_in.len(), Default::default());
            let key = SortKey { priority: Reverse(preemptor.priority), ..SortKey::FRONT };
            let all_slots = std::slice::from_ref(&layout.members[layout.root].slots);
            let groups = if preemptor.has_one_need { &layout.flavors[..] } else { all_slots };
            for (other, (admitted, (made_at, part))) in admitted_in.iter().zip(&mut sums.parts).enumerate() {
                if std::mem::replace(made_at, admitted.version) != admitted.version {
                    part.iter().for_each(|(slot, amount)| sums.total.add(slot, -amount));
                    *part = Usage::default();
                    for slots in groups {
                        add_exposure((layout, held), (admitted, other), (key, slots), part);
                    }
                    part.iter().for_each(|(slot, amount)| sums.total.add(slot, amount));
                }
            }
        }
        sums.total.iter().map(|(slot, amount)| (slot, amount - sums.parts[queue].1.get(slot))).collect()
    }
}

/// Adds an upper bound on what the preemptor could free of these slots in the queue. A queue loses Workloads in their
/// order, and only while it borrows. Fair sharing, scores and the search for room may skip some Workloads, and so go
/// further.
fn add_exposure(
    (layout, ledger): (&Layout, &Ledger),
    (admitted_in, queue): (&AdmittedSet, Member),
    (preemptor, slots): (SortKey, &[Slot]),
    sum: &mut Usage,
) {
    let mut add = |usage: &Usage| {
        usage.iter().filter(|(slot, _)| slots.contains(slot)).for_each(|(slot, amount)| sum.add(slot, amount))
    };
    let borrowed = slots.iter().map(|&slot| (slot, -ledger.spare(layout, queue, slot)));
    let mut borrowed: SmallVec<[_; 6]> = borrowed.filter(|(_, amount)| *amount > 0).collect();
    if borrowed.is_empty() || !layout.queues[queue].spec.active {
        return;
    }
    if layout.is_fair() || layout.checks_nodes() || layout.resource_weights(queue).is_some() {
        let mut all = Usage::default();
        admitted_in.sum_yielding(preemptor, VictimPolicy::LowerPriority, &mut all);
        return add(&all);
    }
    let mut candidates =
        admitted_in.candidates((Subset::ALL, Exemptions::AS_THEY_ARE), &preemptor, VictimPolicy::LowerPriority, slots);
    while borrowed.iter().any(|(_, amount)| *amount > 0)
        && let Some(admitted) = candidates.next()
    {
        add(&admitted.usage);
        // A Workload that is stopping may be skipped, so it does not count against what is borrowed.
        if admitted.rank.running {
            borrowed.iter_mut().for_each(|(slot, amount)| *amount -= admitted.usage.get(*slot));
        }
    }
}
