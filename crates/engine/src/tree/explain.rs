//! Works out why a Workload waits. Asking is cheap: it looks for victims only while some are protected.

use super::Tree;
use super::demand::{Demand, Need, mismatch};
use super::flavors::{Judge, Scan};
use super::holders::Holders;
use super::layout::{MAX_FLAVORS, Member};
use super::ledger::Usage;
use super::overtaking::Sight;
use super::room;
use super::verdict::Verdict;
use crate::ending::ENDLESS;
use crate::{NodeCache, Obstacle, Reason, Shortage, Workload, WorkloadId};

impl Tree {
    pub(crate) fn explain(&self, queue: Member, id: WorkloadId, workload: &Workload, nodes: &NodeCache) -> Reason {
        let unschedulable = self.fallback.options.get(&id).filter(|(_, options)| options.ordinary.is_none());
        let unschedulable = unschedulable.map(|(demand, _)| demand);
        let waiting = self.lines[queue].get(id, workload).or(self.parked.get(&id)).or(unschedulable);
        let Some(demand) = waiting.filter(|_| self.layout.queues[queue].spec.active) else {
            return Reason::QueueInactive;
        };
        if self.claim_by(id).is_some() {
            return Reason::Preempting;
        }
        if self.circling.contains(&id) {
            return Reason::PreemptionCycle;
        }
        match self.lack(demand, nodes) {
            Some(lack) if lack.is_permanent() => lack,
            _ if unschedulable.is_some() => self.why_unschedulable(demand, nodes).unwrap_or(Reason::QuotaKept),
            _ if self.strict_head(queue).is_some_and(|head| head != id) => Reason::Behind,
            Some(_) if self.waits_for_protections(demand, nodes) => Reason::VictimsProtected,
            Some(lack) => lack,
            None if self.waits_for_preemptor(queue) => Reason::Behind,
            None if self.is_far_ahead(demand) => Reason::QuotaKept,
            None if self.waits_for_reservation(demand, nodes) => {
                Reason::WouldDelay { has_limit: demand.length < ENDLESS }
            }
            None => Reason::QuotaKept,
        }
    }

    /// The need with the fewest flavors left once those without a node for it are taken away.
    fn why_unschedulable(&self, demand: &Demand, nodes: &NodeCache) -> Option<Reason> {
        let needs = demand.form.needs.iter().filter_map(|need| {
            let offers = &self.layout.queues[demand.queue].spec.groups[need.group].flavors;
            let allowed = offers.iter().enumerate().take(MAX_FLAVORS).filter(|(flavor, _)| need.allows(*flavor));
            let flavors = Vec::from_iter(allowed.clone().filter_map(|(flavor, offer)| {
                Some((offer.flavor.name.clone(), demand.misfit(&self.layout, need, flavor, nodes)?))
            }));
            (!flavors.is_empty()).then(|| (allowed.count() - flavors.len(), need.pod_set, flavors))
        });
        let (_, pod_set, flavors) = needs.min_by_key(|(left, ..)| *left)?;
        Some(Reason::Unschedulable { pod_set: demand.workload.pod_sets[pod_set].name.clone(), flavors })
    }

    /// Whom the queue admits before any other, if anyone: its preemptor, its strict head or its reservation's holder.
    pub(crate) fn next_to_admit(&self, queue: Member) -> Option<WorkloadId> {
        let holder = || Some(self.reservation_of(queue, self.now)?.holder);
        self.claims_of(queue).next().map(|claim| claim.demand.id()).or_else(|| self.strict_head(queue)).or_else(holder)
    }

    fn could_go(&self, demand: &Demand, holders: &[Holders], nodes: &NodeCache, sight: Sight) -> bool {
        let (layout, ledger, is_barred) = (&*self.layout, &mut self.held.clone(), self.comebacks.bars(demand.queue));
        matches!(
            Judge { layout, holders, pending_victims: None, ledger, nodes, demand, is_barred, sight }
                .verdict(Scan::new()),
            Verdict::Go(_)
        )
    }

    pub(super) fn waits_for_reservation(&self, demand: &Demand, nodes: &NodeCache) -> bool {
        let could_go = |sight| self.could_go(demand, &self.holders, nodes, sight);
        (!self.bookings.all().is_empty() || nodes.earmarks().next().is_some())
            && could_go(Sight::Blind)
            && !could_go(Sight::Now(self.bookings.all(), self.now))
    }

