//! The kinds of job that can be queued.
//!
//! A kind says where its pod templates and its suspend flag are, and how it reports progress. Everything else is done
//! alike for all kinds, on JSON and by patch, so that fields which Berth does not know survive.

mod batch_job;
mod digest;
mod steering;
#[cfg(test)]
mod tests;
mod topology;
mod webhook;
mod workload;

use serde_json::Value;

pub use self::digest::JobDigest;
pub use self::steering::{SteeringError, Stop};
pub use self::webhook::{Tenancy, default_job, validate_job};
pub use self::workload::workload_for;
use crate::problem::{FieldPath, Problems};

pub const JOB_KINDS: &[&JobKind] = &[&batch_job::KIND];

#[derive(Debug)]
pub struct JobKind {
    /// Its name under `integrations.frameworks`.
    pub framework: &'static str,
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    /// A JSON pointer, as are the other places here.
    suspend: &'static str,
    /// A status field that must be cleared before the templates of a suspended job may change.
    start_time: Option<&'static str>,
    /// Template labels that the job's own controller sets and insists on. Its Workload goes without them.
    own_labels: &'static [&'static str],
    pod_sets: fn(&Value) -> Vec<PodSetPlace>,
    progress: fn(&Value) -> Progress,
    /// Rules of the kind's own: the job, and on an update its predecessor.
    validate: fn(&Value, Option<&Value>, &mut Problems),
}

/// Where a job keeps one pod set.
#[derive(Clone, Debug, PartialEq)]
struct PodSetPlace {
    name: &'static str,
    template: String,
    count: u32,
    min_count: Option<u32>,
    /// Where the admitted count is written, if the set may shrink.
    count_fields: Vec<&'static str>,
    /// The pod label that numbers its pods.
    index_label: Option<&'static str>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    /// Whether enough pods are ready or have succeeded.
    pub is_ready: bool,
    /// Whether any pod may still be running.
    pub is_active: bool,
    pub outcome: Option<Outcome>,
    /// For each pod set, how many of its pods' quota it will not need again.
    pub reclaimable: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub succeeded: bool,
    pub message: String,
}

impl JobKind {
    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version)
    }

    pub fn of(api_version: &str, kind: &str) -> Option<&'static Self> {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        JOB_KINDS.iter().copied().find(|known| known.group == group && known.kind == kind)
    }

    /// The kinds that the Configuration switches on.
    pub fn enabled(settings: &crate::config::Settings) -> impl Iterator<Item = &'static Self> {
        JOB_KINDS.iter().copied().filter(|kind| settings.integrations.frameworks.contains(&kind.framework))
    }

    /// `stage` is `mutate` or `validate`.
    pub fn webhook_path(&self, stage: &str) -> String {
        format!("/{stage}-{}-{}-{}", self.group.replace('.', "-"), self.version, self.kind.to_ascii_lowercase())
    }

    /// A job that is only half stopped does not count.
    fn is_suspended(&self, job: &Value) -> bool {
        at(job, self.suspend) == true && annotation(job, crate::keys::STOPPING) != Some("true")
    }
}

fn at<'a>(job: &'a Value, pointer: &str) -> &'a Value {
    job.pointer(pointer).unwrap_or(&Value::Null)
}

fn path_of(pointer: &str) -> FieldPath {
    FieldPath::new(pointer.trim_start_matches('/').replace('/', "."))
}

fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"][key].as_str()
}

fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

fn label_path(key: &str) -> FieldPath {
    FieldPath::new("metadata.labels").at(key)
}

fn annotation_path(key: &str) -> FieldPath {
    FieldPath::new("metadata.annotations").at(key)
}

/// In any of the spellings that Kueue accepts.
fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" | "t" | "T" | "1" => Some(true),
        "false" | "False" | "FALSE" | "f" | "F" | "0" => Some(false),
        _ => None,
    }
}

fn parse_positive(text: &str) -> Option<i32> {
    text.parse().ok().filter(|number| *number > 0)
}

fn prebuilt_workload(job: &Value) -> Option<(FieldPath, &str)> {
    let key = crate::keys::PREBUILT_WORKLOAD;
    let by_annotation = annotation(job, key).filter(|name| !name.is_empty()).map(|name| (annotation_path(key), name));
    by_annotation.or_else(|| Some((label_path(key), label(job, key)?)))
}
