//! Reports a LocalQueue's recorded usage, by calendar period, to the engine's rules for budgets.

use berth_api::budget::{Budget, Period};
use berth_engine::{BudgetStatus, PodSet, Spending, SpentBudget, Time};
use jiff::ToSpan;

use crate::accounting::{Account, UsageLedger, date_of, start_of};
use crate::pending::PendingReason;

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

pub fn status(budgets: &[Budget], account: &Account, ledger: &UsageLedger, now: Time) -> BudgetStatus {
    let spendings = budgets.iter().map(|budget| {
        let [start, period_end] = period_around(budget.period, now);
        let (used, rate) = ledger.spending(account, |resource| budget.is_for(resource), [start, now]);
        Spending { name: budget, resource: &budget.resource, allowance: budget.allowance, used, rate, period_end }
    });
    BudgetStatus::of(spendings, now)
}

/// Fails if a spent budget of the LocalQueue `local` keeps these pods out of their queue.
pub fn check(status: &BudgetStatus, local: &str, pod_sets: &[PodSet]) -> Result<(), PendingReason> {
    let reason = |spent: &SpentBudget| PendingReason::BudgetSpent { local: local.to_owned(), spent: spent.clone() };
    status.blocking(pod_sets).map(reason).map_or(Ok(()), Err)
}

#[cfg(test)]
mod tests {
    use berth_api::budget::parse;

    use super::*;
    use crate::accounting::tests::{HOUR, account, at, consumer, gpus};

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
        ledger.begin(&consumer("nlp"), &gpus(4), start);
        let budgets = parse("nvidia.com/gpu=8h/day").unwrap();
        let review = |now| status(&budgets, &account("nlp"), &ledger, now);
        assert_eq!(review(start + HOUR), BudgetStatus { spent: Vec::new(), until: Some(start + 2 * HOUR) });
        let midnight = at("2027-03-02T00:00:00Z");
        assert_eq!(review(start + 2 * HOUR).spent[0].renews_at, Some(midnight));
        assert_eq!(review(midnight), BudgetStatus { spent: Vec::new(), until: Some(midnight + 2 * HOUR) });
    }
}
