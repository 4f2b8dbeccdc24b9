//! Lists and watches one kind, and resumes or relists after failures.
//!
//! This does not use kube's `watcher`, which decodes all of an object's metadata, and never lists again if a watch is
//! refused as too old before it starts.
//!
//! After etcd is restored from a backup, the API server accepts a watch from a later resourceVersion and sends nothing
//! on it. So the current resourceVersion is read before each watch is resumed, and a kind is listed again after every
//! outage.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::Client;
use kube::core::params::{ListParams, WatchParams};
use kube::core::{Request, WatchEvent};
use tokio::sync::{mpsc, watch};

use super::calls::Page;
use super::describe;
use crate::object::Object;
use crate::watched_kind::{Observation, WatchedKind};

const PAGE_SIZE: u32 = 250;
const PAGE_ATTEMPTS: u32 = 10;
const WATCH_SECONDS: u32 = 290;
const LIST_TIMEOUT: Duration = Duration::from_secs(90);
const MIN_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
/// Once the backoff between refused lists reaches this, the kind is reported as unreadable and scheduling goes on
/// without it.
const UNREADABLE_AFTER_BACKOFF: Duration = Duration::from_secs(1);
const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
/// The API server sends a bookmark about two seconds before a watch times out, and none on a shorter watch.
const CATCH_UP_SECONDS: u32 = 3;
/// Fewer objects are listed in less time than it takes to wait for a bookmark.
const MIN_OBJECTS_TO_RESUME: usize = 5000;
/// A live watch has a bookmark every minute. One that is silent for longer may have missed a restore of etcd.
const MAX_SILENCE_TO_RESUME: Duration = Duration::from_secs(75);

/// A point up to which every change of a kind has been delivered.
#[derive(Clone, Copy)]
pub(super) struct Position {
    version: u64,
    objects: usize,
    reached_at: Instant,
}

impl Position {
    fn is_resumable(&self) -> bool {
        self.objects >= MIN_OBJECTS_TO_RESUME && self.reached_at.elapsed() <= MAX_SILENCE_TO_RESUME
    }
}

pub(super) struct Delivery {
    pub(super) kind: WatchedKind,
    pub(super) observation: Option<Observation>,
    /// None during a list, and after a failure.
    pub(super) position: Option<Position>,
}

/// What the watchers of one set have in common.
#[derive(Clone)]
pub(super) struct Shared {
    pub(super) client: Client,
    /// The namespace that Berth runs in.
    pub(super) namespace: String,
    pub(super) sender: mpsc::Sender<Delivery>,
    pub(super) workloads_listed: watch::Sender<bool>,
    pub(super) was_restored: Arc<AtomicBool>,
}

