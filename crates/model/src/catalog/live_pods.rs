//! What a pod that exists is charged, and to which queue and flavors.

use std::cmp::Reverse;

use berth_api::selector;
use berth_engine::{Amount, Flavor, Name};

use super::Catalog;
use crate::pod::PodCharge;

impl Catalog {
    /// By resource. Claims whose template is gone are left out.
    pub fn charge_for(&self, namespace: &str, pod: &PodCharge) -> Vec<(Name, Amount)> {
        let charged = self.charged(namespace, &pod.claims, pod.requests.clone());
        charged.unwrap_or_else(|_| pod.without_claims(&self.settings.resources))
    }

    /// The ClusterQueue and the LocalQueue for a pod whose admission is not known, given the names that its labels or
    /// its job have. None unless the namespace could really submit there: nobody may use up another team's quota.
    pub fn queues_for(&self, namespace: &str, local: Option<&str>, shared: Option<&str>) -> Option<(Name, Name)> {
        let (labels, locals) = (self.namespaces.get(namespace)?, self.local_queues.get(namespace)?);
        let leads_there = || locals.iter().find(|(_, queue)| Some(&*queue.spec.cluster_queue) == shared);
        let (local, queue) = local.and_then(|name| locals.get_key_value(name)).or_else(leads_there)?;
        let served = self.cluster_queues.get(&queue.spec.cluster_queue)?.spec.namespace_selector.as_ref()?;
        selector::matches(served, labels).then(|| (queue.spec.cluster_queue.as_str().into(), local.as_str().into()))
    }

    /// The flavor under which a pod's use of a resource counts. None if the queue has no quota for that resource.
    ///
    /// It is the one that was `granted`, unless the pod is not on that flavor's nodes and is on those of another.
    pub fn flavor_for(
        &self,
        (queue, resource): (&str, &str),
        granted: Option<&Name>,
        is_on: impl Fn(&Flavor) -> bool,
    ) -> Option<Name> {
        let groups = self.cluster.queues.get(queue).into_iter().flat_map(|queue| &queue.groups);
        let covering = groups.filter(|group| group.resources.iter().any(|covered| **covered == *resource));
        let flavors = || covering.clone().flat_map(|group| &group.flavors).map(|offer| &offer.flavor);
        let matching = || flavors().filter(|flavor| is_on(flavor));
        // Of several that match, the one with the most node labels says most about the pod.
        let closest =
            matching().min_by_key(|flavor| (Some(&flavor.name) != granted, Reverse(flavor.node_labels.len())));
        let is_still_offered = flavors().any(|flavor| Some(&flavor.name) == granted);
        match (closest, granted) {
            (Some(flavor), Some(_)) if is_still_offered && !flavor.node_labels.is_empty() => Some(flavor.name.clone()),
            (_, Some(granted)) => Some(granted.clone()),
            (closest, None) => closest.or_else(|| flavors().next()).map(|flavor| flavor.name.clone()),
        }
    }
}
