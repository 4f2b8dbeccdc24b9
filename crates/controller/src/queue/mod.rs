//! The work queue: which key is reconciled next, and what becomes of the request that it leads to.
//!
//! The queue holds keys, not writes. What to write is worked out when a key's turn comes. So several changes to an
//! object lead to one write, and the queue never grows past the number of objects.

mod debounce;
mod events;
mod in_flight;
mod lanes;
mod timers;

use std::sync::Arc;

use jiff::Timestamp;

pub(crate) use self::debounce::{Debounce, Versions};
pub(crate) use self::events::{CREATED_WORKLOAD, Events, NOT_QUEUED, ObjectEvent};
pub(crate) use self::in_flight::InFlight;
pub(crate) use self::lanes::Lane;
use self::lanes::Lanes;
pub(crate) use self::timers::{Timers, next_second};
use crate::change::Change;
use crate::ids::{Key, WorkloadId};
use crate::object::Meta;
use crate::request::{Outcome, Request, Verb};

/// What a reconciler returns.
pub(crate) enum Action {
    /// Nothing is to be done until something changes.
    Done,
    /// Nothing is to be done until something changes or this time comes.
    RequeueAt(Timestamp),
    /// Only the Workload's reason for waiting is out of date. That is written from the lane for reasons.
    Defer,
    Send(Box<Outgoing>),
}

pub(crate) struct Outgoing {
    request: Request,
    /// The resourceVersion that the request is conditional on.
    version: Arc<str>,
    /// These are recorded only if the request changes the object.
    events: Vec<ObjectEvent>,
    /// Whether it only says why a Workload waits. Any other request is as urgent as its key.
    is_only_reason: bool,
}

impl Action {
    pub(crate) fn wait_until(time: Option<Timestamp>) -> Self {
        time.map_or(Self::Done, Self::RequeueAt)
    }

    /// `seen` is the version of the object that the request was worked out from.
    pub(crate) fn send(request: Request, seen: &Meta) -> Self {
        let version = seen.resource_version.clone();
        Self::Send(Box::new(Outgoing { request, version, events: Vec::new(), is_only_reason: false }))
    }

    /// Records these Events once the request has changed the object.
    pub(crate) fn with_events(mut self, events: impl IntoIterator<Item = ObjectEvent>) -> Self {
        if let Self::Send(outgoing) = &mut self {
            outgoing.events.extend(events);
        }
        self
    }

    /// Marks a request that only says why a Workload waits, and so is not urgent.
    pub(crate) fn only_reason(mut self, is_only_reason: bool) -> Self {
        if let Self::Send(outgoing) = &mut self {
            outgoing.is_only_reason = is_only_reason;
        }
        self
    }
}

/// Goes out with a request, and must be handed back with the request's outcome.
#[derive(Debug, Default)]
pub(crate) struct Ticket {
    /// None for an Event.
    origin: Option<(Key, Lane)>,
    serial: u64,
    version: Arc<str>,
    events: Vec<ObjectEvent>,
}

impl Ticket {
    /// None for an Event.
    pub(crate) fn lane(&self) -> Option<Lane> {
        self.origin.map(|(_, lane)| lane)
    }

    pub(crate) fn is_urgent(&self) -> bool {
        self.lane() == Some(Lane::Urgent)
    }
}

/// What the queue has made of an [`Action`].
pub(crate) enum Dispatch {
    Nothing,
    Send(Ticket, Request),
    /// The same write has lately had no effect, so it counts as refused without being sent.
    Refuse(Ticket, Outcome),
}

/// The outcome of a key's latest request, for the key's reconciler.
pub(crate) struct Response {
    pub(crate) key: Key,
    pub(crate) verb: Verb,
    pub(crate) outcome: Outcome,
    is_new_refusal: bool,
}

impl Response {
    /// Why a write was refused, unless that has been reported lately.
    pub(crate) fn refusal_to_report(&self) -> Option<&str> {
        match &self.outcome {
            Outcome::Refused(why) if self.is_new_refusal && self.verb.is_write() => Some(why),
            _ => None,
        }
    }
}

pub(crate) struct WorkQueue {
    pub(crate) now: Timestamp,
    lanes: Lanes,
    pub(crate) in_flight: InFlight,
    pub(crate) events: Events,
}

impl WorkQueue {
    pub(crate) fn new(events: Events, now: Timestamp) -> Self {
        Self { now, lanes: Lanes::default(), in_flight: InFlight::default(), events }
    }

    pub(crate) fn on_change(&mut self, change: &Change) {
        match *change {
            Change::NewVersion(key) => self.in_flight.note_new_version(key),
            Change::Removed(key) => self.forget(key),
            _ => {}
        }
    }

    /// Has the key reconciled.
    pub(crate) fn add(&mut self, key: impl Into<Key>) {
        let key = key.into();
        self.lanes.push(Lane::of(key), key, self.now);
    }

