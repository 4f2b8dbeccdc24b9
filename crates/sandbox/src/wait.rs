//! Polling, with a deadline.

use std::time::Duration;

use tokio::time::{Instant, sleep};

/// Generous, because parallel tests may share two cores with a compiler.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(180);

pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Paces a polling loop.
pub(crate) struct Attempts {
    deadline: Instant,
}

impl Attempts {
    pub(crate) fn within(limit: Duration) -> Self {
        Self { deadline: Instant::now() + limit }
    }

    /// Pauses, and says whether there is time for another attempt.
    pub(crate) async fn again(&self) -> bool {
        sleep(POLL_INTERVAL).await;
        Instant::now() < self.deadline
    }
}
