//! The Workload that stands for a job: what Kueue would make, so that either can take over from the other.

use std::collections::BTreeMap;

use berth_api::json::{label, namespace_of, parse_positive};
use berth_api::keys;
use berth_api::names::{self, short_hash};
use berth_api::problem::Problems;
use berth_api::resources::{ObjectMeta, PodSet, Workload, WorkloadSpec};
use berth_api::validation::{RESOURCE_IN_USE_FINALIZER, ValidationRules, validate_workload};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use super::reading::{PodSource, Reading};
use super::{JobKind, SuspendMode, topology};
use crate::catalog::{Catalog, Priority};
use crate::pod;

/// Leaves room for a dash and five digits in a name of 253 characters.
const MAX_PREFIX: usize = 247;
const OWNER_KIND: &str = "kueue.x-k8s.io/job-owner-gvk";
const OWNER_NAME: &str = "kueue.x-k8s.io/job-owner-name";

/// `extra` tells the Workloads of an elastic job apart.
pub fn workload_name(kind: &JobKind, (name, uid): (&str, &str), extra: Option<&str>) -> String {
    let hash = short_hash(&Vec::from_iter([kind.kind, kind.group, name, uid].into_iter().chain(extra)).join("\n"));
    let prefix: String = format!("{}-{name}", kind.kind.to_ascii_lowercase()).chars().take(MAX_PREFIX).collect();
    // No dot may stand before a dash.
    format!("{}-{hash}", prefix.trim_end_matches('.'))
}

impl JobKind {
    pub fn owner_reference(&self, (name, uid): (&str, &str), is_controller: bool) -> OwnerReference {
        let (api_version, flag) = (self.api_version(), is_controller.then_some(true));
        let (kind, name, uid) = (self.kind.to_owned(), name.to_owned(), uid.to_owned());
        OwnerReference { api_version, kind, name, uid, controller: flag, block_owner_deletion: flag }
    }

    /// The name of the Workload for one group of a set.
    pub fn group_name(&self, (name, uid): (&str, &str), index: u32) -> String {
        let name = if self.has_many_groups() { &format!("{name}-{index}") } else { name };
        workload_name(self, (name, uid), None)
    }

    /// Which of the set's groups a Workload is for, if the Workload does not say.
    pub fn group_index(&self, (set, groups): ((&str, &str), u32), workload: &str) -> Option<u32> {
        (0..groups).find(|index| !self.has_many_groups() || self.group_name(set, *index) == workload)
    }
}

/// `group` says which of a set's Workloads it is.
pub fn workload_for(
    kind: &JobKind,
    (job, group): (&Value, u32),
    priority: Priority,
    catalog: &Catalog,
) -> Result<Workload, Problems> {
    let (sources, mut problems) = Reading::of(kind, job, &catalog.training_runtimes);
    let rules = catalog.settings.rules();
    let pod_sets = sources.into_iter().map(|source| pod_set(kind, source, rules, &mut problems)).collect();
    let mut workload = assemble(kind, job, pod_sets, priority, catalog);
    if kind.suspend_mode == SuspendMode::GatePodGroups {
        let identity = identity(job);
        let owner = format!("{}, Kind={}", kind.api_version(), kind.kind);
        let marks = [(keys::IS_GROUP, "true".to_owned()), (OWNER_KIND, owner), (OWNER_NAME, identity.0.to_owned())];
        let index = kind.has_many_groups().then(|| (keys::GROUP_INDEX, group.to_string()));
        let marks = marks.into_iter().chain(index).map(|(key, value)| (key.to_owned(), value));
        workload.metadata.annotations.get_or_insert_default().extend(marks);
        workload.metadata.name = Some(kind.group_name(identity, group));
    }
    checked(workload, problems, rules)
}

/// What is wrong with the job is said of the job's fields alone.
pub(super) fn checked(workload: Workload, problems: Problems, rules: ValidationRules) -> Result<Workload, Problems> {
    problems.or(())?;
    validate_workload(&workload, None, rules).or(workload)
}

fn identity(job: &Value) -> (&str, &str) {
    ["name", "uid"].map(|field| job["metadata"][field].as_str().unwrap_or_default()).into()
}

pub(super) fn assemble(
    kind: &JobKind,
    job: &Value,
    pod_sets: Vec<PodSet>,
    priority: Priority,
    Catalog { settings, .. }: &Catalog,
) -> Workload {
    let (identity @ (_, uid), has_gates) = (identity(job), settings.rules().admission_gated_by);
    let copied = |field: &str, wanted: &dyn Fn(&String) -> bool| -> BTreeMap<_, _> {
        let entries = job["metadata"][field].as_object().into_iter().flatten().filter(|(key, _)| wanted(key));
        entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
    };
    let mut labels = copied("labels", &|key| settings.integrations.label_keys_to_copy.contains(key));
    if names::label_value(uid).is_ok() {
        labels.insert(keys::JOB_UID.to_owned(), uid.to_owned());
    }
    let annotations = copied("annotations", &|key| {
        key.starts_with(keys::PROVISIONING_PREFIX) || (has_gates && key == keys::ADMISSION_GATES)
    });
    let metadata = ObjectMeta {
        name: Some(workload_name(kind, identity, None)),
        namespace: Some(namespace_of(job).to_owned()),
        labels: Some(labels),
        annotations: Some(annotations).filter(|annotations| !annotations.is_empty()),
        finalizers: Some(vec![RESOURCE_IN_USE_FINALIZER.to_owned()]),
        owner_references: Some(vec![kind.owner_reference(identity, kind.suspend_mode != SuspendMode::GatePodGroups)]),
        ..ObjectMeta::default()
    };
    let spec = WorkloadSpec {
        pod_sets,
        queue_name: label(job, keys::QUEUE).unwrap_or_default().to_owned(),
        priority_class_ref: priority.class,
        priority: Some(priority.value),
        maximum_execution_time_seconds: label(job, keys::TIME_LIMIT).and_then(parse_positive),
        ..WorkloadSpec::default()
    };
    Workload { metadata, spec, ..Workload::default() }
}

pub(super) fn pod_set(kind: &JobKind, source: PodSource, rules: ValidationRules, problems: &mut Problems) -> PodSet {
    let topology_request = rules.topology_aware_scheduling.then(|| topology::request(&source, problems)).flatten();
    let mut template =
        if source.is_bare { json!({"spec": source.template["spec"]}) } else { source.template.into_owned() };
    if let Some(labels) = template.pointer_mut("/metadata/labels").and_then(Value::as_object_mut) {
        labels.retain(|key, _| !kind.own_labels.contains(&key.as_str()));
    }
    pod::without_repeated_variables(&mut template);
    let count = |count: u32| i32::try_from(count).unwrap_or(i32::MAX);
    PodSet {
        name: source.name.to_string(),
        template,
        count: count(source.count),
        min_count: source.min_count.filter(|_| rules.partial_admission).map(count),
        topology_request,
    }
}
