//! Removes the finalizers of a group's deleted pods, so that replacements can reuse their names, while the group keeps
//! its Workload.
//!
//! The pods own the Workload, and the garbage collector deletes it with its last owner. So a deleted pod may go only
//! while another owner stays. If an evicted group has no such owner, its Workload first drops its owner references, and
//! records in an annotation how long it waits for new pods.

use std::time::Duration;

use berth_model::jobs::POD;
use jiff::Timestamp;

use super::{GroupMember, MemberPhase, Planner, PodAction};
use crate::lifecycle::conditions::{EVICTED, FINISHED};
use crate::lifecycle::{StoredWorkload, after};

/// How long an evicted group without any pods keeps its position in the queue.
const REPLACEMENT_TIMEOUT: Duration = Duration::from_secs(3600);

/// Whether the pod is deleted, and the group's outcome does not depend on it.
fn may_go(member: &GroupMember, phase: MemberPhase) -> bool {
    member.pod.stops_by.is_some() && phase != MemberPhase::Succeeded && member.is_retriable()
}

impl Planner<'_> {
    /// For a group whose pods are all deleted, how long to wait for new pods. None unless the group was evicted and can
    /// still get new pods.
    pub(super) fn new_pods_expected_until(&self, workload: &StoredWorkload) -> Option<Timestamp> {
        if self.observed.catalog.terminating_namespaces.contains(&*workload.meta.namespace) {
            return None;
        }
        let was_evicted =
            workload.is(EVICTED) || self.pods.iter().any(|(_, member, _)| member.pod.has_termination_target);
        let last_deletion = self.pods.iter().filter_map(|(_, member, _)| member.pod.stops_by).max();
        let last_deletion = last_deletion.filter(|_| was_evicted && self.group().is_some());
        workload.pods_expected_until().or(last_deletion.map(|moment| after(moment, REPLACEMENT_TIMEOUT)))
    }

    /// Whether the Workload escapes garbage collection once the deleted pods are gone.
    pub(super) fn survives_deleted_pods(&self, workload: &StoredWorkload) -> bool {
        let owners = &workload.meta.owner_references;
        let stays =
            |member: &GroupMember, phase| self.is_owner(member) && member.has_finalizer() && !may_go(member, phase);
        owners.is_empty()
            || owners.iter().any(|owner| owner.kind != POD.kind)
            || self.pods.iter().any(|(_, member, phase)| stays(member, *phase))
    }

    pub(super) fn release_deleted_pods(&mut self, workload: &StoredWorkload) {
        if self.survives_deleted_pods(workload) {
            let deleted = self.pods.iter().filter(|(_, member, phase)| may_go(member, *phase));
            self.assign(
                &PodAction::RemoveFinalizer,
                Vec::from_iter(deleted.map(|(index, member, _)| (*index, *member))),
            );
        }
    }

    /// Whether the Workload's pods are all deleted, and the gated pods are a new group of the same name rather than
    /// their replacements.
    pub(super) fn is_another_group(&self, workload: &StoredWorkload) -> bool {
        let size = workload.spec.pod_sets.iter().fold(0_u32, |sum, pods| sum.saturating_add(pods.count));
        let differs = |(_, member): &(usize, &GroupMember)| {
            workload.spec.pod_set_index(member.digest.role()).is_none()
                || member.group().is_none_or(|group| group.size != size)
        };
        let gated = self.in_phase(&[MemberPhase::Gated]);
        if workload.pods_expected_until().is_some() {
            return gated.iter().any(differs);
        }
        // A finished Workload makes way for any new group; see `PodGroupSummary::has_new_group`.
        if gated.is_empty() || workload.is(FINISHED) || !self.are_all_owners_deleted(workload) {
            return false;
        }
        // Berth never deletes a succeeded pod. Whoever deleted it with the others is starting the group again.
        let has_succeeded_pod =
            || !workload.status.reclaimable_pods.is_empty() || !self.in_phase(&[MemberPhase::Succeeded]).is_empty();
        let is_restarted = || has_succeeded_pod() && self.new_pods_expected_until(workload).is_none();
        gated.iter().any(differs) || is_restarted()
    }

    /// Whether the Workload was made for plain pods that are all deleted now, so that only new, gated pods remain.
    fn are_all_owners_deleted(&self, workload: &StoredWorkload) -> bool {
        let is_deleted_or_new = |(_, member, phase): &(usize, &GroupMember, MemberPhase)| {
            member.pod.stops_by.is_some() || (*phase == MemberPhase::Gated && !self.is_owner(member))
        };
        self.pods.iter().all(is_deleted_or_new)
            && workload.meta.owner_references.iter().any(|owner| &*owner.kind == POD.kind)
            && !self.belongs_to_set()
    }
}
