//! Lets the deleted pods of a group go, so that new ones can have their names, while the group keeps its Workload.
//!
//! The pods own the Workload, and Kubernetes deletes it with its last owner. So a deleted pod may go only while another
//! owner stays. If an evicted group has none, its Workload first gives up its owners, and notes how long it waits.

use std::time::Duration;

use berth_model::jobs::POD;
use jiff::Timestamp;

use super::{Gang, GroupMember, PodAction, Stage};
use crate::lifecycle::conditions::EVICTED;
use crate::lifecycle::{StoredWorkload, after};

/// How long an evicted group keeps its place in line without a single new pod.
const REPLACEMENT_TIME: Duration = Duration::from_secs(3600);

/// Whether it is deleted, and the group's outcome does not depend on it.
fn may_go(member: &GroupMember, stage: Stage) -> bool {
    member.pod.stops_by.is_some() && stage != Stage::Succeeded && member.is_retriable()
}

impl Gang<'_> {
    /// For a group whose pods are all deleted. None unless it was evicted, and can get new pods.
    pub(super) fn new_pods_expected_until(&self, workload: &StoredWorkload) -> Option<Timestamp> {
        if self.facts.catalog.terminating_namespaces.contains(&*workload.meta.namespace) {
            return None;
        }
        let was_evicted =
            workload.is(EVICTED) || self.pods.iter().any(|(_, member, _)| member.pod.has_termination_target);
        let last_deletion = self.pods.iter().filter_map(|(_, member, _)| member.pod.stops_by).max();
        let last_deletion = last_deletion.filter(|_| was_evicted && self.group().is_some());
        workload.pods_expected_until().or(last_deletion.map(|moment| after(moment, REPLACEMENT_TIME)))
    }

    /// Whether the Workload stays if the deleted pods go.
    pub(super) fn outlasts_deleted_pods(&self, workload: &StoredWorkload) -> bool {
        let owners = &workload.meta.owner_references;
        let stays = |member: &GroupMember, stage| self.is_owner(member) && member.is_kept() && !may_go(member, stage);
        owners.is_empty()
            || owners.iter().any(|owner| owner.kind != POD.kind)
            || self.pods.iter().any(|(_, member, stage)| stays(member, *stage))
    }

    pub(super) fn release_deleted_pods(&mut self, workload: &StoredWorkload) {
        if self.outlasts_deleted_pods(workload) {
            let deleted = self.pods.iter().filter(|(_, member, stage)| may_go(member, *stage));
            self.assign(
                &PodAction::RemoveFinalizer,
                Vec::from_iter(deleted.map(|(place, member, _)| (*place, *member))),
            );
        }
    }

    /// Whether the Workload's pods are all gone, and new ones have taken the group's name for something else.
    pub(super) fn is_another_group(&self, workload: &StoredWorkload) -> bool {
        let size = || workload.spec.pod_sets.iter().fold(0_u32, |sum, pods| sum.saturating_add(pods.count));
        let differs = |member: &GroupMember| {
            workload.spec.pod_set_index(member.digest.role()).is_none()
                || member.group().is_none_or(|group| group.size != size())
        };
        workload.pods_expected_until().is_some() && self.at(&[Stage::Waiting]).iter().any(|(_, member)| differs(member))
    }
}
