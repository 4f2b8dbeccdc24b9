//! Seeded random clusters and events. `BERTH_SEEDS` sets how many; a failure names its seed.

mod plans;

use std::collections::BTreeSet;

use self::plans::Plans;
use super::nodes::{gang_of, node_with};
use super::*;
use crate::sorted_map::mix_hash;

pub(super) struct Dice(pub(super) u64);

impl Dice {
    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.0 = mix_hash((self.0, "next"));
        (self.0 % bound as u64) as usize
    }

    pub(super) fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    pub(super) fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub(super) fn amount(&mut self, bound: usize) -> Amount {
        self.below(bound) as Amount
    }

    fn groups(&mut self, flavors: usize, most: usize) -> Vec<ResourceGroup> {
        let mut group = cpu_group(&vec![0; flavors]);
        group.resources.push("memory".into());
        for offer in &mut group.flavors {
            let mut quota = || {
                let nominal = self.amount(most);
                let borrowing_limit = self.one_in(4).then(|| self.amount(6));
                Quota { nominal, borrowing_limit, lending_limit: self.one_in(4).then(|| self.amount(6).min(nominal)) }
            };
            offer.quotas = vec![quota(), quota()];
        }
        vec![group]
    }

    fn queue(&mut self) -> Arc<ClusterQueue> {
        let flavors = self.pick(&[1, 1, 2, 3]);
        let reclaim =
            self.pick(&[VictimPolicy::Never, VictimPolicy::LowerPriority, VictimPolicy::Any, VictimPolicy::Any]);
        let max_victim_priority = self.pick(&[None, Some(1)]);
        let backfill = self.one_in(4).then(|| Backfill { shortest_first: self.one_in(2), overdue_after: 15_000 });
        Arc::new(ClusterQueue {
            cohort: self
                .pick(&[None, Some("root"), Some("root"), Some("left"), Some("left"), Some("right")])
                .map(Name::from),
            groups: self.groups(flavors, 10),
            weight: self.pick(&[0.0, 0.5, 1.0, 1.0, 1.0, 3.0]),
            active: !self.one_in(12),
            strict: backfill.is_none() && self.one_in(4),
            backfill,
            default_limit: self.one_in(4).then_some(20_000),
            preemption: Preemption {
                within_queue: self.pick(&[
                    VictimPolicy::Never,
                    VictimPolicy::LowerPriority,
                    VictimPolicy::LowerOrNewerEqualPriority,
                ]),
                reclaim,
                while_borrowing: (reclaim != VictimPolicy::Never && self.one_in(2))
                    .then_some(BorrowingPreemption { max_victim_priority }),
            },
            fungibility: Fungibility {
                next_if_borrowing: self.one_in(3),
                next_if_preempting: !self.one_in(3),
                prefer_preemption: self.one_in(4),
            },
            resource_weights: self.one_in(2).then_some(ResourceWeights::Fractions),
            min_runtime: self.pick(&[0, 0, 0, 5000]),
            user_weights: None,
            user_limit: None,
            eviction_notice: 0,
            trial_run: None,
        })
    }

    fn cluster(&mut self, queues: &[&str]) -> Cluster {
        let mut cohort = |name: &str| {
            let (groups, weight) = (self.groups(1, 4), self.pick(&[1.0, 2.0]));
            (name.into(), Arc::new(Cohort { parent: Some("root".into()), groups, weight, borrowing_half_life: None }))
        };
        let cohorts = BTreeMap::from([cohort("left"), cohort("right")]);
        Cluster {
            cohorts,
            queues: queues.iter().map(|name| (Name::from(*name), self.queue())).collect(),
            reservations: Vec::new(),
        }
    }

    fn with_users(&mut self, queue: &ClusterQueue) -> Arc<ClusterQueue> {
        let user_limit = self.one_in(2).then(|| [("cpu".into(), 3 + self.amount(6))].into());
        Arc::new(ClusterQueue { user_limit, user_weights: Some(ResourceWeights::Fractions), ..queue.clone() })
    }

    /// Each account is a LocalQueue. `x` ranks its users, `y` limits them, and `z` does both.
    fn user(&mut self, Workload { queue, account, .. }: &Workload) -> Arc<User> {
        let (name, local_queue) = (self.pick(&["ada", "ada", "bo", ""]), format!("{queue}/{account}"));
        let ranking = (&**account != "y")
            .then(|| UserRanking { account: format!("{local_queue}/{name}").into(), half_life: 10_000 });
        let limit = (&**account != "x").then(|| [(JOBS.into(), 1)].into());
        Arc::new(User { name: name.into(), local_queue: local_queue.into(), limit, ranking })
    }

    fn pod_set(&mut self) -> PodSet {
        let mut pods = pods(if self.one_in(30) { 0 } else { self.pick(&[1, 1, 2, 3]) }, 1 + self.amount(3));
        pods.min_count = if self.one_in(6) { pods.count.min(1) } else { pods.count };
        pods.requests.extend(self.one_in(2).then(|| ("memory".into(), self.amount(4))));
        if self.one_in(6) {
            let selector =
                vec![Requirement { key: "pool".into(), operator: Operator::In(vec![self.pick(&["a", "b"]).into()]) }];
            pods.constraints = Arc::new(NodeConstraints { selector, ..NodeConstraints::default() });
        }
        pods
    }

    fn workload(&mut self, queues: &[&str], queued_at: Time) -> Arc<Workload> {
        let pod_sets = (0..self.pick(&[1, 1, 1, 2])).map(|_| self.pod_set()).collect();
        Arc::new(Workload {
            queue: self.pick(queues).into(),
            priority: self.below(4) as i64,
            queued_at,
            pod_sets,
            account: self.pick(&ACCOUNTS).into(),
            time_limit: self.pick(&[None, Some(4000), Some(10_000), Some(60_000)]),
            ..Workload::default()
        })
    }
}

