//! Trial runs.

use super::*;

/// Of 4 CPUs, 2 are in use for 1,000 s, and the head of the queue needs all 4.
fn world_with_idle_room() -> World {
    let mut world =
        World::classical([("q", ClusterQueue { trial_run: Some(120_000), ..queue(&[4]).backfilling(false) })]);
    world.limited_to(1000).submit("running", "q", 0, 2);
    world.limited_to(1000).submit("head", "q", 0, 4);
    world
}

#[test]
fn a_job_that_has_to_wait_runs_once_for_a_short_while_and_keeps_its_place() {
    let mut world = world_with_idle_room();
    assert_eq!(world.limited_to(5000).submit("long", "q", 0, 2), "long?a");
    let started = world.now / 1000;
    assert_eq!(world.limited_to(5000).submit("next", "q", 0, 2), "");
    assert_eq!(world.await_decision(), (started + 120, "long!long".into()));
    assert_eq!(world.stop("long"), "next?a");
    assert_eq!(world.await_decision().1, "next!next");
    assert_eq!(world.stop("next"), "");
    assert_eq!(world.finish("running"), "head@a");
    assert_eq!(world.finish("head"), "long@a next@a");
}

#[test]
fn no_trial_delays_the_reservation() {
    let mut world = world_with_idle_room();
    world.now = 900_000;
    assert_eq!(world.limited_to(5000).submit("long", "q", 0, 2), "");
}

#[test]
fn a_job_whose_turn_has_come_runs_on() {
    let mut world = world_with_idle_room();
    assert_eq!(world.limited_to(5000).submit("long", "q", 0, 2), "long?a");
    world.finish("head");
    assert_eq!(world.await_decision().1, "long runs on");
    assert_eq!(world.engine.trial_end(world.workloads["long"].0), None);
}

#[test]
fn an_estimate_is_for_the_real_start_and_not_for_the_trial() {
    let mut world = world_with_idle_room();
    world.limited_to(5000).submit("first", "q", 0, 2);
    world.limited_to(5000).submit("second", "q", 0, 2);
    assert_eq!(world.start_of("second"), world.start_of("head").map(|start| start + 1000));
}
