//! The notice that a ClusterQueue gives its victims. It follows from the stored eviction, and so survives a restart.

use berth_engine::{PreemptionCause, Time};
use berth_report::messages::preemption_cause;
use jiff::Timestamp;

use super::engine_input;
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::{ADMITTED, EVICTED, EvictionReason, PREEMPTED, TRIAL_RUN};
use crate::store::Store;

/// When the evicted Workload's pods are stopped. None if it gets no notice, or its job has said that it is ready.
pub(crate) fn ends_at(store: &Store, stored: &StoredWorkload) -> Option<Timestamp> {
    let eviction = stored.true_condition(EVICTED)?;
    let queue = store.catalog.cluster().queues.get(&*stored.admission()?.cluster_queue)?;
    // A Workload that fits no node has no work to save.
    let has_work = |code: &str| preemption_cause(code) != Some(PreemptionCause::Unschedulable);
    let is_victim = eviction.reason == EvictionReason::Reservation
        || (eviction.reason == EvictionReason::Preempted
            && stored.true_condition(PREEMPTED).is_some_and(|it| has_work(&it.reason)));
    if queue.eviction_notice == 0
        || !is_victim
        || stored.is(TRIAL_RUN)
        || stored.is_deactivated()
        || stored.meta.is_deleting()
    {
        return None;
    }
    let (admitted, used) =
        (stored.true_since(ADMITTED)?, stored.status.accumulated_past_execution_time_seconds.unwrap_or(0));
    let time_left = engine_input::time_limit(store, stored).stop_after(Some(queue), Time::from(used) * 1000);
    let end = stored.true_since(EVICTED)?.saturating_add(queue.eviction_notice);
    let end = Timestamp::from_millisecond(time_left.map_or(end, |left| end.min(admitted.saturating_add(left)))).ok()?;
    store.job_of(stored).is_none_or(|job| !job.digest.is_ready_for_eviction_at(end)).then_some(end)
}

/// The end of the notice, if that lies ahead.
pub(crate) fn running_until(store: &Store, stored: &StoredWorkload) -> Option<Timestamp> {
    ends_at(store, stored).filter(|end| *end > store.now)
}
