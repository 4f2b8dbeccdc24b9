//! Decides when the controller leads, when it starts over, and which of its requests go out with what timeout.
//!
//! It does no I/O and has no clock of its own. `event_loop` connects it to a cluster, and the simulation to a model.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Error;
use super::lease::Leadership;
use super::throttle::Throttle;
use crate::controller::Controller;
use crate::live_settings::LiveSettings;
use crate::queue::Ticket;
use crate::reconcilers::multikueue::RemoteTicket;
use crate::request::{Outcome, Request};
use crate::watched_kind::{Observation, WatchedKind};

/// The longest that a request may take, here and in the API server.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// The controller goes by the wall clock. The lease, the throttle and timeouts go by the monotonic clock.
#[derive(Clone, Copy)]
pub(crate) struct Now {
    pub(crate) wall: Timestamp,
    pub(crate) monotonic: Instant,
}

/// What the rest of the process says at the start of a turn.
pub(crate) struct Inputs {
    /// Settings count as new if they are in another `Arc`.
    pub(crate) settings: Arc<LiveSettings>,
    /// None without leader election.
    pub(crate) leadership: Option<Leadership>,
    /// Whether the watches have noticed a restore of etcd.
    pub(crate) was_restored: bool,
}

/// What the caller must do after a turn.
pub(crate) struct Turn {
    /// Whether the controller has forgotten the cluster, so that anything copied from it must be dropped too.
    pub(crate) has_started_over: bool,
    /// If set, all watches must be replaced by new ones, and their unread events discarded. The new watches of these
    /// kinds may resume from the last event that was read.
    pub(crate) restart_watches: Option<Vec<WatchedKind>>,
    pub(crate) requests: Vec<(Attempt, Request)>,
    /// For the workers of MultiKueue. The throttle is for this cluster, and does not count them.
    pub(crate) remote_requests: Vec<(Attempt<RemoteTicket>, Request)>,
    /// When the next turn is due if no input, watch event or response arrives before.
    pub(crate) wake_after: Option<Duration>,
}

/// Goes out with a request, and must be handed to [`Driver::finish`] with the request's outcome.
pub(crate) struct Attempt<T = Ticket> {
    pub(crate) ticket: T,
    pub(crate) sent_at: Instant,
    pub(crate) timeout: Duration,
}

pub(crate) struct Driver {
    pub(crate) controller: Controller,
    /// The settings that the controller runs with.
    pub(crate) settings: Arc<LiveSettings>,
    is_leading: bool,
    throttle: Throttle,
    /// Until when the API server may still store an urgent write whose outcome is unknown.
    writes_may_land_until: Instant,
    /// The outstanding requests that create a job on a worker.
    remote_starts: usize,
}

impl Driver {
    /// `instance` names this process in Events.
    pub(crate) fn new(settings: Arc<LiveSettings>, instance: String, now: Now) -> Self {
        Self {
            controller: Controller::new(settings.settings.clone(), instance, now.wall),
            throttle: Throttle::new(settings.settings.rate_limit, now.monotonic),
            settings,
            is_leading: false,
            remote_starts: 0,
            writes_may_land_until: now.monotonic,
        }
    }

    pub(crate) fn observe(&mut self, events: impl IntoIterator<Item = (WatchedKind, Observation)>, now: Now) {
        self.controller.set_time(now.wall);
        events.into_iter().for_each(|(kind, observation)| self.controller.observe(kind, observation));
    }

    /// Acts on all that has happened since the last turn. It reads `clock` before each request, since scheduling can
    /// take so long that the lease expires meanwhile.
    pub(crate) fn turn(&mut self, inputs: Inputs, clock: impl Fn() -> Now) -> Result<Turn, Error> {
        // New settings, or a restore of etcd, are a failover within the process. So nothing more is sent, and once no
        // write can still land, the cluster is read anew.
        let is_outdated = inputs.was_restored || !Arc::ptr_eq(&inputs.settings, &self.settings);
        let has_started_over = is_outdated && self.is_settled(clock().monotonic);
        if has_started_over {
            self.settings = inputs.settings;
            self.controller.start_over(self.settings.settings.clone());
            self.is_leading = false;
        }
        let restart_watches = self.follow_election(inputs.leadership)?.or_else(|| has_started_over.then(Vec::new));
        self.controller.advance(clock().wall);
        if is_outdated && !has_started_over {
            // The controller's deadlines are left out. What is due cannot be sent, and would make the loop spin.
            let wake_after = self.writes_may_land_until.checked_duration_since(clock().monotonic);
            return Ok(Turn {
                has_started_over,
                restart_watches,
                requests: Vec::new(),
                remote_requests: Vec::new(),
                wake_after,
            });
        }
        let requests = Vec::from_iter(std::iter::from_fn(|| self.next_request(inputs.leadership, &clock)));
        let remote_requests =
            Vec::from_iter(std::iter::from_fn(|| self.next_remote_request(inputs.leadership, clock())));
        Ok(Turn {
            has_started_over,
            restart_watches,
            requests,
            remote_requests,
            wake_after: self.time_to_next_deadline(clock()),
        })
    }

