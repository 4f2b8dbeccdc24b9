//! Allows one request at a time for each key, and decides when to try again.
//!
//! A write is *settled* once the watch shows a new resourceVersion of the object. The write has then taken effect or,
//! being conditional on the old version, never can. Until then the key is not reconciled, unless that takes too long.
//!
//! A write can be accepted and yet have no effect, if the CRD lacks a field or a webhook undoes the change. Such a
//! write counts as refused. It is tried again only rarely, in case the CRD or the webhook has been fixed.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use crate::ids::Key;
use crate::lifecycle::{after, backoff};
use crate::request::{Outcome, Request, Verb};

/// How long the watch gets to show a change that is known to have been made.
const WATCH_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const FIRST_RETRY_AFTER_REFUSAL: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// After this many writes without effect, the next is not sent. The second try is needed because an apply of a status
/// that has no effect is repeated as a patch.
const TRIES_WITHOUT_EFFECT: u32 = 2;
const PAUSE_WITHOUT_EFFECT: Duration = Duration::from_secs(600);
/// How often a lasting refusal is reported. The API server keeps an Event for an hour, and `berth why` reads it.
const REMINDER_PERIOD: Duration = Duration::from_secs(1800);
pub(super) const NO_EFFECT: &str = "the API server accepts the change and does not store it; an administrator must \
    check that the CRD has the fields that Berth writes, and that no mutating webhook undoes them";

/// The attempts that have been made for one key since its object last changed.
struct InFlightRequest {
    /// The latest attempt.
    request: Request,
    /// Tells the response to the latest attempt from responses to earlier ones.
    serial: u64,
    attempts: u32,
    /// How many attempts the API server accepted without any effect.
    attempts_without_effect: u32,
    first_sent_at: Timestamp,
    last_sent_at: Timestamp,
    /// When the key may be reconciled again. None while the response is outstanding.
    retry_at: Option<Timestamp>,
    /// Whether an attempt may have changed the object, or may yet.
    may_take_effect: bool,
    refusal_reported_at: Option<Timestamp>,
}

/// A write that was accepted, and moved the object from one resourceVersion to another.
struct AcceptedWrite {
    request: Request,
    from_version: Arc<str>,
    to_version: Arc<str>,
}

/// What follows from the response to the latest attempt.
pub(super) struct Finished {
    pub(super) verb: Verb,
    pub(super) retry_at: Timestamp,
    /// Whether it is a refusal that has not been reported lately.
    pub(super) is_new_refusal: bool,
}

#[derive(Default)]
pub(crate) struct InFlight {
    requests: FxHashMap<Key, InFlightRequest>,
    /// Kept until the key is next reconciled, to notice a write that a webhook has undone.
    accepted: FxHashMap<Key, AcceptedWrite>,
    last_serial: u64,
}

impl AcceptedWrite {
    /// Whether the same write is needed again, although nobody else has changed the object since.
    fn is_repeated_by(&self, request: &Request, version: &str) -> bool {
        let without_version = |request: &Request, version: &str| {
            String::from_utf8_lossy(&request.body).replace(&format!("\"{version}\""), "")
        };
        (version, request.verb, &request.path) == (&*self.to_version, self.request.verb, &self.request.path)
            && without_version(request, version) == without_version(&self.request, &self.from_version)
    }
}

impl InFlightRequest {
    fn is_unsettled(&self) -> bool {
        self.may_take_effect || (self.retry_at.is_none() && self.request.verb.is_write())
    }

    /// Records the outcome of the latest attempt, which was conditional on `version`. Returns how long to wait.
    fn record(&mut self, outcome: &Outcome, version: &str) -> Duration {
        let backoff = |first| backoff(first, self.attempts - 1, MAX_BACKOFF);
        let is_write = self.request.verb.is_write();
        let is_update = is_write && self.request.verb != Verb::Delete;
        match outcome {
            Outcome::Done(object) if is_update && *object.meta.resource_version == *version => {
                self.attempts_without_effect = self.attempts_without_effect.saturating_add(1);
                backoff(FIRST_RETRY)
            }
            Outcome::Done(_) => {
                self.may_take_effect |= is_write;
                backoff(WATCH_TIMEOUT)
            }
            Outcome::Conflict | Outcome::NotFound => backoff(WATCH_TIMEOUT),
            Outcome::Refused(_) => backoff(FIRST_RETRY_AFTER_REFUSAL),
            Outcome::Throttled(pause) => backoff(FIRST_RETRY).max(*pause),
            Outcome::Unknown(_) => {
                self.may_take_effect |= is_write;
                backoff(FIRST_RETRY)
            }
        }
    }
}

impl InFlight {
    /// Whether a write of Berth's may have changed the object since it was observed, or may yet.
    pub(crate) fn is_unsettled(&self, key: impl Into<Key>) -> bool {
        self.requests.get(&key.into()).is_some_and(InFlightRequest::is_unsettled)
    }

    /// The keys that have an unsettled write, each with the time of its first attempt.
    pub(crate) fn unsettled(&self) -> impl Iterator<Item = (Key, Timestamp)> {
        let unsettled = self.requests.iter().filter(|(_, request)| request.is_unsettled());
        unsettled.map(|(key, request)| (*key, request.first_sent_at))
    }

