//! Lists and watches each kind, and resumes or relists after failures.
//!
//! This does not use kube's `watcher`, which decodes all of an object's metadata, and never lists again if a watch is
//! refused as too old before it starts.
//!
//! After etcd is restored from a backup, the API server accepts a watch from a later resourceVersion and sends nothing
//! on it. So the current resourceVersion is read before each watch is resumed, and a kind is listed again after every
//! outage.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use berth_api::config::Settings;
use futures::StreamExt;
use kube::Client;
use kube::core::params::{ListParams, WatchParams};
use kube::core::{Request, WatchEvent};

use tokio::sync::{mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};

use super::calls::Page;
use super::describe;
use crate::object::Object;
use crate::watched_kind::WatchedKind;
use crate::watched_kind::{Demand, Observation, watched_kinds};

const PAGE_SIZE: u32 = 250;
const PAGE_ATTEMPTS: u32 = 10;
/// With this many observations unread, the watches stop reading and the API server buffers.
const BUFFER_SIZE: usize = 256;
const WATCH_SECONDS: u32 = 290;
/// For a server that neither sends anything nor closes the connection.
const WATCH_TIMEOUT: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 15);
const LIST_TIMEOUT: Duration = Duration::from_secs(90);
const MIN_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
/// Once the backoff between refused lists reaches this, the kind is reported as unreadable and scheduling goes on
/// without it.
const UNREADABLE_AFTER_BACKOFF: Duration = Duration::from_secs(1);
const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

type Observed = (WatchedKind, Observation);

/// A set of running watches. Dropping it ends them, and discards the observations that have not been received.
pub(crate) struct Watches {
    received: mpsc::Receiver<Observed>,
    tasks: JoinSet<()>,
    client: Client,
    namespace: String,
    sender: mpsc::Sender<Observed>,
    workloads_listed: watch::Sender<bool>,
    on_demand: BTreeMap<Demand, AbortHandle>,
    was_restored: Arc<AtomicBool>,
}

impl Watches {
    pub(crate) fn start(client: &Client, settings: &Settings) -> Self {
        Self::of(client, &settings.namespace, watched_kinds(settings))
    }

    /// `namespace` is the namespace that Berth runs in.
    pub(crate) fn of(client: &Client, namespace: &str, sources: impl Iterator<Item = WatchedKind>) -> Self {
        let ((sender, received), (tasks, workloads_listed, on_demand)) =
            (mpsc::channel(BUFFER_SIZE), Default::default());
        let mut watches = Self {
            received,
            tasks,
            client: client.clone(),
            namespace: namespace.to_owned(),
            sender,
            workloads_listed,
            on_demand,
            was_restored: Arc::default(),
        };
        sources.for_each(|source| drop(watches.spawn(source)));
        watches
    }

    fn spawn(&mut self, source: WatchedKind) -> AbortHandle {
        let watcher = Watcher {
            client: self.client.clone(),
            source,
            path: source.watched(&self.namespace),
            sender: self.sender.clone(),
            workloads_listed: self.workloads_listed.clone(),
            was_restored: self.was_restored.clone(),
            version: None,
            newest: 0,
            backoff: MIN_BACKOFF,
        };
        self.tasks.spawn(watcher.run())
    }

    /// Whether the resourceVersion has gone back, as after a restore of etcd. No earlier observation can then be relied
    /// on.
    pub(crate) fn was_restored(&self) -> bool {
        self.was_restored.load(Ordering::Relaxed)
    }

    /// Starts and stops on-demand watches, so that exactly those in `demand` run.
    pub(crate) fn set_on_demand(&mut self, demand: &[Demand]) {
        self.on_demand.extract_if(.., |running, _| !demand.contains(running)).for_each(|(_, task)| task.abort());
        while self.tasks.try_join_next().is_some() {}
        for &wanted in demand {
            if !self.on_demand.contains_key(&wanted) {
                let task = self.spawn(wanted.0);
                self.on_demand.insert(wanted, task);
            }
        }
    }

