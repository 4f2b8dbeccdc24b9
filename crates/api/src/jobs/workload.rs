//! The Workload that stands for a job: what Kueue would make, so that either can take over from the other.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::Value;

use super::{JobKind, PodSetPlace, at, label, parse_positive, topology};
use crate::admission::{RESOURCE_IN_USE_FINALIZER, Rules, validate_workload};
use crate::catalog::Priority;
use crate::config::Settings;
use crate::names::short_hash;
use crate::problem::Problems;
use crate::resources::{ObjectMeta, PodSet, Workload, WorkloadSpec};
use crate::{keys, names, pod};

/// Leaves room for a dash and five digits in a name of 253 characters.
const MAX_PREFIX: usize = 247;

fn workload_name(kind: &JobKind, name: &str, uid: &str) -> String {
    let hash = short_hash(&[kind.kind, kind.group, name, uid].join("\n"));
    let prefix: String = format!("{}-{name}", kind.kind.to_ascii_lowercase()).chars().take(MAX_PREFIX).collect();
    format!("{prefix}-{hash}")
}

pub fn workload_for(
    kind: &JobKind,
    job: &Value,
    priority: Priority,
    settings: &Settings,
) -> Result<Workload, Problems> {
    let (rules, mut problems) = (settings.rules(), Problems::default());
    let text = |field: &str| job["metadata"][field].as_str().unwrap_or_default();
    let copied = |field: &str, wanted: &dyn Fn(&String) -> bool| -> BTreeMap<_, _> {
        let entries = job["metadata"][field].as_object().into_iter().flatten().filter(|(key, _)| wanted(key));
        entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
    };
    let mut labels = copied("labels", &|key| settings.integrations.label_keys_to_copy.contains(key));
    if names::label_value(text("uid")).is_ok() {
        labels.insert(keys::JOB_UID.to_owned(), text("uid").to_owned());
    }
    let annotations = copied("annotations", &|key| {
        key.starts_with(keys::PROVISIONING_PREFIX) || (rules.admission_gated_by && key == keys::ADMISSION_GATES)
    });
    let owner = OwnerReference {
        api_version: kind.api_version(),
        kind: kind.kind.to_owned(),
        name: text("name").to_owned(),
        uid: text("uid").to_owned(),
        controller: Some(true),
        block_owner_deletion: Some(true),
    };
    let metadata = ObjectMeta {
        name: Some(workload_name(kind, text("name"), text("uid"))),
        namespace: Some(text("namespace").to_owned()),
        labels: Some(labels),
        annotations: Some(annotations).filter(|annotations| !annotations.is_empty()),
        finalizers: Some(vec![RESOURCE_IN_USE_FINALIZER.to_owned()]),
        owner_references: Some(vec![owner]),
        ..ObjectMeta::default()
    };
    let spec = WorkloadSpec {
        pod_sets: (kind.pod_sets)(job).iter().map(|place| pod_set(kind, job, place, rules, &mut problems)).collect(),
        queue_name: label(job, keys::QUEUE).unwrap_or_default().to_owned(),
        priority_class_ref: priority.class,
        priority: Some(priority.value),
        maximum_execution_time_seconds: label(job, keys::TIME_LIMIT).and_then(parse_positive),
        ..WorkloadSpec::default()
    };
    let workload = Workload { metadata, spec, ..Workload::default() };
    problems.append(validate_workload(&workload, None, rules));
    problems.or(workload)
}

fn pod_set(kind: &JobKind, job: &Value, place: &PodSetPlace, rules: Rules, problems: &mut Problems) -> PodSet {
    let mut template = at(job, &place.template).clone();
    if let Some(labels) = template.pointer_mut("/metadata/labels").and_then(Value::as_object_mut) {
        labels.retain(|key, _| !kind.own_labels.contains(&key.as_str()));
    }
    pod::without_repeated_variables(&mut template);
    let count = |count: u32| i32::try_from(count).unwrap_or(i32::MAX);
    PodSet {
        name: place.name.to_owned(),
        template,
        count: count(place.count),
        min_count: place.min_count.filter(|_| rules.partial_admission).map(count),
        topology_request: rules.topology_aware_scheduling.then(|| topology::request(job, place, problems)).flatten(),
    }
}
