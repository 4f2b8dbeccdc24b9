//! The messages by which the parts of the controller tell each other what has changed.
//!
//! The store and the scheduler queue no keys, and a reconciler queues only the kinds of key that it handles. Instead, a
//! part reports a [`Change`], and the controller shows that to every part in turn. Each part has one `on_change`
//! function, which lists the changes that concern it.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use berth_api::resources::PriorityClassKind;
use berth_engine::ClaimId;
use berth_engine::{Name, Time};
use berth_model::accounting::{Page, PageId};
use berth_model::catalog::ClaimKey;
use berth_model::devices::DeviceIndex;
use berth_model::history::Run;
use berth_model::jobs::JobKind;
use berth_model::node::NodeDigest;
use rustc_hash::FxHashSet;

use crate::ids::{JobId, Key, NamespacedName, PodGroupId, PodId, ProvisioningRequestId, SetupId, WorkloadId};
use crate::lifecycle::StoredWorkload;
use crate::remote::RemoteKind;

/// The changes that have been reported and not yet handled, oldest first.
pub(crate) type Changes = VecDeque<Change>;

pub(crate) enum Change {
    // Reported by the store, which already shows the new state.
    /// An object has a new resourceVersion. It comes before the change that is particular to the object's kind.
    NewVersion(Key),
    /// An object no longer exists. It comes before the change that is particular to the object's kind.
    Removed(Key),
    /// A Workload was created or updated. `old` is None if it was created.
    Workload {
        id: WorkloadId,
        old: Option<Box<StoredWorkload>>,
    },
    WorkloadDeleted {
        id: WorkloadId,
        old: Box<StoredWorkload>,
    },
    /// A job was created or updated.
    Job(JobChange),
    /// `ancestor` is the UID of the queued job that it descended from.
    JobDeleted {
        id: JobId,
        uid: Arc<str>,
        ancestor: Option<Arc<str>>,
        kind: &'static JobKind,
        name: NamespacedName,
    },
    /// Something that the job depends on has changed: its owner, its child, its set or its prebuilt Workload.
    JobDependency(JobId),
    /// A pod was created or updated. `old` is None if it was created.
    Pod {
        id: PodId,
        old: Option<PreviousPod>,
    },
    PodDeleted(PodId),
    /// A terminating pod that may be deleted by force has a new version.
    StuckPod(PodId),
    /// A member of the group was created, updated or deleted.
    PodGroupMembers(PodGroupId),
    /// The last member of the group is gone. `workload` is the name of the group's Workload.
    PodGroupDeleted {
        id: PodGroupId,
        workload: NamespacedName,
    },
    /// A pod of the named Workload has lost this scheduling gate.
    GateLifted {
        workload: NamespacedName,
        gate: &'static str,
    },
    /// The pods that are charged to the named Workload must be counted again. `has_grown` says that a pod has
    /// appeared or requests more than before. The scheduler reports this too.
    ChargedPods {
        workload: NamespacedName,
        has_grown: bool,
    },
    /// `is_first` says that the cluster had no node until now.
    Node {
        digest: Box<NodeDigest>,
        is_first: bool,
    },
    NodeDeleted(Name),
    /// The catalog has a new index of the devices.
    Devices {
        old: Option<Arc<DeviceIndex>>,
    },
    /// A ResourceClaim has got or given back devices, or is reserved for other pods.
    Claim {
        id: ClaimId,
        old_node: Option<Name>,
    },
    /// A ProvisioningRequest was created, updated or deleted. `workload` is its owner.
    ProvisioningRequest {
        id: ProvisioningRequestId,
        workload: Option<WorkloadId>,
    },
    /// `page` is None if its ConfigMap was deleted.
    UsagePage {
        id: PageId,
        page: Option<Box<Page>>,
    },
    /// A page of the history was created, updated or deleted. Holds the runs that are new on it.
    HistoryPage(Vec<Run>),
    /// The ConfigMap of prices was created, updated or deleted.
    Prices,
    /// The ConfigMap of past usage was created, updated or deleted.
    PastUsage,
    /// `has_new_limits` is false if only the use in its status has changed.
    ResourceQuota {
        namespace: Arc<str>,
        has_new_limits: bool,
    },
    /// An object that administrators set up was created or updated.
    Setup(SetupId),
    /// A LocalQueue was created or deleted, or its spec has changed.
    LocalQueue {
        name: NamespacedName,
        old_cluster_queue: Option<Name>,
    },
    /// The catalog has been resolved again. [`Change::Reconfigured`] follows, with the Workloads and
    /// ClusterQueues that are affected.
    Catalog(Box<CatalogChange>),
    /// A MultiKueueCluster or MultiKueueConfig has changed, or what can be read of a worker.
    Workers,
    /// A job or a Workload on a worker has changed. `is_new` says that a watch has shown its creation.
    Remote {
        worker: Name,
        kind: RemoteKind,
        name: NamespacedName,
        is_new: bool,
    },
    /// A worker's LocalQueues, or its quota or the use of that, have changed.
    RemoteQuota,
    /// The watch of pods or of ProvisioningRequests has started or finished its first list, or found no such kind.
    WatchState,
    /// The API server has begun or ceased to refuse the list of some kind.
    Readability,

