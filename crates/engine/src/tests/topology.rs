//! Topology-aware scheduling.

use super::nodes::*;
use super::*;

fn world(nodes: &[(&str, Amount)]) -> World {
    World::classical([("q", topology_queue(&LEVELS))]).with_nodes(nodes)
}

fn preferring(pods: PodSet, level: &str) -> PodSet {
    pods.arranged(|wanted| wanted.level = Some(level.into()))
}

fn sliced(pods: PodSet, layers: &[(&str, u32)]) -> PodSet {
    pods.arranged(|wanted| wanted.slices = layers.iter().map(|(level, size)| (Name::from(*level), *size)).collect())
}

#[test]
fn a_required_level_takes_the_tightest_domain_and_the_fewest_nodes_in_it() {
    let mut world = world(&[("b-r1-a", 8), ("b-r1-b", 8), ("b-r2-a", 3), ("b-r2-b", 3), ("b-r2-c", 2), ("b-r2-d", 1)]);
    world.run("job", 0, gang(5, 1).requiring("rack"));
    assert_eq!(world.placement("job"), "b-r2-a:3 b-r2-c:2");
    assert_eq!(world.run("wide", 0, gang(17, 1).requiring("rack")), "");
    assert_eq!(world.obstacle("wide"), Obstacle::Nodes(NodeMismatch::TooMany(17)));
}

#[test]
fn a_preferred_level_widens_one_level_at_a_time() {
    let mut world = world(&[("b1-r1", 4), ("b1-r2", 4), ("b2-r1", 5), ("b3-r1", 2)]);
    world.run("block", 0, preferring(gang(6, 1), "rack"));
    assert_eq!(world.placement("block"), "b1-r1:4 b1-r2:2");
    world.run("anywhere", 0, preferring(gang(9, 1), "rack"));
    assert_eq!(world.placement("anywhere"), "b1-r2:2 b2-r1:5 b3-r1:2");
}

#[test]
fn without_a_constraint_pods_take_one_node_or_else_fill_the_gaps() {
    let mut world = world(&[("b-r-a", 3), ("b-r-b", 3), ("b-r-c", 2), ("b-r-d", 1), ("b-r-e", 2)]);
    world.run("two", 0, gang(2, 1));
    world.run("five", 0, gang(5, 1));
    assert_eq!([world.placement("two"), world.placement("five")], ["b-r-c:2", "b-r-a:2 b-r-d:1 b-r-e:2"]);
}

#[test]
fn pods_with_a_volume_are_left_to_the_scheduler_unless_they_ask_for_a_topology() {
    let mut world = world(&[("b-r-a", 2), ("b-r-b", 3)]);
    let with_volume = |pods: PodSet| pods.with(|profile| profile.is_modelled = false);
    world.run("silent", 0, with_volume(gang(1, 1)));
    world.run("unconstrained", 0, with_volume(gang(1, 1).arranged(|_| ())));
    world.run("required", 0, with_volume(gang(3, 1).requiring("rack")));
    assert_eq!(["silent", "unconstrained", "required"].map(|name| world.placement(name)), ["", "", "b-r-b:3"]);
    assert_eq!(world.run("next", 0, gang(1, 1)), "");
}

#[test]
fn slices_stay_whole_at_every_layer() {
    let mut world = world(&[("b-r1-a", 3), ("b-r1-b", 3), ("b-r2-a", 3), ("b-r3-a", 4)]);
    world.run("job", 0, sliced(gang(8, 1).requiring("block"), &[("rack", 4), (HOSTNAME, 2)]));
    assert_eq!(world.placement("job"), "b-r1-a:2 b-r1-b:2 b-r3-a:4");
}

#[test]
fn a_group_takes_a_domain_that_holds_leader_and_workers() {
    let mut world = world(&[("b-r1-a", 8), ("b-r2-a", 8), ("b-r2-b", 2)]);
    let member = |pods: PodSet| pods.requiring("rack").arranged(|wanted| wanted.group = Some("all".into()));
    world.submit_sets("job", "q", 0, vec![member(gang(1, 1)), member(gang(2, 4))]);
    assert_eq!(world.placement("job"), "b-r2-b:1 | b-r2-a:2");
}

#[test]
fn a_topology_without_hostnames_names_whole_domains_and_still_counts_nodes() {
    let nodes = [("b-r1-a", 6), ("b-r1-b", 6), ("b-r2-a", 8), ("b-r2-b", 8)];
    let mut world = World::classical([("q", topology_queue(&LEVELS[..2]))]).with_nodes(&nodes);
    world.run("job", 0, gang(3, 4).requiring("rack"));
    assert_eq!(world.placement("job"), "b/r2:3");
    world.engine.set_synced(Synced::Nodes);
    world.engine.set_synced(Synced::NodesAndPods);
    assert_eq!(world.run("next", 0, gang(1, 8)), "");
}

