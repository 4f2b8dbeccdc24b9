//! Reads an existing Pod, as opposed to a template.

use std::sync::Arc;

use berth_api::json::items;
use berth_api::keys;
use berth_api::problem::{FieldPath, Problems};
use berth_api::resources::Time;
use berth_engine::{Footprint, Labels, Name, NodeConstraints};
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::scheduling::PodConstraints;
use super::{Claim, PodCharge, PodResources, PodTemplate, amounts, counted};

/// The fields of a Pod that Berth uses. The rest, which is most of the Pod, is skipped while parsing.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PartialPod {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: String,
    labels: Labels,
    annotations: Option<Annotations>,
    deletion_timestamp: Option<Time>,
    deletion_grace_period_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotations {
    #[serde(rename = "kueue.x-k8s.io/workload")]
    workload: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/workload-slice-name")]
    first_slice: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/pod-index-offset")]
    index_offset: String,
    #[serde(rename = "berth.dev/eviction-at")]
    eviction_at: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Name,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Value,
    overhead: Value,
    affinity: Value,
    resource_claims: Value,
    /// The fields from here on matter only until the pod is bound, so they are parsed on demand.
    node_selector: Option<Box<RawValue>>,
    tolerations: Option<Box<RawValue>>,
    scheduling_gates: Option<Box<RawValue>>,
    volumes: Option<Box<RawValue>>,
    topology_spread_constraints: Option<Box<RawValue>>,
    scheduler_name: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    resources: Value,
    ports: Value,
    restart_policy: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    name: String,
    resources: Value,
    state: ContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Option<IgnoredAny>,
    terminated: Option<Termination>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Termination {
    exit_code: i64,
}

impl ContainerState {
    fn is_down(&self) -> bool {
        self.waiting.is_some() || self.terminated.as_ref().is_some_and(|end| end.exit_code != 0)
    }
}

/// A pod that takes up room on a node, or soon will.
pub struct PodDigest {
    pub footprint: Arc<Footprint>,
    pub node: Option<Name>,
    /// Whether it is in the phase Running, and none of its containers waits or has failed.
    pub is_running: bool,
    /// When its grace period ends, if it is being deleted.
    pub stops_by: Option<Timestamp>,
    /// Whether it is being deleted with no grace period left, so that only a finalizer keeps it.
    pub is_past_grace: bool,
    /// The name of its Workload and of its pod set. For an elastic job, the Workload is the first slice.
    pub member_of: Option<(Name, Name)>,
    /// The time that it has been told it will be evicted at.
    pub eviction_at: Option<Box<Timestamp>>,
    pub has_annotations: bool,
    /// None once it has a node.
    pub unbound: Option<Box<UnboundPod>>,
}

/// What is needed to find a node for a pod, and to remove its scheduling gates.
#[derive(Default)]
pub struct UnboundPod {
    /// The index of the topology gate among its scheduling gates.
    pub gate: Option<usize>,
    /// The index of the elastic job's gate.
    pub elastic_gate: Option<usize>,
    pub selector: Labels,
    pub constraints: Arc<NodeConstraints>,
    /// Whether Berth models all its scheduling constraints.
    pub is_modelled: bool,
    pub has_claims: bool,
    pub volume_claims: Vec<String>,
    pub labels: Labels,
    /// The index of the pod with rank 0.
    pub index_offset: u32,
}

impl PartialPod {
    /// For a pod of a Workload that has finished on a node: the name of that Workload, and of the node.
    pub fn ended_on(&self) -> Option<(Name, Name)> {
        let Annotations { workload, first_slice, .. } = self.metadata.annotations.as_ref()?;
        let workload = first_slice.as_ref().or(workload.as_ref())?;
        (self.has_ended() && !self.spec.node_name.is_empty()).then(|| (workload.clone(), self.spec.node_name.clone()))
    }

    fn has_ended(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// None for a pod that has finished, or that still waits for admission.
    pub fn digest(self) -> Option<PodDigest> {
        self.digest_with_charge().map(|(digest, _)| digest)
    }

    pub fn digest_with_charge(self) -> Option<(PodDigest, PodCharge)> {
        if self.has_ended() {
            return None;
        }
        let Self { metadata, spec, status } = self;
        let Metadata { namespace, labels, annotations, deletion_timestamp, deletion_grace_period_seconds } = metadata;
        let (has_annotations, annotations) = (annotations.is_some(), annotations.unwrap_or_default());
        let node = Some(spec.node_name.clone()).filter(|name| !name.is_empty());
        let member_of = annotations
            .first_slice
            .or(annotations.workload)
            .zip(labels.get(keys::POD_SET).map(|name| name.as_str().into()));
        // A copy of an admitted pod has that pod's labels, but does not belong to the Workload until it is admitted
        // itself.
        if spec.scheduling_gates.as_ref().is_some_and(|gates| gates.get().contains(keys::ADMISSION_GATE)) {
            return None;
        }
        // Problems are ignored, since the API server has validated the pod.
        let (spec, path, ignored) = (spec.into_value(node.is_none()), FieldPath::default(), &mut Problems::default());
        let mut resources = PodResources::read(&spec, &path, ignored);
        for ContainerStatus { name, resources: actual, .. } in
            status.container_statuses.iter().chain(&status.init_container_statuses)
        {
            resources.raise(name, amounts(actual, "requests", &path, ignored));
        }
        let label = |key: &str| labels.get(key).map(|name| name.as_str().into());
        let charge = PodCharge {
            requests: resources.with_overhead(None),
            claims: items(&spec["resourceClaims"]).map(Claim::read).collect(),
            local_queue: label(keys::POD_LOCAL_QUEUE),
            cluster_queue: label(keys::POD_CLUSTER_QUEUE),
        };
        let pod_constraints = PodConstraints::read(&spec).unwrap_or_default();
        let footprint = Footprint::new(
            &namespace,
            labels.iter().map(|(key, value)| (key.as_str(), Some(value.as_str()))),
            &counted(charge.requests.clone()),
            pod_constraints.ports_and_anti_affinity(&namespace, &labels),
        );
        let unbound = node.is_none().then(|| {
            let PodTemplate { info, constraints, .. } =
                PodTemplate::read(&serde_json::json!({"spec": spec}), &path).unwrap_or_default();
            let index_of = |name| info.scheduling_gates.iter().position(|gate| gate.name == name);
            Box::new(UnboundPod {
                gate: index_of(keys::TOPOLOGY_GATE),
                elastic_gate: index_of(keys::ELASTIC),
                selector: info.node_selector,
                constraints,
                is_modelled: !pod_constraints.has_unmodelled,
                has_claims: !charge.claims.is_empty(),
                volume_claims: pod_constraints.volume_claims,
                labels,
                index_offset: annotations.index_offset.parse().unwrap_or(0),
            })
        });
        let digest = PodDigest {
            footprint: Arc::new(footprint),
            node,
            is_running: status.phase == "Running"
                && !status.container_statuses.iter().any(|container| container.state.is_down()),
            stops_by: deletion_timestamp.map(|at| at.0),
            is_past_grace: deletion_grace_period_seconds == Some(0),
            member_of,
            eviction_at: annotations.eviction_at.and_then(|text| text.parse().ok()).map(Box::new),
            has_annotations,
            unbound,
        };
        Some((digest, charge))
    }
}

impl Spec {
    /// The spec as JSON, in the form that [`PodTemplate::read`] takes.
    fn into_value(self, is_unbound: bool) -> Value {
        let containers = |all: Vec<Container>| serde_json::to_value(all).unwrap_or_default();
        let always = [
            ("containers", containers(self.containers)),
            ("initContainers", containers(self.init_containers)),
            ("resources", self.resources),
            ("overhead", self.overhead),
            ("affinity", self.affinity),
            ("resourceClaims", self.resource_claims),
        ];
        let until_bound = [
            ("nodeSelector", self.node_selector),
            ("tolerations", self.tolerations),
            ("schedulingGates", self.scheduling_gates),
            ("volumes", self.volumes),
            ("topologySpreadConstraints", self.topology_spread_constraints),
            ("schedulerName", self.scheduler_name),
        ];
        let until_bound = until_bound.into_iter().filter(|_| is_unbound);
        let until_bound =
            until_bound.filter_map(|(field, json)| Some((field, serde_json::from_str(json?.get()).ok()?)));
        Value::from_iter(always.into_iter().chain(until_bound).filter(|(_, value)| !value.is_null()))
    }
}
