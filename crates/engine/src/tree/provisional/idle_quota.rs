//! Gives idle quota to Workloads on flavors that have no node for them, so that an autoscaler sees their pods.
//!
//! This is done last, with quota that no other Workload can use, and never by preempting. A Workload that was admitted
//! this way moves to a flavor that has nodes as soon as it could start there.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::options::FlavorOptions;
use crate::tree::Tree;
use crate::tree::admission::flavors::{FlavorAssigner, FlavorCursor};
use crate::tree::admission::verdict::{Plan, Verdict};
use crate::tree::backfill::MAX_PASSED_OVER;
use crate::tree::backfill::overtaking::ReservationView;
use crate::tree::pending::Pending;
use crate::tree::pending::groups::PendingQueues;
use crate::tree::pending::quota_bound::QuotaBound;
use crate::tree::preemption::victims::VictimPool;
use crate::tree::quota::layout::{Layout, Member};
use crate::tree::quota::ledger::Ledger;
use crate::{Decision, NodeCache, Preemption, PreemptionCause, Workload, WorkloadId};

/// Pending queues beside the ordinary pending queues. Only a ClusterQueue with a Workload in them has an entry.
#[derive(Clone, Default)]
pub(crate) struct SideQueues(BTreeMap<Member, PendingQueues>);

impl SideQueues {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn insert(&mut self, layout: &Layout, pending: Arc<Pending>) {
        self.0
            .entry(pending.queue)
            .or_insert_with(|| PendingQueues::new(&layout.queues[pending.queue]))
            .insert(pending);
    }

    pub(crate) fn remove(&mut self, queue: Member, id: WorkloadId, workload: &Workload) {
        let Some(pending_in) = self.0.get_mut(&queue) else { return };
        pending_in.remove(id, workload);
        if pending_in.is_empty() {
            self.0.remove(&queue);
        }
    }

    pub(crate) fn of(&mut self, queue: Member) -> Option<&mut PendingQueues> {
        self.0.get_mut(&queue)
    }

    pub(crate) fn get(&self, queue: Member, id: WorkloadId, workload: &Workload) -> Option<&Arc<Pending>> {
        self.0.get(&queue)?.get(id, workload)
    }

