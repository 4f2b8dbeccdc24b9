//! The warnings that the validating webhooks return, which `kubectl apply` prints.

use berth_api::finding::Finding;
use berth_api::json::annotation;
use berth_api::resources::{Resource, Workload, WorkloadSpec};
use berth_api::{keys, user};
use berth_model::catalog::Priority;
use berth_model::digest::SpecDigest;
use berth_model::intake::workload_for;
use berth_model::jobs::{JobDigest, JobKind};
use berth_report::diagnosis::{CANNOT_START, diagnose};
use serde::Deserialize;

use super::review::Review;
use crate::query::ClusterSnapshot;

fn for_spec(cluster: &ClusterSnapshot, review: &Review, spec: &WorkloadSpec) -> Vec<String> {
    let (namespace, spec) = (
        review.namespace(),
        SpecDigest {
            user: annotation(review.object(), keys::USER).and_then(user::normalized),
            ..SpecDigest::read(spec)
        },
    );
    // An object with an owner may be queued through that owner, and no person would see the warning.
    let has_no_owner = review.object()["metadata"]["ownerReferences"].is_null();
    let wait = has_no_owner.then(|| cluster.permanent_reason(namespace, &spec)).flatten();
    let blocker = wait.map(|wait| format!("{CANNOT_START}. {}", diagnose(&cluster.catalog, namespace, &wait)));
    let others = cluster.adviser().on_pods(namespace, &spec, blocker.as_deref());
    blocker.into_iter().chain(others).collect()
}

/// The warnings for a new queued job.
pub(super) fn for_job(cluster: &ClusterSnapshot, kind: &'static JobKind, review: &Review) -> Vec<String> {
    let job = JobDigest::read(kind, review.object(), &cluster.catalog);
    let missing_class = job.priority(&cluster.catalog).err();
    let workload = workload_for(kind, (review.object(), 0), Priority::default(), &cluster.catalog).ok();
    let of_spec =
        workload.filter(|_| job.prebuilt_workload.is_none()).map(|workload| for_spec(cluster, review, &workload.spec));
    missing_class.map(|why| format!("{CANNOT_START}. {why}")).into_iter().chain(of_spec.into_iter().flatten()).collect()
}

/// The warnings for one of Kueue's resources. An update that changes neither the spec nor the annotations gets none.
pub(super) fn for_resource(cluster: &ClusterSnapshot, kind: &str, review: &Review) -> Vec<String> {
    let (object, parts) = (review.object(), ["/spec", "/metadata/annotations"]);
    match (kind, review.old_object()) {
        (Workload::KIND, None) => {
            WorkloadSpec::deserialize(&object["spec"]).map(|spec| for_spec(cluster, review, &spec)).unwrap_or_default()
        }
        (_, Some(old)) if parts.iter().all(|at| old.pointer(at) == object.pointer(at)) => Vec::new(),
        _ => cluster.adviser().on_setup(kind, object).iter().map(Finding::on_one_line).collect(),
    }
}