const ACCOUNTS: [&str; 3] = ["x", "y", "z"];
const QUEUES: [&str; 12] = ["q0", "q1", "q2", "q3", "q4", "q5", "q6", "q7", "q8", "q9", "qa", "qb"];

#[derive(Clone, Copy, PartialEq)]
enum Setting {
    FourQueues,
    /// Four queues whose flavors are under `Warn`. Nodes and pods come and go.
    WithNodes,
    /// Twelve queues and more Workloads, so that a search for victims has many borrowers to choose from.
    Crowded,
    /// Four queues that limit and rank their users, in cohorts that rank their borrowers.
    WithUsers,
    /// Four queues with dependencies, advance reservations, eviction notices and trial runs.
    WithPlans,
}

/// The engine and the reference scheduler, given the same events.
struct Pair {
    seed: u64,
    dice: Dice,
    engines: [Engine; 2],
    cluster: Cluster,
    workloads: BTreeMap<WorkloadId, Arc<Workload>>,
    stopping: BTreeSet<WorkloadId>,
    now: Time,
    preemptions: usize,
    queues: &'static [&'static str],
    has_nodes: bool,
    has_users: bool,
    provisional_evictions: usize,
    plans: Option<Plans>,
}

/// The same queue, with its flavors under `Warn`.
fn warned(queue: &ClusterQueue) -> Arc<ClusterQueue> {
    Arc::new(queue.clone().with_flavors(|flavor| flavor.check = CapacityCheck::Warn))
}

impl Pair {
    fn new(seed: u64, setting: Setting) -> Self {
        let has_nodes = setting == Setting::WithNodes;
        let queues = if setting == Setting::Crowded { &QUEUES[..] } else { &QUEUES[..4] };
        let mut dice = Dice(seed);
        let one_strategy = |strategy| Policy { fair_sharing: vec![strategy], ..Policy::default() };
        let policy = dice.pick(&[
            Policy::default(),
            Policy::default(),
            fair(),
            one_strategy(FairStrategy::AtMostFinalShare),
            one_strategy(FairStrategy::BelowInitialShare),
        ]);
        // The reference ranks the accounts in every call, so the engine must be due to as well.
        let usage_decay = (dice.one_in(2) || setting == Setting::WithUsers)
            .then(|| UsageDecay { half_life: dice.pick(&[0, 10_000, 10_000]), interval: 1000 });
        let (mut cluster, mut engine) = (dice.cluster(queues), Engine::new(Policy { usage_decay, ..policy }));
        cluster.queues.values_mut().filter(|_| has_nodes).for_each(|queue| *queue = warned(queue));
        let has_users = setting == Setting::WithUsers;
        if has_users {
            cluster.queues.values_mut().for_each(|queue| *queue = dice.with_users(queue));
            cluster.cohorts.insert("root".into(), Arc::default());
            for cohort in cluster.cohorts.values_mut() {
                Arc::make_mut(cohort).borrowing_half_life = dice.pick(&[None, Some(20_000)]);
            }
        }
        cluster
            .queues
            .values_mut()
            .filter(|_| setting == Setting::WithPlans)
            .for_each(|queue| *queue = dice.with_plans(queue, seed));
        engine.configure(&cluster);
        for (queue, account) in queues.iter().copied().flat_map(|queue| ACCOUNTS.map(|account| (queue, account))) {
            engine.set_account(&queue.into(), &account.into(), Some(dice.pick(&[0.0, 1.0, 1.0, 1.0, 2.0])));
        }
        let (workloads, stopping) = Default::default();
        Self {
            seed,
            dice,
            engines: [engine.clone(), engine],
            cluster,
            workloads,
            stopping,
            now: 0,
            preemptions: 0,
            queues,
            has_nodes,
            has_users,
            provisional_evictions: 0,
            plans: (setting == Setting::WithPlans).then(Plans::default),
        }
    }

