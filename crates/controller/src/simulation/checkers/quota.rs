//! Quota is never exceeded, in a ClusterQueue or in any cohort above it. This shares no code with the engine.
//!
//! The *balance* of a ClusterQueue or a cohort is its own nominal quota, less its own usage, plus the balances of its
//! children. A child's balance counts only up to the child's lending limit. No balance may fall below minus the
//! borrowing limit, and the root cannot borrow.

use super::pods::Usage;
use crate::simulation::coverage::{Coverage, Milestone};
use crate::simulation::scenario::{Quota, Scenario};

pub(super) fn check(scenario: &Scenario, usage: &Usage, coverage: &mut Coverage) {
    for flavor in scenario.flavors {
        let balance = check_subtree(&scenario.cohorts[0], flavor, scenario, usage, coverage);
        let used: u64 = usage.iter().filter(|((_, name), _)| name == flavor).map(|(_, cpus)| cpus).sum();
        let has_unused_quota = used < members(scenario).map(|member| member.nominal).sum();
        coverage.extend((balance == 0 && has_unused_quota).then_some(Milestone::OnlyUnlendableQuotaLeft));
    }
    for (queue, flavor) in usage.keys() {
        let is_known = members(scenario).any(|member| member.name == *queue) && scenario.flavors.contains(flavor);
        assert!(is_known, "pods run in the ClusterQueue {queue:?} on the flavor {flavor:?}");
    }
}

fn members(scenario: &Scenario) -> impl Iterator<Item = &Quota> {
    scenario.cohorts.iter().chain(scenario.queues.iter().map(|queue| &queue.quota))
}

/// Returns the member's balance.
fn check_subtree(member: &Quota, flavor: &str, scenario: &Scenario, usage: &Usage, coverage: &mut Coverage) -> i64 {
    let used = usage.get(&(member.name, flavor)).copied().unwrap_or(0);
    let mut balance = member.nominal.cast_signed() - used.cast_signed();
    for child in members(scenario).filter(|child| child.parent == Some(member.name)) {
        let lendable = child.lending_limit.map_or(i64::MAX, u64::cast_signed);
        balance += check_subtree(child, flavor, scenario, usage, coverage).min(lendable);
    }
    let borrowed = (-balance).max(0).cast_unsigned();
    let limit = if member.parent.is_some() { member.borrowing_limit.unwrap_or(u64::MAX) } else { 0 };
    assert!(
        borrowed <= limit,
        "{} is {borrowed} over its quota of {flavor}, and may borrow {limit}: {usage:?}",
        member.name
    );
    let (borrows, at_limit) = match used {
        0 => (Milestone::CohortBorrows, Milestone::CohortAtBorrowingLimit),
        _ => (Milestone::QueueBorrows, Milestone::QueueAtBorrowingLimit),
    };
    coverage.extend((borrowed > 0).then_some(borrows));
    let is_at_limit = member.borrowing_limit.is_some_and(|limit| balance == -limit.cast_signed());
    let has_children = members(scenario).any(|child| child.parent == Some(member.name));
    coverage.extend((is_at_limit && (used > 0 || has_children)).then_some(at_limit));
    balance
}
