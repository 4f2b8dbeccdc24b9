//! The result of matching requests against devices: what each request is charged, and what each node offers it.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_engine::{Amount, Name, NodeDevices, QueryId};
use rustc_hash::FxHashMap;

use super::Filter;

/// A request's filter, with the selectors of its class.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Query {
    pub(crate) filter: Arc<Filter>,
    /// None if there is no such DeviceClass.
    pub(crate) class_selectors: Option<Arc<[Name]>>,
}

/// The distinct requests of all templates and claims, and one for each whole class.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Queries(pub(crate) FxHashMap<QueryId, Query>);

/// What one device costs under one mapping.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Charge {
    pub(crate) resource: Name,
    /// How many of the matching devices have a cost, up to [`Matches::MAX_COUNTED`].
    pub(crate) devices: usize,
    pub(crate) least: Amount,
    pub(crate) most: Amount,
    /// The most that all matching devices of one node cost together.
    pub(crate) of_node: Amount,
}

/// The devices of the whole cluster that a query matches.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Matches {
    /// Up to [`Self::MAX_COUNTED`], so that in a large cluster a new node changes nothing.
    pub(crate) count: usize,
    /// If there are at most [`Self::MAX_LISTED`], a number for each. None for one that several requests can share.
    pub(crate) listed: Vec<Option<u64>>,
    /// Whether each of them belongs to one node.
    pub(crate) are_local: bool,
    /// What users call them.
    pub(crate) label: Name,
    /// One for each mapping of the class.
    pub(crate) charges: Vec<Charge>,
}

impl Matches {
    pub(crate) const MAX_COUNTED: usize = 1024;
    /// Twice what one claim can get.
    pub(crate) const MAX_LISTED: usize = 64;

    /// Whether there are enough for a request of this count, which is None for `allocationMode: All`.
    pub(crate) fn has(&self, count: Option<i64>) -> bool {
        self.count as i64 >= count.unwrap_or(1).min(Self::MAX_COUNTED as i64)
    }
}

#[derive(Debug, Default)]
pub struct DeviceIndex {
    /// An error says what is wrong with a selector.
    pub(crate) matches: FxHashMap<QueryId, Result<Matches, String>>,
    pub nodes: BTreeMap<Name, Arc<NodeDevices>>,
    /// By node and mapped resource, what all the node's devices are worth.
    pub(super) capacity: BTreeMap<Name, BTreeMap<Name, Amount>>,
}

impl DeviceIndex {
    pub fn answers(&self, query: &QueryId) -> bool {
        self.matches.contains_key(query)
    }

    /// How much the node has of a resource that a DeviceClass is mapped to.
    pub fn capacity(&self, node: &str, resource: &str) -> Amount {
        self.capacity.get(node).and_then(|amounts| amounts.get(resource)).copied().unwrap_or(0)
    }
}
