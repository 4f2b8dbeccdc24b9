//! One reservation: who holds it, from when, and how the tree will look then.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::demand::Demand;
use super::layout::{Layout, Member};
use super::ledger::{Ledger, Usage};
use super::share::Share;
use super::victims::Victim;
use crate::node_cache::{Earmark, Seniority};
use crate::{Name, Time, WorkloadId};

/// A reservation binds the Workloads of other queues that rank after its holder. The order is total, so reservations
/// cannot wait for each other in a circle.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    borrowing: u32,
    /// Under fair sharing, from the root's child down. Without the Workload itself, or a wide one would always lose.
    shares: SmallVec<[u64; 2]>,
    seniority: Seniority,
}

impl Rank {
    pub(super) fn of(layout: &Layout, ledger: &Ledger, demand: &Demand, borrowing: u32) -> Self {
        let members = layout.path(demand.queue).filter(|&member| layout.is_fair() && member != layout.root);
        // The bits of numbers that are not negative are in the order of the numbers.
        let mut shares: SmallVec<_> =
            members.map(|member| Share::of(layout, ledger, member).weighted().to_bits()).collect();
        shares.reverse();
        let mut seniority = demand.place.seniority();
        if !layout.policy.priority_across_queues {
            seniority.0.0 = 0;
        }
        Self { borrowing, shares, seniority }
    }
}

#[derive(Clone)]
pub(super) struct Booking {
    pub(super) demand: Arc<Demand>,
    pub(super) rank: Rank,
    /// In the past if it waits only for Workloads that should have stopped by now.
    pub(super) at: Time,
    pub(super) usage: Usage,
    /// The use at that moment, without the holder.
    pub(super) ledger: RefCell<Ledger>,
    /// Those who are not in that ledger.
    pub(super) gone: FxHashSet<WorkloadId>,
    pub(super) earmark: Option<Arc<Earmark>>,
    /// For the holder's own queue. Only that is kept off all nodes, so that one job cannot close the cluster.
    pub(super) earmark_at_home: Option<Arc<Earmark>>,
    /// For a reservation by share, the accounts that may take nothing that the holder lacks, however briefly.
    pub(super) far_ahead: Vec<Name>,
    pub(super) stance: Stance,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stance {
    Waits,
    /// The holder can start, or preempt, now.
    Ready,
    /// It could, but for another reservation.
    Yields,
}

impl Booking {
    /// Whether the holder would get less than it needs, or have to borrow from further away, if the usage stayed.
    pub(super) fn suffers_from(&self, layout: &Layout, queue: Member, usage: &Usage, victims: &[Victim]) -> bool {
        let (own, ledger) = (self.demand.queue, &mut *self.ledger.borrow_mut());
        let prospects = |ledger: &Ledger| {
            let each = self.usage.iter().map(|(slot, amount)| {
                (amount.min(ledger.available(layout, own, slot)), ledger.borrowing(layout, own, slot, amount).height)
            });
            SmallVec::<[_; 3]>::from_iter(each)
        };
        let staying = || victims.iter().map(|victim| &victim.holder).filter(|holder| !self.gone.contains(&holder.id()));
        let before = prospects(ledger);
        ledger.add(layout, queue, usage);
        staying().for_each(|holder| ledger.remove(layout, holder.queue, &holder.usage));
        let after = prospects(ledger);
        staying().for_each(|holder| ledger.add(layout, holder.queue, &holder.usage));
        ledger.remove(layout, queue, usage);
        before.iter().zip(&after).any(|(before, after)| after.0 < before.0 || after.1 > before.1)
    }
}
