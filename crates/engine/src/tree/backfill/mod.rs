//! Keeps a reservation for the first pending Workload of each queue that backfills. That Workload is the *holder*.
//!
//! A change in the use of quota can move every reservation of the tree, so all are planned again together. A Workload
//! that a reservation binds is not admitted if it would delay the holder, so such admissions cannot make the reservation
//! later.

mod earliest_start;
mod for_share;
mod future;
pub(super) mod overtaking;
mod reservation;

use std::cell::Cell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::earliest_start::ReservationPlanner;
use self::overtaking::ReservationView;
use self::reservation::{BackfillReservation, FutureUsage, Readiness};
use super::Tree;
use super::admission::flavors::{FlavorAssigner, FlavorCursor};
use super::admission::verdict::{Plan, Verdict};
use super::pending::quota_bound::{LongJobLimit, QuotaBound};
use super::pending::{Need, Pending};
use super::quota::layout::{Layout, Member};
use crate::expected_end::{UNKNOWN, outlasts};
use crate::{Amount, NodeCache, Time, WorkloadId};

/// How many Workloads may be skipped to find a holder. A Workload is skipped if pods that never end keep it from its
/// nodes.
pub(crate) const MAX_PASSED_OVER: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReservedStart {
    pub holder: WorkloadId,
    /// None if the holder waits for a Workload without a time limit.
    pub at: Option<Time>,
}

#[derive(Clone, Default)]
pub(crate) struct Reservations {
    /// In the order of their queues.
    all: Vec<BackfillReservation>,
    /// Reservations that begin with the same Workloads gone share an entry.
    usages: Vec<FutureUsage>,
    /// The index of the reservation that a borrower would last have delayed. The next borrower is likely to as well.
    last_in_the_way: Cell<usize>,
    /// The version of the tree that the reservations are valid for, and the time at which they were made.
    basis: Option<(u64, Time)>,
    /// When a pending Workload next becomes overdue, or a running Workload is taken to be a server.
    expiry: Option<Time>,
}

impl Reservations {
    pub(crate) fn all(&self) -> &[BackfillReservation] {
        &self.all
    }

    pub(crate) fn of(&self, queue: Member) -> Option<&BackfillReservation> {
        self.all.binary_search_by_key(&queue, |reservation| reservation.queue).ok().map(|index| &self.all[index])
    }

    pub(crate) fn usage_at(&self, reservation: &BackfillReservation) -> &FutureUsage {
        &self.usages[reservation.future_usage]
    }

    /// What the queue's own reservation leaves for the Workloads that would still run at its start.
    pub(crate) fn long_job_limit(&self, layout: &Layout, queue: Member, now: Time) -> Option<LongJobLimit> {
        // A reservation by share does not bind the holder's own account.
        let reservation = self.of(queue).filter(|_| !layout.queues[queue].reserves_for_share)?;
        let longest_short = Amount::from(reservation.at) - Amount::from(now);
        Some(LongJobLimit { longest_short, left_over: reservation.left_over(layout, self.usage_at(reservation)) })
    }

    pub(crate) fn ready_holder(&self, queue: Member) -> Option<&Arc<Pending>> {
        self.of(queue)
            .filter(|reservation| reservation.readiness == Readiness::Ready)
            .map(|reservation| &reservation.pending)
    }

    pub(crate) fn expiry(&self) -> Option<Time> {
        self.expiry
    }

    pub(crate) fn invalidate(&mut self) {
        self.basis = None;
    }

    /// Returns whether the Workload had a reservation.
    pub(crate) fn cancel(&mut self, id: WorkloadId) -> bool {
        self.all.extract_if(.., |reservation| reservation.pending.id() == id).count() > 0
    }

    fn has_same_outline(&self, other: &Self) -> bool {
        let is_same = |(one, another): (&BackfillReservation, &BackfillReservation)| {
            (one.pending.id(), one.at, &one.far_ahead) == (another.pending.id(), another.at, &another.far_ahead)
                && self.usage_at(one).gone.len() == other.usage_at(another).gone.len()
        };
        self.all.len() == other.all.len() && self.all.iter().zip(&other.all).all(is_same)
    }

    /// Moves the start of each yielding reservation to `at`.
    fn postpone_yielding(&mut self, at: Time) {
        let mut copies = FxHashMap::default();
        for reservation in self.all.iter_mut().filter(|reservation| reservation.readiness == Readiness::Yielding) {
            reservation.at = at;
            reservation.future_usage = *copies.entry(reservation.future_usage).or_insert_with_key(|&original| {
                self.usages.push(FutureUsage { at, ..self.usages[original].clone() });
                self.usages.len() - 1
            });
        }
    }
}

