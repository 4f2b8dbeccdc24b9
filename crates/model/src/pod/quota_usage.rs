//! What a ResourceQuota counts for a pod, and the properties of the pod that its scopes select by.

use berth_api::json::items;
use berth_api::quantity::{ExactQuantity, Format};
use serde_json::Value;

use super::requests::{PodResources, Requirements, add};
use super::{Amounts, LimitRangeDigest};

/// A ResourceQuota on one of these resources refuses a pod if any container does not specify the resource.
const MUST_BE_SPECIFIED: [&str; 6] =
    ["cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"];

/// The parts of a pod's spec that only the scopes of a ResourceQuota look at.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct ScopeFacts {
    pub(crate) has_deadline: bool,
    pub(crate) has_cross_namespace_affinity: bool,
}

impl ScopeFacts {
    pub(super) fn read(spec: &Value) -> Self {
        let terms = ["podAffinity", "podAntiAffinity"].into_iter().flat_map(|kind| {
            let rules = &spec["affinity"][kind];
            let preferred = items(&rules["preferredDuringSchedulingIgnoredDuringExecution"]);
            items(&rules["requiredDuringSchedulingIgnoredDuringExecution"])
                .chain(preferred.map(|weighted| &weighted["podAffinityTerm"]))
        });
        let names_namespaces =
            |term: &Value| items(&term["namespaces"]).next().is_some() || !term["namespaceSelector"].is_null();
        Self {
            has_deadline: !spec["activeDeadlineSeconds"].is_null(),
            has_cross_namespace_affinity: terms.into_iter().any(names_namespaces),
        }
    }
}

/// What ResourceQuotas count for one pod.
pub(crate) struct QuotaUsage {
    /// By the names that a ResourceQuota uses, such as `requests.nvidia.com/gpu`.
    pub(crate) amounts: Amounts,
    /// Each resource of [`MUST_BE_SPECIFIED`] that a container does not specify, with the name of the first such
    /// container.
    pub(crate) unstated: Vec<(&'static str, String)>,
    pub(crate) is_best_effort: bool,
}

fn specifies(needs: &Requirements, name: &str) -> bool {
    match name.strip_prefix("limits.") {
        Some(resource) => needs.limits.contains_key(resource),
        None => needs.requests.contains_key(name.trim_start_matches("requests.")),
    }
}

impl PodResources {
    /// The usage of the pod after the defaults of these LimitRanges have been applied.
    pub(crate) fn quota_usage(&self, ranges: &[&LimitRangeDigest], class_overhead: Option<&Amounts>) -> QuotaUsage {
        let mut pod = self.clone();
        ranges.iter().for_each(|range| range.supply_defaults(&mut pod));

        let one = ExactQuantity::from_units(1, Format::Decimal);
        let mut amounts = Amounts::from([("pods".to_owned(), one), ("count/pods".to_owned(), one)]);
        for (resource, amount) in pod.with_overhead(class_overhead) {
            amounts.insert(format!("requests.{resource}"), amount);
            // An extended resource has no quota under its bare name.
            amounts.extend((!resource.contains('/')).then_some((resource, amount)));
        }
        let mut limits = pod.total(|needs| &needs.limits);
        let mut overhead = pod.overhead_or(class_overhead).clone();
        overhead.retain(|resource, _| limits.get(resource).is_some_and(|limit| !limit.is_zero()));
        add(&mut limits, &overhead);
        limits.retain(|resource, _| matches!(resource.as_str(), "cpu" | "memory" | "ephemeral-storage"));
        amounts.extend(limits.into_iter().map(|(resource, amount)| (format!("limits.{resource}"), amount)));

        let has_pod_level = pod.pod_level != Requirements::default();
        let unstated = MUST_BE_SPECIFIED.into_iter().filter(|_| !has_pod_level).filter_map(|name| {
            let lacking = pod.containers.iter().find(|container| !specifies(&container.needs, name))?;
            Some((name, lacking.name.clone()))
        });
        let all_needs = pod.containers.iter().map(|container| &container.needs).chain([&pod.pod_level]);
        let is_best_effort = all_needs
            .flat_map(|needs| needs.requests.iter().chain(&needs.limits))
            .all(|(resource, amount)| amount.is_zero() || !matches!(resource.as_str(), "cpu" | "memory"));
        QuotaUsage { amounts, unstated: unstated.collect(), is_best_effort }
    }
}
