//! Tells the engine about each Workload: what the store shows of it, together with what is decided and not yet stored.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use berth_api::config::Settings;
use berth_api::problem::{FieldPath, Problems};
use berth_engine::{self as engine, Admission, Allocation, AssignedResource, Engine, Name, RuntimeHistory};
use berth_model::catalog::engine_policy;
use berth_model::intake::Intake;
use berth_model::pending::DeviceError;
use berth_model::pending::PendingReason;
use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use super::decisions::{Assumed, Preemption, Unstored};
use super::queue_usage::{Contribution, QueueUsage};
use super::resource_quotas::ResourceQuotaCheck;
use super::runs::RunRecorder;
use super::shared_claims::{self, SharedClaims};
use super::usage::UsageTracker;
use super::{Context, accounts, engine_input};
use crate::change::{CatalogChange, Change, Reconfiguration};
use crate::ids::{NamespacedName, WorkloadId};
use crate::lifecycle::conditions::{EVICTED, FINISHED};
use crate::lifecycle::excess::assignment;
use crate::lifecycle::{StoredWorkload, after};
use crate::store::Store;

/// How long a Workload whose admission the API server refuses leaves the quota to others.
const REFUSAL_BACKOFF: Duration = Duration::from_secs(30);

#[derive(Default, PartialEq)]
pub(crate) enum QueueState {
    /// It holds quota, or asks for none at present.
    #[default]
    NotQueued,
    /// It asks for quota, but something other than a lack of quota keeps it out of the pending queue.
    Blocked(Box<PendingReason>),
    /// It is in the engine's pending queue.
    Queued(Arc<engine::Workload>),
}

/// A decision about a stored admission whose nodes no longer fit.
pub(crate) enum Relocation {
    /// The Workload gets this admission instead.
    Move(Arc<Admission>),
    /// The Workload is evicted with this message.
    Requeue(String),
}

/// What the scheduler knows of a Workload beyond what is stored.
#[derive(Default)]
pub(crate) struct Entry {
    pub(crate) state: QueueState,
    pub(crate) assumed: Option<Assumed>,
    pub(crate) preemption: Option<Preemption>,
    pub(crate) relocation: Option<Box<Relocation>>,
    /// Set while the Workload's turn has come during its trial run, and that is not stored.
    pub(crate) runs_on: bool,
    /// Set while it is kept out of the pending queue because the API server has refused its admission.
    pub(crate) backoff_until: Option<Timestamp>,
    /// What it adds to the statuses of its queues.
    pub(crate) contribution: Option<Contribution>,
    /// What its running pods use beyond its admission. The engine counts that as the Workload's, so that preempting
    /// the Workload frees both.
    excess: Vec<AssignedResource>,
}

pub(crate) struct Cache {
    pub(crate) engine: Engine,
    pub(super) entries: FxHashMap<WorkloadId, Box<Entry>>,
    pub(crate) unstored: Unstored,
    pub(crate) queue_usage: QueueUsage,
    pub(crate) usage: UsageTracker,
    pub(crate) runs: RunRecorder,
    pub(crate) resource_quotas: ResourceQuotaCheck,
    pub(crate) history: RuntimeHistory,
    shared_claims: SharedClaims,
    /// When the leader last saw an admission that it had not decided.
    pub(crate) last_foreign_admission: Option<Timestamp>,
}

impl Entry {
    /// The Workload as the engine has evaluated it, while its admission is not stored.
    pub(crate) fn pending_workload(&self) -> Option<&Arc<engine::Workload>> {
        match &self.state {
            QueueState::Queued(workload) => Some(workload),
            _ => self.assumed.as_ref().map(|assumed| &assumed.workload),
        }
    }

    /// The quota that the Workload holds, by a stored admission or an assumed one.
    fn allocation(&self, stored: &StoredWorkload, store: &Store) -> Option<(Arc<engine::Workload>, Allocation)> {
        let moved = match self.relocation.as_deref() {
            Some(Relocation::Move(admission)) => Some(&**admission),
            _ => None,
        };
        let assumed = || self.assumed.as_ref().map(|assumed| (assumed.workload.clone(), assumed.allocation.clone()));
        let (workload, mut allocation) = engine_input::admitted(store, stored, moved).or_else(assumed)?;
        allocation.evicted |= self.preemption.is_some();
        allocation.is_trial &= !self.runs_on;
        Some((workload, allocation))
    }
}

