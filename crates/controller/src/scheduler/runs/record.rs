//! Makes the record of a run from what a Workload shows of it.

use berth_engine::{Admission, Name, Time};
use berth_model::accounting::{EndNote, IntervalEnd, PriceList, UsageInterval};
use berth_model::history::{MAX_NODES, Outcome, Preemptor, Run, RunPods, RunResource, moment, plain, run_id};
use berth_model::jobs::QueuedPod;
use berth_report::messages::{preemptor_of, with_preemptor_named};

use crate::lifecycle::conditions::{EVICTED, EvictionReason, FINISHED, PREEMPTED, finished};
use crate::lifecycle::title::title;
use crate::lifecycle::{MAX_EXECUTION_TIME_EXCEEDED, StoredWorkload};
use crate::scheduler::engine_input;
use crate::store::Store;

pub(super) struct Records<'a> {
    store: &'a Store,
    stored: &'a StoredWorkload,
    prices: &'a PriceList,
    pub(super) notes: Vec<UsageInterval>,
}

/// A record that says only which job it is about.
pub(super) fn about(stored: &StoredWorkload) -> Run {
    Run {
        namespace: stored.meta.namespace.clone(),
        job: plain(&title(stored)),
        workload: stored.meta.name.clone(),
        user: stored.spec.user.clone(),
        local_queue: plain(&stored.spec.queue).into(),
        priority: stored.spec.priority,
        submitted_at: stored.meta.created_at(),
        ..Run::default()
    }
}

/// What the status says of the Workload's pods and of its eviction, if any.
pub(super) fn end_note(stored: &StoredWorkload, repeat: u32, mut nodes: Vec<Name>) -> EndNote {
    let (eviction, node_count) = (stored.true_condition(EVICTED), nodes.len());
    nodes.truncate(MAX_NODES);
    EndNote {
        repeat,
        reason: eviction.map(|eviction| plain(&eviction.reason)).unwrap_or_default(),
        message: eviction.map(|eviction| plain(&eviction.message)).unwrap_or_default(),
        rule: stored.true_condition(PREEMPTED).map(|preemption| plain(&preemption.reason)),
        pods: stored.status.admission.as_ref().map_or(0, |admission| stored.spec.held(admission, &[]).pods()),
        nodes: (nodes, node_count),
        cluster: stored.cluster().map(|name| plain(name).into()),
    }
}

pub(super) fn id_of_note(stored: &StoredWorkload, note: &UsageInterval) -> Name {
    run_id(&stored.meta.uid, Some((note.began, note.repeat())))
}

/// The UID of the Workload that has preempted the run. Until [`name_preemptor`], the message has it.
pub(super) fn preemptor_uid(run: &Run) -> Option<&str> {
    run.preemptor.as_ref()?;
    preemptor_of(run.message.as_deref()?).map(|(uid, _)| uid)
}

/// `other` is any record of the preemptor.
pub(super) fn name_preemptor(run: &mut Run, other: Option<Run>) {
    let (Some(preemptor), Some(message)) = (&mut run.preemptor, &mut run.message) else { return };
    preemptor.cluster_queue = preemptor_of(message).map(|(_, queue)| queue.into());
    if let Some(Run { namespace, job, user, .. }) = other {
        (preemptor.namespace, preemptor.job, preemptor.user) = (Some(namespace), Some(job), user);
    }
    with_preemptor_named(message, |_| None).into_iter().for_each(|nameless| *message = nameless);
}

fn has_used_its_time(run: &Run) -> bool {
    run.span().zip(run.time_limit_seconds).is_some_and(|([start, end], limit)| (end - start) / 1000 >= limit)
}

fn set_eviction(run: &mut Run, end: &EndNote, is_preempted: bool) {
    run.outcome = match &end.reason {
        _ if is_preempted => Outcome::Preempted,
        reason if reason.ends_with(MAX_EXECUTION_TIME_EXCEEDED) => Outcome::TimedOut,
        _ => Outcome::Evicted,
    };
    run.message = Some(plain(&end.message)).filter(|message| !message.is_empty());
    let rule = plain(end.rule.as_deref().unwrap_or_default());
    run.preemptor = is_preempted.then(|| Preemptor { rule, ..Preemptor::default() });
}

impl<'a> Records<'a> {
    pub(super) fn of(stored: &'a StoredWorkload, store: &'a Store, prices: &'a PriceList) -> Self {
        Self { store, stored, prices, notes: stored.earlier_runs() }
    }

    /// When the run began that the status shows, and how many runs began in that second before it.
    pub(super) fn last_start(&self) -> Option<(Time, u32)> {
        let start = self.stored.start_of_last_run(&self.notes)?;
        Some((start, UsageInterval::next_repeat(&self.notes, start)))
    }

