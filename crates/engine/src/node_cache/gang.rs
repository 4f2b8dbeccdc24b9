//! Placing all pod sets of a Workload at once.

use std::cmp::Reverse;
use std::sync::Arc;

use super::by_room::RoomIndex;
use super::domains::{DomainCapacity, Slice};
use super::overlay::{Overlay, PodsByNode};
use super::request::PodSetRequest;
use crate::{Admission, Amount, Node, NodeCache, Placement, is_accelerator};

/// The most domains that are tried for a group whose largest pod set fits them.
const MAX_GROUP_TRIES: usize = 64;

/// For each request, the nodes that its pods go to.
#[derive(Clone, PartialEq)]
pub(crate) struct NodeAssignment(pub(super) Vec<PodsByNode>);

impl Overlay<'_> {
    pub(crate) fn fits(&mut self, requests: &[PodSetRequest]) -> bool {
        let [request @ PodSetRequest { profile, .. }] = requests else { return self.place(requests).is_some() };
        if profile.topology_request.is_some() {
            return self.place(requests).is_some();
        }
        let (incoming, mut left) = (self.incoming(request), request.count);
        let search = |index: &RoomIndex| index.has_room(&profile.footprint, left, |node| self.fit(node, &incoming));
        if let Some(fits) = self.search_index(request, search) {
            return fits;
        }
        self.nodes.feasible(request).infos.iter().any(|&index| {
            left = left.saturating_sub(self.fit(index, &incoming));
            left == 0
        })
    }

    /// Pod sets of different shapes make this bin packing, so it is greedy: the largest pods go first, and a set that
    /// finds no room moves to the front for another try.
    pub(crate) fn place(&mut self, requests: &[PodSetRequest]) -> Option<NodeAssignment> {
        if let [request @ PodSetRequest { count: 1, profile, .. }] = requests {
            let incoming = self.incoming(request);
            let fit = |node| self.fit(node, &incoming);
            let search = |index: &RoomIndex| index.tightest(&profile.footprint, fit, incoming.is_limited_by_size());
            if let Some(node) = self.search_index(request, search) {
                return Some(NodeAssignment(vec![vec![(node?, 1)]]));
            }
        }
        let mut units = Vec::<Vec<usize>>::new();
        for (index, request) in requests.iter().enumerate() {
            match units
                .iter_mut()
                .find(|unit| request.group().is_some() && requests[unit[0]].group() == request.group())
            {
                Some(unit) => unit.push(index),
                None => units.push(vec![index]),
            }
        }
        units.iter_mut().for_each(|unit| unit.sort_by_key(|&index| Reverse(requests[index].count)));
        units.sort_by_key(|unit| Reverse(accelerators(&requests[unit[0]])));
        for _ in 0..units.len().max(1) {
            let mut assignment = vec![PodsByNode::new(); requests.len()];
            let mut done = Vec::new();
            let failed = units.iter().position(|unit| {
                let placed = self.place_unit(requests, unit);
                placed.map(|placed| done.extend(placed)).is_none()
            });
            for (index, counts) in done.into_iter().rev() {
                self.retract(&counts);
                assignment[index] = counts;
            }
            match failed {
                None => return Some(NodeAssignment(assignment)),
                Some(0) => return None,
                Some(failed) => units[..=failed].rotate_right(1),
            }
        }
        None
    }

    /// Adds one pod set, or a topology group of sets within one domain. Returns the additions in their order.
    fn place_unit(&mut self, requests: &[PodSetRequest], unit: &[usize]) -> Option<Vec<(usize, PodsByNode)>> {
        let main = &requests[unit[0]];
        let capacity = DomainCapacity::new(self, main, main.slices().filter(|_| main.has_its_topology())?);
        if let Some(placed) = capacity.balanced(main.count).and_then(|counts| self.place_around(requests, unit, counts))
        {
            return Some(placed);
        }
        let domains = main.tiers().rev().flat_map(|tier| {
            let mut fitting = capacity.domains(tier, main.count);
            // The tightest domains are best, and the roomiest are likeliest to hold the rest of the group too.
            if let Some(untried @ 1..) = fitting.len().checked_sub(MAX_GROUP_TRIES) {
                fitting.drain(MAX_GROUP_TRIES / 2..MAX_GROUP_TRIES / 2 + untried);
            }
            fitting.into_iter().map(move |domain| (tier, domain))
        });
        for (tier, domain) in domains {
            if let [only] = unit {
                let counts = capacity.fill(self, tier, domain, main.count);
                self.add(&main.profile.footprint, &counts);
                return Some(vec![(*only, counts)]);
            }
            let anchor = self.nodes.infos[capacity.feasible.first_node(tier, domain)].node.clone()?;
            let in_order = self.place_beside(requests, unit.iter(), tier, &anchor);
            if let Some(placed) = in_order.or_else(|| self.place_beside(requests, unit.iter().rev(), tier, &anchor)) {
                return Some(placed);
            }
        }
        None
    }

    /// Adds the unit's first pod set with these counts, and the others as near to it as they fit.
    fn place_around(
        &mut self,
        requests: &[PodSetRequest],
        unit: &[usize],
        counts: PodsByNode,
    ) -> Option<Vec<(usize, PodsByNode)>> {
        let (main, anchor) = (&requests[unit[0]], self.nodes.infos[counts.first()?.0].node.clone()?);
        self.add(&main.profile.footprint, &counts);
        let mut tiers = (0..=main.levels().len()).rev();
        let Some(others) = tiers.find_map(|tier| self.place_beside(requests, unit[1..].iter(), tier, &anchor)) else {
            self.retract(&counts);
            return None;
        };
        Some([(unit[0], counts)].into_iter().chain(others).collect())
    }

    fn place_beside<'a>(
        &mut self,
        requests: &[PodSetRequest],
        members: impl Iterator<Item = &'a usize>,
        tier: usize,
        anchor: &Node,
    ) -> Option<Vec<(usize, PodsByNode)>> {
        let mut placed = Vec::<(usize, PodsByNode)>::new();
        for &index in members {
            let request = &requests[index];
            let Some(counts) =
                request.slices().and_then(|slices| self.add_beside(request, slices, (tier, anchor), request.count))
            else {
                placed.iter().rev().for_each(|(_, counts)| self.retract(counts));
                return None;
            };
            placed.push((index, counts));
        }
        Some(placed)
    }

    /// Adds pods within the domain, at that tier, that contains the anchor node.
    pub(super) fn add_beside(
        &mut self,
        request: &PodSetRequest,
        slices: Vec<Slice>,
        (tier, anchor): (usize, &Node),
        pods: u32,
    ) -> Option<PodsByNode> {
        let capacity = (tier <= request.levels().len()).then(|| DomainCapacity::new(self, request, slices))?;
        let domain = capacity.domain_of(self, tier, anchor).filter(|&domain| capacity.holds(tier, domain, pods))?;
        let counts = capacity.fill(self, tier, domain, pods);
        self.add(&request.profile.footprint, &counts);
        Some(counts)
    }
}

