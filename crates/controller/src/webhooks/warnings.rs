//! What `kubectl apply` is warned of.

use berth_api::advice::Adviser;
use berth_api::digest::{PodSetDigest, SpecDigest};
use berth_api::jobs::{JobDigest, JobKind};
use berth_api::resources::{
    ClusterQueue, Cohort, LocalQueue, Resource, ResourceFlavor, ResourceGroup, Workload, WorkloadSpec,
};
use serde::Deserialize;

use super::review::Review;
use crate::state::Surroundings;

impl Surroundings {
    fn adviser<'a>(&'a self) -> Adviser<'a, impl Fn() -> std::slice::Iter<'a, std::sync::Arc<berth_engine::Node>>> {
        Adviser { catalog: &self.catalog, nodes: || self.nodes.iter() }
    }

    fn on_pods(&self, namespace: &str, queue: &str, pod_sets: &[PodSetDigest]) -> Vec<String> {
        let adviser = self.adviser();
        [adviser.on_sizes((namespace, queue), pod_sets, None), adviser.on_requests(namespace, pod_sets)].concat()
    }

    /// For a queued job that is new.
    pub(super) fn on_job(&self, kind: &'static JobKind, review: &Review) -> Vec<String> {
        let mut job = JobDigest::read(kind, review.object(), &self.catalog);
        self.on_pods(review.namespace(), &job.queue.take().unwrap_or_default(), &job.into_pod_sets())
    }

    /// For one of Kueue's resources, unless only its status or its finalizers change.
    pub(super) fn on_resource(&self, kind: &str, review: &Review) -> Vec<String> {
        let (object, spec) = (review.object(), &review.object()["spec"]);
        let parts = ["/spec", "/metadata/annotations"];
        let is_unchanged =
            review.old_object().is_some_and(|old| parts.iter().all(|at| old.pointer(at) == object.pointer(at)));
        let warnings = match kind {
            _ if is_unchanged => return Vec::new(),
            ResourceFlavor::KIND => ResourceFlavor::deserialize(object).map(|flavor| self.adviser().on_flavor(&flavor)),
            ClusterQueue::KIND | Cohort::KIND => Vec::<ResourceGroup>::deserialize(&spec["resourceGroups"])
                .map(|groups| self.adviser().on_quotas(&groups)),
            LocalQueue::KIND => LocalQueue::deserialize(object).map(|queue| self.adviser().on_local_queue(&queue)),
            Workload::KIND if review.old_object().is_none() => WorkloadSpec::deserialize(spec)
                .map(|spec| self.on_pods(review.namespace(), &spec.queue_name, &SpecDigest::read(&spec).pod_sets)),
            _ => return Vec::new(),
        };
        warnings.unwrap_or_default()
    }
}
