//! Checks the scheduler: recounts usage from the Workloads and the queues' specs, without using the ledgers.

use std::collections::BTreeMap;

use super::Entry;
use crate::cluster::amount_of;
use crate::{Amount, Cluster, Engine, JOBS, MAX_QUOTA, MAX_REQUEST, Name, PODS, Quota, ResourceGroup, WorkloadId};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Violation {
    /// A queue or cohort uses more than it may. Lowering a quota under running work does this; no decision may.
    OverQuota { member: Name, flavor: Name, resource: Name, excess: Amount },
    /// A user holds more than a queue allows each user. As with `OverQuota`, no decision may cause this.
    OverUserLimit { user: Name, queue: Name, resource: Name, excess: Amount },
    /// The scheduler's ledger differs from the recount.
    LedgerMismatch { member: Name, flavor: Name, resource: Name, booked: Amount, counted: Amount },
    /// Running Workloads hold room that an active advance reservation has for others, or for maintenance.
    InReservedRoom { reservation: Name },
    /// The Workload's trial run is over, and it has neither been evicted nor been allowed to run on.
    TrialOverrun(WorkloadId),
}

/// A flavor and a resource.
type Key = (Name, Name);

#[derive(Clone, Copy, Default)]
struct Account {
    terms: Quota,
    owned: Amount,
    used: Amount,
}

type Accounts = BTreeMap<Key, Account>;

fn open_accounts(groups: &[ResourceGroup]) -> Accounts {
    let mut accounts = Accounts::new();
    for group in groups {
        for offer in &group.flavors {
            for (resource, &terms) in group.resources.iter().zip(&offer.quotas) {
                let account = Account { terms, owned: terms.nominal.clamp(0, MAX_QUOTA), used: 0 };
                accounts.insert((offer.flavor.name.clone(), resource.clone()), account);
            }
        }
    }
    accounts
}

/// Queues, then cohorts, as a tree numbers them. Each comes with its parent and its distance from the root.
fn members(spec: &Cluster) -> Vec<(Option<usize>, usize, Accounts)> {
    let number = |name: &Name| spec.cohorts.keys().position(|other| other == name).map(|at| spec.queues.len() + at);
    let queues = spec.queues.values().map(|queue| (&queue.cohort, &queue.groups));
    let all = queues.chain(spec.cohorts.values().map(|cohort| (&cohort.parent, &cohort.groups)));
    all.map(|(parent, groups)| {
        let depth =
            parent.as_ref().and_then(|parent| spec.cohort_path(parent).ok()).map_or(0, |cohort_path| cohort_path.len());
        (parent.as_ref().and_then(number), depth, open_accounts(groups))
    })
    .collect()
}

impl Engine {
    /// Takes time in proportion to all Workloads.
    pub fn audit(&self) -> Vec<Violation> {
        let mut in_use = BTreeMap::<&Name, BTreeMap<Key, Amount>>::new();
        for entry in self.entries.values() {
            for assigned in entry.allocation.iter().flat_map(|allocation| allocation.admission.resources()) {
                let key = (assigned.flavor.clone(), assigned.resource.clone());
                *in_use.entry(&entry.workload.queue).or_default().entry(key).or_default() +=
                    assigned.amount.clamp(0, MAX_REQUEST);
            }
        }
        let mut violations = self.audit_user_limits();
        for tree in &self.trees {
            let mut members = members(&tree.layout.spec);
            for (queue, (.., accounts)) in tree.layout.spec.queues.keys().zip(&mut members) {
                for (key, used) in in_use.remove(queue).unwrap_or_default() {
                    accounts.entry(key).or_default().used = used;
                }
            }
            let mut deepest_first: Vec<_> = (0..members.len()).collect();
            deepest_first.sort_by_key(|&index| std::cmp::Reverse(members[index].1));
            for index in deepest_first {
                let (parent, accounts) = (members[index].0, std::mem::take(&mut members[index].2));
                for (key, Account { terms, owned, used }) in accounts {
                    let (member, (flavor, resource)) = (tree.layout.name(index).clone(), key.clone());
                    let limit = if parent.is_some() { terms.borrowing_limit } else { Some(0) };
                    let excess = limit.map_or(0, |limit| used - owned - limit.clamp(0, MAX_QUOTA));
                    match tree.used(index, &flavor, &resource) {
                        Some(booked) if booked != used => {
                            violations.push(Violation::LedgerMismatch {
                                member,
                                flavor,
                                resource,
                                booked,
                                counted: used,
                            });
                        }
                        _ if excess > 0 => violations.push(Violation::OverQuota { member, flavor, resource, excess }),
                        _ => {}
                    }
                    if let Some(parent) = parent {
                        let lent = terms.lending_limit.map_or(owned, |limit| limit.clamp(0, owned));
                        let pooled = members[parent].2.entry(key).or_default();
                        pooled.owned += lent;
                        pooled.used += (used - (owned - lent)).max(0);
                    }
                }
            }
        }
        violations
    }

