//! What other Workloads may do while a preemptor waits for a victim with a long grace period.

use super::*;
use crate::VictimPolicy::{Any, LowerPriority, Never};

fn owner(cpus: &[Amount]) -> ClusterQueue {
    queue(cpus).within("all").preempting(Never, Any)
}

fn with_guest(owner: ClusterQueue) -> World {
    let guest = queue(&vec![0; owner.groups[0].flavors.len()]).within("all");
    World::classical([("owner", owner), ("guest", guest)])
}

#[test]
fn the_next_job_reclaims_another_flavor_when_the_engine_says_that_it_is_due() {
    for queue in [owner(&[4, 4]), owner(&[4, 4]).backfilling(false), owner(&[4, 4]).backfilling(true)] {
        let mut world = with_guest(queue);
        world.submit_sets("slow", "guest", 0, on("a", 4));
        world.submit_sets("quick", "guest", 0, on("b", 4));
        assert_eq!(world.submit_sets("first", "owner", 0, on("a", 4)), "first!slow");
        let nominated_at = world.now;
        assert_eq!(world.submit_sets("second", "owner", 0, on("b", 4)), "");
        assert_eq!(world.engine.next_deadline(), Some(nominated_at + 3000));
        assert_eq!([world.schedule(), world.schedule()], ["", "second!quick"]);
        assert_eq!([world.why("first"), world.why("second")], [Reason::Preempting, Reason::Preempting]);
        assert_eq!([world.stop("quick"), world.stop("slow")], ["second@b", "first@a"]);
        assert_eq!(world.engine.next_deadline(), None);
    }
}

#[test]
fn the_next_job_takes_free_quota_but_not_the_part_that_the_preemptor_counts_on() {
    let mut world = with_guest(owner(&[4, 1]));
    world.submit("slow", "guest", 0, 2);
    assert_eq!(world.submit("first", "owner", 0, 4), "first!slow");
    world.linger();
    assert_eq!(world.submit("second", "owner", 9, 1), "second@b");
    assert_eq!(world.submit("third", "owner", 9, 1), "");
    assert_eq!(world.why("third"), Reason::QuotaKept);
    assert_eq!(world.stop("slow"), "first@a");
}

#[test]
fn a_strict_queue_stays_behind_its_preemptor() {
    let mut world = with_guest(ClusterQueue { strict: true, ..owner(&[4, 4]) });
    world.submit_sets("slow", "guest", 0, on("a", 4));
    world.submit_sets("first", "owner", 0, on("a", 4));
    assert_eq!(world.submit_sets("second", "owner", 0, on("b", 4)) + &world.linger(), "");
    assert_eq!(world.why("second"), Reason::Behind);
    assert_eq!(world.stop("slow"), "first@a second@b");
}

#[test]
fn jobs_reclaim_one_flavor_side_by_side_and_no_more_than_their_queue_owns() {
    let mut world = World::classical([
        ("owner", owner(&[6])),
        ("lender", queue(&[2]).within("all")),
        ("guest", queue(&[0]).within("all")),
    ]);
    for name in ["g1", "g2", "g3", "g4"] {
        world.submit(name, "guest", 0, 2);
    }
    assert_eq!(world.submit("o1", "owner", 0, 2), "o1!g4");
    let rest = ["o2", "o3", "o4"].map(|name| world.submit(name, "owner", 0, 2));
    assert_eq!(rest.concat() + &world.linger(), "o2!g3 o3!g2");
    // Each waits for its own victim, whichever stops first.
    assert_eq!(["g2", "g4", "g3"].map(|victim| world.stop(victim)), ["o3@a", "o1@a", "o2@a"]);
    assert_eq!(world.engine.audit(), []);
}

