//! Lets other Workloads go on while a preemptor waits for victims that are slow to stop.
//!
//! Most victims stop within moments. What they free may be the best choice for the next Workload, so the preemptor's
//! queue waits for them, as it does in Kueue. A nomination that lasts longer is *slow*: its victims may have grace
//! periods of many minutes. From then on, Workloads are evaluated against the usage as it will be once all preemptors
//! have started, and go ahead if they need nothing that a nomination waits for.

use super::victims::VictimPool;
use crate::tree::Tree;
use crate::tree::admission::flavors::{FlavorAssigner, FlavorCursor};
use crate::tree::admission::verdict::{MAX_SEARCHES, Plan, Verdict};
use crate::tree::backfill::overtaking::ReservationView;
use crate::tree::pending::Pending;
use crate::tree::quota::admitted::Exemptions;
use crate::tree::quota::layout::Member;
use crate::{NodeCache, Time};

/// While a tree has this many nominations, no queue gets a second. Every nomination is checked after every change.
const MAX_NOMINATIONS: usize = 512;

impl Tree {
    pub(crate) fn mark_slow_nominations(&mut self, now: Time) {
        self.version += u64::from(self.nominations.mark_slow(now));
    }

    /// Whether the queue admits only its preemptors for now.
    pub(crate) fn waits_for_preemptor(&self, queue: Member) -> bool {
        // Under fair sharing all queues go on together, or the first to do so would take the others' shares.
        let goes_on = || {
            if self.layout.is_fair() {
                self.nominations.has_slow()
            } else {
                self.nominations.in_queue(queue).any(|nomination| nomination.is_slow)
            }
        };
        self.nominations.in_queue(queue).next().is_some() && (self.is_strict(queue) || !goes_on())
    }

    /// The verdict on a Workload that has no nomination. While some nomination is slow, a plan that depends on a
    /// nomination is replaced by a plan that does not.
    pub(crate) fn evaluate_beside_nominations(
        &mut self,
        pending: &Pending,
        cursor: FlavorCursor,
        nodes: &NodeCache,
    ) -> Verdict {
        if !self.nominations.has_slow() {
            return self.evaluate(pending, cursor, nodes);
        }
        let verdict = self.evaluate(pending, cursor.clone(), nodes);
        let Verdict::Admissible(plan) = &verdict else { return verdict };
        // The right to preempt depends on the queue's usage, and `held` leaves out the queue's own nominations.
        let is_entitled = plan.victims.is_empty() || self.nominations.in_queue(pending.queue).next().is_none();
        if is_entitled && self.can_carry_out(pending, plan, nodes) {
            return verdict;
        }
        match self.plan_after_nominations(pending, cursor, nodes) {
            Some(plan) => Verdict::Admissible(plan),
            None if self.is_strict(pending.queue) => verdict,
            None => Verdict::NoFit,
        }
    }

    fn plan_after_nominations(
        &mut self,
        pending: &Pending,
        mut cursor: FlavorCursor,
        nodes: &NodeCache,
    ) -> Option<Box<Plan>> {
        let mut may_preempt =
            self.nominations.all.len() < MAX_NOMINATIONS || self.nominations.in_queue(pending.queue).next().is_none();
        let mut tried = Vec::new();
        loop {
            let is_left_out = &|id| self.nominations.pending_victims.contains_key(&id);
            let pool = VictimPool::new(
                (&self.layout, pending.queue),
                &self.preemption_budget,
                &self.admitted_in,
                &self.borrowers,
            );
            let mut flavor_assigner = FlavorAssigner {
                layout: &self.layout,
                pool: VictimPool { exemptions: Exemptions { is_left_out, ..pool.exemptions }, ..pool },
                ledger: &mut self.planned,
                nodes,
                pending,
                view: ReservationView::Now(&self.reservations, self.now),
            };
            let plan = flavor_assigner.verdict(cursor.clone()).into_plan()?;
            // A Workload that will fit into what the nominations leave over does not preempt just to start sooner.
            may_preempt &= !plan.victims.is_empty();
            let is_allowed = plan.victims.is_empty() || (may_preempt && self.own_victims_suffice(pending.queue, &plan));
            if is_allowed && self.can_carry_out(pending, &plan, nodes) {
                return Some(plan);
            }
            if plan.next_cursor.is_empty() || tried.contains(&plan.next_cursor) || tried.len() == MAX_SEARCHES {
                return None;
            }
            tried.push(std::mem::replace(&mut cursor, plan.next_cursor));
        }
    }

    /// Whether the plan fits once its own victims have stopped, even if the victims of other preemptors have not.
    fn own_victims_suffice(&mut self, queue: Member, plan: &Plan) -> bool {
        let victims = || plan.victims.iter().map(|victim| &victim.admitted);
        victims().for_each(|admitted| self.held.remove(&self.layout, admitted.queue, &admitted.usage));
        let fits = self.fits_beside_vacated(queue, &plan.choice.usage);
        victims().for_each(|admitted| self.held.add(&self.layout, admitted.queue, &admitted.usage));
        fits
    }
}
