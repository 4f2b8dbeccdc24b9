//! What must go on even if the scheduler is busy: webhooks, aggregated APIs, metrics, probes, certificates and the lease.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::{StatusCode, Uri};
use berth_api::config::{CertManagement, Health, LeaderElection, Metrics, Settings};
use berth_api::manifests::{MUTATING_CONFIGURATION, VALIDATING_CONFIGURATION};
use berth_api::resources::GROUP;
use futures::future::OptionFuture;
use kube::Client;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::Error;
use crate::directive::{Adoption, Directive, Directives};
use crate::openshift::{Operator, Verbosity};
use crate::platform::certificates::{ManagedOptions, ServingCertificate};
use crate::platform::https::{HttpsServer, listen};
use crate::platform::lease::{Election, Leadership, LeaseOptions, unique_identity};
use crate::serving::Questions;
use crate::webhooks::{self, View};
use crate::{aggregated, metrics};

/// The scheduler's thread beats at least once a second. After this long a silence, the process asks to be restarted.
const STUCK_AFTER: Duration = Duration::from_secs(120);
/// How long an injected CA may take to reach every API server.
const PROPAGATION: Duration = Duration::from_secs(60);
const STOP_PATIENCE: Duration = Duration::from_secs(3);
/// Where Kueue's cert-manager setup mounts certificates. Without one there, the webhooks' is used.
const VISIBILITY_CERTIFICATE: &str = "/visibility";
const METRICS_CERTIFICATE: &str = "/etc/kueue/metrics/certs";
/// The only CRDs that Kueue's role may update.
const CONVERTED: [&str; 5] = ["clusterqueues", "cohorts", "localqueues", "multikueueclusters", "workloads"];

#[derive(Clone)]
pub(super) struct Heartbeat(Arc<Mutex<Instant>>);

impl Heartbeat {
    pub(super) fn beat(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
    }

    fn is_recent(&self) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).elapsed() < STUCK_AFTER
    }
}

pub(super) struct Front {
    pub(super) identity: String,
    pub(super) view: View,
    pub(super) heartbeat: Heartbeat,
    pub(super) directives: Directives,
    pub(super) adoption: Adoption,
    election: Option<Election>,
    signals: [Signal; 2],
    stopping: watch::Sender<bool>,
    servers: JoinSet<()>,
}