    fn waits_for_protections(&self, demand: &Demand, nodes: &NodeCache) -> bool {
        let could_go = |holders: &[Holders]| self.could_go(demand, holders, nodes, Sight::Blind);
        self.holders.iter().any(|holders| holders.next_end_of_protection().is_some())
            && could_go(&Vec::from_iter(self.holders.iter().map(|holders| holders.protected_at(None))))
            && !could_go(&self.holders)
    }

    /// A need that no flavor meets, at the Workload's smallest; a lasting one if there is one.
    pub(super) fn lack(&self, demand: &Demand, nodes: &NodeCache) -> Option<Reason> {
        let name = |pod_set: usize| demand.workload.pod_sets[pod_set].name.clone();
        if let Some((pod_set, resource)) = &demand.form.uncovered {
            return Some(Reason::Uncovered { pod_set: name(*pod_set), resource: resource.clone() });
        }
        let (mut taken, mut chosen, mut passing) = (Usage::default(), Vec::new(), None);
        let counts: Vec<_> = demand.workload.pod_sets.iter().map(|pods| pods.min_count.min(pods.count)).collect();
        for need in &demand.form.needs {
            let offers = &self.layout.queues[demand.queue].slots[need.group];
            let obstacle = |flavor| {
                let asks = || demand.asks(&self.layout, &counts, chosen.iter().copied().chain([flavor]));
                match self.obstacle(demand, (need, flavor), &taken, nodes) {
                    Some(permanent) if !permanent.is_temporary() => Some(permanent),
                    of_quota => match room::obstacle(nodes, asks()) {
                        Some(Obstacle::NoRoom(_)) | None if of_quota.is_some() => of_quota,
                        of_nodes => of_nodes,
                    },
                }
            };
            let obstacles: Vec<_> = (0..offers.len()).map(obstacle).collect();
            let flavors = &self.layout.queues[demand.queue].spec.groups[need.group].flavors;
            let named =
                flavors.iter().zip(&obstacles).map(|(offer, why)| Some((offer.flavor.name.clone(), why.clone()?)));
            match named.collect::<Option<_>>().map(|flavors| Reason::NoFlavor { pod_set: name(need.pod_set), flavors })
            {
                Some(reason) if reason.is_permanent() => return Some(reason),
                reason => passing = passing.or(reason),
            }
            let in_use = || obstacles.iter().position(|why| why.as_ref().is_some_and(Obstacle::is_temporary));
            let flavor = obstacles.iter().position(Option::is_none).or_else(in_use)?;
            let slots = &offers[flavor];
            chosen.push(flavor);
            need.resources.iter().for_each(|&(resource, size)| taken.add(slots[resource], demand.least[size]));
        }
        passing
    }

    fn obstacle(
        &self,
        demand: &Demand,
        (need, flavor): (&Need, usize),
        taken: &Usage,
        nodes: &NodeCache,
    ) -> Option<Obstacle> {
        let (layout, queue) = (&*self.layout, demand.queue);
        let (group, slots) = (&layout.queues[queue].spec.groups[need.group], &layout.queues[queue].slots[need.group]);
        if !need.allows(flavor) {
            let of_nodes = || {
                let misfit = demand.misfit(layout, need, flavor, nodes)?;
                Some(if misfit.lacks_pool() { Obstacle::NoNodeYet(misfit) } else { Obstacle::Nodes(misfit) })
            };
            let pods = &demand.workload.pod_sets[need.pod_set];
            return mismatch(pods, &layout.queues[queue].spec, need.group, flavor).or_else(of_nodes);
        }
        let short_of = |offered: &dyn Fn(usize) -> i128| {
            let shortages = need.resources.iter().map(|&(resource, size)| {
                let slot = slots[flavor][resource];
                let asked = taken.get(slot) + demand.least[size];
                Shortage { resource: group.resources[resource].clone(), asked, offered: offered(slot).max(0) }
            });
            Some(shortages.filter(|short| short.asked > short.offered).collect::<Vec<_>>())
                .filter(|all| !all.is_empty())
        };
        (short_of(&|slot| layout.limits(queue, slot).ceiling).map(Obstacle::TooLarge))
            .or_else(|| short_of(&|slot| self.held.available(layout, queue, slot)).map(Obstacle::InUse))
    }
}
