//! Converts ResourceFlavors to the engine's type, together with their annotations, topologies and provisioning checks.

use std::sync::Arc;

use berth_api::by_resource::Prices;
use berth_api::capacity::{CapacityCheck, FlavorAnnotations};
use berth_api::config::Gate;
use berth_api::problem::Problems;
use berth_api::quantity::ExactQuantity;
use berth_api::resources::{
    Admission, ClusterQueueSpec, DelayedTopologyRequestState, ResourceFlavor, ResourceFlavorSpec, Topology,
};
use berth_engine::{self as engine, Name};

use super::{Catalog, Provisioner, set};
use crate::amounts::amount;
use crate::node::hard_taints;

impl Catalog {
    pub fn set_flavor(&mut self, name: &str, flavor: Option<ResourceFlavor>, problems: &mut Problems) -> bool {
        let annotations = flavor.as_ref().map(|flavor| FlavorAnnotations::read(&flavor.metadata, problems));
        set(&mut self.flavor_annotations, name, annotations)
            | set(&mut self.flavors, name, flavor.map(|flavor| flavor.spec))
    }

    /// Each flavor with its prices, which may be none.
    pub fn prices(&self) -> impl Iterator<Item = (&str, &Prices)> {
        self.flavor_annotations.iter().map(|(name, annotations)| (name.as_str(), &annotations.prices))
    }

    pub fn set_topology(&mut self, name: &str, topology: Option<Topology>) -> bool {
        let levels =
            |topology: Topology| topology.spec.levels.into_iter().map(|level| level.node_label.into()).collect();
        set(&mut self.topologies, name, topology.map(levels))
    }

    fn topology_name<'a>(&self, flavor: &'a ResourceFlavorSpec) -> Option<&'a String> {
        flavor.topology_name.as_ref().filter(|_| self.settings.gates.enabled(Gate::TopologyAwareScheduling))
    }

    pub(super) fn missing_topologies<'a>(&'a self, queue: &'a ClusterQueueSpec) -> impl Iterator<Item = &'a String> {
        let named = queue.flavor_names().filter_map(|name| self.topology_name(self.flavors.get(name)?));
        named.filter(|name| !self.topologies.contains_key(*name))
    }

    pub fn flavor(
        &self,
        name: &str,
        spec: &ResourceFlavorSpec,
        annotations: Option<&FlavorAnnotations>,
    ) -> engine::Flavor {
        let annotations = annotations.or(self.flavor_annotations.get(name));
        let counted =
            |(resource, exact): &(String, ExactQuantity)| (resource.as_str().into(), amount(resource, *exact));
        engine::Flavor {
            name: name.into(),
            node_labels: spec.node_labels.clone(),
            taints: hard_taints(&spec.node_taints).collect(),
            tolerations: spec.tolerations.iter().map(crate::pod::toleration).collect(),
            check: match annotations.and_then(|annotations| annotations.check).unwrap_or(self.settings.capacity.check) {
                CapacityCheck::Off => engine::CapacityCheck::Off,
                CapacityCheck::Warn => engine::CapacityCheck::Warn,
                CapacityCheck::Shape => engine::CapacityCheck::Shape,
                CapacityCheck::Free => engine::CapacityCheck::Free,
            },
            shapes: annotations
                .iter()
                .flat_map(|annotations| &annotations.shapes)
                .map(|shape| shape.iter().map(counted).collect())
                .collect(),
            topology: self.topology_name(spec).and_then(|name| self.topologies.get(name)).cloned(),
            ..engine::Flavor::default()
        }
    }

    /// Applies a ClusterQueue's provisioning checks to its flavors. A check that Berth answers itself makes admission
    /// require free room on the nodes. A check that an autoscaler answers delays placement until the nodes exist.
    pub(super) fn apply_provisioning(&self, queue: &ClusterQueueSpec, groups: &mut [engine::ResourceGroup]) {
        for rule in queue.admission_checks_strategy.iter().flat_map(|strategy| &strategy.admission_checks) {
            let Some((provisioner, config)) = self.provisioning(&rule.name) else { continue };
            let flavors = groups.iter_mut().flat_map(|group| &mut group.flavors).map(|offer| &mut offer.flavor);
            let is_named =
                |flavor: &str| rule.on_flavors.is_empty() || rule.on_flavors.iter().any(|name| name == flavor);
            for flavor in flavors.filter(|flavor| is_named(&flavor.name)).map(Arc::make_mut) {
                let managed = config.managed_resources.iter().map(|resource| Name::from(resource.as_str()));
                match (provisioner, &mut flavor.free_for) {
                    (Provisioner::Autoscaler, _) => flavor.awaits_nodes = true,
                    (Provisioner::Berth, Some(all)) if all.is_empty() => {}
                    (Provisioner::Berth, Some(some)) if managed.len() > 0 => some.extend(managed),
                    (Provisioner::Berth, free_for) => *free_for = Some(managed.collect()),
                }
            }
        }
    }

    /// Sets `delayedTopologyRequest` on the pod sets that can be placed only after their nodes have been provisioned.
    pub fn mark_delayed(&self, admission: &mut Admission) {
        let queue = self.cluster.queues.get(admission.cluster_queue.as_str());
        let flavors = queue.into_iter().flat_map(|queue| queue.flavors());
        for flavor in flavors.filter(|flavor| flavor.awaits_nodes && flavor.topology.is_some()) {
            for assignment in admission.pod_set_assignments.iter_mut().filter(|assignment| assignment.count != Some(0))
            {
                if assignment.topology_assignment.is_none()
                    && assignment.flavors.values().any(|name| **name == *flavor.name)
                {
                    assignment.delayed_topology_request = Some(DelayedTopologyRequestState::Pending);
                }
            }
        }
    }
}
