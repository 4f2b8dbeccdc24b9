//! Small scenarios with their expected decisions, and random ones held to the reference scheduler and the audit.

mod advance_reservations;
mod backfill;
mod capacity;
mod cohorts;
mod dependencies;
mod empty_pod_sets;
mod estimates;
mod flavors;
mod limits;
mod node_index;
mod nodes;
mod ordering;
mod placement;
mod preemption;
mod random;
mod reservations;
mod shares;
mod sharing;
mod slow_victims;
mod topology;
mod trials;
mod unschedulable;
mod users;
mod zero_requests;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::*;

/// A queue with this many CPUs of each of the flavors `a`, `b`, …
fn queue(cpus: &[Amount]) -> ClusterQueue {
    ClusterQueue { groups: vec![cpu_group(cpus)], ..ClusterQueue::default() }
}

fn cpu_group(cpus: &[Amount]) -> ResourceGroup {
    let flavors = cpus.iter().zip('a'..).map(|(&nominal, name)| FlavorQuotas {
        flavor: Arc::new(Flavor {
            name: name.to_string().into(),
            node_labels: Labels::from([("pool".into(), name.into())]),
            ..Flavor::default()
        }),
        quotas: vec![Quota { nominal, ..Quota::default() }],
    });
    ResourceGroup { resources: vec!["cpu".into()], flavors: flavors.collect() }
}

impl ClusterQueue {
    fn within(self, cohort: &str) -> Self {
        Self { cohort: Some(cohort.into()), ..self }
    }

    fn preempting(self, within_queue: VictimPolicy, reclaim: VictimPolicy) -> Self {
        Self { preemption: Preemption { within_queue, reclaim, ..self.preemption }, ..self }
    }

    fn backfilling(self, shortest_first: bool) -> Self {
        Self { backfill: Some(Backfill { shortest_first, overdue_after: 1_000_000 }), ..self }
    }

    fn limited(mut self, borrowing_limit: Option<Amount>, lending_limit: Option<Amount>) -> Self {
        let quota = &mut self.groups[0].flavors[0].quotas[0];
        *quota = Quota { borrowing_limit, lending_limit, ..*quota };
        self
    }
}

fn pods(count: u32, cpu: Amount) -> PodSet {
    PodSet {
        shared: Box::default(),
        name: "main".into(),
        count,
        min_count: count,
        requests: vec![("cpu".into(), cpu)],
        constraints: Arc::default(),
        profile: None,
    }
}

/// One pod that selects the nodes of a flavor.
fn on(flavor: &str, cpu: Amount) -> Vec<PodSet> {
    let selector = vec![Requirement { key: "pool".into(), operator: Operator::In(vec![flavor.into()]) }];
    vec![PodSet { constraints: Arc::new(NodeConstraints { selector, ..NodeConstraints::default() }), ..pods(1, cpu) }]
}

fn fair() -> Policy {
    Policy { fair_sharing: vec![FairStrategy::AtMostFinalShare, FairStrategy::BelowInitialShare], ..Policy::default() }
}

/// A Workload's account, and its LocalQueue, is the first letter of its name.
///
/// Each action schedules, and tells what was decided: `x@a` is an admission, `x?a` one for a trial run, and
/// `x!y` a preemption of `y` by `x`.
struct World {
    engine: Engine,
    cluster: Cluster,
    workloads: BTreeMap<&'static str, (WorkloadId, Arc<Workload>)>,
    now: Time,
    /// The time limit of the next Workload.
    limit: Option<Time>,
    /// The user of the next Workload.
    user: Option<Arc<User>>,
    /// The dependencies of the next Workload.
    after: Vec<Dependency>,
}

impl World {
    fn new<const N: usize>(policy: Policy, queues: [(&str, ClusterQueue); N]) -> Self {
        let queues = queues.into_iter().map(|(name, queue)| (name.into(), Arc::new(queue))).collect();
        let cluster = Cluster { queues, ..Cluster::default() };
        let mut world = Self {
            engine: Engine::new(policy),
            cluster,
            workloads: BTreeMap::new(),
            now: 0,
            limit: None,
            user: None,
            after: Vec::new(),
        };
        world.reconfigure(|_| {});
        world
    }

