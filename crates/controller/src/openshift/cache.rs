//! The operator's own watch cache. It keeps only the fields that the operator reads.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::json::label;
use berth_api::keys::OPENSHIFT_MANAGED_LABEL;
use berth_install::openshift::{DATA_SCIENCE_CLUSTER, KUEUE_NAME, KueueComponent, LEGACY_LABEL};
use kube::Client;
use serde_json::{Value, json};

use crate::client::watch::Watches;
use crate::managed_fields::without_managed_fields;
use crate::object::Object;
use crate::watched_kind::Observation;
use crate::watched_kind::WatchedKind;

/// A namespace and a name.
pub(super) type Key = (Arc<str>, Arc<str>);
type Kinds = BTreeMap<WatchedKind, BTreeMap<Key, Value>>;

/// Listing these may need Berth's own conversion webhook, so startup does not wait for them.
const QUEUE_KINDS: [WatchedKind; 4] =
    [WatchedKind::Namespace, WatchedKind::ResourceFlavor, WatchedKind::ClusterQueue, WatchedKind::LocalQueue];

pub(super) struct Cache {
    watches: Watches,
    /// Has an entry for each kind that has synced.
    listed: Kinds,
    /// The lists that are in progress.
    listing: Kinds,
}

fn data_science_cluster_kinds() -> impl Iterator<Item = WatchedKind> {
    (0..DATA_SCIENCE_CLUSTER.versions.len()).map(WatchedKind::DataScienceCluster)
}

fn platform_kinds() -> impl Iterator<Item = WatchedKind> {
    [WatchedKind::Kueue, WatchedKind::KueueLease].into_iter().chain(data_science_cluster_kinds())
}

fn digest(source: WatchedKind, object: &Object) -> Value {
    let whole = || without_managed_fields(&object.json);
    match source {
        WatchedKind::LocalQueue | WatchedKind::ResourceFlavor => Value::Null,
        WatchedKind::ClusterQueue => whole()["spec"]["resourceGroups"].clone(),
        WatchedKind::Namespace if object.meta.is_deleting() => Value::Null,
        WatchedKind::Namespace => {
            let whole = whole();
            let labels =
                [OPENSHIFT_MANAGED_LABEL, LEGACY_LABEL].into_iter().filter_map(|key| Some((key, label(&whole, key)?)));
            json!({"metadata": {"labels": Value::from_iter(labels)}})
        }
        _ => whole(),
    }
}

impl Cache {
    pub(super) fn watch(client: &Client, namespace: &str) -> Self {
        let watches = Watches::of(client, namespace, platform_kinds().chain(QUEUE_KINDS));
        Self { watches, listed: Kinds::new(), listing: Kinds::new() }
    }

    /// Resolves when the cache has changed. It is cancel-safe.
    pub(super) async fn change(&mut self) {
        let (mut observations, mut has_changed) = (Vec::new(), false);
        while !has_changed {
            self.watches.receive(&mut observations).await;
            observations.drain(..).for_each(|(source, observation)| has_changed |= self.observe(source, observation));
        }
    }

    fn observe(&mut self, source: WatchedKind, observation: Observation) -> bool {
        match observation {
            Observation::Listing => {
                self.listing.insert(source, BTreeMap::new());
                false
            }
            // Only the controller resumes its watches.
            Observation::Resuming => false,
            Observation::Listed | Observation::Unserved => {
                let all = self.listing.remove(&source).unwrap_or_default();
                self.listed.insert(source, all).as_ref() != self.listed.get(&source)
            }
            Observation::Unreadable => {
                self.listed.entry(source).or_default();
                true
            }
            Observation::Present(object) => {
                let (key, kept) = (object.meta.key(), digest(source, &object));
                let all = self.listing.get_mut(&source).or_else(|| self.listed.get_mut(&source));
                all.is_some_and(|all| all.insert(key, kept.clone()) != Some(kept))
            }
            Observation::Deleted(object) => {
                self.listed.get_mut(&source).and_then(|all| all.remove(&object.meta.key())).is_some()
            }
        }
    }

    pub(super) fn has_platform_synced(&self) -> bool {
        platform_kinds().all(|source| self.listed.contains_key(&source))
    }

    pub(super) fn have_queues_synced(&self) -> bool {
        QUEUE_KINDS.iter().all(|source| self.listed.contains_key(source))
    }

    pub(super) fn all(&self, source: WatchedKind) -> impl Iterator<Item = (&Key, &Value)> {
        self.listed.get(&source).into_iter().flatten()
    }

    pub(super) fn get(&self, source: WatchedKind, namespace: &str, name: &str) -> Option<&Value> {
        self.listed.get(&source)?.get(&(namespace.into(), name.into()))
    }

    pub(super) fn kueue(&self) -> Option<&Value> {
        self.get(WatchedKind::Kueue, "", KUEUE_NAME)
    }

    /// The platform allows only one DataScienceCluster.
    pub(super) fn component(&self) -> Option<KueueComponent> {
        data_science_cluster_kinds()
            .flat_map(|source| self.all(source))
            .next()
            .map(|(_, cluster)| KueueComponent::of(cluster))
    }
}
