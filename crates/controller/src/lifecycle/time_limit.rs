//! Deactivates a Workload at its time limit. Backfill reservations and start estimates rely on that.

use berth_api::keys;
use berth_engine::{Time, TimeLimit};
use jiff::SignedDuration;

use super::conditions::ADMITTED;
use super::conditions::TRIAL_RUN;
use super::status_builder::StatusBuilder;
use super::{Event, after};

pub(crate) const MAX_EXECUTION_TIME_EXCEEDED: &str = "MaximumExecutionTimeExceeded";

impl StatusBuilder<'_> {
    /// How long the current run may last, and a description of the limit for messages.
    fn time_left(&self) -> Option<(Time, String)> {
        let queue = self.catalog.cluster().queues.get(&*self.status.admission.as_ref()?.cluster_queue);
        let used = Time::from(self.status.accumulated_past_execution_time_seconds.unwrap_or(0)) * 1000;
        let left = self.observed.limit.stop_after(queue.map(|queue| &**queue), used)?;
        let what = match self.observed.limit {
            TimeLimit::Total(limit) => format!("its maximum execution time of {}s", limit / 1000),
            TimeLimit::EachRun(limit) => format!(
                "its activeDeadlineSeconds of {}, which cannot be raised in a queue that backfills",
                limit / 1000
            ),
            TimeLimit::QueueDefault => {
                let (limit, label) = (queue?.default_limit?, keys::TIME_LIMIT);
                format!("its queue's default time limit of {}s (the label {label} sets another)", limit / 1000)
            }
        };
        Some((left, what))
    }

    /// A job that uses up its time while it has notice of an eviction has none left to be queued again for.
    pub(super) fn enforce_time_limit_under_notice(&mut self) {
        let queue = self.status.admission.as_ref().and_then(|it| self.catalog.cluster().queues.get(&*it.cluster_queue));
        let has_notice = queue.is_some_and(|queue| queue.eviction_notice > 0) && !self.workload.is(TRIAL_RUN);
        if has_notice && !self.observed.limit.restarts() && !self.workload.is_deactivated() {
            self.enforce_time_limit();
        }
    }

    pub(super) fn enforce_time_limit(&mut self) -> bool {
        let Some((admitted, (left, what))) = self.workload.true_condition(ADMITTED).zip(self.time_left()) else {
            return false;
        };
        let is_over = self.is_due(after(admitted.last_transition_time.0, SignedDuration::from_millis(left)));
        if is_over {
            let why = format!("it has used up {what}");
            self.mark_for_deactivation(MAX_EXECUTION_TIME_EXCEEDED, &why);
            self.events.push(Event::new(MAX_EXECUTION_TIME_EXCEEDED, format!("Deactivated, since {why}")).warning());
        }
        is_over
    }
}