#[test]
fn flavors_and_pods_must_agree_on_having_a_topology() {
    let mut mixed = gpu_queue(&[8, 8], CapacityCheck::Off);
    Arc::make_mut(&mut mixed.groups[0].flavors[0].flavor).topology = Some(vec!["rack".into()]);
    let mut world = World::classical([("q", mixed)]).with_nodes(&[("b-r", 8)]);
    assert_eq!(world.run("plain", 0, gang(1, 1)), "plain@b");
    assert_eq!(world.run("racked", 0, gang(1, 1).requiring("rack")), "racked@a");
    assert_eq!(world.submit_sets("empty", "q", 0, vec![gang_of(1, vec![]).requiring("rack")]), "empty@a");
    world.run("zoned", 0, gang(1, 1).requiring("zone"));
    let flavors = vec![("a".into(), Obstacle::NoLevel("zone".into())), ("b".into(), Obstacle::NoTopology)];
    assert_eq!(world.why("zoned"), Reason::NoFlavor { pod_set: "main".into(), flavors });
}

#[test]
fn a_failed_node_is_replaced_within_the_broken_slice_or_not_at_all() {
    let mut world = world(&[("b-r1-a", 2), ("b-r1-b", 2), ("b-r1-c", 3), ("b-r2-a", 2)]);
    world.run("job", 0, sliced(gang(2, 2).requiring("block"), &[("rack", 2)]));
    assert_eq!(world.placement("job"), "b-r1-a:1 b-r1-b:1");
    world.pod(1, "b-r1-a", ("job", 2), PodState::Bound);
    world.pod(2, "b-r1-b", ("job", 2), PodState::Bound);
    let id = world.id("job");
    world.engine.node_cache_mut().remove_node("b-r1-a");
    assert_eq!(
        world.engine.node_cache().placement_problem(id),
        Some(PlacementProblem::NodeReplaceable("b-r1-a".into()))
    );
    world.engine.relocate(id).unwrap();
    assert_eq!(
        (world.placement("job").as_str(), world.engine.node_cache().placement_problem(id)),
        ("b-r1-b:1 b-r1-c:1", None)
    );
    world.engine.node_cache_mut().set_health("b-r1-c", NodeHealth::Failed);
    assert_eq!(world.engine.relocate(id), None);
}

#[test]
fn assumed_room_returns_to_a_pod_whose_node_recovers() {
    let mut world = world(&[("b-r-a", 8), ("b-r-b", 8)]);
    world.run("job", 0, gang(1, 8));
    world.pod(1, "b-r-a", ("job", 8), PodState::Bound);
    world.engine.node_cache_mut().set_health("b-r-a", NodeHealth::Failed);
    world.engine.relocate(world.id("job")).unwrap();
    assert_eq!(world.run("next", 0, gang(1, 8)), "");
    world.engine.node_cache_mut().set_health("b-r-a", NodeHealth::Schedulable);
    assert_eq!(world.schedule(), "next@a");
}

#[test]
fn a_group_finds_the_one_roomy_rack_among_many_that_hold_only_its_workers() {
    let mut world = world(&[("b-roomy", 9)]);
    (0..100).for_each(|rack| {
        world.engine.node_cache_mut().put_node(node(&format!("b-r{rack}"), 8), NodeHealth::Schedulable)
    });
    let member = |pods: PodSet| pods.requiring("rack").arranged(|wanted| wanted.group = Some("all".into()));
    assert_eq!(world.submit_sets("job", "q", 0, vec![member(gang(1, 1)), member(gang(2, 4))]), "job@aa");
}

#[test]
fn pods_that_await_new_nodes_get_quota_first_and_a_placement_later() {
    let mut world =
        World::classical([("q", topology_queue(&LEVELS).with_flavors(|flavor| flavor.awaits_nodes = true))]);
    assert_eq!(world.run("job", 0, gang(2, 8).requiring("rack")), "job@a");
    let id = world.id("job");
    assert_eq!(world.engine.relocate(id), None);
    world = world.with_nodes(&[("b-r-a", 8), ("b-r-b", 8)]);
    world.schedule();
    assert!(world.engine.node_cache_mut().take_affected().contains(&id));
    world.engine.relocate(id).unwrap();
    assert_eq!(world.placement("job"), "b-r-a:1 b-r-b:1");
}
