//! A map from each key to a sorted set of ids.

use std::borrow::Borrow;
use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Most sets have one member, so they are vectors, which are far smaller than trees. A removal shifts the rest of its
/// set, which for the pods of the largest job costs less than decoding one pod. No set is empty.
pub(crate) struct Index<K, Id>(FxHashMap<K, Vec<Id>>);

impl<K, Id> Default for Index<K, Id> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Hash + Eq, Id: Copy + Ord> Index<K, Id> {
    pub(crate) fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> &[Id]
    where
        K: Borrow<Q>,
    {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }

    pub(super) fn insert(&mut self, key: K, id: Id) {
        let ids = self.0.entry(key).or_default();
        if let Err(position) = ids.binary_search(&id) {
            ids.insert(position, id);
        }
    }

    pub(super) fn remove(&mut self, key: &K, id: Id) {
        let Some(ids) = self.0.get_mut(key) else { return };
        if let Ok(position) = ids.binary_search(&id) {
            ids.remove(position);
        }
        if ids.is_empty() {
            self.0.remove(key);
        }
    }

    /// Moves the id from one key to another. None stands for no key.
    pub(super) fn update(&mut self, id: Id, old: Option<K>, new: Option<K>) {
        if old == new {
            return;
        }
        if let Some(old) = old {
            self.remove(&old, id);
        }
        if let Some(new) = new {
            self.insert(new, id);
        }
    }
}
