//! What is kept of the objects on a worker.

use std::collections::BTreeMap;

use berth_api::keys;
use berth_api::resources::{
    AdmissionCheck, ClusterQueue, Condition, LocalQueue, PreemptionGatePosition, Workload, WorkloadStatus,
};
use berth_engine::{Amount, Name};
use berth_model::amounts::amount;
use jiff::Timestamp;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::{ACTIVE, ADMITTED, EVICTED, FINISHED, QUOTA_RESERVED};
use crate::managed_fields::without_managed_fields;
use crate::object::{Meta, Object, decode, metadata};
use crate::remote::RemoteKind;

pub(super) enum RemoteObject {
    Copy(Box<RemoteCopy>),
    Job(RemoteJob),
    /// The name of its ClusterQueue.
    LocalQueue(Name),
    ClusterQueue(RemoteQueue),
}

/// The copy of one of the manager's Workloads.
pub(crate) struct RemoteCopy {
    pub(crate) meta: Meta,
    /// Kueue does not record this.
    origin_uid: Option<String>,
    pub(crate) first_slice: Option<Name>,
    pub(crate) is_active: bool,
    queue: String,
    pub(crate) priority: i32,
    /// Of each pod set.
    pub(crate) counts: Vec<u32>,
    pub(crate) status: WorkloadStatus,
}

pub(crate) struct RemoteJob {
    pub(crate) meta: Meta,
    origin_uid: Option<String>,
    pub(super) json: Box<RawValue>,
}

/// A ClusterQueue, with its amounts summed over all flavors.
#[derive(PartialEq)]
pub(crate) struct RemoteQueue {
    pub(crate) name: Name,
    pub(crate) uid: Name,
    pub(crate) is_active: bool,
    pub(crate) can_borrow: bool,
    pub(crate) nominal: BTreeMap<Name, Amount>,
    pub(crate) reserved: BTreeMap<Name, Amount>,
    pub(crate) pending: i32,
}

fn sums<'a>(amounts: impl Iterator<Item = (&'a String, &'a berth_api::quantity::Quantity)>) -> BTreeMap<Name, Amount> {
    let mut sums = BTreeMap::<Name, Amount>::new();
    for (resource, quantity) in amounts {
        let sum = sums.entry(resource.as_str().into()).or_default();
        *sum = sum.saturating_add(quantity.parse().map_or(0, |exact| amount(resource, exact)));
    }
    sums
}

impl RemoteObject {
    pub(super) fn read(kind: RemoteKind, Object { meta, json }: Object) -> Self {
        match kind {
            RemoteKind::LOCAL_QUEUE => {
                Self::LocalQueue(decode::<LocalQueue>(&json).0.spec.cluster_queue.as_str().into())
            }
            RemoteKind::CLUSTER_QUEUE => {
                let ClusterQueue { spec, status, .. } = decode(&json).0;
                let quotas =
                    spec.resource_groups.iter().flat_map(|group| &group.flavors).flat_map(|flavor| &flavor.resources);
                let reserved = status.flavors_reservation.iter().flat_map(|flavor| &flavor.resources);
                Self::ClusterQueue(RemoteQueue {
                    name: meta.name,
                    uid: meta.uid,
                    is_active: !status.conditions.iter().any(|it| it.type_ == ACTIVE && it.status == "False"),
                    can_borrow: spec.cohort_name.as_ref().is_some_and(|name| !name.is_empty()),
                    nominal: sums(quotas.map(|quota| (&quota.name, &quota.nominal_quota))),
                    reserved: sums(reserved.map(|usage| (&usage.name, &usage.total))),
                    pending: status.pending_workloads,
                })
            }
            RemoteKind::WORKLOAD => {
                let Workload { metadata, spec, status, .. } = decode(&json).0;
                let mut annotations = metadata.annotations.unwrap_or_default();
                Self::Copy(Box::new(RemoteCopy {
                    meta,
                    origin_uid: annotations.remove(keys::ORIGIN_UID),
                    first_slice: annotations.remove(keys::FIRST_SLICE).map(Into::into),
                    is_active: spec.active,
                    priority: spec.priority.unwrap_or(0),
                    counts: spec.pod_sets.iter().map(|pods| pods.count.unsigned_abs()).collect(),
                    queue: spec.queue_name,
                    status,
                }))
            }
            _ => {
                let origin_uid = metadata(&json).annotations.and_then(|mut all| all.remove(keys::ORIGIN_UID));
                Self::Job(RemoteJob { meta, origin_uid, json })
            }
        }
    }

    pub(super) fn uid(&self) -> Option<&str> {
        match self {
            Self::Copy(copy) => Some(&copy.meta.uid),
            Self::Job(job) => Some(&job.meta.uid),
            Self::ClusterQueue(queue) => Some(&queue.uid),
            Self::LocalQueue(_) => None,
        }
    }

    /// Whether both are queues, and alike in all that is kept.
    pub(super) fn is_same_queue(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::LocalQueue(one), Self::LocalQueue(other)) => one == other,
            (Self::ClusterQueue(one), Self::ClusterQueue(other)) => one == other,
            _ => false,
        }
    }
}

impl RemoteCopy {
    pub(crate) fn true_condition(&self, type_: &str) -> Option<&Condition> {
        self.status.condition(type_).filter(|condition| condition.status == "True")
    }

    /// False if it was made from an earlier Workload of the same name, or before the Workload was moved.
    pub(crate) fn is_of(&self, workload: &StoredWorkload) -> bool {
        self.origin_uid.as_deref().is_none_or(|uid| *uid == *workload.meta.uid) && self.queue == workload.spec.queue
    }

    pub(crate) fn holds_quota(&self) -> bool {
        self.status.admission.is_some() && !self.status.is_true(FINISHED)
    }

    /// Whether it is admitted or may yet be. Kueue never requeues an evicted Workload that has no job.
    pub(crate) fn is_alive(&self) -> bool {
        let is_stuck = self.status.is_true(EVICTED) && self.holds_quota() && self.meta.owner_references.is_empty();
        self.is_active && !is_stuck && !self.status.is_true(FINISHED) && !self.meta.is_deleting()
    }

    pub(crate) fn may_run(&self) -> bool {
        self.is_alive() && self.holds_quota() && self.status.is_true(ADMITTED) && !self.status.is_true(EVICTED)
    }

    /// The worker's verdict, if that is that the copy must wait.
    pub(crate) fn verdict(&self) -> Option<&Condition> {
        self.status.condition(QUOTA_RESERVED).filter(|it| it.status == "False" && it.reason != "PendingEvaluation")
    }

    pub(crate) fn gate_opened_at(&self) -> Option<Timestamp> {
        let gate = self.status.preemption_gates.iter().find(|gate| gate.name == AdmissionCheck::MULTIKUEUE)?;
        (gate.position == PreemptionGatePosition::Open).then_some(gate.last_transition_time.0)
    }
}

impl RemoteJob {
    /// False if it was made from an earlier job of the same name.
    pub(crate) fn is_of(&self, job: &Meta) -> bool {
        self.origin_uid.as_deref().is_none_or(|uid| *uid == *job.uid)
    }

    pub(crate) fn manifest(&self) -> Value {
        without_managed_fields(&self.json)
    }
}