    pub(crate) fn add_all<K: Into<Key>>(&mut self, keys: impl IntoIterator<Item = K>) {
        keys.into_iter().for_each(|key| self.add(key));
    }

    /// Has a Workload reconciled when there is time, since at most its reason for waiting has changed.
    pub(crate) fn add_for_reason(&mut self, id: WorkloadId) {
        self.lanes.push(Lane::Reasons, id.into(), self.now);
    }

    /// Has the key reconciled without waiting for the watch. That is right after a read, which changes nothing.
    pub(crate) fn retry_now(&mut self, key: Key) {
        self.in_flight.end_backoff(key, self.now);
        self.add(key);
    }

    /// Drops the request and the timer of a key whose object is gone.
    pub(crate) fn forget(&mut self, key: Key) {
        self.in_flight.clear(key);
        self.in_flight.note_up_to_date(key);
        self.lanes.timers.set(key, None);
    }

    pub(crate) fn record_event(&mut self, event: ObjectEvent) {
        self.events.push(event, self.now);
    }

    /// Adds the keys whose time has come.
    pub(crate) fn fire_timers(&mut self) {
        while let Some(key) = self.lanes.timers.pop_due(self.now) {
            self.add(key);
        }
    }

    /// Drops all keys and timers.
    pub(crate) fn clear(&mut self) {
        self.lanes = Lanes::default();
    }

    /// The next key to reconcile, and the lane that it came from. Without `has_spare_room`, only an urgent key.
    pub(crate) fn pop(&mut self, has_spare_room: bool) -> Option<(Key, Lane)> {
        loop {
            let (key, lane) = self.lanes.pop(self.now, has_spare_room)?;
            if !self.in_flight.is_busy(key, self.now) {
                return Some((key, lane));
            }
            self.lanes.timers.set(key, self.in_flight.retry_at(key));
        }
    }

    /// Acts on what the key's reconciler has returned.
    pub(crate) fn dispatch(&mut self, key: Key, action: Action) -> Dispatch {
        match action {
            Action::Done => self.lanes.timers.set(key, None),
            Action::RequeueAt(time) => self.lanes.timers.set(key, Some(time)),
            Action::Defer => self.lanes.push(Lane::Reasons, key, self.now),
            Action::Send(outgoing) => return self.start(key, *outgoing),
        }
        self.in_flight.note_up_to_date(key);
        Dispatch::Nothing
    }

    fn start(&mut self, key: Key, Outgoing { request, version, events, is_only_reason }: Outgoing) -> Dispatch {
        let lane = if is_only_reason { Lane::Reasons } else { Lane::of(key) };
        let (serial, is_worth_sending) = self.in_flight.start(key, &request, &version, self.now);
        self.lanes.timers.set(key, None);
        let ticket = Ticket { origin: Some((key, lane)), serial, version, events };
        if !is_worth_sending {
            return Dispatch::Refuse(ticket, Outcome::Refused(in_flight::NO_EFFECT.to_owned()));
        }
        self.lanes.note_sent(lane, self.now);
        Dispatch::Send(ticket, request)
    }

    /// Records the outcome of a request. None if no reconciler waits for it.
    pub(crate) fn finish(&mut self, ticket: Ticket, outcome: Outcome) -> Option<Response> {
        let Some((key, _)) = ticket.origin else {
            self.events.note_outcome(&outcome);
            return None;
        };
        if matches!(&outcome, Outcome::Done(object) if object.meta.resource_version != ticket.version) {
            ticket.events.into_iter().for_each(|event| self.record_event(event));
        }
        let finished = self.in_flight.finish((key, ticket.serial), ticket.version, &outcome, self.now)?;
        self.lanes.timers.set(key, Some(finished.retry_at));
        Some(Response { key, verb: finished.verb, outcome, is_new_refusal: finished.is_new_refusal })
    }

    /// The request for the next Event, if there is room and time for one.
    pub(crate) fn next_event(&mut self, has_spare_room: bool) -> Option<(Ticket, Request)> {
        let is_quiet = self.is_quiet();
        let request = has_spare_room.then(|| self.events.next_request(self.now, is_quiet)).flatten()?;
        Some((Ticket::default(), request))
    }

    /// Whether no urgent request has been sent just now.
    fn is_quiet(&self) -> bool {
        self.lanes.is_quiet(self.now)
    }

    /// How many items wait in the lane, and since when the first has. None stands for the queue of Events.
    pub(crate) fn backlog(&self, lane: Option<Lane>) -> (usize, Option<Timestamp>) {
        lane.map_or_else(|| self.events.backlog(), |lane| self.lanes.backlog(lane))
    }

    pub(crate) fn next_deadline(&self) -> Option<Timestamp> {
        let of_events = self.events.next_deadline(self.lanes.quiet_at(), self.now);
        self.lanes.next_deadline(self.now).into_iter().chain(of_events).min()
    }
}
