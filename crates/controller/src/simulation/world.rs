//! The virtual clock, the events that are due on it, and all that they act on.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Arguments;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::api_server::ApiServer;
use super::checkers::Checkers;
use super::cluster::{self, Task};
use super::coverage::{Coverage, Milestone};
use super::kinds::Submission;
use super::network::{self, Fault, Transit};
use super::object_ext::ObjectExt;
use super::process::{self, Disruption, Process, ProcessId};
use super::rng::Rng;
use super::scenario::Scenario;
use super::{nodes, users, watches};
use crate::live_settings::LiveSettings;
use crate::request::Outcome;
use crate::runtime::driver::{Attempt, Now};
use crate::watched_kind::WatchedKind;

/// Milliseconds of the Unix epoch, or a span of them.
pub(super) type Millis = u64;
pub(super) const SECOND: Millis = 1000;
const START: Millis = 1_800_000_000 * SECOND;
/// Many times what a run needs.
const MAX_EVENTS: u64 = 50_000;

pub(super) enum Event {
    /// A process takes a turn.
    Wake(ProcessId),
    /// A watch delivers some of its events.
    Deliver(ProcessId, WatchedKind),
    /// A request reaches the API server.
    Land(Transit),
    Respond(ProcessId, Attempt, Outcome),
    Disrupt(Disruption),
    /// A process notices that its lease has expired.
    LoseLease(ProcessId),
    /// A process that is shutting down stops waiting for responses.
    Exit(ProcessId),
    /// The other Kueue controller that Berth yields to is gone.
    StopYielding,
    Elect,
    /// Another controller of the cluster acts on the named object.
    Run(Task, String),
    DisruptNode,
    Submit,
    UserEdit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Author {
    Berth,
    User,
    Cluster,
}

pub(super) struct World {
    pub(super) rng: Rng,
    pub(super) scenario: Scenario,
    pub(super) server: ApiServer,
    pub(super) now: Millis,
    pub(super) has_faults: bool,
    pub(super) settings: Arc<LiveSettings>,
    pub(super) processes: BTreeMap<ProcessId, Process>,
    /// The process that was elected last, unless it has ended.
    pub(super) leader: Option<ProcessId>,
    /// Goes up whenever a leader begins to read the cluster anew.
    pub(super) term: u64,
    pub(super) requests_sent: u64,
    /// By name, the jobs that their users have not deleted.
    pub(super) jobs: BTreeMap<String, Submission>,
    /// The tasks that have an [`Event::Run`] scheduled.
    pub(super) queued_tasks: BTreeSet<(Task, String)>,
    pub(super) checkers: Checkers,
    pub(super) coverage: Coverage,
    /// By their time, and then in the order in which they were scheduled.
    events: BTreeMap<(Millis, u64), Event>,
    pub(super) events_scheduled: u64,
    /// The origin of the monotonic clock. Only differences from it matter.
    started_at: Instant,
    is_traced: bool,
}

impl World {
    pub(super) fn new(seed: u64, is_traced: bool) -> Self {
        let mut rng = Rng(seed);
        let scenario = Scenario::new(seed, &mut rng);
        let mut world = Self {
            settings: Arc::new(LiveSettings { settings: scenario.settings.clone(), must_yield: false }),
            scenario,
            rng,
            server: ApiServer::default(),
            now: START,
            has_faults: true,
            processes: BTreeMap::new(),
            leader: None,
            term: 0,
            requests_sent: 0,
            jobs: BTreeMap::new(),
            queued_tasks: BTreeSet::new(),
            checkers: Checkers::default(),
            coverage: Coverage::default(),
            events: BTreeMap::new(),
            events_scheduled: 0,
            started_at: Instant::now(),
            is_traced,
        };
        world.set_clock(START);
        world.scenario.objects().into_iter().for_each(|(kind, object)| world.create(Author::User, kind, object));
        world
    }

    pub(super) fn run_under_faults(&mut self) {
        let span = self.rng.pick(&[8, 15, 30]) * SECOND;
        let (disruptions, user_edits) = (self.rng.range(1..=5), self.rng.range(4..=24));
        let mut events = Vec::from_iter((0..users::JOBS).map(|_| Event::Submit));
        events.extend((0..disruptions).map(|_| Event::Disrupt(self.rng.pick(&Disruption::ALL))));
        events.extend((0..user_edits).map(|_| Event::UserEdit));
        events.extend((0..self.scenario.node_disruptions).map(|_| Event::DisruptNode));
        for event in events {
            let end = if matches!(event, Event::Submit) { span } else { span + 20 * SECOND };
            let delay = self.rng.range(0..=end);
            self.schedule(delay, event);
        }
        self.schedule(0, Event::Elect);
        self.run_until(self.now + span + 40 * SECOND);
        self.has_faults = false;
    }

