//! When evicted Workloads and deleted pods will have stopped, by their grace periods.

use std::time::Duration;

use berth_engine::{Engine, ExpectedStops, PodId};
use berth_report::answers::StoppingJob;
use jiff::Timestamp;

use crate::lifecycle::after;
use crate::lifecycle::conditions::EVICTED;
use crate::state::{Id, State};

/// A job's controller gets this long beyond the grace period to stop its pods, before the job counts as overdue.
const CONTROLLER_DELAY: Duration = Duration::from_secs(60);

/// When a Workload that was told to stop gives its quota back.
#[derive(Clone, Copy)]
pub(super) struct Stop {
    pub(super) by: Timestamp,
    pub(super) is_overdue: bool,
}

impl State {
    /// A copy of the engine, for forecasts.
    pub(super) fn engine_with_stops(&self) -> Engine {
        let evicted = self.engine.admitted().into_iter().filter(|(_, is_evicted)| *is_evicted);
        let workloads = evicted.map(|(id, _)| {
            let stop = self.stop_of(id);
            (id, (!stop.is_overdue).then(|| stop.by.as_millisecond()))
        });
        let pods = self.pods.records.iter();
        let pods = pods.filter_map(|(id, pod)| Some((PodId(id.0), pod.digest.stops_by?.as_millisecond())));
        let mut engine = self.engine.clone();
        engine.expect_stops(ExpectedStops { workloads: workloads.collect(), pods: pods.collect() });
        engine
    }

    /// `id` is that of a Workload, or of the pods that have outlived one.
    pub(super) fn stop_of(&self, id: Id) -> Stop {
        let record = self.workloads.get(&id);
        let (key, stored) = match (record, self.excess_with_id(id)) {
            (Some(record), _) => (record.key(), Some(&record.stored)),
            (None, Some((key, stored))) => (key.clone(), stored),
            (None, None) => return Stop { by: self.now, is_overdue: false },
        };
        let grace = stored.map(|stored| stored.spec.grace_period()).unwrap_or_default();
        let evicted_at = record.and_then(|record| record.stored.true_condition(EVICTED));
        let due = after(evicted_at.map_or(self.now, |eviction| eviction.last_transition_time.0), grace);
        let is_late = after(due, CONTROLLER_DELAY) <= self.now;
        let on_nodes = self.pod_charges.pods_of(&key).filter_map(|pod| self.pods.records.get(&pod));
        let on_nodes = on_nodes.filter(|pod| pod.digest.node.is_some() && !pod.digest.is_past_grace);
        match on_nodes.map(|pod| pod.digest.stops_by.unwrap_or(due)).max() {
            Some(by) => Stop { by, is_overdue: is_late && after(by, CONTROLLER_DELAY) <= self.now },
            None if is_late => Stop { by: due, is_overdue: true },
            None => Stop { by: self.now, is_overdue: false },
        }
    }

    /// `known` is the only namespace whose jobs are named.
    pub(super) fn stopping(&self, id: Id, known: Option<&str>) -> StoppingJob {
        let Stop { by, is_overdue } = self.stop_of(id);
        StoppingJob { job: self.visible_name(id, known), by, is_overdue }
    }
}
