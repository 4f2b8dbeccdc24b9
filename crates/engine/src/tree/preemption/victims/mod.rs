//! Chooses the Workloads to preempt.

mod classical;
mod fair;
mod for_nodes;
mod pool;

use std::sync::Arc;

pub(crate) use self::pool::VictimPool;
use crate::node_cache::FitTracker;
use crate::tree::pending::Pending;
use crate::tree::quota::admitted::{Admitted, Candidates, Subset};
use crate::tree::quota::layout::{Layout, Member, Slot};
use crate::tree::quota::ledger::{Ledger, Usage};
use crate::windows::{Counted, Windows};
use crate::{PreemptionCause, VictimPolicy, WorkloadId};

#[derive(Clone)]
pub(crate) struct Victim {
    pub(crate) admitted: Arc<Admitted>,
    pub(crate) cause: PreemptionCause,
}

/// A search for victims. It tries them out on the ledger, and leaves it as it was.
pub(crate) struct VictimSearch<'a, 'nodes> {
    pub(crate) layout: &'a Layout,
    pub(crate) pool: VictimPool<'a>,
    pub(crate) ledger: &'a mut Ledger,
    pub(crate) preemptor: &'a Pending,
    pub(crate) wanted: &'a Usage,
    /// The slots that have too little free for the preemptor.
    pub(crate) contested: &'a [Slot],
    /// Set if the nodes have too little room as well.
    pub(crate) room: Option<&'a mut FitTracker<'nodes>>,
    /// The Workloads to take before any others, sorted by id.
    pub(crate) preferred: &'a [WorkloadId],
    /// The preferred Workloads that the policy has allowed as victims.
    pub(crate) tried: Vec<WorkloadId>,
    pub(crate) windows: &'a Windows,
    /// The Workloads that no longer count against the limits of reservations. Kept only if there are any.
    pub(crate) gone: Vec<WorkloadId>,
}

impl<'a> VictimSearch<'a, '_> {
    /// Empty if no permitted victims make enough room.
    pub(crate) fn run(mut self) -> Vec<Victim> {
        if self.room.is_some() { self.by_nodes() } else { self.by_rules() }
    }

    fn by_rules(&mut self) -> Vec<Victim> {
        if self.layout.is_fair() { self.by_shares() } else { self.by_classical_rules() }
    }

    fn subsets(&self) -> impl Iterator<Item = Subset<'a>> + use<'a> {
        let preferred = self.preferred;
        (!preferred.is_empty()).then_some(Subset::Only(preferred)).into_iter().chain([Subset::Except(preferred)])
    }

    fn candidates(&self, queue: Member, victims: VictimPolicy, subset: Subset<'a>) -> Candidates<'a> {
        self.pool.admitted_in[queue].candidates(
            (subset, self.pool.exemptions),
            &self.preemptor.key,
            victims,
            self.contested,
        )
    }

    fn queue(&self) -> Member {
        self.preemptor.queue
    }

    fn borrows(&self, member: Member) -> bool {
        self.ledger.borrows_any(self.layout, member, self.contested)
    }

    /// Which of a queue's Workloads may be preempted. None for another queue that is inactive or does not borrow.
    fn exposure(&self, queue: Member) -> Option<VictimPolicy> {
        if queue == self.queue() {
            return Some(self.pool.rules.within_queue);
        }
        (self.layout.queues[queue].spec.active && self.borrows(queue)).then_some(self.pool.rules.reclaim)
    }

    fn fits(&mut self, may_borrow: bool) -> bool {
        let within_quota = |(slot, amount)| amount <= self.ledger.spare(self.layout, self.queue(), slot);
        (may_borrow || self.wanted.iter().all(within_quota))
            && self.ledger.fits(self.layout, self.queue(), self.wanted)
            && !self.preemptor.is_refused((self.layout, self.windows), self.wanted, Counted::AllBut(&self.gone))
            && self.room.as_mut().is_none_or(|room| room.fits())
    }

    fn take(&mut self, admitted: &Admitted) {
        self.ledger.remove(self.layout, admitted.queue, &admitted.usage);
        self.gone.extend((!self.windows.is_empty()).then(|| admitted.id()));
        self.room.iter_mut().for_each(|room| room.set_gone(admitted.id(), true));
    }

    fn put_back(&mut self, admitted: &Admitted) {
        self.ledger.add(self.layout, admitted.queue, &admitted.usage);
        self.gone.retain(|id| *id != admitted.id());
        self.room.iter_mut().for_each(|room| room.set_gone(admitted.id(), false));
    }

    /// Ends an attempt. If it made room, spares the victims that are not needed after all, the last taken first.
    fn conclude(&mut self, taken: Vec<Victim>, may_borrow: bool) -> Vec<Victim> {
        let mut needed = Vec::new();
        self.tried.extend(
            taken.iter().map(|victim| victim.admitted.id()).filter(|id| self.preferred.binary_search(id).is_ok()),
        );
        let made_room = self.fits(may_borrow);
        for victim in taken.into_iter().rev() {
            self.put_back(&victim.admitted);
            if made_room && !self.fits(may_borrow) {
                self.take(&victim.admitted);
                needed.push(victim);
            }
        }
        needed.iter().for_each(|victim| self.put_back(&victim.admitted));
        needed.reverse();
        needed
    }
}
