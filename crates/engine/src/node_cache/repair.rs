//! What to do when a node with assumed pods fails, becomes unschedulable, or is filled by other pods.

use rustc_hash::FxHashMap;

use super::NodeIndex;
use super::assumed::AssumedPodSet;
use super::domains::DomainCapacity;
use super::gang::NodeAssignment;
use super::node_info::{Binding, Occupancy};
use super::overlay::{Overlay, PodsByNode};
use super::request::PodSetRequest;
use crate::{HOSTNAME, Name, NodeCache, NodeHealth, PodSetKey, PodState, WorkloadId};

/// Ordered from the mildest to the worst. All but the first name a node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PlacementProblem {
    /// The Workload was admitted before room was checked, and some of its pods have found none.
    NoRoom,
    /// The node cannot take the pods that are assumed on it. None of them has been ungated yet.
    NodeUnavailable(Name),
    /// The node has failed under pods that were placed by topology. Another node may replace it.
    NodeReplaceable(Name),
    /// The node has failed under pods that were placed without a topology.
    NodeFailed(Name),
    /// The node cannot take a pod that was ungated for it, and the pod can go nowhere else.
    PodStranded(Name),
}

/// The state of a Workload that cannot be relocated.
#[derive(Clone, Copy)]
pub struct WorkloadProgress {
    /// Whether its admission has a placement.
    pub is_placed: bool,
    pub has_been_ready: bool,
    pub has_pods_without_node: bool,
}

impl NodeCache {
    /// The worst problem that the Workload's assumed pods have.
    pub fn placement_problem(&self, id: WorkloadId) -> Option<PlacementProblem> {
        self.inspect(id).1.max((!self.is_fully_assumed(id)).then_some(PlacementProblem::NoRoom))
    }

    /// Whether the Workload should be requeued, and not be left to wait for room.
    pub fn must_requeue(
        &self,
        id: WorkloadId,
        placement_problem: &PlacementProblem,
        progress: WorkloadProgress,
    ) -> bool {
        let has_lost_node = match placement_problem {
            PlacementProblem::PodStranded(_) | PlacementProblem::NodeFailed(_) => return true,
            // While the node exists, its pods may yet come back.
            PlacementProblem::NodeReplaceable(node) => self.node(node).is_none(),
            PlacementProblem::NodeUnavailable(node) => self.health(node) == NodeHealth::Failed,
            PlacementProblem::NoRoom => false,
        };
        // A job that has been ready loses work by an eviction, so its missing pod waits for as long as recovery may
        // take.
        let is_at_work = progress.has_been_ready && self.has_valid_assumed_pods(id);
        (progress.is_placed && has_lost_node) || (progress.has_pods_without_node && !is_at_work)
    }

    fn has_valid_assumed_pods(&self, id: WorkloadId) -> bool {
        self.inspect(id).0.iter().any(|counts| !counts.is_empty())
    }

    /// By hostname label, how many assumed pods of the set are still valid. None unless the set is pinned to nodes.
    pub fn valid_assumed_pods(&self, (id, pod_set): PodSetKey) -> Option<FxHashMap<&Name, u32>> {
        let is_it = |set: &AssumedPodSet| set.request.pod_set == pod_set && set.binding == Binding::Pinned;
        let counts = self
            .assumptions
            .get(&id)?
            .iter()
            .position(is_it)
            .map(|position| self.inspect(id).0.swap_remove(position))?;
        let named = |(index, pods): (NodeIndex, u32)| Some((self.infos[index].node.as_ref()?.label(HOSTNAME)?, pods));
        Some(counts.into_iter().filter_map(named).collect())
    }

    /// For each pod set, the assumed pods that are still valid. Also the worst problem with the others.
    fn inspect(&self, id: WorkloadId) -> (Vec<PodsByNode>, Option<PlacementProblem>) {
        let (mut firm, mut bound) =
            (self.overlay(Occupancy::Committed, Some(id)), self.overlay(Occupancy::BoundAfterTermination, None));
        let (mut good, mut worst) = (Vec::new(), None);
        for set in self.assumptions.get(&id).into_iter().flatten() {
            let (request, mut counts) = (&set.request, PodsByNode::new());
            let (owner, footprint) = ((id, request.pod_set), &request.profile.footprint);
            let incoming = firm.incoming(request);
            for (index, info) in self.nodes_of(id).map(|index| (index, &self.infos[index])) {
                let Some(assumed) = info.assumed_of(owner) else { continue };
                let [sent, staying] =
                    [PodState::Unbound, PodState::Bound].map(|state| info.pods_of(owner, |pod| pod.state == state));
                let fit = |overlay: &Overlay| match self.is_feasible(index, request) {
                    true if info.may_refuse_pods() => overlay.fit(index, &incoming),
                    true => u32::MAX,
                    false => 0,
                };
                let open = assumed.count.saturating_sub(sent + staying);
                let lost = match info.health {
                    NodeHealth::Failed if set.binding == Binding::Pinned => assumed.count,
                    _ if open == 0 => 0,
                    _ => open.saturating_sub(fit(&firm)),
                };
                let placement_problem = if set.binding == Binding::Pinned && sent > 0 && fit(&bound) < sent {
                    Some(PlacementProblem::PodStranded as fn(_) -> _)
                } else if lost > open {
                    Some(if request.levels().is_empty() {
                        PlacementProblem::NodeFailed as fn(_) -> _
                    } else {
                        PlacementProblem::NodeReplaceable
                    })
                } else {
                    (lost > 0).then_some(PlacementProblem::NodeUnavailable as fn(_) -> _)
                };
                worst = worst.max(placement_problem.map(|placement_problem| placement_problem(info.name.clone())));
                for (overlay, pods) in [(&mut firm, open.saturating_sub(lost)), (&mut bound, sent)] {
                    overlay.add(footprint, &[(index, pods)]);
                }
                counts.extend((lost < assumed.count).then(|| (index, assumed.count - lost)));
            }
            good.push(counts);
        }
        (good, worst)
    }

