//! The driver and the controller in a model cluster, under faults that one seed picks.
//!
//! `BERTH_SEEDS=10000` sets how many seeds run. `BERTH_SEED=17` replays one, and prints all that happens in it.

mod api_server;
mod checkers;
mod cluster;
mod convergence;
mod coverage;
mod fleet;
mod kinds;
mod network;
mod nodes;
mod object_ext;
mod process;
mod rng;
mod scenario;
mod scripted;
mod users;
mod watches;
mod world;

use std::collections::BTreeSet;
use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, thread};

use self::coverage::Coverage;
use self::world::World;

/// By default this many seeds run, and then as many more as it takes to reach every milestone of `coverage`. A change
/// of the controller gives each seed another course, so no small number of seeds is sure to be enough.
const MIN_SEEDS: u64 = 16;
/// A milestone that is still too rare after this many seeds fails the test.
const SEEDS_FOR_COVERAGE: u64 = 100;

fn env_number(variable: &str) -> Option<u64> {
    env::var(variable).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{variable} must be a whole number")))
}

fn run(seed: u64, is_traced: bool) -> World {
    let mut world = World::new(seed, is_traced);
    world.run_under_faults();
    convergence::check(&mut world);
    world
}

/// Runs the seeds on all cores. Panics if any fails.
fn run_all(seeds: Range<u64>) -> Vec<Coverage> {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|it| seeds.contains(it));
        let results = taken.map(|seed| catch_unwind(|| run(seed, false).coverage).map_err(|_| seed));
        Vec::from_iter(results.inspect(|result| {
            if let Err(seed) = result {
                eprintln!("Seed {seed} failed; replay it with BERTH_SEED={seed}");
            }
        }))
    };
    let results = thread::scope(|scope| {
        let workers = Vec::from_iter((0..threads()).map(|_| scope.spawn(work)));
        Vec::from_iter(workers.into_iter().flat_map(|worker| worker.join().unwrap()))
    });
    let failed = BTreeSet::from_iter(results.iter().filter_map(|result| result.as_ref().err()));
    assert!(failed.is_empty(), "these seeds failed; replay one with BERTH_SEED: {failed:?}");
    results.into_iter().flatten().collect()
}

fn threads() -> u64 {
    thread::available_parallelism().map_or(1, |threads| threads.get() as u64)
}

#[test]
fn the_controller_is_safe_under_faults_and_converges_after_them() {
    if let Some(seed) = env_number("BERTH_SEED") {
        run(seed, true);
        return;
    }
    let asked_for = env_number("BERTH_SEEDS");
    let mut count = asked_for.unwrap_or(MIN_SEEDS);
    let mut runs = run_all(0..count);
    while asked_for.is_none() && count < SEEDS_FOR_COVERAGE && !coverage::too_rare(&runs).is_empty() {
        runs.extend(run_all(count..count + threads()));
        count += threads();
    }
    println!("{count} seeds passed. So many reached each milestone: {:?}", coverage::count_seeds(&runs));
    if count >= SEEDS_FOR_COVERAGE {
        assert_eq!(coverage::too_rare(&runs), [], "too few seeds reach these milestones");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let [first, second] = [run(3, false), run(3, false)];
    assert_eq!((first.now, first.server.version, first.coverage), (second.now, second.server.version, second.coverage));
}
