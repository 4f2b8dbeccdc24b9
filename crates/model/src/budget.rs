//! Which budgets of a LocalQueue are spent, by its recorded usage.

use berth_api::budget::{Budget, Period};
use berth_engine::{PODS, PodSet, Time};
use jiff::ToSpan;

use crate::accounting::{Account, UsageLedger, date_of, start_of};
use crate::pending::PendingReason;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spent {
    pub(crate) budget: Budget,
    /// None for a budget of nothing.
    pub renews_at: Option<Time>,
}

/// Where an account's budgets stand.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Review {
    pub spent: Vec<Spent>,
    /// When that changes, if what it holds does not.
    pub until: Option<Time>,
}

/// The start and the end of the calendar period that contains `moment`.
fn period_around(period: Period, moment: Time) -> [Time; 2] {
    let today = date_of(moment);
    let (first, length) = match period {
        Period::Day => (today, 1.day()),
        Period::Week => (today.saturating_sub(today.weekday().to_monday_zero_offset().days()), 1.week()),
        Period::Month => (today.first_of_month(), 1.month()),
    };
    [first, first.saturating_add(length)].map(start_of)
}

impl Review {
    pub fn of(budgets: &[Budget], account: &Account, ledger: &UsageLedger, now: Time) -> Self {
        let mut review = Self::default();
        for budget in budgets {
            let [start, end] = period_around(budget.period, now);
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
    pub fn check(&self, local: &str, pod_sets: &[PodSet]) -> Result<(), PendingReason> {
        let asked = || pod_sets.iter().filter(|pods| pods.count > 0).flat_map(|pods| &pods.requests);
        let binds = |budget: &Budget| budget.is_for(PODS) || asked().any(|own| own.1 > 0 && budget.is_for(&own.0));
        let longest =
            self.spent.iter().filter(|own| binds(&own.budget)).max_by_key(|own| own.renews_at.unwrap_or(Time::MAX));
        longest
            .map_or(Ok(()), |spent| Err(PendingReason::BudgetSpent { local: local.to_owned(), spent: spent.clone() }))
    }
}

#[cfg(test)]
mod tests {
    use berth_api::budget::parse;

    use super::*;
    use crate::accounting::tests::{HOUR, account, at, gpus};

    #[test]
    fn periods_are_those_of_the_calendar() {
        let around = |period: Period| period_around(period, at("2028-02-29T23:59:59Z"));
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
