//! The request and response of `berth plan`: what would happen if some objects were applied now.

use std::collections::BTreeMap;

use berth_engine::Name;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::StartEstimate;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct PlanQuery {
    pub items: Vec<Value>,
    /// The ResourceQuotas of the items' namespaces, as the caller has read them. They are used for namespaces in which
    /// the controller knows of none.
    #[serde(default)]
    pub resource_quotas: Vec<Value>,
}

impl PlanQuery {
    /// The largest request that the API server accepts.
    pub const MAX_BYTES: usize = 3 << 20;
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub at: Timestamp,
    /// New jobs first.
    pub effects: Vec<Effect>,
    /// Counts of the effects in namespaces that the caller may not read.
    pub elsewhere: BTreeMap<PlanOutcome, usize>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Effect {
    pub namespace: Name,
    /// As `kind/name`.
    pub job: String,
    /// Whether the job is one of the plan's objects.
    pub is_new: bool,
    #[serde(rename = "fate")]
    pub outcome: PlanOutcome,
    pub detail: String,
    /// Set for a new job that is pending, or that starts only once its victims have stopped.
    pub start: Option<StartEstimate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanOutcome {
    Starts,
    Waits,
    Evicted,
    /// The job could never start. If it is running, it could not start again.
    Impossible,
    NotQueued,
}
