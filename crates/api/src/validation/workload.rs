//! Rules for the metadata and the spec of a Workload.

use super::schema::Schema;
use super::{ValidationRules, pod_set, validate_admission_gates, workload_status};
use crate::problem::{FieldPath, Problems};
use crate::resources::{ObjectMeta, PodSet, PriorityClassGroup, PriorityClassKind, Workload, WorkloadSpec};

const PRIORITY_BOOST_ANNOTATION: &str = "kueue.x-k8s.io/priority-boost";
const WHILE_RESERVED: &str = "cannot be changed while quota is reserved; deactivate the Workload first";

pub(super) fn check(workload: &Workload, old: Option<&Workload>, rules: ValidationRules, problems: &mut Problems) {
    check_pod_sets(workload, rules, problems);
    check_priority(workload, rules, problems);
    if rules.admission_gated_by {
        problems.append(validate_admission_gates(&workload.metadata, old.map(|old| &old.metadata)));
    }
    if let Some(old) = old {
        check_changes(workload, old, rules, problems);
    }
    workload_status::check(workload, old, rules, problems);
}

pub(super) fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

pub(super) fn is_elastic(workload: &Workload, rules: ValidationRules) -> bool {
    rules.elastic_jobs && annotation(&workload.metadata, crate::keys::ELASTIC) == Some("true")
}

pub(super) fn reserves_quota(workload: &Workload) -> bool {
    workload.status.is_true("QuotaReserved")
}

fn check_pod_sets(workload: &Workload, rules: ValidationRules, problems: &mut Problems) {
    let mut has_seen_min_count = false;
    for (index, set) in workload.spec.pod_sets.iter().enumerate() {
        let path = FieldPath::new("spec.podSets").at(index);
        pod_set::check(set, &path, rules, problems);
        let Some(min_count) = &set.min_count else { continue };
        if is_elastic(workload, rules) {
            problems.invalid(path.field("minCount"), min_count, "cannot be used in an elastic job");
        } else if has_seen_min_count {
            problems.invalid(
                path.field("minCount"),
                min_count,
                "is one too many: only one pod set may have a minCount",
            );
        }
        has_seen_min_count = true;
    }
}

fn check_priority(workload: &Workload, rules: ValidationRules, problems: &mut Problems) {
    if let Some(class) = &workload.spec.priority_class_ref {
        if workload.spec.priority.is_none() {
            problems.add(FieldPath::new("spec.priority"), "is required when a priority class is named");
        }
        let kind = match class.group {
            PriorityClassGroup::Kueue => PriorityClassKind::WorkloadPriorityClass,
            PriorityClassGroup::Scheduling => PriorityClassKind::PriorityClass,
        };
        if class.kind != kind {
            let why = format_args!("is not in that group; write {kind:?}");
            problems.invalid(FieldPath::new("spec.priorityClassRef.kind"), &class.kind, why);
        }
    }
    if let Some(boost) = annotation(&workload.metadata, PRIORITY_BOOST_ANNOTATION)
        && rules.priority_boost
        && boost.parse::<i32>().is_err()
    {
        let path = FieldPath::new("metadata.annotations").at(PRIORITY_BOOST_ANNOTATION);
        problems.invalid(path, boost, "must be a whole number of 32 bits, such as 0, 100 or -5");
    }
}

fn check_changes(workload: &Workload, old: &Workload, rules: ValidationRules, problems: &mut Problems) {
    let (after, before, path) = (&workload.spec, &old.spec, FieldPath::new("spec"));
    if reserves_quota(old) {
        check_pod_sets_are_unchanged(&after.pod_sets, &before.pod_sets, rules, problems);
        if !keeps_priority_class(after, before) {
            problems.invalid(path.field("priorityClassRef"), &after.priority_class_ref, WHILE_RESERVED);
        }
        if reserves_quota(workload) && after.queue_name != before.queue_name {
            problems.invalid(path.field("queueName"), &after.queue_name, WHILE_RESERVED);
        }
    }
    if after.maximum_execution_time_seconds != before.maximum_execution_time_seconds
        && [workload, old].iter().all(|workload| workload.status.is_true("Admitted"))
    {
        let why = "cannot be changed while the Workload is admitted; deactivate it first";
        problems.invalid(path.field("maximumExecutionTimeSeconds"), &after.maximum_execution_time_seconds, why);
    }
}

/// One WorkloadPriorityClass may replace another, because that kind of class does not affect running pods.
fn keeps_priority_class(after: &WorkloadSpec, before: &WorkloadSpec) -> bool {
    match (&after.priority_class_ref, &before.priority_class_ref) {
        (Some(a), Some(b)) if a.group == PriorityClassGroup::Kueue => (a.group, a.kind) == (b.group, b.kind),
        (a, b) => a == b,
    }
}

fn check_pod_sets_are_unchanged(after: &[PodSet], before: &[PodSet], rules: ValidationRules, problems: &mut Problems) {
    let path = FieldPath::new("spec.podSets");
    if after.len() != before.len() {
        return problems.add(path, WHILE_RESERVED);
    }
    for (index, (after, before)) in after.iter().zip(before).enumerate() {
        let PodSet { name, template, count, min_count, topology_request } = after;
        let path = path.at(index);
        if *name != before.name {
            problems.invalid(path.field("name"), name, WHILE_RESERVED);
        }
        if *count > before.count || (*count < before.count && !rules.elastic_jobs) {
            problems.invalid(path.field("count"), count, WHILE_RESERVED);
        }
        if *min_count != before.min_count {
            problems.invalid(path.field("minCount"), min_count, WHILE_RESERVED);
        }
        if *topology_request != before.topology_request {
            problems.invalid(path.field("topologyRequest"), topology_request, WHILE_RESERVED);
        }
        if *template != before.template && !Schema::pod_template().semantically_equal(template, &before.template) {
            problems.add(path.field("template"), WHILE_RESERVED);
        }
    }
}