    /// Waits for at least one observation, and appends all that are ready.
    pub(crate) async fn receive(&mut self, into: &mut Vec<Observed>) {
        self.received.recv_many(into, BUFFER_SIZE).await;
    }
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

struct Watcher {
    client: Client,
    source: WatchedKind,
    path: String,
    sender: mpsc::Sender<Observed>,
    workloads_listed: watch::Sender<bool>,
    /// The resourceVersion to resume from. None if the kind must be listed.
    version: Option<String>,
    /// The last resourceVersion that was seen.
    newest: u64,
    was_restored: Arc<AtomicBool>,
    backoff: Duration,
}

impl Watcher {
    async fn run(mut self) {
        // Jobs are listed after Workloads. A job without a known Workload is kept in full, to create the Workload from,
        // which costs memory.
        if matches!(self.source, WatchedKind::Job(_)) {
            drop(self.workloads_listed.subscribe().wait_for(|are_listed| *are_listed).await);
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
            let code = if let WatchError::Api(kube::Error::Api(status)) = &failure { status.code } else { 0 };
            // List again after an outage: a cluster that was restored meanwhile may have passed the old resourceVersion
            // again.
            let is_outage = matches!(code, 0 | 502 | 503) && self.backoff > MIN_BACKOFF;
            self.version.take_if(|_| is_outage || matches!(code, 404 | 410 | 504));
            if let Some(definition) = self.source.definition().filter(|_| code == 404) {
                self.deliver(Observation::Unserved).await;
                // Without the right to watch CRDs, this returns at once and the kind is polled.
                drop(tokio::time::timeout(WATCH_TIMEOUT, self.wait_for_crd(&definition)).await);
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
        if pin!(self.client.request_events::<Object>(request).await?).next().await.is_none() {
            self.backoff = MIN_BACKOFF;
        }
        Ok(())
    }

    async fn deliver(&self, observation: Observation) {
        // Sending fails only while this task is being aborted.
        drop(self.sender.send((self.source, observation)).await);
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
        let current = page.metadata.resource_version.as_ref().and_then(|version| version.parse::<u64>().ok());
        let Some(current) = current.filter(|current| *current < self.newest) else { return false };
        if !self.was_restored.swap(true, Ordering::Relaxed) {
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
        self.watch(version).await
    }

    async fn list_and_watch(&mut self) -> Result<(), WatchError> {
        let mut params = self.consistent_read(PAGE_SIZE);
        self.deliver(Observation::Listing).await;
        let mut page = self.page(&params).await?;
        self.has_gone_back(&page);
        let version = loop {
            for object in page.items.into_iter().flatten() {
                self.deliver(Observation::Present(Box::new(object))).await;
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break page.metadata.resource_version.unwrap_or_default();
            }
            page = self.page(&params).await?;
        };
        self.advance_to(version.clone());
        self.deliver(Observation::Listed).await;
        if self.source == WatchedKind::Workload {
            self.workloads_listed.send_replace(true);
        }
        self.watch(&version).await
    }

    /// Retries a page after a 429. On a busy server, a long list would never finish if each 429 restarted it.
    async fn page(&self, params: &ListParams) -> Result<Page<Object>, WatchError> {
        let mut attempts = 1..PAGE_ATTEMPTS;
        loop {
            let request = Request::new(&self.path).list(params)?;
            match tokio::time::timeout(LIST_TIMEOUT, self.client.request(request)).await? {
                Err(kube::Error::Api(status)) if status.code == 429 && attempts.next().is_some() => {
                    let asked = status.details.map_or(0, |details| details.retry_after_seconds);
                    tokio::time::sleep(Duration::from_secs(asked.into()).clamp(MIN_BACKOFF, MAX_BACKOFF)).await;
                }
                outcome => return Ok(outcome?),
            }
        }
    }

    async fn watch(&mut self, version: &str) -> Result<(), WatchError> {
        let params = WatchParams {
            field_selector: self.source.field_selector(),
            label_selector: self.source.label_selector(),
            timeout: Some(WATCH_SECONDS),
            ..WatchParams::default()
        };
        let request = Request::new(&self.path).watch(&params, version)?;
        let events = tokio::time::timeout(LIST_TIMEOUT, self.client.request_events::<Object>(request)).await??;
        let mut events = pin!(events);
        while let Some(event) = tokio::time::timeout(WATCH_TIMEOUT, events.next()).await? {
            let (version, observation) = match event? {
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
            if let Some(observation) = observation {
                self.deliver(observation).await;
            }
        }
        // A server that is shutting down ends each watch at once.
        tokio::time::sleep(MIN_BACKOFF).await;
        Ok(())
    }
}
