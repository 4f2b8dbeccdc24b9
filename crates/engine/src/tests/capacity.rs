//! Admission against the nodes.

use super::nodes::*;
use super::*;
use crate::CapacityCheck::{Free, Off, Shape, Warn};

const OUTSIDER: &str = "";

fn free(gpus: Amount, nodes: &[(&str, Amount)]) -> World {
    let queue = gpu_queue(&[gpus], Free).preempting(VictimPolicy::LowerPriority, VictimPolicy::Never);
    World::classical([("q", queue)]).with_nodes(nodes)
}

#[test]
fn a_pod_too_large_for_one_flavors_nodes_takes_the_next_unless_the_check_is_off() {
    for (check, decided) in [(Shape, "wide@b"), (Warn, "wide@b"), (Off, "wide@a")] {
        let mut world = World::classical([("q", gpu_queue(&[30, 30], check))]).with_nodes(&[("small", 6)]);
        world
            .engine
            .node_cache_mut()
            .put_node(node_with("large", &[(GPU, 8)], &[("pool", "b")]), NodeHealth::Unschedulable);
        assert_eq!(world.run("wide", 0, gang(1, 8)), decided);
    }
}

#[test]
fn a_workload_that_fits_no_node_does_not_block_a_strict_queue_and_is_first_again_once_a_node_fits() {
    let strict = ClusterQueue { strict: true, ..gpu_queue(&[12], Shape) };
    let mut world = World::classical([("q", strict)]).with_nodes(&[("n1", 4), ("n2", 6)]);
    assert_eq!(world.run("wide", 0, gang(1, 8)), "");
    let largest = Shortage { resource: GPU.into(), asked: 8, offered: 6 };
    assert_eq!(world.obstacle("wide"), Obstacle::Nodes(NodeMismatch::TooLarge(vec![largest])));
    assert_eq!(world.run("first", 0, gang(1, 6)), "first@a");
    world = world.with_nodes(&[("n3", 8)]);
    assert_eq!(world.run("second", 0, gang(1, 6)), "");
    assert_eq!(world.finish("first"), "wide@a");
}

#[test]
fn a_larger_node_that_the_pod_cannot_use_is_told_apart_from_nodes_that_are_all_too_small() {
    for check in [Shape, Free] {
        let mut world = World::classical([("q", gpu_queue(&[30], check))]).with_nodes(&[("small", 6)]);
        let without_room_for_pods =
            crate::Node::new("large".into(), vec![("pool".into(), "a".into())], Vec::new(), &[(GPU.into(), 7)]);
        world.engine.node_cache_mut().put_node(without_room_for_pods, NodeHealth::Schedulable);
        assert_eq!(world.run("wide", 0, gang(1, 8)), "");
        let best = Shortage { resource: GPU.into(), asked: 8, offered: 6 };
        assert_eq!(world.obstacle("wide"), Obstacle::Nodes(NodeMismatch::TooLargeForBestNode(vec![best])));
    }
}

#[test]
fn declared_shapes_stand_in_for_a_pool_without_nodes() {
    let mut world = World::classical([("q", gpu_queue(&[30], Shape))]);
    assert_eq!(world.run("job", 0, gang(1, 8)), "");
    assert_eq!(world.obstacle("job"), Obstacle::Nodes(NodeMismatch::NoNode));
    let declared = gpu_queue(&[30], Shape).with_flavors(|flavor| flavor.shapes = vec![vec![(GPU.into(), 8)]]);
    assert_eq!(world.reconfigure(|cluster| drop(cluster.queues.insert("q".into(), Arc::new(declared)))), "job@a");
}

#[test]
fn a_gang_starts_when_an_unqueued_pod_leaves() {
    let mut world = free(16, &[("n1", 8), ("n2", 8)]);
    world.pod(1, "n1", (OUTSIDER, 2), PodState::Bound);
    assert_eq!(world.run("gang", 0, gang(2, 8)), "");
    assert_eq!(world.obstacle("gang"), Obstacle::NoRoom(2));
    assert_eq!(world.pod_ends(1), "gang@a");
}

