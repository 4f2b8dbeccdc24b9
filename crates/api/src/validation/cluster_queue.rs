//! Rules for a ClusterQueue.

use super::ValidationRules;
use super::quota::{self, QuotaOwner};
use crate::annotations::QueueAnnotations;
use crate::problem::{FieldPath, Problems};
use crate::resources::{
    BorrowWithinCohortPolicy, ClusterQueue, ClusterQueueSpec, ConcurrentAdmissionMigration,
    ConcurrentAdmissionMigrationMode, FlavorFungibilityPolicy, PreemptionPolicy, QueueingStrategy,
};
use crate::selector;

const MAX_FLAVORS: usize = 256;
const MAX_RESOURCES: usize = 256;
const MAX_QUOTAS_PER_GROUP: usize = 512;
const MAX_CONCURRENT_FLAVORS: usize = 16;

pub(super) fn check(queue: &ClusterQueue, old: Option<&ClusterQueue>, rules: ValidationRules, problems: &mut Problems) {
    let spec = &queue.spec;
    let owner =
        QuotaOwner { has_parent: spec.cohort_name.is_some(), parent_field: "spec.cohortName", has_members: false };
    quota::check_groups(&spec.resource_groups, owner, problems);
    quota::check_weight(spec.fair_sharing.as_ref(), problems);
    QueueAnnotations::read(&queue.metadata, problems);
    check_totals(spec, problems);
    check_policies(spec, problems);
    if let Some(namespaces) = &spec.namespace_selector {
        problems.append(selector::validate(namespaces, &FieldPath::new("spec.namespaceSelector")));
    }
    for (index, check) in spec.admission_checks_strategy.iter().flat_map(|all| &all.admission_checks).enumerate() {
        let path = FieldPath::new("spec.admissionChecksStrategy.admissionChecks").at(index).field("onFlavors");
        for (index, flavor) in check.on_flavors.iter().enumerate() {
            check_flavor_is_in_queue(spec, flavor, path.at(index), problems);
        }
    }
    if let Some(policy) = spec.concurrent_admission_policy.as_ref().filter(|_| rules.concurrent_admission) {
        check_concurrent_admission(spec, &policy.migration, problems);
    }
    if old.is_some_and(|old| old.spec.concurrent_admission_policy != spec.concurrent_admission_policy) {
        let path = FieldPath::new("spec.concurrentAdmissionPolicy");
        problems.invalid(path, &spec.concurrent_admission_policy, "cannot be changed; make a new ClusterQueue");
    }
}

fn check_totals(spec: &ClusterQueueSpec, problems: &mut Problems) {
    let (groups, path) = (&spec.resource_groups, FieldPath::new("spec.resourceGroups"));
    let mut limit = |path: &FieldPath, total: usize, max: usize, what: &str| {
        if total > max {
            problems.add(path.clone(), format_args!("has {total} {what} in all, but the limit is {max}"));
        }
    };
    limit(&path, groups.iter().map(|group| group.flavors.len()).sum(), MAX_FLAVORS, "flavors");
    limit(&path, groups.iter().map(|group| group.covered_resources.len()).sum(), MAX_RESOURCES, "resources");
    for (index, group) in groups.iter().enumerate() {
        let quotas = group.flavors.iter().map(|flavor| flavor.resources.len()).sum();
        limit(&path.at(index), quotas, MAX_QUOTAS_PER_GROUP, "quotas");
    }
}

fn check_policies(spec: &ClusterQueueSpec, problems: &mut Problems) {
    let while_borrowing = spec.preemption.borrow_within_cohort.policy;
    if while_borrowing != BorrowWithinCohortPolicy::Never
        && spec.preemption.reclaim_within_cohort == PreemptionPolicy::Never
    {
        let path = FieldPath::new("spec.preemption.borrowWithinCohort.policy");
        problems.invalid(path, &while_borrowing, "needs reclaimWithinCohort to be LowerPriority or Any");
    }
    let fungibility = &spec.flavor_fungibility;
    if let Some(preference) = &fungibility.preference
        && [fungibility.when_can_borrow, fungibility.when_can_preempt] != [FlavorFungibilityPolicy::TryNextFlavor; 2]
    {
        let path = FieldPath::new("spec.flavorFungibility.preference");
        problems.invalid(path, preference, "needs both whenCanBorrow and whenCanPreempt to be TryNextFlavor");
    }
}

fn check_flavor_is_in_queue(spec: &ClusterQueueSpec, name: &str, path: FieldPath, problems: &mut Problems) {
    if !spec.flavor_names().any(|flavor| flavor == name) {
        problems.invalid(path, name, "is not among the flavors in spec.resourceGroups");
    }
}

fn check_concurrent_admission(
    spec: &ClusterQueueSpec,
    migration: &ConcurrentAdmissionMigration,
    problems: &mut Problems,
) {
    if !matches!(spec.resource_groups.as_slice(), [group] if group.flavors.len() <= MAX_CONCURRENT_FLAVORS) {
        let why =
            format_args!("must be one group of at most {MAX_CONCURRENT_FLAVORS} flavors for concurrent admission");
        problems.add(FieldPath::new("spec.resourceGroups"), why);
    }
    if spec.queueing_strategy == QueueingStrategy::StrictFIFO {
        let path = FieldPath::new("spec.queueingStrategy");
        problems.invalid(path, &spec.queueing_strategy, "rules out concurrent admission; use BestEffortFIFO");
    }
    let Some(constraints) = &migration.constraints else { return };
    let path = FieldPath::new("spec.concurrentAdmissionPolicy.migration.constraints");
    if migration.mode != ConcurrentAdmissionMigrationMode::TryPreferredFlavors {
        problems.invalid(path, constraints, "needs the mode TryPreferredFlavors");
    } else if let Some(flavor) = &constraints.last_acceptable_flavor_name {
        check_flavor_is_in_queue(spec, flavor, path.field("lastAcceptableFlavorName"), problems);
    }
}
