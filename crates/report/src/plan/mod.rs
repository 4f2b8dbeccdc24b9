//! Plays a change on copies of the catalog and the engine, and says whom it would touch.

mod namespace_quotas;
mod objects;
mod overruns;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use berth_engine::{
    Admission, Allocation, Decision, EmptyCluster, Engine, Estimate, Name, PreemptionCause, RuntimeHistory, Workload,
    WorkloadId,
};
use jiff::Timestamp;

pub use self::namespace_quotas::NamespaceQuotas;
use berth_api::json::{name_of, namespace_of};
use berth_api::resources::{ReclaimablePod, StopPolicy};
use berth_engine::BudgetStatus;
use berth_model::amounts::{flavors_in_words, several};
use berth_model::catalog::{Catalog, engine_policy};
use berth_model::digest::SpecDigest;
use berth_model::pending::PendingReason;
use berth_model::unavailable_nodes::{self, UnavailablePool, UnavailablePools};

use self::overruns::Loads;
use crate::answers::{Effect, Plan, PlanOutcome, PlanQuery, StartEstimate};
use crate::diagnosis::diagnose;
use crate::messages::{READING_NODES, preemption_explanation};

/// A Workload that holds quota or asks for it.
pub struct PlannedWorkload {
    pub namespace: Name,
    /// As `kind/name`.
    pub job: String,
    pub spec: SpecDigest,
    pub done: Vec<ReclaimablePod>,
    /// Its place in line and its time limit. It has no pods if something keeps it out of line.
    pub workload: Arc<Workload>,
    /// What keeps it out of line whatever the queues are.
    pub blocking_reason: Option<PendingReason>,
    /// For the growth of an elastic job, which cannot be told from its spec.
    pub is_elastic_growth: bool,
    /// Whether its pods exist before it is admitted, so that the ResourceQuotas count them already.
    pub has_pods: bool,
    /// The pod sets that start only when others have completed.
    pub late_pod_sets: Vec<Name>,
}

/// Copies of all that decisions depend on.
#[derive(Default)]
pub struct Planner {
    pub at: Timestamp,
    pub catalog: Catalog,
    pub engine: Engine,
    pub runtime_history: RuntimeHistory,
    pub unavailable_pools: Arc<UnavailablePools>,
    pub namespace_quotas: NamespaceQuotas,
    pub workloads: BTreeMap<WorkloadId, PlannedWorkload>,
    /// The namespace and the `kind/name` of all that exists.
    pub taken: HashSet<(Name, String)>,
    /// By the namespace and the name of a LocalQueue.
    pub budgets: BTreeMap<(Name, Name), BudgetStatus>,
}

/// What the change has led to.
#[derive(Default)]
struct Upshot {
    /// Why those are out of line who are.
    waits: BTreeMap<WorkloadId, PendingReason>,
    drained: BTreeMap<WorkloadId, String>,
    preempted: BTreeMap<WorkloadId, (WorkloadId, PreemptionCause)>,
}

/// New jobs have ids from here on.
const FIRST_NEW: WorkloadId = WorkloadId(u64::MAX / 2);

/// How often a change is played again without the jobs that a ResourceQuota holds back.
const MAX_REPLAYS: usize = 16;

impl PlannedWorkload {
    fn in_line(&self, catalog: &Catalog) -> Result<Arc<Workload>, PendingReason> {
        let Workload { queue, account, pod_sets, .. } = catalog.contender(&self.namespace, &self.spec, &self.done)?;
        let pod_sets = if self.is_elastic_growth { self.workload.pod_sets.clone() } else { pod_sets };
        let priority = if self.is_elastic_growth { self.workload.priority } else { self.spec.priority.into() };
        self.blocking_reason.clone().map_or(Ok(()), Err)?;
        Ok(Arc::new(Workload { queue, account, pod_sets, priority, ..(*self.workload).clone() }))
    }

    /// The kind and the name of a queue of its that is being drained.
    fn drain(&self, catalog: &Catalog) -> Option<String> {
        let local = catalog.local_queue(&self.namespace, &self.spec.queue).map(|own| own.spec.stop_policy);
        let shared = catalog.cluster_queues.get(&*self.workload.queue).map(|own| own.spec.stop_policy);
        let queues = [("LocalQueue", &*self.spec.queue, local), ("ClusterQueue", &self.workload.queue, shared)];
        let drained = queues.into_iter().find(|(.., policy)| *policy == Some(StopPolicy::HoldAndDrain));
        drained.map(|(kind, name, _)| format!("{kind} {name} is drained"))
    }
}

