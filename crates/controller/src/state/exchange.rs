//! One request at a time for each object, and what its outcome means.
//!
//! A write is settled once the object's resourceVersion has moved: it has then landed, or never can. Until then the
//! object rests, and is only written again, under the same condition, if that takes too long.
//!
//! A write can be accepted and yet have no effect, if the CRD lacks a field or a webhook undoes the change. Such a
//! write counts as refused, and is tried again only rarely, in case the CRD or the webhook was mended.

use std::sync::Arc;
use std::time::Duration;

use berth_model::jobs::POD;
use berth_report::pod_diagnosis::FAILED_UPDATE;
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::events::ObjectEvent;
use super::lanes::Lane;
use super::{Id, State};
use crate::lifecycle::{Event, after};
use crate::object::Meta;
use crate::request::{Outcome, Request, Verb};

/// How long the watch gets to show a change that is known to have been made.
const ECHO_PATIENCE: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// After this many writes without effect, the next is held back. An apply of a status is tried again as a patch.
const TRIES_WITHOUT_EFFECT: u32 = 2;
const PAUSE_WITHOUT_EFFECT: Duration = Duration::from_secs(600);
/// The API server keeps an Event for an hour, and `berth why` reads it.
const REMINDER_PERIOD: Duration = Duration::from_secs(1800);
const NO_EFFECT: &str = "the API server accepts the change and does not store it; an administrator must check that \
                         the CRD has the fields that Berth writes, and that no mutating webhook undoes them";

/// What looking at an object has led to.
pub(super) enum Move {
    Rest(Option<Timestamp>),
    /// There is something to write, but it is not urgent.
    Defer,
    Send(Box<Sending>),
}

pub(super) struct Sending {
    request: Request,
    /// Of the object that the request is conditional on.
    version: Arc<str>,
    events: Vec<ObjectEvent>,
    /// Whether it only says why a Workload waits. Any other request is as urgent as its kind of object.
    is_only_reason: bool,
}

impl Move {
    pub(super) fn send(request: Request, version: &Arc<str>, events: Vec<ObjectEvent>) -> Self {
        Self::Send(Box::new(Sending { request, version: version.clone(), events, is_only_reason: false }))
    }

    pub(super) fn send_reason(request: Request, version: &Arc<str>, events: Vec<ObjectEvent>) -> Self {
        Self::Send(Box::new(Sending { request, version: version.clone(), events, is_only_reason: true }))
    }
}

/// Comes back with a request's outcome.
#[derive(Debug, Default)]
pub(crate) struct Ticket {
    /// None for an Event.
    subject: Option<(Id, Lane)>,
    serial: u64,
    version: Arc<str>,
    events: Vec<ObjectEvent>,
}

impl Ticket {
    pub(crate) fn is_urgent(&self) -> bool {
        matches!(self.subject, Some((_, Lane::Urgent)))
    }
}

struct Exchange {
    serial: u64,
    /// None while the request is under way.
    resume_at: Option<Timestamp>,
    attempts: u32,
    /// When the first was sent.
    since: Timestamp,
    /// Whether an earlier attempt may have changed the object, or may yet.
    may_have_landed: bool,
    /// How many attempts the API server accepted without any effect.
    in_vain: u32,
    /// When the last attempt went to the API server.
    sent_at: Timestamp,
    /// When a refusal was last reported.
    told_at: Option<Timestamp>,
    /// Of the last attempt.
    request: Request,
}

/// A write that was accepted, and moved the object from one resourceVersion to another.
struct Accepted {
    request: Request,
    from: Arc<str>,
    to: Arc<str>,
}

impl Accepted {
    /// Whether the same write is needed again, although nobody else has changed the object since.
    fn is_repeated_by(&self, Sending { request, version, .. }: &Sending) -> bool {
        let without_version = |request: &Request, version: &str| {
            String::from_utf8_lossy(&request.body).replace(&format!("\"{version}\""), "")
        };
        (version, request.verb, &request.path) == (&self.to, self.request.verb, &self.request.path)
            && without_version(request, version) == without_version(&self.request, &self.from)
    }
}

#[derive(Default)]
pub(super) struct Exchanges {
    open: FxHashMap<Id, Exchange>,
    /// Kept until the object is next looked at.
    accepted: FxHashMap<Id, Accepted>,
    last_serial: u64,
}

