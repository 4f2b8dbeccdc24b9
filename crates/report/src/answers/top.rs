//! The `top` report: each team's usage of each pool. Amounts are in CPUs, GiB or devices.

use std::cmp::Ordering;

use berth_engine::Name;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ReservationSummary;

#[derive(Debug, Serialize, Deserialize)]
pub struct Top {
    pub at: Timestamp,
    /// Accelerators first.
    pub pools: Vec<Pool>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<FreeDevices>,
    /// The workers of MultiKueue.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<WorkerSummary>,
    pub teams: Vec<Team>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reservations: Vec<ReservationSummary>,
}

/// The claimable devices of one kind, on the nodes of one flavor that take pods. Partitions overlap, so the numbers of
/// different kinds do not add up.
#[derive(Debug, Serialize, Deserialize)]
pub struct FreeDevices {
    pub flavor: Name,
    /// Such as `3g.40gb`.
    pub device: Name,
    /// How many could be allocated now.
    pub free: u32,
    /// How many could be if no device were in use.
    pub when_empty: u32,
}

/// A worker of MultiKueue, as far as the queues that the caller may see use it.
#[derive(Debug, Serialize, Deserialize)]
pub struct WorkerSummary {
    pub name: Name,
    /// `Active`, `Cordoned`, `Draining`, `Unreachable` or `Connecting`.
    pub state: String,
    /// The manager's jobs that run there, and that wait there.
    pub running: usize,
    pub waiting: usize,
    /// Of the worker's ClusterQueues. The use includes the worker's own jobs.
    pub quotas: Vec<WorkerQuota>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct WorkerQuota {
    pub resource: Name,
    pub quota: f64,
    pub used: f64,
}

/// One resource of one flavor.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pool {
    pub flavor: Name,
    pub resource: Name,
    pub is_accelerator: bool,
    pub nodes: usize,
    /// Includes unavailable nodes.
    pub capacity: f64,
    /// The nodes that take no new pods at present.
    #[serde(default)]
    pub closed: Option<UnavailableNodes>,
    /// The sum over all ClusterQueues and cohorts.
    pub quota: f64,
    /// The sum over all teams, including those that the caller may not see.
    pub used: f64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UnavailableNodes {
    pub nodes: usize,
    pub capacity: f64,
    /// Such as `cordoned or not ready`.
    pub cause: String,
}

/// A LocalQueue.
#[derive(Debug, Serialize, Deserialize)]
pub struct Team {
    pub namespace: String,
    pub local_queue: String,
    pub cluster_queue: String,
    /// The number of admitted jobs whose pods run, or are stopping.
    pub running: i32,
    /// The number of admitted jobs that have no pods yet, or a pod that does not run.
    #[serde(default)]
    pub starting: i32,
    pub waiting: i32,
    /// Why the LocalQueue admits no job, if it is stopped or inactive.
    #[serde(default)]
    pub inactive_because: Option<String>,
    pub uses: Vec<TeamUsage>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TeamUsage {
    pub flavor: Name,
    pub resource: Name,
    pub amount: f64,
}

impl Top {
    /// The pools that represent each flavor: its accelerators or, if it has none, its CPUs, or else its other
    /// resources.
    pub fn main_pools(&self) -> Vec<&Pool> {
        Pool::main(&self.pools)
    }
}

impl Pool {
    pub fn main(pools: &[Self]) -> Vec<&Self> {
        let is_nominal =
            |pool: &Self| pool.used == 0.0 && (pool.quota == 0.0 || (pool.capacity == 0.0 && pool.nodes > 0));
        let rank = |pool: &Self| (is_nominal(pool), !pool.is_accelerator, &*pool.resource != "cpu");
        let is_main = |pool: &&Self| pools.iter().all(|other| other.flavor != pool.flavor || rank(other) >= rank(pool));
        pools.iter().filter(is_main).collect()
    }
}

impl Team {
    /// Compares by the accelerators that the teams hold in these pools, and then by the other resources.
    pub fn cmp_usage(&self, other: &Self, pools: &[&Pool]) -> Ordering {
        let by = |is_accelerator: bool| {
            let of_kind = || pools.iter().filter(|pool| pool.is_accelerator == is_accelerator);
            let held = |team: &Self| of_kind().map(|pool| team.amount_in(pool)).sum::<f64>();
            held(self).total_cmp(&held(other))
        };
        by(true).then_with(|| by(false))
    }

    pub fn amount_in(&self, pool: &Pool) -> f64 {
        let usage = self.uses.iter().find(|usage| (&usage.flavor, &usage.resource) == (&pool.flavor, &pool.resource));
        usage.map_or(0.0, |usage| usage.amount)
    }
}
