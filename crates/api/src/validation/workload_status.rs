//! Rules for the status of a Workload.

use super::ValidationRules;
use super::pod_set::check_annotations;
use super::resource_flavor::check_tolerations;
use super::workload::{annotation, is_elastic, reserves_quota};
use crate::keys::REPLACES;
use crate::problem::{FieldPath, Problems};
use crate::resources::{
    Admission, CheckState, PodSet, PodSetAssignment, ResourceList, TopologyAssignment, Workload, WorkloadStatus,
};
use crate::selector::validate_labels;

const EXACTLY_ONE_ENCODING: &str = "must have exactly one of universal and individual";

pub(super) fn check(workload: &Workload, old: Option<&Workload>, rules: ValidationRules, problems: &mut Problems) {
    let status = &workload.status;
    check_admission(workload, problems);
    check_reclaimable_pods(workload, old, rules, problems);
    check_pod_set_updates(workload, problems);
    if status.cluster_name.is_some() && !status.nominated_cluster_names.is_empty() {
        let path = FieldPath::new("status.nominatedClusterNames");
        problems.invalid(path, &status.nominated_cluster_names, "must be emptied when clusterName is set");
    }
    let Some(old) = old else { return };
    if let (Some(after), Some(before)) = (&status.admission, &old.status.admission)
        && !is_same_admission(after, before, rules)
    {
        problems.add(FieldPath::new("status.admission"), "cannot be changed; clear it, then set the new one");
    }
    if reserves_quota(workload) && reserves_quota(old) {
        check_reclaimable_pods_do_not_decrease(workload, old, rules, problems);
    }
    check_ready_updates_are_unchanged(status, &old.status, problems);
    check_cluster_name(workload, &old.status, rules, problems);
}

fn find_pod_set<'a>(workload: &'a Workload, name: &str) -> Option<&'a PodSet> {
    workload.spec.pod_sets.iter().find(|set| set.name == name)
}

fn require_pod_set<'a>(
    workload: &'a Workload,
    name: &str,
    at: &FieldPath,
    problems: &mut Problems,
) -> Option<&'a PodSet> {
    let found = find_pod_set(workload, name);
    if found.is_none() {
        problems.invalid(at.field("name"), name, "is not the name of any of spec.podSets");
    }
    found
}

fn check_admission(workload: &Workload, problems: &mut Problems) {
    let reserved = reserves_quota(workload);
    let Some(Admission { pod_set_assignments: assignments, .. }) = &workload.status.admission else {
        if reserved {
            problems.add(FieldPath::new("status.admission"), "is required while QuotaReserved is true");
        }
        return;
    };
    let path = FieldPath::new("status.admission.podSetAssignments");
    if reserved && assignments.len() != workload.spec.pod_sets.len() {
        let why = format_args!("has {} items for {} pod sets", assignments.len(), workload.spec.pod_sets.len());
        problems.add(path.clone(), why);
    }
    for (index, assignment) in assignments.iter().enumerate() {
        let path = path.at(index);
        if reserved {
            require_pod_set(workload, &assignment.name, &path, problems);
            check_usage_divides(assignment, &path, problems);
        }
        if let Some(topology) = &assignment.topology_assignment {
            check_slices(topology, &path.field("topologyAssignment.slices"), problems);
        }
    }
}

fn check_usage_divides(assignment: &PodSetAssignment, path: &FieldPath, problems: &mut Problems) {
    let Some(pods @ 1..) = assignment.count else { return };
    for (resource, usage) in &assignment.resource_usage {
        let Ok(amount) = usage.parse() else { continue };
        let steps = if resource == "cpu" { amount.milli() } else { amount.units() };
        if steps % i128::from(pods) != 0 {
            let path = path.field("resourceUsage").at(resource.escape_debug());
            problems.invalid(path, usage, format_args!("cannot be shared equally among {pods} pods"));
        }
    }
}

fn check_slices(assignment: &TopologyAssignment, path: &FieldPath, problems: &mut Problems) {
    for (index, slice) in assignment.slices.iter().enumerate() {
        let (path, domains) = (path.at(index), slice.domain_count);
        let one_per_domain = |length: usize, path: FieldPath, problems: &mut Problems| {
            if usize::try_from(domains) != Ok(length) {
                problems.add(path, format_args!("has {length} items for {domains} domains"));
            }
        };
        let (given, levels) = (slice.values_per_level.len(), assignment.levels.len());
        if given != levels {
            problems.add(path.field("valuesPerLevel"), format_args!("has {given} items for {levels} levels"));
        }
        for (level, values) in slice.values_per_level.iter().enumerate() {
            let path = path.field("valuesPerLevel").at(level);
            match (&values.universal, &values.individual) {
                (Some(_), None) => {}
                (None, Some(each)) => one_per_domain(each.roots.len(), path.field("individual.roots"), problems),
                _ => problems.add(path, EXACTLY_ONE_ENCODING),
            }
        }
        match (slice.pod_counts.universal, slice.pod_counts.individual.len()) {
            (Some(_), 0) => {}
            (None, length @ 1..) => one_per_domain(length, path.field("podCounts.individual"), problems),
            _ => problems.add(path.field("podCounts"), EXACTLY_ONE_ENCODING),
        }
    }
}

