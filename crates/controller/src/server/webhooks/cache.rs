//! The data that the scheduler's thread publishes for the webhooks, so that they never wait for it.

use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

use berth_api::config::Settings;
use berth_api::{keys, names};
use berth_model::catalog::NamespacePolicy;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client};
use rustc_hash::FxHashMap;
use serde::de::IgnoredAny;

use crate::client::{found, with_timeout};
use crate::query::ClusterSnapshot;
use crate::scheduler::FullPodSets;
use crate::watched_kind::WatchedKind;

/// Two lookups in a row fit in the ten seconds that the API server gives a webhook.
pub(super) const LOOKUP_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Clone, Default)]
pub(crate) struct WebhookCache(Arc<RwLock<Contents>>);

#[derive(Default)]
struct Contents {
    namespaces: FxHashMap<Arc<str>, NamespacePolicy>,
    snapshot: Option<Arc<ClusterSnapshot>>,
    full_pod_sets: FullPodSets,
}

impl WebhookCache {
    fn read(&self) -> RwLockReadGuard<'_, Contents> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Contents> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// A policy of None means that the namespace was deleted.
    pub(crate) fn update(&self, changes: Vec<(Arc<str>, Option<NamespacePolicy>)>) {
        for (namespace, policy) in changes {
            match policy {
                Some(policy) => self.write().namespaces.insert(namespace, policy),
                None => self.write().namespaces.remove(&namespace),
            };
        }
    }

    pub(crate) fn clear(&self) {
        *self.write() = Contents::default();
    }

    pub(crate) fn publish(&self, snapshot: ClusterSnapshot) {
        self.write().snapshot = Some(Arc::new(snapshot));
    }

    pub(crate) fn update_full_pod_sets(&self, changes: FullPodSets) {
        for (workload, pod_sets) in changes {
            if pod_sets.is_empty() {
                self.write().full_pod_sets.remove(&workload);
            } else {
                self.write().full_pod_sets.insert(workload, pod_sets);
            }
        }
    }

    /// Whether the pod set has as many pods as it has quota for, including terminating pods.
    pub(super) fn is_full(&self, (namespace, workload): (&str, &str), pod_set: &str) -> bool {
        let key = (namespace.into(), workload.into());
        self.read().full_pod_sets.get(&key).is_some_and(|full| full.iter().any(|name| **name == *pod_set))
    }

    /// None until the caches have synced.
    pub(super) fn snapshot(&self) -> Option<Arc<ClusterSnapshot>> {
        self.read().snapshot.clone()
    }

    /// Reads the namespace from the API server if it is not in the cache yet.
    pub(super) async fn namespace_policy(
        &self,
        namespace: &str,
        settings: &Settings,
        client: &Client,
    ) -> Result<NamespacePolicy, String> {
        let published = self.read().namespaces.get(namespace).copied();
        // On OpenShift the webhook is called only for managed namespaces. A namespace that is cached as unmanaged must
        // have just been labelled.
        if let Some(namespace_policy) =
            published.filter(|policy| policy.is_managed || !settings.platform.webhooks_see_only_managed_namespaces())
        {
            return Ok(namespace_policy);
        }
        let failed = |why: &str| format!("cannot find out whether jobs in namespace {namespace:?} are queued: {why}");
        names::dns_label(namespace).map_err(failed)?;
        with_timeout(LOOKUP_TIMEOUT, look_up(namespace, settings, client)).await.map_err(|why| failed(&why))
    }
}

async fn look_up(namespace: &str, settings: &Settings, client: &Client) -> kube::Result<NamespacePolicy> {
    let labels =
        Api::<Namespace>::all(client.clone()).get_metadata(namespace).await?.metadata.labels.unwrap_or_default();
    let request = http::Request::get(WatchedKind::LocalQueue.path(namespace, keys::DEFAULT_QUEUE)).body(Vec::new());
    let has_default_queue =
        found(client.request::<IgnoredAny>(request.map_err(kube::Error::HttpError)?).await)?.is_some();
    Ok(NamespacePolicy::new(&labels, has_default_queue, settings))
}
