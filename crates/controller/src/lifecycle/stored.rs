//! A Workload as it is stored, without its bulk.

use std::collections::BTreeMap;

use berth_api::admission::RESOURCE_IN_USE_FINALIZER;
use berth_api::config::{Gate, RequeuingTimestamp, Settings};
use berth_api::digest::SpecDigest;
use berth_api::keys;
use berth_api::resources::{Admission, CheckState, Condition, WorkloadSpec, WorkloadStatus};
use berth_api::words::Wait;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::conditions::{DEACTIVATION_TARGET, EVICTED, FINISHED, PREEMPTED, QUOTA_RESERVED, REQUEUED, evicted};
use crate::object::{Meta, Object, decode};

#[derive(Clone, Debug, Default)]
pub(crate) struct StoredWorkload {
    pub(crate) meta: Meta,
    pub(crate) spec: SpecDigest,
    pub(crate) status: WorkloadStatus,
    pub(crate) gates: Option<String>,
    pub(crate) has_annotations: bool,
    /// The parameters of ProvisioningRequests that its annotations set.
    pub(crate) own_parameters: Box<[String]>,
    /// Whether it was made for a job, even if it names no owner any more.
    pub(crate) was_made_for_job: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parts<Spec> {
    metadata: Marks,
    spec: Spec,
    status: WorkloadStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Marks {
    labels: Labels,
    annotations: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
struct Labels {
    #[serde(rename = "kueue.x-k8s.io/job-uid")]
    job_uid: Option<IgnoredAny>,
}

impl StoredWorkload {
    /// The spec is read again only if the generation has moved since `before`.
    pub(crate) fn read(Object { mut meta, json }: Object, before: Option<&Self>, settings: &Settings) -> Self {
        let (marks, spec, mut status) =
            if let Some(before) = before.filter(|old| old.meta.generation == meta.generation) {
                let (parts, _) = decode::<Parts<IgnoredAny>>(&json);
                (parts.metadata, before.spec.clone(), parts.status)
            } else {
                let (parts, mut problems) = decode::<Parts<WorkloadSpec>>(&json);
                let spec = SpecDigest::read(&parts.spec);
                problems.retain(|problem| !problem.path.to_string().starts_with("status"));
                (parts.metadata, SpecDigest { fault: problems.or(()).err().or(spec.fault), ..spec }, parts.status)
            };
        // These are kept for every Workload, and a decoded list has room for four items or more.
        status.conditions.shrink_to_fit();
        status.resource_requests.shrink_to_fit();
        status.admission.iter_mut().for_each(|admission| admission.pod_set_assignments.shrink_to_fit());
        meta.owner_references.shrink_to_fit();
        let annotated = marks.annotations.iter().flat_map(BTreeMap::keys);
        Self {
            has_annotations: marks.annotations.is_some(),
            own_parameters: annotated
                .filter_map(|key| Some(key.strip_prefix(keys::PROVISIONING_PREFIX)?.into()))
                .collect(),
            gates: (marks.annotations.and_then(|mut annotations| annotations.remove(keys::ADMISSION_GATES)))
                .filter(|gates| !gates.is_empty() && settings.gates.enabled(Gate::AdmissionGatedBy)),
            was_made_for_job: marks.labels.job_uid.is_some(),
            meta,
            spec,
            status,
        }
    }

    /// The condition, if it is true.
    pub(crate) fn holds(&self, type_: &str) -> Option<&Condition> {
        self.status.condition(type_).filter(|condition| condition.status == "True")
    }

    pub(crate) fn is(&self, type_: &str) -> bool {
        self.status.is_true(type_)
    }

    /// The quota that it holds.
    pub(crate) fn admission(&self) -> Option<&Admission> {
        self.status.admission.as_ref().filter(|_| !self.is(FINISHED))
    }

    /// Whether it holds quota with a topology assignment.
    pub(crate) fn is_placed(&self) -> bool {
        self.admission()
            .is_some_and(|given| given.pod_set_assignments.iter().any(|own| own.topology_assignment.is_some()))
    }

    /// The kind of its owner, if that is one of Kueue's that Berth does not queue. Nobody starts or stops such a job.
    pub(crate) fn unattended_kind(&self, settings: &Settings) -> Option<&str> {
        let mut owners = self.meta.owner_references.iter();
        owners.find(|owner| settings.integrations.lacks(&owner.api_version, &owner.kind)).map(|owner| &*owner.kind)
    }

    pub(crate) fn has_finalizer(&self) -> bool {
        self.meta.finalizers.iter().any(|finalizer| finalizer == RESOURCE_IN_USE_FINALIZER)
    }

    /// Whether it asks for quota at all.
    pub(crate) fn is_pending(&self) -> bool {
        let is_on_hold = self.status.condition(QUOTA_RESERVED).is_some_and(|condition| condition.reason == "OnHold");
        let is_out = self.is(FINISHED) || self.is(DEACTIVATION_TARGET) || self.meta.is_deleting();
        self.status.admission.is_none() && self.spec.active && !is_on_hold && !is_out
    }

    /// Whether it has been evicted, and is not back in its queue yet.
    pub(crate) fn is_backing_off(&self) -> bool {
        self.status.condition(REQUEUED).is_some_and(|condition| condition.status == "False")
            || self.status.requeue_state.as_ref().is_some_and(|state| state.requeue_at.is_some())
    }

    /// What on the Workload itself keeps it out of line.
    pub(crate) fn own_hindrance(&self, settings: &Settings) -> Option<Wait> {
        if let Some(kind) = self.unattended_kind(settings) {
            return Some(Wait::UnsupportedKind(kind.to_owned()));
        }
        let checks = self.status.admission_checks.iter();
        let failed = checks.filter(|check| matches!(check.state, CheckState::Retry | CheckState::Rejected));
        let failed: Vec<_> = failed.map(|check| check.name.clone()).collect();
        self.gates.clone().map(Wait::Gated).or_else(|| (!failed.is_empty()).then_some(Wait::FailedChecks(failed)))
    }

    /// Its place in line goes by this. Some evictions send it to the back.
    pub(crate) fn queued_at(&self, settings: &Settings) -> Timestamp {
        let by_eviction = settings.wait_for_pods_ready.as_ref().map(|wait| wait.requeuing_timestamp)
            != Some(RequeuingTimestamp::Creation);
        let setback = self.holds(EVICTED).filter(|eviction| {
            eviction.reason == evicted::CHECK || (eviction.reason == evicted::PODS_NOT_READY && by_eviction)
        });
        // Where priority does not order queues, a victim would otherwise go before the borrower that outranked it.
        let outranked = self.holds(PREEMPTED).filter(|preemption| {
            preemption.reason == "InCohortReclaimWhileBorrowing"
                && !settings.gates.enabled(Gate::PrioritySortingWithinCohort)
        });
        let moment = setback.or(outranked).map(|condition| &condition.last_transition_time);
        moment.or(self.meta.creation_timestamp.as_ref()).map_or(Timestamp::UNIX_EPOCH, |time| time.0)
    }
}
