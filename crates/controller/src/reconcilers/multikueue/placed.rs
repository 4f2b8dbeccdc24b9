//! What follows for a Workload from the state of the worker that it was given to.

use std::time::Duration;

use berth_api::annotations::ClusterState;
use berth_api::duration;
use berth_engine::Name;
use jiff::Timestamp;

use super::Site;
use crate::lifecycle::conditions::{ADMITTED, EVICTED, EvictionReason, FINISHED, PODS_READY, finished};
use crate::lifecycle::dispatch::{Dispatch, DispatchStep};
use crate::lifecycle::{MAX_EXECUTION_TIME_EXCEEDED, StoredWorkload, after};
use crate::store::{KindState, RemoteCopy};

/// How long the job's status gets to bring the end of a run to the manager.
const STATUS_TIMEOUT: Duration = Duration::from_secs(30);
/// After so many refusals to create the job, it is queued again.
const MAX_REFUSALS: u32 = 3;
/// The pause after a failure that may well recur. It doubles with each retry, so many times.
const PAUSE_SECONDS: i32 = 10;
const MAX_DOUBLINGS: i32 = 6;

fn retry(message: String, after_seconds: i32) -> Dispatch {
    Dispatch { step: DispatchStep::Retry { message, after_seconds }, ..Dispatch::default() }
}

fn wait(until: Option<Timestamp>) -> Dispatch {
    Dispatch { until, may_still_run: true, ..Dispatch::default() }
}

pub(super) fn without_worker(name: &str) -> Dispatch {
    retry(format!("its MultiKueueCluster {name} no longer exists"), 0)
}

/// `avoid` is called if the job should be tried elsewhere next time.
pub(super) fn follow(
    site @ Site { store, rules, worker, .. }: Site,
    workload: &StoredWorkload,
    avoid: impl FnOnce(&Name),
) -> Dispatch {
    if !worker.is_connected() {
        return match worker.lost_since().map(|since| after(since, rules.worker_lost_timeout)) {
            Some(end) if end <= store.now => retry(
                format!(
                    "cluster {} could not be reached for {}",
                    worker.name,
                    duration::format(rules.worker_lost_timeout)
                ),
                0,
            ),
            until => wait(until),
        };
    }
    let copy = worker.copy(&workload.meta.key()).filter(|copy| copy.is_of(workload));
    if workload.is_releasing_quota() {
        return until_stopped(site, workload);
    }
    let (name, homes) = (&worker.name, || store.home_jobs_of(workload));
    let mut dispatch = match copy {
        Some(copy) if copy.status.is_true(FINISHED) => after_end(site, workload, copy),
        _ if worker.state == ClusterState::Draining => retry(format!("cluster {name} is being drained"), 0),
        // The new slice of an elastic job.
        _ if !workload.is(ADMITTED) => match copy.filter(|copy| copy.may_run()) {
            Some(_) => Dispatch { step: DispatchStep::Ready(name.to_string()), ..Dispatch::default() },
            None => wait(None),
        },
        None => retry(format!("its Workload on cluster {name} is gone"), 0),
        Some(copy) if !copy.may_run() => after_eviction(name, copy),
        Some(copy) => {
            let is_new = copy.meta.owner_references.is_empty();
            let refusal =
                is_new.then(homes).into_iter().flatten().find_map(|job| site.queue.refusal(job.kind, &job.meta.key()));
            match refusal.filter(|(_, count)| *count >= MAX_REFUSALS) {
                Some((why, _)) => retry(format!("cluster {name} has refused its job: {why}"), PAUSE_SECONDS),
                None => {
                    // A worker without `waitForPodsReady` says nothing of pods.
                    let are_ready = copy.status.condition(PODS_READY).is_none_or(|ready| ready.status == "True");
                    Dispatch { are_pods_ready: Some(are_ready && !is_new), ..wait(None) }
                }
            }
        }
    };
    if let DispatchStep::Retry { after_seconds: pause @ 1.., .. } = &mut dispatch.step {
        let retries = workload.status.admission_checks.iter().filter_map(|check| check.retry_count).max();
        *pause <<= retries.unwrap_or(0).clamp(0, MAX_DOUBLINGS);
        avoid(name);
    }
    Dispatch { may_still_run: true, ..dispatch }
}

