//! Labels and annotations that users write or read.

pub const QUEUE: &str = "kueue.x-k8s.io/queue-name";
pub const PRIORITY_CLASS: &str = "kueue.x-k8s.io/priority-class";
pub const TIME_LIMIT: &str = "kueue.x-k8s.io/max-exec-time-seconds";
pub const ADMISSION_GATES: &str = "kueue.x-k8s.io/admission-gated-by";
pub const JOB_UID: &str = "kueue.x-k8s.io/job-uid";
pub const PREBUILT_WORKLOAD: &str = "kueue.x-k8s.io/prebuilt-workload-name";
/// An annotation on an elastic job and on its Workloads. It is also the name of the scheduling gate on the job's pods.
pub const ELASTIC: &str = "kueue.x-k8s.io/elastic-job";
/// On the Workloads and the pods of an elastic job: the name of its first Workload.
pub const FIRST_SLICE: &str = "kueue.x-k8s.io/workload-slice-name";
/// On the new Workload of an elastic job that has grown: the namespace and the name of the Workload that it replaces.
pub const REPLACES: &str = "kueue.x-k8s.io/workload-slice-replacement-for";
pub const GROUP_NAME: &str = "kueue.x-k8s.io/pod-group-name";
/// On a Workload that stands for a group of pods.
pub const IS_GROUP: &str = "kueue.x-k8s.io/is-group-workload";
/// On the Workload of a pod group: the index of the group within its parent, such as a LeaderWorkerSet.
pub const GROUP_INDEX: &str = "kueue.x-k8s.io/component-workload-index";
/// On a pod and on its template: the framework of the parent on whose behalf the pod is gated.
pub const SUSPENDING_PARENT: &str = "kueue.x-k8s.io/pod-suspending-parent";
/// On a job that is suspended, but whose pod templates are not restored yet.
pub const STOPPING: &str = "kueue.x-k8s.io/stopping";
/// Annotations with this prefix are copied from a job to its Workload.
pub const PROVISIONING_PREFIX: &str = "provreq.kueue.x-k8s.io/";

/// On a Workload: a number that is added to its priority.
pub const PRIORITY_BOOST: &str = "kueue.x-k8s.io/priority-boost";
/// On a Workload: the only flavors that it may get, with commas between them.
pub const ALLOWED_FLAVORS: &str = "kueue.x-k8s.io/workload-allowed-resource-flavors";
/// The label of a Workload that is admitted through its variants, one for each flavor.
pub const CONCURRENT_PARENT: &str = "kueue.x-k8s.io/concurrent-admission-parent";
/// The preemption gate of a variant.
pub const CONCURRENT_GATE: &str = "kueue.x-k8s.io/concurrent-admission";
/// `"true"` on a pod that may be deleted by force if its node cannot be reached.
pub const SAFE_TO_FORCE: &str = "kueue.x-k8s.io/safe-to-forcefully-delete";
pub const POD_SET: &str = "kueue.x-k8s.io/podset";
pub const POD_LOCAL_QUEUE: &str = "kueue.x-k8s.io/local-queue-name";
pub const POD_CLUSTER_QUEUE: &str = "kueue.x-k8s.io/cluster-queue-name";
pub const POD_WORKLOAD: &str = "kueue.x-k8s.io/workload";

/// These labels and annotations say which Workload and which queues a pod is charged to.
pub const ADMITTED_POD_LABELS: [&str; 3] = [POD_SET, POD_LOCAL_QUEUE, POD_CLUSTER_QUEUE];
pub const ADMITTED_POD_ANNOTATIONS: [&str; 2] = [POD_WORKLOAD, FIRST_SLICE];
pub const JOB_INDEX: &str = "batch.kubernetes.io/job-completion-index";
pub const JOB_NAME: &str = "batch.kubernetes.io/job-name";
/// The index of the pod with rank 0.
pub const INDEX_OFFSET: &str = "kueue.x-k8s.io/pod-index-offset";
/// The label, and the finalizer, of a pod that is queued itself rather than through a job.
pub const MANAGED: &str = "kueue.x-k8s.io/managed";
/// The scheduling gate that holds a queued pod until it is admitted.
pub const ADMISSION_GATE: &str = "kueue.x-k8s.io/admission";
/// The scheduling gate that holds a pod until it is assigned to a topology domain.
pub const TOPOLOGY_GATE: &str = "kueue.x-k8s.io/topology";

