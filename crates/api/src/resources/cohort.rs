//! Cohort: a node in a tree of queues that share quota.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApiVersion, FairSharing, FairSharingStatus, Kind, ObjectMeta, ResourceGroup, is_default};

/// A group of ClusterQueues and other Cohorts that lend each other idle quota. A cohort exists as soon as something
/// names it; this object is needed only to give it a parent, a weight or quota of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = []))]
pub struct Cohort {
    #[schemars(skip)]
    pub api_version: ApiVersion,
    #[schemars(skip)]
    pub kind: Kind<Self>,
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// The cohort's place in the tree, and its own quota.
    pub spec: CohortSpec,
    /// What the cohort uses now.
    #[serde(skip_serializing_if = "is_default")]
    pub status: CohortStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct CohortSpec {
    /// The cohort above this one. Without it this is the root of a tree. If parents form a cycle, nothing under them is
    /// admitted.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("format" = "dns-subdomain"))]
    pub parent_name: Option<String>,
    /// Quota shared by all members on top of their own, and limits on what the whole subtree borrows and lends.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 16))]
    pub resource_groups: Vec<ResourceGroup>,
    /// The cohort's weight among its siblings when fair sharing is on.
    #[serde(skip_serializing_if = "is_default")]
    pub fair_sharing: Option<FairSharing>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct CohortStatus {
    /// The cohort's present share, when fair sharing is on.
    #[serde(skip_serializing_if = "is_default")]
    pub fair_sharing: Option<FairSharingStatus>,
}