#[test]
fn small_jobs_fill_the_fullest_node() {
    let mut world = free(24, &[("n1", 8), ("n2", 8), ("n3", 8)]);
    world.pod(1, "n2", (OUTSIDER, 5), PodState::Bound);
    world.run("ones", 0, gang(5, 1));
    assert_eq!(world.placement("ones"), "n1:2 n2:3");
    assert_eq!(world.run("whole", 0, gang(1, 8)), "whole@a");
}

#[test]
fn a_bound_pod_that_was_assumed_is_counted_once() {
    let mut world = free(16, &[("n1", 8)]);
    world.run("first", 0, gang(1, 4));
    world.pod(1, "n1", ("first", 4), PodState::Bound);
    assert_eq!(world.run("second", 0, gang(1, 4)), "second@a");
    assert_eq!(world.run("third", 0, gang(1, 1)), "");
    assert_eq!(world.pod_ends(1), "", "the room is kept for the job's next pod");
}

#[test]
fn pods_that_are_done_for_good_give_up_their_own_assumed_room() {
    let mut world = free(16, &[("n1", 4), ("n2", 4)]);
    world.run("pair", 0, gang(2, 4));
    world.pod(1, "n1", ("pair", 4), PodState::Bound);
    world.pod(2, "n2", ("pair", 4), PodState::Bound);
    world.run("next", 0, gang(1, 4));
    let (id, workload) = world.workloads["pair"].clone();
    let mut allocation = world.engine.allocation(id).unwrap().clone();
    Arc::make_mut(&mut allocation.admission).pod_sets[0].count = 1;
    world.engine.put(id, workload, Some(allocation));
    assert_eq!(world.pod_ends(1), "next@a");
    assert_eq!(world.placement("next"), "n1:1");
}

#[test]
fn host_ports_and_anti_affinity_keep_pods_apart() {
    let mut world = free(99, &[("b1-r1", 8), ("b1-r2", 8), ("b2-r3", 8)]);
    let port = |address| vec![HostPort::new(29500, "TCP", address)];
    world.run("ported", 0, gang(2, 1).wishing("a", port(None), vec![]));
    assert_eq!(world.placement("ported"), "b1-r1:1 b1-r2:1");
    assert_eq!(world.run("same-port", 0, gang(2, 1).wishing("b", port(Some("10.0.0.1")), vec![])), "");
    world.run("shy", 0, gang(1, 1).wishing("c", vec![], vec![averse_to("a", HOSTNAME), averse_to("d", HOSTNAME)]));
    assert_eq!(world.placement("shy"), "b2-r3:1");
    assert_eq!(world.run("shunned", 0, gang(1, 1).wishing("d", vec![], vec![]).on("b2-r3")), "");
}

#[test]
fn a_running_pods_wider_anti_affinity_closes_its_whole_domain() {
    let mut world = free(99, &[("b1-r1", 4), ("b1-r2", 4), ("b2-r3", 8)]);
    let footprint = footprint(&[], "database", (vec![], vec![averse_to("plain", "block")]));
    world.engine.node_cache_mut().put_pod(
        PodId(1),
        &"b1-r1".into(),
        BoundPod { owner: None, footprint, state: PodState::Bound },
    );
    assert_eq!(world.run("job", 0, gang(3, 4)), "");
    assert_eq!(world.pod_ends(1), "job@a");
}

#[test]
fn unmodelled_pods_are_not_pinned_and_their_assumed_pods_follow_them() {
    let mut world = free(99, &[("n1", 8), ("n2", 8)]);
    world.run("volume", 0, gang(1, 8).with(|profile| profile.is_modelled = false));
    assert_eq!(world.placement("volume"), "");
    assert_eq!(world.run("pair", 0, gang(2, 8)), "");
    world.pod(1, "n2", ("volume", 8), PodState::Bound);
    world.run("single", 0, gang(1, 8));
    assert_eq!(world.placement("single"), "n1:1");
}

#[test]
fn a_floating_assumed_pod_goes_with_the_successor_of_a_pod_that_is_still_stopping() {
    let mut world = free(99, &[("n1", 8), ("n2", 8)]);
    world.run("volume", 0, gang(1, 8).with(|profile| profile.is_modelled = false));
    world.pod(1, "n1", ("volume", 8), PodState::Terminating);
    world.pod(2, "n2", ("volume", 8), PodState::Bound);
    assert_eq!(world.run("next", 0, gang(1, 8)), "");
    assert_eq!(world.pod_ends(1), "next@a");
}

