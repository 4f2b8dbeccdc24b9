//! One cohort tree, or one queue outside any cohort: who waits in it, and who holds its quota.

mod backfill;
mod balance;
mod booking;
mod claims;
mod comebacks;
mod cycles;
mod deadlines;
mod demand;
mod empty_pod_sets;
mod explain;
mod fallback;
mod flavors;
mod future;
mod heads;
mod holders;
mod layout;
mod ledger;
mod line;
mod lines;
mod options;
mod order;
mod overtaking;
mod provisional;
mod reach;
#[cfg(test)]
mod reference;
mod room;
mod round;
mod scale_up;
mod scores;
mod share;
mod share_reservation;
mod slow_claims;
mod verdict;
mod victims;

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use self::backfill::Bookings;
pub use self::backfill::ReservedStart;
pub use self::balance::QuotaBalance;
use self::claims::Claim;
pub(crate) use self::claims::SavedClaim;
use self::comebacks::Comebacks;
use self::demand::Demand;
pub(crate) use self::demand::Place;
use self::fallback::Fallback;
use self::holders::{Holder, Holders, PendingVictims, VictimRank};
pub(crate) use self::layout::{Layout, Member};
use self::ledger::Ledger;
use self::lines::Lines;
use self::provisional::Provisional;
pub use self::scale_up::SCALE_UP_HORIZON;
use self::scale_up::ScaleUps;
use self::share::Share;
use self::verdict::Verdict;
use crate::ending::Ending;
use crate::sorted::{Sorted, scatter};
use crate::{Allocation, Amount, Name, NodeCache, Time, Workload, WorkloadId};

/// Cloning takes time in proportion to its queues, not to its Workloads.
#[derive(Clone)]
pub(crate) struct Tree {
    pub(crate) layout: Arc<Layout>,
    /// What is in use now, without the provisional admissions.
    held: Ledger,
    /// What will be in use once the victims have stopped and their preemptors started. Admissions must fit both.
    planned: Ledger,
    holders: Vec<Holders>,
    lines: Vec<Lines>,
    claims: Vec<Claim>,
    /// The victims of the claims.
    doomed: PendingVictims,
    /// Those that have stopped while their claim still waits for others, each with its preemptor.
    vacated: Vec<(WorkloadId, Arc<Holder>)>,
    /// Rises with every change that can alter a verdict on those who wait already.
    version: u64,
    /// Equal whenever the same Workloads hold the same quota.
    fingerprint: u64,
    /// The version at which everyone was last made worth judging again.
    woken_at: u64,
    /// Whether quota was released that strict queues have not been offered yet.
    released: bool,
    /// The active queues in which somebody waits, in order.
    occupied: Vec<Member>,
    /// Those of them that may have somebody worth judging.
    awake: Vec<Member>,
    /// For strict queues, the verdict on the first in line, with the version that it holds for.
    standing: FxHashMap<Member, (u64, Place, Verdict)>,
    /// How often each preemption was made since a Workload last left of its own accord.
    repeats: FxHashMap<u64, u8>,
    comebacks: Comebacks,
    /// Those who were refused a preemption because it would go round in a circle.
    circling: FxHashSet<WorkloadId>,
    /// Those whose preemptions are forecast: each has been displaced since a Workload last left of its own accord, or
    /// was refused before, which the value says.
    suspects: FxHashMap<WorkloadId, bool>,
    /// Those who wait outside a strict or backfilling line, since they could never start.
    parked: BTreeMap<WorkloadId, Arc<Demand>>,
    /// Those who have come first in line by that, and have not been told.
    promoted: Vec<WorkloadId>,
    /// Whether this is a copy, run forward to see where a preemption leads.
    is_forecast: bool,
    /// When the scores of accounts were last brought up to date.
    ranked_at: Time,
    bookings: Bookings,
    /// The holders once more, if any queue backfills.
    endings: Sorted<Ending, Arc<Holder>>,
    provisional: Provisional,
    fallback: Fallback,
    scale_ups: ScaleUps,
    /// When it was last scheduled.
    now: Time,
}

impl Tree {
    pub(crate) fn new(layout: Layout) -> Self {
        let ledger = Ledger::new(&layout);
        Self {
            held: ledger.clone(),
            planned: ledger,
            holders: vec![Holders::default(); layout.queues.len()],
            lines: layout.queues.iter().map(Lines::new).collect(),
            claims: Vec::new(),
            doomed: FxHashMap::default(),
            vacated: Vec::new(),
            version: 0,
            woken_at: 0,
            fingerprint: 0,
            released: false,
            occupied: Vec::new(),
            awake: Vec::new(),
            standing: FxHashMap::default(),
            repeats: FxHashMap::default(),
            comebacks: Comebacks::new(layout.queues.len()),
            circling: FxHashSet::default(),
            suspects: FxHashMap::default(),
            parked: BTreeMap::new(),
            promoted: Vec::new(),
            is_forecast: false,
            ranked_at: 0,
            bookings: Bookings::default(),
            endings: Sorted::default(),
            provisional: Provisional::default(),
            fallback: Fallback::default(),
            scale_ups: ScaleUps::default(),
            now: 0,
            layout: Arc::new(layout),
        }
    }

    fn is_strict(&self, queue: Member) -> bool {
        self.layout.queues[queue].spec.strict
    }

    pub(crate) fn enqueue(&mut self, queue: Member, id: WorkloadId, workload: Arc<Workload>, nodes: &NodeCache) {
        let line = &self.lines[queue];
        let demand =
            Arc::new(Demand::new(&self.layout, queue, id, workload.clone(), |form| line.shared_form(&workload, form)));
        let Some(demand) = self.enter_fallback(demand, nodes) else { return };
        self.lines[queue].insert(demand.clone());
        self.line_has_changed(queue);
        self.excuse_for(&demand, nodes);
        self.suspects.extend(demand.workload.was_preempted.then_some((id, false)));
        for queues in [&mut self.occupied, &mut self.awake] {
            if let (Err(index), true) = (queues.binary_search(&queue), self.layout.queues[queue].spec.active) {
                queues.insert(index, queue);
            }
        }
    }

