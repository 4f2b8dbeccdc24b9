//! An upper bound on the quota that a pending Workload could get, so that most of a long queue is never evaluated.
//!
//! The bound may be too high, which costs time. It must never be too low.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{RequestClass, Sizes, SortKey};
use crate::tree::quota::admitted::AdmittedSet;
use crate::tree::quota::layout::{Layout, Member, Slot};
use crate::tree::quota::ledger::{Ledger, Usage};
use crate::tree::quota::share::{PER_MILLE, Share, approximately};
use crate::{Amount, MAX_REQUEST, VictimPolicy};

/// Covers rounding in the comparison of shares.
const MARGIN: f64 = 1.0 + 1e-9;

/// By slot, the most that can be had on one ground, such as preempting within the queue or reclaiming.
type SlotLimits = SmallVec<[Amount; 6]>;

/// What a Workload with some sort key, or with a later key, could get. All its requests must lie within one of the
/// entries.
#[derive(Default)]
pub(crate) struct QuotaBound(SmallVec<[SlotLimits; 3]>);

/// A [`QuotaBound`] applied to the Workloads of one request class.
#[expect(clippy::large_enum_variant, reason = "it lives on the stack of the hottest loop, which must not allocate")]
pub(crate) enum SizeFilter<'a> {
    /// For a class with one need, the largest sizes that pass. No entry lies within another.
    Largest(SmallVec<[Sizes; 4]>),
    General {
        bound: &'a QuotaBound,
        layout: &'a Layout,
        queue: Member,
        class: &'a RequestClass,
    },
}

pub(crate) fn lies_within(sizes: &[Amount], limits: &[Amount]) -> bool {
    sizes.iter().zip(limits).all(|(size, limit)| size <= limit)
}

impl SizeFilter<'_> {
    /// Whether a Workload of these sizes could be admitted. If not, no larger Workload could.
    pub(crate) fn passes(&self, sizes: &[Amount]) -> bool {
        match self {
            Self::Largest(largest) => largest.iter().any(|limits| lies_within(sizes, limits)),
            Self::General { bound, layout, queue, class } => bound.covers(layout, *queue, class, sizes),
        }
    }
}

impl QuotaBound {
    pub(crate) fn without_preemption(layout: &Layout, ledger: &Ledger, queue: Member) -> Self {
        Self(smallvec![(0..layout.slot_count()).map(|slot| ledger.available(layout, queue, slot).max(0)).collect()])
    }

    pub(crate) fn size_filter<'a>(
        &'a self,
        layout: &'a Layout,
        queue: Member,
        class: &'a RequestClass,
    ) -> SizeFilter<'a> {
        let [need] = &class.needs[..] else { return SizeFilter::General { bound: self, layout, queue, class } };
        let mut largest = SmallVec::<[Sizes; 4]>::new();
        for most in &self.0 {
            for slots in need.offers(layout, queue) {
                let limits: Sizes = need.resources.iter().map(|&(resource, _)| most[slots[resource]]).collect();
                if !largest.iter().any(|known| lies_within(&limits, known)) {
                    largest.retain(|known| !lies_within(known, &limits));
                    largest.push(limits);
                }
            }
        }
        SizeFilter::Largest(largest)
    }

    fn covers(&self, layout: &Layout, queue: Member, class: &RequestClass, sizes: &[Amount]) -> bool {
        self.0.iter().any(|most| {
            let each_need_alone = class.needs.iter().all(|need| {
                let mut offers = need.offers(layout, queue);
                offers.any(|slots| need.resources.iter().all(|&(resource, size)| sizes[size] <= most[slots[resource]]))
            });
            each_need_alone && (class.needs.len() < 2 || covers_sums(most, &layout.queues[queue].slots, class, sizes))
        })
    }
}

/// Pod sets that ask for the same resource must fit together into all the flavors that any of them accepts.
fn covers_sums(most: &SlotLimits, slots: &[Vec<Vec<Slot>>], class: &RequestClass, sizes: &[Amount]) -> bool {
    class.needs.iter().all(|need| {
        let peers = || class.needs.iter().filter(|peer| peer.group == need.group);
        let accepted =
            slots[need.group].iter().enumerate().filter(|(flavor, _)| peers().any(|peer| peer.allows(*flavor)));
        need.resources.iter().all(|&(resource, _)| {
            let requests = peers().flat_map(|peer| &peer.resources).filter(|(other, _)| *other == resource);
            requests.map(|&(_, size)| sizes[size]).sum::<Amount>()
                <= accepted.clone().map(|(_, slots)| most[slots[resource]]).sum()
        })
    })
}

/// Sums over the whole tree, made when first needed and good until the use of quota changes.
#[derive(Default)]
pub(crate) struct BoundCache {
    /// By priority, what preempting below it could free: in all queues together, and in each.
    exposed: FxHashMap<i64, (Usage, Vec<Usage>)>,
    /// By cohort, its two children with the highest shares.
    highest_share: FxHashMap<Member, [Option<(f64, Member)>; 2]>,
}

pub(crate) struct BoundCalculator<'a> {
    pub(crate) layout: &'a Layout,
    pub(crate) admitted_in: &'a [AdmittedSet],
    pub(crate) ledger: &'a Ledger,
    pub(crate) cache: &'a mut BoundCache,
}

