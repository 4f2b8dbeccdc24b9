//! Runs the engine, and holds its decisions until they are stored.
//!
//! An admission is *assumed*: its quota is taken in memory at once, before the write is sent. A decision that depends on
//! another is written only after that other one is stored.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use berth_engine::{self as engine, Allocation, Decision, Name, NodeCache, PreemptionCause};
use berth_report::messages::{TRIAL_IS_OVER, evicted_for};
use rustc_hash::FxHashMap;

use super::cache::{Cache, QueueState};
use super::{Context, engine_input, preemption_messages};
use crate::change::Change;
use crate::ids::WorkloadId;
use crate::lifecycle::conditions::EVICTED;
use crate::lifecycle::{Event, StoredWorkload};
use crate::store::Store;
use crate::watched_kind::WatchedKind;

/// An admission whose write has failed this often no longer holds up the decisions after it.
const MAX_BLOCKING_ATTEMPTS: u32 = 4;

/// An admission that is decided and not yet stored.
pub(crate) struct Assumed {
    /// Decisions are numbered in the order in which they were made.
    serial: u64,
    /// As the engine evaluated it.
    pub(crate) workload: Arc<engine::Workload>,
    pub(crate) allocation: Allocation,
    /// For a slice, which the engine evaluates by its added pods alone, the admission of the whole job.
    pub(crate) whole: Option<Box<engine::Admission>>,
}

/// A preemption that is decided and not yet stored.
pub(crate) struct Preemption {
    serial: u64,
    pub(crate) cause: PreemptionCause,
    /// The preemptor's ClusterQueue.
    pub(crate) queue: Name,
    pub(crate) message: String,
    /// A preemptor gets one Event for all its victims. It is recorded with the eviction of the first victim.
    pub(crate) preemptor_event: Option<Box<(WorkloadId, Event)>>,
}

/// The order in which decisions must be stored. Each map is by the serial number of the decision.
#[derive(Default)]
pub(crate) struct Unstored {
    last_serial: u64,
    /// The admissions that later decisions wait for.
    admissions: BTreeMap<u64, WorkloadId>,
    /// The same admissions, for each ClusterQueue that has any.
    by_queue: FxHashMap<Name, BTreeMap<u64, WorkloadId>>,
    evictions: BTreeMap<u64, WorkloadId>,
}

fn is_strict(store: &Store, queue: &str) -> bool {
    store.catalog.cluster().queues.get(queue).is_some_and(|queue| queue.strict)
}

/// Has the admission name the nodes on which room is kept for the Workload. Its stored topology assignment still names
/// every node that it had before it shrank, and does not say which of them it has given back.
fn follow_reserved_nodes(admission: &mut engine::Admission, id: WorkloadId, node_cache: &NodeCache) {
    for (index, assignment) in admission.pod_sets.iter_mut().enumerate() {
        let Some(placement) = assignment.placement.as_mut().filter(|placement| placement.levels.len() == 1) else {
            continue;
        };
        let reserved = node_cache.valid_assumed_pods((id, index));
        let Some(reserved) = reserved.filter(|nodes| nodes.values().sum::<u32>() >= assignment.count) else { continue };
        // The order of the domains decides where each rank goes, so the stored nodes keep theirs.
        let mut reserved = BTreeMap::from_iter(reserved);
        let domains = &mut Arc::make_mut(placement).domains;
        domains.retain_mut(|(values, pods)| {
            *pods = values.first().and_then(|node| reserved.remove(node)).unwrap_or(0);
            *pods > 0
        });
        domains.extend(reserved.into_iter().map(|(node, pods)| (vec![node.clone()], pods)));
    }
}

/// Each preemptor among the decisions, with its victims.
pub(super) fn victims_by_preemptor(decisions: &[Decision]) -> FxHashMap<WorkloadId, Vec<WorkloadId>> {
    let mut victims = FxHashMap::<_, Vec<_>>::default();
    for decision in decisions {
        if let Decision::Preempt { victim, preemptor, cause } = decision
            && cause.has_preemptor()
        {
            victims.entry(*preemptor).or_default().push(*victim);
        }
    }
    victims
}

impl Unstored {
    pub(crate) fn has_admissions_in(&self, queue: &str) -> bool {
        self.by_queue.contains_key(queue)
    }

    /// In a StrictFIFO queue, an admission is stored only after the admissions before it.
    pub(crate) fn may_store_admission(&self, Assumed { serial, workload, .. }: &Assumed, store: &Store) -> bool {
        !is_strict(store, &workload.queue)
            || self.by_queue.get(&workload.queue).is_none_or(|queue| queue.range(..serial).next().is_none())
    }

    /// An eviction is stored only after every admission before it, since those may be what made it necessary.
    pub(crate) fn may_store_eviction(&self, preemption: &Preemption) -> bool {
        self.admissions.range(..preemption.serial).next().is_none()
    }

    fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    /// The admissions that were decided after this one in the same StrictFIFO queue. None of them has been sent.
    fn followers(&self, Assumed { serial, workload, .. }: &Assumed, store: &Store) -> Vec<WorkloadId> {
        let queue = self.by_queue.get(&workload.queue);
        let queue = queue.filter(|queue| queue.contains_key(serial) && is_strict(store, &workload.queue));
        queue.into_iter().flat_map(|queue| queue.range(serial + 1..)).map(|(_, id)| *id).collect()
    }

    /// Lets the decisions go ahead that waited for this admission.
    fn unblock(&mut self, Assumed { serial, workload, .. }: &Assumed, cx: &mut Context) {
        let Some(queue) = self.by_queue.get_mut(&workload.queue) else { return };
        queue.remove(serial);
        self.admissions.remove(serial);
        let next_admission = queue.first_key_value().filter(|_| is_strict(cx.store, &workload.queue));
        let first_blocking = self.admissions.keys().next().copied().unwrap_or(u64::MAX);
        let evictions = self.evictions.range(..first_blocking).filter(|(eviction, _)| *eviction > serial);
        for (_, id) in next_admission.into_iter().chain(evictions) {
            cx.report(Change::Decision(*id));
        }
        if queue.is_empty() {
            self.by_queue.remove(&workload.queue);
            cx.report(Change::AdmissionsStored(workload.queue.clone()));
        }
    }
}

impl Cache {
    /// Has the engine decide all that it can.
    pub(crate) fn schedule(&mut self, cx: &mut Context) {
        let watches = &cx.store.watches;
        // A list comes in the order of names, so part of a list may show a Workload without those queued before it.
        if watches.is_listing(WatchedKind::Workload) {
            return;
        }
        // The engine takes quota from a Workload that fits no node only if it knows which of that Workload's pods run.
        let knows_pods = watches.is_listed(WatchedKind::Pod) && watches.is_readable(WatchedKind::Pod);
        self.engine.node_cache_mut().set_pods_listed(knows_pods);
        let fitting = self.resource_quotas.release_those_that_fit(cx.store, &self.engine);
        self.reevaluate(&fitting, cx);
        // Quota that an overruled decision leaves unused goes to the next Workload in the queue.
        loop {
            let overruled = self.run_engine(cx);
            if overruled.is_empty() {
                return;
            }
            self.reevaluate(&overruled, cx);
        }
    }

    fn reevaluate(&mut self, ids: &[WorkloadId], cx: &mut Context) {
        for &id in ids {
            self.sync(id, cx);
            cx.report(Change::PendingReason(id));
        }
    }

    /// Returns the Workloads whose admission or preemption a ResourceQuota has overruled.
    fn run_engine(&mut self, cx: &mut Context) -> Vec<WorkloadId> {
        let now = cx.store.engine_time();
        // This clock only measures; no decision depends on it.
        let started = self.engine.is_dirty().then(Instant::now);
        let rooms = self.engine.reserved_rooms().clone();
        let mut decisions = self.engine.schedule(now);
        cx.changes.extend((!Arc::ptr_eq(&rooms, self.engine.reserved_rooms())).then_some(Change::ReservedRooms));
        if let Some(started) = started {
            let has_admitted = decisions.iter().any(|decision| matches!(decision, Decision::Admit { .. }));
            cx.report(Change::SchedulingPass { has_admitted, took: started.elapsed() });
        }
        let overruled = self.resource_quotas.enforce(&mut decisions, cx.store, &self.engine);
        let mut victims = victims_by_preemptor(&decisions);
        for decision in decisions {
            match decision {
                Decision::Admit { id, admission } => {
                    let is_trial = self.engine.allocation(id).is_some_and(|allocation| allocation.is_trial);
                    self.assume(id, Allocation { started: None, is_trial, ..Allocation::new(admission, now) }, cx);
                }
                Decision::Preempt { victim, preemptor, cause } => {
                    cx.report(Change::Preemption(victim));
                    // Otherwise the victim is pods that have outlived their Workload.
                    if self.entries.contains_key(&victim) {
                        self.preempt(victim, (preemptor, victims.remove(&preemptor)), cause, cx);
                    }
                }
                Decision::RunsOn(id) => {
                    self.entries.entry(id).and_modify(|entry| entry.runs_on = true);
                    cx.report(Change::Decision(id));
                }
                Decision::NewReason(id) => cx.report(Change::PendingReason(id)),
            }
        }
        overruled
    }

