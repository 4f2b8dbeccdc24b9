//! Gives idle quota to Workloads on flavors that have no node for them, so that an autoscaler sees their pods.
//!
//! That is done last, with what no other Workload can use, and never by preempting. A Workload that was admitted so
//! moves to a flavor that has nodes as soon as it could start there.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Tree;
use super::backfill::MAX_PASSED_OVER;
use super::demand::Demand;
use super::flavors::{Judge, Scan};
use super::holders::Holders;
use super::layout::{Layout, Member};
use super::ledger::Ledger;
use super::lines::Lines;
use super::options::Options;
use super::overtaking::Sight;
use super::reach::Reach;
use super::verdict::{Plan, Verdict};
use crate::{Decision, NodeCache, PreemptionCause, Workload, WorkloadId};

/// Lines beside the ordinary ones, for the queues that have any such Workload.
#[derive(Clone, Default)]
pub(super) struct SideLines(BTreeMap<Member, Lines>);

impl SideLines {
    pub(super) fn insert(&mut self, layout: &Layout, demand: Arc<Demand>) {
        self.0.entry(demand.queue).or_insert_with(|| Lines::new(&layout.queues[demand.queue])).insert(demand);
    }

    pub(super) fn remove(&mut self, queue: Member, id: WorkloadId, workload: &Workload) {
        let Some(lines) = self.0.get_mut(&queue) else { return };
        lines.remove(id, workload);
        if lines.is_empty() {
            self.0.remove(&queue);
        }
    }

    pub(super) fn get(&self, queue: Member, id: WorkloadId, workload: &Workload) -> Option<&Arc<Demand>> {
        self.0.get(&queue)?.get(id, workload)
    }

    /// Of the first Workload of each queue that fits the ledger and gets a plan, the one that goes first.
    fn find(
        &mut self,
        tree: &mut Tree,
        ledger: &Ledger,
        mut plan: impl FnMut(&mut Tree, &Demand) -> Option<Plan>,
    ) -> Option<(Arc<Demand>, Plan)> {
        let (layout, mut heads) = (tree.layout.clone(), Vec::new());
        for (&queue, lines) in &mut self.0 {
            if !layout.queues[queue].spec.active || tree.waits_for_preemptor(queue) {
                continue;
            }
            let (reach, scores) =
                (Reach::without_preemption(&layout, ledger, queue), tree.holders[queue].scores.clone());
            lines.wake();
            let firsts = lines.all_mut().filter_map(|line| {
                loop {
                    let demand = line.skip_to(&reach, &layout, queue)?;
                    let is_nominated = tree.claim_by(demand.id()).is_some();
                    match if is_nominated { None } else { plan(tree, &demand) } {
                        Some(plan) => return Some((demand, plan)),
                        None => line.pass_over(&demand, true),
                    }
                }
            });
            heads.extend(firsts.min_by(|a, b| scores.compare(&a.0, &b.0)));
        }
        heads.into_iter().min_by_key(|(demand, plan)| (plan.choice.borrowing, demand.place.seniority()))
    }
}

#[derive(Clone, Default)]
pub(super) struct Fallback {
    /// The waiting Workloads that do not fit the nodes of some flavor, each with its demand for all flavors.
    pub(super) options: BTreeMap<WorkloadId, (Arc<Demand>, Options)>,
    /// The waiting Workloads that may be admitted provisionally.
    pub(super) waiting: SideLines,
    /// The provisional holders that fit the nodes of another flavor.
    pub(super) movable: SideLines,
}

impl Tree {
    /// Enters a waiting Workload for the flavors that have no node for it. Returns what it asks for in the ordinary line.
    pub(super) fn enter_fallback(&mut self, demand: Arc<Demand>, nodes: &NodeCache) -> Option<Arc<Demand>> {
        self.leave_fallback(demand.queue, demand.id(), &demand.workload);
        let Some(options) = demand.options(&self.layout, nodes) else { return Some(demand) };
        let ordinary = options.ordinary.as_ref().map(|masks| demand.restricted(masks));
        if let Some(provisional) = options.provisional.as_ref().map(|masks| demand.restricted(masks)) {
            if ordinary.is_none() && options.awaits_pool {
                self.scale_ups.add_candidate(provisional.clone());
            }
            self.fallback.waiting.insert(&self.layout, provisional);
        }
        self.fallback.options.insert(demand.id(), (demand, options));
        ordinary
    }

    pub(super) fn leave_fallback(&mut self, queue: Member, id: WorkloadId, workload: &Workload) {
        if self.fallback.options.remove(&id).is_some() {
            self.fallback.waiting.remove(queue, id, workload);
            self.scale_ups.remove_candidate(queue, id);
        }
    }

    /// Sorts a waiting Workload's flavors anew after the nodes have changed. Says whether its options have changed.
    pub(crate) fn refit(
        &mut self,
        queue: Member,
        id: WorkloadId,
        workload: &Arc<Workload>,
        nodes: &mut NodeCache,
    ) -> bool {
        let known = self.fallback.options.get(&id);
        let ordinary = || self.lines[queue].get(id, workload).or(self.parked.get(&id));
        let Some(demand) = known.map(|(demand, _)| demand).or_else(ordinary) else { return false };
        if demand.options(&self.layout, nodes).as_ref() == known.map(|(_, options)| options) {
            return false;
        }
        self.dequeue(queue, id, workload, nodes);
        self.enqueue(queue, id, workload.clone(), nodes);
        self.version += 1;
        true
    }

