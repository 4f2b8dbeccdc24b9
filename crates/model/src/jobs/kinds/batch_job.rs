//! `batch/v1` Job.

use berth_api::json::{annotation, annotation_path, name_of, number, parse_bool, parse_positive, true_condition};
use berth_api::keys;
use berth_api::problem::{FieldPath, Problems};
use berth_api::resources::DEFAULT_POD_SET_NAME;
use serde_json::Value;

use crate::jobs::{ACTIVE_DEADLINE, Elasticity, JobChange, JobKind, JobOutcome, JobReader, PodSetSource, Progress};

const MIN_PARALLELISM: &str = "kueue.x-k8s.io/job-min-parallelism";
const COMPLETIONS_FOLLOW: &str = "kueue.x-k8s.io/job-completions-equal-parallelism";

pub(in crate::jobs) const KIND: JobKind = JobKind {
    framework: "batch/job",
    managed_by: Some(("/spec/managedBy", "kubernetes.io/job-controller")),
    group: "batch",
    kind: "Job",
    plural: "jobs",
    pod_labels: |job| vec![("batch.kubernetes.io/job-name", name_of(job).to_owned())],
    start_time: Some("/status/startTime"),
    deadline: ACTIVE_DEADLINE,
    elasticity: Elasticity::Direct,
    controller_labels: &["job-name", "controller-uid", "batch.kubernetes.io/controller-uid"],
    pod_sets,
    progress,
    validate,
    needs_status_patches: true,
    ..JobKind::DEFAULTS
};

fn parallelism(job: &Value) -> u32 {
    number(&job["spec"]["parallelism"]).unwrap_or(1)
}

fn completions(job: &Value) -> u32 {
    number(&job["spec"]["completions"]).unwrap_or_else(|| parallelism(job))
}

fn pods_at_once(job: &Value) -> u32 {
    parallelism(job).min(completions(job))
}

fn is_indexed(job: &Value) -> bool {
    job["spec"]["completionMode"] == "Indexed"
}

fn completions_follow(job: &Value) -> bool {
    annotation(job, COMPLETIONS_FOLLOW).and_then(parse_bool) == Some(true)
}

/// How many pods the Job with this spec runs at once.
pub(super) fn pods_at_once_of(reader: &mut JobReader, spec: &str) -> u32 {
    let parallelism = reader.count(&format!("{spec}/parallelism")).unwrap_or(1);
    reader.count(&format!("{spec}/completions")).map_or(parallelism, |completions| completions.min(parallelism))
}

fn pod_sets<'a>(reader: &mut JobReader<'a>) -> Vec<PodSetSource<'a>> {
    let (job, count) = (reader.job, pods_at_once_of(reader, "/spec"));
    let count_fields =
        std::iter::once("/spec/parallelism").chain(completions_follow(job).then_some("/spec/completions"));
    vec![PodSetSource {
        min_count: annotation(job, MIN_PARALLELISM).and_then(parse_positive).map(i32::unsigned_abs),
        count_fields: count_fields.collect(),
        ..reader.pod_set(DEFAULT_POD_SET_NAME, "/spec/template".to_owned(), count).indexed_by(keys::JOB_INDEX)
    }]
}

fn progress(job: &Value, _: &[PodSetSource]) -> Progress {
    let status = &job["status"];
    let count = |field: &str| number(&status[field]).unwrap_or_default();
    let done = if is_indexed(job) {
        indexes(job, "completedIndexes").saturating_add(indexes(job, "failedIndexes"))
    } else {
        count("succeeded")
    };
    let left = completions(job).saturating_sub(done);
    Progress {
        is_ready: is_ready(job, left),
        is_active: count("active") > 0,
        ending_since: ending(job).and_then(|condition| condition["lastTransitionTime"].as_str()).map(Into::into),
        outcome: JobOutcome::by_conditions(job, "Complete"),
        reclaimable: vec![if pods_at_once(job) > 1 { pods_at_once(job).saturating_sub(left) } else { 0 }],
        ..Progress::default()
    }
}

