//! The `top` report: each team's usage of each pool. Amounts are in CPUs, GiB or devices.

use berth_engine::Name;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Top {
    pub at: Timestamp,
    /// Accelerators first.
    pub pools: Vec<Pool>,
    pub teams: Vec<Team>,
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
    /// The number of Workloads that hold quota.
    pub running: i32,
    pub waiting: i32,
    pub uses: Vec<TeamUsage>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TeamUsage {
    pub flavor: Name,
    pub resource: Name,
    pub amount: f64,
}

impl Team {
    pub fn amount_in(&self, pool: &Pool) -> f64 {
        let usage = self.uses.iter().find(|usage| (&usage.flavor, &usage.resource) == (&pool.flavor, &pool.resource));
        usage.map_or(0.0, |usage| usage.amount)
    }
}
