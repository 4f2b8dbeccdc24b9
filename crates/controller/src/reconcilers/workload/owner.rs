//! Finds what a Workload stands for: a job, a group of pods, or something that another controller looks after.

use std::sync::LazyLock;
use std::time::Duration;

use berth_model::jobs::{POD, SuspendMode};
use jiff::Timestamp;

use crate::ids::WorkloadId;
use crate::lifecycle::owner::{Owner, OwnerJob, OwnerPods};
use crate::lifecycle::pod_group::PodGroupSummary;
use crate::lifecycle::{StoredWorkload, after};
use crate::queue::InFlight;
use crate::reconcilers::pod_group::PodGroupReconciler;
use crate::store::{JobRecord, Store};

/// How long the watch gets to show the pods of a new Workload.
const POD_WATCH_TIMEOUT: Duration = Duration::from_secs(10);

static NO_PODS: LazyLock<PodGroupSummary> = LazyLock::new(PodGroupSummary::default);
static ALL_PODS_MISSING: LazyLock<PodGroupSummary> =
    LazyLock::new(|| PodGroupSummary { has_missing_pods: true, ..PodGroupSummary::default() });

/// When the watch should have shown the pods that the Workload was made for.
pub(super) fn pods_due_at(stored: &StoredWorkload) -> Timestamp {
    after(stored.meta.created_at(), POD_WATCH_TIMEOUT)
}

/// `is_known_gone` says that the owner is known to be gone, and not merely not yet seen.
pub(super) fn find<'a>(
    id: WorkloadId,
    stored: &StoredWorkload,
    is_known_gone: bool,
    pod_groups: &'a PodGroupReconciler,
    in_flight: &InFlight,
    store: &'a Store,
) -> Owner<'a> {
    let kind = store.queued_kind(stored);
    if store.unreadable_kind(stored).is_some() || (kind == Some(POD) && !store.watches.has_listed_pods) {
        return Owner::External { has_controller: true };
    }
    if let Some(job) = store.adopter_of_copy(stored) {
        return Owner::Adopter(job.digest.kind, &job.meta);
    }
    let job = store.job_of(stored).filter(|_| kind.is_some());
    // A Workload that is being deleted too may be what the deletion of its job waits for.
    let is_cleaning_up = |job: &JobRecord| {
        job.meta.is_deleting() && job.digest.progress.cleans_up_after_deletion && !stored.meta.is_deleting()
    };
    if job.is_some_and(is_cleaning_up)
        && stored.admission().is_some()
        && store.catalog.settings.features().waits_for_redis_cleanup
    {
        return Owner::External { has_controller: true };
    }
    let missing = if job.is_some() || is_known_gone { Owner::Gone } else { Owner::NotObserved };
    let pods = || pod_groups.owner_of(stored, store);
    match (kind.map(|kind| kind.suspend_mode), job.filter(|job| !job.meta.is_deleting())) {
        (Some(SuspendMode::Field(_)), Some(job)) => Owner::Job(OwnerJob {
            digest: &job.digest,
            has_no_write_in_flight: !in_flight.is_unsettled(job.id),
            needs_workload: store.workload_of(job).is_some_and(|(current, _)| current == id)
                || stored.is_slice_from_manager()
                || is_needed_slice(id, stored, job, store),
            has_ready_children: store.has_ready_children(job),
        }),
        (Some(SuspendMode::Field(_)), None) => missing,
        (Some(SuspendMode::GatePodGroups), Some(set)) => Owner::Pods(OwnerPods {
            summary: pods().map_or(&NO_PODS, |pods| pods.summary),
            digest: Some(&set.digest),
            belongs_to_set: true,
            needs_workload: set.group_of(stored).is_some()
                && (stored.admission().is_some() || store.is_queued(set) != Some(false)),
        }),
        (Some(SuspendMode::GatePodGroups), None) => {
            pods().filter(|pods| pods.summary.is_active).map_or(missing, Owner::Pods)
        }
        _ => match pods() {
            Some(pods) if has_lost_all(pods.summary, stored) => Owner::Gone,
            Some(pods) => Owner::Pods(pods),
            None => without_pods(stored, kind.is_some(), is_known_gone, store),
        },
    }
}

/// Whether the Workload has had pods, and they were all deleted before they came to an end.
fn has_lost_all(summary: &PodGroupSummary, stored: &StoredWorkload) -> bool {
    let has_had_pods =
        stored.was_made_for_job || !stored.meta.owner_references.is_empty() || stored.pods_expected_until().is_some();
    has_had_pods && summary.are_all_gone && !summary.is_active && summary.outcome.is_none()
}

/// For a Workload that neither a job nor a pod is known to use.
fn without_pods<'a>(stored: &StoredWorkload, is_kind_queued: bool, is_known_gone: bool, store: &'a Store) -> Owner<'a> {
    if let Some(until) = stored.pods_expected_until() {
        if until <= store.now || store.catalog.terminating_namespaces.contains(&*stored.meta.namespace) {
            return Owner::Gone;
        }
        return Owner::Pods(OwnerPods {
            summary: &ALL_PODS_MISSING,
            digest: None,
            belongs_to_set: false,
            needs_workload: true,
        });
    }
    if is_kind_queued && (stored.was_made_for_job || stored.is_group) {
        return if is_known_gone || pods_due_at(stored) <= store.now { Owner::Gone } else { Owner::NotObserved };
    }
    let adopts = |job: &&JobRecord| {
        job.digest.prebuilt_workload.as_ref() == Some(&stored.meta.name)
            && job.pod.is_none()
            && !job.meta.is_deleting()
            && store.is_queued(job) == Some(true)
    };
    let (owners, integrations) = (&stored.meta.owner_references, &store.catalog.settings.integrations);
    match stored.is_adoptable().then(|| store.jobs.dependents(&stored.meta.key()).find(adopts)).flatten() {
        Some(job) => Owner::Adopter(job.digest.kind, &job.meta),
        None if owners.is_empty() && (stored.was_made_for_job || is_known_gone) => Owner::Gone,
        None if owners.is_empty() => Owner::None,
        None => Owner::External {
            has_controller: owners.iter().any(|owner| integrations.is_external(&owner.api_version, &owner.kind)),
        },
    }
}

/// Whether it is the slice that an elastic job needs, having outgrown its present Workload.
fn is_needed_slice(id: WorkloadId, slice: &StoredWorkload, job: &JobRecord, store: &Store) -> bool {
    store.predecessor(slice).is_some_and(|(predecessor_id, predecessor)| {
        store.workload_of(job).is_some_and(|(current, _)| current == predecessor_id)
            && predecessor.may_run()
            && predecessor.is_outgrown_by(&job.digest, &store.catalog)
            && store.successors(predecessor).next().is_some_and(|(first, _)| first == id)
            && job.digest.matches(&slice.spec, None)
            && !slice.meta.is_deleting()
    })
}
