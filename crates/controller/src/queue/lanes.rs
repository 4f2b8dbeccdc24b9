//! The order in which keys are reconciled. Each lane is first in, first out, and the urgent lane goes first.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use rustc_hash::FxHashSet;

use super::timers::Timers;
use crate::ids::Key;
use crate::lifecycle::after;

/// The other lanes wait until no urgent request has been sent for this long, since the API server is the bottleneck.
const QUIET_PERIOD: Duration = Duration::from_millis(50);

/// The lanes that are not urgent, each with the longest that it waits for a quiet period.
const MAX_WAITS: [(Lane, Duration); 2] =
    [(Lane::Setup, Duration::from_secs(5)), (Lane::Reasons, Duration::from_secs(3))];

/// A lane that has waited too long gets one turn after this many urgent requests.
const MAX_URGENT_IN_A_ROW: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Lane {
    /// Admissions, evictions, and every other write that a job waits for.
    Urgent,
    /// Statuses and finalizers of queues, webhook configurations and the record of usage.
    Setup,
    /// The conditions that say why Workloads wait.
    Reasons,
}

impl Lane {
    pub(super) fn of(key: Key) -> Self {
        if matches!(key, Key::Setup(_) | Key::Usage | Key::Prices | Key::PastUsage) {
            Self::Setup
        } else {
            Self::Urgent
        }
    }

    /// The value of the metric label `lane`. None stands for the queue of Events.
    pub(crate) fn label(lane: Option<Self>) -> &'static str {
        match lane {
            Some(Self::Urgent) => "urgent",
            Some(Self::Setup) => "setup",
            Some(Self::Reasons) => "reasons",
            None => "events",
        }
    }
}

#[derive(Default)]
pub(super) struct Lanes {
    /// For each lane, its keys with the times at which they were added.
    queues: [VecDeque<(Key, Timestamp)>; 3],
    queued: FxHashSet<(Lane, Key)>,
    /// When keys are to be added again.
    pub(super) timers: Timers<Key>,
    last_urgent: Timestamp,
    urgent_in_a_row: u32,
}

impl Lanes {
    pub(super) fn push(&mut self, lane: Lane, key: Key, now: Timestamp) {
        if self.queued.insert((lane, key)) {
            self.queues[lane as usize].push_back((key, now));
        }
    }

    pub(super) fn note_sent(&mut self, lane: Lane, now: Timestamp) {
        if lane == Lane::Urgent {
            self.last_urgent = now;
            self.urgent_in_a_row = self.urgent_in_a_row.saturating_add(1);
        } else {
            self.urgent_in_a_row = 0;
        }
    }

    pub(super) fn quiet_at(&self) -> Timestamp {
        after(self.last_urgent, QUIET_PERIOD)
    }

    pub(super) fn is_quiet(&self, now: Timestamp) -> bool {
        let has_clock_gone_back = self.last_urgent > now;
        self.quiet_at() <= now || has_clock_gone_back
    }

    /// How many keys wait in the lane, and since when the first has.
    pub(super) fn backlog(&self, lane: Lane) -> (usize, Option<Timestamp>) {
        let queue = &self.queues[lane as usize];
        (queue.len(), queue.front().map(|(_, since)| *since))
    }

    fn overdue_at(&self, (lane, max_wait): (Lane, Duration)) -> Option<Timestamp> {
        self.queues[lane as usize].front().map(|(_, since)| after(*since, max_wait))
    }

    pub(super) fn pop(&mut self, now: Timestamp, has_spare_room: bool) -> Option<(Key, Lane)> {
        let is_urgent_waiting = !self.queues[Lane::Urgent as usize].is_empty();
        let may_go = |overdue_at: Timestamp| match is_urgent_waiting {
            true => overdue_at <= now && self.urgent_in_a_row >= MAX_URGENT_IN_A_ROW,
            false => overdue_at <= now || self.is_quiet(now),
        };
        let other = MAX_WAITS.into_iter().find(|lane| has_spare_room && self.overdue_at(*lane).is_some_and(may_go));
        let lane = other.map_or(Lane::Urgent, |(lane, _)| lane);
        let (key, _) = self.queues[lane as usize].pop_front()?;
        self.queued.remove(&(lane, key));
        Some((key, lane))
    }

    pub(super) fn next_deadline(&self, now: Timestamp) -> Option<Timestamp> {
        let turns = MAX_WAITS.into_iter().filter_map(|lane| self.overdue_at(lane)).map(|at| at.min(self.quiet_at()));
        turns.filter(|at| *at > now).chain(self.timers.next()).min()
    }
}
