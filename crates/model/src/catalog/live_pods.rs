//! What an existing pod is charged, and to which queue and flavors.

use std::cmp::Reverse;

use berth_api::resources::Admission;
use berth_api::selector;
use berth_engine::{Amount, AssignedResource, Assignment, Flavor, Name, PODS};
use serde_json::Value;

use super::Catalog;
use super::device_charges::Assume;
use crate::digest::SpecDigest;
use crate::pod::PodCharge;

impl Catalog {
    /// What the pod is charged, by resource. If its claims cannot be counted, for example because a template is gone,
    /// they are left out.
    pub fn charge_for(&self, namespace: &str, pod: &PodCharge) -> Vec<(Name, Amount)> {
        let charged = self.charged((namespace, &pod.claims), pod.requests.clone(), Assume::Smallest);
        charged.unwrap_or_else(|_| pod.without_claims(&self.settings.resources))
    }

    /// The ClusterQueue and the LocalQueue to charge for a pod whose admission is not known. `local` and
    /// `cluster_queue` are the names from the labels of the pod or its job.
    ///
    /// None unless the namespace may submit to that ClusterQueue, so that nobody can use up another team's quota.
    pub fn queues_for(
        &self,
        namespace: &str,
        local: Option<&str>,
        cluster_queue: Option<&str>,
    ) -> Option<(Name, Name)> {
        let (labels, locals) = (self.namespaces.get(namespace)?, self.local_queues.get(namespace)?);
        let pointing_there = || locals.iter().find(|(_, queue)| Some(&*queue.spec.cluster_queue) == cluster_queue);
        let (local, queue) = local.and_then(|name| locals.get_key_value(name)).or_else(pointing_there)?;
        let selector = self.cluster_queues.get(&queue.spec.cluster_queue)?.spec.namespace_selector.as_ref()?;
        selector::matches(selector, labels).then(|| (queue.spec.cluster_queue.as_str().into(), local.as_str().into()))
    }

    /// The admission of a pod that runs without one, on the flavors of its node. The error says why there can be none.
    pub fn admission_of_running_pod(
        &self,
        (namespace, queue): (&str, &str),
        spec: &SpecDigest,
        node_labels: Option<&Value>,
    ) -> Result<Admission, String> {
        let pod_sets = self.pod_sets(namespace, spec, &[]).map_err(|why| why.to_string())?;
        let is_on = |flavor: &Flavor| {
            node_labels.is_some_and(|labels| flavor.node_labels.iter().all(|(key, value)| labels[&**key] == **value))
        };
        let flavor_for = |resource: &str| self.flavor_for((queue, resource), None, is_on);
        let requests = pod_sets.iter().flat_map(|pods| &pods.requests).filter(|(_, amount)| *amount > 0);
        let mut resources = Vec::new();
        for (resource, amount) in requests.cloned().chain(flavor_for(PODS).map(|_| (PODS.into(), 1))) {
            match flavor_for(&resource) {
                Some(flavor) => resources.push(AssignedResource { resource, flavor, amount }),
                None if super::engine_policy(&self.settings).ignore_uncovered => {}
                None => {
                    return Err(format!("ClusterQueue {queue} has no quota for {resource}; add some, or skip the pod"));
                }
            }
        }
        Ok(spec.admission(
            queue,
            &berth_engine::Admission { pod_sets: vec![Assignment { count: 1, resources, placement: None }] },
        ))
    }

    /// The flavor that is charged for a pod's use of a resource. None if the queue has no quota for that resource.
    ///
    /// This is the `assigned` flavor, unless the pod runs outside that flavor's nodes and on the nodes of another
    /// flavor. `is_on` says whether the pod runs on a flavor's nodes.
    pub fn flavor_for(
        &self,
        (queue, resource): (&str, &str),
        assigned: Option<&Name>,
        is_on: impl Fn(&Flavor) -> bool,
    ) -> Option<Name> {
        let groups = self.cluster.queues.get(queue).into_iter().flat_map(|queue| &queue.groups);
        let covering = groups.filter(|group| group.resources.iter().any(|covered| **covered == *resource));
        let flavors = || covering.clone().flat_map(|group| &group.flavors).map(|offer| &offer.flavor);
        let matching = || flavors().filter(|flavor| is_on(flavor));
        // If several flavors match, the one with the most node labels is the most specific.
        let closest =
            matching().min_by_key(|flavor| (Some(&flavor.name) != assigned, Reverse(flavor.node_labels.len())));
        let is_still_offered = flavors().any(|flavor| Some(&flavor.name) == assigned);
        match (closest, assigned) {
            (Some(flavor), Some(_)) if is_still_offered && !flavor.node_labels.is_empty() => Some(flavor.name.clone()),
            (_, Some(assigned)) => Some(assigned.clone()),
            (closest, None) => closest.or_else(|| flavors().next()).map(|flavor| flavor.name.clone()),
        }
    }
}
