//! Rules for one pod set of a Workload.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::quota::non_negative;
use super::{LISTED_TWICE, ValidationRules, duplicates};
use crate::problem::{FieldPath, Problems};
use crate::quantity::Quantity;
use crate::resources::{PodSet, PodSetTopologyRequest};
use crate::{names, selector};

const MAX_ANNOTATION_BYTES: usize = 256 * 1024;

pub(super) fn check(pod_set: &PodSet, path: &FieldPath, rules: ValidationRules, problems: &mut Problems) {
    if let Some(min_count) = pod_set.min_count.filter(|min_count| *min_count > pod_set.count) {
        problems.invalid(path.field("minCount"), &min_count, format_args!("is more than the count, {}", pod_set.count));
    }
    if rules.pod_set_metadata {
        let (metadata, path) = (&pod_set.template["metadata"], path.field("template.metadata"));
        problems.append(selector::validate_labels(&string_entries(&metadata["labels"]), &path.field("labels")));
        check_annotations(&string_entries(&metadata["annotations"]), &path.field("annotations"), problems);
    }
    check_pod(&pod_set.template["spec"], &path.field("template.spec"), problems);
    if let Some(request) = pod_set.topology_request.as_ref().filter(|_| rules.slice_size) {
        check_slice_size(request, path.field("topologyRequest.podSetSliceSize"), problems);
    }
}

/// The entries whose values are strings. The schema check reports the other entries.
fn string_entries(map: &Value) -> BTreeMap<String, String> {
    let entries = map.as_object().into_iter().flatten();
    entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
}

pub(super) fn check_annotations(annotations: &BTreeMap<String, String>, path: &FieldPath, problems: &mut Problems) {
    for key in annotations.keys() {
        if let Err(why) = names::qualified_name(&key.to_ascii_lowercase()) {
            problems.invalid(path.clone(), key, why);
        }
    }
    let bytes: usize = annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
    if bytes > MAX_ANNOTATION_BYTES {
        problems.add(path.clone(), format_args!("has {bytes} bytes, but the limit is {MAX_ANNOTATION_BYTES}"));
    }
}

fn check_pod(pod: &Value, path: &FieldPath, problems: &mut Problems) {
    for list in ["initContainers", "containers"] {
        let Some(containers) = pod[list].as_array() else { continue };
        let path = path.field(list);
        for (index, container) in containers.iter().enumerate() {
            check_resources(&container["resources"], &path.at(index), problems);
        }
        for (index, name) in duplicates(containers.iter().map(|container| &container["name"])) {
            problems.invalid(path.at(index).field("name"), name, LISTED_TWICE);
        }
    }
    check_resources(&pod["resources"], path, problems);
}

fn check_resources(resources: &Value, parent: &FieldPath, problems: &mut Problems) {
    for list in ["requests", "limits"] {
        for (name, amount) in resources[list].as_object().into_iter().flatten() {
            let path = || parent.field("resources").field(list).at(name.escape_debug());
            if name == "pods" {
                problems.invalid(path(), amount, "cannot be requested; each pod counts as one automatically");
            }
            if let Ok(quantity) = Quantity::deserialize(amount) {
                non_negative(&quantity, path, problems);
            }
        }
    }
}

fn check_slice_size(request: &PodSetTopologyRequest, path: FieldPath, problems: &mut Problems) {
    match (&request.pod_set_slice_required_topology, request.pod_set_slice_size) {
        (None, None) | (Some(_), Some(1..)) => {}
        (Some(_), Some(size)) => problems.invalid(path, &size, "must be at least 1"),
        (Some(_), None) => problems.add(path, "is required with podSetSliceRequiredTopology"),
        (None, Some(size)) => problems.invalid(path, &size, "needs podSetSliceRequiredTopology"),
    }
}
