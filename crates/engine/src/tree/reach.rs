//! An upper bound on what a waiting Workload could get, so that most of a long line is never judged.
//!
//! The bound may promise too much, which costs time. It must never promise too little.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::demand::{Form, Place, Sizes};
use super::holders::Holders;
use super::layout::{Layout, Member, Slot};
use super::ledger::{Ledger, Usage};
use super::share::{PER_MILLE, Share, approximately};
use crate::{Amount, MAX_REQUEST, VictimPolicy};

/// Covers rounding in the comparison of shares.
const MARGIN: f64 = 1.0 + 1e-9;

/// By slot, the most that can be had on one kind of grounds.
type Bound = SmallVec<[Amount; 6]>;

/// What a Workload at some place in a queue, or behind it, could get. All of it must lie within one of the bounds.
#[derive(Default)]
pub(super) struct Reach(SmallVec<[Bound; 3]>);

/// A reach as it bears on the Workloads of one form.
#[expect(clippy::large_enum_variant, reason = "it lives on the stack of the hottest loop, which must not allocate")]
pub(super) enum Sieve<'a> {
    /// For a form with one need, the sizes that a Workload may have. None of these lies within another.
    Largest(SmallVec<[Sizes; 4]>),
    General {
        reach: &'a Reach,
        layout: &'a Layout,
        queue: Member,
        form: &'a Form,
    },
}

pub(super) fn lies_within(sizes: &[Amount], limits: &[Amount]) -> bool {
    sizes.iter().zip(limits).all(|(size, limit)| size <= limit)
}

impl Sieve<'_> {
    /// Whether a Workload could be as large as `sizes`. False for anything larger if false for this.
    pub(super) fn passes(&self, sizes: &[Amount]) -> bool {
        match self {
            Self::Largest(largest) => largest.iter().any(|limits| lies_within(sizes, limits)),
            Self::General { reach, layout, queue, form } => reach.covers(layout, *queue, form, sizes),
        }
    }
}

impl Reach {
    pub(super) fn without_preemption(layout: &Layout, ledger: &Ledger, queue: Member) -> Self {
        Self(smallvec![(0..layout.slot_count()).map(|slot| ledger.available(layout, queue, slot).max(0)).collect()])
    }

    pub(super) fn sieve<'a>(&'a self, layout: &'a Layout, queue: Member, form: &'a Form) -> Sieve<'a> {
        let [need] = &form.needs[..] else { return Sieve::General { reach: self, layout, queue, form } };
        let mut largest = SmallVec::<[Sizes; 4]>::new();
        for bound in &self.0 {
            for slots in need.offers(layout, queue) {
                let limits: Sizes = need.resources.iter().map(|&(resource, _)| bound[slots[resource]]).collect();
                if !largest.iter().any(|known| lies_within(&limits, known)) {
                    largest.retain(|known| !lies_within(known, &limits));
                    largest.push(limits);
                }
            }
        }
        Sieve::Largest(largest)
    }

    fn covers(&self, layout: &Layout, queue: Member, form: &Form, sizes: &[Amount]) -> bool {
        self.0.iter().any(|bound| {
            let each_need_alone = form.needs.iter().all(|need| {
                let mut offers = need.offers(layout, queue);
                offers.any(|slots| need.resources.iter().all(|&(resource, size)| sizes[size] <= bound[slots[resource]]))
            });
            each_need_alone && (form.needs.len() < 2 || covers_sums(bound, &layout.queues[queue].slots, form, sizes))
        })
    }
}

/// Pod sets that ask for one resource must fit together into all the flavors that any of them accepts.
fn covers_sums(bound: &Bound, slots: &[Vec<Vec<Slot>>], form: &Form, sizes: &[Amount]) -> bool {
    form.needs.iter().all(|need| {
        let peers = || form.needs.iter().filter(|peer| peer.group == need.group);
        let accepted =
            slots[need.group].iter().enumerate().filter(|(flavor, _)| peers().any(|peer| peer.allows(*flavor)));
        need.resources.iter().all(|&(resource, _)| {
            let asks = peers().flat_map(|peer| &peer.resources).filter(|(other, _)| *other == resource);
            asks.map(|&(_, size)| sizes[size]).sum::<Amount>()
                <= accepted.clone().map(|(_, slots)| bound[slots[resource]]).sum()
        })
    })
}

/// Sums over the whole tree, made when first needed and good until the use of quota changes.
#[derive(Default)]
pub(super) struct Survey {
    /// By priority, what preempting below it could free: in all queues together, and in each.
    exposed: FxHashMap<i64, (Usage, Vec<Usage>)>,
    /// By cohort, its two children with the highest shares.
    richest: FxHashMap<Member, [Option<(f64, Member)>; 2]>,
}

pub(super) struct Surveyor<'a> {
    pub(super) layout: &'a Layout,
    pub(super) holders: &'a [Holders],
    pub(super) ledger: &'a Ledger,
    pub(super) survey: &'a mut Survey,
}

