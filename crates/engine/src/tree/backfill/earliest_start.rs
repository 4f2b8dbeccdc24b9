//! Finds the earliest time at which a Workload can start, if no other starts and all run to their time limits.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::future::{Future, Outlook};
use super::overtaking::ReservationView;
use super::reservation::{BackfillReservation, FutureUsage, Readiness, ReservationRank};
use crate::expected_end::UNKNOWN;
use crate::tree::Tree;
use crate::tree::admission::flavors::{FlavorAssigner, FlavorCursor};
use crate::tree::admission::verdict::Plan;
use crate::tree::pending::Pending;
use crate::tree::pending::quota_bound::QuotaBound;
use crate::tree::preemption::victims::VictimPool;
use crate::tree::quota::admitted::Exemptions;
use crate::tree::quota::layout::Layout;
use crate::tree::quota::ledger::Usage;
use crate::windows::Counted;
use crate::{NodeCache, Time};

/// Plans the reservations of one tree. The holders share the work of running the tree forward.
pub(super) struct ReservationPlanner<'a> {
    tree: &'a Tree,
    nodes: &'a NodeCache,
    futures: Vec<Future<'a>>,
    usages: Vec<FutureUsage>,
    /// The usages that several reservations can share, by the index of their future and their number of departures.
    shared: FxHashMap<(usize, usize), usize>,
}

/// The search for one holder's start.
struct StartSearch<'a, 'b> {
    tree: &'a Tree,
    nodes: &'a NodeCache,
    pending: &'b Pending,
    pool: VictimPool<'a>,
    bound: QuotaBound<'a>,
    future: &'b mut Future<'a>,
    heeds_protection: bool,
}

impl<'a> ReservationPlanner<'a> {
    pub(super) fn new(tree: &'a Tree, nodes: &'a NodeCache) -> Self {
        Self { tree, nodes, futures: Vec::new(), usages: Vec::new(), shared: FxHashMap::default() }
    }

    /// None if the Workload would not fit even with every other Workload gone.
    pub(super) fn plan(&mut self, pending: &Arc<Pending>) -> Option<BackfillReservation> {
        let (tree, nodes, index) = (self.tree, self.nodes, self.future_for(pending));
        let pool = tree.victim_pool(pending.queue);
        let bound = QuotaBound::new(&tree.layout, pending.queue, pool, pending.key, || None);
        let future = &mut self.futures[index];
        let mut search = StartSearch { tree, nodes, pending, pool, bound, future, heeds_protection: false };
        let (at, plan) = search.earliest()?;
        let protections = plan.victims.iter().filter_map(|victim| victim.admitted.safe_until());
        let Some(safe_until) = protections.max().filter(|end| *end > at.max(tree.now)) else {
            return Some(self.reserve(index, pending, at, plan));
        };
        // Other Workloads may end and make room before those victims have had their minimum run time.
        let departures = search.future.gone.len();
        search.heeds_protection = true;
        if let Some((at, plan)) = search.earliest().filter(|(at, _)| *at <= safe_until) {
            return Some(self.reserve(index, pending, at, plan));
        }
        search.future.move_to(departures);
        Some(self.reserve(index, pending, safe_until, plan))
    }

    /// The usages that the planned reservations refer to.
    pub(super) fn into_usages(self) -> Vec<FutureUsage> {
        self.usages
    }

    fn future_for(&mut self, pending: &Pending) -> usize {
        let by_share_of = self.tree.layout.queues[pending.queue].reserves_for_share.then_some(pending.queue);
        let outlook = Outlook { needs_nodes: !pending.class.node_needs.is_empty(), by_share_of };
        self.futures.iter().position(|future| future.outlook == outlook).unwrap_or_else(|| {
            self.futures.push(Future::new(self.tree, self.nodes, outlook));
            self.futures.len() - 1
        })
    }

