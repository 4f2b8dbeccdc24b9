//! Runs read-only queries on the scheduler's thread, at a pace that leaves most of its time for scheduling.

use std::time::{Duration, Instant};

use http::StatusCode;
use tokio::sync::{mpsc, oneshot};

use super::error::ApiError;
use crate::query::View;

const CAPACITY: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(20);
/// After a query, the next one waits for this many times as long as that query took.
const COOLDOWN_FACTOR: u32 = 4;

/// It gets no view while the controller is still reading the cluster.
type Query = Box<dyn FnOnce(Option<&View>) + Send>;

#[derive(Clone)]
pub(crate) struct QuerySender(mpsc::Sender<Query>);

pub(crate) struct QueryReceiver {
    received: mpsc::Receiver<Query>,
    next: Option<Query>,
    cooldown_until: Instant,
}

pub(crate) fn channel() -> (QuerySender, QueryReceiver) {
    let (sender, received) = mpsc::channel(CAPACITY);
    (QuerySender(sender), QueryReceiver { received, next: None, cooldown_until: Instant::now() })
}

impl QuerySender {
    pub(super) async fn ask<T: Send + 'static>(
        &self,
        query: impl FnOnce(&View) -> T + Send + 'static,
    ) -> Result<T, ApiError> {
        let (reply, answer) = oneshot::channel();
        let sent = self.0.try_send(Box::new(move |view| {
            if let Some(view) = view.filter(|_| !reply.is_closed()) {
                drop(reply.send(query(view)));
            }
        }));
        let unavailable = |why| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, why);
        sent.map_err(|_| {
            ApiError::new(StatusCode::TOO_MANY_REQUESTS, "Berth has too many queries to answer; try again")
        })?;
        let answer =
            tokio::time::timeout(TIMEOUT, answer).await.map_err(|_| unavailable("Berth is busy; try again"))?;
        answer.map_err(|_| unavailable("Berth is still reading the cluster; try again"))
    }
}

impl QueryReceiver {
    /// Resolves when a query is ready to be answered.
    pub(crate) async fn wait(&mut self) {
        if self.cooldown_until > Instant::now() {
            tokio::time::sleep_until(self.cooldown_until.into()).await;
        }
        self.next = self.received.recv().await;
        if self.next.is_none() {
            std::future::pending().await
        }
    }

    pub(crate) fn answer(&mut self, view: Option<&View>) {
        let started = Instant::now();
        // Under load the scheduler's loop never reaches `wait`, so the channel is polled here too.
        let waiting = || (self.cooldown_until <= started).then(|| self.received.try_recv().ok()).flatten();
        if let Some(query) = self.next.take().or_else(waiting) {
            query(view);
            self.cooldown_until = Instant::now() + started.elapsed() * COOLDOWN_FACTOR;
        }
    }
}
