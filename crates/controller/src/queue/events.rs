//! The Events that wait to be sent. They go after all other requests, and are the only requests that may be dropped.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use berth_api::resources::{API_VERSION, Resource, Workload};
use berth_model::jobs::JobKind;
use jiff::Timestamp;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::json;

use crate::lifecycle::conditions::{ADMITTED, truncated};
use crate::lifecycle::{Event, after};
use crate::object::Meta;
use crate::request::{Outcome, Request, Verb};

const CAPACITY: usize = 8192;
/// The longest that an Event waits for a pause in the urgent requests.
const MAX_WAIT: Duration = Duration::from_secs(30);
/// With this many Events waiting, a job's `Started` Event replaces the unsent Events that led up to it.
const LONG_BACKLOG: usize = 32;
/// The `Started` Event names the Workload and its ClusterQueue, so these Events add little to it.
const BEFORE_START: [&str; 2] = [CREATED_WORKLOAD, ADMITTED];
/// The API's limits, in bytes.
const MAX_NOTE: usize = 1024;
const MAX_REASON: usize = 128;
/// Leaves room for a suffix in a name of 253 characters.
const MAX_NAME_PREFIX: usize = 200;

pub(crate) const CREATED_WORKLOAD: &str = "CreatedWorkload";
/// The reason of the Event for a job that names a queue and runs without one.
pub(crate) const NOT_QUEUED: &str = "NotQueued";

/// An Event together with the object that it is about.
#[derive(Clone, Debug)]
pub(crate) struct ObjectEvent {
    api_version: String,
    kind: &'static str,
    namespace: Arc<str>,
    name: Arc<str>,
    uid: Arc<str>,
    /// The UID of the job that the object is, or is the Workload of.
    job: Arc<str>,
    event: Event,
}

