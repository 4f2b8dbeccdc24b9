//! Works out why a Workload is pending. This is cheap: it looks for victims only while some are within their minimum
//! run time.

use std::sync::Arc;

use super::Tree;
use super::admission::flavors::{FlavorAssigner, FlavorCursor};
use super::admission::node_fit::node_obstacle;
use super::admission::verdict::Verdict;
use super::backfill::overtaking::ReservationView;
use super::pending::{Need, Pending, flavor_obstacle};
use super::quota::layout::{MAX_FLAVORS, Member};
use super::quota::ledger::Usage;
use crate::expected_end::ENDLESS;
use crate::node_cache::Occupancy;
use crate::windows::Counted;
use crate::{NodeCache, Obstacle, Reason, Shortage, Time, Workload, WorkloadId};

impl Tree {
    pub(crate) fn explain(&self, queue: Member, id: WorkloadId, workload: &Workload, nodes: &NodeCache) -> Reason {
        let unschedulable = self.fallback.options.get(&id).filter(|(_, options)| options.ordinary.is_none());
        let unschedulable = unschedulable.map(|(pending, _)| pending);
        let waiting = self.pending_in[queue].get(id, workload).or(self.parked.get(&id)).or(unschedulable);
        let Some(pending) = waiting.filter(|_| self.layout.queues[queue].spec.active) else {
            return Reason::QueueInactive;
        };
        if self.nominations.get(id).is_some() {
            return Reason::Preempting;
        }
        if self.cycles.refused.contains(&id) {
            return Reason::PreemptionCycle;
        }
        match self.blocking_reason(pending, nodes) {
            Some(reason) if reason.is_permanent() => reason,
            _ if let Some(limit) = self.exceeded_limit(pending) => Reason::UserLimit(Box::new(limit)),
            _ if unschedulable.is_some() => self.why_unschedulable(pending, nodes).unwrap_or(Reason::QuotaKept),
            Some(reason) if self.is_kept_out(pending, nodes) => reason,
            _ if self.strict_head(queue).is_some_and(|head| head != id) => Reason::Behind,
            Some(_) if self.waits_for_gate(pending, nodes) => Reason::PreemptionGated,
            Some(_) if self.waits_for_protections(pending, nodes) => Reason::VictimsProtected,
            Some(reason) => reason,
            None if self.waits_for_preemptor(queue) => Reason::Behind,
            None if self.is_far_ahead(pending) => Reason::QuotaKept,
            None if self.waits_for_reservation(pending, nodes) => {
                Reason::WouldDelay { has_limit: pending.length < ENDLESS }
            }
            None => Reason::QuotaKept,
        }
    }

    /// Reports the need that has the fewest flavors left once the flavors without a fitting node are taken away.
    fn why_unschedulable(&self, pending: &Pending, nodes: &NodeCache) -> Option<Reason> {
        let needs = pending.class.needs.iter().filter_map(|need| {
            let offers = &self.layout.queues[pending.queue].spec.groups[need.group].flavors;
            let allowed = offers.iter().enumerate().take(MAX_FLAVORS).filter(|(flavor, _)| need.allows(*flavor));
            let flavors = Vec::from_iter(allowed.clone().filter_map(|(flavor, offer)| {
                Some((offer.flavor.name.clone(), pending.mismatch(&self.layout, need, flavor, nodes)?))
            }));
            (!flavors.is_empty()).then(|| (allowed.count() - flavors.len(), need.pod_set, flavors))
        });
        let (_, pod_set, flavors) = needs.min_by_key(|(left, ..)| *left)?;
        Some(Reason::Unschedulable { pod_set: pending.workload.pod_sets[pod_set].name.clone(), flavors })
    }

    /// The queue's preemptor, else its strict head, else its reservation's holder.
    pub(crate) fn next_to_admit(&self, queue: Member) -> Option<WorkloadId> {
        let holder = || Some(self.reservation_of(queue, self.now)?.holder);
        self.nominations
            .in_queue(queue)
            .next()
            .map(|nomination| nomination.pending.id())
            .or_else(|| self.strict_head(queue))
            .or_else(holder)
    }

    pub(crate) fn can_never_start(&self, pending: &Pending, nodes: &NodeCache) -> bool {
        self.blocking_reason(pending, nodes).is_some_and(|reason| reason.is_permanent())
    }

    /// Minimum run times that end by `unprotected_by` protect no victim.
    fn is_admissible(&self, pending: &Pending, unprotected_by: Time, nodes: &NodeCache, view: ReservationView) -> bool {
        let (mut pool, ledger) = (self.victim_pool(pending.queue), &mut self.held.clone());
        pool.exemptions.unprotected_by = unprotected_by;
        let mut flavor_assigner = FlavorAssigner { layout: &self.layout, pool, ledger, nodes, pending, view };
        matches!(flavor_assigner.verdict(FlavorCursor::new()), Verdict::Admissible(_))
    }

    pub(crate) fn waits_for_reservation(&self, pending: &Pending, nodes: &NodeCache) -> bool {
        let is_admissible = |view| self.is_admissible(pending, Time::MIN, nodes, view);
        (!self.reservations.all().is_empty() || nodes.node_reservations().next().is_some())
            && is_admissible(ReservationView::Ignore)
            && !is_admissible(ReservationView::Now(&self.reservations, self.now))
    }

