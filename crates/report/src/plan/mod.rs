//! `berth plan`: applies a change to copies of the catalog and the engine, and reports the jobs that it affects.

mod effects;
mod namespace_quotas;
mod objects;
mod overruns;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use berth_engine::{
    Admission, Decision, EmptyCluster, Engine, JobProgress, JobState, Name, PlannedEviction, PreemptionCause,
    RuntimeHistory, Workload, WorkloadId,
};
use berth_model::dependencies::job_key;
use jiff::Timestamp;

use berth_api::json::{name_of, namespace_of};
use berth_api::resources::{ReclaimablePod, StopPolicy};
use berth_engine::BudgetStatus;
use berth_model::catalog::{Catalog, engine_policy};
use berth_model::digest::SpecDigest;
use berth_model::intake::Intake;
use berth_model::pending::PendingReason;
use berth_model::unavailable_nodes::UnavailablePools;

use self::effects::Effects;
pub use self::namespace_quotas::NamespaceQuotas;
use self::overruns::Loads;
use crate::answers::{Effect, Plan, PlanQuery};

/// A Workload that holds quota or asks for it.
pub struct PlannedWorkload {
    pub namespace: Name,
    /// As `kind/name`.
    pub job: String,
    pub spec: SpecDigest,
    pub done: Vec<ReclaimablePod>,
    /// The engine's view of the Workload. It has no pod sets if the Workload is kept out of the pending queue.
    pub workload: Arc<Workload>,
    /// A reason that keeps the Workload out of the pending queue, however the queues are changed.
    pub blocking_reason: Option<PendingReason>,
    /// Whether this is the growth of an elastic job. Its pod sets then come from `workload`, since the spec does not
    /// show which pods are added.
    pub is_elastic_growth: bool,
    /// Whether the pods exist before admission, so that the ResourceQuotas count them already.
    pub has_pods: bool,
    /// The pod sets that start only when others have completed.
    pub late_pod_sets: Vec<Name>,
}

/// A copy of all state that scheduling depends on.
#[derive(Default)]
pub struct Planner {
    pub at: Timestamp,
    pub catalog: Catalog,
    pub engine: Engine,
    pub runtime_history: RuntimeHistory,
    pub unavailable_pools: Arc<UnavailablePools>,
    pub namespace_quotas: NamespaceQuotas,
    pub workloads: BTreeMap<WorkloadId, PlannedWorkload>,
    /// Every existing job and Workload, by its [`job_key`].
    pub existing: HashMap<Name, JobProgress>,
    /// The state of each LocalQueue's budgets, by namespace and name.
    pub budgets: BTreeMap<(Name, Name), BudgetStatus>,
    /// The user of the new jobs that name none.
    pub sender: Option<Name>,
}

/// The decisions that follow from the change.
#[derive(Default)]
struct Decisions {
    /// The Workloads that are kept out of the pending queues, with their reasons.
    blocked: BTreeMap<WorkloadId, PendingReason>,
    drained: BTreeMap<WorkloadId, String>,
    preempted: BTreeMap<WorkloadId, (WorkloadId, PreemptionCause)>,
    /// The evictions that the change adds for Reservations, now or later.
    reserved: BTreeMap<WorkloadId, PlannedEviction>,
}

/// The plan's new Workloads get IDs from this one up.
const FIRST_NEW: WorkloadId = WorkloadId(u64::MAX / 2);

/// The most times that scheduling is repeated without the jobs that a ResourceQuota rejects.
const MAX_ROUNDS: usize = 16;

impl PlannedWorkload {
    fn in_line(&self, catalog: &Catalog) -> Result<Arc<Workload>, PendingReason> {
        let intake = Intake { reclaimable: &self.done, ..Intake::new(catalog, &self.namespace, &self.spec) };
        let Workload { queue, account, pod_sets, user, local_queue, .. } = intake.pending()?;
        let pod_sets = if self.is_elastic_growth { self.workload.pod_sets.clone() } else { pod_sets };
        let priority = if self.is_elastic_growth { self.workload.priority } else { self.spec.priority.into() };
        self.blocking_reason.clone().map_or(Ok(()), Err)?;
        Ok(Arc::new(Workload { queue, account, pod_sets, priority, user, local_queue, ..(*self.workload).clone() }))
    }

