//! Leader election on a Lease. It is compatible with client-go's, so Kueue can compete for the same Lease.

mod candidate;
mod rules;

use std::{
    hash::{BuildHasher, RandomState},
    time::{Duration, Instant},
};

use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client, api::PostParams};
use tokio::{sync::watch, task::JoinSet, time::timeout};

use crate::client::{describe, is_conflict};

const MAX_LEASE_DURATION: Duration = Duration::from_secs(365 * 24 * 60 * 60);

#[derive(Clone, Debug)]
pub struct LeaseOptions {
    pub namespace: String,
    pub name: String,
    /// Must be unique among all processes, including earlier runs of this one.
    pub identity: String,
    /// How long other candidates wait for a leader that has stopped renewing.
    pub lease_duration: Duration,
    /// How long a leader may act after it began its last successful renewal.
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leadership {
    Standby,
    Leading {
        valid_until: Instant,
    },
    /// Final: the lease was not renewed in time, or was taken away.
    Lost,
    /// Final: [`Election::resign`] was called.
    Resigned,
}

impl Leadership {
    /// Check this before each write. It reads the clock, so it is correct even if the process was paused and the
    /// election has not run since.
    pub fn may_write(self) -> bool {
        matches!(self, Self::Leading { valid_until } if Instant::now() < valid_until)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LeaseError {
    #[error(
        "leaderElection needs 0 < retryPeriod ({:?}) < renewDeadline ({:?}) < leaseDuration ({:?}) <= one year",
        .0.retry_period, .0.renew_deadline, .0.lease_duration
    )]
    Timing(Box<LeaseOptions>),
    #[error("cannot release Lease {lease}, so the next leader must wait for it to expire: {cause}")]
    Release { lease: String, cause: String },
}

/// The host name, for people to read, and a random part that differs after each restart.
pub(crate) fn unique_identity() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "berth".into());
    format!("{host}_{:016x}", RandomState::new().hash_one(std::process::id()))
}

/// A running leader election. Dropping it stops the renewals and lets the lease expire.
pub struct Election {
    leases: Api<Lease>,
    options: LeaseOptions,
    state: watch::Sender<Leadership>,
    task: JoinSet<()>,
}

impl Election {
    pub fn start(client: Client, options: LeaseOptions) -> Result<Self, LeaseError> {
        let LeaseOptions { retry_period, renew_deadline, lease_duration, .. } = options;
        let ascending =
            Duration::ZERO < retry_period && retry_period < renew_deadline && renew_deadline < lease_duration;
        if !ascending || lease_duration > MAX_LEASE_DURATION {
            return Err(LeaseError::Timing(Box::new(options)));
        }
        let leases = Api::namespaced(client, &options.namespace);
        let state = watch::Sender::new(Leadership::Standby);
        let mut task = JoinSet::new();
        task.spawn(candidate::run(leases.clone(), options.clone(), state.clone()));
        Ok(Self { leases, options, state, task })
    }

    /// The receiver is notified at every renewal.
    pub fn state(&self) -> watch::Receiver<Leadership> {
        self.state.subscribe()
    }

    /// Leaves the election, and releases the lease if this process holds it. Writes in flight must have finished.
    pub async fn resign(mut self) -> Result<(), LeaseError> {
        self.task.shutdown().await;
        // Writes from the lost term may still be in flight. They need the rest of the lease duration to complete.
        if *self.state.borrow() == Leadership::Lost {
            return Ok(());
        }
        self.state.send_replace(Leadership::Resigned);
        let cause = match timeout(self.options.renew_deadline / 2, self.release()).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => describe(&error),
            Err(_) => "the API server did not answer".into(),
        };
        Err(LeaseError::Release { lease: format!("{}/{}", self.options.namespace, self.options.name), cause })
    }

    /// A standby checks too, since it may hold the lease through a write whose response was lost.
    async fn release(&self) -> kube::Result<()> {
        loop {
            let lease = self.leases.get_opt(&self.options.name).await?;
            let Some(mut lease) = lease.filter(|lease| rules::is_held_by(lease, &self.options.identity)) else {
                return Ok(());
            };
            lease.spec.get_or_insert_default().holder_identity = Some(String::new());
            match self.leases.replace(&self.options.name, &PostParams::default(), &lease).await {
                Err(error) if is_conflict(&error) => {}
                outcome => return outcome.map(drop),
            }
        }
    }
}