impl ObjectEvent {
    pub(crate) fn new((api_version, kind): (String, &'static str), meta: &Meta, event: Event) -> Self {
        let (namespace, name) = meta.key();
        Self { api_version, kind, namespace, name, uid: meta.uid.clone(), job: meta.uid.clone(), event }
    }

    pub(crate) fn about_workload(meta: &Meta, event: Event) -> Self {
        let job = meta.controller().map_or(&meta.uid, |owner| &owner.uid).clone();
        Self { job, ..Self::new((API_VERSION.to_owned(), Workload::KIND), meta, event) }
    }

    pub(crate) fn about_job(kind: &JobKind, meta: &Meta, event: Event) -> Self {
        Self::new((kind.api_version(), kind.kind), meta, event)
    }

    fn key_before_start(&self) -> Option<(Arc<str>, &'static str)> {
        BEFORE_START.into_iter().find(|reason| *reason == self.event.reason).map(|reason| (self.job.clone(), reason))
    }

    /// `instance` names this process. With the time and the serial number, it makes the Event's name unique.
    pub(crate) fn request(self, (time, serial): (Timestamp, u64), instance: &str) -> Request {
        let Self { api_version, kind, namespace, name, uid, event, .. } = self;
        let prefix = name[..name.floor_char_boundary(MAX_NAME_PREFIX)].trim_end_matches(['.', '-']);
        let reason = &event.reason[..event.reason.floor_char_boundary(MAX_REASON)];
        let body = json!({
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": format!("{prefix}.{:x}", FxBuildHasher.hash_one((time, serial, instance)))},
            "eventTime": format!("{time:.6}"),
            "regarding": {"apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name, "uid": uid},
            "type": if event.is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "action": reason,
            "note": truncated(&event.message, MAX_NOTE),
            "reportingController": "berth.dev/controller",
            "reportingInstance": truncated(instance, MAX_REASON),
        });
        Request::new(Verb::Create, format!("/apis/events.k8s.io/v1/namespaces/{namespace}/events"), &body)
    }
}

#[derive(Default)]
pub(crate) struct Events {
    instance: String,
    /// By serial number, each with the time at which it was recorded.
    waiting: BTreeMap<u64, (Timestamp, ObjectEvent)>,
    /// The serial number of each waiting Event of [`BEFORE_START`], by the UID of its job and its reason.
    before_start: FxHashMap<(Arc<str>, &'static str), u64>,
    last_serial: u64,
    pub(crate) dropped: u64,
}

impl Events {
    /// `instance` names this process.
    pub(crate) fn new(instance: String) -> Self {
        Self { instance, ..Self::default() }
    }

    pub(crate) fn push(&mut self, mut event: ObjectEvent, now: Timestamp) {
        if let Some(reason) = event.event.kueue_reason.take() {
            let mut twin = event.clone();
            reason.clone_into(&mut twin.event.reason);
            self.push(twin, now);
        }
        let ObjectEvent { kind, namespace, name, event: Event { reason, message, .. }, .. } = &event;
        tracing::info!(kind, %namespace, %name, reason, "{}", message.escape_debug());
        if reason == "Started" && self.waiting.len() >= LONG_BACKLOG {
            for replaced in
                BEFORE_START.map(|reason| self.before_start.remove(&(event.job.clone(), reason))).iter().flatten()
            {
                self.waiting.remove(replaced);
            }
        }
        if self.waiting.len() >= CAPACITY {
            return self.count_dropped("too many are waiting");
        }
        self.last_serial += 1;
        self.before_start.extend(event.key_before_start().zip(Some(self.last_serial)));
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

    /// How many Events wait, and since when the first has.
    pub(super) fn backlog(&self) -> (usize, Option<Timestamp>) {
        (self.waiting.len(), self.waiting.first_key_value().map(|(_, (since, _))| *since))
    }

    fn overdue_at(&self) -> Option<Timestamp> {
        let (_, (since, _)) = self.waiting.first_key_value()?;
        Some(if self.waiting.len() > CAPACITY / 2 { *since } else { after(*since, MAX_WAIT) })
    }

    pub(super) fn next_deadline(&self, quiet_at: Timestamp, now: Timestamp) -> Option<Timestamp> {
        Some(self.overdue_at()?.min(quiet_at)).filter(|time| *time > now)
    }

    pub(super) fn next_request(&mut self, now: Timestamp, is_quiet: bool) -> Option<Request> {
        self.overdue_at().filter(|overdue_at| is_quiet || *overdue_at <= now)?;
        let (serial, (time, event)) = self.waiting.pop_first()?;
        if let Some(key) = event.key_before_start().filter(|key| self.before_start.get(key) == Some(&serial)) {
            self.before_start.remove(&key);
        }
        Some(event.request((time, serial), &self.instance))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The Events that are sent if this many Jobs start before there is time for any Event.
    fn sent_for(jobs: usize) -> Vec<String> {
        let (mut events, now) = (Events::default(), Timestamp::UNIX_EPOCH);
        for index in 0..jobs {
            let owner = json!({"uid": format!("job-{index}"), "controller": true});
            let meta = |metadata| serde_json::from_value::<Meta>(metadata).unwrap();
            let (job, workload) = (meta(owner.clone()), meta(json!({"uid": "workload", "ownerReferences": [owner]})));
            let about_job =
                |reason| ObjectEvent::about_job(JobKind::named("job").unwrap(), &job, Event::new(reason, ""));
            events.push(about_job(CREATED_WORKLOAD), now);
            events.push(ObjectEvent::about_workload(&workload, Event::new(ADMITTED, "")), now);
            events.push(about_job("Started"), now);
        }
        let reason = |request: Request| {
            serde_json::from_slice::<serde_json::Value>(&request.body).unwrap()["reason"].to_string()
        };
        std::iter::from_fn(|| events.next_request(now, true)).map(reason).collect()
    }

    #[test]
    fn a_job_gets_three_events_or_only_the_last_if_many_wait() {
        assert_eq!(sent_for(1).join(" "), r#""CreatedWorkload" "Admitted" "Started""#);
        let many = sent_for(100);
        assert_eq!(many.iter().filter(|reason| reason.contains("Started")).count(), 100);
        assert!(many[LONG_BACKLOG + 1..].iter().all(|reason| reason.contains("Started")), "{many:?}");
    }
}
