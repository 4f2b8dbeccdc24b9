//! Reservation: room on a flavor that is set aside for a time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, LabelSelector, ObjectMeta, Resource, ResourceInfo, ResourceList, Time, is_default, keyed_by};

/// Sets room on a flavor aside for a time: for some LocalQueues or, with none, for maintenance. Other jobs start there
/// only if they end in time, or have no time limit and can be evicted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default, extend("required" = ["spec"]))]
pub struct Reservation {
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// What is reserved, when, and for whom.
    pub spec: ReservationSpec,
    /// Whether the reservation can be honoured, and how far it has got.
    #[serde(skip_serializing_if = "is_default")]
    pub status: ReservationStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct ReservationSpec {
    /// The ResourceFlavor.
    #[schemars(length(min = 1), extend("format" = "dns-subdomain"))]
    pub flavor: String,
    /// When the reservation begins, such as 2030-01-31T09:00:00Z. Without it, it begins when it is created.
    #[serde(skip_serializing_if = "is_default")]
    pub start: Option<Time>,
    /// How long it lasts, such as 90m, 4h or 2d. Without it, it lasts until it is deleted.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 64))]
    pub duration: Option<String>,
    /// How much is reserved. Without it, all of the flavor is, or all of the selected nodes.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("maxProperties" = 64))]
    pub resources: ResourceList,
    /// The LocalQueues that may use the room, each as namespace/name. Without any, nobody may.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 1024))]
    pub local_queues: Vec<String>,
    /// Reserves whole nodes of the flavor: those with these labels or, with resources, as many of them as it takes.
    #[serde(skip_serializing_if = "is_default")]
    pub node_selector: Option<LabelSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct ReservationStatus {
    /// How far the reservation has got. It has no phase while it has no effect.
    #[serde(skip_serializing_if = "is_default")]
    pub phase: Option<ReservationPhase>,
    /// The condition CanBeHonoured, whose message says what is in the way.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(transform = keyed_by("type"))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ReservationPhase {
    /// It has not begun.
    Upcoming,
    /// It has begun, and jobs that were evicted for it have not all stopped.
    Clearing,
    /// It has begun, and no other job holds its room.
    Active,
    /// It is over.
    Ended,
}

impl Reservation {
    pub const GROUP: &str = "scheduling.berth.dev";
    pub const VERSION: &str = "v1alpha1";
    pub const API_VERSION: &str = "scheduling.berth.dev/v1alpha1";
    pub const CONDITION: &str = "CanBeHonoured";
    pub const VALIDATE_PATH: &str = "/validate-reservation";
    pub const INFO: ResourceInfo = ResourceInfo {
        kind: Self::KIND,
        plural: Self::PLURAL,
        namespaced: false,
        short_names: &["resv"],
        has_status: true,
        schema: Self::json_schema,
    };
}

impl Resource for Reservation {
    const KIND: &'static str = "Reservation";
    const PLURAL: &'static str = "reservations";

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}
