//! Workloads that wait for other jobs.

use super::*;

impl World {
    fn awaiting(&mut self, job: &str, awaited: Awaited) -> &mut Self {
        self.after.push(Dependency { job: job.into(), awaited });
        self
    }

    fn progress(&mut self, job: &str, state: JobState) -> String {
        self.engine.set_job_progress(&job.into(), (state, None));
        self.schedule()
    }

    fn problem_of(&self, name: &str) -> Option<DependencyProblem> {
        self.engine.unmet_dependency(self.workloads[name].0)?.problem
    }
}

#[test]
fn each_kind_of_dependency_is_met_by_its_own_outcomes() {
    use JobState::{Cancelled, Failed, Started, Succeeded, Waiting};
    for (awaited, meeting) in [
        (Awaited::Succeeded, &[Succeeded][..]),
        (Awaited::Failed, &[Failed]),
        (Awaited::Ended, &[Succeeded, Failed, Cancelled]),
        (Awaited::Started, &[Started, Succeeded, Failed]),
    ] {
        for state in [Waiting, Started, Succeeded, Failed, Cancelled] {
            let mut world = World::classical([("q", queue(&[1]))]);
            assert_eq!(world.awaiting("first", awaited).submit("next", "q", 0, 1), "");
            assert_eq!(world.progress("first", state) == "next@a", meeting.contains(&state), "{awaited:?}, {state:?}");
        }
    }
}

#[test]
fn a_job_that_waits_for_another_blocks_and_preempts_nobody_and_keeps_its_place() {
    for strategy in [queue(&[2]), ClusterQueue { strict: true, ..queue(&[2]) }, queue(&[2]).backfilling(false)] {
        let mut world =
            World::classical([("q", strategy.preempting(VictimPolicy::LowerPriority, VictimPolicy::Never))]);
        assert_eq!(world.awaiting("first", Awaited::Succeeded).submit("next", "q", 5, 2), "");
        assert_eq!(world.submit("low", "q", 0, 2), "low@a");
        assert_eq!(world.finish("low"), "");
        assert_eq!(world.submit("equal", "q", 5, 2), "equal@a");
        world.submit("later", "q", 5, 2);
        world.progress("first", JobState::Succeeded);
        assert_eq!(world.finish("equal"), "next@a");
    }
}

#[test]
fn a_met_dependency_stays_met_and_an_impossible_one_recovers_if_the_job_is_made_again() {
    let mut world = World::classical([("q", queue(&[1]))]);
    world.awaiting("a", Awaited::Succeeded).awaiting("b", Awaited::Succeeded).submit("next", "q", 0, 1);
    world.progress("a", JobState::Succeeded);
    world.progress("a", JobState::Missing);
    world.progress("b", JobState::Failed);
    assert_eq!(world.problem_of("next"), Some(DependencyProblem::OtherOutcome));
    assert_eq!(world.start_of("next"), Err(NoEstimate::Never));
    world.progress("b", JobState::Waiting);
    assert_eq!(world.problem_of("next"), None);
    assert_eq!(world.progress("b", JobState::Succeeded), "next@a");
}

#[test]
fn a_cycle_is_named_for_each_of_its_jobs_until_it_is_broken() {
    let mut world = World::classical([("q", queue(&[1]))]);
    for (name, awaited) in [("a", "b"), ("b", "c"), ("outside", "a"), ("c", "a")] {
        world.awaiting(awaited, Awaited::Succeeded).submit(name, "q", 0, 1);
    }
    let cycle = Some(DependencyProblem::Cycle(["a", "b", "c"].map(Name::from).into()));
    let cycle_from_c = Some(DependencyProblem::Cycle(["c", "a", "b"].map(Name::from).into()));
    assert!(["a", "b", "c"].iter().all(|name| [&cycle, &cycle_from_c].contains(&&world.problem_of(name))));
    assert_eq!(world.problem_of("outside"), None);
    world.engine.forget_dependencies(world.workloads["b"].0);
    assert_eq!(world.schedule(), "b@a");
    assert_eq!([world.problem_of("a"), world.problem_of("c")], [None, None]);
}

#[test]
fn an_estimate_follows_a_chain_through_other_queues() {
    let mut world = World::classical([("p", queue(&[1])), ("q", queue(&[1]))]);
    world.limited_to(100).submit("a", "p", 0, 1);
    let started = world.now / 1000;
    world.limited_to(50).awaiting("a", Awaited::Succeeded).submit("b", "q", 0, 1);
    world.awaiting("b", Awaited::Ended).submit("c", "p", 0, 1);
    world.awaiting("b", Awaited::Failed).submit("d", "p", 0, 1);
    assert_eq!([world.start_of("b"), world.start_of("c")], [Ok(started + 100), Ok(started + 150)]);
    assert_eq!(world.start_of("d"), Err(NoEstimate::UnknownEnd));
}

#[test]
fn the_end_of_a_job_in_a_long_chain_or_a_wide_fan_in_concerns_one_workload() {
    let job = |index: u64| Name::from(index.to_string());
    let succeeded = |index| Dependency { job: job(index), awaited: Awaited::Succeeded };
    for is_chain in [true, false] {
        let mut engine = World::classical([("q", queue(&[0]))]).engine;
        for index in if is_chain { 1..=1000 } else { 1000..=1000 } {
            let all = (if is_chain { index - 1 } else { 0 }..index).map(succeeded).collect();
            engine.set_dependencies((WorkloadId(index), job(index)), all, |_| false, |_| JobProgress::default());
        }
        for index in 0..1000 {
            assert_eq!(engine.set_job_progress(&job(index), (JobState::Succeeded, None)), is_chain || index == 999);
            assert_eq!(engine.schedule(1000).len(), 1);
        }
    }
}
