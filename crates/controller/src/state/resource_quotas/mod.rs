//! Keeps a job from taking its queue's quota while a ResourceQuota of its namespace would refuse some of its pods.
//!
//! A job that the namespace could never hold stays out of line. Any other is checked when the engine admits it or
//! preempts for it (`decisions.rs`), since its victims may make the room. If it does not fit then, it is held back until
//! it does. A missing request or limit may still be added by a webhook, so such a job gets one try.

mod decisions;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_engine::PodSet;
use berth_model::jobs::SuspendMode;
use berth_model::pending::PendingReason;
use berth_model::resource_quota::{
    QuotaPods, QuotaViolation, ResourceQuotaDigest, largest_counts, limit_counts, violation_matching,
};
use rustc_hash::FxHashMap;

use super::directory::Key;
use super::{Id, State};
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::{EVICTED, EvictionReason};
use crate::managed_fields::without_managed_fields;
use crate::object::Object;
use crate::source::Source;

#[derive(Default)]
pub(super) struct ResourceQuotas {
    /// Only the namespaces that have any.
    namespaces: FxHashMap<Arc<str>, Namespace>,
    /// The namespaces in which a Workload that is held back may fit now.
    changed: BTreeSet<Arc<str>>,
    /// The Workloads that wait for their victims, with their namespaces. Room is kept for their pods.
    preemptors: BTreeMap<Id, Arc<str>>,
}

#[derive(Default)]
struct Namespace {
    quotas: BTreeMap<Arc<str>, ResourceQuotaDigest>,
    /// The Workloads that hold quota. The ResourceQuotas do not count the pods that these have yet to make.
    admitted: BTreeSet<Id>,
    /// What has come of overruled decisions, each with the generation of its Workload.
    restrictions: BTreeMap<Id, (i64, Restriction)>,
    /// The Workloads that were admitted though their pods lack a request or a limit, and have had no pod since.
    on_trial: BTreeMap<Id, QuotaViolation>,
}

enum Restriction {
    /// It may start with so many pods of each pod set, which is fewer than it asks for.
    Fewer(Vec<u32>),
    /// The fewest pods that it could start with do not fit, even without those of the victims that it would have had.
    HeldBack { pods: Vec<QuotaPods>, victims: Vec<Id>, violation: Box<QuotaViolation> },
}

impl ResourceQuotas {
    pub(super) fn note_change(&mut self, namespace: &Arc<str>) {
        if self.namespaces.get(namespace).is_some_and(|known| !known.restrictions.is_empty()) {
            self.changed.insert(namespace.clone());
        }
    }

    /// The number of running pods has changed, for the Workload if that still exists.
    pub(super) fn note_pods(&mut self, namespace: &Arc<str>, workload: Option<Id>, has_any: bool) {
        if let Some((known, id)) = self.namespaces.get_mut(namespace).zip(workload).filter(|_| has_any) {
            known.on_trial.remove(&id);
        }
        self.note_change(namespace);
    }

    pub(super) fn follow(&mut self, id: Id, stored: &StoredWorkload, holds_quota: bool) {
        let Some(namespace) = self.namespaces.get_mut(&stored.meta.namespace) else { return };
        let is_outdated = |(generation, _): &(i64, _)| *generation != stored.meta.generation || !stored.is_pending();
        if namespace.restrictions.get(&id).is_some_and(is_outdated) {
            namespace.restrictions.remove(&id);
        }
        if holds_quota {
            namespace.admitted.insert(id);
            self.preemptors.remove(&id);
        } else if namespace.admitted.remove(&id) {
            namespace.on_trial.remove(&id);
            self.note_change(&stored.meta.namespace);
        }
    }

    pub(super) fn forget(&mut self, id: Id, namespace: &Arc<str>) {
        if let Some(known) = self.namespaces.get_mut(namespace) {
            known.admitted.remove(&id);
            known.restrictions.remove(&id);
            known.on_trial.remove(&id);
        }
        self.note_change(namespace);
    }

    /// What probably keeps the admitted Workload from having any pod.
    pub(super) fn likely_refusal(&self, id: Id, namespace: &str) -> Option<&QuotaViolation> {
        self.namespaces.get(namespace)?.on_trial.get(&id)
    }
}

impl State {
    pub(super) fn set_resource_quota(&mut self, (namespace, name): &Key, object: Option<&Object>) {
        let new = object.map(|object| ResourceQuotaDigest::read(&without_managed_fields(&object.json)));
        let known = self.resource_quotas.namespaces.entry(namespace.clone()).or_default();
        let old = known.quotas.remove(name);
        let has_same_limits = old.zip(new.clone()).is_some_and(|(old, new)| old.edited_to(new) == old);
        known.quotas.extend(new.map(|new| (name.clone(), new)));
        if !has_same_limits {
            known.restrictions.clear();
            known.on_trial.clear();
            self.stale.note(Source::ResourceQuota, namespace, name);
        }
        if known.quotas.is_empty() {
            self.resource_quotas.namespaces.remove(namespace);
        }
        self.resource_quotas.note_change(namespace);
    }

    /// Once every kind has been listed, since a Workload may have been seen before its job.
    pub(super) fn apply_all_resource_quotas(&mut self) {
        for namespace in self.resource_quotas.namespaces.keys() {
            self.stale.note(Source::ResourceQuota, namespace, namespace);
        }
        self.refresh_stale();
    }

