//! The names of objects and kinds on the command line.

use berth_install::openshift::children::parent_kind_named;
use berth_model::jobs::JobKind;
use berth_report::answers::JobName;

pub(crate) const WORKLOAD_ALIASES: [&str; 3] = ["kwl", "kueueworkload", "kueueworkloads"];

pub(crate) fn is_workload(kind: &str) -> bool {
    JobName::means_workload(kind)
}

/// Whether the word names Workloads, a kind of job, a workbench or a model server.
pub(crate) fn is_job_kind(word: &str) -> bool {
    JobKind::named(word).is_some() || parent_kind_named(word).is_some() || is_workload(word)
}

/// A value parser for clap that accepts the name of an object.
pub(crate) fn parse_name(text: &str) -> Result<String, &'static str> {
    berth_api::names::dns_subdomain(text).map(|()| text.to_owned())
}
