//! What a DataScienceCluster says under `spec.components.kueue`.

use berth_api::json::{name_of, text};
use berth_api::keys::DEFAULT_QUEUE;
use serde::Serialize;
use serde_json::Value;

/// The message for `managementState: Managed`, and its fix.
pub const MANAGED_CONFLICT: [&str; 2] = [
    "The DataScienceCluster has spec.components.kueue.managementState: Managed, which runs an embedded Kueue in \
     conflict with Berth",
    "run berth openshift migrate, or set it to Removed, wait until the embedded controller is gone, and set it to \
     Unmanaged",
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KueueComponent {
    /// The name of the DataScienceCluster.
    pub name: String,
    pub management_state: ManagementState,
    pub default_cluster_queue_name: String,
    pub default_local_queue_name: String,
    pub auto_create_queues: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum ManagementState {
    /// OpenShift AI runs its own, embedded Kueue.
    Managed,
    /// OpenShift AI relies on a Kueue that is installed separately.
    Unmanaged,
    Removed,
}

impl KueueComponent {
    pub fn of(cluster: &Value) -> Self {
        let spec = &cluster["spec"]["components"]["kueue"];
        let queue = |field: &str| text(&spec[field]).unwrap_or(DEFAULT_QUEUE).to_owned();
        Self {
            name: name_of(cluster).to_owned(),
            management_state: match spec["managementState"].as_str() {
                _ if !cluster["metadata"]["deletionTimestamp"].is_null() => ManagementState::Removed,
                Some("Managed") => ManagementState::Managed,
                Some("Unmanaged") => ManagementState::Unmanaged,
                _ => ManagementState::Removed,
            },
            default_cluster_queue_name: queue("defaultClusterQueueName"),
            default_local_queue_name: queue("defaultLocalQueueName"),
            // Releases of OpenShift AI that lack the field always create the default queues.
            auto_create_queues: spec["autoCreateQueues"] != false,
        }
    }

    /// Whether a namespace's legacy label opts it in to queueing.
    pub fn honours_legacy_label(component: Option<&Self>) -> bool {
        component.is_none_or(|component| component.management_state == ManagementState::Unmanaged)
    }

    pub fn creates_queues(&self) -> bool {
        self.management_state == ManagementState::Unmanaged && self.auto_create_queues
    }
}
