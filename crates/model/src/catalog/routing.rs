//! Finds the ClusterQueue of a Workload, what its pods are charged, and which admission checks it needs.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_api::config::Gate;
use berth_api::resources::{Admission, ReclaimablePod, StopPolicy};
use berth_api::selector;
use berth_engine::{Name, PodSet};

use super::Catalog;
use super::device_charges::{Assume, Sums, add};
use crate::digest::{PodSetDigest, SpecDigest};
use crate::pending::PendingReason;

impl Catalog {
    /// The ClusterQueue that a LocalQueue points to, if both queues accept Workloads from the namespace.
    pub fn route(&self, namespace: &str, local: &str) -> Result<Name, PendingReason> {
        if local.is_empty() {
            return Err(PendingReason::NoQueueNamed);
        }
        if self.terminating_namespaces.contains(namespace) {
            return Err(PendingReason::NamespaceTerminating(namespace.to_owned()));
        }
        let no_local_queue = || PendingReason::NoLocalQueue { name: local.to_owned(), namespace: namespace.to_owned() };
        let local_queue =
            self.local_queue(namespace, local).filter(|queue| !queue.is_deleting).ok_or_else(no_local_queue)?;
        if local_queue.spec.stop_policy != StopPolicy::None {
            return Err(PendingReason::LocalQueueStopped(local.to_owned()));
        }
        let name = &local_queue.spec.cluster_queue;
        let Some((stored, (interned, _))) =
            self.cluster_queues.get(name).zip(self.cluster.queues.get_key_value(&**name))
        else {
            return Err(PendingReason::NoClusterQueue { name: name.clone(), local: local.to_owned() });
        };
        if let Some(why) = self.why_inactive(name) {
            return Err(PendingReason::ClusterQueueInactive { name: name.clone(), why: why.clone() });
        }
        let selection = stored.spec.namespace_selector.as_ref().zip(self.namespaces.get(namespace));
        if !selection.is_some_and(|(selector, labels)| selector::matches(selector, labels)) {
            return Err(PendingReason::NamespaceNotSelected { queue: name.clone(), namespace: namespace.to_owned() });
        }
        Ok(interned.clone())
    }

    /// What a Workload's unfinished pods will be charged in that namespace.
    pub fn pod_sets(
        &self,
        namespace: &str,
        spec: &SpecDigest,
        reclaimable: &[ReclaimablePod],
    ) -> Result<Arc<[PodSet]>, PendingReason> {
        self.pod_sets_paying_for(namespace, spec, reclaimable, &|_| true)
    }

    /// `pays_for` says whether the Workload, and not another, is charged for a ResourceClaim that its pods name.
    pub fn pod_sets_paying_for(
        &self,
        namespace: &str,
        spec: &SpecDigest,
        reclaimable: &[ReclaimablePod],
        pays_for: &dyn Fn(&str) -> bool,
    ) -> Result<Arc<[PodSet]>, PendingReason> {
        if let Some(problems) = &spec.fault {
            return Err(PendingReason::Invalid(problems.clone()));
        }
        let (ranges, mut seen_claims) = (self.ranges(namespace), BTreeSet::new());
        let pod_set = |pods: &PodSetDigest| {
            let resources = &pods.template.resources;
            let overhead = resources.runtime_class.as_ref().and_then(|class| Some(&self.runtimes.get(class)?.overhead));
            let requests = resources.requests(&ranges, overhead);
            let requests =
                requests.map_err(|violations| PendingReason::PodsRefused { pod_set: pods.name.clone(), violations })?;
            let of_devices = |why| PendingReason::Devices { pod_set: pods.name.clone(), why };
            let mut requests =
                self.charged((namespace, &pods.template.claims), requests, Assume::Largest).map_err(of_devices)?;
            let count = pods.unfinished(self.effective_reclaimable(reclaimable));
            let mut shared = Sums::new();
            for claim in pods.shared_claims().filter(|claim| count > 0 && seen_claims.insert(claim.to_string())) {
                let charge = self.shared_claim_charge(namespace, claim).map_err(of_devices)?;
                add(&mut shared, charge.into_iter().filter(|_| pays_for(claim)));
            }
            for resource in shared.keys() {
                if let Err(position) = requests.binary_search_by(|(known, _)| known.cmp(resource)) {
                    requests.insert(position, (resource.clone(), 0));
                }
            }
            let min_count = pods.min_count.filter(|_| self.settings.gates.enabled(Gate::PartialAdmission));
            let mut constraints = pods.template.constraints.clone();
            if let Some(allowed) = spec.allowed_flavors.as_ref().filter(|_| self.settings.rules().concurrent_admission)
            {
                Arc::make_mut(&mut constraints).allowed_flavors = Some(allowed.to_vec());
            }
            Ok(PodSet {
                name: pods.name.clone(),
                count,
                min_count: min_count.map_or(count, |min| min.min(count)),
                requests,
                shared: shared.into_iter().collect(),
                constraints,
                profile: None,
            })
        };
        spec.pod_sets.iter().map(pod_set).collect()
    }

    /// The reclaimable pods whose quota is released: none if the feature gate `ReclaimablePods` is off.
    pub fn effective_reclaimable<'a>(&self, reclaimable: &'a [ReclaimablePod]) -> &'a [ReclaimablePod] {
        if self.settings.gates.enabled(Gate::ReclaimablePods) { reclaimable } else { &[] }
    }

    /// The admission checks that apply to an admission. Without an admission, the checks that apply whichever flavors
    /// are assigned.
    pub fn required_checks(&self, queue: &str, admission: Option<&Admission>) -> Option<BTreeSet<&String>> {
        let spec = &self.cluster_queues.get(queue)?.spec;
        let applies = |flavors: &[String]| match admission {
            _ if flavors.is_empty() => true,
            Some(admission) => {
                admission.pod_set_assignments.iter().flat_map(|a| a.flavors.values()).any(|f| flavors.contains(f))
            }
            None => spec.flavor_names().all(|flavor| flavors.contains(flavor)),
        };
        let rules = spec.admission_checks_strategy.iter().flat_map(|strategy| &strategy.admission_checks);
        Some(rules.filter(|rule| applies(&rule.on_flavors)).map(|rule| &rule.name).collect())
    }
}