fn accelerators(request: &PodSetRequest) -> Amount {
    let each = request.profile.requests.iter().filter(|(name, _)| is_accelerator(name));
    each.fold(0, |sum, (_, amount)| sum.saturating_add(*amount))
}

impl NodeCache {
    /// Writes the assignment into the admission, for the pod sets that get a placement.
    pub(crate) fn write_placements(
        &self,
        requests: &[PodSetRequest],
        assignment: &NodeAssignment,
        admission: &mut Admission,
    ) {
        for (request, counts) in requests.iter().zip(&assignment.0) {
            admission.pod_sets[request.pod_set].placement = self.placement(request, counts).map(Arc::new);
        }
    }

    fn placement(&self, request: &PodSetRequest, counts: &PodsByNode) -> Option<Placement> {
        let levels = request.stated_levels()?;
        let mut nodes: Vec<_> =
            counts.iter().filter_map(|&(index, pods)| Some((self.infos[index].node.as_ref()?, pods))).collect();
        nodes.sort_by_cached_key(|(node, _)| {
            (Vec::from_iter(request.levels().iter().map(|level| node.label(level))), &node.name)
        });
        let domain = |run: &[(&Arc<Node>, u32)]| {
            let values = levels.iter().map(|level| run[0].0.label(level).cloned().unwrap_or_default());
            (values.collect(), run.iter().map(|(_, pods)| pods).sum())
        };
        let domains = nodes.chunk_by(|a, b| a.0.is_beside(b.0, &levels)).map(domain).collect();
        Some(Placement { levels, domains })
    }
}
