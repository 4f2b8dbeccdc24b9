//! One backfill reservation: its holder, its start, and the tree's usage at that time.

use std::cell::RefCell;
use std::sync::Arc;

use smallvec::SmallVec;

use super::for_share::Sharer;
use crate::node_cache::{NodeReservation, Seniority};
use crate::tree::pending::Pending;
use crate::tree::preemption::victims::Victim;
use crate::tree::quota::layout::{Layout, Member, Slot};
use crate::tree::quota::ledger::{Ledger, Usage};
use crate::tree::quota::past_borrowing::BorrowingScores;
use crate::tree::quota::share::Share;
use crate::{Amount, Time, WorkloadId};

/// A reservation binds the Workloads of other queues that rank after its holder. The order is total, so reservations
/// cannot wait for each other in a circle.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ReservationRank {
    borrowing: u32,
    /// For a borrower, where its queue and its cohorts stand by their past borrowing, from the root's child down.
    past: SmallVec<[Option<u64>; 2]>,
    /// Under fair sharing, the shares from the root's child down. They leave out the Workload itself, or a wide
    /// Workload would always lose.
    shares: SmallVec<[u64; 2]>,
    seniority: Seniority,
}

impl ReservationRank {
    pub(crate) fn of(
        layout: &Layout,
        (ledger, scores): (&Ledger, &BorrowingScores),
        pending: &Pending,
        borrowing: u32,
    ) -> Self {
        let members = layout.path(pending.queue).filter(|&member| layout.is_fair() && member != layout.root);
        // Floats that are not negative sort as their bits do.
        let mut shares: SmallVec<_> =
            members.map(|member| Share::of(layout, ledger, member).weighted().to_bits()).collect();
        shares.reverse();
        let mut past = SmallVec::new();
        if layout.ranks_borrowers && borrowing > 0 {
            past.extend(layout.path(pending.queue).map(|member| scores.turn(member)));
            past.reverse();
        }
        Self { borrowing, past, shares, seniority: pending.key.seniority_in_tree(&layout.policy) }
    }
}

#[derive(Clone)]
pub(crate) struct BackfillReservation {
    pub(crate) pending: Arc<Pending>,
    pub(crate) queue: Member,
    pub(crate) rank: ReservationRank,
    /// When the holder can start. It is in the past if the holder waits only for Workloads that should have stopped by
    /// now.
    pub(crate) at: Time,
    pub(crate) usage: Usage,
    /// The index of the tree's [`FutureUsage`] at that time.
    pub(crate) future_usage: usize,
    pub(crate) node_reservation: Option<Arc<NodeReservation>>,
    /// The node reservation that binds the holder's own queue. Only this one may cover all nodes, so that one job
    /// cannot close the cluster.
    pub(crate) for_own_queue: Option<Arc<NodeReservation>>,
    /// For a reservation by share, the accounts that may take nothing that the holder lacks, however briefly.
    pub(crate) far_ahead: Vec<Sharer>,
    pub(crate) readiness: Readiness,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Readiness {
    Waiting,
    /// The holder can start, or preempt, now.
    Ready,
    /// The holder could start now, but another reservation is in its way.
    Yielding,
}

/// The usage of a tree at the start of some reservations, without their holders.
#[derive(Clone)]
pub(crate) struct FutureUsage {
    pub(crate) at: Time,
    pub(crate) ledger: RefCell<Ledger>,
    /// The Workloads that will have ended by then, and so are not in `ledger`. Sorted.
    pub(crate) gone: Vec<WorkloadId>,
}

impl FutureUsage {
    /// The ledger leaves out the Workloads that have `ended`, but not yet the holder's victims.
    pub(crate) fn new(
        layout: &Layout,
        at: Time,
        (ledger, ended): (&Ledger, &[WorkloadId]),
        victims: &[Victim],
    ) -> Self {
        let (mut ledger, mut gone) = (ledger.clone(), ended.to_vec());
        for Victim { admitted, .. } in victims {
            ledger.remove(layout, admitted.queue, &admitted.usage);
            gone.push(admitted.id());
        }
        gone.sort_unstable();
        gone.dedup();
        Self { at, ledger: ledger.into(), gone }
    }
}

impl BackfillReservation {
    /// How much of each reserved slot the holder's queue can still use at the holder's start, beside the holder.
    pub(crate) fn left_over(&self, layout: &Layout, then: &FutureUsage) -> SmallVec<[(Slot, Amount); 3]> {
        let (queue, ledger) = (self.queue, then.ledger.borrow());
        self.usage
            .iter()
            .map(|(slot, amount)| (slot, (ledger.available(layout, queue, slot) - amount).max(0)))
            .collect()
    }

    /// Whether the holder would get less than it needs, or borrow from higher up, if `usage` were still held at its
    /// start.
    pub(crate) fn is_delayed_by(
        &self,
        (layout, then): (&Layout, &FutureUsage),
        queue: Member,
        usage: &Usage,
        victims: &[Victim],
    ) -> bool {
        let (holder_queue, ledger) = (self.queue, &mut *then.ledger.borrow_mut());
        let prospect = |ledger: &Ledger, (slot, amount): (Slot, Amount)| {
            let height = ledger.borrowing(layout, holder_queue, slot, amount).height;
            (amount.min(ledger.available(layout, holder_queue, slot)), height)
        };
        let staying = || {
            victims
                .iter()
                .map(|victim| &victim.admitted)
                .filter(|admitted| then.gone.binary_search(&admitted.id()).is_err())
        };
        self.usage.iter().any(|needed| {
            let (amount_before, height_before) = prospect(ledger, needed);
            let freed = || staying().map(|admitted| (admitted.queue, admitted.usage.get(needed.0)));
            ledger.shift(layout, queue, needed.0, usage.get(needed.0));
            freed().for_each(|(victim_queue, amount)| ledger.shift(layout, victim_queue, needed.0, -amount));
            let (amount_after, height_after) = prospect(ledger, needed);
            freed().for_each(|(victim_queue, amount)| ledger.shift(layout, victim_queue, needed.0, amount));
            ledger.shift(layout, queue, needed.0, -usage.get(needed.0));
            amount_after < amount_before || height_after > height_before
        })
    }
}