/// Ignores the topology assignment if topology-aware scheduling is on: it may be set late, and is repaired when a node
/// fails.
fn is_same_admission(after: &Admission, before: &Admission, rules: ValidationRules) -> bool {
    let is_same = |(a, b): (&PodSetAssignment, &PodSetAssignment)| {
        (&a.name, &a.flavors, a.count) == (&b.name, &b.flavors, b.count)
            && are_same_amounts(&a.resource_usage, &b.resource_usage)
            && (rules.topology_aware_scheduling
                || (&a.topology_assignment, a.delayed_topology_request)
                    == (&b.topology_assignment, b.delayed_topology_request))
    };
    after.cluster_queue == before.cluster_queue
        && after.pod_set_assignments.len() == before.pod_set_assignments.len()
        && after.pod_set_assignments.iter().zip(&before.pod_set_assignments).all(is_same)
}

fn are_same_amounts(a: &ResourceList, b: &ResourceList) -> bool {
    a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| a.parse() == b.parse())
}

fn check_reclaimable_pods(
    workload: &Workload,
    old: Option<&Workload>,
    rules: ValidationRules,
    problems: &mut Problems,
) {
    for (index, pods) in workload.status.reclaimable_pods.iter().enumerate() {
        let path = FieldPath::new("status.reclaimablePods").at(index);
        let Some(set) = require_pod_set(workload, &pods.name, &path, problems) else { continue };
        // An elastic job lowers its pod set's count first, and corrects the number of reclaimable pods afterwards.
        let is_stale = is_elastic(workload, rules) && old.is_some_and(|old| old.status.reclaimable_pods.contains(pods));
        if pods.count > set.count && !is_stale {
            problems.invalid(
                path.field("count"),
                &pods.count,
                format_args!("is more than the {} pods there are", set.count),
            );
        }
    }
}

fn check_reclaimable_pods_do_not_decrease(
    workload: &Workload,
    old: &Workload,
    rules: ValidationRules,
    problems: &mut Problems,
) {
    let path = FieldPath::new("status.reclaimablePods");
    for before in &old.status.reclaimable_pods {
        if is_elastic(workload, rules) && has_shrunk(workload, &before.name) {
            continue;
        }
        match workload.status.reclaimable_pods.iter().enumerate().find(|(_, pods)| pods.name == before.name) {
            Some((_, after)) if after.count >= before.count => {}
            Some((index, after)) => {
                let why = format_args!("cannot fall below {} while quota is reserved", before.count);
                problems.invalid(path.at(index).field("count"), &after.count, why);
            }
            None => problems.invalid(path.clone(), &before.name, "cannot be removed while quota is reserved"),
        }
    }
}

fn has_shrunk(workload: &Workload, pod_set: &str) -> bool {
    let now = find_pod_set(workload, pod_set).map_or(0, |set| set.count);
    let mut assignments = workload.status.admission.iter().flat_map(|admission| &admission.pod_set_assignments);
    assignments.any(|assignment| assignment.name == pod_set && assignment.count > Some(now))
}

fn check_pod_set_updates(workload: &Workload, problems: &mut Problems) {
    for (check_index, check) in workload.status.admission_checks.iter().enumerate() {
        for (index, update) in check.pod_set_updates.iter().enumerate() {
            let path = FieldPath::new("status.admissionChecks").at(check_index).field("podSetUpdates").at(index);
            require_pod_set(workload, &update.name, &path, problems);
            problems.append(validate_labels(&update.labels, &path.field("labels")));
            problems.append(validate_labels(&update.node_selector, &path.field("nodeSelector")));
            check_annotations(&update.annotations, &path.field("annotations"), problems);
            check_tolerations(&update.tolerations, &path.field("tolerations"), problems);
        }
    }
}

fn check_ready_updates_are_unchanged(status: &WorkloadStatus, old: &WorkloadStatus, problems: &mut Problems) {
    for (index, after) in status.admission_checks.iter().enumerate() {
        if let Some(before) = old.admission_checks.iter().find(|before| before.name == after.name)
            && [before.state, after.state] == [CheckState::Ready; 2]
            && before.pod_set_updates != after.pod_set_updates
        {
            let path = FieldPath::new("status.admissionChecks").at(index).field("podSetUpdates");
            problems.invalid(path, &after.pod_set_updates, "cannot be changed while the check is Ready");
        }
    }
}

fn check_cluster_name(workload: &Workload, old: &WorkloadStatus, rules: ValidationRules, problems: &mut Problems) {
    let Some(cluster) = &workload.status.cluster_name else { return };
    let path = FieldPath::new("status.clusterName");
    // The new slice of an elastic job follows the old one to its cluster.
    let is_replacement = rules.elastic_jobs && annotation(&workload.metadata, REPLACES).is_some();
    match &old.cluster_name {
        Some(before) if before != cluster => {
            problems.invalid(path, cluster, format_args!("cannot replace {before:?}; clear the field first"));
        }
        None if !is_replacement && !old.nominated_cluster_names.contains(cluster) => {
            problems.invalid(path, cluster, "was not among the nominatedClusterNames");
        }
        _ => {}
    }
}
