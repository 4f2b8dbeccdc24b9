//! What a controller in shadow mode reports.

use berth_engine::Name;
use jiff::Timestamp;
use serde::Serialize;

/// One decision that Berth would have made otherwise.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Difference {
    pub at: Timestamp,
    pub berth_would: ShadowDecision,
    pub namespace: Name,
    /// As `kind/name`.
    pub job: String,
    pub workload: Name,
    /// What Kueue did.
    pub kueue: String,
    /// What Berth would have done, and why.
    pub berth: String,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ShadowDecision {
    /// Kueue admitted it.
    Hold,
    /// Kueue gave it other flavors, or another number of pods.
    Reassign,
    /// Kueue keeps it waiting.
    Admit,
    /// Kueue preempted it.
    Spare,
}