    fn put(&mut self, id: WorkloadId, workload: Arc<Workload>, allocation: Option<Allocation>) {
        self.engines.iter_mut().for_each(|engine| engine.put(id, workload.clone(), allocation.clone()));
        self.workloads.insert(id, workload);
    }

    fn stop(&mut self, id: WorkloadId) {
        self.stopping.remove(&id);
        self.engines.iter_mut().for_each(|engine| engine.node_cache_mut().remove_pod(PodId(id.0)));
        self.put(id, Arc::new(Workload { may_have_trial: false, ..self.workloads[&id].preempted() }), None);
    }

    fn end(&mut self, id: WorkloadId) {
        self.note_end(id);
        self.workloads.remove(&id);
        self.stopping.remove(&id);
        self.engines.iter_mut().for_each(|engine| engine.remove(id));
    }

    /// A node comes, changes or goes, a pod is bound, or minutes pass.
    fn happen_on_nodes(&mut self) {
        let (name, pool) = (self.dice.pick(&["n1", "n2", "n3"]), self.dice.pick(&["a", "a", "b", "c"]));
        let node = node_with(name, &[("cpu", self.dice.amount(4)), ("memory", 3)], &[("pool", pool)]);
        let admitted =
            Vec::from_iter(self.workloads.keys().copied().filter(|id| self.engines[0].allocation(*id).is_some()));
        match self.dice.below(8) {
            0 => self.engines.iter_mut().for_each(|engine| engine.node_cache_mut().remove_node(name)),
            1..=3 => self
                .engines
                .iter_mut()
                .for_each(|engine| engine.node_cache_mut().put_node(node.clone(), NodeHealth::Schedulable)),
            4..=6 if !admitted.is_empty() => {
                let id = self.dice.pick(&admitted);
                let footprint = gang_of(1, Vec::new()).profile.unwrap().footprint.clone();
                let pod = BoundPod { owner: Some((id, 0)), footprint, state: PodState::Bound };
                self.engines
                    .iter_mut()
                    .for_each(|engine| engine.node_cache_mut().put_pod(PodId(id.0), &node.name, pod.clone()));
            }
            _ => self.now += 660_000,
        }
    }

