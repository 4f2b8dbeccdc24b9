//! Tells the engine which jobs each Workload waits for. A simulated job fails only by reaching its time limit.

use berth_engine::{Engine, JobProgress, JobState, Name, WorkloadId};
use berth_model::dependencies::job_key;
use rustc_hash::FxHashMap;

use crate::input::Submission;

/// The progress of each job that some submission names.
pub(crate) struct AwaitedJobs {
    progress: FxHashMap<Name, JobProgress>,
    keys: FxHashMap<WorkloadId, Name>,
}

impl AwaitedJobs {
    pub(crate) fn of(submissions: &[Submission]) -> Self {
        let lists = submissions.iter().filter_map(|it| Some(it.info.spec.after.as_ref()?.dependencies(&it.namespace)));
        let progress = lists
            .flat_map(|all| Vec::from_iter(all.iter().map(|it| (it.job.clone(), JobProgress::default()))))
            .collect();
        Self { progress, keys: FxHashMap::default() }
    }

    pub(crate) fn submit(
        &mut self,
        engine: &mut Engine,
        id: WorkloadId,
        Submission { namespace, name, info, .. }: &Submission,
    ) {
        if self.progress.is_empty() {
            return;
        }
        let key = job_key(namespace, &format!("{}/{name}", info.kind.to_ascii_lowercase()));
        self.keys.extend(self.progress.contains_key(&key).then(|| (id, key.clone())));
        self.set_state(engine, id, JobState::Waiting);
        if let Some(after) = &info.spec.after {
            let progress_of = |job: &Name| self.progress.get(job).copied().unwrap_or_default();
            engine.set_dependencies((id, key), after.dependencies(namespace), |_| false, progress_of);
        }
    }

    /// Returns whether that has let a Workload into its queue.
    pub(crate) fn set_state(&mut self, engine: &mut Engine, id: WorkloadId, state: JobState) -> bool {
        let Some(key) = self.keys.get(&id) else { return false };
        self.progress.insert(key.clone(), (state, Some(id)));
        engine.set_job_progress(key, (state, Some(id)))
    }
}
