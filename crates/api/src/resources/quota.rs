//! Quota and shares, as ClusterQueues and Cohorts hold them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{is_default, keyed_by};
use crate::quantity::Quantity;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct ResourceGroup {
    /// Resources that a pod set takes together from one flavor, such as cpu and memory. Each may be in only one group.
    #[schemars(length(min = 1, max = 64))]
    pub covered_resources: Vec<String>,
    /// The flavors that offer these resources, in the order in which they are tried. Each may be in only one group.
    #[schemars(length(min = 1, max = 64), transform = keyed_by("name"))]
    pub flavors: Vec<FlavorQuotas>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct FlavorQuotas {
    /// The name of a ResourceFlavor.
    #[schemars(extend("format" = "dns-subdomain"))]
    pub name: String,
    /// One quota for each of the group's coveredResources, in the same order.
    #[schemars(length(min = 1, max = 64), transform = keyed_by("name"))]
    pub resources: Vec<ResourceQuota>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct ResourceQuota {
    /// The resource, such as cpu or nvidia.com/gpu.
    pub name: String,
    /// How much is owned here. What is idle is lent to the rest of the cohort.
    pub nominal_quota: Quantity,
    /// How much may be borrowed on top of nominalQuota. Without it there is no limit. It needs a cohort to borrow from.
    #[serde(skip_serializing_if = "is_default")]
    pub borrowing_limit: Option<Quantity>,
    /// How much idle quota may be lent; the rest is always kept free. Without it all may be lent. It needs a cohort to
    /// lend to.
    #[serde(skip_serializing_if = "is_default")]
    pub lending_limit: Option<Quantity>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct FairSharing {
    /// The share of spare quota, relative to siblings: twice the weight earns twice as much. With 0, every sibling
    /// comes first.
    #[schemars(extend("default" = 1))]
    pub weight: Quantity,
}

impl Default for FairSharing {
    fn default() -> Self {
        Self { weight: "1".into() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct FairSharingStatus {
    /// The largest share borrowed of any resource, in thousandths, divided by the weight. It is 0 within nominal quota.
    /// Lower shares are admitted first and preempted last.
    pub weighted_share: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum StopPolicy {
    /// Admit Workloads as usual.
    #[default]
    None,
    /// Admit nothing new and cancel reservations, but let admitted Workloads finish.
    Hold,
    /// Admit nothing new, and evict what is running.
    HoldAndDrain,
}

impl FairSharing {
    /// The weight as a number. It is 1 if `fairSharing` is absent or its weight cannot be parsed.
    pub fn weight_of(sharing: Option<&Self>) -> f64 {
        let exact = sharing.and_then(|sharing| sharing.weight.parse().ok());
        exact.map_or(1.0, |weight| weight.nanos() as f64 / 1e9)
    }
}
