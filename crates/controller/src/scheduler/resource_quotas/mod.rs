//! Keeps a job from taking its queue's quota while a ResourceQuota of its namespace would refuse some of its pods.
//!
//! A job that the namespace could never hold stays out of the pending queue. Any other job is checked when the engine
//! admits it or preempts for it, since its victims may make the room. If it does not fit then, the decision is dropped
//! and the job is held back until it fits. A missing request or limit may still be added by a webhook, so a job that
//! lacks one gets one try.

mod pods;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_engine::{Decision, Engine, PodSet};
use berth_model::pending::PendingReason;
use berth_model::resource_quota::{
    QuotaPods, QuotaViolation, ResourceQuotaDigest, largest_counts, limit_counts, violation_matching,
};
use rustc_hash::FxHashMap;

use self::pods::{counts_in_engine, first_pods, pods_by_stage, unfinished_counts, without_victims};
use super::decisions::victims_by_preemptor;
use crate::change::Change;
use crate::ids::{NamespacedName, WorkloadId};
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::{EVICTED, EvictionReason};
use crate::store::Store;

#[derive(Default)]
pub(crate) struct ResourceQuotaCheck {
    /// Only the namespaces that have ResourceQuotas.
    namespaces: FxHashMap<Arc<str>, Namespace>,
    /// The namespaces in which a Workload that is held back may fit now.
    dirty: BTreeSet<Arc<str>>,
    /// The Workloads that wait for their victims, with their namespaces. Room is kept for their pods.
    preemptors: BTreeMap<WorkloadId, Arc<str>>,
    /// For each Workload that has running pods, by the name that they carry: how many run in each pod set. It covers
    /// every namespace, since a Workload also gives quota back by these counts.
    running_pods: FxHashMap<NamespacedName, Vec<u32>>,
}

#[derive(Default)]
struct Namespace {
    /// The Workloads that hold quota. The ResourceQuotas do not count the pods that these have yet to make.
    admitted: BTreeSet<WorkloadId>,
    /// The Workloads whose admission was overruled, each with the generation that was evaluated.
    restrictions: BTreeMap<WorkloadId, (i64, Restriction)>,
    /// The Workloads that were admitted although their pods lack a request or a limit, and have had no pod since.
    on_trial: BTreeMap<WorkloadId, QuotaViolation>,
}

enum Restriction {
    /// It may start with so many pods of each pod set, which is fewer than it asks for.
    Fewer(Vec<u32>),
    /// The fewest pods that it could start with do not fit, even without the pods of the victims that it would have had.
    HeldBack { pods: Vec<QuotaPods>, victims: Vec<WorkloadId>, violation: Box<QuotaViolation> },
}

fn lack_of_room(quotas: &[ResourceQuotaDigest], pods: &[QuotaPods]) -> Option<QuotaViolation> {
    violation_matching(quotas, pods, |violation| !violation.is_unstated())
}

impl ResourceQuotaCheck {
    pub(super) fn on_change(&mut self, change: &Change, store: &Store) {
        match change {
            Change::ResourceQuota { namespace, .. } if store.resource_quotas.of(namespace).next().is_none() => {
                self.namespaces.remove(namespace);
            }
            Change::ResourceQuota { namespace, has_new_limits } => {
                let known = self.namespaces.entry(namespace.clone()).or_default();
                if *has_new_limits {
                    known.restrictions.clear();
                    known.on_trial.clear();
                }
                self.mark_dirty(namespace);
            }
            Change::WorkloadDeleted { id, old } => {
                if let Some(known) = self.namespaces.get_mut(&old.meta.namespace) {
                    known.admitted.remove(id);
                    known.restrictions.remove(id);
                    known.on_trial.remove(id);
                }
                self.mark_dirty(&old.meta.namespace);
            }
            Change::Job(job) if job.has_new_reclaimable_pods => {
                store.jobs.get(job.id).into_iter().for_each(|job| self.mark_dirty(&job.meta.namespace));
            }
            _ => {}
        }
    }

