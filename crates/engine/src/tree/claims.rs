//! Claims keep what victims free for their preemptor, however unevenly they stop.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Tree;
use super::demand::{Demand, Need};
use super::flavors::Scan;
use super::holders::{Holder, VictimRank, usage_of};
use super::layout::Member;
use super::ledger::Usage;
use super::reach::Reach;
use super::room::for_room;
use super::verdict::{Plan, Verdict};
use crate::node_cache::{Ask, Outlook};
use crate::{Admission, Allocation, Decision, NodeCache, Time, Workload, WorkloadId};

#[derive(Clone)]
pub(super) struct Claim {
    pub(super) demand: Arc<Demand>,
    admission: Arc<Admission>,
    pub(super) usage: Usage,
    pub(super) asks: Vec<Ask>,
    /// Those that have not stopped yet.
    pub(super) victims: Vec<WorkloadId>,
    /// The version of the tree at which it was last found to have to wait.
    pub(super) waits_at: Option<u64>,
    pub(super) since: Time,
    /// See [`super::slow_claims`].
    pub(super) is_slow: bool,
}

/// A claim in terms that outlive its tree.
#[derive(Clone)]
pub(crate) struct SavedClaim {
    pub(crate) preemptor: WorkloadId,
    pub(crate) victims: Vec<WorkloadId>,
    admission: Arc<Admission>,
    since: Time,
    is_slow: bool,
}

impl Tree {
    /// The oldest first.
    pub(super) fn claims_of(&self, queue: Member) -> impl Iterator<Item = &Claim> {
        self.claims.iter().filter(move |claim| claim.demand.queue == queue)
    }

    pub(crate) fn is_nominated(&self, preemptor: WorkloadId) -> bool {
        self.claim_by(preemptor).is_some()
    }

    pub(super) fn claim_by(&self, preemptor: WorkloadId) -> Option<&Claim> {
        self.claims.iter().find(|claim| claim.demand.id() == preemptor)
    }

    /// Evicts the plan's victims, and keeps their quota and room for the preemptor.
    pub(super) fn preempt(
        &mut self,
        demand: &Arc<Demand>,
        plan: &Plan,
        nodes: &mut NodeCache,
        decisions: &mut Vec<Decision>,
    ) {
        self.comebacks.record(demand.queue, &plan.victims);
        claim_room(nodes, demand.id(), &plan.asks, &Vec::from_iter(plan.victim_ids()));
        let mut victims = Vec::new();
        for victim in &plan.victims {
            let mut holder = victim.holder.clone();
            if holder.rank.running {
                self.remove_holder(holder.queue, &holder.rank);
                Arc::make_mut(&mut holder).rank.running = false;
                self.add_holder(holder.clone());
                self.note_eviction(holder.id());
                decisions.push(Decision::Preempt { victim: holder.id(), preemptor: demand.id(), cause: victim.cause });
            }
            victims.push(holder);
        }
        self.add_claim(demand.clone(), Arc::new(plan.choice.admission(&self.layout, demand)), victims);
        decisions.push(Decision::NewReason(demand.id()));
    }

    fn add_claim(&mut self, demand: Arc<Demand>, admission: Arc<Admission>, doomed: Vec<Arc<Holder>>) {
        let (usage, victims) = (usage_of(&self.layout, &admission), doomed.iter().map(|holder| holder.id()).collect());
        for holder in doomed {
            self.planned.remove(&self.layout, holder.queue, &holder.usage);
            self.doomed.insert(holder.id(), holder);
        }
        self.planned.add(&self.layout, demand.queue, &usage);
        let asks = for_room(Ask::all(Some(&self.layout.queues[demand.queue].spec), &demand.workload, &admission));
        self.version += u64::from(!self.layout.backfilling.is_empty() || self.has_slow_claim());
        let (since, is_slow) = (self.now, false);
        self.claims.push(Claim { demand, admission, usage, asks, victims, waits_at: None, since, is_slow });
    }

    pub(super) fn drop_claim(&mut self, index: usize, nodes: &mut NodeCache) {
        let claim = self.claims.remove(index);
        nodes.withdraw(claim.demand.id());
        let was_judged_beside = claim.is_slow || self.has_slow_claim();
        self.version += u64::from(was_judged_beside || !claim.asks.is_empty() || !self.layout.backfilling.is_empty());
        self.planned.remove(&self.layout, claim.demand.queue, &claim.usage);
        for holder in claim.victims.iter().filter_map(|victim| self.doomed.remove(victim)) {
            self.planned.add(&self.layout, holder.queue, &holder.usage);
        }
        self.vacated.retain(|(preemptor, _)| *preemptor != claim.demand.id());
        self.claims.iter_mut().for_each(|other| other.waits_at = None);
    }

