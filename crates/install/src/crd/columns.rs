//! The printer columns of each kind, which `kubectl get` shows.

use berth_api::resources::OLD_VERSION;
use serde_json::{Value, json};

pub(super) fn of(kind: &str, version: &str) -> Vec<Value> {
    let pending = || count("Pending Workloads", ".status.pendingWorkloads");
    let admitted = || count("Admitted Workloads", ".status.admittedWorkloads");
    let age = || column("Age", "date", ".metadata.creationTimestamp");
    let old = version == OLD_VERSION;
    match kind {
        "AdmissionCheck" => vec![text("Controller", ".spec.controllerName"), condition("Active", "Active"), age()],
        "ClusterQueue" => vec![
            text("Cohort", if old { ".spec.cohort" } else { ".spec.cohortName" }),
            wide(text("Strategy", ".spec.queueingStrategy")),
            pending(),
            wide(admitted()),
            condition("Active", "Active"),
        ],
        "Cohort" => vec![text("Parent", ".spec.parentName"), age()],
        "LocalQueue" => {
            vec![text("ClusterQueue", ".spec.clusterQueue"), pending(), admitted(), condition("Active", "Active")]
        }
        "MultiKueueCluster" => vec![condition("Connected", "Active"), age()],
        "MultiKueueConfig" => vec![text("Clusters", ".spec.clusters"), age()],
        "ProvisioningRequestConfig" => vec![text("Class", ".spec.provisioningClassName"), age()],
        "Reservation" => vec![
            text("Flavor", ".spec.flavor"),
            text("Start", ".spec.start"),
            text("Duration", ".spec.duration"),
            text("Phase", ".status.phase"),
            condition("Can be honoured", "CanBeHonoured"),
            wide(text("LocalQueues", ".spec.localQueues")),
            age(),
        ],
        "ResourceFlavor" => {
            vec![text("Topology", ".spec.topologyName"), age(), wide(text("Node Labels", ".spec.nodeLabels"))]
        }
        "Workload" => vec![
            text("Queue", ".spec.queueName"),
            text("Reserved in", ".status.admission.clusterQueue"),
            condition("Admitted", "Admitted"),
            condition("Finished", "Finished"),
            age(),
            wide(count("Priority", ".spec.priority")),
            wide(text("Why", ".status.conditions[?(@.type=='QuotaReserved')].message")),
        ],
        "WorkloadPriorityClass" => vec![count("Value", ".value")],
        _ => vec![age()],
    }
}

fn column(name: &str, type_: &str, path: &str) -> Value {
    json!({"name": name, "type": type_, "jsonPath": path})
}

fn text(name: &str, path: &str) -> Value {
    column(name, "string", path)
}

fn count(name: &str, path: &str) -> Value {
    column(name, "integer", path)
}

fn condition(name: &str, type_: &str) -> Value {
    text(name, &format!(".status.conditions[?(@.type=='{type_}')].status"))
}

/// Shown only with `-o wide`.
fn wide(mut column: Value) -> Value {
    column["priority"] = 1.into();
    column
}
