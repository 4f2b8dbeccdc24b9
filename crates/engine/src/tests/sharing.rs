//! Admission by usage, and protected run time.

use rustc_hash::FxHashMap;

use super::*;

const HOUR: Time = 3_600_000;
const DECAY: UsageDecay = UsageDecay { half_life: HOUR, interval: 60_000 };

/// The queue `q`, with the accounts `x` and `y`.
fn by_usage(queue: ClusterQueue, usage_decay: UsageDecay) -> World {
    let queue = ClusterQueue { resource_weights: Some(ResourceWeights::Given(vec![("cpu".into(), 1.0)])), ..queue };
    let mut world = World::new(Policy { usage_decay: Some(usage_decay), ..Policy::default() }, [("q", queue)]);
    ["x", "y"].into_iter().for_each(|account| world.weigh(account, 1.0));
    world
}

impl World {
    fn weigh(&mut self, account: &str, weight: f64) {
        self.engine.set_account(&"q".into(), &account.into(), Some(weight));
    }

    pub(super) fn wait(&mut self, time: Time) -> String {
        self.now += time - 1000;
        self.schedule()
    }

    fn score(&self, account: &str) -> f64 {
        self.engine.account_score("q", account).unwrap().score
    }
}

#[track_caller]
fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() < 1e-6, "{found} is not {expected}");
}

#[test]
fn the_lighter_account_goes_first_whatever_the_priorities() {
    let mut world = by_usage(queue(&[4]), DECAY);
    world.submit("x1", "q", 0, 4);
    world.submit("x2", "q", 9, 4);
    world.submit("y1", "q", 0, 4);
    assert_eq!(world.finish("x1"), "y1@a");
}

#[test]
fn accounts_take_turns_within_one_round_by_their_weights() {
    let mut world = by_usage(ClusterQueue { active: false, ..queue(&[6]) }, DECAY);
    world.weigh("y", 2.0);
    for name in ["x1", "x2", "x3", "x4", "y1", "y2", "y3", "y4", "y5"] {
        world.submit(name, "q", 0, 1);
    }
    let started = world.reconfigure(|cluster| Arc::make_mut(cluster.queues.get_mut("q").unwrap()).active = true);
    assert_eq!(started, "x1@a y1@a y2@a x2@a y3@a y4@a");
}

#[test]
fn a_run_pays_for_its_length_but_at_least_for_one_interval() {
    let paid = |length| {
        let mut world = by_usage(queue(&[4]), DECAY);
        world.submit("x1", "q", 0, 4);
        world.engine.set_time(world.now + length);
        world.engine.remove(world.workloads["x1"].0);
        world.score("x")
    };
    assert_near(paid(HOUR), 2.0);
    assert_near(paid(0), 4.0 * DECAY.share_of(60_000));
}

#[test]
fn a_reservation_that_never_runs_costs_nothing() {
    let mut world = by_usage(queue(&[4]), DECAY);
    world.submit("x1", "q", 0, 4);
    let (id, workload) = world.workloads["x1"].clone();
    let reserved = Allocation { started: None, ..world.engine.allocation(id).unwrap().clone() };
    world.engine.put(id, workload, Some(reserved));
    world.wait(HOUR);
    world.finish("x1");
    assert_near(world.score("x"), 0.0);
}

#[test]
fn a_short_run_whose_start_is_reported_late_still_pays_for_one_interval() {
    let mut world = by_usage(queue(&[4]), DECAY);
    world.submit("x1", "q", 0, 4);
    let (id, workload) = world.workloads["x1"].clone();
    let running = world.engine.allocation(id).unwrap().clone();
    world.engine.put(id, workload.clone(), Some(Allocation { started: None, ..running.clone() }));
    world.engine.set_time(world.now + DECAY.interval);
    world.engine.put(id, workload, Some(running));
    world.engine.remove(id);
    assert_near(world.score("x"), 4.0 * DECAY.share_of(DECAY.interval));
}

#[test]
fn use_is_rebuilt_from_its_snapshot_and_the_runs_since() {
    let mut world = by_usage(queue(&[4]), DECAY);
    world.submit("x1", "q", 0, 4);
    world.wait(2 * HOUR);
    let known = |consumed| UsageSnapshot { at: world.now - HOUR, consumed: vec![("cpu".into(), consumed)] };
    let recollections =
        FxHashMap::from_iter([("x", 10.0), ("y", 6.0)].map(|(name, used)| (("q".into(), name.into()), known(used))));
    let admission = Admission::clone(&world.engine.allocation(world.workloads["x1"].0).unwrap().admission);
    let long_over = PastRun { queue: "q".into(), account: "y".into(), user: None, admission, span: [0, HOUR / 2] };
    world.engine.restore_usage((&recollections, &crate::PastUsage::default()), |_| None, &[long_over]);
    assert_near(world.score("x"), 10.0 / 2.0 + 4.0 / 2.0);
    assert_near(world.score("y"), 6.0 / 2.0);
}

#[test]
fn odd_settings_and_clocks_give_defined_scores() {
    let mut world = by_usage(queue(&[4]), UsageDecay { half_life: 0, ..DECAY });
    world.weigh("y", 0.0);
    world.submit("x1", "q", 0, 4);
    world.submit("y1", "q", 9, 4);
    world.submit("x2", "q", 0, 4);
    assert_eq!((world.score("x"), world.score("y")), (0.0, f64::INFINITY));
    assert_eq!([world.finish("x1"), world.finish("x2")], ["x2@a", "y1@a"]);

    let mut world = by_usage(queue(&[4]), DECAY);
    world.submit("x1", "q", 0, 4);
    world.wait(HOUR);
    let before = world.score("x");
    world.wait(-HOUR / 2);
    assert_near(world.score("x"), before);
}

