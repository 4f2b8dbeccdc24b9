//! Quota follows the pods: each pod that a queue is responsible for is charged until it has stopped.
//!
//! Usually the pod's Workload holds enough quota for it. What the pods of a Workload use beyond that is their *excess*,
//! and is charged to the queue too. This holds for every kind of job, and whether the Workload has shrunk, has finished
//! or is gone. Nothing is stored for it, since the excess can always be counted from the pods again.
//!
//! The store knows each pod's Workload. `count.rs` works out the excess, `charge.rs` charges it, and `stop.rs` stops the
//! pods that may not go on.

mod charge;
mod count;
mod stop;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use berth_engine::{Engine, Name};
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use self::charge::ExcessCharge;
use self::count::Count;
use super::Context;
use super::cache::Cache;
use super::pods::PodTracker;
use crate::change::Change;
use crate::ids::{Key, NamespacedName, WorkloadId};
use crate::lifecycle::{StoredWorkload, after};
use crate::queue::Timers;
use crate::store::Store;

/// How often a gated pod beyond its Workload's quota is checked for quota that no pending job has taken.
const GATE_RECHECK: Duration = Duration::from_secs(5);
/// The engine knows each excess as Workloads of its own. Their ids start here, far above those of real Workloads
/// and below those that a plan gives its new Workloads.
const FIRST_EXCESS_ID: u64 = 1 << 62;

/// By Workload name, its pod sets that have as many pods as quota. The webhook gates a further pod of these.
pub(crate) type FullPodSets = FxHashMap<NamespacedName, Vec<Name>>;

/// What is known of the pods that are charged to one Workload, which need not exist any more.
#[derive(Default)]
struct WorkloadPods {
    /// The Workload as it was when it was deleted, if it had an admission then.
    deleted: Option<Box<StoredWorkload>>,
    /// Whether a pod has appeared or grown since the last count.
    has_grown: bool,
    full_pod_sets: Vec<Name>,
    /// None while the Workload's admission covers all its pods.
    charge: Option<Box<ExcessCharge>>,
}

#[derive(Default)]
pub(crate) struct PodCharges {
    /// By the Workload name that the pods are charged to.
    workloads: FxHashMap<NamespacedName, WorkloadPods>,
    /// The Workloads whose pods must be counted again.
    dirty: BTreeSet<NamespacedName>,
    timers: Timers<NamespacedName>,
    /// The Workloads with pods that are not charged because their node has failed.
    on_failed_nodes: BTreeSet<NamespacedName>,
    /// The Workload of each excess, by the ids that the excess has in the engine.
    by_engine_id: FxHashMap<WorkloadId, NamespacedName>,
    excess_ids_used: u64,
    /// Why each pod is to be deleted, each job suspended, and each Workload evicted.
    stops: FxHashMap<Key, Arc<str>>,
    /// Changes that the webhooks have not been told of yet.
    pub(crate) new_full_pod_sets: FullPodSets,
    /// When the pods were first counted.
    started_at: Timestamp,
}

impl WorkloadPods {
    /// The Workload that says on which queue and flavors the pods were admitted, even if it has finished or is gone.
    fn admitting_workload<'a>(&'a self, name: &NamespacedName, store: &'a Store) -> Option<&'a StoredWorkload> {
        let stored = store.workload_for_pods(name).map(|(_, stored)| stored);
        stored.filter(|stored| stored.status.admission.is_some()).or(self.deleted.as_deref())
    }
}

impl PodCharges {
    pub(super) fn start(&mut self, now: Timestamp) {
        self.started_at = now;
    }

    pub(super) fn next_deadline(&self) -> Option<Timestamp> {
        self.timers.next()
    }

    /// Why the pod, the job or the Workload must be stopped, if it must.
    pub(crate) fn reason_to_stop(&self, key: impl Into<Key>) -> Option<&str> {
        self.stops.get(&key.into()).map(|why| &**why)
    }

