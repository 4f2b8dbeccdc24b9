//! The simulation's main loop. Its clock jumps to the next arrival, finish or deadline, and the engine decides once all
//! events of that time are in.
//!
//! A job runs once all its pods are bound. Pods become ready and admission checks pass without delay, and a victim stops
//! as soon as its notice has ended. A victim starts over when it is admitted again.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;

use berth_engine::{
    Admission, Decision, Engine, JobState, Name, NodeHealth, Policy, Preempted, PreemptionCause, RuntimeHistory,
    SCALE_UP_HORIZON, Time, Violation, Workload, WorkloadId,
};
use berth_model::accounting::{Consumer, DAY};
use berth_model::catalog::{Catalog, engine_policy};
use berth_model::node::NodeDigest;
use berth_model::pending::PendingReason;
use berth_report::answers::Grouping;
use berth_report::messages::{preemption_code, preemption_explanation};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::dependencies::AwaitedJobs;
use crate::idleness::Idleness;
use crate::input::{Submission, WorkloadInfo};
use crate::intake::{self, IntakeCache};
use crate::scheduler::Scheduler;
use crate::usage_store::UsageStore;
use crate::utilization::QuotaMeters;
use crate::{Measure, Outcome, Preemption, Progress, Report, Scenario, Seconds, Size, Summary, WorkloadReport};

/// The cost of an audit grows with the engine's size. So a large simulation is audited only after this many events for
/// each Workload and quota.
const EVENTS_PER_AUDITED_ENTRY: usize = 8;
/// A simulation with up to this many Workloads is audited after every event.
const ALWAYS_AUDITED_UP_TO: usize = 200;
/// After this many half-lives without an event, usage has decayed so far that it changes no order.
const HALF_LIVES: Time = 40;
/// After this long without an event, every budget has renewed, so further renewals cannot start anything.
const TWO_MONTHS: Time = 62 * DAY;
const FITS_NO_NODE: &str = "It was admitted, and held its quota, while some of its pods fit on no node";

#[derive(Debug, thiserror::Error)]
#[error("the engine broke its own rules at {}s, which is a bug in Berth: {violations:?}", .at / 1000)]
pub struct AuditError {
    at: Time,
    violations: Vec<Violation>,
}

/// A Workload that is pending or admitted.
struct Live {
    workload: Arc<Workload>,
    consumer: Consumer,
    /// How long it runs, unless a time limit stops it.
    run: Time,
    info: Arc<WorkloadInfo>,
    /// When it was last queued or started.
    since: Time,
    /// Its admission, and the time of that.
    admission: Option<(Arc<Admission>, Time)>,
    /// Whether all its pods are bound.
    is_running: bool,
    ends_at: Option<Time>,
    /// Set while it is under notice.
    eviction: Option<Box<Eviction>>,
}

struct Eviction {
    at: Time,
    cause: PreemptionCause,
    /// As the report names it.
    preemptor: String,
}

impl Live {
    /// When its current run is stopped: by Berth at its time limit, or by the job's own controller at its deadline.
    fn limit_reached_at(&self, catalog: &Catalog) -> Option<Time> {
        let queue = catalog.cluster().queues.get(&self.workload.queue)?;
        let stopped_after = self.info.limit().stop_after(Some(queue), self.workload.time_used);
        let left =
            stopped_after.into_iter().chain(self.info.deadline.map(|seconds| Time::from(seconds) * 1000)).min()?;
        Some(self.admission.as_ref()?.1.saturating_add(left.max(0)))
    }
}

struct Simulation {
    catalog: Catalog,
    engine: Engine,
    now: Time,
    /// Utilization and idleness are measured from this time, since the input says nothing about earlier times.
    first_arrival: Time,
    /// When something last arrived, started or ended.
    last_event: Time,
    /// The engine's deadlines are ignored beyond this long after `last_event`, since they can no longer change
    /// anything.
    horizon: Time,
    usage: UsageStore,
    live: FxHashMap<WorkloadId, Live>,
    /// When each admitted Workload ends. An entry is stale if it differs from [`Live::ends_at`].
    ends: BinaryHeap<Reverse<(Time, WorkloadId)>>,
    /// When each victim under notice is stopped. An entry is stale if the Workload has ended.
    stops: BTreeSet<(Time, WorkloadId)>,
    awaited: AwaitedJobs,
    /// The trial runs that were ended, and their total length.
    lost_trials: (usize, Time),
    has_nodes: bool,
    scheduler: Scheduler,
    idleness: Idleness,
    /// The Workloads that were queued or requeued at the current time.
    newly_queued: Vec<WorkloadId>,
    reports: Vec<WorkloadReport>,
    preemptions: Vec<Preemption>,
    meters: QuotaMeters,
    intake: IntakeCache,
    /// None unless estimates are recorded.
    runtime_history: Option<RuntimeHistory>,
    /// Messages and lists of flavors are interned, since millions of reports may share them.
    reasons: FxHashSet<Arc<str>>,
    flavor_lists: FxHashSet<Arc<[Name]>>,
}

