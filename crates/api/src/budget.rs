//! `berth.dev/budget`: how long a LocalQueue may hold a resource in each day, week or month.

use std::fmt::{self, Display};
use std::time::Duration;

use berth_engine::{Name, PODS, PodSet, Time};
use jiff::ToSpan;

use crate::accounting::{Account, UsageLedger, date_of, start_of};
use crate::words::Wait;
use crate::{duration, names};

const EXAMPLE: &str = "write budgets such as nvidia.com/gpu=500h/month, cpu=100d/week";
const MAX_BUDGETS: usize = 64;
const PERIODS: [(&str, Period); 3] = [("day", Period::Day), ("week", Period::Week), ("month", Period::Month)];

/// In UTC. A week begins on Monday.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Period {
    Day,
    Week,
    Month,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Budget {
    pub(crate) resource: Name,
    /// Of one CPU, GiB or device.
    allowance: Duration,
    period: Period,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spent {
    pub(crate) budget: Budget,
    /// None for a budget of nothing.
    pub(crate) renews_at: Option<Time>,
}

/// Where an account's budgets stand.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Review {
    pub spent: Vec<Spent>,
    /// When that changes, if what it holds does not.
    pub until: Option<Time>,
}

impl Period {
    fn around(self, moment: Time) -> [Time; 2] {
        let today = date_of(moment);
        let (first, length) = match self {
            Self::Day => (today, 1.day()),
            Self::Week => (today.saturating_sub(today.weekday().to_monday_zero_offset().days()), 1.week()),
            Self::Month => (today.first_of_month(), 1.month()),
        };
        [first, first.saturating_add(length)].map(start_of)
    }
}

pub(crate) fn parse(text: &str) -> Result<Vec<Budget>, String> {
    let mut budgets = Vec::<Budget>::new();
    for item in text.split([',', ';', '\n']).map(str::trim).filter(|item| !item.is_empty()) {
        let budget = parse_one(item).map_err(|why| format!("{why}; {EXAMPLE}"))?;
        if budgets.iter().any(|own| own.is_for(&budget.resource) && own.period == budget.period) {
            return Err(format!("limits {} twice for the same period; keep one", budget.resource));
        }
        budgets.push(budget);
        if budgets.len() > MAX_BUDGETS {
            return Err(format!("has more than {MAX_BUDGETS} budgets"));
        }
    }
    if budgets.is_empty() { Err(format!("names no budget; remove it, or {EXAMPLE}")) } else { Ok(budgets) }
}

fn parse_one(item: &str) -> Result<Budget, String> {
    let parts = item.split_once('=').and_then(|(resource, rate)| Some((resource.trim(), rate.rsplit_once('/')?)));
    let (resource, (allowance, period)) = parts.ok_or("is not of the form RESOURCE=DURATION/PERIOD")?;
    names::qualified_name(&resource.to_ascii_lowercase())
        .map_err(|why| format!("has the resource {resource:?}, which {why}"))?;
    let allowance =
        duration::parse_annotation(allowance).map_err(|why| format!("has {:?}, which {why}", allowance.trim()))?;
    let known = PERIODS.iter().find(|(name, _)| name.eq_ignore_ascii_case(period.trim()));
    let (_, period) = known.ok_or_else(|| format!("has the period {period:?}, which is not day, week or month"))?;
    Ok(Budget { resource: resource.into(), allowance, period: *period })
}

impl Budget {
    pub(crate) fn is_for(&self, resource: &str) -> bool {
        self.resource.eq_ignore_ascii_case(resource)
    }
}

impl Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let period = PERIODS.iter().find(|(_, period)| *period == self.period).map_or("", |(name, _)| name);
        write!(f, "{}={}/{period}", self.resource, duration::format(self.allowance))
    }
}

