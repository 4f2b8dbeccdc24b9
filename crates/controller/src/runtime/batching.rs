//! Wakes the scheduler's thread less often while the API server is the bottleneck.
//!
//! A wake-up with cold CPU caches costs more than handling the response or watch event that caused it. With many
//! requests in flight, the API server has work for a while. So the thread sleeps, and then handles everything that has
//! arrived.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// With fewer requests in flight, sleeping would leave the API server idle or delay a single admission.
const MIN_IN_FLIGHT: usize = 4;
/// A sleep lasts a request's latency divided by this.
const SLEEPS_PER_REQUEST: u32 = 4;
const MAX_SLEEP: Duration = Duration::from_millis(25);

#[derive(Default)]
pub(super) struct Batching {
    /// A moving average.
    latency: Duration,
    sleep_micros: Arc<AtomicU64>,
}

impl Batching {
    /// The hook for tokio to call when the thread has nothing left to run.
    pub(super) fn park_hook(&self) -> impl Fn() + Send + Sync + 'static {
        let micros = self.sleep_micros.clone();
        move || std::thread::sleep(Duration::from_micros(micros.swap(0, Ordering::Relaxed)))
    }

    pub(super) fn record_latency(&mut self, latency: Duration) {
        self.latency = (self.latency * 7 + latency.min(MAX_SLEEP * SLEEPS_PER_REQUEST)) / 8;
    }

    /// Lets the next call of the hook sleep, if enough requests are in flight.
    pub(super) fn allow_sleep(&self, in_flight: usize) {
        self.sleep_micros.store(self.sleep_time(in_flight).subsec_micros().into(), Ordering::Relaxed);
    }

    fn sleep_time(&self, in_flight: usize) -> Duration {
        if in_flight < MIN_IN_FLIGHT { Duration::ZERO } else { self.latency / SLEEPS_PER_REQUEST }
    }
}

#[cfg(test)]
mod tests {
    use super::{Batching, Duration, MAX_SLEEP};

    #[test]
    fn a_single_request_is_never_delayed_and_a_hung_server_causes_no_long_sleep() {
        let mut batching = Batching::default();
        (0..100).for_each(|_| batching.record_latency(Duration::from_secs(30)));
        assert_eq!(batching.sleep_time(1), Duration::ZERO);
        assert!((MAX_SLEEP / 2..=MAX_SLEEP).contains(&batching.sleep_time(16)));
    }
}
