//! Checks a Workload's pods against the ResourceQuotas of its namespace. The API server refuses a pod that exceeds a
//! ResourceQuota, even if its Workload is admitted.

use std::fmt::{self, Display};
use std::sync::Arc;

use berth_api::json::{self, items, name_of};
use berth_api::quantity::{ExactQuantity, Format};
use berth_engine::PodSet;
use serde_json::Value;

use crate::pod::{Amounts, QuotaUsage, ScopeFacts};

/// The fields of a ResourceQuota that Berth uses.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceQuotaDigest {
    pub name: String,
    hard: Amounts,
    used: Amounts,
    /// The quota applies only to pods that match all of these scopes.
    scopes: Vec<Scope>,
}

#[derive(Clone, Debug, PartialEq)]
struct Scope {
    name: String,
    operator: String,
    values: Vec<String>,
}

/// Some pods of one pod set, as ResourceQuotas see them.
pub struct QuotaPods {
    pub(crate) count: u32,
    pub(crate) each: QuotaUsage,
    pub(crate) facts: ScopeFacts,
    pub(crate) priority_class: Option<String>,
}

/// Why a ResourceQuota refuses pods.
#[derive(Clone, Debug, PartialEq)]
pub struct QuotaViolation {
    pub quota: String,
    /// As the quota names it, such as `requests.nvidia.com/gpu`.
    pub resource: String,
    pub kind: ViolationKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ViolationKind {
    /// This container has no request or limit for the resource.
    Unstated { container: String },
    /// The pods need more than the quota allows in all.
    TooLarge { asked: ExactQuantity, hard: ExactQuantity },
    /// The pods need more than the namespace's other pods leave free.
    InUse { asked: ExactQuantity, used: ExactQuantity, hard: ExactQuantity },
}

fn amounts(written: &Value) -> Amounts {
    let entries = written.as_object().into_iter().flatten();
    entries.filter_map(|(resource, quantity)| Some((resource.clone(), json::amount(quantity)?))).collect()
}

impl Scope {
    fn matches(&self, pods: &QuotaPods) -> bool {
        let class = pods.priority_class.as_ref();
        let is_listed = class.is_some_and(|class| self.values.contains(class));
        match (self.name.as_str(), self.operator.as_str()) {
            ("Terminating", _) => pods.facts.has_deadline,
            ("NotTerminating", _) => !pods.facts.has_deadline,
            ("BestEffort", _) => pods.each.is_best_effort,
            ("NotBestEffort", _) => !pods.each.is_best_effort,
            ("CrossNamespacePodAffinity", _) => pods.facts.has_cross_namespace_affinity,
            ("PriorityClass", "Exists") => class.is_some(),
            ("PriorityClass", "DoesNotExist") => class.is_none(),
            ("PriorityClass", "In") => is_listed,
            ("PriorityClass", "NotIn") => !is_listed,
            // The other scopes are for other kinds than pods.
            _ => false,
        }
    }
}

impl ResourceQuotaDigest {
    /// An amount that cannot be read is left out.
    pub fn read(quota: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let plain = items(&quota["spec"]["scopes"]).map(|name| Scope {
            name: text(name),
            operator: "Exists".to_owned(),
            values: Vec::new(),
        });
        let selected = items(&quota["spec"]["scopeSelector"]["matchExpressions"]).map(|expression| Scope {
            name: text(&expression["scopeName"]),
            operator: text(&expression["operator"]),
            values: items(&expression["values"]).map(text).collect(),
        });
        Self {
            name: name_of(quota).to_owned(),
            hard: amounts(&quota["spec"]["hard"]),
            used: amounts(&quota["status"]["used"]),
            scopes: plain.chain(selected).collect(),
        }
    }

    /// A quota with the limits and scopes of `edited`, and the current usage of this quota.
    #[must_use]
    pub fn edited_to(&self, edited: Self) -> Self {
        Self { used: self.used.clone(), ..edited }
    }

