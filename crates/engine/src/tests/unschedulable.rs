//! Under `Warn`: Workloads that no node could hold, and their provisional admissions.

use super::nodes::*;
use super::*;
use crate::CapacityCheck::{Off, Warn};

const MINUTE: Time = 60_000;

fn warned(gpus: &[Amount]) -> ClusterQueue {
    gpu_queue(gpus, Warn)
}

/// The queue `q`, and two nodes of 8 GPUs in flavor `a`.
fn with_two_nodes(queue: ClusterQueue) -> World {
    World::classical([("q", queue)]).with_nodes(&[("n1", 8), ("n2", 8)])
}

/// One pod for a node that does not exist yet.
fn for_missing_pool(gpus: Amount) -> PodSet {
    gang(1, gpus).on("new")
}

impl World {
    fn add_node(&mut self, name: &str, pool: &str, gpus: Amount) -> String {
        self.engine
            .node_cache_mut()
            .put_node(node_with(name, &[(GPU, gpus)], &[("pool", pool)]), NodeHealth::Schedulable);
        self.schedule()
    }
}

#[test]
fn an_unschedulable_job_keeps_idle_quota_and_gives_it_up_whatever_the_strategy_and_the_priorities_are() {
    let strict = ClusterQueue { strict: true, ..warned(&[16]) };
    for queue in [warned(&[16]), strict, warned(&[16]).backfilling(false), warned(&[16]).backfilling(true)] {
        let mut world = with_two_nodes(queue);
        assert_eq!(world.run("wide", 9, gang(1, 12)), "wide@a");
        assert_eq!(world.run("small", 0, gang(1, 4)), "small@a");
        assert_eq!(world.run("modest", 0, gang(1, 8)), "modest!wide");
        assert!(world.engine.is_victim(world.id("wide")));
        assert_eq!(world.stop("wide"), "modest@a");
        let reason = world.why("wide");
        assert!(matches!(reason, Reason::Unschedulable { .. }) && !reason.is_permanent(), "{reason:?}");
        assert_eq!(world.run("last", 0, gang(1, 4)), "last@a", "it blocks nobody while it waits");
        assert_eq!([world.finish("last"), world.finish("modest")], ["", "wide@a"]);
        assert_eq!(world.engine.audit(), []);
    }
}

#[test]
fn an_unschedulable_job_is_an_ordinary_job_where_the_nodes_have_no_say() {
    let changes: [fn(&mut World); 6] = [
        |world| *world = with_two_nodes(gpu_queue(&[16], Off)),
        |world| *world = World::classical([("q", warned(&[16]))]),
        |world| *world = with_two_nodes(warned(&[16]).with_flavors(|flavor| flavor.awaits_nodes = true)),
        |world| *world = with_two_nodes(warned(&[16]).with_flavors(|a| a.shapes = vec![vec![(GPU.into(), 12)]])),
        |world| world.engine.set_synced(Synced::Nothing),
        |world| world.engine.node_cache_mut().set_pods_listed(false),
    ];
    for (index, change) in changes.into_iter().enumerate() {
        let mut world = with_two_nodes(warned(&[16]));
        change(&mut world);
        assert_eq!([world.run("wide", 0, gang(1, 12)), world.run("modest", 0, gang(1, 8))], ["wide@a", ""], "{index}");
    }
}

#[test]
fn an_unschedulable_job_preempts_nobody_until_a_node_appears_and_then_has_its_position() {
    let mut world = with_two_nodes(warned(&[16]).preempting(VictimPolicy::LowerPriority, VictimPolicy::Never));
    world.run("running", 0, gang(1, 8));
    assert_eq!(world.run("wide", 9, gang(1, 12)), "");
    assert_eq!(world.add_node("large", "a", 12), "wide!running");
}

#[test]
fn an_unschedulable_job_keeps_its_quota_once_a_node_appears_and_an_eviction_that_is_under_way_is_called_off() {
    let mut world = with_two_nodes(warned(&[16]));
    world.run("wide", 0, gang(1, 12));
    assert_eq!(world.run("modest", 0, gang(1, 8)), "modest!wide");
    assert_eq!(world.add_node("large", "a", 12), "");
    assert!(!world.engine.is_victim(world.id("wide")));
}

