//! Which Workloads may start before the holder of a reservation.

use super::nodes::{gang, gpu_queue};
use super::*;

const WOULD_DELAY: Reason = Reason::WouldDelay { has_limit: true };

fn easy(cpus: &[Amount]) -> ClusterQueue {
    queue(cpus).backfilling(false)
}

impl World {
    /// The reservation's holder, and its start in seconds.
    fn reservation(&self, queue: &str) -> Option<(&'static str, Option<Time>)> {
        let ReservedStart { holder, at } = self.engine.reservation(queue)?;
        Some((self.workloads.iter().find(|(_, known)| known.0 == holder)?.0, at.map(|at| at / 1000)))
    }
}

#[test]
fn a_workload_starts_early_only_if_it_ends_in_time_or_uses_what_is_left_over() {
    let mut world = World::classical([("q", easy(&[10]))]);
    assert_eq!(world.limited_to(100).submit("tenant", "q", 0, 4), "tenant@a");
    assert_eq!(world.limited_to(100).submit("wide", "q", 0, 8), "");
    assert_eq!(world.reservation("q"), Some(("wide", Some(102))));
    assert_eq!(world.limited_to(99).submit("long", "q", 0, 3), "");
    assert_eq!(world.why("long"), WOULD_DELAY);
    assert_eq!(world.limited_to(97).submit("just", "q", 0, 3), "just@a");
    assert_eq!(world.submit("beside", "q", 0, 2), "beside@a");
    assert_eq!(world.submit("endless", "q", 0, 1), "");
    assert_eq!(world.why("endless"), Reason::WouldDelay { has_limit: false });
    assert_eq!(world.finish("just") + &world.finish("tenant"), "wide@a");
}

#[test]
fn a_workload_that_can_never_fit_reserves_nothing() {
    let mut world = World::classical([("q", easy(&[8]))]);
    world.submit("huge", "q", 0, 9);
    assert_eq!(world.submit("small", "q", 0, 4), "small@a");
    assert_eq!((world.reservation("q"), world.why("huge").is_permanent()), (None, true));
    assert_eq!(world.reconfigure(|all| drop(all.queues.insert("q".into(), easy(&[13]).into()))), "huge@a");
}

#[test]
fn without_limits_only_what_is_left_over_is_given_away_and_nothing_once_the_holder_is_overdue() {
    let mut world = World::classical([("q", easy(&[8]))]);
    world.submit("service", "q", 0, 4);
    world.submit("first", "q", 0, 2);
    world.submit("wide", "q", 0, 4);
    assert_eq!(world.reservation("q"), Some(("wide", None)));
    assert_eq!(world.submit("second", "q", 0, 2), "second@a");
    world.submit("third", "q", 0, 2);
    world.now += 1_000_000;
    assert_eq!(world.finish("first"), "");
    assert_eq!(world.finish("second"), "wide@a");
}

#[test]
fn the_queues_default_limit_is_planned_on() {
    let mut world = World::classical([("q", ClusterQueue { default_limit: Some(50_000), ..easy(&[8]) })]);
    world.limited_to(100).submit("tenant", "q", 0, 4);
    world.submit("wide", "q", 0, 8);
    assert_eq!(world.submit("plain", "q", 0, 4), "plain@a");
}

#[test]
fn the_shortest_goes_first_until_another_is_overdue() {
    let mut world = World::classical([("q", queue(&[4]).backfilling(true))]);
    world.limited_to(5000).submit("tenant", "q", 0, 4);
    world.limited_to(900).submit("long", "q", 0, 4);
    world.now += 100_000;
    world.limited_to(20).submit("medium", "q", 0, 4);
    world.limited_to(10).submit("short", "q", 0, 4);
    assert_eq!(world.finish("tenant"), "short@a");
    assert_eq!(world.engine.next_deadline(), Some(1_002_000));
    world.now = 1_001_000;
    assert_eq!(world.finish("short"), "long@a");
}

