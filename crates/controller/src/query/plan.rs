//! The copy of the cluster on which `berth plan` tries a change.

use std::collections::HashMap;
use std::sync::Arc;

use berth_engine::{JobProgress, JobState, Name};
use berth_model::dependencies::job_key;
use berth_model::pending::PendingCategory;
use berth_report::plan::{NamespaceQuotas, PlannedWorkload, Planner};

use super::names::{all_objects, kind_and_name, title};
use super::{View, WorkloadView, stops};
use crate::scheduler::dependencies::{job_progress, workload_progress};
use crate::scheduler::{QueueState, engine_input};

pub(crate) fn planner(view: &View) -> Planner {
    let (store, cache) = (view.store, &view.scheduler.cache);
    let namespaces = store.resource_quotas.namespaces();
    let quotas = namespaces.map(|name| (name.clone(), cache.resource_quotas.expected_use(name, store, view.engine())));
    Planner {
        at: store.now,
        catalog: store.catalog.clone(),
        engine: stops::engine_for_forecast(view),
        namespace_quotas: NamespaceQuotas(quotas.collect()),
        unavailable_pools: view.unavailable_pools(),
        runtime_history: cache.history.clone(),
        workloads: view
            .workloads()
            .filter(|it| !it.stored.is_variant() || it.entry.pending_workload().is_some())
            .filter_map(|workload| Some((workload.id, planned(view, workload)?)))
            .collect(),
        existing: existing(view),
        budgets: cache.usage.budgets.statuses().clone(),
        sender: None,
    }
}

fn existing(View { store, .. }: &View) -> HashMap<Name, JobProgress> {
    let key = |namespace: &str, kind: &str, name: &str| job_key(namespace, &kind_and_name(kind, name));
    let names =
        all_objects(store).map(|object| (key(object.namespace, object.kind, object.name), (JobState::Waiting, None)));
    let jobs = store
        .jobs
        .iter()
        .map(|job| (key(&job.meta.namespace, job.digest.kind.kind, &job.meta.name), job_progress(job, store)));
    let workloads = store.workloads.iter().map(|(id, stored)| {
        (key(&stored.meta.namespace, "workload", &stored.meta.name), workload_progress(id, stored))
    });
    names.chain(jobs).chain(workloads).collect()
}

/// None for a Workload that has finished, is giving its quota back, or is in backoff.
fn planned(view: &View, WorkloadView { id, stored, entry }: WorkloadView) -> Option<PlannedWorkload> {
    let store = view.store;
    let (workload, blocking_reason) = match &entry.state {
        QueueState::Blocked(why) => {
            let spent_budget = Some(&**why).filter(|why| why.category() == PendingCategory::Budget).cloned();
            let workload = engine_input::workload(store, stored, Arc::default(), Arc::default());
            (Arc::new(workload), stored.blocking_reason().or(spent_budget))
        }
        _ => (view.engine().workload(id).filter(|_| !stored.is_releasing_quota())?.clone(), None),
    };
    let job = store.job_of(stored).filter(|job| job.has_suspend_flag()).map(|job| &job.digest);
    let (pod_sets, is_growth) =
        (stored.spec.pod_sets.iter().map(|pods| &pods.name), store.predecessor(stored).is_some());
    Some(PlannedWorkload {
        has_pods: job.is_none() || is_growth,
        late_pod_sets: pod_sets.filter(|name| job.is_some_and(|job| job.starts_late(name))).cloned().collect(),
        namespace: stored.meta.namespace.clone(),
        job: title(stored),
        spec: stored.spec.clone(),
        done: stored.status.reclaimable_pods.clone(),
        workload,
        blocking_reason,
        is_elastic_growth: stored.admission().is_none() && is_growth,
    })
}
