//! Everything that Berth serves: webhooks, aggregated APIs, metrics and probes.

mod aggregated;
mod auth;
pub mod certificate;
mod error;
pub mod https;
mod metrics;
mod pod_lister;
pub(crate) mod probes;
pub(crate) mod queries;
pub mod tls;
pub(crate) mod webhooks;

use std::time::Duration;

use axum::Router;
use berth_api::config::{HealthProbes, Metrics, Settings};
use kube::Client;
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::certificate::ServingCertificate;
use self::https::{HttpsError, HttpsServer, listen};
use self::probes::Probes;
use self::queries::QuerySender;
use crate::client::workers::WorkerClients;
use crate::database::Database;

const STOP_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Certificates {
    pub(crate) webhooks: ServingCertificate,
    pub(crate) aggregated_apis: ServingCertificate,
    pub(crate) metrics: ServingCertificate,
}

#[derive(Default)]
pub(crate) struct Servers {
    stopping: watch::Sender<bool>,
    tasks: JoinSet<()>,
}

impl Servers {
    /// Starts only the probes, which need nothing from the cluster.
    pub(crate) async fn with_probes(health: &HealthProbes, probes: Probes) -> Result<Self, HttpsError> {
        let mut servers = Self::default();
        if let Some(address) = &health.address {
            let serving = axum::serve(listen(&address.host, address.port).await?, probes.router(health.clone()));
            servers.spawn(async { drop(serving.await) });
        }
        Ok(servers)
    }

    /// Starts the HTTPS servers.
    pub(crate) async fn start(
        &mut self,
        settings: &Settings,
        client: &Client,
        webhooks: Router,
        (queries, database, workers): (QuerySender, Database, WorkerClients),
        certificates: &Certificates,
    ) -> Result<(), HttpsError> {
        let (address, tls) = (&settings.webhook.address, &settings.tls);
        let server = HttpsServer::bind(&address.host, address.port, tls, certificates.webhooks.clone()).await?;
        self.serve("webhooks", server, webhooks);
        if let Some(address) = &settings.visibility {
            let server = HttpsServer::bind_with_client_auth(address, tls, certificates.aggregated_apis.clone()).await?;
            let router =
                aggregated::router(client.clone(), queries.clone(), certificates.webhooks.clone(), (database, workers));
            self.serve("the aggregated APIs", server, router);
        }
        if let Some(Metrics { address, .. }) = &settings.metrics {
            let server = HttpsServer::bind(&address.host, address.port, tls, certificates.metrics.clone()).await?;
            self.serve("metrics", server, metrics::router(client.clone(), queries, certificates.webhooks.clone()));
        }
        Ok(())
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

    /// Runs `work` until the servers stop. If it ends earlier, that counts as a failure.
    pub(crate) fn spawn(&mut self, work: impl Future<Output = ()> + Send + 'static) {
        let stopped = self.stopped();
        self.tasks.spawn(async {
            tokio::select! {
                () = work => {}
                () = stopped => {}
            }
        });
    }

    /// Resolves when a server or a spawned task ends.
    pub(crate) async fn failure(&mut self) {
        self.tasks.join_next().await;
    }

    pub(crate) async fn stop(self) {
        self.stopping.send_replace(true);
        drop(tokio::time::timeout(STOP_TIMEOUT, self.tasks.join_all()).await);
    }
}
