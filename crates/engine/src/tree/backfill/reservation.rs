//! One backfill reservation: its holder, its start, and the tree's usage at that time.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::node_cache::{NodeReservation, Seniority};
use crate::tree::pending::Pending;
use crate::tree::preemption::victims::Victim;
use crate::tree::quota::layout::{Layout, Member};
use crate::tree::quota::ledger::{Ledger, Usage};
use crate::tree::quota::share::Share;
use crate::{Name, Time, WorkloadId};

/// A reservation binds the Workloads of other queues that rank after its holder. The order is total, so reservations
/// cannot wait for each other in a circle.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ReservationRank {
    borrowing: u32,
    /// Under fair sharing, the shares from the root's child down. They leave out the Workload itself, or a wide
    /// Workload would always lose.
    shares: SmallVec<[u64; 2]>,
    seniority: Seniority,
}

impl ReservationRank {
    pub(crate) fn of(layout: &Layout, ledger: &Ledger, pending: &Pending, borrowing: u32) -> Self {
        let members = layout.path(pending.queue).filter(|&member| layout.is_fair() && member != layout.root);
        // Floats that are not negative sort as their bits do.
        let mut shares: SmallVec<_> =
            members.map(|member| Share::of(layout, ledger, member).weighted().to_bits()).collect();
        shares.reverse();
        Self { borrowing, shares, seniority: pending.key.seniority_in_tree(&layout.policy) }
    }
}

#[derive(Clone)]
pub(crate) struct BackfillReservation {
    pub(crate) pending: Arc<Pending>,
    pub(crate) rank: ReservationRank,
    /// When the holder can start. It is in the past if the holder waits only for Workloads that should have stopped by
    /// now.
    pub(crate) at: Time,
    pub(crate) usage: Usage,
    /// The usage at that time, without the holder.
    pub(crate) ledger: RefCell<Ledger>,
    /// The Workloads that will have ended by then, and so are not in `ledger`.
    pub(crate) gone: FxHashSet<WorkloadId>,
    pub(crate) node_reservation: Option<Arc<NodeReservation>>,
    /// The node reservation that binds the holder's own queue. Only this one may cover all nodes, so that one job
    /// cannot close the cluster.
    pub(crate) for_own_queue: Option<Arc<NodeReservation>>,
    /// For a reservation by share, the accounts that may take nothing that the holder lacks, however briefly.
    pub(crate) far_ahead: Vec<Name>,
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

impl BackfillReservation {
    /// Whether the holder would get less than it needs, or borrow from higher up, if `usage` were still held at its
    /// start.
    pub(crate) fn is_delayed_by(&self, layout: &Layout, queue: Member, usage: &Usage, victims: &[Victim]) -> bool {
        let (holder_queue, ledger) = (self.pending.queue, &mut *self.ledger.borrow_mut());
        let prospects = |ledger: &Ledger| {
            let each = self.usage.iter().map(|(slot, amount)| {
                (
                    amount.min(ledger.available(layout, holder_queue, slot)),
                    ledger.borrowing(layout, holder_queue, slot, amount).height,
                )
            });
            SmallVec::<[_; 3]>::from_iter(each)
        };
        let staying =
            || victims.iter().map(|victim| &victim.admitted).filter(|admitted| !self.gone.contains(&admitted.id()));
        let before = prospects(ledger);
        ledger.add(layout, queue, usage);
        staying().for_each(|admitted| ledger.remove(layout, admitted.queue, &admitted.usage));
        let after = prospects(ledger);
        staying().for_each(|admitted| ledger.add(layout, admitted.queue, &admitted.usage));
        ledger.remove(layout, queue, usage);
        before.iter().zip(&after).any(|(before, after)| after.0 < before.0 || after.1 > before.1)
    }
}
