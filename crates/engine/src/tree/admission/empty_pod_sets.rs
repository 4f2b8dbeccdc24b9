//! The flavor for a pod set of count zero.
//!
//! Such a pod set fits every flavor. But the job is started with that flavor's node selector, and its later pods are
//! bound to it. So the choice goes by what a first pod would need, and not by what is free at the moment.

use super::flavors::FlavorAssigner;
use crate::pod::NodeCheck;
use crate::tree::pending::Need;
use crate::tree::quota::ledger::Usage;
use crate::{CapacityCheck, Flavor, NodeMismatch};

/// What a first pod would find on a flavor, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FirstPodFit {
    OwnQuota,
    MustBorrow,
    /// It has the quota, but no node of the kind that the pod needs. An autoscaler may add one.
    NoNodeYet,
    NeverFits,
}

impl FlavorAssigner<'_> {
    /// The first flavor that suits a first pod best, beside what the Workload's other pod sets use. None if the pods
    /// accept no flavor. A flavor that they never fit will do if there is no other, so that the rest of the job can
    /// run.
    pub(crate) fn flavor_to_grow_on(&self, need: &Need, others: &Usage) -> Option<usize> {
        let flavors = 0..self.layout.queues[self.pending.queue].slots[need.group].len();
        let allowed = flavors.filter(|&flavor| need.allows(flavor));
        allowed.min_by_key(|&flavor| need.has_choice().then(|| self.first_pod_fit(need, flavor, others)))
    }

    fn first_pod_fit(&self, need: &Need, flavor: usize, others: &Usage) -> FirstPodFit {
        let (layout, pending) = (self.layout, self.pending);
        let queue = &layout.queues[pending.queue];
        let of_quota =
            need.resources.iter().filter(|(_, size)| pending.amount(*size, 1) > 0).map(|&(resource, size)| {
                let slot = queue.slots[need.group][flavor][resource];
                let limits = layout.limits(pending.queue, slot);
                match others.get(slot).saturating_add(pending.amount(size, 1)) {
                    amount if amount <= limits.quota => FirstPodFit::OwnQuota,
                    amount if amount <= limits.ceiling => FirstPodFit::MustBorrow,
                    _ => FirstPodFit::NeverFits,
                }
            });
        let flavor = &queue.spec.groups[need.group].flavors[flavor].flavor;
        let of_nodes = self.mismatch_of_one_pod(need, flavor).map(|mismatch| {
            if mismatch.lacks_pool() && flavor.shapes.is_empty() {
                FirstPodFit::NoNodeYet
            } else {
                FirstPodFit::NeverFits
            }
        });
        of_quota.chain(of_nodes).max().unwrap_or(FirstPodFit::OwnQuota)
    }

    /// Why no node of the flavor could hold one pod, if the flavor's nodes are checked at all.
    fn mismatch_of_one_pod(&self, need: &Need, flavor: &Flavor) -> Option<NodeMismatch> {
        let profile = self.pending.workload.pod_sets[need.pod_set].profile.as_deref()?;
        let is_checked = flavor.node_check(Some(profile)) > NodeCheck::None
            || (flavor.check == CapacityCheck::Warn && !flavor.awaits_nodes);
        if !is_checked || !self.nodes.knows_sizes() {
            return None;
        }
        self.nodes.size_mismatch(profile, &self.layout.queues[self.pending.queue].spec, (need.group, flavor))
    }
}
