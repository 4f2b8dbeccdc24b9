//! Estimates of when pending Workloads will start.

use super::nodes::{gang, gpu_queue};
use super::*;

impl World {
    fn estimate(&self, name: &str, runtime_history: &RuntimeHistory) -> Estimate {
        self.engine.estimate(&[self.id(name)], runtime_history, || || true)[0]
    }

    fn by_limits(&self, name: &str) -> Result<EstimatedStart, NoEstimate> {
        self.estimate(name, &RuntimeHistory::default()).by_limits
    }

    fn after(&self, name: &str, second: Time) -> EstimatedStart {
        EstimatedStart { at: second * 1000, after: Some((self.id(name), ReleaseCause::End)) }
    }

    /// Changes a Workload, and keeps its allocation.
    fn amend(&mut self, name: &str, change: impl FnOnce(&mut Workload)) {
        let id = self.id(name);
        let mut workload = Workload::clone(self.engine.workload(id).unwrap());
        change(&mut workload);
        self.engine.put(id, Arc::new(workload), self.engine.allocation(id).cloned());
    }
}

#[test]
fn the_queue_is_forecast_by_the_limits_and_the_engine_is_left_alone() {
    for one_start_at_a_time in [false, true] {
        let mut world = World::new(Policy { one_start_at_a_time, ..Policy::default() }, [("q", queue(&[4]))]);
        world.limited_to(100).submit("tenant", "q", 0, 4);
        world.limited_to(50).submit("first", "q", 0, 2);
        world.submit("beside", "q", 0, 1);
        world.submit("second", "q", 0, 3);
        world.submit("third", "q", 0, 3);
        world.submit("huge", "q", 0, 5);
        assert_eq!(world.by_limits("beside"), Ok(world.after("tenant", 102)));
        assert_eq!(world.by_limits("second"), Ok(world.after("first", 152)));
        assert_eq!(world.by_limits("third"), Err(NoEstimate::UnknownEnd));
        assert_eq!(world.by_limits("huge"), Err(NoEstimate::Never));
        assert_eq!(world.estimate("second", &RuntimeHistory::default()).by_history, None);
        assert_eq!(world.schedule(), "");
    }
}

#[test]
fn similar_runs_that_lasted_longer_than_this_one_has_give_a_likely_start() {
    let mut world = World::classical([("q", queue(&[4]))]);
    world.submit("tenant", "q", 0, 4);
    world.submit("next", "q", 0, 4);
    let (like, mut runtime_history) = (world.workloads["tenant"].1.clone(), RuntimeHistory::default());
    [10, 20, 30, 300].into_iter().for_each(|seconds| runtime_history.note(&like, [0, seconds * 1000]));
    runtime_history.note(&Workload { pod_sets: [pods(1, 1)].into(), ..(*like).clone() }, [0, 900_000]);
    let mut likely = |now| {
        world.engine.set_time(now);
        world.estimate("next", &runtime_history).by_history.map(|start| start.at)
    };
    assert_eq!(
        [3000, 100_000, 400_000, 1_000_000].map(&mut likely),
        [Some(32_000), Some(302_000), Some(902_000), None]
    );
}

#[test]
fn a_preemptor_is_told_the_end_of_its_victims_protection() {
    let protecting = ClusterQueue { min_runtime: 60_000, ..queue(&[4]) };
    let mut world = World::classical([("q", protecting.preempting(VictimPolicy::LowerPriority, VictimPolicy::Never))]);
    world.submit("low", "q", 0, 4);
    world.submit("urgent", "q", 1, 4);
    assert_eq!(world.by_limits("urgent"), Ok(EstimatedStart { at: 62_000, after: None }));
}

#[test]
fn a_workload_waits_for_a_node_and_not_only_for_quota() {
    let mut world = World::classical([("q", gpu_queue(&[100], CapacityCheck::Free))]).with_nodes(&[("n1", 8)]);
    world.limited_to(100).run("tenant", 0, gang(1, 4));
    world.pod(1, "n1", ("tenant", 4), PodState::Bound);
    world.pod(2, "n1", ("", 1), PodState::Terminating);
    world.run("whole", 0, gang(1, 8));
    assert_eq!(world.by_limits("whole"), Ok(world.after("tenant", 102)));
}

#[test]
fn a_forecast_that_is_stopped_says_so() {
    let mut world = World::classical([("q", queue(&[4]))]);
    world.limited_to(100).submit("tenant", "q", 0, 4);
    world.submit("next", "q", 0, 4);
    let estimates = world.engine.estimate(&[world.id("next")], &RuntimeHistory::default(), || || false);
    assert_eq!(estimates[0].by_limits, Err(NoEstimate::ForecastStopped));
}

