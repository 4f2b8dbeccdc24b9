//! Preempts, and admits each preemptor once its victims have stopped.

pub(super) mod budget;
pub(super) mod cycles;
pub(super) mod nominations;
mod slow_victims;
pub(super) mod victims;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::nominations::{Nomination, Nominations, SavedNomination};
use super::Tree;
use super::admission::flavors::FlavorCursor;
use super::admission::node_fit::for_room;
use super::admission::verdict::{Plan, Verdict};
use super::pending::quota_bound::QuotaBound;
use super::pending::{Need, Pending};
use super::quota::admitted::{Admitted, VictimRank, usage_of};
use super::quota::layout::Member;
use super::quota::ledger::Usage;
use crate::node_cache::{Occupancy, PodSetRequest};
use crate::windows::Counted;
use crate::{Admission, Allocation, Decision, NodeCache, Workload, WorkloadId};

impl Tree {
    /// Evicts the plan's victims, and keeps their quota and room for the preemptor.
    pub(crate) fn preempt(
        &mut self,
        pending: &Arc<Pending>,
        plan: &Plan,
        nodes: &mut NodeCache,
        decisions: &mut Vec<Decision>,
    ) {
        self.preemption_budget.record(pending.queue, &plan.victims);
        reserve_room(nodes, pending.id(), &plan.requests, &Vec::from_iter(plan.victim_ids()));
        let mut victims = Vec::new();
        for victim in &plan.victims {
            let mut admitted = victim.admitted.clone();
            if admitted.rank.running {
                self.remove_admitted(admitted.queue, &admitted.rank);
                Arc::make_mut(&mut admitted).rank.running = false;
                self.add_admitted(admitted.clone());
                self.note_eviction(admitted.id());
                decisions.push(Decision::Preempt {
                    victim: admitted.id(),
                    preemptor: pending.id(),
                    cause: victim.cause,
                });
            }
            victims.push(admitted);
        }
        let admission = Arc::new(plan.choice.admission(&self.layout, pending));
        if !self.is_provisional(pending.id()) {
            let allocation = Allocation::new(admission.clone(), self.now);
            nodes.windows.set_nominee(
                pending.id(),
                (&pending.workload, &allocation),
                &self.layout.queues[pending.queue].spec,
            );
        }
        self.add_nomination(pending.clone(), admission, victims);
        decisions.push(Decision::NewReason(pending.id()));
    }

    fn add_nomination(&mut self, pending: Arc<Pending>, admission: Arc<Admission>, stopping: Vec<Arc<Admitted>>) {
        let (usage, victims) =
            (usage_of(&self.layout, &admission), stopping.iter().map(|admitted| admitted.id()).collect());
        for admitted in stopping {
            self.planned.remove(&self.layout, admitted.queue, &admitted.usage);
            self.nominations.pending_victims.insert(admitted.id(), admitted);
        }
        self.planned.add(&self.layout, pending.queue, &usage);
        let spec = &self.layout.queues[pending.queue].spec;
        self.admitted_in[pending.queue].users.nominate(spec, pending.id(), (&pending.workload, &admission));
        self.claimed.add(&self.layout, pending.queue, &usage);
        self.update_borrowers(pending.queue);
        let requests =
            for_room(PodSetRequest::all(Some(&self.layout.queues[pending.queue].spec), &pending.workload, &admission));
        self.version += u64::from(!self.layout.backfilling.is_empty() || self.nominations.has_slow());
        let (since, is_slow) = (self.now, false);
        self.nominations.all.push(Nomination {
            pending,
            admission,
            usage,
            requests,
            victims,
            waits_at: None,
            since,
            is_slow,
        });
    }

