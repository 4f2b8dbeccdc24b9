//! The conditions that record on a Workload what it held before an eviction or a resize.
//!
//! The record of usage is stored only about once a minute. With these conditions, a new leader can still count a run
//! that ended since then.

use berth_api::resources::{Condition, WorkloadStatus};
use berth_engine::Time;
use berth_model::accounting::{IntervalEnd, UsageInterval, UsageLedger, UsageMeter};
use json_patch::PatchOperation;

use crate::ids::WorkloadId;
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::{EARLIER_RUNS, EARLIER_SIZES, EVICTED, EvictionReason, api_time};
use crate::scheduler::Scheduler;
use crate::store::Store;

/// A condition that needs a write of its own is not renewed this soon, or the change that it precedes would never come.
const MIN_INTERVAL: Time = 2000;

pub(super) struct EarlierRuns<'a> {
    stored: &'a StoredWorkload,
    store: &'a Store,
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
        Self { stored, store, ledger: &usage.ledger, meter: usage.meter_of(id) }
    }

    /// The condition of that type, with the present run added. None if there is nothing to add.
    fn with_present_run(&self, type_: &str, ending: IntervalEnd) -> Option<Condition> {
        let (meter, started_at, now) = (self.meter?, self.stored.started_at()?, self.store.engine_time());
        let ((_, queue), held) = meter.held()?;
        let since = if ending == IntervalEnd::Resized { meter.counted_until() } else { started_at };
        let run = (since < now).then(|| UsageInterval::new(queue.clone(), held, [started_at, now], ending))?;
        Some(Condition {
            type_: type_.to_owned(),
            status: "True".to_owned(),
            reason: "NotedForAccounting".to_owned(),
            message: run.added_to(self.stored.true_condition(type_).map(|old| &*old.message), self.ledger),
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
