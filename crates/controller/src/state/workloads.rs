//! Keeps the engine's view of each Workload in step with what is stored and what is decided.

use std::cell::Cell;
use std::sync::Arc;

use berth_engine::TimeLimit;
use berth_engine::{self as engine, Allocation, Name};
use berth_model::accounting::UsageMeter;
use berth_model::catalog::Additions;
use berth_model::digest::SpecDigest;
use berth_model::growth::RunningSlice;
use berth_model::jobs::JobKind;
use berth_model::pending::{PendingCategory, PendingReason};
use jiff::Timestamp;

use super::directory::Key;
use super::intents::{Assumed, Preemption};
use super::jobs::JobRecord;
use super::lanes::Lane;
use super::lodging::Upheaval;
use super::tally::Contribution;
use super::{Id, State};
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::{
    EVICTED, FINISHED, PODS_READY, PREEMPTED, QUOTA_RESERVED, WAITING_FOR_REPLACEMENT_PODS,
};
use crate::object::{Object, OwnerReference};
use crate::source::Source;

#[derive(Default)]
pub(super) struct WorkloadRecord {
    pub(super) stored: StoredWorkload,
    pub(super) standing: Standing,
    pub(super) assumed: Option<Assumed>,
    pub(super) preemption: Option<Preemption>,
    /// The API server refuses its admission. It stays out of line until then, so that others get the quota.
    pub(super) benched_until: Option<Timestamp>,
    /// Whether the reason for its wait must be worked out again. Changes in the use of quota alone do not count.
    pub(super) needs_reason: bool,
    /// Of the reason that was last worked out.
    pub(super) last_ground: Cell<PendingCategory>,
    pub(super) class_has_changed: bool,
    pub(super) owner_is_gone: bool,
    /// Whether the right field manager is known to own its condition about missing pods. One that was there before
    /// this process is applied once more, since Berth 0.1 stored it along with the admission.
    pub(super) is_absence_settled: bool,
    pub(super) contribution: Option<Contribution>,
    /// None until it has run.
    pub(super) meter: Option<Box<UsageMeter>>,
}

impl WorkloadRecord {
    /// The name that its pods carry.
    pub(super) fn key(&self) -> Key {
        let meta = &self.stored.meta;
        (meta.namespace.clone(), self.stored.slice.as_ref().map_or(&meta.name, |slice| &slice.first).clone())
    }
}

/// The names under which others depend on a Workload.
pub(super) struct Relatives {
    own: Key,
    /// Its owner's UID and, unless that is a set, whose pods go by their group, its name.
    owner: Option<(Arc<str>, Option<Key>)>,
}

impl Relatives {
    pub(super) fn of(stored: &StoredWorkload) -> Self {
        let name = |name: &str| (!stored.is_group).then(|| (stored.meta.namespace.clone(), name.into()));
        Self { own: stored.meta.key(), owner: stored.owner().map(|owner| (owner.uid.clone(), name(&owner.name))) }
    }
}

#[derive(Default, PartialEq)]
pub(super) enum Standing {
    /// It holds quota, or asks for none at present.
    #[default]
    Aside,
    Hindered(Box<PendingReason>),
    InLine(Arc<engine::Workload>),
}

