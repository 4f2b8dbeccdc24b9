//! An upper bound on the quota that a pending Workload could get, so that most of a long queue is never evaluated.
//!
//! The bound may be too high, which costs time. It must never be too low.

use smallvec::SmallVec;

use super::{Pending, RequestClass, SortKey};
use crate::tree::preemption::victims::VictimPool;
use crate::tree::quota::borrowers::{Borrowers, ShareToBeat};
use crate::tree::quota::layout::{Layout, Member, Slot};
use crate::tree::quota::ledger::{Ledger, Usage};
use crate::tree::quota::share::{PER_MILLE, approximately};
use crate::{Amount, MAX_REQUEST, VictimPolicy};

/// Covers rounding in the comparison of shares.
const MARGIN: f64 = 1.0 + 1e-9;

/// A way to get quota. All requests of a Workload must lie within the limits of one ground.
#[derive(Clone, Copy)]
enum Ground {
    /// Free quota, and victims of a lower priority: in the queue and, if it may preempt while it borrows, outside.
    Priority,
    /// Victims in other queues, as far as the queue's quota or its fair share entitles it.
    Entitlement,
    /// Victims in other queues, whatever the shares are, as long as the queue stays within its quota.
    NominalQuota,
}

/// What a backfill reservation leaves for the Workloads of its own queue that would still run at its start.
pub(crate) struct LongJobLimit {
    /// The longest time limit that ends before the reservation.
    pub(crate) longest_short: Amount,
    pub(crate) left_over: SmallVec<[(Slot, Amount); 3]>,
}

/// What a queue's Workload with some sort key, or with a later key, could get.
pub(crate) struct QuotaBound<'a> {
    layout: &'a Layout,
    queue: Member,
    /// What preempting in the queue itself could free.
    freed: Usage,
    /// None if the queue may not preempt in other queues.
    reclaim: Option<Reclaim<'a>>,
    pub(crate) long_jobs: Option<&'a LongJobLimit>,
}

struct Reclaim<'a> {
    borrowers: &'a Borrowers,
    may_outrank: bool,
    takes_only_lower: bool,
    /// What preempting Workloads of a lower priority could free in other queues. None if that is not known.
    lower: Option<Box<Usage>>,
}

/// A [`QuotaBound`] applied to the Workloads of one request class.
pub(crate) struct SizeFilter<'a> {
    layout: &'a Layout,
    queue: Member,
    class: &'a RequestClass,
    /// For a class with one need, the largest sizes that pass: for each ground and flavor, one amount for each resource.
    /// For any other class: for each ground, one amount for each slot.
    limits: SmallVec<[Amount; 4]>,
    /// If set, the second half of `limits` is for the Workloads whose time limit is longer than this.
    longest_short: Option<Amount>,
}

pub(crate) fn lies_within(sizes: &[Amount], limits: &[Amount]) -> bool {
    sizes.iter().zip(limits).all(|(size, limit)| size <= limit)
}

impl LongJobLimit {
    pub(crate) fn left_over(&self, slot: Slot) -> Amount {
        self.left_over.iter().find(|(reserved, _)| *reserved == slot).map_or(MAX_REQUEST, |(_, amount)| *amount)
    }
}

impl SizeFilter<'_> {
    /// Whether a Workload of these sizes could be admitted. If not, no larger Workload could.
    pub(crate) fn passes(&self, sizes: &[Amount]) -> bool {
        let Self { layout, queue, class, .. } = *self;
        let [need] = &class.needs[..] else {
            return class.needs.is_empty()
                || self.limits.chunks(layout.slot_count().max(1)).any(|most| {
                    covers_each_need((layout, queue), class, sizes, |slot| most[slot])
                        && covers_sums(most, &layout.queues[queue].slots, class, sizes)
                });
        };
        let mut rest = &self.limits[..];
        if let Some(longest_short) = self.longest_short {
            let (for_short, for_long) = rest.split_at(rest.len() / 2);
            let length = sizes[sizes.len() - 1 - usize::from(layout.queues[queue].spec.is_shortest_first())];
            rest = if length > longest_short { for_long } else { for_short };
        }
        while let Some((limits, later)) = rest.split_at_checked(need.resources.len()) {
            if lies_within(sizes, limits) {
                return true;
            }
            rest = later;
        }
        false
    }
}

fn covers_each_need(
    (layout, queue): (&Layout, Member),
    class: &RequestClass,
    sizes: &[Amount],
    most: impl Fn(Slot) -> Amount,
) -> bool {
    class.needs.iter().all(|need| {
        let mut offers = need.offers(layout, queue);
        offers.any(|slots| need.resources.iter().all(|&(resource, size)| sizes[size] <= most(slots[resource])))
    })
}