impl Planner {
    /// With a `scope`, the objects must lie in that namespace. `known` is the only namespace whose jobs are named.
    pub fn plan<MayGoOn: FnMut() -> bool>(
        mut self,
        PlanQuery { items, resource_quotas }: PlanQuery,
        [scope, known]: [Option<&str>; 2],
        allowance: impl Fn() -> MayGoOn,
    ) -> Result<Plan, String> {
        // In this copy, pods take their grace periods to stop. It gives the start times.
        let mut timed = self.engine.clone();
        // What is about to happen anyway is not the change's doing.
        self.engine.complete_transitions();
        self.engine.run_until_idle();
        let (old, mut plan) = (self.catalog.clone(), Plan { at: self.at, ..Plan::default() });
        let old_loads = Loads::of(old.cluster(), &self.engine);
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
        let changes_setup = self.take_in(items, scope, &mut plan)? || !edited.is_empty();
        self.engine.configure(self.catalog.cluster());
        plan.warnings.extend(Loads::of(self.catalog.cluster(), &self.engine).warnings(&old_loads));
        let upshot = self.play(changes_setup, &mut timed, &held_before);

        let idle = |catalog: &Catalog| {
            EmptyCluster::new(engine_policy(&catalog.settings), catalog.cluster(), self.engine.node_cache().nodes())
        };
        let (mut idle, mut old_idle) = (idle(&self.catalog), idle(&old));
        let new = Vec::from_iter(self.workloads.range(FIRST_NEW..).map(|(id, _)| *id));
        timed.schedule(self.at.as_second() * 1000);
        let estimates = timed.estimate(&new, &self.runtime_history, allowance);
        let estimates = BTreeMap::from_iter(new.into_iter().zip(estimates));
        for (&id, planned) in &self.workloads {
            let (is_new, namespace) = (id >= FIRST_NEW, &planned.namespace);
            let lasting = (is_new || changes_setup)
                .then(|| self.catalog.lasting_wait(namespace, &planned.spec, &mut idle))
                .flatten()
                .filter(|_| is_new || old.lasting_wait(namespace, &planned.spec, &mut old_idle).is_none());
            for (fate, detail) in self.fates((id, held_before.contains_key(&id)), &upshot, lasting, known) {
                if known.is_some_and(|known| known != &**namespace) {
                    *plan.elsewhere.entry(fate).or_default() += 1;
                    continue;
                }
                let start = self.start((id, fate), estimates.get(&id), &upshot, known);
                let (namespace, job) = (namespace.clone(), planned.job.clone());
                plan.effects.push(Effect { namespace, job, is_new, fate, detail, start });
            }
        }
        plan.effects.sort_by_key(|effect| (!effect.is_new, effect.fate));
        Ok(plan)
    }

    /// Makes the change in its own engine and in `timed`, and lets its own decide.
    fn play(
        &mut self,
        changes_setup: bool,
        timed: &mut Engine,
        held_before: &BTreeMap<WorkloadId, Arc<Admission>>,
    ) -> Upshot {
        let mut upshot = Upshot::default();
        timed.configure(self.catalog.cluster());
        for (&id, planned) in self.workloads.range(if changes_setup { WorkloadId(0) } else { FIRST_NEW }..) {
            let drain = planned.drain(&self.catalog).filter(|_| self.engine.allocation(id).is_some());
            let in_line = planned.in_line(&self.catalog);
            let in_line = in_line.and_then(|workload| self.within_namespace(planned, workload));
            for engine in [&mut self.engine, &mut *timed] {
                match (engine.allocation(id).filter(|_| drain.is_none()).cloned(), &in_line) {
                    (Some(allocation), _) => {
                        let reranked =
                            Workload { priority: planned.spec.priority.into(), ..(*planned.workload).clone() };
                        engine.put(id, Arc::new(reranked), Some(allocation));
                    }
                    (None, Ok(workload)) => engine.put(id, workload.clone(), None),
                    (None, Err(wait)) => {
                        engine.end(id);
                        upshot.waits.insert(id, wait.clone());
                    }
                }
            }
            upshot.drained.extend(drain.map(|why| (id, why)));
        }
        for _ in (0..MAX_REPLAYS).filter(|_| !self.namespace_quotas.0.is_empty()) {
            let mut trial = self.engine.clone();
            trial.run_until_idle();
            let refused = self.refused_now(&trial, held_before);
            if refused.is_empty() {
                break;
            }
            for (id, violation) in refused {
                self.engine.end(id);
                timed.end(id);
                upshot.waits.insert(id, PendingReason::ResourceQuota(violation.into()));
            }
        }
        for decision in self.engine.run_until_idle() {
            if let Decision::Preempt { victim, preemptor, cause } = decision {
                upshot.preempted.insert(victim, (preemptor, cause));
            }
        }
        let refused = self.refused_now(&self.engine, held_before);
        upshot
            .waits
            .extend(refused.into_iter().map(|(id, violation)| (id, PendingReason::ResourceQuota(violation.into()))));
        upshot
    }

    /// As `namespace/kind/name`. None if it is not in the one namespace that is `known`.
    fn visible_name(&self, id: WorkloadId, known: Option<&str>) -> Option<String> {
        let planned =
            self.workloads.get(&id).filter(|planned| known.is_none_or(|known| known == &*planned.namespace))?;
        Some(format!("{}/{}", planned.namespace, planned.job))
    }

    /// Why a job that has no quota waits.
    fn wait(&self, id: WorkloadId, upshot: &Upshot) -> Option<PendingReason> {
        let queue = || self.engine.workload(id).map(|workload| workload.queue.clone());
        upshot.waits.get(&id).cloned().or_else(|| Some(self.unavailable_pools.wait(queue()?, self.engine.explain(id)?)))
    }

