//! The order of the pending Workloads in each ClusterQueue, for the visibility API and `berth share`.

use std::sync::Arc;

use berth_engine::Name;
use berth_report::answers::Share;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{View, WorkloadView};
use crate::lifecycle::StoredWorkload;
use crate::object::Meta;
use crate::scheduler::{QueueState, engine_input};

/// A Workload that is pending in a ClusterQueue. Positions count from 0.
pub(crate) struct PendingWorkload {
    pub(crate) meta: Meta,
    pub(crate) priority: i32,
    pub(crate) local_queue: String,
    pub(crate) position: usize,
    pub(crate) local_position: usize,
}

fn local_queue_of(stored: &StoredWorkload) -> (&str, &str) {
    (&stored.meta.namespace, &stored.spec.queue)
}

/// The pending Workloads of each wanted ClusterQueue, in order. Workloads that something other than quota holds up come
/// last.
pub(super) fn in_order<'a>(
    view: &View<'a>,
    is_wanted: impl Fn(&str) -> bool,
) -> FxHashMap<Name, Vec<WorkloadView<'a>>> {
    let wanted = view.scheduler.cache.queue_usage.pending().filter(|(queue, _)| is_wanted(queue));
    let sorted = wanted.map(|(queue, pending)| {
        let (mut queued, mut blocked) = (Vec::new(), Vec::new());
        for WorkloadView { id, stored, entry } in pending.iter().filter_map(|id| view.workload(*id)) {
            match entry.pending_workload() {
                Some(workload) => queued.push((id, workload.clone())),
                None => blocked
                    .push((id, Arc::new(engine_input::workload(view.store, stored, queue.clone(), Arc::default())))),
            }
        }
        view.engine().sort_in_queue_order(&mut queued);
        view.engine().sort_in_queue_order(&mut blocked);
        (queue.clone(), queued.iter().chain(&blocked).filter_map(|(id, _)| view.workload(*id)).collect())
    });
    sorted.collect()
}

/// A page of the pending Workloads of a LocalQueue or, without a namespace, a ClusterQueue. None if there is no such
/// queue.
pub(crate) fn page(
    view: &View,
    namespace: Option<&str>,
    name: &str,
    [offset, limit]: [usize; 2],
) -> Option<Vec<PendingWorkload>> {
    let catalog = &view.store.catalog;
    let cluster_queue = match namespace {
        Some(namespace) => &catalog.local_queue(namespace, name)?.spec.cluster_queue,
        None => catalog.cluster_queues.contains_key(name).then_some(name)?,
    };
    let (all, mut lengths) =
        (in_order(view, |queue| queue == cluster_queue).into_values().flatten(), FxHashMap::default());
    let positioned = all.enumerate().map(|(position, WorkloadView { stored, .. })| {
        let length = lengths.entry(local_queue_of(stored)).or_insert(0);
        *length += 1;
        (stored, position, *length - 1)
    });
    let asked =
        positioned.filter(|(stored, ..)| namespace.is_none_or(|namespace| local_queue_of(stored) == (namespace, name)));
    let page = asked.skip(offset).take(limit).map(|(stored, position, local_position)| PendingWorkload {
        meta: stored.meta.clone(),
        priority: stored.spec.priority,
        local_queue: stored.spec.queue.clone(),
        position,
        local_position,
    });
    Some(page.collect())
}

pub(crate) fn share(view: &View, scope: Option<&str>) -> Share {
    let mut share = Share::of(&view.store.catalog, view.engine(), scope);
    // For each LocalQueue: how many Workloads are pending, and the turn and the name of the first that is queued.
    let mut pending = FxHashMap::default();
    let shown = FxHashSet::from_iter(share.cluster_queues.iter().map(|queue| queue.name.clone()));
    for workloads in in_order(view, |name| shown.contains(name)).into_values() {
        let mut turns = 1..;
        for WorkloadView { stored, entry, .. } in workloads {
            let (count, first) = pending.entry(local_queue_of(stored)).or_insert((0, None));
            *count += 1;
            if first.is_none() && matches!(entry.state, QueueState::Queued(_)) {
                *first = turns.next().zip(Some(&stored.meta.name));
            }
        }
    }
    for local in &mut share.local_queues {
        let Some(&(count, first)) = pending.get(&(&*local.namespace, &*local.name)) else { continue };
        local.waiting = count;
        (local.turn, local.first) = first.map(|(turn, name)| (turn, name.clone())).unzip();
    }
    share
}
