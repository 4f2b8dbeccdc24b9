//! The virtual clock, and what is due on it.

use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::rc::Rc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::checkers::Checkers;
use super::coverage::{Coverage, Fault, Milestone};
use super::dice::Dice;
use super::process::{Process, ProcessId};
use super::scenario::Scenario;
use super::server::Server;
use super::stored::Stored;
use crate::queue::Ticket;
use crate::request::{Outcome, Request};
use crate::watched_kind::WatchedKind;

/// Milliseconds of the Unix epoch, or a span of them.
pub(super) type Millis = u64;
pub(super) const SECOND: Millis = 1000;
const BEGINNING: Millis = 1_800_000_000 * SECOND;
/// Many times what a run needs.
const MOST_STEPS: u64 = 100_000;

pub(super) enum Action {
    Wake(ProcessId),
    Deliver(ProcessId, WatchedKind),
    /// A request reaches the API server. Without a ticket, nobody hears what came of it.
    Land(Request, Option<(ProcessId, Ticket)>),
    Reply(ProcessId, Ticket, Outcome),
    Crash,
    Elect,
    /// The rest of the cluster acts on this version of an object, if it is still the last.
    Tend(WatchedKind, Rc<Value>),
    CollectGarbage,
    /// A pod without a Job comes to its own end.
    EndPod(String),
    /// Something happens to a node.
    Shake,
    Submit,
    Meddle,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Author {
    Berth,
    User,
    Cluster,
}

pub(super) struct World {
    pub(super) dice: Dice,
    pub(super) scenario: Scenario,
    pub(super) server: Server,
    pub(super) now: Millis,
    pub(super) has_faults: bool,
    pub(super) processes: BTreeMap<ProcessId, Process>,
    pub(super) leader: Option<ProcessId>,
    /// When the last request that is on its way will reach the API server.
    pub(super) last_landing: Millis,
    pub(super) requests_sent: u64,
    pub(super) checkers: Checkers,
    pub(super) coverage: Coverage,
    agenda: BTreeMap<(Millis, u64), Action>,
    pub(super) last_serial: u64,
    is_traced: bool,
}

impl World {
    pub(super) fn new(seed: u64, is_traced: bool) -> Self {
        let mut dice = Dice(seed);
        let mut world = Self {
            scenario: Scenario::new(seed, &mut dice),
            dice,
            server: Server::default(),
            now: BEGINNING,
            has_faults: true,
            processes: BTreeMap::new(),
            leader: None,
            last_landing: 0,
            requests_sent: 0,
            checkers: Checkers::default(),
            coverage: Coverage::default(),
            agenda: BTreeMap::new(),
            last_serial: 0,
            is_traced,
        };
        world.set_clock(BEGINNING);
        world.scenario.objects().into_iter().for_each(|(source, object)| world.create(source, object));
        world
    }

    pub(super) fn run_under_faults(&mut self) {
        let span = self.dice.pick(&[5, 30, 90]) * SECOND;
        let (crashes, meddlings) = (self.dice.roll(0..=3), self.dice.roll(0..=20));
        let plan = (0..15).map(|_| Action::Submit).chain((0..crashes).map(|_| Action::Crash));
        let shakes = if self.scenario.has_nodes { self.dice.pick(&[0, 0, 4, 12]) } else { 0 };
        self.checkers.room.is_disturbed = shakes > 0;
        for action in plan.chain((0..meddlings).map(|_| Action::Meddle)).chain((0..shakes).map(|_| Action::Shake)) {
            let delay = self.dice.roll(0..=span);
            self.plan(delay, action);
        }
        self.plan(0, Action::Elect);
        self.run_until(self.now + span + 20 * SECOND);
        self.has_faults = false;
    }

    pub(super) fn plan(&mut self, delay: Millis, action: Action) {
        self.last_serial += 1;
        assert!(self.last_serial < MOST_STEPS, "the cluster never comes to rest");
        self.agenda.insert((self.now + delay, self.last_serial), action);
    }

    pub(super) fn set_clock(&mut self, now: Millis) {
        (self.now, self.server.now) = (now, Timestamp::from_millisecond(now.cast_signed()).unwrap());
    }

    pub(super) fn run_until(&mut self, end: Millis) {
        while let Some(due) = self.agenda.first_entry().filter(|due| due.key().0 <= end) {
            let ((moment, _), action) = due.remove_entry();
            self.set_clock(moment);
            match action {
                Action::Wake(id) => self.wake(id),
                Action::Deliver(id, source) => self.deliver(id, source),
                Action::Land(request, caller) => self.land(&request, caller),
                Action::Reply(id, ticket, outcome) => self.reply(id, ticket, outcome),
                Action::Crash => self.doom_leader(),
                Action::Elect => self.elect(),
                Action::Tend(source, object) => self.tend(source, &object),
                Action::CollectGarbage => self.collect_garbage(),
                Action::EndPod(name) => self.delete(Author::Cluster, WatchedKind::Pod, &name),
                Action::Shake => self.shake(),
                Action::Submit => self.submit(format!("job{}", self.server.version)),
                Action::Meddle => self.meddle(),
            }
        }
    }

    pub(super) fn strikes(&mut self, fault: Fault) -> bool {
        let strikes = self.has_faults && self.dice.percent(self.scenario.fault_rates[&fault]);
        if strikes {
            self.trace(format_args!("fault: {fault:?}"));
            self.coverage.reach(Milestone::Fault(fault));
        }
        strikes
    }

    pub(super) fn create(&mut self, source: WatchedKind, object: Value) {
        self.server.create(source, object);
        self.publish(Author::User);
    }

    /// Merges the change into the object, if that exists.
    pub(super) fn edit(&mut self, author: Author, (source, name): (WatchedKind, &str), change: &Value) {
        let Some(mut object) = self.server.get(source, name).map(|object| Value::clone(object)) else { return };
        json_patch::merge(&mut object, change);
        self.server.replace(source, object);
        self.publish(author);
    }

    pub(super) fn delete(&mut self, author: Author, source: WatchedKind, name: &str) {
        self.server.delete(source, name);
        self.publish(author);
    }

    /// Has the last change, if there was one, checked, watched and acted on.
    pub(super) fn publish(&mut self, author: Author) {
        let Some(revision) = self.server.news.take() else { return };
        let (source, object) = (revision.source, &revision.object);
        if self.is_traced {
            let change = json_patch::diff(revision.before.as_deref().unwrap_or(&json!({})), object);
            let verb = if revision.is_gone { "removes" } else { "writes" };
            self.trace(format_args!("{author:?} {verb} {source:?} {} @{}: {change}", object.name(), object.version()));
        }
        self.checkers.pods.leader = self.leader;
        self.checkers.check(&self.scenario, &self.server, (author, &revision), &mut self.coverage);
        self.broadcast(&revision);
        self.alert_cluster(&revision);
    }

    pub(super) fn trace(&self, line: Arguments) {
        if self.is_traced {
            println!("{:>8} {line}", self.now - BEGINNING);
        }
    }
}