    /// The name of the Workload whose excess the engine knows by this id, and that Workload if it is known.
    pub(crate) fn excess_with_id<'a>(
        &'a self,
        id: WorkloadId,
        store: &'a Store,
    ) -> Option<(&'a NamespacedName, Option<&'a StoredWorkload>)> {
        let name = self.by_engine_id.get(&id)?;
        Some((name, self.workloads.get(name).and_then(|pods| pods.admitting_workload(name, store))))
    }

    /// One id for each Workload that has no quota in the queue, and whose pods are still charged there.
    pub(crate) fn leftovers_in(&self, queue: &str, store: &Store, engine: &Engine) -> Vec<WorkloadId> {
        let charged = self.by_engine_id.iter().filter(|(id, name)| {
            engine.workload(**id).is_some_and(|workload| *workload.queue == *queue)
                && store.workload_for_pods(name).is_none_or(|(_, stored)| stored.admission().is_none())
        });
        BTreeMap::from_iter(charged.map(|(id, name)| (name, *id))).into_values().collect()
    }

    pub(super) fn on_change(&mut self, change: &Change, store: &Store) {
        match change {
            Change::ChargedPods { workload, has_grown } => {
                self.workloads.entry(workload.clone()).or_default().has_grown |= has_grown;
                self.dirty.insert(workload.clone());
            }
            Change::Workload { id, .. } => {
                let name = store.workloads.get(*id).map(StoredWorkload::name_on_pods);
                self.dirty.extend(name.filter(|name| self.workloads.contains_key(name)));
            }
            Change::WorkloadDeleted { old, .. } => {
                let name = old.name_on_pods();
                let Some(pods) = self.workloads.get_mut(&name) else { return };
                if old.status.admission.is_some() {
                    pods.deleted = Some(old.clone());
                }
                self.dirty.insert(name);
            }
            // The engine has made an excess a victim, or that decision was overruled.
            Change::Preemption(id) | Change::PendingReason(id) => self.dirty.extend(self.by_engine_id.get(id).cloned()),
            Change::NodeHealth => self.dirty.extend(self.by_engine_id.values().chain(&self.on_failed_nodes).cloned()),
            Change::Catalog(catalog) => {
                let concerns_all = catalog.quotas || catalog.pod_classes;
                let names = self.workloads.keys();
                let affected = names.filter(|(namespace, _)| concerns_all || catalog.namespaces.contains(namespace));
                self.dirty.extend(affected.cloned());
            }
            Change::Elected | Change::NodeCacheSynced => self.dirty.extend(self.workloads.keys().cloned()),
            _ => {}
        }
    }

    /// Counts the pods again of each Workload for which something has changed.
    pub(super) fn count(&mut self, cache: &mut Cache, tracker: &PodTracker, cx: &mut Context) {
        let store = cx.store;
        self.dirty.extend(std::iter::from_fn(|| self.timers.pop_due(store.now)));
        while store.watches.are_all_listed()
            && let Some(name) = self.dirty.pop_first()
        {
            let Some(mut pods) = self.workloads.remove(&name) else { continue };
            let (has_grown, mut charge) = (std::mem::take(&mut pods.has_grown), pods.charge.take());
            let count = Count::of(&name, pods.admitting_workload(&name, store), &cache.engine, tracker, cx);
            self.report_count(&count, cache, cx);
            self.charge_excess(&count, &mut charge, has_grown, cache, cx);
            let full_pod_sets = count.full_pod_sets();
            if pods.full_pod_sets != full_pod_sets {
                self.new_full_pod_sets.insert(name.clone(), full_pod_sets.clone());
            }
            if !store.charged_pods.of(&name).is_empty() {
                self.workloads.insert(name, WorkloadPods { full_pod_sets, charge, ..pods });
            }
        }
    }

    /// Passes on what other parts need to know of the count.
    fn report_count(&mut self, count: &Count, cache: &mut Cache, cx: &mut Context) {
        let (name, workload, running) = (count.name, count.workload.map(|(id, _)| id), count.running_by_pod_set());
        // Quota that the job no longer needs can be given back once its pods are fewer.
        if cache.running_pods(name).iter().zip(&running).any(|(before, now)| now < before) {
            cx.changes.extend(workload.map(Change::PodsMayHaveStopped));
        }
        cache.resource_quotas.set_running_pods(name, workload, running);
        self.on_failed_nodes.remove(name);
        self.on_failed_nodes.extend(count.has_pods_on_failed_nodes.then(|| name.clone()));
        if count.has_gated_pods && cx.is_leading {
            cx.report(Change::GatedPods(name.clone()));
        }
    }

    /// `slot` holds the charge for as long as the pods need watching.
    fn charge_excess(
        &mut self,
        count: &Count,
        slot: &mut Option<Box<ExcessCharge>>,
        has_grown: bool,
        cache: &mut Cache,
        cx: &mut Context,
    ) {
        let (store, now) = (cx.store, cx.store.now);
        let waits_for_slice =
            count.workload.is_some_and(|(_, stored)| stored.slice.is_some() && !stored.is_upgraded_by_second_cluster());
        let gates_due_at = (count.has_gated_pods && !waits_for_slice).then(|| after(now, GATE_RECHECK));
        let needs_watching = !count.excess.is_empty() || gates_due_at.is_some() || count.runs_without_admission(store);
        let Some(mut charge) = slot.take().or_else(|| needs_watching.then(|| self.new_charge(count.name))) else {
            return;
        };
        let charge_due_at = charge.update(count, cache, cx);

        charge.stopping.targets.drain(..).for_each(|target| _ = self.stops.remove(&target));
        let stop_due_at = stop::decide(&mut charge, count, has_grown, self.started_at, &cache.engine, store);
        for &target in &charge.stopping.targets {
            self.stops.insert(target, charge.stopping.why.clone());
            cx.report(Change::MustStop(target));
        }

        let deadlines = [charge_due_at, stop_due_at, gates_due_at].into_iter().flatten();
        self.timers.set(count.name.clone(), deadlines.filter(|time| *time > now && needs_watching).min());
        if needs_watching {
            *slot = Some(charge);
        } else {
            self.by_engine_id.remove(&charge.running_id);
            self.by_engine_id.remove(&charge.terminating_id);
        }
    }

    fn new_charge(&mut self, name: &NamespacedName) -> Box<ExcessCharge> {
        let ids = [0, 1].map(|offset| WorkloadId(FIRST_EXCESS_ID + self.excess_ids_used + offset));
        self.excess_ids_used += 2;
        self.by_engine_id.extend(ids.map(|id| (id, name.clone())));
        Box::new(ExcessCharge::new(ids))
    }
}
