//! The `timeline` report. [`forecast`] runs on a copy of the engine, and [`finish`] names the jobs on the scheduler's
//! thread.

use std::time::Duration;

use berth_engine::{ExpectedRun, Time};
use berth_model::amounts::in_units;
use berth_report::answers::{ForecastBasis, Pool, PoolTimeline, Span, SpanJob, Timeline, TimelineQuery};
use jiff::Timestamp;

use super::forecast::Forecaster;
use super::names::{subject, title};
use super::{View, hardware, is_in};

/// The most jobs of a pool that are listed one by one. The jobs that start later are summed.
const MAX_JOBS_OF_A_POOL: usize = 1000;
const HOUR: Time = 3_600_000;

pub(crate) struct ExpectedRuns {
    until: Time,
    basis: ForecastBasis,
    known_until: Option<Time>,
    /// The runs that overlap the period, in order of their starts.
    runs: Vec<ExpectedRun>,
}

pub(crate) fn forecast(mut forecaster: Forecaster, query: TimelineQuery, budget: Duration) -> ExpectedRuns {
    forecaster.catch_up();
    let (projection, now) = (forecaster.projection(budget), forecaster.now);
    let by_history = query.basis == ForecastBasis::History && projection.has_history();
    let ((runs, was_stopped), until) = (projection.runs(by_history), now + Time::from(query.hours) * HOUR);
    let last_start = runs.last().and_then(|run| run.start).unwrap_or(now);
    let overlaps = |run: &&ExpectedRun| {
        run.start.is_none_or(|start| start < until) && run.end.is_none_or(|end| end > run.start.unwrap_or(now).max(now))
    };
    ExpectedRuns {
        until,
        basis: if by_history { ForecastBasis::History } else { ForecastBasis::Limits },
        known_until: (was_stopped && last_start < until).then_some(last_start),
        runs: runs.iter().filter(overlaps).cloned().collect(),
    }
}

fn moment(time: Time) -> Timestamp {
    Timestamp::from_millisecond(time).unwrap_or(Timestamp::MAX)
}

pub(crate) fn finish(view: &View, scope: Option<&str>, expected: ExpectedRuns) -> Timeline {
    let ExpectedRuns { until, basis, known_until, runs } = expected;
    let pools = hardware::pools(view, scope);
    let pools = Pool::main(&pools).into_iter().map(|pool| of_pool(view, scope, pool, &runs)).collect();
    Timeline { at: view.store.now, until: moment(until), basis, known_until: known_until.map(moment), pools }
}

fn of_pool(view: &View, scope: Option<&str>, pool: &Pool, runs: &[ExpectedRun]) -> PoolTimeline {
    let (mut spans, mut unlisted) = (Vec::new(), Vec::new());
    for ExpectedRun { id, admission, start, end } in runs {
        let held =
            admission.resources().filter(|held| (&held.flavor, &held.resource) == (&pool.flavor, &pool.resource));
        let amount: f64 = held.map(|held| in_units(&pool.resource, held.amount)).sum();
        if amount <= 0.0 {
            continue;
        }
        let span = Span { job: None, amount, start: start.map(moment), end: end.map(moment) };
        match view.store.workloads.get(*id).filter(|stored| is_in(scope, &stored.meta.namespace)) {
            Some(stored) if spans.len() < MAX_JOBS_OF_A_POOL => {
                let job = SpanJob {
                    namespace: stored.meta.namespace.clone(),
                    name: title(stored),
                    subject: subject(view.store, stored),
                };
                spans.push(Span { job: Some(job), ..span });
            }
            _ => unlisted.push(span),
        }
    }
    spans.extend(Span::sum(&unlisted));
    PoolTimeline { flavor: pool.flavor.clone(), resource: pool.resource.clone(), quota: pool.quota, spans }
}
