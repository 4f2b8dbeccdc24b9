//! Copies a job's status from its worker to the manager.

use berth_api::json::items;
use berth_api::json::patch::{remove, set};
use berth_model::jobs::POD;
use berth_model::multikueue::{copied_status, stopped_status};
use json_patch::PatchOperation;
use serde_json::Value;

use super::Site;
use super::queue::RemoteAction;
use crate::ids::NamespacedName;
use crate::lifecycle::conditions::FINISHED;
use crate::queue::Action;
use crate::reconcilers::job::new_workload::read_job;
use crate::remote::RemoteKind;
use crate::request::Request;
use crate::store::{HomeJob, JobRecord, Store, Worker};

/// None if the job needs nothing of MultiKueue.
pub(in crate::reconcilers) fn of_job(record: &JobRecord, store: &Store) -> Option<Action> {
    if store.workers.is_empty() && !record.digest.is_left_to_multikueue {
        return None;
    }
    let job = HomeJob::of(record).filter(|job| !job.has_ended() && !job.meta.is_deleting())?;
    let is_sent = store
        .workloads_of_home_job(&job)
        .iter()
        .any(|(_, workload)| workload.cluster().is_some() && !workload.is(FINISHED));
    if is_sent && !job.is_read() {
        return Some(Action::send(read_job(record), job.meta));
    }
    Some(Action::send(Request::patch(record.watched_kind(), job.meta, changes(&job, store)?).on_status(), job.meta))
}

pub(super) fn of_external_job(
    Site { store, worker: home, .. }: Site,
    kind: RemoteKind,
    name: &NamespacedName,
) -> RemoteAction {
    let request = store.home_job(kind, name).filter(|_| home.is_listed(kind)).and_then(|job| {
        Some(
            Request::patch_at(
                format!("{}/{}", home.collection(kind, &name.0), name.1),
                job.meta,
                changes(&job, store)?,
            )
            .on_status(),
        )
    });
    request.map_or(RemoteAction::Wait(None), RemoteAction::Send)
}

/// Only the worker in `clusterName` counts. So the result of a run that was given up never reaches the manager.
pub(super) fn changes(job: &HomeJob, store: &Store) -> Option<Vec<PatchOperation>> {
    let (kind, workloads) = (job.kind.job_kind(), store.workloads_of_home_job(job));
    let sent =
        workloads.iter().find_map(|(_, workload)| Some((*workload, workload.admission().and(workload.cluster())?)));
    let is_managed =
        job.record.is_none_or(|it| it.digest.is_left_to_multikueue || it.pod.as_ref().is_some_and(|pod| pod.is_gated));
    let home = is_managed.then(|| job.manifest())??;
    let worker = sent.and_then(|(_, name)| store.workers.get(name));
    let remote = worker.and_then(|worker| job.on(worker)).filter(|remote| remote.is_of(job.meta));
    // A pod that was deleted there, as by a node's drain, has ended. One that the worker has evicted will run again.
    let is_deleted_pod = |pod: &Value| {
        kind == Some(POD)
            && sent.is_some_and(|(workload, _)| workload.keeps_quota())
            && !items(&pod["status"]["conditions"]).any(|it| it["type"] == "TerminationTarget")
    };
    let remote =
        remote.and_then(|remote| Some(remote.manifest()).filter(|it| !remote.meta.is_deleting() || is_deleted_pod(it)));
    let has_ended = |remote: &Value| {
        kind.is_some_and(|kind| {
            berth_model::jobs::JobDigest::read(kind, remote, &store.catalog).progress.outcome.is_some()
        })
    };
    let is_suspended = job.record.is_some_and(|record| record.has_suspend_flag() && record.digest.is_suspended);
    let status = match (sent, remote) {
        (Some((workload, _)), Some(remote)) if (workload.keeps_quota() && !is_suspended) || has_ended(&remote) => {
            copied_status(kind, [&home, &remote])?
        }
        (Some((workload, _)), _) if workload.keeps_quota() => return None,
        // The controller of an external framework releases the quota once the job shows no pods.
        (Some(_), remote) if kind.is_none() => match remote.filter(|_| worker.is_some_and(Worker::is_connected)) {
            Some(remote) => copied_status(kind, [&home, &remote])?,
            None => Value::Null,
        },
        _ => {
            let is_shown_running =
                job.record?.digest.progress.is_active && kind != Some(POD) || home["status"]["phase"] == "Running";
            stopped_status(kind.filter(|_| is_shown_running)?, &home)
        }
    };
    (status != home["status"]).then(|| vec![if status.is_null() { remove("/status") } else { set("/status", status) }])
}
