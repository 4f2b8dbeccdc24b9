//! A sorted queue of pending Workloads, which remembers how far it has been tried.

use std::cmp::Reverse;
use std::sync::Arc;

use super::bucket::{Bucket, Stop};
use super::quota_bound::QuotaBound;
use super::supply::{Supply, TooLittle};
use super::{Pending, RequestClass, SortKey};
use crate::Time;
use crate::sorted_map::SortedMap;
use crate::tree::quota::ledger::Ledger;

#[derive(Clone, Default)]
pub(crate) struct PendingQueue {
    all: SortedMap<SortKey, Arc<Pending>>,
    /// The first of `all`.
    first: Option<Arc<Pending>>,
    /// If the shortest goes first, the same Workloads sorted by age.
    by_age: SortedMap<SortKey, Arc<Pending>>,
    buckets: Vec<Bucket>,
    /// Every Workload before this key has failed since the queue was woken. None if all have.
    untried: Option<SortKey>,
    /// The exceptions: Workloads that were inserted before `untried`, and have not been tried.
    inserted_ahead: SortedMap<SortKey, Arc<Pending>>,
    /// Unlike `untried`, this outlasts waking the queue.
    too_little: Option<TooLittle>,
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
        self.too_little = None;
        if self.untried.is_none_or(|from| pending.key < from) {
            self.inserted_ahead.insert(pending.key, pending.clone());
        }
        self.all.insert(pending.key, pending.clone());
        if self.first.as_ref().is_none_or(|first| pending.key < first.key) {
            self.first = Some(pending.clone());
        }
        if pending.key != pending.key.by_age() {
            self.by_age.insert(pending.key.by_age(), pending.clone());
        }
        let bucket = self.buckets.iter().position(|bucket| bucket.class == pending.class).unwrap_or_else(|| {
            self.buckets.push(Bucket::new(pending.class.clone()));
            self.buckets.len() - 1
        });
        self.buckets[bucket].insert(pending);
    }

    pub(crate) fn remove(&mut self, key: &SortKey) {
        let Some(pending) = self.all.remove(key) else { return };
        if self.first.take_if(|first| first.key == *key).is_some() {
            self.first = self.first_from(key).cloned();
        }
        self.inserted_ahead.remove(key);
        self.by_age.remove(&key.by_age());
        self.buckets
            .iter_mut()
            .filter(|bucket| bucket.class == pending.class)
            .for_each(|bucket| bucket.remove(&pending));
        self.buckets.retain(|bucket| !bucket.is_empty());
    }

    pub(crate) fn get(&self, key: &SortKey) -> Option<&Arc<Pending>> {
        self.all.get(key)
    }

    pub(crate) fn first(&self) -> Option<&Arc<Pending>> {
        self.first.as_ref()
    }

    pub(crate) fn first_from(&self, from: &SortKey) -> Option<&Arc<Pending>> {
        let first = self.first.as_ref().filter(|first| *from <= first.key);
        first.or_else(|| self.all.first_from(from).map(|(_, pending)| pending))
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
        (!self.by_age.is_empty()).then(|| self.levels().filter_map(oldest).min()).flatten()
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

    pub(crate) fn has_only_single_needs(&self) -> bool {
        self.buckets.iter().all(|bucket| bucket.class.needs.len() < 2)
    }

    /// Like [`Self::skip_to`], but it does not search again while the supply is known to be too little.
    pub(crate) fn next_within<'a>(
        &mut self,
        (ledger, supply): (&Ledger, Option<Supply>),
        bound_from: impl FnMut(SortKey) -> QuotaBound<'a>,
        varies_within_priority: bool,
    ) -> Option<Arc<Pending>> {
        let Some(supply) = supply else { return self.skip_to(ledger, bound_from, varies_within_priority) };
        let from = self.untried?.max(self.first.as_ref()?.key);
        if self.too_little.as_ref().is_some_and(|known| known.covers(&from, &supply)) {
            self.untried = None;
            return None;
        }
        let found = self.skip_to(ledger, bound_from, varies_within_priority);
        let covers_less = self.too_little.as_ref().is_some_and(|known| known.is_current(&supply) && known.from < from);
        if found.is_none() && !covers_less && !self.buckets.iter().any(Bucket::has_given_up) {
            self.too_little = Some(TooLittle { from, supply });
        }
        found
    }

    /// Skips the Workloads that exceed their bound, and returns the first that does not. Leaves out `inserted_ahead`.
    ///
    /// `bound_from` gives a bound for the Workloads from a key on. It is asked again for each lower priority and, if it
    /// `varies_within_priority`, for the Workload that was found.
    pub(crate) fn skip_to<'a>(
        &mut self,
        ledger: &Ledger,
        mut bound_from: impl FnMut(SortKey) -> QuotaBound<'a>,
        varies_within_priority: bool,
    ) -> Option<Arc<Pending>> {
        let mut from = self.untried?.max(self.first.as_ref()?.key);
        loop {
            let (bound, mut stop) = (bound_from(from), Stop::default());
            for bucket in self.buckets.iter().filter(|bucket| bucket.class.uncovered.is_none()) {
                bucket.search(&from, &bound.size_filter(ledger, &bucket.class), &mut stop);
            }
            self.untried = stop.key;
            let key = stop.key?;
            let has_same_bound = key == from || (key.priority == from.priority && !varies_within_priority);
            if has_same_bound && stop.found.is_some() {
                return stop.found.cloned();
            }
            from = key;
        }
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