impl State {
    pub(super) fn observe_workload(&mut self, id: Id, object: Object) {
        let before = self.workloads.get(&id).map(|record| &record.stored);
        let old_owner = before.and_then(|stored| Some(stored.owner()?.uid.clone()));
        let mut stored = StoredWorkload::read(object, before, &self.catalog.settings);
        if before.is_none_or(|before| !before.is(FINISHED)) {
            self.note_precedent(&stored);
        }
        self.count_change(id, &stored);
        let is_unasked = |old: &WorkloadRecord| old.assumed.is_none() && old.stored.status.admission.is_none();
        if stored.admission().is_some()
            && self.is_deciding()
            && self.workloads.get(&id).is_some_and(|old| is_unasked(old))
        {
            self.last_foreign_admission = Some(self.now);
        }
        if stored.spec.pod_sets != self.last_pod_sets {
            self.last_pod_sets = stored.spec.pod_sets.clone();
        }
        stored.spec.pod_sets = self.last_pod_sets.clone();
        let owner = stored.owner().map(|owner| owner.uid.clone());
        let mut linked = self.linked_slices(id);
        let record = self.workloads.entry(id).or_default();
        let spec_has_changed = record.stored.meta.generation != stored.meta.generation;
        let quota_has_changed = record.stored.admission().is_some() != stored.admission().is_some();
        // The verdict was given on another spec, or someone else has written the condition.
        record.needs_reason |= spec_has_changed || quota_has_changed;
        record.needs_reason |= stored.status.condition(QUOTA_RESERVED).is_none();
        record.owner_is_gone &= owner == old_owner;
        record.is_absence_settled |= stored.status.condition(WAITING_FOR_REPLACEMENT_PODS).is_none();
        record.benched_until = None;
        self.lodging.follow(id, &record.stored, &stored);
        self.slices.remove(id, record);
        record.stored = stored;
        self.slices.enter(id, record);
        let key = record.key();
        self.pod_charges.recount(&key);
        let relatives = Relatives::of(&record.stored);
        if owner != old_owner {
            old_owner.inspect(|uid| self.unlink(id, uid));
            owner.iter().for_each(|uid| self.workloads_by_owner.entry(uid.clone()).or_default().push(id));
        }
        self.review_intents(id, spec_has_changed);
        // A Workload that takes over needs the seats of the one that it replaces, so those are given up first.
        let taking_over = self.workloads.get(&id).filter(|record| record.stored.admission().is_some());
        if let Some((replaced, _)) = taking_over.and_then(|record| self.predecessor(&record.stored)) {
            self.place(replaced);
        }
        self.place(id);
        linked.extend(self.linked_slices(id));
        self.place_slices(&key, linked);
        if quota_has_changed {
            self.lodge_members(&key);
        }
        self.lanes.push(Lane::Urgent, id, self.now);
        self.tell(&relatives);
    }

    pub(super) fn forget_workload(&mut self, id: Id) {
        self.drop_intents(id);
        self.stop_meter(id);
        let linked = self.linked_slices(id);
        let Some(record) = self.workloads.remove(&id) else { return };
        self.engine.remove(id);
        self.lodging.forget(id);
        self.resource_quotas.forget(id, &record.stored.meta.namespace);
        self.slices.remove(id, &record);
        self.place_slices(&record.key(), linked);
        self.lodge_members(&record.key());
        self.set_errands(id, Default::default());
        self.recount(record.contribution.as_ref(), None);
        record.stored.owner().inspect(|owner| self.unlink(id, &owner.uid));
        self.tell(&Relatives::of(&record.stored));
        self.pod_charges.workload_deleted(&record.key(), record.stored);
    }

    /// Has all that runs under a Workload, or waits for it, looked at again.
    pub(super) fn tell(&mut self, Relatives { own, owner }: &Relatives) {
        self.workload_of_gang_changed(own);
        self.wake_relatives(own);
        if let Some((uid, name)) = owner {
            self.workload_of_job_changed(uid);
            name.iter().for_each(|name| self.wake_relatives(name));
        }
    }

    pub(super) fn workload_named(&self, key: &Key) -> Option<&WorkloadRecord> {
        self.workloads.get(&self.directory.find(Source::Workload, key)?).map(|record| &**record)
    }

    fn unlink(&mut self, id: Id, owner: &Arc<str>) {
        let siblings = self.workloads_by_owner.entry(owner.clone()).or_default();
        siblings.retain(|sibling| *sibling != id);
        if siblings.is_empty() {
            self.workloads_by_owner.remove(owner);
        }
    }

