//! Runs a copy of the engine forward: nothing arrives, and each Workload ends or stops when it is expected to.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Entry;
use crate::{Admission, Allocation, Decision, Engine, JobState, PodId, Preempted, RuntimeHistory, Time, WorkloadId};

/// When no running Workload will end, the forecast still steps through this many of the engine's deadlines.
const MAX_IDLE_STEPS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EstimatedStart {
    pub at: Time,
    /// The Workload whose release of quota makes the start possible.
    pub after: Option<(WorkloadId, ReleaseCause)>,
}

/// How a Workload comes to give its quota back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReleaseCause {
    /// Its run ends.
    End,
    /// It reaches its time limit, and its pods then use their grace period.
    LimitAndStop,
    /// It is evicted, and its pods use their grace period.
    Stop,
}

/// When evicted Workloads and terminating pods will have stopped. Only forecasts use it.
#[derive(Clone, Debug, Default)]
pub struct ExpectedStops {
    /// None for a Workload that should have stopped already, so that its stop cannot be predicted.
    pub workloads: FxHashMap<WorkloadId, Option<Time>>,
    pub pods: FxHashMap<PodId, Time>,
}

/// A time for which a Workload is expected to hold quota.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExpectedRun {
    pub id: WorkloadId,
    pub admission: Arc<Admission>,
    /// None if the Workload holds the quota already.
    pub start: Option<Time>,
    /// None if nothing says when the run ends.
    pub end: Option<Time>,
}

/// How much a forecast follows and records.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    /// Only what the starts of the wanted Workloads depend on.
    Starts,
    /// Every run in the cluster.
    AllRuns,
}

/// What one run of the engine has found.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) starts: FxHashMap<WorkloadId, EstimatedStart>,
    /// Empty unless the extent is [`Extent::AllRuns`].
    pub(super) runs: Vec<ExpectedRun>,
    /// Whether any Workload was expected to end before its limit.
    pub(super) used_history: bool,
    pub(super) was_stopped: bool,
}

pub(super) struct Forecast<'a> {
    engine: Engine,
    runtime_history: &'a RuntimeHistory,
    wanted: FxHashSet<WorkloadId>,
    /// The cohort trees whose Workloads can make room for the wanted Workloads. None means all trees, since they share
    /// nodes, reservations or dependencies.
    trees: Option<FxHashSet<usize>>,
    ends: BTreeSet<(Time, WorkloadId)>,
    end_of: FxHashMap<WorkloadId, (Time, ReleaseCause)>,
    /// The victims that are requeued once they have stopped, each with its preemption if the forecast decided that.
    returning: FxHashMap<WorkloadId, Option<Preempted>>,
    /// The pods in their grace period, the last to stop first.
    terminating_pods: Vec<(Time, PodId)>,
    extent: Extent,
    /// The index in `findings.runs` of each run that has not ended yet.
    open_runs: FxHashMap<WorkloadId, usize>,
    findings: Findings,
}

impl<'a> Forecast<'a> {
    /// Runs until all wanted Workloads have started, nothing more happens, or `may_go_on` returns false.
    pub(super) fn run(
        mut engine: Engine,
        (wanted, extent): (FxHashSet<WorkloadId>, Extent),
        runtime_history: &'a RuntimeHistory,
        may_go_on: &mut dyn FnMut() -> bool,
    ) -> Findings {
        engine.nodes.allocate_devices_itself();
        let (ends, end_of, returning, terminating_pods, open_runs, findings) = Default::default();
        let trees = FxHashSet::from_iter(wanted.iter().filter_map(|id| engine.tree_of(*id)));
        let needs_all = extent == Extent::AllRuns
            || engine.has_dependencies()
            || !engine.reserved_rooms().is_empty()
            || trees.iter().any(|&tree| engine.trees[tree].layout.checks_nodes());
        let trees = (!needs_all).then_some(trees);
        let mut forecast = Self {
            engine,
            runtime_history,
            wanted,
            trees,
            ends,
            end_of,
            returning,
            terminating_pods,
            extent,
            open_runs,
            findings,
        };
        forecast.plan_running();
        let (mut moment, mut idle_steps) = (Some(forecast.engine.now), 0);
        while let Some(now) = moment.filter(|_| !forecast.wanted.is_empty() && idle_steps < MAX_IDLE_STEPS) {
            if !may_go_on() {
                forecast.findings.was_stopped = true;
                break;
            }
            forecast.step(now);
            let next_pod = forecast.terminating_pods.last().map(|(end, _)| *end);
            let next_end = forecast.ends.first().map(|(end, _)| *end).into_iter().chain(next_pod).min();
            idle_steps += usize::from(next_end.is_none());
            moment = next_end.into_iter().chain(forecast.engine.next_deadline().filter(|at| *at > now)).min();
        }
        for (id, index) in forecast.open_runs {
            forecast.findings.runs[index].end = forecast.end_of.get(&id).map(|(end, _)| *end);
        }
        forecast.findings
    }

