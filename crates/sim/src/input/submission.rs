//! The Jobs and Workloads of a scenario: what each requests, when it arrives and how long it runs.

use std::sync::Arc;

use berth_api::problem::{FieldPath, Problems};
use berth_api::resources::{Resource, Workload};
use berth_api::validation::read;
use berth_api::{duration, keys};
use berth_engine::TimeLimit;
use berth_engine::{Name, Time};
use berth_model::catalog::{Catalog, Priority};
use berth_model::dependencies::After;
use berth_model::digest::{PodSetDigest, SpecDigest};
use berth_model::intake::workload_for;
use berth_model::jobs::{JobDigest, JobKind};
use serde_json::{Value, json};

use super::cache::Validated;
use super::jobs::checked_digest;
use super::{Identity, Origin, Reader, Scenario};

const DEFAULT_RUN: Time = 3_600_000;
pub(crate) struct Submission {
    pub(crate) namespace: Name,
    pub(crate) name: Box<str>,
    pub(crate) at: Time,
    pub(crate) run: Time,
    /// For the job of a trace: a hash of its user, or 0. It serves only to predict run times.
    pub(crate) submitter: u64,
    pub(crate) info: Arc<WorkloadInfo>,
    pub(crate) pod_sets: Arc<[PodSetDigest]>,
}

/// A submission without its name, its times and its pods. Many submissions share one.
pub(crate) struct WorkloadInfo {
    pub(crate) kind: &'static str,
    /// The pod sets in here may be those of another submission. Use [`Submission::pod_sets`].
    pub(crate) spec: SpecDigest,
    pub(crate) gates: Option<String>,
    pub(crate) deadline: Option<u32>,
    /// None for a Workload that was submitted directly.
    pub(crate) job: Option<JobInfo>,
    /// The kind and the name of its owner or its prebuilt Workload. If that is in the input too, this submission is
    /// dropped.
    owner: Option<(&'static str, Box<str>)>,
}

pub(crate) struct JobInfo {
    pub(crate) kind: &'static JobKind,
    /// The name of its WorkloadPriorityClass.
    pub(crate) priority_class: Option<String>,
    /// The name of its pods' PriorityClass.
    pub(crate) pods_class: Option<String>,
}

impl WorkloadInfo {
    pub(super) fn of_job(digest: &JobDigest, job: &Value, workload: &Workload) -> Self {
        Self {
            kind: digest.kind.kind,
            spec: SpecDigest::of(workload),
            deadline: digest.deadline,
            gates: digest.admission_gates.clone(),
            job: Some(JobInfo {
                kind: digest.kind,
                priority_class: digest.priority_class.clone(),
                pods_class: digest.pod_priority_class().map(str::to_owned),
            }),
            owner: digest.prebuilt_workload.as_deref().map(|name| (Workload::KIND, name.into())).or_else(|| owner(job)),
        }
    }

    pub(crate) fn limit(&self) -> TimeLimit {
        TimeLimit::of(self.spec.time_limit, self.deadline)
    }

    fn is_prebuilt(&self) -> bool {
        self.owner.as_ref().is_some_and(|(kind, _)| *kind == Workload::KIND)
    }
}

/// The kind and the name of the job that owns the object. A ReplicaSet stands for its Deployment.
pub(super) fn owner(object: &Value) -> Option<(&'static str, Box<str>)> {
    object["metadata"]["ownerReferences"].as_array()?.iter().find_map(|owner| {
        match ["apiVersion", "kind", "name"].map(|field| owner[field].as_str().unwrap_or_default()) {
            ["apps/v1", "ReplicaSet", name] => Some(("Deployment", name.rsplit_once('-')?.0.into())),
            [api_version, kind, name] => Some((JobKind::of(api_version, kind)?.kind, name.into())),
        }
    })
}

/// Reads a duration from an annotation of the object or of its pod template.
pub(super) fn time(object: &Value, key: &str, problems: &mut Problems) -> Option<Time> {
    let template = &object["spec"]["template"];
    let places = [(object, "metadata.annotations"), (template, "spec.template.metadata.annotations")];
    let (written, path) = places
        .into_iter()
        .find_map(|(annotated, path)| Some((annotated["metadata"]["annotations"].get(key)?, path)))?;
    let text = written.as_str().map_or_else(|| written.to_string().into(), std::borrow::Cow::Borrowed);
    let parsed =
        duration::parse_annotation(&text).map_err(|why| problems.invalid(FieldPath::new(path).at(key), written, why));
    parsed.ok().map(duration::milliseconds)
}

fn misspelt_annotations(object: &Value, problems: &mut Problems) {
    let known = [
        keys::SIMULATE_AT,
        keys::SIMULATE_RUN,
        keys::SIMULATE_STOP,
        keys::USER,
        keys::AFTER,
        keys::TRIAL_RUN,
        keys::READY_FOR_EVICTION,
    ];
    let written = object["metadata"]["annotations"].as_object().into_iter().flatten().map(|(key, _)| key);
    for key in
        written.filter(|key| !known.contains(&key.as_str()) && key.to_ascii_lowercase().starts_with("berth.dev/"))
    {
        let advice = berth_api::spelling::suggestion(key, known.into_iter());
        problems
            .add(FieldPath::new("metadata.annotations").at(key.escape_debug()), format_args!("is not known; {advice}"));
    }
}

impl Reader<'_> {
    pub(super) fn submit_workload(
        &mut self,
        identity: &Identity,
        object: Value,
        origin: Origin,
    ) -> Result<(), Problems> {
        self.submit(identity, object, origin, "podSets", workload_info)
    }

