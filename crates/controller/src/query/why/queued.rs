//! `berth why` for a Workload in its pending queue. A copy of the engine is asked on another thread, and [`finish`] adds
//! the names of the jobs that the Workload waits for.

use std::cmp::Reverse;
use std::sync::Arc;

use berth_engine::{
    Cluster, EmptyCluster, Estimate, Name, NodeHealth, Obstacle, Policy, Preemption, QuotaBalance, Reason, Shortage,
    VictimPolicy, Workload,
};
use berth_model::amounts::{in_words, several};
use berth_model::catalog::engine_policy;
use berth_model::dependencies::job_of_key;
use berth_model::pending::PendingCategory;
use berth_model::unavailable_nodes::UnavailablePool;
use berth_report::alternatives::Alternatives;
use berth_report::answers::{Detail, JobPhase, StartEstimate, Why};
use berth_report::diagnosis::{Actor, Diagnosis, diagnose, obstacle_in_words};
use berth_report::messages::{BEING_ADMITTED, READING_NODES};

use crate::ids::WorkloadId;
use crate::lifecycle::StoredWorkload;
use crate::query::forecast::{Effort, Forecaster};
use crate::query::job_state::possible_flavors;
use crate::query::names::visible_name;
use crate::query::{View, WorkloadView, is_in, pending, stops};

/// The most jobs that are named as holding a queue's quota.
const MAX_NAMED: usize = 3;

pub(crate) struct QueuedSnapshot {
    id: WorkloadId,
    workload: Arc<Workload>,
    alternatives: Alternatives,
    forecaster: Forecaster,
    /// Among the flavors that the Workload may get.
    unavailable_pools: Vec<UnavailablePool>,
    /// For trying the Workload on the schedulable nodes alone. None if all the nodes of its flavors are schedulable.
    queues: Option<(Policy, Cluster)>,
}

/// What the copy of the engine has said.
pub(crate) struct Forecast {
    id: WorkloadId,
    queue: Name,
    /// None while the Workload is being admitted, or cannot be evaluated.
    reason: Option<Reason>,
    is_admitted: bool,
    next_to_admit: Option<WorkloadId>,
    victims: Vec<WorkloadId>,
    balances: Vec<QuotaBalance>,
    estimate: Estimate,
    alternatives: Vec<String>,
    unavailable_pools: Vec<UnavailablePool>,
    /// Whether the schedulable nodes could not hold the Workload even if they were empty.
    needs_unavailable_nodes: bool,
    /// Whether a forecast for this job alone ran out of time.
    pub(crate) was_cut_short: bool,
}

impl QueuedSnapshot {
    pub(super) fn of(view: &View, WorkloadView { id, stored, .. }: WorkloadView, workload: &Arc<Workload>) -> Self {
        let (catalog, unavailable_pools) = (&view.store.catalog, unavailable_pools_for(view, workload));
        Self {
            id,
            workload: workload.clone(),
            alternatives: Alternatives::new(catalog, (&stored.meta.namespace, &stored.spec), workload.clone()),
            forecaster: Forecaster::of(view),
            queues: (!unavailable_pools.is_empty())
                .then(|| (engine_policy(&catalog.settings), catalog.cluster().clone())),
            unavailable_pools,
        }
    }

    pub(crate) fn forecast(self, effort: Effort) -> Forecast {
        let Self { id, workload, alternatives, mut forecaster, unavailable_pools, queues } = self;
        forecaster.catch_up();
        let (engine, (estimate, was_cut_short)) = (&forecaster.engine, forecaster.estimate(id, effort));
        let (reason, queue) = (engine.explain(id), workload.queue.clone());
        let is_stuck =
            reason.as_ref().is_some_and(|reason| !matches!(reason, Reason::Preempting | Reason::Dependency(_)));
        let may_start = reason.as_ref().is_some_and(|reason| !reason.is_permanent());
        let needs_unavailable_nodes = queues.filter(|_| may_start).is_some_and(|(policy, cluster)| {
            let nodes = engine.node_cache();
            let schedulable = nodes.nodes().filter(|node| nodes.health(&node.name) == NodeHealth::Schedulable);
            EmptyCluster::new(policy, &cluster, schedulable).permanent_reason(workload).is_some()
        });
        Forecast {
            is_admitted: engine.allocation(id).is_some(),
            next_to_admit: engine.next_to_admit(&queue),
            victims: engine.victims_of(id),
            balances: engine.balances(&queue, true),
            estimate,
            was_cut_short,
            alternatives: if is_stuck { alternatives.that_start_now(engine, id, forecaster.now) } else { Vec::new() },
            id,
            queue,
            reason,
            unavailable_pools,
            needs_unavailable_nodes,
        }
    }
}

