//! The next actions for the pods that share a Workload: a pod group, or a single pod.
//!
//! A pod is started by removing its scheduling gate, and stopped by deleting it. Its finalizer keeps the pod in the API
//! for as long as its outcome matters to the Workload. A "set" is a StatefulSet or a LeaderWorkerSet.

mod member;
mod replacement;
mod roles;
#[cfg(test)]
mod tests;

use std::time::Duration;

use berth_api::resources::ReclaimablePod;
use berth_model::catalog::Catalog;
use berth_model::jobs::{JobOutcome, POD, PodGroupInfo};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use rustc_hash::FxHashSet;

pub(crate) use self::member::GroupMember;
use self::member::MemberPhase::{self, Failed, Gated, Running, Succeeded, Terminating};
use super::conditions::{EVICTED, FINISHED};
use super::job::{cannot_be_queued, missing_prebuilt};
use super::{Event, StoredWorkload, after};

/// How long an incomplete group may wait for its next pod before the user gets a warning.
const INCOMPLETE_GROUP_GRACE: Duration = Duration::from_secs(10);

/// Kueue's reason for the Event of a group whose pods make no Workload.
pub(crate) const CANNOT_COMPOSE: &str = "ErrWorkloadCompose";

/// The most owner references that one patch adds. The API server accepts 10,000 operations in a patch.
const MAX_NEW_OWNERS: usize = 5000;

pub(crate) struct ObservedPodGroup<'a> {
    pub(crate) now: Timestamp,
    pub(crate) catalog: &'a Catalog,
    /// Oldest first.
    pub(crate) members: &'a [GroupMember<'a>],
    /// The Workload that has the group's name. It may belong to something else.
    pub(crate) workload: Option<&'a StoredWorkload>,
    /// Whether the Workload is about to be preempted, in which case no pod is started.
    pub(crate) is_pending_victim: bool,
    /// Until when the pods may go on running although the Workload is evicted.
    pub(crate) notice_until: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum PodAction {
    Start,
    /// Set the condition `TerminationTarget`, and then delete the pod.
    Stop,
    /// The group has enough pods without this one.
    DeleteAsExcess,
    RemoveFinalizer,
    /// Remove the gate and the finalizer from a pod that Berth no longer manages.
    RunUnqueued,
    Warn(Box<Event>),
}

/// The state of a group's pods, as its Workload's lifecycle needs it.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct PodGroupSummary {
    /// Whether any pod may still be running, or has yet to be stopped.
    pub(crate) is_active: bool,
    pub(crate) is_ready: bool,
    pub(crate) has_ready_pod: bool,
    pub(crate) has_gated_pods: bool,
    pub(crate) has_missing_pods: bool,
    /// Whether all pods are deleted or being deleted, and no new ones are expected.
    pub(crate) are_all_gone: bool,
    /// Set if the Workload must drop its owner references before the pods can go. It then waits for new pods until this
    /// time.
    pub(crate) orphan_until: Option<Timestamp>,
    /// Whether the Workload has finished and a complete new group of the same name is waiting.
    pub(crate) has_new_group: bool,
    /// Whether a pod does not match its prebuilt Workload.
    pub(crate) is_out_of_sync: bool,
    pub(crate) start_error: Option<String>,
    pub(crate) outcome: Option<JobOutcome>,
    pub(crate) reclaimable: Vec<ReclaimablePod>,
    /// The pods that must still be added to the Workload's owner references.
    pub(crate) new_owners: Vec<OwnerReference>,
}

/// Pods are identified by their index in [`ObservedPodGroup::members`].
#[derive(Debug, Default)]
pub(crate) struct PodGroupPlan {
    pub(crate) actions: Vec<Option<PodAction>>,
    /// None if the group has no Workload.
    pub(crate) summary: Option<PodGroupSummary>,
    /// The pod whose labels stand for the whole group. None if the pods name different queues.
    pub(crate) representative: Option<usize>,
    /// The pods to create a Workload for. Empty if none is to be created now.
    pub(crate) initial_pods: Vec<usize>,
    /// When to plan again even if nothing changes.
    pub(crate) until: Option<Timestamp>,
}

