//! Jobs that descend from a queued job. They have no Workload of their own, and may run only while their ancestor may.

use std::time::Duration;

use berth_model::jobs::{AdmittedWorkload, StopStep};
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::outdated_children::Outdated;
use super::suspend;
use crate::ids::JobId;
use crate::lifecycle::after;
use crate::lifecycle::conditions::{ADMITTED, EVICTED, finished};
use crate::queue::Action;
use crate::reconcilers::Context;
use crate::request::Request;
use crate::scheduler::notice;
use crate::store::{Ancestor, JobRecord, Store};

/// How long the ancestor's own operator gets to stop a child.
pub(super) const OPERATOR_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) fn reconcile(
    child: &JobRecord,
    ancestor: &Ancestor,
    must_stop_since: &mut FxHashMap<JobId, Timestamp>,
    cx: &mut Context,
) -> Action {
    let store = cx.store;
    let ancestor_job = store.jobs.with_uid(&ancestor.uid);
    if let Some(request) = ancestor_job.and_then(|job| restoring_request(child, job, store)) {
        return Action::send(request, &child.meta);
    }
    // An ancestor without a suspend flag is held by gates on its pods. Its Workload does not cover the jobs it makes.
    let is_covered = ancestor_job.is_none_or(|job| job.has_suspend_flag() && !store.predates_queueing(job));
    let outdated = Outdated::of(child, ancestor, store);
    let runs_unadmitted = !child.digest.is_suspended && !child.has_ended() && !may_run(ancestor, store);
    if !is_covered || store.is_redis_cleanup(child) || (outdated.is_none() && !runs_unadmitted) {
        must_stop_since.remove(&child.id);
        return Action::Done;
    }
    let since = *must_stop_since.entry(child.id).or_insert(store.now);
    let due_at = after(since, outdated.map_or(OPERATOR_TIMEOUT, Outdated::timeout));
    match outdated {
        _ if due_at > store.now => Action::RequeueAt(due_at),
        Some(outdated) => outdated.replace(child, ancestor, cx),
        None => suspend(child, &format!("its owner {} is not admitted", ancestor.name)),
    }
}

fn may_run(ancestor: &Ancestor, store: &Store) -> bool {
    // A suspended RayService keeps its Workload until its RayCluster is suspended too, which KubeRay may never see to.
    let is_stopped_service = (store.jobs.with_uid(&ancestor.uid))
        .is_some_and(|job| job.digest.is_suspended && job.digest.progress.serving_child.is_some());
    let is_admitted = store.workloads.owned_by(&ancestor.uid).any(|(_, stored)| {
        (stored.is(ADMITTED) || stored.has_replaced_slice())
            && (!stored.is(EVICTED) || notice::running_until(store, stored).is_some())
            && !stored.meta.is_deleting()
            && !stored.has_finished_as(finished::REPLACED)
    });
    is_admitted && !is_stopped_service
}

/// The admission that a job is about to be started with, if the job runs as a JobSet.
pub(super) fn next_start<'a>(job: &JobRecord, store: &'a Store) -> Option<AdmittedWorkload<'a>> {
    if !job.digest.kind.runs_as_job_set || !job.digest.is_suspended {
        return None;
    }
    let (_, stored) = store.workload_of(job)?;
    stored.grant(&store.catalog).filter(|_| stored.may_run())
}

/// A JobSet only adds to its Jobs, so they keep the node selectors and gates of an earlier admission. The JobSet resumes
/// only once Berth has taken those out, since they would send its pods to the wrong nodes.
pub(super) fn has_unrestored_children(job: &JobRecord, store: &Store) -> bool {
    next_start(job, store).is_some_and(|start| {
        // The Jobs are restored from the first on, so a search from the last ends at once.
        let mut children = store.descendants(job).rev().filter(|child| child.is_child_job());
        children.any(|child| job.digest.clear_child_job(&child.digest, &start).is_some())
    })
}

/// The next write that restores a Job of a JobSet, if one is due.
fn restoring_request(child: &JobRecord, ancestor: &JobRecord, store: &Store) -> Option<Request> {
    let start = next_start(ancestor, store).filter(|_| child.is_child_job())?;
    let patch = |operations| Request::patch(child.watched_kind(), &child.meta, operations);
    match ancestor.digest.clear_child_job(&child.digest, &start)? {
        StopStep::Wait | StopStep::Suspend(_) => None,
        StopStep::StartTime(operations) => Some(patch(operations).on_status()),
        StopStep::Restore(operations) => Some(patch(operations)),
    }
}
