//! Engine time for one event, in a full cohort with a long backlog of different sizes and preemption on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_engine::{
    BorrowingPreemption, Cluster, ClusterQueue, Decision, Engine, FairStrategy, Flavor, FlavorQuotas, PodSet, Policy,
    Preemption, Quota, ResourceGroup, Time, VictimPolicy, Workload, WorkloadId,
};

const RESOURCES: [&str; 2] = ["cpu", "memory"];
/// The quota of each resource and flavor. A pod asks for 1,000 to 16,000, so a queue runs some fifty Workloads.
const NOMINAL: i128 = 400_000;
/// A fixed number, so that every run times the same events.
const FINISHES: u32 = 300;

struct Backlog {
    engine: Engine,
    queues: u64,
    waiting: usize,
    workloads: BTreeMap<WorkloadId, Arc<Workload>>,
    running: Vec<WorkloadId>,
    now: Time,
    random: u64,
}

/// Time spent in the engine.
#[derive(Clone, Copy)]
struct Spent {
    /// Until it returns an admission, or has found that there is none.
    next_admission: Duration,
    /// Until every admission and preemption that follows is decided.
    at_rest: Duration,
}

fn cohort(queues: u64) -> Cluster {
    let flavor = |name: &str| FlavorQuotas {
        flavor: Arc::new(Flavor { name: name.into(), ..Flavor::default() }),
        quotas: vec![Quota { nominal: NOMINAL, ..Quota::default() }; RESOURCES.len()],
    };
    let queue = Arc::new(ClusterQueue {
        cohort: Some("all".into()),
        groups: vec![ResourceGroup {
            resources: RESOURCES.map(Into::into).into(),
            flavors: vec![flavor("a"), flavor("b")],
        }],
        preemption: Preemption {
            within_queue: VictimPolicy::LowerPriority,
            reclaim: VictimPolicy::Any,
            while_borrowing: Some(BorrowingPreemption { max_victim_priority: None }),
        },
        ..ClusterQueue::default()
    });
    Cluster {
        queues: (0..queues).map(|index| (format!("q{index}").into(), queue.clone())).collect(),
        ..Cluster::default()
    }
}

impl Backlog {
    fn new(is_fair: bool, queues: u64, waiting: usize) -> Self {
        let strategies = [FairStrategy::AtMostFinalShare, FairStrategy::BelowInitialShare];
        let mut engine =
            Engine::new(Policy { fair_sharing: strategies[..2 * usize::from(is_fair)].into(), ..Policy::default() });
        engine.configure(&cohort(queues));
        let mut backlog =
            Self { engine, queues, waiting, workloads: BTreeMap::new(), running: Vec::new(), now: 0, random: 1 };
        backlog.refill();
        backlog
    }

    fn below(&mut self, bound: u64) -> u64 {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.random >> 33) % bound
    }

    fn submit(&mut self) {
        self.now += 1;
        let requests = RESOURCES.map(|name| (name.into(), i128::from(1000 + self.below(15_000)))).into();
        let count = 1 + self.below(3) as u32;
        let pods = PodSet {
            name: "main".into(),
            count,
            shared: Box::default(),
            min_count: count,
            requests,
            constraints: Arc::default(),
            profile: None,
        };
        let queue = format!("q{}", self.below(self.queues)).into();
        let workload = Arc::new(Workload {
            queue,
            priority: self.below(4) as i64,
            queued_at: self.now,
            pod_sets: [pods].into(),
            ..Workload::default()
        });
        let id = WorkloadId(self.now.unsigned_abs());
        self.engine.put(id, workload.clone(), None);
        self.workloads.insert(id, workload);
    }

    /// Decides until nothing is left to decide; victims stop at once.
    fn run_until_idle(&mut self, mut spent: Duration) -> Spent {
        let mut next_admission = None;
        loop {
            self.now += 1;
            let start = Instant::now();
            let decisions = self.engine.schedule(self.now);
            let victims = decisions.iter().filter_map(|decision| match decision {
                Decision::Preempt { victim, .. } => Some(*victim),
                _ => None,
            });
            let victims: Vec<_> = victims.collect();
            victims
                .iter()
                .for_each(|victim| self.engine.put(*victim, Arc::new(self.workloads[victim].preempted()), None));
            spent += start.elapsed();
            let running = self.running.len();
            self.running.extend(decisions.iter().filter_map(|decision| match decision {
                Decision::Admit { id, .. } => Some(*id),
                _ => None,
            }));
            next_admission = next_admission.or((self.running.len() > running).then_some(spent));
            if victims.is_empty() {
                return Spent { next_admission: next_admission.unwrap_or(spent), at_rest: spent };
            }
            self.running.retain(|id| !victims.contains(id));
        }
    }

    fn refill(&mut self) {
        while self.workloads.len() < self.waiting + self.running.len() {
            (self.workloads.len()..self.waiting + self.running.len()).for_each(|_| self.submit());
            self.run_until_idle(Duration::ZERO);
        }
    }

    fn finish(&mut self) -> Spent {
        let index = self.below(self.running.len() as u64) as usize;
        let id = self.running.swap_remove(index);
        self.workloads.remove(&id);
        let start = Instant::now();
        self.engine.remove(id);
        let spent = self.run_until_idle(start.elapsed());
        self.refill();
        spent
    }
}

fn main() {
    println!(
        "| Policy | Queues in the cohort | Waiting | Until the next admission | At most | Until the last resulting decision |"
    );
    println!("|---|---|---|---|---|---|");
    let mut copying = Duration::ZERO;
    for (policy, is_fair) in [("Classical", false), ("Fair sharing", true)] {
        for (queues, waiting) in [(10, 10_000), (10, 100_000), (100, 100_000)] {
            let mut backlog = Backlog::new(is_fair, queues, waiting);
            let spent = Vec::from_iter((0..FINISHES).map(|_| backlog.finish()));
            let next = || spent.iter().map(|spent| spent.next_admission);
            let at_rest: Duration = spent.iter().map(|spent| spent.at_rest).sum();
            let [mean, most, at_rest] =
                [next().sum::<Duration>() / FINISHES, next().max().unwrap_or_default(), at_rest / FINISHES]
                    .map(|time| format!("{:.2} ms", time.as_secs_f64() * 1000.0));
            println!("| {policy} | {queues} | {},000 | {mean} | {most} | {at_rest} |", waiting / 1000);
            let start = Instant::now();
            let _copy = std::hint::black_box(backlog.engine.clone());
            copying = start.elapsed();
        }
    }
    println!("\nCopying the engine with 100,000 Workloads takes {} ms.\n", copying.as_millis());
}
