//! Warnings about objects that are valid, but will not work as their author expects. In a cluster without nodes there
//! are no warnings about nodes.

use std::sync::Arc;

use berth_api::annotations::{LocalQueueAnnotations, QueueAnnotations};
use berth_api::budget::Budget;
use berth_api::by_resource::{JOBS, Limit};
use berth_api::capacity::FlavorAnnotations;
use berth_api::finding::{Check, Finding};
use berth_api::keys;
use berth_api::problem::Problems;
use berth_api::resources::{self, LocalQueue, Resource, ResourceFlavor};
use berth_api::spelling::suggestion;
use berth_engine::{
    Admission, Amount, CapacityCheck, ClusterQueue, Flavor, FlavorQuotas, Name, Node, NodeMismatch, PODS, PodProfile,
    ResourceGroup, is_accelerator, node_mismatch,
};
use berth_model::amounts::{amount, quantity, several};
use berth_model::catalog::{Catalog, PodAdditions};
use berth_model::digest::{PodSetDigest, SpecDigest};
use berth_model::pending::{PROVISIONAL, ResourceNames};
use serde::Deserialize;
use serde_json::Value;

/// A quota gets a warning if it is more than this many times what the nodes have.
const MAX_QUOTA_TO_CAPACITY: Amount = 2;

pub struct Adviser<'a, Nodes> {
    pub catalog: &'a Catalog,
    pub nodes: Nodes,
}

/// Warns of limits for each user on resources that the ClusterQueue does not cover. Such a name is probably mistyped.
fn idle_limits(limit: Option<&Limit>, queue: &resources::ClusterQueueSpec) -> Vec<Finding> {
    let known = || queue.covered_resources().map(String::as_str).chain([JOBS, PODS]);
    let idle =
        limit.into_iter().flat_map(Limit::keys).filter(|name| !known().any(|known| known.eq_ignore_ascii_case(name)));
    let warning = |name: &String| {
        let text = format!("{} has {name}, which the ClusterQueue does not cover", keys::PER_USER_LIMIT);
        Check::Queues.warning(text, suggestion(name, known()))
    };
    idle.map(warning).collect()
}

fn idle_trial_run(annotations: &QueueAnnotations, queue: &resources::ClusterQueueSpec) -> Option<Finding> {
    annotations.trial_run?;
    let (cause, step) = match (annotations.shortest_first, queue.check_names().next()) {
        (None, _) => ("does not backfill", format!("set {} too", keys::BACKFILL)),
        (_, Some(_)) => ("has admission checks", "remove the annotation".to_owned()),
        _ => return None,
    };
    Some(Check::Queues.warning(format!("{} has no effect, since the ClusterQueue {cause}", keys::TRIAL_RUN), step))
}

