//! Events: the last lane, and the only one that may lose something.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::json;

use crate::lifecycle::conditions::truncated;
use crate::lifecycle::{Event, after};
use crate::object::Meta;
use crate::request::{Outcome, Request, Verb};

const CAPACITY: usize = 8192;
/// How long an Event waits for a lull.
const PATIENCE: Duration = Duration::from_secs(30);
/// With this many waiting, a job's start stands for its Workload's creation too.
const CROWDED: usize = 32;
/// The API's limits, in bytes.
const MAX_NOTE: usize = 1024;
const MAX_REASON: usize = 128;
/// Leaves room for a suffix in a name of 253 characters.
const MAX_NAME_PREFIX: usize = 200;

pub(super) const CREATED_WORKLOAD: &str = "CreatedWorkload";
/// The reason of the Event for a job that names a queue and runs without one.
pub(crate) const NOT_QUEUED: &str = "NotQueued";

#[derive(Debug)]
pub(crate) struct ObjectEvent {
    api_version: String,
    kind: &'static str,
    namespace: Arc<str>,
    name: Arc<str>,
    uid: Arc<str>,
    note: Event,
}

impl ObjectEvent {
    pub(crate) fn new((api_version, kind): (String, &'static str), meta: &Meta, note: Event) -> Self {
        Self {
            api_version,
            kind,
            namespace: meta.namespace.clone(),
            name: meta.name.clone(),
            uid: meta.uid.clone(),
            note,
        }
    }

    /// `instance` names this process. With the time and the serial number, it makes the Event's name unique.
    pub(crate) fn request(self, (time, serial): (Timestamp, u64), instance: &str) -> Request {
        let Self { api_version, kind, namespace, name, uid, note } = self;
        let prefix = name[..name.floor_char_boundary(MAX_NAME_PREFIX)].trim_end_matches(['.', '-']);
        let reason = &note.reason[..note.reason.floor_char_boundary(MAX_REASON)];
        let body = json!({
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": format!("{prefix}.{:x}", FxBuildHasher.hash_one((time, serial, instance)))},
            "eventTime": format!("{time:.6}"),
            "regarding": {"apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name, "uid": uid},
            "type": if note.is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "action": reason,
            "note": truncated(&note.message, MAX_NOTE),
            "reportingController": "berth.dev/controller",
            "reportingInstance": truncated(instance, MAX_REASON),
        });
        Request::new(Verb::Create, format!("/apis/events.k8s.io/v1/namespaces/{namespace}/events"), &body)
    }
}

pub(super) struct Events {
    instance: String,
    waiting: BTreeMap<u64, (Timestamp, ObjectEvent)>,
    /// By job, the waiting Event about its Workload's creation.
    creations: FxHashMap<Arc<str>, u64>,
    last_serial: u64,
    pub(super) dropped: u64,
}

impl Events {
    pub(super) fn new(instance: String) -> Self {
        Self { instance, waiting: BTreeMap::new(), creations: FxHashMap::default(), last_serial: 0, dropped: 0 }
    }

    pub(super) fn push(&mut self, event: ObjectEvent, now: Timestamp) {
        let ObjectEvent { kind, namespace, name, note: Event { reason, message, .. }, .. } = &event;
        tracing::info!(kind, %namespace, %name, reason, "{}", message.escape_debug());
        if reason == "Started" && self.waiting.len() >= CROWDED {
            self.creations.remove(&event.uid).and_then(|creation| self.waiting.remove(&creation));
        }
        if self.waiting.len() >= CAPACITY {
            return self.count_dropped("too many are waiting");
        }
        self.last_serial += 1;
        if reason == CREATED_WORKLOAD {
            self.creations.insert(event.uid.clone(), self.last_serial);
        }
        self.waiting.insert(self.last_serial, (now, event));
    }

    pub(super) fn note_outcome(&mut self, outcome: &Outcome) {
        match outcome {
            Outcome::Done(_) | Outcome::Conflict | Outcome::NotFound => {}
            Outcome::Refused(why) | Outcome::Unknown(why) => self.count_dropped(why),
            Outcome::Throttled(_) => self.count_dropped("the API server is busy"),
        }
    }

    fn count_dropped(&mut self, why: &str) {
        self.dropped += 1;
        if self.dropped.is_power_of_two() {
            tracing::warn!(dropped_in_all = self.dropped, why, "Dropped an Event");
        }
    }

    /// How many wait, and since when the first has.
    pub(super) fn backlog(&self) -> (usize, Option<Timestamp>) {
        (self.waiting.len(), self.waiting.first_key_value().map(|(_, (since, _))| *since))
    }

    fn overdue_at(&self) -> Option<Timestamp> {
        let (_, (since, _)) = self.waiting.first_key_value()?;
        Some(if self.waiting.len() > CAPACITY / 2 { *since } else { after(*since, PATIENCE) })
    }

    pub(super) fn next_deadline(&self, calm_at: Timestamp, now: Timestamp) -> Option<Timestamp> {
        Some(self.overdue_at()?.min(calm_at)).filter(|moment| *moment > now)
    }

    pub(super) fn next_request(&mut self, now: Timestamp, has_spare_room: bool, is_calm: bool) -> Option<Request> {
        self.overdue_at().filter(|overdue_at| has_spare_room && (is_calm || *overdue_at <= now))?;
        let (serial, (time, event)) = self.waiting.pop_first()?;
        if self.creations.get(&event.uid) == Some(&serial) {
            self.creations.remove(&event.uid);
        }
        Some(event.request((time, serial), &self.instance))
    }
}
