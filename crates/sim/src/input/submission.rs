//! Jobs and Workloads: what each asks for, when it arrives and how long it runs.

use std::sync::Arc;

use berth_api::admission::read;
use berth_api::catalog::Priority;
use berth_api::digest::{PodSetDigest, SpecDigest};
use berth_api::jobs::{JobDigest, JobKind, Tenancy, validate_job, workload_for};
use berth_api::problem::{FieldPath, Problems};
use berth_api::resources::Workload;
use berth_api::{duration, keys};
use berth_engine::{Name, Time};
use k8s_openapi::api::batch::v1::Job;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::{Identity, Origin, Reader, Scenario, kubernetes};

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
    /// For a job, the names of its WorkloadPriorityClass and its pods' PriorityClass.
    pub(crate) classes: Option<[Option<String>; 2]>,
    /// For a Workload, the job that it stands for.
    owner: Option<String>,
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
    parsed.ok().map(|duration| Time::try_from(duration.as_millis()).unwrap_or(Time::MAX))
}

fn misspelt_annotations(object: &Value, problems: &mut Problems) {
    let known = [keys::SIMULATE_AT, keys::SIMULATE_RUN, keys::SIMULATE_STOP];
    let written = object["metadata"]["annotations"].as_object().into_iter().flatten().map(|(key, _)| key);
    for key in
        written.filter(|key| !known.contains(&key.as_str()) && key.to_ascii_lowercase().starts_with("berth.dev/"))
    {
        let way_out = berth_api::config::suggestion(key, known.into_iter());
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
        let rules = self.scenario.catalog.settings.rules();
        self.submit(identity, object, origin, "podSets", |object| {
            let Workload { metadata, spec, .. } = read::<Workload>(object, rules)?;
            let owners = metadata.owner_references.into_iter().flatten();
            let owner = owners
                .filter(|owner| JobKind::of(&owner.api_version, &owner.kind).is_some())
                .map(|owner| owner.name)
                .next();
            let gates = metadata.annotations.and_then(|mut annotations| annotations.remove(keys::ADMISSION_GATES));
            Ok(Terms { kind: "Workload", spec: SpecDigest::read(&spec), gates, classes: None, owner })
        })
    }

    pub(super) fn submit_job(
        &mut self,
        kind: &'static JobKind,
        identity: &Identity,
        object: Value,
        origin: Origin,
    ) -> Result<(), Problems> {
        let settings = self.scenario.catalog.settings.clone();
        self.submit(identity, object, origin, "", |mut job| {
            let mut problems = kubernetes::read::<Job>(&job).err().unwrap_or_default();
            problems.append(validate_job(kind, &job, None, Tenancy::default(), settings.rules()));
            let mut digest = JobDigest::read(kind, &job);
            problems.append(digest.fault.take().unwrap_or_default());
            problems.or(())?;
            job["metadata"]["name"] = json!("job");
            let spec = SpecDigest::read(&workload_for(kind, &job, Priority::default(), &settings)?.spec);
            let classes = Some([digest.priority_class.clone(), digest.pod_priority_class().map(str::to_owned)]);
            Ok(Terms { kind: kind.kind, spec, gates: digest.admission_gates, classes, owner: None })
        })
    }

    /// `pods_field` is the part of the spec that has the pods; with none, all of it has.
    fn submit(
        &mut self,
        Identity { kind, namespace, name, .. }: &Identity,
        object: Value,
        origin: Origin,
        pods_field: &str,
        check: impl FnOnce(Value) -> Result<Terms, Problems>,
    ) -> Result<(), Problems> {
        let mut problems = Problems::default();
        let at = time(&object, keys::SIMULATE_AT, &mut problems).unwrap_or(0);
        let run = time(&object, keys::SIMULATE_RUN, &mut problems).unwrap_or(DEFAULT_RUN);
        misspelt_annotations(&object, &mut problems);
        let name = match object["metadata"]["generateName"].as_str().filter(|_| name.is_empty()) {
            Some(prefix) => format!("{prefix}{}", self.scenario.submissions.len() + 1),
            None => name.clone(),
        };
        problems.append(self.define(kind, (namespace, &name), origin).err().unwrap_or_default());
        let (terms_key, pods_key) = halves(&object, pods_field);
        let mut naming = Problems::default();
        kubernetes::check_names(&object, &mut naming);
        let Shapes { terms, pods, namespaces } = &mut self.shapes;
        let known = terms.get(&terms_key).zip(pods.get(&pods_key)).filter(|_| naming.is_empty());
        let (terms, pod_sets) = if let Some((terms, pod_sets)) = known {
            (terms.clone(), pod_sets.clone())
        } else {
            let checked = Arc::new(check(object).map_err(|found| problems.clone().with(found))?);
            let pod_sets = pods.get(&pods_key).unwrap_or(&checked.spec.pod_sets).clone();
            terms.extend((terms.len() < MAX_SHAPES).then(|| (terms_key, checked.clone())));
            pods.extend((pods.len() < MAX_SHAPES).then(|| (pods_key, pod_sets.clone())));
            (checked, pod_sets)
        };
        let namespace = namespaces.get(namespace.as_str()).cloned().unwrap_or_else(|| namespace.as_str().into());
        namespaces.insert(namespace.clone());
        self.scenario.submissions.push(Submission { namespace, name: name.into(), at, run, terms, pod_sets });
        problems.or(())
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

impl Scenario {
    /// Leaves out jobs that no queue would hold, and Workloads whose jobs are there themselves.
    pub(super) fn keep_queued_work(&mut self) {
        let Self { catalog, submissions, warnings, .. } = self;
        let before = submissions.len();
        submissions.retain(|Submission { namespace, terms, .. }| {
            let tenancy = || catalog.tenancy(namespace).unwrap_or_default();
            terms.classes.is_none()
                || tenancy().queues(!terms.spec.queue.is_empty() || tenancy().has_default_queue, &catalog.settings)
        });
        if submissions.len() < before {
            let (count, label) = (before - submissions.len(), keys::QUEUE);
            warnings.push(format!(
                "{count} job(s) would run without being queued, and are left out; give them the label {label}"
            ));
        }
        if submissions.iter().any(|submission| submission.terms.owner.is_some()) {
            let jobs = submissions.iter().filter(|submission| submission.terms.classes.is_some());
            let jobs: FxHashSet<_> = jobs.map(|job| (job.namespace.clone(), job.name.to_string())).collect();
            submissions.retain(|own| {
                own.terms.owner.as_ref().is_none_or(|job| !jobs.contains(&(own.namespace.clone(), job.clone())))
            });
        }
        submissions.sort_by_key(|submission| submission.at);
    }
}
