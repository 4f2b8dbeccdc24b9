//! What the reports of a MultiKueue manager say of its workers.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::annotations::ClusterState;
use berth_api::finding::{Check, Finding};
use berth_engine::{Amount, Name};
use berth_model::amounts::{in_units, some_of};
use berth_report::answers::{Detail, Why, WorkerQuota, WorkerSummary};
use berth_report::diagnosis::{Actor, Diagnosis};

use super::why::subject::{self, Subject};
use super::{View, is_in};
use crate::ids::NamespacedName;
use crate::lifecycle::conditions::{FINISHED, PODS_READY};
use crate::lifecycle::{StoredWorkload, after};
use crate::reconcilers::multikueue::{obstacle, wait_on};
use crate::remote::RemoteKind;
use crate::store::{KindState, Store, Worker};

fn workers_of<'a>(store: &'a Store, queue: &str) -> impl Iterator<Item = &'a Worker> + use<'a> {
    let config = store.catalog.multikueue_check(queue).and_then(|check| store.catalog.multikueue_config(check));
    store.workers.of_config(config.unwrap_or_default())
}

/// Each worker with the LocalQueues of the scope that send jobs to it. Without a scope, every worker.
fn users<'a>(store: &'a Store, scope: Option<&str>) -> BTreeMap<&'a Name, (&'a Worker, Vec<NamespacedName>)> {
    let mut all = BTreeMap::from_iter(
        store.workers.iter().filter(|_| scope.is_none()).map(|worker| (&worker.name, (worker, Vec::new()))),
    );
    for (namespace, queues) in store.catalog.local_queues.iter().filter(|(namespace, _)| is_in(scope, namespace)) {
        for (name, local) in queues {
            for worker in workers_of(store, &local.spec.cluster_queue) {
                all.entry(&worker.name)
                    .or_insert((worker, Vec::new()))
                    .1
                    .push((namespace.as_str().into(), name.as_str().into()));
            }
        }
    }
    all
}

pub(super) fn summaries(View { store, .. }: &View, scope: Option<&str>) -> Vec<WorkerSummary> {
    let summary = |(worker, locals): (&Worker, Vec<NamespacedName>)| {
        let count = |test: &dyn Fn(&StoredWorkload) -> bool| {
            store.workloads.iter().filter(|(_, it)| test(it) && is_in(scope, &it.meta.namespace)).count()
        };
        let (mut sums, mut seen) = (BTreeMap::<&Name, [Amount; 2]>::new(), BTreeSet::new());
        for queue in locals.iter().filter_map(|local| worker.queue(local)).filter(|queue| seen.insert(&queue.name)) {
            for (resource, nominal) in &queue.nominal {
                let [quota, used] = sums.entry(resource).or_default();
                (*quota, *used) = (
                    quota.saturating_add(*nominal),
                    used.saturating_add(queue.reserved.get(resource).copied().unwrap_or(0)),
                );
            }
        }
        let quota = |(resource, [quota, used]): (&Name, [Amount; 2])| WorkerQuota {
            resource: resource.clone(),
            quota: in_units(resource, quota),
            used: in_units(resource, used),
        };
        let state = match worker.state {
            _ if worker.failure.is_some() => "Unreachable",
            _ if !worker.is_connected() => "Connecting",
            ClusterState::Open => "Active",
            ClusterState::Cordoned => "Cordoned",
            ClusterState::Draining => "Draining",
        };
        WorkerSummary {
            name: worker.name.clone(),
            state: state.to_owned(),
            running: count(&|it| it.admission().is_some() && it.cluster() == Some(&worker.name)),
            waiting: count(&|it| it.is_nominated_to(&worker.name)),
            quotas: sums.into_iter().map(quota).collect(),
        }
    };
    users(store, scope).into_values().map(summary).collect()
}

fn has_it(worker: &Worker, workload: &StoredWorkload) -> bool {
    workload.is_nominated_to(&worker.name) || workload.cluster() == Some(&worker.name)
}