    /// So many pods of each pod set, in lists of those that exist at the same time. There is no list if the pods exist
    /// before their Workload does, so that the ResourceQuotas have let them in.
    fn pods_by_stage(&self, stored: &StoredWorkload, counts: &[u32]) -> Vec<Vec<QuotaPods>> {
        let is_checked = self.predecessor(stored).is_none()
            && self.queued_kind(stored).is_some_and(|kind| kind.suspend_mode != SuspendMode::SchedulingGate);
        let Some((_, job)) = self.job_of(stored).filter(|_| is_checked) else { return Vec::new() };
        self.catalog
            .quota_pods_by_stage((&stored.meta.namespace, &stored.spec), counts, |name| job.digest.starts_late(name))
    }

    /// The pods that a job makes as soon as it is admitted, and removes when it is evicted. A set has its pods all along.
    fn first_pods(&self, stored: &StoredWorkload, counts: &[u32]) -> Vec<QuotaPods> {
        let can_be_suspended = self.queued_kind(stored).is_some_and(|kind| kind.is_suspendable());
        let stages = if can_be_suspended { self.pods_by_stage(stored, counts) } else { Vec::new() };
        stages.into_iter().next().unwrap_or_default()
    }

    /// The pod sets with which a waiting Workload stands in line. One that may start with fewer pods asks for no more
    /// than its namespace could hold.
    pub(super) fn fit_resource_quotas(
        &self,
        id: Id,
        stored: &StoredWorkload,
        mut pod_sets: Arc<[PodSet]>,
    ) -> Result<Arc<[PodSet]>, PendingReason> {
        let Some(namespace) = self.resource_quotas.namespaces.get(&stored.meta.namespace) else { return Ok(pod_sets) };
        match namespace.restrictions.get(&id).filter(|(generation, _)| *generation == stored.meta.generation) {
            Some((_, Restriction::HeldBack { violation, .. })) => {
                return Err(PendingReason::ResourceQuota(violation.clone()));
            }
            Some((_, Restriction::Fewer(counts))) => limit_counts(&mut pod_sets, counts),
            None => {}
        }
        let has_had_its_try =
            stored.true_condition(EVICTED).is_some_and(|eviction| eviction.reason == EvictionReason::PodsRefused);
        let is_certain =
            |violation: &QuotaViolation| violation.is_permanent() && (has_had_its_try || !violation.is_unstated());
        let certain_breach = |counts: &[u32]| {
            self.pods_by_stage(stored, counts)
                .iter()
                .find_map(|pods| violation_matching(namespace.quotas.values(), pods, is_certain))
        };
        let counts = largest_counts(&pod_sets, certain_breach).map_err(PendingReason::ResourceQuota)?;
        limit_counts(&mut pod_sets, &counts);
        Ok(pod_sets)
    }

    /// How many pods of each pod set the Workload holds quota for or, if it waits, asks for.
    fn counts_in_engine(&self, id: Id) -> Vec<u32> {
        match (self.engine.allocation(id), self.engine.workload(id)) {
            (Some(allocation), _) => allocation.admission.pod_sets.iter().map(|given| given.count).collect(),
            (None, workload) => {
                workload.iter().flat_map(|workload| workload.pod_sets.iter()).map(|pods| pods.count).collect()
            }
        }
    }

    /// The same, without the pods that have succeeded and whose quota it keeps for a restart.
    fn unfinished_counts(&self, id: Id, stored: &StoredWorkload) -> Vec<u32> {
        let (mut counts, job) = (self.counts_in_engine(id), self.job_of(stored));
        for (count, pods) in counts.iter_mut().zip(stored.spec.pod_sets.iter()) {
            let unfinished = job.and_then(|(_, job)| job.digest.unfinished_pods(&pods.name));
            *count = unfinished.unwrap_or(u32::MAX).min(*count);
        }
        counts
    }

    /// The namespace's ResourceQuotas as they will be once every admitted job and every preemptor has made its pods.
    fn expected_use(&self, name: &str) -> Vec<ResourceQuotaDigest> {
        let Some(namespace) = self.resource_quotas.namespaces.get(name) else { return Vec::new() };
        let mut quotas = Vec::from_iter(namespace.quotas.values().cloned());
        let preemptors = self.resource_quotas.preemptors.iter().filter(|(_, of)| ***of == *name).map(|(id, _)| id);
        for &id in namespace.admitted.iter().chain(preemptors) {
            let Some(record) = self.workloads.get(&id).filter(|record| !record.stored.is_releasing_quota()) else {
                continue;
            };
            let mut missing = self.unfinished_counts(id, &record.stored);
            let made = self.pod_charges.running_pods(&record.key());
            missing.iter_mut().zip(made).for_each(|(count, made)| *count = count.saturating_sub(*made));
            if missing.iter().any(|count| *count > 0) {
                let pods = self.first_pods(&record.stored, &missing);
                quotas.iter_mut().for_each(|quota| quota.add(&pods));
            }
        }
        quotas
    }

    /// The same for every namespace that has any.
    pub(super) fn expected_resource_quotas(&self) -> BTreeMap<Arc<str>, Vec<ResourceQuotaDigest>> {
        self.resource_quotas.namespaces.keys().map(|name| (name.clone(), self.expected_use(name))).collect()
    }
}