    pub(crate) fn finish(&mut self, Attempt { ticket, sent_at, timeout }: Attempt, outcome: Outcome, now: Now) {
        let retry_after = if let Outcome::Throttled(delay) = outcome { Some(delay) } else { None };
        self.throttle.record_response(ticket.is_urgent(), retry_after, now.monotonic);
        if matches!(outcome, Outcome::Unknown(_)) && ticket.is_urgent() {
            self.writes_may_land_until = self.writes_may_land_until.max(sent_at + timeout);
        }
        self.controller.finish_request(ticket, outcome, now.wall);
    }

    pub(crate) fn finish_remote(
        &mut self,
        Attempt { ticket, sent_at, timeout }: Attempt<RemoteTicket>,
        outcome: &Outcome,
        now: Now,
    ) {
        self.remote_starts -= usize::from(ticket.starts_job);
        if matches!(outcome, Outcome::Unknown(_)) && ticket.starts_job {
            self.writes_may_land_until = self.writes_may_land_until.max(sent_at + timeout);
        }
        self.controller.finish_remote_request(ticket, outcome, now.wall);
    }

    fn next_remote_request(
        &mut self,
        leadership: Option<Leadership>,
        now: Now,
    ) -> Option<(Attempt<RemoteTicket>, Request)> {
        let timeout = self.write_timeout(leadership, now.monotonic)?;
        let (ticket, request) = self.controller.next_remote_request()?;
        self.remote_starts += usize::from(ticket.starts_job);
        Some((Attempt { ticket, sent_at: now.monotonic, timeout }, request))
    }

    /// Whether no request is in flight and no urgent write can still land. Only then may the lease be released.
    pub(crate) fn is_settled(&self, now: Instant) -> bool {
        self.throttle.is_idle() && self.remote_starts == 0 && self.writes_may_land_until <= now
    }

    /// If the controller has just taken the lead, returns the kinds whose watches may resume.
    fn follow_election(&mut self, leadership: Option<Leadership>) -> Result<Option<Vec<WatchedKind>>, Error> {
        match leadership {
            Some(Leadership::Lost | Leadership::Resigned) => Err(Error::Deposed),
            Some(Leadership::Leading { .. }) | None if !self.is_leading && !self.settings.must_yield => {
                self.is_leading = true;
                Ok(Some(self.controller.lead()))
            }
            _ => Ok(None),
        }
    }

    fn next_request(&mut self, leadership: Option<Leadership>, clock: impl Fn() -> Now) -> Option<(Attempt, Request)> {
        if !self.throttle.has_room(clock().monotonic) {
            return None;
        }
        let (ticket, request) = self.controller.next_request(self.throttle.has_spare_room())?;
        let now = clock();
        let Some(timeout) = self.write_timeout(leadership, now.monotonic) else {
            self.controller.finish_request(ticket, Outcome::Throttled(Duration::ZERO), now.wall);
            return None;
        };
        self.throttle.record_sent(ticket.is_urgent());
        Some((Attempt { ticket, sent_at: now.monotonic, timeout }, request))
    }

    /// How long a write that is sent now may take, so that it cannot land under the next leader. None if the lease
    /// allows no write.
    fn write_timeout(&self, leadership: Option<Leadership>, now: Instant) -> Option<Duration> {
        let Some((leadership, rules)) = leadership.zip(self.settings.settings.leader_election.as_ref()) else {
            return Some(REQUEST_TIMEOUT);
        };
        let Leadership::Leading { valid_until } = leadership else { return None };
        let left = valid_until.checked_duration_since(now)?;
        Some(REQUEST_TIMEOUT.min(left + rules.lease_duration.saturating_sub(rules.renew_deadline)))
    }

    fn time_to_next_deadline(&self, now: Now) -> Option<Duration> {
        let time_to = |deadline: Timestamp| deadline.duration_since(now.wall).try_into().unwrap_or_default();
        self.controller.next_deadline().map(time_to).into_iter().chain(self.throttle.delay(now.monotonic)).min()
    }
}
