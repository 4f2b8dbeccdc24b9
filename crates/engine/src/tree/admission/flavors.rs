//! Choosing a flavor for each need of a Workload, given how many pods it starts with.

use smallvec::{SmallVec, smallvec};

use super::node_fit::{for_room, last_mismatch};
use crate::node_cache::{FitTracker, PodSetRequest};
use crate::tree::backfill::overtaking::ReservationView;
use crate::tree::pending::{Need, Pending};
use crate::tree::preemption::victims::{Victim, VictimPool, VictimSearch};
use crate::tree::quota::layout::{Layout, Slot};
use crate::tree::quota::ledger::{Ledger, Usage};
use crate::windows::Counted;

use crate::{Admission, Amount, AssignedResource, Assignment, Fungibility, Name, NodeCache, VictimPolicy};

pub(crate) type Counts = SmallVec<[u32; 4]>;

/// For each need, the flavor at which its search begins. Empty if all begin at the first.
pub(crate) type FlavorCursor = SmallVec<[u8; 8]>;

/// What it takes to get an amount, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FitMode {
    Fit,
    /// Preempting in other queues only.
    Reclaim,
    Preempt,
    /// The queue is entitled to preempt for it, but there are not enough victims.
    Blocked,
}

#[derive(Clone, Copy)]
struct Cost {
    mode: FitMode,
    borrowing: u32,
}

impl Cost {
    /// Lower is better.
    fn rank(self, rules: Fungibility) -> impl Ord {
        let borrowing_first = if rules.prefer_preemption { self.borrowing } else { 0 };
        (self.mode == FitMode::Blocked, borrowing_first, self.mode, self.borrowing)
    }

    fn ends_search(self, rules: Fungibility) -> bool {
        let acceptable = match self.mode {
            FitMode::Fit => true,
            FitMode::Reclaim | FitMode::Preempt => !rules.next_if_preempting,
            FitMode::Blocked => false,
        };
        acceptable && (self.borrowing == 0 || !rules.next_if_borrowing)
    }
}

/// Which flavors a search considers.
#[derive(Clone, Copy, PartialEq)]
enum Flavors {
    /// The flavors that need no preemption.
    Free,
    All,
}

/// What it would cost to meet one need from one flavor.
struct Offer {
    flavor: usize,
    /// Of the resource that costs most.
    cost: Cost,
    borrowing: u32,
    contested: SmallVec<[Slot; 2]>,
}

impl Offer {
    fn free(flavor: usize) -> Self {
        Self { flavor, cost: Cost { mode: FitMode::Fit, borrowing: 0 }, borrowing: 0, contested: SmallVec::new() }
    }
}

/// A flavor for every need.
#[derive(Clone, Default)]
pub(crate) struct Choice {
    pub(crate) counts: Counts,
    flavors: SmallVec<[u8; 8]>,
    pub(crate) usage: Usage,
    /// The greatest height in the tree that any resource is borrowed from. 0 if nothing is borrowed.
    pub(crate) borrowing: u32,
    /// The slots that have too little free for this choice.
    pub(crate) contested: SmallVec<[Slot; 2]>,
}

impl Choice {
    pub(crate) fn flavors(&self) -> impl Iterator<Item = usize> {
        self.flavors.iter().copied().map(usize::from)
    }

    pub(crate) fn admission(&self, layout: &Layout, pending: &Pending) -> Admission {
        let mut pod_sets: Vec<_> =
            self.counts.iter().map(|&count| Assignment { count, resources: Vec::new(), placement: None }).collect();
        for (need, &flavor) in pending.class.needs.iter().zip(&self.flavors) {
            let (group, assignment) =
                (&layout.queues[pending.queue].spec.groups[need.group], &mut pod_sets[need.pod_set]);
            assignment.resources.extend(need.resources.iter().map(|&(resource, size)| AssignedResource {
                resource: group.resources[resource].clone(),
                flavor: group.flavors[usize::from(flavor)].flavor.name.clone(),
                amount: pending.amount(size, assignment.count),
            }));
        }
        Admission { pod_sets }
    }
}

