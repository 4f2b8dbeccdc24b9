//! The `metrics` section. Custom labels are only checked, so that Kueue would still accept the file.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::jobs::label_selector;
use super::process::{Address, bind_address};
use super::section::{Section, once};
use super::{FeatureGates, Gate};
use crate::names;

const MOST_LABELS: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Metrics {
    pub address: Address,
    pub has_cluster_queue_resources: bool,
    /// The LocalQueues that get series of their own.
    pub local_queues: Option<LabelSelector>,
}

#[derive(Clone, Copy, PartialEq)]
struct Source {
    kind: &'static str,
    most_labels: usize,
    most_values: usize,
}

const CLUSTER_QUEUE: Source = Source { kind: "ClusterQueue", most_labels: 6, most_values: 16 };
const WORKLOAD: Source = Source { kind: "Workload", most_labels: 2, most_values: 12 };
const SOURCES: [Source; 4] = [
    CLUSTER_QUEUE,
    Source { kind: "Cohort", ..CLUSTER_QUEUE },
    Source { kind: "LocalQueue", ..CLUSTER_QUEUE },
    WORKLOAD,
];

pub(super) fn read(section: &mut Section<'_>, gates: &FeatureGates) -> Option<Metrics> {
    let address = bind_address(section, "bindAddress", 8443);
    let has_cluster_queue_resources = section.get("enableClusterQueueResources").unwrap_or(false);
    let local_queues = section.optional("localQueueMetrics", |local| {
        local.in_use = local.get("enable").unwrap_or(false);
        Some(label_selector(local, "localQueueSelector").unwrap_or_default()).filter(|_| local.in_use)
    });
    let local_queues =
        local_queues.unwrap_or(Some(LabelSelector::default())).filter(|_| gates.enabled(Gate::LocalQueueMetrics));
    let mut names = BTreeSet::new();
    let sources = section.sections("customLabels", |label| custom_label(label, &mut names));
    if !sources.is_empty() {
        section.warn("metrics.customLabels is not supported yet, so the series go without those labels");
    }
    if sources.len() > MOST_LABELS {
        section.add("customLabels", format_args!("may have at most {MOST_LABELS} entries"));
    }
    for source @ Source { kind, most_labels, .. } in SOURCES {
        if sources.iter().filter(|&&other| other == source).count() > most_labels {
            section.add("customLabels", format_args!("may have at most {most_labels} entries for the kind {kind}"));
        }
    }
    Some(Metrics { address: address?, has_cluster_queue_resources, local_queues })
}

fn custom_label(label: &mut Section<'_>, seen: &mut BTreeSet<String>) -> Source {
    let name = label.required("name", |name| {
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word || !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
            return Err("must be a letter followed by letters, digits or underscores".into());
        }
        once(seen, name)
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
    let source = label.is_v1beta2_for("sourceKind").then(|| label.choice("sourceKind", &choices));
    let source = source.flatten().unwrap_or(CLUSTER_QUEUE);
    if label.is_v1beta2_for("trackedValues") {
        let mut seen = BTreeSet::new();
        let count = label.parsed_list("trackedValues", |value: String| once(&mut seen, value)).len();
        let (least, most) = (usize::from(source == WORKLOAD), source.most_values);
        if !(least..=most).contains(&count) {
            label.add("trackedValues", format_args!("must have {least} to {most} values for the kind {}", source.kind));
        }
    }
    source
}