impl Review {
    pub fn of(budgets: &[Budget], account: &Account, ledger: &UsageLedger, now: Time) -> Self {
        let mut review = Self::default();
        for budget in budgets {
            let [start, end] = budget.period.around(now);
            let (used, rate) = ledger.spending(account, |resource| budget.is_for(resource), [start, now]);
            let left = (budget.allowance.as_secs_f64() - used) * 1000.0;
            let until = if left < 1.0 {
                let renews_at = (!budget.allowance.is_zero()).then_some(end);
                review.spent.push(Spent { budget: budget.clone(), renews_at });
                renews_at
            } else {
                (rate > 0.0).then(|| now.saturating_add((left / rate).ceil() as Time).min(end))
            };
            review.until = review.until.into_iter().chain(until).min();
        }
        review
    }

    /// Of the spent budgets that these pods would draw on, it names the one that keeps them waiting longest.
    pub fn check(&self, local: &str, pod_sets: &[PodSet]) -> Result<(), Wait> {
        let asked = || pod_sets.iter().filter(|pods| pods.count > 0).flat_map(|pods| &pods.requests);
        let binds = |budget: &Budget| budget.is_for(PODS) || asked().any(|own| own.1 > 0 && budget.is_for(&own.0));
        let longest =
            self.spent.iter().filter(|own| binds(&own.budget)).max_by_key(|own| own.renews_at.unwrap_or(Time::MAX));
        longest.map_or(Ok(()), |spent| Err(Wait::BudgetSpent { local: local.to_owned(), spent: spent.clone() }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::accounting::tests::{HOUR, account, at, gpus};

    #[test]
    fn budgets_mean_the_same_however_they_are_typed() {
        let clean = parse("nvidia.com/gpu=48h/month,cpu=90m/day").unwrap();
        assert_eq!(parse(" nvidia.com/gpu = 2d / Month ;\r\n cpu=1H 30M/DAY,\r\n").unwrap(), clean);
        assert_eq!(clean[1].to_string(), "cpu=1h30m/day");
    }

    #[test]
    fn a_malformed_budget_is_told_what_is_wrong() {
        let refusals = [
            ("", "names no budget"),
            ("500h/month", "RESOURCE=DURATION/PERIOD"),
            ("nvidia.com/gpu=500h", "RESOURCE=DURATION/PERIOD"),
            ("cpu=500/month", "without a unit"),
            ("cpu=-1h/month", "is negative"),
            ("cpu=1h/year", "not day, week or month"),
            ("c p u=1h/day", "has the resource"),
            ("cpu=1h/day,cpu=2h/day", "twice"),
        ];
        for (text, words) in refusals {
            assert!(parse(text).unwrap_err().contains(words), "{text}: {:?}", parse(text));
        }
    }

    #[test]
    fn periods_are_those_of_the_calendar() {
        let around = |period: Period| period.around(at("2028-02-29T23:59:59Z"));
        assert_eq!(around(Period::Day), [at("2028-02-29T00:00:00Z"), at("2028-03-01T00:00:00Z")]);
        assert_eq!(around(Period::Week), [at("2028-02-28T00:00:00Z"), at("2028-03-06T00:00:00Z")]);
        assert_eq!(around(Period::Month), [at("2028-02-01T00:00:00Z"), at("2028-03-01T00:00:00Z")]);
    }

    #[test]
    fn a_budget_runs_out_at_the_rate_of_use_and_renews_with_its_period() {
        let (mut ledger, start) = (UsageLedger::default(), at("2027-03-01T10:00:00Z"));
        ledger.begin(&account("nlp"), &gpus(4), start);
        let budgets = parse("nvidia.com/gpu=8h/day").unwrap();
        let review = |now| Review::of(&budgets, &account("nlp"), &ledger, now);
        assert_eq!(review(start + HOUR), Review { spent: Vec::new(), until: Some(start + 2 * HOUR) });
        let midnight = at("2027-03-02T00:00:00Z");
        assert_eq!(review(start + 2 * HOUR).spent[0].renews_at, Some(midnight));
        assert_eq!(review(midnight), Review { spent: Vec::new(), until: Some(midnight + 2 * HOUR) });
    }
}
