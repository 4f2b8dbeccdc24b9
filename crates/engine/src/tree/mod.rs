//! One cohort tree, or one queue outside any cohort, with its pending and its admitted Workloads.

mod admission;
mod backfill;
mod deadlines;
mod explain;
mod pending;
mod preemption;
mod provisional;
mod quota;
#[cfg(test)]
mod reference;
mod reserved;
mod trials;
mod user_limits;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::admission::heads::HeadVerdict;
use self::backfill::Reservations;
pub use self::backfill::ReservedStart;
use self::pending::Pending;
pub(crate) use self::pending::SortKey;
use self::pending::exposure::Exposures;
use self::pending::groups::PendingQueues;
use self::preemption::budget::PreemptionBudget;
use self::preemption::cycles::CycleGuard;
use self::preemption::nominations::Nominations;
pub(crate) use self::preemption::nominations::SavedNomination;
use self::provisional::Provisional;
use self::provisional::idle_quota::{Fallback, SideQueues};
pub use self::provisional::scale_up::SCALE_UP_HORIZON;
use self::provisional::scale_up::ScaleUps;
use self::quota::admitted::{Admitted, AdmittedSet, VictimRank};
pub use self::quota::balance::QuotaBalance;
use self::quota::balance::balances;
use self::quota::borrowers::Borrowers;
pub(crate) use self::quota::layout::{Layout, Member};
use self::quota::ledger::Ledger;
use self::quota::share::Share;
use crate::expected_end::ExpectedEnd;
use crate::sorted_map::{SortedMap, mix_hash};
use crate::{Allocation, Amount, Name, NodeCache, Time, Workload, WorkloadId};

/// Cloning takes time in proportion to its queues, not to its Workloads.
#[derive(Clone)]
pub(crate) struct Tree {
    pub(crate) layout: Arc<Layout>,
    /// What is in use now, without the provisional admissions.
    held: Ledger,
    /// What will be in use once the victims have stopped and their preemptors started. Admissions must fit both
    /// ledgers.
    planned: Ledger,
    /// What is in use now, and what is nominated.
    claimed: Ledger,
    borrowers: Borrowers,
    exposures: Exposures,
    /// By queue, like `pending_in`.
    admitted_in: Vec<AdmittedSet>,
    pending_in: Vec<PendingQueues>,
    pub(crate) nominations: Nominations,
    /// Rises with every change that can alter the verdict on a Workload that is already pending.
    version: u64,
    /// Equal whenever the same Workloads hold the same quota.
    fingerprint: u64,
    /// The version at which every pending Workload was last made a candidate again.
    woken_at: u64,
    /// Whether quota was released that strict queues have not been offered yet.
    released: bool,
    /// The active queues that have pending Workloads, in order.
    occupied: Vec<Member>,
    /// The occupied queues that may still have a candidate.
    awake: Vec<Member>,
    head_verdicts: FxHashMap<Member, HeadVerdict>,
    preemption_budget: PreemptionBudget,
    cycles: CycleGuard,
    /// Pending Workloads that could never start, or that an advance reservation keeps out. They are taken out of their
    /// queue, which they might block.
    parked: BTreeMap<WorkloadId, Arc<Pending>>,
    /// Workloads that became head of their queue when the one ahead was parked. Their conditions still need updating.
    promoted: Vec<WorkloadId>,
    /// The queues in which Workloads may have gone over their users' limits without being told.
    newly_limited: BTreeSet<Member>,
    /// The version at which what the members borrow was last noted for their ranking.
    borrowing_noted_at: Option<u64>,
    /// Whether this is a copy, run forward to see where a preemption leads.
    is_simulation: bool,
    /// When the scores of accounts were last brought up to date.
    ranked_at: Time,
    reservations: Reservations,
    /// The admitted Workloads by their expected ends. Kept only if some queue backfills.
    expected_ends: SortedMap<ExpectedEnd, Arc<Admitted>>,
    provisional: Provisional,
    fallback: Fallback,
    scale_ups: ScaleUps,
    /// The pending Workloads that may have a trial run, each with the length of that.
    trial_candidates: SideQueues,
    /// The Workloads that the present pass has admitted for a trial run.
    pub(crate) new_trials: Vec<WorkloadId>,
    /// The pending Workloads that have been parked for an advance reservation.
    told_of_reservation: SortedMap<WorkloadId, ()>,
    /// The pending Workloads that are known to wait for their preemption gates.
    told_of_gate: SortedMap<WorkloadId, ()>,
    /// When it was last scheduled.
    now: Time,
}