pub fn run(scenario: Scenario, progress: Progress) -> Result<Report, AuditError> {
    let Scenario { catalog, mut submissions, nodes, records_estimates, skipped_rows, .. } = scenario;
    let mut simulation = Simulation::new(catalog, nodes, &submissions);
    simulation.runtime_history = records_estimates.then(RuntimeHistory::default);
    let (total, quotas) = (submissions.len(), simulation.meters.count());
    let (mut arrivals, mut unaudited) = (submissions.iter_mut().peekable(), 0);
    while let Some(now) = arrivals
        .peek()
        .map(|next| next.at)
        .into_iter()
        .chain(simulation.next_end())
        .chain(simulation.stops.first().map(|(at, _)| *at))
        .chain(simulation.next_deadline())
        .min()
    {
        simulation.now = now;
        simulation.engine.set_time(now);
        simulation.finish_due();
        simulation.stop_due();
        while let Some(submission) = arrivals.next_if(|next| next.at == now) {
            simulation.submit(submission);
        }
        simulation.decide();
        unaudited += 1;
        let size = simulation.live.len() + quotas;
        if total <= ALWAYS_AUDITED_UP_TO || unaudited >= size * EVENTS_PER_AUDITED_ENTRY {
            simulation.audit()?;
            unaudited = 0;
        }
        progress((simulation.reports.len() - simulation.live.len()) as u64, total as u64);
    }
    simulation.audit()?;
    Ok(simulation.conclude(skipped_rows))
}

fn interned<T: ?Sized + Eq + std::hash::Hash>(known: &mut FxHashSet<Arc<T>>, value: &T) -> Arc<T>
where
    for<'a> Arc<T>: From<&'a T>,
{
    known.get(value).cloned().unwrap_or_else(|| {
        let new = Arc::from(value);
        known.insert(new.clone());
        new
    })
}

impl Simulation {
    fn new(catalog: Catalog, nodes: Vec<NodeDigest>, submissions: &[Submission]) -> Self {
        let policy = Policy { one_start_at_a_time: false, ..engine_policy(&catalog.settings) };
        let decay = policy
            .usage_decay
            .map_or(0, |decay| decay.half_life.saturating_mul(HALF_LIVES).saturating_add(decay.interval));
        let decay = decay.max(catalog.longest_half_life().map_or(0, |half_life| half_life.saturating_mul(HALF_LIVES)));
        let mut engine = Engine::new(policy);
        engine.configure(catalog.cluster());
        let has_nodes = !nodes.is_empty();
        let first_arrival = submissions.first().map_or(0, |first| first.at);
        if let Some(index) = catalog.device_index() {
            engine.node_cache_mut().allocate_devices_itself();
            engine.node_cache_mut().set_devices(&index.nodes, |_| false);
        }
        for NodeDigest { node, is_open, .. } in nodes {
            engine
                .node_cache_mut()
                .put_node(node, if is_open { NodeHealth::Schedulable } else { NodeHealth::Unschedulable });
        }
        Self {
            has_nodes,
            idleness: Idleness::new(engine.node_cache(), catalog.cluster(), first_arrival),
            first_arrival,
            last_event: 0,
            horizon: catalog
                .cluster()
                .queues
                .values()
                .map(|queue| queue.min_runtime.max(queue.backfill.map_or(0, |backfill| backfill.overdue_after)))
                .fold(decay.max(SCALE_UP_HORIZON), Time::max),
            usage: UsageStore::new(&catalog, &mut engine),
            scheduler: Scheduler::default(),
            meters: QuotaMeters::new(catalog.cluster()),
            catalog,
            engine,
            now: 0,
            live: FxHashMap::default(),
            ends: BinaryHeap::new(),
            stops: BTreeSet::new(),
            awaited: AwaitedJobs::of(submissions),
            lost_trials: (0, 0),
            newly_queued: Vec::new(),
            reports: Vec::with_capacity(submissions.len()),
            preemptions: Vec::new(),
            intake: IntakeCache::default(),
            runtime_history: None,
            reasons: FxHashSet::default(),
            flavor_lists: FxHashSet::default(),
        }
    }

