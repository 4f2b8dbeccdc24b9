//! Keeps one copy of equal values. A cluster has a few hundred thousand devices, and nearly all are alike.

use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::FxHashSet;

pub(super) struct Interner<T: ?Sized> {
    known: FxHashSet<Arc<T>>,
    /// How many were in use when the unused were last dropped.
    in_use: usize,
}

impl<T: ?Sized> Default for Interner<T> {
    fn default() -> Self {
        Self { known: FxHashSet::default(), in_use: 0 }
    }
}

impl<T: ?Sized + Eq + Hash> Interner<T> {
    pub(super) fn intern(&mut self, value: impl Into<Arc<T>>) -> Arc<T> {
        let value = value.into();
        if let Some(known) = self.known.get(&value) {
            return known.clone();
        }
        if self.known.len() > 2 * self.in_use {
            self.known.retain(|known| Arc::strong_count(known) > 1);
            self.in_use = self.known.len();
        }
        self.known.insert(value.clone());
        value
    }
}
