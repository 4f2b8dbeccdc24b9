//! The pods that are queued as pods, gathered by the name of their Workload. A single pod is a group of one.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::change::{Change, Changes};
use crate::ids::{Key, NamespacedName, PodGroupId, PodId};

pub(crate) struct PodGroup {
    pub(crate) id: PodGroupId,
    /// The name of its Workload, which need not exist yet.
    pub(crate) workload: NamespacedName,
    /// Never empty.
    pub(crate) members: BTreeSet<PodId>,
}

#[derive(Default)]
pub(crate) struct PodGroups {
    records: FxHashMap<PodGroupId, PodGroup>,
    by_workload: FxHashMap<NamespacedName, PodGroupId>,
    by_member: FxHashMap<PodId, PodGroupId>,
    last_id: u64,
}

impl PodGroups {
    pub(crate) fn get(&self, id: PodGroupId) -> Option<&PodGroup> {
        self.records.get(&id)
    }

    pub(crate) fn named(&self, workload: &NamespacedName) -> Option<&PodGroup> {
        self.get(*self.by_workload.get(workload)?)
    }

    /// None for a pod of a set until Berth has labelled it with its group.
    pub(crate) fn of(&self, pod: PodId) -> Option<&PodGroup> {
        self.get(*self.by_member.get(&pod)?)
    }

    /// In no order.
    pub(crate) fn ids(&self) -> impl Iterator<Item = PodGroupId> {
        self.records.keys().copied()
    }

    /// Puts the pod in the group with that Workload name or, given None, in no group.
    pub(super) fn set_group(&mut self, pod: PodId, workload: Option<NamespacedName>, changes: &mut Changes) {
        let new = workload.map(|workload| self.find_or_create(workload));
        let old = self.by_member.remove(&pod).filter(|old| Some(*old) != new);
        if let Some(id) = new {
            self.by_member.insert(pod, id);
            self.records.entry(id).and_modify(|group| _ = group.members.insert(pod));
            changes.push_back(Change::PodGroupMembers(id));
        }
        let Some(left) = old.and_then(|id| self.records.get_mut(&id)) else { return };
        left.members.remove(&pod);
        if !left.members.is_empty() {
            return changes.push_back(Change::PodGroupMembers(left.id));
        }
        let (id, workload) = (left.id, left.workload.clone());
        self.records.remove(&id);
        self.by_workload.remove(&workload);
        changes.extend([Change::Removed(Key::PodGroup(id)), Change::PodGroupDeleted { id, workload }]);
    }

    fn find_or_create(&mut self, workload: NamespacedName) -> PodGroupId {
        *self.by_workload.entry(workload).or_insert_with_key(|workload| {
            self.last_id += 1;
            let id = PodGroupId(self.last_id);
            self.records.insert(id, PodGroup { id, workload: workload.clone(), members: BTreeSet::new() });
            id
        })
    }
}
