//! Writes to what administrators set up: the finalizers and statuses of queues, cohorts, flavors, topologies,
//! admission checks and Reservations, and the namespaces that the webhook configurations cover.

mod finalizers;
mod reservation;
mod status;
mod webhooks;
mod workers;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use berth_engine::{AdvanceReservation, Name};
use jiff::Timestamp;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::Context;
use crate::change::{Change, Reconfiguration};
use crate::ids::{Key, SetupId};
use crate::lifecycle::after;
use crate::managed_fields::without_managed_fields;
use crate::queue::Action;
use crate::request::Request;
use crate::store::{SetupRecord, Store};
use crate::watched_kind::WatchedKind;

const MIN_INTERVAL: Duration = Duration::from_millis(100);
const MAX_INTERVAL: Duration = Duration::from_secs(3);

/// A change after a quiet spell is written at once. While changes keep coming, the interval between writes doubles.
#[derive(Clone, Copy, Default)]
struct Pace {
    last_write: Timestamp,
    interval: Duration,
}

impl Pace {
    /// None if the next write may be sent now.
    fn wait_until(self, now: Timestamp) -> Option<Timestamp> {
        let has_clock_gone_back = self.last_write > now;
        Some(after(self.last_write, self.interval)).filter(|next| *next > now && !has_clock_gone_back)
    }

    fn after_write(self, now: Timestamp) -> Self {
        let is_busy = now < after(self.last_write, self.interval * 2 + MIN_INTERVAL);
        let interval = if is_busy { (self.interval * 2).clamp(MIN_INTERVAL, MAX_INTERVAL) } else { MIN_INTERVAL };
        Self { last_write: now, interval }
    }
}

#[derive(Default)]
pub(super) struct SetupReconciler {
    paces: FxHashMap<SetupId, Pace>,
}

impl SetupReconciler {
    pub(super) fn on_change(&mut self, change: &Change, cx: &mut Context) {
        let store = cx.store;
        match change {
            Change::Setup(id) => cx.queue.add(Key::Setup(*id)),
            Change::Removed(Key::Setup(id)) => _ = self.paces.remove(id),
            Change::QueueUsage { local_queue, cluster_queue } => {
                cx.queue.add_all(store.setup_id(WatchedKind::LocalQueue, local_queue).map(Key::Setup));
                add_cluster_queue(cluster_queue, cx);
                add_reservations(|reservation| reservation.is_active_at(store.engine_time()), cx);
            }
            Change::ReservedRooms => add_reservations(|_| true, cx),
            Change::AdmissionsStored(cluster_queue) => add_cluster_queue(cluster_queue, cx),
            Change::Reconfigured(change) => add_those(|record| is_concerned_by(change, record, store), cx),
            // A check that asks an autoscaler is active only if the cluster has ProvisioningRequests.
            Change::WatchState => add_those(|record| record.kind == WatchedKind::AdmissionCheck, cx),
            Change::Elected => add_those(|_| true, cx),
            Change::Workers => add_those(
                |record| {
                    matches!(
                        record.kind,
                        WatchedKind::AdmissionCheck | WatchedKind::MultiKueueCluster | WatchedKind::ClusterQueue
                    )
                },
                cx,
            ),
            Change::Remote { worker, .. } => cx.queue.add_all(
                store.setup_id(WatchedKind::MultiKueueCluster, &(Arc::default(), worker.clone())).map(Key::Setup),
            ),
            Change::RemoteQuota | Change::LocalQueue { .. }
                if store.catalog.settings.multikueue.as_ref().is_some_and(|it| it.automates_quota) =>
            {
                add_those(|record| record.kind == WatchedKind::ClusterQueue, cx);
            }
            // A worker that is being deleted, and cannot be reached, waits for its last Workload.
            Change::Workload { old: Some(old), .. } | Change::WorkloadDeleted { old, .. } => {
                let lost =
                    old.cluster().and_then(|name| store.workers.get(name)).filter(|worker| !worker.is_connected());
                cx.queue.add_all(
                    lost.and_then(|worker| {
                        store.setup_id(WatchedKind::MultiKueueCluster, &(Arc::default(), worker.name.clone()))
                    })
                    .map(Key::Setup),
                );
            }
            _ => {}
        }
    }

