//! Tracks whether a preemptor would fit on the nodes while victims are tried one by one. Only a victim's nodes are
//! recounted.

use rustc_hash::FxHashMap;

use super::NodeIndex;
use super::node_info::Occupancy;
use super::overlay::Overlay;
use super::request::PodSetRequest;
use crate::{NodeCache, WorkloadId};

pub(crate) struct FitTracker<'a> {
    overlay: Overlay<'a>,
    requests: &'a [PodSetRequest],
    /// For each request, how many pods each feasible node can take, and the sum. Empty until it is needed.
    room: Vec<(FxHashMap<NodeIndex, u32>, u64)>,
}

impl<'a> FitTracker<'a> {
    pub(crate) fn new(
        nodes: &'a NodeCache,
        requester: WorkloadId,
        requests: &'a [PodSetRequest],
        ended: &[WorkloadId],
    ) -> Self {
        Self {
            overlay: nodes.overlay(Occupancy::AfterTermination, Some(requester)).without(ended.iter().copied()),
            requests,
            room: Vec::new(),
        }
    }

    fn count_all(&mut self) {
        let count = |request: &PodSetRequest| {
            let (feasible, incoming) = (self.overlay.nodes.feasible(request), self.overlay.incoming(request));
            let each: FxHashMap<_, _> =
                feasible.infos.iter().map(|&index| (index, self.overlay.fit(index, &incoming))).collect();
            let sum = each.values().copied().map(u64::from).sum();
            (each, sum)
        };
        self.room = self.requests.iter().map(count).collect();
    }

    pub(crate) fn set_gone(&mut self, id: WorkloadId, is_gone: bool) {
        let nodes = self.overlay.nodes;
        self.overlay.set_gone(id, is_gone);
        if nodes.nodes_of(id).any(|index| nodes.with_wide_anti_affinity.contains(&index)) {
            self.room.clear();
        }
        for (request, (each, sum)) in self.requests.iter().zip(&mut self.room) {
            let incoming = self.overlay.incoming(request);
            for index in nodes.nodes_of(id) {
                if let Some(known) = each.get_mut(&index) {
                    let fit = self.overlay.fit(index, &incoming);
                    *sum = *sum + u64::from(fit) - u64::from(std::mem::replace(known, fit));
                }
            }
        }
    }

    pub(crate) fn fits(&mut self) -> bool {
        if self.room.is_empty() {
            self.count_all();
        }
        let is_sum_enough = matches!(self.requests, [only] if only.profile.topology_request.is_none());
        self.requests.iter().zip(&self.room).all(|(request, (_, sum))| *sum >= request.count.into())
            && (is_sum_enough || self.overlay.fits(self.requests))
    }
}
