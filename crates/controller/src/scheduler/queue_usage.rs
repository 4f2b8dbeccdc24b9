//! The counts and the usage that queues report in their statuses. Only stored admissions count, not assumed ones.

use std::hash::Hash;
use std::sync::{Arc, LazyLock};

use berth_api::resources::StopPolicy;
use berth_engine::{Admission, Amount, Name};
use berth_model::accounting::MAX_ASSIGNED;
use berth_model::catalog::Catalog;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Context;
use crate::change::Change;
use crate::ids::{NamespacedName, WorkloadId};
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::ADMITTED;

/// What one Workload adds to the totals of its LocalQueue and its ClusterQueue.
#[derive(Clone, PartialEq)]
pub(crate) struct Contribution {
    local_queue: NamespacedName,
    cluster_queue: Name,
    /// None while the Workload is pending.
    admission: Option<Arc<Admission>>,
    is_admitted: bool,
    /// Whether it is what pods use beyond their Workload. That adds to the usage, but counts as no Workload.
    is_excess: bool,
}

impl Contribution {
    /// The ClusterQueue that counts the Workload as pending.
    pub(crate) fn pending_in(&self) -> Option<&Name> {
        self.admission.is_none().then_some(&self.cluster_queue)
    }

    /// `held` is the quota that the Workload holds in the engine.
    pub(super) fn of(stored: &StoredWorkload, held: Option<Arc<Admission>>, catalog: &Catalog) -> Option<Self> {
        let (cluster_queue, admission) = if let Some(admission) = stored.admission() {
            (&admission.cluster_queue, held)
        } else {
            let local = &catalog.local_queue(&stored.meta.namespace, &stored.spec.queue)?.spec;
            let is_counted =
                stored.is_pending() && stored.admission_gates.is_none() && local.stop_policy == StopPolicy::None;
            (is_counted.then_some(&local.cluster_queue)?, None)
        };
        Some(Self {
            local_queue: (stored.meta.namespace.clone(), stored.spec.queue.as_str().into()),
            cluster_queue: cluster_queue.as_str().into(),
            is_admitted: admission.is_some() && stored.is(ADMITTED),
            is_excess: false,
            admission,
        })
    }

    pub(super) fn of_excess(local_queue: NamespacedName, cluster_queue: Name, used: Arc<Admission>) -> Self {
        Self { local_queue, cluster_queue, admission: Some(used), is_admitted: true, is_excess: true }
    }
}

/// How much of one resource of one flavor a queue's Workloads hold.
#[derive(Clone, Copy, Default)]
pub(crate) struct ResourceTotals {
    pub(crate) reserved: Amount,
    /// The part of `reserved` that belongs to Workloads whose admission checks have passed.
    pub(crate) admitted: Amount,
}

#[derive(Default)]
pub(crate) struct QueueTotals {
    pub(crate) pending: i32,
    pub(crate) reserving: i32,
    pub(crate) admitted: i32,
    excesses: i32,
    /// By flavor and resource.
    resources: FxHashMap<(Name, Name), ResourceTotals>,
}

impl QueueTotals {
    /// `sign` is 1 to add the contribution, and -1 to take it away.
    fn add(&mut self, contribution: &Contribution, sign: i32) {
        let Some(admission) = &contribution.admission else { return self.pending += sign };
        let admitted = sign * i32::from(contribution.is_admitted);
        if contribution.is_excess {
            self.excesses += sign;
        } else {
            self.reserving += sign;
            self.admitted += admitted;
        }
        for assigned in admission.resources() {
            let totals = self.resources.entry((assigned.flavor.clone(), assigned.resource.clone())).or_default();
            totals.reserved += assigned.amount.min(MAX_ASSIGNED) * Amount::from(sign);
            totals.admitted += assigned.amount.min(MAX_ASSIGNED) * Amount::from(admitted);
        }
    }

    /// Each flavor and resource of which anything is reserved, with the amount.
    pub(crate) fn reserved(&self) -> impl Iterator<Item = (&(Name, Name), Amount)> {
        self.resources.iter().map(|(pool, totals)| (pool, totals.reserved)).filter(|(_, amount)| *amount > 0)
    }

    pub(crate) fn of(&self, flavor: &str, resource: &str) -> ResourceTotals {
        self.resources.get(&(flavor.into(), resource.into())).copied().unwrap_or_default()
    }
}

static IDLE: LazyLock<QueueTotals> = LazyLock::new(QueueTotals::default);

/// Has entries only for the queues that have Workloads.
#[derive(Default)]
pub(crate) struct QueueUsage {
    local_queues: FxHashMap<NamespacedName, QueueTotals>,
    cluster_queues: FxHashMap<Name, QueueTotals>,
    /// The Workloads that each ClusterQueue counts as pending.
    pending: FxHashMap<Name, FxHashSet<WorkloadId>>,
}

impl QueueUsage {
    pub(crate) fn of_local_queue(&self, namespace: &str, name: &str) -> &QueueTotals {
        self.local_queues.get(&(namespace.into(), name.into())).unwrap_or(&IDLE)
    }

    pub(crate) fn of_cluster_queue(&self, name: &str) -> &QueueTotals {
        self.cluster_queues.get(name).unwrap_or(&IDLE)
    }

    /// Each ClusterQueue that has pending Workloads, with these Workloads.
    pub(crate) fn pending(&self) -> impl Iterator<Item = (&Name, &FxHashSet<WorkloadId>)> {
        self.pending.iter()
    }

    pub(super) fn replace_for_workload(
        &mut self,
        id: WorkloadId,
        [old, new]: [Option<&Contribution>; 2],
        cx: &mut Context,
    ) {
        if let Some(queue) = old.and_then(Contribution::pending_in)
            && let Some(pending) = self.pending.get_mut(queue)
            && pending.remove(&id)
            && pending.is_empty()
        {
            self.pending.remove(queue);
        }
        if let Some(queue) = new.and_then(Contribution::pending_in) {
            self.pending.entry(queue.clone()).or_default().insert(id);
        }
        self.replace(old, new, cx);
    }

    pub(super) fn replace(&mut self, old: Option<&Contribution>, new: Option<&Contribution>, cx: &mut Context) {
        for (contribution, sign) in old.map(|old| (old, -1)).into_iter().chain(new.map(|new| (new, 1))) {
            let (local_queue, cluster_queue) = (contribution.local_queue.clone(), contribution.cluster_queue.clone());
            add_to(&mut self.local_queues, &local_queue, contribution, sign);
            add_to(&mut self.cluster_queues, &cluster_queue, contribution, sign);
            cx.report(Change::QueueUsage { local_queue, cluster_queue });
        }
    }
}

fn add_to<K: Clone + Eq + Hash>(queues: &mut FxHashMap<K, QueueTotals>, name: &K, added: &Contribution, sign: i32) {
    let totals = queues.entry(name.clone()).or_default();
    totals.add(added, sign);
    if totals.pending == 0 && totals.reserving == 0 && totals.excesses == 0 {
        queues.remove(name);
    }
}
