//! Keeps preemption from going on for ever.
//!
//! Preempting by priority alone comes to rest. Reclaiming from anybody need not: the victims may preempt their way
//! back. Every cycle has a victim that preempts in turn. So its preemption is first tried on a copy of the tree, and
//! not made if that leads back to it. Churn that never repeats itself is ended by [`super::comebacks`].

use super::Tree;
use super::demand::Demand;
use super::flavors::Scan;
use super::overtaking::Sight;
use super::verdict::{Plan, Verdict};
use crate::sorted::scatter;
use crate::{Decision, NodeCache, Time, VictimPolicy, WorkloadId};

/// How many waves of preemptions a forecast follows.
const WAVES: i64 = 12;

/// A cycle that no forecast shows is cut once a Workload has preempted the same victims this often.
const MAX_REPEATS: u8 = 2;

fn signature(preemptor: WorkloadId, victims: impl Iterator<Item = WorkloadId>) -> u64 {
    victims.fold(scatter((preemptor, "preempts")), |signature, victim| signature ^ scatter(victim))
}

impl Tree {
    /// Whether the preemption may be made. If so, it is counted.
    pub(super) fn leads_somewhere(
        &mut self,
        demand: &std::sync::Arc<Demand>,
        plan: &Plan,
        nodes: &NodeCache,
        now: Time,
    ) -> bool {
        if self.is_forecast {
            return true;
        }
        let signature = signature(demand.id(), plan.victims.iter().map(|victim| victim.holder.id()));
        if self.repeats.get(&signature).is_some_and(|&times| times >= MAX_REPEATS) {
            return false;
        }
        let may_circle = || self.layout.queues.iter().any(|queue| queue.spec.preemption.reclaim == VictimPolicy::Any);
        if self.suspects.contains_key(&demand.id()) && !self.comebacks.are_spent() && may_circle() {
            let mut forecast = self.clone();
            // Provisional holders give way to everyone, so they are no part of a cycle.
            (forecast.is_forecast, forecast.provisional, forecast.fallback, forecast.scale_ups) =
                (true, Default::default(), Default::default(), Default::default());
            let mut nodes =
                if self.layout.checks_nodes() || nodes.knows_sizes() { nodes.clone() } else { NodeCache::default() };
            forecast.preempt(demand, plan, &mut nodes, &mut Vec::new());
            if forecast.returns_to(signature, &mut nodes, now) {
                self.suspects.insert(demand.id(), true);
                return false;
            }
        }
        *self.repeats.entry(signature).or_default() += 1;
        true
    }

    /// Whether a provisional holder may move to another flavor. It could lose that one, and be admitted as before.
    pub(super) fn may_move(&self, id: WorkloadId) -> bool {
        self.repeats.get(&signature(id, [id].into_iter())).is_none_or(|&times| times < MAX_REPEATS)
    }

    pub(super) fn count_move(&mut self, id: WorkloadId) {
        *self.repeats.entry(signature(id, [id].into_iter())).or_default() += 1;
    }

    /// Lifts the bar on a queue for a new arrival that has grounds to take from another: that is no comeback.
    pub(super) fn excuse_for(&mut self, demand: &Demand, nodes: &NodeCache) {
        if demand.workload.was_preempted || !self.comebacks.bars(demand.queue) {
            return;
        }
        let mut judge = self.judge_of(demand, nodes);
        (judge.is_barred, judge.sight) = (false, Sight::Blind);
        if matches!(judge.verdict(Scan::new()), Verdict::Go(plan) if plan.takes_from_others(demand.queue)) {
            self.comebacks.excuse(demand.queue);
            self.version += 1;
        }
    }

    /// Lets victims stop at once, and nothing else end, until that preemption has been made twice with the same holders.
    /// They need not be the present holders: a Workload that has no part in the cycle may be admitted on the way.
    fn returns_to(&mut self, preemption: u64, nodes: &mut NodeCache, now: Time) -> bool {
        let (mut made_with, mut decisions) = (vec![self.fingerprint], Vec::<Decision>::new());
        for wave in 1..=WAVES {
            let mut stopped: Vec<_> = self.doomed.values().cloned().collect();
            if stopped.is_empty() {
                return false;
            }
            stopped.sort_by_key(|holder| holder.id());
            for holder in stopped {
                self.release_ranked(holder.queue, &holder.rank);
                nodes.remove_workload(holder.id());
                self.enqueue(holder.queue, holder.id(), holder.workload.displaced(), nodes);
            }
            self.schedule(nodes, now.saturating_add(wave), &mut decisions);
            let mut made = self.claims.iter().map(|claim| signature(claim.demand.id(), claim.victims.iter().copied()));
            if made.any(|signature| signature == preemption) {
                if made_with.contains(&self.fingerprint) {
                    return true;
                }
                made_with.push(self.fingerprint);
            }
        }
        false
    }
}