    fn open_run(&mut self, id: WorkloadId, start: Option<Time>) {
        if let Some(allocation) = self.engine.allocation(id).filter(|_| self.extent == Extent::AllRuns) {
            let run = ExpectedRun { id, admission: allocation.admission.clone(), start, end: None };
            self.close_run(id);
            self.open_runs.insert(id, self.findings.runs.len());
            self.findings.runs.push(run);
        }
    }

    /// Keeps the forecast going until the victim runs again.
    fn follow_victim(&mut self, id: WorkloadId) {
        self.wanted.extend((self.extent == Extent::AllRuns).then_some(id));
    }

    fn close_run(&mut self, id: WorkloadId) {
        if let Some(index) = self.open_runs.remove(&id) {
            self.findings.runs[index].end = Some(self.engine.now);
        }
    }

    /// Plans the end of each Workload that holds quota, and of each pod that is leaving its node.
    fn plan_running(&mut self) {
        let (stops, now) = (std::mem::take(&mut self.engine.stops), self.engine.now);
        let pods = self.engine.nodes.terminating_pods();
        self.terminating_pods = pods.map(|pod| (stops.pods.get(&pod).copied().unwrap_or(now), pod)).collect();
        self.terminating_pods.retain(|(end, pod)| {
            if *end <= now {
                self.engine.nodes.remove_pod(*pod);
            }
            *end > now
        });
        self.terminating_pods.sort_unstable_by_key(|(end, pod)| Reverse((*end, pod.0)));
        for (id, is_evicted) in self.engine.admitted() {
            self.open_run(id, None);
            if !is_evicted {
                self.engine.finish_starting(id);
                self.plan_end(id, true);
                continue;
            }
            if self.engine.is_victim(id) {
                self.returning.insert(id, None);
                self.follow_victim(id);
            }
            match stops.workloads.get(&id).copied().unwrap_or(Some(now.saturating_add(stop_time(&self.engine, id)))) {
                Some(end) if end <= now => self.release(id),
                Some(end) => self.plan(id, end, ReleaseCause::Stop),
                None => {}
            }
        }
    }