    /// Tells the engine and the tallies where the Workload stands.
    pub(super) fn place(&mut self, id: Id) {
        let Some(record) = self.workloads.get(&id) else { return };
        let mut standing = self.standing(id, record);
        // A write that is under way may land whatever has happened since, so its quota stays taken.
        let is_void = record.assumed.as_ref().is_some_and(|assumed| match &standing {
            Standing::InLine(workload) => *workload != assumed.workload,
            Standing::Aside | Standing::Hindered(_) => true,
        });
        if is_void && !self.exchanges.is_unsettled(id) {
            self.drop_intents(id);
        }
        let Some(record) = self.workloads.get(&id) else { return };
        let is_replaced = self.replaced_by(record).is_some();
        let allocation = self.allocation(id, record).filter(|_| !is_replaced);
        let held = allocation.as_ref().map(|(_, allocation)| allocation.admission.clone());
        match (allocation, &standing) {
            (Some((workload, allocation)), _) => {
                self.engine.put(id, workload, Some(self.with_excess(id, record, allocation)));
                standing = Standing::Aside;
            }
            (None, Standing::InLine(workload)) => self.engine.put(id, workload.clone(), None),
            (None, _) => self.engine.remove(id),
        }
        let contribution = Contribution::of(&record.stored, held.clone(), &self.catalog).filter(|_| !is_replaced);
        self.resource_quotas.follow(id, &record.stored, held.is_some());
        self.meter(id, held);
        let Some(record) = self.workloads.get_mut(&id) else { return };
        record.needs_reason |= record.standing != standing;
        record.standing = standing;
        if record.contribution != contribution {
            let old = std::mem::replace(&mut record.contribution, contribution.clone());
            self.recount(old.as_ref(), contribution.as_ref());
        }
    }

    fn standing(&self, id: Id, WorkloadRecord { stored, benched_until, .. }: &WorkloadRecord) -> Standing {
        if !stored.is_pending() || stored.is_backing_off() || benched_until.is_some() {
            return Standing::Aside;
        }
        let in_line = || {
            let unreadable = self.unreadable_kind(stored).map(|kind| PendingReason::UnreadableKind(kind.kind));
            unreadable.or_else(|| stored.blocking_reason()).map_or(Ok(()), Err)?;
            let queue = self.catalog.route(&stored.meta.namespace, &stored.spec.queue)?;
            let pod_sets =
                self.catalog.pod_sets(&stored.meta.namespace, &stored.spec, &stored.status.reclaimable_pods)?;
            self.check_budgets(stored, &pod_sets)?;
            let pod_sets = self.fit_resource_quotas(id, stored, pod_sets)?;
            let Some((_, WorkloadRecord { stored: holder, .. })) = self.predecessor(stored) else {
                return Ok(Standing::InLine(Arc::new(self.for_engine(stored, queue, pod_sets))));
            };
            let base =
                self.base(holder).filter(|_| holder.admission().is_some_and(|given| *given.cluster_queue == *queue));
            // With a higher priority, it could preempt the very job that it belongs to.
            let growth = |base: RunningSlice| engine::Workload {
                priority: holder.spec.priority.into(),
                ..self.for_engine(stored, queue, base.growth(&pod_sets))
            };
            Ok(base.map_or(Standing::Aside, |base| Standing::InLine(Arc::new(growth(base)))))
        };
        in_line().unwrap_or_else(|why| Standing::Hindered(Box::new(why)))
    }

    pub(super) fn for_engine(
        &self,
        stored: &StoredWorkload,
        queue: Name,
        pod_sets: Arc<[engine::PodSet]>,
    ) -> engine::Workload {
        let pod_sets = if self.catalog.needs_profiles(&queue, &stored.spec) || stored.has_topology_assignment() {
            let checks = stored.admission().map_or(&[][..], |_| &stored.status.admission_checks);
            let additions = Additions { uid: stored.meta.controller().map(|owner| &*owner.uid), checks };
            self.catalog.with_profiles((&stored.meta.namespace, &stored.spec), additions, &pod_sets)
        } else {
            pod_sets
        };
        let queued_at = stored.queued_at(&self.catalog.settings).as_millisecond();
        let earlier_runs =
            engine::Time::from(stored.status.accumulated_past_execution_time_seconds.unwrap_or(0)) * 1000;
        let limit = self.limit_of(stored);
        let (time_limit, time_used) = limit.for_engine(earlier_runs);
        engine::Workload {
            queue,
            time_limit,
            time_used,
            limit_restarts: limit.restarts(),
            stop_time: stored.spec.stop_time(),
            account: self.catalog.settings.account(&stored.meta.namespace, &stored.spec.queue),
            priority: stored.spec.priority.into(),
            queued_at,
            pod_sets,
            was_preempted: stored.is(PREEMPTED),
            pod_control: self.pod_control(stored),
        }
    }