impl Cache {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            engine: Engine::new(engine_policy(settings)),
            entries: FxHashMap::default(),
            unstored: Unstored::default(),
            queue_usage: QueueUsage::default(),
            usage: UsageTracker::default(),
            runs: RunRecorder::default(),
            resource_quotas: ResourceQuotaCheck::default(),
            history: RuntimeHistory::default(),
            shared_claims: SharedClaims::default(),
            last_foreign_admission: None,
        }
    }

    /// An empty entry if the Workload is not known.
    pub(crate) fn entry(&self, id: WorkloadId) -> &Entry {
        static EMPTY: LazyLock<Entry> = LazyLock::new(Entry::default);
        self.entries.get(&id).map_or(&EMPTY, |entry| entry)
    }

    pub(super) fn on_change(&mut self, change: &Change, cx: &mut Context) {
        let store = cx.store;
        self.usage.on_change(change, cx);
        self.resource_quotas.on_change(change, store);
        match change {
            Change::Workload { id, old } => self.update(*id, old.as_deref(), cx),
            Change::WorkloadDeleted { id, old } => self.remove(*id, old, cx),
            Change::Job(job) if job.has_new_deadline => {
                let workloads = store.jobs.get(job.id).map(|job| store.workloads.owned_by(&job.meta.uid));
                workloads.into_iter().flatten().for_each(|(id, _)| self.sync(id, cx));
            }
            Change::Readability | Change::Node { is_first: true, .. } => {
                store.workloads.select(|_| true).into_iter().for_each(|id| self.sync(id, cx));
            }
            Change::LocalQueue { name, old_cluster_queue } => {
                accounts::update(&mut self.engine, store, name, old_cluster_queue.as_ref());
            }
            Change::Catalog(catalog) => self.reconfigure(catalog, cx),
            Change::WorkloadRequestEnded { id, is_refused } => self.note_request_ended(*id, *is_refused, cx),
            _ => {}
        }
        // The meters are up to date by now, and say when each run ended.
        self.runs.on_change(change, &mut self.usage, cx);
    }

    fn update(&mut self, id: WorkloadId, old: Option<&StoredWorkload>, cx: &mut Context) {
        let store = cx.store;
        let Some(new) = store.workloads.get(id) else { return };
        if old.is_none_or(|old| !old.is(FINISHED))
            && let Some((workload, span)) = engine_input::finished_run(store, new)
        {
            self.history.note(&workload, span);
        }
        let entry = self.entries.entry(id).or_default();
        let is_newly_admitted = new.admission().is_some() && old.is_some_and(|old| old.status.admission.is_none());
        if is_newly_admitted && entry.assumed.is_none() && cx.is_deciding() {
            self.last_foreign_admission = Some(store.now);
        }
        entry.runs_on &= new.is_on_trial() || entry.assumed.is_some();
        entry.backoff_until = None;
        let has_same_admission = old.and_then(StoredWorkload::admission) == new.admission() && !new.is(EVICTED);
        entry.relocation.take_if(|_| !has_same_admission || !engine_input::needs_nodes(store, new));
        let has_new_spec = old.is_none_or(|old| old.meta.generation != new.meta.generation);
        if let Some(old) = old.filter(|old| has_new_spec && old.spec.pod_sets != new.spec.pod_sets) {
            self.shared_claims.update(id, old, true, cx.store).into_iter().for_each(|other| self.sync(other, cx));
        }
        self.drop_outdated_decisions(id, new, has_new_spec, cx);

        // A variant gives up its quota and its room before its parent takes them over.
        store.relatives(new).into_iter().for_each(|relative| self.sync(relative, cx));
        // A slice that takes over needs the room on the nodes that its predecessor has, so that is given up first.
        if let Some((predecessor, _)) = new.admission().and_then(|_| store.predecessor(new)) {
            self.sync(predecessor, cx);
        }
        self.sync(id, cx);
        store.related_slices(old.into_iter().chain([new])).into_iter().for_each(|slice| self.sync(slice, cx));
    }

    fn remove(&mut self, id: WorkloadId, old: &StoredWorkload, cx: &mut Context) {
        self.drop_decisions(id, old, cx);
        self.engine.remove(id);
        let contribution = self.entries.remove(&id).and_then(|entry| entry.contribution);
        self.queue_usage.replace_for_workload(id, [contribution.as_ref(), None], cx);
        cx.store.related_slices([old]).into_iter().for_each(|slice| self.sync(slice, cx));
        cx.store.relatives(old).into_iter().for_each(|relative| self.sync(relative, cx));
        self.shared_claims.update(id, old, true, cx.store).into_iter().for_each(|other| self.sync(other, cx));
    }

    /// Brings all that is derived from the Workload up to date: the engine, the queues' usage and the record of usage.
    pub(super) fn sync(&mut self, id: WorkloadId, cx: &mut Context) {
        let store = cx.store;
        let Some(stored) = store.workloads.get(id) else { return };
        self.shared_claims.update(id, stored, false, store).into_iter().for_each(|other| self.sync(other, cx));
        let mut state = self.queue_state(id, stored, store).unwrap_or_else(|why| QueueState::Blocked(Box::new(why)));
        let is_assumption_outdated = (self.entry(id).assumed.as_ref())
            .is_some_and(|assumed| !matches!(&state, QueueState::Queued(workload) if *workload == assumed.workload));
        // A write that is in flight may take effect whatever has happened since, so its quota stays taken.
        if is_assumption_outdated && !cx.in_flight.is_unsettled(id) {
            self.drop_decisions(id, stored, cx);
        }

        let entry = self.entries.entry(id).or_default();
        let family = store.family(stored);
        let is_shown_by_parent = stored.is_variant()
            && stored.admission().is_some()
            && family.as_ref().is_none_or(|it| !it.holds_own_quota(stored));
        let is_replaced = is_shown_by_parent || store.admitted_successor(stored).is_some();
        let is_waiting_parent = family.is_some() && !stored.is_variant() && stored.admission().is_none();
        let mut allocation = entry.allocation(stored, store).filter(|_| !is_replaced);
        if let Some((workload, held)) = allocation.as_mut().filter(|_| shared_claims::has_any(stored)) {
            self.shared_claims.correct(id, stored, (&workload.queue, Arc::make_mut(&mut held.admission)), store);
        }
        let admission = allocation.as_ref().map(|(_, allocation)| allocation.admission.clone());
        match (allocation, &state) {
            (Some((workload, mut allocation)), _) => {
                if !entry.excess.is_empty() {
                    Arc::make_mut(&mut allocation.admission).pod_sets.push(assignment(&entry.excess));
                }
                self.engine.put(id, workload, Some(allocation));
                state = QueueState::NotQueued;
            }
            (None, QueueState::Queued(workload)) => self.engine.put(id, workload.clone(), None),
            (None, _) => self.engine.remove(id),
        }
        if entry.state != state {
            cx.report(Change::QueueState(id));
        }
        entry.state = state;

        let contribution =
            Contribution::of(stored, admission.clone(), &store.catalog).filter(|_| !is_replaced && !is_waiting_parent);
        if entry.contribution != contribution {
            self.queue_usage.replace_for_workload(id, [entry.contribution.as_ref(), contribution.as_ref()], cx);
            entry.contribution = contribution;
        }
        self.resource_quotas.update(id, stored, admission.is_some());
        if !stored.is_variant() {
            self.usage.meter(stored, admission, cx);
        }
    }

    fn queue_state(&self, id: WorkloadId, stored: &StoredWorkload, store: &Store) -> Result<QueueState, PendingReason> {
        if !stored.is_pending() || stored.is_backing_off() || self.entry(id).backoff_until.is_some() {
            return Ok(QueueState::NotQueued);
        }
        // Only once its job owns it does a slice ask for no more than the added pods.
        if stored.is_slice_from_manager() && store.adopter_of_copy(stored).is_some() {
            return Ok(QueueState::NotQueued);
        }
        let unreadable = store.unreadable_kind(stored).map(|kind| PendingReason::UnreadableKind(kind.kind));
        if let Some(why) = unreadable.or_else(|| stored.blocking_reason()) {
            return Err(why);
        }
        let intake = Intake::new(&store.catalog, &stored.meta.namespace, &stored.spec);
        let paid_claims =
            &self.shared_claims.paid_by_others(id, stored, store.cluster_queue_of(stored).map_or("", |queue| queue));
        let intake = Intake { reclaimable: &stored.status.reclaimable_pods, paid_claims, ..intake };
        let (queue, pod_sets) = match (intake.route()?, intake.pod_sets()) {
            // That is over in a moment, and is not worth a write.
            (_, Err(PendingReason::Devices { why: DeviceError::NotMatchedYet, .. })) => {
                return Ok(QueueState::NotQueued);
            }
            (queue, pod_sets) => (queue, pod_sets?),
        };
        // No operator of this cluster would create its pods.
        if store.job_of(stored).is_some_and(|job| job.digest.is_left_to_multikueue)
            && store.catalog.multikueue_check(&queue).is_none()
        {
            return Err(PendingReason::NoWorkers(queue));
        }
        self.usage.check_budgets(stored, &pod_sets)?;
        match store.family(stored) {
            Some(family) if !stored.is_variant() => return Err(PendingReason::Variants(family.first_reason())),
            family if stored.is_variant() && !family.as_ref().is_some_and(|it| it.may_queue(stored)) => {
                return Ok(QueueState::NotQueued);
            }
            _ => {}
        }
        if stored.slice.is_some()
            && stored.spec.names_topology_level()
            && store.catalog.settings.features().holds_slices_with_topology
        {
            let why = "of an elastic job cannot have a required or preferred topology";
            let mut problems = Problems::default();
            problems.add(FieldPath::new("spec.podSets"), why);
            return Err(PendingReason::Invalid(problems));
        }
        let pod_sets = self.resource_quotas.limit_pod_sets(id, stored, pod_sets, store)?;
        let pending = engine_input::pending(store, stored, queue, pod_sets);
        Ok(pending.map_or(QueueState::NotQueued, |workload| QueueState::Queued(Arc::new(workload))))
    }

    fn reconfigure(&mut self, catalog: &CatalogChange, cx: &mut Context) {
        let store = cx.store;
        let mut cluster_queues = FxHashSet::<Name>::default();
        if catalog.quotas {
            cluster_queues = self.engine.configure(store.catalog.cluster());
            cluster_queues.extend(catalog.formerly_inactive.iter().cloned());
        }
        let has_new_queue = |stored: &StoredWorkload| {
            let local = || store.catalog.local_queue(&stored.meta.namespace, &stored.spec.queue);
            let queue = stored
                .admission()
                .map(|admission| &*admission.cluster_queue)
                .or_else(|| Some(&*local()?.spec.cluster_queue));
            queue.is_some_and(|queue| cluster_queues.contains(queue) || catalog.cluster_queues.contains(queue))
        };
        let workloads = store.workloads.select(|stored| has_new_queue(stored) || catalog.concerns(stored));
        for (id, stored) in workloads.iter().filter_map(|id| Some((*id, store.workloads.get(*id)?))) {
            // Quota may have shrunk under an admission that has not been sent yet.
            if self.entry(id).assumed.is_some() && has_new_queue(stored) && !cx.in_flight.is_unsettled(id) {
                self.drop_decisions(id, stored, cx);
            }
            self.sync(id, cx);
        }
        let reconfiguration = Reconfiguration { catalog: catalog.clone(), cluster_queues, workloads };
        cx.report(Change::Reconfigured(Box::new(reconfiguration)));
    }

    fn note_request_ended(&mut self, id: WorkloadId, is_refused: bool, cx: &mut Context) {
        let Some(entry) = self.entries.get_mut(&id).filter(|entry| entry.assumed.is_some()) else { return };
        if is_refused && !cx.in_flight.is_unsettled(id) {
            entry.backoff_until = Some(after(cx.store.now, REFUSAL_BACKOFF));
            self.sync(id, cx);
        } else {
            self.note_failed_admission(id, cx);
        }
    }

    /// Call it before the Workload is reconciled. It ends a backoff that is over, cancels a preemption that the engine
    /// no longer needs, and checks that an admission which is to be sent again is still right.
    pub(crate) fn revalidate(&mut self, id: WorkloadId, cx: &mut Context) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        let is_backoff_over = entry.backoff_until.take_if(|until| *until <= cx.store.now).is_some();
        let is_retry = entry.assumed.is_some() && cx.in_flight.attempts(id) > 0;
        let is_spared = entry.preemption.is_some() && !self.engine.is_victim(id) && !cx.in_flight.is_unsettled(id);
        if is_spared {
            self.drop_preemption(id, cx);
        }
        if is_backoff_over || is_retry || is_spared {
            self.sync(id, cx);
        }
    }

    pub(super) fn set_excess(&mut self, id: WorkloadId, excess: &[AssignedResource], cx: &mut Context) {
        self.entries.entry(id).and_modify(|entry| entry.excess = excess.to_vec());
        self.sync(id, cx);
    }

    /// For each pod set of the Workload that pods know by this name, how many pods run and are not terminating.
    pub(crate) fn running_pods(&self, workload: &NamespacedName) -> &[u32] {
        self.resource_quotas.running_pods(workload)
    }
}
