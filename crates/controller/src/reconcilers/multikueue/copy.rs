//! The next request for the copy of a Workload on one worker.

use std::time::Duration;

use berth_api::json::patch::set;
use berth_api::resources::{AdmissionCheck, PreemptionGatePosition, PreemptionGateState};
use berth_api::validation::RESOURCE_IN_USE_FINALIZER;
use berth_model::jobs::POD;
use berth_model::multikueue::workload_for_worker;
use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::queue::RemoteAction::{self, Send, Wait};
use super::{Site, job};
use crate::ids::NamespacedName;
use crate::lifecycle::conditions::{ADMITTED, BLOCKED_ON_GATES, FINISHED, api_time, finished};
use crate::lifecycle::{StoredWorkload, after};
use crate::managed_fields::without_managed_fields;
use crate::remote::RemoteKind;
use crate::request::{Request, Verb, without_finalizer};
use crate::store::{HomeJob, RemoteCopy};
use crate::watched_kind::WatchedKind;

const KIND: WatchedKind = WatchedKind::Workload;
/// A copy that the worker has rejected is made again no more often than this.
const MIN_LIFETIME: Duration = Duration::from_secs(30);
/// How long one worker may preempt before the next may too.
const GATE_INTERVAL: Duration = Duration::from_secs(300);

/// None unless the Workload's quota is stored.
pub(super) fn manifest(Site { store, rules, .. }: Site, workload: &StoredWorkload) -> Option<Value> {
    // The other groups of a LeaderWorkerSet have no choice of workers, and so nothing to wait for.
    let is_gated = rules.orchestrates_preemption
        && workload.cluster().is_none()
        && super::nomination::cluster_of_siblings(workload, store).is_none();
    Some(workload_for_worker(&without_managed_fields(workload.json.as_deref()?), is_gated, rules))
}

pub(super) fn reconcile(site @ Site { store, worker, .. }: Site, name: &NamespacedName) -> RemoteAction {
    let named = store.workload_named(name).map(|(_, workload)| workload);
    let Some(copy) = worker.copy(name) else {
        return named.and_then(|workload| create(site, workload)).map_or(Wait(None), Send);
    };
    if copy.meta.is_deleting() {
        let has_finalizer = copy.meta.has_finalizer(RESOURCE_IN_USE_FINALIZER);
        return if has_finalizer {
            patch(copy, vec![without_finalizer(&copy.meta, RESOURCE_IN_USE_FINALIZER)])
        } else {
            Wait(None)
        };
    }
    let is_here = |workload: &&StoredWorkload| workload.cluster() == Some(&worker.name);
    let own = named.filter(|workload| copy.is_of(workload) && store.admitted_successor(workload).is_none());
    let later_slice =
        copy.first_slice.as_ref().and_then(|first| store.workload_for_pods(&(name.0.clone(), first.clone())));
    let later_slice = later_slice
        .map(|(_, slice)| slice)
        .filter(|slice| slice.meta.name != name.1 && slice.admission().is_some())
        .filter(is_here);
    let kept = match (own, later_slice) {
        (_, Some(slice)) if slice.is_releasing_quota() => stop(site, slice, copy),
        (_, Some(slice)) => {
            let has_taken_over =
                worker.copy(&slice.meta.key()).is_some_and(|next| next.may_run() && next.meta.controller().is_some());
            (!has_taken_over).then(|| Wait(Some(after(store.now, MIN_LIFETIME))))
        }
        (Some(own), None) if is_here(&own) && own.keeps_quota() => Some(update(site, own, copy)),
        (Some(own), None) if is_here(&own) && own.is_releasing_quota() => stop(site, own, copy),
        (Some(own), None) if own.is_nominated_to(&worker.name) && copy.is_alive() => Some(update(site, own, copy)),
        (Some(own), None) if own.is_nominated_to(&worker.name) => {
            Some(after(copy.meta.created_at(), MIN_LIFETIME)).filter(|at| *at > store.now).map(|at| Wait(Some(at)))
        }
        (Some(own), None) => site.kept_until(own).map(|until| Wait(Some(until))),
        (None, None) => None,
    };
    let is_left =
        || named.is_some_and(|it| copy.is_of(it) && site.is_left_to_other_name(it, (RemoteKind::WORKLOAD, name)));
    kept.unwrap_or_else(|| if is_left() { Wait(Some(after(store.now, MIN_LIFETIME))) } else { delete(site, copy) })
}

/// Kueue removes the finalizers of a group's pods only while their Workload exists and is finished.
fn delete(Site { store, worker, .. }: Site, copy: &RemoteCopy) -> RemoteAction {
    let pods = copy.meta.owner_references.iter().filter(|owner| owner.kind == POD.kind);
    let mut pods = pods.filter_map(|owner| {
        worker.job(RemoteKind::of_job(POD), &(copy.meta.namespace.clone(), owner.name.as_str().into()))
    });
    if copy.meta.controller().is_some() || pods.next().is_none() {
        return Send(Request::delete(KIND, &copy.meta));
    }
    if copy.status.is_true(FINISHED) {
        return Wait(Some(after(store.now, Duration::from_secs(1))));
    }
    let end = json!({"type": FINISHED, "status": "True", "reason": finished::OUT_OF_SYNC, "message": "The manager has withdrawn it", "lastTransitionTime": api_time(store.now)});
    let conditions = Value::from_iter(copy.status.conditions.iter().map(|it| json!(it)).chain([end]));
    Send(Request::patch(KIND, &copy.meta, vec![set("/status/conditions", conditions)]).on_status())
}

