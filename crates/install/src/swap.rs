//! The features that a cluster under Kueue may use and that Berth lacks or treats differently. `berth doctor` looks for
//! them before a swap.

use berth_api::config::{Gate, Settings};
use berth_api::finding::{Check, Severity};
use berth_api::json::{annotation, items, label, true_condition};
use berth_api::keys;
use berth_api::resources::AdmissionCheck;
use berth_model::catalog::CHECK_CAPACITY;
use serde_json::Value;

pub struct Gap {
    /// The kind of object to search.
    pub kind: &'static str,
    /// Whether this object uses the feature.
    pub affects: fn(&Value, &Settings) -> bool,
    pub check: Check,
    pub severity: Severity,
    /// The finding's text. The names of the affected objects are appended to it.
    pub text: &'static str,
    pub fix: &'static str,
}

fn is_unfinished(workload: &Value) -> bool {
    true_condition(workload, "Finished").is_none()
}

pub const GAPS: [Gap; 9] = [
    Gap {
        kind: "AdmissionCheck",
        affects: |check, _| check["spec"]["controllerName"] == AdmissionCheck::MULTIKUEUE,
        check: Check::Queues,
        severity: Severity::Problem,
        text: "Berth has no MultiKueue, so a ClusterQueue with one of these checks would admit nothing",
        fix: "keep Kueue on this cluster, or let the dispatched jobs end and delete the checks",
    },
    Gap {
        kind: "Workload",
        affects: |workload, _| is_unfinished(workload) && label(workload, "kueue.x-k8s.io/multikueue-origin").is_some(),
        check: Check::Jobs,
        severity: Severity::Problem,
        text: "Berth cannot be a worker of MultiKueue, and these Workloads come from a manager cluster",
        fix: "keep Kueue on this cluster, or take it out of the manager's MultiKueueConfig",
    },
    Gap {
        kind: "ClusterQueue",
        affects: |queue, _| queue["spec"]["concurrentAdmissionPolicy"].is_object(),
        check: Check::Queues,
        severity: Severity::Problem,
        text: "Berth has no concurrent admission, so these ClusterQueues would admit nothing",
        fix: "create them again without concurrentAdmissionPolicy",
    },
    Gap {
        kind: "ProvisioningRequestConfig",
        affects: |config, settings| {
            config["spec"]["provisioningClassName"] == CHECK_CAPACITY && !settings.capacity.asks_autoscaler
        },
        check: Check::Queues,
        severity: Severity::Warning,
        text: "Berth would check capacity itself, and pin pods to nodes, where the autoscaler answers now",
        fix: "to keep the autoscaler, add --check-capacity-by-autoscaler along with the new image",
    },
    Gap {
        kind: "WorkloadPriorityClass",
        affects: |class, settings| {
            settings.gates.enabled(Gate::WorkloadPriorityClassDefaulting) && class["metadata"]["name"] == "default"
        },
        check: Check::Jobs,
        severity: Severity::Warning,
        text: "Berth gives no default WorkloadPriorityClass to jobs that name none",
        fix: "label the jobs with kueue.x-k8s.io/priority-class",
    },
    Gap {
        kind: "Workload",
        affects: |workload, _| is_unfinished(workload) && items(&workload["spec"]["preemptionGates"]).next().is_some(),
        check: Check::Jobs,
        severity: Severity::Warning,
        text: "Berth ignores preemptionGates, so these Workloads could preempt at once",
        fix: "let them be admitted before the swap",
    },
    Gap {
        kind: "Workload",
        affects: |workload, settings| {
            let is_boosted = annotation(workload, "kueue.x-k8s.io/priority-boost").is_some();
            settings.gates.enabled(Gate::PriorityBoost) && is_unfinished(workload) && is_boosted
        },
        check: Check::Jobs,
        severity: Severity::Warning,
        text: "Berth ignores a priority boost, so these Workloads would be ordered by their priority alone",
        fix: "give their jobs a WorkloadPriorityClass instead",
    },
    Gap {
        kind: "Workload",
        affects: |workload, _| {
            let mut assignments = items(&workload["status"]["admission"]["podSetAssignments"]);
            let is_placed = assignments.any(|assignment| assignment["topologyAssignment"].is_object());
            is_unfinished(workload) && is_placed && annotation(workload, keys::ELASTIC) == Some("true")
        },
        check: Check::Jobs,
        severity: Severity::Warning,
        text: "Berth does not follow Kueue's rules for resizing an elastic job within a topology",
        fix: "let them end before the swap",
    },
    Gap {
        kind: "RayService",
        affects: |service, _| {
            let is_fault_tolerant = service["spec"]["rayClusterConfig"]["gcsFaultToleranceOptions"].is_object()
                || annotation(service, "ray.io/ft-enabled").is_some();
            is_fault_tolerant && label(service, keys::QUEUE).is_some()
        },
        check: Check::Jobs,
        severity: Severity::Warning,
        text: "When one of these jobs is deleted, Berth frees its quota before the Job that cleans up Redis has run",
        fix: "leave room on the nodes for that Job",
    },
];
