//! Admission goes in rounds. In each round every queue offers its head, and the heads are admitted in order.

mod empty_pod_sets;
pub(super) mod flavors;
pub(super) mod heads;
pub(super) mod node_fit;
mod order;
pub(super) mod verdict;

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::flavors::{Choice, FlavorCursor};
use self::heads::{CandidateSource, HeadVerdict, IndexedSource};
use self::order::{Head, sort_heads, winning_head};
use self::verdict::{MAX_SEARCHES, Plan, Verdict};
use super::Tree;
use super::pending::Pending;
use super::quota::layout::Member;
use super::quota::ledger::Usage;
use crate::node_cache::{Occupancy, PodSetRequest};
use crate::windows::Counted;
use crate::{Admission, Allocation, Decision, NodeCache, Time, VictimPolicy, WorkloadId};

/// A head whose quota was taken by an earlier head of the same round.
struct Retry {
    id: WorkloadId,
    /// The flavors that it has not tried yet. Empty if there are none.
    next_cursor: FlavorCursor,
    /// Whether nothing has been decided since it lost.
    is_current: bool,
}

struct SchedulingPass<'a, U> {
    tree: &'a mut Tree,
    source: &'a mut U,
    nodes: &'a mut NodeCache,
    now: Time,
    decisions: &'a mut Vec<Decision>,
    retries: FxHashMap<Member, Retry>,
    /// For victims whose preemptor has just taken the quota that they would have chosen, the flavors not tried yet.
    resumed_cursors: BTreeMap<WorkloadId, FlavorCursor>,
}

impl Tree {
    /// Decides all that can be decided now.
    pub(crate) fn schedule(&mut self, nodes: &mut NodeCache, now: Time, decisions: &mut Vec<Decision>) {
        self.schedule_with(&mut IndexedSource, nodes, now, decisions);
    }

    pub(crate) fn schedule_with(
        &mut self,
        source: &mut impl CandidateSource,
        nodes: &mut NodeCache,
        now: Time,
        decisions: &mut Vec<Decision>,
    ) {
        let first = decisions.len();
        self.now = now;
        self.drop_void_nominations(nodes);
        self.refresh_reservations(nodes);
        if !self.is_simulation {
            decisions.extend(std::iter::from_fn(|| self.move_provisional(false, nodes)));
            self.begin_scale_ups(nodes, decisions);
        }
        let (retries, resumed_cursors) = Default::default();
        SchedulingPass { tree: self, source, nodes, now, decisions, retries, resumed_cursors }.run(first);
        self.publish_node_reservations(nodes);
        decisions.extend(self.promoted.drain(..).map(Decision::NewReason));
        self.announce_limits(decisions);
    }

    /// The requests must fit on the nodes as they are now.
    pub(crate) fn admit(
        &mut self,
        pending: &Pending,
        (mut admission, requests): (Admission, &[PodSetRequest]),
        nodes: &mut NodeCache,
        now: Time,
    ) -> Decision {
        let (queue, id) = (pending.queue, pending.id());
        self.dequeue(queue, id, &pending.workload, nodes);
        if !requests.is_empty()
            && let Some(assignment) = nodes.overlay(Occupancy::Now, None).place(requests)
        {
            nodes.write_placements(requests, &assignment, &mut admission);
            nodes.assume(id, requests, &assignment, Some(&admission));
        }
        self.admitted_in[queue].scores.charge(&self.layout, pending, &admission);
        let admission = Arc::new(admission);
        let allocation =
            Allocation { is_trial: self.new_trials.last() == Some(&id), ..Allocation::new(admission.clone(), now) };
        self.hold(queue, id, (pending.workload.clone(), &allocation), nodes);
        nodes.windows.set_holder(id, Some(((&pending.workload, &allocation), &self.layout.queues[queue].spec)));
        Decision::Admit { id, admission }
    }

