//! Works out why a Workload waits. It looks for no victims, so asking is cheap.

use super::Tree;
use super::demand::{Demand, Need, Place};
use super::layout::Member;
use super::ledger::Usage;
use crate::{Obstacle, Reason, Shortage, Workload, WorkloadId};

impl Tree {
    pub(crate) fn explain(&self, queue: Member, id: WorkloadId, workload: &Workload) -> Reason {
        let waiting = self.lines[queue].get(&Place::of(id, workload));
        let Some(demand) = waiting.filter(|_| self.layout.queues[queue].spec.active) else {
            return Reason::QueueClosed;
        };
        let claimant = self.claim_of(queue).map(|claim| claim.demand.id());
        if claimant == Some(id) {
            return Reason::Preempting;
        }
        if self.circling.contains(&id) {
            return Reason::PreemptionCycle;
        }
        match self.lack(demand) {
            Some(lack) if lack.is_lasting() => lack,
            _ if self.strict_head(queue).is_some_and(|head| head != id) => Reason::Behind,
            Some(lack) => lack,
            None if claimant.is_some() => Reason::Behind,
            None => Reason::QuotaKept,
        }
    }

    /// A need that no flavor meets, at the Workload's smallest; a lasting one if there is one.
    fn lack(&self, demand: &Demand) -> Option<Reason> {
        let name = |pod_set: usize| demand.workload.pod_sets[pod_set].name.clone();
        if let Some((pod_set, resource)) = &demand.form.uncovered {
            return Some(Reason::Uncovered { pod_set: name(*pod_set), resource: resource.clone() });
        }
        let (mut taken, mut passing) = (Usage::default(), None);
        for need in &demand.form.needs {
            let offers = &self.layout.queues[demand.queue].slots[need.group];
            let obstacles: Vec<_> =
                (0..offers.len()).map(|flavor| self.obstacle(demand, need, flavor, &taken)).collect();
            let flavors = &self.layout.queues[demand.queue].spec.groups[need.group].flavors;
            let named =
                flavors.iter().zip(&obstacles).map(|(offer, why)| Some((offer.flavor.name.clone(), why.clone()?)));
            match named.collect::<Option<_>>().map(|flavors| Reason::NoFlavor { pod_set: name(need.pod_set), flavors })
            {
                Some(reason) if reason.is_lasting() => return Some(reason),
                reason => passing = passing.or(reason),
            }
            let in_use = || obstacles.iter().position(|why| matches!(why, Some(Obstacle::InUse(_))));
            let slots = &offers[obstacles.iter().position(Option::is_none).or_else(in_use)?];
            need.resources.iter().for_each(|&(resource, size)| taken.add(slots[resource], demand.least[size]));
        }
        passing
    }

    fn obstacle(&self, demand: &Demand, need: &Need, flavor: usize, taken: &Usage) -> Option<Obstacle> {
        let (layout, queue) = (&*self.layout, demand.queue);
        let (group, slots) = (&layout.queues[queue].spec.groups[need.group], &layout.queues[queue].slots[need.group]);
        if !need.allows(flavor) {
            return demand.workload.pod_sets[need.pod_set].constraints.obstacle(&group.flavors[flavor].flavor);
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
