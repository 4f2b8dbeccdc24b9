//! When evicted Workloads and deleted pods will have stopped, going by their notices and their grace periods.

use std::time::Duration;

use berth_engine::{Engine, ExpectedStops};
use berth_report::answers::StoppingJob;
use jiff::Timestamp;

use super::View;
use super::names::visible_name;
use crate::ids::WorkloadId;
use crate::lifecycle::after;
use crate::lifecycle::conditions::EVICTED;
use crate::scheduler::notice;

/// A job's controller gets this long beyond the grace period to stop its pods, before the job counts as overdue.
const CONTROLLER_DELAY: Duration = Duration::from_secs(60);

/// When a Workload that was told to stop gives its quota back.
struct ExpectedStop {
    by: Timestamp,
    is_overdue: bool,
}

/// A copy of the engine that knows when each evicted Workload and each terminating pod will be gone.
pub(super) fn engine_for_forecast(view: &View) -> Engine {
    let mut engine = view.engine().clone();
    let evicted = engine.admitted().into_iter().filter(|(_, is_evicted)| *is_evicted);
    let workloads = evicted.map(|(id, _)| {
        let stop = expected_stop(view, id);
        (id, (!stop.is_overdue).then(|| stop.by.as_millisecond()))
    });
    let pods =
        view.store.pods.iter().filter_map(|pod| Some((pod.id.for_engine(), pod.digest.stops_by?.as_millisecond())));
    engine.expect_stops(ExpectedStops { workloads: workloads.collect(), pods: pods.collect() });
    engine
}

/// `id` is that of a Workload, or of the pods that have outlived a Workload.
pub(super) fn stopping(view: &View, id: WorkloadId, visible: Option<&str>) -> StoppingJob {
    let ExpectedStop { by, is_overdue } = expected_stop(view, id);
    StoppingJob { job: visible_name(view, id, visible), by, is_overdue }
}

fn expected_stop(view: &View, id: WorkloadId) -> ExpectedStop {
    let (store, now) = (view.store, view.store.now);
    let (name, stored) = match (store.workloads.get(id), view.scheduler.pod_charges.excess_with_id(id, store)) {
        (Some(stored), _) => (stored.name_on_pods(), Some(stored)),
        (None, Some((name, stored))) => (name.clone(), stored),
        (None, None) => return ExpectedStop { by: now, is_overdue: false },
    };
    let grace = stored.map(|stored| stored.spec.grace_period()).unwrap_or_default();
    let eviction = store.workloads.get(id).and_then(|stored| stored.true_condition(EVICTED));
    let end_of_notice = store.workloads.get(id).and_then(|stored| notice::ends_at(store, stored));
    let due = after(end_of_notice.or(eviction.map(|eviction| eviction.last_transition_time.0)).unwrap_or(now), grace);
    let is_late = after(due, CONTROLLER_DELAY) <= now;
    let pods = store.charged_pods.of(&name).iter().filter_map(|pod| store.pods.get(*pod));
    let on_nodes = pods.filter(|pod| pod.digest.node.is_some() && !pod.digest.is_past_grace);
    match on_nodes.map(|pod| pod.digest.stops_by.unwrap_or(due)).max() {
        Some(by) => ExpectedStop { by, is_overdue: is_late && after(by, CONTROLLER_DELAY) <= now },
        None if is_late => ExpectedStop { by: due, is_overdue: true },
        None => ExpectedStop { by: end_of_notice.unwrap_or(now).max(now), is_overdue: false },
    }
}
