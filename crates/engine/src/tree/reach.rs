//! An upper bound on what a waiting Workload could get, so that most of a long line is never judged.
//!
//! The bound may promise too much, which costs time. It must never promise too little.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::demand::{Form, Place};
use super::holders::Holders;
use super::layout::{Layout, Member, Slot};
use super::ledger::{Ledger, Usage};
use super::share::{PER_MILLE, Share, approximately};
use crate::{Amount, MAX_REQUEST, Victims};

/// Covers rounding in the comparison of shares.
const MARGIN: f64 = 1.0 + 1e-9;

/// By slot, the most that a Workload at some place in a queue, or behind it, could get.
pub(super) struct Reach(Vec<Amount>);

impl Reach {
    /// Whether a Workload of this form could be as large as `sizes`. False for anything larger if false for this.
    pub(super) fn covers(&self, layout: &Layout, queue: Member, form: &Form, sizes: &[Amount]) -> bool {
        let each_need_alone = form.needs.iter().all(|need| {
            let mut offers = need.offers(layout, queue);
            offers.any(|slots| need.resources.iter().all(|&(resource, size)| sizes[size] <= self.0[slots[resource]]))
        });
        each_need_alone && (form.needs.len() < 2 || self.covers_sums(layout, queue, form, sizes))
    }

    /// Pod sets that ask for one resource must fit together into all the flavors that any of them accepts.
    fn covers_sums(&self, layout: &Layout, queue: Member, form: &Form, sizes: &[Amount]) -> bool {
        form.needs.iter().all(|need| {
            let peers = || form.needs.iter().filter(|peer| peer.group == need.group);
            let flavors = layout.queues[queue].slots[need.group].iter().enumerate();
            let accepted = flavors.filter(|(flavor, _)| peers().any(|peer| peer.allows(*flavor)));
            need.resources.iter().all(|&(resource, _)| {
                let asks = peers().flat_map(|peer| &peer.resources).filter(|(other, _)| *other == resource);
                asks.map(|&(_, size)| sizes[size]).sum::<Amount>()
                    <= accepted.clone().map(|(_, slots)| self.0[slots[resource]]).sum()
            })
        })
    }
}

/// Sums over the whole tree, made when first needed and good until the use of quota changes.
#[derive(Default)]
pub(super) struct Survey {
    /// By priority, what is used below it in queues that borrow.
    exposed: FxHashMap<i64, Usage>,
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
    pub(super) fn reach(&mut self, queue: Member, place: Place) -> Reach {
        let (layout, rules) = (self.layout, self.layout.queues[queue].spec.preemption);
        let mut own = Usage::default();
        self.holders[queue].sum_yielding(place, rules.within_queue, &mut own);
        let mut reach = vec![0; layout.slot_count()];
        for &slot in &layout.members[queue].slots {
            let at_home = self.ledger.available(layout, queue, slot) + own.get(slot);
            let mut most = at_home;
            if rules.reclaim != Victims::Nobody && queue != layout.root {
                let mut entitled = self.entitlement(queue, slot, own.get(slot));
                let mut outranking = || at_home + self.exposed(queue, place.priority.0, slot);
                if entitled > at_home && rules.reclaim == Victims::LowerPriority {
                    entitled = entitled.min(outranking());
                }
                if rules.while_borrowing.is_some() && !layout.is_fair() {
                    entitled = entitled.max(outranking());
                }
                most = most.max(entitled);
            }
            reach[slot] = most.clamp(0, layout.limits(queue, slot).ceiling);
        }
        Reach(reach)
    }

    /// The most for which the queue has grounds to take a first victim from another, having freed `own` itself.
    fn entitlement(&mut self, queue: Member, slot: Slot, own: Amount) -> Amount {
        let (layout, ledger) = (self.layout, self.ledger);
        let (mut most, mut kept_below) = (Amount::MIN, 0);
        for member in layout.path(queue).filter(|&member| member != layout.root) {
            let within_quota = kept_below + ledger.spare(layout, member, slot);
            most = most.max(if layout.is_fair() {
                within_quota + own + self.fair_allowance(member, slot)
            } else {
                within_quota + if member == queue { own } else { 0 }
            });
            kept_below += ledger.spare_kept(layout, member, slot);
        }
        most
    }

    /// How much the member can borrow before its share passes that of every sibling.
    fn fair_allowance(&mut self, member: Member, slot: Slot) -> Amount {
        let (layout, ledger) = (self.layout, self.ledger);
        let Some(cohort) = layout.parent(member) else { return 0 };
        let richest = self.survey.richest.entry(cohort).or_insert_with(|| {
            let mut top = [None, None];
            for &child in &layout.members[cohort].children {
                let entry = Some((Share::of(layout, ledger, child).weighted(), child));
                top = if entry > top[0] {
                    [entry, top[0]]
                } else if entry > top[1] {
                    [top[0], entry]
                } else {
                    top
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
        (allowance as Amount).min(MAX_REQUEST)
    }

    /// What Workloads below `priority` use in other queues that borrow.
    fn exposed(&mut self, queue: Member, priority: i64, slot: Slot) -> Amount {
        let Self { layout, holders, ledger, .. } = *self;
        let sum_over = |queues: std::ops::Range<Member>| {
            let (mut sum, place) = (Usage::default(), Place { priority: Reverse(priority), ..Place::FRONT });
            let borrows = |queue| (0..layout.slot_count()).any(|slot| ledger.spare(layout, queue, slot) < 0);
            for queue in queues.filter(|&queue| layout.queues[queue].spec.active && borrows(queue)) {
                holders[queue].sum_yielding(place, Victims::LowerPriority, &mut sum);
            }
            sum
        };
        let all = self.survey.exposed.entry(priority).or_insert_with(|| sum_over(0..layout.queues.len())).get(slot);
        if all == 0 { 0 } else { all - sum_over(queue..queue + 1).get(slot) }
    }
}
