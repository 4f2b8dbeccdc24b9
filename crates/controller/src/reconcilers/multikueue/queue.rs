//! The work queue of one worker. Each worker has its own limit of requests, so that a slow one delays no other.

use std::collections::VecDeque;
use std::time::Duration;

use berth_engine::Name;
use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ids::{NamespacedName, WorkloadId};
use crate::lifecycle::{after, backoff};
use crate::queue::Timers;
use crate::remote::RemoteKind;
use crate::request::{Outcome, Request, Verb};

/// The most requests in flight: writes, and questions.
const LIMITS: [usize; 2] = [8, 2];
/// How long the watch gets to show a change that is known to have been made.
const WATCH_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// No request is stored later than this after it was sent.
const LANDS_WITHIN: Duration = Duration::from_secs(31);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum RemoteKey {
    Object(RemoteKind, NamespacedName),
    /// When the worker would start this Workload.
    Question(WorkloadId),
}

impl RemoteKey {
    fn lane(&self) -> usize {
        usize::from(matches!(self, Self::Question(_)))
    }
}

pub(super) enum RemoteAction {
    /// Until something changes, or until this time.
    Wait(Option<Timestamp>),
    Send(Request),
}

/// Goes out with a request, and must be handed back with the request's outcome.
#[derive(Debug)]
pub(crate) struct RemoteTicket {
    pub(crate) worker: Name,
    /// Whether it creates a job. No other write can make a job run.
    pub(crate) starts_job: bool,
    pub(super) key: RemoteKey,
    is_creation: bool,
    sent_at: Timestamp,
}

/// The requests for one key since its object last changed.
#[derive(Default)]
struct Attempts {
    count: u32,
    /// None while the response is outstanding.
    retry_at: Option<Timestamp>,
    /// Whether the object has changed while the response was outstanding.
    is_outdated: bool,
    refusal: Option<String>,
}

/// A job that was sent, and that the watch has not shown.
#[derive(Default)]
struct Creation {
    /// Until when a request without a response may be stored.
    may_land_until: Timestamp,
    is_stored: bool,
}

#[derive(Default)]
pub(super) struct WorkerQueue {
    lanes: [VecDeque<RemoteKey>; 2],
    queued: FxHashSet<RemoteKey>,
    in_flight: [usize; 2],
    timers: Timers<RemoteKey>,
    attempts: FxHashMap<RemoteKey, Attempts>,
    creations: FxHashMap<RemoteKey, Creation>,
}

impl WorkerQueue {
    pub(super) fn add(&mut self, key: RemoteKey) {
        if self.queued.insert(key.clone()) {
            self.lanes[key.lane()].push_back(key);
        }
    }

    /// The watch has shown a new version of the object, or its deletion.
    pub(super) fn note_change(&mut self, key: RemoteKey, exists: bool) {
        match self.attempts.get_mut(&key) {
            Some(attempts) if attempts.retry_at.is_none() => attempts.is_outdated = true,
            _ => _ = self.attempts.remove(&key),
        }
        self.creations.get_mut(&key).into_iter().for_each(|creation| creation.is_stored &= !exists);
        self.add(key);
    }

    pub(super) fn is_busy(&self) -> bool {
        self.in_flight != [0; 2]
    }

    /// If a job may exist although the watch has not shown it, when that is to be looked at again.
    pub(super) fn may_appear(&self, kind: RemoteKind, name: &NamespacedName, now: Timestamp) -> Option<Timestamp> {
        let key = RemoteKey::Object(kind, name.clone());
        let creation = self.creations.get(&key)?;
        let is_outstanding = self.attempts.get(&key).is_some_and(|attempts| attempts.retry_at.is_none());
        (creation.is_stored || is_outstanding || creation.may_land_until > now).then(|| after(now, WATCH_TIMEOUT))
    }

    /// Why the last request was refused, and how many were sent.
    pub(super) fn refusal(&self, kind: RemoteKind, name: &NamespacedName) -> Option<(&str, u32)> {
        let attempts = self.attempts.get(&RemoteKey::Object(kind, name.clone()))?;
        Some((attempts.refusal.as_deref()?, attempts.count))
    }

