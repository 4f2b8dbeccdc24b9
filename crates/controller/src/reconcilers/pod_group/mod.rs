//! Pods that are queued as pods: alone, in a pod group, or as a group of a StatefulSet or LeaderWorkerSet.
//!
//! The pods that share a Workload are planned together. One plan gives each pod its next action and the Workload a
//! summary, so a group of any size costs a few writes for each pod.

mod member;
mod new_workload;

use std::collections::BTreeSet;

use berth_model::jobs::POD;
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::Context;
use crate::change::{CatalogChange, Change, JobChange};
use crate::ids::{JobId, Key, NamespacedName, PodGroupId, PodId};
use crate::lifecycle::job::cannot_be_queued;
use crate::lifecycle::owner::OwnerPods;
use crate::lifecycle::pod_group::{GroupMember, ObservedPodGroup, PodAction, PodGroupPlan, PodGroupSummary, plan};
use crate::lifecycle::{Event, StoredWorkload};
use crate::queue::{Action, Response};
use crate::request::{Outcome, Verb};
use crate::scheduler::{has_failed, notice};
use crate::store::{JobRecord, Store};

/// What the last plan has said about a group.
#[derive(Default)]
struct Group {
    /// None while the group has no Workload of its own.
    summary: Option<PodGroupSummary>,
    /// The pod whose labels stand for those of all.
    representative: Option<PodId>,
    /// The pods for which a Workload is to be made now.
    initial_pods: Vec<PodId>,
    /// When it must be planned again, even if nothing changes.
    until: Option<Timestamp>,
}

/// What is due for the version of a pod that the store shows.
#[derive(Default)]
struct Member {
    action: Option<PodAction>,
    /// Whether the request that lifts its gate has been sent.
    is_ungating: bool,
}

#[derive(Default)]
pub(crate) struct PodGroupReconciler {
    groups: FxHashMap<PodGroupId, Group>,
    members: FxHashMap<PodId, Member>,
    /// The groups that must be planned again.
    dirty: BTreeSet<PodGroupId>,
}

