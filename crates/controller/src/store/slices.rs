//! How the Workloads of an elastic job, its *slices*, replace one another.
//!
//! When the job grows, it gets a new slice that names the running slice as its predecessor. The new slice waits for
//! the added pods alone. Once it is stored as admitted, it holds the quota of the whole job.

use std::collections::BTreeSet;

use super::Store;
use crate::ids::{NamespacedName, WorkloadId};
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::FINISHED;

impl Store {
    /// The Workload whose quota is used by the pods that carry this Workload name. For an elastic job, the name is
    /// that of its first slice.
    pub(crate) fn workload_for_pods(&self, name: &NamespacedName) -> Option<(WorkloadId, &StoredWorkload)> {
        let mut slices = self.workloads.look_up(self.workloads.slices.get(name));
        let admitted =
            slices.find(|(_, slice)| slice.admission().is_some() && self.admitted_successor(slice).is_none());
        admitted.or_else(|| self.workload_named(name))
    }

    /// Whether an elastic job's first slice has this name, and the job has a slice that has not finished.
    pub(crate) fn has_slices(&self, name: &NamespacedName) -> bool {
        !self.workloads.slices.get(name).is_empty()
    }

    /// The unfinished Workload that this slice is to replace.
    pub(crate) fn predecessor(&self, slice: &StoredWorkload) -> Option<(WorkloadId, &StoredWorkload)> {
        self.workload_named(&slice.replaced_name()?).filter(|(_, old)| self.may_replace(slice, old))
    }

    fn may_replace(&self, new: &StoredWorkload, old: &StoredWorkload) -> bool {
        let [new_job, old_job] = [new, old].map(|slice| slice.meta.controller().map(|owner| &owner.uid));
        if new_job != old_job || old.is(FINISHED) || old.is_group {
            return false;
        }
        if self.queued_kind(new).is_some() {
            let [new_first, old_first] = [new, old].map(|workload| workload.slice.as_ref().map(|slice| &slice.first));
            return new_job.is_some() && new_first == old_first;
        }
        // Another controller makes these Workloads. If there is no quota to take over, the new slice waits for all
        // that it asks.
        old.admission().is_some_and(|admission| self.cluster_queue_of(new) == Some(&admission.cluster_queue))
    }

    /// The unfinished slices that are to replace this Workload.
    pub(crate) fn successors<'a>(
        &'a self,
        workload: &'a StoredWorkload,
    ) -> impl Iterator<Item = (WorkloadId, &'a StoredWorkload)> {
        let naming = self.workloads.look_up(self.workloads.replacing.get(&workload.meta.key()));
        naming.filter(|(_, next)| self.predecessor(next).is_some_and(|(_, old)| old.meta.uid == workload.meta.uid))
    }

    /// The slice that has taken over this Workload's quota.
    pub(crate) fn admitted_successor<'a>(&'a self, workload: &'a StoredWorkload) -> Option<&'a StoredWorkload> {
        self.successors(workload).map(|(_, next)| next).find(|next| next.admission().is_some())
    }

    /// The unfinished Workloads whose state depends on any of these versions of one Workload: the slices of the same
    /// job, the Workload that it is to replace, and the slices that are to replace it.
    pub(crate) fn related_slices<'a>(
        &self,
        versions: impl IntoIterator<Item = &'a StoredWorkload>,
    ) -> BTreeSet<WorkloadId> {
        let mut related = BTreeSet::new();
        for workload in versions {
            related.extend(self.workloads.slices.get(&workload.name_on_pods()));
            related.extend(self.workloads.replacing.get(&workload.meta.key()));
            let replaced = workload.replaced_name().and_then(|name| self.workload_named(&name));
            related.extend(replaced.filter(|(_, replaced)| !replaced.is(FINISHED)).map(|(id, _)| id));
        }
        related
    }
}
