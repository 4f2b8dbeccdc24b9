//! Which admission checks are MultiKueue's, and which ClusterQueues send their jobs to other clusters.

use std::sync::Arc;

use berth_api::resources::{AdmissionCheck, ClusterQueueSpec, GROUP, MultiKueueConfig, Resource};
use berth_engine::{CapacityCheck, ResourceGroup};

use super::{Catalog, set};
use crate::pending::InactiveReason;

impl Catalog {
    pub(super) fn set_multikueue_check(&mut self, name: &str, check: Option<&AdmissionCheck>) -> bool {
        let config = check.filter(|check| check.spec.controller_name == AdmissionCheck::MULTIKUEUE).map(|check| {
            let named =
                check.spec.parameters.as_ref().filter(|to| to.api_group == GROUP && to.kind == MultiKueueConfig::KIND);
            named.map(|to| to.name.clone()).unwrap_or_default()
        });
        set(&mut self.multikueue_checks, name, config)
    }

    /// The name of the MultiKueueConfig. None unless the check is MultiKueue's.
    pub fn multikueue_config(&self, check: &str) -> Option<&str> {
        self.multikueue_checks.get(check).map(String::as_str)
    }

    /// The check by which the ClusterQueue sends its jobs to other clusters.
    pub fn multikueue_check(&self, queue: &str) -> Option<&str> {
        let queue = self.cluster_queues.get(queue).filter(|_| !self.multikueue_checks.is_empty())?;
        queue.spec.check_names().find(|name| self.multikueue_checks.contains_key(*name)).map(String::as_str)
    }

    /// Whether the LocalQueue's jobs go to other clusters. None if an object that decides this is not known.
    pub fn dispatches(&self, namespace: &str, local: &str) -> Option<bool> {
        let name = &self.local_queue(namespace, local)?.spec.cluster_queue;
        let are_checks_known =
            self.cluster_queues.get(name)?.spec.check_names().all(|check| self.checks.contains_key(check));
        self.multikueue_check(name).map(|_| true).or(are_checks_known.then_some(false))
    }

    pub(super) fn multikueue_fault(&self, queue: &ClusterQueueSpec) -> Option<InactiveReason> {
        let rules = || queue.admission_checks_strategy.iter().flat_map(|strategy| &strategy.admission_checks);
        let mut for_multikueue = rules().filter(|rule| self.multikueue_checks.contains_key(&rule.name));
        let first = for_multikueue.next()?;
        let (code, why) = if for_multikueue.next().is_some() {
            ("MultipleMultiKueueAdmissionChecks", "it has several MultiKueue checks; keep one")
        } else if !first.on_flavors.is_empty() && !queue.flavor_names().all(|flavor| first.on_flavors.contains(flavor))
        {
            ("MultiKueueAdmissionCheckAppliedPerFlavor", "its MultiKueue check is not on all flavors; remove onFlavors")
        } else if rules().any(|rule| self.provisioning_checks.contains_key(&rule.name)) {
            (
                "MultiKueueWithProvisioningRequest",
                "it has a provisioning check beside MultiKueue; move that to the workers",
            )
        } else {
            return None;
        };
        Some(InactiveReason::MultiKueue { code, why })
    }
}

/// The manager's nodes have no bearing on jobs that run elsewhere.
pub(super) fn ignore_nodes(groups: &mut [ResourceGroup]) {
    for flavor in groups.iter_mut().flat_map(|group| &mut group.flavors).map(|offer| Arc::make_mut(&mut offer.flavor)) {
        (flavor.check, flavor.topology) = (CapacityCheck::Off, None);
    }
}
