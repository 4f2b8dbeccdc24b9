//! Random dependencies, advance reservations and trial runs, and the rules that each must keep.

use super::*;

/// What the test knows apart from the engine.
#[derive(Default)]
pub(super) struct Plans {
    states: BTreeMap<Name, JobState>,
    unmet: BTreeMap<WorkloadId, Vec<Dependency>>,
    tried: BTreeSet<WorkloadId>,
    /// The Workloads that were admitted with a time limit since the queues or the reservations last changed.
    promised: BTreeSet<WorkloadId>,
    in_force: BTreeSet<Name>,
    /// How often each thing that the rules are about has happened.
    counts: BTreeMap<&'static str, usize>,
}

impl Plans {
    pub(super) fn forget_promises(&mut self) {
        self.promised.clear();
    }

    fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }
}

/// Cohort trees compete for what a reservation leaves, and the reference takes them in another order than the engine. So
/// it is compared only where all queues are in one tree.
pub(super) fn has_one_tree(seed: u64) -> bool {
    seed.is_multiple_of(2)
}

fn job(id: WorkloadId) -> Name {
    id.0.to_string().into()
}

impl Dice {
    pub(super) fn with_plans(&mut self, queue: &ClusterQueue, seed: u64) -> Arc<ClusterQueue> {
        let backfill =
            queue.backfill.or(self.one_in(2).then_some(Backfill { shortest_first: false, overdue_after: 15_000 }));
        Arc::new(ClusterQueue {
            backfill,
            strict: queue.strict && backfill.is_none(),
            trial_run: Some(3000),
            cohort: queue.cohort.clone().or(has_one_tree(seed).then(|| "root".into())),
            eviction_notice: self.pick(&[0, 0, 4000]),
            ..queue.clone()
        })
    }
}

impl Pair {
    pub(super) fn change_plans(&mut self) {
        let (dice, reservations) = (&mut self.dice, &mut self.cluster.reservations);
        if dice.one_in(3) {
            self.now += 10_000;
            return;
        }
        reservations.retain(|_| !dice.one_in(4));
        let (start, owner) =
            (self.now + dice.pick(&[0, 8000, 30_000, 90_000]), dice.one_in(2).then(|| dice.pick(self.queues)));
        reservations.push(Arc::new(AdvanceReservation {
            name: self.now.to_string().into(),
            flavor: cpu_group(&[0, 0]).flavors[dice.below(2)].flavor.clone(),
            span: [start, start + dice.pick(&[5000, 20_000])],
            resources: (!dice.one_in(4)).then(|| [("cpu".into(), 1 + dice.amount(12))].into()),
            local_queues: owner.iter().map(|queue| format!("{queue}/x").into()).collect(),
            cluster_queues: owner.into_iter().map(Name::from).collect(),
            node_selector: None,
        }));
        self.plans.iter_mut().for_each(Plans::forget_promises);
        self.engines.iter_mut().for_each(|engine| drop(engine.configure(&self.cluster)));
    }

    pub(super) fn plan_for(&mut self, id: WorkloadId, workload: &mut Workload) {
        let (Some(plans), dice) = (&mut self.plans, &mut self.dice) else { return };
        workload.local_queue = format!("{}/{}", workload.queue, workload.account).into();
        (workload.grace_period, workload.may_have_trial) = (dice.pick(&[0, 2000]), !dice.one_in(4));

        let others = Vec::from_iter(self.workloads.keys().copied().chain([WorkloadId(id.0 + 1000)]));
        let kinds = [Awaited::Succeeded, Awaited::Failed, Awaited::Ended, Awaited::Started];
        let count = dice.pick(&[0, 0, 0, 0, 1, 2]);
        let all = Arc::<[_]>::from_iter(
            (0..count).map(|_| Dependency { job: job(dice.pick(&others)), awaited: dice.pick(&kinds) }),
        );
        let state_of = |job: &Name| plans.states.get(job).copied().unwrap_or_default();
        for engine in self.engines.iter_mut().filter(|_| count > 0) {
            engine.set_dependencies((id, job(id)), all.clone(), |_| false, |job| (state_of(job), None));
        }
        let unmet =
            all.iter().filter(|dependency| !dependency.awaited.is_met_by(state_of(&dependency.job))).cloned().collect();
        plans.unmet.insert(id, unmet);
    }

    fn set_state(&mut self, id: WorkloadId, state: JobState) {
        let Some(plans) = &mut self.plans else { return };
        plans.states.insert(job(id), state);
        for unmet in plans.unmet.values_mut() {
            unmet.retain(|dependency| dependency.job != job(id) || !dependency.awaited.is_met_by(state));
        }
        self.engines.iter_mut().for_each(|engine| _ = engine.set_job_progress(&job(id), (state, None)));
    }