/// For each worker of its queue, why the Workload does not run there.
fn reasons<'a>(view: &View<'a>, workload: &StoredWorkload) -> Vec<(&'a Worker, String)> {
    let store = view.store;
    let reason = |worker: &'a Worker| {
        let refusal = view.reconcilers.multikueue.refusal_of_copy(&worker.name, workload);
        (
            worker,
            match has_it(worker, workload) {
                true => wait_on(worker, workload, refusal, store)
                    .unwrap_or_else(|| "It has just been sent there".to_owned()),
                false => obstacle(worker, workload, store).unwrap_or_else(|| "It has not been sent there".to_owned()),
            },
        )
    };
    workers_of(store, store.cluster_queue_of(workload).unwrap_or_default()).map(reason).collect()
}

/// None unless the Workload's queue has workers.
pub(super) fn wait_in_short(view: &View, workload: &StoredWorkload) -> Option<String> {
    let reasons = Some(reasons(view, workload)).filter(|reasons| !reasons.is_empty())?;
    let is_sent = reasons.iter().any(|(worker, _)| has_it(worker, workload));
    let shown = reasons.iter().filter(|(worker, _)| !is_sent || has_it(worker, workload));
    Some(Vec::from_iter(shown.map(|(worker, why)| format!("Cluster {}: {why}", worker.name))).join("; "))
}

pub(super) fn describe_wait(view: &View, why: &mut Why, workload: &StoredWorkload) {
    let (store, reasons) = (view.store, reasons(view, workload));
    if reasons.is_empty() {
        return;
    }
    let sent_to = some_of(
        reasons.iter().filter(|(worker, _)| has_it(worker, workload)).map(|(worker, _)| worker.name.to_string()),
    );
    why.diagnosis = match sent_to {
        Some(names) => {
            Diagnosis::new(Actor::Nobody, format!("It has its quota here, and waits to be admitted on {names}"))
        }
        None if reasons.iter().all(|(worker, _)| obstacle(worker, workload, store).is_some()) => {
            Diagnosis::new(Actor::Administrator, "It has its quota here, and no cluster can take it")
                .administrator_can("run: berth doctor")
        }
        None => return,
    };
    why.details.retain(|detail| store.catalog.multikueue_config(&detail.subject).is_none());
    why.details.extend(reasons.into_iter().map(|(worker, why)| Detail::new(format!("cluster {}", worker.name), why)));
}

pub(super) fn describe_run(View { store, .. }: &View, why: &mut Why, workload: &StoredWorkload) {
    let name = workload.cluster().unwrap_or_default();
    let worker = store.workers.get(name).filter(|_| !workload.is(FINISHED));
    let timeout = store.catalog.settings.multikueue.as_ref().map(|it| it.worker_lost_timeout).unwrap_or_default();
    let pods =
        || worker?.copy(&workload.meta.key())?.status.condition(PODS_READY).filter(|ready| ready.status != "True");
    let text = match worker.and_then(Worker::lost_since) {
        Some(since) => {
            let end = berth_model::pending::time_in_words(after(since, timeout).as_millisecond());
            format!("{name}, which cannot be reached; if that lasts until {end}, the job is queued again")
        }
        None => pods().map_or_else(|| name.to_owned(), |ready| format!("{name}. {}", ready.message)),
    };
    why.details.push(Detail::new("cluster", text));
}