struct Planner<'a> {
    observed: &'a ObservedPodGroup<'a>,
    /// The current members, each with its index and its phase.
    pods: Vec<(usize, &'a GroupMember<'a>, MemberPhase)>,
    /// The UIDs of the Workload's owners.
    owners: FxHashSet<&'a str>,
    plan: PodGroupPlan,
}

pub(crate) fn plan(observed: &ObservedPodGroup) -> PodGroupPlan {
    let owners = observed.workload.into_iter().flat_map(|workload| &workload.meta.owner_references);
    let mut planner = Planner {
        observed,
        pods: Vec::new(),
        owners: owners.map(|owner| &*owner.uid).collect(),
        plan: PodGroupPlan { actions: vec![None; observed.members.len()], ..PodGroupPlan::default() },
    };
    let workload = observed.workload.filter(|workload| planner.may_use(workload));
    planner.collect_members(workload);
    match workload {
        None => planner.plan_without_workload(),
        Some(workload) => {
            let mut summary = planner.summarize(workload);
            match workload.true_condition(FINISHED) {
                Some(finished) => planner.plan_for_finished_workload(&finished.message, &mut summary),
                None if workload.meta.is_deleting() => planner.plan_for_deleted_workload(&mut summary),
                None => planner.plan_for_live_workload(workload, &mut summary),
            }
            planner.plan.summary = Some(summary);
        }
    }
    planner.plan
}

/// The reason and the message for the condition `TerminationTarget` of a pod that is being stopped.
pub(crate) fn stop_reason(workload: Option<&StoredWorkload>) -> (String, &str) {
    let Some(workload) = workload else { return ("NoMatchingWorkload".to_owned(), "It has no Workload") };
    match workload.true_condition(EVICTED) {
        _ if workload.meta.is_deleting() => ("WorkloadDeleted".to_owned(), "Its Workload was deleted"),
        Some(eviction) => (format!("WorkloadEvictedDueTo{}", eviction.reason), &eviction.message),
        None => ("NotAdmitted".to_owned(), "It has not been admitted"),
    }
}

