use super::*;

fn constrained(constraints: NodeConstraints) -> Vec<PodSet> {
    vec![PodSet { constraints: Arc::new(constraints), ..pods(1, 1) }]
}

fn pool(operator: Operator) -> Requirement {
    Requirement { key: "pool".into(), operator }
}

#[test]
fn flavors_fill_up_in_order() {
    let mut world = World::classical([("q", queue(&[2, 2]))]);
    assert_eq!(world.submit_sets("pair", "q", 0, vec![pods(1, 2), pods(1, 1)]), "pair@ab");
    assert_eq!(world.submit("single", "q", 0, 1), "single@b");
}

#[test]
fn a_first_choice_that_leaves_no_room_for_the_second_pod_set_is_revised() {
    let mut world = World::classical([("q", queue(&[4, 1]))]);
    assert_eq!(world.submit_sets("gang", "q", 0, vec![pods(1, 1), pods(4, 1)]), "gang@ba");
}

#[test]
fn affinity_counts_only_for_labels_that_the_flavor_sets() {
    let mut world = World::classical([("q", queue(&[9, 9]))]);
    let zone = Requirement { key: "zone".into(), operator: Operator::Exists };
    let not_a = vec![pool(Operator::NotIn(vec!["a".into()])), zone.clone()];
    let picky = NodeConstraints { affinity: vec![not_a.clone()], ..NodeConstraints::default() };
    assert_eq!(world.submit_sets("picky", "q", 0, constrained(picky)), "picky@b");
    let either = NodeConstraints { affinity: vec![not_a, vec![zone]], ..NodeConstraints::default() };
    assert_eq!(world.submit_sets("either", "q", 0, constrained(either)), "either@a");
}

#[test]
fn a_taint_keeps_a_workload_out_until_it_is_lifted() {
    let (plain, mut tainted) = (queue(&[9]), queue(&[9]));
    let taint = Taint { key: "spot".into(), value: String::new(), effect: "NoSchedule".into() };
    Arc::make_mut(&mut tainted.groups[0].flavors[0].flavor).taints.push(taint.clone());
    let mut world = World::classical([("q", tainted)]);
    let tolerations = vec![Toleration { key: Some("spot".into()), value: Operator::Exists, effect: None }];
    assert_eq!(
        world.submit_sets("hardy", "q", 0, constrained(NodeConstraints { tolerations, ..NodeConstraints::default() })),
        "hardy@a"
    );
    assert_eq!(world.submit("shy", "q", 0, 1), "");
    assert_eq!(
        world.why("shy"),
        Reason::NoFlavor { pod_set: "main".into(), flavors: vec![("a".into(), Obstacle::Taint(taint))] }
    );
    assert_eq!(world.reconfigure(|cluster| drop(cluster.queues.insert("q".into(), Arc::new(plain)))), "shy@a");
}

#[test]
fn fungibility_decides_between_borrowing_and_the_next_flavor() {
    for (next_if_borrowing, expected) in [(false, "job@a"), (true, "job@b")] {
        let fungibility = Fungibility { next_if_borrowing, ..Fungibility::default() };
        let mine = ClusterQueue { fungibility, ..queue(&[1, 2]).within("all") };
        let mut world = World::classical([("mine", mine), ("lender", queue(&[9]).within("all"))]);
        assert_eq!(world.submit("job", "mine", 0, 2), expected);
    }
}

#[test]
fn fungibility_decides_between_preempting_and_the_next_flavor() {
    for (next_if_preempting, expected) in [(false, "urgent!batch"), (true, "urgent@b")] {
        let fungibility = Fungibility { next_if_preempting, ..Fungibility::default() };
        let queue =
            ClusterQueue { fungibility, ..queue(&[1, 1]).preempting(VictimPolicy::LowerPriority, VictimPolicy::Never) };
        let mut world = World::classical([("q", queue)]);
        world.submit("batch", "q", 0, 1);
        assert_eq!(world.submit("urgent", "q", 9, 1), expected);
    }
}

#[test]
fn a_workload_that_may_shrink_gets_as_many_pods_as_fit() {
    let mut world = World::classical([("q", queue(&[7]))]);
    world.submit_sets("elastic", "q", 0, vec![PodSet { min_count: 2, ..pods(10, 2) }]);
    assert_eq!(world.engine.allocation(WorkloadId(0)).unwrap().admission.pods(), 3);
}

#[test]
fn a_resource_without_quota_blocks_unless_the_policy_ignores_it() {
    let licensed = || vec![PodSet { requests: vec![("cpu".into(), 1), ("licence".into(), 1)], ..pods(1, 1) }];
    let mut world = World::classical([("q", queue(&[1]))]);
    assert_eq!(world.submit_sets("job", "q", 0, licensed()), "");
    assert_eq!(world.why("job"), Reason::Uncovered { pod_set: "main".into(), resource: "licence".into() });
    let mut world = World::new(Policy { ignore_uncovered: true, ..Policy::default() }, [("q", queue(&[1]))]);
    assert_eq!(world.submit_sets("job", "q", 0, licensed()), "job@a");
}

#[test]
fn a_queue_that_covers_pods_counts_them() {
    let mut counting = queue(&[99]);
    counting.groups[0].resources.push("pods".into());
    counting.groups[0].flavors[0].quotas.push(Quota { nominal: 3, ..Quota::default() });
    let mut world = World::classical([("q", counting)]);
    assert_eq!(world.submit_sets("three", "q", 0, vec![pods(3, 1)]), "three@aa");
    assert_eq!(world.submit("fourth", "q", 0, 1), "");
}

#[test]
fn huge_amounts_never_wrap_round() {
    let mut world =
        World::classical([("q", queue(&[Amount::MAX]).within("all")), ("r", queue(&[Amount::MAX]).within("all"))]);
    assert_eq!(world.submit_sets("absurd", "q", 0, vec![pods(u32::MAX, Amount::MAX); 18]), "");
    assert!(world.why("absurd").is_permanent());
    assert_eq!(world.submit("sane", "q", 0, 1), "sane@a");
}

#[test]
fn a_victim_goes_on_from_the_flavor_that_its_preemptor_took() {
    let mut world = World::classical([
        ("owner", queue(&[4, 4]).within("all").preempting(VictimPolicy::Never, VictimPolicy::Any)),
        ("guest", queue(&[0, 0]).within("all")),
    ]);
    assert_eq!(world.submit_sets("pair", "guest", 0, vec![pods(1, 1), pods(1, 2)]), "pair@aa");
    assert_eq!(world.submit_sets("urgent", "owner", 0, on("a", 2)), "urgent!pair");
    // Its first pod set would still fit the first flavor.
    assert_eq!(world.stop("pair"), "urgent@a pair@bb");
}

#[test]
fn two_pod_sets_that_find_no_flavors_block_nobody_and_start_once_there_is_quota() {
    let mut world = World::classical([("q", queue(&[4, 4]))]);
    world.submit_sets("on-a", "q", 0, on("a", 2));
    world.submit_sets("on-b", "q", 0, on("b", 4));
    assert_eq!(world.submit_sets("pair", "q", 9, vec![pods(1, 2), pods(1, 2)]), "");
    assert_eq!(world.submit("small", "q", 0, 1), "small@a");
    assert_eq!(world.finish("small") + &world.finish("on-a"), "pair@aa");
}
