//! What must go on even if the scheduler is busy: the servers, the operator and the lease.

use std::time::Duration;

use berth_api::config::{LeaderElection, Settings};
use futures::future::OptionFuture;
use kube::Client;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::Error;
use super::api_services::Registration;
use super::probes::Probes;
use super::servers::Servers;
use super::signals::Signals;
use crate::directive::{Adoption, Directive, Directives};
use crate::openshift::{Operator, Verbosity};
use crate::platform::lease::{Election, Leadership, LeaseOptions, unique_identity};
use crate::serving::Questions;
use crate::webhooks::{self, View};

/// A pod is told to stop at the moment that it begins to leave its Services, so calls keep coming for a while.
const ENDPOINT_LAG: Duration = Duration::from_secs(5);
/// Kubernetes sets it in every container.
const IN_POD: &str = "KUBERNETES_SERVICE_HOST";

pub(super) struct Front {
    pub(super) identity: String,
    pub(super) view: View,
    pub(super) probes: Probes,
    pub(super) directives: Directives,
    pub(super) adoption: Adoption,
    election: Option<Election>,
    /// None outside a pod.
    registration: Option<Registration>,
    signals: Signals,
    serves_until: Instant,
    servers: Servers,
}

impl Front {
    /// None if the process is asked to stop meanwhile.
    pub(super) async fn start(
        (settings, verbosity): (Settings, Verbosity),
        client: Client,
        questions: Questions,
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
        // What is read of `settings` below never changes.
        let directives = operator.as_ref().map_or_else(|| Directive::for_good(settings.clone()), Operator::directives);
        let (view, adoption) = (View::default(), Adoption::default());
        let webhooks = webhooks::router(directives.clone(), view.clone(), client.clone());
        probes.note_serving(servers.start(&settings, &client, (webhooks, questions)).await?);
        let registration = std::env::var_os(IN_POD).map(|_| Registration::start(client.clone(), &settings));
        let identity = unique_identity();
        let elect = |rules| Election::start(client.clone(), lease(rules, &identity));
        let election = settings.leader_election.as_ref().map(elect).transpose()?;
        if let Some(operator) = operator {
            servers.attend(operator.run(election.as_ref().map(Election::state), adoption.clone()));
        }
        tokio::spawn(super::rights::report_missing(client, settings));
        let serves_until = Instant::now();
        Ok(Some(Self {
            identity,
            view,
            probes,
            directives,
            adoption,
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

    /// Resolves when the process is asked to stop, or can no longer serve.
    pub(super) async fn interruption(&mut self) -> Result<(), Error> {
        tokio::select! {
            () = self.signals.received() => {}
            () = self.servers.failure() => return Err(Error::ServerStopped),
        }
        if std::env::var_os(IN_POD).is_some() {
            self.serves_until = Instant::now() + ENDPOINT_LAG;
        }
        Ok(())
    }

    /// The lease is handed over only if no write of this process can still land. Otherwise it runs out.
    pub(super) async fn stop(self, is_settled: bool) {
        if let Some(election) = self.election.filter(|_| is_settled)
            && let Err(error) = election.resign().await
        {
            tracing::warn!(%error, "Could not resign");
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
