//! The stored form of the past usage that ranks users and borrowers. It is read only when Berth starts.

use std::collections::BTreeMap;

use berth_engine::{Borrower, Name, PastBorrowing, PastUsage, Time, UsageSnapshot};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::moment;
use crate::amounts::unit;

/// Half of what a ConfigMap holds. The users who have used least are left out beyond it.
const MAX_BYTES: usize = 512 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredPastUsage {
    pub at: Timestamp,
    /// The ClusterQueue, `namespace/LocalQueue/user`, and the moving average of the CPUs, GiB or devices held.
    users: Vec<(Name, Name, BTreeMap<Name, f64>)>,
    /// The moving average of what each has borrowed, in per mille of what its cohort can lend.
    cluster_queues: BTreeMap<Name, f64>,
    cohorts: BTreeMap<Name, f64>,
}

impl StoredPastUsage {
    pub fn of(PastUsage { users, borrowers }: PastUsage, now: Time) -> Self {
        let mut stored = Self { at: moment(now), ..Self::default() };
        for (member, PastBorrowing { per_mille, .. }) in borrowers {
            match member {
                Borrower::ClusterQueue(name) => stored.cluster_queues.insert(name, per_mille),
                Borrower::Cohort(name) => stored.cohorts.insert(name, per_mille),
            };
        }
        for ((queue, account), UsageSnapshot { consumed, .. }) in users {
            let in_units = consumed.into_iter().map(|(resource, amount)| (resource.clone(), amount / unit(&resource)));
            stored.users.push((queue, account, in_units.collect()));
        }
        stored.users.sort_by(|(.., a), (.., b)| b.values().sum::<f64>().total_cmp(&a.values().sum()));
        let mut bytes = 0;
        stored.users.retain(|user| {
            bytes += serde_json::to_string(user).map_or(0, |text| text.len());
            bytes <= MAX_BYTES
        });
        stored
    }

    pub fn for_engine(&self) -> PastUsage {
        let at = self.at.as_millisecond();
        let users = self.users.iter().map(|(queue, account, consumed)| {
            let consumed = consumed.iter().map(|(resource, units)| (resource.clone(), units * unit(resource)));
            ((queue.clone(), account.clone()), UsageSnapshot { at, consumed: consumed.collect() })
        });
        let queues = self.cluster_queues.iter().map(|(name, past)| (Borrower::ClusterQueue(name.clone()), past));
        let cohorts = self.cohorts.iter().map(|(name, past)| (Borrower::Cohort(name.clone()), past));
        let borrowers = queues.chain(cohorts).map(|(member, &per_mille)| (member, PastBorrowing { at, per_mille }));
        PastUsage { users: users.collect(), borrowers: borrowers.collect() }
    }
}
