//! When pending Workloads will start, if no others arrive.

use rustc_hash::FxHashSet;

use super::forecast::{Extent, Findings, Forecast};
use crate::{Engine, EstimatedStart, ExpectedRun, ExpectedStops, RuntimeHistory, Time, WorkloadId};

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
    /// It was not pending yet when the forecast was made.
    NotCovered,
}

/// The findings of two forecasts: one by time limits, and one by how long similar Workloads have run.
pub struct Projection {
    waiting: FxHashSet<WorkloadId>,
    by_limits: Findings,
    /// None if the history changes nothing.
    by_history: Option<Findings>,
}

impl Projection {
    /// Whether the Workload was pending when the forecasts were made.
    pub fn covers(&self, id: WorkloadId) -> bool {
        self.waiting.contains(&id)
    }

    /// The start by history or, failing that, by time limits.
    pub fn likely_start(&self, id: WorkloadId) -> Option<Time> {
        let mut both = self.by_history.iter().chain([&self.by_limits]);
        both.find_map(|findings| findings.starts.get(&id)).map(|start| start.at)
    }

    /// Whether either forecast was stopped before its end.
    pub fn was_stopped(&self) -> bool {
        self.by_history.iter().chain([&self.by_limits]).any(|findings| findings.was_stopped)
    }

    pub fn has_history(&self) -> bool {
        self.by_history.is_some()
    }

    /// The expected runs, and whether the forecast was stopped before it had found them all.
    pub fn runs(&self, by_history: bool) -> (&[ExpectedRun], bool) {
        let findings = self.by_history.as_ref().filter(|_| by_history).unwrap_or(&self.by_limits);
        (&findings.runs, findings.was_stopped)
    }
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
        let projection = self.project_starts(waiting, runtime_history, allowance);
        waiting.iter().map(|id| self.estimate_from(&projection, *id)).collect()
    }

    /// Runs the forecasts of [`Self::estimate`].
    pub fn project_starts<MayGoOn: FnMut() -> bool>(
        &self,
        waiting: &[WorkloadId],
        runtime_history: &RuntimeHistory,
        allowance: impl Fn() -> MayGoOn,
    ) -> Projection {
        let may_start = waiting.iter().copied().filter(|id| !self.can_run(*id) && !self.is_ruled_out(*id));
        self.project((may_start.collect(), Extent::Starts), runtime_history, allowance)
    }

    /// Like [`Self::project_starts`], but for all pending Workloads at once, and with every run that is expected.
    pub fn project_all<MayGoOn: FnMut() -> bool>(
        &self,
        runtime_history: &RuntimeHistory,
        allowance: impl Fn() -> MayGoOn,
    ) -> Projection {
        let waiting = self.entries.keys().copied().filter(|id| !self.can_run(*id));
        self.project((waiting.collect(), Extent::AllRuns), runtime_history, allowance)
    }

    /// The projection may be that of an earlier state of the engine.
    pub fn estimate_from(&self, projection: &Projection, id: WorkloadId) -> Estimate {
        let without_history = |by_limits| Estimate { by_limits, by_history: None };
        if self.can_run(id) {
            return without_history(Ok(EstimatedStart { at: self.now, after: None }));
        }
        if self.is_ruled_out(id) {
            return without_history(Err(NoEstimate::Never));
        }
        let why_none = match (projection.covers(id), projection.by_limits.was_stopped) {
            (false, _) => NoEstimate::NotCovered,
            (true, true) => NoEstimate::ForecastStopped,
            (true, false) => NoEstimate::UnknownEnd,
        };
        Estimate {
            by_limits: projection.by_limits.starts.get(&id).copied().ok_or(why_none),
            by_history: projection.by_history.as_ref().and_then(|findings| findings.starts.get(&id).copied()),
        }
    }

    fn project<MayGoOn: FnMut() -> bool>(
        &self,
        (waiting, extent): (FxHashSet<WorkloadId>, Extent),
        runtime_history: &RuntimeHistory,
        allowance: impl Fn() -> MayGoOn,
    ) -> Projection {
        let forecast = |known| Forecast::run(self.clone(), (waiting.clone(), extent), known, &mut allowance());
        let none = RuntimeHistory::default();
        let by_limits = forecast(&none);
        let by_history = (!runtime_history.is_empty()).then(|| forecast(runtime_history));
        Projection { by_limits, by_history: by_history.filter(|findings| findings.used_history), waiting }
    }

    fn can_run(&self, id: WorkloadId) -> bool {
        self.allocation(id).is_some() && !self.awaits_node(id)
    }

    fn is_ruled_out(&self, id: WorkloadId) -> bool {
        self.explain(id).is_some_and(|reason| reason.is_permanent())
    }

    /// Call this on a copy of the engine, before asking the copy for estimates.
    pub fn expect_stops(&mut self, stops: ExpectedStops) {
        self.stops = stops;
    }
}
