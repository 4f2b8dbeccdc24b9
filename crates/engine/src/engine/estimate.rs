//! When pending Workloads will start, if no others arrive.

use rustc_hash::FxHashSet;

use super::forecast::Forecast;
use crate::{Engine, EstimatedStart, ExpectedStops, RuntimeHistory, WorkloadId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Estimate {
    /// The start if every Workload runs to its time limit.
    pub by_limits: Result<EstimatedStart, NoEstimate>,
    /// The start if every Workload runs for as long as similar Workloads have. None if no such runs are known.
    pub by_history: Option<EstimatedStart>,
}

/// Why there is no estimate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoEstimate {
    /// No amount of waiting helps.
    Never,
    /// It waits for something whose end is not known, such as a Workload without a time limit.
    UnknownEnd,
    /// The forecast was stopped before it got that far.
    ForecastStopped,
}

impl Engine {
    /// An estimate for each Workload. Each of the two forecasts calls `allowance` once, and asks the closure that it
    /// returns before every step whether it may go on.
    pub fn estimate<MayGoOn: FnMut() -> bool>(
        &self,
        waiting: &[WorkloadId],
        runtime_history: &RuntimeHistory,
        allowance: impl Fn() -> MayGoOn,
    ) -> Vec<Estimate> {
        let is_ruled_out = |id: &WorkloadId| self.explain(*id).is_some_and(|reason| reason.is_permanent());
        let can_run = |id: &WorkloadId| self.allocation(*id).is_some() && !self.awaits_node(*id);
        let may_start: FxHashSet<_> = waiting.iter().copied().filter(|id| !can_run(id) && !is_ruled_out(id)).collect();
        let none = RuntimeHistory::default();
        let forecast = |known| Forecast::run(self.clone(), may_start.clone(), known, &mut allowance());
        let by_limits = forecast(&none);
        let by_history =
            (!runtime_history.is_empty()).then(|| forecast(runtime_history)).filter(|forecast| forecast.used_history);
        let at_once = |id: &WorkloadId| can_run(id).then_some(EstimatedStart { at: self.now, after: None });
        let why_none = |id| match (may_start.contains(id), by_limits.was_stopped) {
            (false, _) => NoEstimate::Never,
            (true, false) => NoEstimate::UnknownEnd,
            (true, true) => NoEstimate::ForecastStopped,
        };
        let estimate = |id| Estimate {
            by_limits: by_limits.starts.get(id).copied().or(at_once(id)).ok_or_else(|| why_none(id)),
            by_history: by_history.as_ref().and_then(|forecast| forecast.starts.get(id).copied()),
        };
        waiting.iter().map(estimate).collect()
    }

    /// Call this on a copy of the engine, before asking the copy for estimates.
    pub fn expect_stops(&mut self, stops: ExpectedStops) {
        self.stops = stops;
    }
}
