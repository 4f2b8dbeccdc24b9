//! The statuses of queues, cohorts, admission checks and Reservations.

use std::time::Duration;

use berth_api::resources::{
    AdmissionCheck, ClusterQueue, Cohort, FairSharingStatus, FlavorQuotas, FlavorUsage, LocalQueue,
    LocalQueueAdmissionFairSharingStatus, LocalQueueFlavorUsage, LocalQueueResourceUsage, MultiKueueCluster,
    Reservation, ResourceQuota, ResourceUsage, StopPolicy,
};
use berth_engine::Amount;
use berth_model::amounts::{amount, quantity};
use berth_model::catalog::{Catalog, Provisioner};
use berth_model::pending::PendingReason;
use berth_model::sharing::{consumed_resources, is_nothing};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::workers::{self, AUTOMATED, AUTOMATION, Automation};
use crate::lifecycle::after;
use crate::lifecycle::conditions::{ACTIVE, ConditionSetter, api_time};
use crate::object::{Meta, Object, decode};
use crate::reconcilers::Context;
use crate::scheduler::ResourceTotals;
use crate::store::{SetupRecord, Store, WatchState};
use crate::watched_kind::WatchedKind;

/// The status that the object should have. None if the stored status is right.
pub(super) fn changed(kind: WatchedKind, Object { meta, json }: &Object, cx: &Context) -> Option<Value> {
    let conditions = ConditionSetter { now: cx.store.now, generation: meta.generation };
    match kind {
        WatchedKind::ClusterQueue => of_cluster_queue(&meta.name, &decode(json).0, conditions, cx),
        WatchedKind::LocalQueue => of_local_queue(meta, &decode(json).0, conditions, cx),
        WatchedKind::Cohort => edit(&decode::<Cohort>(json).0.status, |status| {
            status.fair_sharing = share_status(cx.scheduler.engine().cohort_share(&meta.name), &cx.store.catalog);
        }),
        WatchedKind::Reservation => edit(&decode::<Reservation>(json).0.status, |status| {
            super::reservation::update(status, &meta.name, conditions, cx)
        }),
        WatchedKind::MultiKueueCluster => {
            let (reason, message) = workers::activity_of_worker(cx.store.workers.get(&meta.name)?)?;
            edit(&decode::<MultiKueueCluster>(json).0.status, |status| {
                conditions.set(&mut status.conditions, (ACTIVE, reason == ACTIVE), reason, &message)
            })
        }
        WatchedKind::AdmissionCheck => {
            let (AdmissionCheck { spec, status, .. }, _) = decode(json);
            if spec.controller_name == AdmissionCheck::MULTIKUEUE {
                let (is_active, reason, message) = workers::activity_of_check(&meta.name, cx.store)?;
                return edit(&status, |status| {
                    conditions.set(&mut status.conditions, (ACTIVE, is_active), reason, &message)
                });
            }
            let (reason, message) = check_activity(&meta.name, &spec.controller_name, cx.store)?;
            edit(&status, |status| conditions.set(&mut status.conditions, (ACTIVE, reason == ACTIVE), reason, message))
        }
        _ => None,
    }
}

/// The edited status. None if the edit changes nothing.
fn edit<T: Clone + PartialEq + Serialize>(stored: &T, change: impl FnOnce(&mut T)) -> Option<Value> {
    let mut status = stored.clone();
    change(&mut status);
    (status != *stored).then(|| json!(status))
}

/// The reason and the message of a check's `Active` condition. None for a check that Kueue would leave to another
/// controller, and while it is too early to say.
fn check_activity(name: &str, controller: &str, store: &Store) -> Option<(&'static str, &'static str)> {
    let provisioner = store.catalog.provisioning(name).map(|(provisioner, _)| provisioner);
    Some(match (controller, provisioner, store.watches.state(WatchedKind::ProvisioningRequest)) {
        (berth_model::catalog::PROVISIONING_CONTROLLER, None, _) => (
            "BadParametersRef",
            "spec.parameters must name a ProvisioningRequestConfig that exists, with the apiGroup kueue.x-k8s.io",
        ),
        (_, Some(Provisioner::Berth), _) => {
            (ACTIVE, "Berth runs this check itself, from the free capacity of the nodes")
        }
        (_, Some(Provisioner::Autoscaler), WatchState::Listed) => {
            (ACTIVE, "Berth sends ProvisioningRequests to the autoscaler")
        }
        (_, Some(Provisioner::Autoscaler), WatchState::Unserved) => (
            "NoProvisioningRequests",
            "The cluster has no ProvisioningRequest of autoscaling.x-k8s.io/v1; install an autoscaler that serves it",
        ),
        _ => return None,
    })
}

