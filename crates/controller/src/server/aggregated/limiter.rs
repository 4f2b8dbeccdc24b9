//! Runs expensive queries one at a time, on a snapshot and off the scheduler's thread.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use tokio::sync::Mutex;

use crate::query::View;
use crate::server::error::ApiError;
use crate::server::queries::QuerySender;

const TIMEOUT: Duration = Duration::from_secs(15);
/// While urgent writes wait for their turn, the next query waits for this many times as long as the last one took.
const COOLDOWN_FACTOR: u32 = 9;
/// Even a quick query costs the API server and the client some work. At this pace, 64 waiting queries are still
/// answered within [`TIMEOUT`].
const MIN_COOLDOWN: Duration = Duration::from_millis(200);
const MAX_COOLDOWN: Duration = Duration::from_secs(4);

/// Limits the memory and the CPU for queries to one snapshot and one thread. Holds the end of the cooldown.
pub(super) struct QueryLimiter(Arc<Mutex<Instant>>);

impl Default for QueryLimiter {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }
}

impl QueryLimiter {
    pub(super) async fn run<Snapshot: Send + 'static, T: Send + 'static>(
        &self,
        queries: &QuerySender,
        take_snapshot: impl FnOnce(&View) -> Snapshot + Send + 'static,
        compute: impl FnOnce(Snapshot) -> T + Send + 'static,
    ) -> Result<T, ApiError> {
        let busy = |_| ApiError::new(StatusCode::TOO_MANY_REQUESTS, "Berth has too many queries to answer; try again");
        let mut cooldown_until = tokio::time::timeout(TIMEOUT, self.0.clone().lock_owned()).await.map_err(busy)?;
        tokio::time::sleep_until((*cooldown_until).into()).await;
        let started = Instant::now();
        let (snapshot, is_busy) = queries.ask(move |view| (take_snapshot(view), view.has_urgent_backlog())).await?;
        // The lock is held until the computation ends, even if the client has disconnected.
        let computing = tokio::task::spawn_blocking(move || {
            let answer = compute(snapshot);
            *cooldown_until = Instant::now()
                + if is_busy {
                    (started.elapsed() * COOLDOWN_FACTOR).clamp(MIN_COOLDOWN, MAX_COOLDOWN)
                } else {
                    Duration::ZERO
                };
            answer
        });
        computing
            .await
            .map_err(|_| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "Berth could not compute the answer"))
    }
}