    /// Takes the first Workload of each queue that fits the ledger and gets a plan, and returns the best of these.
    pub(crate) fn find(
        &mut self,
        tree: &mut Tree,
        ledger: &Ledger,
        mut plan: impl FnMut(&mut Tree, &Pending) -> Option<Box<Plan>>,
    ) -> Option<(Arc<Pending>, Box<Plan>)> {
        let (layout, mut heads) = (tree.layout.clone(), Vec::new());
        for (&queue, pending_in) in &mut self.0 {
            if !layout.queues[queue].spec.active || tree.waits_for_preemptor(queue) {
                continue;
            }
            let bound = |_| QuotaBound::without_preemption(&layout, queue);
            let scores = tree.admitted_in[queue].scores.clone();
            pending_in.wake();
            let firsts = pending_in.all_mut().filter_map(|pending_queue| {
                loop {
                    let pending = pending_queue.skip_to(ledger, bound, false)?;
                    let is_nominated = tree.nominations.get(pending.id()).is_some();
                    match if is_nominated { None } else { plan(tree, &pending) } {
                        Some(plan) => return Some((pending, plan)),
                        None => pending_queue.pass_over(&pending, true),
                    }
                }
            });
            let firsts = Vec::from_iter(firsts);
            let first = scores.first(firsts.iter().map(|(pending, _)| pending)).map(|pending| pending.id());
            heads.extend(firsts.into_iter().find(|(pending, _)| Some(pending.id()) == first));
        }
        heads.into_iter().min_by_key(|(pending, plan)| (plan.choice.borrowing, pending.key.seniority()))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Fallback {
    /// The pending Workloads that do not fit the nodes of some flavor, each in its unrestricted form and with its
    /// options.
    pub(crate) options: BTreeMap<WorkloadId, (Arc<Pending>, FlavorOptions)>,
    /// The pending Workloads that may be admitted provisionally.
    pub(crate) waiting: SideQueues,
    /// The provisionally admitted Workloads that fit the nodes of another flavor.
    pub(crate) movable: SideQueues,
}

impl Tree {
    /// Queues a Workload for the flavors that have no node for it. Returns the Workload restricted to its other
    /// flavors, for the ordinary pending queue.
    pub(crate) fn enter_fallback(&mut self, pending: Arc<Pending>, nodes: &NodeCache) -> Option<Arc<Pending>> {
        self.leave_fallback(pending.queue, pending.id(), &pending.workload);
        let Some(options) = pending.options(&self.layout, nodes) else { return Some(pending) };
        let ordinary = options.ordinary.as_ref().map(|masks| pending.restricted(masks));
        if let Some(provisional) = options.provisional.as_ref().map(|masks| pending.restricted(masks)) {
            if ordinary.is_none() && options.awaits_pool {
                self.scale_ups.add_candidate(provisional.clone());
            }
            self.fallback.waiting.insert(&self.layout, provisional);
        }
        self.fallback.options.insert(pending.id(), (pending, options));
        ordinary
    }

    pub(crate) fn leave_fallback(&mut self, queue: Member, id: WorkloadId, workload: &Workload) {
        if self.fallback.options.remove(&id).is_some() {
            self.fallback.waiting.remove(queue, id, workload);
            self.scale_ups.remove_candidate(queue, id);
        }
    }

    /// Classifies a pending Workload's flavors again after the nodes have changed. Returns whether its options have
    /// changed.
    pub(crate) fn refit(
        &mut self,
        queue: Member,
        id: WorkloadId,
        workload: &Arc<Workload>,
        nodes: &mut NodeCache,
    ) -> bool {
        let known = self.fallback.options.get(&id);
        let ordinary = || self.pending_in[queue].get(id, workload).or(self.parked.get(&id));
        let Some(pending) = known.map(|(pending, _)| pending).or_else(ordinary) else { return false };
        if pending.options(&self.layout, nodes).as_ref() == known.map(|(_, options)| options) {
            return false;
        }
        self.dequeue(queue, id, workload, nodes);
        self.enqueue(queue, id, workload.clone(), nodes);
        self.version += 1;
        true
    }

    /// The first Workload in the ordinary pending queue that could ever start, or that blocks a strict queue.
    pub(crate) fn first_contender(&self, queue: Member, nodes: &NodeCache) -> Option<&Arc<Pending>> {
        let mut pending_queue = self.pending_in[queue]
            .in_reservation_order(&self.admitted_in[queue].scores, None, self.now)
            .take(MAX_PASSED_OVER);
        pending_queue.find(|pending| self.is_strict(queue) || !self.can_never_start(pending, nodes))
    }

    /// A plan that needs no victims and disregards reservations.
    pub(crate) fn plan_within(&self, ledger: &mut Ledger, pending: &Pending, nodes: &NodeCache) -> Option<Box<Plan>> {
        let pool = VictimPool { rules: Preemption::default(), ..self.victim_pool(pending.queue) };
        let mut flavor_assigner =
            FlavorAssigner { layout: &self.layout, pool, ledger, nodes, pending, view: ReservationView::Ignore };
        flavor_assigner.verdict(FlavorCursor::new()).into_plan()
    }

    /// Admits one Workload provisionally, if any fits the idle quota.
    pub(crate) fn admit_provisionally(&mut self, nodes: &mut NodeCache) -> Option<Decision> {
        if self.fallback.waiting.is_empty() {
            return None;
        }
        let mut ledger = self.claimed.clone();
        self.provisional.add_to(&self.layout, &mut ledger);
        let mut waiting = std::mem::take(&mut self.fallback.waiting);
        let found = waiting.find(self, &ledger.clone(), |tree, pending| tree.idle_plan(&mut ledger, pending, nodes));
        self.fallback.waiting = waiting;
        let (pending, plan) = found?;
        let admission = plan.choice.admission(&self.layout, &pending);
        Some(self.admit(&pending, (admission, &plan.requests), nodes, self.now))
    }

    fn idle_plan(&mut self, ledger: &mut Ledger, pending: &Pending, nodes: &NodeCache) -> Option<Box<Plan>> {
        let Some(ordinary) = self.pending_in[pending.queue].get(pending.id(), &pending.workload).cloned() else {
            return self.plan_within(ledger, pending, nodes);
        };
        // The Workload fits the nodes of another flavor. It must not pass the Workloads ahead of it for that flavor,
        // nor be admitted only to move there at once.
        let is_behind = self.strict_head(pending.queue).is_some_and(|head| head != pending.id());
        if is_behind || matches!(self.evaluate(&ordinary, FlavorCursor::new(), nodes), Verdict::Admissible(_)) {
            return None;
        }
        let plan = self.plan_within(ledger, pending, nodes)?;
        let is_ordinary =
            ordinary.class.needs.iter().zip(plan.choice.flavors()).all(|(need, flavor)| need.allows(flavor));
        (!is_ordinary).then_some(plan)
    }

    /// Evicts one provisional Workload that could start now on a flavor with nodes, and keeps that quota for it. Before
    /// the ordinary pending queue has been served, only a Workload that would be first in it may move.
    pub(crate) fn move_provisional(&mut self, is_queue_served: bool, nodes: &mut NodeCache) -> Option<Decision> {
        if self.fallback.movable.is_empty() {
            return None;
        }
        let mut movable = std::mem::take(&mut self.fallback.movable);
        let mut firsts = BTreeMap::new();
        let found = movable.find(self, &self.held.clone(), |tree, pending| {
            let (queue, scores) = (pending.queue, &tree.admitted_in[pending.queue].scores);
            let first = firsts.entry(queue).or_insert_with(|| tree.first_contender(queue, nodes).cloned());
            let is_first = first.as_ref().is_none_or(|first| scores.goes_before(pending, first));
            let is_stopping = tree.provisional.get(pending.id()).is_none_or(|admitted| !admitted.rank.running);
            if is_stopping
                || !tree.cycles.may_move(pending.id())
                || !(is_first || (is_queue_served && !tree.is_strict(queue)))
            {
                return None;
            }
            let plan = tree.evaluate(pending, FlavorCursor::new(), nodes).into_plan()?;
            (plan.victims.is_empty() && tree.has_quota(queue, &plan)).then_some(plan)
        });
        self.fallback.movable = movable;
        let (pending, plan) = found?;
        self.cycles.count_move(pending.id());
        self.preempt(&pending, &plan, nodes, &mut Vec::new());
        Some(self.evict_provisional(pending.id(), pending.id(), PreemptionCause::OtherFlavor))
    }
}
