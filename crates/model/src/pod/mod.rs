//! Reads pods and pod templates: their resource requests, and the constraints on where they can run.

mod charge;
mod constraints;
mod identity;
mod info;
mod limit_range;
mod live;
mod quota_usage;
mod requests;
mod scheduling;
#[cfg(test)]
mod tests;
mod transform;

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_engine::NodeConstraints;
use k8s_openapi::api::core::v1::NodeSelector;
use serde::Deserialize;
use serde_json::Value;

pub use self::charge::PodCharge;
pub(crate) use self::constraints::{narrow, requirement, toleration};
pub(crate) use self::identity::without_repeated_variables;
pub use self::info::InjectError;
pub(crate) use self::info::PodSetInfo;
pub(crate) use self::limit_range::LimitRangeDigest;
pub use self::live::{PartialPod, PodDigest, UnboundPod};
pub(crate) use self::quota_usage::{QuotaUsage, ScopeFacts};
pub(crate) use self::requests::PodResources;
pub use self::requests::default_container_requests;
pub(crate) use self::requests::default_requests_to_limits;
use self::scheduling::PodConstraints;
pub(crate) use self::transform::{charged, counted};
use berth_api::problem::{FieldPath, Problems};
use berth_api::quantity::{ExactQuantity, Quantity};

/// Quantities by resource name.
pub(crate) type Amounts = BTreeMap<String, ExactQuantity>;

/// The parts of a pod template that affect quota and placement.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodTemplate {
    pub(crate) resources: PodResources,
    pub(crate) constraints: Arc<NodeConstraints>,
    pub(crate) info: PodSetInfo,
    /// A hash of the containers. It is equal for containers that mean the same, however they are written.
    pub(crate) containers: u64,
    pub(crate) priority_class: Option<String>,
    pub(crate) claims: Box<[Claim]>,
    pub(crate) pod_constraints: Option<Box<PodConstraints>>,
    pub(crate) scope_facts: ScopeFacts,
    /// Its `terminationGracePeriodSeconds`.
    pub(crate) grace_seconds: Option<u32>,
}

/// An entry of `resourceClaims`, with the name of its ResourceClaimTemplate or ResourceClaim.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Claim {
    FromTemplate(String),
    Shared(String),
}

impl Claim {
    fn read(entry: &Value) -> Self {
        let shared = entry["resourceClaimName"].as_str().map(|name| Self::Shared(name.to_owned()));
        shared.unwrap_or_else(|| {
            Self::FromTemplate(entry["resourceClaimTemplateName"].as_str().unwrap_or_default().to_owned())
        })
    }
}

impl PodTemplate {
    /// `path` is the location of the template, for error messages.
    pub(crate) fn read(template: &Value, path: &FieldPath) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let (metadata, spec) = (&template["metadata"], &template["spec"]);
        let (at_metadata, at_spec) = (path.field("metadata"), path.field("spec"));
        let info = PodSetInfo {
            labels: field(metadata, "labels", &at_metadata, &mut problems),
            annotations: field(metadata, "annotations", &at_metadata, &mut problems),
            node_selector: field(spec, "nodeSelector", &at_spec, &mut problems),
            tolerations: field(spec, "tolerations", &at_spec, &mut problems),
            scheduling_gates: field(spec, "schedulingGates", &at_spec, &mut problems),
        };
        let node_affinity = &spec["affinity"]["nodeAffinity"];
        let required: Option<NodeSelector> = if node_affinity.is_null() {
            None
        } else {
            let at = at_spec.field("affinity.nodeAffinity");
            field(node_affinity, "requiredDuringSchedulingIgnoredDuringExecution", &at, &mut problems)
        };
        let priority_class: String = field(spec, "priorityClassName", &at_spec, &mut problems);
        let digest = Self {
            resources: PodResources::read(spec, &at_spec, &mut problems),
            constraints: Arc::new(constraints::of(&info, required, spec["nodeName"].as_str())),
            info,
            containers: identity::of_containers(spec),
            priority_class: Some(priority_class).filter(|name| !name.is_empty()),
            pod_constraints: PodConstraints::read(spec),
            scope_facts: ScopeFacts::read(spec),
            grace_seconds: berth_api::json::number(&spec["terminationGracePeriodSeconds"]),
            claims: spec["resourceClaims"].as_array().into_iter().flatten().map(Claim::read).collect(),
        };
        problems.or(digest)
    }

    /// Whether the pods of both templates request the same resources, ignoring LimitRanges.
    pub(crate) fn asks_the_same_as(&self, other: &Self) -> bool {
        self.resources.requests(&[], None) == other.resources.requests(&[], None)
    }

    /// Whether its pods request no more of any resource than the pods of `other`, ignoring LimitRanges.
    pub(crate) fn asks_no_more_than(&self, other: &Self) -> bool {
        !exceeds(&self.resources.with_overhead(None), &other.resources.with_overhead(None))
    }

    /// Whether both templates have the same RuntimeClass, `overhead` and resource claims.
    pub(crate) fn has_the_same_extras_as(&self, other: &Self) -> bool {
        self.resources.has_the_same_overhead_as(&other.resources) && self.claims == other.claims
    }
}

fn exceeds(amounts: &Amounts, limits: &Amounts) -> bool {
    amounts.iter().any(|(resource, amount)| *amount > limits.get(resource).copied().unwrap_or_default())
}

/// Reads a field of `parent`, which is at `path`. Gives the default if the field is absent, null or unreadable.
fn field<'a, T: Deserialize<'a> + Default>(
    parent: &'a Value,
    name: &str,
    path: &FieldPath,
    problems: &mut Problems,
) -> T {
    let Some(value) = parent.get(name).filter(|value| !value.is_null()) else { return T::default() };
    T::deserialize(value).unwrap_or_else(|error| {
        problems.invalid(path.field(name), value, format_args!("cannot be read: {error}"));
        T::default()
    })
}

fn amounts(parent: &Value, name: &str, path: &FieldPath, problems: &mut Problems) -> Amounts {
    let written: BTreeMap<String, Quantity> = field(parent, name, path, problems);
    let parsed = |(resource, quantity): (String, Quantity)| {
        match quantity.parse() {
            Ok(exact) if !exact.is_negative() => return Some((resource, exact)),
            Ok(_) => problems.invalid(path.field(name).at(resource), &quantity, "must not be negative"),
            Err(error) => problems.invalid(path.field(name).at(resource), &quantity, error),
        }
        None
    };
    written.into_iter().filter_map(parsed).collect()
}
