//! Which pods a Workload's job will ask its namespace's ResourceQuotas for.

use std::borrow::Cow;

use berth_engine::Engine;
use berth_model::jobs::SuspendMode;
use berth_model::resource_quota::{QuotaPods, ResourceQuotaDigest};

use crate::ids::WorkloadId;
use crate::lifecycle::StoredWorkload;
use crate::store::Store;

/// The pods of a job with these counts, as one list for each group of pods that exist at the same time. There is no list
/// if the pods exist before their Workload does, since the ResourceQuotas have then let them in already.
pub(super) fn pods_by_stage(store: &Store, stored: &StoredWorkload, counts: &[u32]) -> Vec<Vec<QuotaPods>> {
    let is_checked = store.predecessor(stored).is_none()
        && store.queued_kind(stored).is_some_and(|kind| kind.suspend_mode != SuspendMode::SchedulingGate);
    let Some(job) = store.job_of(stored).filter(|_| is_checked) else { return Vec::new() };
    store
        .catalog
        .quota_pods_by_stage((&stored.meta.namespace, &stored.spec), counts, |name| job.digest.starts_late(name))
}

/// The pods that a job makes as soon as it is admitted, and removes when it is evicted. A set has its pods all along.
pub(super) fn first_pods(store: &Store, stored: &StoredWorkload, counts: &[u32]) -> Vec<QuotaPods> {
    let can_be_suspended = store.queued_kind(stored).is_some_and(|kind| kind.is_suspendable());
    let stages = if can_be_suspended { pods_by_stage(store, stored, counts) } else { Vec::new() };
    stages.into_iter().next().unwrap_or_default()
}

/// How many pods of each pod set the Workload holds quota for or, if it is pending, asks for.
pub(super) fn counts_in_engine(id: WorkloadId, engine: &Engine) -> Vec<u32> {
    match (engine.allocation(id), engine.workload(id)) {
        (Some(allocation), _) => allocation.admission.pod_sets.iter().map(|assignment| assignment.count).collect(),
        (None, Some(workload)) => workload.pod_sets.iter().map(|pods| pods.count).collect(),
        (None, None) => Vec::new(),
    }
}

/// The counts in the engine, without the pods that have succeeded and whose quota is kept for a restart.
pub(super) fn unfinished_counts(id: WorkloadId, stored: &StoredWorkload, store: &Store, engine: &Engine) -> Vec<u32> {
    let (mut counts, job) = (counts_in_engine(id, engine), store.job_of(stored));
    for (count, pods) in counts.iter_mut().zip(stored.spec.pod_sets.iter()) {
        let unfinished = job.and_then(|job| job.digest.unfinished_pods(&pods.name));
        *count = unfinished.unwrap_or(u32::MAX).min(*count);
    }
    counts
}

/// The namespace's ResourceQuotas once the pods of these Workloads are gone.
pub(super) fn without_victims<'a>(
    quotas: &'a [ResourceQuotaDigest],
    namespace: &str,
    victims: &[WorkloadId],
    store: &Store,
    engine: &Engine,
) -> Cow<'a, [ResourceQuotaDigest]> {
    let mut quotas = Cow::Borrowed(quotas);
    for &victim in victims.iter().filter(|victim| engine.allocation(**victim).is_some()) {
        let Some(stored) = store.workloads.get(victim).filter(|stored| *stored.meta.namespace == *namespace) else {
            continue;
        };
        let freed = first_pods(store, stored, &unfinished_counts(victim, stored, store, engine));
        quotas.to_mut().iter_mut().for_each(|quota| quota.remove(&freed));
    }
    quotas
}