    /// Each resource whose usage is above its hard limit, with the usage and the limit.
    pub fn overruns(&self) -> impl Iterator<Item = (&String, ExactQuantity, ExactQuantity)> {
        let all = self.hard.iter().map(|(resource, hard)| (resource, self.used(resource), *hard));
        all.filter(|(_, used, hard)| used > hard)
    }

    fn covered<'a>(&'a self, pods: &'a [QuotaPods]) -> impl Iterator<Item = &'a QuotaPods> {
        pods.iter().filter(|pods| pods.count > 0 && self.scopes.iter().all(|scope| scope.matches(pods)))
    }

    /// The total of one resource that the pods in the quota's scopes need.
    fn asked(&self, pods: &[QuotaPods], resource: &str) -> Option<ExactQuantity> {
        let totals = self.covered(pods).filter_map(|pods| {
            let each = pods.each.amounts.get(resource)?;
            Some(ExactQuantity::from_nanos(each.nanos().saturating_mul(pods.count.into()), each.format()))
        });
        totals.reduce(ExactQuantity::saturating_add).filter(|asked| !asked.is_zero())
    }

    fn used(&self, resource: &str) -> ExactQuantity {
        self.used.get(resource).copied().unwrap_or(ExactQuantity::from_units(0, Format::Decimal))
    }

    fn violations<'a>(&'a self, pods: &'a [QuotaPods]) -> impl Iterator<Item = QuotaViolation> {
        self.hard.iter().filter_map(|(resource, &hard)| {
            let mut unstated = self.covered(pods).flat_map(|pods| &pods.each.unstated);
            let kind = if let Some((_, container)) = unstated.find(|(name, _)| *name == resource.as_str()) {
                ViolationKind::Unstated { container: container.clone() }
            } else {
                let (asked, used) = (self.asked(pods, resource)?, self.used(resource));
                if asked > hard {
                    ViolationKind::TooLarge { asked, hard }
                } else if asked.saturating_add(used) > hard {
                    ViolationKind::InUse { asked, used, hard }
                } else {
                    return None;
                }
            };
            Some(QuotaViolation { quota: self.name.clone(), resource: resource.clone(), kind })
        })
    }

    /// Adds the pods to the usage.
    pub fn add(&mut self, pods: &[QuotaPods]) {
        self.change_use(pods, 1);
    }

    /// Subtracts the pods from the usage.
    pub fn remove(&mut self, pods: &[QuotaPods]) {
        self.change_use(pods, -1);
    }

    fn change_use(&mut self, pods: &[QuotaPods], sign: i128) {
        let changed = Amounts::from_iter(self.hard.keys().filter_map(|resource| {
            let asked = self.asked(pods, resource)?;
            let nanos = self.used(resource).nanos().saturating_add(sign * asked.nanos()).max(0);
            Some((resource.clone(), ExactQuantity::from_nanos(nanos, asked.format())))
        }));
        self.used.extend(changed);
    }
}

/// Why the quotas would refuse some of these pods, if all were created now. A permanent violation is preferred to a
/// temporary one.
pub fn violation<'a>(
    quotas: impl IntoIterator<Item = &'a ResourceQuotaDigest>,
    pods: &'a [QuotaPods],
) -> Option<QuotaViolation> {
    violation_matching(quotas, pods, |_| true)
}

/// Like [`violation`], but considers only the violations for which `counts` is true.
pub fn violation_matching<'a>(
    quotas: impl IntoIterator<Item = &'a ResourceQuotaDigest>,
    pods: &'a [QuotaPods],
    counts: impl Fn(&QuotaViolation) -> bool,
) -> Option<QuotaViolation> {
    quotas
        .into_iter()
        .flat_map(|quota| quota.violations(pods))
        .filter(counts)
        .min_by_key(|violation| !violation.is_permanent())
}

