//! Keeps Berth's APIServices registered only while a replica can serve them.
//!
//! While any APIService is unavailable, Kubernetes cannot finish deleting any namespace. So the last replica to stop
//! deletes the APIServices. It saves each in a ConfigMap, from which the next replica to start restores it.

use std::time::Duration;

use berth_api::config::Settings;
use berth_api::json::{items, name_of, true_condition};
use berth_api::paths::collection;
use berth_install::manifests::{SELECTOR, api_service_names, saved_api_service};
use kube::Client;
use serde_json::Value;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::client::calls::{apply, create, delete, get};

const API_SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";
/// How long restoring is repeated after the start. A replica that was stopping then may still delete the APIServices,
/// and its grace period is 30 seconds.
const OVERLAP: Duration = Duration::from_secs(60);
const RETRY_DELAY: Duration = Duration::from_secs(5);
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
struct ApiServices {
    client: Client,
    /// The namespace that Berth runs in.
    namespace: String,
}

pub(super) struct Registration {
    services: ApiServices,
    start: JoinHandle<()>,
}

impl Registration {
    pub(super) fn start(client: Client, settings: &Settings) -> Self {
        let services = ApiServices { client, namespace: settings.namespace.clone() };
        Self { start: tokio::spawn(services.clone().after_start(settings.visibility.is_some())), services }
    }

    pub(super) async fn end(self) {
        self.start.abort();
        let if_last =
            async { if self.services.has_other_replica().await? { Ok(()) } else { self.services.unregister().await } };
        if let Err(why) = timeout(STOP_TIMEOUT, if_last).await.unwrap_or(Err("the API server is silent".into())) {
            tracing::warn!(why, "Cannot delete the APIServices, so no namespace can be deleted until a replica runs");
        }
    }
}

impl ApiServices {
    /// `serves_apis` is false if the feature gate `VisibilityOnDemand` is off. The APIServices are then deleted.
    async fn after_start(self, serves_apis: bool) {
        let overlap_ends = Instant::now() + OVERLAP;
        loop {
            let is_final = Instant::now() >= overlap_ends;
            let outcome = match (serves_apis, is_final) {
                (true, _) => self.restore(is_final).await,
                (false, true) => self.unregister().await,
                (false, false) => Ok(()),
            };
            if is_final {
                // Kueue's role allows neither, but under that role Berth has never deleted an APIService either.
                return outcome.unwrap_or_else(|why| tracing::info!(why, "The APIServices are left as they are"));
            }
            sleep(RETRY_DELAY).await;
        }
    }

    async fn list_own(&self, plural: &str) -> Result<Value, String> {
        let query = serde_urlencoded::to_string([("labelSelector", SELECTOR)]).map_err(|error| error.to_string())?;
        let path = format!("{}?{query}", collection("v1", plural, &self.namespace));
        Ok(get(&self.client, &path).await?.unwrap_or_default())
    }

    /// This replica counts too if its pod is not being deleted, as when only its container restarts.
    async fn has_other_replica(&self) -> Result<bool, String> {
        let serves =
            |pod: &Value| pod["metadata"]["deletionTimestamp"].is_null() && true_condition(pod, "Ready").is_some();
        Ok(items(&self.list_own("pods").await?["items"]).any(serves))
    }

    async fn unregister(&self) -> Result<(), String> {
        for name in api_service_names() {
            let path = format!("{API_SERVICES}/{name}");
            let Some(service) = get(&self.client, &path).await? else { continue };
            let saved = saved_api_service::config_map(&service, &self.namespace);
            match create(&self.client, &collection("v1", "configmaps", &self.namespace), &saved).await {
                // Berth's own namespace is being deleted. That deletion would also wait for the APIService, so go on.
                Err(why) if why.contains("being terminated") => {}
                outcome => outcome?,
            }
            delete(&self.client, &path).await?;
            tracing::info!(name, "Deleted an APIService that no replica serves");
        }
        Ok(())
    }

    /// The saved copies are deleted only by the final pass.
    async fn restore(&self, is_final: bool) -> Result<(), String> {
        for saved in items(&self.list_own("configmaps").await?["items"]) {
            let Some(service) = saved_api_service::read(saved) else { continue };
            let path = format!("{API_SERVICES}/{}", name_of(&service));
            if get(&self.client, &path).await?.is_none() {
                apply(&self.client, &path, &service).await?;
                tracing::info!(name = name_of(&service), "Registered an APIService again");
            }
            if is_final {
                let path = format!("{}/{}", collection("v1", "configmaps", &self.namespace), name_of(saved));
                delete(&self.client, &path).await?;
            }
        }
        Ok(())
    }
}