/// On OpenShift, `"true"` on a namespace whose jobs are queued.
pub const OPENSHIFT_MANAGED_LABEL: &str = "kueue.openshift.io/managed";

pub const CAPACITY_CHECK: &str = "berth.dev/capacity-check";
pub const NODE_SHAPES: &str = "berth.dev/node-shapes";
pub const MIN_RUNTIME: &str = "berth.dev/min-runtime";
pub const BACKFILL: &str = "berth.dev/backfill";
pub const OVERDUE_AFTER: &str = "berth.dev/overdue-after";
pub const DEFAULT_TIME_LIMIT: &str = "berth.dev/default-time-limit";
pub const BUDGET: &str = "berth.dev/budget";
pub const PRICE: &str = "berth.dev/price";
pub const PER_USER_LIMIT: &str = "berth.dev/per-user-limit";
pub const RANK_USERS: &str = "berth.dev/rank-users-by-usage";
pub const RANK_BORROWERS: &str = "berth.dev/rank-borrowers-by-usage";
pub const EVICTION_NOTICE: &str = "berth.dev/eviction-notice";
/// On a ClusterQueue, the length of a trial run. On a job or a Workload, `"false"` to have none.
pub const TRIAL_RUN: &str = "berth.dev/trial-run";
/// On a job or a Workload: the jobs that it waits for.
pub const AFTER: &str = "berth.dev/after";
/// On the pods of a victim that has been given notice: when they will be stopped.
pub const EVICTION_AT: &str = "berth.dev/eviction-at";
/// On a job that needs no more of its notice: the value of [`EVICTION_AT`].
pub const READY_FOR_EVICTION: &str = "berth.dev/ready-for-eviction";
/// On a job, its children and its Workload: who created the job. The webhooks set it.
pub const USER: &str = "berth.dev/user";
/// On the child of a queued job, if the child is not part of that job and so has its own Workload. The value is the UID
/// of the child's controller.
pub const QUEUED_SEPARATELY: &str = "berth.dev/queued-separately";
/// On the Workload of an evicted pod group whose pods are all gone: until when it keeps its position in the queue while
/// it waits for new pods.
pub const PODS_EXPECTED_UNTIL: &str = "berth.dev/pods-expected-until";
/// Written on a Workload only to advance its resourceVersion, so that an earlier write that got no response can no
/// longer succeed.
pub const SETTLED: &str = "berth.dev/settled";

pub const SIMULATE_AT: &str = "berth.dev/simulate-at";
pub const SIMULATE_RUN: &str = "berth.dev/simulate-run";
/// On a Node in the simulator: how many made-up GPUs it has that can be partitioned.
pub const SIMULATE_MIG_GPUS: &str = "berth.dev/simulate-mig-gpus";
/// Read by the sandbox only, not by the simulator.
pub const SIMULATE_STOP: &str = "berth.dev/simulate-stop";

/// The LocalQueue that jobs without a queue label join.
pub const DEFAULT_QUEUE: &str = "default";

/// On all that a MultiKueue manager makes on a worker. Its value is the manager's `multiKueue.origin`.
pub const ORIGIN: &str = "kueue.x-k8s.io/multikueue-origin";
/// The UID of the manager's object that this one was copied from.
pub const ORIGIN_UID: &str = "kueue.x-k8s.io/multikueue-origin-uid";
/// On the pods of a job that a manager has sent.
pub const WORKER_POD: &str = "kueue.x-k8s.io/multikueue-worker-workload-pod";
/// On the Workload of a StatefulSet or a LeaderWorkerSet.
pub const OWNER_KIND: &str = "kueue.x-k8s.io/job-owner-gvk";
pub const OWNER_NAME: &str = "kueue.x-k8s.io/job-owner-name";
/// The only workers that a job may run on.
pub const CLUSTERS: &str = "berth.dev/clusters";
pub const EXCLUDE_CLUSTERS: &str = "berth.dev/exclude-clusters";
/// On a MultiKueueCluster.
pub const CLUSTER_STATE: &str = "berth.dev/cluster-state";
