//! What applying some objects would do now.

use std::collections::BTreeMap;

use berth_engine::Name;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::StartEstimate;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct PlanQuery {
    pub items: Vec<Value>,
    /// Those of the items' namespaces, as the asker has read them. They count where the controller may not list any.
    #[serde(default)]
    pub resource_quotas: Vec<Value>,
}

impl PlanQuery {
    /// What the API server takes in one request.
    pub const MAX_BYTES: usize = 3 << 20;
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub at: Timestamp,
    /// New jobs first.
    pub effects: Vec<Effect>,
    /// The effects in namespaces that the asker may not read.
    pub elsewhere: BTreeMap<PlanOutcome, usize>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Effect {
    pub namespace: Name,
    /// As `kind/name`.
    pub job: String,
    /// Whether it is among the objects.
    pub is_new: bool,
    pub fate: PlanOutcome,
    pub detail: String,
    /// For a new job that waits, or that starts only once others have stopped.
    pub start: Option<StartEstimate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanOutcome {
    Starts,
    Waits,
    Evicted,
    /// It could never start or, if it runs, never again.
    Impossible,
    NotQueued,
}