    /// Checks what time alone can break, so call it straight after [`Self::schedule`].
    pub fn audit_plans(&self) -> Vec<Violation> {
        let running = Vec::from_iter(self.entries.iter().filter_map(|(id, entry)| {
            let (workload, allocation) = entry.held().filter(|(_, allocation)| !allocation.evicted)?;
            Some((
                *id,
                workload,
                allocation,
                self.queue(&workload.queue)?,
                self.now - allocation.started.unwrap_or(allocation.since),
            ))
        }));
        let overruns = running.iter().filter(|(_, _, held, queue, run)| held.is_trial && Some(*run) >= queue.trial_run);
        let mut violations = Vec::from_iter(overruns.map(|(id, ..)| Violation::TrialOverrun(*id)));

        for room in
            self.reserved_rooms().iter().filter(|room| room.is_in_force() && room.reservation.is_active_at(self.now))
        {
            let reservation = &room.reservation;
            // The caller stops a Workload that has reached its time limit.
            let others = running.iter().filter(|(_, workload, _, queue, run)| {
                !reservation.local_queues.contains(&workload.local_queue)
                    && queue.time_left(workload).is_none_or(|left| *run < left)
            });
            let used = |resource: &Name| -> Amount {
                let held = others.clone().flat_map(|(_, _, allocation, ..)| allocation.admission.resources());
                held.filter(|held| held.flavor == reservation.flavor.name && held.resource == *resource)
                    .map(|held| held.amount)
                    .sum()
            };
            let is_violated = match room.nodes.as_ref().map(|nodes| self.nodes.workloads_on(nodes)) {
                Some(on_nodes) => others.clone().any(|(id, ..)| on_nodes.contains(id)),
                None => room
                    .amounts
                    .iter()
                    .any(|(resource, amount)| used(resource) > (amount_of(&room.capacity, resource) - amount).max(0)),
            };
            violations.extend(is_violated.then(|| Violation::InReservedRoom { reservation: reservation.name.clone() }));
        }
        violations
    }

    fn audit_user_limits(&self) -> Vec<Violation> {
        let mut excesses = BTreeMap::new();
        for (workload, allocation) in self.entries.values().filter_map(Entry::held) {
            for cap in self.queue(&workload.queue).into_iter().flat_map(|queue| workload.caps(queue)) {
                let of_resource =
                    allocation.admission.resources().filter(|assigned| assigned.resource == *cap.resource);
                *excesses.entry((cap.user, &workload.queue, cap.local_queue, cap.resource)).or_insert(-cap.most) +=
                    match &**cap.resource {
                        JOBS => Amount::from(!workload.is_part_of_job),
                        PODS => Amount::from(allocation.admission.pods()),
                        _ => of_resource.map(|assigned| assigned.amount.clamp(0, MAX_REQUEST)).sum(),
                    };
            }
        }
        let exceeded = excesses.into_iter().filter(|(_, excess)| *excess > 0);
        Vec::from_iter(exceeded.map(|((user, queue, local_queue, resource), excess)| {
            let (user, queue, resource) = (user.clone(), local_queue.unwrap_or(queue).clone(), resource.clone());
            Violation::OverUserLimit { user, queue, resource, excess }
        }))
    }
}
