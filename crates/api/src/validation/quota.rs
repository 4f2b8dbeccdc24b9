//! Rules for the quota and the weight of a ClusterQueue or a Cohort.

use rustc_hash::FxHashSet;

use super::{LISTED_TWICE, check_text};
use crate::names;
use crate::problem::{FieldPath, Problems};
use crate::quantity::{ExactQuantity, Quantity};
use crate::resources::{FairSharing, FlavorQuotas, ResourceGroup, ResourceQuota};

/// The ClusterQueue or the Cohort whose quota is checked.
#[derive(Clone, Copy)]
pub(super) struct QuotaOwner {
    pub(super) has_parent: bool,
    /// The field that names the parent.
    pub(super) parent_field: &'static str,
    /// A cohort also lends what its members own, so it may lend more than its own quota.
    pub(super) has_members: bool,
}

pub(super) fn check_groups(groups: &[ResourceGroup], owner: QuotaOwner, problems: &mut Problems) {
    let (mut resources, mut flavors) = (FxHashSet::default(), FxHashSet::default());
    for (index, group) in groups.iter().enumerate() {
        let path = FieldPath::new("spec.resourceGroups").at(index);
        for (index, name) in group.covered_resources.iter().enumerate() {
            let path = path.field("coveredResources").at(index);
            if !resources.insert(name) {
                problems.invalid(path.clone(), name, LISTED_TWICE);
            }
            check_text(names::qualified_name, name, path, problems);
        }
        for (index, flavor) in group.flavors.iter().enumerate() {
            let path = path.field("flavors").at(index);
            if !flavors.insert(&flavor.name) {
                problems.invalid(path.field("name"), &flavor.name, LISTED_TWICE);
            }
            check_flavor(flavor, &group.covered_resources, owner, &path.field("resources"), problems);
        }
    }
}

fn check_flavor(
    flavor: &FlavorQuotas,
    covered: &[String],
    owner: QuotaOwner,
    path: &FieldPath,
    problems: &mut Problems,
) {
    if flavor.resources.len() != covered.len() {
        let listed: Vec<_> = flavor.resources.iter().map(|quota| &quota.name).collect();
        let why = format_args!("must give one quota for each of the {} coveredResources", covered.len());
        problems.invalid(path.clone(), &listed, why);
    }
    for (index, quota) in flavor.resources.iter().enumerate() {
        let path = path.at(index);
        if let Some(expected) = covered.get(index).filter(|expected| **expected != quota.name) {
            let why = format_args!("must be {expected:?}, to follow the order of coveredResources");
            problems.invalid(path.field("name"), &quota.name, why);
        }
        check_quota(quota, owner, &path, problems);
    }
}

fn check_quota(quota: &ResourceQuota, owner: QuotaOwner, path: &FieldPath, problems: &mut Problems) {
    let nominal = non_negative(&quota.nominal_quota, || path.field("nominalQuota"), problems);
    for (field, limit) in [("borrowingLimit", &quota.borrowing_limit), ("lendingLimit", &quota.lending_limit)] {
        let Some(limit) = limit else { continue };
        non_negative(limit, || path.field(field), problems);
        if !owner.has_parent {
            let why = format_args!(
                "has no effect without a cohort to share with; set {} or remove the limit",
                owner.parent_field
            );
            problems.invalid(path.field(field), limit, why);
        }
    }
    if let (Some(limit), Some(nominal)) = (&quota.lending_limit, nominal)
        && !owner.has_members
        && limit.parse().is_ok_and(|limit| limit > nominal)
    {
        problems.invalid(path.field("lendingLimit"), limit, format_args!("is more than the nominalQuota, {nominal}"));
    }
}

pub(super) fn check_weight(fair_sharing: Option<&FairSharing>, problems: &mut Problems) {
    let Some(FairSharing { weight }) = fair_sharing else { return };
    let path = || FieldPath::new("spec.fairSharing.weight");
    if non_negative(weight, path, problems).is_some_and(|weight| weight.nanos() == 1) {
        problems.invalid(path(), weight, "is too small to compute shares with; write 0, or more than 1n");
    }
}

/// The parsed amount, unless it is negative. Text that is not a quantity is left for the schema check to report.
pub(super) fn non_negative(
    quantity: &Quantity,
    path: impl FnOnce() -> FieldPath,
    problems: &mut Problems,
) -> Option<ExactQuantity> {
    let amount = quantity.parse().ok()?;
    if amount.is_negative() {
        problems.invalid(path(), quantity, "must not be negative");
        return None;
    }
    Some(amount)
}