#[test]
fn under_fair_sharing_the_queue_that_has_waited_longest_for_a_victim_takes_no_more_than_its_share() {
    let rival = ClusterQueue { active: false, ..queue(&[0]).within("all").preempting(Never, LowerPriority) };
    let (lender, guest) = (queue(&[9]).within("all"), queue(&[0]).within("all"));
    let mut world = World::new(fair(), [("lender", lender), ("guest", guest), ("x", rival.clone()), ("y", rival)]);
    for name in ["g1", "g2", "g3", "g4", "g5", "g6", "g7", "g8", "g9"] {
        world.submit(name, "guest", 0, 1);
    }
    for name in ["x1", "x2", "x3", "x4", "x5", "y1", "y2", "y3", "y4", "y5"] {
        world.submit(name, &name[..1], 1, 1);
    }
    let first = world.reconfigure(|cluster| cluster.queues.values_mut().for_each(|q| Arc::make_mut(q).active = true));
    assert_eq!(first, "x1!g9");
    let decided = first + &world.linger() + &world.linger();
    assert_eq!(['x', 'y'].map(|queue| decided.matches(queue).count()), [3, 3], "{decided}");
}

#[test]
fn a_second_preemptor_does_not_start_on_what_the_first_has_freed() {
    let mut world = with_guest(owner(&[6]));
    for name in ["g1", "g2", "g3"] {
        world.submit(name, "guest", 0, 2);
    }
    assert_eq!(world.submit("wide", "owner", 0, 4), "wide!g3 wide!g2");
    assert_eq!(world.stop("g3") + &world.linger(), "");
    assert_eq!(world.submit("narrow", "owner", 0, 2), "narrow!g1");
    assert_eq!([world.stop("g2"), world.stop("g1")], ["wide@a", "narrow@a"]);
}

#[test]
fn nobody_is_evicted_for_a_job_that_fits_into_what_the_preemptor_leaves() {
    let mut world = World::classical([("q", queue(&[6]).preempting(LowerPriority, Never))]);
    world.submit("spared", "q", 1, 2);
    world.submit("slow", "q", 0, 4);
    assert_eq!(world.submit("first", "q", 9, 2), "first!slow");
    assert_eq!(world.submit("second", "q", 9, 2) + &world.linger(), "");
    assert_eq!(world.stop("slow"), "first@a second@a");
}

#[test]
fn a_job_of_another_queue_takes_a_victim_of_its_own() {
    for strict in [false, true] {
        let west = ClusterQueue { strict, ..owner(&[3]) };
        let mut world = World::classical([("guest", queue(&[0]).within("all")), ("east", owner(&[3])), ("west", west)]);
        world.submit("quick", "guest", 0, 3);
        world.submit("slow", "guest", 0, 3);
        assert_eq!(world.submit("e", "east", 0, 3) + &world.submit("w", "west", 0, 3), "e!slow");
        assert_eq!([world.linger(), world.stop("quick")], ["w!quick", "w@a"]);
    }
}

#[test]
fn a_nomination_becomes_slow_though_the_cohort_changes_or_the_clock_is_set_back() {
    let changes: [fn(&mut World); 2] = [
        |world| world.now -= 3_600_000,
        |world| {
            world.reconfigure(|cluster| drop(cluster.queues.insert("new".into(), Arc::new(queue(&[0]).within("all")))));
        },
    ];
    for change in changes {
        let mut world = with_guest(owner(&[4, 4]));
        world.submit_sets("slow", "guest", 0, on("a", 4));
        world.submit_sets("first", "owner", 0, on("a", 4));
        assert_eq!(world.submit_sets("second", "owner", 0, on("b", 4)), "");
        change(&mut world);
        assert_eq!(world.schedule(), "second@b");
    }
}

#[test]
fn the_number_of_nominations_is_bounded_and_the_rest_follow_as_victims_stop() {
    let mut engine = with_guest(owner(&[600])).engine;
    let workload =
        |queue: &str| Arc::new(Workload { queue: queue.into(), pod_sets: [pods(1, 1)].into(), ..Workload::default() });
    let victims_at = |engine: &mut Engine, now| {
        Vec::from_iter(engine.schedule(now).into_iter().filter_map(|decision| match decision {
            Decision::Preempt { victim, .. } => Some(victim),
            _ => None,
        }))
    };
    (0..600).for_each(|id| engine.put(WorkloadId(id), workload("guest"), None));
    engine.schedule(10_000);
    (600..1200).for_each(|id| engine.put(WorkloadId(id), workload("owner"), None));
    assert_eq!(victims_at(&mut engine, 20_000).len(), 1);
    let victims = victims_at(&mut engine, 30_000);
    assert_eq!(victims.len(), 511);
    engine.remove(victims[0]);
    assert_eq!(victims_at(&mut engine, 40_000).len(), 1);
}