#[test]
fn only_the_ends_in_its_own_cohort_tree_are_forecast_and_named() {
    let mut world = World::classical([("q", queue(&[4])), ("far", queue(&[4]))]);
    world.limited_to(100).submit("tenant", "q", 0, 4);
    world.limited_to(99).submit("coincidence", "far", 0, 2);
    world.limited_to(10).submit("sooner", "far", 0, 2);
    world.submit("next", "q", 0, 4);
    let two_steps = || {
        let mut steps = 0..2;
        move || steps.next().is_some()
    };
    let estimate = world.engine.estimate(&[world.id("next")], &RuntimeHistory::default(), two_steps)[0];
    assert_eq!(estimate.by_limits, Ok(world.after("tenant", 102)));
}

/// `low` runs from second 2 with a limit of 100 s. `urgent` has a limit of 10 s, and preempts it at second 62.
fn with_preemption_ahead() -> World {
    let protecting = ClusterQueue { min_runtime: 60_000, ..queue(&[4]) };
    let mut world = World::classical([("q", protecting.preempting(VictimPolicy::LowerPriority, VictimPolicy::Never))]);
    world.limited_to(100).submit("low", "q", 0, 4);
    world.limited_to(10).submit("urgent", "q", 1, 4);
    world.submit("next", "q", 0, 4);
    world
}

#[test]
fn a_victim_runs_again_for_the_time_that_its_limit_leaves() {
    let mut world = with_preemption_ahead();
    assert_eq!(world.by_limits("next"), Ok(world.after("low", 62 + 10 + 40)));
    world.amend("low", |low| low.limit_restarts = true);
    assert_eq!(world.by_limits("next"), Ok(world.after("low", 62 + 10 + 100)));
}

#[test]
fn a_long_grace_period_is_waited_for_after_a_preemption_and_after_a_limit() {
    let mut world = with_preemption_ahead();
    world.amend("low", |low| low.stop_time = 30_000);
    let after = |second: Time, how| Ok(EstimatedStart { at: second * 1000, after: Some((world.id("low"), how)) });
    assert_eq!(world.by_limits("urgent"), after(62 + 30, ReleaseCause::Stop));
    // It held its quota for 90 of its 100 s.
    assert_eq!(world.by_limits("next"), after(92 + 10 + 10 + 30, ReleaseCause::LimitAndStop));
}

#[test]
fn a_preemptor_waits_until_the_victim_that_is_stopping_has_stopped() {
    let mut world = World::classical([("q", queue(&[4]).preempting(VictimPolicy::LowerPriority, VictimPolicy::Never))]);
    world.submit("low", "q", 0, 4);
    assert_eq!(world.submit("urgent", "q", 1, 4), "urgent!low");
    let low = world.id("low");
    assert_eq!(world.engine.victims_of(world.id("urgent")), [low]);
    let mut start = |stop| {
        world
            .engine
            .expect_stops(ExpectedStops { workloads: [(low, stop)].into_iter().collect(), ..ExpectedStops::default() });
        world.by_limits("urgent")
    };
    assert_eq!(start(Some(600_000)), Ok(EstimatedStart { at: 600_000, after: Some((low, ReleaseCause::Stop)) }));
    assert_eq!(start(Some(0)), Ok(EstimatedStart { at: 3000, after: None }));
    assert_eq!(start(None), Err(NoEstimate::UnknownEnd));
}

#[test]
fn a_pod_outside_any_queue_keeps_its_room_until_its_grace_period_ends() {
    let mut world = World::classical([("q", gpu_queue(&[100], CapacityCheck::Free))]).with_nodes(&[("n1", 8)]);
    world.pod(1, "n1", ("", 1), PodState::Terminating);
    world.run("whole", 0, gang(1, 8));
    world
        .engine
        .expect_stops(ExpectedStops { pods: [(PodId(1), 600_000)].into_iter().collect(), ..ExpectedStops::default() });
    assert_eq!(world.by_limits("whole"), Ok(EstimatedStart { at: 600_000, after: None }));
}

#[test]
fn the_expected_runs_include_the_rerun_of_a_victim() {
    let preemption = Preemption { within_queue: VictimPolicy::LowerPriority, ..Preemption::default() };
    let mut world = World::classical([("q", ClusterQueue { preemption, ..queue(&[4]) })]);
    world.limited_to(100).submit("low", "q", 0, 4);
    assert_eq!(world.limited_to(50).submit("high", "q", 1, 4), "high!low");
    let projection = world.engine.project_all(&RuntimeHistory::default(), || || true);
    let order = Vec::from_iter(projection.runs(false).0.iter().map(|run| run.id));
    assert_eq!(order, ["low", "high", "low"].map(|name| world.id(name)));
}
