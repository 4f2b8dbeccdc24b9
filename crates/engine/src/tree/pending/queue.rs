//! A sorted queue of pending Workloads, indexed to skip the Workloads that are too large.
//!
//! Workloads of one request class share a bucket. Within a bucket, Workloads of similar sizes share a bin, which finds
//! the first that is small enough without visiting the others. One bin for all would not do: its smallest CPU request
//! and its smallest memory request would belong to different Workloads, and rule out little.

use std::cmp::Reverse;
use std::sync::Arc;

use super::quota_bound::{QuotaBound, lies_within};
use super::{Pending, RequestClass, Sizes, SortKey};
use crate::sorted_map::{SortedMap, Summary};
use crate::tree::quota::layout::{Layout, Member};
use crate::{Amount, Time};

/// After this many Workloads of a bucket have failed, any Workload at least as large as a failed one is skipped until
/// the queue is woken. Victim searches are greedy, so in rare cases the larger Workload would have succeeded.
const MAX_FAILURES: usize = 6;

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

type Bin = SortedMap<SortKey, Arc<Pending>, Smallest>;

#[derive(Clone)]
struct Bucket {
    class: Arc<RequestClass>,
    bins: Vec<(Magnitudes, Bin)>,
    length: usize,
    /// The sizes of the Workloads that have failed since the queue was woken.
    failed: Vec<Sizes>,
}

impl Bucket {
    fn insert(&mut self, pending: Arc<Pending>) {
        self.length += 1;
        let wanted = magnitudes(&pending.min_sizes).filter(|_| self.length > SINGLE_BIN_LENGTH);
        let bin = self.bins.binary_search_by_key(&wanted, |bin| bin.0).unwrap_or_else(|index| {
            self.bins.insert(index, (wanted, SortedMap::default()));
            index
        });
        self.bins[bin].1.insert(pending.key, pending);
    }

    fn remove(&mut self, pending: &Pending) {
        for wanted in [None, magnitudes(&pending.min_sizes)] {
            if let Ok(bin) = self.bins.binary_search_by_key(&wanted, |bin| bin.0)
                && self.bins[bin].1.remove(&pending.key).is_some()
            {
                self.length -= 1;
                if self.bins[bin].1.is_empty() {
                    self.bins.remove(bin);
                }
                return;
            }
        }
    }

    fn is_ruled_out(&self, sizes: &[Amount]) -> bool {
        self.failed.len() >= MAX_FAILURES && self.failed.iter().rev().any(|failed| lies_within(failed, sizes))
    }
}

#[derive(Clone, Default)]
pub(crate) struct PendingQueue {
    all: SortedMap<SortKey, Arc<Pending>>,
    /// If the shortest goes first, the same Workloads sorted by age.
    by_age: SortedMap<SortKey, Arc<Pending>>,
    buckets: Vec<Bucket>,
    /// Every Workload before this key has failed since the queue was woken. None if all have.
    untried: Option<SortKey>,
    /// The exceptions: Workloads that were inserted before `untried`, and have not been tried.
    inserted_ahead: SortedMap<SortKey, Arc<Pending>>,
}

impl PendingQueue {
    pub(crate) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(crate) fn shared_class(&self, class: RequestClass) -> Arc<RequestClass> {
        self.buckets
            .iter()
            .find(|bucket| *bucket.class == class)
            .map_or_else(|| Arc::new(class), |bucket| bucket.class.clone())
    }

    pub(crate) fn insert(&mut self, pending: Arc<Pending>) {
        if self.is_empty() {
            self.wake();
        }
        if self.untried.is_none_or(|from| pending.key < from) {
            self.inserted_ahead.insert(pending.key, pending.clone());
        }
        self.all.insert(pending.key, pending.clone());
        if pending.key != pending.key.by_age() {
            self.by_age.insert(pending.key.by_age(), pending.clone());
        }
        let bucket = self.buckets.iter().position(|bucket| bucket.class == pending.class).unwrap_or_else(|| {
            self.buckets.push(Bucket { class: pending.class.clone(), bins: Vec::new(), length: 0, failed: Vec::new() });
            self.buckets.len() - 1
        });
        self.buckets[bucket].insert(pending);
    }

    pub(crate) fn remove(&mut self, key: &SortKey) {
        let Some(pending) = self.all.remove(key) else { return };
        self.inserted_ahead.remove(key);
        self.by_age.remove(&key.by_age());
        self.buckets
            .iter_mut()
            .filter(|bucket| bucket.class == pending.class)
            .for_each(|bucket| bucket.remove(&pending));
        self.buckets.retain(|bucket| bucket.length > 0);
    }