#[test]
fn floating_room_that_other_pods_have_taken_is_a_placement_problem_too() {
    let mut world = free(99, &[("n1", 8)]);
    world.run("volume", 0, gang(1, 8).with(|profile| profile.is_modelled = false));
    world.pod(1, "n1", (OUTSIDER, 1), PodState::Bound);
    assert_eq!(
        world.engine.node_cache().placement_problem(world.id("volume")),
        Some(PlacementProblem::NodeUnavailable("n1".into()))
    );
}

#[test]
fn a_job_admitted_before_room_was_checked_is_offered_freed_room_first() {
    let mut world = World::classical([("q", gpu_queue(&[99], Warn))]).with_nodes(&[("n1", 8)]);
    world.pod(1, "n1", (OUTSIDER, 8), PodState::Bound);
    world.run("early", 0, gang(1, 8));
    world.reconfigure(|cluster| drop(cluster.queues.insert("q".into(), Arc::new(gpu_queue(&[99], Free)))));
    let id = world.id("early");
    assert_eq!(
        (world.engine.node_cache().placement_problem(id), world.engine.relocate(id)),
        (Some(PlacementProblem::NoRoom), None)
    );
    world.engine.node_cache_mut().take_affected();
    world.engine.node_cache_mut().remove_pod(PodId(1));
    assert!(world.engine.node_cache_mut().take_affected().contains(&id) && world.engine.relocate(id).is_some());
    assert_eq!(world.run("late", 0, gang(1, 8)), "");
}

#[test]
fn other_room_is_used_while_a_victim_stops() {
    let mut world = free(99, &[("n1", 8), ("n2", 2)]);
    world.run("victim", 0, gang(1, 8));
    assert_eq!(world.run("urgent", 9, gang(1, 8)), "urgent!victim");
    world.linger();
    assert_eq!(world.run("small", 0, gang(1, 2).arranged(|_| {})), "small@a");
    assert_eq!(world.run("second", 5, gang(1, 2)), "second!small");
    assert_eq!([world.stop("small"), world.stop("victim")], ["second@a", "urgent@a"]);
}

#[test]
fn a_flavor_without_room_is_passed_over_before_anybody_is_preempted() {
    let queue = gpu_queue(&[99, 99], Free).preempting(VictimPolicy::LowerPriority, VictimPolicy::Never);
    let mut world = World::classical([("q", queue)]).with_nodes(&[("n1", 8)]);
    world.engine.node_cache_mut().put_node(node_with("n2", &[(GPU, 8)], &[("pool", "b")]), NodeHealth::Schedulable);
    assert_eq!(world.run("batch", 0, gang(1, 8)), "batch@a");
    assert_eq!(world.run("urgent", 9, gang(1, 8)), "urgent@b");
    assert_eq!(world.run("next", 5, gang(1, 8)), "next!batch");
}

#[test]
fn nobody_is_preempted_in_vain() {
    let mut world = free(12, &[("n1", 8), ("n2", 8)]);
    world.pod(1, "n1", (OUTSIDER, 2), PodState::Bound);
    world.pod(2, "n2", (OUTSIDER, 2), PodState::Bound);
    world.run("batch", 0, gang(2, 6));
    assert_eq!(world.run("urgent", 9, gang(1, 8)), "");
}

#[test]
fn a_reclaim_clears_one_node_though_the_newest_borrowers_are_on_two() {
    for policy in [Policy::default(), fair()] {
        let member = || gpu_queue(&[8], Free).within("all").preempting(VictimPolicy::Never, VictimPolicy::Any);
        let mut world = World::new(policy, [("q", member()), ("owner", member())]).with_nodes(&[("n1", 8), ("n2", 8)]);
        for (name, node) in [("old1", "n1"), ("old2", "n2"), ("new1", "n1"), ("new2", "n2")] {
            world.run(name, 0, gang(1, 4).on(node));
        }
        assert_eq!(world.submit_sets("own", "owner", 0, vec![gang(1, 8)]), "own!new2 own!old2");
    }
}

