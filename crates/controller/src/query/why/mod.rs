//! `berth why`: where one job stands. [`begin`] says all that is known at once, and returns what is left to find out.

mod admitted;
mod queued;
pub(super) mod subject;

use std::time::Duration;

use berth_api::keys;
use berth_api::resources::{CheckState, Condition};
use berth_engine::Amount;
use berth_model::accounting::IntervalEnd;
use berth_model::amounts::{dominant_request, in_units, several, short_name, size_in_words};
use berth_model::jobs::SuspendMode;
use berth_model::pending::{PendingCategory, time_in_words};
use berth_report::answers::{Detail, JobPhase, LastEviction, StartEstimate, Why};
use berth_report::diagnosis::{Actor, Diagnosis, diagnose, why_not_queued};
use berth_report::messages::{AWAITING_CHECKS, EARLIER_PREFIX, IN_BACKOFF, with_preemptor_named};
use jiff::Timestamp;

pub(crate) use self::admitted::PodSearch;
pub(crate) use self::queued::finish;
use self::queued::{Forecast, QueuedSnapshot};
use self::subject::Subject;
use super::forecast::Effort;
use super::job_state::{live_pods, phase_apart_from_pods};
use super::names::{job_title, title};
use super::{View, WorkloadView, is_in, stops};
use crate::ids::JobId;
use crate::lifecycle::conditions::{ADMITTED, EVICTED, FINISHED, QUOTA_RESERVED};
use crate::lifecycle::job::priority;
use crate::lifecycle::{Event, StoredWorkload, after};
use crate::scheduler::{QueueState, notice};
use crate::store::JobRecord;

const NO_PODS: &str = "It needs no pods now, so it needs no quota";

/// A job that has no Workload after this long is not going to get one by itself.
const WORKLOAD_DELAY: Duration = Duration::from_secs(60);

/// What is left to find out.
pub(crate) enum NextStep {
    None,
    /// The job is queued: call [`NextStep::run_forecast`], off the scheduler's thread.
    Forecast(Box<QueuedSnapshot>),
    /// The forecast has run: call [`finish`].
    Finish(Box<Forecast>),
    /// The job is admitted or has failed: look at its pods.
    SearchPods(PodSearch),
}

impl NextStep {
    /// Runs the forecast, if that is the step.
    pub(crate) fn run_forecast(self, effort: Effort) -> Self {
        if let Self::Forecast(snapshot) = self { Self::Finish(Box::new(snapshot.forecast(effort))) } else { self }
    }
}

/// `job` is `KIND/NAME`, or a name alone.
pub(crate) fn begin(
    view: &View,
    (namespace, job): (&str, &str),
    visible: Option<&str>,
) -> Result<(Why, NextStep), String> {
    Ok(match subject::find(view, namespace, job)? {
        Subject::Workload(id) => {
            let workload = view.workload(id).ok_or("its Workload has just been deleted; ask again")?;
            describe_workload(view, workload, visible)
        }
        Subject::Job(job) => (describe_job(view, job), NextStep::None),
    })
}

fn changed_at(condition: &Condition) -> Timestamp {
    condition.last_transition_time.0
}

fn set_waiting(why: &mut Why, category: PendingCategory, diagnosis: Diagnosis) {
    why.stage = JobPhase::Waiting;
    why.category = Some(category);
    why.diagnosis = diagnosis;
}

/// What Berth has found wrong with the job. A standby knows this only of pods.
fn warning<'a>(view: &View<'a>, id: JobId) -> Option<&'a Event> {
    let planned = if let JobId::Pod(pod) = id { view.reconcilers.pod_groups.warning(pod) } else { None };
    planned.or_else(|| view.warnings.get(&id))
}