    /// The future with this index must be at the holder's start.
    fn reserve(&mut self, index: usize, pending: &Arc<Pending>, at: Time, mut plan: Box<Plan>) -> BackfillReservation {
        let (tree, nodes, future) = (self.tree, self.nodes, &mut self.futures[index]);
        let (layout, holder, needs_nodes) = (&*tree.layout, pending.key.seniority(), !plan.requests.is_empty());
        let gone = Vec::from_iter(future.gone.iter().copied().chain(plan.victim_ids()));
        let node_reservation =
            needs_nodes.then(|| nodes.node_reservation(holder, at, &plan.requests, &gone)).flatten().map(Arc::new);
        let (mut usage, mut for_own_queue) = (plan.choice.usage, node_reservation.clone());
        // What an advance reservation keeps from the holder is not left over for other Workloads either.
        let (applicant, asked) = (pending.applicant(layout), usage.clone());
        if !nodes.windows.is_empty() && !nodes.windows.shares_queue_with_team(applicant) {
            for (slot, (flavor, resource), _) in pending.named(layout, &asked) {
                let left = nodes.windows.left(applicant, (flavor, resource), Counted::AllBut(&gone));
                let available = future.ledger.available(layout, pending.queue, slot);
                usage.add(slot, left.map_or(0, |(left, _)| (available - left).max(0)));
            }
        }
        let is_overdue = pending.key.queued_at <= layout.queues[pending.queue].spec.overdue_cutoff(tree.now);
        if at == UNKNOWN && is_overdue {
            // The guess at which Workload ends first has failed for long enough. Reserve on every flavor and node that
            // could take the holder.
            let with_limits = future.departures_by(UNKNOWN - 1);
            future.move_to(with_limits);
            for (slot, amount) in on_every_flavor(layout, pending).iter() {
                usage.add(slot, (amount - usage.get(slot)).max(0));
            }
            for_own_queue =
                needs_nodes.then(|| Arc::new(nodes.reserve_everywhere(holder, at, &plan.requests, &future.gone)));
            plan.victims.clear();
        }
        let mut future_usage = self.usages.len();
        if plan.victims.is_empty() && at == future.time() {
            future_usage = *self.shared.entry((index, future.gone.len())).or_insert(future_usage);
        }
        if future_usage == self.usages.len() {
            self.usages.push(FutureUsage::new(layout, at, (&future.ledger, &future.gone), &plan.victims));
        }
        BackfillReservation {
            pending: pending.clone(),
            queue: pending.queue,
            rank: ReservationRank::of(layout, (&tree.held, &tree.borrowers.scores), pending, plan.choice.borrowing),
            at,
            node_reservation,
            for_own_queue,
            usage,
            future_usage,
            far_ahead: tree.far_ahead_of(pending),
            readiness: Readiness::Waiting,
        }
    }
}

impl StartSearch<'_, '_> {
    /// Doubles the number of departures until the Workload fits, then bisects. The future is left at the time found.
    fn earliest(&mut self) -> Option<(Time, Box<Plan>)> {
        let (mut too_few, mut enough) = (0, 0);
        let mut plan = loop {
            match self.plan_after(enough) {
                Some(plan) => break plan,
                None if self.future.gone.len() < enough => return None,
                None => (too_few, enough) = (enough + 1, enough * 2 + 1),
            }
        };
        enough = self.future.gone.len();
        while too_few < enough {
            let middle = too_few.midpoint(enough);
            match self.plan_after(middle) {
                Some(found) => (enough, plan) = (middle, found),
                None => too_few = middle + 1,
            }
        }
        self.future.move_to(enough);
        let at = self.future.time();
        // Workloads that end at the very same time also free quota, which other Workloads may then use.
        if enough > 0 && at < UNKNOWN {
            let with_ties = self.future.departures_by(at);
            match (with_ties > enough).then(|| self.plan_after(with_ties)).flatten() {
                Some(with_more_quota) => plan = with_more_quota,
                None => self.future.move_to(enough),
            }
        }
        Some((at, plan))
    }

    fn plan_after(&mut self, departures: usize) -> Option<Box<Plan>> {
        self.future.move_to(departures);
        let Self { tree, nodes, pending, .. } = *self;
        if self.bound.rules_out(&self.future.ledger, pending) {
            return None;
        }
        let unprotected_by = if self.heeds_protection { self.future.time().max(tree.now) } else { Time::MAX };
        let Future { ledger, gone, positions, .. } = &mut *self.future;
        let is_left_out = &|id| positions.get(&id).is_some_and(|position| *position < gone.len());
        let pool = VictimPool { exemptions: Exemptions { is_left_out, unprotected_by }, ..self.pool };
        let view = ReservationView::After(gone);
        FlavorAssigner { layout: &tree.layout, pool, ledger, nodes, pending, view }
            .verdict(FlavorCursor::new())
            .into_plan()
    }
}

/// What the Workload needs, once on each flavor that is large enough for it.
fn on_every_flavor(layout: &Layout, pending: &Pending) -> Usage {
    let mut usage = Usage::default();
    for need in &pending.class.needs {
        for slots in need.offers(layout, pending.queue) {
            let amounts = need.resources.iter().map(|&(resource, size)| (slots[resource], pending.min_sizes[size]));
            if amounts.clone().all(|(slot, amount)| amount <= layout.limits(pending.queue, slot).ceiling) {
                amounts.for_each(|(slot, amount)| usage.add(slot, amount));
            }
        }
    }
    usage
}