    pub(super) fn schedule(&mut self, delay: Millis, event: Event) {
        self.events_scheduled += 1;
        assert!(self.events_scheduled < MAX_EVENTS, "the cluster never comes to rest");
        self.events.insert((self.now + delay, self.events_scheduled), event);
    }

    /// After a random delay of at most `max`.
    pub(super) fn schedule_within(&mut self, max: Millis, event: Event) {
        let delay = self.rng.delay(max);
        self.schedule(delay, event);
    }

    pub(super) fn set_clock(&mut self, now: Millis) {
        (self.now, self.server.now) = (now, Timestamp::from_millisecond(now.cast_signed()).unwrap());
    }

    pub(super) fn instant(&self, time: Millis) -> Instant {
        self.started_at + Duration::from_millis(time - START)
    }

    pub(super) fn clocks(&self) -> Now {
        Now { wall: self.server.now, monotonic: self.instant(self.now) }
    }

    pub(super) fn run_until(&mut self, end: Millis) {
        while let Some(due) = self.events.first_entry().filter(|due| due.key().0 <= end) {
            let ((time, _), event) = due.remove_entry();
            self.set_clock(time);
            match event {
                Event::Wake(id) => process::wake(self, id),
                Event::Deliver(id, kind) => watches::deliver(self, id, kind),
                Event::Land(transit) => network::land(self, transit),
                Event::Respond(id, attempt, outcome) => process::respond(self, id, attempt, outcome),
                Event::Disrupt(disruption) => process::disrupt_soon(self, disruption),
                Event::LoseLease(id) => process::lose_lease(self, id),
                Event::Exit(id) => process::finish_shutdown(self, id),
                Event::StopYielding => process::change_settings(self, false),
                Event::Elect => process::elect(self),
                Event::Run(task, name) => cluster::run(self, task, name),
                Event::DisruptNode => nodes::disrupt(self),
                Event::Submit => users::submit(self),
                Event::UserEdit => users::edit(self),
            }
        }
    }

    /// Decides at random whether the fault happens now.
    pub(super) fn injects(&mut self, fault: Fault) -> bool {
        let injects = self.has_faults && self.rng.percent(self.scenario.fault_rates[&fault]);
        if injects {
            self.trace(format_args!("fault: {fault:?}"));
            self.coverage.insert(Milestone::Fault(fault));
        }
        injects
    }

    pub(super) fn create(&mut self, author: Author, kind: WatchedKind, object: Value) {
        self.server.create(kind, object);
        self.publish(author);
    }

    /// Applies a merge patch to the object, if that exists.
    pub(super) fn patch(&mut self, author: Author, kind: WatchedKind, name: &str, patch: &Value) {
        let Some(mut object) = self.server.get(kind, name).map(|object| Value::clone(object)) else { return };
        json_patch::merge(&mut object, patch);
        self.server.replace(kind, object);
        self.publish(author);
    }

    pub(super) fn delete(&mut self, author: Author, kind: WatchedKind, name: &str) {
        self.server.delete(kind, name);
        self.publish(author);
    }

    /// Shows the API server's last change, if there was one, to the checkers, the watches and the other controllers.
    pub(super) fn publish(&mut self, author: Author) {
        let Some(revision) = self.server.unpublished.take() else { return };
        let (kind, object) = (revision.kind, &revision.object);
        if self.is_traced {
            let change = json_patch::diff(revision.before.as_deref().unwrap_or(&json!({})), object);
            let verb = if revision.is_removed { "removes" } else { "writes" };
            self.trace(format_args!("{author:?} {verb} {kind:?} {} @{}: {change}", object.name(), object.version()));
        }
        self.checkers.pods.leader = self.leader;
        self.checkers.check(&self.scenario, &self.server, author, &revision, &mut self.coverage);
        watches::broadcast(self, &revision);
        cluster::notify(self, &revision);
    }

    pub(super) fn trace(&self, line: Arguments) {
        if self.is_traced {
            println!("{:>8} {line}", self.now - START);
        }
    }
}
