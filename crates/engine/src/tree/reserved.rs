//! What advance reservations mean for a tree's pending Workloads. One that they keep from all its flavors is parked, so
//! that it blocks no other.

use std::sync::Arc;

use super::Tree;
use super::admission::node_fit::for_room;
use super::pending::{Need, Pending};
use super::quota::layout::Slot;
use super::quota::layout::{Layout, Member};
use super::quota::ledger::Usage;
use crate::node_cache::{NodeReservation, Occupancy, PodSetRequest};
use crate::windows::Applicant;
use crate::windows::{Counted, Windows};
use crate::{AdvanceReservation, NodeCache};
use crate::{Amount, Name};

impl Pending {
    pub(crate) fn applicant<'a>(&'a self, layout: &'a Layout) -> Applicant<'a> {
        Applicant {
            id: self.id(),
            workload: &self.workload,
            queue: &layout.queues[self.queue].spec,
            length: self.length,
        }
    }

    /// Each of its queue's slots that the usage has any of, with the names of the flavor and the resource.
    pub(crate) fn named<'a>(
        &self,
        layout: &'a Layout,
        usage: &'a Usage,
    ) -> impl Iterator<Item = (Slot, (&'a Name, &'a Name), Amount)> + use<'a> {
        let queue = &layout.queues[self.queue];
        let of_flavors = queue.spec.groups.iter().zip(&queue.slots).flat_map(|(group, slots)| {
            group.flavors.iter().zip(slots).flat_map(|(offer, slots)| {
                slots.iter().zip(group.resources.iter().map(|name| (&offer.flavor.name, name)))
            })
        });
        of_flavors.map(|(slot, names)| (*slot, names, usage.get(*slot))).filter(|(.., amount)| *amount > 0)
    }

    /// Whether the usage would break the limit of a reservation.
    pub(crate) fn is_refused(&self, (layout, windows): (&Layout, &Windows), usage: &Usage, counted: Counted) -> bool {
        let asked = self.named(layout, usage).map(|(_, names, amount)| (names, amount));
        !windows.is_empty() && windows.refusal(self.applicant(layout), asked, counted).is_some()
    }

    /// Has the requests keep off the nodes that are reserved for some of the time that the Workload may run.
    pub(crate) fn avoid_closed_nodes(&self, layout: &Layout, requests: &mut [PodSetRequest], nodes: &NodeCache) {
        for (_, closed) in nodes.windows.closed_nodes(self.applicant(layout)) {
            let avoided = Arc::new(NodeReservation::closing(closed.clone()));
            requests.iter_mut().for_each(|request| request.avoids.push(avoided.clone()));
        }
    }
}