impl Tree {
    pub(crate) fn new(layout: Layout) -> Self {
        let ledger = Ledger::new(&layout);
        Self {
            held: ledger.clone(),
            planned: ledger.clone(),
            claimed: ledger,
            borrowers: Borrowers::new(&layout),
            exposures: Exposures::default(),
            admitted_in: vec![AdmittedSet::default(); layout.queues.len()],
            pending_in: layout.queues.iter().map(PendingQueues::new).collect(),
            nominations: Nominations::default(),
            version: 0,
            woken_at: 0,
            fingerprint: 0,
            released: false,
            occupied: Vec::new(),
            awake: Vec::new(),
            head_verdicts: FxHashMap::default(),
            preemption_budget: PreemptionBudget::new(layout.queues.len()),
            cycles: CycleGuard::default(),
            parked: BTreeMap::new(),
            promoted: Vec::new(),
            newly_limited: BTreeSet::new(),
            borrowing_noted_at: None,
            is_simulation: false,
            ranked_at: 0,
            reservations: Reservations::default(),
            expected_ends: SortedMap::default(),
            provisional: Provisional::default(),
            fallback: Fallback::default(),
            scale_ups: ScaleUps::default(),
            trial_candidates: SideQueues::default(),
            new_trials: Vec::new(),
            told_of_reservation: SortedMap::default(),
            told_of_gate: SortedMap::default(),
            now: 0,
            layout: Arc::new(layout),
        }
    }

    /// A copy to run forward, with the nodes that it needs. Provisional admissions give way to every Workload, and are
    /// left out.
    fn copy_for_simulation(&self, nodes: &NodeCache) -> (Self, NodeCache) {
        let mut copy = self.clone();
        (copy.is_simulation, copy.provisional, copy.fallback, copy.scale_ups) =
            (true, Provisional::default(), Fallback::default(), ScaleUps::default());
        let mut copied_nodes = NodeCache::default();
        if self.layout.checks_nodes() || nodes.knows_sizes() {
            copied_nodes.clone_from(nodes);
        } else {
            copied_nodes.windows.clone_from(&nodes.windows);
        }
        (copy, copied_nodes)
    }

    fn is_strict(&self, queue: Member) -> bool {
        self.layout.queues[queue].spec.strict
    }

    pub(crate) fn enqueue(&mut self, queue: Member, id: WorkloadId, workload: Arc<Workload>, nodes: &NodeCache) {
        let pending_queue = &self.pending_in[queue];
        let pending = Arc::new(Pending::new(&self.layout, queue, id, workload.clone(), |class| {
            pending_queue.shared_class(&workload, class)
        }));
        self.enqueue_pending(pending, nodes);
    }

    fn enqueue_pending(&mut self, pending: Arc<Pending>, nodes: &NodeCache) {
        let (queue, id, workload) = (pending.queue, pending.id(), pending.workload.clone());
        let ordinary = self.enter_fallback(pending, nodes);
        ordinary.iter().for_each(|pending| self.pending_in[queue].insert(pending.clone()));
        workload.user.iter().for_each(|user| self.review_user(queue, &user.name));
        let Some(pending) = ordinary else { return };
        self.trial_candidates.remove(queue, id, &workload);
        self.offer_trial(&pending);
        self.queue_has_changed(queue);
        self.exempt_arrival(&pending, nodes);
        self.cycles.to_simulate.extend(pending.workload.was_preempted.then_some((id, false)));
        for queues in [&mut self.occupied, &mut self.awake] {
            if let (Err(index), true) = (queues.binary_search(&queue), self.layout.queues[queue].spec.active) {
                queues.insert(index, queue);
            }
        }
    }

    pub(crate) fn dequeue(&mut self, queue: Member, id: WorkloadId, workload: &Workload, nodes: &mut NodeCache) {
        self.leave_fallback(queue, id, workload);
        self.trial_candidates.remove(queue, id, workload);
        self.told_of_reservation.remove(&id);
        self.told_of_gate.remove(&id);
        self.leave_queue(queue, id, workload, nodes);
    }

    fn drop_nomination_of(&mut self, id: WorkloadId, nodes: &mut NodeCache) {
        if let Some(index) = self.nominations.all.iter().position(|nomination| nomination.pending.id() == id) {
            self.drop_nomination(index, nodes);
        }
    }

    fn leave_queue(&mut self, queue: Member, id: WorkloadId, workload: &Workload, nodes: &mut NodeCache) {
        self.drop_nomination_of(id, nodes);
        self.parked.remove(&id);
        self.pending_in[queue].remove(id, workload);
        if let (true, Ok(index)) = (self.pending_in[queue].is_empty(), self.occupied.binary_search(&queue)) {
            self.occupied.remove(index);
        }
        self.head_verdicts.remove(&queue);
        self.cycles.forget(id);
        // A refused preemption may have formed a cycle only because of this Workload.
        self.version += u64::from(self.reservations.cancel(id) || !self.cycles.refused.is_empty());
        self.queue_has_changed(queue);
    }

    fn queue_has_changed(&mut self, queue: Member) {
        if self.layout.queues[queue].reserves() {
            self.reservations.invalidate();
        }
    }

    pub(crate) fn hold(
        &mut self,
        queue: Member,
        id: WorkloadId,
        (workload, allocation): (Arc<Workload>, &Allocation),
        nodes: &NodeCache,
    ) {
        self.add_admitted(Arc::new(Admitted::new(&self.layout, (queue, id), workload.clone(), allocation)));
        self.charge_user(queue, id, Some((&workload, &allocation.admission)));
        self.classify((queue, id), (&workload, allocation), nodes);
    }