    pub(crate) fn get(&self, key: &SortKey) -> Option<&Arc<Pending>> {
        self.all.get(key)
    }

    pub(crate) fn first(&self) -> Option<&Arc<Pending>> {
        self.first_from(&SortKey::FRONT)
    }

    pub(crate) fn first_from(&self, from: &SortKey) -> Option<&Arc<Pending>> {
        self.all.first_from(from).map(|(_, pending)| pending)
    }

    /// The lowest possible key of each priority that is present.
    fn levels(&self) -> impl Iterator<Item = SortKey> {
        let level = |from: SortKey| Some(SortKey { priority: self.first_from(&from)?.key.priority, ..SortKey::FRONT });
        std::iter::successors(level(SortKey::FRONT), move |above| {
            level(SortKey { priority: Reverse(above.priority.0.checked_sub(1)?), ..SortKey::FRONT })
        })
    }

    /// All Workloads, sorted by [`SortKey::in_reservation_order`].
    pub(crate) fn in_reservation_order(&self, cutoff: Time) -> impl Iterator<Item = &Arc<Pending>> {
        self.levels().flat_map(move |level| {
            let is_level = move |pending: &&Arc<Pending>| pending.key.priority == level.priority;
            let has_moved_up = move |pending: &&Arc<Pending>| pending.key.in_reservation_order(cutoff) != pending.key;
            let overdue = self.by_age.iter_from(&level).take_while(is_level).take_while(has_moved_up);
            overdue.chain(self.all.iter_from(&level).take_while(is_level).filter(move |other| !has_moved_up(other)))
        })
    }

    /// If the shortest goes first: when the oldest Workload that is not overdue yet was queued.
    pub(crate) fn next_to_be_overdue(&self, cutoff: Time) -> Option<Time> {
        let oldest = |level: SortKey| {
            let (key, _) = self.by_age.first_from(&SortKey { queued_at: cutoff.saturating_add(1), ..level })?;
            (key.priority == level.priority).then_some(key.queued_at)
        };
        self.levels().filter_map(oldest).min()
    }

    /// Makes every Workload a candidate again.
    pub(crate) fn wake(&mut self) {
        self.untried = Some(SortKey::FRONT);
        self.inserted_ahead = SortedMap::default();
        self.buckets.iter_mut().for_each(|bucket| bucket.failed.clear());
    }

    /// Whether every Workload has been tried and has failed.
    pub(crate) fn is_exhausted(&self) -> bool {
        self.untried.is_none() && self.inserted_ahead.is_empty()
    }

    pub(crate) fn next_inserted(&self) -> Option<&Arc<Pending>> {
        self.inserted_ahead.first_from(&SortKey::FRONT).map(|(_, pending)| pending)
    }

    /// Leaves out `inserted_ahead`.
    pub(crate) fn first_untried(&self) -> Option<&Arc<Pending>> {
        self.first_from(self.untried.as_ref()?)
    }

    /// Skips the Workloads that exceed the bound, and returns the first that does not. Leaves out `inserted_ahead`.
    pub(crate) fn skip_to(&mut self, bound: &QuotaBound, layout: &Layout, queue: Member) -> Option<Arc<Pending>> {
        let (from, mut found) = (self.untried?, None::<&Arc<Pending>>);
        for bucket in self.buckets.iter().filter(|bucket| bucket.class.uncovered.is_none()) {
            let size_filter = bound.size_filter(layout, queue, &bucket.class);
            let passes = |min_sizes: &Smallest| size_filter.passes(&min_sizes.0) && !bucket.is_ruled_out(&min_sizes.0);
            for (_, bin) in &bucket.bins {
                found = bin.find_between(&from, found.map(|pending| &pending.key), &passes).or(found);
            }
        }
        self.untried = found.map(|pending| pending.key);
        found.cloned()
    }

    /// Records that the first candidate has failed. Larger Workloads would fail too, unless it `is_exception`.
    pub(crate) fn pass_over(&mut self, pending: &Pending, is_exception: bool) {
        if self.inserted_ahead.remove(&pending.key).is_none() {
            self.untried = Some(pending.key.next());
            if let Some(bucket) = self.buckets.iter_mut().find(|bucket| !is_exception && bucket.class == pending.class)
            {
                bucket.failed.push(pending.min_sizes.clone());
            }
        }
    }
}