impl PodGroupReconciler {
    /// The pod that gets the Events about the Workload of this name.
    pub(crate) fn representative<'a>(&self, workload: &NamespacedName, store: &'a Store) -> Option<&'a JobRecord> {
        let group = store.pod_groups.named(workload)?;
        let planned = self.groups.get(&group.id).and_then(|group| group.representative);
        store.jobs.queued_pod(planned.or(group.members.first().copied())?)
    }

    /// What the plan says is wrong with the pod. A standby knows this too.
    pub(crate) fn warning(&self, pod: PodId) -> Option<&Event> {
        match &self.members.get(&pod)?.action {
            Some(PodAction::Warn(event)) => Some(event),
            _ => None,
        }
    }

    /// None if no pod group uses the Workload.
    pub(super) fn owner_of<'a>(&'a self, workload: &StoredWorkload, store: &'a Store) -> Option<OwnerPods<'a>> {
        let group = self.groups.get(&store.pod_groups.named(&workload.meta.key())?.id)?;
        let digest = group.representative.and_then(|pod| store.jobs.queued_pod(pod)).map(|pod| &pod.digest);
        Some(OwnerPods { summary: group.summary.as_ref()?, digest, belongs_to_set: false, needs_workload: true })
    }

    pub(super) fn on_change(&mut self, change: &Change, cx: &mut Context) {
        let store = cx.store;
        match change {
            Change::Job(JobChange { id: JobId::Pod(pod), .. }) | Change::JobDeleted { id: JobId::Pod(pod), .. } => {
                self.members.remove(pod);
            }
            // A set may have said that it is ready for its eviction.
            Change::Job(JobChange { id, .. }) => {
                let owned = store
                    .jobs
                    .get(*id)
                    .filter(|job| job.digest.kind.gates_its_pods())
                    .map(|set| store.workloads.owned_by(&set.meta.uid));
                let evicted = owned.into_iter().flatten().filter(|(_, stored)| stored.is_releasing_quota());
                evicted.for_each(|(_, stored)| self.on_workload_change(Some(stored), cx));
            }
            Change::JobWriteSettled(JobId::Pod(pod)) | Change::JobSetup(JobId::Pod(pod)) => {
                self.dirty.extend(store.pod_groups.of(*pod).map(|group| group.id));
            }
            Change::PodGroupMembers(id) => _ = self.dirty.insert(*id),
            Change::PodGroupDeleted { id, workload } => {
                let had_workload = self.groups.remove(id).is_some_and(|group| group.summary.is_some());
                cx.changes.extend(store.workload_named(workload).map(|(id, stored)| {
                    let is_orphan = had_workload && stored.owner().is_none();
                    if is_orphan { Change::WorkloadLostPods(id) } else { Change::WorkloadInputs(id) }
                }));
            }
            Change::Workload { id, .. } | Change::Preemption(id) => {
                self.on_workload_change(store.workloads.get(*id), cx)
            }
            Change::WorkloadDeleted { old, .. } => self.on_workload_change(Some(old), cx),
            Change::Catalog(change) => self.on_catalog_change(change, store),
            Change::Readability => self.dirty.extend(store.pod_groups.ids()),
            Change::Elected => {
                self.dirty.extend(store.pod_groups.ids());
                cx.queue.add_all(self.dirty.iter().map(|id| Key::PodGroup(*id)));
            }
            _ => {}
        }
    }

    fn on_workload_change(&mut self, workload: Option<&StoredWorkload>, cx: &mut Context) {
        if let Some(group) = workload.and_then(|workload| cx.store.pod_groups.named(&workload.meta.key())) {
            cx.queue.in_flight.settle_creation(Key::PodGroup(group.id));
            self.dirty.insert(group.id);
        }
    }

    fn on_catalog_change(&mut self, change: &CatalogChange, store: &Store) {
        if change.namespaces.iter().any(|name| store.catalog.terminating_namespaces.contains(&**name)) {
            self.dirty.extend(store.pod_groups.ids());
        } else if change.quotas {
            let warned = Vec::from_iter(self.members.keys().filter(|pod| self.warning(**pod).is_some()).copied());
            self.dirty.extend(warned.into_iter().filter_map(|pod| store.pod_groups.of(pod)).map(|group| group.id));
        }
    }

    /// Plans the groups that have changed. It must come before anything is concluded from a summary or a pod's action.
    pub(crate) fn plan_changed_groups(&mut self, cx: &mut Context) {
        while let Some(id) = self.dirty.pop_first() {
            if cx.store.watches.can_read(POD) {
                self.plan_group(id, cx);
            }
        }
    }

    fn observe_member<'a>(&self, id: PodId, cx: &Context<'a>) -> Option<GroupMember<'a>> {
        let job = cx.store.jobs.queued_pod(id)?;
        let (pod, node) = (job.pod.as_deref()?, cx.store.pods.get(id).and_then(|pod| pod.digest.node.as_ref()));
        Some(GroupMember {
            meta: &job.meta,
            digest: &job.digest,
            pod,
            is_queued: pod.set.is_some() || cx.store.is_queued(job) != Some(false),
            is_ungating: self.members.get(&id).is_some_and(|member| member.is_ungating)
                && cx.queue.in_flight.is_unsettled(id),
            is_on_failed_node: node.is_some_and(|node| has_failed(cx.scheduler.engine(), node)),
        })
    }

    fn plan_group(&mut self, id: PodGroupId, cx: &mut Context) {
        let store = cx.store;
        let Some(group) = store.pod_groups.get(id) else { return };
        let mut members =
            Vec::from_iter(group.members.iter().filter_map(|id| Some((*id, self.observe_member(*id, cx)?))));
        members.sort_by_key(|(_, member)| (member.meta.created_at(), &member.meta.name));
        let (pods, members): (Vec<_>, Vec<_>) = members.into_iter().unzip();
        let workload = store.workload_named(&group.workload);
        let PodGroupPlan { actions, summary, representative, initial_pods, until } = plan(&ObservedPodGroup {
            now: store.now,
            catalog: &store.catalog,
            members: &members,
            workload: workload.map(|(_, stored)| stored),
            notice_until: workload.and_then(|(_, stored)| notice::running_until(store, stored)),
            is_pending_victim: workload.is_some_and(|(id, _)| cx.scheduler.entry(id).preemption.is_some()),
        });
        for (pod, action) in pods.iter().zip(actions) {
            let member = self.members.entry(*pod).or_default();
            if member.action != action {
                member.action = action;
                cx.queue.add(*pod);
            }
        }
        let planned = self.groups.entry(id).or_default();
        if !initial_pods.is_empty() || until != planned.until {
            cx.queue.add(Key::PodGroup(id));
        }
        let initial_pods = initial_pods.into_iter().map(|index| pods[index]).collect();
        *planned = Group { summary, representative: representative.map(|index| pods[index]), initial_pods, until };
        cx.changes.extend(workload.map(|(id, _)| Change::WorkloadInputs(id)));
    }

    /// Makes the group's Workload, if it is time.
    pub(super) fn reconcile(&mut self, id: PodGroupId, cx: &mut Context) -> Action {
        let store = cx.store;
        if self.groups.get(&id).and_then(|group| group.until).is_some_and(|until| until <= store.now) {
            self.dirty.insert(id);
            self.plan_changed_groups(cx);
        }
        let Some(group) = self.groups.get(&id) else { return Action::Done };
        let pods = Vec::from_iter(group.initial_pods.iter().filter_map(|pod| store.jobs.queued_pod(*pod)));
        if let Some(first) = pods.first() {
            match new_workload::create(first, &pods, store) {
                Ok(action) => return action,
                Err(event) => cx.warn(first, event),
            };
        }
        Action::wait_until(group.until)
    }

    pub(super) fn on_response(&self, id: PodGroupId, response: &Response, cx: &mut Context) {
        let first = self.groups.get(&id).and_then(|group| cx.store.jobs.queued_pod(*group.initial_pods.first()?));
        match (first, response.verb, &response.outcome) {
            (Some(_), Verb::Get, Outcome::Done(pod)) if cx.store.jobs.is_current(&pod.meta) => {
                cx.queue.retry_now(response.key)
            }
            (Some(first), Verb::Create, Outcome::Refused(why)) => _ = cx.warn(first, cannot_be_queued(why)),
            _ => {}
        }
    }

    /// The action that the plan has for the pod. None if it has none, or the pod is not queued as a pod.
    pub(super) fn reconcile_member(&mut self, id: PodId, cx: &mut Context) -> Option<Action> {
        let job = cx.store.jobs.queued_pod(id)?;
        if !cx.store.watches.can_read(POD) {
            return Some(Action::Done);
        }
        if let Some(action) = member::join_group_of_set(job, cx.store) {
            return Some(action);
        }
        let member = self.members.get_mut(&id)?;
        let action = member::request(id, job, member.action.as_ref()?, cx);
        member.is_ungating |= member.action == Some(PodAction::Start) && matches!(action, Action::Send(_));
        Some(action)
    }
}
