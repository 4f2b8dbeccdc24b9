//! At most one deadline for each key.

use std::collections::BTreeSet;
use std::hash::Hash;

use jiff::Timestamp;
use rustc_hash::FxHashMap;

pub(crate) struct Timers<K> {
    in_order: BTreeSet<(Timestamp, K)>,
    deadlines: FxHashMap<K, Timestamp>,
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self { in_order: BTreeSet::new(), deadlines: FxHashMap::default() }
    }
}

impl<K: Clone + Hash + Ord> Timers<K> {
    /// Replaces the key's deadline. None cancels it.
    pub(crate) fn set(&mut self, key: K, deadline: Option<Timestamp>) {
        if let Some(old) = self.deadlines.remove(&key) {
            self.in_order.remove(&(old, key.clone()));
        }
        if let Some(deadline) = deadline {
            self.in_order.insert((deadline, key.clone()));
            self.deadlines.insert(key, deadline);
        }
    }

    pub(crate) fn next(&self) -> Option<Timestamp> {
        self.in_order.first().map(|(deadline, _)| *deadline)
    }

    pub(crate) fn pop_due(&mut self, now: Timestamp) -> Option<K> {
        self.next().filter(|deadline| *deadline <= now)?;
        let (_, key) = self.in_order.pop_first()?;
        self.deadlines.remove(&key);
        Some(key)
    }
}

/// The first whole second that is not before the engine's time. The engine is given whole seconds, so an earlier
/// wake-up would not reach its deadline.
pub(crate) fn next_second(time: berth_engine::Time) -> Timestamp {
    Timestamp::from_second(time.saturating_add(999).div_euclid(1000)).unwrap_or(Timestamp::MAX)
}