/// The condition that the Job controller sets before `Failed` or `Complete`, while pods are still stopping.
fn ending(job: &Value) -> Option<&Value> {
    ["FailureTarget", "SuccessCriteriaMet"].into_iter().find_map(|type_| true_condition(job, type_))
}

/// Whether every pod that the Job controller would create is ready or has succeeded. `left` is the number of
/// completions still to be tried.
fn is_ready(job: &Value, left: u32) -> bool {
    let count = |field: &str| u64::from(number(&job["status"][field]).unwrap_or_default());
    let about_to_be_counted =
        job["status"]["uncountedTerminatedPods"]["succeeded"].as_array().map_or(0, Vec::len) as u64;
    let succeeded = count("succeeded") + about_to_be_counted;
    // A Job without `completions` is a work queue, which gets no new pod once one has succeeded.
    let is_draining = job["spec"]["completions"].is_null() && succeeded > 0;
    ending(job).is_some()
        || count("ready") + succeeded >= pods_at_once(job).into()
        || count("ready") + about_to_be_counted >= left.into()
        || (is_draining && count("ready") >= count("active"))
}

/// Counts the indexes in a status field such as `1,3-5`. No index is both completed and failed.
fn indexes(job: &Value, field: &str) -> u32 {
    let list = job["status"][field].as_str().unwrap_or_default();
    let length = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let end = last.parse::<u32>().ok()?.saturating_add(1).min(completions(job));
        end.checked_sub(first.parse().ok()?)
    };
    list.split(',').filter_map(length).fold(0, u32::saturating_add)
}

fn validate(&JobChange { job, old, .. }: &JobChange, problems: &mut Problems) {
    let minimum = annotation(job, MIN_PARALLELISM);
    // Admission may have lowered the parallelism to the minimum, so an unchanged minimum is not checked again.
    if let Some(minimum) = minimum.filter(|_| old.is_none_or(|old| annotation(old, MIN_PARALLELISM) != minimum)) {
        let (path, pods) = (annotation_path(MIN_PARALLELISM), pods_at_once(job));
        if parse_positive(minimum).is_none_or(|minimum| minimum.unsigned_abs() >= pods) {
            problems.invalid(path.clone(), minimum, format_args!("must be a whole number above 0 and below {pods}"));
        }
        if annotation(job, keys::ELASTIC) == Some("true") {
            problems.invalid(path, minimum, "cannot be set on an elastic job; remove one of the two annotations");
        }
    }
    let path = annotation_path(COMPLETIONS_FOLLOW);
    if let Some(text) = annotation(job, COMPLETIONS_FOLLOW).filter(|text| parse_bool(text).is_none()) {
        problems.invalid(path.clone(), text, "must be true or false");
    }
    if completions_follow(job) && !is_indexed(job) {
        problems.add(path.clone(), "needs spec.completionMode: Indexed");
    }
    if completions_follow(job) && number(&job["spec"]["completions"]).unwrap_or(1) != parallelism(job) {
        let message = format_args!("must equal spec.parallelism while {COMPLETIONS_FOLLOW} is true");
        problems.invalid(FieldPath::new("spec.completions"), &job["spec"]["completions"], message);
    }
    let Some(old) = old else { return };
    if annotation(old, MIN_PARALLELISM).is_some()
        && old["spec"]["suspend"] != true
        && parallelism(old) != parallelism(job)
    {
        let message = format_args!(
            "cannot change while a Job with {MIN_PARALLELISM} runs; pause it with berth stop, or submit a new job"
        );
        problems.invalid(FieldPath::new("spec.parallelism"), &parallelism(job), message);
    }
    if !KIND.is_suspended(old) && !KIND.is_suspended(job) && completions_follow(old) != completions_follow(job) {
        problems.add(path, "cannot change while the Job runs; pause it with berth stop, or submit a new job");
    }
}
