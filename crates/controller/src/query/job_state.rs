//! Which jobs there are, and what state each is in. Every report that lists or counts jobs takes both from here.

use berth_engine::{Name, Time, Workload};
use berth_model::amounts::several;
use berth_report::answers::{JobFilter, JobPhase};

use super::{View, is_in};
use crate::ids::JobId;
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::{ADMITTED, FINISHED, TRIAL_RUN};
use crate::scheduler::engine_input;
use crate::store::{JobRecord, PodRecord, Store};

/// The group in which the Workload is listed and counted. It is never `Blocked`, which depends on the reason for waiting.
pub(super) fn group(store: &Store, stored: &StoredWorkload) -> JobFilter {
    match phase(store, stored) {
        JobPhase::Waiting => JobFilter::Waiting,
        JobPhase::Starting => JobFilter::Starting,
        JobPhase::Stopping if stored.admission().is_none() => JobFilter::Inactive,
        JobPhase::Running | JobPhase::Stopping => JobFilter::Running,
        JobPhase::Deactivated if stored.timed_out_at().is_some() => JobFilter::Ended,
        JobPhase::Deactivated | JobPhase::NotQueued => JobFilter::Inactive,
        JobPhase::Finished => JobFilter::Ended,
    }
}

/// Like the stage that `berth why` reports, but from the store alone.
pub(super) fn phase(store: &Store, stored: &StoredWorkload) -> JobPhase {
    match phase_apart_from_pods(stored) {
        JobPhase::Running if !pods_run(store, stored) => JobPhase::Starting,
        phase => phase,
    }
}

/// `Running` for every admitted Workload.
pub(super) fn phase_apart_from_pods(stored: &StoredWorkload) -> JobPhase {
    if stored.is(FINISHED) {
        JobPhase::Finished
    } else if stored.is_releasing_quota() || stored.meta.is_deleting() {
        JobPhase::Stopping
    } else if stored.is_deactivated() {
        JobPhase::Deactivated
    } else if stored.is_on_hold() {
        JobPhase::NotQueued
    } else if stored.is(ADMITTED) {
        JobPhase::Running
    } else {
        JobPhase::Waiting
    }
}

/// The Workload's own time limit, or else its ClusterQueue's default.
pub(super) fn time_limit(view: &View, stored: &StoredWorkload) -> Option<Time> {
    let (own, _) = engine_input::time_limit(view.store, stored).for_engine(0);
    own.or_else(|| view.store.catalog.cluster().queues.get(view.store.cluster_queue_of(stored)?)?.default_limit)
}

/// None unless the Workload is on its trial run.
pub(super) fn trial_note(stored: &StoredWorkload) -> Option<&str> {
    stored.true_condition(TRIAL_RUN).filter(|_| stored.may_run()).map(|trial| &*trial.message)
}

/// The flavors of its ClusterQueue that the Workload's selectors and tolerations allow.
pub(super) fn possible_flavors<'a>(store: &'a Store, workload: &'a Workload) -> impl Iterator<Item = &'a Name> {
    let groups = store.catalog.cluster().queues.get(&workload.queue).into_iter().flat_map(|queue| &queue.groups);
    let usable = groups.flat_map(|group| {
        group.flavors.iter().filter(|offer| {
            workload.pod_sets.iter().any(|pods| {
                pods.requests.iter().any(|(resource, each)| *each > 0 && group.resources.contains(resource))
                    && pods.constraints.obstacle(&offer.flavor).is_none()
            })
        })
    });
    usable.map(|offer| &offer.flavor.name)
}

/// The Workload's pods that have not finished. The slices of an elastic job share their pods, so a pod that waits for
/// the job to grow is left out, and a slice that waits has none.
pub(super) fn live_pods<'a>(
    store: &'a Store,
    stored: &StoredWorkload,
) -> impl Iterator<Item = &'a PodRecord> + use<'a> {
    let is_waiting_slice = stored.slice.is_some() && stored.status.admission.is_none();
    let ids = if is_waiting_slice { &[] } else { store.charged_pods.of(&stored.name_on_pods()) };
    ids.iter().filter_map(|id| store.pods.get(*id)).filter(|pod| pod.elastic_gate().is_none())
}

/// True also if Berth does not know the pods of that kind of job, or the job needs none.
fn pods_run(store: &Store, stored: &StoredWorkload) -> bool {
    if store.queued_kind(stored).is_none() || stored.cluster().is_some() {
        return true;
    }
    let mut pods = live_pods(store, stored).peekable();
    match pods.peek() {
        Some(_) => pods.all(|pod| pod.digest.is_running),
        None => engine_input::last_admission(store, stored).is_some_and(|held| held.pods() == 0),
    }
}

/// How far the pods of an admitted Workload have got.
pub(super) fn pods_in_words(store: &Store, stored: &StoredWorkload) -> String {
    if let Some(cluster) = stored.cluster() {
        return format!("It runs on cluster {cluster}");
    }
    let count = |test: fn(&PodRecord) -> bool| live_pods(store, stored).filter(|pod| test(pod)).count();
    let (all, running) = (count(|_| true), count(|pod| pod.digest.is_running));
    let without_node = count(|pod| pod.digest.node.is_none());
    if pods_run(store, stored) {
        return if all == 0 { "It is admitted".to_owned() } else { format!("{} running", several(running, "pod")) };
    }
    match (all, without_node) {
        (0, _) => "It has no pods".to_owned(),
        (_, 0) => format!("{running} of {} running", several(all, "pod")),
        _ => format!("{running} of {} running; {without_node} without a node", several(all, "pod")),
    }
}

/// The pods that the job itself owns, and that have not finished.
pub(super) fn own_pods<'a>(store: &'a Store, job: &JobRecord) -> impl Iterator<Item = &'a PodRecord> + use<'a> {
    store.charged_pods.owned_by(&job.meta.uid).iter().filter_map(|id| store.pods.get(*id))
}

/// The jobs that have no Workload. A job that names no LocalQueue is included only until it ends. A pod group is
/// represented by its first pod.
pub(super) fn jobs_without_workload<'a>(
    view: &View<'a>,
    scope: Option<&'a str>,
) -> impl Iterator<Item = &'a JobRecord> + use<'a> {
    let store = view.store;
    store.jobs.iter().filter(move |job| {
        is_in(scope, &job.meta.namespace)
            && !store.workloads.has_any_owned_by(&job.meta.uid)
            && !job.meta.is_deleting()
            && (job.digest.queue.is_some() || !job.has_ended())
            && stands_for_itself(store, job)
    })
}

/// False for a job that is a part of another job, or of a pod group that another pod or a Workload represents.
fn stands_for_itself(store: &Store, job: &JobRecord) -> bool {
    let is_part = store.parent(job).is_some() || store.queued_ancestor(job).is_some();
    let JobId::Pod(pod) = job.id else { return job.digest.is_queued_separately || !is_part };
    let group = store.pod_groups.of(pod).filter(|group| store.workload_named(&group.workload).is_none());
    !is_part && group.is_some_and(|group| group.members.first() == Some(&pod))
}
