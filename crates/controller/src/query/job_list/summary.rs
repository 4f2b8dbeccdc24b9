//! All that the `jobs` report says of one job.

use std::collections::BTreeMap;

use berth_engine::{Amount, Name, Time};
use berth_model::amounts::{dominant_request, in_units, size_in_words};
use berth_report::answers::{FlavorAmount, JobFilter, JobPhase, JobSummary, PodsOnNode};
use jiff::Timestamp;

use super::Row;
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::FINISHED;
use crate::query::forecast::Outlook;
use crate::query::job_state::{live_pods, own_pods, phase, pods_in_words, time_limit, trial_note};
use crate::query::names::{subject, title};
use crate::query::{View, WorkloadView, why};
use crate::store::JobRecord;

fn moment(time: Time) -> Option<Timestamp> {
    Timestamp::from_millisecond(time).ok()
}

/// What the Workload holds, has held or requests of the resource that best describes its size.
pub(super) fn amounts(view: &View, WorkloadView { stored, entry, .. }: WorkloadView) -> Vec<FlavorAmount> {
    let mut parts = Vec::<(Option<Name>, (Name, Amount))>::new();
    if let Some(admission) = &stored.status.admission {
        // When a job finishes, all its pods are reclaimable.
        let reclaimable = if stored.is(FINISHED) { &[] } else { &stored.status.reclaimable_pods[..] };
        let held = stored.spec.held(admission, view.store.catalog.effective_reclaimable(reclaimable));
        parts.extend(held.resources().map(|held| (Some(held.flavor.clone()), (held.resource.clone(), held.amount))));
    } else {
        let queued = entry.pending_workload().map(|workload| workload.pod_sets.to_vec());
        for pods in
            queued.or_else(|| view.counted_pod_sets(stored, &stored.status.reclaimable_pods)).unwrap_or_default()
        {
            let total = |(resource, each): (Name, Amount)| (None, (resource, each.saturating_mul(pods.count.into())));
            parts.extend(pods.requests.into_iter().map(total));
        }
    }
    let requests = Vec::from_iter(parts.iter().map(|(_, request)| request.clone()));
    let Some((resource, _)) = dominant_request(&requests) else { return Vec::new() };
    let mut by_flavor = BTreeMap::<_, f64>::new();
    for (flavor, (_, amount)) in parts.into_iter().filter(|(_, (name, amount))| name == resource && *amount > 0) {
        *by_flavor.entry(flavor).or_default() += in_units(resource, amount);
    }
    by_flavor.into_iter().map(|(flavor, amount)| FlavorAmount { flavor, resource: resource.clone(), amount }).collect()
}

/// `nodes` has a name for each pod.
fn count_by_node<'a>(nodes: impl Iterator<Item = &'a Name>) -> Vec<PodsOnNode> {
    let mut counts = BTreeMap::new();
    nodes.for_each(|node| *counts.entry(node).or_default() += 1);
    counts.into_iter().map(|(node, pods)| PodsOnNode { node: node.clone(), pods }).collect()
}

/// Once the Workload has finished, its finished pods count too.
fn pods_by_node(View { store, .. }: &View, stored: &StoredWorkload) -> Vec<PodsOnNode> {
    let ended = stored.is(FINISHED).then(|| store.ended_pods.nodes_of(&stored.name_on_pods())).into_iter().flatten();
    count_by_node(live_pods(store, stored).filter_map(|pod| pod.digest.node.as_ref()).chain(ended))
}

pub(super) fn of_workload(
    view: &View,
    workload @ WorkloadView { id, stored, .. }: WorkloadView,
    (row, outlook): (&Row, Option<&Outlook>),
    visible: Option<&str>,
) -> JobSummary {
    let (stage, described) = (phase(view.store, stored), why::describe_state(view, workload, visible));
    let (reason, start) = match (stage, outlook) {
        (JobPhase::Waiting, Some(outlook)) => (outlook.short_reason(), Some(outlook.start(view, visible))),
        (JobPhase::Starting | JobPhase::Running, _) => {
            let trial = trial_note(stored).map(|note| format!(". {note}")).unwrap_or_default();
            (pods_in_words(view.store, stored) + &trial, None)
        }
        _ => (described.diagnosis.cause, described.start),
    };
    let last_run = stored.timed_out_at().and_then(|_| stored.earlier_runs().pop());
    let time_left = || {
        let held = view.engine().workload(id).filter(|_| stored.may_run())?;
        view.store.catalog.cluster().queues.get(&held.queue)?.time_left(held)
    };
    JobSummary {
        namespace: row.namespace.clone(),
        job: title(stored),
        subject: subject(view.store, stored),
        workload: Some(stored.meta.name.clone()),
        user: stored.spec.user.clone(),
        local_queue: Some(stored.spec.queue.clone()),
        cluster_queue: view.store.cluster_queue_of(stored).map(Into::into),
        cluster: stored.cluster().map(Into::into),
        state: row.state,
        stage,
        has_succeeded: match stored.true_condition(FINISHED).map(|end| &*end.reason) {
            Some("Succeeded") => Some(true),
            Some("Failed") => Some(false),
            _ => None,
        },
        evictions: stored.evictions(),
        time_limit_seconds: time_limit(view, stored).map(|limit| limit / 1000),
        reason,
        position: row.position,
        priority: Some(stored.spec.priority),
        size: view.counted_pod_sets(stored, &[]).map(|pod_sets| size_in_words(&pod_sets)),
        amounts: amounts(view, workload),
        nodes: pods_by_node(view, stored),
        submitted_at: stored.meta.created_at(),
        since: described.since,
        started_at: stored.started_at().or_else(|| Some(last_run.as_ref()?.began)).and_then(moment),
        ended_at: stored.true_since(FINISHED).and_then(moment).or(stored.timed_out_at()),
        limit_at: stored.started_at().zip(time_left()).and_then(|(start, left)| moment(start.saturating_add(left))),
        start,
        has_reservation: outlook.is_some_and(|outlook| outlook.has_reservation),
    }
}

pub(super) fn of_job(view: &View, job: &JobRecord, state: JobFilter) -> JobSummary {
    let described = why::describe_job(view, job);
    JobSummary {
        namespace: described.namespace,
        subject: described.job.clone(),
        job: described.job,
        workload: None,
        user: described.user,
        local_queue: described.local_queue,
        cluster_queue: None,
        cluster: None,
        state,
        stage: described.stage,
        has_succeeded: job.digest.progress.outcome.as_ref().map(|outcome| outcome.succeeded),
        evictions: 0,
        time_limit_seconds: None,
        reason: described.diagnosis.cause,
        position: None,
        priority: None,
        size: None,
        amounts: Vec::new(),
        nodes: count_by_node(own_pods(view.store, job).filter_map(|pod| pod.digest.node.as_ref())),
        submitted_at: job.meta.created_at(),
        since: described.since,
        started_at: None,
        ended_at: None,
        limit_at: None,
        start: None,
        has_reservation: false,
    }
}
