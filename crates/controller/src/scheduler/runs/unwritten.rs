//! The runs that are over and on no page of the history yet.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use berth_engine::{Name, Time};
use berth_model::history::Run;
use rustc_hash::FxHashMap;

use crate::ids::WorkloadId;

/// Beyond this, the run that ended first is dropped. The pages hold about as many.
const MAX_RUNS: usize = 100_000;

#[derive(Default)]
pub(crate) struct Unwritten {
    /// By id, each with its Workload.
    runs: BTreeMap<Name, (Run, Option<WorkloadId>)>,
    by_end: BTreeSet<(Time, Name)>,
    /// How many of the runs each Workload has.
    counts: FxHashMap<WorkloadId, usize>,
}

impl Unwritten {
    pub(crate) fn len(&self) -> usize {
        self.runs.len()
    }

    /// In the order in which they ended.
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &Run> {
        self.by_end.iter().filter_map(|(_, id)| self.runs.get(id)).map(|(run, _)| run)
    }

    pub(crate) fn has_any_of(&self, id: WorkloadId) -> bool {
        self.counts.contains_key(&id)
    }

    pub(super) fn contains(&self, id: &str) -> bool {
        self.runs.contains_key(id)
    }

    /// Any run of the Workload that has this UID.
    pub(super) fn of_workload(&self, uid: &str) -> Option<&Run> {
        let (_, (run, _)) = self.runs.range::<str, _>((Bound::Included(uid), Bound::Unbounded)).next()?;
        Some(run).filter(|run| run.workload_uid() == uid)
    }

    /// Returns a Workload that has no run here any more, if its last had to make room.
    pub(super) fn insert(&mut self, run: Run, workload: Option<WorkloadId>) -> Option<WorkloadId> {
        self.remove(&run.id);
        workload.into_iter().for_each(|id| *self.counts.entry(id).or_default() += 1);
        self.by_end.insert((run.end(), run.id.clone()));
        self.runs.insert(run.id.clone(), (run, workload));
        let (_, oldest) = self.by_end.first().filter(|_| self.len() > MAX_RUNS)?.clone();
        self.remove(&oldest)
    }

    /// Returns the run's Workload, if that has no other run here.
    pub(super) fn remove(&mut self, id: &str) -> Option<WorkloadId> {
        let (run, workload) = self.runs.remove(id)?;
        self.by_end.remove(&(run.end(), run.id));
        let count = self.counts.get_mut(&workload?)?;
        *count -= 1;
        (*count == 0).then(|| self.counts.remove_entry(&workload?))?.map(|(id, _)| id)
    }
}
