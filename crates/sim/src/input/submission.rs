//! Jobs and Workloads: what each asks for, when it arrives and how long it runs.

use std::sync::Arc;

use berth_api::problem::{FieldPath, Problems};
use berth_api::resources::{Resource, Workload};
use berth_api::validation::read;
use berth_api::{duration, keys};
use berth_engine::TimeLimit;
use berth_engine::{Name, Time};
use berth_model::catalog::{Catalog, Priority};
use berth_model::digest::{PodSetDigest, SpecDigest};
use berth_model::jobs::{JobDigest, JobKind, workload_for};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::kinds::checked_digest;
use super::{Identity, Origin, Reader, Scenario};

const DEFAULT_RUN: Time = 3_600_000;
/// The most distinct objects, and lists of pod sets, that are remembered as checked.
const MAX_SHAPES: usize = 50_000;

pub(crate) struct Submission {
    pub(crate) namespace: Name,
    pub(crate) name: Box<str>,
    pub(crate) at: Time,
    pub(crate) run: Time,
    pub(crate) terms: Arc<Terms>,
    pub(crate) pod_sets: Arc<[PodSetDigest]>,
}

/// All but its name, its times and its pods.
pub(crate) struct Terms {
    pub(crate) kind: &'static str,
    /// Its pod sets are not this submission's.
    pub(crate) spec: SpecDigest,
    pub(crate) gates: Option<String>,
    pub(crate) deadline: Option<u32>,
    /// For a job, the names of its WorkloadPriorityClass and its pods' PriorityClass.
    pub(crate) classes: Option<[Option<String>; 2]>,
    /// The kind and the name of what stands for it, if that is in the input too.
    owner: Option<(&'static str, Box<str>)>,
}

impl Terms {
    pub(super) fn of_job(digest: &JobDigest, job: &Value, workload: &Workload) -> Self {
        Self {
            kind: digest.kind.kind,
            spec: SpecDigest::read(&workload.spec),
            deadline: digest.deadline,
            gates: digest.admission_gates.clone(),
            classes: Some([digest.priority_class.clone(), digest.pod_priority_class().map(str::to_owned)]),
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

pub(super) fn owner(object: &Value) -> Option<(&'static str, Box<str>)> {
    object["metadata"]["ownerReferences"].as_array()?.iter().find_map(|owner| {
        match ["apiVersion", "kind", "name"].map(|field| owner[field].as_str().unwrap_or_default()) {
            ["apps/v1", "ReplicaSet", name] => Some(("Deployment", name.rsplit_once('-')?.0.into())),
            [api_version, kind, name] => Some((JobKind::of(api_version, kind)?.kind, name.into())),
        }
    })
}

/// Large inputs repeat themselves, and checking is dear. An object whose two halves have both passed is not checked.
#[derive(Default)]
pub(super) struct Shapes {
    terms: FxHashMap<Vec<u8>, Arc<Terms>>,
    pods: FxHashMap<Vec<u8>, Arc<[PodSetDigest]>>,
    namespaces: FxHashSet<Name>,
}

fn time(object: &Value, key: &str, problems: &mut Problems) -> Option<Time> {
    let template = &object["spec"]["template"];
    let holders = [(object, "metadata.annotations"), (template, "spec.template.metadata.annotations")];
    let (written, path) =
        holders.into_iter().find_map(|(holder, path)| Some((holder["metadata"]["annotations"].get(key)?, path)))?;
    let text = written.as_str().map_or_else(|| written.to_string().into(), std::borrow::Cow::Borrowed);
    let parsed =
        duration::parse_annotation(&text).map_err(|why| problems.invalid(FieldPath::new(path).at(key), written, why));
    parsed.ok().map(duration::milliseconds)
}

fn misspelt_annotations(object: &Value, problems: &mut Problems) {
    let known = [keys::SIMULATE_AT, keys::SIMULATE_RUN, keys::SIMULATE_STOP];
    let written = object["metadata"]["annotations"].as_object().into_iter().flatten().map(|(key, _)| key);
    for key in
        written.filter(|key| !known.contains(&key.as_str()) && key.to_ascii_lowercase().starts_with("berth.dev/"))
    {
        let way_out = berth_api::spelling::suggestion(key, known.into_iter());
        problems.add(
            FieldPath::new("metadata.annotations").at(key.escape_debug()),
            format_args!("is not known; {way_out}"),
        );
    }
}

impl Reader<'_> {
    pub(super) fn submit_workload(
        &mut self,
        identity: &Identity,
        object: Value,
        origin: Origin,
    ) -> Result<(), Problems> {
        self.submit(identity, object, origin, "podSets", workload_terms)
    }

    /// Checks a Workload without submitting it.
    pub(super) fn checked_workload(&mut self, object: Value) -> Result<Shape, Problems> {
        self.shapes.checked(object, "podSets", |object| workload_terms(object, &self.scenario.catalog))
    }

    /// For `batch/v1` Jobs, which depend on no other object and come in numbers.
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
            Ok(Terms::of_job(&digest, &job, &workload_for(kind, (&job, 0), Priority::default(), catalog)?))
        })
    }

