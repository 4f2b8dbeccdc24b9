//! The `usage` report: resource-hours, grouped as the caller asks.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use berth_api::duration::{self, DurationError};
use berth_engine::{Name, Time};
use berth_model::accounting::{
    Consumer, DAY, Day, RETENTION, ResourceSeconds, UsageKey, UsageLedger, date_of, day_of, start_of,
};
use berth_model::amounts::is_bytes;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::Grouping;

/// The start of the report. Usage is recorded by day, so it is rounded down to midnight in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Since {
    Ago(Duration),
    Date(Date),
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct UsageQuery {
    pub since: Since,
    /// The last day that counts, in UTC.
    pub until: Option<Date>,
    pub by: Grouping,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Usage {
    pub from: Timestamp,
    pub to: Timestamp,
    pub by: Grouping,
    pub rows: Vec<UsageRow>,
}

/// Of the fields up to `flavor`, only those that the grouping uses are set. A name is empty if the record has none.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct UsageRow {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub day: Option<Date>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_queue: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flavor: Option<Name>,
    pub resource: Name,
    /// `hours`, or `GiB-hours` for bytes.
    pub unit: Name,
    pub hours: f64,
    /// The hours of runs that ended in preemption.
    pub lost_hours: f64,
    /// Set in all rows if any has a cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

impl Default for Since {
    fn default() -> Self {
        Self::Ago(Duration::from_hours(7 * 24))
    }
}

impl FromStr for Since {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text.trim().parse(), duration::parse_annotation(text)) {
            (Ok(date), _) => Ok(Self::Date(date)),
            (_, Ok(span)) => Ok(Self::Ago(span)),
            (_, Err(DurationError::Malformed | DurationError::MissingUnit)) => {
                Err("is neither a duration, such as 7d, nor a date, such as 2027-03-01".to_owned())
            }
            (_, Err(why)) => Err(why.to_string()),
        }
    }
}

impl TryFrom<String> for Since {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map_err(|why| format!("{text:?} {why}"))
    }
}

impl Display for Since {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ago(span) => f.write_str(&duration::format(*span)),
            Self::Date(date) => date.fmt(f),
        }
    }
}

impl From<Since> for String {
    fn from(since: Since) -> Self {
        since.to_string()
    }
}

impl UsageQuery {
    /// The calendar month that the date is in.
    pub fn month(date: Date, by: Grouping) -> Self {
        Self { since: Since::Date(date.first_of_month()), until: Some(date.last_of_month()), by }
    }

    pub fn check(&self) -> Result<(), String> {
        match (self.since, self.until) {
            (Since::Date(since), Some(until)) if until < since => {
                Err(format!("the period ends on {until}, before it begins on {since}; swap the two dates"))
            }
            _ => Ok(()),
        }
    }
}

impl Usage {
    /// The report for one namespace, or with None for all.
    pub fn of(
        ledger: &UsageLedger,
        namespace: Option<&str>,
        UsageQuery { since, until, by }: UsageQuery,
        now: Timestamp,
    ) -> Self {
        let present = now.as_millisecond();
        let last = until.map_or(Day::MAX, |date| day_of(start_of(date)));
        let end = present.min(last.saturating_add(1).saturating_mul(DAY));
        let start = match since {
            Since::Ago(span) => end.saturating_sub(duration::milliseconds(span)),
            Since::Date(date) => start_of(date),
        };
        let first = day_of(start).max(day_of(present) + 1 - RETENTION);
        let rows = Self::rows(ledger, namespace, by, (first..=last, present));
        let from = Timestamp::from_millisecond(first.saturating_mul(DAY)).unwrap_or(now);
        let to = if end < present { Timestamp::from_millisecond(end).unwrap_or(now) } else { now };
        Self { from, to, by, rows }
    }