    /// Whether an earlier attempt to change the object itself may still take effect.
    pub(crate) fn may_take_effect(&self, key: impl Into<Key>) -> bool {
        self.requests.get(&key.into()).is_some_and(|sent| sent.may_take_effect && sent.request.verb != Verb::Create)
    }

    pub(crate) fn attempts(&self, key: impl Into<Key>) -> u32 {
        self.requests.get(&key.into()).map_or(0, |sent| sent.attempts)
    }

    pub(crate) fn had_no_effect(&self, key: impl Into<Key>) -> bool {
        self.requests.get(&key.into()).is_some_and(|sent| sent.attempts_without_effect > 0)
    }

    /// Forgets the attempts, so that the key can be reconciled at once.
    pub(crate) fn clear(&mut self, key: Key) {
        self.requests.remove(&key);
    }

    fn clear_if(&mut self, key: Key, applies: impl FnOnce(&InFlightRequest) -> bool) {
        if self.requests.get(&key).is_some_and(applies) {
            self.clear(key);
        }
    }

    /// The watch has shown the Workload that was being created for this job or pod group.
    pub(crate) fn settle_creation(&mut self, key: impl Into<Key>) {
        self.clear_if(key.into(), |sent| sent.request.verb == Verb::Create);
    }

    /// The watch has shown what a read was to find out.
    pub(crate) fn cancel_read(&mut self, key: impl Into<Key>) {
        self.clear_if(key.into(), |sent| sent.request.verb == Verb::Get && !sent.may_take_effect);
    }

    /// A new version of a job does not settle the first attempt to create its Workload.
    pub(super) fn note_new_version(&mut self, key: Key) {
        self.clear_if(key, |sent| sent.request.verb != Verb::Create || sent.attempts > 1);
    }

    /// The object needs no write now, so the last write did what it was for.
    pub(super) fn note_up_to_date(&mut self, key: Key) {
        self.accepted.remove(&key);
    }

    /// Whether the key must be left alone, since its response is outstanding or it is in backoff.
    pub(super) fn is_busy(&self, key: Key, now: Timestamp) -> bool {
        self.requests.get(&key).is_some_and(|sent| sent.retry_at.is_none_or(|retry_at| retry_at > now))
    }

    pub(super) fn retry_at(&self, key: Key) -> Option<Timestamp> {
        self.requests.get(&key)?.retry_at
    }

    pub(super) fn end_backoff(&mut self, key: Key, now: Timestamp) {
        self.requests.entry(key).and_modify(|sent| sent.retry_at = Some(now));
    }

    /// Records an attempt, and returns its serial number and whether to send it. It is not to be sent if the same
    /// write has lately had no effect.
    pub(super) fn start(&mut self, key: Key, request: &Request, version: &str, now: Timestamp) -> (u64, bool) {
        let was_undone = self.accepted.remove(&key).is_some_and(|last| last.is_repeated_by(request, version));
        self.last_serial += 1;
        let sent = self.requests.entry(key).or_insert_with(|| InFlightRequest {
            request: request.clone(),
            serial: 0,
            attempts: 0,
            attempts_without_effect: if was_undone { TRIES_WITHOUT_EFFECT } else { 0 },
            first_sent_at: now,
            last_sent_at: now,
            retry_at: None,
            may_take_effect: false,
            refusal_reported_at: None,
        });
        let is_pointless = sent.attempts_without_effect >= TRIES_WITHOUT_EFFECT
            && sent.request.asks_the_same_as(request)
            && now < after(sent.last_sent_at, PAUSE_WITHOUT_EFFECT);
        sent.serial = self.last_serial;
        sent.retry_at = None;
        sent.attempts = sent.attempts.saturating_add(1);
        if !is_pointless {
            sent.last_sent_at = now;
            sent.request = request.clone();
        }
        (self.last_serial, !is_pointless)
    }

    /// Records the outcome of the attempt with this serial number. None if that attempt is no longer awaited.
    pub(super) fn finish(
        &mut self,
        (key, serial): (Key, u64),
        version: Arc<str>,
        outcome: &Outcome,
        now: Timestamp,
    ) -> Option<Finished> {
        let sent = self.requests.get_mut(&key).filter(|sent| sent.serial == serial)?;
        let (verb, retry_at) = (sent.request.verb, after(now, sent.record(outcome, &version)));
        sent.retry_at = Some(retry_at);
        let mut is_new_refusal = false;
        match outcome {
            Outcome::Done(object) if verb.is_write() && object.meta.resource_version != version => {
                let (request, to_version) = (sent.request.clone(), object.meta.resource_version.clone());
                self.accepted.insert(key, AcceptedWrite { request, from_version: version, to_version });
            }
            Outcome::Refused(why) if sent.refusal_reported_at.is_none_or(|at| now >= after(at, REMINDER_PERIOD)) => {
                sent.refusal_reported_at = Some(now);
                is_new_refusal = true;
                if why == NO_EFFECT {
                    tracing::warn!(path = sent.request.path, "A write has no effect: {why}");
                }
            }
            _ => {}
        }
        Some(Finished { verb, retry_at, is_new_refusal })
    }
}
