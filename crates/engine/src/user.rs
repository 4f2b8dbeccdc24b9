//! The rules that a queue has for each of its users: a limit on what one user holds, and a ranking by past usage.

use std::sync::Arc;

use crate::{Amount, ClusterQueue, Name, PODS, Time, Workload};

/// In a [`UserLimit`], this stands for the number of jobs.
pub const JOBS: &str = "jobs";

/// The most that one user may hold in a queue of each resource, summed over all flavors.
pub type UserLimit = Arc<[(Name, Amount)]>;

/// The user of a Workload, with the rules that the Workload's LocalQueue has for its users.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct User {
    /// Empty if it is not known. No limit applies then, and all such Workloads of a LocalQueue are ranked as one user's.
    pub name: Name,
    /// As `namespace/name`.
    pub local_queue: Name,
    pub limit: Option<UserLimit>,
    pub ranking: Option<UserRanking>,
}

/// Within its LocalQueue, the user with the least recent usage goes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UserRanking {
    /// The name under which the user's usage of this LocalQueue is kept.
    pub account: Name,
    pub half_life: Time,
}

/// One resource of a limit that applies to a Workload.
#[derive(Clone, Copy)]
pub(crate) struct Cap<'a> {
    pub(crate) user: &'a Name,
    /// None if the limit is the ClusterQueue's.
    pub(crate) local_queue: Option<&'a Name>,
    pub(crate) resource: &'a Name,
    pub(crate) most: Amount,
}

/// A limit that keeps a Workload from starting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExceededLimit {
    pub user: Name,
    /// As `namespace/name`. None if the limit is the ClusterQueue's.
    pub local_queue: Option<Name>,
    pub resource: Name,
    pub most: Amount,
    /// What the user's other Workloads hold.
    pub held: Amount,
    /// With the fewest pods that the Workload accepts.
    pub asked: Amount,
}

impl ExceededLimit {
    /// Whether the Workload would exceed the limit even if its user held nothing else.
    pub fn is_too_large(&self) -> bool {
        self.asked > self.most
    }
}

impl Workload {
    pub(crate) fn ranking(&self) -> Option<&UserRanking> {
        self.user.as_ref()?.ranking.as_ref()
    }

    /// Its LocalQueue, if that ranks its users.
    pub(crate) fn ranking_queue(&self) -> Option<&Name> {
        self.user.as_ref().filter(|user| user.ranking.is_some()).map(|user| &user.local_queue)
    }

    /// What the limits of its LocalQueue and of its ClusterQueue allow its user.
    pub(crate) fn caps<'a>(&'a self, queue: &'a ClusterQueue) -> impl Iterator<Item = Cap<'a>> {
        self.user.iter().filter(|user| !user.name.is_empty()).flat_map(move |user| {
            let limits = [(Some(&user.local_queue), &user.limit), (None, &queue.user_limit)];
            limits.into_iter().flat_map(move |(local_queue, limit)| {
                let amounts = limit.iter().flat_map(|limit| limit.iter());
                amounts.map(move |(resource, most)| Cap { user: &user.name, local_queue, resource, most: *most })
            })
        })
    }

    /// For each pod set, the fewest pods that it starts with.
    pub(crate) fn min_counts(&self) -> impl Iterator<Item = u32> + Clone {
        self.pod_sets.iter().map(|pods| pods.min_count.min(pods.count))
    }

    /// What it would hold of a resource of a limit, with so many pods in each pod set.
    pub(crate) fn demand(&self, resource: &str, counts: impl Iterator<Item = u32>) -> Amount {
        match resource {
            JOBS => Amount::from(!self.is_part_of_job),
            PODS => counts.map(Amount::from).sum(),
            _ => {
                let requests = self.pod_sets.iter().zip(counts).flat_map(|(pods, count)| {
                    let of_resource = pods.requests.iter().filter(|(name, _)| name.eq_ignore_ascii_case(resource));
                    of_resource.map(move |(name, each)| pods.amount(name, *each, count))
                });
                requests.sum()
            }
        }
    }
}
