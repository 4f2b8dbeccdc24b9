use super::*;

fn cohort(parent: &str, cpus: &[Amount]) -> Arc<Cohort> {
    Arc::new(Cohort { parent: Some(parent.into()), groups: vec![cpu_group(cpus)], ..Cohort::default() })
}

#[test]
fn borrowing_stops_at_the_borrowing_limit() {
    let mut world = World::classical([
        ("q", queue(&[1]).within("all").limited(Some(2), None)),
        ("lender", queue(&[9]).within("all")),
    ]);
    assert_eq!(world.submit("too-much", "q", 0, 4), "");
    assert_eq!(world.submit("enough", "q", 0, 3), "enough@a");
}

#[test]
fn quota_above_the_lending_limit_is_always_there_for_its_owner() {
    let mut world = World::classical([
        ("guest", queue(&[0]).within("all")),
        ("owner", queue(&[5]).within("all").limited(None, Some(2))),
    ]);
    assert_eq!(world.submit("too-much", "guest", 0, 3), "");
    assert_eq!(world.submit("loan", "guest", 0, 2), "loan@a");
    assert_eq!(world.submit("own", "owner", 0, 3), "own@a");
}

#[test]
fn a_cohort_adds_its_own_quota_and_reaches_its_cousins() {
    let mut world = World::classical([("q", queue(&[1]).within("left")), ("cousin", queue(&[4]).within("root"))]);
    assert_eq!(world.submit("job", "q", 0, 7), "");
    assert_eq!(world.reconfigure(|cluster| drop(cluster.cohorts.insert("left".into(), cohort("root", &[2])))), "job@a");
}

#[test]
fn a_workload_within_its_quota_goes_before_a_more_urgent_borrower() {
    let mut world = World::classical([("owner", queue(&[2]).within("all")), ("guest", queue(&[0]).within("all"))]);
    world.submit("tenant", "owner", 0, 2);
    world.submit("borrower", "guest", 9, 2);
    world.submit("own", "owner", 0, 2);
    assert_eq!(world.finish("tenant"), "own@a");
}

#[test]
fn under_fair_sharing_the_queue_with_the_lower_weighted_share_goes_first() {
    let guest = |weight| ClusterQueue { weight, ..queue(&[0]).within("all") };
    let mut world =
        World::new(fair(), [("pool", queue(&[5]).within("all")), ("light", guest(1.0)), ("heavy", guest(3.0))]);
    for (name, queue, cpu) in
        [("l1", "light", 1), ("h1", "heavy", 3), ("tenant", "pool", 1), ("l2", "light", 1), ("h2", "heavy", 1)]
    {
        world.submit(name, queue, 0, cpu);
    }
    assert_eq!(world.finish("tenant"), "h2@a");
    assert_eq!(world.engine.queue_share("light"), Some(200.0));
}

#[test]
fn a_cycle_of_cohorts_closes_only_the_queues_under_it() {
    let mut world = World::classical([("inside", queue(&[1]).within("hen")), ("apart", queue(&[1]))]);
    world.reconfigure(|cluster| {
        cluster.cohorts.extend([("hen".into(), cohort("egg", &[])), ("egg".into(), cohort("hen", &[]))])
    });
    assert_eq!(world.cluster.cohort_path(&"hen".into()), Err(CohortError::Cycle(vec!["hen".into(), "egg".into()])));
    assert_eq!(world.submit("trapped", "inside", 0, 1) + &world.submit("free", "apart", 0, 1), "free@a");
    assert_eq!(world.reconfigure(|cluster| drop(cluster.cohorts.remove("egg"))), "trapped@a");
}

#[test]
fn a_borrowed_resource_counts_after_its_queue_drops_it() {
    let mut world = World::classical([("guest", queue(&[0]).within("all")), ("host", queue(&[2]).within("all"))]);
    world.submit("loan", "guest", 0, 2);
    world.submit("own", "host", 0, 1);
    let bare = Arc::new(ClusterQueue::default().within("all"));
    assert_eq!(world.reconfigure(|cluster| drop(cluster.queues.insert("guest".into(), bare))), "");
    assert_eq!(world.finish("loan"), "own@a");
}

#[test]
fn the_audit_finds_a_quota_lowered_under_running_work() {
    let mut world = World::classical([("q", queue(&[4]))]);
    world.submit("job", "q", 0, 4);
    assert_eq!(world.engine.audit(), []);
    world.reconfigure(|cluster| drop(cluster.queues.insert("q".into(), Arc::new(queue(&[1])))));
    assert_eq!(
        world.engine.audit(),
        [Violation::OverQuota { member: "q".into(), flavor: "a".into(), resource: "cpu".into(), excess: 3 }]
    );
}