    pub(crate) fn drop_nomination(&mut self, index: usize, nodes: &mut NodeCache) {
        let nomination = self.nominations.all.remove(index);
        nodes.forget(nomination.pending.id());
        if !self.is_provisional(nomination.pending.id()) {
            nodes.windows.set_holder(nomination.pending.id(), None);
        }
        let had_limit = self.admitted_in[nomination.pending.queue].users.drop_nomination(nomination.pending.id());
        let affected_verdicts = had_limit || nomination.is_slow || self.nominations.has_slow();
        self.version +=
            u64::from(affected_verdicts || !nomination.requests.is_empty() || !self.layout.backfilling.is_empty());
        self.planned.remove(&self.layout, nomination.pending.queue, &nomination.usage);
        self.claimed.remove(&self.layout, nomination.pending.queue, &nomination.usage);
        self.update_borrowers(nomination.pending.queue);
        for admitted in nomination.victims.iter().filter_map(|victim| self.nominations.pending_victims.remove(victim)) {
            self.planned.add(&self.layout, admitted.queue, &admitted.usage);
        }
        self.nominations.vacated.retain(|(preemptor, _)| *preemptor != nomination.pending.id());
        self.nominations.all.iter_mut().for_each(|other| other.waits_at = None);
    }

    /// An admitted Workload keeps its nomination for another flavor only while it is provisional and stopping.
    pub(crate) fn drop_void_nominations(&mut self, nodes: &mut NodeCache) {
        for nomination in &mut self.nominations.all {
            // The Workload's priority may have changed meanwhile.
            if let Some(current) = self.provisional.elsewhere(nomination.pending.id()) {
                nomination.pending = current.clone();
            }
        }
        let is_void = |tree: &Self, Nomination { pending, .. }: &Nomination| {
            let is_moving = tree.provisional.get(pending.id()).is_some_and(|admitted| !admitted.rank.running)
                && tree.provisional.elsewhere(pending.id()).is_some();
            !is_moving && tree.waiting_demand(pending.queue, pending.id(), &pending.workload).is_none()
        };
        while let Some(index) = self.nominations.all.iter().position(|nomination| is_void(self, nomination)) {
            self.drop_nomination(index, nodes);
            self.version += 1;
        }
    }

    /// Whether the usage fits without the quota that stopped victims have freed. All of that quota is kept until their
    /// preemptor starts, even if it needs less, so that the order in which victims stop does not decide which Workload
    /// gets the rest.
    pub(crate) fn fits_beside_vacated(&mut self, queue: Member, usage: &Usage) -> bool {
        let Self { layout, held, nominations: Nominations { vacated, .. }, .. } = self;
        vacated.iter().for_each(|(_, admitted)| held.add(layout, admitted.queue, &admitted.usage));
        let fits = held.fits(layout, queue, usage);
        vacated.iter().for_each(|(_, admitted)| held.remove(layout, admitted.queue, &admitted.usage));
        fits
    }

    /// Ends the first nomination that can be admitted or is no longer valid. Returns whether there was such a
    /// nomination.
    pub(crate) fn resolve_one_nomination(
        &mut self,
        nodes: &mut NodeCache,
        resumed_cursors: &mut BTreeMap<WorkloadId, FlavorCursor>,
        decisions: &mut Vec<Decision>,
    ) -> bool {
        let overtaken = self
            .nominations
            .all
            .iter()
            .filter(|nomination| self.is_overtaken(nomination))
            .map(|nomination| nomination.pending.queue);
        overtaken.collect::<Vec<_>>().into_iter().for_each(|queue| self.park_mismatches(queue, nodes));
        for index in 0..self.nominations.all.len() {
            let is_overtaken = self.is_overtaken(&self.nominations.all[index]);
            if !is_overtaken && self.nominations.all[index].waits_at == Some(self.version) {
                continue;
            }
            let mut nomination = self.nominations.all[index].clone();
            nomination.pending.avoid_closed_nodes(&self.layout, &mut nomination.requests, nodes);
            self.planned.remove(&self.layout, nomination.pending.queue, &nomination.usage);
            let is_valid = !is_overtaken
                && self.planned.fits(&self.layout, nomination.pending.queue, &nomination.usage)
                && self.is_within_limits(&nomination.pending, &nomination.admission)
                && !self.runs_into_reservation(&nomination, nodes);
            let holds = self.is_provisional(nomination.pending.id());
            let admission = if is_valid && !holds { self.admission_now(&nomination, nodes) } else { None };
            self.planned.add(&self.layout, nomination.pending.queue, &nomination.usage);
            if is_valid && admission.is_none() && self.is_worth_waiting(&nomination, nodes) {
                self.evict_for_nomination(nomination.pending.id(), |_| true, decisions);
                self.nominations.all[index].waits_at = Some(self.version);
                continue;
            }
            let victim_plans = if admission.is_some() { self.plans_of_victims(&nomination, nodes) } else { Vec::new() };
            self.drop_nomination(index, nodes);
            decisions.push(match admission {
                Some((admission, requests)) => self.admit(&nomination.pending, (admission, &requests), nodes, self.now),
                None => Decision::NewReason(nomination.pending.id()),
            });
            for (victim, plan) in victim_plans {
                if !plan.next_cursor.is_empty() && !self.has_quota(victim.queue, &plan) {
                    resumed_cursors.insert(victim.id(), plan.next_cursor);
                }
            }
            return true;
        }
        false
    }

