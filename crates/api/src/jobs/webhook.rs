//! What happens to a job on its way into the cluster.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{JobKind, annotation, annotation_path, label, label_path, parse_positive, prebuilt_workload, topology};
use crate::admission::{Rules, validate_admission_gates};
use crate::config::Settings;
use crate::problem::Problems;
use crate::resources::ObjectMeta;
use crate::{keys, names};

/// What a job's namespace means for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tenancy {
    /// Whether `managedJobsNamespaceSelector` matches it. Elsewhere, no job is queued.
    pub is_managed: bool,
    pub has_default_queue: bool,
}

impl Tenancy {
    pub fn new(labels: &berth_engine::Labels, has_default_queue: bool, settings: &Settings) -> Self {
        Self {
            is_managed: crate::selector::matches(&settings.managed_jobs_namespace_selector, labels),
            has_default_queue,
        }
    }

    /// Whether a job is held until it is admitted.
    pub fn queues(self, has_queue_label: bool, settings: &Settings) -> bool {
        self.is_managed && (has_queue_label || settings.manage_jobs_without_queue_name)
    }
}

fn queue(job: &Value) -> Option<&str> {
    label(job, keys::QUEUE).filter(|name| !name.is_empty())
}

/// Gives a new job the default queue if it has none, and suspends it if it is queued.
pub fn default_job(kind: &JobKind, job: &mut Value, tenancy: Tenancy, settings: &Settings) {
    if tenancy.is_managed && tenancy.has_default_queue && queue(job).is_none() {
        json_patch::merge(job, &json!({"metadata": {"labels": {keys::QUEUE: keys::DEFAULT_QUEUE}}}));
    }
    if tenancy.queues(queue(job).is_some(), settings) {
        let suspension = kind.suspend.split('/').skip(1).collect::<Vec<_>>();
        json_patch::merge(job, &suspension.iter().rev().fold(json!(true), |inner, field| json!({*field: inner})));
    }
}

/// On an update, a problem that the job had already is not reported, so that it can still be mended or deleted.
pub fn validate_job(kind: &JobKind, job: &Value, old: Option<&Value>, tenancy: Tenancy, rules: Rules) -> Problems {
    let mut problems = standing_problems(kind, job, old, rules);
    let Some(old) = old else { return problems };
    if !problems.is_empty() {
        let inherited = standing_problems(kind, old, None, rules);
        problems.retain(|problem| !inherited.iter().any(|known| known == problem));
    }
    let (runs, ran) = (!kind.is_suspended(job), !kind.is_suspended(old));
    let mut fixed = |path, now: Option<&str>, before: Option<&str>, applies: bool, why: &str| {
        if applies && now.unwrap_or_default() != before.unwrap_or_default() {
            problems.invalid(path, &now.unwrap_or_default(), why);
        }
    };
    let mut fixed_label = |key, applies, why| fixed(label_path(key), label(job, key), label(old, key), applies, why);
    let while_running = "cannot change while the job runs; suspend it first";
    let lacks = |job, key| label(job, key).is_none_or(str::is_empty);
    fixed_label(keys::QUEUE, runs, while_running);
    let has_fallback = tenancy.has_default_queue && lacks(job, keys::QUEUE);
    fixed_label(keys::QUEUE, has_fallback, "cannot be removed in a namespace with a default queue; name another queue");
    fixed_label(keys::TIME_LIMIT, runs || ran, while_running);
    fixed_label(keys::PRIORITY_CLASS, runs && lacks(old, keys::PRIORITY_CLASS), "cannot be added while the job runs");
    fixed_label(keys::PRIORITY_CLASS, lacks(job, keys::PRIORITY_CLASS), "cannot be removed; name another class");
    let [prebuilt, old_prebuilt] = [job, old].map(|job| prebuilt_workload(job).map(|(_, name)| name));
    fixed(label_path(keys::PREBUILT_WORKLOAD), prebuilt, old_prebuilt, runs, while_running);
    let [elastic, old_elastic] = [job, old].map(|job| annotation(job, keys::ELASTIC).filter(|value| *value == "true"));
    fixed(
        annotation_path(keys::ELASTIC),
        elastic,
        old_elastic,
        rules.elastic_jobs,
        "can only be set when the job is created",
    );
    problems
}

fn standing_problems(kind: &JobKind, job: &Value, old: Option<&Value>, rules: Rules) -> Problems {
    let mut problems = Problems::default();
    let named_queue = label(job, keys::QUEUE).map(|name| (label_path(keys::QUEUE), name));
    for (path, name) in named_queue.into_iter().chain(prebuilt_workload(job)) {
        if let Err(why) = names::dns_subdomain(name) {
            problems.invalid(path, name, why);
        }
    }
    if let Some(limit) = label(job, keys::TIME_LIMIT).filter(|limit| parse_positive(limit).is_none()) {
        problems.invalid(
            label_path(keys::TIME_LIMIT),
            limit,
            "must be a whole number of seconds above 0, such as 3600",
        );
    }
    if rules.admission_gated_by && annotation(job, keys::ADMISSION_GATES).is_some() {
        let metadata = |job: &Value| ObjectMeta::deserialize(&job["metadata"]).unwrap_or_default();
        problems.append(validate_admission_gates(&metadata(job), old.map(metadata).as_ref()));
    }
    for place in (kind.pod_sets)(job).iter().filter(|_| rules.topology_aware_scheduling) {
        let request = topology::request(job, place, &mut problems).unwrap_or_default();
        let is_elastic = rules.elastic_jobs && annotation(job, keys::ELASTIC) == Some("true");
        if is_elastic && (request.required.is_some() || request.preferred.is_some()) {
            problems.add(annotation_path(keys::ELASTIC), "cannot be combined with a required or preferred topology");
        }
    }
    (kind.validate)(job, old, &mut problems);
    problems
}