    /// A job that may have overtaken by its deadline cannot put that off.
    pub(super) fn limit_of(&self, stored: &StoredWorkload) -> TimeLimit {
        let queue =
            stored.status.admission.as_ref().and_then(|own| self.catalog.cluster().queues.get(&*own.cluster_queue));
        let is_planned_on = queue.is_some_and(|queue| queue.backfill.is_some());
        let deadline =
            |(_, job): (_, &JobRecord)| if is_planned_on { job.tightest_deadline } else { job.digest.deadline };
        TimeLimit::of(stored.spec.time_limit, self.job_of(stored).and_then(deadline))
    }

    /// Remembers how long a Workload ran that has come to its own end.
    fn note_precedent(&mut self, stored: &StoredWorkload) -> Option<()> {
        let span = [stored.started_at()?, stored.true_since(FINISHED)?];
        let queue = stored.status.admission.as_ref().filter(|_| stored.slice.is_none())?.cluster_queue.as_str().into();
        let pod_sets = self.catalog.pod_sets(&stored.meta.namespace, &stored.spec, &[]).unwrap_or_default();
        let workload = self.for_engine(stored, queue, pod_sets);
        self.runtime_history.note(&workload, span);
        Some(())
    }

    fn allocation(&self, id: Id, record: &WorkloadRecord) -> Option<(Arc<engine::Workload>, Allocation)> {
        let (stored, is_preempted) = (&record.stored, record.preemption.is_some());
        let Some(admission) = stored.admission() else {
            let Assumed { workload, allocation, .. } = record.assumed.as_ref()?;
            return Some((workload.clone(), Allocation { evicted: is_preempted, ..allocation.clone() }));
        };
        let (spec, done): (&SpecDigest, _) =
            (&stored.spec, self.catalog.effective_reclaimable(&stored.status.reclaimable_pods));
        let pod_sets = self.catalog.pod_sets(&stored.meta.namespace, spec, done).unwrap_or_default();
        let held = match self.lodging.upheavals.get(&id) {
            Some(Upheaval::Moved(moved)) => spec.held(&spec.relocated(admission, moved), done),
            _ => spec.held(admission, done),
        };
        let allocation = Allocation {
            admission: Arc::new(held),
            since: stored.true_since(QUOTA_RESERVED).unwrap_or_default(),
            started: stored.started_at(),
            evicted: is_preempted || stored.is(EVICTED),
            starting: spec.active && !stored.is(PODS_READY) && self.may_get_ready(stored),
        };
        Some((Arc::new(self.for_engine(stored, admission.cluster_queue.as_str().into(), pod_sets)), allocation))
    }

    /// Nobody reports on the pods of a kind that is not followed, nor on those of a job that waits to grow.
    fn may_get_ready(&self, stored: &StoredWorkload) -> bool {
        let settings = &self.catalog.settings;
        let is_attended = |kind: &JobKind| {
            (kind.is_watched(settings) && self.can_read(kind))
                || settings.integrations.is_external(&kind.api_version(), kind.kind)
        };
        let owners = &stored.meta.owner_references;
        let is_external = |owner: &OwnerReference| settings.integrations.is_external(&owner.api_version, &owner.kind);
        stored.job_kind().map_or_else(|| owners.is_empty() || owners.iter().any(is_external), is_attended)
            && self.successors(stored).next().is_none()
    }
}