/// For partial admission: the largest count of each pod set that causes no violation. If even the minimum counts cause
/// a violation, that is the error.
pub fn largest_counts(
    pod_sets: &[PodSet],
    violation_of: impl Fn(&[u32]) -> Option<QuotaViolation>,
) -> Result<Vec<u32>, Box<QuotaViolation>> {
    let mut counts = Vec::from_iter(pod_sets.iter().map(|pods| pods.min_count));
    violation_of(&counts).map_or(Ok(()), |violation| Err(Box::new(violation)))?;
    for (index, pods) in pod_sets.iter().enumerate() {
        let (mut fits, mut most) = (pods.min_count, pods.count);
        while fits < most {
            counts[index] = most - (most - fits) / 2;
            if violation_of(&counts).is_none() { fits = counts[index] } else { most = counts[index] - 1 }
        }
        counts[index] = fits;
    }
    Ok(counts)
}

/// Lowers each pod set's count to the given one.
pub fn limit_counts(pod_sets: &mut Arc<[PodSet]>, counts: &[u32]) {
    if pod_sets.iter().zip(counts).any(|(pods, count)| pods.count > *count) {
        for (pods, count) in Arc::make_mut(pod_sets).iter_mut().zip(counts) {
            pods.count = pods.count.min(*count).max(pods.min_count);
        }
    }
}

impl QuotaViolation {
    /// Whether the pods would be refused even if the namespace had no others.
    pub fn is_permanent(&self) -> bool {
        !matches!(self.kind, ViolationKind::InUse { .. })
    }

    /// Whether the cause is a missing request or limit. An admission webhook may still add that to the pods.
    pub fn is_unstated(&self) -> bool {
        matches!(self.kind, ViolationKind::Unstated { .. })
    }
}

