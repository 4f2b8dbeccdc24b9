//! Read-only answers for the reports, the metrics, the webhooks and shadow mode.
//!
//! A query runs on the scheduler's thread, so it must be quick. A query that needs a forecast takes a snapshot with a
//! copy of the engine, and the server works on that snapshot on another thread.
//!
//! Two arguments recur. `scope` is the namespace that is asked about, or None for the whole cluster. `visible` is the
//! only namespace whose jobs the answer may name, or None if it may name any.

pub(crate) mod dump;
pub(crate) mod forecast;
pub(crate) mod gauges;
pub(crate) mod hardware;
pub(crate) mod health;
pub(crate) mod history;
pub(crate) mod job_list;
mod job_state;
pub(crate) mod names;
pub(crate) mod pending;
pub(crate) mod plan;
pub(crate) mod queue_report;
mod snapshot;
mod stops;
pub(crate) mod timeline;
pub(crate) mod why;
pub(crate) mod workers;

use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_api::resources::ReclaimablePod;
use berth_engine::{Engine, Node, PodSet};
use berth_model::unavailable_nodes::UnavailablePools;
use berth_report::answers::{Usage, UsageQuery};
use berth_report::warnings::Adviser;

use self::forecast::KeptForecast;
pub(crate) use self::snapshot::ClusterSnapshot;
use crate::ids::WorkloadId;
use crate::lifecycle::StoredWorkload;
use crate::queue::{Lane, WorkQueue};
use crate::reconcilers::{JobWarnings, Reconcilers};
use crate::scheduler::{Entry, Scheduler};
use crate::statistics::Statistics;
use crate::store::Store;

/// All that the controller knows, between two of its turns.
pub(crate) struct View<'a> {
    pub(crate) store: &'a Store,
    pub(crate) scheduler: &'a Scheduler,
    pub(crate) reconcilers: &'a Reconcilers,
    pub(crate) queue: &'a WorkQueue,
    pub(crate) warnings: &'a JobWarnings,
    pub(crate) statistics: &'a Statistics,
    pub(crate) kept_forecast: &'a KeptForecast,
    pub(crate) is_leading: bool,
}

/// A Workload as it is stored, with what the scheduler knows of it.
#[derive(Clone, Copy)]
struct WorkloadView<'a> {
    id: WorkloadId,
    stored: &'a StoredWorkload,
    entry: &'a Entry,
}

impl<'a> View<'a> {
    /// Whether admissions, evictions or jobs are waiting for their turn to be written.
    pub(crate) fn has_urgent_backlog(&self) -> bool {
        self.is_leading && self.queue.backlog(Some(Lane::Urgent)).0 > 0
    }

    pub(crate) fn usage(&self, scope: Option<&str>, query: UsageQuery) -> Usage {
        Usage::of(&self.scheduler.cache.usage.ledger, scope, query, self.store.now)
    }

    pub(crate) fn engine(&self) -> &'a Engine {
        self.scheduler.engine()
    }

    fn workload(&self, id: WorkloadId) -> Option<WorkloadView<'a>> {
        Some(WorkloadView { id, stored: self.store.workloads.get(id)?, entry: self.scheduler.entry(id) })
    }

    /// In no order.
    fn workloads(&self) -> impl Iterator<Item = WorkloadView<'a>> + use<'a> {
        let scheduler = self.scheduler;
        self.store.workloads.iter().map(|(id, stored)| WorkloadView { id, stored, entry: scheduler.entry(id) })
    }

    fn adviser(&self) -> Adviser<'a, impl Iterator<Item = &'a Arc<Node>> + Clone> {
        Adviser { catalog: &self.store.catalog, nodes: self.engine().node_cache().nodes() }
    }

    fn unavailable_pools(&self) -> Arc<UnavailablePools> {
        self.scheduler.unavailable_pools(self.store)
    }

    /// The Workload's pod sets without the `reclaimable` pods. If it was admitted in part, they have the admitted counts.
    fn counted_pod_sets(&self, stored: &StoredWorkload, reclaimable: &[ReclaimablePod]) -> Option<Vec<PodSet>> {
        let mut pod_sets =
            self.store.catalog.pod_sets(&stored.meta.namespace, &stored.spec, reclaimable).ok()?.to_vec();
        let held = stored.status.admission.as_ref().map(|admission| stored.spec.held(admission, &[]));
        for (pods, assignment) in pod_sets.iter_mut().zip(held.iter().flat_map(|held| &held.pod_sets)) {
            pods.count = pods.count.min(assignment.count);
        }
        Some(pod_sets)
    }
}

fn is_in(scope: Option<&str>, namespace: &str) -> bool {
    scope.is_none_or(|scope| scope == namespace)
}

/// Returns a function that says whether any of the time is left.
pub(crate) fn time_budget(budget: Duration) -> impl FnMut() -> bool {
    let started = Instant::now();
    move || started.elapsed() < budget
}