#[test]
fn a_job_with_a_pod_on_a_node_is_left_alone_until_that_pod_is_gone() {
    let mut world = with_two_nodes(warned(&[16]));
    world.run("running", 0, gang(2, 8));
    world.pod(1, "n1", ("running", 8), PodState::Bound);
    world.run("next", 0, gang(1, 4));
    assert_eq!([world.add_node("n1", "other", 8), world.add_node("n2", "a", 4)], ["", ""]);
    assert_eq!(world.pod_ends(1), "next!running");
}

#[test]
fn a_launcher_keeps_no_quota_for_workers_that_are_too_large_but_does_for_those_whose_pool_may_grow() {
    for (workers, outcome) in [(gang(1, 12), "next!mpi"), (for_missing_pool(12), "")] {
        let mut world = with_two_nodes(warned(&[16]));
        world.submit_sets("mpi", "q", 0, vec![gang(1, 1), PodSet { name: "workers".into(), ..workers }]);
        world.pod(1, "n1", ("mpi", 1), PodState::Bound);
        assert_eq!(world.run("next", 0, gang(1, 8)), outcome);
    }
}

#[test]
fn as_few_are_evicted_as_it_takes_and_pods_that_would_be_deleted_last() {
    let mut world = with_two_nodes(warned(&[30]));
    for name in ["first", "second", "pod"] {
        world.run(name, 0, gang(1, 10));
    }
    let (id, workload) = world.workloads["pod"].clone();
    let workload = Arc::new(Workload { pod_control: PodControl::Delete, ..(*workload).clone() });
    world.engine.put(id, workload, world.engine.allocation(id).cloned());
    assert_eq!(world.run("modest", 0, gang(1, 8)), "modest!second");
}

#[test]
fn an_unschedulable_job_gives_way_to_owners_and_to_borrowers_that_may_not_preempt() {
    for (wide_in, modest_in) in [("owner", "guest"), ("guest", "owner")] {
        let queues = [("owner", warned(&[16]).within("all")), ("guest", warned(&[0]).within("all"))];
        let mut world = World::classical(queues).with_nodes(&[("n1", 8)]);
        assert_eq!(world.submit_sets("wide", wide_in, 9, vec![gang(1, 12)]), "wide@a");
        assert_eq!(world.engine.balances(wide_in, true)[0].uses, 12);
        assert_eq!(world.submit_sets("modest", modest_in, 0, vec![gang(1, 8)]), "modest!wide");
        assert_eq!(world.stop("wide"), "modest@a");
    }
}

#[test]
fn a_preemptor_takes_its_quota_before_that_of_a_running_job() {
    let mut world = with_two_nodes(warned(&[16]).preempting(VictimPolicy::LowerPriority, VictimPolicy::Never));
    world.run("running", 0, gang(1, 4));
    world.run("wide", 9, gang(1, 12));
    assert_eq!(world.run("urgent", 5, gang(1, 4)), "urgent!wide");
}

#[test]
fn a_job_waits_for_the_flavor_whose_nodes_are_large_enough() {
    let mut world = with_two_nodes(warned(&[30, 12]));
    world.add_node("large", "b", 12);
    assert_eq!([world.run("first", 0, gang(1, 12)), world.run("second", 0, gang(1, 12))], ["first@b", ""]);
    assert_eq!(world.finish("first"), "second@b");
}

#[test]
fn a_job_overflows_to_a_pool_without_nodes_and_moves_back_when_it_is_the_head_of_its_queue() {
    let mut world = with_two_nodes(warned(&[8, 8]));
    let decided = ["first", "second", "third"].map(|name| world.run(name, 0, gang(1, 8)));
    assert_eq!(decided, ["first@a", "second@b", ""]);
    assert!(!world.why("third").is_permanent());
    assert_eq!([world.finish("first"), world.stop("second")], ["second!second", "second@a third@b"]);
    assert_eq!([world.add_node("new", "b", 8), world.finish("second")], ["", ""]);
}

