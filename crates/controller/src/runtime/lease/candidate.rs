//! The loop that takes and renews the lease.

use std::{
    future::ready,
    pin::pin,
    time::{Duration, Instant},
};

use futures::{Stream, StreamExt};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api,
    api::PostParams,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use tokio::{
    sync::watch,
    time::{sleep, sleep_until, timeout},
};

use super::{
    Leadership, LeaseOptions,
    rules::{self, Action, ObservedRecord},
};
use crate::client::{describe, is_conflict};

struct Candidate {
    leases: Api<Lease>,
    options: LeaseOptions,
    observed: Option<ObservedRecord>,
    /// The response to the last write, which saves the next renewal a read.
    written: Option<Lease>,
    /// None until this process leads.
    valid_until: Option<Instant>,
}

enum Outcome {
    Claimed { started: Instant },
    Wait(Duration),
    Lost,
}

/// Returns only once the lease has been lost.
pub(super) async fn run(leases: Api<Lease>, options: LeaseOptions, state: watch::Sender<Leadership>) {
    let LeaseOptions { identity, renew_deadline, retry_period, .. } = options.clone();
    let lease = format!("{}/{}", options.namespace, options.name);
    let mut changes = pin!(changes_by_others(leases.clone(), &options));
    let mut candidate =
        Candidate { leases, options: options.clone(), observed: None, written: None, valid_until: None };
    let mut delay = Duration::ZERO;
    let cause = loop {
        let valid_until = candidate.valid_until;
        let round = async {
            tokio::select! {
                () = sleep(delay) => {}
                Some(()) = changes.next() => {}
            }
            // A request that hangs must leave time for a second attempt.
            match timeout(renew_deadline / 2, candidate.attempt()).await {
                Ok(outcome) => outcome.map_err(|error| describe(&error)),
                Err(_) => Err("the API server did not answer".into()),
            }
        };
        let Some(outcome) = before(valid_until, round).await else { break "it was not renewed in time" };
        delay = match outcome {
            // After a long stall, even a successful claim may have expired already.
            Ok(Outcome::Claimed { started }) if started.elapsed() >= renew_deadline => Duration::ZERO,
            Ok(Outcome::Claimed { started }) => {
                if candidate.valid_until.replace(started + renew_deadline).is_none() {
                    tracing::info!(lease, identity, "Became the leader");
                }
                state.send_replace(Leadership::Leading { valid_until: started + renew_deadline });
                retry_period.saturating_sub(started.elapsed())
            }
            Ok(Outcome::Wait(left)) => left.min(retry_period),
            Ok(Outcome::Lost) => break "someone else changed its holder",
            Err(error) => {
                tracing::warn!(lease, error, "Cannot take or renew the lease");
                let left = valid_until.map(|until| until.saturating_duration_since(Instant::now()));
                left.map_or(retry_period, |left| retry_period.min(left / 4))
            }
        };
    };
    state.send_replace(Leadership::Lost);
    tracing::error!(lease, identity, cause, "Lost the lease");
}

/// The result of `work`, or None if the deadline passes first.
async fn before<T>(deadline: Option<Instant>, work: impl Future<Output = T>) -> Option<T> {
    let Some(deadline) = deadline else { return Some(work.await) };
    let result = tokio::select! {
        biased;
        () = sleep_until(deadline.into()) => None,
        result = work => Some(result),
    };
    // After a stall, a response can be noticed before a timer that expired earlier.
    result.filter(|_| Instant::now() < deadline)
}

/// Yields when the lease should be read at once. Without the right to watch, it never yields and polling takes over.
fn changes_by_others(leases: Api<Lease>, options: &LeaseOptions) -> impl Stream<Item = ()> {
    let by_name = watcher::Config::default().fields(&format!("metadata.name={}", options.name));
    watcher::watcher(leases, by_name).default_backoff().filter_map(|event| {
        let is_relevant = match event {
            Ok(Event::Apply(lease) | Event::InitApply(lease)) => !rules::is_held_by(&lease, &options.identity),
            Ok(Event::Delete(_)) => true,
            Ok(Event::Init | Event::InitDone) | Err(_) => false,
        };
        ready(is_relevant.then_some(()))
    })
}

impl Candidate {
    async fn attempt(&mut self) -> kube::Result<Outcome> {
        if let Some(ours) = self.written.take()
            && let Some(outcome) = self.claim(Some(ours)).await?
        {
            return Ok(outcome);
        }
        let lease = self.leases.get_opt(&self.options.name).await?;
        let now = Instant::now();
        rules::observe(&mut self.observed, lease.as_ref(), now);
        Ok(match rules::decide(self.observed.as_ref(), &self.options.identity, self.valid_until.is_some(), now) {
            Action::Claim => self.claim(lease).await?.unwrap_or(Outcome::Wait(self.options.retry_period)),
            Action::Wait(left) => Outcome::Wait(left),
            Action::StepDown => Outcome::Lost,
        })
    }

    /// Returns None if the lease has changed since it was read.
    async fn claim(&mut self, seen: Option<Lease>) -> kube::Result<Option<Outcome>> {
        let started = Instant::now();
        let exists = seen.is_some();
        let lease = rules::claimed(seen, &self.options, Timestamp::now());
        let reply = if exists {
            self.leases.replace(&self.options.name, &PostParams::default(), &lease).await
        } else {
            self.leases.create(&PostParams::default(), &lease).await
        };
        match reply {
            Ok(lease) => {
                rules::observe(&mut self.observed, Some(&lease), Instant::now());
                self.written = Some(lease);
                Ok(Some(Outcome::Claimed { started }))
            }
            Err(error) if is_conflict(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
