//! Scheduling goes in rounds. In each, every queue puts its head forward, and the heads take turns.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Tree;
use super::demand::Demand;
use super::flavors::{Choice, Scan};
use super::heads::{Selective, Usher};
use super::layout::Member;
use super::ledger::Usage;
use super::verdict::{MAX_SCANS, Plan, Verdict};
use crate::node_cache::{Ask, Outlook};
use crate::{Admission, Allocation, Decision, NodeCache, Time, VictimPolicy, WorkloadId};

pub(super) struct Turn {
    pub(super) demand: Arc<Demand>,
    pub(super) plan: Plan,
    /// The head of a strict queue that cannot start uses its turn to keep others from the quota that it waits for.
    only_reserves: bool,
}

/// A head that lost its turn to others.
struct Setback {
    id: WorkloadId,
    /// The flavors that it has not tried yet. Empty if there are none.
    onward: Scan,
    /// Whether its turn came while everything was as it is now.
    is_current: bool,
}

struct Pass<'a, U> {
    tree: &'a mut Tree,
    usher: &'a mut U,
    nodes: &'a mut NodeCache,
    now: Time,
    decisions: &'a mut Vec<Decision>,
    setbacks: BTreeMap<Member, Setback>,
    /// For victims whose preemptor has just taken the quota that they would have chosen, the flavors not tried yet.
    resumed_scans: BTreeMap<WorkloadId, Scan>,
}

impl Tree {
    /// Decides all that can be decided now.
    pub(crate) fn schedule(&mut self, nodes: &mut NodeCache, now: Time, decisions: &mut Vec<Decision>) {
        self.schedule_with(&mut Selective::default(), nodes, now, decisions);
    }

    pub(super) fn schedule_with(
        &mut self,
        usher: &mut impl Usher,
        nodes: &mut NodeCache,
        now: Time,
        decisions: &mut Vec<Decision>,
    ) {
        let first = decisions.len();
        self.now = now;
        self.drop_claims_of_holders(nodes);
        self.book_afresh(nodes);
        if !self.is_forecast {
            decisions.extend(std::iter::from_fn(|| self.move_provisional(false, nodes)));
            self.begin_scale_ups(nodes, decisions);
        }
        let (setbacks, resumed_scans) = Default::default();
        let mut pass = Pass { tree: self, usher, nodes, now, decisions, setbacks, resumed_scans };
        let (mut idle_rounds, mut has_decided) = (0, false);
        pass.wake();
        while !pass.must_pause(first) {
            // An admission may move a reservation, and so let those through whom it held back.
            if !pass.tree.layout.backfilling.is_empty() {
                pass.wake();
                pass.tree.book(pass.nodes);
            }
            let has_judged_beside_claims = pass.tree.layout.checks_nodes() || pass.tree.has_slow_claim();
            let has_settled = pass.tree.settle_a_claim(pass.nodes, &mut pass.resumed_scans, pass.decisions);
            // Those who found no room beside the claim may find some now.
            if has_settled && has_judged_beside_claims {
                pass.wake();
            }
            if has_settled || pass.round(first) {
                pass.setbacks.values_mut().for_each(|setback| setback.is_current = false);
                (idle_rounds, has_decided) = (0, true);
            } else if idle_rounds < MAX_SCANS && pass.setbacks.values().any(|setback| !setback.onward.is_empty()) {
                idle_rounds += 1;
            } else if idle_rounds == MAX_SCANS && std::mem::take(&mut has_decided) {
                // The searches of several pod sets can go round without meeting on flavors that have become free.
                pass.setbacks.clear();
                idle_rounds = 0;
            } else if !(std::mem::take(&mut pass.tree.released) | pass.wake()) && !pass.use_idle_quota() {
                break;
            }
        }
        self.announce_earmarks(nodes);
        decisions.extend(self.promoted.drain(..).map(Decision::NewReason));
    }

    /// The asks must fit as the nodes are.
    pub(super) fn admit(
        &mut self,
        demand: &Demand,
        (mut admission, asks): (Admission, &[Ask]),
        nodes: &mut NodeCache,
        now: Time,
    ) -> Decision {
        let (queue, id) = (demand.queue, demand.id());
        self.dequeue(queue, id, &demand.workload, nodes);
        if !asks.is_empty()
            && let Some(seating) = nodes.trial(Outlook::Now, None).seat(asks)
        {
            nodes.state(asks, &seating, &mut admission);
            nodes.promise(id, asks, &seating, Some(&admission));
        }
        self.charge(demand, &admission);
        let admission = Arc::new(admission);
        self.hold(queue, id, (demand.workload.clone(), &Allocation::new(admission.clone(), now)), nodes);
        Decision::Admit { id, admission }
    }