impl Front {
    pub(super) async fn start(
        (base, verbosity): (Settings, Verbosity),
        client: Client,
        questions: Questions,
    ) -> Result<Self, Error> {
        // This waits for the API server, so signals still end the process meanwhile.
        let operator =
            OptionFuture::from(base.is_on_openshift.then(|| Operator::start(client.clone(), base.clone(), verbosity)))
                .await;
        let directives = operator.as_ref().map_or_else(|| Directive::for_good(base.clone()), Operator::directives);
        // What is read of the settings here never changes.
        let settings = &base;
        let signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
        let certificate = match &settings.internal_cert_management {
            Some(management) => ServingCertificate::managed(client.clone(), managed(settings, management)),
            None => ServingCertificate::from_files(&settings.webhook.cert_dir).await?,
        };
        let (view, heartbeat) = (View::default(), Heartbeat(Arc::new(Mutex::new(Instant::now()))));
        let (stopping, mut servers) = (watch::Sender::new(false), JoinSet::new());
        let stopped = || {
            let mut stopping = stopping.subscribe();
            async move { drop(stopping.wait_for(|is_stopping| *is_stopping).await) }
        };
        let mut serve = |what: &'static str, server: HttpsServer, router| {
            tracing::info!(address = %server.address(), "Serving {what}");
            let serving = server.serve(router, stopped());
            servers.spawn(async move {
                drop(serving.await.inspect_err(|error| tracing::error!(%error, "Cannot serve {what}")))
            });
        };
        let certificate_in = async |folder: &str| match settings.internal_cert_management {
            None if Path::new(folder).join("tls.crt").exists() => ServingCertificate::from_files(folder.as_ref()).await,
            _ => Ok(certificate.clone()),
        };
        let address = &settings.webhook.address;
        let server = HttpsServer::bind(&address.host, address.port, &settings.tls, certificate.clone()).await?;
        serve("webhooks", server, webhooks::router(directives.clone(), view.clone(), client.clone()));
        if let Some(address) = &settings.visibility {
            let own = certificate_in(VISIBILITY_CERTIFICATE).await?;
            let server = HttpsServer::bind_asking_for_certificates(address, &settings.tls, own).await?;
            serve(
                "the aggregated APIs",
                server,
                aggregated::router(client.clone(), questions.clone(), certificate.clone()),
            );
        }
        if let Some(Metrics { address, .. }) = &settings.metrics {
            let own = certificate_in(METRICS_CERTIFICATE).await?;
            let server = HttpsServer::bind(&address.host, address.port, &settings.tls, own).await?;
            serve("metrics", server, metrics::router(client.clone(), questions, certificate.clone()));
        }
        if let Some(address) = &settings.health.address {
            let probes = probes(settings.health.clone(), certificate, heartbeat.clone());
            let serving =
                axum::serve(listen(&address.host, address.port).await?, probes).with_graceful_shutdown(stopped());
            servers.spawn(async { drop(serving.await) });
        }
        let identity = unique_identity();
        let election = settings.leader_election.as_ref().map(|rules| Election::start(client, lease(rules, &identity)));
        let (election, adoption) = (election.transpose()?, Adoption::default());
        if let Some(operator) = operator {
            let (operating, stopped) =
                (operator.run(election.as_ref().map(Election::state), adoption.clone()), stopped());
            servers.spawn(async {
                tokio::select! {
                    () = operating => {}
                    () = stopped => {}
                }
            });
        }
        Ok(Self { identity, view, heartbeat, directives, adoption, election, signals, stopping, servers })
    }

    /// None without leader election.
    pub(super) fn leadership(&self) -> Option<watch::Receiver<Leadership>> {
        self.election.as_ref().map(Election::state)
    }

    /// Resolves when the process is asked to stop, or can no longer serve.
    pub(super) async fn interruption(&mut self) -> Result<(), Error> {
        let [terminate, interrupt] = &mut self.signals;
        tokio::select! {
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
            _ = self.servers.join_next() => Err(Error::ServerStopped),
        }
    }

    /// The lease is handed over only if no write of this process can still land. Otherwise it runs out.
    pub(super) async fn stop(self, is_settled: bool) {
        if let Some(election) = self.election.filter(|_| is_settled)
            && let Err(error) = election.resign().await
        {
            tracing::warn!(%error, "Could not resign");
        }
        self.stopping.send_replace(true);
        drop(tokio::time::timeout(STOP_PATIENCE, self.servers.join_all()).await);
    }
}

fn managed(settings: &Settings, management: &CertManagement) -> ManagedOptions {
    ManagedOptions {
        namespace: settings.namespace.clone(),
        secret: management.secret_name.clone(),
        dns_names: vec![format!("{}.{}.svc", management.service_name, settings.namespace)],
        mutating_webhook_configuration: MUTATING_CONFIGURATION.to_owned(),
        validating_webhook_configuration: VALIDATING_CONFIGURATION.to_owned(),
        crds: CONVERTED.map(|plural| format!("{plural}.{GROUP}")).into(),
        propagation: PROPAGATION,
    }
}

fn lease(rules: &LeaderElection, identity: &str) -> LeaseOptions {
    LeaseOptions {
        namespace: rules.lease_namespace.clone(),
        name: rules.lease_name.clone(),
        identity: identity.to_owned(),
        lease_duration: rules.lease_duration,
        renew_deadline: rules.renew_deadline,
        retry_period: rules.retry_period,
    }
}

/// Readiness does not wait for the caches: filling them may need this very process, to convert old objects.
fn probes(health: Health, certificate: ServingCertificate, heartbeat: Heartbeat) -> Router {
    Router::new().fallback(async move |uri: Uri| {
        let verdict =
            |is_well, why| if is_well { (StatusCode::OK, "ok") } else { (StatusCode::SERVICE_UNAVAILABLE, why) };
        match uri.path() {
            path if path == health.readiness_path => {
                verdict(certificate.is_ready(), "there is no serving certificate yet")
            }
            path if path == health.liveness_path => verdict(heartbeat.is_recent(), "the scheduler is stuck"),
            _ => (StatusCode::NOT_FOUND, "not found"),
        }
    })
}
