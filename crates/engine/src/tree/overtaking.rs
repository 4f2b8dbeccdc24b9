//! Which reservations a Workload must respect, and whether it does.

use super::booking::{Booking, Rank};
use super::flavors::Judge;
use super::ledger::Usage;
use super::victims::Victim;
use crate::ending::outlasts;
use crate::node_cache::Ask;
use crate::{Time, WorkloadId};

/// What a judge knows beyond the quota and the room in use.
#[derive(Clone, Copy)]
pub(super) enum Sight<'a> {
    Blind,
    /// The reservations of its tree, and the time.
    Now(&'a [Booking], Time),
    /// It judges a moment at which these Workloads have left their nodes.
    After(&'a [WorkloadId]),
}

impl<'a> Sight<'a> {
    pub(super) fn ended(self) -> &'a [WorkloadId] {
        if let Self::After(ended) = self { ended } else { &[] }
    }
}

impl<'a> Judge<'a> {
    pub(super) fn sees_bookings(&self) -> bool {
        matches!(self.sight, Sight::Now([_, ..], _))
    }

    /// Those that come before the Workload, and whose moment it would outlast.
    fn binding(&self, borrowing: u32) -> impl Iterator<Item = &'a Booking> {
        let (bookings, now) = if let Sight::Now(bookings, now) = self.sight { (bookings, now) } else { (&[][..], 0) };
        let (demand, mut rank) = (self.demand, None);
        bookings.iter().filter(move |booking| {
            let work_out = || Rank::of(self.layout, self.ledger, demand, borrowing);
            let is_own_account = self.layout.queues[demand.queue].reserves_for_share
                && booking.demand.queue == demand.queue
                && booking.demand.workload.account == demand.workload.account;
            booking.demand.id() != demand.id()
                && !is_own_account
                && outlasts(demand.length, now, booking.at)
                && (booking.demand.queue == demand.queue || booking.rank < *rank.get_or_insert_with(work_out))
        })
    }

    /// A reservation has no say over quota that is nearer to the Workload than to its holder.
    pub(super) fn would_delay(&self, usage: &Usage, borrowing: u32, victims: &[Victim]) -> bool {
        let (layout, queue) = (self.layout, self.demand.queue);
        let takes_share = victims.is_empty() && self.takes_beyond_share(usage);
        takes_share
            || self.binding(borrowing).any(|booking| {
                let common =
                    layout.path(queue).find(|&own| layout.path(booking.demand.queue).any(|other| other == own));
                common.is_some_and(|common| borrowing >= layout.members[common].height)
                    && booking.suffers_from(layout, queue, usage, victims)
            })
    }

    /// Whether its account is far ahead of the one with the reservation, and it takes what that one is short of.
    fn takes_beyond_share(&self, usage: &Usage) -> bool {
        let (Sight::Now(bookings, _), queue) = (self.sight, self.demand.queue) else { return false };
        let is_far_ahead = |booking: &&Booking| {
            booking.demand.queue == queue && booking.far_ahead.contains(&self.demand.workload.account)
        };
        let mut wanted = bookings.iter().filter(is_far_ahead).flat_map(|booking| booking.usage.iter());
        wanted.any(|(slot, amount)| usage.get(slot) > 0 && amount > self.ledger.available(self.layout, queue, slot))
    }

    /// Nodes belong to nobody, so earmarks bind the Workloads of other cohort trees too.
    pub(super) fn avoiding_earmarks(&self, mut asks: Vec<Ask>, borrowing: u32) -> Vec<Ask> {
        let (Sight::Now(_, now), false) = (self.sight, asks.is_empty()) else { return asks };
        let foreign = self.nodes.earmarks().filter(|(queue, earmark)| {
            !self.layout.spec.queues.contains_key(*queue)
                && earmark.holder < self.demand.place.seniority()
                && outlasts(self.demand.length, now, earmark.at)
        });
        let own = self.binding(borrowing).filter_map(|booking| {
            if booking.demand.queue == self.demand.queue { &booking.earmark_at_home } else { &booking.earmark }.clone()
        });
        let avoids = Vec::from_iter(own.chain(foreign.map(|(_, earmark)| earmark.clone())));
        asks.iter_mut().for_each(|ask| ask.avoids.clone_from(&avoids));
        asks
    }
}