#[test]
fn the_heavier_account_loses_its_workload_first() {
    let mut world = by_usage(queue(&[4]).preempting(VictimPolicy::LowerPriority, VictimPolicy::Never), DECAY);
    world.submit("x1", "q", 1, 2);
    world.wait(HOUR);
    world.submit("y1", "q", 0, 2);
    assert_eq!(world.submit("z1", "q", 9, 2), "z1!x1");
}

#[test]
fn a_victim_with_a_lower_score_does_not_take_back_what_it_gave_up() {
    let strict = ClusterQueue { strict: true, ..queue(&[4]) };
    let mut world = by_usage(strict.preempting(VictimPolicy::LowerPriority, VictimPolicy::Never), DECAY);
    world.submit("x1", "q", 0, 4);
    world.wait(HOUR);
    world.finish("x1");
    world.submit("y1", "q", 0, 4);
    assert_eq!([world.submit("x2", "q", 9, 4), world.stop("y1")], ["x2!y1", "x2@a"]);
}

#[test]
fn the_head_of_a_strict_queue_changes_as_scores_pass_each_other() {
    let mut world = by_usage(ClusterQueue { strict: true, ..queue(&[4]) }, DECAY);
    world.submit("x1", "q", 0, 4);
    world.wait(HOUR);
    world.finish("x1");
    world.submit("y1", "q", 0, 3);
    world.submit("y2", "q", 0, 3);
    assert_eq!(world.submit("x2", "q", 0, 1), "");
    assert_eq!(world.engine.next_deadline(), Some(world.now + DECAY.interval));
    assert_eq!(world.wait(HOUR), "x2@a");
}

#[test]
fn a_preemptor_is_tried_again_the_moment_that_the_protection_ends() {
    let protective = ClusterQueue { min_runtime: HOUR, ..queue(&[4]) };
    let mut world = World::classical([("q", protective.preempting(VictimPolicy::LowerPriority, VictimPolicy::Never))]);
    world.submit("low", "q", 0, 4);
    let end = world.now + HOUR;
    assert_eq!(world.submit("high", "q", 9, 4), "");
    assert_eq!((world.why("high"), world.engine.next_deadline()), (Reason::VictimsProtected, Some(end)));
    assert_eq!([world.wait(end - world.now - 1), world.wait(1)], ["", "high!low"]);
}

#[test]
fn what_is_borrowed_is_set_against_the_lenders_by_what_they_have_idle() {
    let member = |cpus| queue(&[cpus]).within("all");
    let mut world =
        World::classical([("taker", member(2)), ("small", member(2)), ("large", member(10).limited(None, Some(6)))]);
    world.submit("work", "taker", 0, 6);
    let balance = |name| {
        world
            .engine
            .balances(name, true)
            .pop()
            .map(|balance| [balance.owns, balance.uses, balance.borrows, balance.lends])
            .unwrap()
    };
    assert_eq!(["taker", "small", "large"].map(balance), [[2, 6, 4, 0], [2, 0, 0, 1], [10, 0, 0, 3]]);
}

/// `x` has run alone for an hour, and still runs two jobs of 2 CPUs.
fn after_an_hour_of_x() -> World {
    let mut world = by_usage(queue(&[4]), DECAY);
    world.submit("x1", "q", 0, 2);
    world.submit("x2", "q", 0, 2);
    world.wait(HOUR);
    world
}

#[test]
fn freed_quota_is_kept_for_the_account_that_is_next_but_not_from_its_own_narrow_jobs() {
    let mut world = after_an_hour_of_x();
    world.submit("y-wide", "q", 0, 4);
    world.submit("x3", "q", 0, 2);
    assert_eq!((world.finish("x1"), world.why("x3")), (String::new(), Reason::QuotaKept));
    assert_eq!(world.submit("y-narrow", "q", 0, 1), "y-narrow@a");
    assert_eq!([world.finish("y-narrow"), world.finish("x2")], ["", "y-wide@a"]);
}

#[test]
fn no_quota_is_kept_for_a_job_that_can_never_fit_nor_for_long_behind_a_server() {
    let mut world = after_an_hour_of_x();
    world.submit("y-huge", "q", 0, 5);
    world.submit("x3", "q", 0, 2);
    assert_eq!(world.finish("x1"), "x3@a");
    world.submit("y-wide", "q", 0, 4);
    world.submit("x4", "q", 0, 2);
    assert_eq!([world.finish("x3"), world.wait(22 * HOUR), world.wait(HOUR)], ["", "", "x4@a"]);
}

#[test]
fn no_quota_is_kept_for_a_job_that_needs_what_another_queue_owns_and_uses() {
    let mut world = by_usage(queue(&[4]).within("all"), DECAY);
    world.reconfigure(|cluster| drop(cluster.queues.insert("owner".into(), queue(&[4]).within("all").into())));
    world.submit("own", "owner", 0, 4);
    world.submit("x1", "q", 0, 2);
    world.wait(HOUR);
    world.submit("y-wide", "q", 0, 6);
    assert_eq!(world.submit("x2", "q", 0, 2), "x2@a");
}