    pub(super) fn reconcile(&mut self, id: SetupId, cx: &Context) -> Action {
        let (Some(record), now) = (cx.store.setup.records.get(&id), cx.store.now) else { return Action::Done };
        let pace = self.paces.entry(id).or_default();
        if let Some(time) = pace.wait_until(now) {
            return Action::RequeueAt(time);
        }
        let Some(request) = next_request(record, cx) else {
            return Action::wait_until(match record.kind {
                WatchedKind::Reservation => reservation::next_change(&record.object.meta.name, cx.store),
                _ => status::next_sample_at(record, cx),
            });
        };
        *pace = pace.after_write(now);
        Action::send(request, &record.object.meta)
    }
}

fn next_request(SetupRecord { kind, object }: &SetupRecord, cx: &Context) -> Option<Request> {
    let (kind, meta, whole) =
        (*kind, &object.meta, || Some(without_managed_fields(&object.json)).filter(Value::is_object));
    if kind.only_name().is_some() {
        return webhooks::updated(whole()?, &cx.store.catalog).map(|body| Request::update(kind, meta, body));
    }
    if let Some(finalizers) = finalizers::changed(kind, meta, cx) {
        let mut body = whole()?;
        json_patch::merge(&mut body, &json!({"metadata": {"finalizers": finalizers}}));
        return Some(Request::update(kind, meta, body));
    }
    let queue = cx.store.catalog.cluster_queues.get(&*meta.name).filter(|_| kind == WatchedKind::ClusterQueue);
    if let Some(groups) = queue.and_then(|queue| workers::automation(&meta.name, &queue.spec, cx.store)?.groups) {
        let mut body = whole()?;
        body["spec"]["resourceGroups"] = json!(groups);
        return Some(Request::update(kind, meta, body));
    }
    let (status, mut body) = (status::changed(kind, object, cx)?, whole()?);
    body["status"] = status;
    Some(Request::update(kind, meta, body).on_status())
}

fn add_those(test: impl Fn(&SetupRecord) -> bool, cx: &mut Context) {
    let records = cx.store.setup.records.iter().filter(|(_, record)| test(record));
    cx.queue.add_all(BTreeSet::from_iter(records.map(|(id, _)| Key::Setup(*id))));
}

fn add_reservations(test: impl Fn(&AdvanceReservation) -> bool, cx: &mut Context) {
    let (store, reservations) =
        (cx.store, cx.store.catalog.cluster().reservations.iter().filter(|reservation| test(reservation)));
    let ids = reservations.filter_map(|reservation| {
        store.setup_id(WatchedKind::Reservation, &(Arc::default(), reservation.name.clone()))
    });
    cx.queue.add_all(ids.map(Key::Setup));
}

/// With the cohorts above it, if their statuses report shares.
fn add_cluster_queue(name: &Name, cx: &mut Context) {
    let (store, cluster) = (cx.store, cx.store.catalog.cluster());
    let cohort = store.catalog.settings.fair_sharing.as_ref().and_then(|_| cluster.queues.get(name)?.cohort.as_ref());
    let cohorts = cohort.and_then(|cohort| cluster.cohort_path(cohort).ok()).unwrap_or_default();
    let cohorts = cohorts.into_iter().map(|cohort| (WatchedKind::Cohort, cohort));
    for (kind, name) in [(WatchedKind::ClusterQueue, name.clone())].into_iter().chain(cohorts) {
        cx.queue.add_all(store.setup_id(kind, &(Arc::default(), name)).map(Key::Setup));
    }
}

fn is_concerned_by(change: &Reconfiguration, SetupRecord { kind, object }: &SetupRecord, store: &Store) -> bool {
    match kind {
        WatchedKind::ClusterQueue => change.cluster_queues.contains(&object.meta.name),
        WatchedKind::LocalQueue => {
            let local = store.catalog.local_queue(&object.meta.namespace, &object.meta.name);
            local.is_some_and(|local| change.cluster_queues.contains(local.spec.cluster_queue.as_str()))
        }
        WatchedKind::MutatingWebhooks | WatchedKind::ValidatingWebhooks => !change.catalog.namespaces.is_empty(),
        _ => change.catalog.quotas,
    }
}
