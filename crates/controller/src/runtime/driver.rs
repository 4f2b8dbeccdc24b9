//! The loop that feeds the state with what is observed, and sends what it asks for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{LocalBoxFuture, OptionFuture};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use kube::Client;
use tokio::sync::watch;

use super::Error;
use super::batching::Batching;
use super::manager::Manager;
use super::throttle::Throttle;
use crate::client::send::send;
use crate::client::watch::Watches;
use crate::controller::Controller;
use crate::live_settings::{LiveSettings, SettingsReceiver};
use crate::queue::Ticket;
use crate::request::Outcome;
use crate::runtime::lease::Leadership;
use crate::server::queries::QueryReceiver;

/// The longest that a request may take, here and in the API server.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// Deadlines go by the wall clock, which may jump.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
const DRAIN_PATIENCE: Duration = Duration::from_secs(5);

struct Answer {
    ticket: Ticket,
    outcome: Outcome,
    sent_at: Instant,
    timeout: Duration,
}

pub(super) struct Driver {
    /// The one that the state goes by.
    directive: Arc<LiveSettings>,
    directives: SettingsReceiver,
    client: Client,
    controller: Controller,
    watches: Watches,
    leadership: Option<watch::Receiver<Leadership>>,
    is_leading: bool,
    throttle: Throttle,
    batching: Batching,
    under_way: FuturesUnordered<LocalBoxFuture<'static, Answer>>,
    /// Until when a write that went unanswered may still land.
    in_doubt_until: Instant,
}

impl Driver {
    pub(super) fn new(client: Client, manager: &Manager, batching: Batching) -> Self {
        let (directive, leadership) = (manager.settings.borrow().clone(), manager.leadership());
        let settings = &directive.settings;
        let mut controller = Controller::new(settings.clone(), manager.identity.clone(), Timestamp::now());
        let is_leading = leadership.is_none() && !directive.must_yield;
        if is_leading {
            controller.lead();
        }
        Self {
            watches: Watches::start(&client, settings),
            throttle: Throttle::new(settings.rate_limit, Instant::now()),
            directives: manager.settings.clone(),
            directive,
            client,
            controller,
            leadership,
            is_leading,
            batching,
            under_way: FuturesUnordered::new(),
            in_doubt_until: Instant::now(),
        }
    }

    /// On a clean stop, says whether every write is known to have landed or failed.
    pub(super) async fn run(mut self, manager: &mut Manager, mut inbox: QueryReceiver) -> Result<bool, Error> {
        let (mut observations, mut was_deciding) = (Vec::new(), false);
        loop {
            manager.probes.heartbeat();
            self.follow_directives(manager);
            self.follow_election()?;
            self.controller.advance(Timestamp::now());
            if self.controller.view().is_some()
                && manager.applied_settings.borrow().as_ref().is_none_or(|own| !Arc::ptr_eq(own, &self.directive))
            {
                manager.applied_settings.send_replace(Some(self.directive.clone()));
            }
            manager.webhook_cache.update(self.controller.take_namespace_policies());
            manager.webhook_cache.update_full_pod_sets(self.controller.take_full_pod_sets());
            self.controller.take_snapshot().into_iter().for_each(|latest| manager.webhook_cache.publish(latest));
            self.watches.set_on_demand(&self.controller.demanded());
            if !std::mem::replace(&mut was_deciding, self.controller.is_deciding()) && was_deciding {
                tracing::info!("Leading, and caught up with the cluster");
            }
            self.dispatch();
            inbox.answer(self.controller.view().as_ref());
            self.batching.allow_sleep(self.under_way.len());
            let pause = self.pause();
            tokio::select! {
                biased;
                interruption = manager.shutdown_requested() => break interruption?,
                Some(_) = OptionFuture::from(self.leadership.as_mut().map(watch::Receiver::changed)) => {}
                Ok(()) = self.directives.changed() => {}
                Some(answer) = self.under_way.next() => self.take(answer),
                () = self.watches.receive(&mut observations) => {}
                () = inbox.wait() => {}
                () = tokio::time::sleep(pause) => {}
            }
            while let Some(Some(answer)) = self.under_way.next().now_or_never() {
                self.take(answer);
            }
            self.watches.receive(&mut observations).now_or_never();
            self.controller.set_time(Timestamp::now());
            observations.drain(..).for_each(|(source, observation)| self.controller.observe(source, observation));
        }
        tracing::info!("Stopping");
        let drained = tokio::time::timeout(DRAIN_PATIENCE, async {
            while let Some(answer) = self.under_way.next().await {
                self.take(answer);
            }
        });
        Ok(drained.await.is_ok() && self.in_doubt_until <= Instant::now())
    }

