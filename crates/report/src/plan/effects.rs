//! Describes what a planned change does to one job.

use std::time::Duration;

use berth_api::duration;
use berth_engine::{Admission, Estimate, PlannedEviction, WorkloadId};
use berth_model::amounts::{flavors_in_words, several};
use berth_model::pending::{PendingReason, time_in_words};
use berth_model::unavailable_nodes::{self, UnavailablePool};

use super::{Decisions, FIRST_NEW, Planner};
use crate::answers::{PlanOutcome, StartEstimate};
use crate::diagnosis::diagnose;
use crate::messages::{READING_NODES, preemption_explanation};

/// The state after the change.
pub(super) struct Effects<'a> {
    pub(super) planner: &'a Planner,
    pub(super) decisions: &'a Decisions,
    /// If set, only the jobs of this namespace may be named.
    pub(super) known: Option<&'a str>,
}

impl Effects<'_> {
    /// A job as `namespace/kind/name`, if it may be named.
    fn visible_name(&self, id: WorkloadId) -> Option<String> {
        let planned = self.planner.workloads.get(&id)?;
        let is_visible = self.known.is_none_or(|known| known == &*planned.namespace);
        is_visible.then(|| format!("{}/{}", planned.namespace, planned.job))
    }

    fn pending_reason(&self, id: WorkloadId) -> Option<PendingReason> {
        let Planner { engine, unavailable_pools, .. } = self.planner;
        let in_queue = || Some(unavailable_pools.wait(engine.workload(id)?.queue.clone(), engine.explain(id)?));
        self.decisions.blocked.get(&id).cloned().or_else(in_queue)
    }

    /// The flavors that a job is admitted on, and that have no available node.
    fn fully_unavailable_pools(&self, id: WorkloadId) -> Vec<UnavailablePool> {
        let Planner { engine, unavailable_pools, .. } = self.planner;
        let pools = engine.allocation(id).map(|allocation| unavailable_pools.of_admission(&allocation.admission));
        pools.into_iter().flatten().filter(UnavailablePool::is_fully_unavailable).collect()
    }

    pub(super) fn start(
        &self,
        id: WorkloadId,
        outcome: PlanOutcome,
        estimate: Option<&Estimate>,
    ) -> Option<StartEstimate> {
        let estimated =
            || Some(StartEstimate::of(*estimate?, self.pending_reason(id).as_ref(), |id| self.visible_name(id)));
        match outcome {
            PlanOutcome::Starts => estimated().filter(|start| start.by.is_some_and(|by| by > self.planner.at)),
            PlanOutcome::Waits if !self.fully_unavailable_pools(id).is_empty() => None,
            PlanOutcome::Waits => match self.decisions.blocked.get(&id) {
                None => estimated().or_else(|| Some(StartEstimate::not_in_queue(None))),
                why => Some(StartEstimate::not_in_queue(why)),
            },
            _ => None,
        }
    }

    /// For a job that held quota before the change. None if it is not evicted.
    pub(super) fn eviction(&self, id: WorkloadId) -> Option<(PlanOutcome, String)> {
        if let Some(drained) = self.decisions.drained.get(&id) {
            return Some((PlanOutcome::Evicted, drained.clone()));
        }
        let Some((preemptor, cause)) = self.decisions.preempted.get(&id) else {
            return Some((PlanOutcome::Evicted, self.eviction_for_reservation(id)?));
        };
        let who = self.visible_name(*preemptor).unwrap_or_else(|| "another team's job".to_owned());
        let restart = if self.planner.engine.allocation(id).is_some() { "; it starts again at once" } else { "" };
        Some((PlanOutcome::Evicted, format!("preempted by {who}, {}{restart}", preemption_explanation(*cause))))
    }

    fn eviction_for_reservation(&self, id: WorkloadId) -> Option<String> {
        let PlannedEviction { at, reservation, .. } = self.decisions.reserved.get(&id)?;
        let is_now = *at <= self.planner.at.as_millisecond();
        let when = if is_now { "now".to_owned() } else { format!("at {}, if it still runs then", time_in_words(*at)) };
        Some(format!("evicted for Reservation {} {when}", reservation.name))
    }

    fn advice(&self, id: WorkloadId, reason: &PendingReason) -> String {
        diagnose(&self.planner.catalog, &self.planner.workloads[&id].namespace, reason).to_string()
    }

    /// For a job that can never start after the change.
    pub(super) fn impossible(&self, id: WorkloadId, reason: &PendingReason) -> (PlanOutcome, String) {
        let detail = match self.planner.engine.allocation(id) {
            _ if id >= FIRST_NEW => self.advice(id, reason),
            Some(_) => format!("It keeps running, but could not start again. {reason}"),
            None => reason.to_string(),
        };
        (PlanOutcome::Impossible, detail)
    }

    /// For a job that held no quota before the change. Of an existing job, only a start is reported.
    pub(super) fn admission(&self, id: WorkloadId) -> Option<(PlanOutcome, String)> {
        let (Planner { engine, workloads, .. }, is_new) = (self.planner, id >= FIRST_NEW);
        if let Some(reason @ PendingReason::ResourceQuota(violation)) = self.decisions.blocked.get(&id) {
            let outcome = if violation.is_permanent() { PlanOutcome::Impossible } else { PlanOutcome::Waits };
            return is_new.then(|| (outcome, self.advice(id, reason)));
        }
        let Some(allocation) = engine.allocation(id) else {
            let detail = || self.pending_reason(id).map_or(READING_NODES.to_owned(), |reason| reason.to_string());
            return is_new.then(|| (PlanOutcome::Waits, detail()));
        };
        if let Some(end) = engine.trial_end(id) {
            let length = duration::format(Duration::from_millis((end - allocation.since).unsigned_abs()));
            return is_new
                .then(|| (PlanOutcome::Waits, format!("It has to wait, and gets a trial run of {length} now")));
        }
        let unavailable = self.fully_unavailable_pools(id);
        if !unavailable.is_empty() {
            let detail = format!("It is admitted, but {}", unavailable_nodes::in_words(&unavailable));
            return is_new.then_some((PlanOutcome::Waits, detail));
        }
        if engine.awaits_node(id) {
            let planned = &workloads[&id];
            let queue = (&*planned.namespace, &*planned.spec.queue);
            let mismatches =
                self.planner.adviser().on_sizes(queue, &planned.spec.pod_sets, Some(&allocation.admission));
            let detail = format!("It is admitted, and its pods wait for a node. {}", mismatches.join(". "));
            return is_new.then_some((PlanOutcome::Waits, detail));
        }
        Some((PlanOutcome::Starts, self.describe_start(id, &allocation.admission)))
    }

    fn describe_start(&self, id: WorkloadId, admission: &Admission) -> String {
        let Planner { engine, catalog, workloads, .. } = self.planner;
        let planned = &workloads[&id];
        let queue = engine.workload(id).map(|workload| workload.queue.clone()).unwrap_or_default();
        let checks = catalog.required_checks(&queue, Some(&planned.spec.admission(&queue, admission)));
        let checks =
            String::from_iter(checks.iter().flatten().map(|name| format!(", once admission check {name} passes")));
        let asked = planned.spec.pod_sets.iter().map(|pods| u64::from(pods.unfinished(&planned.done))).sum::<u64>();
        let is_partial = admission.pods() < asked && !planned.is_elastic_growth;
        let part = if is_partial { format!(", of the {asked} that it requests") } else { String::new() };
        let eviction = self.eviction_for_reservation(id).map(|eviction| format!("; {eviction}")).unwrap_or_default();
        format!("{} on {}{part}{checks}{eviction}", several(admission.pods(), "pod"), flavors_in_words(admission))
    }
}