fn after_eviction(worker: &str, copy: &RemoteCopy) -> Dispatch {
    let eviction = copy.true_condition(EVICTED);
    let message = eviction.map_or("", |eviction| &eviction.message);
    match eviction.map(|eviction| &*eviction.reason) {
        Some(reason) if reason.ends_with(MAX_EXECUTION_TIME_EXCEEDED) => {
            let (cause, message) =
                (MAX_EXECUTION_TIME_EXCEEDED.to_owned(), format!("it has reached its time limit on cluster {worker}"));
            Dispatch { step: DispatchStep::Deactivate { cause, message }, ..Dispatch::default() }
        }
        reason => {
            let may_recur = !copy.is_active || reason == Some(EvictionReason::PodsReadyTimeout.as_str());
            retry(
                format!("cluster {worker} has evicted it. {message}").trim_end().to_owned(),
                if may_recur { PAUSE_SECONDS } else { 0 },
            )
        }
    }
}

fn after_end(Site { store, worker, .. }: Site, workload: &StoredWorkload, copy: &RemoteCopy) -> Dispatch {
    let Some(end) = copy.true_condition(FINISHED) else { return wait(None) };
    if !["Succeeded", "Failed", finished::FAILED_TO_START].contains(&&*end.reason) {
        return retry(
            format!("it has ended on cluster {} as {}. {}", worker.name, end.reason, end.message),
            PAUSE_SECONDS,
        );
    }
    // Berth finishes the Workload by itself once the job's status is copied.
    let is_on_its_way = |job: &crate::store::HomeJob| {
        worker.kind_state(job.kind) == KindState::Unknown
            || (job.on(worker).is_some() && (job.record.is_some() || super::status::changes(job, store).is_some()))
    };
    let due_at = after(end.last_transition_time.0.max(worker.changed_at), STATUS_TIMEOUT);
    if end.reason != finished::FAILED_TO_START
        && due_at > store.now
        && store.home_jobs_of(workload).iter().any(is_on_its_way)
    {
        return wait(Some(due_at));
    }
    let is_deleted_pod = |job: &crate::store::HomeJob| !job.has_ended() && job.on(worker).is_none();
    if workload.is_for_single_pod() && end.reason == "Failed" && store.home_jobs_of(workload).iter().any(is_deleted_pod)
    {
        return retry(format!("its pod on cluster {} was deleted", worker.name), 0);
    }
    Dispatch {
        step: DispatchStep::Finish { reason: end.reason.clone(), message: end.message.clone() },
        ..Dispatch::default()
    }
}

/// An evicted Workload keeps its quota and its worker until nothing of it is left there.
fn until_stopped(site @ Site { store, worker, queue, .. }: Site, workload: &StoredWorkload) -> Dispatch {
    let gives_up_at = site.gives_up_at(workload);
    let jobs = store.home_jobs_of(workload);
    // A LeaderWorkerSet stays for its other groups.
    let leaving = || jobs.iter().filter(|job| store.placed_workload(job, &worker.name).is_none());
    let may_appear = leaving().filter_map(|job| queue.may_appear(job.kind, &job.meta.key(), store.now)).min();
    let is_left = worker.copy(&workload.meta.key()).is_some()
        || may_appear.is_some()
        || leaving().any(|job| job.on(worker).is_some() || worker.kind_state(job.kind) == KindState::Unknown);
    if is_left && gives_up_at > store.now { wait(Some(may_appear.unwrap_or(gives_up_at))) } else { Dispatch::default() }
}