    fn report(&mut self, id: WorkloadId) -> &mut WorkloadReport {
        &mut self.reports[id.0 as usize]
    }

    fn submit(&mut self, submission: &mut Submission) {
        let id = WorkloadId(self.reports.len() as u64);
        self.awaited.submit(&mut self.engine, id, submission);
        let translated = self.intake.translate(&self.catalog, self.has_nodes, submission);
        let local_queue = match &translated {
            Ok((_, local_queue)) => local_queue.clone(),
            Err(_) => intake::local_queue(&self.catalog, submission).into(),
        };
        self.reports.push(WorkloadReport {
            kind: submission.info.kind,
            namespace: submission.namespace.clone(),
            name: std::mem::take(&mut submission.name),
            user: submission.info.spec.user.clone(),
            local_queue,
            cluster_queue: translated.as_ref().ok().map(|(workload, _)| workload.queue.clone()),
            outcome: Outcome::NeverAdmitted,
            submitted_seconds: Seconds(self.now),
            started_seconds: None,
            ended_seconds: None,
            wait_seconds: Seconds(0),
            pods: 0,
            flavors: Arc::default(),
            times_preempted: 0,
            size: Size::default(),
            run_seconds: Seconds(submission.run),
            ran_to_end: false,
            estimate: None,
            waited_because: translated.as_ref().err().map(|why| interned(&mut self.reasons, why.as_str())),
        });
        self.last_event = self.now;
        let Ok((workload, local)) = translated else { return };
        let (workload, account) = (Arc::new(workload), (submission.namespace.clone(), local));
        self.report(id).size = Size::asked_by(&workload);
        self.usage.enqueue(&mut self.engine, &account, (id, workload.clone()));
        self.idleness.count(&workload, 1);
        let consumer = Consumer::new(account, workload.queue.clone(), submission.info.spec.user.as_ref());
        let (run, info, since) = (submission.run, submission.info.clone(), self.now);
        self.live.insert(
            id,
            Live {
                workload,
                consumer,
                run,
                info,
                since,
                admission: None,
                is_running: false,
                ends_at: None,
                eviction: None,
            },
        );
        self.newly_queued.push(id);
    }

    fn next_end(&mut self) -> Option<Time> {
        while let Some(&Reverse((end, id))) = self.ends.peek() {
            if self.live.get(&id).is_some_and(|live| live.ends_at == Some(end)) {
                return Some(end);
            }
            self.ends.pop();
        }
        None
    }

    fn next_deadline(&self) -> Option<Time> {
        let within = |span: Time| move |time: &Time| *time > self.now && *time <= self.last_event.saturating_add(span);
        // Reservations and trial runs have few deadlines, and these count however far off they are.
        let of_plans = self.engine.next_planned_change().filter(|time| *time > self.now && !self.live.is_empty());
        let of_engine = self.engine.next_deadline().filter(within(self.horizon)).into_iter().chain(of_plans).min();
        of_engine.into_iter().chain(self.usage.next_review().filter(within(TWO_MONTHS))).min()
    }

    fn finish_due(&mut self) {
        while self.next_end() == Some(self.now)
            && let Some(Reverse((_, id))) = self.ends.pop()
            && let Some(Live { workload, consumer, run, since, admission: Some((admission, _)), is_running, .. }) =
                self.live.remove(&id)
        {
            self.scheduler.stop(self.engine.node_cache_mut(), id);
            self.engine.remove(id);
            self.meters.record(&workload.queue, &admission, -1, self.now);
            self.usage.end(&consumer, &admission, None, self.now);
            self.runtime_history.iter_mut().for_each(|known| known.note(&workload, [since, self.now]));
            self.last_event = self.now;
            if !is_running {
                self.idleness.count(&workload, -1);
            }
            let (now, report) = (self.now, self.report(id));
            (report.ended_seconds, report.ran_to_end) = (Some(Seconds(now)), is_running);
            let has_finished = is_running && now - since >= run;
            report.outcome = if has_finished { Outcome::Finished } else { Outcome::OutOfTime };
            self.engine.forget_dependencies(id);
            self.awaited.set_state(
                &mut self.engine,
                id,
                if has_finished { JobState::Succeeded } else { JobState::Failed },
            );
        }
    }

    fn stop_due(&mut self) {
        while let Some((_, id)) = self.stops.first().copied().filter(|(at, _)| *at <= self.now) {
            self.stops.pop_first();
            if let Some(eviction) = self.live.get_mut(&id).and_then(|live| live.eviction.take()) {
                self.requeue(id, *eviction);
            }
        }
    }

