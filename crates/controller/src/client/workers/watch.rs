//! Lists and watches a selection of objects, and says when that fails. After any failure it lists again.

use std::collections::VecDeque;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::Client;
use kube::core::params::{ListParams, WatchParams};
use kube::core::{Request, WatchEvent};
use tokio::time::{sleep, timeout};

use super::describe;
use crate::client::calls::Page;
use crate::object::Object;
use crate::watched_kind::Observation;

const PAGE_SIZE: u32 = 250;
const WATCH_SECONDS: u32 = 290;
/// A server that sends nothing for this long has gone.
const SILENCE: Duration = Duration::from_secs(305);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const MIN_PAUSE: Duration = Duration::from_millis(200);
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// A missing CRD or right is not mended quickly.
const MAX_PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(30);

pub(super) struct Selection {
    pub(super) path: String,
    pub(super) labels: Option<String>,
    pub(super) fields: Option<String>,
}

pub(super) enum Step {
    Observed(Observation),
    Broken,
    /// `code` is 0 if the server has not answered.
    CannotList {
        code: u16,
        message: String,
    },
}

pub(super) struct Watch {
    client: Client,
    selection: Selection,
    listed: VecDeque<Observation>,
    /// None if the objects must be listed.
    version: Option<String>,
    events: Option<BoxStream<'static, kube::Result<WatchEvent<Object>>>>,
    /// Before the next list.
    pause: Duration,
}

/// Turns any failure into its status code and its message.
async fn within<T>(limit: Duration, call: impl Future<Output = kube::Result<T>>) -> Result<T, (u16, String)> {
    let result = timeout(limit, call).await.map_err(|_| (0, "the API server is silent".to_owned()))?;
    result.map_err(|error| (if let kube::Error::Api(status) = &error { status.code } else { 0 }, describe(&error)))
}

impl Watch {
    pub(super) fn new(client: Client, selection: Selection) -> Self {
        Self { client, selection, listed: VecDeque::new(), version: None, events: None, pause: Duration::ZERO }
    }

    pub(super) async fn next(&mut self) -> Step {
        loop {
            if let Some(observation) = self.listed.pop_front() {
                return Step::Observed(observation);
            }
            let Some(version) = self.version.clone() else {
                sleep(self.pause).await;
                let Err((code, message)) = self.list().await else { continue };
                self.pause = (self.pause * 2)
                    .clamp(MIN_PAUSE, if matches!(code, 403 | 404) { MAX_PAUSE_AFTER_REFUSAL } else { MAX_PAUSE });
                return Step::CannotList { code, message };
            };
            match self.next_event(&version).await {
                Ok(Some(observation)) => return Step::Observed(observation),
                Ok(None) => {}
                Err((code, message)) => {
                    (self.version, self.events) = (None, None);
                    self.pause = (self.pause * 2).clamp(MIN_PAUSE, MAX_PAUSE);
                    return if code == 403 { Step::CannotList { code, message } } else { Step::Broken };
                }
            }
        }
    }

    async fn list(&mut self) -> Result<(), (u16, String)> {
        let Selection { path, labels, fields } = &self.selection;
        let mut params = ListParams {
            label_selector: labels.clone(),
            field_selector: fields.clone(),
            limit: Some(PAGE_SIZE),
            ..ListParams::default()
        };
        let (mut listed, client) = (VecDeque::from([Observation::Listing]), self.client.clone());
        loop {
            let request = Request::new(path).list(&params).map_err(|error| (0, error.to_string()))?;
            let page: Page<Object> = within(REQUEST_TIMEOUT, client.request(request)).await?;
            listed.extend(page.items.into_iter().flatten().map(|object| Observation::Present(Box::new(object))));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                listed.push_back(Observation::Listed);
                (self.listed, self.version) = (listed, Some(page.metadata.resource_version.unwrap_or_default()));
                return Ok(());
            }
        }
    }

    /// None after a bookmark, and when a watch begins or ends.
    async fn next_event(&mut self, version: &str) -> Result<Option<Observation>, (u16, String)> {
        let Some(events) = &mut self.events else {
            let (Selection { path, labels, fields }, client) = (&self.selection, self.client.clone());
            let params = WatchParams {
                label_selector: labels.clone(),
                field_selector: fields.clone(),
                timeout: Some(WATCH_SECONDS),
                ..WatchParams::default()
            };
            let request = Request::new(path).watch(&params, version).map_err(|error| (0, error.to_string()))?;
            self.events = Some(within(REQUEST_TIMEOUT, client.request_events(request)).await?.boxed());
            return Ok(None);
        };
        let (version, observation) = match within(SILENCE, async { events.next().await.transpose() }).await? {
            Some(WatchEvent::Added(object) | WatchEvent::Modified(object)) => {
                (object.meta.resource_version.to_string(), Some(Observation::Present(Box::new(object))))
            }
            Some(WatchEvent::Deleted(object)) => {
                (object.meta.resource_version.to_string(), Some(Observation::Deleted(Box::new(object))))
            }
            Some(WatchEvent::Bookmark(bookmark)) => (bookmark.metadata.resource_version, None),
            Some(WatchEvent::Error(status)) => return Err((status.code, status.message)),
            None => {
                // A server that is shutting down ends each watch at once.
                sleep(MIN_PAUSE).await;
                self.events = None;
                return Ok(None);
            }
        };
        (self.version, self.pause) = (Some(version), Duration::ZERO);
        Ok(observation)
    }
}
