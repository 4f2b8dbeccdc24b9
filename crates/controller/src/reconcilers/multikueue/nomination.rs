//! Which workers may get a Workload, and what those that have it say.

use berth_api::annotations::ClusterState;
use berth_api::resources::CheckState;

use super::Queues;
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::{EVICTED, FINISHED};
use crate::lifecycle::dispatch::{Dispatch, DispatchStep};
use crate::remote::RemoteKind;
use crate::store::{KindState, Store, Worker};

pub(super) fn withdrawn() -> Dispatch {
    Dispatch { step: DispatchStep::Nominate { workers: Vec::new(), message: String::new() }, ..Dispatch::default() }
}

/// Why the worker is not to have the Workload, whatever it could do.
pub(super) fn exclusion(worker: &Worker, workload: &StoredWorkload) -> Option<&'static str> {
    match worker.state {
        _ if workload.cluster_choice.as_ref().is_some_and(|choice| !choice.allows(&worker.name)) => {
            Some("the job's annotations exclude it")
        }
        ClusterState::Cordoned => Some("it is cordoned"),
        ClusterState::Draining => Some("it is being drained"),
        ClusterState::Open => None,
    }
}

/// Why the worker cannot be given the Workload now.
pub(crate) fn obstacle(worker: &Worker, workload: &StoredWorkload, store: &Store) -> Option<String> {
    let kind = store.remote_kind_of(workload).unwrap_or(RemoteKind::WORKLOAD);
    let (name, local) =
        (|| kind.name(&store.catalog.settings), (workload.meta.namespace.clone(), workload.spec.queue.as_str().into()));
    Some(match worker.kind_state(kind) {
        _ if let Some(why) = exclusion(worker, workload) => why.to_owned(),
        _ if worker.failure.is_some() => "it cannot be reached".to_owned(),
        KindState::Unserved => format!("it has no CRD for {}", name()),
        KindState::Forbidden => format!("the manager may not list {}s there", name()),
        state if state == KindState::Unknown || !worker.is_connected() => "it has not been read yet".to_owned(),
        _ if worker.lacks_local_queue(&local) => format!("it has no LocalQueue {} in namespace {}", local.1, local.0),
        _ => return None,
    })
}

pub(super) fn refusal_of_copy<'a>(queues: &'a Queues, worker: &str, workload: &StoredWorkload) -> Option<&'a str> {
    Some(queues.get(worker)?.refusal(RemoteKind::WORKLOAD, &workload.meta.key())?.0)
}

/// Why the Workload waits on a worker that it is nominated to. None until the worker has said.
pub(crate) fn wait_on(
    worker: &Worker,
    workload: &StoredWorkload,
    refusal: Option<&str>,
    store: &Store,
) -> Option<String> {
    let Some(copy) = worker.copy(&workload.meta.key()).filter(|copy| copy.is_of(workload) && worker.is_connected())
    else {
        return obstacle(worker, workload, store).or(refusal.map(|why| format!("it has refused the Workload: {why}")));
    };
    let open = || {
        copy.status
            .admission_checks
            .iter()
            .find(|check| check.state != CheckState::Ready)
            .filter(|_| copy.holds_quota())
    };
    let ended = || copy.true_condition(FINISHED).or(copy.true_condition(EVICTED)).filter(|_| !copy.is_alive());
    (ended().or(copy.verdict()).map(|condition| condition.message.clone())).or_else(|| {
        open().map(|check| {
            format!("It waits for admission check {}. {}", check.name, check.message).trim_end().to_owned()
        })
    })
}

/// The worker that other groups of the Workload's LeaderWorkerSet have been given to.
pub(super) fn cluster_of_siblings<'a>(workload: &StoredWorkload, store: &'a Store) -> Option<&'a str> {
    let siblings = store.workloads.owned_by(&workload.owner().filter(|_| workload.is_group)?.uid);
    siblings.into_iter().find_map(|(_, sibling)| sibling.admission().and(sibling.cluster()))
}

/// Whether another group of its LeaderWorkerSet is to choose the worker for all.
pub(super) fn follows_sibling(workload: &StoredWorkload, store: &Store) -> bool {
    let Some(owner) = workload.owner().filter(|_| workload.is_group) else { return false };
    let rank = |it: &StoredWorkload| (it.status.nominated_cluster_names.is_empty(), it.group_index);
    store.workloads.owned_by(&owner.uid).any(|(_, sibling)| sibling.keeps_quota() && rank(sibling) < rank(workload))
}

/// Why MultiKueue can never run the Workload's job.
pub(super) fn rejection(workload: &StoredWorkload, store: &Store) -> Option<String> {
    let Some(kind) = store.remote_kind_of(workload) else {
        let owner = workload
            .meta
            .owner_references
            .first()
            .map_or("a Workload without a job".to_owned(), |owner| format!("a {}", owner.kind));
        return Some(format!("MultiKueue cannot send {owner} to another cluster; use another queue"));
    };
    let is_pods = kind.job_kind().is_some_and(|kind| !kind.is_suspendable());
    let job = (!is_pods).then(|| store.home_jobs_of(workload).pop())??;
    let is_claimed = match job.record {
        Some(record) => record.digest.is_left_to_multikueue,
        None => job.manifest()?["spec"]["managedBy"] == berth_api::resources::AdmissionCheck::MULTIKUEUE,
    };
    let is_autoscaled = || {
        job.record.is_some_and(|it| it.digest.is_elastic())
            && job.manifest().is_some_and(|job| job["spec"]["enableInTreeAutoscaling"] == true)
    };
    if !is_claimed {
        return Some(
            "its job's managedBy is not kueue.x-k8s.io/multikueue, so it would run here too; submit it again"
                .to_owned(),
        );
    }
    is_autoscaled()
        .then(|| "Ray's autoscaler would resize it on the worker alone; switch enableInTreeAutoscaling off".to_owned())
}