    /// Among the flavors that a job is admitted on, those without an open node.
    fn fully_unavailable_pools(&self, id: WorkloadId) -> Vec<UnavailablePool> {
        let pools =
            self.engine.allocation(id).map(|allocation| self.unavailable_pools.of_admission(&allocation.admission));
        pools.into_iter().flatten().filter(UnavailablePool::is_fully_unavailable).collect()
    }

    fn start(
        &self,
        (id, fate): (WorkloadId, PlanOutcome),
        estimate: Option<&Estimate>,
        upshot: &Upshot,
        known: Option<&str>,
    ) -> Option<StartEstimate> {
        let estimated =
            || Some(StartEstimate::of(*estimate?, self.wait(id, upshot).as_ref(), |id| self.visible_name(id, known)));
        match fate {
            PlanOutcome::Starts => estimated().filter(|start| start.by.is_some_and(|by| by > self.at)),
            PlanOutcome::Waits if !self.fully_unavailable_pools(id).is_empty() => None,
            PlanOutcome::Waits => match upshot.waits.get(&id) {
                None => estimated().or_else(|| Some(StartEstimate::not_in_queue(None))),
                why => Some(StartEstimate::not_in_queue(why)),
            },
            _ => None,
        }
    }

    fn fates(
        &self,
        (id, held): (WorkloadId, bool),
        upshot: &Upshot,
        lasting: Option<PendingReason>,
        known: Option<&str>,
    ) -> Vec<(PlanOutcome, String)> {
        let (allocation, planned) = (self.engine.allocation(id), &self.workloads[&id]);
        let preemption = upshot.preempted.get(&id).map(|(preemptor, cause)| {
            let who = self.visible_name(*preemptor, known).unwrap_or_else(|| "another team's job".to_owned());
            let sequel = if allocation.is_some() { "; it starts again at once" } else { "" };
            format!("preempted by {who}, {}{sequel}", preemption_explanation(*cause))
        });
        let eviction = upshot.drained.get(&id).cloned().or(preemption).filter(|_| held);
        let mut fates = Vec::from_iter(eviction.map(|why| (PlanOutcome::Evicted, why)));
        fates.extend(match (lasting, allocation) {
            (Some(wait), _) if id >= FIRST_NEW => {
                Some((PlanOutcome::Impossible, diagnose(&self.catalog, &planned.namespace, &wait).to_string()))
            }
            (Some(wait), Some(_)) => {
                Some((PlanOutcome::Impossible, format!("It runs on, but could not start again. {wait}")))
            }
            (Some(wait), None) => Some((PlanOutcome::Impossible, wait.to_string())),
            (None, _) if !held && let Some(wait @ PendingReason::ResourceQuota(violation)) = upshot.waits.get(&id) => {
                let fate = if violation.is_permanent() { PlanOutcome::Impossible } else { PlanOutcome::Waits };
                (id >= FIRST_NEW).then(|| (fate, diagnose(&self.catalog, &planned.namespace, wait).to_string()))
            }
            (None, Some(_)) if !held && !self.fully_unavailable_pools(id).is_empty() => (id >= FIRST_NEW).then(|| {
                (
                    PlanOutcome::Waits,
                    format!("It is admitted, but {}", unavailable_nodes::in_words(&self.fully_unavailable_pools(id))),
                )
            }),
            (None, Some(Allocation { admission, .. })) if !held && self.engine.awaits_node(id) => {
                let place = (&*planned.namespace, &*planned.spec.queue);
                let mismatches = self.adviser().on_sizes(place, &planned.spec.pod_sets, Some(admission)).join(". ");
                (id >= FIRST_NEW).then(|| {
                    (PlanOutcome::Waits, format!("It is admitted, and its pods wait for a node. {mismatches}"))
                })
            }
            (None, Some(Allocation { admission, .. })) if !held => {
                let queue = self.engine.workload(id).map(|own| own.queue.clone()).unwrap_or_default();
                let checks = self.catalog.required_checks(&queue, Some(&planned.spec.admission(&queue, admission)));
                let checks =
                    String::from_iter(checks.iter().flatten().map(|name| format!(", once check {name} passes")));
                let asked =
                    planned.spec.pod_sets.iter().map(|pods| u64::from(pods.unfinished(&planned.done))).sum::<u64>();
                let is_partial = admission.pods() < asked && !planned.is_elastic_growth;
                let part = if is_partial { format!(", of the {asked} that it asks for") } else { String::new() };
                let (pods, flavors) = (several(admission.pods(), "pod"), flavors_in_words(admission));
                Some((PlanOutcome::Starts, format!("{pods} on {flavors}{part}{checks}")))
            }
            (None, None) if id >= FIRST_NEW => Some((
                PlanOutcome::Waits,
                self.wait(id, upshot).map_or(READING_NODES.to_owned(), |wait| wait.to_string()),
            )),
            _ => None,
        });
        fates
    }
}
