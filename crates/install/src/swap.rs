//! The features that a cluster under Kueue may use and that Berth lacks or treats differently. `berth doctor` looks for
//! them before a swap.

use berth_api::config::{Dispatcher, Settings};
use berth_api::finding::{Check, Severity};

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

/// What Kueue has on by default and Berth lacks, whether or not the cluster uses it.
pub const UNSUPPORTED_DEFAULTS: [&str; 2] = [
    "the metrics of Go and controller-runtime (go_*, process_*, workqueue_*, rest_client_*, controller_runtime_*)",
    "Go's profiler (pprofBindAddress)",
];

pub const GAPS: [Gap; 2] = [
    Gap {
        kind: "AdmissionCheck",
        affects: |check, settings| {
            check["spec"]["controllerName"] == AdmissionCheck::MULTIKUEUE
                && settings.multikueue.as_ref().is_some_and(|it| it.dispatcher == Dispatcher::EarliestStart)
        },
        check: Check::Queues,
        severity: Severity::Warning,
        text: "Berth would send each job to one worker, where Kueue asks all at once, for these checks",
        fix: "to keep Kueue's way, set multiKueue.dispatcherName to kueue.x-k8s.io/multikueue-dispatcher-all-at-once",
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
