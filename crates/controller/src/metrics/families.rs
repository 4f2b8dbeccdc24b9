//! Every metric. A name that starts with neither `kueue_` nor `berth_` gets the prefix `kueue_local_queue_` for a
//! LocalQueue, and `kueue_` otherwise.

use super::{Family, Kind};

const SHORT_DURATIONS: Kind = Kind::Histogram(&[0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0]);
const CREATION_LATENCIES: Kind = Kind::Histogram(&[0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24]);
const WAIT_BUCKETS: &[f64] =
    &[1., 2.5, 5., 10., 20., 40., 80., 160., 320., 640., 1280., 2560., 5120., 10240., 20480., 40960.];
const LONG_WAITS: Kind = Kind::Histogram(WAIT_BUCKETS);
const WAITS: Kind = Kind::Histogram(WAIT_BUCKETS.split_at(14).0);

macro_rules! families {
    ($($id:ident: $kind:expr, $name:literal, $help:literal;)*) => {
        $(pub(crate) const $id: &Family = &Family { name: $name, help: $help, kind: $kind };)*
    };
}

families! {
    ADMISSION_ATTEMPTS: Kind::Counter, "kueue_admission_attempts_total",
        "Passes of the scheduler, by whether any admitted a Workload";
    ADMISSION_ATTEMPT_DURATION: SHORT_DURATIONS, "kueue_admission_attempt_duration_seconds", "How long a pass of the scheduler took";
    QUOTA_RESERVED_WORKLOADS: Kind::Counter, "quota_reserved_workloads_total", "Times that a Workload was given quota";
    QUOTA_RESERVED_WAIT_TIME: WAITS, "quota_reserved_wait_time_seconds", "From being queued to getting quota";
    ADMITTED_WORKLOADS: Kind::Counter, "admitted_workloads_total", "Times that a Workload was admitted";
    ADMISSION_WAIT_TIME: LONG_WAITS, "admission_wait_time_seconds", "From being queued to being admitted";
    ADMISSION_CHECKS_WAIT_TIME: WAITS, "admission_checks_wait_time_seconds", "From getting quota to passing the admission checks";
    READY_WAIT_TIME: WAITS, "ready_wait_time_seconds", "From being queued to having all pods ready";
    ADMITTED_UNTIL_READY_WAIT_TIME: WAITS, "admitted_until_ready_wait_time_seconds", "From being admitted to having all pods ready";
    FINISHED_WORKLOADS_TOTAL: Kind::Counter, "finished_workloads_total", "Workloads that have come to an end";
    REPLACED_SLICES: Kind::Counter, "kueue_replaced_workload_slices_total", "Workloads of elastic jobs that a larger one has replaced";
    DISPATCHED_TO_WORKER: Kind::Counter, "kueue_multikueue_workloads_dispatched_total", "Copies of Workloads that were made on a worker";
    ADMITTED_BY_WORKER: Kind::Counter, "kueue_multikueue_workloads_admitted_total", "Workloads that were given to a worker to run";
    EVICTED_WORKLOADS: Kind::Counter, "evicted_workloads_total", "Times that a Workload lost its quota";
    EVICTED_WORKLOADS_ONCE: Kind::Counter, "evicted_workloads_once_total",
        "Workloads that lost their quota, each counted once for a cause";
    PODS_READY_TO_EVICTED_TIME: WAITS, "pods_ready_to_evicted_time_seconds",
        "How long pods had been ready when their Workload was evicted";
    EVICTION_LATENCY: WAITS, "workload_eviction_latency_seconds", "From an eviction to the release of its quota";
    PREEMPTED_WORKLOADS: Kind::Counter, "kueue_preempted_workloads_total", "Victims of preemption, by the queue that gained";
    COHORT_ADMITTED_WORKLOADS: Kind::Counter, "kueue_cohort_subtree_admitted_workloads_total",
        "Admissions in all queues below a cohort";
    WORKLOAD_CREATION_LATENCY: CREATION_LATENCIES, "kueue_workload_creation_latency_seconds",
        "From the creation of a job to that of its Workload";
    GATE_REMOVAL_TIME: SHORT_DURATIONS, "kueue_pod_scheduling_gate_removal_seconds",
        "From an admission to the lifting of a scheduling gate from one of its pods";
    PENDING_WORKLOADS: Kind::Gauge, "pending_workloads",
        "Workloads that wait: active ones for their turn, inadmissible ones for a change";
    RESERVING_ACTIVE_WORKLOADS: Kind::Gauge, "reserving_active_workloads", "Workloads that hold quota now";
    ADMITTED_ACTIVE_WORKLOADS: Kind::Gauge, "admitted_active_workloads", "Workloads that may run now";
    FINISHED_WORKLOADS: Kind::Gauge, "finished_workloads", "Workloads that have ended and are still stored";
    UNADMITTED_WORKLOADS: Kind::Gauge, "unadmitted_workloads", "Workloads that are not admitted, by the reasons of their conditions";
    BUILD_INFO: Kind::Gauge, "kueue_build_info", "The release that serves these metrics";
    PREEMPTION_SKIPS: Kind::Gauge, "kueue_admission_cycle_preemption_skips",
        "Always 0, since Berth keeps what victims free for their preemptor";
    CLUSTER_QUEUE_STATUS: Kind::Gauge, "kueue_cluster_queue_status", "1 for the state that a ClusterQueue is in";
    CLUSTER_QUEUE_INFO: Kind::Gauge, "kueue_cluster_queue_info", "The cohorts above a ClusterQueue";
    NOMINAL_QUOTA: Kind::Gauge, "kueue_cluster_queue_nominal_quota", "What a ClusterQueue owns";
    BORROWING_LIMIT: Kind::Gauge, "kueue_cluster_queue_borrowing_limit", "The most that a ClusterQueue may borrow";
    LENDING_LIMIT: Kind::Gauge, "kueue_cluster_queue_lending_limit", "The most that a ClusterQueue lends";
    CLUSTER_QUEUE_RESERVATION: Kind::Gauge, "kueue_cluster_queue_resource_reservation",
        "What the Workloads with quota in a ClusterQueue hold";
    CLUSTER_QUEUE_USAGE: Kind::Gauge, "kueue_cluster_queue_resource_usage",
        "What the admitted Workloads of a ClusterQueue hold";
    CLUSTER_QUEUE_PENDING: Kind::Gauge, "kueue_cluster_queue_resource_pending",
        "What the Workloads that wait in a ClusterQueue ask for";
    CLUSTER_QUEUE_WEIGHTED_SHARE: Kind::Gauge, "kueue_cluster_queue_weighted_share",
        "Per mille of what its cohort lends that a ClusterQueue borrows, over its weight";
    LOCAL_QUEUE_STATUS: Kind::Gauge, "kueue_local_queue_status", "1 for whether a LocalQueue is active";
    LOCAL_QUEUE_RESERVATION: Kind::Gauge, "kueue_local_queue_resource_reservation",
        "What the Workloads with quota in a LocalQueue hold";
    LOCAL_QUEUE_USAGE: Kind::Gauge, "kueue_local_queue_resource_usage", "What the admitted Workloads of a LocalQueue hold";
    LOCAL_QUEUE_FAIR_SHARING_USAGE: Kind::Gauge, "kueue_local_queue_admission_fair_sharing_usage",
        "The score of a LocalQueue, as berth share shows it";
    COHORT_INFO: Kind::Gauge, "kueue_cohort_info", "The cohorts above a cohort";
    COHORT_QUOTA: Kind::Gauge, "kueue_cohort_subtree_quota", "What a cohort owns, with what its members lend";
    COHORT_RESERVATION: Kind::Gauge, "kueue_cohort_subtree_resource_reservations",
        "What all queues below a cohort hold";
    COHORT_ADMITTED_ACTIVE_WORKLOADS: Kind::Gauge, "kueue_cohort_subtree_admitted_active_workloads",
        "Workloads that may run now in all queues below a cohort";
    COHORT_WEIGHTED_SHARE: Kind::Gauge, "kueue_cohort_weighted_share",
        "Per mille of what its parent lends that a cohort borrows, over its weight";
    WAITING_WORKLOADS: Kind::Gauge, "berth_waiting_workloads", "Workloads that wait, by the reason";
    LONGEST_WAIT: Kind::Gauge, "berth_longest_wait_seconds", "The longest wait of a pending Workload that can start";
    QUOTA: Kind::Gauge, "berth_quota", "What a ClusterQueue owns";
    QUOTA_USED: Kind::Gauge, "berth_quota_used", "What a ClusterQueue holds";
    QUOTA_BORROWED: Kind::Gauge, "berth_quota_borrowed", "What a ClusterQueue holds beyond its own quota";
    GPUS: Kind::Gauge, "berth_gpus", "Accelerators on the nodes of a flavor";
    IDLE_GPUS: Kind::Gauge, "berth_idle_gpus", "Accelerators that no pod holds, on nodes that take pods";
    STRANDED_GPUS: Kind::Gauge, "berth_stranded_gpus", "Idle accelerators on nodes where no waiting pod fits";
    WRITE_LANE_LENGTH: Kind::Gauge, "berth_write_lane_length", "Objects or Events that wait in a lane";
    WRITE_LANE_WAIT: Kind::Gauge, "berth_write_lane_wait_seconds", "How long the first in a lane has waited";
    WRITES: Kind::Counter, "berth_writes_total", "Requests to the API server, by lane and outcome";
    DROPPED_EVENTS: Kind::Counter, "berth_dropped_events_total", "Events that were never stored";
    CERTIFICATE_EXPIRY: Kind::Gauge, "berth_certificate_expiry_timestamp_seconds", "When the webhooks' certificate ends";
}
