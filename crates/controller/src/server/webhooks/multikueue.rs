//! Finds out whether a new job's queue sends it to another cluster.

use berth_api::json::{items, text};
use berth_api::names::dns_subdomain;
use berth_api::resources::AdmissionCheck;
use serde_json::Value;

use super::Context;
use super::cache::LOOKUP_TIMEOUT;
use crate::client::{found, with_timeout};
use crate::watched_kind::WatchedKind;

impl Context {
    /// Asks the API server only about a queue that the cache does not know yet.
    pub(super) async fn dispatches(&self, namespace: &str, local: &str) -> bool {
        if let Some(known) = self.cache.snapshot().and_then(|snapshot| snapshot.catalog.dispatches(namespace, local)) {
            return known;
        }
        let Some(local) = self.read(WatchedKind::LocalQueue, namespace, local).await else { return false };
        let name = text(&local["spec"]["clusterQueue"]).unwrap_or_default();
        let queue = self.read(WatchedKind::ClusterQueue, "", name).await.unwrap_or_default();
        for rule in items(&queue["spec"]["admissionChecksStrategy"]["admissionChecks"]) {
            let check = self.read(WatchedKind::AdmissionCheck, "", text(&rule["name"]).unwrap_or_default()).await;
            if check.is_some_and(|check| check["spec"]["controllerName"] == AdmissionCheck::MULTIKUEUE) {
                return true;
            }
        }
        false
    }

    async fn read(&self, kind: WatchedKind, namespace: &str, name: &str) -> Option<Value> {
        dns_subdomain(name).ok()?;
        let request = http::Request::get(kind.path(namespace, name)).body(Vec::new()).ok()?;
        with_timeout(LOOKUP_TIMEOUT, async { found(self.client.request(request).await) }).await.ok()?
    }
}
