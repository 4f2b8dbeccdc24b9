//! Reads a pod that is queued by its scheduling gate, and makes the patches for it.

use berth_api::json::{annotation, annotation_or_label, has_gate, items, label, parse_positive, true_condition};
use berth_api::keys;
use berth_engine::{Labels, Name};
use jiff::Timestamp;
use json_patch::PatchOperation;
use serde_json::Value;

use super::{FAST, GROUP_NAME, GROUP_SIZE, INDEX_SOURCE, RETRIABLE, ROLE, SERVING};
use crate::catalog::Catalog;
use crate::jobs::digest::JobPodSet;
use crate::jobs::kinds::{leader_worker_set as lws, stateful_set};
use crate::jobs::{AdmittedWorkload, JobDigest, JobKind, JobOutcome, POD};
use crate::pod::{InjectError, PodSetInfo};

/// The pod-specific part of a queued pod. The rest is its [`JobDigest`], whose only pod set is named after the pod's
/// role.
#[derive(Clone, Debug)]
pub struct QueuedPod {
    /// Whether it has the label `kueue.x-k8s.io/managed`. The pods of a pod parent get that label when they join their
    /// group.
    pub is_managed: bool,
    pub is_gated: bool,
    pub group: Option<PodGroupInfo>,
    pub set: Option<PodParent>,
    pub phase: PodPhase,
    pub is_bound: bool,
    /// When its grace period ends, if it is being deleted.
    pub stops_by: Option<Timestamp>,
    /// Whether its grace period is over, so that only a finalizer keeps it.
    pub is_past_grace: bool,
    /// Whether it has the condition [`Self::TERMINATION_TARGET`].
    pub has_termination_target: bool,
}

/// What a pod's labels and annotations say about its pod group.
#[derive(Clone, Debug)]
pub struct PodGroupInfo {
    pub name: Name,
    /// The total number of pods. 0 if the annotation is missing or invalid.
    pub size: u32,
    /// Whether the Workload is created from the first pod, without waiting for the others.
    pub has_fast_admission: bool,
    /// Whether the group never finishes.
    pub is_serving: bool,
    pub is_retriable: bool,
}

/// The StatefulSet or LeaderWorkerSet that a pod belongs to.
#[derive(Clone, Debug)]
pub struct PodParent {
    pub kind: &'static JobKind,
    /// Empty if the pod does not say.
    pub name: Name,
    /// The index of the pod's group within the parent, once that is known.
    pub index: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodPhase {
    Unfinished,
    Succeeded,
    Failed,
}

impl PodPhase {
    pub(in crate::jobs) fn of(pod: &Value) -> Self {
        match pod["status"]["phase"].as_str() {
            Some("Succeeded") => Self::Succeeded,
            Some("Failed") => Self::Failed,
            _ => Self::Unfinished,
        }
    }

    pub fn has_ended(self) -> bool {
        self != Self::Unfinished
    }
}

impl PodParent {
    fn of(pod: &Value) -> Option<Self> {
        let parent = annotation(pod, keys::SUSPENDING_PARENT)?;
        let kind = [&stateful_set::KIND, &lws::KIND].into_iter().find(|kind| kind.framework == parent)?;
        let (name, index) = if kind.has_group_per_replica {
            (label(pod, lws::SET_NAME), label(pod, lws::GROUP_INDEX).and_then(|index| index.parse().ok()))
        } else {
            let mut owners = items(&pod["metadata"]["ownerReferences"]);
            (owners.find(|owner| owner["kind"] == kind.kind).and_then(|owner| owner["name"].as_str()), Some(0))
        };
        Some(Self { kind, name: name.unwrap_or_default().into(), index })
    }
}

impl QueuedPod {
    /// The condition that says why a pod is deleted.
    pub const TERMINATION_TARGET: &str = "TerminationTarget";
    /// The message of the outcome of a pod that was deleted while it ran.
    pub const WAS_DELETED: &str = "The pod was deleted";

