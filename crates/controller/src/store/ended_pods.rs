//! The nodes on which the finished pods of each Workload have run, for as long as those pods exist.

use berth_engine::Name;
use rustc_hash::FxHashMap;

use super::index::Index;
use crate::ids::{NamespacedName, PodId};

#[derive(Default)]
pub(crate) struct EndedPods {
    /// The Workload name that each pod carries, and its node.
    records: FxHashMap<PodId, (NamespacedName, Name)>,
    by_workload: Index<NamespacedName, PodId>,
}

impl EndedPods {
    /// One node for each pod.
    pub(crate) fn nodes_of(&self, workload: &NamespacedName) -> impl Iterator<Item = &Name> + use<'_> {
        self.by_workload.get(workload).iter().filter_map(|id| self.records.get(id)).map(|(_, node)| node)
    }

    /// None stands for a pod that has not finished, or is deleted.
    pub(super) fn set(&mut self, id: PodId, record: Option<(NamespacedName, Name)>) {
        let old = self.records.remove(&id).map(|(workload, _)| workload);
        self.by_workload.update(id, old, record.as_ref().map(|(workload, _)| workload.clone()));
        self.records.extend(record.map(|record| (id, record)));
    }
}
