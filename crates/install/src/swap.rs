//! The features that a cluster under Kueue may use and that Berth lacks or treats differently. `berth doctor` looks for
//! them before a swap.

use berth_api::config::Settings;
use berth_api::finding::{Check, Severity};
use berth_api::json::{label, true_condition};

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

/// What Kueue has on by default and Berth lacks, whether or not the cluster uses it.
pub const UNSUPPORTED_DEFAULTS: [&str; 3] = [
    "MultiKueue, as a manager or as a worker (the gate MultiKueue and its companions)",
    "the metrics of Go and controller-runtime (go_*, process_*, workqueue_*, rest_client_*, controller_runtime_*)",
    "Go's profiler (pprofBindAddress)",
];

pub const GAPS: [Gap; 3] = [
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
        kind: "ProvisioningRequestConfig",
        affects: |config, settings| {
            config["spec"]["provisioningClassName"] == CHECK_CAPACITY && !settings.capacity.asks_autoscaler
        },
        check: Check::Queues,
        severity: Severity::Warning,
        text: "Berth would check capacity itself, and pin pods to nodes, where the autoscaler answers now",
        fix: "to keep the autoscaler, add --check-capacity-by-autoscaler along with the new image",
    },
];