    /// The first in the ordinary line that could ever start, or that blocks a strict queue.
    pub(super) fn first_contender(&self, queue: Member, nodes: &NodeCache) -> Option<&Arc<Demand>> {
        let mut line = self.lines[queue].in_turn(&self.holders[queue].scores, None, self.now).take(MAX_PASSED_OVER);
        line.find(|demand| self.is_strict(queue) || !self.lack(demand, nodes).is_some_and(|lack| lack.is_permanent()))
    }

    /// What is in use or claimed, without the provisional admissions.
    pub(super) fn held_and_claimed(&self) -> Ledger {
        let mut ledger = self.held.clone();
        self.claims.iter().for_each(|claim| ledger.add(&self.layout, claim.demand.queue, &claim.usage));
        ledger
    }

    /// A plan that needs no victims and disregards reservations.
    pub(super) fn plan_within(&self, ledger: &mut Ledger, demand: &Demand, nodes: &NodeCache) -> Option<Plan> {
        let layout = &*self.layout;
        let preempts = layout.queues[demand.queue].spec.preemption.allows_any();
        let holders = &vec![Holders::default(); if preempts { self.holders.len() } else { 0 }];
        let mut judge = Judge {
            layout,
            holders,
            pending_victims: None,
            ledger,
            nodes,
            demand,
            is_barred: true,
            sight: Sight::Blind,
        };
        if let Verdict::Go(plan) = judge.verdict(Scan::new()) { Some(plan) } else { None }
    }

    /// Admits one Workload provisionally, if any fits the idle quota.
    pub(super) fn admit_provisionally(&mut self, nodes: &mut NodeCache) -> Option<Decision> {
        if self.fallback.waiting.0.is_empty() {
            return None;
        }
        let mut ledger = self.held_and_claimed();
        self.provisional.add_to(&self.layout, &mut ledger);
        let mut waiting = std::mem::take(&mut self.fallback.waiting);
        let found = waiting.find(self, &ledger.clone(), |tree, demand| tree.idle_plan(&mut ledger, demand, nodes));
        self.fallback.waiting = waiting;
        let (demand, plan) = found?;
        let admission = plan.choice.admission(&self.layout, &demand);
        Some(self.admit(&demand, (admission, &plan.asks), nodes, self.now))
    }

    fn idle_plan(&mut self, ledger: &mut Ledger, demand: &Demand, nodes: &NodeCache) -> Option<Plan> {
        let Some(ordinary) = self.lines[demand.queue].get(demand.id(), &demand.workload).cloned() else {
            return self.plan_within(ledger, demand, nodes);
        };
        // It fits the nodes of another flavor. It must neither jump the line for that flavor, nor move there at once.
        let is_behind = self.strict_head(demand.queue).is_some_and(|head| head != demand.id());
        if is_behind || matches!(self.judge(&ordinary, Scan::new(), nodes), Verdict::Go(_)) {
            return None;
        }
        let plan = self.plan_within(ledger, demand, nodes)?;
        let is_ordinary =
            ordinary.form.needs.iter().zip(plan.choice.flavors()).all(|(need, flavor)| need.allows(flavor));
        (!is_ordinary).then_some(plan)
    }

    /// Evicts one provisional holder that could start now on a flavor with nodes, and keeps that quota for it.
    /// Before the ordinary line has had its turn, that must be a holder that would be first in it.
    pub(super) fn move_provisional(&mut self, is_line_served: bool, nodes: &mut NodeCache) -> Option<Decision> {
        if self.fallback.movable.0.is_empty() {
            return None;
        }
        let mut movable = std::mem::take(&mut self.fallback.movable);
        let mut firsts = BTreeMap::new();
        let found = movable.find(self, &self.held.clone(), |tree, demand| {
            let (queue, scores) = (demand.queue, &tree.holders[demand.queue].scores);
            let first = firsts.entry(queue).or_insert_with(|| tree.first_contender(queue, nodes).cloned());
            let is_first = first.as_ref().is_none_or(|first| scores.compare(demand, first).is_lt());
            let is_stopping = tree.provisional.get(demand.id()).is_none_or(|holder| !holder.rank.running);
            if is_stopping || !tree.may_move(demand.id()) || !(is_first || (is_line_served && !tree.is_strict(queue))) {
                return None;
            }
            let Verdict::Go(plan) = tree.judge(demand, Scan::new(), nodes) else { return None };
            (plan.victims.is_empty() && tree.has_quota(queue, &plan)).then_some(plan)
        });
        self.fallback.movable = movable;
        let (demand, plan) = found?;
        self.count_move(demand.id());
        self.preempt(&demand, &plan, nodes, &mut Vec::new());
        Some(self.evict_provisional(demand.id(), demand.id(), PreemptionCause::OtherFlavor))
    }
}
