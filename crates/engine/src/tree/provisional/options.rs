//! Which flavors a Workload may take as an ordinary job, and which only provisionally, going by the sizes of the nodes.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::pod::NodeCheck;
use crate::tree::pending::{Need, Pending};
use crate::tree::quota::layout::{Layout, Member};
use crate::{Admission, NodeCache, NodeMismatch, PodControl, Workload};

/// For each need, a bit for each flavor.
pub(crate) type Masks = SmallVec<[u64; 2]>;

/// The options of a Workload whose pods fit no node of some flavor under `Warn`.
#[derive(Clone, PartialEq)]
pub(crate) struct FlavorOptions {
    /// The flavors that it waits for in its pending queue. None if it is unschedulable: some pod fits no node of any
    /// flavor.
    pub(crate) ordinary: Option<Masks>,
    /// The flavors that it takes idle quota of, if there are any beyond the ordinary ones.
    pub(crate) provisional: Option<Masks>,
    /// Whether each pod that fits no node has a flavor whose pool may be scaled to zero.
    pub(crate) awaits_pool: bool,
}

/// The flavors of one need, a bit for each.
#[derive(Default)]
struct FlavorFit {
    /// A node could hold the pod, and the quota is large enough.
    usable: u64,
    /// Under `Warn`, no node could hold the pod.
    mismatched: u64,
    /// The mismatched flavors that have enough quota, and no node of the kind that the pod needs.
    growable: u64,
}

/// Whether the Workload is checked against the sizes of the nodes.
pub(crate) fn is_sized(layout: &Layout, queue: Member, workload: &Workload, nodes: &NodeCache) -> bool {
    layout.queues[queue].admits_provisionally
        && workload.pod_control != PodControl::External
        && workload.pod_sets.iter().any(|pods| pods.profile.is_some())
        && nodes.knows_sizes()
}

impl Pending {
    /// Why no node of a flavor under `Warn` could hold a pod of the need.
    pub(crate) fn mismatch(
        &self,
        layout: &Layout,
        need: &Need,
        flavor: usize,
        nodes: &NodeCache,
    ) -> Option<NodeMismatch> {
        let (queue, pods) = (&layout.queues[self.queue].spec, &self.workload.pod_sets[need.pod_set]);
        let (profile, flavor) = (pods.profile.as_deref()?, &queue.groups[need.group].flavors[flavor].flavor);
        let is_checked = pods.count > 0 && flavor.admits_provisionally(Some(profile));
        is_checked.then(|| nodes.size_mismatch(profile, queue, (need.group, flavor))).flatten()
    }

    /// The pod sets to which the admission gives a flavor under `Warn` that has no node for them, each with the reason.
    pub(crate) fn mismatches_of(
        &self,
        layout: &Layout,
        admission: &Admission,
        nodes: &NodeCache,
    ) -> Vec<(usize, NodeMismatch)> {
        let of_need = |need: &Need| {
            let resources = &admission.pod_sets.get(need.pod_set).filter(|given| given.count > 0)?.resources;
            let offers = layout.queues[self.queue].spec.groups[need.group].flavors.iter().enumerate();
            let mut given =
                offers.filter(|(_, offer)| resources.iter().any(|assigned| assigned.flavor == offer.flavor.name));
            Some((need.pod_set, given.find_map(|(flavor, _)| self.mismatch(layout, need, flavor, nodes))?))
        };
        self.class.needs.iter().filter_map(of_need).collect()
    }

    /// None if its pods fit the nodes of every flavor under `Warn` that they may take.
    pub(crate) fn options(&self, layout: &Layout, nodes: &NodeCache) -> Option<FlavorOptions> {
        if !is_sized(layout, self.queue, &self.workload, nodes) {
            return None;
        }
        let sort = |need| (need, self.classify_flavors(layout, need, nodes));
        let needs: SmallVec<[_; 2]> = self.class.needs.iter().map(sort).collect();
        if needs.iter().all(|(_, fit)| fit.mismatched == 0) {
            return None;
        }
        let fits_no_node = |fit: &FlavorFit| fit.usable == 0 && fit.mismatched != 0;
        let is_schedulable = !needs.iter().any(|(_, fit)| fits_no_node(fit));
        let fitting = |(need, fit): &(&Need, FlavorFit)| need.flavors & !fit.mismatched;
        let provisional = |entry @ (_, fit): &(&Need, FlavorFit)| match (fits_no_node(fit), fit.growable) {
            (true, 0) => fit.mismatched,
            (true, growable) => growable,
            (false, growable) if is_schedulable => fitting(entry) | growable,
            (false, _) => fitting(entry),
        };
        let has_more = !is_schedulable || needs.iter().any(|(_, fit)| fit.growable != 0);
        Some(FlavorOptions {
            ordinary: is_schedulable.then(|| needs.iter().map(fitting).collect()),
            provisional: has_more.then(|| needs.iter().map(provisional).collect()),
            awaits_pool: needs.iter().all(|(_, fit)| !fits_no_node(fit) || fit.growable != 0),
        })
    }

    fn classify_flavors(&self, layout: &Layout, need: &Need, nodes: &NodeCache) -> FlavorFit {
        let (queue, mut fit) = (&layout.queues[self.queue], FlavorFit::default());
        let profile = self.workload.pod_sets[need.pod_set].profile.as_deref();
        for (index, slots) in queue.slots[need.group].iter().enumerate().filter(|(index, _)| need.allows(*index)) {
            let flavor = &*queue.spec.groups[need.group].flavors[index].flavor;
            let ceiling = |resource: usize| layout.limits(self.queue, slots[resource]).ceiling;
            let has_quota = need.resources.iter().all(|&(resource, size)| self.min_sizes[size] <= ceiling(resource));
            if let Some(mismatch) = self.mismatch(layout, need, index, nodes) {
                fit.mismatched |= 1 << index;
                fit.growable |= u64::from(has_quota && flavor.shapes.is_empty() && mismatch.lacks_pool()) << index;
                continue;
            }
            let is_refused = profile.is_some_and(|profile| {
                flavor.node_check(Some(profile)) > NodeCheck::None
                    && nodes.size_mismatch(profile, &queue.spec, (need.group, flavor)).is_some()
            });
            fit.usable |= u64::from(has_quota && !is_refused) << index;
        }
        fit
    }

    /// The same Workload, kept to these flavors.
    pub(crate) fn restricted(&self, masks: &Masks) -> Arc<Self> {
        let mut pending = self.clone();
        let needs = &mut Arc::make_mut(&mut pending.class).needs;
        needs.iter_mut().zip(masks).for_each(|(need, mask)| need.flavors = *mask);
        Arc::new(pending)
    }
}