impl BoundCalculator<'_> {
    pub(crate) fn bound(&mut self, queue: Member, key: SortKey, is_reclaim_blocked: bool) -> QuotaBound {
        let (layout, ledger, rules) = (self.layout, self.ledger, self.layout.queues[queue].spec.preemption);
        let mut freed = Usage::default();
        self.admitted_in[queue].sum_yielding(key, rules.within_queue, &mut freed);
        let available = |slot| ledger.available(layout, queue, slot);
        let within_queue = |slot| available(slot) + freed.get(slot);
        let mut bound = QuotaBound::default();
        let mut add = |greatest: &mut dyn FnMut(Slot) -> Amount| {
            let mut most: SlotLimits = smallvec![0; layout.slot_count()];
            for &slot in &layout.members[queue].slots {
                most[slot] = greatest(slot).clamp(0, layout.limits(queue, slot).ceiling);
            }
            bound.0.push(most);
        };
        if rules.reclaim == VictimPolicy::Never || is_reclaim_blocked || queue == layout.root {
            add(&mut |slot| within_queue(slot));
            return bound;
        }
        let may_outrank = rules.while_borrowing.is_some() && !layout.is_fair();
        let lower =
            (may_outrank || rules.reclaim == VictimPolicy::LowerPriority).then(|| self.exposed(queue, key.priority.0));
        let with_lower = |slot| within_queue(slot) + lower.as_ref().map_or(0, |lower| lower.get(slot));
        let obtainable = |slot, entitled: Amount| {
            if rules.reclaim == VictimPolicy::LowerPriority { entitled.min(with_lower(slot)) } else { entitled }
        };
        add(&mut |slot| if may_outrank { with_lower(slot) } else { within_queue(slot) });
        add(&mut |slot| obtainable(slot, self.entitlement(queue, slot, &freed)));
        if layout.is_fair() && layout.policy.reclaim_within_nominal {
            add(&mut |slot| obtainable(slot, ledger.spare(layout, queue, slot).max(available(slot))));
        }
        bound
    }

    /// The most that the queue can request and still take a first victim from another queue, having preempted `freed`
    /// within itself.
    fn entitlement(&mut self, queue: Member, slot: Slot, freed: &Usage) -> Amount {
        let (layout, ledger) = (self.layout, self.ledger);
        let (mut greatest, mut kept_below) = (Amount::MIN, 0);
        for member in layout.path(queue).filter(|&member| member != layout.root) {
            let within_quota = kept_below + ledger.spare(layout, member, slot);
            greatest = greatest.max(if layout.is_fair() {
                within_quota + freed.get(slot) + self.fair_allowance(member, slot, freed)
            } else {
                within_quota + if member == queue { freed.get(slot) } else { 0 }
            });
            kept_below += ledger.spare_kept(layout, member, slot);
        }
        greatest
    }

    /// How much of the slot the member can borrow before its share passes that of every sibling.
    fn fair_allowance(&mut self, member: Member, slot: Slot, freed: &Usage) -> Amount {
        let (layout, ledger) = (self.layout, self.ledger);
        let Some(cohort) = layout.parent(member) else { return 0 };
        let highest_share = self.cache.highest_share.entry(cohort).or_insert_with(|| {
            let mut top = [None, None];
            for &child in &layout.members[cohort].children {
                let entry = Some((Share::of(layout, ledger, child).weighted(), child));
                top = if entry > top[0] {
                    [entry, top[0]]
                } else {
                    [top[0], if entry > top[1] { entry } else { top[1] }]
                };
            }
            top
        });
        let sibling_share =
            highest_share.iter().flatten().find(|(_, child)| *child != member).map_or(0.0, |(share, _)| *share);
        let lendable = layout.members[cohort].lendable[layout.resource_of[slot]];
        if sibling_share.is_infinite() || lendable == 0 {
            return MAX_REQUEST;
        }
        let allowance = sibling_share * layout.members[member].weight * approximately(lendable) / PER_MILLE * MARGIN;
        let in_other_flavors = layout.members[member]
            .slots
            .iter()
            .filter(|&&other| other != slot && layout.resource_of[other] == layout.resource_of[slot]);
        let spent: Amount =
            in_other_flavors.map(|&other| (-ledger.spare(layout, member, other) - freed.get(other)).max(0)).sum();
        let left = Amount::from(allowance as i64).min(MAX_REQUEST) - spent;
        if allowance >= i64::MAX as f64 {
            MAX_REQUEST
        } else if left < 0 {
            -MAX_REQUEST
        } else {
            left
        }
    }

    /// What preempting Workloads below `priority` could free in other queues.
    fn exposed(&mut self, queue: Member, priority: i64) -> Usage {
        let Self { layout, admitted_in, ledger, .. } = *self;
        let (all, each) = self.cache.exposed.entry(priority).or_insert_with(|| {
            let key = SortKey { priority: Reverse(priority), ..SortKey::FRONT };
            let each: Vec<_> = (0..layout.queues.len())
                .map(|queue| exposure(layout, ledger, &admitted_in[queue], queue, key))
                .collect();
            (each.iter().flat_map(Usage::iter).collect(), each)
        });
        all.iter().map(|(slot, amount)| (slot, amount - each[queue].get(slot))).collect()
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
    if layout.is_fair() || layout.checks_nodes() || admitted_in.scores.are_in_use() {
        admitted_in.sum_yielding(preemptor, VictimPolicy::LowerPriority, &mut exposed);
        return exposed;
    }
    let mut candidates =
        admitted_in.candidates(preemptor, VictimPolicy::LowerPriority, &layout.members[layout.root].slots);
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
