//! A month of three teams with jobs of different widths, in a queue that admits by usage.

use std::collections::BTreeSet;

use super::*;
use crate::sorted_map::mix_hash;

const HOUR: Time = 3_600_000;
const MONTH: Time = 720 * HOUR;
const TEAMS: [(&str, f64); 3] = [("x", 1.0), ("y", 1.0), ("z", 2.0)];
/// Each team always has this many jobs waiting.
const BACKLOG: usize = 8;

#[derive(Debug)]
struct Month {
    /// Percent of the hours that were used.
    shares: [f64; 3],
    /// Percent of the hours that there were.
    idle: f64,
}

impl Month {
    /// Jobs run for 5 to 15 hours, and the second team's for a fifth of that. A limit is up to twice the run time.
    fn of(queue: ClusterQueue, widths: [Amount; 3], has_limits: bool) -> Self {
        let capacity = queue.groups[0].flavors[0].quotas[0].nominal;
        let usage_decay = Some(UsageDecay { half_life: 168 * HOUR, interval: 300_000 });
        let queue = ClusterQueue { resource_weights: Some(ResourceWeights::Fractions), ..queue };
        let mut engine = World::new(Policy { usage_decay, ..Policy::default() }, [("q", queue)]).engine;
        TEAMS.iter().for_each(|(team, weight)| engine.set_account(&"q".into(), &(*team).into(), Some(*weight)));
        let (mut jobs, mut submitted, mut ends) = (Vec::new(), [0_u64; 3], BTreeSet::new());
        let (mut used, mut now, mut missing) = ([0.0; 3], HOUR, [0, 1, 2].repeat(BACKLOG));
        while now < MONTH {
            engine.set_time(now);
            while let Some((_, id)) = ends.first().copied().filter(|(end, _)| *end <= now) {
                ends.pop_first();
                engine.remove(id);
            }
            while !missing.is_empty() || engine.is_dirty() || engine.next_deadline().is_some_and(|at| at <= now) {
                for team in std::mem::take(&mut missing) {
                    submitted[team] += 1;
                    let dice = |salt: u8| (mix_hash((team, submitted[team], salt)) % 1000) as Time;
                    let run = (5 * HOUR + dice(0) * HOUR / 100) / [1, 5, 1][team];
                    let workload = Workload {
                        queue: "q".into(),
                        account: TEAMS[team].0.into(),
                        queued_at: now,
                        pod_sets: [pods(1, widths[team])].into(),
                        time_limit: has_limits.then(|| run + run * dice(1) / 1000),
                        ..Workload::default()
                    };
                    engine.put(WorkloadId(jobs.len() as u64), Arc::new(workload), None);
                    jobs.push((team, run));
                }
                for decision in engine.schedule(now) {
                    let Decision::Admit { id, .. } = decision else { continue };
                    let (team, run) = jobs[id.0 as usize];
                    used[team] += (widths[team] * Amount::from(run.min(MONTH - now))) as f64;
                    ends.insert((now + run, id));
                    missing.push(team);
                }
            }
            now = ends.first().map(|(end, _)| *end).into_iter().chain(engine.next_deadline()).min().unwrap_or(MONTH);
        }
        let all: f64 = used.iter().sum();
        let idle = 100.0 * (1.0 - all / (capacity * Amount::from(MONTH - HOUR)) as f64);
        Self { shares: used.map(|hours| 100.0 * hours / all), idle }
    }

    /// The largest distance of any team from its share, in percentage points.
    fn error(&self) -> f64 {
        self.shares.iter().zip([25.0, 25.0, 50.0]).map(|(share, due)| (share - due).abs()).fold(0.0, f64::max)
    }
}

/// `BERTH_WIDTHS=1,2,3,4,8,16` tries every combination of these.
#[test]
fn teams_get_their_shares_whatever_their_widths_and_little_more_is_idle_than_under_easy() {
    let mut combinations =
        vec![[4, 2, 4], [4, 1, 4], [1, 3, 4], [1, 16, 8], [16, 1, 3], [1, 16, 2], [3, 2, 16], [16, 3, 8]];
    if let Ok(widths) = std::env::var("BERTH_WIDTHS") {
        let widths = Vec::from_iter(widths.split(',').map(|width| width.parse::<Amount>().unwrap()));
        let pick = |index: usize| [0, 1, 2].map(|team| widths[index / widths.len().pow(team) % widths.len()]);
        combinations = (0..widths.len().pow(3)).map(pick).collect();
    }
    let gpus = std::env::var("BERTH_GPUS").map_or(44, |gpus| gpus.parse().unwrap());
    let mut failures = Vec::new();
    for (widths, has_limits) in combinations.into_iter().flat_map(|widths| [(widths, false), (widths, true)]) {
        let easy = ClusterQueue {
            backfill: Some(Backfill { shortest_first: false, overdue_after: 24 * HOUR }),
            ..queue(&[gpus])
        };
        let [default, easy] = [queue(&[gpus]), easy].map(|queue| Month::of(queue, widths, has_limits));
        let (error, extra_idle) = (default.error(), default.idle - easy.idle);
        println!("{error:.2} {extra_idle:.2} {widths:?}, limits {has_limits}: {default:.1?}, Easy {easy:.1?}");
        failures.extend((error > 3.0 || extra_idle > 3.0).then_some((widths, has_limits)));
    }
    assert_eq!(failures, []);
}