#[test]
fn overtakers_are_tried_shortest_first_overdue_or_not() {
    let mut world = World::classical([("q", queue(&[8]).backfilling(true))]);
    world.limited_to(9000).submit("tenant", "q", 0, 4);
    world.limited_to(9000).submit("brief", "q", 0, 4);
    world.limited_to(900).submit("wide", "q", 0, 8);
    world.limited_to(500).submit("overdue", "q", 0, 4);
    world.now += 2_000_000;
    world.limited_to(100).submit("new", "q", 0, 4);
    assert_eq!(world.finish("brief"), "new@a");
}

#[test]
fn a_higher_priority_takes_the_reservation_or_starts() {
    let mut world = World::classical([("q", easy(&[8]))]);
    world.limited_to(100).submit("tenant", "q", 0, 4);
    world.submit("wide", "q", 0, 8);
    assert_eq!(world.submit("urgent", "q", 1, 2), "urgent@a");
    world.submit("urgent-wide", "q", 1, 6);
    assert_eq!(world.reservation("q"), Some(("urgent-wide", Some(102))));
}

#[test]
fn a_reservation_counts_on_the_workloads_that_its_holder_may_preempt() {
    let mut world = World::classical([("q", easy(&[8]).preempting(VictimPolicy::LowerPriority, VictimPolicy::Never))]);
    world.limited_to(100).submit("peer", "q", 1, 3);
    world.submit("low", "q", 0, 3);
    assert_eq!(world.submit("wide", "q", 1, 8), "");
    assert_eq!(world.reservation("q"), Some(("wide", Some(102))));
    assert_eq!(world.limited_to(500).submit("long", "q", 1, 4), "");
    assert_eq!(world.finish("peer"), "wide!low");
    assert_eq!(world.stop("low"), "wide@a");
}

#[test]
fn an_overtaker_takes_the_flavor_that_is_not_reserved() {
    let mut world = World::classical([("q", easy(&[8, 4]))]);
    world.limited_to(100).submit("tenant", "q", 0, 4);
    world.submit("wide", "q", 0, 8);
    assert_eq!(world.submit("long", "q", 0, 4), "long@b");
}

#[test]
fn borrowers_respect_the_reservation_of_their_lender() {
    let mut world = World::classical([("own", easy(&[8]).within("c")), ("other", queue(&[2]).within("c"))]);
    world.limited_to(100).submit("tenant", "own", 0, 4);
    world.submit("wide", "own", 0, 8);
    assert_eq!(world.limited_to(500).submit("borrower", "other", 9, 4), "");
    assert_eq!(world.why("borrower"), WOULD_DELAY);
    assert_eq!(world.limited_to(50).submit("quick", "other", 0, 4), "quick@a");
    world.finish("quick");
    assert_eq!(world.finish("tenant"), "wide@a");
}

#[test]
fn a_reservation_of_borrowed_quota_binds_later_borrowers_but_not_the_owner() {
    let queues = [("own", easy(&[2])), ("rival", queue(&[0])), ("lender", queue(&[6]))];
    for policy in [Policy::default(), fair()] {
        let mut world = World::new(policy, queues.clone().map(|(name, queue)| (name, queue.within("c"))));
        world.limited_to(100).submit("tenant", "rival", 0, 4);
        world.submit("wide", "own", 0, 8);
        assert_eq!(world.submit("borrower", "rival", 0, 1), "");
        assert_eq!(world.submit("owner", "lender", 0, 1), "owner@a");
    }
}

#[test]
fn an_account_keeps_the_reservation_when_its_score_rises() {
    let policy = Policy { usage_decay: Some(UsageDecay { half_life: 100_000, interval: 1000 }), ..Policy::default() };
    let mut world =
        World::new(policy, [("q", ClusterQueue { resource_weights: Some(ResourceWeights::Fractions), ..easy(&[8]) })]);
    world.limited_to(100).submit("x-tenant", "q", 0, 4);
    world.submit("x-wide", "q", 0, 8);
    assert_eq!(world.submit("y-long", "q", 0, 4), "");
    world.submit("x-next", "q", 0, 8);
    assert_eq!(world.finish("x-tenant"), "x-wide@a");
    assert_eq!(world.reservation("q"), Some(("y-long", None)));
}