    /// Whether the plan has quota, both now and once all preemptions are over.
    pub(crate) fn has_quota(&mut self, queue: Member, plan: &Plan) -> bool {
        let usage = &plan.choice.usage;
        if plan.victims.is_empty() {
            return self.planned.fits(&self.layout, queue, usage) && self.fits_beside_vacated(queue, usage);
        }
        let layout = &*self.layout;
        let victims = || plan.victims.iter().map(|victim| &victim.admitted);
        let is_reclaim_blocked = self.preemption_budget.blocks(queue) && plan.takes_from_others(queue);
        if is_reclaim_blocked || victims().any(|admitted| self.nominations.pending_victims.contains_key(&admitted.id()))
        {
            return false;
        }
        victims().for_each(|admitted| self.planned.remove(layout, admitted.queue, &admitted.usage));
        let fits = self.planned.fits(layout, queue, usage);
        victims().for_each(|admitted| self.planned.add(layout, admitted.queue, &admitted.usage));
        fits
    }

    /// Whether the plan has quota and room on the nodes, and respects every reservation.
    pub(crate) fn can_carry_out(&mut self, pending: &Pending, plan: &Plan, nodes: &NodeCache) -> bool {
        let fits_nodes = || {
            let occupancy = if plan.victims.is_empty() { Occupancy::Now } else { Occupancy::AfterTermination };
            nodes.overlay(occupancy, None).without(plan.victim_ids()).fits(&plan.requests)
        };
        self.has_quota(pending.queue, plan)
            && !pending.is_refused(
                (&self.layout, &nodes.windows),
                &plan.choice.usage,
                Counted::AllBut(&Vec::from_iter(plan.victim_ids())),
            )
            && (plan.requests.is_empty() || fits_nodes())
            && !self.assigner(pending, nodes).would_delay(&plan.choice.usage, plan.choice.borrowing, &plan.victims)
    }

    /// As much of a blocked head's choice as its queue could take.
    fn to_hold_back(&self, queue: Member, choice: &Choice) -> Usage {
        let usage = |(slot, amount): (_, i128)| {
            let limit = if choice.borrowing == 0 { Some(0) } else { self.layout.limits(queue, slot).borrowing };
            let spare = self.planned.spare(&self.layout, queue, slot);
            (slot, limit.map_or(amount, |limit| amount.min(spare + limit).max(0)))
        };
        choice.usage.iter().map(usage).collect()
    }
}