    fn is_outdated(&self) -> bool {
        !Arc::ptr_eq(&self.directives.borrow(), &self.directive) || self.watches.was_restored()
    }

    /// New settings, or a restore of etcd, are a failover within the process: once no write can still land, the cluster
    /// is read anew.
    fn follow_directives(&mut self, manager: &Manager) {
        if self.is_outdated() && self.under_way.is_empty() && self.in_doubt_until <= Instant::now() {
            self.directive = self.directives.borrow().clone();
            self.controller.start_over(self.directive.settings.clone());
            self.watches = Watches::start(&self.client, &self.directive.settings);
            self.is_leading = false;
            manager.webhook_cache.clear();
        }
    }

    fn follow_election(&mut self) -> Result<(), Error> {
        match self.leadership.as_mut().map(|leadership| *leadership.borrow_and_update()) {
            Some(Leadership::Lost | Leadership::Resigned) => return Err(Error::Deposed),
            Some(Leadership::Leading { .. }) | None if !self.is_leading && !self.directive.must_yield => {
                self.is_leading = true;
                self.controller.lead();
                self.watches = Watches::start(&self.client, &self.directive.settings);
            }
            _ => {}
        }
        Ok(())
    }

    /// How long a write that is sent now may take, so that it cannot land under the next leader. None if none may be.
    fn write_timeout(&self) -> Option<Duration> {
        let Some((leadership, rules)) = self.leadership.as_ref().zip(self.directive.settings.leader_election.as_ref())
        else {
            return Some(REQUEST_TIMEOUT);
        };
        let Leadership::Leading { valid_until } = *leadership.borrow() else { return None };
        let left = valid_until.checked_duration_since(Instant::now())?;
        Some(REQUEST_TIMEOUT.min(left + rules.lease_duration.saturating_sub(rules.renew_deadline)))
    }

    fn dispatch(&mut self) {
        while !self.is_outdated()
            && self.throttle.has_room(Instant::now())
            && let Some((ticket, request)) = self.controller.next_request(self.throttle.has_spare_room())
        {
            let (client, Some(timeout)) = (self.client.clone(), self.write_timeout()) else {
                self.controller.finish_request(ticket, Outcome::Throttled(Duration::ZERO), Timestamp::now());
                return;
            };
            self.throttle.record_sent(ticket.is_urgent());
            let sent_at = Instant::now();
            let settings = self.directive.settings.clone();
            let answer = async move {
                Answer { ticket, outcome: send((&client, &settings), request, timeout).await, sent_at, timeout }
            };
            self.under_way.push(answer.boxed_local());
        }
    }

    fn take(&mut self, Answer { ticket, outcome, sent_at, timeout }: Answer) {
        self.batching.record_latency(sent_at.elapsed());
        let pause = if let Outcome::Throttled(pause) = outcome { Some(pause) } else { None };
        self.throttle.record_response(ticket.is_urgent(), pause, Instant::now());
        if matches!(outcome, Outcome::Unknown(_)) && ticket.is_urgent() {
            self.in_doubt_until = self.in_doubt_until.max(sent_at + timeout);
        }
        self.controller.finish_request(ticket, outcome, Timestamp::now());
    }

    fn pause(&self) -> Duration {
        // What is due cannot be sent now, and must not make the loop spin.
        if self.is_outdated() {
            return LONGEST_SLEEP;
        }
        let until_deadline =
            |deadline: Timestamp| deadline.duration_since(Timestamp::now()).try_into().unwrap_or_default();
        let pauses = [self.controller.next_deadline().map(until_deadline), self.throttle.delay(Instant::now())];
        pauses.into_iter().flatten().fold(LONGEST_SLEEP, Duration::min)
    }
}
