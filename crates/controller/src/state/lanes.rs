//! Which object is looked at next.
//!
//! Lanes hold objects, not writes. What to write is worked out when an object's turn comes, so changes coalesce and
//! no lane grows past the number of objects.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Id;
use super::timers::Timers;
use crate::lifecycle::after;

/// Less urgent writes wait until no urgent one has been sent for this long: the API server is the bottleneck.
const LULL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Lane {
    /// Admissions, evictions, and whatever else a job waits for.
    Urgent,
    /// Statuses and finalizers of queues, and the webhook configurations.
    Setup,
    /// Why Workloads wait.
    Reasons,
}

impl Lane {
    /// As metrics call it. Events have a lane of their own, which is None.
    pub(super) fn name(lane: Option<Self>) -> &'static str {
        lane.map_or("events", |lane| ["urgent", "setup", "reasons"][lane as usize])
    }
}

/// The other lanes, each with how long it waits for a lull.
const PATIENT: [(Lane, Duration); 2] = [(Lane::Setup, Duration::from_secs(5)), (Lane::Reasons, Duration::from_secs(3))];

/// A lane that has waited too long gets a turn after this many urgent ones.
const URGENT_RUN: u32 = 8;

#[derive(Default)]
pub(super) struct Lanes {
    queues: [VecDeque<(Id, Timestamp)>; 3],
    queued: FxHashSet<(Lane, Id)>,
    alarms: Timers,
    lane_on_alarm: FxHashMap<Id, Lane>,
    last_urgent: Timestamp,
    urgent_run: u32,
}

impl Lanes {
    pub(super) fn push(&mut self, lane: Lane, id: Id, now: Timestamp) {
        if self.queued.insert((lane, id)) {
            self.queues[lane as usize].push_back((id, now));
        }
    }

    /// Replaces the object's alarm.
    pub(super) fn set_alarm(&mut self, id: Id, alarm: Option<(Timestamp, Lane)>) {
        self.alarms.set(id, alarm.map(|(moment, _)| moment));
        self.lane_on_alarm.remove(&id);
        self.lane_on_alarm.extend(alarm.map(|(_, lane)| (id, lane)));
    }

    pub(super) fn ring_alarms(&mut self, now: Timestamp) {
        while let Some(id) = self.alarms.pop_due(now)
            && let Some(lane) = self.lane_on_alarm.remove(&id)
        {
            self.push(lane, id, now);
        }
    }

    pub(super) fn note_sent(&mut self, lane: Lane, now: Timestamp) {
        if lane == Lane::Urgent {
            (self.last_urgent, self.urgent_run) = (now, self.urgent_run.saturating_add(1));
        } else {
            self.urgent_run = 0;
        }
    }

    pub(super) fn calm_at(&self) -> Timestamp {
        after(self.last_urgent, LULL)
    }

    pub(super) fn is_calm(&self, now: Timestamp) -> bool {
        self.calm_at() <= now || self.last_urgent > now
    }

    /// How many wait in it, and since when the first has.
    pub(super) fn backlog(&self, lane: Lane) -> (usize, Option<Timestamp>) {
        let queue = &self.queues[lane as usize];
        (queue.len(), queue.front().map(|(_, since)| *since))
    }

    fn overdue_at(&self, (lane, patience): (Lane, Duration)) -> Option<Timestamp> {
        self.queues[lane as usize].front().map(|(_, since)| after(*since, patience))
    }

    pub(super) fn pop(&mut self, now: Timestamp, has_spare_room: bool) -> Option<(Id, Lane)> {
        let is_urgent_waiting = !self.queues[Lane::Urgent as usize].is_empty();
        let may_go = |overdue_at: Timestamp| match is_urgent_waiting {
            true => overdue_at <= now && self.urgent_run >= URGENT_RUN,
            false => overdue_at <= now || self.is_calm(now),
        };
        let patient = PATIENT.into_iter().find(|lane| has_spare_room && self.overdue_at(*lane).is_some_and(may_go));
        let lane = patient.map_or(Lane::Urgent, |(lane, _)| lane);
        let (id, _) = self.queues[lane as usize].pop_front()?;
        self.queued.remove(&(lane, id));
        Some((id, lane))
    }

    pub(super) fn next_deadline(&self, now: Timestamp) -> Option<Timestamp> {
        let patient =
            PATIENT.into_iter().filter_map(|lane| self.overdue_at(lane)).map(|moment| moment.min(self.calm_at()));
        patient.filter(|moment| *moment > now).chain(self.alarms.next()).min()
    }
}
