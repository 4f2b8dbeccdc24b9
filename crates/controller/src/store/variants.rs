//! Ties the variants of concurrent admission to their parents.

use berth_api::resources::ClusterQueueSpec;

use super::Store;
use crate::ids::WorkloadId;
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::variants::Family;

impl Store {
    fn concurrent_queue(&self, workload: &StoredWorkload) -> Option<&ClusterQueueSpec> {
        let spec = &self.catalog.cluster_queues.get(self.cluster_queue_of(workload)?)?.spec;
        Some(spec).filter(|spec| spec.concurrent_admission_policy.is_some())
    }

    /// The Workload itself, unless it is a variant. None for a variant whose parent is gone.
    fn parent_of<'a>(&'a self, workload: &'a StoredWorkload) -> Option<&'a StoredWorkload> {
        if workload.is_variant() {
            Some(self.workloads.with_uid(&workload.meta.controller()?.uid)?.1)
        } else {
            Some(workload)
        }
    }

    /// None unless the Workload is a parent, is to become one, or is the variant of one. The slices of an elastic job
    /// stay on their flavor, and so get no variants.
    pub(crate) fn family<'a>(&'a self, workload: &'a StoredWorkload) -> Option<Family<'a>> {
        let parent = self.catalog.settings.rules().concurrent_admission.then(|| self.parent_of(workload))??;
        let queue = self.concurrent_queue(parent);
        // `berth import` writes an admission while the Workload is gated.
        let is_to_be_parent = queue.is_some()
            && parent.status.admission.is_none()
            && parent.slice.is_none()
            && parent.admission_gates.is_none();
        let variants = self.workloads.owned_by(&parent.meta.uid).map(|(_, variant)| variant);
        let variants =
            variants.filter(|variant| variant.is_variant() && variant.meta.namespace == parent.meta.namespace);
        (parent.meta.namespace == workload.meta.namespace && (parent.concurrent.is_some() || is_to_be_parent))
            .then(|| Family { parent, queue, variants: variants.collect(), undecided: Vec::new() })
    }

    /// The Workloads whose state depends on this one's: all variants of its parent, and then the parent.
    pub(crate) fn relatives(&self, workload: &StoredWorkload) -> Vec<WorkloadId> {
        let Some(_) = workload.concurrent else { return Vec::new() };
        let parent =
            workload.meta.controller().filter(|_| workload.is_variant()).map_or(&workload.meta.uid, |owner| &owner.uid);
        self.workloads.owned_by(parent).chain(self.workloads.with_uid(parent)).map(|(id, _)| id).collect()
    }
}
