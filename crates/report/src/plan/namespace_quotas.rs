//! Checks the jobs of a plan against their namespaces' ResourceQuotas, as the controller does before an admission.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::json::namespace_of;
use berth_engine::{Admission, Engine, Name, Workload, WorkloadId};
use berth_model::pending::PendingReason;
use berth_model::resource_quota::{
    QuotaPods, QuotaViolation, ResourceQuotaDigest, largest_counts, limit_counts, violation,
};
use serde_json::Value;

use super::{PlannedWorkload, Planner};

/// ResourceQuotas by namespace.
#[derive(Clone, Default)]
pub struct NamespaceQuotas(pub BTreeMap<Name, Vec<ResourceQuotaDigest>>);

impl NamespaceQuotas {
    /// Adds the ResourceQuotas that the caller has read, for the namespaces in which the controller knows of none.
    pub(super) fn supplement(&mut self, stored: &[Value]) {
        let unknown = Vec::from_iter(stored.iter().filter(|object| !self.0.contains_key(namespace_of(object))));
        for object in unknown {
            self.0.entry(namespace_of(object).into()).or_default().push(ResourceQuotaDigest::read(object));
        }
    }

    /// Applies a ResourceQuota from the plan. Returns a warning for each limit that is below the current usage.
    pub(super) fn edit(&mut self, object: &Value) -> Vec<String> {
        let (namespace, edited) = (namespace_of(object), ResourceQuotaDigest::read(object));
        let quotas = self.0.entry(namespace.into()).or_default();
        let namesake = quotas.extract_if(.., |quota| quota.name == edited.name).next();
        let quota = namesake.unwrap_or_default().edited_to(edited);
        let warnings = Vec::from_iter(quota.overruns().map(|(resource, used, hard)| {
            format!(
                "Namespace {namespace} uses {used} {resource}; ResourceQuota {} would allow {hard}. Running pods keep \
                 running, and new pods are refused",
                quota.name
            )
        }));
        quotas.push(quota);
        warnings
    }

    fn of(&mut self, planned: &PlannedWorkload) -> impl Iterator<Item = &mut ResourceQuotaDigest> {
        self.0.get_mut(&planned.namespace).into_iter().flatten()
    }

    fn violation(&self, planned: &PlannedWorkload, pods: &[QuotaPods]) -> Option<QuotaViolation> {
        violation(self.0.get(&planned.namespace)?, pods)
    }
}

impl Planner {
    /// Whether the job's pods have yet to be created, in a namespace that has a ResourceQuota.
    fn is_subject(&self, planned: &PlannedWorkload) -> bool {
        !planned.has_pods && self.namespace_quotas.0.contains_key(&planned.namespace)
    }

    fn pods_by_stage(&self, planned: &PlannedWorkload, counts: &[u32]) -> Vec<Vec<QuotaPods>> {
        self.catalog.quota_pods_by_stage((&planned.namespace, &planned.spec), counts, |name| {
            planned.late_pod_sets.contains(name)
        })
    }

    fn first_pods(&self, planned: &PlannedWorkload, admission: &Admission) -> Vec<QuotaPods> {
        self.pods_by_stage(planned, &Vec::from_iter(admission.pod_sets.iter().map(|given| given.count))).swap_remove(0)
    }

    /// Limits the Workload to the pods that its namespace could hold when empty. Fails if even the minimum is too much.
    pub(super) fn within_namespace(
        &self,
        planned: &PlannedWorkload,
        mut workload: Arc<Workload>,
    ) -> Result<Arc<Workload>, PendingReason> {
        if !self.is_subject(planned) {
            return Ok(workload);
        }
        let permanent_violation = |counts: &[u32]| {
            let stages = self.pods_by_stage(planned, counts);
            stages
                .iter()
                .filter_map(|pods| self.namespace_quotas.violation(planned, pods))
                .find(QuotaViolation::is_permanent)
        };
        let counts = largest_counts(&workload.pod_sets, permanent_violation).map_err(PendingReason::ResourceQuota)?;
        limit_counts(&mut Arc::make_mut(&mut workload).pod_sets, &counts);
        Ok(workload)
    }

    /// The jobs that the engine `decided` has newly admitted, but whose ResourceQuotas would reject their pods even
    /// after the victims have stopped.
    pub(super) fn refused_now(
        &self,
        decided: &Engine,
        held_before: &BTreeMap<WorkloadId, Arc<Admission>>,
    ) -> BTreeMap<WorkloadId, QuotaViolation> {
        let (mut quotas, mut refused) = (self.namespace_quotas.clone(), BTreeMap::new());
        for (id, admission) in held_before.iter().filter(|(id, _)| decided.allocation(**id).is_none()) {
            let planned = &self.workloads[id];
            quotas.of(planned).for_each(|quota| quota.remove(&self.first_pods(planned, admission)));
        }
        for (id, planned) in
            self.workloads.iter().filter(|(id, planned)| !held_before.contains_key(id) && self.is_subject(planned))
        {
            let Some(pods) = decided.allocation(*id).map(|allocation| self.first_pods(planned, &allocation.admission))
            else {
                continue;
            };
            match quotas.violation(planned, &pods) {
                Some(violation) => drop(refused.insert(*id, violation)),
                None => quotas.of(planned).for_each(|quota| quota.add(&pods)),
            }
        }
        refused
    }
}