#[test]
fn a_restart_finds_out_again_who_is_provisional() {
    let mut before = with_two_nodes(warned(&[16]));
    before.run("wide", 0, gang(1, 12));
    let mut world = World::classical([("q", warned(&[16]))]);
    world.engine.node_cache_mut().set_pods_listed(false);
    let (id, workload) = before.workloads["wide"].clone();
    world.engine.put(id, workload, before.engine.allocation(id).cloned());
    world.workloads = before.workloads;
    world = world.with_nodes(&[("n1", 8)]);
    assert_eq!(world.run("modest", 0, gang(1, 8)), "");
    world.engine.node_cache_mut().set_pods_listed(true);
    assert_eq!(world.schedule(), "modest!wide");
}

#[test]
fn a_busy_queue_lets_a_missing_pool_see_a_pod_for_ten_minutes_but_not_a_pod_that_is_too_large() {
    for (pods, is_tried) in [(for_missing_pool(12), true), (gang(1, 12), false)] {
        let mut world = with_two_nodes(warned(&[16]));
        world.run("first", 0, gang(2, 8));
        world.run("odd", 0, pods);
        world.run("second", 0, gang(2, 8));
        world.wait(20 * MINUTE);
        assert_eq!(world.finish("first"), if is_tried { "odd@a" } else { "second@a" });
        if is_tried {
            assert_eq!(world.engine.next_deadline(), Some(world.now + 10 * MINUTE));
            assert_eq!([world.wait(9 * MINUTE), world.wait(MINUTE)], ["", "second!odd"]);
            assert_eq!(world.stop("odd"), "second@a");
            world.run("third", 0, gang(2, 8));
            assert_eq!(world.finish("second"), "third@a", "the next attempt is hours away");
        }
    }
}

#[test]
fn two_provisional_jobs_evict_each_other_at_most_once() {
    let mut world = with_two_nodes(warned(&[16]));
    assert_eq!([world.run("one", 0, for_missing_pool(12)), world.run("two", 9, for_missing_pool(12))], ["one@a", ""]);
    assert_eq!([world.wait(20 * MINUTE), world.stop("one")], ["two!one", "two@a"]);
    assert!((0..100).all(|_| world.wait(30 * MINUTE).is_empty()));
}

#[test]
fn a_taint_for_a_requested_device_is_no_obstacle_and_another_taint_is() {
    for (key, decided) in [(GPU, ""), ("example.com/other", "next!first")] {
        let mut world = World::classical([("q", warned(&[8]))]);
        let mut tainted = node("n1", 8);
        tainted.taints.push(Taint { key: key.into(), value: String::new(), effect: "NoSchedule".into() });
        world.engine.node_cache_mut().put_node(tainted, NodeHealth::Schedulable);
        world.run("first", 0, gang(1, 8));
        let tolerations = vec![Toleration { key: None, value: Operator::Exists, effect: None }];
        let tolerant = Arc::new(NodeConstraints { tolerations, ..NodeConstraints::default() });
        assert_eq!(world.run("next", 0, gang(1, 8).with(|profile| profile.constraints = tolerant)), decided);
    }
}

#[test]
fn an_unschedulable_job_has_no_known_start_and_delays_no_estimate() {
    let mut world = with_two_nodes(warned(&[16]));
    world.limited_to(100).run("running", 0, gang(2, 8));
    world.run("wide", 9, gang(1, 12));
    world.run("next", 0, gang(2, 8));
    let waiting = [world.id("wide"), world.id("next")];
    let estimates = world.engine.estimate(&waiting, &RuntimeHistory::default(), || || true);
    let starts = Vec::from_iter(estimates.iter().map(|estimate| estimate.by_limits.map(|start| start.at)));
    assert_eq!(starts, [Err(NoEstimate::UnknownEnd), Ok(102_000)]);
}