/// The message of a permanent violation has no number that changes while the Workload is pending.
impl Display for QuotaViolation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { quota, resource, kind } = self;
        match kind {
            ViolationKind::Unstated { container } => {
                write!(
                    f,
                    "ResourceQuota {quota} refuses its pods, because container {container} does not set {resource}"
                )
            }
            ViolationKind::TooLarge { asked, hard } => {
                write!(f, "Its pods need {asked} {resource}; ResourceQuota {quota} allows the namespace {hard}")
            }
            ViolationKind::InUse { asked, used, hard } => write!(
                f,
                "Its pods need {asked} {resource}; the namespace uses {used} of the {hard} that ResourceQuota {quota} \
                 allows"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use berth_api::problem::Problems;
    use serde_json::json;

    use super::*;
    use crate::catalog::Catalog;
    use crate::digest::SpecDigest;

    const GPUS: &str = "requests.nvidia.com/gpu";

    /// Two pods with 4 GPUs and 1 CPU each, and these changes to their spec.
    fn pods(catalog: &Catalog, changes: Value) -> [QuotaPods; 1] {
        let resources = json!({"requests": {"cpu": "1"}, "limits": {"nvidia.com/gpu": "4"}});
        let mut spec = json!({"containers": [{"name": "main", "resources": resources}]});
        json_patch::merge(&mut spec, &changes);
        let workload = json!({"podSets": [{"name": "main", "count": 2, "template": {"spec": spec}}]});
        [catalog.quota_pods("nlp", &SpecDigest::read(&serde_json::from_value(workload).unwrap()).pod_sets[0], 2)]
    }

    fn quota(spec: Value, used: Value) -> ResourceQuotaDigest {
        ResourceQuotaDigest::read(&json!({"metadata": {"name": "cap"}, "spec": spec, "status": {"used": used}}))
    }

    fn words(hard: Value, used: Value) -> String {
        let found = violation([&quota(json!({"hard": hard}), used)], &pods(&Catalog::default(), json!({})));
        found.map(|found| found.to_string()).unwrap_or_default()
    }

    #[test]
    fn pods_are_checked_against_the_limit_and_against_what_is_left() {
        assert_eq!(words(json!({GPUS: "8", "cpu": 2, "pods": 2}), json!({})), "");
        assert_eq!(
            words(json!({"cpu": "2", GPUS: "4"}), json!({"cpu": "1"})),
            "Its pods need 8 requests.nvidia.com/gpu; ResourceQuota cap allows the namespace 4"
        );
        assert_eq!(
            words(json!({"count/pods": "3"}), json!({"count/pods": "2"})),
            "Its pods need 2 count/pods; the namespace uses 2 of the 3 that ResourceQuota cap allows"
        );
    }

    #[test]
    fn a_resource_that_the_pods_do_not_use_refuses_nothing() {
        let hard =
            json!({"nvidia.com/gpu": "0", "limits.nvidia.com/gpu": "0", "requests.amd.com/gpu": "1", "secrets": "0"});
        assert_eq!(words(hard, json!({"requests.amd.com/gpu": "5"})), "");
    }

    #[test]
    fn cpu_and_memory_must_be_stated_unless_a_limit_range_or_the_pod_supplies_them() {
        let (cap, mut catalog) = (quota(json!({"hard": {"limits.memory": "3Gi"}}), json!({})), Catalog::default());
        let kind = |pods: [QuotaPods; 1]| violation([&cap], &pods).map(|found| found.kind);
        assert_eq!(kind(pods(&catalog, json!({}))), Some(ViolationKind::Unstated { container: "main".into() }));
        assert_eq!(kind(pods(&catalog, json!({"resources": {"limits": {"memory": "1Gi"}}}))), None);
        let range = json!({"spec": {"limits": [{"type": "Container", "default": {"memory": "2Gi"}}]}});
        catalog.set_limit_range(("nlp", "a"), Some(&serde_json::from_value(range).unwrap()), &mut Problems::default());
        let [asked, hard] = ["4Gi", "3Gi"].map(|text| text.parse().unwrap());
        assert_eq!(kind(pods(&catalog, json!({}))), Some(ViolationKind::TooLarge { asked, hard }));
    }

    #[test]
    fn a_quota_applies_only_to_the_pods_in_its_scopes() {
        let applies = |scope: &str, operator: &str, changes: Value| {
            let selector =
                json!({"matchExpressions": [{"scopeName": scope, "operator": operator, "values": ["high"]}]});
            let cap = quota(json!({"hard": {"pods": "1"}, "scopeSelector": selector}), json!({}));
            violation([&cap], &pods(&Catalog::default(), changes)).is_some()
        };
        let elsewhere = json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"namespaceSelector": {}}]});
        for (scope, operator, changes, applies_without_them) in [
            ("Terminating", "Exists", json!({"activeDeadlineSeconds": 60}), false),
            ("NotTerminating", "Exists", json!({"activeDeadlineSeconds": 60}), true),
            ("BestEffort", "Exists", json!({"containers": [{"name": "main"}]}), false),
            ("NotBestEffort", "Exists", json!({"containers": [{"name": "main"}]}), true),
            ("CrossNamespacePodAffinity", "Exists", json!({"affinity": {"podAffinity": elsewhere}}), false),
            ("PriorityClass", "In", json!({"priorityClassName": "high"}), false),
            ("PriorityClass", "NotIn", json!({"priorityClassName": "high"}), true),
            ("PriorityClass", "Exists", json!({"priorityClassName": "low"}), false),
            ("PriorityClass", "DoesNotExist", json!({"priorityClassName": "low"}), true),
        ] {
            let found = [applies(scope, operator, json!({})), applies(scope, operator, changes)];
            assert_eq!(found, [applies_without_them, !applies_without_them], "{scope} {operator}");
        }
    }

    #[test]
    fn pods_that_are_added_use_the_quota_until_they_are_removed() {
        let (mut cap, pods) = (quota(json!({"hard": {GPUS: "12"}}), json!({})), pods(&Catalog::default(), json!({})));
        cap.add(&pods);
        assert_eq!(violation([&cap], &pods).map(|found| found.is_permanent()), Some(false));
        cap.remove(&pods);
        assert_eq!(violation([&cap], &pods), None);
    }
}