fn share_status(share: Option<f64>, catalog: &Catalog) -> Option<FairSharingStatus> {
    let share = share.filter(|_| catalog.settings.fair_sharing.is_some())?;
    // The cast saturates, and the largest number is how the API spells an infinite share.
    Some(FairSharingStatus { weighted_share: share.ceil() as i64 })
}

/// The flavors of a ClusterQueue. An invalid ClusterQueue has none.
fn flavors_of<'a>(queue: &str, catalog: &'a Catalog) -> impl Iterator<Item = &'a FlavorQuotas> + use<'a> {
    let valid = catalog.cluster_queues.get(queue).filter(|queue| queue.fault.is_none());
    valid.into_iter().flat_map(|queue| &queue.spec.resource_groups).flat_map(|group| &group.flavors)
}

fn of_cluster_queue(name: &str, queue: &ClusterQueue, conditions: ConditionSetter, cx: &Context) -> Option<Value> {
    let (catalog, totals) = (&cx.store.catalog, cx.scheduler.cache.queue_usage.of_cluster_queue(name));
    let usage = |part: fn(ResourceTotals) -> Amount| {
        let of_flavor = |flavor: &FlavorQuotas| {
            let of_resource = |quota: &ResourceQuota| {
                let total = part(totals.of(&flavor.name, &quota.name));
                let nominal = quota.nominal_quota.parse().map_or(0, |nominal| amount(&quota.name, nominal));
                let borrowed = if queue.spec.cohort_name.is_some() { total.saturating_sub(nominal).max(0) } else { 0 };
                let [total, borrowed] = [total, borrowed].map(|amount| quantity(&quota.name, amount));
                ResourceUsage { name: quota.name.clone(), total, borrowed }
            };
            FlavorUsage { name: flavor.name.clone(), resources: flavor.resources.iter().map(of_resource).collect() }
        };
        flavors_of(name, catalog).map(of_flavor).collect()
    };
    edit(&queue.status, |status| {
        match catalog.why_inactive(name) {
            Some(why) => conditions.set(
                &mut status.conditions,
                (ACTIVE, false),
                why.code(),
                &format!("It admits nothing: {why}"),
            ),
            None => conditions.set(&mut status.conditions, (ACTIVE, true), "Ready", "It admits Workloads"),
        }
        match workers::automation(name, &queue.spec, cx.store) {
            Some(Automation { reason, message, .. }) => {
                conditions.set(&mut status.conditions, (AUTOMATION, reason == AUTOMATED), reason, &message)
            }
            None => status.conditions.retain(|it| it.type_ != AUTOMATION || catalog.multikueue_check(name).is_some()),
        }
        status.flavors_reservation = usage(|totals| totals.reserved);
        status.flavors_usage = usage(|totals| totals.admitted);
        status.pending_workloads = totals.pending;
        status.reserving_workloads = totals.reserving;
        status.admitted_workloads = totals.admitted;
        status.fair_sharing = share_status(cx.scheduler.engine().queue_share(name), catalog);
    })
}

