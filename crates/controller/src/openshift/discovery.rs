//! Polls what the operator does not watch: which APIs the cluster serves, and the replica counts of Berth's Deployment.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use berth_api::paths::collection;
use berth_install::manifests::CONTROLLER;
use berth_install::openshift::settings::ServedResources;
use kube::Client;

use crate::client::calls::{TIMEOUT, get};
use crate::client::{found, with_timeout};

const CERT_MANAGER: &str = "cert-manager.io/v1";
const REFRESH_PERIOD: Duration = Duration::from_secs(10);
const REFRESH_PERIOD_WHILE_MISSING: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Discovery {
    pub(super) served: ServedResources,
    /// The ready and the desired replicas. None if Berth does not run in its Deployment.
    replicas: Option<(u64, u64)>,
    /// When the last poll was, and for which API versions.
    asked: Option<(Instant, BTreeSet<String>)>,
}

impl Discovery {
    /// If a request fails, its last known result stays in use.
    pub(super) async fn refresh(
        &mut self,
        client: &Client,
        namespace: &str,
        wanted: BTreeSet<String>,
        is_missing: bool,
    ) {
        let period = if is_missing { REFRESH_PERIOD_WHILE_MISSING } else { REFRESH_PERIOD };
        if self.asked.as_ref().is_some_and(|(at, asked)| *asked == wanted && at.elapsed() < period) {
            return;
        }
        for api in wanted.iter().map(String::as_str).chain([CERT_MANAGER]) {
            let discovery = async { found(client.list_api_group_resources(api).await) };
            match with_timeout(TIMEOUT, discovery).await {
                Ok(Some(list)) => {
                    let kinds = list.resources.into_iter().map(|resource| (resource.name, resource.kind));
                    self.served.insert(api.to_owned(), kinds.collect());
                }
                Ok(None) => drop(self.served.remove(api)),
                Err(why) => tracing::warn!(api, why, "API discovery failed"),
            }
        }
        if let Ok(deployment) =
            get(client, &format!("{}/{CONTROLLER}", collection("apps/v1", "deployments", namespace))).await
        {
            let count = |field: &serde_json::Value| field.as_u64().unwrap_or(0);
            self.replicas = deployment.map(|deployment| {
                (count(&deployment["status"]["readyReplicas"]), count(&deployment["spec"]["replicas"]))
            });
        }
        self.asked = Some((Instant::now(), wanted));
    }

    pub(super) fn replicas(&self) -> (u64, u64) {
        self.replicas.unwrap_or((1, 1))
    }

    pub(super) fn has_cert_manager(&self) -> bool {
        self.served.contains_key(CERT_MANAGER)
    }
}