    // Reported by the scheduler.
    /// The engine has taken in a change of the catalog.
    Reconfigured(Box<Reconfiguration>),
    /// The engine has learned or forgotten the nodes or their pods.
    NodeCacheSynced,
    /// What the Reservations cover, or whether they can be honoured, has changed.
    ReservedRooms,
    /// A node has failed, recovered or been deleted, which decides whether its pods are charged.
    NodeHealth,
    /// An admission, an eviction or a relocation of the Workload is ready to be stored.
    Decision(WorkloadId),
    /// The Workload's preemption was decided, or is no longer waiting to be stored.
    Preemption(WorkloadId),
    /// The Workload's assumed admission was stored or cancelled.
    AssumptionEnded(WorkloadId),
    /// No admission to this ClusterQueue is waiting to be stored any more.
    AdmissionsStored(Name),
    /// The Workload has entered or left its pending queue, or asks for something else.
    QueueState(WorkloadId),
    /// The Workload waits for another reason than before.
    PendingReason(WorkloadId),
    /// The counts or the usage that these two queues report in their statuses have changed.
    QueueUsage {
        local_queue: NamespacedName,
        cluster_queue: Name,
    },
    /// The record of usage has something new to store.
    UsageRecorded {
        /// When a run began, ended or changed its size.
        at: Time,
    },
    /// The history has a new run to store.
    RunEnded,
    /// The history has all the runs of the Workload that are over.
    RunsStored(WorkloadId),
    /// A flavor has a new price, which is to be stored.
    NewPrice,
    /// A pod of the named Workload needs a place, or has given one up. The store reports this too.
    WorkloadPods(NamespacedName),
    /// Pods that the Workload waits for before it gives back quota may have stopped.
    PodsMayHaveStopped(WorkloadId),
    /// The named Workload has pods behind the elastic gate.
    GatedPods(NamespacedName),
    /// A scheduling gate of the pod is to be lifted, or the pod is to be deleted since no gate ever will be.
    PodDecision(PodId),
    /// Pods run without quota, so this pod is to be deleted, this job suspended or this Workload evicted.
    MustStop(Key),
    SchedulingPass {
        has_admitted: bool,
        took: Duration,
    },

    // Reported by the controller and the reconcilers.
    /// This process has become the leader.
    Elected,
    /// A request about the Workload has its response, and the watch has not shown a new version yet.
    WorkloadRequestEnded {
        id: WorkloadId,
        is_refused: bool,
    },
    /// No write to the job can still take effect.
    JobWriteSettled(JobId),
    /// The job's namespace, priority class or queue has changed.
    JobSetup(JobId),
    /// What the Workload's pod group or ProvisioningRequests say about it has changed.
    WorkloadInputs(WorkloadId),
    /// The pods that the Workload was made for are all gone.
    WorkloadLostPods(WorkloadId),
    /// The Workload is over, and waits only for the history to have that. See [`WorkloadAction::AwaitHistory`].
    ///
    /// [`WorkloadAction::AwaitHistory`]: crate::lifecycle::workload::WorkloadAction::AwaitHistory
    WorkloadOver {
        id: WorkloadId,
        is_urgent: bool,
    },
    /// Writes of the history keep failing, or no longer do.
    HistoryFailing(bool),
}

pub(crate) struct JobChange {
    pub(crate) id: JobId,
    pub(crate) has_new_owner: bool,
    pub(crate) has_new_deadline: bool,
    pub(crate) has_new_readiness: bool,
    pub(crate) has_new_reclaimable_pods: bool,
}

/// What matters of a pod's previous version.
#[derive(Clone, Copy)]
pub(crate) struct PreviousPod {
    pub(crate) was_terminating: bool,
    pub(crate) had_elastic_gate: bool,
}

/// What has changed in the catalog since it was last resolved.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct CatalogChange {
    /// Whether a flavor, topology, admission check, cohort, Reservation or ClusterQueue has changed.
    pub(crate) quotas: bool,
    /// Whether an admission check or a ProvisioningRequestConfig has changed.
    pub(crate) checks: bool,
    /// Whether a RuntimeClass or a DeviceClass has changed.
    pub(crate) pod_classes: bool,
    pub(crate) training_runtimes: bool,
    /// The ClusterQueues that were edited.
    pub(crate) cluster_queues: BTreeSet<Name>,
    /// The ClusterQueues that were inactive, and are now active or inactive for another reason.
    pub(crate) formerly_inactive: Vec<Name>,
    /// The namespaces that have changed, or in which a LocalQueue, LimitRange, ResourceQuota or the like has.
    pub(crate) namespaces: BTreeSet<Arc<str>>,
    pub(crate) priority_classes: BTreeSet<Arc<str>>,
    pub(crate) volume_claims: BTreeSet<ClaimKey>,
}

impl CatalogChange {
    /// Whether the change concerns the Workload, other than through its ClusterQueue.
    pub(crate) fn concerns(&self, workload: &StoredWorkload) -> bool {
        let namespace = &workload.meta.namespace;
        let has_new_volume = |claim: &String| self.volume_claims.contains(&(namespace.to_string(), claim.clone()));
        self.pod_classes
            || self.namespaces.contains(namespace)
            || self.has_new_priority_for(workload)
            || (!self.volume_claims.is_empty() && workload.spec.volume_claims().any(has_new_volume))
    }

    /// Whether the Workload's WorkloadPriorityClass has changed.
    pub(crate) fn has_new_priority_for(&self, workload: &StoredWorkload) -> bool {
        workload.spec.priority_class.as_ref().is_some_and(|class| {
            class.kind == PriorityClassKind::WorkloadPriorityClass && self.priority_classes.contains(&*class.name)
        })
    }
}

pub(crate) struct Reconfiguration {
    pub(crate) catalog: CatalogChange,
    /// The ClusterQueues whose quota, cohort tree or activity has changed.
    pub(crate) cluster_queues: FxHashSet<Name>,
    /// The Workloads that the change concerns, oldest first.
    pub(crate) workloads: Vec<WorkloadId>,
}
