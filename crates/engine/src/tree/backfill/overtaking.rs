//! Which reservations a Workload must respect, and whether it does.

use super::Reservations;
use super::for_share::Sharer;
use super::reservation::{BackfillReservation, ReservationRank};
use crate::expected_end::outlasts;
use crate::node_cache::PodSetRequest;
use crate::tree::admission::flavors::FlavorAssigner;
use crate::tree::preemption::victims::Victim;
use crate::tree::quota::layout::Member;
use crate::tree::quota::ledger::Usage;
use crate::{Time, WorkloadId};

/// How an evaluation treats reservations.
#[derive(Clone, Copy)]
pub(crate) enum ReservationView<'a> {
    Ignore,
    /// Respect these reservations of the tree, at this time.
    Now(&'a Reservations, Time),
    /// Evaluate a future moment, at which these Workloads have left their nodes.
    After(&'a [WorkloadId]),
}

impl<'a> ReservationView<'a> {
    pub(crate) fn ended(self) -> &'a [WorkloadId] {
        if let Self::After(ended) = self { ended } else { &[] }
    }
}

impl<'a> FlavorAssigner<'a> {
    pub(crate) fn sees_reservations(&self) -> bool {
        matches!(self.view, ReservationView::Now(reservations, _) if !reservations.all().is_empty())
    }

    /// Returns a test for whether a reservation ranks before the Workload, and begins before the Workload would end.
    fn is_bound_by(&self, now: Time, borrowing: u32) -> impl FnMut(&BackfillReservation) -> bool {
        let (pending, mut rank) = (self.pending, None);
        move |reservation| {
            let is_earlier = if reservation.queue == pending.queue {
                let is_own_account = self.layout.queues[pending.queue].reserves_for_share
                    && Sharer::of(self.layout, &reservation.pending) == Sharer::of(self.layout, pending);
                reservation.pending.id() != pending.id() && (pending.is_trial || !is_own_account)
            } else {
                pending.is_trial
                    || reservation.rank
                        < *rank.get_or_insert_with(|| {
                            ReservationRank::of(
                                self.layout,
                                (self.ledger, &self.pool.borrowers.scores),
                                pending,
                                borrowing,
                            )
                        })
            };
            is_earlier && outlasts(pending.length, now, reservation.at)
        }
    }

    /// A reservation does not cover quota that is nearer, in the cohort tree, to the Workload than to the holder.
    pub(crate) fn would_delay(&self, usage: &Usage, borrowing: u32, victims: &[Victim]) -> bool {
        let ReservationView::Now(reservations, now) = self.view else { return false };
        let (layout, queue, is_trial) = (self.layout, self.pending.queue, self.pending.is_trial);
        let own = reservations.of(queue);
        if victims.is_empty() && own.is_some_and(|own| self.takes_beyond_share(own, usage)) {
            return true;
        }
        let mut is_bound_by = self.is_bound_by(now, borrowing);
        let mut delays = |reservation: &BackfillReservation| {
            let is_common = |member: &Member| layout.path(reservation.queue).any(|other| other == *member);
            is_bound_by(reservation)
                && layout
                    .path(queue)
                    .find(is_common)
                    .is_some_and(|common| is_trial || borrowing >= layout.members[common].height)
                && reservation.is_delayed_by((layout, reservations.usage_at(reservation)), queue, usage, victims)
        };
        // Only a borrower or a trial run must respect the reservation of another queue.
        if borrowing == 0 && !is_trial {
            return own.is_some_and(delays);
        }
        let Reservations { all, last_in_the_way, .. } = reservations;
        all.get(last_in_the_way.get()).is_some_and(&mut delays)
            || all.iter().position(delays).inspect(|index| last_in_the_way.set(*index)).is_some()
    }

    /// Whether the Workload's account is far ahead of the holder's, and the Workload takes a resource that the holder
    /// is short of.
    fn takes_beyond_share(&self, own: &BackfillReservation, usage: &Usage) -> bool {
        let is_short = |slot, amount| amount > self.ledger.available(self.layout, self.pending.queue, slot);
        !own.far_ahead.is_empty()
            && own.far_ahead.contains(&Sharer::of(self.layout, self.pending))
            && own.usage.iter().any(|(slot, amount)| usage.get(slot) > 0 && is_short(slot, amount))
    }

    /// Nodes are shared between cohort trees, so the node reservations of other trees bind the Workload too.
    pub(crate) fn avoiding_reserved_nodes(
        &self,
        mut requests: Vec<PodSetRequest>,
        borrowing: u32,
    ) -> Vec<PodSetRequest> {
        self.pending.avoid_closed_nodes(self.layout, &mut requests, self.nodes);
        let (ReservationView::Now(reservations, now), false) = (self.view, requests.is_empty()) else {
            return requests;
        };
        let foreign = self.nodes.node_reservations().filter(|(queue, reserved)| {
            !self.layout.spec.queues.contains_key(*queue)
                && (self.pending.is_trial || reserved.holder < self.pending.key.seniority())
                && outlasts(self.pending.length, now, reserved.at)
        });
        let mut is_bound_by = self.is_bound_by(now, borrowing);
        let in_tree =
            reservations.all().iter().filter(|reservation| is_bound_by(reservation)).filter_map(|reservation| {
                let is_same_queue = reservation.queue == self.pending.queue;
                if is_same_queue { reservation.for_own_queue.clone() } else { reservation.node_reservation.clone() }
            });
        let avoids = Vec::from_iter(in_tree.chain(foreign.map(|(_, reserved)| reserved.clone())));
        requests.iter_mut().for_each(|request| request.avoids.extend_from_slice(&avoids));
        requests
    }
}
