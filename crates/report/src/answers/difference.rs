//! What a controller in shadow mode reports.

use berth_engine::Name;
use jiff::Timestamp;
use serde::Serialize;

/// One decision of Kueue's that Berth would have made differently.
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
    /// Berth would have kept the Workload pending, and Kueue admitted it.
    Hold,
    /// Berth would have assigned other flavors, or another number of pods.
    Reassign,
    /// Berth would have admitted the Workload, and Kueue keeps it pending.
    Admit,
    /// Berth would have let the Workload run, and Kueue preempted it.
    Spare,
}