    /// Checks what does not depend on the object's kind. Returns its name, when it arrives and how long it runs.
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
        check: impl FnOnce(Value, &Catalog) -> Result<Terms, Problems>,
    ) -> Result<(), Problems> {
        let mut problems = Problems::default();
        let (name, at, run) = self.schedule_of(identity, &object, origin, &mut problems);
        let checked = self.shapes.checked(object, pods_field, |object| check(object, &self.scenario.catalog));
        let (terms, pod_sets) = checked.map_err(|found| problems.clone().with(found))?;
        let namespace = self.shapes.namespace(namespace);
        self.scenario.submissions.push(Submission { namespace, name: name.into(), at, run, terms, pod_sets });
        problems.or(())
    }
}

fn workload_terms(object: Value, catalog: &Catalog) -> Result<Terms, Problems> {
    let owner = owner(&object);
    let Workload { metadata, spec, .. } = read::<Workload>(object, catalog.settings.rules())?;
    let gates = metadata.annotations.and_then(|mut annotations| annotations.remove(keys::ADMISSION_GATES));
    Ok(Terms { kind: "Workload", spec: SpecDigest::read(&spec), gates, deadline: None, classes: None, owner })
}

/// All of a submission but its name and its times.
pub(super) type Shape = (Arc<Terms>, Arc<[PodSetDigest]>);

impl Shapes {
    /// `pods_field` is the part of the spec that has the pods; with none, all of it has.
    fn checked(
        &mut self,
        object: Value,
        pods_field: &str,
        check: impl FnOnce(Value) -> Result<Terms, Problems>,
    ) -> Result<Shape, Problems> {
        let (terms_key, pods_key) = halves(&object, pods_field);
        let mut naming = Problems::default();
        berth_schema::check_names(&object, &mut naming);
        let Self { terms, pods, .. } = self;
        if let Some((terms, pod_sets)) = terms.get(&terms_key).zip(pods.get(&pods_key)).filter(|_| naming.is_empty()) {
            return Ok((terms.clone(), pod_sets.clone()));
        }
        let checked = Arc::new(check(object)?);
        let pod_sets = pods.get(&pods_key).unwrap_or(&checked.spec.pod_sets).clone();
        terms.extend((terms.len() < MAX_SHAPES).then(|| (terms_key, checked.clone())));
        pods.extend((pods.len() < MAX_SHAPES).then(|| (pods_key, pod_sets.clone())));
        Ok((checked, pod_sets))
    }

    pub(super) fn namespace(&mut self, name: &str) -> Name {
        let shared = self.namespaces.get(name).cloned().unwrap_or_else(|| name.into());
        self.namespaces.insert(shared.clone());
        shared
    }
}

/// The object as text in two parts: what its pods depend on, and the rest but for its names and times.
fn halves(object: &Value, pods_field: &str) -> (Vec<u8>, Vec<u8>) {
    fn write(text: &mut Vec<u8>, key: &str, value: &Value) {
        // Writing JSON to memory cannot fail.
        drop(serde_json::to_writer(text, &(key, value)));
    }
    let fields = |value| Value::as_object(value).into_iter().flatten();
    let (mut terms, mut pods) = (Vec::with_capacity(256), Vec::with_capacity(512));
    for (key, value) in fields(object) {
        match (key.as_str(), value) {
            ("spec", Value::Object(spec)) if !pods_field.is_empty() => {
                spec.iter()
                    .for_each(|(key, value)| write(if key == pods_field { &mut pods } else { &mut terms }, key, value));
            }
            ("spec", _) => {
                write(&mut pods, key, value);
                write(&mut terms, key, &value["template"]["spec"]["priorityClassName"]);
                write(&mut terms, key, &value["activeDeadlineSeconds"]);
            }
            ("metadata", Value::Object(metadata)) => {
                for (key, value) in metadata
                    .iter()
                    .filter(|(key, value)| !(["name", "namespace"].contains(&key.as_str()) && value.is_string()))
                {
                    if key == "annotations" && value.is_object() {
                        let others = fields(value)
                            .filter(|(key, value)| !(key.starts_with("berth.dev/simulate-") && value.is_string()));
                        others.for_each(|(key, value)| {
                            [&mut terms, &mut pods].into_iter().for_each(|text| write(text, key, value))
                        });
                    } else {
                        write(&mut terms, key, value);
                    }
                }
            }
            _ => write(&mut terms, key, value),
        }
        terms.push(b'\n');
    }
    (terms, pods)
}

/// Whether a job of that namespace is queued, given whether it names a queue.
pub(super) fn is_queued(catalog: &Catalog, namespace: &str, has_label: bool) -> bool {
    let namespace_policy = catalog.namespace_policy(namespace).unwrap_or_default();
    namespace_policy.queues(has_label || namespace_policy.has_default_queue, &catalog.settings)
}

impl Submission {
    fn is_queued(&self, catalog: &Catalog) -> bool {
        self.terms.classes.is_none() || is_queued(catalog, &self.namespace, !self.terms.spec.queue.is_empty())
    }
}

impl Scenario {
    /// Leaves out jobs that no queue would hold, and whatever another submission stands for.
    pub(super) fn keep_queued_work(&mut self) {
        let Self { catalog, submissions, warnings, composites, .. } = self;
        if submissions.iter().any(|submission| submission.terms.owner.is_some()) {
            let is_queued = |own: &&Submission| !own.terms.is_prebuilt() && own.is_queued(catalog);
            composites.extend(
                submissions
                    .iter()
                    .filter(is_queued)
                    .map(|own| (own.namespace.clone(), own.terms.kind, own.name.clone())),
            );
            submissions.retain(|Submission { namespace, terms, .. }| {
                terms.owner.clone().is_none_or(|(kind, name)| !composites.contains(&(namespace.clone(), kind, name)))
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
