//! Limits the scheduler's requests by the rate in `clientConnection`, by a window of requests in flight, and by 429s.

use std::time::{Duration, Instant};

use berth_api::config::RateLimit;

/// Enough to keep an API server busy, and few enough for one client's share of it.
const MAX_IN_FLIGHT: f64 = 16.0;
/// The rest of the window is reserved for urgent requests.
const MAX_NOT_URGENT: usize = 6;

pub(super) struct Throttle {
    limit: Option<RateLimit>,
    tokens: f64,
    refilled_at: Instant,
    /// How many requests may be in flight. It halves with each 429, and grows back with each other response.
    window: f64,
    paused_until: Instant,
    in_flight: usize,
    not_urgent: usize,
}

impl Throttle {
    pub(super) fn new(limit: Option<RateLimit>, now: Instant) -> Self {
        let tokens = limit.as_ref().map_or(f64::INFINITY, |limit| limit.burst.into());
        Self { limit, tokens, refilled_at: now, window: MAX_IN_FLIGHT, paused_until: now, in_flight: 0, not_urgent: 0 }
    }

    pub(super) fn has_room(&mut self, now: Instant) -> bool {
        if let Some(limit) = &self.limit {
            let earned = now.duration_since(self.refilled_at).as_secs_f64() * limit.qps;
            (self.tokens, self.refilled_at) = ((self.tokens + earned).min(limit.burst.into()), now);
        }
        self.tokens >= 1.0 && self.in_flight < self.window as usize && self.paused_until <= now
    }

    pub(super) fn has_spare_room(&self) -> bool {
        self.not_urgent < MAX_NOT_URGENT
    }

    pub(super) fn is_idle(&self) -> bool {
        self.in_flight == 0
    }

    pub(super) fn record_sent(&mut self, is_urgent: bool) {
        self.tokens -= 1.0;
        self.in_flight += 1;
        self.not_urgent += usize::from(!is_urgent);
    }

    /// `retry_after` is set for a 429. If the window is down to one request, nothing is sent for that long.
    pub(super) fn record_response(&mut self, was_urgent: bool, retry_after: Option<Duration>, now: Instant) {
        self.in_flight -= 1;
        self.not_urgent -= usize::from(!was_urgent);
        match retry_after {
            Some(delay) if self.window < 2.0 => self.paused_until = now + delay,
            Some(_) => self.window /= 2.0,
            None => self.window = (self.window + 1.0 / self.window).min(MAX_IN_FLIGHT),
        }
    }

    /// How long until the next token or the end of a `Retry-After`. None if neither holds requests back.
    pub(super) fn delay(&self, now: Instant) -> Option<Duration> {
        let for_token = self.limit.as_ref().filter(|_| self.tokens < 1.0).map(|limit| (1.0 - self.tokens) / limit.qps);
        let for_token = for_token.map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
        for_token.max(self.paused_until.checked_duration_since(now))
    }
}

#[cfg(test)]
mod tests {
    use super::{Duration, Instant, RateLimit, Throttle};

    fn send_all(throttle: &mut Throttle, now: Instant) -> usize {
        std::iter::from_fn(|| throttle.has_room(now).then(|| throttle.record_sent(true))).count()
    }

    #[test]
    fn a_burst_goes_at_once_and_the_rest_at_the_rate() {
        let start = Instant::now();
        let mut throttle = Throttle::new(Some(RateLimit { qps: 2.0, burst: 3 }), start);
        assert_eq!(send_all(&mut throttle, start), 3);
        assert_eq!(throttle.delay(start), Some(Duration::from_millis(500)));
        assert_eq!(send_all(&mut throttle, start + Duration::from_secs(1)), 2);
    }

    #[test]
    fn each_429_halves_the_window_until_requests_pause_for_retry_after() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        let mut throttle = Throttle::new(None, start);
        for _ in 0..send_all(&mut throttle, start) {
            throttle.record_response(true, Some(second), start);
        }
        assert_eq!(send_all(&mut throttle, start), 0);
        assert_eq!(send_all(&mut throttle, start + second), 1);
    }
}
