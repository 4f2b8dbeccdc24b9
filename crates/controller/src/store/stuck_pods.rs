//! The terminating pods that allow Berth to delete them by force. Unlike other pods, they are kept after they have ended.

use std::collections::BTreeMap;

use berth_api::keys;
use berth_engine::Name;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;

use crate::ids::PodId;
use crate::object::{Meta, Object, decode};

pub(crate) const RECOVERY_CONDITION: &str = "KueueFailureRecovery";

pub(crate) struct StuckPod {
    pub(crate) meta: Meta,
    pub(crate) node: Name,
    /// When its grace period ends.
    pub(crate) due_at: Timestamp,
    pub(crate) has_ended: bool,
    pub(crate) has_conditions: bool,
    /// Whether it has the condition [`RECOVERY_CONDITION`].
    pub(crate) is_marked: bool,
}

pub(crate) type StuckPods = BTreeMap<PodId, StuckPod>;

impl StuckPod {
    /// A quick test, which a few other pods pass too.
    pub(super) fn may_be(object: &Object) -> bool {
        object.meta.is_deleting() && object.json.get().contains(keys::SAFE_TO_FORCE)
    }

    /// None also for a pod that has been deleted by force, and that only a finalizer keeps.
    pub(super) fn read(object: &Object) -> Option<Self> {
        let Pod { metadata, spec, status } = Self::may_be(object).then(|| decode::<Pod>(&object.json).0)?;
        metadata.annotations?.get(keys::SAFE_TO_FORCE).filter(|value| *value == "true")?;
        let status = status.unwrap_or_default();
        let is_marked = status.conditions.iter().flatten().any(|condition| condition.type_ == RECOVERY_CONDITION);
        let stuck = Self {
            meta: object.meta.clone(),
            node: spec?.node_name?.into(),
            due_at: metadata.deletion_timestamp?.0,
            has_ended: matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")),
            has_conditions: status.conditions.is_some(),
            is_marked,
        };
        (!is_marked || metadata.deletion_grace_period_seconds != Some(0)).then_some(stuck)
    }
}
