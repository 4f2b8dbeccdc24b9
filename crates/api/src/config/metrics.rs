//! The `metrics` section. Custom labels are only checked, so that Kueue would still accept the file.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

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
}

/// A kind of object that custom labels can be taken from, and Kueue's limits for that kind.
#[derive(Clone, Copy, PartialEq)]
struct LabelSource {
    kind: &'static str,
    max_labels: usize,
    max_values: usize,
}

const CLUSTER_QUEUE: LabelSource = LabelSource { kind: "ClusterQueue", max_labels: 6, max_values: 16 };
const WORKLOAD: LabelSource = LabelSource { kind: "Workload", max_labels: 2, max_values: 12 };
const SOURCES: [LabelSource; 4] = [
    CLUSTER_QUEUE,
    LabelSource { kind: "Cohort", ..CLUSTER_QUEUE },
    LabelSource { kind: "LocalQueue", ..CLUSTER_QUEUE },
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
    let sources = section.sections("customLabels", |label| custom_label(label, &mut names));
    if !sources.is_empty() {
        section.warn("metrics.customLabels is not supported yet, so the series go without those labels");
    }
    if sources.len() > MAX_LABELS {
        section.add("customLabels", format_args!("may have at most {MAX_LABELS} entries"));
    }
    for source @ LabelSource { kind, max_labels, .. } in SOURCES {
        if sources.iter().filter(|&&other| other == source).count() > max_labels {
            section.add("customLabels", format_args!("may have at most {max_labels} entries for the kind {kind}"));
        }
    }
    Some(Metrics { address: address?, has_cluster_queue_resources, local_queues })
}

fn custom_label(label: &mut Section<'_>, seen: &mut BTreeSet<String>) -> LabelSource {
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
    if let Some((key, text)) = by_label.or(by_annotation).or(name.map(|name| ("name", name)))
        && let Err(message) = names::qualified_name(&text)
    {
        label.invalid(key, &text, message);
    }
    let choices = SOURCES.map(|source| (source.kind, source));
    let source = label.only_in_v1beta2("sourceKind").then(|| label.choice("sourceKind", &choices));
    let source = source.flatten().unwrap_or(CLUSTER_QUEUE);
    if label.only_in_v1beta2("trackedValues") {
        let mut seen = BTreeSet::new();
        let count = label.parsed_list("trackedValues", |value: String| unique(&mut seen, value)).len();
        let (min, max) = (usize::from(source == WORKLOAD), source.max_values);
        if !(min..=max).contains(&count) {
            label.add("trackedValues", format_args!("must have {min} to {max} values for the kind {}", source.kind));
        }
    }
    source
}
