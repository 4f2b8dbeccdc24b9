//! The forecast from which every report takes its start times, so that the reports agree.
//!
//! A forecast that runs to its end gives a job the same start whichever jobs are asked about. A slow forecast may be
//! stopped at any point, so it is kept for a while and all reports use it. That also bounds what dashboards cost.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use berth_engine::{Engine, Estimate, Projection, RuntimeHistory, Time};
use berth_model::pending::PendingReason;
use berth_model::unavailable_nodes::UnavailablePools;
use berth_report::answers::StartEstimate;
use berth_report::messages::{BEING_ADMITTED, READING_NODES};

use super::names::visible_name;
use super::{View, stops, time_budget};
use crate::ids::WorkloadId;

/// How long a slow forecast is used for.
const KEPT_FOR: Time = 10_000;
/// A forecast is slow if it takes more than its time budget divided by this.
const SLOW_DIVISOR: u32 = 5;
/// The same, while urgent writes wait for their turn.
const SLOW_DIVISOR_WHEN_BUSY: u32 = 50;

/// The last slow forecast.
#[derive(Clone, Default)]
pub(crate) struct KeptForecast(Arc<Mutex<Option<Dated>>>);

/// With the time at which it was made.
type Dated = (Arc<Projection>, Time);

/// A copy of the engine, for use on another thread than the scheduler's.
pub(crate) struct Forecaster {
    pub(super) engine: Engine,
    history: RuntimeHistory,
    pub(super) now: Time,
    unavailable_pools: Arc<UnavailablePools>,
    kept: KeptForecast,
    is_busy: bool,
}

/// How to estimate one job's start, and the time for each of the two runs of the engine.
#[derive(Clone, Copy)]
pub(crate) enum Effort {
    ThisJob(Duration),
    AllJobs(Duration),
}

/// Why a Workload in a pending queue waits, and when it will start.
pub(crate) struct Outlook {
    pub(super) has_reservation: bool,
    reason: Option<PendingReason>,
    is_admitted: bool,
    estimate: Estimate,
}

impl Forecaster {
    pub(crate) fn of(view: &View) -> Self {
        Self {
            engine: stops::engine_for_forecast(view),
            history: view.scheduler.cache.history.clone(),
            now: view.store.engine_time(),
            unavailable_pools: view.unavailable_pools(),
            kept: view.kept_forecast.clone(),
            is_busy: view.has_urgent_backlog(),
        }
    }

    /// Lets the copy make the decisions that are due. Call this first, since a standby's engine has decided nothing.
    pub(super) fn catch_up(&mut self) {
        self.engine.schedule(self.now);
    }

    fn kept(&self) -> Option<Arc<Projection>> {
        let kept = self.kept.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        kept.filter(|(_, made_at)| (*made_at..made_at + KEPT_FOR).contains(&self.now)).map(|(kept, _)| kept)
    }

    /// The kept forecast, or else a new one.
    pub(super) fn projection(&self, budget: Duration) -> Arc<Projection> {
        self.kept().unwrap_or_else(|| self.project(budget))
    }

    /// Each of the two runs of the engine gets the time `budget`.
    fn project(&self, budget: Duration) -> Arc<Projection> {
        let started = Instant::now();
        let projection = Arc::new(self.engine.project_all(&self.history, || time_budget(budget)));
        let is_slow = started.elapsed() >= budget / if self.is_busy { SLOW_DIVISOR_WHEN_BUSY } else { SLOW_DIVISOR };
        *self.kept.0.lock().unwrap_or_else(PoisonError::into_inner) = is_slow.then(|| (projection.clone(), self.now));
        projection
    }

    /// Also returns whether a forecast for this job alone ran out of time.
    pub(super) fn estimate(&self, id: WorkloadId, effort: Effort) -> (Estimate, bool) {
        let projection = match (self.kept().filter(|kept| kept.covers(id)), effort) {
            (Some(kept), _) => kept,
            (None, Effort::AllJobs(budget)) => self.project(budget),
            (None, Effort::ThisJob(budget)) => {
                let own = self.engine.project_starts(&[id], &self.history, || time_budget(budget));
                return (self.engine.estimate_from(&own, id), own.was_stopped());
            }
        };
        (self.engine.estimate_from(&projection, id), false)
    }

    pub(super) fn reason(&self, id: WorkloadId) -> Option<PendingReason> {
        Some(self.unavailable_pools.wait(self.engine.workload(id)?.queue.clone(), self.engine.explain(id)?))
    }

    pub(super) fn outlook(&self, projection: &Projection, id: WorkloadId) -> Outlook {
        let reservation = self.engine.workload(id).and_then(|workload| self.engine.reservation(&workload.queue));
        Outlook {
            has_reservation: reservation.is_some_and(|reservation| reservation.holder == id),
            reason: self.reason(id),
            is_admitted: self.engine.allocation(id).is_some(),
            estimate: self.engine.estimate_from(projection, id),
        }
    }
}

impl Outlook {
    pub(super) fn reason(&self) -> String {
        match &self.reason {
            Some(reason) => reason.to_string(),
            None if self.is_admitted => BEING_ADMITTED.to_owned(),
            None => READING_NODES.to_owned(),
        }
    }

    pub(super) fn short_reason(&self) -> String {
        self.reason.as_ref().map_or_else(|| self.reason(), PendingReason::summary)
    }

    pub(super) fn start(&self, view: &View, visible: Option<&str>) -> StartEstimate {
        StartEstimate::of(self.estimate, self.reason.as_ref(), |id| visible_name(view, id, visible))
    }
}