impl Tree {
    /// Updates the reservations. If an arrival or time alone has changed any, every pending Workload is evaluated
    /// again.
    pub(crate) fn refresh_reservations(&mut self, nodes: &mut NodeCache) {
        if self.update_reservations(nodes).is_some_and(|old| !old.has_same_outline(&self.reservations)) {
            self.version += 1;
            self.reservations.basis = Some((self.version, self.now));
        }
    }

    /// Returns the old reservations if they were out of date.
    pub(crate) fn update_reservations(&mut self, nodes: &mut NodeCache) -> Option<Reservations> {
        let Reservations { basis, expiry, .. } = self.reservations;
        let is_current = basis.is_some_and(|(version, made_at)| version == self.version && made_at <= self.now)
            && expiry.is_none_or(|expiry| self.now < expiry)
            && self
                .reservations
                .all
                .iter()
                .all(|reservation| reservation.far_ahead == self.far_ahead_of(&reservation.pending));
        if is_current || self.layout.backfilling.is_empty() {
            return None;
        }
        let (layout, old) = (self.layout.clone(), std::mem::take(&mut self.reservations));
        let (mut planner, mut hopeless) = (ReservationPlanner::new(self, nodes), Vec::new());
        let mut all = Vec::with_capacity(old.all.len() + 1);
        all.extend(
            layout
                .backfilling
                .iter()
                .filter_map(|&queue| self.reserve_for(queue, &old, (&mut planner, nodes), &mut hopeless)),
        );
        let usages = planner.into_usages();
        for pending in hopeless {
            if self.is_kept_out(&pending, nodes) {
                self.park_for_reservation(pending, nodes)
            } else {
                self.park(pending, nodes)
            }
        }
        self.reservations =
            Reservations { all, usages, last_in_the_way: old.last_in_the_way.clone(), basis: None, expiry: None };

        let readinesses = Vec::from_iter((0..self.reservations.all.len()).map(|index| self.readiness(index, nodes)));
        self.reservations
            .all
            .iter_mut()
            .zip(readinesses)
            .for_each(|(reservation, readiness)| reservation.readiness = readiness);
        let waiting = self.reservations.all.iter().filter(|reservation| reservation.readiness != Readiness::Yielding);
        let foreign = nodes.node_reservations().filter(|(queue, _)| !layout.spec.queues.contains_key(*queue));
        let moments = waiting.map(|reservation| reservation.at).chain(foreign.map(|(_, on_nodes)| on_nodes.at));
        if let Some(first_moment) = moments.min() {
            self.reservations.postpone_yielding(first_moment);
        }
        self.reservations.expiry = layout.backfilling.iter().filter_map(|&queue| self.next_overdue(queue)).min();
        self.reservations.basis = Some((self.version, self.now));
        Some(old)
    }

    /// Workloads that are skipped because they could never start, or an advance reservation keeps them out, are added to
    /// `hopeless`.
    fn reserve_for(
        &self,
        queue: Member,
        old: &Reservations,
        planner: (&mut ReservationPlanner, &NodeCache),
        hopeless: &mut Vec<Arc<Pending>>,
    ) -> Option<BackfillReservation> {
        let is_no_preemptor = |pending: &&Arc<Pending>| self.nominations.get(pending.id()).is_none();
        if let Some(in_order) = self.pending_in[queue].in_plain_order() {
            return self.reserve_for_first(in_order.filter(is_no_preemptor), planner, hopeless);
        }
        let holder = old.of(queue).map(|reservation| &reservation.pending).filter(is_no_preemptor);
        let preferred = holder.filter(|_| !self.layout.queues[queue].reserves_for_share);
        let (scores, preferred) = (&self.admitted_in[queue].scores, preferred.map(|holder| &*holder.workload));
        let in_order = self.pending_in[queue].in_reservation_order(scores, preferred, self.now);
        self.reserve_for_first(in_order.filter(is_no_preemptor), planner, hopeless)
    }

