//! Wakes the deciding thread less often while the API server is the bottleneck.
//!
//! A wake-up with cold caches costs more CPU than the answer or watch event that caused it. With many requests under
//! way, the server has work for a while, so the thread naps and then takes all that has come at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// With fewer under way, a nap would leave the API server idle, or delay a lone admission.
const FEWEST_UNDER_WAY: usize = 4;
/// A nap is at most this fraction of the time that a request takes.
const NAPS_PER_REQUEST: u32 = 4;
const LONGEST_NAP: Duration = Duration::from_millis(25);

#[derive(Default)]
pub(super) struct Batching {
    /// A moving average.
    latency: Duration,
    nap_micros: Arc<AtomicU64>,
}

impl Batching {
    /// For the runtime to call when it has nothing left to run.
    pub(super) fn napper(&self) -> impl Fn() + Send + Sync + 'static {
        let micros = self.nap_micros.clone();
        move || std::thread::sleep(Duration::from_micros(micros.swap(0, Ordering::Relaxed)))
    }

    pub(super) fn note_latency(&mut self, latency: Duration) {
        self.latency = (self.latency * 7 + latency.min(LONGEST_NAP * NAPS_PER_REQUEST)) / 8;
    }

    /// Allows one nap, if it would cost nothing.
    pub(super) fn plan(&self, under_way: usize) {
        self.nap_micros.store(self.nap(under_way).subsec_micros().into(), Ordering::Relaxed);
    }

    fn nap(&self, under_way: usize) -> Duration {
        if under_way < FEWEST_UNDER_WAY { Duration::ZERO } else { self.latency / NAPS_PER_REQUEST }
    }
}

#[cfg(test)]
mod tests {
    use super::{Batching, Duration, LONGEST_NAP};

    #[test]
    fn a_lone_request_is_never_delayed_and_a_hung_server_makes_no_long_nap() {
        let mut batching = Batching::default();
        (0..100).for_each(|_| batching.note_latency(Duration::from_secs(30)));
        assert_eq!(batching.nap(1), Duration::ZERO);
        assert!((LONGEST_NAP / 2..=LONGEST_NAP).contains(&batching.nap(16)));
    }
}
