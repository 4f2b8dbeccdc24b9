//! Which objects exist, and the number that each was given when it was first seen.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::ids::NamespacedName;
use crate::object::Meta;
use crate::watched_kind::WatchedKind;

struct Entry {
    number: u64,
    uid: Arc<str>,
    version: Arc<str>,
    /// False from the start of a list until the list shows the object.
    is_confirmed: bool,
}

#[derive(Default)]
pub(super) struct ObjectIds {
    entries: FxHashMap<WatchedKind, FxHashMap<NamespacedName, Entry>>,
    last_number: u64,
}

pub(super) struct NewVersion {
    pub(super) number: u64,
    /// The number of an earlier object of the same name, whose deletion the watch missed.
    pub(super) replaced: Option<u64>,
}

impl ObjectIds {
    pub(super) fn begin_list(&mut self, kind: WatchedKind) {
        self.entries.entry(kind).or_default().values_mut().for_each(|entry| entry.is_confirmed = false);
    }

    /// Removes the objects that the list did not show, and returns them, oldest first.
    pub(super) fn end_list(&mut self, kind: WatchedKind) -> Vec<(u64, NamespacedName)> {
        let missing = self.entries.entry(kind).or_default().extract_if(|_, entry| !entry.is_confirmed);
        let mut missing = Vec::from_iter(missing.map(|(name, entry)| (entry.number, name)));
        missing.sort();
        missing
    }

    /// None if this version is known already.
    pub(super) fn update(&mut self, kind: WatchedKind, meta: &Meta) -> Option<NewVersion> {
        let (entries, version) = (self.entries.entry(kind).or_default(), meta.resource_version.clone());
        if let Some(entry) = entries.get_mut(&meta.key()).filter(|entry| entry.uid == meta.uid) {
            entry.is_confirmed = true;
            let is_new = entry.version != version;
            entry.version = version;
            return is_new.then_some(NewVersion { number: entry.number, replaced: None });
        }
        self.last_number += 1;
        let number = self.last_number;
        let replaced = entries.insert(meta.key(), Entry { number, uid: meta.uid.clone(), version, is_confirmed: true });
        Some(NewVersion { number, replaced: replaced.map(|old| old.number) })
    }

    /// None if the object is not known, or its name has passed to another.
    pub(super) fn remove(&mut self, kind: WatchedKind, meta: &Meta) -> Option<u64> {
        let (entries, name) = (self.entries.get_mut(&kind)?, meta.key());
        entries.get(&name).filter(|entry| entry.uid == meta.uid)?;
        entries.remove(&name).map(|entry| entry.number)
    }

    pub(super) fn find(&self, kind: WatchedKind, name: &NamespacedName) -> Option<u64> {
        self.entries.get(&kind)?.get(name).map(|entry| entry.number)
    }
}
