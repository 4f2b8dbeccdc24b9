//! Warns of quotas that a change would set below the current usage.

use std::collections::{BTreeMap, BTreeSet};

use berth_engine::{Amount, Cluster, Engine, Name, ResourceGroup};
use berth_model::amounts::in_words;

/// The kind and name of a ClusterQueue or a cohort, then a flavor and a resource.
type Key = (&'static str, Name, Name, Name);

/// What one queue or cohort uses of one flavor's resource.
#[derive(Clone, Copy)]
struct Load {
    uses: Amount,
    owns: Amount,
    /// The borrowing limit. None if only the cohort's quota limits borrowing.
    may_borrow: Option<Amount>,
}

/// The loads that are above their nominal quota.
pub(super) struct Loads(BTreeMap<Key, Load>);

impl Load {
    fn borrows(self) -> Amount {
        self.uses - self.owns
    }

    fn excess(self) -> Amount {
        self.may_borrow.map_or(0, |limit| (self.borrows() - limit).max(0))
    }
}

fn quota_in(groups: &[ResourceGroup], flavor: &str, resource: &str) -> Option<berth_engine::Quota> {
    groups.iter().find_map(|group| {
        let place = group.resources.iter().position(|name| **name == *resource)?;
        group.flavors.iter().find(|offer| *offer.flavor.name == *flavor)?.quotas.get(place).copied()
    })
}

impl Loads {
    pub(super) fn of(cluster: &Cluster, engine: &Engine) -> Self {
        let mut loads = BTreeMap::new();
        for (id, _) in engine.admitted() {
            let Some((workload, allocation)) = engine.workload(id).zip(engine.allocation(id)) else { continue };
            let Some(queue) = cluster.queues.get(&workload.queue) else { continue };
            for grant in allocation.admission.resources() {
                let key = ("ClusterQueue", workload.queue.clone(), grant.flavor.clone(), grant.resource.clone());
                let load = loads.entry(key).or_insert_with(|| {
                    let quota = quota_in(&queue.groups, &grant.flavor, &grant.resource);
                    let may_borrow =
                        quota.filter(|_| queue.cohort.is_some()).map_or(Some(0), |quota| quota.borrowing_limit);
                    Load { uses: 0, owns: quota.map_or(0, |quota| quota.nominal), may_borrow }
                });
                load.uses = load.uses.saturating_add(grant.amount);
            }
        }
        let parents = cluster.cohorts.values().filter_map(|cohort| cohort.parent.as_ref());
        let named = cluster.queues.values().filter_map(|queue| queue.cohort.as_ref()).chain(parents);
        for name in BTreeSet::from_iter(named) {
            let child = cluster.cohorts.get(name).filter(|cohort| cohort.parent.is_some());
            for balance in engine.balances(name, false) {
                let limit = |groups| quota_in(groups, &balance.flavor, &balance.resource)?.borrowing_limit;
                let may_borrow = child.map_or(Some(0), |cohort| limit(&cohort.groups));
                let load = Load { uses: balance.uses, owns: balance.owns, may_borrow };
                loads.insert(("Cohort", name.clone(), balance.flavor, balance.resource), load);
            }
        }
        loads.retain(|_, load| load.borrows() > 0);
        Self(loads)
    }

    /// One warning for each quota that is exceeded by more than it was `before`. The same Workloads run in both.
    pub(super) fn warnings(&self, before: &Self) -> Vec<String> {
        let warning = |(key @ (kind, name, flavor, resource), load): (&Key, &Load)| {
            let (old, amount) = (before.0.get(key), |amount| in_words(resource, amount));
            let uses = format!("{kind} {name} uses {} of flavor {flavor}", amount(load.uses));
            if load.excess() > old.map_or(0, |old| old.excess()) {
                let (excess, most) = (amount(load.excess()), amount(load.uses - load.excess()));
                return Some(format!(
                    "{uses}, which would be {excess} over its limit of {most}. A lower quota evicts no job by itself, but \
                     another queue may preempt jobs to get its own quota. Waiting jobs get none of this \
                     resource until enough running jobs have ended or are preempted"
                ));
            }
            (load.excess() == 0 && load.borrows() > old.map_or(0, |old| old.borrows())).then(|| {
                format!(
                    "{uses}, which would be {} over its quota of {}. Its jobs keep running on borrowed quota, and may \
                     be preempted when the lender reclaims that quota",
                    amount(load.borrows()),
                    amount(load.owns)
                )
            })
        };
        self.0.iter().filter_map(warning).collect()
    }
}
