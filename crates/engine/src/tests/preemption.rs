use super::*;
use crate::VictimPolicy::{Any, LowerOrNewerEqualPriority, LowerPriority, Never};

fn outranking(queue: ClusterQueue, max_victim_priority: Option<i64>) -> ClusterQueue {
    let while_borrowing = Some(BorrowingPreemption { max_victim_priority });
    ClusterQueue { preemption: Preemption { while_borrowing, ..queue.preemption }, ..queue }
}

#[test]
fn the_least_urgent_and_youngest_is_taken_first() {
    let mut world = World::classical([("q", queue(&[3]).preempting(LowerPriority, Never))]);
    for (name, priority) in [("old", 0), ("young", 0), ("middling", 1)] {
        world.submit(name, "q", priority, 1);
    }
    assert_eq!(world.submit("urgent", "q", 9, 1), "urgent!young");
    assert_eq!(world.why("urgent"), Reason::Preempting);
    assert_eq!(world.stop("young"), "urgent@a");
}

#[test]
fn a_victim_that_turns_out_not_to_be_needed_is_spared() {
    let mut world = World::classical([("q", queue(&[4]).preempting(LowerPriority, Never))]);
    world.submit("large", "q", 0, 3);
    world.submit("small", "q", 0, 1);
    assert_eq!(world.submit("urgent", "q", 9, 3), "urgent!large");
}

#[test]
fn nobody_is_evicted_if_all_victims_together_would_not_be_enough() {
    let mut world = World::classical([("q", queue(&[4]).preempting(LowerPriority, Never))]);
    world.submit("peer", "q", 9, 2);
    world.submit("batch", "q", 0, 2);
    assert_eq!(world.submit("urgent", "q", 9, 3), "");
}

#[test]
fn an_older_workload_can_take_back_what_a_newer_one_slipped_into() {
    let mut world = World::classical([("q", queue(&[4]).preempting(LowerOrNewerEqualPriority, Never))]);
    world.submit("tenant", "q", 0, 2);
    world.submit("wide", "q", 0, 4);
    world.submit("narrow", "q", 0, 2);
    assert_eq!(world.finish("tenant"), "wide!narrow");
}

#[test]
fn an_owner_reclaims_only_what_is_borrowed() {
    let mut world = World::classical([
        ("owner", queue(&[2]).within("all").preempting(Never, Any)),
        ("guest", queue(&[2]).within("all")),
    ]);
    world.submit("own", "guest", 9, 2);
    world.submit("loan", "guest", 9, 2);
    assert_eq!(world.submit("too-much", "owner", 0, 3), "");
    assert_eq!(world.submit("claim", "owner", 0, 2), "claim!loan");
}

#[test]
fn a_borrower_preempts_only_up_to_the_threshold() {
    for (priority, expected) in [(1, "urgent!loan"), (2, "")] {
        let rival = outranking(queue(&[0]).within("all").preempting(Never, LowerPriority), Some(1));
        let mut world = World::classical([
            ("pool", queue(&[2]).within("all")),
            ("guest", queue(&[0]).within("all")),
            ("rival", rival),
        ]);
        world.submit("loan", "guest", priority, 2);
        assert_eq!(world.submit("urgent", "rival", 9, 2), expected);
    }
}

#[test]
fn what_victims_free_is_kept_for_the_preemptor_however_unevenly_they_stop() {
    let host = outranking(queue(&[6]).within("all").preempting(Never, Any), None);
    let mut world = World::classical([("guest", queue(&[2]).within("all")), ("host", host)]);
    world.submit("quick", "guest", 0, 6);
    world.submit("slow", "guest", 0, 2);
    assert_eq!(world.submit("urgent", "host", 9, 8), "urgent!slow urgent!quick");
    assert_eq!(world.stop("quick"), "");
    assert_eq!(
        world.reconfigure(|cluster| drop(cluster.queues.insert("new".into(), Arc::new(queue(&[0]).within("all"))))),
        ""
    );
    assert_eq!(world.stop("slow"), "urgent@a");
}

#[test]
fn who_gets_what_the_preemptor_leaves_does_not_depend_on_which_victim_stops_first() {
    for order in [["large", "small"], ["small", "large"]] {
        let mut world = World::classical([
            ("q", queue(&[5]).within("all").preempting(LowerPriority, Never)),
            ("guest", queue(&[0]).within("all")),
        ]);
        world.submit("large", "q", 0, 3);
        world.submit("small", "q", 0, 2);
        assert_eq!(world.submit("urgent", "q", 9, 4), "urgent!small urgent!large");
        world.submit("loan", "guest", 0, 1);
        assert_eq!(order.map(|victim| world.stop(victim)), ["", "urgent@a loan@a"]);
    }
}

#[test]
fn two_preemptors_do_not_count_on_one_victim() {
    let owner = || queue(&[3]).within("all").preempting(Never, Any);
    let mut world = World::classical([("guest", queue(&[0]).within("all")), ("east", owner()), ("west", owner())]);
    world.submit("loan-1", "guest", 0, 3);
    world.submit("loan-2", "guest", 0, 3);
    assert_eq!(world.submit("e", "east", 0, 3) + &world.submit("w", "west", 0, 3), "e!loan-2");
    assert_eq!(world.stop("loan-2"), "e@a w!loan-1");
}