impl Exchanges {
    /// A job's exchange about its new Workload is not ended by a change of the job.
    pub(super) fn object_moved(&mut self, id: Id) {
        if self.open.get(&id).is_some_and(|exchange| exchange.request.verb != Verb::Create || exchange.attempts > 1) {
            self.close(id);
        }
    }

    pub(super) fn child_appeared(&mut self, id: Id) {
        if self.open.get(&id).is_some_and(|exchange| exchange.request.verb == Verb::Create) {
            self.close(id);
        }
    }

    pub(super) fn close(&mut self, id: Id) {
        self.open.remove(&id);
    }

    /// The object needs no write now, so the last one did what it was for.
    pub(super) fn note_rest(&mut self, id: Id) {
        self.accepted.remove(&id);
    }

    /// If the object must be left alone, until when; with no time, until its request is answered.
    pub(super) fn busy_until(&self, id: Id, now: Timestamp) -> Option<Option<Timestamp>> {
        self.open.get(&id).map(|exchange| exchange.resume_at).filter(|until| until.is_none_or(|until| until > now))
    }

    /// Whether the object may differ from what was observed, or come to, by a write of ours.
    pub(super) fn is_unsettled(&self, id: Id) -> bool {
        self.open.get(&id).is_some_and(Exchange::is_unsettled)
    }

    /// Each object of which that holds, with since when.
    pub(super) fn unsettled(&self) -> impl Iterator<Item = (Id, Timestamp)> {
        self.open.iter().filter(|(_, exchange)| exchange.is_unsettled()).map(|(id, exchange)| (*id, exchange.since))
    }

    pub(super) fn attempts(&self, id: Id) -> u32 {
        self.open.get(&id).map_or(0, |exchange| exchange.attempts)
    }

    pub(super) fn was_in_vain(&self, id: Id) -> bool {
        self.open.get(&id).is_some_and(|exchange| exchange.in_vain > 0)
    }

    /// Whether a change to the object went unanswered, and may still land.
    pub(super) fn is_in_doubt(&self, id: Id) -> bool {
        self.open.get(&id).is_some_and(|exchange| exchange.may_have_landed && exchange.request.verb != Verb::Create)
    }

    /// What a read was to find out has come by the watch.
    pub(super) fn read_is_overtaken(&mut self, id: Id) {
        if self.open.get(&id).is_some_and(|exchange| exchange.request.verb == Verb::Get && !exchange.may_have_landed) {
            self.close(id);
        }
    }
}

impl Exchange {
    fn is_unsettled(&self) -> bool {
        self.may_have_landed || (self.resume_at.is_none() && self.request.verb.is_write())
    }

    /// Notes the outcome, and says how long to wait.
    fn conclude(&mut self, outcome: &Outcome, version: &str) -> Duration {
        let backoff =
            |first: Duration| first.saturating_mul(2_u32.saturating_pow(self.attempts - 1)).min(LONGEST_PAUSE);
        let is_write = self.request.verb.is_write();
        match outcome {
            Outcome::Done(object)
                if is_write && self.request.verb != Verb::Delete && *object.meta.resource_version == *version =>
            {
                self.in_vain = self.in_vain.saturating_add(1);
                backoff(FIRST_RETRY)
            }
            Outcome::Done(_) | Outcome::Conflict | Outcome::NotFound => {
                self.may_have_landed |= is_write && matches!(outcome, Outcome::Done(_));
                backoff(ECHO_PATIENCE)
            }
            Outcome::Refused(_) => backoff(Duration::from_secs(1)),
            Outcome::Throttled(pause) => backoff(FIRST_RETRY).max(*pause),
            Outcome::Unknown(_) => {
                self.may_have_landed |= is_write;
                backoff(FIRST_RETRY)
            }
        }
    }
}