pub(super) fn findings(View { store, .. }: &View, scope: Option<&str>) -> Vec<Finding> {
    let (settings, mut findings) = (&store.catalog.settings, Vec::new());
    for (name, (worker, locals)) in users(store, scope) {
        let rejoin = format!("run berth multikueue join {name} again");
        if let Some((failure, _)) = &worker.failure {
            let text = format!("Worker {name} cannot be used. {}", failure.message);
            findings.push(Check::Queues.problem(text, format!("check the network and the worker, or {rejoin}")));
            continue;
        }
        if !worker.problems.is_empty() {
            findings.push(
                Check::Queues.warning(
                    format!("Worker {name} counts as cordoned: {}", worker.problems),
                    "correct the annotation",
                ),
            );
        }
        let missing = locals.iter().filter(|local| worker.lacks_local_queue(local));
        findings.extend(some_of(missing.map(|(namespace, local)| format!("{namespace}/{local}"))).map(|names| {
            Check::Queues.problem(
                format!("Worker {name} lacks these LocalQueues, or their namespaces: {names}"),
                "create them there under the same names",
            )
        }));
        let is_ready = |local: &&NamespacedName| {
            worker.lacks_local_queue(local) || worker.queue(local).is_some_and(|queue| queue.is_active)
        };
        let inactive = locals.iter().filter(|local| {
            worker.is_listed(RemoteKind::CLUSTER_QUEUE) && worker.is_listed(RemoteKind::LOCAL_QUEUE) && !is_ready(local)
        });
        findings.extend(some_of(inactive.map(|(namespace, local)| format!("{namespace}/{local}"))).map(|names| {
            Check::Queues.problem(
                format!("On worker {name}, these LocalQueues have no active ClusterQueue: {names}"),
                "run berth doctor there",
            )
        }));
        let kinds_in = |state| {
            RemoteKind::on_workers(settings)
                .filter(move |kind| worker.kind_state(*kind) == state && store.is_served_at_home(*kind))
        };
        let names_in = |state| some_of(kinds_in(state).map(|kind| kind.name(settings)));
        findings.extend(names_in(KindState::Unserved).map(|kinds| {
            Check::Queues.warning(
                format!("Worker {name} has no CRD for {kinds}, and gets no such jobs"),
                "install their operators there",
            )
        }));
        findings.extend(
            names_in(KindState::Forbidden).map(|kinds| {
                Check::Queues.warning(format!("On worker {name}, the manager may not list {kinds}"), rejoin)
            }),
        );
    }
    findings
}

/// The workers that can be reached, each with the resources of the kinds that it serves.
pub(crate) fn connected(
    View { store, .. }: &View,
    scope: Option<&str>,
) -> Vec<(Name, Vec<berth_install::multikueue::WorkerRule>)> {
    let of_worker = |(worker, _): (&Worker, _)| {
        let mut rules = berth_install::multikueue::worker_rules(&store.catalog.settings);
        let kind_of = |plural: &str| {
            berth_model::jobs::JOB_KINDS.iter().find(|kind| kind.plural == plural).map(|kind| RemoteKind::of_job(kind))
        };
        rules.retain(|rule| {
            kind_of(rule.resource).is_none_or(|kind| worker.is_listed(kind) || rule.optional_for.is_some())
        });
        worker.is_connected().then(|| (worker.name.clone(), rules))
    };
    users(store, scope).into_values().filter_map(of_worker).collect()
}

/// Where the pods of a job are.
pub(crate) struct RemoteRun {
    pub(crate) cluster: Name,
    /// The Workload names that its pods carry.
    pub(crate) workloads: Vec<Name>,
    /// Set for a batch Job, whose pods can be selected by its name.
    pub(crate) job_name: Option<Name>,
}

/// None unless a worker has the job. `job` is `KIND/NAME`.
pub(crate) fn remote_run(view @ View { store, .. }: &View, namespace: &str, job: &str) -> Option<RemoteRun> {
    let Subject::Workload(id) = subject::find(view, namespace, job).ok()? else { return None };
    let workload = store.workloads.get(id)?;
    let worker = store.workers.get(workload.cluster()?)?;
    let siblings =
        workload.owner().into_iter().flat_map(|owner| store.workloads.owned_by(&owner.uid)).map(|(_, it)| it);
    // Only under a copy of this manager's, since the worker may have jobs of its own with any name.
    let is_copied = |it: &&StoredWorkload| {
        it.meta.namespace == workload.meta.namespace && worker.copy(&it.meta.key()).is_some_and(|copy| copy.is_of(it))
    };
    let workloads = siblings
        .chain([workload])
        .filter(is_copied)
        .flat_map(|it| [it.name_on_pods().1, it.meta.name.clone()])
        .collect();
    let job_name = store.job_of(workload).filter(|job| job.digest.kind.is_batch_job()).map(|job| job.meta.name.clone());
    Some(RemoteRun { cluster: worker.name.clone(), workloads, job_name })
}