/// For a job without a Workload.
pub(super) fn describe_job(view: &View, job: &JobRecord) -> Why {
    let mut why = Why { at: view.store.now, namespace: job.meta.namespace.clone(), ..Why::default() };
    let (catalog, progress) = (&view.store.catalog, &job.digest.progress);
    why.job = job_title(job);
    why.user = job.digest.user.clone();
    why.local_queue = job.digest.queue.clone();
    if let Some(outcome) = &progress.outcome {
        why.stage = JobPhase::Finished;
        why.diagnosis =
            Diagnosis::new(Actor::Nobody, if outcome.succeeded { "It has succeeded" } else { "It has failed" });
        return why;
    }
    why.since = Some(job.meta.created_at());
    let group = if let JobId::Pod(pod) = job.id { view.store.pod_groups.of(pod) } else { None };
    let mut whole_group =
        [job.id].into_iter().chain(group.into_iter().flat_map(|group| &group.members).copied().map(JobId::Pod));
    let fault = (priority(&job.digest, catalog).err().map(|missing| missing.message))
        .or_else(|| job.digest.fault.as_ref().map(ToString::to_string))
        .or_else(|| whole_group.find_map(|id| warning(view, id)).map(|event| event.message.clone()));
    if let Some(diagnosis) = why_not_queued(catalog, &job.meta.namespace, &job.digest).filter(|_| job.pod.is_none()) {
        why.diagnosis = diagnosis;
    } else if progress.is_on_hold
        || (job.digest.kind.suspend_mode == SuspendMode::GatePodGroups && progress.groups == 0)
    {
        why.diagnosis = Diagnosis::new(Actor::Nobody, NO_PODS);
    } else if let Some(cause) = fault {
        set_waiting(&mut why, PendingCategory::Misconfigured, Diagnosis::new(Actor::User, cause));
    } else if let Some(name) = job.digest.prebuilt_workload.as_ref().filter(|_| job.pod.is_none()) {
        let cause = format!("It waits for its prebuilt Workload {name}");
        set_waiting(
            &mut why,
            PendingCategory::Gated,
            Diagnosis::new(Actor::User, cause).user_can("create that Workload"),
        );
    } else if !view.is_leading && after(job.meta.created_at(), WORKLOAD_DELAY) <= view.store.now {
        // Only the leader has seen why it could not create the Workload, and has put that in an Event.
        let step = format!("run: kubectl describe {} -n {}", why.job, why.namespace);
        let diagnosis = Diagnosis::new(Actor::User, "It has no Workload. Its Events give the cause").user_can(step);
        set_waiting(&mut why, PendingCategory::Misconfigured, diagnosis);
    } else {
        let cause = "It has no Workload yet; ask again in a moment";
        set_waiting(&mut why, PendingCategory::Unjudged, Diagnosis::new(Actor::Nobody, cause));
    }
    why
}

fn describe_workload(view: &View, workload: WorkloadView, visible: Option<&str>) -> (Why, NextStep) {
    let (stored, mut why) = (workload.stored, describe_state(view, workload, visible));
    why.job = title(stored);
    why.user = stored.spec.user.clone();
    why.workload = Some(stored.meta.name.clone());
    why.asks = view.counted_pod_sets(stored, &[]).map(|pod_sets| size_in_words(&pod_sets));
    why.details.splice(..0, admitted::partial_admission(stored));
    if let Some((_, running)) = view.store.predecessor(stored).filter(|_| why.stage == JobPhase::Waiting) {
        let pods = several(live_pods(view.store, running).count(), "pod");
        why.details.push(Detail::new("elastic job", format!("it waits to grow, and keeps the {pods} that it has")));
    }
    why.local_queue = Some(stored.spec.queue.clone());
    why.cluster_queue = view.store.cluster_queue_of(stored).map(Into::into);
    why.earlier = last_eviction(view, stored, visible);
    let next = match (why.stage, workload.entry.pending_workload()) {
        (JobPhase::Running | JobPhase::Stopping | JobPhase::Finished, _) if stored.cluster().is_some() => {
            super::workers::describe_run(view, &mut why, stored);
            NextStep::None
        }
        (JobPhase::Finished, _) if stored.has_finished_as("Failed") => {
            PodSearch::of(view, stored).map_or(NextStep::None, NextStep::SearchPods)
        }
        (JobPhase::Running, _) => {
            why.details.extend(admitted::coming_eviction(view, workload.id));
            admitted::describe(view, &mut why, stored)
        }
        (JobPhase::Waiting, Some(queued)) if stored.admission().is_none() => {
            NextStep::Forecast(Box::new(QueuedSnapshot::of(view, workload, queued)))
        }
        _ => NextStep::None,
    };
    (why, next)
}

/// The Workload's stage and its cause, as far as they are known without a forecast and without its pods.
pub(super) fn describe_state(view: &View, workload: WorkloadView, visible: Option<&str>) -> Why {
    let (stored, eviction) = (workload.stored, workload.stored.true_condition(EVICTED));
    let (namespace, stage) = (stored.meta.namespace.clone(), phase_apart_from_pods(stored));
    let mut why = Why { at: view.store.now, namespace, stage, ..Why::default() };
    let no_action = |cause: &str| Diagnosis::new(Actor::Nobody, cause);
    let (since, diagnosis) = match stage {
        JobPhase::Finished => {
            let end = stored.true_condition(FINISHED);
            let cause = end.map(|end| format!("{}. {}", end.reason, end.message)).unwrap_or_default();
            (end, no_action(cause.trim_end_matches([' ', '.'])))
        }
        JobPhase::Stopping => {
            why.stopping.push(stops::stopping(view, workload.id, visible));
            let notice = notice::running_until(view.store, stored).map(|end| time_in_words(end.as_millisecond()));
            why.details.extend(
                notice.map(|end| Detail::new("notice", format!("its pods run until {end}, to save their work"))),
            );
            (eviction, no_action("It keeps its quota until its pods have stopped"))
        }
        JobPhase::Deactivated => (eviction, diagnose_deactivation(stored)),
        JobPhase::NotQueued => (stored.status.condition(QUOTA_RESERVED), no_action(NO_PODS)),
        JobPhase::Starting | JobPhase::Running => (stored.true_condition(ADMITTED), no_action("It is admitted")),
        JobPhase::Waiting => {
            why.since = Some(eviction.map_or(stored.meta.created_at(), changed_at));
            if stored.admission().is_some() {
                describe_open_checks(&mut why, stored);
                super::workers::describe_wait(view, &mut why, stored);
            } else if workload.entry.pending_workload().is_none() {
                describe_blocked(view, &mut why, workload);
            }
            return why;
        }
    };
    Why { since: since.map(changed_at), diagnosis, ..why }
}