    fn decide(&mut self) {
        let mut victims = Vec::new();
        loop {
            self.scheduler.retry(self.engine.node_cache_mut()).into_iter().for_each(|id| self.start(id));
            self.usage.review(&self.catalog, &mut self.engine, self.now);
            for decision in self.engine.schedule(self.now) {
                match decision {
                    Decision::Admit { id, admission } => self.admit(id, admission),
                    Decision::Preempt { victim, preemptor, cause } => victims.push((victim, preemptor, cause)),
                    Decision::RunsOn(id) => _ = self.awaited.set_state(&mut self.engine, id, JobState::Started),
                    Decision::NewReason(_) => {}
                }
            }
            if victims.is_empty() && !(self.engine.has_dependencies() && self.engine.is_dirty()) {
                break;
            }
            victims.drain(..).for_each(|(victim, preemptor, cause)| self.preempt(victim, preemptor, cause));
        }
        self.usage.review(&self.catalog, &mut self.engine, self.now);
        self.usage.meter_unused_room(&self.catalog, &self.engine, self.now);
        for id in std::mem::take(&mut self.newly_queued) {
            if self.report(id).waited_because.is_none() {
                self.explain(id);
                self.estimate(id);
            }
        }
        if self.has_nodes {
            self.idleness.sample(self.engine.node_cache(), &self.scheduler.take_changed_nodes(), self.now);
        }
    }

    fn explain(&mut self, id: WorkloadId) {
        let Some(Live { workload, consumer, admission: None, .. }) = self.live.get(&id) else { return };
        let in_queue =
            self.engine.explain(id).map(|reason| PendingReason::InQueue { queue: workload.queue.clone(), reason });
        let Some(message) =
            in_queue.or_else(|| self.usage.spent_budget(&consumer.account, workload)).map(|why| why.to_string())
        else {
            return;
        };
        self.report(id).waited_because = Some(interned(&mut self.reasons, message.as_str()));
    }

    fn estimate(&mut self, id: WorkloadId) {
        if let Some(runtime_history) = self.runtime_history.as_ref().filter(|_| self.engine.explain(id).is_some()) {
            self.report(id).estimate = self.engine.estimate(&[id], runtime_history, || || true).pop().map(Box::new);
        }
    }

    fn admit(&mut self, id: WorkloadId, admission: Arc<Admission>) {
        let Some(live) = self.live.get_mut(&id) else { return };
        let mut flavors: Vec<_> = admission.resources().map(|assigned| assigned.flavor.clone()).collect();
        flavors.sort();
        flavors.dedup();
        let report = &mut self.reports[id.0 as usize];
        (report.outcome, report.pods) = (Outcome::Unschedulable, admission.pods());
        report.size = Size::given_by(&admission);
        report.flavors = interned(&mut self.flavor_lists, &flavors[..]);
        self.meters.record(&live.workload.queue, &admission, 1, self.now);
        self.usage.begin(&live.consumer, (id, &admission), self.now);
        self.last_event = self.now;
        let queue = self.has_nodes.then(|| self.catalog.cluster().queues.get(&live.workload.queue)).flatten();
        let is_bound = queue.is_none_or(|queue| {
            let may_get_nodes = !self.engine.awaits_node(id);
            self.scheduler.launch(
                self.engine.node_cache_mut(),
                queue,
                (id, &live.workload),
                (&admission, may_get_nodes),
            )
        });
        live.admission = Some((admission, self.now));
        if is_bound {
            return self.start(id);
        }
        report.waited_because.get_or_insert_with(|| interned(&mut self.reasons, FITS_NO_NODE));
        live.ends_at = live.limit_reached_at(&self.catalog);
        self.ends.extend(live.ends_at.map(|end| Reverse((end, id))));
    }

    fn start(&mut self, id: WorkloadId) {
        let Some(live @ Live { admission: Some(_), .. }) = self.live.get_mut(&id) else { return };
        let report = &mut self.reports[id.0 as usize];
        report.wait_seconds.0 += self.now - live.since;
        report.started_seconds = Some(Seconds(self.now));
        let end = self.now.saturating_add(live.run).min(live.limit_reached_at(&self.catalog).unwrap_or(Time::MAX));
        (live.since, live.is_running, live.ends_at) = (self.now, true, Some(end));
        self.ends.push(Reverse((end, id)));
        self.idleness.count(&live.workload, -1);
        if self.engine.trial_end(id).is_none() {
            self.awaited.set_state(&mut self.engine, id, JobState::Started);
        }
    }

    fn title(&self, id: WorkloadId) -> String {
        let WorkloadReport { namespace, name, .. } = &self.reports[id.0 as usize];
        format!("{namespace}/{name}")
    }

