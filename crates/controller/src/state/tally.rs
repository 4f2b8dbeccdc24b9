//! What the statuses of queues report, counted from stored Workloads.

use std::sync::Arc;

use berth_api::resources::StopPolicy;
use berth_engine::{Admission, Amount, Name};
use berth_model::accounting::MAX_GRANT;
use berth_model::catalog::Catalog;
use rustc_hash::FxHashMap;

use super::State;
use super::directory::Key;
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::ADMITTED;
use crate::source::Source;

#[derive(Clone, PartialEq)]
pub(super) struct Contribution {
    local_queue: Key,
    cluster_queue: Name,
    /// None while it is pending.
    admission: Option<Arc<Admission>>,
    is_admitted: bool,
    /// Whether it is what pods use beyond their Workload, and so adds to the usage but counts as no Workload.
    is_excess: bool,
}

impl Contribution {
    pub(super) fn waits_in(&self) -> Option<&Name> {
        self.admission.is_none().then_some(&self.cluster_queue)
    }

    pub(super) fn of(stored: &StoredWorkload, held: Option<Arc<Admission>>, catalog: &Catalog) -> Option<Self> {
        let (cluster_queue, admission) = if let Some(admission) = stored.admission() {
            (&admission.cluster_queue, held)
        } else {
            let local = &catalog.local_queue(&stored.meta.namespace, &stored.spec.queue)?.spec;
            let is_counted =
                stored.is_pending() && stored.admission_gates.is_none() && local.stop_policy == StopPolicy::None;
            (is_counted.then_some(&local.cluster_queue)?, None)
        };
        Some(Self {
            local_queue: (stored.meta.namespace.clone(), stored.spec.queue.as_str().into()),
            cluster_queue: cluster_queue.as_str().into(),
            is_admitted: admission.is_some() && stored.is(ADMITTED),
            is_excess: false,
            admission,
        })
    }

    pub(super) fn of_excess(local_queue: Key, cluster_queue: Name, used: Arc<Admission>) -> Self {
        Self { local_queue, cluster_queue, admission: Some(used), is_admitted: true, is_excess: true }
    }
}

#[derive(Default)]
pub(super) struct Tally {
    pub(super) pending: i32,
    pub(super) reserving: i32,
    pub(super) admitted: i32,
    excesses: i32,
    /// By flavor and resource: what is reserved, and how much of that by admitted Workloads.
    usage: FxHashMap<(Name, Name), [Amount; 2]>,
}

impl Tally {
    fn count(&mut self, contribution: &Contribution, sign: i32) {
        let Some(admission) = &contribution.admission else { return self.pending += sign };
        let admitted = sign * i32::from(contribution.is_admitted);
        if contribution.is_excess {
            self.excesses += sign;
        } else {
            self.reserving += sign;
            self.admitted += admitted;
        }
        for grant in admission.resources() {
            let usage = self.usage.entry((grant.flavor.clone(), grant.resource.clone())).or_default();
            usage[0] += grant.amount.min(MAX_GRANT) * Amount::from(sign);
            usage[1] += grant.amount.min(MAX_GRANT) * Amount::from(admitted);
        }
    }

    /// Each flavor and resource of which anything is reserved, with how much.
    pub(super) fn reservations(&self) -> impl Iterator<Item = (&(Name, Name), Amount)> {
        self.usage.iter().map(|(pool, [reserved, _])| (pool, *reserved)).filter(|(_, amount)| *amount > 0)
    }

    pub(super) fn usage(&self, flavor: &str, resource: &str) -> [Amount; 2] {
        self.usage.get(&(flavor.into(), resource.into())).copied().unwrap_or_default()
    }
}

#[derive(Default)]
pub(super) struct Tallies(FxHashMap<(Source, Key), Tally>);

impl Tallies {
    pub(super) fn get(&self, source: Source, key: &Key) -> Option<&Tally> {
        self.0.get(&(source, key.clone()))
    }

    pub(super) fn of_cluster_queue(&self, name: &Name) -> Option<&Tally> {
        self.get(Source::ClusterQueue, &(Arc::default(), name.clone()))
    }
}

impl State {
    pub(super) fn recount(&mut self, old: Option<&Contribution>, new: Option<&Contribution>) {
        for (contribution, sign) in old.map(|old| (old, -1)).into_iter().chain(new.map(|new| (new, 1))) {
            let shared = (Source::ClusterQueue, (Arc::default(), contribution.cluster_queue.clone()));
            for queue in [(Source::LocalQueue, contribution.local_queue.clone()), shared] {
                let tally = self.tallies.0.entry(queue.clone()).or_default();
                tally.count(contribution, sign);
                if tally.pending == 0 && tally.reserving == 0 && tally.excesses == 0 {
                    self.tallies.0.remove(&queue);
                }
            }
            self.touch(Source::LocalQueue, &contribution.local_queue);
            self.touch_cluster_queue(&contribution.cluster_queue);
        }
    }
}
