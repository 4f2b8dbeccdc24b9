//! Keeps a reservation for the first in line of each queue that backfills.
//!
//! Reservations are worked out anew after every change. Nobody whom one binds is admitted if that would delay it, so
//! they cannot make it come out later.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::Tree;
use super::booking::{Booking, Stance};
use super::demand::{Demand, Need};
use super::flavors::Scan;
use super::layout::Member;
use super::verdict::{Plan, Verdict};
use crate::ending::{UNKNOWN, outlasts};
use crate::{Name, NodeCache, Time, WorkloadId};

/// How far down a line the reservation is offered, past those who are kept from their nodes by pods that never end.
pub(super) const MAX_PASSED_OVER: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReservedStart {
    pub holder: WorkloadId,
    /// None if it waits for a Workload without a time limit.
    pub at: Option<Time>,
}

#[derive(Clone, Default)]
pub(super) struct Bookings {
    /// In the order of their queues.
    all: Vec<Booking>,
    /// The version of the tree that they hold for, and the time at which they were made.
    basis: Option<(u64, Time)>,
    /// When somebody becomes overdue, or a running Workload is taken to be a server.
    expiry: Option<Time>,
}

impl Bookings {
    pub(super) fn all(&self) -> &[Booking] {
        &self.all
    }

    pub(super) fn of(&self, queue: Member) -> Option<&Booking> {
        self.all.binary_search_by_key(&queue, |booking| booking.demand.queue).ok().map(|index| &self.all[index])
    }

    pub(super) fn ready_holder(&self, queue: Member) -> Option<&Arc<Demand>> {
        self.of(queue).filter(|booking| booking.stance == Stance::Ready).map(|booking| &booking.demand)
    }

    pub(super) fn expiry(&self) -> Option<Time> {
        self.expiry
    }

    pub(super) fn outdate(&mut self) {
        self.basis = None;
    }

    /// Says whether the Workload had one.
    pub(super) fn cancel(&mut self, id: WorkloadId) -> bool {
        self.all.extract_if(.., |booking| booking.demand.id() == id).count() > 0
    }

    fn outline(&self) -> Vec<(WorkloadId, Time, usize, Vec<Name>)> {
        self.all
            .iter()
            .map(|booking| (booking.demand.id(), booking.at, booking.gone.len(), booking.far_ahead.clone()))
            .collect()
    }
}

impl Tree {
    /// Has everyone judged again if a reservation has changed by an arrival or by time alone.
    pub(super) fn book_afresh(&mut self, nodes: &mut NodeCache) {
        let before = self.bookings.outline();
        self.book(nodes);
        if before != self.bookings.outline() {
            self.version += 1;
            self.bookings.basis = Some((self.version, self.now));
        }
    }

    pub(super) fn book(&mut self, nodes: &mut NodeCache) {
        let Bookings { basis, expiry, .. } = self.bookings;
        let is_current = basis.is_some_and(|(version, made_at)| version == self.version && made_at <= self.now)
            && expiry.is_none_or(|expiry| self.now < expiry)
            && self.bookings.all.iter().all(|booking| booking.far_ahead == self.far_ahead_of(&booking.demand));
        if is_current || self.layout.backfilling.is_empty() {
            return;
        }
        let (layout, old) = (self.layout.clone(), std::mem::take(&mut self.bookings));
        for &queue in &layout.backfilling {
            let preemptors = FxHashSet::from_iter(self.claims_of(queue).map(|claim| claim.demand.id()));
            let holder =
                old.of(queue).map(|booking| &booking.demand).filter(|holder| !preemptors.contains(&holder.id()));
            let favoured = holder.filter(|_| !layout.queues[queue].reserves_for_share);
            let booking = self.book_for(queue, &preemptors, favoured.map(|holder| &holder.workload.account), nodes);
            self.bookings.all.extend(booking);
        }
        let stances = Vec::from_iter((0..self.bookings.all.len()).map(|index| self.stance(index, nodes)));
        let waiting = self.bookings.all.iter().zip(&stances).filter(|(_, stance)| **stance != Stance::Yields);
        let foreign = nodes.earmarks().filter(|(queue, _)| !layout.spec.queues.contains_key(*queue));
        let first_moment = waiting.map(|(booking, _)| booking.at).chain(foreign.map(|(_, earmark)| earmark.at)).min();
        for (booking, stance) in self.bookings.all.iter_mut().zip(stances) {
            booking.stance = stance;
            if stance == Stance::Yields {
                booking.at = first_moment.unwrap_or(booking.at);
            }
        }
        self.bookings.expiry = layout.backfilling.iter().filter_map(|&queue| self.next_overdue(queue)).min();
        self.bookings.basis = Some((self.version, self.now));
    }