#[test]
fn pods_that_outlive_their_workload_delay_the_preemptor_and_cost_no_second_victim() {
    let mut world = free(99, &[("n1", 8), ("n2", 8)]);
    world.run("bystander", 0, gang(1, 8));
    world.run("victim", 0, gang(2, 4));
    assert_eq!(world.run("urgent", 9, gang(1, 8)), "urgent!victim");
    world.pod(1, "n2", (OUTSIDER, 4), PodState::Terminating);
    assert_eq!(world.finish("victim"), "");
    assert_eq!(world.why("urgent"), Reason::Preempting);
    assert_eq!(world.run("small", 0, gang(1, 4)), "");
    assert_eq!(world.pod_ends(1), "urgent@a");
}

#[test]
fn a_victim_is_released_when_an_unqueued_pod_spoils_what_it_was_to_make_room_for() {
    let mut world = free(99, &[("n1", 8)]);
    world.run("victim", 0, gang(1, 4));
    assert_eq!(world.run("urgent", 9, gang(1, 8)), "urgent!victim");
    world.pod(1, "n1", (OUTSIDER, 1), PodState::Bound);
    assert!(!world.engine.is_victim(world.id("victim")));
}

#[test]
fn queues_of_different_trees_get_freed_room_by_priority() {
    let mut world =
        World::classical([("q", gpu_queue(&[8], Free)), ("r", gpu_queue(&[8], Free))]).with_nodes(&[("n1", 8)]);
    world.pod(1, "n1", (OUTSIDER, 1), PodState::Bound);
    world.run("batch", 0, gang(1, 8));
    world.submit_sets("urgent", "r", 9, vec![gang(1, 8)]);
    assert_eq!(world.pod_ends(1), "urgent@a");
}

#[test]
fn many_pending_wide_pods_do_not_hide_a_gang_of_narrow_ones() {
    let mut world = free(99, &[("n1", 8), ("n2", 8)]);
    for (id, node) in [(1, "n1"), (2, "n2"), (3, "n2")] {
        world.pod(id, node, (OUTSIDER, 4), PodState::Bound);
    }
    for name in ["w1", "w2", "w3", "w4", "w5", "w6", "w7"] {
        world.run(name, 0, gang(1, 8));
    }
    world.run("narrow", 0, gang(2, 4));
    assert_eq!(world.pod_ends(3), "narrow@a");
}

#[test]
fn an_assumed_pod_makes_way_for_an_unqueued_pod_until_it_is_ungated() {
    let mut world = free(99, &[("n1", 8), ("n2", 8)]);
    world.run("job", 0, gang(1, 8));
    world.pod(1, "n1", (OUTSIDER, 1), PodState::Bound);
    let id = world.id("job");
    assert_eq!(Vec::from_iter(world.engine.node_cache_mut().take_affected()), [id]);
    assert_eq!(world.engine.node_cache().placement_problem(id), Some(PlacementProblem::NodeUnavailable("n1".into())));
    world.engine.relocate(id).unwrap();
    assert_eq!((world.placement("job").as_str(), world.engine.node_cache().placement_problem(id)), ("n2:1", None));
    world.pod(2, "n2", ("job", 8), PodState::Unbound);
    world.engine.node_cache_mut().set_health("n2", NodeHealth::Unschedulable);
    assert_eq!(world.engine.node_cache().placement_problem(id), Some(PlacementProblem::PodStranded("n2".into())));
    world.pod(2, "n2", ("job", 8), PodState::Bound);
    assert_eq!(world.engine.node_cache().placement_problem(id), None);
    world.engine.node_cache_mut().remove_node("n2");
    assert_eq!(world.engine.node_cache().placement_problem(id), Some(PlacementProblem::NodeFailed("n2".into())));
}

#[test]
fn a_tree_that_needs_pods_waits_until_they_are_known_and_pods_are_assumed_again() {
    let mut world = free(99, &[("n1", 8)]);
    world.run("first", 0, gang(1, 8));
    world.engine.set_synced(Synced::Nodes);
    assert_eq!(world.run("second", 0, gang(1, 8)), "");
    assert_eq!(world.engine.explain(world.id("second")), None);
    world.engine.set_synced(Synced::NodesAndPods);
    assert_eq!(world.schedule(), "");
    assert_eq!(world.finish("first"), "second@a");
}
