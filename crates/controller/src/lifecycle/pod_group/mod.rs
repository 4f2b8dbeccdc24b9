//! The next steps of the pods that share a Workload: a group, or a pod by itself.
//!
//! A pod is started by lifting its gate, and stopped by deleting it. Its finalizer keeps it for as long as its end
//! matters to its Workload.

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
use self::member::Stage;
use super::conditions::{EVICTED, FINISHED};
use super::job::{cannot_be_queued, lacks_prebuilt};
use super::{Event, StoredWorkload, after};

/// How long the rest of a group may take to come before its user is told.
const ASSEMBLY_TIME: Duration = Duration::from_secs(10);

/// The API server takes 10,000 operations in a patch.
const MAX_NEWCOMERS: usize = 5000;

pub(crate) struct ObservedPodGroup<'a> {
    pub(crate) now: Timestamp,
    pub(crate) catalog: &'a Catalog,
    /// Oldest first.
    pub(crate) members: &'a [GroupMember<'a>],
    /// The one with their group's name, whoever it is for.
    pub(crate) workload: Option<&'a StoredWorkload>,
    /// Whether the Workload is about to be evicted.
    pub(crate) is_pending_victim: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum PodAction {
    Start,
    /// Tell it why, and then delete it.
    Stop,
    /// The group is whole without it.
    DeleteAsExcess,
    /// Take its finalizer off.
    RemoveFinalizer,
    /// Let it run unqueued.
    RunUnqueued,
    Warn(Box<Event>),
}

/// What the pods mean for their Workload.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct PodGroupSummary {
    /// Whether any may still run, or is yet to be stopped.
    pub(crate) is_active: bool,
    pub(crate) is_ready: bool,
    pub(crate) has_ready_pod: bool,
    pub(crate) has_gated_pods: bool,
    pub(crate) has_missing_pods: bool,
    /// Whether they are all gone or going, and no others are expected.
    pub(crate) are_all_gone: bool,
    /// If the Workload must give up its owners before they can go: until when it then waits for new pods.
    pub(crate) outlasts_pods_until: Option<Timestamp>,
    /// Whether a whole new group waits behind a Workload that has finished.
    pub(crate) has_next_run: bool,
    /// Whether a pod is not what its prebuilt Workload says.
    pub(crate) is_out_of_sync: bool,
    pub(crate) cannot_start: Option<String>,
    pub(crate) outcome: Option<JobOutcome>,
    pub(crate) reclaimable: Vec<ReclaimablePod>,
    /// Those that the Workload does not name as its owners yet.
    pub(crate) newcomers: Vec<OwnerReference>,
}

/// Members are given by their places.
#[derive(Debug, Default)]
pub(crate) struct PodGroupPlan {
    pub(crate) actions: Vec<Option<PodAction>>,
    /// None if there is no Workload of theirs.
    pub(crate) summary: Option<PodGroupSummary>,
    /// One whose labels stand for those of all.
    pub(crate) representative: Option<usize>,
    /// Those for which a Workload is to be made now.
    pub(crate) initial_pods: Vec<usize>,
    /// When it must be done again, even if nothing changes.
    pub(crate) until: Option<Timestamp>,
}

struct Gang<'a> {
    facts: &'a ObservedPodGroup<'a>,
    /// The members that count, each with its place.
    pods: Vec<(usize, &'a GroupMember<'a>, Stage)>,
    owners: FxHashSet<&'a str>,
    review: PodGroupPlan,
}

pub(crate) fn plan(facts: &ObservedPodGroup) -> PodGroupPlan {
    let owners = facts.workload.into_iter().flat_map(|workload| &workload.meta.owner_references);
    let mut pod_group = Gang {
        facts,
        pods: Vec::new(),
        owners: owners.map(|owner| &*owner.uid).collect(),
        review: PodGroupPlan { actions: vec![None; facts.members.len()], ..PodGroupPlan::default() },
    };
    let own = facts.workload.filter(|workload| pod_group.may_use(workload));
    pod_group.muster(own);
    match own {
        None => pod_group.found(),
        Some(workload) => {
            let mut summary = pod_group.count(workload);
            match workload.true_condition(FINISHED) {
                Some(finished) => pod_group.outlive(&finished.message, &mut summary),
                None if workload.meta.is_deleting() => pod_group.dissolve(&mut summary),
                None => pod_group.run(workload, &mut summary),
            }
            pod_group.review.summary = Some(summary);
        }
    }
    pod_group.review
}

/// What a pod that is stopped is told: a reason and a message.
pub(crate) fn stop_reason(workload: Option<&StoredWorkload>) -> (String, &str) {
    match workload.map(|workload| (workload.meta.is_deleting(), workload.true_condition(EVICTED))) {
        None => ("NoMatchingWorkload".to_owned(), "It has no Workload"),
        Some((true, _)) => ("WorkloadDeleted".to_owned(), "Its Workload was deleted"),
        Some((_, Some(eviction))) => (format!("WorkloadEvictedDueTo{}", eviction.reason), &eviction.message),
        Some(_) => ("NotAdmitted".to_owned(), "It has not been admitted"),
    }
}