    /// None for a pod that is not queued, or is queued only as part of a job.
    pub fn read(pod: &Value, catalog: &Catalog) -> Option<(JobDigest, Self)> {
        let (is_gated, set) = (has_gate(pod, keys::ADMISSION_GATE), PodParent::of(pod));
        // The label alone may have come from the template of a job that is queued as a whole.
        let is_managed = label(pod, keys::MANAGED) == Some("true") && (is_gated || annotation(pod, ROLE).is_some());
        let has_finalizer = items(&pod["metadata"]["finalizers"]).any(|finalizer| finalizer == keys::MANAGED);
        if !is_managed && set.is_none() && !has_finalizer {
            return None;
        }
        let group =
            annotation_or_label(pod, GROUP_NAME).filter(|(_, name)| !name.is_empty()).map(|(_, name)| PodGroupInfo {
                name: name.into(),
                size: annotation(pod, GROUP_SIZE).and_then(parse_positive).map_or(0, i32::unsigned_abs),
                has_fast_admission: annotation(pod, FAST) == Some("true"),
                is_serving: annotation(pod, SERVING) == Some("true"),
                is_retriable: annotation(pod, RETRIABLE) != Some("false"),
            });
        let (mut job, phase) = (JobDigest::read(POD, pod, catalog), PodPhase::of(pod));
        job.progress.is_ready = true_condition(pod, "Ready").is_some();
        // The kubelet also marks a pod as failed when it stops the pod because somebody has deleted it.
        let is_cancelled = phase == PodPhase::Failed
            && !pod["metadata"]["deletionTimestamp"].is_null()
            && ["DisruptionTarget", Self::TERMINATION_TARGET].iter().all(|cause| true_condition(pod, cause).is_none());
        let message = if is_cancelled { &Value::from(Self::WAS_DELETED) } else { &pod["status"]["message"] };
        job.progress.outcome = phase.has_ended().then(|| JobOutcome::new(phase == PodPhase::Succeeded, message));
        let pod = Self {
            // A pod that has the finalizer but has lost the label is still queued.
            is_managed: is_managed || set.is_none(),
            is_gated,
            group,
            set,
            phase,
            is_bound: pod["spec"]["nodeName"].as_str().is_some_and(|name| !name.is_empty()),
            stops_by: pod["metadata"]["deletionTimestamp"].as_str().and_then(|time| time.parse().ok()),
            is_past_grace: pod["metadata"]["deletionGracePeriodSeconds"] == 0,
            has_termination_target: true_condition(pod, Self::TERMINATION_TARGET).is_some(),
        };
        Some((job, pod))
    }
}

/// These methods are only for the digest of a Pod.
impl JobDigest {
    fn pods(&self) -> &JobPodSet {
        &self.pod_sets[0]
    }

    /// The name of its pod set.
    pub fn role(&self) -> &Name {
        &self.pods().name
    }

    /// Whether both pods request the same resources. An equal role does not prove that, since a user can write the role
    /// annotation.
    pub fn asks_the_same_as(&self, other: &Self) -> bool {
        self.pods().template.asks_the_same_as(&other.pods().template)
    }

    pub(crate) fn labels(&self) -> &Labels {
        &self.pods().template.info.labels
    }

    pub(crate) fn annotations(&self) -> &Labels {
        &self.pods().template.info.annotations
    }

    /// The patch that injects the admission into the pod and removes its admission gate.
    pub fn ungate_patch(&self, admitted: &AdmittedWorkload) -> Result<Vec<PatchOperation>, InjectError> {
        let current = &self.pods().template.info;
        let (assignment, mut info) = admitted.inject(self.pods(), current.clone())?;
        let stays = |gate: &str| gate != keys::TOPOLOGY_GATE || assignment.topology_assignment.is_some();
        info.scheduling_gates.clone_from(&current.scheduling_gates);
        info.scheduling_gates.retain(|gate| gate.name != keys::ADMISSION_GATE && stays(&gate.name));
        Ok(self.pods().changes(&info))
    }

    /// The patch that removes Berth's label, annotation and gates from the pod. The finalizer stays.
    pub fn release_patch(&self) -> Vec<PatchOperation> {
        let mut info = self.pods().template.info.clone();
        info.labels.remove(keys::MANAGED);
        info.annotations.remove(keys::SUSPENDING_PARENT);
        info.scheduling_gates.retain(|gate| ![keys::ADMISSION_GATE, keys::TOPOLOGY_GATE].contains(&gate.name.as_str()));
        self.pods().changes(&info)
    }

    /// The patch that makes the pod a member of one of its parent's pod groups. Empty if it is a member already.
    pub fn join_group_patch(&self, pod: &QueuedPod, parent: &Self, group: &str) -> Vec<PatchOperation> {
        let mut info = self.pods().template.info.clone();
        let PodSetInfo { labels, annotations, .. } = &mut info;
        // The queue of a pod that has started cannot change.
        labels.extend(parent.queue.clone().filter(|_| pod.is_gated).map(|queue| (keys::QUEUE.to_owned(), queue)));
        if !pod.is_managed || pod.group.is_none() {
            labels.insert(keys::MANAGED.to_owned(), "true".to_owned());
            labels.extend(parent.priority_class.clone().map(|class| (keys::PRIORITY_CLASS.to_owned(), class)));
            let is_worker = annotations.contains_key(lws::LEADER_NAME);
            let role = if is_worker { parent.pod_sets.last() } else { parent.pod_sets.first() };
            let size =
                parent.pod_sets.iter().fold(0_u32, |sum, pods| sum.saturating_add(pods.count)).max(1).to_string();
            let role = role.map_or("", |pods| &pods.name);
            let added = [
                (GROUP_NAME, group),
                (keys::PREBUILT_WORKLOAD, group),
                (GROUP_SIZE, &size),
                (ROLE, role),
                (SERVING, "true"),
            ];
            let of_single_group = [(FAST, "true"), (INDEX_SOURCE, stateful_set::POD_INDEX)];
            let added =
                added.into_iter().chain(of_single_group.into_iter().filter(|_| !parent.kind.has_group_per_replica));
            annotations.extend(added.map(|(key, value)| (key.to_owned(), value.to_owned())));
        }
        self.pods().changes(&info)
    }
}
