//! Tells the engine which jobs each Workload waits for, and how far those jobs have got.
//!
//! What is met is stored in a condition of the waiting Workload. If a job ends and is deleted before that write, and the
//! process then crashes, the next leader finds the job's end in the history.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_engine::{DependencyProblem, Engine, JobProgress, JobState, Name, Time};
use berth_model::dependencies::{After, job_key};
use berth_model::history::{Outcome, Run};
use berth_model::jobs::{JobKind, QueuedPod};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Context, RunRecorder};
use crate::change::Change;
use crate::ids::WorkloadId;
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::{DEPENDENCIES_MET, FINISHED, finished};
use crate::lifecycle::title::{job_name, kind_and_name, title};
use crate::lifecycle::workload::DependencyStatus;
use crate::store::{JobRecord, Store};

#[derive(Default)]
pub(crate) struct DependencyTracker {
    /// The annotation of each Workload that the engine knows dependencies of.
    known: FxHashMap<WorkloadId, Arc<After>>,
    /// The Workloads whose dependencies the history has not been searched for.
    unsearched: BTreeSet<WorkloadId>,
}

fn workload_state(stored: &StoredWorkload) -> JobState {
    match stored.true_condition(FINISHED) {
        Some(end) if end.reason == "Succeeded" => JobState::Succeeded,
        Some(end) if end.message == QueuedPod::WAS_DELETED => JobState::Waiting,
        Some(end) if end.reason == "Failed" || end.reason == finished::FAILED_TO_START => JobState::Failed,
        _ if stored.timed_out_at().is_some() => JobState::Failed,
        _ if stored.may_run() && !stored.is_on_trial() => JobState::Started,
        _ => JobState::Waiting,
    }
}

pub(crate) fn workload_progress(id: WorkloadId, stored: &StoredWorkload) -> JobProgress {
    (workload_state(stored), Some(id))
}

/// A job that is not queued has started once it is not suspended.
pub(crate) fn job_progress(job: &JobRecord, store: &Store) -> JobProgress {
    let workload = store
        .workloads
        .owned_by(&job.meta.uid)
        .min_by_key(|(id, stored)| (stored.is(FINISHED), !stored.may_run(), *id));
    let state = match (&job.digest.progress.outcome, workload) {
        (Some(outcome), _) if outcome.succeeded => JobState::Succeeded,
        // It counts as cancelled once it is gone.
        (Some(outcome), _) if outcome.message == QueuedPod::WAS_DELETED => JobState::Waiting,
        (Some(_), _) => JobState::Failed,
        (None, Some((_, stored))) => workload_state(stored),
        (None, None) if job.digest.is_suspended => JobState::Waiting,
        (None, None) => JobState::Started,
    };
    (state, workload.map(|(id, _)| id))
}

/// `key` is a [`job_key`].
fn progress_of(key: &Name, store: &Store) -> JobProgress {
    let found = || {
        let (namespace, job) = key.split_once('/')?;
        let (kind, name) = job.split_once('/')?;
        let name = (namespace.into(), name.into());
        match JobKind::named(kind) {
            Some(kind) => Some(job_progress(store.job_named(kind, &name)?, store)),
            None => store.workload_named(&name).map(|(id, stored)| workload_progress(id, stored)),
        }
    };
    found().unwrap_or_default()
}

fn final_state(run: &Run) -> Option<JobState> {
    match run.outcome {
        Outcome::Succeeded => Some(JobState::Succeeded),
        Outcome::Failed | Outcome::TimedOut => Some(JobState::Failed),
        Outcome::Cancelled => Some(JobState::Cancelled),
        _ => None,
    }
}

impl DependencyTracker {
    pub(super) fn on_change(&mut self, change: &Change, engine: &mut Engine, cx: &mut Context) {
        let store = cx.store;
        match change {
            Change::Workload { id, .. } => {
                let Some(stored) = store.workloads.get(*id) else { return };
                self.update(*id, stored, engine, cx);
                report_workload(stored, workload_progress(*id, stored), engine, store);
            }
            Change::WorkloadDeleted { id, old } => {
                self.forget(*id, engine);
                report_workload(old, (JobState::Cancelled, None), engine, store);
            }
            _ if self.known.is_empty() => {}
            Change::Job(change) => {
                let Some(job) = store.jobs.get(change.id) else { return };
                let key = job_key(&job.meta.namespace, &kind_and_name(job.digest.kind.kind, &job.meta.name));
                engine.set_job_progress(&key, job_progress(job, store));
            }
            Change::JobDeleted { kind, name: (namespace, name), .. } => {
                engine.set_job_progress(
                    &job_key(namespace, &kind_and_name(kind.kind, name)),
                    (JobState::Cancelled, None),
                );
            }
            Change::Elected => self.unsearched.extend(self.known.keys()),
            _ => {}
        }
    }

    fn forget(&mut self, id: WorkloadId, engine: &mut Engine) {
        if self.known.remove(&id).is_some() {
            self.unsearched.remove(&id);
            engine.forget_dependencies(id);
        }
    }

