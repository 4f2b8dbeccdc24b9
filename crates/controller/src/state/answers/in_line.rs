//! Says why one Workload in line waits. A copy of the engine is asked on another thread, and the state adds the names.

use std::cell::Cell;
use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use berth_engine::{
    Cluster, EmptyCluster, Engine, Estimate, Name, NodeHealth, Obstacle, Policy, QuotaBalance, Reason, RuntimeHistory,
    Time, Workload,
};
use berth_model::amounts::several;
use berth_model::catalog::engine_policy;
use berth_model::pending::PendingCategory;
use berth_model::unavailable_nodes::UnavailablePool;
use berth_report::alternatives::Alternatives;
use berth_report::answers::{Detail, JobPhase, StartEstimate, Why};
use berth_report::diagnosis::{Actor, Diagnosis, diagnose, obstacle_in_words};
use berth_report::messages::{BEING_ADMITTED, READING_NODES};

use super::line::allowance;
use crate::lifecycle::StoredWorkload;
use crate::state::{Id, State};

/// The most jobs that are named as holding a queue's quota.
const MAX_NAMED: usize = 3;

pub(crate) struct Inquiry {
    id: Id,
    workload: Arc<Workload>,
    alternatives: Alternatives,
    engine: Engine,
    runtime_history: RuntimeHistory,
    now: Time,
    /// Among the flavors that it may get.
    unavailable_pools: Vec<UnavailablePool>,
    /// To try it on the open nodes alone. None if no node is closed to it.
    queues: Option<(Policy, Cluster)>,
}

pub(crate) struct Findings {
    id: Id,
    queue: Name,
    /// None while it is being admitted, or cannot be judged.
    reason: Option<Reason>,
    is_admitted: bool,
    next_to_admit: Option<Id>,
    victims: Vec<Id>,
    balances: Vec<QuotaBalance>,
    estimate: Option<Estimate>,
    alternatives: Vec<String>,
    unavailable_pools: Vec<UnavailablePool>,
    /// Whether the open nodes could not hold it even if they were empty.
    needs_closed_nodes: bool,
    /// Whether a forecast ran out of time.
    pub(crate) was_cut_short: bool,
}

impl Inquiry {
    /// Each of the two forecasts stops after `patience`.
    pub(crate) fn conduct(self, patience: Duration) -> Findings {
        let Self { id, workload, alternatives, mut engine, runtime_history, now, unavailable_pools, queues } = self;
        // A standby's engine has decided nothing.
        engine.schedule(now);
        let (reason, queue, was_cut_short) = (engine.explain(id), workload.queue.clone(), &Cell::new(false));
        let is_stuck = reason.as_ref().is_some_and(|reason| *reason != Reason::Preempting);
        let may_start = reason.as_ref().is_some_and(|reason| !reason.is_permanent());
        let needs_closed_nodes = queues.filter(|_| may_start).is_some_and(|(policy, cluster)| {
            let open = engine
                .node_cache()
                .nodes()
                .filter(|node| engine.node_cache().health(&node.name) == NodeHealth::Schedulable);
            EmptyCluster::new(policy, &cluster, open).permanent_reason(workload).is_some()
        });
        let watched_allowance = || {
            let mut has_time = allowance(patience);
            move || {
                let may_go_on = has_time();
                was_cut_short.set(was_cut_short.get() || !may_go_on);
                may_go_on
            }
        };
        Findings {
            is_admitted: engine.allocation(id).is_some(),
            next_to_admit: engine.next_to_admit(&queue),
            victims: engine.victims_of(id),
            balances: engine.balances(&queue, true),
            estimate: engine.estimate(&[id], &runtime_history, watched_allowance).pop(),
            was_cut_short: was_cut_short.get(),
            alternatives: if is_stuck { alternatives.that_start_now(&engine, id, now) } else { Vec::new() },
            id,
            queue,
            reason,
            unavailable_pools,
            needs_closed_nodes,
        }
    }
}

impl Findings {
    /// What keeps it from each flavor.
    fn flavors(&self, has_many_pod_sets: bool) -> Vec<Detail> {
        let Some(Reason::NoFlavor { pod_set, flavors }) = &self.reason else { return Vec::new() };
        let detail = |entry @ (flavor, obstacle): &(Name, Obstacle)| {
            let subject = if has_many_pod_sets { format!("{flavor}, for {pod_set}") } else { flavor.to_string() };
            let closed = self.unavailable_pools.iter().find(|pool| pool.flavor == *flavor && obstacle.is_temporary());
            let words = obstacle_in_words(&self.queue, &self.balances, entry);
            match closed {
                Some(pool) if pool.is_fully_unavailable() && matches!(obstacle, Obstacle::NoRoom(_)) => {
                    Detail::new(subject, pool.to_string())
                }
                Some(pool) => Detail::new(subject, format!("{words}; {pool}")),
                None => Detail::new(subject, words),
            }
        };
        flavors.iter().map(detail).collect()
    }

    fn add_closed_pools(&self, why: &mut Why) {
        if why.flavors.is_empty() {
            let in_the_way =
                self.unavailable_pools.iter().filter(|pool| pool.is_fully_unavailable() || self.needs_closed_nodes);
            why.details.extend(in_the_way.map(|pool| Detail::new("nodes", pool.to_string())));
        }
        if self.needs_closed_nodes {
            why.diagnosis.mover = Actor::Administrator;
            why.diagnosis.administrator_can = self.unavailable_pools.iter().map(UnavailablePool::remedy).collect();
        }
    }
}

