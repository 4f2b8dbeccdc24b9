//! A pod set of count zero takes a flavor on which it can grow.

use super::nodes::*;
use super::*;
use crate::CapacityCheck::{Free, Off, Shape, Warn};

#[test]
fn an_empty_pod_set_passes_over_flavors_with_too_little_quota_for_one_pod() {
    let mut world = World::classical([("q", queue(&[0, 1, 2, 8]))]);
    assert_eq!(world.run("elastic", 0, pods(0, 2)), "elastic@c");
}

#[test]
fn a_flavor_that_is_busy_will_do_and_nobody_is_preempted() {
    let mut world =
        World::classical([("q", queue(&[0, 2, 2]).preempting(VictimPolicy::LowerPriority, VictimPolicy::Never))]);
    assert_eq!(world.submit("batch", "q", 0, 2), "batch@b");
    assert_eq!(world.run("elastic", 9, pods(0, 2)), "elastic@b");
}

#[test]
fn an_empty_pod_sets_own_quota_goes_before_quota_that_it_could_borrow() {
    for (nominal, expected) in [(2, "elastic@c"), (0, "elastic@b")] {
        let mut world = World::classical([
            ("q", queue(&[0, 0, nominal]).within("all")),
            ("lender", queue(&[0, 2, 0]).within("all")),
        ]);
        assert_eq!(world.run("elastic", 0, pods(0, 2)), expected);
    }
}

#[test]
fn what_the_other_pod_sets_take_is_not_there_to_grow_on() {
    for (pod_sets, expected) in [(vec![pods(1, 3), pods(0, 2)], "ray@ab"), (vec![pods(0, 2), pods(1, 3)], "ray@ba")] {
        let mut world = World::classical([("q", queue(&[4, 4]))]);
        assert_eq!(world.submit_sets("ray", "q", 0, pod_sets), expected);
    }
}

#[test]
fn the_head_runs_though_the_workers_fit_nowhere() {
    let mut world = World::classical([("q", queue(&[4, 4]))]);
    assert_eq!(world.submit_sets("ray", "q", 0, vec![pods(1, 1), pods(0, 9)]), "ray@aa");
}

#[test]
fn an_empty_pod_sets_node_selector_holds() {
    let mut world = World::classical([("q", queue(&[4, 4]))]);
    let workers = PodSet { count: 0, min_count: 0, ..on("b", 1).remove(0) };
    assert_eq!(world.run("elastic", 0, workers), "elastic@b");
}

#[test]
fn nodes_that_hold_the_pod_go_first_then_a_pool_without_nodes_then_nodes_that_are_too_small() {
    for check in [Warn, Shape, Free] {
        let mut world = World::classical([("q", gpu_queue(&[16, 16, 16], check))]).with_nodes(&[("small", 2)]);
        assert_eq!(world.run("early", 0, gang(0, 4)), "early@b");
        world
            .engine
            .node_cache_mut()
            .put_node(node_with("large", &[(GPU, 8)], &[("pool", "c")]), NodeHealth::Schedulable);
        assert_eq!(world.run("late", 0, gang(0, 4)), "late@c");
    }
    let mut world = World::classical([("q", gpu_queue(&[16, 16], Off))]).with_nodes(&[("small", 2)]);
    assert_eq!(world.run("unchecked", 0, gang(0, 4)), "unchecked@a");
}
