//! Decides which Workload is charged for a ResourceClaim that the pods of several name.
//!
//! Each ClusterQueue pays for a claim once. While none of its Workloads that name the claim holds quota, each needs
//! quota for it. Then one of those that hold quota is charged, and when that one ends, the next. The stored admission
//! cannot say so, since it never changes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use berth_engine::{Admission, AssignedResource, Name, PodSet, Time};
use rustc_hash::FxHashMap;

use crate::ids::{NamespacedName, WorkloadId};
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::{FINISHED, QUOTA_RESERVED};
use crate::store::Store;

#[derive(Default)]
struct Users {
    waiting: BTreeSet<WorkloadId>,
    holding: BTreeMap<WorkloadId, (Name, Rank)>,
    /// By ClusterQueue.
    payers: BTreeMap<Name, (Rank, WorkloadId)>,
}

/// The payer is the one that would be preempted last, since preempting another does not free the devices.
type Rank = (Reverse<i32>, Option<Time>);

impl Users {
    fn choose_payers(&self) -> BTreeMap<Name, (Rank, WorkloadId)> {
        let mut payers = BTreeMap::new();
        for (id, (queue, rank)) in &self.holding {
            let payer = payers.entry(queue.clone()).or_insert((*rank, *id));
            *payer = (*rank, *id).min(*payer);
        }
        payers
    }
}

#[derive(Default)]
pub(super) struct SharedClaims(FxHashMap<NamespacedName, Users>);

fn claims(stored: &StoredWorkload) -> impl Iterator<Item = &str> {
    stored.spec.pod_sets.iter().flat_map(|pods| pods.shared_claims())
}

impl SharedClaims {
    /// `is_gone` if this version of the Workload no longer exists. Returns the other Workloads whose charge has changed.
    pub(super) fn update(
        &mut self,
        id: WorkloadId,
        stored: &StoredWorkload,
        is_gone: bool,
        store: &Store,
    ) -> Vec<WorkloadId> {
        let (mut changed, reclaimable) =
            (Vec::new(), store.catalog.effective_reclaimable(&stored.status.reclaimable_pods));
        for claim in claims(stored) {
            let key = (stored.meta.namespace.clone(), claim.into());
            let users = self.0.entry(key.clone()).or_default();
            users.waiting.remove(&id);
            let held_before = users.holding.remove(&id);
            // A pod set without pods is charged nothing.
            let is_used = stored
                .spec
                .pod_sets
                .iter()
                .any(|pods| pods.unfinished(reclaimable) > 0 && pods.shared_claims().any(|name| name == claim));
            if is_used && !is_gone && !stored.is(FINISHED) {
                let rank = (Reverse(stored.spec.priority), stored.true_since(QUOTA_RESERVED));
                match stored.admission() {
                    Some(admission) => _ = users.holding.insert(id, (Name::from(&*admission.cluster_queue), rank)),
                    None => _ = users.waiting.insert(id),
                }
            }
            if held_before.as_ref() != users.holding.get(&id) {
                let payers = users.choose_payers();
                let before = std::mem::replace(&mut users.payers, payers);
                changed.extend(before.values().chain(users.payers.values()).map(|(_, payer)| *payer));
                changed.extend(users.waiting.iter().filter(|_| before.keys().ne(users.payers.keys())));
            }
            if users.waiting.is_empty() && users.holding.is_empty() {
                self.0.remove(&key);
            }
        }
        changed.retain(|other| *other != id);
        changed
    }

    /// The Workload's claims that another Workload is charged for.
    pub(super) fn paid_by_others<'a>(&self, id: WorkloadId, stored: &'a StoredWorkload, queue: &str) -> Vec<&'a str> {
        let payer =
            |claim: &str| Some(self.0.get(&(stored.meta.namespace.clone(), claim.into()))?.payers.get(queue)?.1);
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
        let (catalog, paid) = (&store.catalog, self.paid_by_others(id, stored, queue));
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