    /// If the Workload's LocalQueue or ClusterQueue is being drained, a message that names the queue.
    fn drain(&self, catalog: &Catalog) -> Option<String> {
        let local = catalog.local_queue(&self.namespace, &self.spec.queue).map(|queue| queue.spec.stop_policy);
        let shared = catalog.cluster_queues.get(&*self.workload.queue).map(|queue| queue.spec.stop_policy);
        let queues = [("LocalQueue", &*self.spec.queue, local), ("ClusterQueue", &self.workload.queue, shared)];
        let drained = queues.into_iter().find(|(.., policy)| *policy == Some(StopPolicy::HoldAndDrain));
        drained.map(|(kind, name, _)| format!("{kind} {name} is drained"))
    }
}

impl Planner {
    /// Plans the objects. With `scope`, they must all be in that namespace. With `known`, only jobs in that namespace
    /// are named, and others are counted.
    pub fn plan<MayGoOn: FnMut() -> bool>(
        mut self,
        PlanQuery { items, resource_quotas }: PlanQuery,
        [scope, known]: [Option<&str>; 2],
        allowance: impl Fn() -> MayGoOn,
    ) -> Result<Plan, String> {
        // In this copy of the engine, pods use their full grace period to stop. It gives the start times.
        let mut timed = self.engine.clone();
        // Decisions that are due anyway are made first, so that they are not attributed to the change.
        self.engine.complete_transitions();
        self.engine.run_until_idle();
        let (old, mut plan) = (self.catalog.clone(), Plan { at: self.at, ..Plan::default() });
        let old_loads = Loads::of(old.cluster(), &self.engine);
        let evicted_anyway = BTreeSet::from_iter(self.engine.planned_evictions().iter().map(|eviction| eviction.id));
        let held = |id: &WorkloadId| Some((*id, self.engine.allocation(*id)?.admission.clone()));
        let held_before = BTreeMap::from_iter(self.workloads.keys().filter_map(held));
        let (edited, items): (Vec<_>, _) =
            items.into_iter().partition(|item| item["apiVersion"] == "v1" && item["kind"] == "ResourceQuota");
        self.namespace_quotas.supplement(&resource_quotas);
        for quota in &edited {
            if scope.is_some_and(|scope| scope != namespace_of(quota)) {
                let name = name_of(quota);
                return Err(format!(
                    "ResourceQuota {name}: it is not in your namespace; plans for it need kueue-batch-admin-role"
                ));
            }
            plan.warnings.extend(self.namespace_quotas.edit(quota));
        }
        let changes_setup = self.add_objects(items, scope, &mut plan)? || !edited.is_empty();
        self.engine.configure(self.catalog.cluster());
        plan.warnings.extend(Loads::of(self.catalog.cluster(), &self.engine).warnings(&old_loads));
        self.add_dependencies(&mut timed);
        let mut decisions = self.schedule_change(changes_setup, &mut timed, &held_before);
        decisions.reserved.retain(|id, _| !evicted_anyway.contains(id));

        let empty = |catalog: &Catalog| {
            EmptyCluster::new(engine_policy(&catalog.settings), catalog.cluster(), self.engine.node_cache().nodes())
        };
        let (mut empty, mut old_empty) = (empty(&self.catalog), empty(&old));
        let new = Vec::from_iter(self.workloads.range(FIRST_NEW..).map(|(id, _)| *id));
        timed.schedule(self.at.as_second() * 1000);
        let estimates = timed.estimate(&new, &self.runtime_history, allowance);
        let estimates = BTreeMap::from_iter(new.into_iter().zip(estimates));
        let effects = Effects { planner: &self, decisions: &decisions, known };
        for (&id, planned) in &self.workloads {
            let (is_new, namespace) = (id >= FIRST_NEW, &planned.namespace);
            let permanent = (is_new || changes_setup)
                .then(|| Intake::new(&self.catalog, namespace, &planned.spec).permanent_reason(&mut empty))
                .flatten()
                .filter(|_| {
                    is_new || Intake::new(&old, namespace, &planned.spec).permanent_reason(&mut old_empty).is_none()
                });
            let held_quota = held_before.contains_key(&id);
            let eviction = if held_quota { effects.eviction(id) } else { None };
            let prospect = match permanent {
                Some(reason) => Some(effects.impossible(id, &reason)),
                None if held_quota => None,
                None => effects.admission(id),
            };
            for (outcome, detail) in eviction.into_iter().chain(prospect) {
                if known.is_some_and(|known| known != &**namespace) {
                    *plan.elsewhere.entry(outcome).or_default() += 1;
                    continue;
                }
                let start = effects.start(id, outcome, estimates.get(&id));
                let (namespace, job) = (namespace.clone(), planned.job.clone());
                plan.effects.push(Effect { namespace, job, is_new, outcome, detail, start });
            }
        }
        plan.effects.sort_by_key(|effect| (!effect.is_new, effect.outcome));
        Ok(plan)
    }

