//! Fills each pod set of a Workload from the pods that have its role.

use berth_model::digest::PodSetDigest;
use berth_model::jobs::InjectError;

use super::{Gang, GroupMember, PodAction, PodGroupSummary, Stage};
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::job::{cannot_be_queued, cannot_be_started};

impl<'a> Gang<'a> {
    /// Returns the pods that have a place in the Workload, or have had one.
    pub(super) fn cast(
        &mut self,
        workload: &'a StoredWorkload,
        summary: &mut PodGroupSummary,
    ) -> Vec<&'a GroupMember<'a>> {
        summary.is_ready = true;
        let cast = workload.spec.pod_sets.iter().flat_map(|role| self.fill(workload, role, summary)).collect();
        let is_stray =
            |(_, member): &(usize, &GroupMember)| workload.spec.pod_set_index(member.digest.role()).is_none();
        let strays = |stages| Vec::from_iter(self.at(stages).into_iter().filter(is_stray));
        let (waiting, departed) = (strays(&[Stage::Waiting]), strays(&[Stage::Stopping, Stage::Lost]));
        let why = format_args!(
            "It is like none of the pods that Workload {} is for; make it like them, or delete that Workload",
            workload.meta.name
        );
        self.assign(&PodAction::Warn(Box::new(cannot_be_queued(why))), waiting);
        self.assign(&PodAction::RemoveFinalizer, departed);
        cast
    }

    fn fill(
        &mut self,
        workload: &'a StoredWorkload,
        role: &PodSetDigest,
        summary: &mut PodGroupSummary,
    ) -> Vec<&'a GroupMember<'a>> {
        let of_role =
            |stages| Vec::from_iter(self.at(stages).into_iter().filter(|(_, pod)| *pod.digest.role() == role.name));
        let stages: [&[_]; 5] = [
            &[Stage::Waiting],
            &[Stage::Running],
            &[Stage::Stopping],
            &[Stage::Succeeded],
            &[Stage::Stopping, Stage::Lost],
        ];
        let [mut waiting, running, stopping, succeeded, mut casualties] = stages.map(of_role);
        let unfinished =
            role.unfinished(self.facts.catalog.effective_reclaimable(&workload.status.reclaimable_pods)) as usize;
        let places = unfinished.min((role.count as usize).saturating_sub(succeeded.len()));
        let vacant = places.saturating_sub(running.len());
        let excess = waiting.split_off(vacant.min(waiting.len()));
        // A set would only make it again.
        if excess.iter().any(|(_, member)| member.pod.set.is_some()) {
            self.complain(cannot_be_queued("Its set has grown since it was admitted; scale it to zero, and then up"));
        }
        let is_bare = |(_, member): &(usize, &GroupMember)| member.pod.set.is_none() && member.group().is_some();
        self.assign(&PodAction::DeleteAsExcess, excess.into_iter().filter(is_bare));
        // A replacement waits until the pod before it has stopped.
        let startable = waiting.iter().take(vacant.saturating_sub(stopping.len()));
        let unconfirmed = running.iter().filter(|(_, member)| member.pod.is_gated);
        self.start(workload, startable.chain(unconfirmed).copied().collect(), summary);

        let is_group = self.group().is_some();
        // In a group that may not be retried, nobody waits for a pod in the place of one that has failed.
        let given_up = if self.is_retriable() { 0 } else { casualties.len().min(vacant - waiting.len()) };
        let ready = running.iter().filter(|(_, member)| member.digest.progress.is_ready).count();
        summary.is_ready &= ready + given_up >= places;
        summary.has_ready_pod |= ready > 0;
        summary.has_missing_pods |= match self.group() {
            Some(group) if group.has_fast_admission => places > 0 && running.is_empty() && waiting.is_empty(),
            _ => is_group && waiting.len() < vacant,
        };
        let done = u32::try_from(succeeded.len()).unwrap_or(u32::MAX).min(role.count);
        summary.reclaimable.extend((is_group && done > 0).then(|| role.reclaimable(done)));

        // A casualty is kept until its replacement owns the Workload, which would otherwise go with its last owner.
        let unreplaced = vacant - waiting.iter().filter(|(_, member)| self.is_owner(member)).count();
        let (unstarted, started): (Vec<_>, Vec<_>) = casualties.drain(..).partition(|(_, member)| member.pod.is_gated);
        let kept = started.into_iter().filter(|(_, member)| member.is_kept()).rev();
        self.assign(&PodAction::RemoveFinalizer, kept.skip(unreplaced).chain(unstarted));
        [running, waiting].into_iter().flatten().map(|(_, member)| member).collect()
    }

    fn start(
        &mut self,
        workload: &StoredWorkload,
        pods: Vec<(usize, &'a GroupMember<'a>)>,
        summary: &mut PodGroupSummary,
    ) {
        let representative = self.review.representative.map(|place| self.facts.members[place].digest);
        let has_moved = !summary.is_active && representative.is_some_and(|pod| pod.has_changed_queue(&workload.spec));
        let is_due = workload.may_run() && !workload.is_deactivated() && !self.facts.is_pending_victim && !has_moved;
        let Some((grant, (_, first))) = workload.grant(self.facts.catalog).filter(|_| is_due).zip(pods.first()) else {
            return;
        };
        // A set would make a new Workload at once, and that would fail alike.
        if let Err(error @ (InjectError::Conflict { .. } | InjectError::MissingPodSet(_))) =
            first.digest.ungate_patch(&grant)
            && !summary.is_active
            && !self.belongs_to_set()
        {
            summary.cannot_start = Some(cannot_be_started(error).message);
        }
        self.assign(&PodAction::Start, pods);
    }
}