/// The flavors that the Workload may get, and that have nodes which take no new pods.
fn unavailable_pools_for(view: &View, workload: &Workload) -> Vec<UnavailablePool> {
    let pools = view.unavailable_pools();
    possible_flavors(view.store, workload).filter_map(|flavor| pools.get(flavor).cloned()).collect()
}

impl Forecast {
    /// What keeps the Workload from each flavor.
    fn flavors(&self, has_many_pod_sets: bool) -> Vec<Detail> {
        let Some(Reason::NoFlavor { pod_set, flavors }) = &self.reason else { return Vec::new() };
        let detail = |entry @ (flavor, obstacle): &(Name, Obstacle)| {
            let subject = if has_many_pod_sets { format!("{flavor}, pod set {pod_set}") } else { flavor.to_string() };
            let words = obstacle_in_words(&self.queue, &self.balances, entry);
            match self.unavailable_pools.iter().find(|pool| pool.flavor == *flavor && obstacle.is_temporary()) {
                Some(pool) if pool.is_fully_unavailable() && obstacle.lacks_room() => {
                    Detail::new(subject, pool.to_string())
                }
                Some(pool) => Detail::new(subject, format!("{words}; {pool}")),
                None => Detail::new(subject, words),
            }
        };
        flavors.iter().map(detail).collect()
    }

    fn add_unavailable_pools(&self, why: &mut Why) {
        if why.flavors.is_empty() {
            let in_the_way = self
                .unavailable_pools
                .iter()
                .filter(|pool| pool.is_fully_unavailable() || self.needs_unavailable_nodes);
            why.details.extend(in_the_way.map(|pool| Detail::new("nodes", pool.to_string())));
        }
        if self.needs_unavailable_nodes {
            why.diagnosis.actor = Actor::Administrator;
            why.diagnosis.administrator_can = self.unavailable_pools.iter().map(UnavailablePool::remedy).collect();
        }
    }
}

pub(crate) fn finish(view: &View, mut why: Why, forecast: Forecast, visible: Option<&str>) -> Why {
    let (id, queue, catalog) = (forecast.id, &forecast.queue, &view.store.catalog);
    let in_queue = pending::in_order(view, |name| *name == **queue).remove(queue).unwrap_or_default();
    why.stage = JobPhase::Waiting;
    why.position = in_queue.iter().position(|workload| workload.id == id).map(|index| index + 1);
    why.line_length = why.position.and(Some(in_queue.len()));
    let Some(reason) = forecast.reason.clone() else {
        let cause = if forecast.is_admitted { BEING_ADMITTED } else { READING_NODES };
        return Why {
            category: Some(PendingCategory::Unjudged),
            diagnosis: Diagnosis::new(Actor::Nobody, cause),
            ..why
        };
    };
    let (stored, is_unschedulable) = (view.store.workloads.get(id), matches!(reason, Reason::Unschedulable { .. }));
    let reason = view.unavailable_pools().wait(queue.clone(), reason);
    let category = reason.category();
    why.start = Some(StartEstimate::of(forecast.estimate, Some(&reason), |id| visible_name(view, id, visible)));
    why.flavors = forecast.flavors(stored.is_some_and(|stored| stored.spec.pod_sets.len() > 1));
    why.category = Some(category);
    why.diagnosis = diagnose(catalog, &why.namespace, &reason);
    add_victims(view, &mut why, &forecast.victims, visible);
    let is_in_line =
        !matches!(category, PendingCategory::Impossible | PendingCategory::Dependency | PendingCategory::Reservation);
    why.details.extend(other_dependencies(view, id));
    if let Some(first) = forecast.next_to_admit.filter(|first| *first != id && is_in_line) {
        let name = visible_name(view, first, visible).unwrap_or_else(|| "a job of another team".to_owned());
        why.details.push(Detail::new("ahead of it", name));
    }
    if matches!(category, PendingCategory::Quota | PendingCategory::Nodes | PendingCategory::Turn) {
        why.details
            .extend(quota_holders(view, &forecast, visible).map(|words| Detail::new("holding the quota", words)));
        why.details.extend(stored.and_then(|stored| too_large_to_preempt(view, &forecast, stored.spec.priority)));
        forecast.add_unavailable_pools(&mut why);
    }
    let unchecked = stored.filter(|_| !is_unschedulable && !catalog.checks_nodes(queue));
    let warnings = unchecked
        .map(|stored| view.adviser().on_sizes((&why.namespace, &stored.spec.queue), &stored.spec.pod_sets, None));
    match warnings.filter(|warnings| !warnings.is_empty()) {
        Some(warnings) => why.details.extend(warnings.into_iter().map(|words| Detail::new("warning", words))),
        None => drop(why.diagnosis.user_can.splice(..0, forecast.alternatives)),
    }
    why
}

