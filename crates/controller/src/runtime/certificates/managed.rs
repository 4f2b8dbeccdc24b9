//! Internal certificate management: keeps the Secret, the injected CA bundles and the served certificate consistent.
//!
//! Replicas coordinate only through conditional writes. Each serves what the Secret holds, never a certificate that it
//! has only tried to store.

use std::{
    sync::Arc,
    time::{Duration, Instant, UNIX_EPOCH},
};

use futures::{FutureExt, StreamExt, stream::select_all};
use k8s_openapi::{
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
        core::v1::Secret,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client,
    api::{ApiResource, PostParams},
};
use tokio::time::{sleep, timeout};

use super::{
    injection::{self, Target},
    rotation::{Propagation, SecretData},
    x509,
};
use crate::client::{describe, is_conflict};
use crate::server::certificate::{CertificateSender, ServingCertificate};

const CHECK_INTERVAL: Duration = Duration::from_secs(10 * 60);
const RECONCILE_TIMEOUT: Duration = Duration::from_secs(60);
const RETRY_DELAY: Duration = Duration::from_secs(3);

/// Collects a burst of changes into one reconcile, and slows down a fight with another CA injector.
const DEBOUNCE: Duration = Duration::from_millis(250);

/// A replaced CA stays in the bundle for this many times [`ManagedOptions::propagation`].
const RETIREMENT_FACTOR: u32 = 10;

#[derive(Clone, Debug)]
pub struct ManagedOptions {
    pub namespace: String,
    pub secret: String,
    /// A stored certificate that lacks one of these is replaced. Kueue's has only `{service}.{namespace}.svc`.
    pub dns_names: Vec<String>,
    /// The names that each webhook configuration may have.
    pub mutating_webhook_configuration: Vec<String>,
    pub validating_webhook_configuration: Vec<String>,
    /// CRDs that do not exist or have no conversion webhook are skipped.
    pub crds: Vec<String>,
    /// How long an injected bundle may take to reach every API server. A minute is ample.
    pub propagation: Duration,
}

#[derive(Debug, thiserror::Error)]
enum RotationError {
    #[error("someone else wrote first")]
    Conflict,
    #[error("cannot {action}: {cause}")]
    Request { action: String, cause: String },
    #[error("cannot make a certificate: {0}")]
    Generation(#[from] rcgen::Error),
    #[error("the API server did not answer")]
    Timeout,
}

impl RotationError {
    fn of(action: String, error: &kube::Error) -> Self {
        if is_conflict(error) { Self::Conflict } else { Self::Request { action, cause: describe(error) } }
    }
}

struct Rotator {
    options: ManagedOptions,
    secrets: Api<Secret>,
    targets: Vec<Target>,
    current: CertificateSender,
    /// What the Secret held at the last read, and since when it has held that.
    seen: SecretData,
    seen_since: Instant,
    /// Since when every target is known to hold the bundle in `seen`.
    injected_since: Option<Instant>,
}

/// Keeps a CA and a certificate in the Secret, and the CA in the webhook configurations and the CRDs. Every replica
/// does this, not only the leader. Failures are logged and retried.
pub fn managed(client: Client, options: ManagedOptions) -> ServingCertificate {
    let current = CertificateSender::new(None);
    ServingCertificate::updated_by(run(client, options, current.clone()), current)
}

async fn run(client: Client, options: ManagedOptions, current: CertificateSender) {
    let mut targets = Target::any_of::<MutatingWebhookConfiguration>(&client, &options.mutating_webhook_configuration);
    targets
        .extend(Target::any_of::<ValidatingWebhookConfiguration>(&client, &options.validating_webhook_configuration));
    targets.extend(options.crds.iter().map(|name| Target::new::<CustomResourceDefinition>(&client, name)));
    let secret_metadata = Api::namespaced_with(client.clone(), &options.namespace, &ApiResource::erase::<Secret>(&()));
    let secret_changes = injection::changes(secret_metadata, &options.secret);
    let mut changes = select_all(targets.iter().map(Target::changes).chain([secret_changes]));
    let secrets = Api::namespaced(client, &options.namespace);
    let (seen, seen_since) = (SecretData::default(), Instant::now());
    let mut rotator = Rotator { options, secrets, targets, current, seen, seen_since, injected_since: None };
    loop {
        let (min_delay, max_delay) =
            match timeout(RECONCILE_TIMEOUT, rotator.reconcile()).await.unwrap_or(Err(RotationError::Timeout)) {
                Ok(resync) => (DEBOUNCE, resync),
                Err(RotationError::Conflict) => (DEBOUNCE, Duration::ZERO),
                Err(error) => {
                    tracing::warn!(%error, "Cannot update the webhook certificate; trying again");
                    (RETRY_DELAY, Duration::ZERO)
                }
            };
        let _ = timeout(max_delay, changes.next()).await;
        sleep(min_delay).await;
        while let Some(Some(())) = changes.next().now_or_never() {}
    }
}

impl Rotator {
    /// Returns how soon to reconcile again if nothing changes.
    async fn reconcile(&mut self) -> Result<Duration, RotationError> {
        let mut secret = self.read_secret().await?;
        let mut stored = SecretData::read(&secret);
        self.record(&stored);
        let was_propagated = self.propagation() > Propagation::Unknown;
        if stored.bundle.is_empty() {
            // If the Secret was wiped, running replicas still depend on the CA that it held.
            stored.bundle = self.injected_authorities().await?;
        } else if was_propagated {
            // The next step of a rotation needs the bundle to be in place now, not only at the last reconcile.
            self.inject().await?;
        }
        let next = stored.renewed(&self.options.dns_names, unix_now(), self.propagation())?;
        if next != self.seen {
            next.clone().write(&mut secret);
            self.write_secret(&secret).await?;
            self.record(&next);
        }
        let injection = if was_propagated && self.injected_since.is_some() { Ok(()) } else { self.inject().await };
        self.serve();
        let is_stable =
            was_propagated && self.propagation() > Propagation::Unknown && self.seen.authorities().len() == 1;
        injection.map(|()| if is_stable { CHECK_INTERVAL } else { self.options.propagation })
    }