impl<'a> Gang<'a> {
    fn group(&self) -> Option<&'a PodGroupInfo> {
        self.pods.last().and_then(|(_, member, _)| member.group())
    }

    fn belongs_to_set(&self) -> bool {
        self.facts.members.iter().any(|member| member.pod.set.is_some())
    }

    fn is_retriable(&self) -> bool {
        self.pods.iter().all(|(_, member, _)| member.is_retriable())
    }

    fn is_owner(&self, member: &GroupMember) -> bool {
        self.owners.contains(&*member.meta.uid)
    }

    fn at(&self, stages: &[Stage]) -> Vec<(usize, &'a GroupMember<'a>)> {
        let found = self.pods.iter().filter(|(.., stage)| stages.contains(stage));
        found.map(|(place, member, _)| (*place, *member)).collect()
    }

    fn assign(&mut self, action: &PodAction, members: impl IntoIterator<Item = (usize, &'a GroupMember<'a>)>) {
        for (place, _) in
            members.into_iter().filter(|(_, member)| *action != PodAction::RemoveFinalizer || member.is_kept())
        {
            self.review.actions[place] = Some(action.clone());
        }
    }

    /// Whether the moment has come. If not, the review is done again then.
    fn is_due(&mut self, moment: Timestamp) -> bool {
        if moment > self.facts.now {
            self.review.until = Some(self.review.until.map_or(moment, |until| until.min(moment)));
        }
        moment <= self.facts.now
    }

    /// A group may be named like another's Workload.
    fn may_use(&self, workload: &StoredWorkload) -> bool {
        self.facts.members.iter().any(|member| {
            let is_adoptable = member.digest.prebuilt_workload.is_some() && workload.meta.controller().is_none();
            self.is_owner(member) || is_adoptable || (workload.is_group && member.group().is_some())
        })
    }

    /// Leaves out those that have left their queue, and what remains of an earlier group of the same name.
    fn muster(&mut self, workload: Option<&StoredWorkload>) {
        let holds_quota = workload.is_some_and(|workload| workload.admission().is_some());
        for (place, member) in self.facts.members.iter().enumerate() {
            let is_anothers = || workload.is_some_and(|own| own.meta.controller().is_some()) && !self.is_owner(member);
            match member.stage(self.facts.now) {
                Stage::Waiting if member.group().is_none() && is_anothers() => {
                    let note = lacks_prebuilt(member.digest.prebuilt_workload.as_deref().unwrap_or_default());
                    self.review.actions[place] = Some(PodAction::Warn(Box::new(note)));
                }
                Stage::Waiting if !member.is_queued => self.review.actions[place] = Some(PodAction::RunUnqueued),
                Stage::Running if !member.is_queued && !holds_quota => {
                    self.review.actions[place] = Some(PodAction::RunUnqueued)
                }
                Stage::Succeeded | Stage::Lost if !member.is_kept() && !self.is_owner(member) => {}
                stage => self.pods.push((place, member, stage)),
            }
        }
        let last = self.at(&[Stage::Stopping]).iter().filter_map(|(_, member)| member.given_up_at()).min();
        last.inspect(|moment| _ = self.is_due(*moment));
    }

    fn count(&mut self, workload: &StoredWorkload) -> PodGroupSummary {
        let live = self.at(&[Stage::Waiting, Stage::Running]);
        let agrees = |(_, first): &&(usize, &GroupMember)| {
            live.iter().all(|(_, other)| other.digest.queue == first.digest.queue)
        };
        self.review.representative = live.first().filter(agrees).map(|(place, _)| *place);
        let are_all_deleted = self.pods.iter().all(|(_, member, _)| member.pod.stops_by.is_some());
        let expected_until = self.new_pods_expected_until(workload).filter(|_| are_all_deleted);
        let expected_until = expected_until.filter(|until| !self.is_due(*until));
        let are_all_gone = (are_all_deleted && expected_until.is_none()) || self.is_another_group(workload);
        PodGroupSummary {
            outlasts_pods_until: expected_until
                .filter(|_| !self.belongs_to_set() && !self.outlasts_deleted_pods(workload)),
            is_active: !self.at(&[Stage::Running, Stage::Stopping]).is_empty(),
            has_gated_pods: !self.at(&[Stage::Waiting]).is_empty(),
            are_all_gone,
            ..PodGroupSummary::default()
        }
    }

    fn release_the_departed(&mut self) {
        self.assign(&PodAction::RemoveFinalizer, self.at(&[Stage::Stopping, Stage::Succeeded, Stage::Lost]));
    }

    /// The waiting pods that a new Workload would be for, if there are enough.
    fn quorum(&self) -> Option<Vec<usize>> {
        let mut waiting: Vec<_> = self.at(&[Stage::Waiting]).into_iter().map(|(place, _)| place).collect();
        let (size, has_fast_admission) =
            self.group().map_or((1, false), |group| (group.size as usize, group.has_fast_admission));
        waiting.truncate(size);
        let is_prebuilt = self.pods.iter().any(|(_, member, _)| member.digest.prebuilt_workload.is_some());
        (!waiting.is_empty() && (has_fast_admission || waiting.len() == size) && !is_prebuilt).then_some(waiting)
    }

    /// Tells one of the waiting pods, once no other has come for a while.
    fn complain(&mut self, note: Event) {
        let Some(&(place, newest)) = self.at(&[Stage::Waiting]).last() else { return };
        if self.is_due(after(newest.meta.created_at(), ASSEMBLY_TIME)) {
            self.review.actions[place] = Some(PodAction::Warn(Box::new(note)));
        }
    }

    fn found(&mut self) {
        self.assign(&PodAction::Stop, self.at(&[Stage::Running]));
        self.release_the_departed();
        let waiting = self.at(&[Stage::Waiting]);
        let Some((_, first)) = waiting.first().filter(|_| !self.belongs_to_set()) else { return };
        let note = match (&first.digest.prebuilt_workload, self.facts.workload, self.quorum()) {
            (Some(name), ..) => lacks_prebuilt(name),
            (_, Some(other), _) => cannot_be_queued(format_args!(
                "The Workload {} exists and is not for a group of pods; give the group another name",
                other.meta.name
            )),
            (.., Some(initial_pods)) => return self.review.initial_pods = initial_pods,
            _ => cannot_be_queued(format_args!(
                "Its group has {} of {} pods; create the others",
                waiting.len(),
                self.group().map_or(1, |group| group.size)
            )),
        };
        self.complain(note);
    }

    /// Their Workload has finished.
    fn outlive(&mut self, why: &str, summary: &mut PodGroupSummary) {
        self.release_the_departed();
        self.assign(&PodAction::RemoveFinalizer, self.at(&[Stage::Running]));
        let is_new = |(_, member): &(usize, &GroupMember)| !self.is_owner(member);
        summary.has_next_run = self.at(&[Stage::Waiting]).iter().all(is_new) && self.quorum().is_some();
        if !summary.has_next_run && !self.belongs_to_set() {
            let way_out = "delete these pods, and create all of them anew";
            self.complain(cannot_be_queued(format_args!("Its Workload has finished ({why}); {way_out}")));
        }
    }

    /// Their Workload is being deleted. A set makes another for the pods that have not started.
    fn dissolve(&mut self, summary: &mut PodGroupSummary) {
        let is_bound_to_it = |(_, member): &(usize, &GroupMember)| member.pod.set.is_none() && self.is_owner(member);
        let waiting: Vec<_> = self.at(&[Stage::Waiting]).into_iter().filter(is_bound_to_it).collect();
        summary.is_active |= !waiting.is_empty();
        self.assign(&PodAction::Stop, [waiting, self.at(&[Stage::Running])].concat());
        self.release_the_departed();
    }

    fn run(&mut self, workload: &'a StoredWorkload, summary: &mut PodGroupSummary) {
        if !workload.may_run() {
            self.assign(&PodAction::Stop, self.at(&[Stage::Running]));
        }
        summary.outcome = self.outcome();
        if summary.outcome.is_some() || self.is_another_group(workload) {
            return;
        }
        let cast = self.cast(workload, summary);
        // Pods that were let go are no members any more, though a dead node may keep them in existence.
        summary.has_missing_pods |= self.pods.is_empty() && workload.pods_expected_until().is_some();
        let is_lone = self.group().is_none();
        if !self.belongs_to_set() {
            let new = cast.iter().filter(|member| !self.is_owner(member)).take(if is_lone { 1 } else { MAX_NEWCOMERS });
            summary.newcomers = new.map(|member| POD.owner_reference(member.meta.identity(), is_lone)).collect();
        }
        let is_prebuilt =
            |member: &&&GroupMember| is_lone && member.pod.is_gated && member.digest.prebuilt_workload.is_some();
        summary.is_out_of_sync = cast.iter().filter(is_prebuilt).any(|pod| !pod.digest.matches(&workload.spec, None));
        if summary.is_out_of_sync || summary.cannot_start.is_some() {
            self.review
                .actions
                .iter_mut()
                .for_each(|action| drop(action.take_if(|action| *action == PodAction::Start)));
        }
        if summary.are_all_gone || self.belongs_to_set() {
            self.release_the_departed();
        } else {
            self.release_deleted_pods(workload);
        }
    }

    fn outcome(&self) -> Option<JobOutcome> {
        let Some(group) = self.group() else { return self.pods.first()?.1.digest.progress.outcome.clone() };
        let succeeded = self.at(&[Stage::Succeeded]).len();

        let has_ended = self.at(&[Stage::Waiting, Stage::Running, Stage::Stopping]).is_empty();
        let (is_done, size) = (succeeded >= group.size as usize, group.size);
        (has_ended && !group.is_serving && (is_done || !self.is_retriable()))
            .then(|| JobOutcome { succeeded: is_done, message: format!("{succeeded} of its {size} pods succeeded") })
    }
}
