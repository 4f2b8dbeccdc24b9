//! Starts and stops everything that runs beside the scheduler's thread: the servers, the OpenShift operator and leader
//! election.

use std::time::Duration;

use berth_api::config::{LeaderElection, Settings};
use futures::future::OptionFuture;
use kube::Client;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::api_services::Registration;
use super::lease::{Election, Leadership, LeaseOptions, unique_identity};
use super::signals::Signals;
use super::{Error, certificates, permissions};
use crate::client::workers::WorkerClients;
use crate::database::{Database, Pages};
use crate::live_settings::{AppliedSettings, LiveSettings, SettingsReceiver};
use crate::openshift::{Operator, Verbosity};
use crate::server::Servers;
use crate::server::probes::Probes;
use crate::server::queries::QuerySender;
use crate::server::webhooks::{self, WebhookCache};

/// A pod gets SIGTERM while it is still being removed from its Services' endpoints, so calls keep arriving for a while.
const ENDPOINT_LAG: Duration = Duration::from_secs(5);
/// Kubernetes sets this variable in every container.
const IN_POD: &str = "KUBERNETES_SERVICE_HOST";

pub(super) struct Manager {
    pub(super) identity: String,
    pub(super) webhook_cache: WebhookCache,
    pub(super) probes: Probes,
    pub(super) workers: WorkerClients,
    /// The pages of the history, for the database.
    pub(super) history_pages: watch::Sender<Pages>,
    pub(super) settings: SettingsReceiver,
    pub(super) applied_settings: AppliedSettings,
    election: Option<Election>,
    /// None outside a pod.
    registration: Option<Registration>,
    signals: Signals,
    serves_until: Instant,
    servers: Servers,
}

impl Manager {
    /// Returns None if a signal arrives during startup.
    pub(super) async fn start(
        settings: Settings,
        verbosity: Verbosity,
        client: Client,
        (queries, database): (QuerySender, Database),
    ) -> Result<Option<Self>, Error> {
        let mut signals = Signals::listen()?;
        let probes = Probes::default();
        let mut servers = Servers::with_probes(&settings.health, probes.clone()).await?;
        let starting =
            settings.platform.has_operator().then(|| Operator::start(client.clone(), settings.clone(), verbosity));
        let operator = tokio::select! {
            operator = OptionFuture::from(starting) => operator,
            () = signals.received() => return Ok(None),
        };
        // The parts of `settings` that are used below never change at run time.
        let live_settings = operator.as_ref().map_or_else(|| LiveSettings::fixed(settings.clone()), Operator::settings);
        let (webhook_cache, applied_settings) = (WebhookCache::default(), AppliedSettings::default());
        let webhooks = webhooks::router(live_settings.clone(), webhook_cache.clone(), client.clone());
        let certificates = certificates::for_servers(&settings, &client).await?;
        let workers = WorkerClients::default();
        servers
            .start(&settings, &client, webhooks, (queries, database.clone(), workers.clone()), &certificates)
            .await?;
        let (history_pages, pages) = watch::channel(Pages::default());
        servers.spawn(database.copy(pages));
        probes.set_serving(certificates.webhooks);
        let registration = std::env::var_os(IN_POD).map(|_| Registration::start(client.clone(), &settings));
        let identity = unique_identity();
        let elect = |rules| Election::start(client.clone(), lease(rules, &identity));
        let election = settings.leader_election.as_ref().map(elect).transpose()?;
        if let Some(operator) = operator {
            let leadership = election.as_ref().map(Election::state);
            let may_write = move || leadership.as_ref().is_none_or(|leadership| leadership.borrow().may_write());
            servers.spawn(operator.run(may_write, applied_settings.clone()));
        }
        tokio::spawn(permissions::report_missing(client, settings));
        let serves_until = Instant::now();
        Ok(Some(Self {
            identity,
            webhook_cache,
            probes,
            history_pages,
            workers,
            settings: live_settings,
            applied_settings,
            election,
            registration,
            signals,
            serves_until,
            servers,
        }))
    }

    /// None without leader election.
    pub(super) fn leadership(&self) -> Option<watch::Receiver<Leadership>> {
        self.election.as_ref().map(Election::state)
    }

    /// Resolves on SIGTERM or SIGINT, or with an error if a server has stopped.
    pub(super) async fn shutdown_requested(&mut self) -> Result<(), Error> {
        tokio::select! {
            () = self.signals.received() => {}
            () = self.servers.failure() => return Err(Error::ServerStopped),
        }
        if std::env::var_os(IN_POD).is_some() {
            self.serves_until = Instant::now() + ENDPOINT_LAG;
        }
        Ok(())
    }

    /// Releases the lease only if no write of this process can still be stored. Otherwise the lease is left to expire.
    pub(super) async fn stop(self, has_no_write_in_flight: bool) {
        if let Some(election) = self.election.filter(|_| has_no_write_in_flight)
            && let Err(error) = election.resign().await
        {
            tracing::warn!(%error, "Cannot release the lease");
        }
        sleep_until(self.serves_until).await;
        OptionFuture::from(self.registration.map(Registration::end)).await;
        self.servers.stop().await;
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