    fn step(&mut self, now: Time) {
        self.engine.set_time(now);
        while let Some((_, pod)) = self.terminating_pods.pop_if(|(end, _)| *end <= now) {
            self.engine.nodes.remove_pod(pod);
        }
        let (mut last_ended, mut ended_in) = (None, FxHashMap::default());
        while let Some(&(_, id)) = self.ends.first().filter(|(end, _)| *end <= now) {
            let ended = (id, self.unplan(id).unwrap_or(ReleaseCause::End));
            ended_in.insert(self.engine.tree_of(id), ended);
            last_ended = Some(ended);
            self.release(id);
        }
        for decision in self.engine.run_until_idle_unless(|engine, victim| stop_time(engine, victim) > 0) {
            match decision {
                // Its pods fit no node, and nothing says when such a node will be added.
                Decision::Admit { id, .. } if self.engine.awaits_node(id) => {}
                Decision::Admit { id, .. } => {
                    // An end in another cohort tree can only have made room on the nodes, or met a dependency.
                    let tree = self.engine.tree_of(id);
                    let checks_nodes = tree.is_some_and(|tree| self.engine.trees[tree].layout.checks_nodes());
                    let may_depend = checks_nodes || self.engine.dependencies_of(id).is_some();
                    let after = ended_in.get(&tree).copied().or(last_ended.filter(|_| may_depend));
                    self.open_run(id, Some(now));
                    if self.engine.trial_end(id).is_none() {
                        self.note_start(id, EstimatedStart { at: now, after });
                    }
                    self.plan_end(id, false);
                }
                Decision::RunsOn(id) => {
                    let at = self.engine.allocation(id).map_or(now, |allocation| allocation.since);
                    self.note_start(id, EstimatedStart { at, after: None });
                }
                Decision::Preempt { victim, cause, .. } => {
                    self.unplan(victim);
                    self.follow_victim(victim);
                    if self.engine.allocation(victim).is_some_and(|allocation| allocation.evicted) {
                        self.returning.insert(victim, Some(Preempted { cause, at: now }));
                        self.plan(victim, now.saturating_add(stop_time(&self.engine, victim)), ReleaseCause::Stop);
                    } else if self.engine.allocation(victim).is_none() {
                        self.close_run(victim);
                    }
                }
                Decision::NewReason(_) => {}
            }
        }
    }

    fn note_start(&mut self, id: WorkloadId, start: EstimatedStart) {
        if self.wanted.remove(&id) {
            self.findings.starts.entry(id).or_insert(start);
        }
    }

    fn release(&mut self, id: WorkloadId) {
        self.close_run(id);
        match self.returning.remove(&id) {
            Some(preempted) => self.engine.requeue(id, preempted),
            None => {
                // A Workload that ends within its trial run has started for good.
                if let Some(allocation) = self.engine.allocation(id).filter(|allocation| allocation.is_trial) {
                    self.note_start(id, EstimatedStart { at: allocation.since, after: None });
                }
                self.engine.set_workload_progress(id, JobState::Succeeded);
                self.engine.end(id);
            }
        }
    }

    fn matters(&self, id: WorkloadId) -> bool {
        self.trees.as_ref().zip(self.engine.tree_of(id)).is_none_or(|(trees, tree)| trees.contains(&tree))
    }

    fn plan_end(&mut self, id: WorkloadId, was_running: bool) {
        let Some(Entry { workload, allocation: Some(allocation) }) = self.engine.entries.get(&id).cloned() else {
            return;
        };
        let (now, limit) =
            (self.engine.now, self.engine.queue(&workload.queue).and_then(|queue| queue.time_left(&workload)));
        let start = allocation.started.unwrap_or(now);
        let usual = self.runtime_history.expect(&workload, was_running.then_some(now.saturating_sub(start)));
        let length = usual.into_iter().chain(limit).min();
        self.findings.used_history |= self.matters(id) && length != limit;
        let Some(end) = length.map(|length| start.saturating_add(length).max(now)) else { return };
        if length == limit && workload.stop_time > 0 {
            self.plan(id, end.saturating_add(workload.stop_time), ReleaseCause::LimitAndStop);
        } else {
            self.plan(id, end, ReleaseCause::End);
        }
    }

    fn plan(&mut self, id: WorkloadId, at: Time, how: ReleaseCause) {
        if self.matters(id) {
            self.unplan(id);
            self.ends.insert((at, id));
            self.end_of.insert(id, (at, how));
        }
    }

    fn unplan(&mut self, id: WorkloadId) -> Option<ReleaseCause> {
        let (at, how) = self.end_of.remove(&id)?;
        self.ends.remove(&(at, id));
        Some(how)
    }
}

/// How long the Workload would take to stop from now, with its notice. One that has no pods on nodes yet stops at once.
fn stop_time(engine: &Engine, id: WorkloadId) -> Time {
    let has_run = |allocation: &Allocation| allocation.started.is_some_and(|started| started < engine.now);
    let has_pods = engine.allocation(id).is_some_and(has_run) && !engine.awaits_node(id);
    engine
        .workload(id)
        .filter(|_| has_pods)
        .map_or(0, |workload| workload.stop_time.saturating_add(engine.notice_for(id)))
}
