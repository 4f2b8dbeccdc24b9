//! Makes what a DataScienceCluster asks for and the cluster lacks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_api::json::items;
use berth_api::paths::collection;
use berth_install::manifests::CONFIG_MAP;
use berth_install::openshift::defaults::{self, FLAVORS, Hardware};
use berth_install::openshift::{Component, Conversion, INITIALIZATION, KUEUE_NAME, Management, OptIn, embedded};
use kube::Client;
use serde_json::{Value, json};

use super::cache::Cache;
use crate::platform::calls::{create, find, list, patch};
use crate::source::Source;

/// Between two turns, changes of the settings are taken in.
const MOST_PER_TURN: usize = 10;
/// Long enough for the watch to show what was made.
const RETRY: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Lack {
    Kueue,
    JobsInKueue,
    Flavor(&'static str),
    ClusterQueue,
    /// In this namespace.
    Labels(Arc<str>),
    LocalQueue(Arc<str>),
}

#[derive(Default)]
pub(super) struct Defaults {
    /// What is still lacking though it was tried: when, and why that failed, if it did.
    tried: BTreeMap<Lack, (Instant, Option<String>)>,
}

fn lacks(cache: &Cache, component: Option<&Component>) -> Vec<Lack> {
    let is_unmanaged = component.is_some_and(|own| own.management_state == Management::Unmanaged);
    let mut lacks = Vec::from_iter((is_unmanaged && cache.kueue().is_none()).then_some(Lack::Kueue));
    lacks.extend(cache.kueue().and_then(defaults::addition_of_jobs).map(|_| Lack::JobsInKueue));
    let unlabelled = cache.all(Source::Namespace).filter(|(_, own)| defaults::labels(own, component).is_some());
    lacks.extend(unlabelled.map(|((_, name), _)| Lack::Labels(name.clone())));
    let Some(component) = component.filter(|own| own.creates_queues() && cache.knows_queues()) else { return lacks };
    let Some(groups) = cache.get(Source::ClusterQueue, "", &component.default_cluster_queue_name) else {
        return [lacks, vec![Lack::ClusterQueue]].concat();
    };
    let is_used =
        |name: &&str| items(groups).flat_map(|group| items(&group["flavors"])).any(|own| own["name"] == *name);
    let used = FLAVORS.into_iter().map(|(name, _)| name).filter(is_used);
    lacks.extend(used.filter(|name| cache.get(Source::ResourceFlavor, "", name).is_none()).map(Lack::Flavor));
    let projects =
        cache.all(Source::Namespace).filter(|(_, own)| OptIn::of(own) != OptIn::None).map(|((_, name), _)| name);
    let without =
        projects.filter(|name| cache.get(Source::LocalQueue, name, &component.default_local_queue_name).is_none());
    lacks.extend(without.cloned().map(Lack::LocalQueue));
    lacks
}

impl Defaults {
    /// Says whether more is due at once.
    pub(super) async fn make(&mut self, client: &Client, cache: &Cache) -> bool {
        let component = cache.component();
        let mut lacks = lacks(cache, component.as_ref());
        lacks.sort_unstable();
        self.tried.retain(|lack, _| lacks.binary_search(lack).is_ok());
        lacks.retain(|lack| self.tried.get(lack).is_none_or(|(at, _)| at.elapsed() >= RETRY));
        // Those that keep failing must not crowd out the new ones.
        lacks.sort_by_key(|lack| self.tried.get(lack).map(|(at, _)| *at));
        let has_more = lacks.len() > MOST_PER_TURN;
        for lack in lacks.into_iter().take(MOST_PER_TURN) {
            let what = lack.in_words();
            let failure = lack.mend(client, cache, component.as_ref()).await.err();
            let failure = failure.map(|why| format!("Cannot make {what}: {why}"));
            match &failure {
                None => tracing::info!("Made {what}"),
                Some(_) if self.tried.get(&lack).is_some_and(|(_, before)| *before == failure) => {}
                Some(failure) => tracing::warn!("{failure}"),
            }
            self.tried.insert(lack, (Instant::now(), failure));
        }
        has_more
    }

    pub(super) fn failures(&self) -> Vec<String> {
        self.tried.values().filter_map(|(_, failure)| failure.clone()).collect()
    }
}

impl Lack {
    fn in_words(&self) -> String {
        match self {
            Self::Kueue => "the Kueue resource".to_owned(),
            Self::JobsInKueue => "the framework BatchJob in the Kueue resource".to_owned(),
            Self::Flavor(name) => format!("ResourceFlavor {name}"),
            Self::ClusterQueue => "the default ClusterQueue".to_owned(),
            Self::Labels(namespace) => format!("the labels of namespace {namespace}"),
            Self::LocalQueue(namespace) => format!("the default LocalQueue of namespace {namespace}"),
        }
    }

    async fn mend(&self, client: &Client, cache: &Cache, component: Option<&Component>) -> Result<(), String> {
        let flavors = Source::ResourceFlavor.collection("");
        match (self, component) {
            (Self::Kueue, _) => create(client, &Source::Kueue.collection(""), &first_kueue(client).await?).await,
            (Self::JobsInKueue, _) => match cache.kueue().and_then(defaults::addition_of_jobs) {
                Some(change) => patch(client, &Source::Kueue.path("", KUEUE_NAME), &change).await,
                None => Ok(()),
            },
            (Self::Flavor(name), _) => create(client, &flavors, &defaults::flavor(name)).await,
            (Self::Labels(name), _) => {
                let labels = cache.get(Source::Namespace, "", name).and_then(|own| defaults::labels(own, component));
                let change = json!({"metadata": {"labels": labels.unwrap_or_else(|| json!({}))}});
                patch(client, &Source::Namespace.path("", name), &change).await
            }
            (Self::ClusterQueue, Some(component)) => {
                let mut hardware = Hardware::default();
                list(client, vec![Source::Node.collection("")], |node| hardware.add(&node)).await?;
                for (name, _) in Vec::from_iter(hardware.flavors()) {
                    create(client, &flavors, &defaults::flavor(name)).await?;
                }
                let queue = hardware.cluster_queue(&component.default_cluster_queue_name);
                create(client, &Source::ClusterQueue.collection(""), &queue).await
            }
            (Self::LocalQueue(namespace), Some(component)) => {
                create(client, &Source::LocalQueue.collection(namespace), &defaults::local_queue(component)).await
            }
            (_, None) => Ok(()),
        }
    }
}

/// It takes over what an embedded Kueue has left behind.
async fn first_kueue(client: &Client) -> Result<Value, String> {
    let mut initializations = Vec::new();
    list(client, INITIALIZATION.collections(""), |own| initializations.push(own)).await?;
    for namespace in embedded::namespaces(&initializations) {
        let path = format!("{}/{CONFIG_MAP}", collection("v1", "configmaps", namespace));
        if let Some(config_map) = find(client, &path).await? {
            let conversion = Conversion::of(&config_map).map_err(|why| {
                format!("ConfigMap {namespace}/{CONFIG_MAP} cannot be read: {why}; mend it or delete it")
            })?;
            conversion.losses.iter().for_each(|loss| tracing::warn!(namespace, config_map = CONFIG_MAP, "{loss}"));
            return Ok(conversion.kueue());
        }
    }
    Ok(defaults::kueue(None))
}