    /// Whether the plan has quota, both now and once all preemptions are over.
    pub(super) fn has_quota(&mut self, queue: Member, plan: &Plan) -> bool {
        let usage = &plan.choice.usage;
        if plan.victims.is_empty() {
            return self.planned.fits(&self.layout, queue, usage) && self.fits_beside_vacated(queue, usage);
        }
        let layout = &*self.layout;
        let victims = || plan.victims.iter().map(|victim| &victim.holder);
        let is_barred = self.comebacks.bars(queue) && plan.takes_from_others(queue);
        if is_barred || victims().any(|holder| self.doomed.contains_key(&holder.id())) {
            return false;
        }
        victims().for_each(|holder| self.planned.remove(layout, holder.queue, &holder.usage));
        let fits = self.planned.fits(layout, queue, usage);
        victims().for_each(|holder| self.planned.add(layout, holder.queue, &holder.usage));
        fits
    }

    /// Whether the plan has quota and room on the nodes, and delays no reservation.
    pub(super) fn can_carry_out(&mut self, demand: &Demand, plan: &Plan, nodes: &NodeCache) -> bool {
        let fits_nodes = || {
            let outlook = if plan.victims.is_empty() { Outlook::Now } else { Outlook::Later };
            nodes.trial(outlook, None).without(plan.victim_ids()).fits(&plan.asks)
        };
        self.has_quota(demand.queue, plan)
            && (plan.asks.is_empty() || fits_nodes())
            && !self.judge_of(demand, nodes).would_delay(&plan.choice.usage, plan.choice.borrowing, &plan.victims)
    }

    /// As much of a blocked head's choice as its queue could take.
    fn reservation(&self, queue: Member, choice: &Choice) -> Usage {
        let reserved = |(slot, amount): (_, i128)| {
            let limit = if choice.borrowing == 0 { Some(0) } else { self.layout.limits(queue, slot).borrowing };
            let spare = self.planned.spare(&self.layout, queue, slot);
            (slot, limit.map_or(amount, |limit| amount.min(spare + limit).max(0)))
        };
        choice.usage.iter().map(reserved).collect()
    }
}

