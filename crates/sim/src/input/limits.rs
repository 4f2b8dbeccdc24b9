//! How large the input of a simulation may be.

/// Reading stops after this many problems.
pub(super) const MAX_PROBLEMS: usize = 50;
/// For all files and the trace together. Each replica of a Deployment counts as a Workload.
pub(super) const MAX_WORKLOADS: usize = 2_000_000;
/// The most pods that are on nodes at one time.
pub(super) const MAX_BOUND_PODS: u64 = 5_000_000;
pub(super) const MAX_LISTED_NODES: usize = 100_000;
/// For a trace or a table of nodes.
pub(super) const MAX_LINES: usize = 20_000_000;
pub(super) const MAX_LINE_BYTES: usize = 1 << 20;

pub(super) fn too_many_workloads(advice: &str) -> String {
    format!("the input passes the limit of {MAX_WORKLOADS} Workloads for a simulation here; {advice}")
}
