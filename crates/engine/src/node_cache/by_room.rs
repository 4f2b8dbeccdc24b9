//! Feasible nodes in the order in which they are filled, so that a few pods find their nodes without visiting them all.
//!
//! An index costs as much to build as many plain searches. So it is built only for pods that are asked about often, and
//! dropped once keeping it up to date has cost more than building it again would.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::NodeIndex;
use super::feasible::FeasibleKey;
use super::node_info::{Fullness, NodeInfo, fullness};
use super::request::PodSetRequest;
use crate::sorted_map::{SortedMap, Summary};
use crate::symbol::Symbol;
use crate::{Footprint, NodeCache, NodeHealth};

/// With fewer nodes than this, visiting every node is as quick as using the index.
const MIN_NODES: usize = 128;
/// For a pod set of more pods than this, visiting every node is as quick as using the index.
const MAX_PODS: u32 = 16;
const SEARCHES_BEFORE_BUILDING: u32 = 24;
const MAX_INDEXES: usize = 16;
/// With this many kinds of pod counted, counting starts again.
const MAX_COUNTED: usize = 1024;

/// The feasible nodes, and the resources that the pods request.
type Kind = (FeasibleKey, SmallVec<[Symbol; 4]>);
/// How full a node is, and its position among the feasible nodes.
type Key = (Fullness, usize);
/// An amount for each requested resource.
type Amounts = SmallVec<[i64; 4]>;

#[derive(Clone, PartialEq)]
struct Room {
    key: Key,
    index: NodeIndex,
    free: Amounts,
}

#[derive(Clone)]
struct Range {
    least: Amounts,
    most: Amounts,
}

impl Summary<Room> for Range {
    fn of(room: &Room) -> Self {
        Self { least: Amounts::from_slice(&room.free), most: Amounts::from_slice(&room.free) }
    }

    fn absorb(&mut self, other: &Self) {
        self.least.iter_mut().zip(&other.least).for_each(|(least, other)| *least = (*least).min(*other));
        self.most.iter_mut().zip(&other.most).for_each(|(most, other)| *most = (*most).max(*other));
    }
}

#[derive(Clone)]
pub(super) struct RoomIndex {
    /// The schedulable nodes that have some of each requested resource free.
    rooms: SortedMap<Key, Room, Range>,
    positions: Arc<FxHashMap<NodeIndex, usize>>,
    /// By position.
    listed: Vec<Option<Fullness>>,
    /// The nodes that have changed since the last search.
    stale: Vec<NodeIndex>,
}

#[derive(Clone, Default)]
pub(super) struct RoomIndexes {
    built: RefCell<FxHashMap<Kind, RoomIndex>>,
    /// How often each kind without an index was searched for.
    searches: RefCell<FxHashMap<Kind, u32>>,
}

impl RoomIndexes {
    pub(super) fn note_change(&mut self, node: NodeIndex) {
        self.built.get_mut().retain(|_, index| {
            if index.stale.last() != Some(&node) && index.positions.contains_key(&node) {
                index.stale.push(node);
            }
            index.stale.len() <= index.listed.len()
        });
    }
}

impl NodeCache {
    /// Runs `search` on the index of the nodes as they are now. None if the request has no index.
    pub(super) fn search_index<T>(&self, request: &PodSetRequest, search: impl FnOnce(&RoomIndex) -> T) -> Option<T> {
        if self.infos.len() < MIN_NODES
            || !(1..=MAX_PODS).contains(&request.count)
            || request.profile.footprint.has_devices()
            || request.has_preferences()
        {
            return None;
        }
        let footprint = &request.profile.footprint;
        let kind = (request.feasible_key(), footprint.requests.iter().map(|(resource, _)| *resource).collect());
        let mut built = self.by_room.built.borrow_mut();
        if !built.contains_key(&kind) {
            if built.len() == MAX_INDEXES || !self.is_frequent(&kind) {
                return None;
            }
            let stale = self.feasible(request).infos.clone();
            let positions = Arc::new(stale.iter().copied().zip(0..).collect());
            built.insert(
                kind.clone(),
                RoomIndex { rooms: SortedMap::default(), positions, listed: vec![None; stale.len()], stale },
            );
        }
        let index = built.get_mut(&kind)?;
        while let Some(node) = index.stale.pop() {
            index.update(node, &self.infos[node], &kind.1);
        }
        Some(search(index))
    }

