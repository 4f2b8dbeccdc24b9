//! ResourceFlavor: a kind of node.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApiVersion, Kind, ObjectMeta, Taint, Toleration, is_default};

/// A kind of node, such as one GPU model or spot machines. Quota is given by flavor, and pods are directed to the nodes
/// of the flavor that they got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = []))]
pub struct ResourceFlavor {
    #[schemars(skip)]
    pub api_version: ApiVersion,
    #[schemars(skip)]
    pub kind: Kind<Self>,
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// Which nodes are meant. Leave it empty for any node.
    pub spec: ResourceFlavorSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct ResourceFlavorSpec {
    /// Labels of the flavor's nodes. A pod set gets the flavor only if its node selector and affinity allow them, and
    /// they are then added to its node selector.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("maxProperties" = 8, "x-kubernetes-map-type" = "atomic"))]
    pub node_labels: BTreeMap<String, String>,
    /// A pod set gets the flavor only if it tolerates these taints. Those with the effect PreferNoSchedule are ignored.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 8))]
    pub node_taints: Vec<Taint>,
    /// Added to the pods that get the flavor.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 8))]
    pub tolerations: Vec<Toleration>,
    /// The Topology by which pods are placed on these nodes. It needs nodeLabels. Once it is set, it, nodeLabels and
    /// tolerations cannot be changed.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("format" = "dns-subdomain"))]
    pub topology_name: Option<String>,
}
