//! Topology, and the topology requests and assignments of a Workload's pod sets.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApiVersion, Kind, ObjectMeta, is_default};

/// How nodes are grouped, for example in blocks and racks, so that a job's pods can be placed close together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = []))]
pub struct Topology {
    #[schemars(skip)]
    pub api_version: ApiVersion,
    #[schemars(skip)]
    pub kind: Kind<Self>,
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// The levels of grouping.
    pub spec: TopologySpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct TopologySpec {
    /// From the widest to the narrowest, each once. kubernetes.io/hostname can only be last. They cannot be changed.
    #[schemars(length(min = 1, max = 16))]
    pub levels: Vec<TopologyLevel>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct TopologyLevel {
    /// Nodes with the same value of this label form one domain of the level.
    #[schemars(length(max = 316), extend("format" = "node-label"))]
    pub node_label: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct PodSetTopologyRequest {
    /// All pods must be in one domain of the level with this node label.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 63))]
    pub required: Option<String>,
    /// The pods should be in one domain of this level; failing that, of a wider one.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 63))]
    pub preferred: Option<String>,
    /// The pods may go wherever there is room.
    #[serde(skip_serializing_if = "is_default")]
    pub unconstrained: Option<bool>,
    /// The pod label that numbers the pods, so that neighbours in rank are placed together.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 317))]
    pub pod_index_label: Option<String>,
    /// The pod label that numbers groups of pods, such as the Jobs of a JobSet.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 317))]
    pub sub_group_index_label: Option<String>,
    /// How many such groups there are.
    #[serde(skip_serializing_if = "is_default")]
    pub sub_group_count: Option<i32>,
    /// Pod sets with the same name here get the same flavor and are placed together.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 256))]
    pub pod_set_group_name: Option<String>,
    /// Each slice of the pods must be in one domain of this level.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 63))]
    pub pod_set_slice_required_topology: Option<String>,
    /// How many pods make a slice.
    #[serde(skip_serializing_if = "is_default")]
    pub pod_set_slice_size: Option<i32>,
    /// Slices within slices, from the widest to the narrowest.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 3))]
    pub podset_slice_required_topology_constraints: Vec<PodsetSliceRequiredTopologyConstraint>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct PodsetSliceRequiredTopologyConstraint {
    /// The node label of the level that holds each slice.
    #[schemars(length(min = 1, max = 63))]
    pub topology: String,
    /// How many pods make a slice.
    #[schemars(range(min = 1))]
    pub size: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct TopologyAssignment {
    /// The node labels that identify a domain, from the widest to the narrowest.
    #[schemars(length(min = 1, max = 16), inner(length(max = 317)))]
    pub levels: Vec<String>,
    /// The domains and their pod counts, packed into slices.
    #[schemars(length(max = 1000))]
    pub slices: Vec<TopologyAssignmentSlice>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct TopologyAssignmentSlice {
    /// How many domains this slice holds.
    #[schemars(range(min = 1))]
    pub domain_count: i32,
    /// For each level, the label values of those domains.
    #[schemars(length(min = 1, max = 16))]
    pub values_per_level: Vec<TopologyAssignmentSliceLevelValues>,
    /// How many pods go to each domain. Set exactly one of its fields.
    pub pod_counts: TopologyAssignmentSlicePodCounts,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct TopologyAssignmentSliceLevelValues {
    /// The value that all the domains have. Set either this or individual.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 63))]
    pub universal: Option<String>,
    /// A value for each domain: the prefix, its root, then the suffix.
    #[serde(skip_serializing_if = "is_default")]
    pub individual: Option<TopologyAssignmentSliceLevelIndividualValues>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct TopologyAssignmentSliceLevelIndividualValues {
    /// What every value starts with.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 63))]
    pub prefix: Option<String>,
    /// What every value ends with.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 63))]
    pub suffix: Option<String>,
    /// The rest of each value.
    #[schemars(length(min = 1, max = 100_000), inner(length(max = 63)))]
    pub roots: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct TopologyAssignmentSlicePodCounts {
    /// The count that all the domains have.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub universal: Option<i32>,
    /// A count for each domain.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 100_000), inner(range(min = 1)))]
    pub individual: Vec<i32>,
}
