//! JobSet: a pod set for each replicated job.

use std::collections::BTreeSet;

use berth_api::json::{items, name_of, number};
use berth_api::keys;
use berth_api::resources::MAX_POD_SETS;
use berth_engine::Name;
use serde_json::Value;

use super::batch_job;
use crate::jobs::{JobKind, JobOutcome, JobReader, PodSetSource, Progress};

const JOB_INDEX: &str = "jobset.sigs.k8s.io/job-index";

pub(in crate::jobs) const KIND: JobKind = JobKind {
    framework: "jobset.x-k8s.io/jobset",
    managed_by: Some(("/spec/managedBy", "jobset.sigs.k8s.io/jobset-controller")),
    group: "jobset.x-k8s.io",
    version: "v1alpha2",
    kind: "JobSet",
    plural: "jobsets",
    pod_labels,
    runs_as_job_set: true,
    creates: &["Job"],
    pod_sets: |reader| replicated_jobs(reader, "/spec"),
    progress: |job, sources| Progress {
        outcome: JobOutcome::by_conditions(job, "Completed"),
        owns_volume_claims: items(&job["spec"]["volumeClaimPolicies"])
            .any(|policy| policy["retentionPolicy"]["whenDeleted"] != "Retain"),
        ..progress(&job["status"]["replicatedJobsStatus"], sources)
    },
    ..JobKind::DEFAULTS
};

pub(super) fn pod_labels(job: &Value) -> Vec<(&'static str, String)> {
    vec![("jobset.sigs.k8s.io/jobset-name", name_of(job).to_owned())]
}

pub(super) fn replicated_jobs<'a>(reader: &mut JobReader<'a>, spec: &str) -> Vec<PodSetSource<'a>> {
    let jobs = reader.items(&format!("{spec}/replicatedJobs"));
    let may_restart = may_restart(reader.at(&format!("{spec}/failurePolicy")));
    let mut sources = Vec::new();
    for job in jobs {
        let replicas = reader.count(&format!("{job}/replicas")).unwrap_or(1);
        let count = replicas.saturating_mul(batch_job::pods_at_once_of(reader, &format!("{job}/template/spec")));
        let name = reader.at(&job)["name"].as_str().unwrap_or_default();
        let mut pods = reader.pod_set(name, format!("{job}/template/spec/template"), count).indexed_by(keys::JOB_INDEX);
        (pods.ranks.group_label, pods.ranks.groups) = (Some(JOB_INDEX.to_owned()), Some(replicas));
        let starts_after = must_succeed_first(&reader.at(&job)["dependsOn"], &sources);
        sources.push(PodSetSource { may_rerun: may_restart, starts_after, ..pods });
    }
    sources
}

/// The pod sets that must be complete before `depends_on` is met, directly or through other pod sets. It can name only
/// `earlier` pod sets.
fn must_succeed_first(depends_on: &Value, earlier: &[PodSetSource]) -> Vec<Name> {
    let mut names = BTreeSet::new();
    for dependency in items(depends_on) {
        let Some(pods) = earlier.iter().take(MAX_POD_SETS).find(|pods| is_named(dependency, &pods.name)) else {
            continue;
        };
        names.extend(pods.starts_after.iter().cloned());
        names.extend((dependency["status"] == "Complete").then(|| pods.name.clone()));
    }
    names.into_iter().collect()
}

fn is_named(entry: &Value, pod_set: &str) -> bool {
    entry["name"].as_str().is_some_and(|name| name.eq_ignore_ascii_case(pod_set))
}

/// A restart recreates every child Job, including those that had succeeded.
fn may_restart(failure_policy: &Value) -> bool {
    number(&failure_policy["maxRestarts"]) > Some(0)
        || items(&failure_policy["rules"]).any(|rule| rule["action"] == "RestartJobSetAndIgnoreMaxRestarts")
}

/// `statuses` count Jobs, not pods.
pub(super) fn progress(statuses: &Value, sources: &[PodSetSource]) -> Progress {
    let jobs_that = |pods: &PodSetSource, state: &str| {
        items(statuses)
            .find(|status| is_named(status, &pods.name))
            .and_then(|status| number(&status[state]))
            .unwrap_or(0)
    };
    let jobs = |pods: &PodSetSource| pods.ranks.groups.unwrap_or(1);
    let is_ready = |pods| jobs_that(pods, "ready").saturating_add(jobs_that(pods, "succeeded")) >= jobs(pods);
    let done = |pods: &PodSetSource| pods.count / jobs(pods).max(1) * jobs_that(pods, "succeeded").min(jobs(pods));
    let has_succeeded =
        |name: &Name| sources.iter().any(|pods| pods.name == *name && jobs_that(pods, "succeeded") >= jobs(pods));
    let due = || sources.iter().filter(|pods| pods.starts_after.iter().all(has_succeeded));
    Progress {
        is_ready: due().all(is_ready),
        awaits_later_stage: due().any(|pods| !pods.starts_after.is_empty() && !is_ready(pods)),
        child_jobs: due().map(jobs).fold(0, u32::saturating_add),
        is_active: items(statuses).any(|status| number(&status["active"]) > Some(0)),
        reclaimable: sources.iter().map(done).collect(),
        ..Progress::default()
    }
}
