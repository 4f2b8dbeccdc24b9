//! Predicts when the kubelet restarts a failed container, and when the Job controller replaces a failed pod.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use berth_api::json::{name_of, number};
use berth_api::{duration, keys};
use berth_model::amounts::several;
use jiff::Timestamp;
use serde_json::Value;

use super::pod_view::{PodView, text, timestamp};

/// The Job controller waits this long after one failure, and twice as long after each further one.
const INITIAL_BACKOFF: Duration = Duration::from_secs(10);
const MAX_BACKOFF: Duration = Duration::from_secs(600);
/// A pod annotation: how often the pod's index had failed before the pod was created.
const INDEX_FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";
/// Like [`INDEX_FAILURES`], for failures that a `podFailurePolicy` ignores. They lengthen the backoff too.
const IGNORED_INDEX_FAILURES: &str = "batch.kubernetes.io/job-index-ignored-failure-count";

/// When a container in CrashLoopBackOff is restarted. Its message begins like `back-off 5m0s`.
pub(super) fn next_restart(container: &Value) -> Option<Timestamp> {
    let message = text(&container["state"]["waiting"]["message"]);
    let pause = duration::parse(message.strip_prefix("back-off ")?.split(' ').next()?).ok()?;
    timestamp(&container["lastState"]["terminated"]["finishedAt"])?.checked_add(pause).ok()
}

fn after_backoff(last_failure: Timestamp, failures: u32) -> Option<Timestamp> {
    let factor = 2_u32.saturating_pow(failures.checked_sub(1)?);
    last_failure.checked_add(INITIAL_BACKOFF.saturating_mul(factor).min(MAX_BACKOFF)).ok()
}

fn count(pod: &PodView, annotation: &str) -> u32 {
    pod.metadata.annotations.get(annotation).and_then(|count| count.parse().ok()).unwrap_or(0)
}

/// How many pods a `batch/v1` Job wants to run now, not accounting for failed indexes.
fn wanted_pods(job: &Value) -> u32 {
    let (parallelism, succeeded) =
        (number(&job["spec"]["parallelism"]).unwrap_or(1), number(&job["status"]["succeeded"]));
    match (number(&job["spec"]["completions"]), succeeded.unwrap_or(0)) {
        (Some(completions), succeeded) => parallelism.min(completions.saturating_sub(succeeded)),
        (None, 0) => parallelism,
        // A Job without `completions` creates no new pod once one has succeeded.
        (None, _) => 0,
    }
}

/// When a `batch/v1` Job next replaces a failed pod. None if it has none to replace. `pods` may include pods of other
/// Jobs.
pub(super) fn next_pod(job: &Value, pods: &[PodView]) -> Option<Timestamp> {
    let pods = Vec::from_iter(pods.iter().filter(|pod| pod.job() == Some(name_of(job))));
    if pods.iter().filter(|pod| !pod.has_ended()).count() >= wanted_pods(job) as usize {
        return None;
    }
    let failed = pods.iter().filter(|pod| pod.has_failed());
    let Some(retries) = number(&job["spec"]["backoffLimitPerIndex"]) else {
        let succeeded = pods.iter().filter(|pod| pod.has_ended() && !pod.has_failed());
        let last_success = succeeded.filter_map(|pod| pod.ended_at()).max();
        let since = Vec::from_iter(failed.filter_map(|pod| pod.ended_at()).filter(|end| Some(*end) > last_success));
        return after_backoff(*since.iter().max()?, u32::try_from(since.len()).unwrap_or(u32::MAX));
    };
    let index_of = |pod: &&PodView| pod.metadata.annotations.get(keys::JOB_INDEX).cloned();
    let replaced = BTreeSet::from_iter(pods.iter().filter(|pod| !pod.has_failed()).map(index_of));
    let mut failed = Vec::from_iter(failed.filter(|pod| !replaced.contains(&index_of(pod))));
    failed.sort_by_key(|pod| pod.ended_at());
    let last_of_each = BTreeMap::from_iter(failed.into_iter().map(|pod| (index_of(pod), pod))).into_values();
    let next_tries = last_of_each.filter(|pod| count(pod, INDEX_FAILURES) < retries).filter_map(|pod| {
        let earlier = count(pod, INDEX_FAILURES).saturating_add(count(pod, IGNORED_INDEX_FAILURES));
        after_backoff(pod.ended_at()?, earlier.saturating_add(1))
    });
    next_tries.min()
}

/// Describes how close a `batch/v1` Job is to its backoff limit.
pub(super) fn retries_in_words(job: &Value) -> Option<String> {
    if let Some(retries) = number(&job["spec"]["backoffLimitPerIndex"]) {
        return Some(format!(
            "Job {} allows {} for each index (backoffLimitPerIndex)",
            name_of(job),
            several(retries, "failure")
        ));
    }
    let (failed, retries) = (number(&job["status"]["failed"])?, number(&job["spec"]["backoffLimit"])?);
    Some(format!("Job {} has had {}; its backoffLimit allows {retries}", name_of(job), several(failed, "failure")))
}
