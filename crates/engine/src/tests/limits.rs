//! Time limits, requeueing and budgets.

use std::time::Duration;

use super::*;
use crate::VictimPolicy::{LowerPriority, Never};

const HOUR: Time = 3_600_000;

#[test]
fn a_total_limit_and_a_queues_default_count_earlier_runs() {
    let limited = ClusterQueue { default_limit: Some(50_000), ..queue(&[1]) };
    assert_eq!(TimeLimit::of(Some(100), Some(5)).stop_after(Some(&limited), 30_000), Some(70_000));
    assert_eq!(TimeLimit::of(Some(10), None).stop_after(None, 30_000), Some(-20_000));
    assert_eq!(TimeLimit::of(None, None).stop_after(Some(&limited), 30_000), Some(20_000));
    assert_eq!(TimeLimit::of(None, None).stop_after(Some(&queue(&[1])), 30_000), None);
}

#[test]
fn a_jobs_deadline_is_enforced_only_under_backfill_and_a_minute_late() {
    let deadline = TimeLimit::of(None, Some(100));
    assert_eq!(deadline.stop_after(Some(&queue(&[1])), 30_000), None);
    assert_eq!(deadline.stop_after(Some(&queue(&[1]).backfilling(false)), 30_000), Some(160_000));
}

#[test]
fn a_victims_run_counts_against_its_limit_unless_the_limit_restarts() {
    let used_after_run = |limit_restarts| {
        let victim = Workload { time_used: 5, limit_restarts, ..Workload::default() };
        victim.requeued(20, None, &Policy::default()).time_used
    };
    assert_eq!([false, true].map(used_after_run), [25, 5]);
}

#[test]
fn a_failed_check_and_a_readiness_timeout_send_a_workload_to_the_back() {
    assert!(Eviction::AdmissionCheck.sends_to_back(true));
    assert!(Eviction::PodsReadyTimeout { keeps_position: false }.sends_to_back(true));
    assert!(!Eviction::PodsReadyTimeout { keeps_position: true }.sends_to_back(true));
    assert!(!Eviction::Preemption(PreemptionCause::Reclaim).sends_to_back(false));
}

#[test]
fn an_outranked_borrower_goes_to_the_back_only_where_priority_does_not_order_queues() {
    let requeued_at = |priority_across_queues| {
        let mut borrower = queue(&[0]).within("all").preempting(Never, LowerPriority);
        borrower.preemption.while_borrowing = Some(BorrowingPreemption { max_victim_priority: None });
        let queues = [("lender", queue(&[4]).within("all")), ("p", borrower.clone()), ("q", borrower)];
        let mut world = World::new(Policy { priority_across_queues, ..Policy::default() }, queues);
        world.submit("low", "p", 0, 4);
        let high = Workload { queue: "q".into(), priority: 9, ..Workload::clone(&world.workloads["low"].1) };
        world.engine.put(WorkloadId(7), Arc::new(high), None);
        world.engine.set_time(9000);
        world.engine.run_until_idle();
        assert!(world.engine.allocation(WorkloadId(7)).is_some());
        world.engine.workload(world.workloads["low"].0).unwrap().queued_at
    };
    assert_eq!([true, false].map(requeued_at), [1000, 9000]);
}

/// The status of a daily budget of so many hours, for a LocalQueue that has held 4 of the resource since time 0.
fn holding_four((resource, hours): (&str, u64), now: Time) -> BudgetStatus {
    let (today, period_end) = (now % (24 * HOUR), (now / (24 * HOUR) + 1) * 24 * HOUR);
    let (allowance, used) = (Duration::from_secs(hours * 3600), 4.0 * today as f64 / 1000.0);
    BudgetStatus::of([Spending { name: &resource, resource, allowance, used, rate: 4.0, period_end }].into_iter(), now)
}

#[test]
fn a_spent_budget_blocks_only_the_workloads_that_request_its_resource() {
    let blocks = |budget, pods| holding_four(budget, 3 * HOUR).blocking(&[pods]).map(|spent| spent.renews_at);
    assert_eq!(blocks(("cpu", 8), pods(1, 1)), Some(Some(24 * HOUR)));
    assert_eq!(blocks(("cpu", 0), pods(1, 1)), Some(None));
    assert_eq!(blocks(("pods", 8), pods(1, 0)), Some(Some(24 * HOUR)));
    assert_eq!(blocks(("cpu", 13), pods(1, 1)), None);
    assert_eq!(blocks(("cpu", 8), pods(1, 0)), None);
    assert_eq!(blocks(("memory", 8), pods(1, 1)), None);
}

#[test]
fn the_tracker_reports_when_a_budget_runs_out_renews_or_is_removed() {
    let (mut tracker, local) = (BudgetTracker::default(), (Name::from("nlp"), Name::from("main")));
    tracker.mark_dirty(local.clone());
    let mut update = |now| {
        let changed = tracker.update(now, |_| Some(holding_four(("cpu", 8), now)));
        (changed.len(), tracker.next_deadline().map(|at| at / HOUR))
    };
    let updates = [0, 1, 2, 24, 26].map(|hour| update(hour * HOUR));
    assert_eq!(updates, [(0, Some(2)), (0, Some(2)), (1, Some(24)), (1, Some(26)), (1, Some(48))]);
    tracker.mark_all_dirty();
    assert_eq!(tracker.update(27 * HOUR, |_| None), [local]);
    assert_eq!(tracker.next_deadline(), None);
}
