//! The tolerations that a job needs if it is started without an admission, and so without a flavor. Uninstalling Berth
//! starts jobs in that way.

use berth_api::resources::ResourceGroup;
use berth_engine::PODS;
use k8s_openapi::api::core::v1::Toleration;

use super::Catalog;
use crate::pod::PodTemplate;

/// A pod may get requests for these from a LimitRange, and every pod counts as one of `pods`.
const ALWAYS_REQUESTED: [&str; 3] = ["cpu", "memory", PODS];

impl Catalog {
    /// The tolerations of every flavor that the LocalQueue's ClusterQueue could assign to pods of this template.
    pub fn possible_tolerations(&self, (namespace, local): (&str, &str), template: &PodTemplate) -> Vec<Toleration> {
        let queue =
            self.local_queue(namespace, local).and_then(|local| self.cluster_queues.get(&local.spec.cluster_queue));
        let groups = queue.map_or(&[][..], |queue| &queue.spec.resource_groups);
        let requests = template.resources.requests(&[], None).unwrap_or_default();
        let requested = || requests.iter().filter(|(_, amount)| !amount.is_zero()).map(|(name, _)| name.as_str());
        let covers =
            |group: &ResourceGroup, resource: &str| group.covered_resources.iter().any(|name| name == resource);
        // The Configuration may count a device under another name, which could be in any group.
        let has_renamed_device = !template.claims.is_empty()
            || requested().any(|name| name.contains('/') && !groups.iter().any(|group| covers(group, name)));
        let is_needed = |group: &&ResourceGroup| {
            has_renamed_device || requested().chain(ALWAYS_REQUESTED).any(|resource| covers(group, resource))
        };
        let flavors = groups.iter().filter(is_needed).flat_map(|group| &group.flavors);
        flavors
            .filter_map(|flavor| self.flavors.get(&flavor.name))
            .flat_map(|flavor| flavor.tolerations.clone())
            .collect()
    }
}
