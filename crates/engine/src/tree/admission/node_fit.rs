//! Checks a choice of flavors against the nodes, and parks the Workloads that no nodes could ever hold.

use std::sync::Arc;

use crate::node_cache::{Occupancy, PodSetRequest};
use crate::pod::NodeCheck;
use crate::tree::Tree;
use crate::tree::pending::Pending;
use crate::tree::quota::layout::{Layout, Member};
use crate::{NodeCache, NodeMismatch, Obstacle, Reason};

impl Pending {
    /// A request for each pod set with a profile. `flavors` may cover only the first needs.
    pub(crate) fn requests(
        &self,
        layout: &Layout,
        counts: &[u32],
        flavors: impl Iterator<Item = usize>,
    ) -> Vec<PodSetRequest> {
        let mut requests = Vec::<PodSetRequest>::new();
        for (need, flavor) in self.class.needs.iter().zip(flavors).take_while(|_| layout.checks_nodes()) {
            let Some(profile) = self.workload.pod_sets[need.pod_set].profile.clone() else { continue };
            let flavor = layout.queues[self.queue].spec.groups[need.group].flavors[flavor].flavor.clone();
            match requests.last_mut().filter(|request| request.pod_set == need.pod_set) {
                Some(request) => request.flavors.push(flavor),
                None => {
                    let (pod_set, flavors) = (need.pod_set, [flavor].into_iter().collect());
                    requests.push(PodSetRequest {
                        pod_set,
                        profile,
                        count: counts[pod_set],
                        flavors,
                        avoids: Vec::new(),
                    });
                }
            }
        }
        requests
    }

    /// Whether host ports or anti-affinity may keep it out, so that a larger Workload of its class might still fit.
    pub(crate) fn may_clash(&self, nodes: &NodeCache) -> bool {
        let mut profiles = self.workload.pod_sets.iter().filter_map(|pods| pods.profile.as_ref());
        !self.class.node_needs.is_empty() && profiles.any(|profile| nodes.may_clash(&profile.footprint))
    }
}

/// Why no node could hold a pod of the last request.
pub(crate) fn last_mismatch(nodes: &NodeCache, requests: &[PodSetRequest]) -> Option<NodeMismatch> {
    nodes.mismatch(requests.last().filter(|request| request.node_check() >= NodeCheck::Shape)?)
}

pub(crate) fn for_room(mut requests: Vec<PodSetRequest>) -> Vec<PodSetRequest> {
    requests.retain(PodSetRequest::needs_room);
    requests
}

/// Why the last request does not fit on the nodes, beside the requests before it.
pub(crate) fn node_obstacle(nodes: &NodeCache, requests: Vec<PodSetRequest>) -> Option<Obstacle> {
    if let Some(mismatch) = last_mismatch(nodes, &requests) {
        return Some(Obstacle::Nodes(mismatch));
    }
    let last = requests.last().filter(|request| request.needs_room())?.clone();
    let requests = for_room(requests);
    if nodes.overlay(Occupancy::Now, None).fits(&requests) {
        None
    } else if nodes.could_ever_fit(std::slice::from_ref(&last)) {
        let of_devices =
            nodes.device_shortage(&requests).map(|shortage| Obstacle::NoFreeDevices(last.count, Box::new(shortage)));
        of_devices.or(Some(Obstacle::NoRoom(last.count)))
    } else {
        Some(Obstacle::Nodes(NodeMismatch::TooMany(last.count)))
    }
}

impl Tree {
    pub(crate) fn has_waiting(&self) -> bool {
        !self.occupied.is_empty() || !self.parked.is_empty()
    }

    /// Parks the heads of a strict queue that no nodes could ever hold, so that they block no other Workload.
    pub(crate) fn park_mismatches(&mut self, queue: Member, nodes: &mut NodeCache) {
        let is_mismatch = |reason: Reason| {
            let by_nodes = |(_, obstacle): &(_, Obstacle)| matches!(obstacle, Obstacle::Nodes(_));
            reason.is_permanent() && matches!(reason, Reason::NoFlavor { flavors, .. } if flavors.iter().any(by_nodes))
        };
        while self.layout.checks_nodes()
            && self.is_strict(queue)
            && let Some(first) = self.first_pending(queue).cloned()
            && self.blocking_reason(&first, nodes).is_some_and(is_mismatch)
        {
            self.park(first, nodes);
            self.promoted.extend(self.strict_head(queue));
        }
    }

    pub(crate) fn park(&mut self, pending: Arc<Pending>, nodes: &mut NodeCache) {
        self.leave_queue(pending.queue, pending.id(), &pending.workload, nodes);
        self.parked.insert(pending.id(), pending);
    }

    /// Has every pending Workload evaluated again, since the nodes have changed.
    pub(crate) fn reconsider(&mut self, has_node_set_changed: bool, nodes: &NodeCache) {
        self.version += 1;
        if has_node_set_changed {
            for (id, pending) in std::mem::take(&mut self.parked) {
                self.enqueue(pending.queue, id, Arc::clone(&pending.workload), nodes);
            }
        }
    }

    /// The seniority of the most senior head. Among trees that share nodes, the lower is scheduled first.
    pub(crate) fn urgency(&self) -> impl Ord + use<> {
        self.occupied.iter().filter_map(|&queue| Some(self.first_pending(queue)?.key.seniority())).min()
    }
}