impl Tree {
    /// The reservation that keeps one need of the Workload from a flavor, even with its fewest pods. Reserved nodes count
    /// if the other nodes lack room in that state of `occupancy`, and the reserved ones would make up for it.
    pub(super) fn reservation_in_the_way<'a>(
        &self,
        pending: &Pending,
        (need, flavor): (&Need, usize),
        (nodes, occupancy, counted): (&'a NodeCache, Occupancy, Counted),
    ) -> Option<&'a Arc<AdvanceReservation>> {
        let (layout, applicant) = (&*self.layout, pending.applicant(&self.layout));
        let group = &applicant.queue.groups[need.group];
        let flavor = &group.flavors[flavor].flavor;
        let asked = need
            .resources
            .iter()
            .map(|&(resource, size)| ((&flavor.name, &group.resources[resource]), pending.min_sizes[size]));
        nodes.windows.refusal(applicant, asked, counted).or_else(|| {
            let (reservation, _) =
                nodes.windows.closed_nodes(applicant).find(|(it, _)| it.flavor.name == flavor.name)?;
            let pods = &pending.workload.pod_sets[need.pod_set];
            let mut requests = for_room(vec![PodSetRequest {
                pod_set: need.pod_set,
                profile: pods.profile.clone()?,
                count: pods.min_count.min(pods.count),
                flavors: [flavor.clone()].into_iter().collect(),
                avoids: Vec::new(),
            }]);
            let fits_on_all = nodes.overlay(occupancy, None).fits(&requests);
            pending.avoid_closed_nodes(layout, &mut requests, nodes);
            (fits_on_all && !nodes.overlay(occupancy, None).fits(&requests)).then_some(reservation)
        })
    }

    /// Whether reservations keep some need of the Workload from every flavor that could otherwise hold it. A Workload that waits
    /// only for others to end stays in its queue if that gives it its turn, or lets it preempt them.
    pub(super) fn is_kept_out(&self, pending: &Pending, nodes: &NodeCache) -> bool {
        let applicant = pending.applicant(&self.layout);
        let (takes_turns, may_preempt) = (
            applicant.queue.strict || self.layout.queues[pending.queue].reserves(),
            applicant.queue.preemption.allows_any(),
        );
        let state = match takes_turns {
            true if (applicant.queue.strict || !may_preempt) && nodes.windows.shares_queue_with_team(applicant) => {
                (nodes, Occupancy::Now, Counted::AllBut(&[]))
            }
            false if !may_preempt => (nodes, Occupancy::Empty, Counted::AllBut(&[])),
            _ => (nodes, Occupancy::Empty, Counted::Nobody),
        };
        let is_kept_out = |need: &Need| {
            let offers = self.layout.queues[pending.queue].slots[need.group].iter().enumerate();
            let is_large_enough = |slots: &[usize]| {
                let ceiling = |resource: usize| self.layout.limits(pending.queue, slots[resource]).ceiling;
                need.resources.iter().all(|&(resource, size)| pending.min_sizes[size] <= ceiling(resource))
            };
            let mut possible =
                offers.filter(|(flavor, slots)| need.allows(*flavor) && is_large_enough(slots)).peekable();
            possible.peek().is_some()
                && possible.all(|(flavor, _)| self.reservation_in_the_way(pending, (need, flavor), state).is_some())
        };
        nodes.windows.bind(applicant) && pending.class.needs.iter().any(is_kept_out)
    }

    /// Its condition is updated only the first time, since it may be let back and parked again with every job that ends.
    pub(super) fn park_for_reservation(&mut self, pending: Arc<Pending>, nodes: &mut NodeCache) {
        if self.told_of_reservation.get(&pending.id()).is_none() {
            self.told_of_reservation.insert(pending.id(), ());
            self.promoted.push(pending.id());
        }
        self.park(pending, nodes);
    }

    /// Lets the parked Workloads back into their queues, but for those that reservations still keep out.
    pub(crate) fn unpark_for_reservations(&mut self, nodes: &NodeCache) {
        self.version += 1;
        let let_back = self.parked.values().filter(|pending| !self.is_kept_out(pending, nodes));
        for pending in Vec::from_iter(let_back.cloned()) {
            self.parked.remove(&pending.id());
            self.enqueue(pending.queue, pending.id(), pending.workload.clone(), nodes);
        }
    }

    /// Whether a strict head, a preemptor or the holder of a backfill reservation has come too close to a window, or has lost its room
    /// there to another cohort tree. If so, the next pass parks it.
    pub(crate) fn review_heads_for_reservations(&mut self, nodes: &NodeCache) -> bool {
        let strict =
            self.occupied.iter().filter(|queue| self.is_strict(**queue)).filter_map(|queue| self.first_pending(*queue));
        let mut heads = strict.chain(self.reservations.all().iter().map(|reservation| &reservation.pending));
        let has_any = heads.any(|head| self.is_kept_out(head, nodes))
            || self.nominations.all.iter().any(|nomination| self.runs_into_reservation(nomination, nodes));
        self.version += u64::from(has_any);
        has_any
    }

    pub(super) fn park_strict_heads_for_reservations(&mut self, queue: Member, nodes: &mut NodeCache) {
        while !nodes.windows.is_empty()
            && let Some(first) = self.first_pending(queue).filter(|first| self.is_kept_out(first, nodes)).cloned()
        {
            self.park_for_reservation(first, nodes);
            self.promoted.extend(self.strict_head(queue));
        }
    }
}
