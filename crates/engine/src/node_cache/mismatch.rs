//! Whether any node could ever hold a pod, however long it waits.

use std::cell::Cell;
use std::sync::Arc;

use super::node_info::Occupancy;
use super::request::PodSetRequest;
use crate::{Amount, Flavor, Name, Node, NodeCache, NodeMismatch, PODS, PodProfile, Shortage};

/// Tells apart pods that are too large for all the flavor's `nodes` and shapes, and pods that are too large only for
/// the node that suits them best.
pub(super) fn noting_larger_nodes<'a>(
    mismatch: NodeMismatch,
    flavor: &Flavor,
    mut nodes: impl Iterator<Item = &'a Arc<Node>>,
) -> NodeMismatch {
    let NodeMismatch::TooLarge(lacking) = mismatch else { return mismatch };
    let has_more =
        |amount: &dyn Fn(&str) -> Amount| lacking.iter().any(|short| amount(&short.resource) > short.offered);
    let is_any_larger = flavor.shapes.iter().any(|shape| has_more(&|resource| declared_amount(shape, resource)))
        || nodes.any(|node| has_more(&|resource| node.allocatable(resource)));
    if is_any_larger { NodeMismatch::TooLargeForBestNode(lacking) } else { NodeMismatch::TooLarge(lacking) }
}

fn mismatch_among<'a>(
    nodes: impl Iterator<Item = &'a Arc<Node>>,
    profile: &PodProfile,
    flavors: &[Arc<Flavor>],
) -> Option<NodeMismatch> {
    let has_nodes = Cell::new(false);
    let of_flavor = nodes.filter(|node| flavors.iter().all(|flavor| node.belongs_to(flavor)));
    let usable = of_flavor.inspect(|_| has_nodes.set(true)).filter(|node| profile.constraints.accept(node, flavors));
    let present = usable.map(|node| shortages(profile, |resource| node.allocatable(resource)));
    let shapes = flavors.iter().flat_map(|flavor| &flavor.shapes);
    let declared = shapes.map(|shape| shortages(profile, |resource| declared_amount(shape, resource)));
    closest(declared.chain(present), || has_nodes.get())
}

/// Picks the node that lacks least, given the shortages of each usable node. None if some node lacks nothing.
pub(super) fn closest(
    nodes: impl Iterator<Item = Vec<Shortage>>,
    has_nodes: impl Fn() -> bool,
) -> Option<NodeMismatch> {
    let mut closest = None::<Vec<Shortage>>;
    for lacking in nodes {
        if lacking.is_empty() {
            return None;
        }
        if closest.as_ref().is_none_or(|closest| deficit(&lacking) < deficit(closest)) {
            closest = Some(lacking);
        }
    }
    Some(
        closest.map_or(if has_nodes() { NodeMismatch::RuledOut } else { NodeMismatch::NoNode }, NodeMismatch::TooLarge),
    )
}

/// A shape that leaves out a built-in resource, such as `memory`, sets no limit on it. It has none of an extended
/// resource that it leaves out.
pub(super) fn declared_amount(shape: &[(Name, Amount)], resource: &str) -> Amount {
    let unstated = if resource.contains('/') { 0 } else { Amount::MAX };
    shape.iter().find(|(name, _)| **name == *resource).map_or(unstated, |(_, amount)| *amount)
}

pub(super) fn shortages(profile: &PodProfile, offered: impl Fn(&str) -> Amount) -> Vec<Shortage> {
    let asked = profile.requests.iter().map(|(name, amount)| (&**name, *amount)).chain([(PODS, 1)]);
    let lacking = asked.map(|(name, asked)| (name, asked, offered(name))).filter(|(_, asked, offered)| asked > offered);
    lacking.map(|(name, asked, offered)| Shortage { resource: name.into(), asked, offered }).collect()
}

/// The fractions of the requests that are not met, summed.
fn deficit(shortages: &[Shortage]) -> f64 {
    shortages.iter().map(|short| 1.0 - short.offered as f64 / short.asked as f64).sum()
}

impl NodeCache {
    pub(crate) fn mismatch(&self, request: &PodSetRequest) -> Option<NodeMismatch> {
        let Some(mismatch) = mismatch_among(self.feasible(request).samples.iter(), &request.profile, &request.flavors)
        else {
            return self.device_mismatch(request).map(|shortage| NodeMismatch::TooFewDevices(Box::new(shortage)));
        };
        Some(request.flavors.iter().fold(mismatch, |mismatch, flavor| {
            noting_larger_nodes(mismatch, flavor, self.nodes_by_size(flavor).iter().filter_map(|nodes| nodes.first()))
        }))
    }

    /// Whether the pods would fit if nothing else ran, or their flavors may grow.
    pub(crate) fn could_ever_fit(&self, requests: &[PodSetRequest]) -> bool {
        requests.iter().flat_map(|request| &request.flavors).any(|flavor| !flavor.shapes.is_empty())
            || self.overlay(Occupancy::Empty, None).fits(requests)
    }
}