/// Pod sets that ask for the same resource must fit together into all the flavors that any of them accepts.
fn covers_sums(most: &[Amount], slots: &[Vec<Vec<Slot>>], class: &RequestClass, sizes: &[Amount]) -> bool {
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

impl<'a> QuotaBound<'a> {
    pub(crate) fn without_preemption(layout: &'a Layout, queue: Member) -> Self {
        Self { layout, queue, freed: Usage::default(), reclaim: None, long_jobs: None }
    }

    /// `lower` says what preempting Workloads of a lower priority could free in other queues, if that is known.
    pub(crate) fn new(
        layout: &'a Layout,
        queue: Member,
        pool: VictimPool<'a>,
        key: SortKey,
        lower: impl FnOnce() -> Option<Usage>,
    ) -> Self {
        let mut bound = Self::without_preemption(layout, queue);
        pool.admitted_in[queue].sum_yielding(key, pool.rules.within_queue, &mut bound.freed);
        if pool.reclaims() && queue != layout.root {
            let may_outrank = pool.rules.while_borrowing.is_some() && !layout.is_fair();
            let takes_only_lower = pool.rules.reclaim == VictimPolicy::LowerPriority;
            let lower = (may_outrank || takes_only_lower).then(lower).flatten().map(Box::new);
            bound.reclaim = Some(Reclaim { borrowers: pool.borrowers, may_outrank, takes_only_lower, lower });
        }
        bound
    }

    /// Whether this one Workload cannot be admitted with this usage.
    pub(crate) fn rules_out(&self, ledger: &Ledger, pending: &Pending) -> bool {
        let covers = |&ground: &Ground| {
            let most = |slot| self.most(ledger, ground, (slot, MAX_REQUEST));
            covers_each_need((self.layout, self.queue), &pending.class, &pending.min_sizes, most)
        };
        self.layout.takes_shortcuts() && !self.grounds().iter().any(covers)
    }

    pub(crate) fn size_filter<'b>(&self, ledger: &Ledger, class: &'b RequestClass) -> SizeFilter<'b>
    where
        'a: 'b,
    {
        let Self { layout, queue, .. } = *self;
        let mut filter = SizeFilter { layout, queue, class, limits: SmallVec::new(), longest_short: None };
        let [need] = &class.needs[..] else {
            for &ground in self.grounds() {
                let first = filter.limits.len();
                filter.limits.resize(first + layout.slot_count(), 0);
                for &slot in &layout.members[queue].slots {
                    filter.limits[first + slot] = self.most(ledger, ground, (slot, MAX_REQUEST));
                }
            }
            return filter;
        };
        filter.longest_short = self.long_jobs.map(|limit| limit.longest_short);
        for long_jobs in [None].into_iter().chain(self.long_jobs.map(Some)) {
            for &ground in self.grounds() {
                for slots in need.offers(layout, queue) {
                    for slot in need.resources.iter().map(|&(resource, _)| slots[resource]) {
                        let left_over = long_jobs.map_or(MAX_REQUEST, |limit| limit.left_over(slot));
                        filter.limits.push(self.most(ledger, ground, (slot, left_over)));
                    }
                }
            }
        }
        filter
    }

    fn grounds(&self) -> &'static [Ground] {
        match self.reclaim {
            None => &[Ground::Priority],
            // With a single slot, the other two grounds cover the third.
            Some(_)
                if self.layout.is_fair()
                    && self.layout.policy.reclaim_within_nominal
                    && self.layout.slot_count() > 1 =>
            {
                &[Ground::Priority, Ground::Entitlement, Ground::NominalQuota]
            }
            Some(_) => &[Ground::Priority, Ground::Entitlement],
        }
    }

    /// The most of the slot that can be had on one ground. A reservation leaves `left_over` of the free quota.
    fn most(&self, ledger: &Ledger, ground: Ground, (slot, left_over): (Slot, Amount)) -> Amount {
        let Self { layout, queue, .. } = *self;
        let (available, freed) = (|| ledger.available(layout, queue, slot), self.freed.get(slot));
        let lower = |reclaim: &Reclaim| reclaim.lower.as_ref().map_or(MAX_REQUEST, |lower| lower.get(slot));
        let obtainable = |reclaim: &Reclaim, entitled: Amount| {
            if reclaim.takes_only_lower { entitled.min(available() + freed + lower(reclaim)) } else { entitled }
        };
        let most = match (ground, &self.reclaim) {
            (Ground::Entitlement, Some(reclaim)) => obtainable(reclaim, self.entitlement(ledger, reclaim, slot)),
            (Ground::NominalQuota, Some(reclaim)) => {
                obtainable(reclaim, ledger.spare(layout, queue, slot).max(available()))
            }
            (_, Some(reclaim)) if reclaim.may_outrank => available().min(left_over) + freed + lower(reclaim),
            _ => available().min(left_over) + freed,
        };
        most.max(0).min(layout.limits(queue, slot).ceiling)
    }

    /// The most that the queue can request and still take a first victim from another queue, having preempted `freed`
    /// within itself.
    fn entitlement(&self, ledger: &Ledger, reclaim: &Reclaim, slot: Slot) -> Amount {
        let (layout, queue, freed) = (self.layout, self.queue, &self.freed);
        let (mut greatest, mut kept_below) = (Amount::MIN, 0);
        for member in layout.path(queue).filter(|&member| member != layout.root) {
            let within_quota = kept_below + ledger.spare(layout, member, slot);
            greatest = greatest.max(if layout.is_fair() {
                within_quota + freed.get(slot) + self.fair_allowance(ledger, reclaim.borrowers, member, slot)
            } else {
                within_quota + if member == queue { freed.get(slot) } else { 0 }
            });
            kept_below += ledger.spare_kept(layout, member, slot);
        }
        greatest
    }

    /// How much of the slot the member can borrow before its share passes that of every sibling.
    fn fair_allowance(&self, ledger: &Ledger, borrowers: &Borrowers, member: Member, slot: Slot) -> Amount {
        let (layout, freed) = (self.layout, &self.freed);
        let Some(cohort) = layout.parent(member) else { return 0 };
        let ShareToBeat { weighted: sibling_share, may_equal } = borrowers.share_to_beat(layout, member);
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
        let mut whole = allowance as i64;
        let share_of =
            |borrowed: i64| borrowed as f64 * PER_MILLE / approximately(lendable) / layout.members[member].weight;
        if !may_equal && whole > 0 && share_of(whole) >= sibling_share {
            whole -= 1;
        }
        let left = Amount::from(whole) - spent;
        if allowance >= i64::MAX as f64 {
            MAX_REQUEST
        } else if left < 0 {
            -MAX_REQUEST
        } else {
            left
        }
    }
}