    fn is_frequent(&self, kind: &Kind) -> bool {
        let mut searches = self.by_room.searches.borrow_mut();
        if searches.len() >= MAX_COUNTED {
            searches.clear();
        }
        let count = searches.entry(kind.clone()).or_default();
        *count = (*count + 1) % SEARCHES_BEFORE_BUILDING;
        *count == 0
    }
}

/// Whether the amounts are enough for this many pods.
fn holds(amounts: &[i64], footprint: &Footprint, pods: u32) -> bool {
    amounts.iter().zip(&footprint.requests).all(|(free, (_, each))| *free >= each.saturating_mul(pods.into()))
}

impl RoomIndex {
    fn update(&mut self, index: NodeIndex, info: &NodeInfo, resources: &[Symbol]) {
        let (Some(&position), Some(node)) = (self.positions.get(&index), &info.node) else { return };
        let free = resources.iter().map(|&resource| node.position(resource).map_or(0, |at| info.free[at]));
        let room = Room { key: (fullness(node, &info.free), position), index, free: free.collect() };
        let has_room = info.health == NodeHealth::Schedulable && room.free.iter().all(|free| *free > 0);
        if let Some(old) = std::mem::replace(&mut self.listed[position], has_room.then_some(room.key.0)) {
            self.rooms.remove(&(old, position));
        }
        if has_room {
            self.rooms.insert(room.key, room);
        }
    }

    /// The nodes that are large enough for such a pod, the fullest first.
    fn large_enough<'a>(&'a self, footprint: &'a Footprint) -> impl Iterator<Item = &'a Room> {
        let mut from = ((i64::MIN, false), 0);
        std::iter::from_fn(move || {
            let tests =
                (|range: &Range| holds(&range.most, footprint, 1), |room: &Room| holds(&room.free, footprint, 1));
            self.rooms.find_between(&from, None, &tests).inspect(|room| from = (room.key.0, room.key.1 + 1))
        })
    }

    /// Whether the pods fit. `fit` says how many fit on a node, and never more than fit by size.
    pub(super) fn has_room(&self, footprint: &Footprint, mut pods: u32, fit: impl Fn(NodeIndex) -> u32) -> bool {
        self.large_enough(footprint).any(|room| {
            pods = pods.saturating_sub(fit(room.index));
            pods == 0
        })
    }

    /// The best node for one pod: among the fullest nodes that can take it, the first with room for the fewest such
    /// pods. With `is_by_size`, `fit` gives either 0 or the number of pods that fit by size.
    pub(super) fn tightest(
        &self,
        footprint: &Footprint,
        fit: impl Fn(NodeIndex) -> u32,
        is_by_size: bool,
    ) -> Option<NodeIndex> {
        let mut best = self.large_enough(footprint).find(|room| fit(room.index) > 0)?;
        while let pods @ 2.. = fit(best.index) {
            let may_be_tighter = |least: &[i64], most: &[i64]| {
                holds(most, footprint, 1) && !(is_by_size && holds(least, footprint, pods))
            };
            let tests = (
                |range: &Range| may_be_tighter(&range.least, &range.most),
                |room: &Room| may_be_tighter(&room.free, &room.free) && (1..pods).contains(&fit(room.index)),
            );
            let (group, position) = best.key;
            let Some(tighter) = self.rooms.find_between(&(group, position + 1), Some(&(group, usize::MAX)), &tests)
            else {
                break;
            };
            best = tighter;
        }
        Some(best.index)
    }
}
