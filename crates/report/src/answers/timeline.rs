//! The `timeline` report: which jobs hold each pool's quota from now on, and which are expected to start.

use std::collections::BTreeMap;

use berth_engine::Name;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct TimelineQuery {
    /// How far ahead to look.
    pub hours: u16,
    pub basis: ForecastBasis,
}

impl Default for TimelineQuery {
    fn default() -> Self {
        Self { hours: 12, basis: ForecastBasis::Limits }
    }
}

/// How long each job is assumed to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ForecastBasis {
    /// Until its time limit.
    Limits,
    /// As long as similar jobs have run.
    History,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Timeline {
    pub at: Timestamp,
    pub until: Timestamp,
    /// `Limits`, whatever was asked for, if no similar jobs are known.
    pub basis: ForecastBasis,
    /// Set if the forecast ran out of time. Jobs that would start after this are missing.
    pub known_until: Option<Timestamp>,
    pub pools: Vec<PoolTimeline>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PoolTimeline {
    pub flavor: Name,
    pub resource: Name,
    pub quota: f64,
    pub spans: Vec<Span>,
}

/// An amount of a pool's resource that is held for a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    /// None for a sum over jobs that are not listed one by one.
    pub job: Option<SpanJob>,
    pub amount: f64,
    /// None if it is held already.
    pub start: Option<Timestamp>,
    /// None if nothing says when it ends.
    pub end: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpanJob {
    pub namespace: Name,
    /// As `kind/name`.
    pub name: String,
    /// What to ask the `why` report about.
    pub subject: String,
}

impl Span {
    /// The sum of the spans over time, as spans that follow one another. It does not show the single jobs.
    pub fn sum(spans: &[Self]) -> Vec<Self> {
        let mut changes = BTreeMap::<_, f64>::new();
        for Self { amount, start, end, .. } in spans {
            *changes.entry(*start).or_default() += amount;
            if end.is_some() {
                *changes.entry(*end).or_default() -= amount;
            }
        }
        let (mut sums, mut amount) = (Vec::<Self>::new(), 0.0);
        // Amounts have three decimals at most, so anything smaller is an error of rounding.
        for (start, change) in changes.into_iter().filter(|(_, change)| change.abs() > 1e-6) {
            if let Some(last) = sums.last_mut().filter(|last| last.end.is_none()) {
                last.end = start;
            }
            amount = ((amount + change) * 1e3).round() / 1e3;
            sums.extend((amount > 0.0).then_some(Self { job: None, amount, start, end: None }));
        }
        sums
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(amount: f64, start: Option<i64>, end: Option<i64>) -> Span {
        let [start, end] = [start, end].map(|second| Timestamp::from_second(second?).ok());
        Span { job: None, amount, start, end }
    }

    #[test]
    fn a_sum_changes_only_when_the_total_does() {
        let jobs = [
            span(2.0, None, Some(10)),
            span(2.0, Some(10), Some(20)),
            span(1.0, None, Some(15)),
            span(4.0, Some(30), None),
        ];
        assert_eq!(
            Span::sum(&jobs),
            [span(3.0, None, Some(15)), span(2.0, Some(15), Some(20)), span(4.0, Some(30), None)]
        );
    }
}
