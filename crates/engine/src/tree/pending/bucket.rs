//! The pending Workloads of one request class, indexed to skip the Workloads that are too large.
//!
//! Workloads of similar sizes share a bin, which finds the first that is small enough without visiting the others. One
//! bin for all would not do: its smallest CPU request and its smallest memory request would belong to different
//! Workloads, and rule out little.

use std::sync::Arc;

use super::quota_bound::{SizeFilter, lies_within};
use super::{Pending, RequestClass, Sizes, SortKey};
use crate::Amount;
use crate::sorted_map::{SortedMap, Summary};

/// After this many Workloads of a bucket have failed, any Workload at least as large as a failed one is skipped until
/// the queue is woken. Victim searches are greedy, so in rare cases the larger Workload would have succeeded.
const MAX_FAILURES: usize = 64;
/// The limit for Workloads that are checked against nodes, since each of their failures may have visited every node.
const MAX_FAILURES_ON_NODES: usize = 6;

/// A bucket is divided into bins only past this length, so that short queues stay cheap.
const SINGLE_BIN_LENGTH: usize = 32;

#[derive(Clone)]
struct Smallest(Sizes);

impl Summary<Arc<Pending>> for Smallest {
    fn of(pending: &Arc<Pending>) -> Self {
        Self(Sizes::from_slice(&pending.min_sizes))
    }

    fn absorb(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(smallest, other)| *smallest = (*smallest).min(*other));
    }
}

/// The binary orders of magnitude of the first few sizes. None for the bin that takes all sizes.
type Magnitudes = Option<[u8; 3]>;

fn magnitudes(sizes: &[Amount]) -> Magnitudes {
    Some(std::array::from_fn(|index| sizes.get(index).map_or(0, |size| size.leading_zeros() as u8)))
}

/// No bin is empty. `first` and `smallest` repeat what `workloads` knows, so that most bins are skipped without reading
/// any other memory.
#[derive(Clone)]
struct Bin {
    magnitudes: Magnitudes,
    first: SortKey,
    smallest: Smallest,
    workloads: SortedMap<SortKey, Arc<Pending>, Smallest>,
}

/// How far a search has got. No Workload before this point passes.
#[derive(Clone, Copy, Default)]
pub(super) struct Stop<'a> {
    /// None if no Workload passes at all.
    pub(super) key: Option<SortKey>,
    /// The Workload with that key, if it is known to pass.
    pub(super) found: Option<&'a Arc<Pending>>,
}

#[derive(Clone)]
pub(super) struct Bucket {
    pub(super) class: Arc<RequestClass>,
    /// Sorted by their magnitudes.
    bins: Vec<Bin>,
    length: usize,
    /// The sizes of the Workloads that have failed since the queue was woken.
    pub(super) failed: Vec<Sizes>,
}

impl Bucket {
    pub(super) fn new(class: Arc<RequestClass>) -> Self {
        Self { class, bins: Vec::new(), length: 0, failed: Vec::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.length == 0
    }

    pub(super) fn insert(&mut self, pending: Arc<Pending>) {
        self.length += 1;
        let (magnitudes, sizes) =
            (magnitudes(&pending.min_sizes).filter(|_| self.length > SINGLE_BIN_LENGTH), Smallest::of(&pending));
        let index = self.bins.binary_search_by_key(&magnitudes, |bin| bin.magnitudes).unwrap_or_else(|index| {
            let bin = Bin { magnitudes, first: pending.key, smallest: sizes.clone(), workloads: SortedMap::default() };
            self.bins.insert(index, bin);
            index
        });
        let bin = &mut self.bins[index];
        bin.first = bin.first.min(pending.key);
        bin.smallest.absorb(&sizes);
        bin.workloads.insert(pending.key, pending);
    }

    pub(super) fn remove(&mut self, pending: &Pending) {
        for wanted in [None, magnitudes(&pending.min_sizes)] {
            let Ok(index) = self.bins.binary_search_by_key(&wanted, |bin| bin.magnitudes) else { continue };
            let bin = &mut self.bins[index];
            if bin.workloads.remove(&pending.key).is_none() {
                continue;
            }
            self.length -= 1;
            match bin.workloads.first_from(&bin.first).zip(bin.workloads.summary()) {
                Some(((first, _), smallest)) => (bin.first, bin.smallest) = (first, smallest.clone()),
                None => drop(self.bins.remove(index)),
            }
            return;
        }
    }

    /// Sets `stop` to this bucket's first Workload from `from` on that passes, if that comes before `stop`. The filter
    /// gets stricter at lower priorities, so a bin that begins at a lower priority than `from` is not searched. It stops
    /// the search at its first Workload instead.
    pub(super) fn search<'a>(&'a self, from: &SortKey, filter: &SizeFilter, stop: &mut Stop<'a>) {
        let passes = |sizes: &[Amount]| filter.passes(sizes) && !self.is_ruled_out(sizes);
        let tests = (|smallest: &Smallest| passes(&smallest.0), |pending: &Arc<Pending>| passes(&pending.min_sizes));
        for bin in &self.bins {
            if stop.key.is_some_and(|key| key <= bin.first) || !passes(&bin.smallest.0) {
                continue;
            }
            if bin.first.priority > from.priority {
                *stop = Stop { key: Some(bin.first), found: None };
            } else if let Some(found) = bin.workloads.find_between(from, stop.key.as_ref(), &tests) {
                *stop = Stop { key: Some(found.key), found: Some(found) };
            }
        }
    }

    /// Whether so many Workloads have failed that larger Workloads are skipped.
    pub(super) fn has_given_up(&self) -> bool {
        self.failed.len() >= if self.class.node_needs.is_empty() { MAX_FAILURES } else { MAX_FAILURES_ON_NODES }
    }

    fn is_ruled_out(&self, sizes: &[Amount]) -> bool {
        self.has_given_up() && self.failed.iter().rev().any(|failed| lies_within(failed, sizes))
    }
}
