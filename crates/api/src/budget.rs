//! `berth.dev/budget`: how long a LocalQueue may hold a resource in each day, week or month.

use std::fmt::{self, Display};
use std::time::Duration;

use crate::{duration, names};

const EXAMPLE: &str = "write budgets such as nvidia.com/gpu=500h/month, cpu=100d/week";
const MAX_BUDGETS: usize = 64;
const PERIODS: [(&str, Period); 3] = [("day", Period::Day), ("week", Period::Week), ("month", Period::Month)];

/// A calendar period in UTC. A week begins on Monday.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    Day,
    Week,
    Month,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Budget {
    pub resource: String,
    /// The time for which one CPU, GiB or device may be held in each period.
    pub allowance: Duration,
    pub period: Period,
}

pub fn parse(text: &str) -> Result<Vec<Budget>, String> {
    let mut budgets = Vec::<Budget>::new();
    for item in text.split([',', ';', '\n']).map(str::trim).filter(|item| !item.is_empty()) {
        let budget = parse_one(item).map_err(|why| format!("{why}; {EXAMPLE}"))?;
        if budgets.iter().any(|earlier| earlier.is_for(&budget.resource) && earlier.period == budget.period) {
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
    pub fn is_for(&self, resource: &str) -> bool {
        self.resource.eq_ignore_ascii_case(resource)
    }
}

impl Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let period = PERIODS.iter().find(|(_, period)| *period == self.period).map_or("", |(name, _)| name);
        write!(f, "{}={}/{period}", self.resource, duration::format(self.allowance))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn budgets_mean_the_same_however_they_are_typed() {
        let clean = parse("nvidia.com/gpu=48h/month,cpu=90m/day").unwrap();
        assert_eq!(parse(" nvidia.com/gpu = 2d / Month ;\r\n cpu=1H 30M/DAY,\r\n").unwrap(), clean);
        assert_eq!(clean[1].to_string(), "cpu=1h30m/day");
    }

    #[test]
    fn the_error_for_a_malformed_budget_says_what_is_wrong() {
        let errors = [
            ("", "names no budget"),
            ("500h/month", "RESOURCE=DURATION/PERIOD"),
            ("nvidia.com/gpu=500h", "RESOURCE=DURATION/PERIOD"),
            ("cpu=500/month", "without a unit"),
            ("cpu=-1h/month", "is negative"),
            ("cpu=1h/year", "not day, week or month"),
            ("c p u=1h/day", "has the resource"),
            ("cpu=1h/day,cpu=2h/day", "twice"),
        ];
        for (text, expected) in errors {
            assert!(parse(text).unwrap_err().contains(expected), "{text}: {:?}", parse(text));
        }
    }
}