fn diagnose_deactivation(stored: &StoredWorkload) -> Diagnosis {
    if stored.timed_out_at().is_some() {
        let step = format!("delete it, and submit it again with a longer time limit (label {})", keys::TIME_LIMIT);
        return Diagnosis::new(Actor::User, "It has reached its time limit").user_can(step);
    }
    let resume = format!("run: berth resume workload {} -n {}", stored.meta.name, stored.meta.namespace);
    let diagnosis = Diagnosis::new(Actor::Administrator, "Its Workload is deactivated (spec.active is false)");
    diagnosis.user_can("delete it, and submit it again").administrator_can(resume)
}

/// For a pending Workload that is not in its pending queue.
fn describe_blocked(view: &View, why: &mut Why, WorkloadView { stored, entry, .. }: WorkloadView) {
    let (catalog, namespace) = (&view.store.catalog, &*stored.meta.namespace);
    let reason = match &entry.state {
        QueueState::Blocked(reason) => Some((**reason).clone()),
        _ => catalog.route(namespace, &stored.spec.queue).err(),
    };
    why.start = Some(StartEstimate::not_in_queue(reason.as_ref()));
    if let Some(reason) = reason {
        return set_waiting(why, reason.category(), diagnose(catalog, namespace, &reason));
    }
    set_waiting(why, PendingCategory::Backoff, Diagnosis::new(Actor::Nobody, IN_BACKOFF));
    let requeue_at = stored.status.requeue_state.as_ref().and_then(|state| Some(state.requeue_at.as_ref()?.0));
    if let Some(until) = requeue_at.or(entry.backoff_until) {
        let left = Duration::from_secs(until.duration_since(view.store.now).as_secs().max(0).unsigned_abs());
        why.details.push(Detail::new("queued again", format!("in {}", berth_api::duration::format(left))));
    }
}

/// For a Workload that has quota and is not admitted yet.
fn describe_open_checks(why: &mut Why, stored: &StoredWorkload) {
    set_waiting(why, PendingCategory::Checks, Diagnosis::new(Actor::Nobody, AWAITING_CHECKS));
    why.start = Some(StartEstimate::awaiting_checks());
    let open = stored.status.admission_checks.iter().filter(|check| check.state != CheckState::Ready);
    let words = |state, message: &str| format!("{state:?}. {message}").trim_end_matches([' ', '.']).to_owned();
    why.details.extend(open.clone().map(|check| Detail::new(&check.name, words(check.state, &check.message))));
    if open.count() == 0 {
        why.diagnosis.cause =
            "It has its quota, and waits for room on the nodes that were provisioned for it".to_owned();
    }
}

fn last_eviction(view: &View, stored: &StoredWorkload, visible: Option<&str>) -> Option<LastEviction> {
    let message = stored.status.condition(EVICTED)?.message.trim_start_matches(EARLIER_PREFIX);
    let with_name = with_preemptor_named(message, |uid| {
        let preemptor = view.scheduler.cache.runs.any_record_of(uid, view.store)?;
        is_in(visible, &preemptor.namespace).then(|| format!("{}/{}", preemptor.namespace, preemptor.job))
    });
    let run = stored.earlier_runs().into_iter().rfind(|run| run.ending != IntervalEnd::Resized);
    let lost = run.as_ref().filter(|_| !stored.is_releasing_quota()).and_then(|run| {
        let held =
            Vec::from_iter(run.admission().resources().map(|assigned| (assigned.resource.clone(), assigned.amount)));
        let (resource, _) = dominant_request(&held)?;
        let amounts = held.iter().filter(|(name, _)| name == resource).map(|(_, amount)| *amount);
        let hours =
            in_units(resource, amounts.fold(0, Amount::saturating_add)) * (run.until - run.began) as f64 / 3_600_000.0;
        (hours >= 0.05).then(|| format!("{hours:.1} {}-hours", short_name(resource)))
    });
    let ended_at = run.and_then(|run| Timestamp::from_millisecond(run.until).ok());
    Some(LastEviction {
        at: stored.true_condition(EVICTED).map(changed_at).or(ended_at),
        text: with_name.unwrap_or_else(|| message.to_owned()),
        times: stored.evictions().max(1),
        lost,
    })
}
