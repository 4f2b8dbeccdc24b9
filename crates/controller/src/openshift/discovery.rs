//! What is asked for now and then rather than watched: the kinds that the settings rely on, and Berth's own replicas.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use berth_api::json::items;
use berth_api::paths::collection;
use berth_install::manifests::CONTROLLER;
use berth_install::openshift::settings::Served;
use kube::Client;

use crate::platform::calls::find;

const CERT_MANAGER: &str = "cert-manager.io/v1";
const PAUSE: Duration = Duration::from_secs(10);
const PAUSE_WHILE_MISSING: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Discovery {
    pub(super) served: Served,
    /// Those that are ready, and those that are asked for. None outside a Deployment.
    replicas: Option<(u64, u64)>,
    asked: Option<(Instant, BTreeSet<String>)>,
}

impl Discovery {
    /// What cannot be found out stays as it was last known.
    pub(super) async fn refresh(&mut self, client: &Client, home: &str, wanted: BTreeSet<String>, is_missing: bool) {
        let pause = if is_missing { PAUSE_WHILE_MISSING } else { PAUSE };
        if self.asked.as_ref().is_some_and(|(at, asked)| *asked == wanted && at.elapsed() < pause) {
            return;
        }
        for api in wanted.iter().map(String::as_str).chain([CERT_MANAGER]) {
            match find(client, &format!("/apis/{api}")).await {
                Ok(Some(found)) => {
                    let kinds = items(&found["resources"])
                        .filter_map(|own| Some((own["name"].as_str()?.to_owned(), own["kind"].as_str()?.to_owned())));
                    self.served.insert(api.to_owned(), kinds.collect());
                }
                Ok(None) => drop(self.served.remove(api)),
                Err(why) => tracing::warn!(api, why, "Cannot find out what the cluster serves"),
            }
        }
        if let Ok(found) = find(client, &format!("{}/{CONTROLLER}", collection("apps/v1", "deployments", home))).await {
            let count = |own: &serde_json::Value| own.as_u64().unwrap_or(0);
            self.replicas = found.map(|own| (count(&own["status"]["readyReplicas"]), count(&own["spec"]["replicas"])));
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