    fn happen(&mut self) {
        self.now += 1000;
        if self.has_nodes && self.dice.one_in(4) {
            return self.happen_on_nodes();
        }
        if self.plans.is_some() && self.dice.one_in(6) {
            return self.change_plans();
        }
        let ids: Vec<_> = self.workloads.keys().copied().collect();
        let stopping: Vec<_> = self.stopping.iter().copied().collect();
        match self.dice.below(20) {
            0..=4 if !stopping.is_empty() => {
                let id = self.dice.pick(&stopping);
                self.stop(id);
            }
            5..=9 if ids.len() > 6 * (self.queues.len() / 4).pow(2) => {
                let id = self.dice.pick(&ids);
                self.end(id);
            }
            10 if !ids.is_empty() => {
                let id = self.dice.pick(&ids);
                let changed = Workload { priority: self.dice.below(4) as i64, ..(*self.workloads[&id]).clone() };
                self.put(id, Arc::new(changed), self.engines[0].allocation(id).cloned());
            }
            11 => {
                let (name, queue) = (self.dice.pick(self.queues), self.dice.queue());
                let queue = if self.has_users { self.dice.with_users(&queue) } else { queue };
                let queue = if self.plans.is_some() { self.dice.with_plans(&queue, self.seed) } else { queue };
                self.plans.iter_mut().for_each(Plans::forget_promises);
                self.cluster.queues.insert(name.into(), if self.has_nodes { warned(&queue) } else { queue });
                self.engines.iter_mut().for_each(|engine| drop(engine.configure(&self.cluster)));
            }
            _ => {
                let mut workload = self.dice.workload(self.queues, self.now);
                if self.has_users {
                    Arc::make_mut(&mut workload).user = Some(self.dice.user(&workload));
                }
                for pods in Arc::make_mut(&mut Arc::make_mut(&mut workload).pod_sets).iter_mut() {
                    pods.profile = gang_of(1, pods.requests.clone()).profile.filter(|_| self.has_nodes);
                }
                let id = WorkloadId(self.now.unsigned_abs());
                self.plan_for(id, Arc::make_mut(&mut workload));
                self.put(id, workload, None);
            }
        }
    }

    fn schedule(&mut self) {
        self.now += 1000;
        self.enforce_time_limits();
        let ([fast, slow], seed) = (&mut self.engines, self.seed);
        let overdrafts = fast.audit();
        // Trees are independent, so their order is free.
        let by_tree = |mut decisions: Vec<Decision>| {
            decisions.retain(|decision| !matches!(decision, Decision::NewReason(_)));
            decisions.sort_by_key(|decision| match decision {
                Decision::Admit { id, .. }
                | Decision::Preempt { preemptor: id, .. }
                | Decision::RunsOn(id)
                | Decision::NewReason(id) => {
                    let queue = &self.workloads[id].queue;
                    self.cluster.queues[queue].cohort.is_none().then(|| queue.clone())
                }
            });
            decisions
        };
        let decisions = by_tree(fast.schedule(self.now));
        let of_reference = by_tree(if self.plans.is_none() || plans::has_one_tree(seed) {
            slow.schedule_slowly(self.now)
        } else {
            slow.schedule(self.now)
        });
        assert_eq!(decisions, of_reference, "seed {seed} at {}", self.now);
        assert_eq!(fast.audit(), overdrafts, "seed {seed}: a decision broke a limit");
        assert!(
            overdrafts
                .iter()
                .all(|found| matches!(found, Violation::OverQuota { .. } | Violation::OverUserLimit { .. })),
            "seed {seed}: {overdrafts:?}"
        );
        for decision in decisions.iter().cloned() {
            if let Decision::Preempt { victim, preemptor, cause } = decision {
                if matches!(cause, PreemptionCause::Unschedulable | PreemptionCause::OtherFlavor) {
                    let mut pod_sets = 0..self.workloads[&victim].pod_sets.len();
                    let lacks_pods = pod_sets.any(|set| !fast.node_cache().may_have_bound_pods(victim, Some(set)));
                    assert!(lacks_pods, "seed {seed}: {victim:?} loses work");
                    self.provisional_evictions += 1;
                } else {
                    let is_unschedulable = matches!(fast.explain(preemptor), Some(Reason::Unschedulable { .. }));
                    assert!(!is_unschedulable && !fast.is_provisional(victim), "seed {seed}: {decision:?}");
                }
                self.stopping.insert(victim);
                self.preemptions += 1;
            }
        }
        self.check_plans(&decisions);
    }

    fn come_to_rest(&mut self) {
        for _ in 0..100 {
            let Some(&id) = self.stopping.first() else { return };
            self.stop(id);
            self.schedule();
        }
        panic!("seed {}: preemption does not come to rest", self.seed);
    }
}

/// Shows each run to `at_end`. Returns the number of runs.
fn play_and(setting: Setting, mut at_end: impl FnMut(&Pair)) -> u64 {
    let seeds = std::env::var("BERTH_SEEDS").map_or(400, |seeds| seeds.parse().unwrap());
    let (seeds, steps) = if setting == Setting::Crowded { (seeds / 2, 150) } else { (seeds, 60) };
    for seed in 0..seeds {
        let mut pair = Pair::new(seed, setting);
        for _ in 0..steps {
            (0..=pair.dice.below(2)).for_each(|_| pair.happen());
            pair.schedule();
        }
        pair.come_to_rest();
        at_end(&pair);
    }
    seeds
}