    pub(crate) fn dequeue(&mut self, queue: Member, id: WorkloadId, workload: &Workload, nodes: &mut NodeCache) {
        self.leave_fallback(queue, id, workload);
        self.leave_line(queue, id, workload, nodes);
    }

    fn drop_claim_of(&mut self, id: WorkloadId, nodes: &mut NodeCache) {
        if let Some(index) = self.claims.iter().position(|claim| claim.demand.id() == id) {
            self.drop_claim(index, nodes);
        }
    }

    fn leave_line(&mut self, queue: Member, id: WorkloadId, workload: &Workload, nodes: &mut NodeCache) {
        self.drop_claim_of(id, nodes);
        self.parked.remove(&id);
        self.lines[queue].remove(id, workload);
        if let (true, Ok(index)) = (self.lines[queue].is_empty(), self.occupied.binary_search(&queue)) {
            self.occupied.remove(index);
        }
        self.standing.remove(&queue);
        self.circling.remove(&id);
        self.suspects.remove(&id);
        // A cycle may have depended on it.
        self.version += u64::from(self.bookings.cancel(id) || !self.circling.is_empty());
        self.line_has_changed(queue);
    }

    fn line_has_changed(&mut self, queue: Member) {
        if self.layout.queues[queue].reserves() {
            self.bookings.outdate();
        }
    }

    pub(crate) fn hold(
        &mut self,
        queue: Member,
        id: WorkloadId,
        (workload, allocation): (Arc<Workload>, &Allocation),
        nodes: &NodeCache,
    ) {
        self.add_holder(Arc::new(Holder::new(&self.layout, (queue, id), workload.clone(), allocation)));
        self.classify((queue, id), (&workload, allocation), nodes);
    }

    /// Updates a holder that stays in its queue.
    pub(crate) fn rehold(
        &mut self,
        queue: Member,
        id: WorkloadId,
        old: (&Workload, &Allocation),
        new: (Arc<Workload>, &Allocation),
    ) {
        let holder = Holder::new(&self.layout, (queue, id), new.0, new.1);
        if self.holders[queue].get(&holder.rank).is_some_and(|known| **known == holder) {
            return;
        }
        let Some(before) = self.remove_holder(queue, &VictimRank::of(id, old.0, old.1)) else { return };
        self.released |= holder.usage != before.usage;
        self.add_holder(Arc::new(holder));
    }

    pub(crate) fn release(
        &mut self,
        queue: Member,
        id: WorkloadId,
        (workload, allocation): (&Workload, &Allocation),
        nodes: &mut NodeCache,
    ) {
        self.drop_claim_of(id, nodes);
        self.declassify(id);
        self.release_ranked(queue, &VictimRank::of(id, workload, allocation));
    }

    fn release_ranked(&mut self, queue: Member, rank: &VictimRank) {
        let Some(holder) = self.remove_holder(queue, rank) else { return };
        self.released = true;
        if self.doomed.remove(&holder.id()).is_some() {
            self.vacate(holder);
        } else if rank.running {
            self.repeats.clear();
            self.suspects.retain(|_, was_refused| *was_refused);
            self.comebacks.refill();
        }
    }

    fn add_holder(&mut self, holder: Arc<Holder>) {
        self.held.add(&self.layout, holder.queue, &holder.usage);
        match self.doomed.get_mut(&holder.id()) {
            Some(doomed) => *doomed = holder.clone(),
            None => self.planned.add(&self.layout, holder.queue, &holder.usage),
        }
        self.fingerprint ^= scatter((holder.id(), &holder.usage));
        self.version += 1;
        if !self.layout.backfilling.is_empty() {
            self.endings.insert(holder.ending(), holder.clone());
        }
        self.holders[holder.queue].insert(holder);
    }

    fn remove_holder(&mut self, queue: Member, rank: &VictimRank) -> Option<Arc<Holder>> {
        let holder = self.holders[queue].remove(rank)?;
        self.endings.remove(&holder.ending());
        self.held.remove(&self.layout, queue, &holder.usage);
        if !self.doomed.contains_key(&holder.id()) {
            self.planned.remove(&self.layout, queue, &holder.usage);
        }
        self.fingerprint ^= scatter((holder.id(), &holder.usage));
        self.version += 1;
        Some(holder)
    }

    fn first_in_line(&self, queue: Member) -> Option<&Arc<Demand>> {
        self.lines[queue].first(&self.holders[queue].scores)
    }

    /// The first in line, if the queue is strict.
    pub(crate) fn strict_head(&self, queue: Member) -> Option<WorkloadId> {
        self.is_strict(queue).then(|| self.first_in_line(queue)).flatten().map(|demand| demand.id())
    }

    pub(crate) fn is_doomed(&self, id: WorkloadId) -> bool {
        self.doomed.contains_key(&id) || self.provisional.get(id).is_some_and(|holder| !holder.rank.running)
    }

    pub(crate) fn weighted_share(&self, member: Member) -> f64 {
        Share::of(&self.layout, &self.in_use(), member).weighted()
    }

    /// What the ledger has the member using, if anyone in the tree has a quota for it.
    pub(crate) fn used(&self, member: Member, flavor: &Name, resource: &Name) -> Option<Amount> {
        Some(self.in_use().used(&self.layout, member, self.layout.slot(flavor, resource)?))
    }
}