/// None unless the Workload waits for several jobs.
fn other_dependencies(view: &View, id: WorkloadId) -> Option<Detail> {
    let (all, unmet) = view.engine().dependencies_of(id).filter(|(_, unmet)| unmet.len() > 1)?;
    let named = Vec::from_iter(unmet.iter().take(MAX_NAMED).map(|index| job_of_key(&all[*index].job))).join(", ");
    let more = if unmet.len() > MAX_NAMED { format!(" and {} more", unmet.len() - MAX_NAMED) } else { String::new() };
    Some(Detail::new(
        "dependencies",
        format!("{} of {} are met; it waits for {named}{more}", all.len() - unmet.len(), all.len()),
    ))
}

/// For a Workload that outranks a job of its queue, but may not preempt it because it would have to borrow.
fn too_large_to_preempt(
    view: &View,
    Forecast { queue, reason, balances, .. }: &Forecast,
    priority: i32,
) -> Option<Detail> {
    let (catalog, Some(Reason::NoFlavor { flavors, .. })) = (&view.store.catalog, reason) else { return None };
    let spec = catalog.cluster().queues.get(queue)?;
    let is_fair = !engine_policy(&catalog.settings).fair_sharing.is_empty();
    let is_nested =
        spec.cohort.as_ref().and_then(|name| catalog.cluster().cohorts.get(name)?.parent.as_ref()).is_some();
    let Preemption { within_queue, reclaim, while_borrowing } = spec.preemption;
    let may_borrow = while_borrowing.is_some() || (is_fair && reclaim != VictimPolicy::Never) || is_nested;
    let is_outranked = |stored: &StoredWorkload| {
        stored.spec.priority < priority && stored.admission().is_some_and(|held| *held.cluster_queue == **queue)
    };
    if within_queue == VictimPolicy::Never
        || may_borrow
        || !view.store.workloads.iter().any(|(_, stored)| is_outranked(stored))
    {
        return None;
    }
    flavors.iter().find_map(|(flavor, obstacle)| {
        let Obstacle::InUse(shortages) = obstacle else { return None };
        shortages.iter().find_map(|Shortage { resource, asked, .. }| {
            let own =
                balances.iter().find(|own| (&own.flavor, &own.resource) == (flavor, resource) && own.owns < *asked)?;
            let owned = in_words(resource, own.owns);
            let text = format!(
                "it may preempt only if it fits in what ClusterQueue {queue} owns, which is {owned} of {flavor}"
            );
            Some(Detail::new("preemption", text))
        })
    })
}

/// Lists the victims that the Workload waits for, the last to stop first.
fn add_victims(view: &View, why: &mut Why, victims: &[WorkloadId], visible: Option<&str>) {
    why.stopping = victims.iter().map(|victim| stops::stopping(view, *victim, visible)).collect();
    why.stopping.sort_by_key(|victim| Reverse((victim.is_overdue, victim.by)));
    why.stopping.dedup();
    if why.stopping.first().is_some_and(|victim| victim.is_overdue) {
        why.diagnosis.actor = Actor::Administrator;
        why.diagnosis
            .administrator_can
            .push("find out why the preempted job's controller has not stopped its pods".to_owned());
    }
}

/// The jobs of the Workload's queue that hold the flavors which it waits for, in words and oldest first.
fn quota_holders(view: &View, Forecast { queue, reason, .. }: &Forecast, visible: Option<&str>) -> Option<String> {
    let is_awaited = |flavor: &str| match reason {
        Some(Reason::NoFlavor { flavors, .. }) => {
            flavors.iter().any(|(name, why)| **name == *flavor && why.is_temporary())
        }
        _ => true,
    };
    let admitted = view.store.workloads.iter().filter(|(_, stored)| {
        stored.admission().is_some_and(|held| *held.cluster_queue == **queue)
            && stored.assigned_flavors().any(is_awaited)
    });
    let (mut shown, hidden): (Vec<_>, Vec<_>) =
        admitted.partition(|(_, stored)| is_in(visible, &stored.meta.namespace));
    shown.sort_unstable_by_key(|(id, stored)| (stored.meta.created_at(), *id));
    let mut parts = Vec::from_iter(shown.iter().take(MAX_NAMED).filter_map(|(id, _)| visible_name(view, *id, visible)));
    parts.extend((shown.len() > MAX_NAMED).then(|| format!("{} more", shown.len() - MAX_NAMED)));
    parts.extend((!hidden.is_empty()).then(|| format!("{} of other teams", several(hidden.len(), "job"))));
    let leftovers = view.scheduler.pod_charges.leftovers_in(queue, view.store, view.engine());
    let named = Vec::from_iter(leftovers.iter().filter_map(|id| visible_name(view, *id, visible)).take(MAX_NAMED));
    let unnamed = leftovers.len() - named.len();
    parts.extend(named);
    parts.extend((unnamed > 0).then(|| format!("the remaining pods of {}", several(unnamed, "other job"))));
    (!parts.is_empty()).then(|| parts.join(", "))
}