impl State {
    pub(super) fn inquiry(&self, id: Id, stored: &StoredWorkload, workload: &Arc<Workload>) -> Inquiry {
        let unavailable_pools = self.closed_pools_for(workload);
        Inquiry {
            id,
            workload: workload.clone(),
            alternatives: Alternatives::new(&self.catalog, (&stored.meta.namespace, &stored.spec), workload.clone()),
            engine: self.engine_with_stops(),
            runtime_history: self.runtime_history.clone(),
            now: self.second(),
            queues: (!unavailable_pools.is_empty())
                .then(|| (engine_policy(&self.catalog.settings), self.catalog.cluster().clone())),
            unavailable_pools,
        }
    }

    /// `known` is the only namespace whose jobs are named.
    pub(crate) fn conclude(&self, mut why: Why, found: Findings, known: Option<&str>) -> Why {
        let (id, queue) = (found.id, &found.queue);
        let line = self.lines(|name| *name == **queue).remove(queue).unwrap_or_default();
        why.position = line.iter().position(|(waiting, _)| *waiting == id).map(|place| place + 1);
        (why.stage, why.line_length) = (JobPhase::Waiting, why.position.and(Some(line.len())));
        let Some(reason) = found.reason.clone() else {
            let cause = if found.is_admitted { BEING_ADMITTED } else { READING_NODES };
            return Why {
                ground: Some(PendingCategory::Unjudged),
                diagnosis: Diagnosis::new(Actor::Nobody, cause),
                ..why
            };
        };
        let stored = self.workloads.get(&id).map(|record| &record.stored);
        let is_unschedulable = matches!(reason, Reason::Unschedulable { .. });
        let wait = self.unavailable_pools().wait(queue.clone(), reason);
        why.start =
            found.estimate.map(|estimate| StartEstimate::of(estimate, Some(&wait), |id| self.visible_name(id, known)));
        why.flavors = found.flavors(stored.is_some_and(|stored| stored.spec.pod_sets.len() > 1));
        (why.ground, why.diagnosis) = (Some(wait.category()), diagnose(&self.catalog, &why.namespace, &wait));
        self.add_victims(&mut why, &found.victims, known);
        let name = |id| self.visible_name(id, known).unwrap_or_else(|| "a job of another team".to_owned());
        match (wait.category(), found.next_to_admit) {
            (PendingCategory::Impossible, _) | (_, None) => {}
            (_, Some(first)) if first == id => {}
            (_, Some(first)) => why.details.push(Detail::new("goes first", name(first))),
        }
        if matches!(wait.category(), PendingCategory::Quota | PendingCategory::Nodes | PendingCategory::Turn) {
            why.details.extend(self.holders_in(queue, known).map(|words| Detail::new("running", words)));
            found.add_closed_pools(&mut why);
        }
        let unchecked = stored.filter(|_| !is_unschedulable && !self.catalog.checks_nodes(queue));
        let misfits =
            unchecked.map(|own| self.adviser().on_sizes((&why.namespace, &own.spec.queue), &own.spec.pod_sets, None));
        match misfits.filter(|misfits| !misfits.is_empty()) {
            Some(misfits) => why.details.extend(misfits.into_iter().map(|words| Detail::new("warning", words))),
            None => drop(why.diagnosis.user_can.splice(..0, found.alternatives)),
        }
        why
    }

    /// The victims that it waits for, the last to stop first.
    fn add_victims(&self, why: &mut Why, victims: &[Id], known: Option<&str>) {
        why.stopping = victims.iter().map(|victim| self.stopping(*victim, known)).collect();
        why.stopping.sort_by_key(|victim| Reverse((victim.is_overdue, victim.by)));
        why.stopping.dedup();
        if why.stopping.first().is_some_and(|victim| victim.is_overdue) {
            why.diagnosis.mover = Actor::Administrator;
            why.diagnosis.administrator_can.push("see why the victim's controller has not stopped it".to_owned());
        }
    }

    /// Those who hold the queue's quota, the oldest first.
    fn holders_in(&self, queue: &str, known: Option<&str>) -> Option<String> {
        let is_holder = |stored: &StoredWorkload| stored.admission().is_some_and(|given| given.cluster_queue == queue);
        let (mut own, foreign): (Vec<_>, Vec<_>) = (self.workloads.iter().filter(|(_, own)| is_holder(&own.stored)))
            .partition(|(_, own)| known.is_none_or(|known| known == &*own.stored.meta.namespace));
        own.sort_unstable_by_key(|(id, own)| (own.stored.meta.created_at(), **id));
        let mut parts = Vec::from_iter(own.iter().take(MAX_NAMED).filter_map(|(id, _)| self.visible_name(**id, known)));
        parts.extend((own.len() > MAX_NAMED).then(|| format!("{} more", own.len() - MAX_NAMED)));
        parts.extend((!foreign.is_empty()).then(|| format!("{} of other teams", several(foreign.len(), "job"))));
        let leftovers = Vec::from_iter(self.leftovers_in(queue).map(|id| self.visible_name(id, known)));
        let named = Vec::from_iter(leftovers.iter().flatten().take(MAX_NAMED).cloned());
        let unnamed = leftovers.len() - named.len();
        parts.extend(named);
        parts.extend((unnamed > 0).then(|| format!("the remaining pods of {}", several(unnamed, "other job"))));
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}