    fn assume(&mut self, id: WorkloadId, allocation: Allocation, cx: &mut Context) {
        let store = cx.store;
        let (Some(stored), Some(entry)) = (store.workloads.get(id), self.entries.get_mut(&id)) else { return };
        let QueueState::Queued(workload) = std::mem::take(&mut entry.state) else { return };
        let whole = store.predecessor(stored).and_then(|(predecessor_id, predecessor)| {
            let pod_sets =
                store.catalog.pod_sets(&stored.meta.namespace, &stored.spec, &stored.status.reclaimable_pods);
            let mut running = engine_input::base(store, predecessor)?;
            follow_reserved_nodes(&mut running.held, predecessor_id, self.engine.node_cache());
            Some(Box::new(running.grown(&pod_sets.ok()?, &allocation.admission)))
        });
        let serial = self.unstored.next_serial();
        self.unstored.admissions.insert(serial, id);
        self.unstored.by_queue.entry(workload.queue.clone()).or_default().insert(serial, id);
        // It counts as not started, so that its LocalQueue is charged no usage if the admission is cancelled.
        if store.catalog.settings.admission_fair_sharing.is_some() {
            self.engine.put(id, workload.clone(), Some(allocation.clone()));
        }
        entry.assumed = Some(Assumed { serial, workload, allocation, whole });
        self.resource_quotas.update(id, stored, true);
        cx.report(Change::Decision(id));
    }

    /// `all_victims` is given with the first victim of each preemptor.
    fn preempt(
        &mut self,
        victim: WorkloadId,
        (preemptor, all_victims): (WorkloadId, Option<Vec<WorkloadId>>),
        cause: PreemptionCause,
        cx: &mut Context,
    ) {
        let queue = self.engine.workload(preemptor).map(|workload| workload.queue.clone()).unwrap_or_default();
        let message = match cause {
            PreemptionCause::TrialOver => TRIAL_IS_OVER.to_owned(),
            PreemptionCause::Reservation => {
                evicted_for(self.engine.evicting_reservation(victim).map_or("", |name| name))
            }
            _ => preemption_messages::for_victim(cx.store, victim, (preemptor, &queue), cause),
        };
        let event = all_victims.map(|victims| preemption_messages::for_preemptor(cx.store, preemptor, &victims));
        let preemptor_event = event.map(|event| Box::new((preemptor, event)));
        let serial = self.unstored.next_serial();
        self.unstored.evictions.insert(serial, victim);
        let preemption = Preemption { serial, cause, queue, message, preemptor_event };
        self.entries.entry(victim).and_modify(|entry| entry.preemption = Some(preemption));
        cx.report(Change::Decision(victim));
    }

    /// Drops the decisions that a new version of the Workload shows to be stored, or makes pointless.
    pub(super) fn drop_outdated_decisions(
        &mut self,
        id: WorkloadId,
        stored: &StoredWorkload,
        has_new_spec: bool,
        cx: &mut Context,
    ) {
        let is_admitted = stored.admission().is_some();
        if self.entry(id).assumed.is_some() && !is_admitted && !has_new_spec {
            return;
        }
        self.drop_assumption(id, stored, cx);
        if !is_admitted || stored.is(EVICTED) {
            self.drop_preemption(id, cx);
        }
    }

    pub(super) fn drop_decisions(&mut self, id: WorkloadId, stored: &StoredWorkload, cx: &mut Context) {
        self.drop_assumption(id, stored, cx);
        self.drop_preemption(id, cx);
    }

    /// If the Workload goes back into a StrictFIFO queue, the Workloads that were admitted after it must go back too.
    fn drop_assumption(&mut self, id: WorkloadId, stored: &StoredWorkload, cx: &mut Context) {
        let (Some(assumed), store) = (&self.entry(id).assumed, cx.store) else { return };
        let followers = if stored.is_pending() { self.unstored.followers(assumed, store) } else { Vec::new() };
        // The last goes first, so that none has followers of its own by then.
        for (follower, stored) in followers.into_iter().rev().filter_map(|id| Some((id, store.workloads.get(id)?))) {
            self.drop_decisions(follower, stored, cx);
            self.reevaluate(&[follower], cx);
        }
        if let Some(assumed) = self.entries.get_mut(&id).and_then(|entry| entry.assumed.take()) {
            self.unstored.unblock(&assumed, cx);
            cx.report(Change::AssumptionEnded(id));
            self.entries.entry(id).and_modify(|entry| entry.runs_on &= stored.is_on_trial());
        }
    }

    pub(super) fn drop_preemption(&mut self, id: WorkloadId, cx: &mut Context) {
        if let Some(preemption) = self.entries.get_mut(&id).and_then(|entry| entry.preemption.take()) {
            self.unstored.evictions.remove(&preemption.serial);
            cx.report(Change::Preemption(id));
        }
    }

    pub(super) fn note_failed_admission(&mut self, id: WorkloadId, cx: &mut Context) {
        let assumed = self.entries.get(&id).and_then(|entry| entry.assumed.as_ref());
        if let Some(assumed) = assumed.filter(|_| cx.in_flight.attempts(id) >= MAX_BLOCKING_ATTEMPTS) {
            self.unstored.unblock(assumed, cx);
        }
    }
}