    pub(super) fn note_end(&mut self, id: WorkloadId) {
        if self.plans.is_some() {
            let state = self.dice.pick(&[JobState::Succeeded, JobState::Failed, JobState::Cancelled]);
            self.set_state(id, state);
            self.engines.iter_mut().for_each(|engine| engine.forget_dependencies(id));
        }
    }

    pub(super) fn enforce_time_limits(&mut self) {
        let is_over = |(id, workload): &(&WorkloadId, &Arc<Workload>)| {
            let limit = self.cluster.queues[&workload.queue].time_left(workload);
            self.engines[0].allocation(**id).zip(limit).is_some_and(|(held, limit)| held.since + limit <= self.now)
        };
        let over =
            Vec::from_iter(self.workloads.iter().filter(|_| self.plans.is_some()).filter(is_over).map(|(id, _)| *id));
        over.into_iter().for_each(|id| self.end(id));
    }

    pub(super) fn check_plans(&mut self, decisions: &[Decision]) {
        let (Some(plans), engine, seed) = (&mut self.plans, &self.engines[0], self.seed) else { return };
        assert_eq!(engine.audit_plans(), [], "seed {seed} at {}", self.now);
        // A reservation that conflicts with another comes into force when that one ends.
        let in_force = engine.reserved_rooms().iter().filter(|room| room.is_in_force());
        let in_force = BTreeSet::from_iter(in_force.map(|room| room.reservation.name.clone()));
        if !in_force.is_subset(&plans.in_force) {
            plans.forget_promises();
        }
        plans.in_force = in_force;

        let mut started = Vec::new();
        for (index, decision) in decisions.iter().enumerate() {
            match *decision {
                Decision::Admit { id, .. } => {
                    let workload = &self.workloads[&id];
                    assert_eq!(plans.unmet[&id], [], "seed {seed}: {id:?} starts before its dependencies are met");
                    if engine.dependencies_of(id).is_some() {
                        plans.count("starts after a dependency");
                    }
                    if engine.allocation(id).is_some_and(|allocation| allocation.is_trial) {
                        assert!(
                            workload.may_have_trial && plans.tried.insert(id),
                            "seed {seed}: {id:?} may have no trial"
                        );
                        // A later admission may take the room that the holder would have had beside the trial.
                        let is_for_good = |id| engine.trial_end(id).is_none();
                        if !decisions[index..]
                            .iter()
                            .any(|it| matches!(it, Decision::Admit { id, .. } if is_for_good(*id)))
                        {
                            assert_delays_nobody(engine, id, (self.queues, self.now), seed);
                        }
                        plans.count("trial");
                    } else {
                        plans.promised.extend(self.cluster.queues[&workload.queue].time_left(workload).map(|_| id));
                        started.push(id);
                    }
                }
                Decision::RunsOn(id) => {
                    plans.count("runs on");
                    started.push(id);
                }
                Decision::Preempt { victim, cause: PreemptionCause::Reservation, .. } => {
                    assert!(!plans.promised.contains(&victim), "seed {seed}: {victim:?} was admitted into a window");
                    plans.count("eviction for a reservation");
                }
                Decision::Preempt { cause: PreemptionCause::TrialOver, .. } => plans.count("trial over"),
                Decision::Preempt { .. } => plans.count("preemption"),
                Decision::NewReason(_) => {}
            }
        }
        started.into_iter().for_each(|id| self.set_state(id, JobState::Started));
    }
}

/// Compares each backfill reservation with what it would be without the Workload on trial.
fn assert_delays_nobody(engine: &Engine, trial: WorkloadId, (queues, now): (&[&str], Time), seed: u64) {
    let mut without = engine.clone();
    without.remove(trial);
    without.schedule(now);
    for (with, without) in queues.iter().filter_map(|queue| engine.reservation(queue).zip(without.reservation(queue))) {
        let is_delayed =
            with.holder == without.holder && with.at.unwrap_or(Time::MAX) > without.at.unwrap_or(Time::MAX);
        assert!(!is_delayed, "seed {seed}: the trial of {trial:?} delays {without:?} to {with:?}");
    }
}

#[test]
fn dependencies_reservations_and_trials_keep_their_rules_beside_preemption_backfill_and_fair_sharing() {
    let mut counts = BTreeMap::<_, usize>::new();
    play_and(Setting::WithPlans, |pair| {
        pair.plans
            .iter()
            .flat_map(|plans| &plans.counts)
            .for_each(|(what, count)| *counts.entry(*what).or_default() += count);
    });
    assert!(counts.len() == 6 && counts.values().all(|count| *count > 10), "too few to prove anything: {counts:?}");
}