    fn book_for(
        &mut self,
        queue: Member,
        preemptors: &FxHashSet<WorkloadId>,
        favoured: Option<&Name>,
        nodes: &mut NodeCache,
    ) -> Option<Booking> {
        let mut passed_over = 0;
        while passed_over < MAX_PASSED_OVER {
            let in_turn = self.lines[queue].in_turn(&self.holders[queue].scores, favoured, self.now);
            let next = in_turn.filter(|demand| !preemptors.contains(&demand.id())).nth(passed_over)?.clone();
            if self.layout.queues[queue].reserves_for_share && !self.is_owed_a_turn(&next, nodes) {
                return None;
            }
            // Flavors are chosen greedily, so several pod sets may fit a busy queue and not an empty one.
            let may_be_lucky = next.workload.pod_sets.len() > 1 && next.form.needs.iter().any(Need::has_choice);
            match self.foresee(&next, nodes) {
                Some(booking) => return Some(booking),
                None if may_be_lucky && passed_over < MAX_PASSED_OVER / 2 => passed_over += 1,
                None if self.lack(&next, nodes).is_some_and(|lack| lack.is_permanent()) => self.park(next, nodes),
                None => passed_over += 1,
            }
        }
        None
    }

    fn stance(&mut self, index: usize, nodes: &NodeCache) -> Stance {
        let demand = self.bookings.all[index].demand.clone();
        match self.judge_beside_claims(&demand, Scan::new(), nodes) {
            Verdict::Go(plan) => {
                let may_preempt = !self.waits_for_preemptor(demand.queue) && !self.circling.contains(&demand.id());
                let is_ready = (plan.victims.is_empty() || may_preempt) && self.has_quota(demand.queue, &plan);
                if is_ready { Stance::Ready } else { Stance::Waits }
            }
            _ if self.bookings.all[index].at == Time::MIN && self.waits_for_reservation(&demand, nodes) => {
                Stance::Yields
            }
            _ => Stance::Waits,
        }
    }

    fn next_overdue(&self, queue: Member) -> Option<Time> {
        if self.layout.queues[queue].reserves_for_share {
            return self.bookings.of(queue).and_then(|_| self.next_server());
        }
        let spec = &self.layout.queues[queue].spec;
        let cutoff = spec.overdue_cutoff(self.now);
        let holder = self.bookings.of(queue).filter(|booking| booking.at == UNKNOWN);
        let holder = holder.map(|booking| booking.demand.place.queued_at).filter(|queued_at| *queued_at > cutoff);
        let oldest = self.lines[queue].all().filter_map(|line| line.next_to_be_overdue(cutoff)).chain(holder).min()?;
        oldest.checked_add(spec.backfill?.overdue_after)
    }

    /// Keeps the reservations true for the rest of the round.
    pub(super) fn weigh_on_bookings(&mut self, demand: &Demand, plan: &Plan) {
        self.bookings.cancel(demand.id());
        for booking in self.bookings.all.iter_mut().filter(|booking| outlasts(demand.length, self.now, booking.at)) {
            booking.ledger.get_mut().add(&self.layout, demand.queue, &plan.choice.usage);
        }
    }

    /// One that yields is not announced: trees rank differently from queues, so they could wait for each other.
    pub(super) fn announce_earmarks(&mut self, nodes: &mut NodeCache) {
        self.book(nodes);
        for &queue in &self.layout.backfilling {
            let booking = self.bookings.of(queue).filter(|booking| booking.stance != Stance::Yields);
            nodes.announce(self.layout.name(queue), booking.and_then(|booking| booking.earmark.as_ref()));
        }
    }

    pub(crate) fn reservation_of(&self, queue: Member, now: Time) -> Option<ReservedStart> {
        let Booking { demand, at, .. } = self.bookings.of(queue)?;
        Some(ReservedStart { holder: demand.id(), at: (*at < UNKNOWN).then_some(now.max(*at)) })
    }
}
