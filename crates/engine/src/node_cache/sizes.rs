//! The check of flavors under `Warn`: whether any node that exists could hold a pod.
//!
//! It runs for every Workload of a cluster with default settings, so it keeps nothing per Workload and stops at the
//! first node that is large enough.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::mismatch::{closest, declared_amount, noting_larger_nodes, shortages};
use crate::{
    ClusterQueue, Flavor, Name, Node, NodeCache, NodeMismatch, PodProfile, PodSetKey, PodState, ResourceGroup, Taint,
    WorkloadId,
};

/// The nodes of one flavor, grouped by their allocatable resources.
type Groups = Arc<[Vec<Arc<Node>>]>;

/// A cache by the name of the flavor. It is dropped when a node or a flavor changes.
#[derive(Clone, Default)]
pub(super) struct NodesBySize(RefCell<FxHashMap<Name, Groups>>);

impl NodeCache {
    /// False in a cluster without nodes, and while the nodes are not listed.
    pub(crate) fn knows_sizes(&self) -> bool {
        !self.is_unlisted && self.nodes().next().is_some()
    }

    /// Whether a pod of the Workload is bound to a node, or may be. With a pod set, only that set's pods count.
    pub(crate) fn may_have_bound_pods(&self, id: WorkloadId, pod_set: Option<usize>) -> bool {
        let counts = |(owner, set): PodSetKey| owner == id && pod_set.is_none_or(|pod_set| pod_set == set);
        let mut pods = self.nodes_of(id).flat_map(|index| &self.infos[index].pods);
        self.are_pods_unlisted || pods.any(|(_, pod)| pod.state != PodState::Unbound && pod.owner.is_some_and(counts))
    }

    /// Records whether all pods of queued jobs have been listed. Until then, no admission is provisional.
    pub fn set_pods_listed(&mut self, are_listed: bool) {
        self.pod_changes += u64::from(self.are_pods_unlisted == are_listed);
        self.are_pods_unlisted = !are_listed;
    }

    /// Like [`node_mismatch`], for the nodes in the cache.
    pub(crate) fn size_mismatch(
        &self,
        profile: &PodProfile,
        queue: &ClusterQueue,
        (group, flavor): (usize, &Flavor),
    ) -> Option<NodeMismatch> {
        let groups = self.nodes_by_size(flavor);
        mismatch_by_size(groups.iter().map(Vec::as_slice), profile, queue, (group, flavor))
    }

    pub(super) fn nodes_by_size(&self, flavor: &Flavor) -> Groups {
        let gather = || {
            let mut groups = BTreeMap::<Vec<_>, Vec<_>>::new();
            for node in self.nodes().filter(|node| node.belongs_to(flavor)) {
                groups.entry(node.resources().collect()).or_default().push(node.clone());
            }
            groups.into_values().collect()
        };
        self.sizes.0.borrow_mut().entry(flavor.name.clone()).or_insert_with(gather).clone()
    }
}

/// Why no existing node of a flavor, and no node shape that it declares, could hold the pod. `group` is the index of
/// the flavor's resource group.
///
/// In doubt, the pod counts as fitting: it may get the tolerations and the node shapes of any flavor of the other
/// resource groups, and a toleration for each extended resource that it requests.
pub fn node_mismatch<'a>(
    nodes: impl Iterator<Item = &'a Arc<Node>> + Clone,
    profile: &PodProfile,
    queue: &ClusterQueue,
    (group, flavor): (usize, &Flavor),
) -> Option<NodeMismatch> {
    let of_flavor = nodes.filter(|node| node.belongs_to(flavor));
    mismatch_by_size(of_flavor.map(std::slice::from_ref), profile, queue, (group, flavor))
}

/// The nodes in each of `sizes` have the same allocatable resources.
fn mismatch_by_size<'a>(
    sizes: impl Iterator<Item = &'a [Arc<Node>]> + Clone,
    profile: &PodProfile,
    queue: &ClusterQueue,
    (group, flavor): (usize, &Flavor),
) -> Option<NodeMismatch> {
    let requests = |name: &str| profile.requests.iter().any(|(resource, _)| **resource == *name);
    let is_other = |(index, other): &(usize, &ResourceGroup)| *index != group && profile.uses_any(&other.resources);
    let others = queue.groups.iter().enumerate().filter(is_other).flat_map(|(_, other)| &other.flavors);
    let flavors = || others.clone().map(|offer| &*offer.flavor).chain([flavor]);
    if flavors().any(|flavor| flavor.awaits_nodes) && flavor.admits_provisionally(Some(profile)) {
        return None;
    }
    // The admission plugin ExtendedResourceToleration adds such a toleration.
    let is_excused = |taint: &Taint| {
        (taint.key.contains('/') && requests(&taint.key))
            || flavors().flat_map(|flavor| &flavor.tolerations).any(|toleration| toleration.tolerates(taint))
    };
    let usable =
        sizes.clone().filter_map(|nodes| nodes.iter().find(|node| profile.constraints.accept_if(node, is_excused)));
    let present = usable.map(|node| shortages(profile, |resource| node.allocatable(resource)));
    let shapes = flavors().flat_map(|flavor| &flavor.shapes);
    let declared = shapes.map(|shape| shortages(profile, |resource| declared_amount(shape, resource)));
    let mismatch = closest(declared.chain(present), || sizes.clone().next().is_some())?;
    Some(noting_larger_nodes(mismatch, flavor, sizes.filter_map(|nodes| nodes.first())))
}
