//! Limits for each user, and the ranking of users and of borrowers by their past usage.

use super::*;

const DAY: Time = 86_400_000;

fn at_most(resource: &str, most: Amount) -> Option<UserLimit> {
    Some([(resource.into(), most)].into())
}

impl World {
    fn by(&mut self, name: &str) -> &mut Self {
        self.user = Some(Arc::new(User { name: name.into(), local_queue: "team/main".into(), ..User::default() }));
        self
    }

    fn by_ranked(&mut self, name: &str) -> &mut Self {
        let ranking = Some(UserRanking { account: name.into(), half_life: DAY });
        self.by(name).user.iter_mut().for_each(|user| Arc::make_mut(user).ranking = ranking.clone());
        self
    }
}

#[test]
fn a_job_over_its_users_limit_waits_and_blocks_nobody_whatever_the_strategy() {
    for strategy in [queue(&[8]), ClusterQueue { strict: true, ..queue(&[8]) }, queue(&[8]).backfilling(false)] {
        let mut world = World::classical([("q", ClusterQueue { user_limit: at_most("cpu", 4), ..strategy })]);
        assert_eq!(world.by("ada").submit("a1", "q", 0, 3), "a1@a");
        assert_eq!(world.by("ada").submit("a2", "q", 9, 2), "");
        assert!(
            matches!(world.why("a2"), Reason::UserLimit(limit) if (&*limit.user, limit.held, limit.most) == ("ada", 3, 4))
        );
        assert_eq!(world.by("bo").submit("b1", "q", 0, 4), "b1@a");
        assert_eq!(world.finish("a1"), "a2@a");
    }
}

#[test]
fn a_job_without_a_user_has_no_limit_and_a_job_larger_than_the_limit_never_starts() {
    let mut world = World::classical([("q", ClusterQueue { user_limit: at_most("cpu", 2), ..queue(&[8]) })]);
    assert_eq!(world.submit("old", "q", 0, 4), "old@a");
    assert_eq!(world.by("ada").submit("big", "q", 0, 3), "");
    assert!(world.why("big").is_permanent());
    assert_eq!(world.reconfigure(|cluster| _ = cluster.queues.insert("q".into(), Arc::new(queue(&[8])))), "big@a");
}

#[test]
fn a_job_over_its_limit_preempts_nobody() {
    let spec = ClusterQueue { user_limit: at_most(JOBS, 1), ..queue(&[4]) };
    let mut world = World::classical([("q", spec.preempting(VictimPolicy::LowerPriority, VictimPolicy::Never))]);
    world.by("ada").submit("a1", "q", 9, 2);
    world.by("bo").submit("b1", "q", 0, 2);
    assert_eq!(world.by("ada").submit("a2", "q", 9, 2), "");
    assert_eq!(world.by("cy").submit("c1", "q", 9, 2), "c1!b1");
}

#[test]
fn a_job_that_may_shrink_is_admitted_with_as_many_pods_as_its_user_has_room_for() {
    let mut world = World::classical([("q", ClusterQueue { user_limit: at_most("cpu", 3), ..queue(&[8]) })]);
    assert_eq!(world.by("ada").submit_sets("a", "q", 0, vec![PodSet { min_count: 2, ..pods(6, 1) }]), "a@a");
    assert_eq!(world.engine.allocation(WorkloadId(0)).unwrap().admission.pods(), 3);
}

#[test]
fn the_user_who_has_used_less_goes_first_also_after_a_restart() {
    let spec = || ClusterQueue { user_weights: Some(ResourceWeights::Fractions), ..queue(&[1]) };
    let (mut before, mut after) = (World::classical([("q", spec())]), World::classical([("q", spec())]));
    before.by_ranked("ada").submit("past", "q", 0, 1);
    before.now += DAY;
    before.schedule();
    before.finish("past");
    after.now = before.now;
    after.schedule();
    after.engine.restore_usage((&Default::default(), &before.engine.past_usage()), |_| Some(DAY), &[]);
    for world in [&mut before, &mut after] {
        world.submit("x", "q", 0, 1);
        world.by_ranked("ada").submit("a", "q", 0, 1);
        world.by_ranked("bo").submit("b", "q", 0, 1);
        assert_eq!(world.finish("x"), "b@a");
    }
}

#[test]
fn the_queue_that_has_borrowed_goes_second_only_if_its_cohort_ranks_by_that() {
    for (borrowing_half_life, next) in [(None, "a@a"), (Some(DAY), "b@a")] {
        let member = |cpus| queue(&[cpus]).within("all");
        let mut world = World::classical([("a", member(0)), ("b", member(0)), ("owner", member(2))]);
        world.reconfigure(|cluster| {
            _ = cluster.cohorts.insert("all".into(), Arc::new(Cohort { borrowing_half_life, ..Cohort::default() }))
        });
        world.submit("past", "a", 0, 2);
        world.now += DAY;
        world.submit("own", "owner", 0, 2);
        assert_eq!(world.finish("past"), "own@a");
        world.submit("a", "a", 0, 2);
        world.submit("b", "b", 0, 2);
        assert_eq!(world.finish("own"), next);
    }
}