    fn waits_for_gate(&self, pending: &Pending, nodes: &NodeCache) -> bool {
        pending.workload.is_preemption_gated && self.layout.queues[pending.queue].spec.preemption.allows_any() && {
            let workload = Arc::new(Workload { is_preemption_gated: false, ..(*pending.workload).clone() });
            self.is_admissible(&Pending { workload, ..pending.clone() }, Time::MIN, nodes, ReservationView::Ignore)
        }
    }

    /// Has the condition of a Workload updated when only its preemption gate has come to hold it up.
    pub(crate) fn announce_closed_gate(&mut self, pending: &Pending, nodes: &NodeCache) {
        let is_news = pending.workload.is_preemption_gated && self.told_of_gate.get(&pending.id()).is_none();
        if is_news && self.waits_for_gate(pending, nodes) {
            self.told_of_gate.insert(pending.id(), ());
            self.promoted.push(pending.id());
        }
    }

    fn waits_for_protections(&self, pending: &Pending, nodes: &NodeCache) -> bool {
        let is_admissible =
            |unprotected_by| self.is_admissible(pending, unprotected_by, nodes, ReservationView::Ignore);
        self.admitted_in.iter().any(|admitted_in| admitted_in.next_end_of_protection().is_some())
            && is_admissible(Time::MAX)
            && !is_admissible(Time::MIN)
    }

    /// Finds a need that no flavor meets, even with the Workload's fewest pods. A permanent reason is preferred.
    pub(crate) fn blocking_reason(&self, pending: &Pending, nodes: &NodeCache) -> Option<Reason> {
        let name = |pod_set: usize| pending.workload.pod_sets[pod_set].name.clone();
        if let Some((pod_set, resource)) = &pending.class.uncovered {
            return Some(Reason::Uncovered { pod_set: name(*pod_set), resource: resource.clone() });
        }
        let (mut taken, mut chosen, mut passing) = (Usage::default(), Vec::new(), None);
        let counts: Vec<_> = pending.workload.pod_sets.iter().map(|pods| pods.min_count.min(pods.count)).collect();
        for need in &pending.class.needs {
            let offers = &self.layout.queues[pending.queue].slots[need.group];
            let obstacle = |flavor| {
                let requests = || pending.requests(&self.layout, &counts, chosen.iter().copied().chain([flavor]));
                match self.obstacle(pending, (need, flavor), &taken, nodes) {
                    Some(permanent) if !permanent.is_temporary() => Some(permanent),
                    of_quota => match node_obstacle(nodes, requests()) {
                        Some(Obstacle::NoRoom(_) | Obstacle::NoFreeDevices(..)) | None
                            if let Some(reservation) = self
                                .reservation_in_the_way(
                                    pending,
                                    (need, flavor),
                                    (nodes, Occupancy::Now, Counted::AllBut(&[])),
                                )
                                .filter(|_| need.allows(flavor)) =>
                        {
                            Some(Obstacle::Reserved {
                                reservation: reservation.clone(),
                                has_limit: pending.length < ENDLESS,
                            })
                        }
                        Some(Obstacle::NoRoom(_) | Obstacle::NoFreeDevices(..)) | None if of_quota.is_some() => {
                            of_quota
                        }
                        of_nodes => of_nodes,
                    },
                }
            };
            let obstacles: Vec<_> = (0..offers.len()).map(obstacle).collect();
            let flavors = &self.layout.queues[pending.queue].spec.groups[need.group].flavors;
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
            need.resources.iter().for_each(|&(resource, size)| taken.add(slots[resource], pending.min_sizes[size]));
        }
        passing
    }

    fn obstacle(
        &self,
        pending: &Pending,
        (need, flavor): (&Need, usize),
        taken: &Usage,
        nodes: &NodeCache,
    ) -> Option<Obstacle> {
        let (layout, queue) = (&*self.layout, pending.queue);
        let (group, slots) = (&layout.queues[queue].spec.groups[need.group], &layout.queues[queue].slots[need.group]);
        if !need.allows(flavor) {
            let of_nodes = || {
                let mismatch = pending.mismatch(layout, need, flavor, nodes)?;
                Some(if mismatch.lacks_pool() { Obstacle::NoNodeYet(mismatch) } else { Obstacle::Nodes(mismatch) })
            };
            let pods = &pending.workload.pod_sets[need.pod_set];
            return flavor_obstacle(pods, &layout.queues[queue].spec, need.group, flavor).or_else(of_nodes);
        }
        let short_of = |offered: &dyn Fn(usize) -> i128| {
            let shortages = need.resources.iter().map(|&(resource, size)| {
                let slot = slots[flavor][resource];
                let asked = taken.get(slot) + pending.min_sizes[size];
                Shortage { resource: group.resources[resource].clone(), asked, offered: offered(slot).max(0) }
            });
            Some(shortages.filter(|short| short.asked > short.offered).collect::<Vec<_>>())
                .filter(|all| !all.is_empty())
        };
        (short_of(&|slot| layout.limits(queue, slot).ceiling).map(Obstacle::TooLarge))
            .or_else(|| short_of(&|slot| self.held.available(layout, queue, slot)).map(Obstacle::InUse))
    }
}