    /// What the first victim of each other queue would take if the preemptor did not start. Kueue evaluates such a
    /// victim in the same round as the preemptor. If the victim loses that round, its search for flavors goes on from
    /// where it stopped.
    fn plans_of_victims(&mut self, nomination: &Nomination, nodes: &NodeCache) -> Vec<(Arc<Pending>, Box<Plan>)> {
        let stopped = self.nominations.vacated.iter().filter(|(preemptor, _)| *preemptor == nomination.pending.id());
        let waiting =
            stopped.filter_map(|(_, admitted)| self.pending_in[admitted.queue].get(admitted.id(), &admitted.workload));
        let mut victims = Vec::from_iter(waiting.filter(|victim| victim.queue != nomination.pending.queue).cloned());
        victims.sort_by_key(|victim| (victim.queue, victim.key));
        victims.dedup_by_key(|victim| victim.queue);
        victims.retain(|victim| {
            victim.class.needs.iter().any(Need::has_choice)
                && self.strict_head(victim.queue).is_none_or(|head| head == victim.id())
        });
        let with_plan = |victim: Arc<Pending>| {
            self.evaluate(&victim, FlavorCursor::new(), nodes).into_plan().map(|plan| (victim, plan))
        };
        victims.into_iter().filter_map(with_plan).collect()
    }

    /// Whether the preemptor has come too close to an advance reservation while it waited.
    pub(crate) fn runs_into_reservation(
        &self,
        Nomination { pending, usage, victims, .. }: &Nomination,
        nodes: &NodeCache,
    ) -> bool {
        let mut closed = nodes.windows.closed_nodes(pending.applicant(&self.layout));
        !nodes.windows.is_empty()
            && (pending.is_refused((&self.layout, &nodes.windows), usage, Counted::AllBut(victims))
                || closed.any(|(_, closed)| nodes.workloads_on(closed).contains(&pending.id())))
    }

    fn waiting_demand(&self, queue: Member, id: WorkloadId, workload: &Workload) -> Option<&Arc<Pending>> {
        self.pending_in[queue].get(id, workload).or_else(|| self.fallback.waiting.get(queue, id, workload))
    }

    /// Whether another Workload has become the head of the preemptor's strict queue. A lower score is not enough: the
    /// preemptor's own victim may have a lower score, and would take back what it gave up. For the same reason, a
    /// victim that may be admitted provisionally does not count.
    fn is_overtaken(&self, Nomination { pending, .. }: &Nomination) -> bool {
        let has_given_way =
            |head: &Pending| head.workload.was_preempted && self.fallback.options.contains_key(&head.id());
        self.is_strict(pending.queue)
            && !self.scale_ups.protects(pending.id())
            && self.first_pending(pending.queue).is_some_and(|head| head.key < pending.key && !has_given_way(head))
    }

    /// Whether the preemptor will fit once its victims, and pods that have outlived their Workloads, have stopped.
    fn is_worth_waiting(
        &self,
        Nomination { pending, usage, requests, victims, .. }: &Nomination,
        nodes: &mut NodeCache,
    ) -> bool {
        (!victims.is_empty() || self.held.fits(&self.layout, pending.queue, usage))
            && (nodes.nomination_holds(pending.id(), victims) || reserve_room(nodes, pending.id(), requests, victims))
    }

