//! MultiKueue: what a manager cluster sends to its workers, and what it copies back.

mod objects;
mod status;
#[cfg(test)]
mod tests;

use berth_api::json::{annotation, annotation_path};
use berth_api::problem::Problems;
use berth_api::{keys, names};
use serde_json::Value;

pub use self::objects::{claim_job, forwarded_changes, job_for_worker, workload_for_worker};
pub use self::status::{copied_status, stopped_status};

/// The workers that a job names or excludes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterChoice {
    only: Vec<String>,
    excluded: Vec<String>,
}

fn names_in(text: &str) -> impl Iterator<Item = String> {
    text.split([',', ';', ' ', '\t', '\r', '\n']).filter(|name| !name.is_empty()).map(str::to_ascii_lowercase)
}

impl ClusterChoice {
    /// None if any worker will do.
    pub fn read<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        let [only, excluded] =
            [keys::CLUSTERS, keys::EXCLUDE_CLUSTERS].map(|key| names_in(annotation(key).unwrap_or_default()).collect());
        Some(Self { only, excluded }).filter(|choice| *choice != Self::default())
    }

    pub fn allows(&self, cluster: &str) -> bool {
        let is_in = |names: &[String]| names.iter().any(|name| name == cluster);
        (self.only.is_empty() || is_in(&self.only)) && !is_in(&self.excluded)
    }

    pub(crate) fn check(job: &Value, problems: &mut Problems) {
        for key in [keys::CLUSTERS, keys::EXCLUDE_CLUSTERS] {
            if let Some(name) =
                names_in(annotation(job, key).unwrap_or_default()).find(|name| names::dns_subdomain(name).is_err())
            {
                problems.invalid(
                    annotation_path(key),
                    &name,
                    "cannot be the name of a MultiKueueCluster; list names with commas between them",
                );
            }
        }
    }
}
