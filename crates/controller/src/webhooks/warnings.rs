//! What `kubectl apply` is warned of.

use berth_api::finding::Finding;
use berth_api::resources::{Resource, Workload, WorkloadSpec};
use berth_model::catalog::Priority;
use berth_model::digest::SpecDigest;
use berth_model::jobs::{JobDigest, JobKind, workload_for};
use berth_report::diagnosis::{CANNOT_START, diagnose};
use serde::Deserialize;

use super::review::Review;
use crate::state::Surroundings;

impl Surroundings {
    fn on_pods(&self, review: &Review, spec: &WorkloadSpec) -> Vec<String> {
        let (namespace, spec) = (review.namespace(), SpecDigest::read(spec));
        // What a controller makes may be queued through its owner, and nobody would read the warning.
        let is_by_hand = review.object()["metadata"]["ownerReferences"].is_null();
        let wait = is_by_hand.then(|| self.lasting_wait(namespace, &spec)).flatten();
        let lasting = wait.map(|wait| format!("{CANNOT_START}. {}", diagnose(&self.catalog, namespace, &wait)));
        let others = self.adviser().on_pods(namespace, &spec, lasting.as_deref());
        lasting.into_iter().chain(others).collect()
    }

    /// For a queued job that is new.
    pub(super) fn on_job(&self, kind: &'static JobKind, review: &Review) -> Vec<String> {
        let job = JobDigest::read(kind, review.object(), &self.catalog);
        let missing_class = self.catalog.priority(job.priority_class.as_deref(), job.pod_priority_class()).err();
        let workload = workload_for(kind, (review.object(), 0), Priority::default(), &self.catalog).ok();
        let of_pods = workload.filter(|_| job.prebuilt_workload.is_none()).map(|own| self.on_pods(review, &own.spec));
        missing_class
            .map(|why| format!("{CANNOT_START}. {why}"))
            .into_iter()
            .chain(of_pods.into_iter().flatten())
            .collect()
    }

    /// For one of Kueue's resources, unless only its status or its finalizers change.
    pub(super) fn on_resource(&self, kind: &str, review: &Review) -> Vec<String> {
        let (object, parts) = (review.object(), ["/spec", "/metadata/annotations"]);
        match (kind, review.old_object()) {
            (Workload::KIND, None) => {
                WorkloadSpec::deserialize(&object["spec"]).map(|spec| self.on_pods(review, &spec)).unwrap_or_default()
            }
            (_, Some(old)) if parts.iter().all(|at| old.pointer(at) == object.pointer(at)) => Vec::new(),
            _ => self.adviser().on_setup(kind, object).iter().map(Finding::on_one_line).collect(),
        }
    }
}