impl<U: CandidateSource> SchedulingPass<'_, U> {
    /// Repeats rounds until nothing more can be decided. The decisions of this pass begin at index `first_decision`.
    fn run(&mut self, first_decision: usize) {
        let (mut idle_rounds, mut has_decided) = (0, false);
        self.wake();
        while !self.must_pause(first_decision) {
            // An admission may move a reservation, and so let Workloads through that the reservation held back.
            if !self.tree.layout.backfilling.is_empty() {
                self.wake();
                self.tree.update_reservations(self.nodes);
            }
            let may_have_hidden_room = self.tree.layout.checks_nodes() || self.tree.nominations.has_slow();
            let has_resolved = self.tree.resolve_one_nomination(self.nodes, &mut self.resumed_cursors, self.decisions);
            // Workloads that found no room beside the nomination may find some now.
            if has_resolved && may_have_hidden_room {
                self.wake();
            }
            if has_resolved || self.round(first_decision) {
                self.retries.values_mut().for_each(|retry| retry.is_current = false);
                (idle_rounds, has_decided) = (0, true);
            } else if idle_rounds < MAX_SEARCHES && self.retries.values().any(|retry| !retry.next_cursor.is_empty()) {
                idle_rounds += 1;
            } else if idle_rounds == MAX_SEARCHES && std::mem::take(&mut has_decided) {
                // The cursors of several pod sets can cycle without ever combining the flavors that have become free.
                self.retries.clear();
                idle_rounds = 0;
            } else {
                let was_strict_only = std::mem::take(&mut self.tree.released);
                let has_changed = self.wake();
                if !was_strict_only && !has_changed && !self.use_idle_quota() {
                    break;
                }
            }
        }
    }

    fn must_pause(&self, first_decision: usize) -> bool {
        let has_admitted = || self.decisions[first_decision..].iter().any(|d| matches!(d, Decision::Admit { .. }));
        self.tree.layout.policy.one_start_at_a_time && !self.tree.is_simulation && has_admitted()
    }

    /// Offers the quota that is still idle to the Workloads that fit no node, and then for trial runs. Returns whether
    /// anything was decided.
    fn use_idle_quota(&mut self) -> bool {
        if self.tree.is_simulation {
            return false;
        }
        let before = self.decisions.len();
        self.tree.begin_scale_ups(self.nodes, self.decisions);
        if self.decisions.len() > before {
            return true;
        }
        let decision =
            self.tree.move_provisional(true, self.nodes).or_else(|| self.tree.admit_provisionally(self.nodes));
        self.decisions.extend(decision.or_else(|| self.tree.admit_for_trial(self.nodes)));
        self.decisions.len() > before
    }

    /// As in Kueue, strict queues are offered released quota before the others.
    fn contenders(&mut self) -> Vec<Member> {
        let tree = &mut *self.tree;
        if tree.released {
            return tree.awake.iter().copied().filter(|&queue| tree.is_strict(queue)).collect();
        }
        self.source.queues(tree)
    }

    /// Makes every pending Workload a candidate again if the tree has changed since the last call. Returns whether it
    /// has.
    fn wake(&mut self) -> bool {
        let has_changed = std::mem::replace(&mut self.tree.woken_at, self.tree.version) != self.tree.version;
        if has_changed {
            let refused = std::mem::take(&mut self.tree.cycles.refused);
            if !refused.is_empty() {
                // A strict queue's head may have been refused after the last change. It is tried again like the others.
                self.tree.head_verdicts.retain(|_, known| !refused.contains(&known.head.id));
                self.tree.reservations.invalidate();
            }
            self.source.wake(self.tree);
        }
        has_changed
    }

    /// Returns whether anything was decided.
    fn round(&mut self, first_decision: usize) -> bool {
        let mut earlier = std::mem::take(&mut self.retries);
        let queues = self.contenders();
        let mut heads: Vec<_> =
            queues.into_iter().filter_map(|queue| self.head(queue, earlier.remove(&queue))).collect();
        let is_by_tournament = self.tree.layout.is_fair() || self.tree.layout.ranks_borrowers;
        if !is_by_tournament {
            sort_heads(&self.tree.layout, &mut heads);
        }
        let (mut held_back, mut decided) = (Vec::new(), false);
        while heads.iter().rev().any(|head| !head.is_blocked) && !self.must_pause(first_decision) {
            let Tree { layout, planned, borrowers, .. } = &mut *self.tree;
            let next = if is_by_tournament {
                winning_head(layout, planned, &borrowers.scores, &heads)
            } else {
                heads.len() - 1
            };
            let head = heads.swap_remove(next);
            let queue = head.pending.queue;
            if head.is_blocked {
                let usage = self.tree.to_hold_back(queue, &head.plan.choice);
                self.tree.planned.add(&self.tree.layout, queue, &usage);
                held_back.push((queue, usage));
            } else if self.still_fits(&head, decided) {
                let is_ranked_borrower = self.tree.layout.ranks_borrowers && head.plan.choice.borrowing > 0;
                self.carry_out(head, &held_back);
                decided = true;
                // The next Workload of the same queue may go before the other heads too.
                if is_ranked_borrower {
                    break;
                }
            }
            if is_by_tournament {
                // Ranking heads is slow, and in a full cohort most of them have just lost their quota.
                heads.retain(|head| head.is_blocked || self.still_fits(head, decided));
            }
        }
        held_back.iter().for_each(|(queue, usage)| self.tree.planned.remove(&self.tree.layout, *queue, usage));
        decided
    }

    fn head(&mut self, queue: Member, retry: Option<Retry>) -> Option<Head> {
        if self.tree.waits_for_preemptor(queue) {
            return None;
        }
        let (pending, mut verdict) = self.tree.head(queue, self.source, self.nodes)?;
        let id = pending.id();
        let as_victim =
            self.resumed_cursors.remove(&id).map(|next_cursor| Retry { id, next_cursor, is_current: false });
        if let Some(retry) = retry.filter(|retry| retry.id == id).or(as_victim) {
            let elsewhere = (!retry.next_cursor.is_empty())
                .then(|| self.tree.evaluate_beside_nominations(&pending, retry.next_cursor.clone(), self.nodes));
            match elsewhere {
                Some(go @ Verdict::Admissible(_)) => verdict = go,
                _ if retry.is_current && matches!(verdict, Verdict::Admissible(_)) => {
                    self.retries.insert(queue, Retry { next_cursor: FlavorCursor::new(), ..retry });
                    return None;
                }
                _ => {}
            }
        }
        match verdict {
            Verdict::Admissible(plan) => Some(Head { pending, plan, is_blocked: false }),
            // A queue that may reclaim from any priority can take its quota back later, so it need not hold any back.
            Verdict::Blocked(choice) if self.tree.layout.queues[queue].spec.preemption.reclaim != VictimPolicy::Any => {
                let plan = Plan { choice, victims: Vec::new(), requests: Vec::new(), next_cursor: FlavorCursor::new() };
                Some(Head { pending, plan: Box::new(plan), is_blocked: true })
            }
            Verdict::Blocked(_) | Verdict::NoFit => None,
        }
    }

    /// `has_decided` says whether anything has been decided in this round.
    fn still_fits(&mut self, Head { pending, plan, .. }: &Head, has_decided: bool) -> bool {
        let has_room = self.tree.can_carry_out(pending, plan, self.nodes);
        if !has_room && (!has_decided || !plan.next_cursor.is_empty()) {
            self.retries.insert(
                pending.queue,
                Retry { id: pending.id(), next_cursor: plan.next_cursor.clone(), is_current: true },
            );
        }
        has_room
    }

    fn carry_out(&mut self, Head { pending, plan, .. }: Head, held_back: &[(Member, Usage)]) {
        let tree = &mut *self.tree;
        if plan.victims.is_empty() {
            tree.charge_reservations(&pending, &plan);
            if !tree.fits_beside_provisional(pending.queue, &plan.choice.usage) {
                return tree.preempt(&pending, &plan, self.nodes, self.decisions);
            }
            let admission = plan.choice.admission(&tree.layout, &pending);
            return self.decisions.push(tree.admit(&pending, (admission, &plan.requests), self.nodes, self.now));
        }
        // Quota is held back for this round only, so the simulation that looks for cycles must not see it.
        held_back.iter().for_each(|(queue, usage)| tree.planned.remove(&tree.layout, *queue, usage));
        let allows_preemption = tree.allows_preemption(&pending, &plan, self.nodes, self.now);
        held_back.iter().for_each(|(queue, usage)| tree.planned.add(&tree.layout, *queue, usage));
        if allows_preemption {
            tree.charge_reservations(&pending, &plan);
            return tree.preempt(&pending, &plan, self.nodes, self.decisions);
        }
        if tree.is_strict(pending.queue) {
            let blocked =
                HeadVerdict { version: tree.version, head: pending.key, verdict: Verdict::Blocked(plan.choice) };
            tree.head_verdicts.insert(pending.queue, blocked);
        } else if tree.reservations.ready_holder(pending.queue).is_some() {
            tree.reservations.invalidate();
        } else {
            self.source.pass_over(tree, &pending, pending.may_clash(self.nodes));
        }
        if tree.cycles.refused.insert(pending.id()) {
            self.decisions.push(Decision::NewReason(pending.id()));
        }
    }
}