    fn reserve_for_first<'a>(
        &self,
        mut candidates: impl Iterator<Item = &'a Arc<Pending>>,
        (planner, nodes): (&mut ReservationPlanner, &NodeCache),
        hopeless: &mut Vec<Arc<Pending>>,
    ) -> Option<BackfillReservation> {
        let mut passed_over = 0;
        while passed_over < MAX_PASSED_OVER {
            let next = candidates.next()?;
            if self.layout.queues[next.queue].reserves_for_share && !self.is_behind_on_share(next, nodes) {
                return None;
            }
            // Flavors are chosen greedily, so several pod sets may fit a busy queue and not an empty one.
            let may_fit_when_busy =
                || next.workload.pod_sets.len() > 1 && next.class.needs.iter().any(Need::has_choice);
            match planner.plan(next) {
                Some(reservation) => return Some(reservation),
                None if self.is_kept_out(next, nodes) => hopeless.push(next.clone()),
                None if may_fit_when_busy() && passed_over < MAX_PASSED_OVER / 2 => passed_over += 1,
                None if self.can_never_start(next, nodes) => hopeless.push(next.clone()),
                None => passed_over += 1,
            }
        }
        None
    }

    fn readiness(&mut self, index: usize, nodes: &NodeCache) -> Readiness {
        let BackfillReservation { pending, at, .. } = &self.reservations.all[index];
        let bound = QuotaBound::new(&self.layout, pending.queue, self.victim_pool(pending.queue), pending.key, || None);
        if bound.rules_out(&self.held, pending) {
            return Readiness::Waiting;
        }
        let (pending, is_due) = (pending.clone(), *at == Time::MIN);
        if let Verdict::Admissible(plan) = self.evaluate_beside_nominations(&pending, FlavorCursor::new(), nodes) {
            let may_preempt = !self.waits_for_preemptor(pending.queue) && !self.cycles.refused.contains(&pending.id());
            let is_ready = (plan.victims.is_empty() || may_preempt) && self.has_quota(pending.queue, &plan);
            return if is_ready { Readiness::Ready } else { Readiness::Waiting };
        }
        // Beside a slow nomination, the verdict may also be due to that nomination.
        let yields = is_due
            && if self.nominations.has_slow() {
                self.waits_for_reservation(&pending, nodes)
            } else {
                let mut assigner = FlavorAssigner { view: ReservationView::Ignore, ..self.assigner(&pending, nodes) };
                matches!(assigner.verdict(FlavorCursor::new()), Verdict::Admissible(_))
            };
        if yields { Readiness::Yielding } else { Readiness::Waiting }
    }

    fn next_overdue(&self, queue: Member) -> Option<Time> {
        if self.layout.queues[queue].reserves_for_share {
            return self.reservations.of(queue).and_then(|_| self.next_server());
        }
        let spec = &self.layout.queues[queue].spec;
        let cutoff = spec.overdue_cutoff(self.now);
        let holder = self.reservations.of(queue).filter(|reservation| reservation.at == UNKNOWN);
        let holder =
            holder.map(|reservation| reservation.pending.key.queued_at).filter(|queued_at| *queued_at > cutoff);
        let oldest = self.pending_in[queue]
            .all()
            .filter_map(|pending_queue| pending_queue.next_to_be_overdue(cutoff))
            .chain(holder)
            .min()?;
        oldest.checked_add(spec.backfill?.overdue_after)
    }

    /// Adds a new admission to the reservations' ledgers, so that they stay right for the rest of the round.
    pub(crate) fn charge_reservations(&mut self, pending: &Pending, plan: &Plan) {
        self.reservations.cancel(pending.id());
        for then in self.reservations.usages.iter_mut().filter(|then| outlasts(pending.length, self.now, then.at)) {
            then.ledger.get_mut().add(&self.layout, pending.queue, &plan.choice.usage);
        }
    }

    /// A reservation that yields is not published. Trees are ranked differently from queues, so two could wait for each
    /// other.
    pub(crate) fn publish_node_reservations(&mut self, nodes: &mut NodeCache) {
        self.update_reservations(nodes);
        for &queue in self.layout.backfilling.iter().filter(|_| self.layout.checks_nodes()) {
            let reservation =
                self.reservations.of(queue).filter(|reservation| reservation.readiness != Readiness::Yielding);
            nodes.publish_reservation(
                self.layout.name(queue),
                reservation.and_then(|reservation| reservation.node_reservation.as_ref()),
            );
        }
    }

    pub(crate) fn reservation_of(&self, queue: Member, now: Time) -> Option<ReservedStart> {
        let BackfillReservation { pending, at, .. } = self.reservations.of(queue)?;
        Some(ReservedStart { holder: pending.id(), at: (*at < UNKNOWN).then_some(now.max(*at)) })
    }
}
