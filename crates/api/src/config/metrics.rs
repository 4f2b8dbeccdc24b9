//! The `metrics` section. Only the address is kept; the rest is checked, so that Kueue would still accept the file.

use std::collections::BTreeSet;

use super::jobs::label_selector;
use super::process::{Address, bind_address};
use super::section::{Section, once};
use crate::names;

const MOST_LABELS: usize = 20;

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

pub(super) fn read(section: &mut Section<'_>) -> Option<Address> {
    let address = bind_address(section, "bindAddress", 8443);
    if section.is_written() && address.is_some() {
        section
            .warn("metrics are not supported yet and none are served; set metrics.bindAddress to \"0\" to accept that");
    }
    section.get::<bool>("enableClusterQueueResources");
    section.section("localQueueMetrics", |local| {
        local.in_use = local.get("enable").unwrap_or(false);
        label_selector(local, "localQueueSelector");
    });
    let mut names = BTreeSet::new();
    let sources = section.sections("customLabels", |label| custom_label(label, &mut names));
    if sources.len() > MOST_LABELS {
        section.add("customLabels", format_args!("may have at most {MOST_LABELS} entries"));
    }
    for source @ Source { kind, most_labels, .. } in SOURCES {
        if sources.iter().filter(|&&other| other == source).count() > most_labels {
            section.add("customLabels", format_args!("may have at most {most_labels} entries for the kind {kind}"));
        }
    }
    address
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
