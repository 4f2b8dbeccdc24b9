use super::*;

fn strict(cpus: Amount) -> ClusterQueue {
    ClusterQueue { strict: true, ..queue(&[cpus]) }
}

#[test]
fn freed_quota_goes_by_priority_and_then_by_age() {
    let mut world = World::classical([("q", queue(&[2]))]);
    world.submit("tenant", "q", 0, 2);
    for (name, priority) in [("old", 0), ("young", 0), ("urgent", 9)] {
        assert_eq!(world.submit(name, "q", priority, 1), "");
    }
    assert_eq!(world.finish("tenant"), "urgent@a old@a");
}

#[test]
fn a_small_workload_passes_a_large_one_unless_the_queue_is_strict() {
    for (queue, expected) in [(queue(&[4]), "small@a"), (strict(4), "")] {
        let mut world = World::classical([("q", queue)]);
        world.submit("tenant", "q", 0, 2);
        world.submit("large", "q", 0, 4);
        assert_eq!(world.submit("small", "q", 0, 1), expected);
    }
}

#[test]
fn a_strict_queue_moves_when_its_head_leaves() {
    let mut world = World::classical([("q", strict(4))]);
    world.submit("impossible", "q", 0, 5);
    world.submit("next", "q", 0, 1);
    assert_eq!(world.why("next"), Reason::Behind);
    assert_eq!(world.finish("impossible"), "next@a");
}

#[test]
fn stuck_workloads_cost_their_queue_no_turn() {
    let mut world = World::classical([
        ("q", queue(&[0]).within("all")),
        ("r", queue(&[0]).within("all")),
        ("s", queue(&[1]).within("all")),
    ]);
    world.submit("tenant", "s", 0, 1);
    world.submit("stuck", "q", 9, 2);
    world.submit("first", "q", 0, 1);
    world.submit("second", "r", 0, 1);
    assert_eq!(world.finish("tenant"), "first@a");
}

#[test]
fn the_blocked_head_of_a_strict_queue_keeps_borrowers_from_its_quota() {
    let mut world = World::classical([("owner", strict(4).within("all")), ("guest", queue(&[0]).within("all"))]);
    world.submit("loan", "guest", 0, 2);
    world.submit("head", "owner", 0, 4);
    assert_eq!(world.submit("more", "guest", 0, 1), "");
    assert_eq!(world.why("more"), Reason::QuotaKept);
    assert_eq!(world.finish("head"), "more@a");
}

#[test]
fn workloads_can_be_made_to_start_one_at_a_time() {
    let mut world = World::new(Policy { one_start_at_a_time: true, ..Policy::default() }, [("q", queue(&[9]))]);
    assert_eq!(world.submit("first", "q", 0, 1), "first@a");
    assert_eq!(world.submit("second", "q", 0, 1) + &world.submit("third", "q", 0, 1), "");
    assert_eq!(world.why("second"), Reason::AnotherIsStarting);
    let (id, workload) = world.workloads["first"].clone();
    let ready = Allocation { starting: false, ..world.engine.allocation(id).unwrap().clone() };
    world.engine.put(id, workload, Some(ready));
    assert_eq!(world.schedule(), "second@a");
}

#[test]
fn a_copy_runs_forward_without_touching_the_original() {
    let mut world = World::classical([("q", queue(&[1]))]);
    world.submit("tenant", "q", 0, 1);
    world.submit("next", "q", 0, 1);
    let original = world.engine.clone();
    assert_eq!(world.finish("tenant"), "next@a");
    world.engine = original;
    assert_eq!(world.schedule(), "");
    assert_eq!(world.finish("tenant"), "next@a");
}