    /// Updates an admitted Workload that stays in its queue.
    pub(crate) fn update_admitted(
        &mut self,
        queue: Member,
        id: WorkloadId,
        old: (&Workload, &Allocation),
        new: (Arc<Workload>, &Allocation),
    ) {
        if old.0.user != new.0.user || old.1.admission != new.1.admission {
            self.charge_user(queue, id, Some((&new.0, &new.1.admission)));
        }
        let admitted = Admitted::new(&self.layout, (queue, id), new.0, new.1);
        if self.admitted_in[queue].get(&admitted.rank).is_some_and(|known| **known == admitted) {
            return;
        }
        let Some(before) = self.remove_admitted(queue, &VictimRank::of(id, old.0, old.1)) else { return };
        self.released |= admitted.usage != before.usage;
        self.add_admitted(Arc::new(admitted));
    }

    pub(crate) fn release(
        &mut self,
        queue: Member,
        id: WorkloadId,
        (workload, allocation): (&Workload, &Allocation),
        nodes: &mut NodeCache,
    ) {
        self.drop_nomination_of(id, nodes);
        self.declassify(id);
        self.release_ranked(queue, &VictimRank::of(id, workload, allocation));
    }

    fn release_ranked(&mut self, queue: Member, rank: &VictimRank) {
        let Some(admitted) = self.remove_admitted(queue, rank) else { return };
        self.charge_user(queue, admitted.id(), None);
        self.released = true;
        if self.nominations.pending_victims.remove(&admitted.id()).is_some() {
            self.nominations.vacate(admitted);
        } else if rank.running {
            self.cycles.reset();
            self.preemption_budget.refill();
        }
    }

    fn add_admitted(&mut self, admitted: Arc<Admitted>) {
        self.held.add(&self.layout, admitted.queue, &admitted.usage);
        match self.nominations.pending_victims.get_mut(&admitted.id()) {
            Some(stopping) => *stopping = admitted.clone(),
            None => self.planned.add(&self.layout, admitted.queue, &admitted.usage),
        }
        self.fingerprint ^= mix_hash((admitted.id(), &admitted.usage));
        self.version += 1;
        if !self.layout.backfilling.is_empty() {
            self.expected_ends.insert(admitted.expected_end(), admitted.clone());
        }
        self.claimed.add(&self.layout, admitted.queue, &admitted.usage);
        let queue = admitted.queue;
        self.admitted_in[queue].insert(admitted);
        self.update_borrowers(queue);
    }

    fn update_borrowers(&mut self, queue: Member) {
        self.borrowers.update(&self.layout, &self.claimed, queue, &self.admitted_in[queue]);
    }

    fn remove_admitted(&mut self, queue: Member, rank: &VictimRank) -> Option<Arc<Admitted>> {
        let admitted = self.admitted_in[queue].remove(rank)?;
        self.expected_ends.remove(&admitted.expected_end());
        self.held.remove(&self.layout, queue, &admitted.usage);
        self.claimed.remove(&self.layout, queue, &admitted.usage);
        self.update_borrowers(queue);
        if !self.nominations.pending_victims.contains_key(&admitted.id()) {
            self.planned.remove(&self.layout, queue, &admitted.usage);
        }
        self.fingerprint ^= mix_hash((admitted.id(), &admitted.usage));
        self.version += 1;
        Some(admitted)
    }

    fn first_pending(&self, queue: Member) -> Option<&Arc<Pending>> {
        self.pending_in[queue].first(&self.admitted_in[queue].scores)
    }

    /// The first pending Workload, if the queue is strict.
    pub(crate) fn strict_head(&self, queue: Member) -> Option<WorkloadId> {
        self.is_strict(queue).then(|| self.first_pending(queue)).flatten().map(|pending| pending.id())
    }

    pub(crate) fn is_victim(&self, id: WorkloadId) -> bool {
        self.nominations.pending_victims.contains_key(&id)
            || self.provisional.get(id).is_some_and(|admitted| !admitted.rank.running)
    }

    pub(crate) fn weighted_share(&self, member: Member) -> f64 {
        Share::of(&self.layout, &self.in_use(), member).weighted()
    }

    /// The member's usage according to the ledger. None if no member of the tree has a quota for the resource.
    pub(crate) fn used(&self, member: Member, flavor: &Name, resource: &Name) -> Option<Amount> {
        Some(self.in_use().used(&self.layout, member, self.layout.slot(flavor, resource)?))
    }

    pub(crate) fn available(&self, queue: Member, flavor: &Name, resource: &Name) -> Option<Amount> {
        Some(self.held.available(&self.layout, queue, self.layout.slot(flavor, resource)?))
    }

    pub(crate) fn balances(&self, member: Member) -> Vec<QuotaBalance> {
        balances(&self.layout, &self.in_use(), member)
    }
}