    /// What the preemptor can start with at once, without taking anything that another nomination waits for. The caller
    /// must have taken this nomination out of the planned usage.
    fn admission_now(&mut self, nomination: &Nomination, nodes: &NodeCache) -> Option<(Admission, Vec<PodSetRequest>)> {
        // If the preemptor starts now, its remaining victims go on holding their quota, and no nomination waits for
        // them.
        let remaining = Vec::from_iter(
            nomination.victims.iter().filter_map(|victim| self.nominations.pending_victims.get(victim).cloned()),
        );
        remaining.iter().for_each(|admitted| self.planned.add(&self.layout, admitted.queue, &admitted.usage));
        let admission = self.free_admission(nomination, nodes);
        remaining.iter().for_each(|admitted| self.planned.remove(&self.layout, admitted.queue, &admitted.usage));
        admission
    }

    /// What the preemptor would choose now, if that is free in both ledgers. Otherwise what it was nominated for, if
    /// that is free.
    fn free_admission(
        &mut self,
        nomination: &Nomination,
        nodes: &NodeCache,
    ) -> Option<(Admission, Vec<PodSetRequest>)> {
        let Nomination { pending, admission, usage, requests, .. } = nomination;
        let may_fit = [&self.held, &self.planned]
            .into_iter()
            .all(|ledger| !QuotaBound::without_preemption(&self.layout, pending.queue).rules_out(ledger, pending));
        // If the preemptor fits nowhere without victims, the full evaluation and its search for victims are skipped. That
        // is safe only with a single need: flavors are chosen greedily, so with several the full evaluation may find a fit.
        let has_no_room = !requests.is_empty()
            && pending.class.needs.len() == 1
            && self.layout.takes_shortcuts()
            && self.plan_within(&mut self.held.clone(), pending, nodes).is_none();
        if may_fit
            && !has_no_room
            && let Verdict::Admissible(plan) = self.evaluate(pending, FlavorCursor::new(), nodes)
            && plan.victims.is_empty()
            && self.planned.fits(&self.layout, pending.queue, &plan.choice.usage)
            && self.fits_beside_provisional(pending.queue, &plan.choice.usage)
        {
            let chosen = plan.choice.admission(&self.layout, pending);
            if chosen.pods() >= admission.pods() {
                return Some((chosen, plan.requests));
            }
        }
        let fits = self.planned.fits(&self.layout, pending.queue, usage)
            && self.in_use().fits(&self.layout, pending.queue, usage)
            && !pending.is_refused((&self.layout, &nodes.windows), usage, Counted::AllBut(&[]))
            && self.assigner(pending, nodes).has_room(requests);
        fits.then(|| ((**admission).clone(), requests.clone()))
    }

    /// `victims` are the nomination's victims that hold quota in this tree.
    pub(crate) fn restore_nomination<'a>(
        &mut self,
        nomination: SavedNomination,
        (queue, workload): (Member, &Workload),
        victims: impl Iterator<Item = (Member, WorkloadId, &'a Workload, &'a Allocation)>,
    ) -> Option<()> {
        let admitted = |(queue, id, workload, allocation): (Member, _, _, _)| {
            self.admitted_in[queue].get(&VictimRank::of(id, workload, allocation)).cloned()
        };
        let stopping = victims.filter_map(admitted).collect();
        let id = nomination.preemptor;
        let pending = self.waiting_demand(queue, id, workload).or_else(|| self.provisional.elsewhere(id))?;
        self.add_nomination(pending.clone(), nomination.admission, stopping);
        let restored = self.nominations.all.last_mut()?;
        (restored.since, restored.is_slow) = (nomination.since, nomination.is_slow);
        Some(())
    }
}

/// Keeps the nodes on which the requests fit once the victims have stopped. Returns whether they fit anywhere.
fn reserve_room(nodes: &mut NodeCache, id: WorkloadId, requests: &[PodSetRequest], victims: &[WorkloadId]) -> bool {
    let assignment =
        nodes.overlay(Occupancy::AfterTermination, Some(id)).without(victims.iter().copied()).place(requests);
    assignment.map(|assignment| nodes.assume(id, requests, &assignment, None)).is_some()
}