fn of_local_queue(meta: &Meta, queue: &LocalQueue, conditions: ConditionSetter, cx: &Context) -> Option<Value> {
    let (catalog, name, local) = (&cx.store.catalog, &queue.spec.cluster_queue, meta.name.to_string());
    let totals = cx.scheduler.cache.queue_usage.of_local_queue(&meta.namespace, &meta.name);
    let usage = |part: fn(ResourceTotals) -> Amount| {
        let of_flavor = |flavor: &FlavorQuotas| {
            let of_resource = |quota: &ResourceQuota| LocalQueueResourceUsage {
                name: quota.name.clone(),
                total: quantity(&quota.name, part(totals.of(&flavor.name, &quota.name))),
            };
            LocalQueueFlavorUsage {
                name: flavor.name.clone(),
                resources: flavor.resources.iter().map(of_resource).collect(),
            }
        };
        flavors_of(name, catalog).map(of_flavor).collect()
    };
    let inactive = if queue.spec.stop_policy != StopPolicy::None {
        Some(("Stopped", PendingReason::LocalQueueStopped(local)))
    } else if !catalog.cluster_queues.contains_key(name) {
        Some(("ClusterQueueDoesNotExist", PendingReason::NoClusterQueue { name: name.clone(), local }))
    } else {
        let why = catalog.why_inactive(name).cloned();
        why.map(|why| ("ClusterQueueIsInactive", PendingReason::ClusterQueueInactive { name: name.clone(), why }))
    };
    edit(&queue.status, |status| {
        match inactive {
            Some((reason, why)) => conditions.set(&mut status.conditions, (ACTIVE, false), reason, &why.to_string()),
            None => conditions.set(&mut status.conditions, (ACTIVE, true), "Ready", "It accepts Workloads"),
        }
        status.flavors_reservation = usage(|totals| totals.reserved);
        status.flavors_usage = usage(|totals| totals.admitted);
        status.pending_workloads = totals.pending;
        status.reserving_workloads = totals.reserving;
        status.admitted_workloads = totals.admitted;
        if let Some(sample) = Sample::of(meta, queue, cx).filter(|sample| sample.is_due || *status != queue.status) {
            status.fair_sharing.get_or_insert_default().admission_fair_sharing_status = Some(sample.status);
        }
    })
}

/// When a LocalQueue's past usage is next to be stored in its status.
pub(super) fn next_sample_at(SetupRecord { kind, object }: &SetupRecord, cx: &Context) -> Option<Timestamp> {
    cx.store.catalog.settings.admission_fair_sharing.as_ref().filter(|_| *kind == WatchedKind::LocalQueue)?;
    Sample::of(&object.meta, &decode(&object.json).0, cx)?.next_at
}

/// A LocalQueue's past usage under admission fair sharing, as it is now.
struct Sample {
    status: LocalQueueAdmissionFairSharingStatus,
    /// Whether it is worth a write of its own.
    is_due: bool,
    /// When the next sample may be.
    next_at: Option<Timestamp>,
}

impl Sample {
    /// None without admission fair sharing.
    fn of(meta: &Meta, queue: &LocalQueue, cx: &Context) -> Option<Self> {
        let (catalog, now) = (&cx.store.catalog, cx.store.now);
        let interval =
            catalog.settings.admission_fair_sharing.as_ref()?.usage_sampling_interval.max(Duration::from_secs(1));
        let account = catalog.settings.account(&meta.namespace, &meta.name);
        let score = cx.scheduler.engine().account_score(&queue.spec.cluster_queue, &account)?;
        let cluster_queue = catalog.cluster().queues.get(&*queue.spec.cluster_queue);
        let covered = cluster_queue.into_iter().flat_map(|queue| &queue.groups).flat_map(|group| &group.resources);
        let consumed_resources = consumed_resources(&score, covered);
        let stored =
            queue.status.fair_sharing.as_ref().and_then(|sharing| sharing.admission_fair_sharing_status.as_ref());
        let has_usage =
            !is_nothing(&consumed_resources) || stored.is_some_and(|sample| !is_nothing(&sample.consumed_resources));
        let is_growing = cx.scheduler.cache.queue_usage.of_local_queue(&meta.namespace, &meta.name).admitted > 0;
        let written_at = stored.map(|stored| stored.last_update.0).filter(|time| *time <= now);
        let not_before = written_at.map(|time| after(time, interval)).filter(|time| *time > now);
        Some(Self {
            status: LocalQueueAdmissionFairSharingStatus { consumed_resources, last_update: api_time(now) },
            is_due: has_usage && not_before.is_none(),
            next_at: (has_usage || is_growing).then(|| not_before.unwrap_or_else(|| after(now, interval))),
        })
    }
}