impl State {
    /// None if the write is held back, since it had no effect before.
    pub(super) fn send(&mut self, id: Id, sending: Sending) -> Option<(Ticket, Request)> {
        let is_undone = self.exchanges.accepted.remove(&id).is_some_and(|last| last.is_repeated_by(&sending));
        let Sending { request, version, events, is_only_reason } = sending;
        let lane = if is_only_reason { Lane::Reasons } else { self.lane_of(id) };
        self.exchanges.last_serial += 1;
        let (serial, now) = (self.exchanges.last_serial, self.now);
        let exchange = self.exchanges.open.entry(id).or_insert_with(|| Exchange {
            serial,
            resume_at: None,
            attempts: 0,
            since: now,
            may_have_landed: false,
            in_vain: if is_undone { TRIES_WITHOUT_EFFECT } else { 0 },
            sent_at: now,
            told_at: None,
            request: request.clone(),
        });
        let is_held_back = exchange.in_vain >= TRIES_WITHOUT_EFFECT
            && exchange.request.asks_the_same_as(&request)
            && now < after(exchange.sent_at, PAUSE_WITHOUT_EFFECT);
        (exchange.serial, exchange.resume_at, exchange.attempts) = (serial, None, exchange.attempts.saturating_add(1));
        self.lanes.set_alarm(id, None);
        let ticket = Ticket { subject: Some((id, lane)), serial, version, events };
        if is_held_back {
            self.take_outcome(ticket, Outcome::Refused(NO_EFFECT.to_owned()));
            return None;
        }
        (exchange.sent_at, exchange.request) = (now, request.clone());
        self.lanes.note_sent(lane, now);
        Some((ticket, request))
    }

    pub(crate) fn answer(&mut self, ticket: Ticket, outcome: Outcome, now: Timestamp) {
        self.set_time(now);
        self.statistics.note_request(ticket.subject.map(|(_, lane)| lane), &outcome);
        self.take_outcome(ticket, outcome);
    }

    fn take_outcome(&mut self, ticket: Ticket, outcome: Outcome) {
        let now = self.now;
        let Some((id, _)) = ticket.subject else { return self.events.note_outcome(&outcome) };
        if matches!(&outcome, Outcome::Done(object) if object.meta.resource_version != ticket.version) {
            ticket.events.into_iter().for_each(|event| self.events.push(event, now));
        }
        let Some(exchange) = self.exchanges.open.get_mut(&id).filter(|exchange| exchange.serial == ticket.serial)
        else {
            return;
        };
        let (verb, resume_at) = (exchange.request.verb, after(now, exchange.conclude(&outcome, &ticket.version)));
        exchange.resume_at = Some(resume_at);
        match &outcome {
            Outcome::Done(object) if verb.is_write() && object.meta.resource_version != ticket.version => {
                let (request, to) = (exchange.request.clone(), object.meta.resource_version.clone());
                self.exchanges.accepted.insert(id, Accepted { request, from: ticket.version, to });
            }
            Outcome::Refused(why) if exchange.told_at.is_none_or(|told| now >= after(told, REMINDER_PERIOD)) => {
                exchange.told_at = Some(now);
                if why == NO_EFFECT {
                    tracing::warn!(path = exchange.request.path, "A write has no effect: {why}");
                }
                self.report_refusal(id, verb, why);
            }
            _ => {}
        }
        // By then it may have something more urgent to write.
        self.lanes.set_alarm(id, Some((resume_at, self.lane_of(id))));
        if self.workloads.contains_key(&id) {
            self.workload_answered(id, verb, outcome);
        } else if self.provisioning.errands.contains_key(&id) {
            self.errand_answered(id, outcome);
        } else if self.gangs.has(id) {
            self.gang_answered(id, verb, outcome);
        } else {
            self.job_answered(id, verb, outcome);
        }
    }

    /// Makes an Event on a pod or a Workload that cannot be written. A job keeps a complaint of its own.
    fn report_refusal(&mut self, id: Id, verb: Verb, why: &str) {
        let note = |what: &str| Event::new(FAILED_UPDATE, format!("The {what} cannot be updated: {why}")).warning();
        let event = match (self.workloads.get(&id), self.pods.records.get(&id)) {
            _ if !verb.is_write() || self.jobs.contains_key(&id) => None,
            (Some(record), _) => self.event(&record.stored, note("Workload")),
            (_, Some(pod)) => Some(ObjectEvent::new(
                (POD.api_version(), POD.kind),
                &Meta::at(&pod.key, &pod.uid, &pod.version),
                note("pod"),
            )),
            (None, None) => None,
        };
        event.into_iter().for_each(|event| self.events.push(event, self.now));
    }

    /// Ends the wait after a read, which leaves nothing to wait for.
    pub(super) fn resume(&mut self, id: Id) {
        if let Some(exchange) = self.exchanges.open.get_mut(&id) {
            exchange.resume_at = Some(self.now);
        }
        self.lanes.push(Lane::Urgent, id, self.now);
    }
}
