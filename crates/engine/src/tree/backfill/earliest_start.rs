//! Finds the earliest time at which a Workload can start, if no other starts and all run to their time limits.

use std::iter::Peekable;
use std::sync::Arc;

use super::overtaking::ReservationView;
use super::reservation::{BackfillReservation, Readiness, ReservationRank};
use crate::expected_end::{ExpectedEnd, UNKNOWN};
use crate::tree::Tree;
use crate::tree::admission::flavors::{FlavorAssigner, FlavorCursor};
use crate::tree::admission::verdict::Plan;
use crate::tree::pending::Pending;
use crate::tree::quota::admitted::{Admitted, AdmittedSet};
use crate::tree::quota::layout::{Layout, Member};
use crate::tree::quota::ledger::{Ledger, Usage};
use crate::{NodeCache, Time, WorkloadId};

struct Departure<'a> {
    id: WorkloadId,
    at: Time,
    /// None for a Workload of another tree, which leaves only room on nodes.
    quota: Option<(Member, &'a Usage)>,
    admitted: Option<&'a Arc<Admitted>>,
}

/// The tree as it will be after some number of departures.
struct FutureTree<'a, Departures: Iterator> {
    tree: &'a Tree,
    nodes: &'a NodeCache,
    pending: &'a Pending,
    ledger: Ledger,
    /// Empty if the Workload may not preempt.
    admitted_in: Vec<AdmittedSet>,
    heeds_protection: bool,
    seen: Vec<Departure<'a>>,
    unseen: Peekable<Departures>,
    /// The departures that have been applied: a prefix of `seen`.
    gone: Vec<WorkloadId>,
}

/// None if the Workload would not fit even with every other Workload gone.
pub(crate) fn plan_reservation(tree: &Tree, pending: &Arc<Pending>, nodes: &NodeCache) -> Option<BackfillReservation> {
    let mut future = future_of(tree, pending, nodes, false);
    let (at, plan) = future.earliest()?;
    let protections = plan.victims.iter().filter_map(|victim| victim.admitted.safe_until());
    let Some(safe_until) = protections.max().filter(|end| *end > at.max(tree.now)) else {
        return Some(future.into_reservation(pending, at, plan));
    };
    // Other Workloads may end and make room before those victims have had their minimum run time.
    let mut other = future_of(tree, pending, nodes, true);
    Some(match other.earliest().filter(|(at, _)| *at <= safe_until) {
        Some((at, plan)) => other.into_reservation(pending, at, plan),
        None => future.into_reservation(pending, safe_until, plan),
    })
}

fn future_of<'a>(
    tree: &'a Tree,
    pending: &'a Pending,
    nodes: &'a NodeCache,
    heeds_protection: bool,
) -> FutureTree<'a, impl Iterator<Item = Departure<'a>>> {
    let ledger = tree.held_and_nominated();
    let preempts = tree.layout.queues[pending.queue].spec.preemption.allows_any();
    let admitted_in = if preempts { tree.admitted_in.clone() } else { Vec::new() };
    let is_for_share = tree.layout.queues[pending.queue].reserves_for_share;
    let counts = move |departure: &Departure| match departure.admitted {
        _ if !is_for_share => true,
        Some(admitted) => !tree.may_never_free(pending.queue, admitted),
        // A preemptor of this tree will end. So will a Workload of another tree, if it has a time limit.
        None => departure.quota.is_some() || departure.at < UNKNOWN,
    };
    let unseen = departures(tree, nodes, !pending.class.node_needs.is_empty()).filter(counts).peekable();
    let (seen, gone) = (Vec::new(), Vec::new());
    FutureTree { tree, nodes, pending, ledger, admitted_in, heeds_protection, seen, unseen, gone }
}

/// In the order of their ends. Preemptors that have yet to start come last.
fn departures<'a>(tree: &'a Tree, nodes: &'a NodeCache, needs_nodes: bool) -> impl Iterator<Item = Departure<'a>> {
    let mut in_tree = tree.expected_ends.iter_from(&ExpectedEnd::FIRST).peekable();
    let others = nodes.expected_ends().take_while(move |_| needs_nodes);
    let mut others = others.filter(|(_, queue)| !tree.layout.spec.queues.contains_key(queue)).peekable();
    let running = std::iter::from_fn(move || {
        if let Some((expected_end, _)) =
            others.next_if(|(other, _)| in_tree.peek().is_none_or(|next| *other < next.expected_end()))
        {
            return Some(Departure { id: expected_end.id, at: expected_end.at, quota: None, admitted: None });
        }
        let admitted = in_tree.next()?;
        let quota = Some((admitted.queue, &admitted.usage));
        Some(Departure { id: admitted.id(), at: admitted.expected_end().at, quota, admitted: Some(admitted) })
    });
    running.chain(tree.nominations.all.iter().map(|nomination| Departure {
        id: nomination.pending.id(),
        at: UNKNOWN,
        quota: Some((nomination.pending.queue, &nomination.usage)),
        admitted: None,
    }))
}