    fn mark_dirty(&mut self, namespace: &Arc<str>) {
        if self.namespaces.get(namespace).is_some_and(|known| !known.restrictions.is_empty()) {
            self.dirty.insert(namespace.clone());
        }
    }

    pub(super) fn running_pods(&self, name: &NamespacedName) -> &[u32] {
        self.running_pods.get(name).map_or(&[], Vec::as_slice)
    }

    /// `workload` is None if the Workload of that name no longer exists.
    pub(super) fn set_running_pods(&mut self, name: &NamespacedName, workload: Option<WorkloadId>, running: Vec<u32>) {
        let ((namespace, _), running) = (name, Some(running).filter(|running| running.iter().any(|count| *count > 0)));
        if self.running_pods.get(name) == running.as_ref() {
            return;
        }
        self.mark_dirty(namespace);
        let Some(running) = running else { return drop(self.running_pods.remove(name)) };
        self.running_pods.insert(name.clone(), running);
        if let Some((known, id)) = self.namespaces.get_mut(namespace).zip(workload) {
            known.on_trial.remove(&id);
        }
    }

    pub(super) fn update(&mut self, id: WorkloadId, stored: &StoredWorkload, holds_quota: bool) {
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
            self.mark_dirty(&stored.meta.namespace);
        }
    }

    /// What probably keeps the admitted Workload from having any pod.
    pub(crate) fn likely_violation(&self, id: WorkloadId, namespace: &str) -> Option<&QuotaViolation> {
        self.namespaces.get(namespace)?.on_trial.get(&id)
    }

    /// The pod sets with which a pending Workload is queued. A Workload that may start with fewer pods asks for no more
    /// than its namespace could hold.
    pub(super) fn limit_pod_sets(
        &self,
        id: WorkloadId,
        stored: &StoredWorkload,
        mut pod_sets: Arc<[PodSet]>,
        store: &Store,
    ) -> Result<Arc<[PodSet]>, PendingReason> {
        let Some(namespace) = self.namespaces.get(&stored.meta.namespace) else { return Ok(pod_sets) };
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
        let quotas = || store.resource_quotas.of(&stored.meta.namespace);
        let certain_violation = |counts: &[u32]| {
            pods_by_stage(store, stored, counts).iter().find_map(|pods| violation_matching(quotas(), pods, is_certain))
        };
        let counts = largest_counts(&pod_sets, certain_violation).map_err(PendingReason::ResourceQuota)?;
        limit_counts(&mut pod_sets, &counts);
        Ok(pod_sets)
    }

    /// The namespace's ResourceQuotas as they will be once every admitted job and every preemptor has made its pods.
    pub(crate) fn expected_use(&self, namespace: &str, store: &Store, engine: &Engine) -> Vec<ResourceQuotaDigest> {
        let mut quotas = Vec::from_iter(store.resource_quotas.of(namespace).cloned());
        let Some(known) = self.namespaces.get(namespace) else { return quotas };
        let preemptors = self.preemptors.iter().filter(|(_, of)| ***of == *namespace).map(|(id, _)| id);
        for &id in known.admitted.iter().chain(preemptors) {
            let Some(stored) = store.workloads.get(id).filter(|stored| !stored.is_releasing_quota()) else { continue };
            let mut missing = unfinished_counts(id, stored, store, engine);
            let running = self.running_pods(&stored.name_on_pods());
            missing.iter_mut().zip(running).for_each(|(count, running)| *count = count.saturating_sub(*running));
            if missing.iter().any(|count| *count > 0) {
                let pods = first_pods(store, stored, &missing);
                quotas.iter_mut().for_each(|quota| quota.add(&pods));
            }
        }
        quotas
    }

    /// Lifts the restrictions of the Workloads that were held back and fit now, and returns those Workloads.
    pub(super) fn release_those_that_fit(&mut self, store: &Store, engine: &Engine) -> Vec<WorkloadId> {
        for (_, namespace) in Vec::from_iter(self.preemptors.extract_if(.., |id, _| !engine.is_nominated(*id))) {
            self.mark_dirty(&namespace);
        }
        let mut released = Vec::new();
        while let Some(namespace) = self.dirty.pop_first() {
            let quotas = self.expected_use(&namespace, store, engine);
            let Some(known) = self.namespaces.get_mut(&namespace) else { continue };
            let fitting = known.restrictions.extract_if(.., |_, (_, restriction)| match restriction {
                Restriction::HeldBack { pods, victims, .. } => {
                    lack_of_room(&without_victims(&quotas, &namespace, victims, store, engine), pods).is_none()
                }
                Restriction::Fewer(_) => false,
            });
            released.extend(fitting.map(|(id, _)| id));
        }
        released
    }

    /// Drops the decisions in favour of Workloads that do not fit, and restricts those Workloads. Returns the Workloads
    /// that the engine must be told of again: those that do not fit, and their victims.
    pub(super) fn enforce(&mut self, decisions: &mut Vec<Decision>, store: &Store, engine: &Engine) -> Vec<WorkloadId> {
        if self.namespaces.is_empty() {
            return Vec::new();
        }
        let victims = victims_by_preemptor(decisions);
        let (mut expected, mut results, mut overruled) = (FxHashMap::default(), FxHashMap::default(), Vec::new());
        decisions.retain(|decision| {
            let (id, affected) = match decision {
                Decision::Admit { id, .. } => (*id, *id),
                Decision::Preempt { victim, preemptor, cause } if cause.has_preemptor() => (*preemptor, *victim),
                _ => return true,
            };
            let victims = victims.get(&id).map_or(&[][..], Vec::as_slice);
            let fits = *results.entry(id).or_insert_with(|| self.take_room(id, victims, &mut expected, store, engine));
            overruled.extend([id, affected].into_iter().filter(|_| !fits));
            fits
        });
        overruled
    }

    /// Adds the Workload's pods to the `expected` use of its namespace. If they do not all fit, even without the pods of
    /// its victims, it restricts the Workload and returns false.
    fn take_room(
        &mut self,
        id: WorkloadId,
        victims: &[WorkloadId],
        expected: &mut FxHashMap<Arc<str>, Vec<ResourceQuotaDigest>>,
        store: &Store,
        engine: &Engine,
    ) -> bool {
        let Some((stored, workload)) = store.workloads.get(id).zip(engine.workload(id)) else { return true };
        let name = &stored.meta.namespace;
        // A preemptor was checked when it preempted, and its victims' pods may still be counted now.
        let is_new = self.namespaces.get(name).is_some_and(|known| !known.admitted.contains(&id));
        if !is_new || self.preemptors.contains_key(&id) {
            return true;
        }
        let (asked, mut pod_sets) = (counts_in_engine(id, engine), workload.pod_sets.clone());
        limit_counts(&mut pod_sets, &asked);
        let expected = expected.entry(name.clone()).or_insert_with(|| self.expected_use(name, store, engine));
        let quotas = without_victims(expected, name, victims, store, engine);
        let restriction =
            match largest_counts(&pod_sets, |counts| lack_of_room(&quotas, &first_pods(store, stored, counts))) {
                Ok(counts) => {
                    counts.iter().zip(&asked).any(|(fits, asked)| fits < asked).then_some(Restriction::Fewer(counts))
                }
                Err(violation) => {
                    let fewest = Vec::from_iter(pod_sets.iter().map(|pods| pods.min_count));
                    Some(Restriction::HeldBack {
                        pods: first_pods(store, stored, &fewest),
                        victims: victims.to_vec(),
                        violation,
                    })
                }
            };
        let Some(namespace) = self.namespaces.get_mut(name) else { return true };
        if let Some(restriction) = restriction {
            namespace.restrictions.insert(id, (stored.meta.generation, restriction));
            return false;
        }
        let pods = first_pods(store, stored, &asked);
        namespace.on_trial.remove(&id);
        namespace.on_trial.extend(
            violation_matching(&*expected, &pods, QuotaViolation::is_unstated).map(|violation| (id, violation)),
        );
        expected.iter_mut().for_each(|quota| quota.add(&pods));
        self.preemptors.extend((!victims.is_empty()).then(|| (id, name.clone())));
        true
    }
}