/// Two nodes of 8 GPUs with 3 free on each. The first is empty after 100 s, and a pod of 8 waits for it.
fn fragmented() -> World {
    let free = gpu_queue(&[100], CapacityCheck::Free);
    let mut world = World::classical([("q", free.clone().backfilling(false)), ("stranger", free)])
        .with_nodes(&[("n1", 8), ("n2", 8)]);
    world.limited_to(100).submit_sets("soon", "stranger", 0, vec![gang(1, 5).on("n1")]);
    world.limited_to(900).run("late", 0, gang(1, 5).on("n2"));
    world.run("whole", 0, gang(1, 8));
    assert_eq!(world.reservation("q"), Some(("whole", Some(102))));
    world
}

#[test]
fn a_reservation_keeps_its_node_from_its_own_queue_and_from_other_trees() {
    for queue in ["q", "stranger"] {
        let mut world = fragmented();
        world.submit_sets("long", queue, 0, vec![gang(1, 2)]);
        assert_eq!(world.placement("long"), "n2:1");
        assert_eq!(world.limited_to(500).submit_sets("longer", queue, 0, vec![gang(1, 2)]), "");
        assert_eq!(world.why("longer"), WOULD_DELAY);
        assert_eq!(world.limited_to(50).submit_sets("short", queue, 0, vec![gang(1, 2)]), "short@a");
        assert_eq!(world.finish("short") + &world.finish("soon"), "whole@a");
    }
}

#[test]
fn a_node_is_given_to_other_trees_once_its_reservation_is_gone() {
    let mut world = fragmented();
    assert_eq!(world.submit_sets("long", "stranger", 0, vec![gang(2, 3)]), "");
    assert_eq!(world.finish("whole"), "long@a");
}

#[test]
fn the_reservation_passes_over_a_workload_that_foreign_pods_keep_from_its_nodes() {
    let mut world = fragmented();
    world.pod(1, "n1", ("", 1), PodState::Bound);
    world.pod(2, "n2", ("", 1), PodState::Bound);
    world.finish("whole");
    world.run("hopeless", 0, gang(1, 8));
    world.run("next", 0, gang(1, 7));
    assert_eq!(world.reservation("q"), Some(("next", Some(102))));
}

#[test]
fn an_overdue_holder_with_no_known_start_keeps_every_flavor_that_could_take_it() {
    let mut world = World::classical([("q", easy(&[4, 4, 2]))]);
    world.submit("server", "q", 0, 2);
    assert_eq!(world.submit("batch", "q", 0, 3), "batch@b");
    world.submit("wide", "q", 0, 4);
    world.now += 1_000_000;
    assert_eq!(world.submit("narrow", "q", 0, 1), "narrow@c");
    assert_eq!(world.finish("batch"), "wide@b");
}

#[test]
fn an_overdue_holder_keeps_all_nodes_from_its_own_queue_and_only_one_from_other_trees() {
    let free = gpu_queue(&[100], CapacityCheck::Free);
    let mut world = World::classical([("q", free.clone().backfilling(false)), ("stranger", free)])
        .with_nodes(&[("n1", 8), ("n2", 8)]);
    world.run("older", 0, gang(1, 5).on("n1"));
    world.run("newer", 0, gang(1, 5).on("n2"));
    world.run("whole", 0, gang(1, 8));
    world.now += 1_000_000;
    assert_eq!(world.submit_sets("own", "q", 0, vec![gang(1, 1)]), "");
    world.submit_sets("foreign", "stranger", 0, vec![gang(1, 1)]);
    assert_eq!(world.placement("foreign"), "n2:1");
}

#[test]
fn a_reservation_waits_for_the_end_of_a_protection_unless_room_comes_sooner() {
    for (peers_limit, start) in [(5000, 1002), (100, 103)] {
        let protecting = ClusterQueue { min_runtime: 1_000_000, ..easy(&[8]) };
        let mut world =
            World::classical([("q", protecting.preempting(VictimPolicy::LowerPriority, VictimPolicy::Never))]);
        world.submit("low", "q", 0, 3);
        world.limited_to(peers_limit).submit("peer", "q", 1, 3);
        world.submit("urgent", "q", 1, 5);
        assert_eq!(world.reservation("q"), Some(("urgent", Some(start))));
        assert_eq!(world.limited_to(10).submit("short", "q", 1, 2), "short@a");
    }
}
