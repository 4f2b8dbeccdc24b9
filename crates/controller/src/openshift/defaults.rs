//! Creates the default objects that a DataScienceCluster asks for, if they are missing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_api::json::items;
use berth_api::paths::collection;
use berth_install::manifests::CONFIG_MAP;
use berth_install::migration::MigratedConfig;
use berth_install::openshift::defaults::{self, FLAVORS, NodeTotals};
use berth_install::openshift::{KUEUE_NAME, KueueComponent, ManagementState, OptIn};
use kube::Client;
use serde_json::{Value, json};

use super::cache::Cache;
use crate::client::calls::{application_namespaces, create, get, list_any, patch};
use crate::watched_kind::WatchedKind;

/// Bounds a pass, so that changes of the settings are picked up between passes.
const MAX_PER_PASS: usize = 10;
/// Long enough for the watch to deliver an object that was created.
const RETRY_DELAY: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Missing {
    Kueue,
    JobsInKueue,
    Flavor(&'static str),
    ClusterQueue,
    /// The labels of this namespace.
    Labels(Arc<str>),
    LocalQueue(Arc<str>),
}

#[derive(Default)]
pub(super) struct Defaults {
    /// For each default that is still missing after an attempt: the time of the attempt, and its error if it failed.
    tried: BTreeMap<Missing, (Instant, Option<String>)>,
}

fn missing_defaults(cache: &Cache, component: Option<&KueueComponent>) -> Vec<Missing> {
    let is_unmanaged = component.is_some_and(|component| component.management_state == ManagementState::Unmanaged);
    let mut missing = Vec::from_iter((is_unmanaged && cache.kueue().is_none()).then_some(Missing::Kueue));
    missing.extend(cache.kueue().and_then(defaults::batch_job_patch).map(|_| Missing::JobsInKueue));
    let unlabelled =
        cache.all(WatchedKind::Namespace).filter(|(_, namespace)| defaults::labels(namespace, component).is_some());
    missing.extend(unlabelled.map(|((_, name), _)| Missing::Labels(name.clone())));
    let Some(component) = component.filter(|component| component.creates_queues() && cache.have_queues_synced()) else {
        return missing;
    };
    let Some(groups) = cache.get(WatchedKind::ClusterQueue, "", &component.default_cluster_queue_name) else {
        return [missing, vec![Missing::ClusterQueue]].concat();
    };
    let is_used =
        |name: &&str| items(groups).flat_map(|group| items(&group["flavors"])).any(|flavor| flavor["name"] == *name);
    let used = FLAVORS.into_iter().map(|(name, _)| name).filter(is_used);
    missing.extend(used.filter(|name| cache.get(WatchedKind::ResourceFlavor, "", name).is_none()).map(Missing::Flavor));
    let projects = cache
        .all(WatchedKind::Namespace)
        .filter(|(_, namespace)| OptIn::of(namespace) != OptIn::None)
        .map(|((_, name), _)| name);
    let without =
        projects.filter(|name| cache.get(WatchedKind::LocalQueue, name, &component.default_local_queue_name).is_none());
    missing.extend(without.cloned().map(Missing::LocalQueue));
    missing
}

impl Defaults {
    /// Returns whether more defaults are due at once.
    pub(super) async fn create_missing(&mut self, client: &Client, cache: &Cache) -> bool {
        let component = cache.component();
        let mut missing = missing_defaults(cache, component.as_ref());
        missing.sort_unstable();
        self.tried.retain(|item, _| missing.binary_search(item).is_ok());
        missing.retain(|item| self.tried.get(item).is_none_or(|(at, _)| at.elapsed() >= RETRY_DELAY));
        // Untried defaults go first, so that those that keep failing do not starve them.
        missing.sort_by_key(|item| self.tried.get(item).map(|(at, _)| *at));
        let has_more = missing.len() > MAX_PER_PASS;
        for item in missing.into_iter().take(MAX_PER_PASS) {
            let what = item.describe();
            let failure = item.create(client, cache, component.as_ref()).await.err();
            let failure = failure.map(|why| format!("Cannot create {what}: {why}"));
            match &failure {
                None => tracing::info!("Created {what}"),
                Some(_) if self.tried.get(&item).is_some_and(|(_, before)| *before == failure) => {}
                Some(failure) => tracing::warn!("{failure}"),
            }
            self.tried.insert(item, (Instant::now(), failure));
        }
        has_more
    }

    pub(super) fn failures(&self) -> Vec<String> {
        self.tried.values().filter_map(|(_, failure)| failure.clone()).collect()
    }
}

impl Missing {
    fn describe(&self) -> String {
        match self {
            Self::Kueue => "the Kueue resource".to_owned(),
            Self::JobsInKueue => "the framework BatchJob in the Kueue resource".to_owned(),
            Self::Flavor(name) => format!("ResourceFlavor {name}"),
            Self::ClusterQueue => "the default ClusterQueue".to_owned(),
            Self::Labels(namespace) => format!("the labels of namespace {namespace}"),
            Self::LocalQueue(namespace) => format!("the default LocalQueue of namespace {namespace}"),
        }
    }

    async fn create(&self, client: &Client, cache: &Cache, component: Option<&KueueComponent>) -> Result<(), String> {
        let flavors = WatchedKind::ResourceFlavor.collection("");
        match (self, component) {
            (Self::Kueue, _) => create(client, &WatchedKind::Kueue.collection(""), &initial_kueue(client).await?).await,
            (Self::JobsInKueue, _) => match cache.kueue().and_then(defaults::batch_job_patch) {
                Some(change) => patch(client, &WatchedKind::Kueue.path("", KUEUE_NAME), &change).await,
                None => Ok(()),
            },
            (Self::Flavor(name), _) => create(client, &flavors, &defaults::flavor(name)).await,
            (Self::Labels(name), _) => {
                let labels = cache
                    .get(WatchedKind::Namespace, "", name)
                    .and_then(|namespace| defaults::labels(namespace, component));
                let change = json!({"metadata": {"labels": labels.unwrap_or_else(|| json!({}))}});
                patch(client, &WatchedKind::Namespace.path("", name), &change).await
            }
            (Self::ClusterQueue, Some(component)) => {
                let mut hardware = NodeTotals::default();
                let count = |node| {
                    hardware.add(&node);
                    None::<()>
                };
                list_any(client, &[WatchedKind::Node.collection("")], count).await?;
                for (name, _) in Vec::from_iter(hardware.flavors()) {
                    create(client, &flavors, &defaults::flavor(name)).await?;
                }
                let queue = hardware.cluster_queue(&component.default_cluster_queue_name);
                create(client, &WatchedKind::ClusterQueue.collection(""), &queue).await
            }
            (Self::LocalQueue(namespace), Some(component)) => {
                create(client, &WatchedKind::LocalQueue.collection(namespace), &defaults::local_queue(component)).await
            }
            (_, None) => Ok(()),
        }
    }
}

/// The `Kueue` resource to create. It is converted from the ConfigMap of an embedded Kueue, if there is one.
async fn initial_kueue(client: &Client) -> Result<Value, String> {
    for namespace in &application_namespaces(client).await? {
        let path = format!("{}/{CONFIG_MAP}", collection("v1", "configmaps", namespace));
        if let Some(config_map) = get(client, &path).await? {
            let conversion = MigratedConfig::of(&config_map).map_err(|why| {
                format!("ConfigMap {namespace}/{CONFIG_MAP} cannot be read: {why}; fix it or delete it")
            })?;
            conversion.losses.iter().for_each(|loss| tracing::warn!(namespace, config_map = CONFIG_MAP, "{loss}"));
            return Ok(conversion.kueue());
        }
    }
    Ok(defaults::kueue(None))
}
