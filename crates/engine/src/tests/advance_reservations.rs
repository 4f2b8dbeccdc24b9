//! Maintenance windows, and room that is reserved for some LocalQueues.

use super::nodes::{gang_of, node_with};
use super::*;

/// Of the flavor `a`, from and to these seconds.
fn window(world: &World, span: [Time; 2]) -> AdvanceReservation {
    let flavor = world.cluster.queues["q"].groups[0].flavors[0].flavor.clone();
    AdvanceReservation {
        name: "window".into(),
        flavor,
        span: span.map(|at| at * 1000),
        ..AdvanceReservation::default()
    }
}

/// For the LocalQueue `d` of the ClusterQueue `q`.
fn demo(world: &World, span: [Time; 2], cpus: Amount) -> AdvanceReservation {
    AdvanceReservation {
        resources: Some([("cpu".into(), cpus)].into()),
        local_queues: vec!["d".into()],
        cluster_queues: ["q".into()].into(),
        ..window(world, span)
    }
}

impl World {
    fn reserve(&mut self, reservation: AdvanceReservation) -> String {
        self.reconfigure(|cluster| cluster.reservations.push(Arc::new(reservation)))
    }

    fn is_kept_out(&self, name: &str) -> bool {
        matches!(self.why(name), Reason::NoFlavor { flavors, .. } if matches!(flavors[0].1, Obstacle::Reserved { .. }))
    }
}

#[test]
fn before_maintenance_only_what_ends_in_time_starts_and_what_does_not_blocks_nobody() {
    for strategy in [queue(&[4]), ClusterQueue { strict: true, ..queue(&[4]) }, queue(&[4]).backfilling(false)] {
        let mut world = World::classical([("q", strategy)]);
        world.reserve(window(&world, [600, 900]));
        assert_eq!(world.limited_to(3600).submit("long", "q", 0, 4), "");
        assert!(world.is_kept_out("long"));
        assert_eq!(world.limited_to(500).submit("short", "q", 0, 4), "short@a");
        assert_eq!(world.start_of("long"), Ok(900));
        world.finish("short");
        assert_eq!(world.await_decision(), (900, "long@a".into()));
    }
}

#[test]
fn a_job_takes_another_flavor_than_the_reserved_one() {
    let mut world = World::classical([("q", queue(&[4, 4]))]);
    world.reserve(window(&world, [600, 900]));
    assert_eq!(world.limited_to(3600).submit("long", "q", 0, 4), "long@b");
}

#[test]
fn a_job_without_a_limit_starts_and_is_evicted_in_time_for_its_notice() {
    let mut world = World::classical([("q", ClusterQueue { eviction_notice: 100_000, ..queue(&[4]) })]);
    world.reserve(window(&world, [600, 900]));
    assert_eq!(world.submit("open", "q", 0, 1), "open@a");
    assert_eq!(Vec::from_iter(world.engine.planned_evictions().iter().map(|eviction| eviction.at)), [500_000]);
    assert_eq!(world.await_decision(), (500, "open!open".into()));
    assert_eq!(world.engine.evicting_reservation(WorkloadId(0)).map(|name| &**name), Some("window"));
    assert_eq!(world.stop("open"), "");
    assert_eq!(world.await_decision(), (900, "open@a".into()));
}

#[test]
fn only_as_many_jobs_are_evicted_as_the_reserved_room_needs_and_the_least_important_first() {
    let mut world = World::classical([("q", queue(&[6]))]);
    [("low", 0), ("high", 9), ("middle", 5)]
        .into_iter()
        .for_each(|(name, priority)| _ = world.submit(name, "q", priority, 2));
    world.reserve(demo(&world, [600, 900], 2));
    assert_eq!(world.await_decision(), (600, "low!low".into()));
    assert_eq!(world.stop("low"), "");
    let unused = |world: &World| {
        world.engine.unused_room(&world.engine.reserved_rooms()[0]).resources().map(|idle| idle.amount).sum::<Amount>()
    };
    assert_eq!(unused(&world), 2);
    assert_eq!(world.submit("demo", "q", 0, 2), "demo@a");
    assert_eq!(unused(&world), 0);
    assert_eq!(world.finish("demo"), "");
    assert_eq!(world.await_decision(), (900, "low@a".into()));
}

#[test]
fn long_jobs_may_have_what_a_reservation_leaves_and_deleting_it_frees_the_rest() {
    let mut world = World::classical([("q", queue(&[6]))]);
    world.reserve(demo(&world, [600, 900], 4));
    assert_eq!(world.limited_to(3600).submit("x", "q", 0, 2), "x@a");
    assert_eq!(world.limited_to(3600).submit("y", "q", 0, 2), "");
    assert_eq!(world.finish("x"), "y@a");
    assert_eq!(world.limited_to(3600).submit("z", "q", 0, 2), "");
    assert_eq!(world.reconfigure(|cluster| cluster.reservations.clear()), "z@a");
}

#[test]
fn a_reservation_that_cannot_be_honoured_says_why() {
    let mut world = World::classical([("q", queue(&[4])), ("other", queue(&[4]))]);
    let named = |name: &str, reservation| AdvanceReservation { name: name.into(), ..reservation };
    world.reserve(named("first", demo(&world, [600, 900], 3)));
    world.reserve(named("rival", window(&world, [899, 1000])));
    world.reserve(named("large", demo(&world, [2000, 3000], 9)));
    world.reserve(named("beyond-quota", demo(&world, [4000, 5000], 5)));
    let shortage = |asked, offered| Shortage { resource: "cpu".into(), asked, offered };
    assert_eq!(
        Vec::from_iter(world.engine.reserved_rooms().iter().map(|room| room.problem.clone())),
        [
            None,
            Some(ReservationProblem::Conflict("first".into())),
            Some(ReservationProblem::TooLarge(shortage(9, 8))),
            Some(ReservationProblem::QuotaTooSmall(shortage(5, 4)))
        ]
    );
}

#[test]
fn a_reservation_of_some_nodes_evicts_their_jobs_and_these_start_on_other_nodes() {
    let mut world = World::classical([("q", queue(&[8]).with_flavors(|flavor| flavor.check = CapacityCheck::Free))]);
    for name in ["n1", "n2"] {
        let node = node_with(name, &[("cpu", 4)], &[("pool", "a"), ("rack", name)]);
        world.engine.node_cache_mut().put_node(node, NodeHealth::Schedulable);
    }
    let whole_node = || vec![gang_of(1, vec![("cpu".into(), 4)])];
    ["x", "y"].into_iter().for_each(|name| _ = world.submit_sets(name, "q", 0, whole_node()));
    let selector = vec![Requirement { key: "rack".into(), operator: Operator::In(vec!["n1".into()]) }];
    assert_eq!(world.reserve(AdvanceReservation { node_selector: Some(selector), ..window(&world, [0, 900]) }), "x!x");
    assert_eq!(world.stop("x"), "");
    assert!(world.is_kept_out("x"));
    assert_eq!(world.finish("y"), "x@a");
    assert_eq!(world.engine.audit_plans(), []);
}

#[test]
fn an_estimate_counts_on_the_victims_notice() {
    let spec = ClusterQueue { eviction_notice: 300_000, ..queue(&[1]) };
    let mut world = World::classical([("q", spec.preempting(VictimPolicy::LowerPriority, VictimPolicy::Never))]);
    world.submit("low", "q", 0, 1);
    assert_eq!(world.submit("high", "q", 9, 1), "high!low");
    assert_eq!(world.start_of("high"), Ok(world.now / 1000 + 300));
}
