//! Keeps a Workload out of its pending queue until the jobs that it depends on have got far enough.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::{Decision, Dependency, Engine, JobProgress, JobState, Name, UnmetDependency, WorkloadId};

impl Engine {
    /// The Workload of `job` waits for these dependencies, apart from those whose index `is_met`. They are kept while the
    /// Workload is put and removed, until [`Self::forget_dependencies`].
    pub fn set_dependencies(
        &mut self,
        (id, job): (WorkloadId, Name),
        all: Arc<[Dependency]>,
        is_met: impl Fn(usize) -> bool,
        progress_of: impl Fn(&Name) -> JobProgress,
    ) {
        let was_held_back = self.dependencies.holds_back(id);
        let graph = Arc::make_mut(&mut self.dependencies);
        graph.remove(id);
        graph.insert((id, job), all, is_met, progress_of);
        self.follow_dependencies(id, was_held_back);
    }

    pub fn forget_dependencies(&mut self, id: WorkloadId) {
        if self.dependencies.of(id).is_some() {
            let was_held_back = self.dependencies.holds_back(id);
            Arc::make_mut(&mut self.dependencies).remove(id);
            self.follow_dependencies(id, was_held_back);
        }
    }

    pub fn has_dependencies(&self) -> bool {
        !self.dependencies.is_empty()
    }

    /// Whether some Workload waits for the job. If so, report each change with [`Self::set_job_progress`].
    pub fn is_awaited(&self, job: &str) -> bool {
        self.dependencies.is_awaited(job)
    }

    /// Returns whether that has let a Workload into its queue.
    pub fn set_job_progress(&mut self, job: &Name, progress: JobProgress) -> bool {
        if !self.is_awaited(job) {
            return false;
        }
        let released = Arc::make_mut(&mut self.dependencies).set_progress(job, progress);
        released.iter().for_each(|id| self.follow_dependencies(*id, true));
        !released.is_empty()
    }

    /// Like [`Self::set_job_progress`], for callers that know only the job's Workload.
    pub fn set_workload_progress(&mut self, id: WorkloadId, state: JobState) -> bool {
        self.dependencies.awaited_job_of(id).cloned().is_some_and(|job| self.set_job_progress(&job, (state, Some(id))))
    }

    /// All the Workload's dependencies, and the indexes of those that are not met.
    pub fn dependencies_of(&self, id: WorkloadId) -> Option<(&Arc<[Dependency]>, &BTreeSet<usize>)> {
        self.dependencies.of(id)
    }

    pub fn unmet_dependency(&self, id: WorkloadId) -> Option<UnmetDependency> {
        self.dependencies.unmet(id)
    }

    fn follow_dependencies(&mut self, id: WorkloadId, was_held_back: bool) {
        let is_held_back = self.dependencies.holds_back(id);
        let pending = self.entries.get(&id).filter(|entry| entry.allocation.is_none());
        let Some(entry) = pending.filter(|_| is_held_back != was_held_back).cloned() else { return };
        if !is_held_back {
            self.insert_in_tree(id, entry);
        } else if let Some((tree, queue)) = self.about_to_change(&entry.workload.queue) {
            self.trees[tree].dequeue(queue, id, &entry.workload, &mut self.nodes);
        }
    }

    pub(super) fn announce_dependencies(&mut self, decisions: &mut Vec<Decision>) {
        if !self.dependencies.changed.is_empty() {
            let changed = std::mem::take(&mut Arc::make_mut(&mut self.dependencies).changed);
            decisions.extend(changed.into_iter().map(Decision::NewReason));
        }
    }
}
