//! Which reservations a Workload must respect, and whether it does.

use super::Reservations;
use super::reservation::{BackfillReservation, ReservationRank};
use crate::expected_end::outlasts;
use crate::node_cache::PodSetRequest;
use crate::tree::admission::flavors::FlavorAssigner;
use crate::tree::preemption::victims::Victim;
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

    /// Those of the `reservations` that rank before the Workload, and that begin before it would end.
    fn binding(
        &self,
        (reservations, now): (&'a [BackfillReservation], Time),
        borrowing: u32,
    ) -> impl Iterator<Item = &'a BackfillReservation> {
        let (pending, mut rank) = (self.pending, None);
        reservations.iter().filter(move |reservation| {
            let work_out = || ReservationRank::of(self.layout, self.ledger, pending, borrowing);
            let is_own_account = self.layout.queues[pending.queue].reserves_for_share
                && reservation.queue == pending.queue
                && reservation.pending.workload.account == pending.workload.account;
            reservation.pending.id() != pending.id()
                && !is_own_account
                && outlasts(pending.length, now, reservation.at)
                && (reservation.queue == pending.queue || reservation.rank < *rank.get_or_insert_with(work_out))
        })
    }

    /// A reservation does not cover quota that is nearer, in the cohort tree, to the Workload than to the holder.
    pub(crate) fn would_delay(&self, usage: &Usage, borrowing: u32, victims: &[Victim]) -> bool {
        let ReservationView::Now(reservations, now) = self.view else { return false };
        let (layout, queue) = (self.layout, self.pending.queue);
        let own = reservations.of(queue);
        if victims.is_empty() && own.is_some_and(|own| self.takes_beyond_share(own, usage)) {
            return true;
        }
        let delays_any = |among| {
            self.binding((among, now), borrowing).any(|reservation| {
                let common =
                    layout.path(queue).find(|&member| layout.path(reservation.queue).any(|other| other == member));
                common.is_some_and(|common| borrowing >= layout.members[common].height)
                    && reservation.is_delayed_by((layout, reservations.usage_at(reservation)), queue, usage, victims)
            })
        };
        // The queue's own reservation is the likeliest to be delayed. Only a borrower can delay the others.
        own.is_some_and(|own| delays_any(std::slice::from_ref(own)))
            || (borrowing > 0 && delays_any(reservations.all()))
    }

    /// Whether the Workload's account is far ahead of the holder's, and the Workload takes a resource that the holder
    /// is short of.
    fn takes_beyond_share(&self, own: &BackfillReservation, usage: &Usage) -> bool {
        let is_short = |slot, amount| amount > self.ledger.available(self.layout, self.pending.queue, slot);
        own.far_ahead.contains(&self.pending.workload.account)
            && own.usage.iter().any(|(slot, amount)| usage.get(slot) > 0 && is_short(slot, amount))
    }

    /// Nodes are shared between cohort trees, so the node reservations of other trees bind the Workload too.
    pub(crate) fn avoiding_reserved_nodes(
        &self,
        mut requests: Vec<PodSetRequest>,
        borrowing: u32,
    ) -> Vec<PodSetRequest> {
        let (ReservationView::Now(reservations, now), false) = (self.view, requests.is_empty()) else {
            return requests;
        };
        let foreign = self.nodes.node_reservations().filter(|(queue, reserved)| {
            !self.layout.spec.queues.contains_key(*queue)
                && reserved.holder < self.pending.key.seniority()
                && outlasts(self.pending.length, now, reserved.at)
        });
        let in_tree = self.binding((reservations.all(), now), borrowing).filter_map(|reservation| {
            let is_same_queue = reservation.queue == self.pending.queue;
            if is_same_queue { reservation.for_own_queue.clone() } else { reservation.node_reservation.clone() }
        });
        let avoids = Vec::from_iter(in_tree.chain(foreign.map(|(_, reserved)| reserved.clone())));
        requests.iter_mut().for_each(|request| request.avoids.clone_from(&avoids));
        requests
    }
}
