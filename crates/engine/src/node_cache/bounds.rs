//! Upper bounds on how many pods of a size fit on a set of feasible nodes.
//!
//! Pending Workloads are evaluated again whenever a pod leaves a node. A Workload that is far from fitting must be
//! refused without visiting every node.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::NodeIndex;
use super::by_room::RoomIndex;
use super::feasible::FeasibleKey;
use super::node_info::pods_within;
use super::request::PodSetRequest;
use crate::symbol::Symbol;
use crate::{NodeCache, NodeHealth};

/// With this many bounds or recorded gains, all bounds are dropped and computed again on demand.
const MAX_KEPT: usize = 4096;

type Size = Box<[(Symbol, i64)]>;

#[derive(Clone, Default)]
pub(super) struct Bounds {
    /// The nodes that have gained room, in that order.
    gains: Vec<NodeIndex>,
    /// Each bound, with how many entries of `gains` it includes.
    known: RefCell<FxHashMap<(FeasibleKey, Size), (u64, usize)>>,
}

impl Bounds {
    pub(super) fn note_gain(&mut self, index: NodeIndex) {
        if self.gains.len() >= MAX_KEPT || !(1..MAX_KEPT).contains(&self.known.get_mut().len()) {
            self.gains.clear();
            self.known.get_mut().clear();
        } else {
            self.gains.push(index);
        }
    }
}

impl NodeCache {
    /// False only if the pods do not fit now, by their size alone.
    pub(crate) fn may_fit(&self, request: &PodSetRequest) -> bool {
        let footprint = &request.profile.footprint;
        let fit = |&index: &NodeIndex| {
            let info = &self.infos[index];
            let node = info.node.as_ref().filter(|_| info.health == NodeHealth::Schedulable);
            node.map_or(0, |node| u64::from(pods_within(&info.free, node, footprint)))
        };
        let (mut known, gains) = (self.bounds.known.borrow_mut(), &self.bounds.gains);
        let (most, covered) =
            known.entry((request.feasible_key(), footprint.requests.clone())).or_insert((u64::MAX, gains.len()));
        let gained =
            gains[std::mem::replace(covered, gains.len())..].iter().filter(|&&index| self.is_feasible(index, request));
        *most = most.saturating_add(gained.map(fit).sum());
        if *most >= request.count.into() {
            let while_short = |sum, fit| Some(sum + fit).filter(|sum| *sum < request.count.into());
            let count_all =
                || self.feasible(request).infos.iter().map(fit).try_fold(0, while_short).unwrap_or(u64::MAX);
            let search = |index: &RoomIndex| index.has_room(footprint, request.count, |node| fit(&node) as u32);
            *most = match self.search_index(request, search) {
                Some(true) => u64::MAX,
                Some(false) => u64::from(request.count) - 1,
                None => count_all(),
            };
        }
        *most >= request.count.into()
    }
}