impl<'a, Nodes: Iterator<Item = &'a Arc<Node>> + Clone> Adviser<'a, Nodes> {
    fn has_nodes(&self) -> bool {
        self.nodes.clone().next().is_some()
    }

    /// Warnings for a new job or Workload. `already_given` is a warning that was given already; parts of it are not repeated.
    pub fn on_pods(&self, namespace: &str, spec: &SpecDigest, already_given: Option<&str>) -> Vec<String> {
        let mut warnings = self.on_sizes((namespace, &spec.queue), &spec.pod_sets, None);
        let without_pod_set = |warning: &str| warning.splitn(4, ' ').last().unwrap_or_default().to_owned();
        warnings.retain(|warning| {
            already_given.is_none_or(|already_given| !already_given.contains(&without_pod_set(warning)))
        });
        warnings.extend(self.on_requests(namespace, &spec.pod_sets).iter().map(Finding::on_one_line));
        warnings
    }

    /// Warnings for a ResourceFlavor, a LocalQueue, a ClusterQueue or a Cohort.
    pub fn on_setup(&self, kind: &str, object: &Value) -> Vec<Finding> {
        let findings = match kind {
            ResourceFlavor::KIND => ResourceFlavor::deserialize(object).map(|flavor| self.on_flavor(&flavor)),
            LocalQueue::KIND => LocalQueue::deserialize(object).map(|queue| self.on_local_queue(&queue)),
            _ => Vec::deserialize(&object["spec"]["resourceGroups"]).map(|groups| self.on_quotas(&groups)),
        };
        let mut findings = findings.unwrap_or_default();
        if let (resources::ClusterQueue::KIND, Ok(queue)) = (kind, resources::ClusterQueue::deserialize(object)) {
            let annotations = QueueAnnotations::read(&queue.metadata, &mut Problems::default());
            findings.extend(idle_limits(annotations.user_limit.as_ref(), &queue.spec));
            findings.extend(idle_trial_run(&annotations, &queue.spec));
        }
        findings
    }

    /// Warns of GPU pods that request no CPU or no memory, even after LimitRange defaults.
    pub fn on_requests(&self, namespace: &str, pod_sets: &[PodSetDigest]) -> Vec<Finding> {
        let warning = |pods: &PodSetDigest| {
            pods.named_resources().find(|resource| is_accelerator(resource))?;
            let profile = self.catalog.profile(namespace, pods, PodAdditions::default())?;
            let has = |wanted: &dyn Fn(&str) -> bool| {
                profile.requests.iter().any(|(resource, each)| wanted(resource) && *each > 0)
            };
            let lacking: Vec<_> =
                ["cpu", "memory"].into_iter().filter(|name| !has(&|resource| resource == *name)).collect();
            (has(&is_accelerator) && !lacking.is_empty()).then(|| {
                let (name, lacking) = (&pods.name, lacking.join(" or "));
                Check::Jobs.warning(
                    format!("Pod set {name} requests GPUs but no {lacking}, and the kubelet evicts such pods first"),
                    format!("add requests, or set defaultRequest in a LimitRange of namespace {namespace}"),
                )
            })
        };
        pod_sets.iter().filter_map(warning).collect()
    }

    /// Warns of pods that no node of a flavor could hold. It checks the flavors of the admission `given` or, without
    /// one, all flavors that the pods may get.
    pub fn on_sizes(
        &self,
        (namespace, local): (&str, &str),
        pod_sets: &[PodSetDigest],
        given: Option<&Admission>,
    ) -> Vec<String> {
        let (Some((_, queue)), mut warnings) = (self.cluster_queue_of(namespace, local), Vec::new()) else {
            return Vec::new();
        };
        for (place, pods) in pod_sets.iter().enumerate().filter(|(_, pods)| pods.count > 0) {
            let Some(profile) = self.catalog.profile(namespace, pods, PodAdditions::default()) else { continue };
            let is_given = |flavor: &Flavor| {
                let grants = given.and_then(|given| Some(&given.pod_sets.get(place)?.resources));
                grants.is_none_or(|grants| grants.iter().any(|grant| grant.flavor == flavor.name))
            };
            for group in queue.groups.iter().enumerate() {
                let (mismatches, fits_none) = self.mismatches(queue, group, &profile);
                // There is no warning about a flavor that the scheduler would skip for one that fits.
                let is_reported = |flavor: &Flavor| is_given(flavor) && (fits_none || given.is_some());
                warnings.extend(mismatches.into_iter().filter(|(flavor, _)| is_reported(flavor)).map(
                    |(flavor, mismatch)| {
                        let words =
                            format!("Pod set {} {}", pods.name, ResourceNames::Short.mismatch(&flavor.name, &mismatch));
                        if flavor.admits_provisionally(Some(&profile)) {
                            format!("{words}. {PROVISIONAL}")
                        } else {
                            words
                        }
                    },
                ));
            }
        }
        warnings
    }

    /// The ClusterQueue of a LocalQueue. None in a cluster without nodes.
    fn cluster_queue_of(&self, namespace: &str, local: &str) -> Option<(&'a Name, &'a Arc<ClusterQueue>)> {
        let name = &self.catalog.local_queue(namespace, local).filter(|_| self.has_nodes())?.spec.cluster_queue;
        self.catalog.cluster().queues.get_key_value(name.as_str())
    }

    /// The flavors whose nodes cannot hold the pods, and whether that is true of every usable flavor.
    fn mismatches<'q>(
        &self,
        queue: &ClusterQueue,
        (index, group): (usize, &'q ResourceGroup),
        profile: &PodProfile,
    ) -> (Vec<(&'q Flavor, NodeMismatch)>, bool) {
        if !profile.uses_any(&group.resources) {
            return (Vec::new(), false);
        }
        let usable = group.flavors.iter().filter(|offer| profile.constraints.obstacle(&offer.flavor).is_none());
        let checked = usable.map(|offer| {
            let flavor = &offer.flavor;
            let is_checked =
                flavor.check != CapacityCheck::Off && (!flavor.awaits_nodes || flavor.check > CapacityCheck::Warn);
            (offer, is_checked.then(|| node_mismatch(self.nodes.clone(), profile, queue, (index, flavor))).flatten())
        });
        let checked: Vec<_> = checked.collect();
        if checked.iter().all(|(_, mismatch)| mismatch.is_none()) {
            return (Vec::new(), false);
        }
        let checked: Vec<_> =
            checked.into_iter().filter(|(offer, _)| self.has_quota(queue, group, offer, profile)).collect();
        let fits_none = checked.iter().all(|(_, mismatch)| mismatch.is_some());
        (checked.into_iter().filter_map(|(offer, mismatch)| Some((&*offer.flavor, mismatch?))).collect(), fits_none)
    }

    /// Whether the queue owns, or could borrow, some quota in this flavor for every resource that the pods request.
    fn has_quota(
        &self,
        queue: &ClusterQueue,
        group: &ResourceGroup,
        offer: &FlavorQuotas,
        profile: &PodProfile,
    ) -> bool {
        let cluster = self.catalog.cluster();
        let grants = |group: &ResourceGroup, resource: &Name| {
            let same = group.flavors.iter().filter(|other| other.flavor.name == offer.flavor.name);
            same.flat_map(|other| group.resources.iter().zip(&other.quotas))
                .any(|(name, quota)| name == resource && quota.nominal > 0)
        };
        let lenders = || {
            let members =
                cluster.queues.values().filter(|other| other.cohort.is_some()).flat_map(|other| &other.groups);
            members.chain(cluster.cohorts.values().flat_map(|cohort| &cohort.groups)).filter(|_| queue.cohort.is_some())
        };
        let mut asked =
            profile.requests.iter().filter(|(resource, each)| *each > 0 && group.resources.contains(resource));
        asked.all(|(resource, _)| grants(group, resource) || lenders().any(|lender| grants(lender, resource)))
    }

    fn on_flavor(&self, resource: &ResourceFlavor) -> Vec<Finding> {
        let notes = FlavorAnnotations::read(&resource.metadata, &mut Problems::default());
        let flavor = self.catalog.flavor(resource.name(), &resource.spec, Some(&notes));
        let cannot_grow = (flavor.check == CapacityCheck::Free && !flavor.shapes.is_empty()).then(|| {
            let text = "The capacity check Free admits jobs only onto existing nodes, so an autoscaler will never \
             grow this pool";
            Check::Flavors.warning(text, "use the capacity check Shape for an autoscaled pool")
        });
        self.without_nodes(&flavor)
            .into_iter()
            .chain(cannot_grow)
            .chain(self.idle_prices(resource.name(), &notes))
            .collect()
    }

    /// Warns of prices for resources that no ClusterQueue has a quota for on this flavor, if any has the flavor.
    fn idle_prices(&self, flavor: &str, notes: &FlavorAnnotations) -> Vec<Finding> {
        let groups = self.catalog.cluster_queues.values().flat_map(|queue| &queue.spec.resource_groups);
        let groups = groups.filter(|group| group.flavors.iter().any(|offer| offer.name == flavor));
        let covered = Vec::from_iter(groups.flat_map(|group| &group.covered_resources).map(String::as_str));
        let is_idle =
            |name: &&String| !covered.is_empty() && !covered.iter().any(|known| known.eq_ignore_ascii_case(name));
        let warning = |name: &String| {
            let text = format!("{} has {name}, for which no ClusterQueue has a quota on flavor {flavor}", keys::PRICE);
            Check::Flavors.warning(text, suggestion(name, covered.iter().copied()))
        };
        notes.prices.keys().filter(is_idle).map(warning).collect()
    }

    fn without_nodes(&self, flavor: &Flavor) -> Option<Finding> {
        let is_checked = flavor.check != CapacityCheck::Off && flavor.shapes.is_empty() && self.has_nodes();
        (is_checked && !self.nodes.clone().any(|node| node.belongs_to(flavor))).then(|| {
            let fix = format!("check its nodeLabels, or set {} if its pool scales from zero", keys::NODE_SHAPES);
            Check::Flavors.warning(format!("ResourceFlavor {} matches no node", flavor.name), fix)
        })
    }

    /// Warns of budgets and limits for resources that the LocalQueue's ClusterQueue does not cover.
    fn on_local_queue(&self, local: &LocalQueue) -> Vec<Finding> {
        let Some(queue) = self.catalog.cluster_queues.get(&local.spec.cluster_queue) else { return Vec::new() };
        let covered = || queue.spec.covered_resources().map(String::as_str);
        let LocalQueueAnnotations { budgets, user_limit, .. } =
            LocalQueueAnnotations::read(&local.metadata, &mut Problems::default());
        let idle = budgets.iter().filter(|budget| !covered().any(|resource| budget.is_for(resource)));
        let warning = |budget: &Budget| {
            let (name, hint) = (&local.spec.cluster_queue, suggestion(&budget.resource, covered()));
            Check::Queues
                .warning(format!("The budget {budget} is for a resource that ClusterQueue {name} does not cover"), hint)
        };
        idle.map(warning).chain(idle_limits(user_limit.as_ref(), &queue.spec)).collect()
    }

    /// Warns of flavors without nodes, and of quotas far above the nodes' capacity, in a ClusterQueue or a Cohort.
    fn on_quotas(&self, groups: &[resources::ResourceGroup]) -> Vec<Finding> {
        let mut warnings = Vec::new();
        for offer in groups.iter().flat_map(|group| &group.flavors) {
            let Some(spec) = self.catalog.flavors.get(&offer.name) else { continue };
            let flavor = self.catalog.flavor(&offer.name, spec, None);
            warnings.extend(self.without_nodes(&flavor));
            let nodes: Vec<_> = self.nodes.clone().filter(|node| node.belongs_to(&flavor)).collect();
            if flavor.check == CapacityCheck::Off || !flavor.shapes.is_empty() || nodes.is_empty() {
                continue;
            }
            // Nodes do not list the devices that pods claim through dynamic resource allocation.
            let mappings = &self.catalog.settings.resources.device_class_mappings;
            for quota in
                offer.resources.iter().filter(|quota| mappings.iter().all(|mapping| mapping.name != quota.name))
            {
                let (resource, nominal) =
                    (&quota.name, quota.nominal_quota.parse().map_or(0, |exact| amount(&quota.name, exact)));
                let present: Amount = nodes.iter().map(|node| node.allocatable(resource)).sum();
                // A resource that no node has, other than an accelerator, may exist only for quota, such as credits.
                if nominal > MAX_QUOTA_TO_CAPACITY * present && (present > 0 || is_accelerator(resource)) {
                    let text = format!(
                        "The quota for {resource} in flavor {} is {}, but the flavor has only {} on {}",
                        flavor.name,
                        quota.nominal_quota,
                        quantity(resource, present),
                        several(nodes.len(), "node"),
                    );
                    let fix =
                        format!("lower the quota, or set {} on the flavor if its pool can grow", keys::NODE_SHAPES);
                    warnings.push(Check::Quota.warning(text, fix));
                }
            }
        }
        warnings
    }
}

#[cfg(test)]
mod tests {
    use berth_api::resources::API_VERSION;
    use serde_json::json;

    use super::*;

    #[test]
    fn nodes_are_not_expected_to_list_a_resource_that_stands_for_claimed_devices() {
        let mappings = json!([{"name": "example.com/gpu", "deviceClassNames": ["gpu.example.com"]}]);
        let configuration = berth_model::config::from_value(json!({"resources": {"deviceClassMappings": mappings}}));
        let mut catalog = Catalog::new(Arc::new(configuration.unwrap().settings));
        catalog.flavors.insert("any".into(), Default::default());
        let nodes = [Arc::new(Node::new("node".into(), Vec::new(), Vec::new(), &[]))];
        let warnings = ["example.com/gpu", "nvidia.com/gpu"].map(|name| {
            let flavors = json!([{"name": "any", "resources": [{"name": name, "nominalQuota": 8}]}]);
            let spec = json!({"resourceGroups": [{"coveredResources": [name], "flavors": flavors}]});
            let queue = json!({"apiVersion": API_VERSION, "spec": spec});
            Adviser { catalog: &catalog, nodes: nodes.iter() }.on_setup("ClusterQueue", &queue).len()
        });
        assert_eq!(warnings, [0, 1]);
    }
}
