//! Makes the Workload of a job. It is the same Workload that Kueue would make, so that either can take over from the
//! other.

use std::collections::BTreeMap;

use berth_api::config::LabelOwner;
use berth_api::json::{label, name_of, namespace_of, parse_positive};
use berth_api::problem::Problems;
use berth_api::resources::{ObjectMeta, PodSet, Workload, WorkloadSpec};
use berth_api::validation::{RESOURCE_IN_USE_FINALIZER, validate_workload};
use berth_api::{keys, names};
use serde_json::Value;

use crate::catalog::{Catalog, Priority};
use crate::jobs::configured_name;
use crate::jobs::{JobKind, SuspendMode, workload_name};

/// For a pod parent, `group` is the index of the pod group that the Workload is for. Other kinds ignore it.
pub fn workload_for(
    kind: &JobKind,
    (job, group): (&Value, u32),
    priority: Priority,
    catalog: &Catalog,
) -> Result<Workload, Problems> {
    let mut problems = Problems::default();
    let pod_sets = kind.workload_pod_sets(job, None, catalog, &mut problems);
    let mut workload = assemble(kind, job, pod_sets, priority, catalog);
    if kind.suspend_mode == SuspendMode::GatePodGroups {
        let owner = format!("{}, Kind={}", kind.api_version(), kind.kind);
        let added = [
            (keys::IS_GROUP, "true".to_owned()),
            (keys::OWNER_KIND, owner),
            (keys::OWNER_NAME, name_of(job).to_owned()),
        ];
        let index = kind.has_group_per_replica.then(|| (keys::GROUP_INDEX, group.to_string()));
        let added = added.into_iter().chain(index).map(|(key, value)| (key.to_owned(), value));
        workload.metadata.annotations.get_or_insert_default().extend(added);
        workload.metadata.name = Some(configured_name(kind.group_name(name_and_uid(job), group), &catalog.settings));
    }
    validated(workload, problems, catalog)
}

/// If the job has `problems`, only those are reported, since they name fields that the user has written.
pub(super) fn validated(workload: Workload, problems: Problems, catalog: &Catalog) -> Result<Workload, Problems> {
    problems.or(())?;
    validate_workload(&workload, None, catalog.settings.rules()).or(workload)
}

pub(super) fn name_and_uid(job: &Value) -> (&str, &str) {
    (name_of(job), job["metadata"]["uid"].as_str().unwrap_or_default())
}

pub(super) fn assemble(
    kind: &JobKind,
    job: &Value,
    pod_sets: Vec<PodSet>,
    priority: Priority,
    Catalog { settings, .. }: &Catalog,
) -> Workload {
    let (identity @ (_, uid), has_gates) = (name_and_uid(job), settings.rules().admission_gated_by);
    let copied = |field: &str, wanted: &dyn Fn(&String) -> bool| -> BTreeMap<_, _> {
        let entries = job["metadata"][field].as_object().into_iter().flatten().filter(|(key, _)| wanted(key));
        entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
    };
    let is_for_metrics = |key: &String, is_annotation| {
        settings.custom_labels(LabelOwner::Workload).any(|it| it.key == *key && it.is_annotation == is_annotation)
    };
    let mut labels =
        copied("labels", &|key| settings.integrations.label_keys_to_copy.contains(key) || is_for_metrics(key, false));
    if names::label_value(uid).is_ok() {
        labels.insert(keys::JOB_UID.to_owned(), uid.to_owned());
    }
    let annotations = copied("annotations", &|key| {
        [keys::USER, keys::AFTER, keys::TRIAL_RUN, keys::CLUSTERS, keys::EXCLUDE_CLUSTERS].contains(&key.as_str())
            || key.starts_with(keys::PROVISIONING_PREFIX)
            || is_for_metrics(key, true)
            || (has_gates && key == keys::ADMISSION_GATES)
    });
    let metadata = ObjectMeta {
        name: Some(configured_name(workload_name(kind, identity, None), settings)),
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
