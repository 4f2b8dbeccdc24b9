//! What MultiKueue writes to MultiKueueClusters, to its admission checks, and to ClusterQueues with automated quota.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::annotations::ClusterState;
use berth_api::resources::{ClusterQueueSpec, MultiKueueConfigQuotaManagementMode, ResourceGroup};
use berth_engine::{Amount, Name};
use berth_model::amounts::{amount, quantity};

use crate::lifecycle::conditions::ACTIVE;
use crate::remote::RemoteKind;
use crate::store::{KindState, Store, Worker};

pub(super) const AUTOMATION: &str = "MultiKueueManagerQuotaAutomation";
pub(super) const AUTOMATED: &str = "QuotaAutomated";

/// The reason and the message of the condition `Active`. None while it is too early to say.
pub(super) fn activity_of_worker(worker: &Worker) -> Option<(&'static str, String)> {
    let message = match worker.state {
        ClusterState::Open => "It is connected",
        ClusterState::Cordoned => "It is connected and cordoned",
        ClusterState::Draining => "It is connected, and is being drained",
    };
    let failure = worker.failure.as_ref().map(|(failure, _)| (failure.reason, failure.message.clone()));
    failure.or_else(|| worker.is_connected().then(|| (ACTIVE, message.to_owned())))
}

/// The status, the reason and the message of the condition `Active`. None while it is too early to say.
pub(super) fn activity_of_check(name: &str, store: &Store) -> Option<(bool, &'static str, String)> {
    store.catalog.settings.multikueue.as_ref()?;
    let Some(config) = store.workers.configs.get(store.catalog.multikueue_config(name)?) else {
        let message = "spec.parameters must name a MultiKueueConfig that exists, with the apiGroup kueue.x-k8s.io";
        return Some((false, "BadConfig", message.to_owned()));
    };
    let has_failed = |name: &&String| store.workers.get(name).is_none_or(|worker| worker.failure.is_some());
    let failed = Vec::from_iter(config.clusters.iter().filter(has_failed).map(String::as_str));
    let message = format!("These MultiKueueClusters are missing or not active: {}", failed.join(", "));
    match config.clusters.iter().filter_map(|name| store.workers.get(name)).any(Worker::is_connected) {
        true if failed.is_empty() => Some((true, ACTIVE, "All its clusters are active".to_owned())),
        true => Some((true, "SomeActiveClusters", message)),
        false => (failed.len() == config.clusters.len()).then_some((false, "NoUsableClusters", message)),
    }
}

/// Whether a MultiKueueCluster must outlast its deletion, since it is the only way to stop what runs there.
pub(super) fn is_in_use(name: &str, had_finalizer: bool, store: &Store) -> bool {
    let Some(worker) = store.workers.get(name) else { return false };
    if worker.is_connected() {
        return worker.is_in_use();
    }
    had_finalizer
        && (worker.failure.is_none()
            || store.workloads.iter().any(|(_, it)| it.admission().is_some() && it.cluster() == Some(name)))
}

pub(super) struct Automation {
    pub(super) reason: &'static str,
    pub(super) message: String,
    /// Set if the ClusterQueue's quota must change.
    pub(super) groups: Option<Vec<ResourceGroup>>,
}

/// None unless the gate is on and the queue has a MultiKueue check, and while a worker has yet to be read.
pub(super) fn automation(name: &str, spec: &ClusterQueueSpec, store: &Store) -> Option<Automation> {
    let catalog = &store.catalog;
    catalog.settings.multikueue.as_ref().filter(|it| it.automates_quota)?;
    let config = catalog.multikueue_config(catalog.multikueue_check(name)?)?;
    let only = |reason, message: &str| Some(Automation { reason, message: message.to_owned(), groups: None });
    if store.workers.configs.get(config)?.quota_management != Some(MultiKueueConfigQuotaManagementMode::Automated) {
        return only("NotRequested", "Its MultiKueueConfig does not have quotaManagement: Automated");
    }
    let mut groups = spec.resource_groups.clone();
    let [ResourceGroup { flavors, covered_resources }] = &mut groups[..] else {
        return only("UnsupportedConfiguration", "It must have exactly one resource group");
    };
    let [flavor] = &mut flavors[..] else { return only("UnsupportedConfiguration", "It must have exactly one flavor") };
    let sums = quota_of_workers(name, config, store)?;
    if let Some(missing) =
        sums.keys().find(|resource| !covered_resources.iter().any(|covered| **covered == ***resource))
    {
        return only("UnsupportedConfiguration", &format!("It must cover {missing}, which a worker has quota for"));
    }
    for quota in &mut flavor.resources {
        let sum = sums.get(quota.name.as_str()).copied().unwrap_or(0);
        if quota.nominal_quota.parse().map(|exact| amount(&quota.name, exact)) != Ok(sum) {
            quota.nominal_quota = quantity(&quota.name, sum);
        }
        (quota.borrowing_limit, quota.lending_limit) = (None, None);
    }
    let message = "Its quota is the sum of the quotas of the workers that can be reached".to_owned();
    Some(Automation {
        reason: AUTOMATED,
        message,
        groups: Some(groups).filter(|groups| *groups != spec.resource_groups),
    })
}

fn quota_of_workers(queue: &str, config: &str, store: &Store) -> Option<BTreeMap<Name, Amount>> {
    let locals = store.catalog.local_queues.iter().flat_map(|(namespace, queues)| {
        let behind = queues.iter().filter(|(_, local)| local.spec.cluster_queue == queue);
        behind.map(|(name, _)| (Name::from(namespace.as_str()), Name::from(name.as_str())))
    });
    let (locals, mut sums) = (Vec::from_iter(locals), BTreeMap::<Name, Amount>::new());
    for worker in store.workers.of_config(config).filter(|worker| worker.failure.is_none()) {
        if [RemoteKind::LOCAL_QUEUE, RemoteKind::CLUSTER_QUEUE]
            .iter()
            .any(|kind| worker.kind_state(*kind) == KindState::Unknown)
        {
            return None;
        }
        let mut seen = BTreeSet::new();
        let queues = locals.iter().filter_map(|local| worker.queue(local)).filter(|queue| seen.insert(&queue.name));
        for (resource, amount) in queues.flat_map(|queue| &queue.nominal) {
            let sum = sums.entry(resource.clone()).or_default();
            *sum = sum.saturating_add(*amount);
        }
    }
    Some(sums)
}