impl<U: Usher> Pass<'_, U> {
    fn must_pause(&self, first_decision: usize) -> bool {
        let has_admitted = || self.decisions[first_decision..].iter().any(|d| matches!(d, Decision::Admit { .. }));
        self.tree.layout.policy.one_start_at_a_time && !self.tree.is_forecast && has_admitted()
    }

    /// Offers what the lines have left to the Workloads that lack nodes. Says whether anything was decided.
    fn use_idle_quota(&mut self) -> bool {
        if self.tree.is_forecast {
            return false;
        }
        let before = self.decisions.len();
        self.tree.begin_scale_ups(self.nodes, self.decisions);
        if self.decisions.len() > before {
            return true;
        }
        let decision =
            self.tree.move_provisional(true, self.nodes).or_else(|| self.tree.admit_provisionally(self.nodes));
        decision.map(|decision| self.decisions.push(decision)).is_some()
    }

    /// As in Kueue, strict queues are offered released quota before the others.
    fn entrants(&mut self) -> Vec<Member> {
        let tree = &mut *self.tree;
        if tree.released {
            return tree.awake.iter().copied().filter(|&queue| tree.is_strict(queue)).collect();
        }
        self.usher.queues(tree)
    }

    /// Makes everyone worth judging again if any quota has changed hands since the last time, and says whether it has.
    fn wake(&mut self) -> bool {
        let has_changed = std::mem::replace(&mut self.tree.woken_at, self.tree.version) != self.tree.version;
        if has_changed {
            let refused = std::mem::take(&mut self.tree.circling);
            if !refused.is_empty() {
                // A strict queue's head may have been refused after the last change. It is tried again like the others.
                self.tree.standing.retain(|_, (_, place, _)| !refused.contains(&place.id));
                self.tree.bookings.outdate();
            }
            self.usher.wake(self.tree);
        }
        has_changed
    }

    /// Says whether anything was decided.
    fn round(&mut self, first_decision: usize) -> bool {
        let mut earlier = std::mem::take(&mut self.setbacks);
        let queues = self.entrants();
        let mut turns: Vec<_> =
            queues.into_iter().filter_map(|queue| self.turn(queue, earlier.remove(&queue))).collect();
        let is_fair = self.tree.layout.is_fair();
        if !is_fair {
            self.tree.sort_turns(&mut turns);
        }
        let (mut reservations, mut decided) = (Vec::new(), false);
        while turns.iter().rev().any(|turn| !turn.only_reserves) && !self.must_pause(first_decision) {
            let next = if is_fair { self.tree.fairest_turn(&turns) } else { turns.len() - 1 };
            let turn = turns.swap_remove(next);
            let queue = turn.demand.queue;
            if turn.only_reserves {
                let reserved = self.tree.reservation(queue, &turn.plan.choice);
                self.tree.planned.add(&self.tree.layout, queue, &reserved);
                reservations.push((queue, reserved));
            } else if self.keeps_turn(&turn) {
                self.carry_out(turn, &reservations);
                decided = true;
            }
            if is_fair {
                // Ranking heads is dear, and in a full cohort most have just lost their room.
                turns.retain(|turn| turn.only_reserves || self.keeps_turn(turn));
            }
        }
        reservations.iter().for_each(|(queue, reserved)| self.tree.planned.remove(&self.tree.layout, *queue, reserved));
        decided
    }

    fn turn(&mut self, queue: Member, setback: Option<Setback>) -> Option<Turn> {
        if self.tree.waits_for_preemptor(queue) {
            return None;
        }
        let (demand, mut verdict) = self.tree.head(queue, self.usher, self.nodes)?;
        let id = demand.id();
        let as_victim = self.resumed_scans.remove(&id).map(|onward| Setback { id, onward, is_current: false });
        if let Some(setback) = setback.filter(|setback| setback.id == id).or(as_victim) {
            let elsewhere = (!setback.onward.is_empty())
                .then(|| self.tree.judge_beside_claims(&demand, setback.onward.clone(), self.nodes));
            match elsewhere {
                Some(go @ Verdict::Go(_)) => verdict = go,
                _ if setback.is_current && matches!(verdict, Verdict::Go(_)) => {
                    self.setbacks.insert(queue, Setback { onward: Scan::new(), ..setback });
                    return None;
                }
                _ => {}
            }
        }
        match verdict {
            Verdict::Go(plan) => Some(Turn { demand, plan, only_reserves: false }),
            // A queue that may reclaim from anybody can take its quota back later.
            Verdict::Blocked(choice) if self.tree.layout.queues[queue].spec.preemption.reclaim != VictimPolicy::Any => {
                let plan = Plan { choice, victims: Vec::new(), asks: Vec::new(), onward: Scan::new() };
                Some(Turn { demand, plan, only_reserves: true })
            }
            Verdict::Blocked(_) | Verdict::NoFit => None,
        }
    }

    fn keeps_turn(&mut self, Turn { demand, plan, .. }: &Turn) -> bool {
        let has_room = self.tree.can_carry_out(demand, plan, self.nodes);
        if !has_room {
            self.setbacks
                .insert(demand.queue, Setback { id: demand.id(), onward: plan.onward.clone(), is_current: true });
        }
        has_room
    }

    fn carry_out(&mut self, Turn { demand, plan, .. }: Turn, reservations: &[(Member, Usage)]) {
        let tree = &mut *self.tree;
        if plan.victims.is_empty() {
            tree.weigh_on_bookings(&demand, &plan);
            if !tree.fits_beside_provisional(demand.queue, &plan.choice.usage) {
                return tree.preempt(&demand, &plan, self.nodes, self.decisions);
            }
            let admission = plan.choice.admission(&tree.layout, &demand);
            return self.decisions.push(tree.admit(&demand, (admission, &plan.asks), self.nodes, self.now));
        }
        // Reservations last for this round only, so a forecast must not see them.
        reservations.iter().for_each(|(queue, reserved)| tree.planned.remove(&tree.layout, *queue, reserved));
        let leads_somewhere = tree.leads_somewhere(&demand, &plan, self.nodes, self.now);
        reservations.iter().for_each(|(queue, reserved)| tree.planned.add(&tree.layout, *queue, reserved));
        if leads_somewhere {
            tree.weigh_on_bookings(&demand, &plan);
            return tree.preempt(&demand, &plan, self.nodes, self.decisions);
        }
        if tree.is_strict(demand.queue) {
            tree.standing.insert(demand.queue, (tree.version, demand.place, Verdict::Blocked(plan.choice)));
        } else if tree.bookings.ready_holder(demand.queue).is_some() {
            tree.bookings.outdate();
        } else {
            self.usher.pass_over(tree, &demand, demand.is_special(self.nodes));
        }
        if tree.circling.insert(demand.id()) {
            self.decisions.push(Decision::NewReason(demand.id()));
        }
    }
}