#[derive(Debug, thiserror::Error)]
enum WatchError {
    #[error("{}", describe(.0))]
    Api(#[from] kube::Error),
    #[error("{0}")]
    Request(#[from] kube::core::request::Error),
    #[error("the API server is silent")]
    Timeout(#[from] tokio::time::error::Elapsed),
}

pub(super) struct Watcher {
    shared: Shared,
    source: WatchedKind,
    path: String,
    /// The resourceVersion to resume from. None if the kind must be listed.
    version: Option<String>,
    /// The last resourceVersion that was seen.
    newest: u64,
    /// How many objects of the kind there are.
    objects: usize,
    backoff: Duration,
}

impl Watcher {
    pub(super) fn new(shared: Shared, source: WatchedKind) -> Self {
        let path = source.watched(&shared.namespace);
        Self { shared, source, path, version: None, newest: 0, objects: 0, backoff: MIN_BACKOFF }
    }

    /// With `earlier`, the position of the watcher that this one replaces, a large kind need not be listed again.
    pub(super) async fn run(mut self, earlier: Option<Position>) {
        if let Some(earlier) = earlier.filter(Position::is_resumable) {
            match self.catch_up(earlier).await {
                Ok(true) => tracing::info!(path = self.path, "Caught up without listing again"),
                outcome => {
                    let failure = outcome.err().map(tracing::field::display);
                    tracing::info!(
                        path = self.path,
                        failure,
                        "Cannot confirm that the watch has caught up; listing again"
                    );
                    self.version = None;
                }
            }
        }
        // Jobs are listed after Workloads. A job without a known Workload is kept in full, to create the Workload from,
        // which costs memory.
        if matches!(self.source, WatchedKind::Job(_)) && self.version.is_none() {
            drop(self.shared.workloads_listed.subscribe().wait_for(|are_listed| *are_listed).await);
        }
        let mut last_logged_code = 0;
        loop {
            let outcome = match self.version.clone() {
                Some(version) => self.resume(&version).await,
                None => self.list_and_watch().await,
            };
            let Err(failure) = outcome else {
                last_logged_code = 0;
                continue;
            };
            self.send(None, None).await;
            let code = if let WatchError::Api(kube::Error::Api(status)) = &failure { status.code } else { 0 };
            // List again after an outage: a cluster that was restored meanwhile may have passed the old resourceVersion
            // again.
            let is_outage = matches!(code, 0 | 502 | 503) && self.backoff > MIN_BACKOFF;
            self.version.take_if(|_| is_outage || matches!(code, 404 | 410 | 504));
            if let Some(definition) = self.source.definition().filter(|_| code == 404) {
                self.deliver(Observation::Unserved).await;
                // Without the right to watch CRDs, this returns at once and the kind is polled.
                drop(tokio::time::timeout(silence_limit(WATCH_SECONDS), self.wait_for_crd(&definition)).await);
            } else if self.backoff > MIN_BACKOFF {
                // A 403 is logged only once, since the right may never be granted.
                if std::mem::replace(&mut last_logged_code, code) != 403 || code != 403 {
                    tracing::warn!(path = self.path, %failure, "Cannot watch; trying again");
                }
                if !matches!(code, 0 | 429)
                    && self.version.is_none()
                    && self.backoff >= UNREADABLE_AFTER_BACKOFF
                    && self.source.is_dispensable()
                {
                    self.deliver(Observation::Unreadable).await;
                }
            }
            tokio::time::sleep(self.backoff).await;
            self.backoff = (self.backoff * 2).min(MAX_BACKOFF);
        }
    }

    /// Returns when the CRD exists, or when the watch for it times out.
    async fn wait_for_crd(&mut self, name: &str) -> Result<(), WatchError> {
        let params =
            WatchParams::default().fields(&format!("metadata.name={name}")).timeout(WATCH_SECONDS).disable_bookmarks();
        let request = Request::new(CRDS).watch_metadata(&params, "0")?;
        if pin!(self.shared.client.request_events::<Object>(request).await?).next().await.is_none() {
            self.backoff = MIN_BACKOFF;
        }
        Ok(())
    }

    async fn deliver(&self, observation: Observation) {
        self.send(Some(observation), self.position()).await;
    }

    fn position(&self) -> Option<Position> {
        let position = Position { version: self.newest, objects: self.objects, reached_at: Instant::now() };
        (self.version.is_some() && self.newest > 0).then_some(position)
    }

    async fn send(&self, observation: Option<Observation>, position: Option<Position>) {
        // Sending fails only while this task is being aborted.
        drop(self.shared.sender.send(Delivery { kind: self.source, observation, position }).await);
    }

    async fn deliver_end_of_list(&self) {
        self.deliver(Observation::Listed).await;
        if self.source == WatchedKind::Workload {
            self.shared.workloads_listed.send_replace(true);
        }
    }

    /// Delivers every change that was stored before this call, and returns whether that is certain.
    ///
    /// A consistent read gives the current resourceVersion. A watch sends its events in order, so an event or a bookmark
    /// at that version or a later one shows that no earlier change is missing.
    ///
    /// A bookmark has the version of the API server's watch cache. The consistent read brings that cache up to date, but
    /// only from Kubernetes 1.31 on, and with etcd 3.4.31, 3.5.13 or later. Otherwise the cache of a kind that does not
    /// change stays behind, so there is no use in waiting for a second bookmark.
    async fn catch_up(&mut self, earlier: Position) -> Result<bool, WatchError> {
        self.objects = earlier.objects;
        self.advance_to(earlier.version.to_string());
        let page = self.page(&self.consistent_read(1)).await?;
        let Some(current) = version_of(&page).filter(|_| !self.has_gone_back(&page)) else { return Ok(false) };
        self.deliver(Observation::Resuming).await;
        if self.newest < current {
            self.watch(&self.newest.to_string(), CATCH_UP_SECONDS, Some(current)).await?;
        }
        if self.newest >= current {
            self.deliver_end_of_list().await;
        }
        Ok(self.newest >= current)
    }

    /// Without a resourceVersion, a list is a consistent read.
    fn consistent_read(&self, limit: u32) -> ListParams {
        ListParams {
            field_selector: self.source.field_selector(),
            label_selector: self.source.label_selector(),
            limit: Some(limit),
            ..ListParams::default()
        }
    }

    /// Whether the server's current resourceVersion is older than one seen before. If so, sets `was_restored`.
    fn has_gone_back(&self, page: &Page<Object>) -> bool {
        let Some(current) = version_of(page).filter(|current| *current < self.newest) else { return false };
        if !self.shared.was_restored.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                seen = self.newest,
                present = current,
                "The cluster's resourceVersion has gone back, as after a restore of etcd; reading everything again"
            );
        }
        true
    }

    fn advance_to(&mut self, version: String) {
        (self.newest, self.version) = (version.parse().unwrap_or(0), Some(version));
    }

    async fn resume(&mut self, version: &str) -> Result<(), WatchError> {
        if self.has_gone_back(&self.page(&self.consistent_read(1)).await?) {
            self.version = None;
            return Ok(());
        }
        self.watch(version, WATCH_SECONDS, None).await
    }

    async fn list_and_watch(&mut self) -> Result<(), WatchError> {
        let mut params = self.consistent_read(PAGE_SIZE);
        self.objects = 0;
        self.deliver(Observation::Listing).await;
        let mut page = self.page(&params).await?;
        self.has_gone_back(&page);
        let version = loop {
            for object in page.items.into_iter().flatten() {
                self.objects += 1;
                self.deliver(Observation::Present(Box::new(object))).await;
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break page.metadata.resource_version.unwrap_or_default();
            }
            page = self.page(&params).await?;
        };
        self.advance_to(version.clone());
        self.deliver_end_of_list().await;
        self.watch(&version, WATCH_SECONDS, None).await
    }

    /// Retries a page after a 429. On a busy server, a long list would never finish if each 429 restarted it.
    async fn page(&self, params: &ListParams) -> Result<Page<Object>, WatchError> {
        let mut attempts = 1..PAGE_ATTEMPTS;
        loop {
            let request = Request::new(&self.path).list(params)?;
            match tokio::time::timeout(LIST_TIMEOUT, self.shared.client.request(request)).await? {
                Err(kube::Error::Api(status)) if status.code == 429 && attempts.next().is_some() => {
                    let asked = status.details.map_or(0, |details| details.retry_after_seconds);
                    tokio::time::sleep(Duration::from_secs(asked.into()).clamp(MIN_BACKOFF, MAX_BACKOFF)).await;
                }
                outcome => return Ok(outcome?),
            }
        }
    }

    /// Watches for `seconds`. With `until`, it stops at that resourceVersion or at the first bookmark.
    async fn watch(&mut self, version: &str, seconds: u32, until: Option<u64>) -> Result<(), WatchError> {
        let params = WatchParams {
            field_selector: self.source.field_selector(),
            label_selector: self.source.label_selector(),
            timeout: Some(seconds),
            ..WatchParams::default()
        };
        let request = Request::new(&self.path).watch(&params, version)?;
        let events = tokio::time::timeout(LIST_TIMEOUT, self.shared.client.request_events::<Object>(request)).await??;
        let mut events = pin!(events);
        while let Some(event) = tokio::time::timeout(silence_limit(seconds), events.next()).await? {
            let event = event?;
            self.objects += usize::from(matches!(event, WatchEvent::Added(_)));
            self.objects = self.objects.saturating_sub(usize::from(matches!(event, WatchEvent::Deleted(_))));
            let (version, observation) = match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    (object.meta.resource_version.to_string(), Some(Observation::Present(Box::new(object))))
                }
                WatchEvent::Deleted(object) => {
                    (object.meta.resource_version.to_string(), Some(Observation::Deleted(Box::new(object))))
                }
                WatchEvent::Bookmark(bookmark) => (bookmark.metadata.resource_version, None),
                WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
            };
            self.advance_to(version);
            self.backoff = MIN_BACKOFF;
            let is_bookmark = observation.is_none();
            self.send(observation, self.position()).await;
            if until.is_some_and(|until| is_bookmark || self.newest >= until) {
                return Ok(());
            }
        }
        // A server that is shutting down ends each watch at once.
        tokio::time::sleep(MIN_BACKOFF).await;
        Ok(())
    }
}

/// The timeout for a server that neither sends anything on a watch of this length nor closes the connection.
fn silence_limit(watch_seconds: u32) -> Duration {
    Duration::from_secs(u64::from(watch_seconds) + 15)
}

fn version_of(page: &Page<Object>) -> Option<u64> {
    page.metadata.resource_version.as_ref()?.parse().ok()
}