    /// Keeps the valid assumed pods, and finds nodes for the other pods within the topology that they asked for.
    pub(crate) fn reassign(&mut self, id: WorkloadId, requests: &[PodSetRequest]) -> Option<NodeAssignment> {
        let (sets, good) = (self.assumptions.get(&id).into_iter().flatten(), self.inspect(id).0);
        let good: Vec<_> = sets.map(|set| set.request.pod_set).zip(good).collect();
        let kept = |request: &PodSetRequest| {
            good.iter().find(|(pod_set, _)| *pod_set == request.pod_set).map(|(_, counts)| counts.clone())
        };
        let mut assignment: Vec<_> = requests.iter().map(|request| kept(request).unwrap_or_default()).collect();
        let mut overlay = self.overlay(Occupancy::Now, Some(id));
        let mut has_pods = false;
        for (request, counts) in requests.iter().zip(&assignment) {
            for &(index, assumed) in counts {
                let present = self.infos[index].pods_of((id, request.pod_set), |_| true);
                has_pods |= present > 0;
                overlay.add(&request.profile.footprint, &[(index, assumed.saturating_sub(present))]);
            }
        }
        let repaired = (0..requests.len()).try_for_each(|index| {
            let is_in_group = |other: &usize| {
                *other == index || requests[index].group().is_some_and(|g| requests[*other].group() == Some(g))
            };
            let anchor = (0..requests.len()).filter(is_in_group).find_map(|mate| Some(assignment[mate].first()?.0));
            overlay.complete(&requests[index], &mut assignment[index], anchor)
        });
        // While none of the Workload's pods is on a node, all of them may move.
        let anew = || (!has_pods).then(|| self.overlay(Occupancy::Now, Some(id)).place(requests)).flatten();
        let is_blank = good.iter().all(|(_, counts)| counts.is_empty());
        let found = repaired.filter(|()| !is_blank).map(|()| NodeAssignment(assignment)).or_else(anew);
        self.awaiting_room.extend(found.is_none().then_some(id));
        found
    }
}

fn total(counts: &PodsByNode) -> u32 {
    counts.iter().fold(0, |sum, (_, pods)| sum.saturating_add(*pods))
}

impl Overlay<'_> {
    /// Adds the pods that `counts` lacks: first those of broken slices, then the rest near the anchor.
    fn complete(&mut self, request: &PodSetRequest, counts: &mut PodsByNode, anchor: Option<NodeIndex>) -> Option<()> {
        let (slices, infos) = (request.slices()?, &self.nodes.infos);
        for (layer, &(tier, size)) in slices.iter().enumerate().rev() {
            for (index, _) in counts.clone() {
                let node = infos[index].node.as_deref()?;
                let is_beside = |other: NodeIndex| {
                    infos[other].node.as_ref().is_some_and(|other| other.is_beside(node, &request.levels()[..tier]))
                };
                let present: u64 =
                    counts.iter().filter(|entry| is_beside(entry.0)).map(|entry| u64::from(entry.1)).sum();
                let lacking =
                    (present.next_multiple_of(size) - present).min(request.count.saturating_sub(total(counts)).into());
                if lacking > 0 {
                    counts.extend(self.add_beside(
                        request,
                        slices[layer + 1..].to_vec(),
                        (tier, node),
                        lacking as u32,
                    )?);
                }
            }
        }
        let missing = request.count.saturating_sub(total(counts));
        if missing == 0 {
            return Some(());
        }
        let added = match anchor.and_then(|index| infos[index].node.as_deref()) {
            Some(node) => {
                request.tiers().rev().find_map(|tier| self.add_beside(request, slices.clone(), (tier, node), missing))
            }
            None => {
                let capacity = DomainCapacity::new(self, request, slices);
                let tightest = |tier| Some((tier, *capacity.domains(tier, missing).first()?));
                let added =
                    request.tiers().rev().find_map(tightest).map(|(tier, at)| capacity.fill(self, tier, at, missing));
                added.inspect(|added| self.add(&request.profile.footprint, added))
            }
        };
        counts.extend(added?);
        Some(())
    }
}