    fn preempt(&mut self, victim: WorkloadId, preemptor: WorkloadId, cause: PreemptionCause) {
        let reservation = self.engine.evicting_reservation(victim).map(|name| format!("reservation/{name}"));
        let eviction =
            Eviction { at: self.now, cause, preemptor: reservation.unwrap_or_else(|| self.title(preemptor)) };
        match (self.engine.notice_for(victim), self.live.get_mut(&victim)) {
            (notice @ 1.., Some(live)) if live.is_running => {
                live.eviction = Some(Box::new(eviction));
                self.stops.insert((self.now.saturating_add(notice), victim));
            }
            _ => self.requeue(victim, eviction),
        }
    }

    fn requeue(&mut self, victim: WorkloadId, Eviction { at, cause, preemptor }: Eviction) {
        let Some(requeued) = self.engine.requeued(victim, Some(Preempted { cause, at })) else { return };
        let Some(live) = self.live.get_mut(&victim) else { return };
        let Some((admission, admitted_at)) = live.admission.take() else { return };
        let mut lost = 0;
        if std::mem::take(&mut live.is_running) {
            lost = self.now - std::mem::replace(&mut live.since, self.now);
            self.idleness.count(&live.workload, 1);
        }
        live.workload = requeued;
        live.ends_at = None;
        self.meters.record(&live.workload.queue, &admission, -1, self.now);
        self.scheduler.stop(self.engine.node_cache_mut(), victim);
        self.usage.end(&live.consumer, &admission, cause.has_preemptor().then_some(admitted_at), self.now);
        self.usage.enqueue(&mut self.engine, &live.consumer.account, (victim, live.workload.clone()));
        self.last_event = self.now;
        self.newly_queued.push(victim);
        self.awaited.set_state(&mut self.engine, victim, JobState::Waiting);
        if cause == PreemptionCause::TrialOver {
            // The trial run counts as a part of its wait.
            let report = self.report(victim);
            (report.outcome, report.started_seconds) = (Outcome::NeverAdmitted, None);
            report.wait_seconds.0 += lost;
            self.lost_trials = (self.lost_trials.0 + 1, self.lost_trials.1 + lost);
            return;
        }
        let (victim_index, report) = (victim.0 as usize, self.report(victim));
        (report.times_preempted, report.outcome) = (report.times_preempted + 1, Outcome::Displaced);
        let size = report.size;
        let victim = self.title(victim);
        let (at_seconds, reason, explanation) =
            (Seconds(self.now), preemption_code(cause), preemption_explanation(cause));
        self.preemptions.push(Preemption {
            at_seconds,
            victim,
            preemptor,
            reason,
            explanation,
            size,
            victim_index,
            lost_seconds: Seconds(lost),
        });
    }

    fn audit(&self) -> Result<(), AuditError> {
        let violations = [self.engine.audit(), self.engine.audit_plans()].concat();
        if violations.is_empty() { Ok(()) } else { Err(AuditError { at: self.now, violations }) }
    }

    fn conclude(mut self, skipped_trace_rows: usize) -> Report {
        for id in self.live.keys().copied().collect::<Vec<_>>() {
            self.explain(id);
        }
        self.now = self.last_event;
        self.usage.close_unused_room(self.now);
        for (id, Live { workload, consumer, admission, .. }) in &self.live {
            let Some((admission, _)) = admission else { continue };
            self.usage.end(consumer, admission, None, self.now);
            self.meters.record(&workload.queue, admission, -1, self.now);
            self.reports[id.0 as usize].waited_because = Some(interned(&mut self.reasons, FITS_NO_NODE));
        }
        let nodes = self.has_nodes.then(|| self.idleness.report(self.engine.node_cache(), &self.scheduler));
        let summary = Summary {
            skipped_trace_rows,
            trial_runs_ended: self.lost_trials.0,
            trial_seconds_lost: Seconds(self.lost_trials.1),
            ..Summary::of(&self.reports, self.preemptions.len(), self.now)
        };
        Report {
            summary,
            waits_by_size: Measure::of(&self.reports).waits_by_size(&self.reports),
            workloads: self.reports,
            preemptions: self.preemptions,
            queues: self.meters.report(self.now - self.first_arrival),
            usage: self.usage.usage(Grouping::QUEUE, self.now),
            usage_by_user: Some(self.usage.usage(Grouping::USER, self.now))
                .filter(|rows| rows.iter().any(|row| row.user.as_deref() != Some("")))
                .unwrap_or_default(),
            usage_by_day: self.usage.usage(Grouping::DAY, self.now),
            nodes,
        }
    }
}
