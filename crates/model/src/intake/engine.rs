//! Builds the engine's Workload from a Workload's spec.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;

use berth_api::resources::ReclaimablePod;
use berth_engine::{EmptyCluster, Name, PodControl, PodSet, Time, TimeLimit, Workload};

use crate::catalog::{Catalog, PodAdditions};
use crate::dependencies::After;
use crate::digest::SpecDigest;
use crate::pending::PendingReason;

/// A Workload's spec, with the facts from its status and its job that the engine needs too.
///
/// [`Intake::new`] describes a Workload that has never run. Callers set the fields that they know more about.
#[derive(Clone, Copy)]
pub struct Intake<'a> {
    pub catalog: &'a Catalog,
    pub namespace: &'a str,
    pub spec: &'a SpecDigest,
    pub reclaimable: &'a [ReclaimablePod],
    /// The time by which Workloads of equal priority are ordered.
    pub queued_at: Time,
    /// The default is the limit in the spec. Its job's `activeDeadlineSeconds` can give it another.
    pub limit: TimeLimit,
    /// How long its earlier runs took together.
    pub earlier_runs: Time,
    pub was_preempted: bool,
    pub pod_control: PodControl,
    /// Whether it has never run, and can be queued again after a trial run.
    pub may_have_trial: bool,
    pub is_preemption_gated: bool,
    pub profiles: Profiles,
    pub additions: PodAdditions<'a>,
    /// The shared ResourceClaims that another Workload is charged for.
    pub paid_claims: &'a [&'a str],
}

/// When the pod sets get profiles. Only pods with a profile are checked against nodes.
#[derive(Clone, Copy)]
pub enum Profiles {
    /// If the ClusterQueue or a topology request needs them.
    IfNeeded,
    Always,
    Never,
}

/// The engine's [`Workload::submitter`].
pub fn submitter(user: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(user)
}

impl<'a> Intake<'a> {
    pub fn new(catalog: &'a Catalog, namespace: &'a str, spec: &'a SpecDigest) -> Self {
        Self {
            catalog,
            namespace,
            spec,
            reclaimable: &[],
            queued_at: 0,
            limit: TimeLimit::of(spec.time_limit, None),
            earlier_runs: 0,
            was_preempted: false,
            pod_control: PodControl::default(),
            may_have_trial: true,
            is_preemption_gated: !spec.preemption_gates.is_empty()
                && catalog.settings.features().enforces_preemption_gates,
            profiles: Profiles::IfNeeded,
            additions: PodAdditions::default(),
            paid_claims: &[],
        }
    }

    /// The ClusterQueue that takes the Workload.
    pub fn route(&self) -> Result<Name, PendingReason> {
        self.spec.after.as_deref().map_or(Ok(()), After::check).map_err(PendingReason::Invalid)?;
        self.catalog.route(self.namespace, &self.spec.queue)
    }

    /// What its pods are charged, leaving out the reclaimable pods.
    pub fn pod_sets(&self) -> Result<Arc<[PodSet]>, PendingReason> {
        let pays_for = |claim: &str| !self.paid_claims.contains(&claim);
        let pod_sets = self.catalog.pod_sets_paying_for(self.namespace, self.spec, self.reclaimable, &pays_for)?;
        self.catalog.check_selectors(self.namespace, self.spec).map(|()| pod_sets)
    }

    /// The Workload as it enters its pending queue, or why it cannot.
    pub fn pending(&self) -> Result<Workload, PendingReason> {
        Ok(self.build(self.route()?, self.pod_sets()?))
    }

    /// For callers that know the ClusterQueue from an admission, or that change the result of [`Self::pod_sets`].
    pub fn build(&self, queue: Name, pod_sets: Arc<[PodSet]>) -> Workload {
        let Self { catalog, namespace, spec, limit, .. } = *self;
        let needs_profiles = match self.profiles {
            Profiles::IfNeeded => catalog.needs_profiles(&queue, spec),
            Profiles::Always => true,
            Profiles::Never => false,
        };
        let pod_sets = match catalog.multikueue_check(&queue) {
            // The worker has the nodes, and decides on a partial admission.
            Some(_) => pod_sets.iter().map(|pods| PodSet { min_count: pods.count, ..pods.clone() }).collect(),
            None if needs_profiles => catalog.with_profiles((namespace, spec), self.additions, &pod_sets),
            None => pod_sets,
        };

        let (time_limit, time_used) = limit.for_engine(self.earlier_runs);
        Workload {
            user: catalog.user((namespace, &spec.queue), &queue, spec.user.as_ref()),
            is_part_of_job: false,
            queue,
            account: catalog.settings.account(namespace, &spec.queue),
            priority: spec.effective_priority(&catalog.settings),
            is_preemption_gated: self.is_preemption_gated,
            queued_at: self.queued_at,
            pod_sets,
            was_preempted: self.was_preempted,
            time_limit,
            time_used,
            limit_restarts: limit.restarts(),
            stop_time: spec.stop_time(),
            pod_control: self.pod_control,
            local_queue: catalog.reserving_queue(namespace, &spec.queue),
            submitter: spec.user.as_ref().map_or(0, submitter),
            grace_period: spec.grace_period_for_planning(),
            may_have_trial: self.may_have_trial && !spec.declines_trial,
        }
    }

    /// Why the Workload could not start even in an empty cluster. None if it would only have to wait.
    pub fn permanent_reason(&self, empty_cluster: &mut EmptyCluster) -> Option<PendingReason> {
        let reason = match self.pending() {
            Ok(workload) => {
                let queue = workload.queue.clone();
                PendingReason::InQueue { queue, reason: empty_cluster.permanent_reason(Arc::new(workload))? }
            }
            Err(reason) => reason,
        };
        reason.category().is_permanent().then_some(reason)
    }
}