    /// Has the new jobs wait for their dependencies, and tells those that wait for the new jobs.
    fn add_dependencies(&mut self, timed: &mut Engine) {
        let key = |planned: &PlannedWorkload| job_key(&planned.namespace, &planned.job);
        let new = self.workloads.range(FIRST_NEW..);
        self.existing.extend(new.clone().map(|(id, planned)| (key(planned), (JobState::Waiting, Some(*id)))));
        let progress_of = |job: &Name| self.existing.get(job).copied().unwrap_or_default();
        for engine in [&mut self.engine, timed] {
            for (&id, planned) in new.clone() {
                engine.set_job_progress(&key(planned), progress_of(&key(planned)));
                if let Some(after) = &planned.spec.after {
                    engine.set_dependencies(
                        (id, key(planned)),
                        after.dependencies(&planned.namespace),
                        |_| false,
                        progress_of,
                    );
                }
            }
        }
    }

    /// Applies the change to both `self.engine` and `timed`, and schedules `self.engine` until it is idle.
    fn schedule_change(
        &mut self,
        changes_setup: bool,
        timed: &mut Engine,
        held_before: &BTreeMap<WorkloadId, Arc<Admission>>,
    ) -> Decisions {
        let mut decisions = Decisions::default();
        timed.configure(self.catalog.cluster());
        for (&id, planned) in self.workloads.range(if changes_setup { WorkloadId(0) } else { FIRST_NEW }..) {
            let drain = planned.drain(&self.catalog).filter(|_| self.engine.allocation(id).is_some());
            let in_line = planned.in_line(&self.catalog);
            let in_line = in_line.and_then(|workload| self.within_namespace(planned, workload));
            for engine in [&mut self.engine, &mut *timed] {
                match (engine.allocation(id).filter(|_| drain.is_none()).cloned(), &in_line) {
                    (Some(allocation), _) => {
                        let PlannedWorkload { namespace, spec, workload, .. } = planned;
                        let user = self.catalog.user((namespace, &spec.queue), &workload.queue, spec.user.as_ref());
                        let local_queue = self.catalog.reserving_queue(namespace, &spec.queue);
                        let reranked = Workload {
                            priority: spec.priority.into(),
                            user,
                            local_queue,
                            ..(*planned.workload).clone()
                        };
                        engine.put(id, Arc::new(reranked), Some(allocation));
                    }
                    (None, Ok(workload)) => engine.put(id, workload.clone(), None),
                    (None, Err(wait)) => {
                        engine.end(id);
                        decisions.blocked.insert(id, wait.clone());
                    }
                }
            }
            decisions.drained.extend(drain.map(|why| (id, why)));
        }
        for _ in (0..MAX_ROUNDS).filter(|_| !self.namespace_quotas.0.is_empty()) {
            let mut trial = self.engine.clone();
            trial.run_until_idle();
            let refused = self.refused_now(&trial, held_before);
            if refused.is_empty() {
                break;
            }
            for (id, violation) in refused {
                self.engine.end(id);
                timed.end(id);
                decisions.blocked.insert(id, PendingReason::ResourceQuota(violation.into()));
            }
        }
        self.engine.update_reserved_rooms();
        let mut evictions = self.engine.planned_evictions();
        for decision in self.engine.run_until_idle() {
            if let Decision::Preempt { victim, preemptor, cause } = decision
                && cause.has_preemptor()
            {
                decisions.preempted.insert(victim, (preemptor, cause));
            }
        }
        evictions.extend(self.engine.planned_evictions());
        decisions.reserved = evictions.into_iter().rev().map(|eviction| (eviction.id, eviction)).collect();
        let refused = self.refused_now(&self.engine, held_before);
        decisions
            .blocked
            .extend(refused.into_iter().map(|(id, violation)| (id, PendingReason::ResourceQuota(violation.into()))));
        decisions
    }
}