    pub fn rows(
        ledger: &UsageLedger,
        scope: Option<&str>,
        by: Grouping,
        (days, now): (RangeInclusive<Day>, Time),
    ) -> Vec<UsageRow> {
        let mut sums = BTreeMap::<_, ResourceSeconds>::new();
        let charges = ledger.charges(*days.start(), now).filter(|(day, ..)| days.contains(day));
        for (day, UsageKey { consumer, flavor, resource }, charge) in charges {
            let Consumer { account: (namespace, queue), cluster_queue, user, cluster } = consumer;
            if scope.is_some_and(|scope| scope != &**namespace) {
                continue;
            }
            let names = [
                (Grouping::CLUSTER, cluster),
                (Grouping::NAMESPACE, namespace),
                (Grouping::QUEUE, queue),
                (Grouping::CLUSTER_QUEUE, cluster_queue),
                (Grouping::USER, user),
                (Grouping::FLAVOR, flavor),
            ];
            let names = names.map(|(key, name)| by.splits_by(key).then_some(name));
            *sums.entry((by.splits_by(Grouping::DAY).then_some(day), names, resource)).or_default() += charge;
        }
        let has_costs = sums.values().any(|charge| charge.cost > 0.0);
        let hours = |seconds: f64| (seconds / 3600.0 * 1e6).round() / 1e6;
        let rows = sums.into_iter().map(
            |((day, [cluster, namespace, queue, cluster_queue, user, flavor], resource), charge)| UsageRow {
                day: day.map(|day| date_of(day * DAY)),
                cluster: cluster.cloned(),
                namespace: namespace.cloned(),
                queue: queue.cloned(),
                cluster_queue: cluster_queue.cloned(),
                user: user.cloned(),
                flavor: flavor.cloned(),
                resource: resource.clone(),
                unit: if is_bytes(resource) { "GiB-hours" } else { "hours" }.into(),
                hours: hours(charge.used),
                lost_hours: hours(charge.lost),
                cost: has_costs.then(|| (charge.cost * 1e6).round() / 1e6),
            },
        );
        rows.collect()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use berth_engine::{Admission, Amount, AssignedResource, Assignment};

    use super::*;

    const HOUR: i64 = 3_600_000;

    fn gpus(amount: Amount) -> Arc<Admission> {
        let grants = vec![AssignedResource { resource: "nvidia.com/gpu".into(), flavor: "h100".into(), amount }];
        Arc::new(Admission { pod_sets: vec![Assignment { count: 1, resources: grants, placement: None }] })
    }

    #[test]
    fn usage_is_summed_over_whole_days_and_only_for_the_namespace_that_asks() {
        let (mut ledger, now) =
            (UsageLedger::default(), "2027-03-10T06:00:00Z".parse::<Timestamp>().unwrap().as_millisecond());
        let account = |namespace: &str| Consumer::new((namespace.into(), "train".into()), "all".into(), None);
        ledger.begin(&account("nlp"), &gpus(1), now - 100 * HOUR);
        ledger.begin(&account("vision"), &gpus(2), now - HOUR);
        let hours = |namespace, since: &str, by| {
            let query = UsageQuery { since: since.parse().unwrap(), until: None, by };
            let usage = Usage::of(&ledger, namespace, query, Timestamp::from_millisecond(now).unwrap());
            Vec::from_iter(usage.rows.iter().map(|row| row.hours))
        };
        assert_eq!(hours(None, "1d", Grouping::QUEUE), [30.0, 2.0]);
        assert_eq!(hours(None, "2027-03-10", Grouping::FLAVOR), [8.0]);
        assert_eq!(hours(Some("nlp"), "1d", Grouping::DAY), [24.0, 6.0]);
        assert_eq!(hours(Some("nlp"), "9999d", Grouping::FLAVOR), [100.0]);
        assert_eq!(hours(None, "9999-12-31", Grouping::FLAVOR), [0.0; 0]);

        // nlp's GPU has been held since 02:00 on the 6th.
        let period = |since: &str, until: &str| {
            let query = UsageQuery { since: since.parse().unwrap(), until: until.parse().ok(), by: Grouping::FLAVOR };
            let usage = Usage::of(&ledger, None, query, Timestamp::from_millisecond(now).unwrap());
            (usage.rows.iter().map(|row| row.hours).sum::<f64>(), usage.to.to_string())
        };
        assert_eq!(period("2027-03-01", "2027-03-07"), (46.0, "2027-03-08T00:00:00Z".to_owned()));
        assert_eq!(period("1d", "2027-03-07").0, 24.0);
        assert_eq!(period("2027-03-10", "9999-12-31"), (8.0, "2027-03-10T06:00:00Z".to_owned()));
    }
}