    fn update(&mut self, id: WorkloadId, stored: &StoredWorkload, engine: &mut Engine, cx: &mut Context) {
        let is_waiting = |_: &_| !stored.has_had_quota() && !stored.is(FINISHED) && stored.replaced_name().is_none();
        let Some(after) = stored.spec.after.as_ref().filter(is_waiting).filter(|after| after.check().is_ok()) else {
            let was_known = self.known.contains_key(&id);
            cx.changes.extend((was_known && stored.is_pending()).then_some(Change::PendingReason(id)));
            return self.forget(id, engine);
        };
        let is_new = self.known.insert(id, after.clone()).is_none_or(|old| old != *after);
        // Another leader may have recorded more than this process has seen.
        let recorded =
            stored.status.condition(DEPENDENCIES_MET).map(|record| after.met_in(&record.message)).unwrap_or_default();
        if is_new || engine.dependencies_of(id).is_some_and(|(_, unmet)| !unmet.is_disjoint(&recorded)) {
            self.unsearched.insert(id);
            set_dependencies((id, stored), after, &recorded, engine, cx);
        }
    }

    /// Looks in the history for the awaited jobs that are gone, and that ended after the waiting job was submitted.
    pub(super) fn search_history(&mut self, engine: &mut Engine, runs: &RunRecorder, cx: &mut Context) {
        let (store, mut searches) = (cx.store, Vec::new());
        for id in std::mem::take(&mut self.unsearched) {
            let (Some(stored), Some((all, unmet))) = (store.workloads.get(id), engine.dependencies_of(id)) else {
                continue;
            };
            let missing = unmet.iter().filter(|index| progress_of(&all[**index].job, store).0 == JobState::Missing);
            let missing = Vec::from_iter(missing.map(|index| (*index, all[*index].clone())));
            let submitted = store.job_of(stored).map_or(&stored.meta, |job| &job.meta).created_at().as_millisecond();
            searches.extend((!missing.is_empty()).then_some(((id, stored), submitted, missing)));
        }
        let Some(since) = searches.iter().map(|(_, submitted, _)| *submitted).min() else { return };
        let ends = ends_since(since, runs, store);
        for (workload @ (id, stored), submitted, missing) in searches {
            // A job that has run under an earlier Workload has had all its dependencies met.
            let mut own_runs = ends.get(&job_key(&stored.meta.namespace, &title(stored))).into_iter().flatten();
            let has_run = own_runs.any(|(end, state)| *end > submitted && *state == JobState::Started);
            let met = missing.into_iter().filter(|(_, dependency)| {
                let mut ends = ends.get(&dependency.job).into_iter().flatten();
                has_run || ends.any(|(end, state)| *end > submitted && dependency.awaited.is_met_by(*state))
            });
            let met = BTreeSet::from_iter(met.map(|(index, _)| index));
            if let Some(after) = self.known.get(&id).filter(|_| !met.is_empty()) {
                set_dependencies(workload, after, &met, engine, cx);
            }
        }
    }

    pub(crate) fn status(&self, id: WorkloadId, engine: &Engine) -> Option<DependencyStatus> {
        let (after, (_, unmet)) = (self.known.get(&id)?, engine.dependencies_of(id)?);
        let reason = match engine.unmet_dependency(id).map(|unmet| unmet.problem) {
            None => "Met",
            Some(None) => "Waiting",
            Some(Some(DependencyProblem::OtherOutcome)) => "NeverMet",
            Some(Some(DependencyProblem::Cycle(_))) => "Cycle",
        };
        Some(DependencyStatus { are_met: unmet.is_empty(), reason, record: after.record(unmet) })
    }
}

/// The dependencies that the engine knows to be met stay met, even if the list has changed.
fn set_dependencies(
    (id, stored): (WorkloadId, &StoredWorkload),
    after: &After,
    met: &BTreeSet<usize>,
    engine: &mut Engine,
    cx: &mut Context,
) {
    let known = engine.dependencies_of(id).into_iter().flat_map(|(all, unmet)| {
        all.iter().enumerate().filter(|(index, _)| !unmet.contains(index)).map(|(_, dependency)| dependency.clone())
    });
    let (known, all) = (FxHashSet::from_iter(known), after.dependencies(&stored.meta.namespace));
    let is_met = |index: usize| met.contains(&index) || known.contains(&all[index]);
    let job = job_key(&stored.meta.namespace, &title(stored));
    engine.set_dependencies((id, job), all.clone(), is_met, |job| progress_of(job, cx.store));
    cx.report(Change::PendingReason(id));
}

/// A Workload is waited for under its own name, or through its job.
fn report_workload(stored: &StoredWorkload, progress: JobProgress, engine: &mut Engine, store: &Store) {
    if !engine.has_dependencies() {
        return;
    }
    let namespace = &stored.meta.namespace;
    engine.set_job_progress(&job_key(namespace, &kind_and_name("workload", &stored.meta.name)), progress);
    if let Some((job, name)) = store.job_of(stored).zip(job_name(stored)) {
        engine.set_job_progress(&job_key(namespace, &name), job_progress(job, store));
    }
}

/// When each run since that time has ended, with how far its job got, by its [`job_key`].
fn ends_since(since: Time, runs: &RunRecorder, store: &Store) -> FxHashMap<Name, Vec<(Time, JobState)>> {
    let pages =
        store.history.pages.values().filter(|stored| stored.page.ends.is_some_and(|[_, latest]| latest > since));
    let unwritten = runs.unwritten.iter().rev().take_while(|run| run.end() > since).cloned();
    let mut ends = FxHashMap::<_, Vec<_>>::default();
    for run in pages.flat_map(|stored| stored.page.runs_with(&[])).chain(unwritten) {
        let states = [final_state(&run), run.started_at.is_some().then_some(JobState::Started)];
        for name in [&run.job, &kind_and_name("workload", &run.workload)] {
            ends.entry(job_key(&run.namespace, name))
                .or_default()
                .extend(states.iter().flatten().map(|state| (run.end(), *state)));
        }
    }
    ends
}