fn patch(copy: &RemoteCopy, operations: Vec<PatchOperation>) -> RemoteAction {
    Send(Request::patch(KIND, &copy.meta, operations))
}

fn create(site @ Site { store, worker, queue, .. }: Site, workload: &StoredWorkload) -> Option<Request> {
    let is_new_slice = workload.cluster() == Some(&worker.name) && workload.keeps_quota() && !workload.is(ADMITTED);
    let is_nominated = workload.is_nominated_to(&worker.name) && worker.state == Default::default();
    // A job that is left from an earlier run would adopt the copy, and start although no worker has been chosen.
    let has_stale_job = || {
        !store.remote_kind_of(workload).is_some_and(|kind| worker.is_listed(kind))
            || store.home_jobs_of(workload).iter().any(|job| {
                (job.on(worker).is_some() || queue.may_appear(job.kind, &job.meta.key(), store.now).is_some())
                    && store.placed_workload(job, &worker.name).is_none()
            })
    };
    let body = manifest(site, workload).filter(|_| is_new_slice || (is_nominated && !has_stale_job()))?;
    Some(Request::new(Verb::Create, KIND.collection(&workload.meta.namespace), &body))
}

/// Has the worker stop the job. The copy's quota is then released once the pods are gone. None after that.
fn stop(site: Site, workload: &StoredWorkload, copy: &RemoteCopy) -> Option<RemoteAction> {
    let gives_up_at = site.gives_up_at(workload);
    let is_sent = |job: &HomeJob| {
        job.on(site.worker).is_some() || site.queue.may_appear(job.kind, &job.meta.key(), site.store.now).is_some()
    };
    // Kueue releases an admitted Workload's quota only through its job.
    let has_job = !copy.meta.owner_references.is_empty() || site.store.home_jobs_of(workload).iter().any(is_sent);
    let may_have_pods = copy.holds_quota() && has_job && gives_up_at > site.store.now;
    may_have_pods
        .then(|| if copy.is_active { patch(copy, vec![set("/spec/active", false)]) } else { Wait(Some(gives_up_at)) })
}

/// A running Workload can change its priority, and an elastic job can shrink.
fn update(site @ Site { store, .. }: Site, workload: &StoredWorkload, copy: &RemoteCopy) -> RemoteAction {
    let (spec, mut operations) = (&workload.spec, Vec::new());
    if spec.priority != copy.priority {
        operations.push(set("/spec/priority", spec.priority));
        operations.extend(spec.priority_class.as_ref().map(|class| set("/spec/priorityClassRef", class)));
    }
    let shrunk = spec
        .pod_sets
        .iter()
        .zip(&copy.counts)
        .enumerate()
        .filter(|(_, (pods, count))| workload.slice.is_some() && pods.count < **count);
    let shrunk =
        Vec::from_iter(shrunk.map(|(index, (pods, _))| set(format!("/spec/podSets/{index}/count"), pods.count)));
    // The job shrinks first, so that its pods never exceed the copy's quota.
    if !shrunk.is_empty()
        && store.home_jobs_of(workload).iter().all(|home| job::changes(site, home, workload).is_empty())
    {
        operations.extend(shrunk);
    }
    if operations.is_empty() || copy.status.is_true(FINISHED) {
        open_gate_in_turn(site, workload, copy)
    } else {
        patch(copy, operations)
    }
}

/// One worker may preempt at a time, starting with the one that has been ready to for the longest.
fn open_gate_in_turn(
    Site { store, rules, worker, .. }: Site,
    workload: &StoredWorkload,
    copy: &RemoteCopy,
) -> RemoteAction {
    let blocked_since = |copy: &RemoteCopy| {
        Some(copy.true_condition(BLOCKED_ON_GATES).filter(|_| copy.gate_opened_at().is_none())?.last_transition_time.0)
    };
    if !rules.orchestrates_preemption || blocked_since(copy).is_none() {
        return Wait(None);
    }
    let nominated =
        || store.workers.iter().filter(|other| workload.is_nominated_to(&other.name) && other.is_connected());
    let copies = || nominated().filter_map(|other| Some((&other.name, other.copy(&workload.meta.key())?)));
    let first = copies().filter_map(|(name, copy)| Some((blocked_since(copy)?, name))).min();
    let due_at =
        copies().filter_map(|(_, copy)| copy.gate_opened_at()).max().map(|latest| after(latest, GATE_INTERVAL));
    if first.is_some_and(|(_, name)| *name != worker.name) || due_at.is_some_and(|at| at > store.now) {
        return Wait(due_at.filter(|at| *at > store.now));
    }
    let open = PreemptionGateState {
        name: AdmissionCheck::MULTIKUEUE.to_owned(),
        position: PreemptionGatePosition::Open,
        last_transition_time: api_time(store.now),
    };
    Send(Request::patch(KIND, &copy.meta, vec![set("/status/preemptionGates", [open])]).on_status())
}
