//! The conditions that record on a Workload what it held before an eviction or a resize.
//!
//! The record of usage and the history are not stored at once. With these conditions, a new leader still knows of a run
//! that neither has yet.

use berth_api::resources::{Condition, WorkloadStatus};
use berth_engine::Time;
use berth_model::accounting::{IntervalEnd, UsageInterval, UsageLedger, UsageMeter};
use json_patch::PatchOperation;

use crate::ids::WorkloadId;
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::{EARLIER_RUNS, EARLIER_SIZES, EVICTED, EvictionReason, api_time};
use crate::scheduler::{RunRecorder, Scheduler};
use crate::store::Store;

/// A condition that needs a write of its own is not renewed this soon, or the change that it precedes would never come.
const MIN_INTERVAL: Time = 2000;

pub(super) struct EarlierRuns<'a> {
    id: WorkloadId,
    stored: &'a StoredWorkload,
    store: &'a Store,
    runs: &'a RunRecorder,
    ledger: &'a UsageLedger,
    /// None if the Workload has never run.
    meter: Option<&'a UsageMeter>,
}

fn replace(status: &mut WorkloadStatus, condition: Condition) {
    status.conditions.retain(|old| old.type_ != condition.type_);
    status.conditions.push(condition);
}

impl<'a> EarlierRuns<'a> {
    pub(super) fn of(id: WorkloadId, stored: &'a StoredWorkload, store: &'a Store, scheduler: &'a Scheduler) -> Self {
        let usage = &scheduler.cache.usage;
        Self { id, stored, store, runs: &scheduler.cache.runs, ledger: &usage.ledger, meter: usage.meter_of(stored) }
    }

    /// The condition of that type, with the present run added. None if there is nothing to add.
    fn with_present_run(&self, type_: &str, ending: IntervalEnd) -> Option<Condition> {
        let (meter, started_at, now) = (self.meter?, self.stored.started_at()?, self.store.engine_time());
        let (consumer, held) =
            meter.held().filter(|_| ending != IntervalEnd::Resized || meter.counted_until() < now)?;
        let queues = [consumer.account.1.clone(), consumer.cluster_queue.clone()];
        let mut run =
            UsageInterval::new(queues, held, [started_at, now.max(started_at)], ending, &self.stored.earlier_runs());
        run.end = run.is_over().then(|| Box::new(self.runs.end_note((self.id, self.stored), started_at, self.store)));
        let is_needed =
            |note: &UsageInterval| note.until >= self.ledger.through() || self.runs.needs_note(self.stored, note);
        Some(Condition {
            type_: type_.to_owned(),
            status: "True".to_owned(),
            reason: "NotedForAccounting".to_owned(),
            message: run.added_to(self.stored.true_condition(type_).map(|old| &*old.message), is_needed),
            last_transition_time: api_time(self.store.now),
            observed_generation: None,
        })
    }

    /// Adds the present run to a status that gives the quota back.
    pub(super) fn add_if_released(&self, status: &mut WorkloadStatus) {
        if status.admission.is_some() {
            return;
        }
        let eviction = status.condition(EVICTED).filter(|eviction| eviction.status == "True");
        let is_preempted = eviction.is_some_and(|eviction| eviction.reason == EvictionReason::Preempted);
        let ending = if is_preempted { IntervalEnd::Preempted } else { IntervalEnd::Evicted };
        if let Some(condition) = self.with_present_run(EARLIER_RUNS, ending) {
            replace(status, condition);
        }
    }

    /// The condition that goes with a change of the reclaimable pods.
    pub(super) fn earlier_sizes(&self) -> Option<Condition> {
        self.with_present_run(EARLIER_SIZES, IntervalEnd::Resized)
            .or_else(|| self.stored.true_condition(EARLIER_SIZES).cloned())
    }

    /// The status to store before a patch that shrinks an elastic job, since a patch of the spec cannot carry a status.
    pub(super) fn status_before_patch(&self, patch: &[PatchOperation]) -> Option<WorkloadStatus> {
        let resizes = patch.iter().any(|change| change.path().as_str().starts_with("/spec/podSets"));
        let is_due = self.store.engine_time().saturating_sub(self.meter?.counted_until()) >= MIN_INTERVAL;
        let condition = (resizes && is_due).then(|| self.with_present_run(EARLIER_RUNS, IntervalEnd::Resized))??;
        let mut status = self.stored.status.clone();
        replace(&mut status, condition);
        Some(status)
    }
}
