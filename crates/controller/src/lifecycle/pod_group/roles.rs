//! Matches a group's pods to the Workload's pod sets by their role, and decides which pods to start or delete.

use berth_model::digest::PodSetDigest;
use berth_model::pod::InjectError;

use super::MemberPhase::{Failed, Gated, Running, Succeeded, Terminating};
use super::{GroupMember, Planner, PodAction, PodGroupSummary};
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::job::{cannot_be_queued, cannot_be_started};

impl<'a> Planner<'a> {
    /// Returns the running and the gated pods that the Workload covers.
    pub(super) fn match_pod_sets(
        &mut self,
        workload: &'a StoredWorkload,
        summary: &mut PodGroupSummary,
    ) -> Vec<&'a GroupMember<'a>> {
        summary.is_ready = true;
        let covered =
            workload.spec.pod_sets.iter().flat_map(|role| self.match_pod_set(workload, role, summary)).collect();
        let has_unknown_role =
            |(_, member): &(usize, &GroupMember)| workload.spec.pod_set_index(member.digest.role()).is_none();
        let with_unknown_role = |phases| Vec::from_iter(self.in_phase(phases).into_iter().filter(has_unknown_role));
        let (gated, ended) = (with_unknown_role(&[Gated]), with_unknown_role(&[Terminating, Failed]));
        let why = format_args!(
            "The pod matches no pod set of Workload {}; change the pod to match, or delete that Workload",
            workload.meta.name
        );
        self.assign(&PodAction::Warn(Box::new(cannot_be_queued(why))), gated);
        self.assign(&PodAction::RemoveFinalizer, ended);
        covered
    }

    fn match_pod_set(
        &mut self,
        workload: &'a StoredWorkload,
        role: &PodSetDigest,
        summary: &mut PodGroupSummary,
    ) -> Vec<&'a GroupMember<'a>> {
        let of_role = |phases| {
            Vec::from_iter(self.in_phase(phases).into_iter().filter(|(_, pod)| *pod.digest.role() == role.name))
        };
        let phases: [&[_]; 5] = [&[Gated], &[Running], &[Terminating], &[Succeeded], &[Terminating, Failed]];
        let [mut gated, running, terminating, succeeded, mut lost] = phases.map(of_role);
        let unfinished =
            role.unfinished(self.observed.catalog.effective_reclaimable(&workload.status.reclaimable_pods)) as usize;
        let wanted = unfinished.min((role.count as usize).saturating_sub(succeeded.len()));
        let vacant = wanted.saturating_sub(running.len());
        let excess = gated.split_off(vacant.min(gated.len()));
        // A set's excess pod is not deleted, since the set would create it again.
        if excess.iter().any(|(_, member)| member.pod.set.is_some()) {
            self.warn(cannot_be_queued(
                "Its owner was scaled up after admission; scale the owner to zero, and then up again",
            ));
        }
        let is_plain_group_pod =
            |(_, member): &(usize, &GroupMember)| member.pod.set.is_none() && member.group().is_some();
        self.assign(&PodAction::DeleteAsExcess, excess.into_iter().filter(is_plain_group_pod));
        // A replacement does not start until the pod that it replaces has stopped.
        let startable = gated.iter().take(vacant.saturating_sub(terminating.len()));
        let unconfirmed = running.iter().filter(|(_, member)| member.pod.is_gated);
        self.start(workload, startable.chain(unconfirmed).copied().collect(), summary);

        let is_group = self.group().is_some();
        // In a group that is not retriable, readiness does not wait for the replacements of failed pods.
        let not_replaced = if self.is_retriable() { 0 } else { lost.len().min(vacant - gated.len()) };
        let ready = running.iter().filter(|(_, member)| member.digest.progress.is_ready).count();
        summary.is_ready &= ready + not_replaced >= wanted;
        summary.has_ready_pod |= ready > 0;
        summary.has_missing_pods |= match self.group() {
            Some(group) if group.has_fast_admission => wanted > 0 && running.is_empty() && gated.is_empty(),
            _ => is_group && gated.len() < vacant,
        };
        let done = u32::try_from(succeeded.len()).unwrap_or(u32::MAX).min(role.count);
        summary.reclaimable.extend((is_group && done > 0).then(|| role.reclaimable(done)));

        // A failed or deleted pod keeps its finalizer until its replacement owns the Workload. Otherwise the Workload
        // could be garbage-collected with its last owner.
        let unreplaced = vacant - gated.iter().filter(|(_, member)| self.is_owner(member)).count();
        let (unstarted, started): (Vec<_>, Vec<_>) = lost.drain(..).partition(|(_, member)| member.pod.is_gated);
        let kept = started.into_iter().filter(|(_, member)| member.has_finalizer()).rev();
        self.assign(&PodAction::RemoveFinalizer, kept.skip(unreplaced).chain(unstarted));
        [running, gated].into_iter().flatten().map(|(_, member)| member).collect()
    }

    fn start(
        &mut self,
        workload: &StoredWorkload,
        pods: Vec<(usize, &'a GroupMember<'a>)>,
        summary: &mut PodGroupSummary,
    ) {
        let representative = self.plan.representative.map(|index| self.observed.members[index].digest);
        let has_moved = !summary.is_active && representative.is_some_and(|pod| pod.has_changed_queue(&workload.spec));
        // On a MultiKueue manager, the pods stay gated.
        let is_due = workload.may_run()
            && workload.cluster().is_none()
            && !workload.is_deactivated()
            && !self.observed.is_pending_victim
            && !has_moved;
        let Some((admitted, (_, first))) = workload.grant(self.observed.catalog).filter(|_| is_due).zip(pods.first())
        else {
            return;
        };
        // A set's Workload is not failed, since the set would get a new one at once that fails in the same way.
        if let Err(error @ (InjectError::Conflict { .. } | InjectError::MissingPodSet(_))) =
            first.digest.ungate_patch(&admitted)
            && !summary.is_active
            && !self.belongs_to_set()
        {
            summary.start_error = Some(cannot_be_started(error).message);
        }
        self.assign(&PodAction::Start, pods);
    }
}
