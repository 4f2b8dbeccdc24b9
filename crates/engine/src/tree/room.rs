//! Where quota meets nodes: what a choice of flavors asks of them, and who is set aside for fitting none.

use std::sync::Arc;

use super::Tree;
use super::demand::Demand;
use super::layout::{Layout, Member};
use crate::node_cache::{Ask, Outlook, Scrutiny};
use crate::{NodeCache, NodeMismatch, Obstacle, Reason};

impl Demand {
    /// One for each pod set with a profile, for as many needs as there are flavors.
    pub(super) fn asks(&self, layout: &Layout, counts: &[u32], flavors: impl Iterator<Item = usize>) -> Vec<Ask> {
        let mut asks = Vec::<Ask>::new();
        for (need, flavor) in self.form.needs.iter().zip(flavors).take_while(|_| layout.checks_nodes()) {
            let Some(profile) = self.workload.pod_sets[need.pod_set].profile.clone() else { continue };
            let flavor = layout.queues[self.queue].spec.groups[need.group].flavors[flavor].flavor.clone();
            match asks.last_mut().filter(|ask| ask.pod_set == need.pod_set) {
                Some(ask) => ask.flavors.push(flavor),
                None => {
                    let (pod_set, flavors) = (need.pod_set, [flavor].into_iter().collect());
                    asks.push(Ask { pod_set, profile, count: counts[pod_set], flavors, avoids: Vec::new() });
                }
            }
        }
        asks
    }

    /// Whether a larger Workload of its form might fit where this one does not.
    pub(super) fn is_special(&self, nodes: &NodeCache) -> bool {
        let mut profiles = self.workload.pod_sets.iter().filter_map(|pods| pods.profile.as_ref());
        !self.form.sites.is_empty() && profiles.any(|profile| nodes.may_clash(&profile.footprint))
    }
}

/// Why no node could hold a pod of the last ask.
pub(super) fn misfit(nodes: &NodeCache, asks: &[Ask]) -> Option<NodeMismatch> {
    nodes.misfit(asks.last().filter(|ask| ask.scrutiny() >= Scrutiny::Shape)?)
}

pub(super) fn for_room(mut asks: Vec<Ask>) -> Vec<Ask> {
    asks.retain(Ask::needs_room);
    asks
}

/// What the nodes have against the last ask, beside those before it.
pub(super) fn obstacle(nodes: &NodeCache, asks: Vec<Ask>) -> Option<Obstacle> {
    if let Some(misfit) = misfit(nodes, &asks) {
        return Some(Obstacle::Nodes(misfit));
    }
    let last = asks.last().filter(|ask| ask.needs_room())?.clone();
    let asks = for_room(asks);
    if nodes.trial(Outlook::Now, None).fits(&asks) {
        None
    } else if nodes.could_ever_seat(std::slice::from_ref(&last)) {
        Some(Obstacle::NoRoom(last.count))
    } else {
        Some(Obstacle::Nodes(NodeMismatch::TooMany(last.count)))
    }
}

impl Tree {
    pub(crate) fn has_waiting(&self) -> bool {
        !self.occupied.is_empty() || !self.parked.is_empty()
    }

    /// Takes those off the front of a strict line whom no nodes could ever hold, so that they block nobody.
    pub(super) fn park_misfits(&mut self, queue: Member, nodes: &mut NodeCache) {
        let is_misfit = |lack: Reason| {
            let by_nodes = |(_, obstacle): &(_, Obstacle)| matches!(obstacle, Obstacle::Nodes(_));
            lack.is_permanent() && matches!(lack, Reason::NoFlavor { flavors, .. } if flavors.iter().any(by_nodes))
        };
        while self.layout.checks_nodes()
            && self.is_strict(queue)
            && let Some(first) = self.first_in_line(queue).cloned()
            && self.lack(&first, nodes).is_some_and(is_misfit)
        {
            self.park(first, nodes);
            self.promoted.extend(self.strict_head(queue));
        }
    }

    pub(super) fn park(&mut self, demand: Arc<Demand>, nodes: &mut NodeCache) {
        self.leave_line(demand.queue, demand.id(), &demand.workload, nodes);
        self.parked.insert(demand.id(), demand);
    }

    /// Has everyone judged again, since the nodes have changed.
    pub(crate) fn reconsider(&mut self, is_reshaped: bool, nodes: &NodeCache) {
        self.version += 1;
        if is_reshaped {
            for (id, demand) in std::mem::take(&mut self.parked) {
                self.enqueue(demand.queue, id, Arc::clone(&demand.workload), nodes);
            }
        }
    }

    /// Of the first in any line. Among trees that share nodes, the lower goes first.
    pub(crate) fn urgency(&self) -> impl Ord + use<> {
        self.occupied.iter().filter_map(|&queue| Some(self.first_in_line(queue)?.place.seniority())).min()
    }
}