/// Evaluates one pending Workload against the quota and the room that are in use.
pub(crate) struct FlavorAssigner<'a> {
    pub(crate) layout: &'a Layout,
    pub(crate) pool: VictimPool<'a>,
    pub(crate) ledger: &'a mut Ledger,
    pub(crate) nodes: &'a NodeCache,
    pub(crate) pending: &'a Pending,
    pub(crate) view: ReservationView<'a>,
}

impl FlavorAssigner<'_> {
    /// Returns the flavors, if every need finds one, and a cursor to the flavors that were not tried.
    pub(crate) fn choose(&mut self, counts: Counts, cursor: &FlavorCursor) -> (Option<Choice>, FlavorCursor) {
        let needs = &self.pending.class.needs;
        let (mut choice, mut next_cursor) = (Choice { counts, ..Choice::default() }, smallvec![0; needs.len()]);
        let trimmed =
            |cursor: FlavorCursor| if cursor.iter().all(|&start| start == 0) { FlavorCursor::new() } else { cursor };
        for (index, need) in needs.iter().enumerate() {
            let start = cursor.get(index).copied().unwrap_or_default();
            let Some((offer, next)) = self.best_offer(need, &choice, start.into()) else {
                let in_set = needs.iter().zip(&mut next_cursor).filter(|(other, _)| other.pod_set == need.pod_set);
                in_set.for_each(|(_, start)| *start = 0);
                return (None, trimmed(next_cursor));
            };
            let slots = &self.layout.queues[self.pending.queue].slots[need.group][offer.flavor];
            for &(resource, size) in &need.resources {
                choice.usage.add(slots[resource], self.pending.amount(size, choice.counts[need.pod_set]));
            }
            choice.flavors.push(offer.flavor as u8);
            choice.borrowing = choice.borrowing.max(offer.borrowing);
            choice.contested.extend(offer.contested);
            next_cursor[index] = next as u8;
        }
        // Only now is it known what the later pod sets take.
        for (index, need) in needs.iter().enumerate().filter(|(_, need)| self.is_empty(need)) {
            if let Some(flavor) = self.flavor_to_grow_on(need, &choice.usage) {
                choice.flavors[index] = flavor as u8;
            }
        }
        (Some(choice), trimmed(next_cursor))
    }

    /// Also returns the first flavor that was not tried, or 0 if all were.
    fn best_offer(&mut self, need: &Need, so_far: &Choice, start: usize) -> Option<(Offer, usize)> {
        if self.is_empty(need) {
            let flavor = self.flavor_to_grow_on(need, &so_far.usage)?;
            return Some((Offer::free(flavor), 0));
        }
        // Looking for victims is slow, and needless if a flavor with free quota wins anyway.
        let rules = self.layout.queues[self.pending.queue].spec.fungibility;
        if need.has_choice()
            && rules.prefers_free_quota()
            && self.layout.takes_shortcuts()
            && let Some(free) = self.best_among(need, so_far, (start, Flavors::Free))
        {
            return Some(free);
        }
        self.best_among(need, so_far, (start, Flavors::All))
    }

    fn best_among(&mut self, need: &Need, so_far: &Choice, (start, among): (usize, Flavors)) -> Option<(Offer, usize)> {
        let queue = &self.layout.queues[self.pending.queue];
        let (rules, flavors) = (queue.spec.fungibility, queue.slots[need.group].len());
        let mut best: Option<Offer> = None;
        for flavor in (start..flavors).filter(|&flavor| need.allows(flavor)) {
            let Some(offer) = self.offer(need, so_far, (flavor, among)) else { continue };
            if offer.cost.ends_search(rules) {
                return Some((offer, (flavor + 1) % flavors));
            }
            if best.as_ref().is_none_or(|best| offer.cost.rank(rules) < best.cost.rank(rules)) {
                best = Some(offer);
            }
        }
        Some((best?, 0))
    }

    fn offer(&mut self, need: &Need, so_far: &Choice, (flavor, among): (usize, Flavors)) -> Option<Offer> {
        let (layout, pending) = (self.layout, self.pending);
        let queue = &layout.queues[pending.queue];
        let asked = need.resources.iter().filter(|(_, size)| pending.amount(*size, 1) > 0).map(|&(resource, size)| {
            let slot = queue.slots[need.group][flavor][resource];
            (slot, so_far.usage.get(slot) + pending.amount(size, so_far.counts[need.pod_set]))
        });
        let qualifies =
            |(slot, amount)| (among == Flavors::All || self.is_free(slot, amount)) && self.is_attainable(slot, amount);
        if !asked.clone().all(qualifies) {
            return None;
        }
        let is_refused = |counted: Counted| {
            let windows = &self.nodes.windows;
            !windows.is_empty() && pending.is_refused((layout, windows), &asked.clone().collect(), counted)
        };
        let is_reserved = is_refused(Counted::AllBut(self.view.ended()));
        if is_reserved && (among == Flavors::Free || !self.pool.rules.allows_any() || is_refused(Counted::Nobody)) {
            return None;
        }
        let requests = pending.requests(layout, &so_far.counts, so_far.flavors().chain([flavor]));
        if layout.checks_nodes()
            && (self.leaves_group(need, so_far, flavor) || last_mismatch(self.nodes, &requests).is_some())
        {
            return None;
        }
        let mut offer = Offer::free(flavor);
        for (slot, amount) in asked.clone() {
            let cost = self.cost(need, slot, amount);
            if cost.rank(queue.spec.fungibility) > offer.cost.rank(queue.spec.fungibility) {
                offer.cost = cost;
            }
            offer.borrowing = offer.borrowing.max(cost.borrowing);
            offer.contested.extend((cost.mode != FitMode::Fit).then_some(slot));
        }
        if is_reserved {
            // Other Workloads hold what a reservation leaves, and preempting some of them may free it.
            offer.contested = asked.clone().map(|(slot, _)| slot).collect();
            let victims = self.victims(&asked.clone().collect(), &offer.contested, &[]);
            if victims.is_empty() {
                return None;
            }
            offer.cost.mode = offer.cost.mode.max(self.mode(&victims));
        }
        // With only one flavor there is nothing to compare. Reservations and room are checked when the plan is made.
        if !need.has_choice() {
            return Some(offer);
        }
        let wanted = || {
            let added = asked.clone().map(|(slot, amount)| (slot, amount - so_far.usage.get(slot)));
            Usage::from_iter(so_far.usage.iter().chain(added))
        };
        let (borrowing, is_free) =
            (so_far.borrowing.max(offer.borrowing), so_far.contested.is_empty() && offer.contested.is_empty());
        if is_free && self.sees_reservations() && self.would_delay(&wanted(), borrowing, &[]) {
            return None;
        }
        let requests = self.avoiding_reserved_nodes(for_room(requests), borrowing);
        if !self.has_room(&requests) {
            if among == Flavors::Free {
                return None;
            }
            let victims = self.victims_for_room(&wanted(), &requests);
            offer.cost.mode = offer.cost.mode.max(self.mode(&victims));
        }
        Some(offer)
    }

    fn topology_group(&self, need: &Need) -> Option<&Name> {
        self.pending.workload.pod_sets[need.pod_set].profile.as_ref()?.topology_request.as_ref()?.group.as_ref()
    }

    /// Whether the need's pod set has no pods, and no topology group whose flavor it must take.
    fn is_empty(&self, need: &Need) -> bool {
        self.pending.workload.pod_sets[need.pod_set].count == 0 && self.topology_group(need).is_none()
    }

    /// Whether an earlier pod set of the same topology group has taken another flavor.
    fn leaves_group(&self, need: &Need, so_far: &Choice, flavor: usize) -> bool {
        let group = |need: &Need| self.topology_group(need);
        let mut earlier = self.pending.class.needs.iter().zip(so_far.flavors());
        group(need).is_some()
            && earlier.any(|(other, taken)| other.group == need.group && group(other) == group(need) && taken != flavor)
    }

    fn is_free(&self, slot: Slot, amount: Amount) -> bool {
        amount == 0 || amount <= self.ledger.available(self.layout, self.pending.queue, slot)
    }

    /// Whether the amount is free, or the queue is entitled to preempt for it.
    fn is_attainable(&self, slot: Slot, amount: Amount) -> bool {
        let (layout, queue) = (self.layout, self.pending.queue);
        let (limits, rules) = (layout.limits(queue, slot), layout.queues[queue].spec.preemption);
        amount <= limits.ceiling
            && (amount <= limits.quota
                || rules.while_borrowing.is_some()
                || (layout.is_fair() && rules.reclaim != VictimPolicy::Never)
                || self.is_free(slot, amount)
                || self.ledger.borrowing(layout, queue, slot, amount).may_reclaim)
    }

    fn cost(&mut self, need: &Need, slot: Slot, amount: Amount) -> Cost {
        let (layout, queue) = (self.layout, self.pending.queue);
        if self.is_free(slot, amount) {
            return Cost { mode: FitMode::Fit, borrowing: self.ledger.borrowing(layout, queue, slot, amount).height };
        }
        // With one flavor, the victims only matter here for where the amount is borrowed from.
        if !need.has_choice()
            && layout.queues[queue].spec.fungibility.prefers_free_quota()
            && layout.takes_shortcuts()
            && let Some(borrowing) = self.borrowing_with_any_victims(slot, amount)
        {
            return Cost { mode: FitMode::Preempt, borrowing };
        }
        let victims = self.victims(&Usage::of(slot, amount), &[slot], &[]);
        victims.iter().for_each(|victim| self.ledger.remove(layout, victim.admitted.queue, &victim.admitted.usage));
        let borrowing = self.ledger.borrowing(layout, queue, slot, amount).height;
        victims.iter().for_each(|victim| self.ledger.add(layout, victim.admitted.queue, &victim.admitted.usage));
        Cost { mode: self.mode(&victims), borrowing }
    }

    /// None if the height that the amount is borrowed from may depend on the victims.
    fn borrowing_with_any_victims(&self, slot: Slot, amount: Amount) -> Option<u32> {
        let (layout, queue) = (self.layout, self.pending.queue);
        let beyond_quota = amount - self.ledger.spare(layout, queue, slot);
        match layout.parent(queue) {
            Some(parent) if beyond_quota > 0 => {
                let must_borrow =
                    parent == layout.root && beyond_quota > self.pool.own_queue_usage(self.pending).get(slot);
                must_borrow.then_some(layout.members[parent].height)
            }
            _ => Some(0),
        }
    }

    fn mode(&self, victims: &[Victim]) -> FitMode {
        if victims.is_empty() {
            FitMode::Blocked
        } else if victims.iter().any(|victim| victim.admitted.queue == self.pending.queue) {
            FitMode::Preempt
        } else {
            FitMode::Reclaim
        }
    }

    /// Any Workload that uses one of the same slots may be in the way on the nodes, so all slots count as contested.
    pub(crate) fn victims_for_room(&mut self, wanted: &Usage, requests: &[PodSetRequest]) -> Vec<Victim> {
        self.victims(wanted, &Vec::from_iter(wanted.iter().map(|(slot, _)| slot)), requests)
    }

    pub(crate) fn victims(&mut self, wanted: &Usage, contested: &[Slot], requests: &[PodSetRequest]) -> Vec<Victim> {
        let Self { layout, pool, pending, .. } = *self;
        if !pool.rules.allows_any() || pending.workload.is_preemption_gated {
            return Vec::new();
        }
        let mut room =
            (!requests.is_empty()).then(|| FitTracker::new(self.nodes, pending.id(), requests, self.view.ended()));
        let (ledger, room, preferred, tried) = (&mut *self.ledger, room.as_mut(), &[][..], Vec::new());
        let (windows, gone) =
            (&self.nodes.windows, if self.nodes.windows.is_empty() { Vec::new() } else { self.view.ended().to_vec() });
        VictimSearch {
            layout,
            pool,
            ledger,
            preemptor: pending,
            wanted,
            contested,
            room,
            preferred,
            tried,
            windows,
            gone,
        }
        .run()
    }
}
