//! Provides the serving certificates. They are read from files, or issued, stored and rotated by the replicas.

mod files;
mod injection;
mod managed;
mod rotation;
mod x509;

use std::path::Path;
use std::time::Duration;

use berth_api::config::{CertManagement, Settings};
use berth_api::resources::GROUP;
use kube::Client;

pub use self::files::{CertificateError, from_files};
pub use self::managed::{ManagedOptions, managed};
use crate::server::Certificates;

/// How long an injected CA may take to reach every API server.
const PROPAGATION: Duration = Duration::from_secs(60);
/// Where Kueue's cert-manager setup mounts certificates. If there is none, the webhooks' certificate is used.
const VISIBILITY_FOLDER: &str = "/visibility";
const METRICS_FOLDER: &str = "/etc/kueue/metrics/certs";
/// The CRDs that get the CA bundle for their conversion webhook. Kueue's role may update no others.
const CONVERTED_CRDS: [&str; 5] = ["clusterqueues", "cohorts", "localqueues", "multikueueclusters", "workloads"];

pub(super) async fn for_servers(settings: &Settings, client: &Client) -> Result<Certificates, CertificateError> {
    let webhooks = match &settings.internal_cert_management {
        Some(management) => managed(client.clone(), managed_options(settings, management)),
        None => from_files(&settings.webhook.cert_dir).await?,
    };
    let mounted_in = async |folder: &str, is_served: bool| {
        let folder = Path::new(folder);
        if is_served && settings.internal_cert_management.is_none() && folder.join("tls.crt").exists() {
            return from_files(folder).await;
        }
        Ok(webhooks.clone())
    };
    let aggregated_apis = mounted_in(VISIBILITY_FOLDER, settings.visibility.is_some()).await?;
    let metrics = mounted_in(METRICS_FOLDER, settings.metrics.is_some()).await?;
    Ok(Certificates { webhooks, aggregated_apis, metrics })
}

fn managed_options(settings: &Settings, management: &CertManagement) -> ManagedOptions {
    let [mutating_webhook_configuration, validating_webhook_configuration] = management.webhook_configurations();
    ManagedOptions {
        namespace: settings.namespace.clone(),
        secret: management.secret_name.clone(),
        dns_names: vec![format!("{}.{}.svc", management.service_name, settings.namespace)],
        mutating_webhook_configuration,
        validating_webhook_configuration,
        crds: CONVERTED_CRDS.map(|plural| format!("{plural}.{GROUP}")).into(),
        propagation: PROPAGATION,
    }
}
