//! Which Workloads wait for other jobs, and how far those jobs have got.
//!
//! A change of one job costs time in proportion to the Workloads that wait for it, however many others they wait for.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{Name, WorkloadId};

/// What a Workload waits for another job to have done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Awaited {
    Succeeded,
    Failed,
    /// Succeeded, failed or been cancelled.
    Ended,
    Started,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dependency {
    /// A name that no other job has, such as `namespace/kind/name`.
    pub job: Name,
    pub awaited: Awaited,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum JobState {
    /// It does not exist, or not yet.
    #[default]
    Missing,
    Waiting,
    Started,
    Succeeded,
    Failed,
    /// It was deleted before its end. It is missing from then on, since it may be created again.
    Cancelled,
}

/// A job's state, and its Workload if it has one.
pub type JobProgress = (JobState, Option<WorkloadId>);

/// The dependency that a Workload's message names: one that can never be met, or else the first that is not met.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnmetDependency {
    pub dependency: Dependency,
    /// Whether the job does not exist.
    pub is_missing: bool,
    /// Whether the Workload has other dependencies that are not met.
    pub has_others: bool,
    pub problem: Option<DependencyProblem>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DependencyProblem {
    /// The job has succeeded though it had to fail, or the other way round.
    OtherOutcome,
    /// Each of these jobs waits for the next, and the last for the first.
    Cycle(Arc<[Name]>),
}

#[derive(Clone)]
struct Dependent {
    job: Name,
    all: Arc<[Dependency]>,
    /// Indexes into `all`.
    unmet: BTreeSet<usize>,
    /// The unmet dependencies whose jobs have ended with the other outcome.
    impossible: BTreeSet<usize>,
    cycle: Option<Arc<[Name]>>,
}

#[derive(Clone, Default)]
struct AwaitedJob {
    progress: JobProgress,
    /// Each Workload that waits for it, with the index of that dependency. Never empty.
    waiting: BTreeSet<(WorkloadId, usize)>,
}

#[derive(Clone, Default)]
pub(crate) struct DependencyGraph {
    dependents: FxHashMap<WorkloadId, Dependent>,
    dependent_of_job: FxHashMap<Name, WorkloadId>,
    awaited: FxHashMap<Name, AwaitedJob>,
    job_of_workload: FxHashMap<WorkloadId, Name>,
    /// The Workloads whose dependencies have changed since the caller last took this set.
    pub(crate) changed: BTreeSet<WorkloadId>,
}

impl Awaited {
    pub fn is_met_by(self, state: JobState) -> bool {
        match (self, state) {
            (_, JobState::Missing | JobState::Waiting) => false,
            (Self::Succeeded, _) => state == JobState::Succeeded,
            (Self::Failed, _) => state == JobState::Failed,
            (Self::Ended, _) => state != JobState::Started,
            (Self::Started, _) => state != JobState::Cancelled,
        }
    }
}

impl DependencyGraph {
    pub(crate) fn is_empty(&self) -> bool {
        self.dependents.is_empty()
    }

    pub(crate) fn holds_back(&self, id: WorkloadId) -> bool {
        self.dependents.get(&id).is_some_and(|dependent| !dependent.unmet.is_empty())
    }

    pub(crate) fn is_awaited(&self, job: &str) -> bool {
        self.awaited.contains_key(job)
    }

    pub(crate) fn awaited_job_of(&self, id: WorkloadId) -> Option<&Name> {
        self.job_of_workload.get(&id)
    }

    /// All the Workload's dependencies, and the indexes of those that are not met.
    pub(crate) fn of(&self, id: WorkloadId) -> Option<(&Arc<[Dependency]>, &BTreeSet<usize>)> {
        self.dependents.get(&id).map(|dependent| (&dependent.all, &dependent.unmet))
    }

    pub(crate) fn unmet(&self, id: WorkloadId) -> Option<UnmetDependency> {
        let Dependent { all, unmet, impossible, cycle, .. } = self.dependents.get(&id)?;
        let dependency = all[*impossible.first().or(unmet.first())?].clone();
        let other_outcome = (!impossible.is_empty()).then_some(DependencyProblem::OtherOutcome);
        Some(UnmetDependency {
            is_missing: self.awaited.get(&dependency.job).is_none_or(|job| job.progress.0 == JobState::Missing),
            dependency,
            has_others: unmet.len() > 1,
            problem: other_outcome.or_else(|| cycle.clone().map(DependencyProblem::Cycle)),
        })
    }

    /// The Workload must not be in the graph. `is_met` is asked by index.
    pub(crate) fn insert(
        &mut self,
        (id, job): (WorkloadId, Name),
        all: Arc<[Dependency]>,
        is_met: impl Fn(usize) -> bool,
        progress_of: impl Fn(&Name) -> JobProgress,
    ) {
        let (mut unmet, mut impossible) = (BTreeSet::new(), BTreeSet::new());
        for (index, Dependency { job, awaited }) in all.iter().enumerate().filter(|(index, _)| !is_met(*index)) {
            let progress @ (state, workload) = progress_of(job);
            if !awaited.is_met_by(state) {
                unmet.insert(index);
                impossible.extend(matches!(state, JobState::Succeeded | JobState::Failed).then_some(index));
                let new = AwaitedJob { progress, waiting: BTreeSet::new() };
                self.awaited.entry(job.clone()).or_insert(new).waiting.insert((id, index));
                self.job_of_workload.extend(workload.map(|workload| (workload, job.clone())));
            }
        }
        self.dependent_of_job.insert(job.clone(), id);
        self.dependents.insert(id, Dependent { job, all, unmet, impossible, cycle: None });
        self.mark_cycle_through(id);
    }

    pub(crate) fn remove(&mut self, id: WorkloadId) {
        let Some(Dependent { job, all, unmet, cycle, .. }) = self.dependents.remove(&id) else { return };
        self.changed.remove(&id);
        if self.dependent_of_job.get(&job) == Some(&id) {
            self.dependent_of_job.remove(&job);
        }
        unmet.into_iter().for_each(|index| self.stop_waiting(&all[index].job, (id, index)));
        self.review(cycle);
    }

    fn stop_waiting(&mut self, job: &Name, waiter: (WorkloadId, usize)) {
        let Some(awaited) = self.awaited.get_mut(job) else { return };
        awaited.waiting.remove(&waiter);
        if awaited.waiting.is_empty() {
            awaited.progress.1.inspect(|workload| _ = self.job_of_workload.remove(workload));
            self.awaited.remove(job);
        }
    }

    /// Returns the Workloads whose last dependency this has met.
    pub(crate) fn set_progress(&mut self, job: &Name, (state, workload): JobProgress) -> Vec<WorkloadId> {
        let Some(awaited) = self.awaited.get_mut(job) else { return Vec::new() };
        let from_now_on = if state == JobState::Cancelled { (JobState::Missing, None) } else { (state, workload) };
        let (old_state, old_workload) = std::mem::replace(&mut awaited.progress, from_now_on);
        old_workload.inspect(|old| _ = self.job_of_workload.remove(old));
        self.job_of_workload.extend(from_now_on.1.map(|workload| (workload, job.clone())));

        let mut released = Vec::new();
        for (id, index) in Vec::from_iter(awaited.waiting.iter().copied().filter(|_| state != old_state)) {
            let Some(dependent) = self.dependents.get_mut(&id) else { continue };
            let was_named = dependent.impossible.remove(&index) || dependent.unmet.first() == Some(&index);
            if dependent.all[index].awaited.is_met_by(state) {
                dependent.unmet.remove(&index);
                released.extend(dependent.unmet.is_empty().then_some(id));
                let cycle = dependent.cycle.clone().filter(|cycle| cycle.contains(job));
                self.changed.insert(id);
                self.stop_waiting(job, (id, index));
                self.review(cycle);
            } else if matches!(state, JobState::Succeeded | JobState::Failed) {
                dependent.impossible.insert(index);
                self.changed.insert(id);
            } else if was_named {
                self.changed.insert(id);
            }
        }
        released
    }

    /// For a cycle that has been broken. Its jobs may be on other cycles too.
    fn review(&mut self, cycle: Option<Arc<[Name]>>) {
        let jobs = cycle.iter().flat_map(|cycle| cycle.iter());
        let members = Vec::from_iter(jobs.filter_map(|job| self.dependent_of_job.get(job).copied()));
        for id in &members {
            self.dependents.entry(*id).and_modify(|dependent| dependent.cycle = None);
        }
        self.changed.extend(&members);
        members.into_iter().for_each(|id| self.mark_cycle_through(id));
    }

    /// A chain that is submitted from either end needs no search: its new job waits for no waiting job, or has no job
    /// waiting for it.
    fn mark_cycle_through(&mut self, start: WorkloadId) {
        if self.dependents.get(&start).is_none_or(|it| it.cycle.is_some() || !self.is_awaited(&it.job)) {
            return;
        }
        let (mut reached_from, mut next) = (FxHashMap::default(), vec![start]);
        while let Some(id) = next.pop().filter(|_| !reached_from.contains_key(&start)) {
            let unmet =
                self.dependents.get(&id).into_iter().flat_map(|it| it.unmet.iter().map(|index| &it.all[*index]));
            for &other in unmet.filter_map(|dependency| self.dependent_of_job.get(&dependency.job)) {
                reached_from.entry(other).or_insert_with(|| {
                    next.push(other);
                    id
                });
            }
        }
        let backwards =
            std::iter::successors(reached_from.get(&start), |id| reached_from.get(id).filter(|_| **id != start));
        let members = Vec::from_iter(backwards.copied());
        let cycle =
            Arc::<[_]>::from_iter(members.iter().rev().filter_map(|id| Some(self.dependents.get(id)?.job.clone())));
        for id in members {
            self.dependents.entry(id).and_modify(|dependent| _ = dependent.cycle.get_or_insert_with(|| cycle.clone()));
            self.changed.insert(id);
        }
    }
}
