//! Rules for AdmissionCheck, Cohort, LocalQueue, MultiKueueConfig and Topology.

use super::quota::{self, QuotaOwner};
use super::{LISTED_TWICE, ValidationRules, duplicates};
use crate::annotations::{LocalQueueAnnotations, borrowing_half_life};
use crate::problem::{FieldPath, Problems};
use crate::resources::{AdmissionCheck, Cohort, LocalQueue, MultiKueueConfig, Topology};

const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";

pub(super) fn admission_check(
    check: &AdmissionCheck,
    old: Option<&AdmissionCheck>,
    _: ValidationRules,
    problems: &mut Problems,
) {
    let controller = &check.spec.controller_name;
    if old.is_some_and(|old| replaces(controller.as_bytes(), old.spec.controller_name.as_bytes())) {
        let path = FieldPath::new("spec.controllerName");
        problems.invalid(path, controller, "cannot replace the present controller; make a new AdmissionCheck");
    }
}

pub(super) fn cohort(cohort: &Cohort, _: Option<&Cohort>, _: ValidationRules, problems: &mut Problems) {
    borrowing_half_life(&cohort.metadata, problems);
    let spec = &cohort.spec;
    let owner =
        QuotaOwner { has_parent: spec.parent_name.is_some(), parent_field: "spec.parentName", has_members: true };
    quota::check_groups(&spec.resource_groups, owner, problems);
    quota::check_weight(spec.fair_sharing.as_ref(), problems);
}

pub(super) fn local_queue(queue: &LocalQueue, old: Option<&LocalQueue>, _: ValidationRules, problems: &mut Problems) {
    LocalQueueAnnotations::read(&queue.metadata, problems);
    let Some(old) = old else { return };
    let (before, after) = (&old.spec.cluster_queue, &queue.spec.cluster_queue);
    if replaces(after.as_bytes(), before.as_bytes()) {
        let why = format_args!("cannot replace {before:?}; make a new LocalQueue");
        problems.invalid(FieldPath::new("spec.clusterQueue"), after, why);
    }
}

pub(super) fn multikueue_config(
    config: &MultiKueueConfig,
    _: Option<&MultiKueueConfig>,
    _: ValidationRules,
    problems: &mut Problems,
) {
    for (index, cluster) in duplicates(&config.spec.clusters) {
        problems.invalid(FieldPath::new("spec.clusters").at(index), cluster, LISTED_TWICE);
    }
}

pub(super) fn topology(topology: &Topology, old: Option<&Topology>, _: ValidationRules, problems: &mut Problems) {
    let (levels, path) = (&topology.spec.levels, FieldPath::new("spec.levels"));
    let labels = || levels.iter().map(|level| &level.node_label);
    for (index, label) in duplicates(labels()) {
        problems.invalid(path.at(index).field("nodeLabel"), label, LISTED_TWICE);
    }
    if let Some(index) = labels().rposition(|label| label == HOSTNAME_LABEL).filter(|index| index + 1 < levels.len()) {
        problems.invalid(path.at(index).field("nodeLabel"), HOSTNAME_LABEL, "must be the last level");
    }
    if old.is_some_and(|old| replaces(levels, &old.spec.levels)) {
        problems.invalid(path, levels, "cannot replace the present levels; make a new Topology");
    }
}

/// Whether an update changes an immutable field. Setting the field for the first time, or clearing it, is allowed.
fn replaces<T: PartialEq>(after: &[T], before: &[T]) -> bool {
    after != before && !after.is_empty() && !before.is_empty()
}