    /// A Workload that holds quota keeps its claim on another flavor only while it is provisional and stopping.
    pub(crate) fn drop_claims_of_holders(&mut self, nodes: &mut NodeCache) {
        for claim in &mut self.claims {
            // Its priority may have changed meanwhile.
            if let Some(current) = self.provisional.elsewhere(claim.demand.id()) {
                claim.demand = current.clone();
            }
        }
        let is_void = |tree: &Self, Claim { demand, .. }: &Claim| {
            let is_moving = tree.provisional.get(demand.id()).is_some_and(|holder| !holder.rank.running)
                && tree.provisional.elsewhere(demand.id()).is_some();
            !is_moving && tree.waiting_demand(demand.queue, demand.id(), &demand.workload).is_none()
        };
        while let Some(index) = self.claims.iter().position(|claim| is_void(self, claim)) {
            self.drop_claim(index, nodes);
            self.version += 1;
        }
    }

    /// Notes that a victim has stopped.
    pub(super) fn vacate(&mut self, holder: Arc<Holder>) {
        if let Some(claim) = self.claims.iter_mut().find(|claim| claim.victims.contains(&holder.id())) {
            claim.victims.retain(|victim| *victim != holder.id());
            self.vacated.push((claim.demand.id(), holder));
        }
    }

    /// Whether the usage fits beside what victims have left. All of that is kept until their preemptor starts, even if
    /// it needs less, so that who gets the rest does not depend on the order in which they stop.
    pub(super) fn fits_beside_vacated(&mut self, queue: Member, usage: &Usage) -> bool {
        let Self { layout, held, vacated, .. } = self;
        vacated.iter().for_each(|(_, holder)| held.add(layout, holder.queue, &holder.usage));
        let fits = held.fits(layout, queue, usage);
        vacated.iter().for_each(|(_, holder)| held.remove(layout, holder.queue, &holder.usage));
        fits
    }

    /// Ends the first claim that can be met or has lost its grounds, and says whether there was one.
    pub(super) fn settle_a_claim(
        &mut self,
        nodes: &mut NodeCache,
        resumed_scans: &mut BTreeMap<WorkloadId, Scan>,
        decisions: &mut Vec<Decision>,
    ) -> bool {
        let overtaken = self.claims.iter().filter(|claim| self.is_overtaken(claim)).map(|claim| claim.demand.queue);
        overtaken.collect::<Vec<_>>().into_iter().for_each(|queue| self.park_misfits(queue, nodes));
        for index in 0..self.claims.len() {
            let is_overtaken = self.is_overtaken(&self.claims[index]);
            if !is_overtaken && self.claims[index].waits_at == Some(self.version) {
                continue;
            }
            let claim = self.claims[index].clone();
            self.planned.remove(&self.layout, claim.demand.queue, &claim.usage);
            let is_sound = !is_overtaken && self.planned.fits(&self.layout, claim.demand.queue, &claim.usage);
            let holds = self.is_provisional(claim.demand.id());
            let admission = if is_sound && !holds { self.admission_now(&claim, nodes) } else { None };
            self.planned.add(&self.layout, claim.demand.queue, &claim.usage);
            if is_sound && admission.is_none() && self.is_worth_waiting(&claim, nodes) {
                self.evict_for_claim(claim.demand.id(), |_| true, decisions);
                self.claims[index].waits_at = Some(self.version);
                continue;
            }
            let rivals = if admission.is_some() { self.plans_of_victims(&claim, nodes) } else { Vec::new() };
            self.drop_claim(index, nodes);
            decisions.push(match admission {
                Some((admission, asks)) => self.admit(&claim.demand, (admission, &asks), nodes, self.now),
                None => Decision::NewReason(claim.demand.id()),
            });
            for (victim, plan) in rivals {
                if !plan.onward.is_empty() && !self.has_quota(victim.queue, &plan) {
                    resumed_scans.insert(victim.id(), plan.onward);
                }
            }
            return true;
        }
        false
    }

    /// What the first victim of each other queue would take if the preemptor did not start. Kueue judges such a victim
    /// in the same round as the preemptor. If it loses that round, its search for flavors goes on from where it stopped.
    fn plans_of_victims(&mut self, claim: &Claim, nodes: &NodeCache) -> Vec<(Arc<Demand>, Plan)> {
        let stopped = self.vacated.iter().filter(|(preemptor, _)| *preemptor == claim.demand.id());
        let waiting = stopped.filter_map(|(_, holder)| self.lines[holder.queue].get(holder.id(), &holder.workload));
        let mut victims = Vec::from_iter(waiting.filter(|victim| victim.queue != claim.demand.queue).cloned());
        victims.sort_by_key(|victim| (victim.queue, victim.place));
        victims.dedup_by_key(|victim| victim.queue);
        victims.retain(|victim| {
            victim.form.needs.iter().any(Need::has_choice)
                && self.strict_head(victim.queue).is_none_or(|head| head == victim.id())
        });
        let with_plan = |victim: Arc<Demand>| match self.judge(&victim, Scan::new(), nodes) {
            Verdict::Go(plan) => Some((victim, plan)),
            Verdict::Blocked(_) | Verdict::NoFit => None,
        };
        victims.into_iter().filter_map(with_plan).collect()
    }

