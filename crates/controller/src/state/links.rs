//! Which jobs must be looked at again when an object of some name changes.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::Id;
use super::directory::Key;

/// Kinds are not told apart: a job that is looked at in vain costs little.
#[derive(Default)]
pub(super) struct Links {
    by_name: FxHashMap<Key, BTreeSet<Id>>,
    by_job: FxHashMap<Id, Vec<Key>>,
}

impl Links {
    pub(super) fn set(&mut self, job: Id, names: Vec<Key>) {
        for name in self.by_job.remove(&job).unwrap_or_default() {
            if self.by_name.get_mut(&name).is_some_and(|jobs| jobs.remove(&job) && jobs.is_empty()) {
                self.by_name.remove(&name);
            }
        }
        names.iter().for_each(|name| _ = self.by_name.entry(name.clone()).or_default().insert(job));
        self.by_job.extend((!names.is_empty()).then_some((job, names)));
    }

    pub(super) fn to(&self, name: &Key) -> impl Iterator<Item = Id> {
        self.by_name.get(name).into_iter().flatten().copied()
    }
}
