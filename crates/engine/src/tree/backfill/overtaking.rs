//! Which reservations a Workload must respect, and whether it does.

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
    Now(&'a [BackfillReservation], Time),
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
        matches!(self.view, ReservationView::Now([_, ..], _))
    }

    /// The reservations that rank before the Workload, and that begin before it would end.
    fn binding_reservations(&self, borrowing: u32) -> impl Iterator<Item = &'a BackfillReservation> {
        let (reservations, now) =
            if let ReservationView::Now(reservations, now) = self.view { (reservations, now) } else { (&[][..], 0) };
        let (pending, mut rank) = (self.pending, None);
        reservations.iter().filter(move |reservation| {
            let work_out = || ReservationRank::of(self.layout, self.ledger, pending, borrowing);
            let is_own_account = self.layout.queues[pending.queue].reserves_for_share
                && reservation.pending.queue == pending.queue
                && reservation.pending.workload.account == pending.workload.account;
            reservation.pending.id() != pending.id()
                && !is_own_account
                && outlasts(pending.length, now, reservation.at)
                && (reservation.pending.queue == pending.queue || reservation.rank < *rank.get_or_insert_with(work_out))
        })
    }

    /// A reservation does not cover quota that is nearer, in the cohort tree, to the Workload than to the holder.
    pub(crate) fn would_delay(&self, usage: &Usage, borrowing: u32, victims: &[Victim]) -> bool {
        let (layout, queue) = (self.layout, self.pending.queue);
        let takes_share = victims.is_empty() && self.takes_beyond_share(usage);
        takes_share
            || self.binding_reservations(borrowing).any(|reservation| {
                let common = layout
                    .path(queue)
                    .find(|&member| layout.path(reservation.pending.queue).any(|other| other == member));
                common.is_some_and(|common| borrowing >= layout.members[common].height)
                    && reservation.is_delayed_by(layout, queue, usage, victims)
            })
    }

    /// Whether the Workload's account is far ahead of the holder's, and the Workload takes a resource that the holder
    /// is short of.
    fn takes_beyond_share(&self, usage: &Usage) -> bool {
        let (ReservationView::Now(reservations, _), queue) = (self.view, self.pending.queue) else { return false };
        let is_far_ahead = |reservation: &&BackfillReservation| {
            reservation.pending.queue == queue && reservation.far_ahead.contains(&self.pending.workload.account)
        };
        let mut wanted = reservations.iter().filter(is_far_ahead).flat_map(|reservation| reservation.usage.iter());
        wanted.any(|(slot, amount)| usage.get(slot) > 0 && amount > self.ledger.available(self.layout, queue, slot))
    }

    /// Nodes are shared between cohort trees, so the node reservations of other trees bind the Workload too.
    pub(crate) fn avoiding_reserved_nodes(
        &self,
        mut requests: Vec<PodSetRequest>,
        borrowing: u32,
    ) -> Vec<PodSetRequest> {
        let (ReservationView::Now(_, now), false) = (self.view, requests.is_empty()) else { return requests };
        let foreign = self.nodes.node_reservations().filter(|(queue, reserved)| {
            !self.layout.spec.queues.contains_key(*queue)
                && reserved.holder < self.pending.key.seniority()
                && outlasts(self.pending.length, now, reserved.at)
        });
        let in_tree = self.binding_reservations(borrowing).filter_map(|reservation| {
            let is_same_queue = reservation.pending.queue == self.pending.queue;
            if is_same_queue { reservation.for_own_queue.clone() } else { reservation.node_reservation.clone() }
        });
        let avoids = Vec::from_iter(in_tree.chain(foreign.map(|(_, reserved)| reserved.clone())));
        requests.iter_mut().for_each(|request| request.avoids.clone_from(&avoids));
        requests
    }
}