impl Surveyor<'_> {
    pub(super) fn reach(&mut self, queue: Member, place: Place, is_barred: bool) -> Reach {
        let (layout, ledger, rules) = (self.layout, self.ledger, self.layout.queues[queue].spec.preemption);
        let mut own = Usage::default();
        self.holders[queue].sum_yielding(place, rules.within_queue, &mut own);
        let available = |slot| ledger.available(layout, queue, slot);
        let at_home = |slot| available(slot) + own.get(slot);
        let mut reach = Reach::default();
        let mut add = |most: &mut dyn FnMut(Slot) -> Amount| {
            let mut bound: Bound = smallvec![0; layout.slot_count()];
            for &slot in &layout.members[queue].slots {
                bound[slot] = most(slot).clamp(0, layout.limits(queue, slot).ceiling);
            }
            reach.0.push(bound);
        };
        if rules.reclaim == VictimPolicy::Never || is_barred || queue == layout.root {
            add(&mut |slot| at_home(slot));
            return reach;
        }
        let may_outrank = rules.while_borrowing.is_some() && !layout.is_fair();
        let lower = (may_outrank || rules.reclaim == VictimPolicy::LowerPriority)
            .then(|| self.exposed(queue, place.priority.0));
        let with_lower = |slot| at_home(slot) + lower.as_ref().map_or(0, |lower| lower.get(slot));
        let obtainable = |slot, entitled: Amount| {
            if rules.reclaim == VictimPolicy::LowerPriority { entitled.min(with_lower(slot)) } else { entitled }
        };
        add(&mut |slot| if may_outrank { with_lower(slot) } else { at_home(slot) });
        add(&mut |slot| obtainable(slot, self.entitlement(queue, slot, &own)));
        if layout.is_fair() && layout.policy.reclaim_within_nominal {
            add(&mut |slot| obtainable(slot, ledger.spare(layout, queue, slot).max(available(slot))));
        }
        reach
    }

    /// The most for which the queue has grounds to take a first victim from another, having freed `own` itself.
    fn entitlement(&mut self, queue: Member, slot: Slot, own: &Usage) -> Amount {
        let (layout, ledger) = (self.layout, self.ledger);
        let (mut most, mut kept_below) = (Amount::MIN, 0);
        for member in layout.path(queue).filter(|&member| member != layout.root) {
            let within_quota = kept_below + ledger.spare(layout, member, slot);
            most = most.max(if layout.is_fair() {
                within_quota + own.get(slot) + self.fair_allowance(member, slot, own)
            } else {
                within_quota + if member == queue { own.get(slot) } else { 0 }
            });
            kept_below += ledger.spare_kept(layout, member, slot);
        }
        most
    }

    /// How much of the slot the member can borrow before its share passes that of every sibling.
    fn fair_allowance(&mut self, member: Member, slot: Slot, own: &Usage) -> Amount {
        let (layout, ledger) = (self.layout, self.ledger);
        let Some(cohort) = layout.parent(member) else { return 0 };
        let richest = self.survey.richest.entry(cohort).or_insert_with(|| {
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
        let rival = richest.iter().flatten().find(|(_, child)| *child != member).map_or(0.0, |(share, _)| *share);
        let lendable = layout.members[cohort].lendable[layout.resource_of[slot]];
        if rival.is_infinite() || lendable == 0 {
            return MAX_REQUEST;
        }
        let allowance = rival * layout.members[member].weight * approximately(lendable) / PER_MILLE * MARGIN;
        let in_other_flavors = layout.members[member]
            .slots
            .iter()
            .filter(|&&other| other != slot && layout.resource_of[other] == layout.resource_of[slot]);
        let spent: Amount =
            in_other_flavors.map(|&other| (-ledger.spare(layout, member, other) - own.get(other)).max(0)).sum();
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
        let Self { layout, holders, ledger, .. } = *self;
        let (all, each) = self.survey.exposed.entry(priority).or_insert_with(|| {
            let place = Place { priority: Reverse(priority), ..Place::FRONT };
            let each: Vec<_> =
                (0..layout.queues.len()).map(|queue| exposure(layout, ledger, &holders[queue], queue, place)).collect();
            (each.iter().flat_map(Usage::iter).collect(), each)
        });
        all.iter().map(|(slot, amount)| (slot, amount - each[queue].get(slot))).collect()
    }
}

/// A queue loses Workloads in their order, and only while it borrows. Fair sharing, scores and the
/// search for room may skip some, and so go further.
fn exposure(layout: &Layout, ledger: &Ledger, holders: &Holders, queue: Member, preemptor: Place) -> Usage {
    let slots = (0..layout.slot_count()).map(|slot| (slot, -ledger.spare(layout, queue, slot)));
    let (mut borrowed, mut exposed): (SmallVec<[_; 6]>, _) =
        (slots.filter(|(_, amount)| *amount > 0).collect(), Usage::default());
    if borrowed.is_empty() || !layout.queues[queue].spec.active {
        return exposed;
    }
    if layout.is_fair() || layout.checks_nodes() || holders.scores.are_in_use() {
        holders.sum_yielding(preemptor, VictimPolicy::LowerPriority, &mut exposed);
        return exposed;
    }
    let mut candidates = holders.candidates(preemptor, VictimPolicy::LowerPriority, &layout.members[layout.root].slots);
    while borrowed.iter().any(|(_, amount)| *amount > 0)
        && let Some(holder) = candidates.next()
    {
        holder.usage.iter().for_each(|(slot, amount)| exposed.add(slot, amount));
        // One that is stopping may be passed over, so it does not count towards the end.
        if holder.rank.running {
            borrowed.iter_mut().for_each(|(slot, amount)| *amount -= holder.usage.get(*slot));
        }
    }
    exposed
}