    /// Checks a Workload without submitting it.
    pub(super) fn checked_workload(&mut self, object: Value) -> Result<Validated, Problems> {
        self.cache.checked(object, "podSets", |object| workload_info(object, &self.scenario.catalog))
    }

    /// Submits a `batch/v1` Job at once. Jobs depend on no other object and can be very many, so they are not deferred.
    pub(super) fn submit_job(
        &mut self,
        kind: &'static JobKind,
        identity: &Identity,
        object: Value,
        origin: Origin,
    ) -> Result<(), Problems> {
        self.submit(identity, object, origin, "", |mut job, catalog| {
            let digest = checked_digest(kind, &job, catalog)?;
            job["metadata"]["name"] = json!("job");
            Ok(WorkloadInfo::of_job(&digest, &job, &workload_for(kind, (&job, 0), Priority::default(), catalog)?))
        })
    }

    /// Does the checks that are the same for every kind. Returns the object's name, its arrival time and its run time.
    pub(super) fn schedule_of(
        &mut self,
        identity: &Identity,
        object: &Value,
        origin: Origin,
        problems: &mut Problems,
    ) -> (String, Time, Time) {
        let Identity { kind, namespace, name, .. } = identity;
        let at = time(object, keys::SIMULATE_AT, problems).unwrap_or(0);
        let run = time(object, keys::SIMULATE_RUN, problems).unwrap_or(DEFAULT_RUN);
        misspelt_annotations(object, problems);
        let name = match object["metadata"]["generateName"].as_str().filter(|_| name.is_empty()) {
            Some(prefix) => format!("{prefix}{}", self.scenario.submissions.len() + 1),
            None => name.clone(),
        };
        problems.append(self.define(kind, (namespace, &name), origin).err().unwrap_or_default());
        (name, at, run)
    }

    fn submit(
        &mut self,
        identity @ Identity { namespace, .. }: &Identity,
        object: Value,
        origin: Origin,
        pods_field: &str,
        check: impl FnOnce(Value, &Catalog) -> Result<WorkloadInfo, Problems>,
    ) -> Result<(), Problems> {
        let mut problems = Problems::default();
        let (name, at, run) = self.schedule_of(identity, &object, origin, &mut problems);
        let checked = self.cache.checked(object, pods_field, |object| check(object, &self.scenario.catalog));
        let (info, pod_sets) = checked.map_err(|found| problems.clone().with(found))?;
        let namespace = self.cache.namespace(namespace);
        self.scenario.submissions.push(Submission {
            namespace,
            name: name.into(),
            at,
            run,
            submitter: 0,
            info,
            pod_sets,
        });
        problems.or(())
    }
}

fn workload_info(object: Value, catalog: &Catalog) -> Result<WorkloadInfo, Problems> {
    let owner = owner(&object);
    let workload = read::<Workload>(object, catalog.settings.rules())?;
    let spec = SpecDigest::of(&workload);
    spec.after.as_deref().map_or(Ok(()), After::check)?;
    let gates = workload.metadata.annotations.and_then(|mut annotations| annotations.remove(keys::ADMISSION_GATES));
    Ok(WorkloadInfo { kind: "Workload", spec, gates, deadline: None, job: None, owner })
}

/// Whether a job in this namespace is queued. `has_label` says whether it names a queue.
pub(super) fn is_queued(catalog: &Catalog, namespace: &str, has_label: bool) -> bool {
    let namespace_policy = catalog.namespace_policy(namespace).unwrap_or_default();
    namespace_policy.queues(has_label || namespace_policy.has_default_queue, &catalog.settings)
}

impl Submission {
    fn is_queued(&self, catalog: &Catalog) -> bool {
        self.info.job.is_none() || is_queued(catalog, &self.namespace, !self.info.spec.queue.is_empty())
    }
}

impl Scenario {
    /// Drops the jobs that would not be queued, and those whose owner or prebuilt Workload is submitted too. Sorts the
    /// rest by arrival.
    pub(super) fn keep_queued_work(&mut self) {
        let Self { catalog, submissions, warnings, owners, .. } = self;
        if submissions.iter().any(|submission| submission.info.owner.is_some()) {
            let is_queued = |submission: &&Submission| !submission.info.is_prebuilt() && submission.is_queued(catalog);
            owners.extend(
                submissions
                    .iter()
                    .filter(is_queued)
                    .map(|submission| (submission.namespace.clone(), submission.info.kind, submission.name.clone())),
            );
            submissions.retain(|Submission { namespace, info, .. }| {
                info.owner.clone().is_none_or(|(kind, name)| !owners.contains(&(namespace.clone(), kind, name)))
            });
        }
        let before = submissions.len();
        submissions.retain(|submission| submission.is_queued(catalog));
        if submissions.len() < before {
            let (count, label) = (before - submissions.len(), keys::QUEUE);
            warnings.push(format!(
                "{count} job(s) would run without being queued, and are left out; give them the label {label}"
            ));
        }
        submissions.sort_by_key(|submission| submission.at);
    }
}