impl<'a> Planner<'a> {
    /// What the newest pod says about the group. A deleted pod may be of an earlier group, so it counts last.
    fn group(&self) -> Option<&'a PodGroupInfo> {
        let newest = self.pods.iter().rfind(|(_, member, _)| member.pod.stops_by.is_none()).or(self.pods.last());
        newest.and_then(|(_, member, _)| member.group())
    }

    fn belongs_to_set(&self) -> bool {
        self.observed.members.iter().any(|member| member.pod.set.is_some())
    }

    fn is_retriable(&self) -> bool {
        self.pods.iter().all(|(_, member, _)| member.is_retriable())
    }

    fn is_owner(&self, member: &GroupMember) -> bool {
        self.owners.contains(&*member.meta.uid)
    }

    fn in_phase(&self, phases: &[MemberPhase]) -> Vec<(usize, &'a GroupMember<'a>)> {
        let found = self.pods.iter().filter(|(.., phase)| phases.contains(phase));
        found.map(|(index, member, _)| (*index, *member)).collect()
    }

    fn assign(&mut self, action: &PodAction, members: impl IntoIterator<Item = (usize, &'a GroupMember<'a>)>) {
        for (index, member) in members {
            if *action != PodAction::RemoveFinalizer || member.has_finalizer() {
                self.plan.actions[index] = Some(action.clone());
            }
        }
    }

    /// Whether `moment` has passed. If it has not, the group is planned again at that time.
    fn is_due(&mut self, moment: Timestamp) -> bool {
        if moment > self.observed.now {
            self.plan.until = Some(self.plan.until.map_or(moment, |until| until.min(moment)));
        }
        moment <= self.observed.now
    }

    /// Whether the Workload is this group's. An unrelated Workload may have the same name as the group.
    fn may_use(&self, workload: &StoredWorkload) -> bool {
        self.observed.members.iter().any(|member| {
            let is_adoptable = member.digest.prebuilt_workload.is_some() && workload.meta.controller().is_none();
            self.is_owner(member) || is_adoptable || (workload.is_group && member.group().is_some())
        })
    }

    /// Determines the group's membership. It leaves out pods that Berth no longer manages, and ended pods of an earlier
    /// group with the same name.
    fn collect_members(&mut self, workload: Option<&StoredWorkload>) {
        let holds_quota = workload.is_some_and(|workload| workload.admission().is_some());
        let runs_on_worker = holds_quota && workload.is_some_and(|workload| workload.cluster().is_some());
        for (index, member) in self.observed.members.iter().enumerate() {
            let is_taken =
                || workload.is_some_and(|workload| workload.meta.controller().is_some()) && !self.is_owner(member);
            match member.phase(self.observed.now) {
                Gated if member.group().is_none() && is_taken() => {
                    let event = missing_prebuilt(member.digest.prebuilt_workload.as_deref().unwrap_or_default());
                    self.plan.actions[index] = Some(PodAction::Warn(Box::new(event)));
                }
                Gated if !member.is_queued && !runs_on_worker => {
                    self.plan.actions[index] = Some(PodAction::RunUnqueued)
                }
                Running if !member.is_queued && !holds_quota => self.plan.actions[index] = Some(PodAction::RunUnqueued),
                Succeeded | Failed if !member.has_finalizer() && !self.is_owner(member) => {}
                phase => self.pods.push((index, member, phase)),
            }
        }
        let deadline =
            self.in_phase(&[Terminating]).iter().filter_map(|(_, member)| member.termination_deadline()).min();
        if let Some(deadline) = deadline {
            self.is_due(deadline);
        }
    }

    fn summarize(&mut self, workload: &StoredWorkload) -> PodGroupSummary {
        let live = self.in_phase(&[Gated, Running]);
        let agrees = |(_, first): &&(usize, &GroupMember)| {
            live.iter().all(|(_, other)| other.digest.queue == first.digest.queue)
        };
        self.plan.representative = live.first().filter(agrees).map(|(index, _)| *index);
        let are_all_deleted = self.pods.iter().all(|(_, member, _)| member.pod.stops_by.is_some());
        let expected_until = self.new_pods_expected_until(workload).filter(|_| are_all_deleted);
        let expected_until = expected_until.filter(|until| !self.is_due(*until));
        let are_all_gone = (are_all_deleted && expected_until.is_none()) || self.is_another_group(workload);
        PodGroupSummary {
            orphan_until: expected_until.filter(|_| !self.belongs_to_set() && !self.survives_deleted_pods(workload)),
            is_active: !self.in_phase(&[Running, Terminating]).is_empty(),
            has_gated_pods: !self.in_phase(&[Gated]).is_empty(),
            are_all_gone,
            ..PodGroupSummary::default()
        }
    }

    fn release_ended_pods(&mut self) {
        self.assign(&PodAction::RemoveFinalizer, self.in_phase(&[Terminating, Succeeded, Failed]));
    }

    /// The gated pods that a new Workload would be created for, or None if there are too few.
    fn initial_pods(&self) -> Option<Vec<usize>> {
        let mut gated: Vec<_> = self.in_phase(&[Gated]).into_iter().map(|(index, _)| index).collect();
        let (size, has_fast_admission) =
            self.group().map_or((1, false), |group| (group.size as usize, group.has_fast_admission));
        gated.truncate(size);
        let is_prebuilt = self.pods.iter().any(|(_, member, _)| member.digest.prebuilt_workload.is_some());
        (!gated.is_empty() && (has_fast_admission || gated.len() == size) && !is_prebuilt).then_some(gated)
    }

    /// Puts the warning on the newest gated pod, once no pod has been added for a while.
    fn warn(&mut self, event: Event) {
        let Some(&(index, newest)) = self.in_phase(&[Gated]).last() else { return };
        if self.is_due(after(newest.meta.created_at(), INCOMPLETE_GROUP_GRACE)) {
            self.plan.actions[index] = Some(PodAction::Warn(Box::new(event)));
        }
    }

    fn plan_without_workload(&mut self) {
        self.assign(&PodAction::Stop, self.in_phase(&[Running]));
        self.release_ended_pods();
        let gated = self.in_phase(&[Gated]);
        let Some((_, first)) = gated.first().filter(|_| !self.belongs_to_set()) else { return };
        let event = match (&first.digest.prebuilt_workload, self.observed.workload, self.initial_pods()) {
            (Some(name), ..) => missing_prebuilt(name),
            (_, Some(other), _) => cannot_be_queued(format_args!(
                "The Workload {} exists and is not for a group of pods; give the group another name",
                other.meta.name
            ))
            .also_as("WorkloadNameConflict"),
            (.., Some(initial_pods)) => return self.plan.initial_pods = initial_pods,
            _ => cannot_be_queued(format_args!(
                "Its group has {} of {} pods; create the others",
                gated.len(),
                self.group().map_or(1, |group| group.size)
            ))
            .also_as(CANNOT_COMPOSE),
        };
        self.warn(event);
    }

    fn plan_for_finished_workload(&mut self, why: &str, summary: &mut PodGroupSummary) {
        self.release_ended_pods();
        self.assign(&PodAction::RemoveFinalizer, self.in_phase(&[Running]));
        let is_new = |(_, member): &(usize, &GroupMember)| !self.is_owner(member);
        summary.has_new_group = self.in_phase(&[Gated]).iter().all(is_new) && self.initial_pods().is_some();
        if !summary.has_new_group && !self.belongs_to_set() {
            let fix = "delete these pods, and create all of them again";
            self.warn(cannot_be_queued(format_args!("Its Workload has finished ({why}); {fix}")));
        }
    }

    /// The gated pods of a set are kept, since the set gets a new Workload for them.
    fn plan_for_deleted_workload(&mut self, summary: &mut PodGroupSummary) {
        let is_plain_owner = |(_, member): &(usize, &GroupMember)| member.pod.set.is_none() && self.is_owner(member);
        let gated: Vec<_> = self.in_phase(&[Gated]).into_iter().filter(is_plain_owner).collect();
        summary.is_active |= !gated.is_empty();
        self.assign(&PodAction::Stop, [gated, self.in_phase(&[Running])].concat());
        self.release_ended_pods();
    }

    /// The notice ends early once every running pod has said that it is ready.
    fn is_under_notice(&mut self) -> bool {
        let Some(until) = self.observed.notice_until else { return false };
        !self.in_phase(&[Running]).iter().all(|(_, member)| member.digest.is_ready_for_eviction_at(until))
            && !self.is_due(until)
    }

    fn plan_for_live_workload(&mut self, workload: &'a StoredWorkload, summary: &mut PodGroupSummary) {
        if !workload.may_run() && !self.is_under_notice() {
            self.assign(&PodAction::Stop, self.in_phase(&[Running]));
        }
        summary.outcome = self.outcome();
        if summary.outcome.is_some() || self.is_another_group(workload) {
            return;
        }
        let covered = self.match_pod_sets(workload, summary);
        // A pod whose finalizer was removed is no longer a member, though it may still exist on a dead node.
        summary.has_missing_pods |= self.pods.is_empty() && workload.pods_expected_until().is_some();
        let is_single_pod = self.group().is_none();
        if !self.belongs_to_set() {
            let limit = if is_single_pod { 1 } else { MAX_NEW_OWNERS };
            let new = covered.iter().filter(|member| !self.is_owner(member)).take(limit);
            summary.new_owners = new.map(|member| POD.owner_reference(member.meta.identity(), is_single_pod)).collect();
        }
        let is_prebuilt =
            |member: &&&GroupMember| is_single_pod && member.pod.is_gated && member.digest.prebuilt_workload.is_some();
        summary.is_out_of_sync =
            covered.iter().filter(is_prebuilt).any(|pod| !pod.digest.matches(&workload.spec, None));
        if summary.is_out_of_sync || summary.start_error.is_some() {
            for action in &mut self.plan.actions {
                action.take_if(|action| *action == PodAction::Start);
            }
        }
        if summary.are_all_gone || self.belongs_to_set() {
            self.release_ended_pods();
        } else {
            self.release_deleted_pods(workload);
        }
    }

    fn outcome(&self) -> Option<JobOutcome> {
        let Some(group) = self.group() else {
            let (_, pod, _) = self.pods.first()?;
            return pod.digest.progress.outcome.clone();
        };
        let succeeded = self.in_phase(&[Succeeded]).len();

        let has_ended = self.in_phase(&[Gated, Running, Terminating]).is_empty();
        let (is_done, size) = (succeeded >= group.size as usize, group.size);
        (has_ended && !group.is_serving && (is_done || !self.is_retriable()))
            .then(|| JobOutcome { succeeded: is_done, message: format!("{succeeded} of its {size} pods succeeded") })
    }
}
