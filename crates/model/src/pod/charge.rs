//! The parts of an existing pod that decide what it is charged: its requests, its claims, and the queues that its
//! labels name.

use berth_api::config::ResourceSettings;
use berth_engine::{Amount, Name};

use super::{Amounts, Claim, charged, exceeds};

/// Many pods have equal values, so callers may share one copy among them.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct PodCharge {
    pub(crate) requests: Amounts,
    pub(crate) claims: Box<[Claim]>,
    /// The two queues come from the labels that an admission adds. A user can write those labels too, so they must be
    /// checked.
    pub local_queue: Option<Name>,
    pub cluster_queue: Option<Name>,
}

impl PodCharge {
    /// Whether it requests more of anything than `other` does.
    pub fn exceeds(&self, other: &Self) -> bool {
        exceeds(&self.requests, &other.requests)
    }

    /// What it is charged, leaving out claimed devices.
    pub(crate) fn without_claims(&self, rules: &ResourceSettings) -> Vec<(Name, Amount)> {
        charged(self.requests.clone(), rules)
    }
}
