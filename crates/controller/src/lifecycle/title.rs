//! The name by which people know a Workload: that of its job, as `kind/name`.

use super::StoredWorkload;

pub(crate) fn kind_and_name(kind: &str, name: &str) -> String {
    format!("{}/{name}", kind.to_ascii_lowercase())
}

/// None if the Workload has no job.
pub(crate) fn job_name(stored: &StoredWorkload) -> Option<String> {
    stored.owner().map(|owner| kind_and_name(&owner.kind, &owner.name))
}

/// The name of the Workload's job or, without a job, of the Workload.
pub(crate) fn title(stored: &StoredWorkload) -> String {
    job_name(stored).unwrap_or_else(|| kind_and_name("workload", &stored.meta.name))
}