#[test]
fn a_preemptor_that_finds_other_room_lets_go_of_its_victim() {
    let mut world = World::classical([("q", queue(&[2]).preempting(LowerPriority, Never))]);
    world.submit("peer", "q", 9, 1);
    world.submit("batch", "q", 0, 1);
    world.submit("urgent", "q", 9, 1);
    assert!(world.engine.is_victim(world.workloads["batch"].0));
    assert_eq!(world.finish("peer"), "urgent@a");
    assert!(!world.engine.is_victim(world.workloads["batch"].0));
}

#[test]
fn fair_sharing_preempts_until_the_shares_are_even() {
    let guest = || queue(&[0]).within("all").preempting(Never, Any);
    let mut world = World::new(fair(), [("pool", queue(&[4]).within("all")), ("early", guest()), ("late", guest())]);
    for name in ["e1", "e2", "e3", "e4"] {
        world.submit(name, "early", 0, 1);
    }
    assert_eq!(world.submit("l1", "late", 0, 2), "l1!e4 l1!e3");
    assert_eq!(world.stop("e4") + &world.stop("e3"), "l1@a");
    assert_eq!(world.submit("l2", "late", 0, 1), "");
}

/// `small` is within its quota and could reclaim from `wide`. That would let `large` in, and `wide` would take both.
#[test]
fn a_victim_does_not_preempt_in_turn_if_that_would_go_on_for_ever() {
    let eager = |cpus| outranking(queue(&[cpus, 1]).within("all").preempting(Never, Any), None);
    let mut world = World::classical([("guest", eager(2)), ("host", eager(6))]);
    world.submit_sets("large", "guest", 0, on("a", 6));
    world.submit_sets("small", "guest", 0, on("a", 2));
    assert_eq!(world.submit_sets("wide", "host", 9, on("a", 8)), "wide!small wide!large");
    assert_eq!(world.stop("large") + &world.stop("small"), "wide@a");
    assert_eq!(world.why("small"), Reason::PreemptionCycle);
    assert_eq!(world.submit_sets("unrelated", "guest", 0, on("b", 1)), "unrelated@b");
    assert_eq!(world.finish("unrelated"), "");
    assert_eq!(world.finish("large"), "small!wide");
}

#[test]
fn a_strict_head_that_is_refused_in_the_round_of_an_admission_is_still_known_to_be_in_a_cycle() {
    let eager = |cpus| outranking(queue(&[cpus, 2]).within("all").preempting(Never, Any), None);
    let mut world = World::classical([("guest", ClusterQueue { strict: true, ..eager(2) }), ("host", eager(6))]);
    world.submit_sets("large", "guest", 0, on("a", 6));
    world.submit_sets("small", "guest", 0, on("a", 2));
    // Once it is requeued, it is the head.
    Arc::make_mut(&mut world.workloads.get_mut("small").unwrap().1).queued_at = 0;
    world.submit_sets("wide", "host", 9, on("a", 8));
    assert_eq!(world.stop("large") + &world.stop("small"), "wide@a");
    world.submit_sets("filler", "host", 9, on("b", 4));
    world.submit_sets("first", "host", 9, on("b", 1));
    world.submit_sets("second", "host", 9, on("b", 1));
    assert_eq!(world.finish("filler"), "first@b second@b");
    assert_eq!(world.why("small"), Reason::PreemptionCycle);
}

#[test]
fn queues_with_long_backlogs_stop_preempting_each_other() {
    let eager = || queue(&[400, 400]).within("all").preempting(LowerPriority, Any);
    let names = ["q0", "q1", "q2", "q3", "q4", "q5"];
    let mut engine = World::new(fair(), names.map(|name| (name, eager()))).engine;
    let workload = |index: u64| {
        let draw = |what: &str, bound: u64| sorted_map::mix_hash((index, what)) % bound;
        let requests = vec![("cpu".into(), 1 + Amount::from(draw("cpu", 150)))];
        Arc::new(Workload {
            queue: names[draw("queue", 6) as usize].into(),
            priority: draw("priority", 4) as i64,
            queued_at: index as Time,
            pod_sets: [PodSet { requests, ..pods(1, 0) }].into(),
            ..Workload::default()
        })
    };
    (0..3000).for_each(|index| engine.put(WorkloadId(index), workload(index), None));
    let has_victims = |now: &Time| {
        let victims = engine.schedule(*now).into_iter().filter_map(|decision| match decision {
            Decision::Preempt { victim, .. } => Some(victim),
            _ => None,
        });
        victims.map(|victim| engine.put(victim, Arc::new(workload(victim.0).preempted()), None)).count() > 0
    };
    let waves = (0..1000).take_while(has_victims).count();
    assert!((1..1000).contains(&waves), "{waves} waves of evictions");
    assert_eq!(engine.audit(), []);
}
