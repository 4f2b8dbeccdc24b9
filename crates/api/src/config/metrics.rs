//! The `metrics` section.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::jobs::label_selector;
use super::process::{Address, bind_address};
use super::section::{Section, unique};
use super::{FeatureGates, Gate};
use crate::names;

const MAX_LABELS: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Metrics {
    pub address: Address,
    pub has_cluster_queue_resources: bool,
    /// Selects the LocalQueues that get their own series. None if no LocalQueue does.
    pub local_queues: Option<LabelSelector>,
    /// Empty unless the gate `CustomMetricLabels` is on.
    pub custom_labels: Vec<CustomLabel>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LabelOwner {
    ClusterQueue,
    Cohort,
    LocalQueue,
    Workload,
}

/// A label of metrics that has its value from a label or an annotation of an object.
#[derive(Clone, Debug, PartialEq)]
pub struct CustomLabel {
    /// With the prefix `custom_`.
    pub name: String,
    pub owner: LabelOwner,
    pub key: String,
    pub is_annotation: bool,
    /// Empty if every value is.
    tracked: Vec<String>,
}

impl CustomLabel {
    pub fn value<'a>(&self, metadata: &'a ObjectMeta) -> &'a str {
        let entries = if self.is_annotation { &metadata.annotations } else { &metadata.labels };
        let value = entries.as_ref().and_then(|entries| entries.get(&self.key)).map_or("", String::as_str);
        let is_tracked = self.tracked.is_empty() || self.tracked.iter().any(|tracked| tracked == value);
        if is_tracked { value } else { "kueue.x-k8s.io/_UNTRACKED_VALUE_" }
    }
}

/// A kind of object that custom labels can be taken from, and Kueue's limits for that kind.
#[derive(Clone, Copy, PartialEq)]
struct LabelSource {
    kind: &'static str,
    owner: LabelOwner,
    max_labels: usize,
    max_values: usize,
}

const CLUSTER_QUEUE: LabelSource =
    LabelSource { kind: "ClusterQueue", owner: LabelOwner::ClusterQueue, max_labels: 6, max_values: 16 };
const WORKLOAD: LabelSource =
    LabelSource { kind: "Workload", owner: LabelOwner::Workload, max_labels: 2, max_values: 12 };
const SOURCES: [LabelSource; 4] = [
    CLUSTER_QUEUE,
    LabelSource { kind: "Cohort", owner: LabelOwner::Cohort, ..CLUSTER_QUEUE },
    LabelSource { kind: "LocalQueue", owner: LabelOwner::LocalQueue, ..CLUSTER_QUEUE },
    WORKLOAD,
];

pub(super) fn read(section: &mut Section<'_>, gates: &FeatureGates) -> Option<Metrics> {
    let address = bind_address(section, "bindAddress", 8443);
    let has_cluster_queue_resources = section.get("enableClusterQueueResources").unwrap_or(false);
    let local_queues = section.optional("localQueueMetrics", |local| {
        local.is_enabled = local.get("enable").unwrap_or(false);
        Some(label_selector(local, "localQueueSelector").unwrap_or_default()).filter(|_| local.is_enabled)
    });
    let local_queues =
        local_queues.unwrap_or(Some(LabelSelector::default())).filter(|_| gates.enabled(Gate::LocalQueueMetrics));
    let mut names = BTreeSet::new();
    let mut custom_labels = section.sections("customLabels", |label| custom_label(label, &mut names));
    if custom_labels.len() > MAX_LABELS {
        section.add("customLabels", format_args!("may have at most {MAX_LABELS} entries"));
    }
    for LabelSource { kind, owner, max_labels, .. } in SOURCES {
        if custom_labels.iter().filter(|label| label.owner == owner).count() > max_labels {
            section.add("customLabels", format_args!("may have at most {max_labels} entries for the kind {kind}"));
        }
    }
    if !gates.enabled(Gate::CustomMetricLabels) && !std::mem::take(&mut custom_labels).is_empty() {
        section.warn("metrics.customLabels has no effect without the feature gate CustomMetricLabels");
    }
    Some(Metrics { address: address?, has_cluster_queue_resources, local_queues, custom_labels })
}

fn custom_label(label: &mut Section<'_>, seen: &mut BTreeSet<String>) -> CustomLabel {
    let name = label.required("name", |name| {
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word || !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
            return Err("must be a letter followed by letters, digits or underscores".into());
        }
        unique(seen, name)
    });
    let mut written = |key| label.text(key).map(|text| (key, text));
    let (by_label, by_annotation) = (written("sourceLabelKey"), written("sourceAnnotationKey"));
    if by_label.is_some() && by_annotation.is_some() {
        label.add("sourceAnnotationKey", "cannot be combined with sourceLabelKey; keep one");
    }
    let (is_annotation, written) =
        (by_annotation.is_some(), by_label.or(by_annotation).or(name.clone().map(|name| ("name", name))));
    if let Some((key, text)) = &written
        && let Err(message) = names::qualified_name(text)
    {
        label.invalid(key, text, message);
    }
    let choices = SOURCES.map(|source| (source.kind, source));
    let source = label.only_in_v1beta2("sourceKind").then(|| label.choice("sourceKind", &choices));
    let source = source.flatten().unwrap_or(CLUSTER_QUEUE);
    let mut tracked = Vec::new();
    if label.only_in_v1beta2("trackedValues") {
        let mut seen = BTreeSet::new();
        tracked = label.parsed_list("trackedValues", |value: String| unique(&mut seen, value));
        let (min, max) = (usize::from(source == WORKLOAD), source.max_values);
        if !(min..=max).contains(&tracked.len()) {
            label.add("trackedValues", format_args!("must have {min} to {max} values for the kind {}", source.kind));
        }
    }
    let (name, key) = (format!("custom_{}", name.unwrap_or_default()), written.map(|(_, key)| key).unwrap_or_default());
    CustomLabel { name, owner: source.owner, key, is_annotation, tracked }
}
