//! The listeners: webhooks, aggregated APIs, metrics and probes.

use std::path::Path;
use std::time::Duration;

use axum::Router;
use berth_api::config::{CertManagement, Health, Metrics, Settings};
use berth_api::resources::GROUP;
use kube::Client;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::Error;
use super::probes::Probes;
use crate::platform::certificates::{ManagedOptions, ServingCertificate};
use crate::platform::https::{HttpsServer, listen};
use crate::serving::Questions;
use crate::{aggregated, metrics};

/// How long an injected CA may take to reach every API server.
const PROPAGATION: Duration = Duration::from_secs(60);
const STOP_PATIENCE: Duration = Duration::from_secs(3);
/// Where Kueue's cert-manager setup mounts certificates. Without one there, the webhooks' is used.
const VISIBILITY_CERTIFICATE: &str = "/visibility";
const METRICS_CERTIFICATE: &str = "/etc/kueue/metrics/certs";
/// The only CRDs that Kueue's role may update.
const CONVERTED: [&str; 5] = ["clusterqueues", "cohorts", "localqueues", "multikueueclusters", "workloads"];

#[derive(Default)]
pub(super) struct Servers {
    stopping: watch::Sender<bool>,
    tasks: JoinSet<()>,
}

impl Servers {
    /// Serves only the probes, which need nothing from the cluster.
    pub(super) async fn with_probes(health: &Health, probes: Probes) -> Result<Self, Error> {
        let mut servers = Self::default();
        if let Some(address) = &health.address {
            let serving = axum::serve(listen(&address.host, address.port).await?, probes.router(health.clone()));
            servers.attend(async { drop(serving.await) });
        }
        Ok(servers)
    }

    /// Starts the other servers, and returns the certificate of the webhooks.
    pub(super) async fn start(
        &mut self,
        settings: &Settings,
        client: &Client,
        (webhooks, questions): (Router, Questions),
    ) -> Result<ServingCertificate, Error> {
        let certificate = match &settings.internal_cert_management {
            Some(management) => ServingCertificate::managed(client.clone(), managed(settings, management)),
            None => ServingCertificate::from_files(&settings.webhook.cert_dir).await?,
        };
        let certificate_in = async |folder: &str| match settings.internal_cert_management {
            None if Path::new(folder).join("tls.crt").exists() => ServingCertificate::from_files(folder.as_ref()).await,
            _ => Ok(certificate.clone()),
        };
        let address = &settings.webhook.address;
        let server = HttpsServer::bind(&address.host, address.port, &settings.tls, certificate.clone()).await?;
        self.serve("webhooks", server, webhooks);
        if let Some(address) = &settings.visibility {
            let own = certificate_in(VISIBILITY_CERTIFICATE).await?;
            let server = HttpsServer::bind_asking_for_certificates(address, &settings.tls, own).await?;
            let router = aggregated::router(client.clone(), questions.clone(), certificate.clone());
            self.serve("the aggregated APIs", server, router);
        }
        if let Some(Metrics { address, .. }) = &settings.metrics {
            let own = certificate_in(METRICS_CERTIFICATE).await?;
            let server = HttpsServer::bind(&address.host, address.port, &settings.tls, own).await?;
            self.serve("metrics", server, metrics::router(client.clone(), questions, certificate.clone()));
        }
        Ok(certificate)
    }

    fn stopped(&self) -> impl Future<Output = ()> + use<> {
        let mut stopping = self.stopping.subscribe();
        async move { drop(stopping.wait_for(|is_stopping| *is_stopping).await) }
    }

    fn serve(&mut self, what: &'static str, server: HttpsServer, router: Router) {
        tracing::info!(address = %server.address(), "Serving {what}");
        let serving = server.serve(router, self.stopped());
        self.tasks.spawn(async move {
            drop(serving.await.inspect_err(|error| tracing::error!(%error, "Cannot serve {what}")));
        });
    }

    /// Runs work that must last as long as the servers do.
    pub(super) fn attend(&mut self, work: impl Future<Output = ()> + Send + 'static) {
        let stopped = self.stopped();
        self.tasks.spawn(async {
            tokio::select! {
                () = work => {}
                () = stopped => {}
            }
        });
    }

    /// Resolves when one of them ends.
    pub(super) async fn failure(&mut self) {
        self.tasks.join_next().await;
    }

    pub(super) async fn stop(self) {
        self.stopping.send_replace(true);
        drop(tokio::time::timeout(STOP_PATIENCE, self.tasks.join_all()).await);
    }
}

fn managed(settings: &Settings, management: &CertManagement) -> ManagedOptions {
    let [mutating_webhook_configuration, validating_webhook_configuration] = management.webhook_configurations();
    ManagedOptions {
        namespace: settings.namespace.clone(),
        secret: management.secret_name.clone(),
        dns_names: vec![format!("{}.{}.svc", management.service_name, settings.namespace)],
        mutating_webhook_configuration,
        validating_webhook_configuration,
        crds: CONVERTED.map(|plural| format!("{plural}.{GROUP}")).into(),
        propagation: PROPAGATION,
    }
}
