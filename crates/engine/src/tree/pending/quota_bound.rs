//! An upper bound on the quota that a pending Workload could get, so that most of a long queue is never evaluated.
//!
//! The bound may be too high, which costs time. It must never be too low.

use smallvec::{SmallVec, smallvec};

use super::{Pending, RequestClass, SortKey};
use crate::tree::preemption::victims::VictimPool;
use crate::tree::quota::borrowers::Borrowers;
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
    lower: Option<Usage>,
}

/// By slot, the most that can be had on one ground.
type SlotLimits = SmallVec<[Amount; 6]>;

/// For a class with one need, the largest sizes that pass: one run of `width` amounts for each ground and flavor.
pub(crate) struct LargestSizes {
    amounts: SmallVec<[Amount; 8]>,
    width: usize,
}

/// A [`QuotaBound`] applied to the Workloads of one request class.
pub(crate) enum SizeFilter<'a> {
    OneNeed {
        largest: LargestSizes,
        /// For the Workloads whose time limit is over the given length.
        when_long: Option<(Amount, LargestSizes)>,
        /// The position of the time limit among the sizes, counted from their end.
        length_from_end: usize,
    },
    General {
        by_ground: Vec<SlotLimits>,
        layout: &'a Layout,
        queue: Member,
        class: &'a RequestClass,
    },
}

pub(crate) fn lies_within(sizes: &[Amount], limits: &[Amount]) -> bool {
    sizes.iter().zip(limits).all(|(size, limit)| size <= limit)
}

impl LargestSizes {
    fn covers(&self, sizes: &[Amount]) -> bool {
        let mut rest = &self.amounts[..];
        while let Some((limits, later)) = rest.split_at_checked(self.width) {
            if lies_within(sizes, limits) {
                return true;
            }
            rest = later;
        }
        false
    }
}

impl SizeFilter<'_> {
    /// Whether a Workload of these sizes could be admitted. If not, no larger Workload could.
    pub(crate) fn passes(&self, sizes: &[Amount]) -> bool {
        match self {
            Self::OneNeed { when_long: Some((longest_short, largest)), length_from_end, .. }
                if sizes[sizes.len() - length_from_end] > *longest_short =>
            {
                largest.covers(sizes)
            }
            Self::OneNeed { largest, .. } => largest.covers(sizes),
            Self::General { by_ground, layout, queue, class } => by_ground.iter().any(|most| {
                covers_each_need((layout, *queue), class, sizes, |slot| most[slot])
                    && covers_sums(most, &layout.queues[*queue].slots, class, sizes)
            }),
        }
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
            let lower = (may_outrank || takes_only_lower).then(lower).flatten();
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

    pub(crate) fn size_filter(&self, ledger: &Ledger, class: &'a RequestClass) -> SizeFilter<'a> {
        let Self { layout, queue, .. } = *self;
        let [need] = &class.needs[..] else {
            let limits = |&ground: &Ground| {
                let mut most: SlotLimits = smallvec![0; layout.slot_count()];
                for &slot in &layout.members[queue].slots {
                    most[slot] = self.most(ledger, ground, (slot, MAX_REQUEST));
                }
                most
            };
            return SizeFilter::General {
                by_ground: self.grounds().iter().map(limits).collect(),
                layout,
                queue,
                class,
            };
        };
        let largest = |left_over: &[(Slot, Amount)]| {
            let mut amounts = SmallVec::new();
            for &ground in self.grounds() {
                for slots in need.offers(layout, queue) {
                    for &(resource, _) in &need.resources {
                        let reserved = left_over.iter().find(|(slot, _)| *slot == slots[resource]);
                        amounts.push(self.most(ledger, ground, *reserved.unwrap_or(&(slots[resource], MAX_REQUEST))));
                    }
                }
            }
            LargestSizes { amounts, width: need.resources.len() }
        };
        SizeFilter::OneNeed {
            largest: largest(&[]),
            when_long: self.long_jobs.map(|limit| (limit.longest_short, largest(&limit.left_over))),
            length_from_end: 1 + usize::from(layout.queues[queue].spec.is_shortest_first()),
        }
    }

    fn grounds(&self) -> &'static [Ground] {
        match self.reclaim {
            None => &[Ground::Priority],
            Some(_) if self.layout.is_fair() && self.layout.policy.reclaim_within_nominal => {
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
        let highest_sibling = borrowers.of(layout, cohort).iter().find(|other| other.member.0 != member);
        let sibling_share = highest_sibling.map_or(0.0, |sibling| sibling.share.0.weighted());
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
}