/// The preemptions for each seed, and how many of them evicted a provisional Workload.
fn play(setting: Setting) -> [f64; 2] {
    let mut counts = [0, 0];
    let seeds =
        play_and(setting, |pair| counts = [counts[0] + pair.preemptions, counts[1] + pair.provisional_evictions]);
    counts.map(|count| count as f64 / seeds as f64)
}

#[test]
fn the_engine_decides_as_the_reference_does_keeps_every_limit_and_comes_to_rest() {
    let [preemptions, _] = play(Setting::FourQueues);
    assert!(preemptions > 1.0, "too few preemptions to prove anything: {preemptions}");
}

#[test]
fn the_engine_decides_as_the_reference_does_with_jobs_that_no_node_could_hold_and_none_of_them_costs_any_work() {
    let [_, evictions] = play(Setting::WithNodes);
    assert!(evictions > 1.0, "too few evictions of provisional Workloads to prove anything: {evictions}");
}

#[test]
fn the_engine_decides_as_the_reference_does_among_many_borrowers() {
    let [preemptions, _] = play(Setting::Crowded);
    assert!(preemptions > 10.0, "too few preemptions to prove anything: {preemptions}");
}

#[test]
fn the_engine_decides_as_the_reference_does_with_users_that_are_limited_and_ranked() {
    let [preemptions, _] = play(Setting::WithUsers);
    assert!(preemptions > 1.0, "too few preemptions to prove anything: {preemptions}");
}

/// Calls `check` with the engine after each round of a few random runs.
fn after_each_round(check: impl Fn(&Pair)) {
    for seed in 0..40 {
        let mut pair = Pair::new(seed, if seed % 4 == 0 { Setting::WithNodes } else { Setting::FourQueues });
        for _ in 0..30 {
            (0..=pair.dice.below(2)).for_each(|_| pair.happen());
            pair.schedule();
            check(&pair);
        }
    }
}

#[test]
fn in_every_cohort_what_is_lent_equals_what_is_borrowed() {
    after_each_round(|Pair { seed, cluster, engines: [engine, _], .. }| {
        for cohort in ["root", "left", "right"] {
            let is_parent = |parent: &Option<Name>| parent.as_deref() == Some(cohort);
            let queues = cluster.queues.iter().filter(|(_, queue)| is_parent(&queue.cohort));
            let cohorts = cluster.cohorts.iter().filter(|(_, child)| is_parent(&child.parent));
            let members = queues.map(|(name, _)| (name, true)).chain(cohorts.map(|(name, _)| (name, false)));
            let mut differences = BTreeMap::<_, Amount>::new();
            for member in members.flat_map(|(name, is_queue)| engine.balances(name, is_queue)) {
                assert!((0..=(member.owns - member.uses).max(0)).contains(&member.lends), "seed {seed}: {member:?}");
                *differences.entry((member.flavor, member.resource)).or_default() += member.lends - member.borrows;
            }
            for own in engine.balances(cohort, false) {
                assert!((0..=own.own_quota).contains(&own.own_quota_lent), "seed {seed}: {own:?}");
                *differences.entry((own.flavor, own.resource)).or_default() +=
                    own.own_quota_lent + own.borrows - own.lends;
            }
            assert!(differences.values().all(|difference| *difference == 0), "seed {seed}, {cohort}: {differences:?}");
        }
    });
}

#[test]
fn a_start_is_the_same_whether_one_workload_is_asked_about_or_all() {
    after_each_round(|Pair { seed, workloads, engines: [engine, _], now, .. }| {
        if now % 7000 != 0 {
            return;
        }
        let mut history = RuntimeHistory::default();
        workloads.values().take(2).for_each(|workload| history.note(workload, [0, 3000]));
        let all = engine.project_all(&history, || || true);
        let shown = |estimate: Estimate| {
            let by = estimate.by_limits.ok().map(|start| start.at);
            (estimate.by_limits, estimate.by_history.map(|start| start.at).filter(|about| Some(*about) != by))
        };
        for &id in workloads.keys() {
            let alone = engine.estimate(&[id], &history, || || true)[0];
            assert_eq!(shown(alone), shown(engine.estimate_from(&all, id)), "seed {seed} at {now}: {id:?}");
        }
    });
}
