//! How the controller refers to objects.
//!
//! An object gets an id when it is first seen, and keeps it until it is deleted. An object that is created again under
//! the same name has another UID, and gets another id. Ids rise in the order in which objects were seen.

use std::sync::Arc;

pub(crate) use berth_engine::WorkloadId;

/// A namespace and a name. The namespace is empty for a cluster-scoped object.
pub(crate) type NamespacedName = (Arc<str>, Arc<str>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PodId(pub(crate) u64);

/// A job of any kind but Pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct JobObjectId(pub(crate) u64);

/// Anything that is queued. A pod that is queued by itself or in a pod group is both a pod and a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum JobId {
    Object(JobObjectId),
    Pod(PodId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PodGroupId(pub(crate) u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ProvisioningRequestId(pub(crate) u64);

/// A ProvisioningRequest that Berth is creating.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CreationId(pub(crate) u64);

/// An object that administrators set up and Berth writes to: a ClusterQueue, LocalQueue, Cohort, ResourceFlavor,
/// Topology, AdmissionCheck, Reservation or webhook configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SetupId(pub(crate) u64);

/// An item of the work queue. The variant says which reconciler gets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Key {
    Workload(WorkloadId),
    Job(JobObjectId),
    Pod(PodId),
    PodGroup(PodGroupId),
    ProvisioningRequest(ProvisioningRequestId),
    NewProvisioningRequest(CreationId),
    Setup(SetupId),
    /// The ConfigMaps that hold the record of usage.
    Usage,
    /// The ConfigMaps that hold the history of runs.
    Runs,
    /// The ConfigMap of the prices that flavors have had.
    Prices,
    /// The ConfigMap of the past usage that ranks users and borrowers.
    PastUsage,
}

impl PodId {
    pub(crate) fn for_engine(self) -> berth_engine::PodId {
        berth_engine::PodId(self.0)
    }
}

impl From<WorkloadId> for Key {
    fn from(id: WorkloadId) -> Self {
        Self::Workload(id)
    }
}

impl From<PodId> for Key {
    fn from(id: PodId) -> Self {
        Self::Pod(id)
    }
}

impl From<JobId> for Key {
    fn from(id: JobId) -> Self {
        match id {
            JobId::Object(id) => Self::Job(id),
            JobId::Pod(id) => Self::Pod(id),
        }
    }
}

impl Key {
    /// The job that the key stands for, if it is a job's or a pod's.
    pub(crate) fn as_job(self) -> Option<JobId> {
        match self {
            Self::Job(id) => Some(JobId::Object(id)),
            Self::Pod(id) => Some(JobId::Pod(id)),
            _ => None,
        }
    }
}