impl<'a, Departures: Iterator<Item = Departure<'a>>> FutureTree<'a, Departures> {
    fn into_reservation(mut self, pending: &Arc<Pending>, at: Time, plan: Plan) -> BackfillReservation {
        let Self { tree, nodes, .. } = self;
        let (layout, holder, needs_nodes) = (&*tree.layout, pending.key.seniority(), !plan.requests.is_empty());
        let gone = || Vec::from_iter(self.gone.iter().copied().chain(plan.victim_ids()));
        let node_reservation =
            needs_nodes.then(|| nodes.node_reservation(holder, at, &plan.requests, &gone())).flatten().map(Arc::new);
        let (mut usage, mut for_own_queue) = (plan.choice.usage.clone(), node_reservation.clone());
        if at == UNKNOWN && pending.key.queued_at <= layout.queues[pending.queue].spec.overdue_cutoff(tree.now) {
            // The holder is overdue, so the guess at which Workload ends first has failed for long enough. Reserve on
            // every flavor and node that could take the holder.
            self.move_to(self.seen.partition_point(|departure| departure.at < UNKNOWN));
            for (slot, amount) in on_every_flavor(layout, pending).iter() {
                usage.add(slot, (amount - usage.get(slot)).max(0));
            }
            for_own_queue =
                needs_nodes.then(|| Arc::new(nodes.reserve_everywhere(holder, at, &plan.requests, &self.gone)));
        } else {
            for victim in &plan.victims {
                self.ledger.remove(layout, victim.admitted.queue, &victim.admitted.usage);
                self.gone.push(victim.admitted.id());
            }
        }
        BackfillReservation {
            pending: pending.clone(),
            rank: ReservationRank::of(layout, &tree.held, pending, plan.choice.borrowing),
            at,
            node_reservation,
            for_own_queue,
            usage,
            ledger: self.ledger.into(),
            gone: self.gone.into_iter().collect(),
            far_ahead: tree.far_ahead_of(pending),
            readiness: Readiness::Waiting,
        }
    }

    /// Doubles the number of departures until the Workload fits, then bisects. The state is left at the time found.
    fn earliest(&mut self) -> Option<(Time, Plan)> {
        let (mut too_few, mut enough) = (0, 0);
        let mut plan = loop {
            match self.plan_after(enough) {
                Some(plan) => break plan,
                None if self.gone.len() < enough => return None,
                None => (too_few, enough) = (enough + 1, enough * 2 + 1),
            }
        };
        enough = self.gone.len();
        while too_few < enough {
            let middle = too_few.midpoint(enough);
            match self.plan_after(middle) {
                Some(found) => (enough, plan) = (middle, found),
                None => too_few = middle + 1,
            }
        }
        let Some(at) = self.seen[..enough].last().map(|last| last.at) else { return Some((Time::MIN, plan)) };
        // Workloads that end at the very same time also free quota, which other Workloads may then use.
        self.seen.extend(std::iter::from_fn(|| self.unseen.next_if(|next| next.at == at && at < UNKNOWN)));
        let with_ties = self.seen.partition_point(|departure| departure.at <= at);
        if at < UNKNOWN
            && with_ties > enough
            && let Some(plan) = self.plan_after(with_ties)
        {
            return Some((at, plan));
        }
        self.move_to(enough);
        Some((at, plan))
    }

    fn plan_after(&mut self, departures: usize) -> Option<Plan> {
        self.move_to(departures);
        let Self { tree, nodes, pending, .. } = *self;
        let last_end = self.seen[..self.gone.len()].last().map_or(Time::MIN, |last| last.at);
        let moment = self.heeds_protection.then_some(last_end.max(tree.now));
        let admitted_in = &Vec::from_iter(self.admitted_in.iter().map(|admitted_in| admitted_in.protected_at(moment)));
        let (is_reclaim_blocked, view) =
            (tree.preemption_budget.blocks(pending.queue), ReservationView::After(&self.gone));
        let mut flavor_assigner = FlavorAssigner {
            layout: &tree.layout,
            admitted_in,
            pending_victims: None,
            ledger: &mut self.ledger,
            nodes,
            pending,
            is_reclaim_blocked,
            view,
        };
        flavor_assigner.verdict(FlavorCursor::new()).into_plan()
    }

    fn move_to(&mut self, departures: usize) {
        let layout = &*self.tree.layout;
        self.seen.extend(self.unseen.by_ref().take(departures.saturating_sub(self.seen.len())));
        let (from, to) = (self.gone.len(), departures.min(self.seen.len()));
        for Departure { id, quota, admitted, .. } in &self.seen[from.min(to)..from.max(to)] {
            let admitted_in = admitted.and_then(|admitted| Some((self.admitted_in.get_mut(admitted.queue)?, admitted)));
            if from < to {
                self.gone.push(*id);
                quota.inspect(|(queue, usage)| self.ledger.remove(layout, *queue, usage));
                admitted_in.and_then(|(admitted_in, admitted)| admitted_in.remove(&admitted.rank));
            } else {
                quota.inspect(|(queue, usage)| self.ledger.add(layout, *queue, usage));
                admitted_in.into_iter().for_each(|(admitted_in, admitted)| admitted_in.insert(admitted.clone()));
            }
        }
        self.gone.truncate(to);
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
