//! A Workload as the API server stores it, with a digest in place of its pod templates.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::resources::PreemptionGatePosition;
use berth_model::multikueue::ClusterChoice;

use berth_api::config::LabelOwner;
use berth_api::config::{Gate, RequeuingTimestamp, Settings};
use berth_api::keys;
use berth_api::resources::{
    Admission, CheckState, Condition, DelayedTopologyRequestState, WorkloadSpec, WorkloadStatus,
};
use berth_engine::Eviction;
use berth_model::accounting::{Consumer, UsageInterval};
use berth_model::catalog::Catalog;
use berth_model::digest::SpecDigest;
use berth_model::jobs::{AdmittedWorkload, JobDigest, JobKind, POD};
use berth_model::pending::PendingReason;
use berth_report::messages::preemption_cause;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::MAX_EXECUTION_TIME_EXCEEDED;
use super::conditions::{
    ADMITTED, DEACTIVATION_TARGET, EARLIER_RUNS, EARLIER_SIZES, EVICTED, EvictionReason, FINISHED, ON_HOLD, PREEMPTED,
    QUOTA_RESERVED, REQUEUED, TRIAL_RUN, WAITING_FOR_REPLACEMENT_PODS,
};
use crate::object::{Meta, Object, OwnerReference, decode};

#[derive(Clone, Debug, Default)]
pub(crate) struct StoredWorkload {
    pub(crate) meta: Meta,
    pub(crate) spec: SpecDigest,
    pub(crate) status: WorkloadStatus,
    pub(crate) admission_gates: Option<String>,
    pub(crate) has_annotations: bool,
    /// The names of the ProvisioningRequest parameters that the Workload's annotations set.
    pub(crate) provisioning_parameters: Box<[String]>,
    /// Whether the Workload has the label `job-uid`, which stays if its owner references are removed.
    pub(crate) was_made_for_job: bool,
    pub(crate) has_labels: bool,
    /// Whether the Workload is for a pod group.
    pub(crate) is_group: bool,
    /// The index of the pod group within its LeaderWorkerSet.
    pub(crate) group_index: Option<u32>,
    /// For an evicted pod group whose pods are all deleted, how long the Workload waits for new pods. It has no owner
    /// references meanwhile.
    pods_expected_until: Option<Box<Timestamp>>,
    pub(crate) slice: Option<Box<WorkloadSlice>>,
    /// None unless it is labelled as a parent, or is a variant.
    pub(crate) concurrent: Option<Box<ConcurrentRole>>,
    /// The whole Workload, while it holds quota under an admission check. MultiKueue makes its copies from this.
    pub(crate) json: Option<Box<RawValue>>,
    pub(crate) cluster_choice: Option<Box<ClusterChoice>>,
    /// For the copy of a manager's Workload, the kind and the name of the set that it is for.
    pub(crate) set: Option<Box<(&'static JobKind, Arc<str>)>>,
    /// The values of the Configuration's custom metric labels for Workloads.
    pub(crate) metric_labels: Box<[Box<str>]>,
}

/// A Workload's part in concurrent admission.
#[derive(Clone, Debug)]
pub(crate) enum ConcurrentRole {
    /// Holds the whole Workload, which its variants are made from.
    Parent(Box<RawValue>),
    Variant,
}

/// A Workload's links to the other slices of its elastic job.
#[derive(Clone, Debug)]
pub(crate) struct WorkloadSlice {
    /// The name of the first slice. The pods of every slice carry this name.
    pub(crate) first: Arc<str>,
    /// The name of the slice that this one replaces.
    pub(crate) replaces: Option<Arc<str>>,
}

impl WorkloadSlice {
    fn read(name: &Arc<str>, annotations: &BTreeMap<String, String>) -> Option<Self> {
        let is_elastic = annotations.get(keys::ELASTIC).is_some_and(|is_elastic| is_elastic == "true");
        if !is_elastic && !annotations.contains_key(keys::REPLACES) {
            return None;
        }
        let first = annotations.get(keys::FIRST_SLICE).map_or_else(|| name.clone(), |first| first.as_str().into());
        let replaces = annotations.get(keys::REPLACES).and_then(|key| key.rsplit('/').next());
        Some(Self { first, replaces: replaces.filter(|replaced| *replaced != &**name).map(Into::into) })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PartialWorkload<Spec> {
    metadata: PartialMeta,
    spec: Spec,
    status: WorkloadStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PartialMeta {
    labels: Option<Labels>,
    annotations: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
struct Labels {
    #[serde(rename = "kueue.x-k8s.io/job-uid")]
    job_uid: Option<IgnoredAny>,
    #[serde(rename = "kueue.x-k8s.io/concurrent-admission-parent")]
    parent: Option<String>,
    #[serde(rename = "kueue.x-k8s.io/multikueue-origin")]
    origin: Option<IgnoredAny>,
}

fn metric_labels(json: &RawValue, settings: &Settings) -> Box<[Box<str>]> {
    let metadata = std::cell::LazyCell::new(|| crate::object::metadata(json));
    settings.custom_labels(LabelOwner::Workload).map(|label| label.value(&metadata).into()).collect()
}

impl StoredWorkload {
    /// Reuses the spec of `before` if the generation has not changed.
    pub(crate) fn read(Object { mut meta, json }: Object, before: Option<&Self>, settings: &Settings) -> Self {
        let (metadata, mut spec, mut status) =
            if let Some(before) = before.filter(|old| old.meta.generation == meta.generation) {
                let (parts, _) = decode::<PartialWorkload<IgnoredAny>>(&json);
                (parts.metadata, before.spec.clone(), parts.status)
            } else {
                let (parts, mut problems) = decode::<PartialWorkload<WorkloadSpec>>(&json);
                let spec = SpecDigest::read(&parts.spec);
                problems.retain(|problem| !problem.path.to_string().starts_with("status"));
                (parts.metadata, SpecDigest { fault: problems.or(()).err().or(spec.fault), ..spec }, parts.status)
            };
        // These lists are kept for every Workload, and decoding allocates room for at least four items.
        status.conditions.shrink_to_fit();
        status.resource_requests.shrink_to_fit();
        status.admission.iter_mut().for_each(|admission| admission.pod_set_assignments.shrink_to_fit());
        meta.owner_references.shrink_to_fit();
        let annotated = metadata.annotations.iter().flat_map(BTreeMap::keys);
        let annotation = |key| metadata.annotations.as_ref()?.get(key);
        spec.read_annotations(
            |key| metadata.annotations.as_ref()?.get(key).map(String::as_str),
            before.and_then(|old| old.spec.after.as_ref()),
        );
        let slices = metadata.annotations.as_ref().filter(|_| settings.rules().elastic_jobs);
        let metric_labels = metric_labels(&json, settings);
        spec.is_from_manager = metadata.labels.as_ref().is_some_and(|labels| labels.origin.is_some());
        let set = annotation(keys::OWNER_KIND).filter(|_| spec.is_from_manager).and_then(|owner| {
            let (api_version, kind) = owner.split_once(", Kind=")?;
            Some(Box::new((JobKind::of(api_version, kind)?, annotation(keys::OWNER_NAME)?.as_str().into())))
        });
        let may_be_sent = status.admission.is_some()
            && !status.is_true(FINISHED)
            && (!status.admission_checks.is_empty() || status.cluster_name.is_some());
        let whole = may_be_sent.then(|| json.clone());
        let concurrent = match metadata.labels.as_ref().and_then(|labels| labels.parent.as_deref()) {
            _ if !settings.rules().concurrent_admission => None,
            _ if meta.controller().is_some_and(|owner| owner.kind == "Workload") => Some(ConcurrentRole::Variant),
            label => (label == Some("true")).then_some(ConcurrentRole::Parent(json)),
        };
        Self {
            concurrent: concurrent.map(Box::new),
            json: whole,
            set,
            cluster_choice: ClusterChoice::read(|key| metadata.annotations.as_ref()?.get(key).map(String::as_str))
                .map(Box::new),
            metric_labels,
            is_group: annotation(keys::IS_GROUP).is_some_and(|is_group| is_group == "true"),
            group_index: annotation(keys::GROUP_INDEX).and_then(|index| index.parse().ok()),
            pods_expected_until: annotation(keys::PODS_EXPECTED_UNTIL)
                .filter(|_| meta.owner_references.is_empty())
                .map(|moment| Box::new(moment.parse().unwrap_or_default())),
            slice: slices.and_then(|annotations| WorkloadSlice::read(&meta.name, annotations)).map(Box::new),
            has_labels: metadata.labels.is_some(),
            has_annotations: metadata.annotations.is_some(),
            provisioning_parameters: annotated
                .filter_map(|key| Some(key.strip_prefix(keys::PROVISIONING_PREFIX)?.into()))
                .collect(),
            admission_gates: (metadata
                .annotations
                .and_then(|mut annotations| annotations.remove(keys::ADMISSION_GATES)))
            .filter(|gates| !gates.is_empty() && settings.gates.enabled(Gate::AdmissionGatedBy)),
            was_made_for_job: metadata.labels.is_some_and(|labels| labels.job_uid.is_some()),
            meta,
            spec,
            status,
        }
    }

    pub(crate) fn true_condition(&self, type_: &str) -> Option<&Condition> {
        self.status.condition(type_).filter(|condition| condition.status == "True")
    }

    pub(crate) fn is(&self, type_: &str) -> bool {
        self.status.is_true(type_)
    }

    /// The admission, unless the Workload has finished and so holds no quota.
    pub(crate) fn admission(&self) -> Option<&Admission> {
        self.status.admission.as_ref().filter(|_| !self.is(FINISHED))
    }

    /// The flavors that the Workload holds, or held when it finished. A flavor may come more than once.
    pub(crate) fn assigned_flavors(&self) -> impl Iterator<Item = &str> {
        let pod_sets = self.status.admission.iter().flat_map(|admission| &admission.pod_set_assignments);
        pod_sets.flat_map(|pod_set| pod_set.flavors.values()).map(|flavor| &**flavor)
    }

    pub(crate) fn has_topology_assignment(&self) -> bool {
        self.admission().is_some_and(|admission| {
            admission.pod_set_assignments.iter().any(|pod_set| pod_set.topology_assignment.is_some())
        })
    }

    /// The controlling job or, for a pod group, the StatefulSet or LeaderWorkerSet.
    pub(crate) fn owner(&self) -> Option<&OwnerReference> {
        let is_set = |owner: &&OwnerReference| self.is_group && owner.kind != POD.kind;
        self.meta.controller().or_else(|| self.meta.owner_references.iter().find(is_set))
    }

    /// Whether a single pod owns the Workload, so that no other pod can ever use it.
    pub(crate) fn is_for_single_pod(&self) -> bool {
        !self.is_group && matches!(&self.meta.owner_references[..], [owner] if owner.job_kind() == Some(POD))
    }

    /// The namespace and the name of the slice that this Workload replaces.
    pub(crate) fn replaced_name(&self) -> Option<(Arc<str>, Arc<str>)> {
        Some((self.meta.namespace.clone(), self.slice.as_ref()?.replaces.clone()?))
    }

    pub(crate) fn pods_expected_until(&self) -> Option<Timestamp> {
        self.pods_expected_until.as_deref().copied()
    }

    /// Whether a job may adopt this as its prebuilt Workload.
    pub(crate) fn is_adoptable(&self) -> bool {
        self.meta.controller().is_none() && !self.is_group && !self.is(FINISHED) && !self.meta.is_deleting()
    }

    /// Whether the Workload is admitted, and neither evicted, finished nor being deleted.
    pub(crate) fn may_run(&self) -> bool {
        self.admission().is_some() && self.is(ADMITTED) && !self.is(EVICTED) && !self.meta.is_deleting()
    }

    /// The worker that MultiKueue has given the job to. The name stays until the quota is released.
    pub(crate) fn cluster(&self) -> Option<&str> {
        self.status.cluster_name.as_deref()
    }

    pub(crate) fn is_nominated_to(&self, worker: &str) -> bool {
        self.keeps_quota() && self.status.nominated_cluster_names.iter().any(|name| name == worker)
    }

    /// Whether the Workload holds quota, and is not giving it up.
    pub(crate) fn keeps_quota(&self) -> bool {
        self.admission().is_some() && !self.is_releasing_quota()
    }

    pub(crate) fn is_slice_from_manager(&self) -> bool {
        self.spec.is_from_manager && self.slice.is_some()
    }

    pub(crate) fn is_variant(&self) -> bool {
        matches!(self.concurrent.as_deref(), Some(ConcurrentRole::Variant))
    }

    /// A gate that has no entry in the status is closed.
    pub(crate) fn has_closed_preemption_gate(&self) -> bool {
        let open = || self.status.preemption_gates.iter().filter(|gate| gate.position == PreemptionGatePosition::Open);
        self.spec.preemption_gates.iter().any(|name| open().all(|gate| *gate.name != **name))
    }

    pub(crate) fn is_on_trial(&self) -> bool {
        self.may_run() && self.is(TRIAL_RUN)
    }

    /// Whether the Workload holds quota, or has held some before.
    pub(crate) fn has_had_quota(&self) -> bool {
        let mut evictions = self.status.scheduling_stats.iter().flat_map(|stats| &stats.evictions);
        // A Workload that is deactivated while it waits counts as evicted too.
        let was_evicted = evictions
            .any(|it| it.reason != EvictionReason::Deactivated || it.underlying_cause == MAX_EXECUTION_TIME_EXCEEDED);
        let has_run =
            self.status.accumulated_past_execution_time_seconds.is_some() || self.status.condition(TRIAL_RUN).is_some();
        self.status.admission.is_some() || was_evicted || has_run
    }

    /// When the Workload was deactivated for reaching its time limit, if it was.
    pub(crate) fn timed_out_at(&self) -> Option<Timestamp> {
        let eviction = self.true_condition(EVICTED).filter(|_| !self.spec.active)?;
        eviction.reason.ends_with(MAX_EXECUTION_TIME_EXCEEDED).then_some(eviction.last_transition_time.0)
    }

    pub(crate) fn awaits_checks(&self) -> bool {
        self.is(QUOTA_RESERVED) && ![ADMITTED, EVICTED, FINISHED].into_iter().any(|type_| self.is(type_))
    }

    /// Whether the Workload holds the quota of a slice that it replaced. Only the added pods then wait for its
    /// admission checks.
    pub(crate) fn has_replaced_slice(&self) -> bool {
        self.admission().is_some()
            && self.slice.as_ref().is_some_and(|slice| slice.replaces.is_some())
            && self.status.condition(EVICTED).is_none()
    }

    /// Whether the Workload is evicted or deleted, and holds its quota only until its pods have stopped.
    pub(crate) fn is_releasing_quota(&self) -> bool {
        self.admission().is_some() && (self.is(EVICTED) || self.meta.is_deleting())
    }

    /// Whether the Workload is deactivated or marked for deactivation.
    pub(crate) fn is_deactivated(&self) -> bool {
        !self.spec.active || self.is(DEACTIVATION_TARGET)
    }

    /// Whether the elastic job needs more pods than this slice holds quota for.
    pub(crate) fn is_outgrown_by(&self, job: &JobDigest, catalog: &Catalog) -> bool {
        self.slice.is_some() && job.outgrows(&self.spec, catalog.effective_reclaimable(&self.status.reclaimable_pods))
    }

    pub(crate) fn has_finished_as(&self, reason: &str) -> bool {
        self.true_condition(FINISHED).is_some_and(|finished| finished.reason == reason)
    }

    pub(crate) fn is_on_hold(&self) -> bool {
        self.status.condition(QUOTA_RESERVED).is_some_and(|condition| condition.reason == ON_HOLD)
    }

    /// What the job or the pods are started with. None unless the Workload holds quota.
    pub(crate) fn grant<'a>(&'a self, catalog: &'a Catalog) -> Option<AdmittedWorkload<'a>> {
        Some(AdmittedWorkload {
            workload: &self.meta.name,
            first_slice: self.slice.as_ref().map(|slice| &*slice.first),
            spec: &self.spec,
            admission: self.admission()?,
            checks: &self.status.admission_checks,
            flavors: &catalog.flavors,
        })
    }

    /// When the Workload's pods were allowed to start. A finished Workload keeps this time.
    pub(crate) fn started_at(&self) -> Option<berth_engine::Time> {
        self.status.admission.as_ref()?;
        self.true_since(if self.has_replaced_slice() { QUOTA_RESERVED } else { ADMITTED })
    }

    /// When the condition became true. None if it is not true.
    pub(crate) fn true_since(&self, type_: &str) -> Option<berth_engine::Time> {
        self.true_condition(type_).map(|condition| condition.last_transition_time.0.as_millisecond())
    }

    /// How often the Workload has been evicted.
    pub(crate) fn evictions(&self) -> i32 {
        let by_reason = self.status.scheduling_stats.iter().flat_map(|stats| &stats.evictions);
        by_reason.map(|evictions| evictions.count).fold(0, i32::saturating_add)
    }

    pub(crate) fn earlier_runs(&self) -> Vec<UsageInterval> {
        UsageInterval::read_all(
            [EARLIER_RUNS, EARLIER_SIZES].into_iter().filter_map(|type_| Some(&*self.true_condition(type_)?.message)),
        )
    }

    /// When the run began that the status shows, unless one of the Workload's `notes` says that this run is over.
    pub(crate) fn start_of_last_run(&self, notes: &[UsageInterval]) -> Option<berth_engine::Time> {
        let is_over = |start| notes.iter().any(|note| note.is_over() && !note.is_empty() && note.began == start);
        self.started_at().filter(|start| !is_over(*start))
    }

    /// Who uses the quota that the Workload holds in this ClusterQueue.
    pub(crate) fn consumer(&self, cluster_queue: &str) -> Consumer {
        let account = (self.meta.namespace.clone(), self.spec.queue.as_str().into());
        Consumer {
            cluster: self.cluster().unwrap_or_default().into(),
            ..Consumer::new(account, cluster_queue.into(), self.spec.user.as_ref())
        }
    }

    /// The seconds that the Workload has spent admitted, over all its runs.
    pub(crate) fn execution_time(&self, now: Timestamp) -> i32 {
        let since = self.true_condition(ADMITTED).map_or(now, |admitted| admitted.last_transition_time.0);
        let seconds = i32::try_from(now.as_second().saturating_sub(since.as_second()).max(0)).unwrap_or(i32::MAX);
        self.status.accumulated_past_execution_time_seconds.unwrap_or(0).saturating_add(seconds)
    }

    /// The Workload name that its pods carry. For a slice, that is the name of the job's first slice.
    pub(crate) fn name_on_pods(&self) -> (Arc<str>, Arc<str>) {
        (self.meta.namespace.clone(), self.slice.as_ref().map_or(&self.meta.name, |slice| &slice.first).clone())
    }

    /// The kind of its job, its pods' parent or its pods.
    pub(crate) fn job_kind(&self) -> Option<&'static JobKind> {
        if self.pods_expected_until().is_some() {
            return Some(POD);
        }
        self.owner().or(self.meta.owner_references.first().filter(|_| self.is_group))?.job_kind()
    }

    pub(crate) fn is_upgraded_by_second_cluster(&self) -> bool {
        self.job_kind().is_some_and(|kind| kind.upgrades_by_second_cluster)
    }

    /// Whether it was admitted without a topology assignment, which it is to get once its nodes exist.
    pub(crate) fn awaits_topology_assignment(&self) -> bool {
        let mut assignments = self.admission().into_iter().flat_map(|admission| &admission.pod_set_assignments);
        assignments.any(|assignment| assignment.delayed_topology_request == Some(DelayedTopologyRequestState::Pending))
    }

    /// Whether the Workload has no quota and asks for some.
    pub(crate) fn is_pending(&self) -> bool {
        let is_out = self.is(FINISHED) || self.is_deactivated() || self.meta.is_deleting();
        self.status.admission.is_none() && !self.is_on_hold() && !is_out
    }

    /// Whether the Workload was evicted and has not been requeued yet.
    pub(crate) fn is_backing_off(&self) -> bool {
        self.status.condition(REQUEUED).is_some_and(|condition| condition.status == "False")
            || self.status.requeue_state.as_ref().is_some_and(|state| state.requeue_at.is_some())
    }

    /// What in the Workload's own state keeps it out of the pending queue.
    pub(crate) fn blocking_reason(&self) -> Option<PendingReason> {
        let checks = self.status.admission_checks.iter();
        let failed = checks.filter(|check| matches!(check.state, CheckState::Retry | CheckState::Rejected));
        let failed: Vec<_> = failed.map(|check| check.name.clone()).collect();
        if let Some(gates) = &self.admission_gates {
            return Some(PendingReason::Gated(gates.clone()));
        }
        // A StatefulSet may create its other pods only once the first is ready, so its Workload must not wait for them.
        if self.is(WAITING_FOR_REPLACEMENT_PODS) && self.owner().is_none() {
            return Some(PendingReason::MissingPods);
        }
        (!failed.is_empty()).then_some(PendingReason::FailedChecks(failed))
    }

    /// The timestamp that orders the Workload in its queue: its creation, or an eviction that sends it to the back.
    pub(crate) fn queued_at(&self, settings: &Settings) -> Timestamp {
        let requeuing = settings.wait_for_pods_ready.as_ref().map(|wait| wait.requeuing_timestamp);
        let timeout = Eviction::PodsReadyTimeout { keeps_position: requeuing == Some(RequeuingTimestamp::Creation) };
        let by_priority = settings.gates.enabled(Gate::PrioritySortingWithinCohort);
        let eviction = self.true_condition(EVICTED).filter(|eviction| {
            let kinds = [
                (EvictionReason::AdmissionCheck, Eviction::AdmissionCheck),
                (EvictionReason::PodsReadyTimeout, timeout),
            ];
            kinds.into_iter().any(|(reason, kind)| eviction.reason == reason && kind.sends_to_back(by_priority))
        });
        let preemption = self.true_condition(PREEMPTED).filter(|preemption| {
            preemption_cause(&preemption.reason)
                .is_some_and(|cause| Eviction::Preemption(cause).sends_to_back(by_priority))
        });
        let moment = eviction.or(preemption).map(|condition| &condition.last_transition_time);
        moment.or(self.meta.creation_timestamp.as_ref()).map_or(Timestamp::UNIX_EPOCH, |time| time.0)
    }
}