    fn waiting_demand(&self, queue: Member, id: WorkloadId, workload: &Workload) -> Option<&Arc<Demand>> {
        self.lines[queue].get(id, workload).or_else(|| self.fallback.waiting.get(queue, id, workload))
    }

    /// A lower score is not enough: its own victim may have one, and would take back what it was made to give up.
    /// Nor is a victim that may be admitted provisionally, for the same reason.
    fn is_overtaken(&self, Claim { demand, .. }: &Claim) -> bool {
        let has_given_way =
            |head: &Demand| head.workload.was_preempted && self.fallback.options.contains_key(&head.id());
        self.is_strict(demand.queue)
            && !self.scale_ups.protects(demand.id())
            && self.first_in_line(demand.queue).is_some_and(|head| head.place < demand.place && !has_given_way(head))
    }

    /// Whether the preemptor will fit once its victims, and pods that have outlived their Workloads, have stopped.
    fn is_worth_waiting(&self, Claim { demand, usage, asks, victims, .. }: &Claim, nodes: &mut NodeCache) -> bool {
        (!victims.is_empty() || self.held.fits(&self.layout, demand.queue, usage))
            && (nodes.claim_stands(demand.id(), victims) || claim_room(nodes, demand.id(), asks, victims))
    }

    /// What the preemptor can start with at once, without taking anything that another claim waits for. The claim
    /// itself must have been taken out of the planned use.
    fn admission_now(&mut self, claim: &Claim, nodes: &NodeCache) -> Option<(Admission, Vec<Ask>)> {
        // If it starts now, its remaining victims go on holding their quota, and nobody waits for them.
        let remaining = Vec::from_iter(claim.victims.iter().filter_map(|victim| self.doomed.get(victim).cloned()));
        remaining.iter().for_each(|holder| self.planned.add(&self.layout, holder.queue, &holder.usage));
        let admission = self.free_admission(claim, nodes);
        remaining.iter().for_each(|holder| self.planned.remove(&self.layout, holder.queue, &holder.usage));
        admission
    }

    /// What the preemptor would choose today if that is free in both ledgers, or else what it claimed if that is.
    fn free_admission(&mut self, claim: &Claim, nodes: &NodeCache) -> Option<(Admission, Vec<Ask>)> {
        let Claim { demand, admission, usage, asks, .. } = claim;
        let may_fit = [&self.held, &self.planned].into_iter().all(|ledger| {
            let free = Reach::without_preemption(&self.layout, ledger, demand.queue);
            free.sieve(&self.layout, demand.queue, &demand.form).passes(&demand.least)
        });
        if may_fit
            && let Verdict::Go(plan) = self.judge(demand, Scan::new(), nodes)
            && plan.victims.is_empty()
            && self.planned.fits(&self.layout, demand.queue, &plan.choice.usage)
            && self.fits_beside_provisional(demand.queue, &plan.choice.usage)
        {
            let chosen = plan.choice.admission(&self.layout, demand);
            if chosen.pods() >= admission.pods() {
                return Some((chosen, plan.asks));
            }
        }
        let fits = self.planned.fits(&self.layout, demand.queue, usage)
            && self.in_use().fits(&self.layout, demand.queue, usage)
            && self.judge_of(demand, nodes).has_room(asks);
        fits.then(|| ((**admission).clone(), asks.clone()))
    }

    pub(crate) fn saved_claims(&self) -> impl Iterator<Item = SavedClaim> {
        self.claims.iter().map(|claim| SavedClaim {
            preemptor: claim.demand.id(),
            victims: claim.victims.clone(),
            admission: claim.admission.clone(),
            since: claim.since,
            is_slow: claim.is_slow,
        })
    }

    /// `victims` are those of the claim's that hold quota in this tree.
    pub(crate) fn restore_claim<'a>(
        &mut self,
        claim: SavedClaim,
        (queue, workload): (Member, &Workload),
        victims: impl Iterator<Item = (Member, WorkloadId, &'a Workload, &'a Allocation)>,
    ) -> Option<()> {
        let holder = |(queue, id, workload, allocation): (Member, _, _, _)| {
            self.holders[queue].get(&VictimRank::of(id, workload, allocation)).cloned()
        };
        let doomed = victims.filter_map(holder).collect();
        let id = claim.preemptor;
        let demand = self.waiting_demand(queue, id, workload).or_else(|| self.provisional.elsewhere(id))?;
        self.add_claim(demand.clone(), claim.admission, doomed);
        let restored = self.claims.last_mut()?;
        (restored.since, restored.is_slow) = (claim.since, claim.is_slow);
        Some(())
    }
}

/// Keeps the nodes on which the asks fit once the victims have stopped, and says whether there are any.
fn claim_room(nodes: &mut NodeCache, id: WorkloadId, asks: &[Ask], victims: &[WorkloadId]) -> bool {
    let seating = nodes.trial(Outlook::Later, Some(id)).without(victims.iter().copied()).seat(asks);
    seating.map(|seating| nodes.promise(id, asks, &seating, None)).is_some()
}
