//! How jobs are named in answers: as `kind/name`, and only to those who may read their namespace.

use std::sync::Arc;

use super::{View, is_in};
use crate::ids::WorkloadId;
use crate::lifecycle::StoredWorkload;
pub(crate) use crate::lifecycle::title::{job_name, kind_and_name, title};
use crate::store::{JobRecord, Store};

/// What to ask `berth why` about, to learn of this very Workload.
pub(super) fn subject(store: &Store, stored: &StoredWorkload) -> String {
    let is_only_workload = |job: &JobRecord| store.workloads.owned_by(&job.meta.uid).nth(1).is_none();
    if store.job_of(stored).is_some_and(is_only_workload) {
        title(stored)
    } else {
        kind_and_name("workload", &stored.meta.name)
    }
}

pub(super) fn job_title(job: &JobRecord) -> String {
    kind_and_name(job.digest.kind.kind, &job.meta.name)
}

/// The name of the Deployment that a queued pod belongs to. Deployments are not watched, so it is taken from the name
/// of the pod's ReplicaSet.
pub(super) fn deployment_of(pod: &JobRecord) -> Option<&str> {
    let replica_set = pod.meta.controller().filter(|owner| owner.kind == "ReplicaSet")?;
    replica_set.name.rsplit_once('-').map(|(deployment, _)| deployment)
}

/// What the engine knows by this id, as `namespace/kind/name`. None if it is not in the `visible` namespace.
pub(crate) fn visible_name(view: &View, id: WorkloadId, visible: Option<&str>) -> Option<String> {
    if let Some(((namespace, name), stored)) = view.scheduler.pod_charges.excess_with_id(id, view.store) {
        let title = stored.map_or_else(|| kind_and_name("workload", name), title);
        return is_in(visible, namespace).then(|| format!("the remaining pods of {namespace}/{title}"));
    }
    let stored = view.store.workloads.get(id).filter(|stored| is_in(visible, &stored.meta.namespace))?;
    Some(format!("{}/{}", stored.meta.namespace, title(stored)))
}

pub(super) struct NamedObject<'a> {
    pub(super) namespace: &'a Arc<str>,
    pub(super) kind: &'a str,
    pub(super) name: &'a str,
}

/// Every job and Workload. A Deployment comes once for each of its queued pods.
pub(super) fn all_objects(store: &Store) -> impl Iterator<Item = NamedObject<'_>> {
    let jobs = store.jobs.iter().flat_map(|job| {
        let namespace = &job.meta.namespace;
        let deployment = deployment_of(job).map(|name| NamedObject { namespace, kind: "Deployment", name });
        deployment.into_iter().chain([NamedObject { namespace, kind: job.digest.kind.kind, name: &job.meta.name }])
    });
    let workloads = store.workloads.iter().map(|(_, stored)| &stored.meta);
    jobs.chain(workloads.map(|meta| NamedObject { namespace: &meta.namespace, kind: "Workload", name: &meta.name }))
}
