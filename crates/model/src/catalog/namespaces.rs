//! Which namespaces have their jobs queued.

use berth_api::config::Settings;
use berth_api::{keys, selector};
use berth_engine::Labels;

use super::Catalog;

/// Whether and how the jobs of a namespace are queued.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NamespacePolicy {
    /// Whether `managedJobsNamespaceSelector` matches the namespace. If not, none of its jobs is queued.
    pub is_managed: bool,
    pub has_default_queue: bool,
}

impl NamespacePolicy {
    pub fn new(labels: &Labels, has_default_queue: bool, settings: &Settings) -> Self {
        Self { is_managed: selector::matches(&settings.managed_jobs_namespace_selector, labels), has_default_queue }
    }

    /// Whether a job in the namespace has to wait for admission.
    pub fn queues(self, has_queue_label: bool, settings: &Settings) -> bool {
        self.is_managed && (has_queue_label || settings.manage_jobs_without_queue_name)
    }
}

impl Catalog {
    /// None for a namespace that is not known.
    pub fn namespace_policy(&self, namespace: &str) -> Option<NamespacePolicy> {
        let has_default_queue = self.local_queue(namespace, keys::DEFAULT_QUEUE).is_some();
        Some(NamespacePolicy::new(self.namespaces.get(namespace)?, has_default_queue, &self.settings))
    }
}