    pub(super) fn pop(&mut self, now: Timestamp) -> Option<RemoteKey> {
        while let Some(key) = self.timers.pop_due(now) {
            self.add(key);
        }
        loop {
            let key = (0..2)
                .filter(|lane| self.in_flight[*lane] < LIMITS[*lane])
                .find_map(|lane| self.lanes[lane].pop_front())?;
            self.queued.remove(&key);
            match self.attempts.get(&key).map(|attempts| attempts.retry_at) {
                Some(retry_at) if retry_at.is_none_or(|at| at > now) => self.timers.set(key, retry_at),
                _ => return Some(key),
            }
        }
    }

    pub(super) fn dispatch(
        &mut self,
        (worker, key): (&Name, RemoteKey),
        action: RemoteAction,
        now: Timestamp,
    ) -> Option<(RemoteTicket, Request)> {
        if self.creations.get(&key).is_some_and(|creation| creation.may_land_until <= now && !creation.is_stored) {
            self.creations.remove(&key);
        }
        let request = match action {
            RemoteAction::Send(request) => request,
            RemoteAction::Wait(until) => {
                self.attempts.remove(&key);
                let creation = self.creations.get_mut(&key).map(|creation| {
                    // If the watch never shows it, it was deleted while the watch was broken.
                    if std::mem::take(&mut creation.is_stored) {
                        creation.may_land_until = after(now, LANDS_WITHIN);
                    }
                    creation.may_land_until
                });
                self.timers.set(key, until.into_iter().chain(creation).min());
                return None;
            }
        };
        let is_creation = request.verb == Verb::Create && key.lane() == 0;
        let starts_job = is_creation && !matches!(key, RemoteKey::Object(RemoteKind::WORKLOAD, _));
        if starts_job {
            self.creations.entry(key.clone()).or_default();
        }
        let attempts = self.attempts.entry(key.clone()).or_default();
        (attempts.count, attempts.retry_at, attempts.is_outdated) = (attempts.count.saturating_add(1), None, false);
        self.in_flight[key.lane()] += 1;
        self.timers.set(key.clone(), None);
        Some((RemoteTicket { worker: worker.clone(), starts_job, key, is_creation, sent_at: now }, request))
    }

    /// Returns whether the request was refused.
    pub(super) fn finish(&mut self, ticket: &RemoteTicket, outcome: &Outcome, now: Timestamp) -> bool {
        let key = &ticket.key;
        let Some(attempts) = self.attempts.get_mut(key).filter(|attempts| attempts.retry_at.is_none()) else {
            return false;
        };
        self.in_flight[key.lane()] -= 1;
        if let Some(creation) = self.creations.get_mut(key).filter(|_| ticket.starts_job) {
            match outcome {
                Outcome::Unknown(_) => creation.may_land_until = after(ticket.sent_at, LANDS_WITHIN),
                Outcome::Done(_) => creation.is_stored = !attempts.is_outdated,
                _ => {}
            }
        }
        if attempts.is_outdated || key.lane() == 1 {
            self.attempts.remove(key);
            if key.lane() == 0 {
                self.add(key.clone());
            }
            return false;
        }
        attempts.refusal = match outcome {
            Outcome::Refused(why) => Some(why.clone()),
            Outcome::NotFound if ticket.is_creation => Some("the namespace does not exist".to_owned()),
            Outcome::Conflict if ticket.is_creation && attempts.count > 2 => {
                Some("an object of that name exists, and is not from this manager".to_owned())
            }
            _ => None,
        };
        let pause = |first| backoff(first, attempts.count - 1, MAX_BACKOFF);
        let pause = match outcome {
            Outcome::Done(_) | Outcome::Conflict | Outcome::NotFound => pause(WATCH_TIMEOUT),
            Outcome::Throttled(asked) => pause(FIRST_RETRY).max(*asked),
            Outcome::Refused(_) | Outcome::Unknown(_) => pause(FIRST_RETRY),
        };
        attempts.retry_at = Some(after(now, pause));
        self.timers.set(key.clone(), attempts.retry_at);
        attempts.refusal.is_some()
    }

    pub(super) fn next_deadline(&self) -> Option<Timestamp> {
        self.timers.next()
    }
}