    fn record(&mut self, stored: &SecretData) {
        if stored.bundle != self.seen.bundle {
            self.injected_since = None;
        }
        if *stored != self.seen {
            (self.seen, self.seen_since) = (stored.clone(), Instant::now());
        }
    }

    fn propagation(&self) -> Propagation {
        let retirement = self.options.propagation.saturating_mul(RETIREMENT_FACTOR);
        match self.injected_since.map(|since| since.elapsed()) {
            Some(injected) if injected.min(self.seen_since.elapsed()) >= retirement => Propagation::Certificate,
            Some(injected) if injected >= self.options.propagation => Propagation::Bundle,
            _ => Propagation::Unknown,
        }
    }

    /// Switches to the stored certificate, unless the API servers may not trust it yet and the served one is still
    /// valid.
    fn serve(&self) {
        let Some(stored) = self.seen.serving() else { return };
        let served = self.current.borrow().clone();
        let should_switch = match served {
            None => self.injected_since.is_some(),
            Some(served) if served.cert == stored.cert => false,
            Some(served) => {
                self.propagation() > Propagation::Unknown
                    || !x509::is_trusted(&served, &self.seen.authorities(), &self.options.dns_names, unix_now())
            }
        };
        if should_switch {
            self.current.send_replace(Some(Arc::new(stored)));
            tracing::info!(secret = self.options.secret, "Serving the stored webhook certificate");
        }
    }

    /// Injects the bundle into every target, even if some of them fail.
    async fn inject(&mut self) -> Result<(), RotationError> {
        let mut since = self.injected_since.take();
        let mut outcome = Ok(());
        for target in &self.targets {
            match self.inject_into(target).await {
                Ok(true) => since = None,
                Ok(false) => {}
                Err(failure) => outcome = outcome.and(Err(failure)),
            }
        }
        outcome.map(|()| self.injected_since = Some(since.unwrap_or_else(Instant::now)))
    }

    /// Returns whether the target had to be updated.
    async fn inject_into(&self, target: &Target) -> Result<bool, RotationError> {
        let bundle = &self.seen.bundle;
        let snapshot = target.read().await.map_err(|error| RotationError::of(format!("read {target}"), &error))?;
        let Some(snapshot) = snapshot.filter(|snapshot| snapshot.bundles.iter().any(|found| found != bundle)) else {
            return Ok(false);
        };
        // The Secret is read after the target and the write is conditional, so an old bundle never replaces a newer
        // one.
        if SecretData::read(&self.read_secret().await?).bundle != *bundle {
            return Err(RotationError::Conflict);
        }
        target.inject(snapshot, bundle).await.map_err(|error| RotationError::of(format!("update {target}"), &error))?;
        tracing::info!(%target, "Injected the CA bundle");
        Ok(true)
    }

    async fn injected_authorities(&self) -> Result<Vec<u8>, RotationError> {
        let mut authorities = Vec::new();
        for target in &self.targets {
            let snapshot = target.read().await.map_err(|error| RotationError::of(format!("read {target}"), &error))?;
            for authority in snapshot.iter().flat_map(|found| &found.bundles).flat_map(|pem| x509::certificates(pem)) {
                if !authorities.contains(&authority) {
                    authorities.push(authority);
                }
            }
        }
        Ok(x509::to_pem(&authorities))
    }

    /// A missing Secret reads as an empty one that has no resourceVersion.
    async fn read_secret(&self) -> Result<Secret, RotationError> {
        let secret = self.secrets.get_opt(&self.options.secret).await;
        let mut secret = secret.map_err(|error| self.secret_failure("read", &error))?.unwrap_or_default();
        secret.metadata.name = Some(self.options.secret.clone());
        Ok(secret)
    }

    async fn write_secret(&self, secret: &Secret) -> Result<(), RotationError> {
        let (verb, reply) = match secret.metadata.resource_version {
            Some(_) => ("update", self.secrets.replace(&self.options.secret, &PostParams::default(), secret).await),
            None => ("create the missing", self.secrets.create(&PostParams::default(), secret).await),
        };
        reply.map_err(|error| self.secret_failure(verb, &error))?;
        tracing::info!(secret = self.options.secret, "Stored new webhook certificates");
        Ok(())
    }

    fn secret_failure(&self, verb: &str, error: &kube::Error) -> RotationError {
        RotationError::of(format!("{verb} Secret {}/{}", self.options.namespace, self.options.secret), error)
    }
}

fn unix_now() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}
