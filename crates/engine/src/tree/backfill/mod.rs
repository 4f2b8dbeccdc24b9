//! Keeps a reservation for the first pending Workload of each queue that backfills. That Workload is the *holder*.
//!
//! Reservations are recomputed after every change. A Workload that a reservation binds is not admitted if it would
//! delay the holder, so such admissions cannot make the reservation later.

mod earliest_start;
mod for_share;
pub(super) mod overtaking;
mod reservation;

use std::sync::Arc;

use rustc_hash::FxHashSet;

use self::earliest_start::plan_reservation;
use self::reservation::{BackfillReservation, Readiness};
use super::Tree;
use super::admission::flavors::FlavorCursor;
use super::admission::verdict::{Plan, Verdict};
use super::pending::{Need, Pending};
use super::quota::layout::Member;
use crate::expected_end::{UNKNOWN, outlasts};
use crate::{Name, NodeCache, Time, WorkloadId};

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
        self.all
            .binary_search_by_key(&queue, |reservation| reservation.pending.queue)
            .ok()
            .map(|index| &self.all[index])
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

    fn outline(&self) -> Vec<(WorkloadId, Time, usize, Vec<Name>)> {
        self.all
            .iter()
            .map(|reservation| {
                (reservation.pending.id(), reservation.at, reservation.gone.len(), reservation.far_ahead.clone())
            })
            .collect()
    }
}

impl Tree {
    /// Updates the reservations. If an arrival or time alone has changed any, every pending Workload is evaluated
    /// again.
    pub(crate) fn refresh_reservations(&mut self, nodes: &mut NodeCache) {
        let before = self.reservations.outline();
        self.update_reservations(nodes);
        if before != self.reservations.outline() {
            self.version += 1;
            self.reservations.basis = Some((self.version, self.now));
        }
    }

    pub(crate) fn update_reservations(&mut self, nodes: &mut NodeCache) {
        let Reservations { basis, expiry, .. } = self.reservations;
        let is_current = basis.is_some_and(|(version, made_at)| version == self.version && made_at <= self.now)
            && expiry.is_none_or(|expiry| self.now < expiry)
            && self
                .reservations
                .all
                .iter()
                .all(|reservation| reservation.far_ahead == self.far_ahead_of(&reservation.pending));
        if is_current || self.layout.backfilling.is_empty() {
            return;
        }
        let (layout, old) = (self.layout.clone(), std::mem::take(&mut self.reservations));
        for &queue in &layout.backfilling {
            let preemptors =
                FxHashSet::from_iter(self.nominations.in_queue(queue).map(|nomination| nomination.pending.id()));
            let holder = old
                .of(queue)
                .map(|reservation| &reservation.pending)
                .filter(|holder| !preemptors.contains(&holder.id()));
            let preferred = holder.filter(|_| !layout.queues[queue].reserves_for_share);
            let reservation =
                self.reserve_for(queue, &preemptors, preferred.map(|holder| &holder.workload.account), nodes);
            self.reservations.all.extend(reservation);
        }
        let readinesses = Vec::from_iter((0..self.reservations.all.len()).map(|index| self.readiness(index, nodes)));
        let waiting =
            self.reservations.all.iter().zip(&readinesses).filter(|(_, readiness)| **readiness != Readiness::Yielding);
        let foreign = nodes.node_reservations().filter(|(queue, _)| !layout.spec.queues.contains_key(*queue));
        let first_moment = waiting
            .map(|(reservation, _)| reservation.at)
            .chain(foreign.map(|(_, node_reservation)| node_reservation.at))
            .min();
        for (reservation, readiness) in self.reservations.all.iter_mut().zip(readinesses) {
            reservation.readiness = readiness;
            if readiness == Readiness::Yielding {
                reservation.at = first_moment.unwrap_or(reservation.at);
            }
        }
        self.reservations.expiry = layout.backfilling.iter().filter_map(|&queue| self.next_overdue(queue)).min();
        self.reservations.basis = Some((self.version, self.now));
    }

    fn reserve_for(
        &mut self,
        queue: Member,
        preemptors: &FxHashSet<WorkloadId>,
        preferred: Option<&Name>,
        nodes: &mut NodeCache,
    ) -> Option<BackfillReservation> {
        let mut passed_over = 0;
        while passed_over < MAX_PASSED_OVER {
            let in_reservation_order =
                self.pending_in[queue].in_reservation_order(&self.admitted_in[queue].scores, preferred, self.now);
            let next =
                in_reservation_order.filter(|pending| !preemptors.contains(&pending.id())).nth(passed_over)?.clone();
            if self.layout.queues[queue].reserves_for_share && !self.is_behind_on_share(&next, nodes) {
                return None;
            }
            // Flavors are chosen greedily, so several pod sets may fit a busy queue and not an empty one.
            let may_fit_when_busy = next.workload.pod_sets.len() > 1 && next.class.needs.iter().any(Need::has_choice);
            match plan_reservation(self, &next, nodes) {
                Some(reservation) => return Some(reservation),
                None if may_fit_when_busy && passed_over < MAX_PASSED_OVER / 2 => passed_over += 1,
                None if self.can_never_start(&next, nodes) => self.park(next, nodes),
                None => passed_over += 1,
            }
        }
        None
    }

    fn readiness(&mut self, index: usize, nodes: &NodeCache) -> Readiness {
        let pending = self.reservations.all[index].pending.clone();
        match self.evaluate_beside_nominations(&pending, FlavorCursor::new(), nodes) {
            Verdict::Admissible(plan) => {
                let may_preempt =
                    !self.waits_for_preemptor(pending.queue) && !self.cycles.refused.contains(&pending.id());
                let is_ready = (plan.victims.is_empty() || may_preempt) && self.has_quota(pending.queue, &plan);
                if is_ready { Readiness::Ready } else { Readiness::Waiting }
            }
            _ if self.reservations.all[index].at == Time::MIN && self.waits_for_reservation(&pending, nodes) => {
                Readiness::Yielding
            }
            _ => Readiness::Waiting,
        }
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
        for reservation in
            self.reservations.all.iter_mut().filter(|reservation| outlasts(pending.length, self.now, reservation.at))
        {
            reservation.ledger.get_mut().add(&self.layout, pending.queue, &plan.choice.usage);
        }
    }

    /// A reservation that yields is not published. Trees are ranked differently from queues, so two could wait for each
    /// other.
    pub(crate) fn publish_node_reservations(&mut self, nodes: &mut NodeCache) {
        self.update_reservations(nodes);
        for &queue in &self.layout.backfilling {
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