    fn classical<const N: usize>(queues: [(&str, ClusterQueue); N]) -> Self {
        Self::new(Policy::default(), queues)
    }

    fn reconfigure(&mut self, change: impl FnOnce(&mut Cluster)) -> String {
        change(&mut self.cluster);
        self.engine.configure(&self.cluster);
        self.schedule()
    }

    fn submit(&mut self, name: &'static str, queue: &str, priority: i64, cpu: Amount) -> String {
        self.submit_sets(name, queue, priority, vec![pods(1, cpu)])
    }

    fn submit_sets(&mut self, name: &'static str, queue: &str, priority: i64, pod_sets: Vec<PodSet>) -> String {
        let id = WorkloadId(self.workloads.len() as u64);
        let workload = Arc::new(Workload {
            queue: queue.into(),
            priority,
            queued_at: self.now,
            pod_sets: pod_sets.into(),
            account: name[..1].into(),
            local_queue: name[..1].into(),
            may_have_trial: true,
            time_limit: self.limit.take(),
            user: self.user.take(),
            ..Workload::default()
        });
        self.workloads.insert(name, (id, workload.clone()));
        if !self.after.is_empty() {
            let progress_of = |job: &Name| {
                self.workloads.get(&**job).map_or(JobProgress::default(), |known| (JobState::Waiting, Some(known.0)))
            };
            self.engine.set_dependencies(
                (id, name.into()),
                std::mem::take(&mut self.after).into(),
                |_| false,
                progress_of,
            );
        }
        self.engine.put(id, workload, None);
        self.schedule()
    }

    /// Gives the next Workload a time limit.
    fn limited_to(&mut self, seconds: Time) -> &mut Self {
        self.limit = Some(seconds * 1000);
        self
    }

    fn finish(&mut self, name: &str) -> String {
        self.engine.remove(self.workloads[name].0);
        self.schedule()
    }

    /// A victim has stopped, and is requeued.
    fn stop(&mut self, name: &str) -> String {
        let (id, workload) = self.workloads[name].clone();
        self.engine.put(id, Arc::new(Workload { may_have_trial: false, ..workload.preempted() }), None);
        self.schedule()
    }

    /// Lets a minute pass in which no victim stops.
    fn linger(&mut self) -> String {
        self.now += 60_000;
        self.schedule()
    }

    /// Schedules at each of the engine's deadlines, until something is decided. Returns that, with the time in seconds.
    fn await_decision(&mut self) -> (Time, String) {
        while let Some(deadline) = self.engine.next_deadline() {
            self.now = deadline.max(self.now + 1) - 1000;
            let decided = self.schedule();
            if !decided.is_empty() {
                return (self.now / 1000, decided);
            }
        }
        (self.now / 1000, String::new())
    }

    fn start_of(&self, name: &str) -> Result<Time, NoEstimate> {
        let estimates = self.engine.estimate(&[self.workloads[name].0], &RuntimeHistory::default(), || || true);
        estimates[0].by_limits.map(|start| start.at / 1000)
    }

    fn why(&self, name: &str) -> Reason {
        self.engine.explain(self.workloads[name].0).unwrap()
    }

    fn schedule(&mut self) -> String {
        self.now += 1000;
        let decisions = self.engine.schedule(self.now);
        let name = |id| self.workloads.iter().find(|(_, known)| known.0 == id).unwrap().0;
        let told = decisions.into_iter().filter_map(|decision| match decision {
            Decision::Admit { id, admission } => {
                let flavors: String = admission.resources().map(|assigned| &*assigned.flavor).collect();
                let sign = if self.engine.trial_end(id).is_some() { '?' } else { '@' };
                Some(format!("{}{sign}{flavors}", name(id)))
            }
            Decision::Preempt { victim, preemptor, .. } => Some(format!("{}!{}", name(preemptor), name(victim))),
            Decision::RunsOn(id) => Some(format!("{} runs on", name(id))),
            Decision::NewReason(_) => None,
        });
        told.collect::<Vec<_>>().join(" ")
    }
}
