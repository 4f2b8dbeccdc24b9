//! Lets other Workloads go on while a preemptor waits for victims that are slow to stop.
//!
//! Most victims stop within moments. What they free may be the best choice for the next Workload, so the preemptor's
//! queue waits for them, as it does in Kueue. A claim that lasts longer is *slow*: its victims may have grace periods of
//! many minutes. From then on, Workloads are judged by the use as it will be once all claims are met, and go ahead if
//! they need nothing that a claim waits for.

use super::Tree;
use super::demand::Demand;
use super::flavors::{Judge, Scan};
use super::layout::Member;
use super::overtaking::Sight;
use super::verdict::{MAX_SCANS, Plan, Verdict};
use crate::{NodeCache, Time};

/// How long a claim holds up the Workloads behind it.
const SLOW_AFTER: Time = 3000;

/// While a tree has this many claims, no queue gets a second one. Every claim is looked at after every change.
const MAX_CLAIMS: usize = 512;

impl Tree {
    /// When the next claim becomes slow.
    pub(crate) fn claim_deadline(&self) -> Option<Time> {
        self.claims.iter().filter(|claim| !claim.is_slow).map(|claim| claim.since.saturating_add(SLOW_AFTER)).min()
    }

    /// A claim that was made before the clock was set back counts as slow too.
    pub(crate) fn mark_slow_claims(&mut self, now: Time) {
        for claim in self.claims.iter_mut().filter(|claim| !claim.is_slow) {
            claim.is_slow = !(claim.since..claim.since.saturating_add(SLOW_AFTER)).contains(&now);
            self.version += u64::from(claim.is_slow);
        }
    }

    pub(super) fn has_slow_claim(&self) -> bool {
        self.claims.iter().any(|claim| claim.is_slow)
    }

    /// Whether the queue admits nobody but its preemptors for now.
    pub(super) fn waits_for_preemptor(&self, queue: Member) -> bool {
        // Under fair sharing all queues go on together, or the first to do so would take the others' shares.
        let goes_on = || {
            if self.layout.is_fair() { self.has_slow_claim() } else { self.claims_of(queue).any(|claim| claim.is_slow) }
        };
        self.claims_of(queue).next().is_some() && (self.is_strict(queue) || !goes_on())
    }

    /// The verdict on a Workload without a claim. While some claim is slow, a plan that depends on a claim is replaced
    /// by one that does not.
    pub(super) fn judge_beside_claims(&mut self, demand: &Demand, scan: Scan, nodes: &NodeCache) -> Verdict {
        if !self.has_slow_claim() {
            return self.judge(demand, scan, nodes);
        }
        let verdict = self.judge(demand, scan.clone(), nodes);
        let Verdict::Go(plan) = &verdict else { return verdict };
        // The right to preempt depends on the queue's use, and that leaves out the queue's own claims.
        let is_entitled = plan.victims.is_empty() || self.claims_of(demand.queue).next().is_none();
        if is_entitled && self.can_carry_out(demand, plan, nodes) {
            return verdict;
        }
        match self.plan_after_claims(demand, scan, nodes) {
            Some(plan) => Verdict::Go(plan),
            None if self.is_strict(demand.queue) => verdict,
            None => Verdict::NoFit,
        }
    }

    fn plan_after_claims(&mut self, demand: &Demand, mut scan: Scan, nodes: &NodeCache) -> Option<Plan> {
        let mut may_preempt = self.claims.len() < MAX_CLAIMS || self.claims_of(demand.queue).next().is_none();
        let mut tried = Vec::new();
        loop {
            let mut judge = Judge {
                layout: &self.layout,
                holders: &self.holders,
                pending_victims: Some(&self.doomed),
                ledger: &mut self.planned,
                nodes,
                demand,
                is_barred: self.comebacks.bars(demand.queue),
                sight: Sight::Now(self.bookings.all(), self.now),
            };
            let Verdict::Go(plan) = judge.verdict(scan.clone()) else { return None };
            // A Workload that will fit into what the claims leave over evicts nobody to start sooner.
            may_preempt &= !plan.victims.is_empty();
            let is_allowed = plan.victims.is_empty() || (may_preempt && self.own_victims_suffice(demand.queue, &plan));
            if is_allowed && self.can_carry_out(demand, &plan, nodes) {
                return Some(plan);
            }
            if plan.onward.is_empty() || tried.contains(&plan.onward) || tried.len() == MAX_SCANS {
                return None;
            }
            tried.push(std::mem::replace(&mut scan, plan.onward));
        }
    }

    /// Whether the plan fits once its victims have stopped, even if those of the claims have not.
    fn own_victims_suffice(&mut self, queue: Member, plan: &Plan) -> bool {
        let victims = || plan.victims.iter().map(|victim| &victim.holder);
        victims().for_each(|holder| self.held.remove(&self.layout, holder.queue, &holder.usage));
        let fits = self.fits_beside_vacated(queue, &plan.choice.usage);
        victims().for_each(|holder| self.held.add(&self.layout, holder.queue, &holder.usage));
        fits
    }
}
