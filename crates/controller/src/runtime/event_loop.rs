//! The loop of the scheduler's thread. It gives the driver watch events and responses, and sends the driver's requests.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use kube::Client;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::Error;
use super::batching::Batching;
use super::device_thread::DeviceThread;
use super::driver::{Attempt, Driver, Inputs, Now};
use super::manager::Manager;
use crate::client::send::send;
use crate::client::watch::Watches;
use crate::client::workers::Links;
use crate::database::Pages;
use crate::request::Outcome;
use crate::server::queries::QueryReceiver;

/// Deadlines go by the wall clock, which may jump.
const MAX_SLEEP: Duration = Duration::from_secs(1);
/// How long a shutdown waits for the requests in flight.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

fn now() -> Now {
    Now { wall: Timestamp::now(), monotonic: Instant::now() }
}

/// After a clean shutdown, returns whether every urgent write is known to have landed or failed.
pub(super) async fn run(
    client: Client,
    manager: &mut Manager,
    mut queries: QueryReceiver,
    mut batching: Batching,
) -> Result<bool, Error> {
    let (mut settings, mut leadership) = (manager.settings.clone(), manager.leadership());
    let mut driver = Driver::new(settings.borrow().clone(), manager.identity.clone(), now());
    let mut watches = Watches::start(&client, &driver.settings.settings);
    let (mut in_flight, mut observations, mut was_deciding) = (FuturesUnordered::new(), Vec::new(), false);
    let (mut device_thread, mut dump_requests) = (DeviceThread::default(), signal(SignalKind::user_defined2())?);
    let (mut links, mut remote_in_flight, mut from_workers) =
        (Links::new(&client, manager.workers.clone()), FuturesUnordered::new(), Vec::new());
    loop {
        manager.probes.heartbeat();
        let inputs = Inputs {
            settings: settings.borrow().clone(),
            leadership: leadership.as_mut().map(|leadership| *leadership.borrow_and_update()),
            was_restored: watches.was_restored(),
        };
        let turn = driver.turn(inputs, now)?;
        if turn.has_started_over {
            manager.webhook_cache.clear();
            device_thread = DeviceThread::default();
            remote_in_flight.clear();
        }
        if let Some(resumable) = &turn.restart_watches {
            watches = watches.restart(&driver.settings.settings, resumable);
            links.close_all();
        }
        watches.set_on_demand(&driver.controller.demanded());
        device_thread.start(&mut driver.controller)?;
        links.keep_open(driver.controller.workers(), &driver.settings.settings);
        for (attempt, request) in turn.remote_requests {
            let sending = links.send(&attempt.ticket.worker, request, attempt.timeout);
            remote_in_flight.push(async move { (attempt, sending.await) });
        }
        publish(&mut driver, manager);
        if driver.controller.is_deciding() && !was_deciding {
            tracing::info!("Leading, and caught up with the cluster");
        }
        was_deciding = driver.controller.is_deciding();
        for (attempt, request) in turn.requests {
            let (client, settings) = (client.clone(), driver.settings.settings.clone());
            in_flight.push(async move {
                let outcome = send((&client, &settings), request, attempt.timeout).await;
                (attempt, outcome)
            });
        }
        queries.answer(driver.controller.view().as_ref());
        batching.allow_sleep(in_flight.len());
        tokio::select! {
            biased;
            shutdown = manager.shutdown_requested() => break shutdown?,
            Some(_) = OptionFuture::from(leadership.as_mut().map(watch::Receiver::changed)) => {}
            Ok(()) = settings.changed() => {}
            Some(response) = in_flight.next() => finish(response, &mut driver, &mut batching),
            Some((attempt, outcome)) = remote_in_flight.next() => driver.finish_remote(attempt, &outcome, now()),
            () = links.receive(&mut from_workers) => {}
            result = device_thread.result() => driver.controller.finish_device_work(result?),
            () = watches.receive(&mut observations) => {}
            () = queries.wait() => {}
            _ = dump_requests.recv() => driver.controller.view().iter().for_each(crate::query::dump::log),
            () = tokio::time::sleep(turn.wake_after.unwrap_or(MAX_SLEEP).min(MAX_SLEEP)) => {}
        }
        while let Some(Some(response)) = in_flight.next().now_or_never() {
            finish(response, &mut driver, &mut batching);
        }
        watches.receive(&mut observations).now_or_never();
        driver.observe(observations.drain(..), now());
        while let Some(Some((attempt, outcome))) = remote_in_flight.next().now_or_never() {
            driver.finish_remote(attempt, &outcome, now());
        }
        links.receive(&mut from_workers).now_or_never();
        from_workers.drain(..).for_each(|(worker, event)| driver.controller.observe_worker(&worker, event));
    }
    tracing::info!("Stopping");
    let drained = tokio::time::timeout(DRAIN_TIMEOUT, async {
        while let Some(response) = in_flight.next().await {
            finish(response, &mut driver, &mut batching);
        }
    });
    Ok(drained.await.is_ok() && driver.is_settled(Instant::now()))
}

fn finish((attempt, outcome): (Attempt, Outcome), driver: &mut Driver, batching: &mut Batching) {
    batching.record_latency(attempt.sent_at.elapsed());
    driver.finish(attempt, outcome, now());
}

/// Passes on what the servers' thread needs from the controller.
fn publish(Driver { controller, settings, .. }: &mut Driver, manager: &Manager) {
    let is_reported = manager.applied_settings.borrow().as_ref().is_some_and(|applied| Arc::ptr_eq(applied, settings));
    if controller.view().is_some() && !is_reported {
        manager.applied_settings.send_replace(Some(settings.clone()));
    }
    if manager.history_pages.borrow().version != controller.history_version() {
        manager
            .history_pages
            .send_replace(Pages { version: controller.history_version(), pages: controller.history_pages() });
    }
    manager.webhook_cache.update(controller.take_namespace_policies());
    manager.webhook_cache.update_full_pod_sets(controller.take_full_pod_sets());
    if let Some(snapshot) = controller.take_snapshot() {
        manager.webhook_cache.publish(snapshot);
    }
}