    fn with_request(&self, id: Name) -> Run {
        let (stored, (limit, _)) = (self.stored, engine_input::time_limit(self.store, self.stored).for_engine(0));
        let charged = self.store.catalog.pod_sets(&stored.meta.namespace, &stored.spec, &[]).unwrap_or_default();
        let pod_sets = stored.spec.pod_sets.iter().zip(&*charged).map(|(pods, charged)| RunPods::of(pods, charged));
        Run {
            id,
            cluster_queue: self.store.cluster_queue_of(stored).map(|name| plain(name).into()),
            time_limit_seconds: limit.map(|limit| limit / 1000),
            pod_sets: pod_sets.collect(),
            ..about(stored)
        }
    }

    fn with_interval(&self, interval: &UsageInterval, end: &EndNote) -> Run {
        let (span, (nodes, node_count)) = ([interval.began, interval.until], &end.nodes);
        Run {
            local_queue: plain(&interval.queue).into(),
            cluster_queue: Some(plain(&interval.cluster_queue).into()).filter(|name: &Name| !name.is_empty()),
            started_at: Some(moment(interval.began)),
            ended_at: Some(moment(interval.until)),
            pods: end.pods,
            cluster: end.cluster.clone(),
            resources: RunResource::all(interval.run_total(&self.notes), span, self.prices),
            nodes: nodes.iter().take(MAX_NODES).map(|node| plain(node).into()).collect(),
            node_count: *node_count,
            ..self.with_request(run_id(&self.stored.meta.uid, Some((interval.began, end.repeat))))
        }
    }

    /// A run after which the Workload gave its quota back.
    pub(super) fn evicted(&self, note: &UsageInterval) -> Run {
        let end = note.end.as_deref().cloned().unwrap_or_default();
        let mut run = self.with_interval(note, &end);
        set_eviction(&mut run, &end, note.ending == IntervalEnd::Preempted);
        run
    }

    /// The run that the status shows, up to `until`. `is_over` says that it ends then.
    pub(super) fn last(&self, (start, repeat): (Time, u32), until: Time, nodes: Vec<Name>, is_over: bool) -> Run {
        let (stored, end) = (self.stored, end_note(self.stored, repeat, nodes));
        let admission = stored.status.admission.as_ref();
        let held = match admission {
            // A job that ended at once has given all its pods back, and has no note of what it held.
            Some(admission) if until <= start => stored.spec.held(admission, &[]),
            _ => engine_input::last_admission(self.store, stored).unwrap_or(Admission { pod_sets: Vec::new() }),
        };
        let queues = [&*stored.spec.queue, admission.map_or("", |admission| &admission.cluster_queue)].map(Name::from);
        let interval = UsageInterval::new(queues, &held, [start, until.max(start)], IntervalEnd::Resized, &self.notes);
        let mut run = self.with_interval(&interval, &end);
        if !is_over {
            run.ended_at = None;
        } else if stored.is(EVICTED) && !stored.has_finished_as("Succeeded") {
            set_eviction(&mut run, &end, end.reason == EvictionReason::Preempted);
        } else {
            self.set_outcome(&mut run);
        }
        run
    }

    /// Whether the Workload was waiting for quota when it ended, or never ran. Otherwise its last run has said how the job
    /// ended.
    pub(super) fn ends_while_waiting(&self) -> bool {
        let stored = self.stored;
        let is_waiting = stored.spec.active && !stored.is_backing_off() && !stored.is_on_hold();
        (is_waiting || self.notes.is_empty()) && stored.replaced_name().is_none()
    }

    pub(super) fn never_started(&self, end: Time) -> Run {
        let mut run = Run { ended_at: Some(moment(end)), ..self.with_request(run_id(&self.stored.meta.uid, None)) };
        self.set_outcome(&mut run);
        run
    }

    fn set_outcome(&self, run: &mut Run) {
        let Some(end) = self.stored.true_condition(FINISHED) else {
            let job = self.store.job_of(self.stored).filter(|job| !job.meta.is_deleting());
            (run.outcome, run.message) = match job.map(|job| &job.digest.progress.outcome) {
                Some(Some(outcome)) if outcome.succeeded => (Outcome::Succeeded, None),
                Some(Some(_)) if has_used_its_time(run) => (Outcome::TimedOut, None),
                Some(Some(outcome)) => (Outcome::Failed, Some(plain(&outcome.message))),
                Some(None) if run.started_at.is_some() => {
                    (Outcome::Evicted, Some("The job has changed, or its Workload was deleted".to_owned()))
                }
                Some(None) => (Outcome::Cancelled, Some("Its Workload was deleted".to_owned())),
                None => (Outcome::Cancelled, None),
            };
            return;
        };
        run.outcome = match &*end.reason {
            "Succeeded" => Outcome::Succeeded,
            finished::OWNER_NOT_FOUND => Outcome::Cancelled,
            finished::REPLACED => Outcome::Resized,
            _ if end.message == QueuedPod::WAS_DELETED => Outcome::Cancelled,
            // A Job's own deadline fails it.
            _ if has_used_its_time(run) => Outcome::TimedOut,
            _ => Outcome::Failed,
        };
        run.message = (run.outcome == Outcome::Failed && !end.message.is_empty()).then(|| plain(&end.message));
    }
}
