//! Copies what a plan is played on.

use std::sync::Arc;

use berth_model::pending::PendingCategory;
use berth_report::plan::{NamespaceQuotas, PlannedWorkload, Planner};

use super::subjects::kind_and_name;
use crate::state::workloads::{Standing, WorkloadRecord};
use crate::state::{Id, State};

impl State {
    pub(crate) fn rehearsal(&self) -> Planner {
        Planner {
            at: self.now,
            catalog: self.catalog.clone(),
            engine: self.engine_with_stops(),
            namespace_quotas: NamespaceQuotas(self.expected_resource_quotas()),
            unavailable_pools: self.unavailable_pools(),
            runtime_history: self.runtime_history.clone(),
            workloads: self.workloads.iter().filter_map(|(id, record)| Some((*id, self.party(*id, record)?))).collect(),
            taken: self
                .titles()
                .map(|(namespace, kind, name)| (namespace.clone(), kind_and_name(kind, name)))
                .collect(),
            budgets: self.budgets.reviews.clone(),
        }
    }

    /// None for one that is finished, leaving or pausing.
    fn party(&self, id: Id, WorkloadRecord { stored, standing, .. }: &WorkloadRecord) -> Option<PlannedWorkload> {
        let (workload, blocking_reason) = match standing {
            Standing::Hindered(wait) => {
                let own = Some(&**wait).filter(|wait| wait.category() == PendingCategory::Budget).cloned();
                (Arc::new(self.for_engine(stored, Arc::default(), Arc::default())), stored.blocking_reason().or(own))
            }
            _ => (self.engine.workload(id).filter(|_| !stored.is_releasing_quota())?.clone(), None),
        };
        let job = self.job_of(stored).map(|(_, job)| &job.digest).filter(|job| job.kind.is_suspendable());
        let names = stored.spec.pod_sets.iter().map(|pods| &pods.name);
        Some(PlannedWorkload {
            has_pods: job.is_none() || self.predecessor(stored).is_some(),
            late_pod_sets: names.filter(|name| job.is_some_and(|job| job.starts_late(name))).cloned().collect(),
            namespace: stored.meta.namespace.clone(),
            job: stored.title(),
            spec: stored.spec.clone(),
            done: stored.status.reclaimable_pods.clone(),
            workload,
            blocking_reason,
            is_elastic_growth: stored.admission().is_none() && self.predecessor(stored).is_some(),
        })
    }
}
