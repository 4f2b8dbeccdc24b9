//! Who uses how much of which pool. Amounts are in CPUs, GiB or devices.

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
    /// Closed nodes included.
    pub capacity: f64,
    /// The part of it that takes no new pods at present.
    #[serde(default)]
    pub closed: Option<UnavailableNodes>,
    /// Of all ClusterQueues and cohorts.
    pub quota: f64,
    /// By all teams, those too that the asker may not know.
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
    /// Workloads that hold quota.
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
        let own = self.uses.iter().find(|own| (&own.flavor, &own.resource) == (&pool.flavor, &pool.resource));
        own.map_or(0.0, |own| own.amount)
    }
}
