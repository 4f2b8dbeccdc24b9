//! The controller's processes: the driver's loop, crashes and elections.

use std::collections::BTreeMap;

use super::coverage::Milestone;
use super::feeds::Feed;
use super::world::{Action, Millis, SECOND, World};
use crate::controller::Controller;
use crate::watched_kind::Demand;
use crate::watched_kind::WatchedKind;

pub(super) type ProcessId = u64;

pub(super) struct Process {
    pub(super) controller: Controller,
    pub(super) feeds: BTreeMap<WatchedKind, Feed>,
    pub(super) demanded: Vec<Demand>,
    pub(super) under_way: u64,
    wake_at: Option<Millis>,
    /// How many more turns of its loop it lives for, so that it dies in the middle of something.
    turns_left: Option<u64>,
}

impl World {
    fn spawn(&mut self) -> ProcessId {
        let id = self.last_serial;
        let controller = Controller::new(self.scenario.settings.clone(), format!("berth-{id}"), self.server.now);
        let demanded = controller.demanded();
        let process =
            Process { controller, feeds: BTreeMap::new(), demanded, under_way: 0, wake_at: None, turns_left: None };
        self.processes.insert(id, process);
        self.start_feeds(id);
        id
    }

    pub(super) fn elect(&mut self) {
        let standby = self.processes.keys().next().copied();
        let id = standby.inspect(|_| self.coverage.reach(Milestone::Takeover)).unwrap_or_else(|| self.spawn());
        self.trace(format_args!("process {id} leads"));
        self.leader = Some(id);
        self.processes.get_mut(&id).unwrap().controller.lead();
        self.start_feeds(id);
        if self.scenario.has_standby && self.has_faults {
            self.spawn();
        }
    }

    pub(super) fn doom_leader(&mut self) {
        if let Some(leader) = self.leader.and_then(|id| self.processes.get_mut(&id)) {
            leader.turns_left = Some(self.dice.roll(0..=10));
        }
    }

    /// The lease outlasts the requests that are on their way.
    pub(super) fn crash(&mut self) {
        let id = self.leader.take().unwrap();
        self.trace(format_args!("process {id} crashes"));
        self.processes.remove(&id);
        let vacancy = self.last_landing.saturating_sub(self.now) + self.dice.delay(15 * SECOND);
        self.plan(vacancy, Action::Elect);
    }

    /// What arrives before then is taken in the same turn, as the driver does.
    pub(super) fn wake_soon(&mut self, id: ProcessId) {
        let delay = self.dice.roll(0..=3);
        self.wake_after(id, delay);
    }

    pub(super) fn wake_after(&mut self, id: ProcessId, delay: Millis) {
        let process = self.processes.get_mut(&id).unwrap();
        if process.wake_at.is_none_or(|planned| planned > self.now + delay) {
            process.wake_at = Some(self.now + delay);
            self.plan(delay, Action::Wake(id));
        }
    }

    /// One turn of the driver's loop.
    pub(super) fn wake(&mut self, id: ProcessId) {
        let Some(process) = self.processes.get_mut(&id).filter(|process| process.wake_at == Some(self.now)) else {
            return;
        };
        process.wake_at = None;
        process.turns_left = process.turns_left.filter(|_| self.has_faults);
        if process.turns_left == Some(0) {
            self.coverage.reach(Milestone::Crash);
            return self.crash();
        }
        process.turns_left = process.turns_left.map(|turns| turns - 1);
        process.controller.advance(self.server.now);
        process.controller.take_namespace_policies();
        process.controller.take_snapshot();
        let (most, mut requests) = (self.scenario.most_under_way, Vec::new());
        while process.under_way < most
            && let Some(request) = process.controller.next_request(process.under_way <= most / 2)
        {
            process.under_way += 1;
            requests.push(request);
        }
        if let Some(deadline) = process.controller.next_deadline() {
            self.wake_after(id, deadline.as_millisecond().cast_unsigned().saturating_sub(self.now).max(1));
        }
        self.meet_demand(id);
        assert!(requests.is_empty() || self.leader == Some(id), "a standby sends requests");
        requests.into_iter().for_each(|(ticket, request)| self.send(id, ticket, request));
    }
}
