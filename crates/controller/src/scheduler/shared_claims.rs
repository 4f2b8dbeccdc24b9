//! Decides which Workload is charged for a ResourceClaim that the pods of several name.
//!
//! While no Workload that names a claim holds quota, each needs quota for it. Then one of those that hold quota is
//! charged, and when that one ends, the next. The stored admission cannot say so, since it never changes.

use std::collections::BTreeSet;

use berth_engine::{Admission, AssignedResource, PodSet};
use rustc_hash::FxHashMap;

use crate::ids::{NamespacedName, WorkloadId};
use crate::lifecycle::StoredWorkload;
use crate::store::Store;

#[derive(Default)]
struct Users {
    waiting: BTreeSet<WorkloadId>,
    holding: BTreeSet<WorkloadId>,
}

#[derive(Default)]
pub(super) struct SharedClaims(FxHashMap<NamespacedName, Users>);

fn claims(stored: &StoredWorkload) -> impl Iterator<Item = &str> {
    stored.spec.pod_sets.iter().flat_map(|pods| pods.shared_claims())
}

impl SharedClaims {
    /// `holds_quota` is None if the Workload is gone. Returns the other Workloads whose charge has changed.
    pub(super) fn update(
        &mut self,
        id: WorkloadId,
        stored: &StoredWorkload,
        holds_quota: Option<bool>,
    ) -> Vec<WorkloadId> {
        let mut changed = Vec::new();
        for claim in claims(stored) {
            let key = (stored.meta.namespace.clone(), claim.into());
            let users = self.0.entry(key.clone()).or_default();
            let before = users.holding.first().copied();
            users.waiting.remove(&id);
            users.holding.remove(&id);
            holds_quota.map(|holds| if holds { users.holding.insert(id) } else { users.waiting.insert(id) });
            let after = users.holding.first().copied();
            if before != after {
                changed.extend(before.into_iter().chain(after));
                changed.extend(users.waiting.iter().filter(|_| before.is_none() || after.is_none()));
            }
            if users.waiting.is_empty() && after.is_none() {
                self.0.remove(&key);
            }
        }
        changed.retain(|other| *other != id);
        changed
    }

    /// The Workload's claims that another Workload is charged for.
    pub(super) fn paid_by_others<'a>(&self, id: WorkloadId, stored: &'a StoredWorkload) -> Vec<&'a str> {
        let payer = |claim: &str| self.0.get(&(stored.meta.namespace.clone(), claim.into()))?.holding.first().copied();
        claims(stored).filter(|claim| payer(claim).is_some_and(|payer| payer != id)).collect()
    }

    /// Makes the admission hold the claims that the Workload is charged for, and no others.
    pub(super) fn correct(
        &self,
        id: WorkloadId,
        stored: &StoredWorkload,
        (queue, admission): (&str, &mut Admission),
        store: &Store,
    ) {
        let (catalog, paid) = (&store.catalog, self.paid_by_others(id, stored));
        let pod_sets = |pays_for: &dyn Fn(&str) -> bool| {
            catalog.pod_sets_paying_for(&stored.meta.namespace, &stored.spec, &stored.status.reclaimable_pods, pays_for)
        };
        let (Ok(at_most), Ok(due)) = (pod_sets(&|_| true), pod_sets(&|claim| !paid.contains(&claim))) else { return };
        for ((at_most, due), assignment) in at_most.iter().zip(due.iter()).zip(&mut admission.pod_sets) {
            for (resource, _) in &at_most.shared {
                let amount = amount_of(due, resource, assignment.count);
                if let Some(held) = assignment.resources.iter_mut().find(|held| held.resource == *resource) {
                    held.amount = amount;
                } else if let Some(flavor) =
                    catalog.flavor_for((queue, resource), None, |_| true).filter(|_| amount > 0)
                {
                    assignment.resources.push(AssignedResource { resource: resource.clone(), flavor, amount });
                }
            }
        }
    }
}

pub(super) fn has_any(stored: &StoredWorkload) -> bool {
    claims(stored).next().is_some()
}

fn amount_of(pods: &PodSet, resource: &str, count: u32) -> i128 {
    pods.requests
        .iter()
        .find(|(name, _)| **name == *resource)
        .map_or(0, |(_, each)| pods.amount(resource, *each, count))
}
