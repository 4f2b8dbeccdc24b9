//! Gathers the pods that are queued as such by the name of their Workload, and makes that Workload.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::keys;
use berth_model::jobs::{POD, QueuedPod, group_workload, workload_name};
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::directory::Key;
use super::exchange::Move;
use super::job_requests::creation;
use super::jobs::JobRecord;
use super::lanes::Lane;
use super::{Id, State};
use crate::lifecycle::Event;
use crate::lifecycle::job::{cannot_be_queued, priority};
use crate::lifecycle::pod_group::{self, GroupMember, ObservedPodGroup, PodAction, PodGroupPlan, PodGroupSummary};
use crate::managed_fields::without_managed_fields;
use crate::object::Object;
use crate::request::{Outcome, Verb};
use crate::source::Source;

pub(super) struct Membership {
    pub(super) pod: QueuedPod,
    /// None for a set's pod until it is enrolled.
    gang: Option<Id>,
    pub(super) action: Option<PodAction>,
    /// Whether the request that lifts its gate has been sent.
    pub(super) is_ungating: bool,
}

pub(super) struct Gang {
    /// Of its Workload.
    key: Key,
    pub(super) members: BTreeSet<Id>,
    /// None while it has no Workload of its own.
    pub(super) summary: Option<PodGroupSummary>,
    pub(super) representative: Option<Id>,
    initial_pods: Vec<Id>,
    until: Option<Timestamp>,
}

#[derive(Default)]
pub(super) struct Gangs {
    records: FxHashMap<Id, Gang>,
    ids: FxHashMap<Key, Id>,
    unreviewed: BTreeSet<Id>,
}

impl Gang {
    /// The pod that is told of the Workload's fate.
    pub(super) fn addressee(&self) -> Option<Id> {
        self.representative.or(self.members.first().copied())
    }
}

impl Gangs {
    pub(super) fn has(&self, id: Id) -> bool {
        self.records.contains_key(&id)
    }

    pub(super) fn of(&self, workload: &Key) -> Option<&Gang> {
        self.records.get(self.ids.get(workload)?)
    }

    pub(super) fn key_of(&self, membership: &Membership) -> Option<&Key> {
        Some(&self.records.get(&membership.gang?)?.key)
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = &Id> {
        self.records.keys()
    }

    pub(super) fn review_all(&mut self) {
        self.unreviewed.extend(self.records.keys());
    }
}

impl State {
    /// Takes in what a pod means as a job, if it is queued as such.
    pub(super) fn observe_member(&mut self, id: Id, object: Object) {
        let text = object.json.get();
        let may_be_queued = text.contains(keys::MANAGED) || text.contains(keys::SUSPENDING_PARENT);
        let read = may_be_queued.then(|| QueuedPod::read(&without_managed_fields(&object.json), &self.catalog));
        let Some((digest, pod)) = read.flatten() else { return self.forget_member(id) };
        let own = || {
            digest.prebuilt_workload.clone().unwrap_or_else(|| workload_name(POD, object.meta.identity(), None).into())
        };
        let name = pod.group.as_ref().map(|group| group.name.clone()).or_else(|| pod.set.is_none().then(own));
        let gang = name.filter(|_| pod.is_managed).map(|name| self.gang_for((object.meta.namespace.clone(), name)));
        let before =
            self.jobs.get(&id).and_then(|old| old.membership.as_ref()).filter(|old| old.pod.is_gated && !pod.is_gated);
        if let Some(workload) = before.and_then(|old| self.gangs.key_of(old)).cloned() {
            self.count_ungating(&workload, keys::ADMISSION_GATE);
        }
        self.move_member(id, gang);
        self.enter_job(id, object, digest, Some(Box::new(Membership { pod, gang, action: None, is_ungating: false })));
    }

    pub(super) fn forget_member(&mut self, id: Id) {
        self.move_member(id, None);
        self.forget_job(id);
    }

    fn gang_for(&mut self, key: Key) -> Id {
        let id = *self.gangs.ids.entry(key.clone()).or_insert_with(|| self.directory.new_id());
        let new = || Gang {
            key,
            members: BTreeSet::new(),
            summary: None,
            representative: None,
            initial_pods: Vec::new(),
            until: None,
        };
        self.gangs.records.entry(id).or_insert_with(new);
        id
    }

    fn move_member(&mut self, id: Id, to: Option<Id>) {
        let from = self.jobs.get(&id).and_then(|job| job.membership.as_ref()?.gang);
        from.and_then(|from| self.gangs.records.get_mut(&from)).map(|gang| gang.members.remove(&id));
        to.and_then(|to| self.gangs.records.get_mut(&to)).map(|gang| gang.members.insert(id));
        self.gangs.unreviewed.extend(from.into_iter().chain(to));
    }

    pub(super) fn member_changed(&mut self, id: Id) {
        self.gangs.unreviewed.extend(self.jobs.get(&id).and_then(|job| job.membership.as_ref()?.gang));
    }

    pub(super) fn workload_of_gang_changed(&mut self, workload: &Key) {
        let Some(&id) = self.gangs.ids.get(workload) else { return };
        self.exchanges.child_appeared(id);
        self.gangs.unreviewed.insert(id);
    }

    /// Must come before anything is concluded from a census or a duty.
    pub(super) fn review_gangs(&mut self) {
        while let Some(id) = self.gangs.unreviewed.pop_first() {
            let Some(gang) = self.gangs.records.get(&id) else { continue };
            let workload = self.directory.find(Source::Workload, &gang.key);
            if gang.members.is_empty() {
                self.disband(id, workload);
            } else if self.can_read(POD) {
                self.review_gang(id, workload);
            }
        }
    }

    fn disband(&mut self, id: Id, workload: Option<Id>) {
        let Some(gang) = self.gangs.records.remove(&id) else { return };
        self.gangs.ids.remove(&gang.key);
        self.exchanges.close(id);
        self.lanes.set_alarm(id, None);
        let Some((id, record)) = workload.and_then(|id| Some((id, self.workloads.get_mut(&id)?))) else { return };
        record.owner_is_gone |= gang.summary.is_some() && record.stored.owner().is_none();
        self.lanes.push(Lane::Urgent, id, self.now);
    }

    fn member<'a>(&'a self, id: Id, job: &'a JobRecord) -> Option<GroupMember<'a>> {
        let Membership { pod, is_ungating, .. } = job.membership.as_deref()?;
        let node = self.pods.records.get(&id).and_then(|record| record.digest.node.as_ref());
        Some(GroupMember {
            meta: &job.meta,
            digest: &job.digest,
            pod,
            is_queued: pod.set.is_some() || self.is_queued(job) != Some(false),
            is_ungating: *is_ungating && self.exchanges.is_unsettled(id),
            is_on_failed_node: node.is_some_and(|node| self.has_failed(node)),
        })
    }

    fn review_gang(&mut self, id: Id, workload: Option<Id>) {
        let Some(gang) = self.gangs.records.get(&id) else { return };
        let members = gang.members.iter().filter_map(|id| Some((*id, self.member(*id, self.jobs.get(id)?)?)));
        let mut members = Vec::from_iter(members);
        members.sort_by_key(|(_, member)| (member.meta.created_at(), &member.meta.name));
        let (ids, members): (Vec<_>, Vec<_>) = members.into_iter().unzip();
        let record = workload.and_then(|workload| self.workloads.get(&workload));
        let PodGroupPlan { actions, summary, representative, initial_pods, until } =
            pod_group::plan(&ObservedPodGroup {
                now: self.now,
                catalog: &self.catalog,
                members: &members,
                workload: record.map(|record| &record.stored),
                is_pending_victim: record.is_some_and(|record| record.preemption.is_some()),
            });
        for (member, action) in ids.iter().zip(actions) {
            let Some(job) = self.jobs.get_mut(member) else { continue };
            if summary.is_some() && job.membership.as_ref().is_some_and(|membership| membership.pod.group.is_some()) {
                job.shed_source();
            }
            if let Some(membership) = job.membership.as_mut().filter(|membership| membership.action != action) {
                membership.action = action;
                self.lanes.push(Lane::Urgent, *member, self.now);
            }
        }
        let Some(gang) = self.gangs.records.get_mut(&id) else { return };
        if !initial_pods.is_empty() || until != gang.until {
            self.lanes.push(Lane::Urgent, id, self.now);
        }
        (gang.summary, gang.representative, gang.until) = (summary, representative.map(|place| ids[place]), until);
        gang.initial_pods = initial_pods.into_iter().map(|place| ids[place]).collect();
        workload.inspect(|workload| self.lanes.push(Lane::Urgent, *workload, self.now));
    }

    pub(super) fn examine_gang(&mut self, id: Id) -> Move {
        if self.gangs.records.get(&id).is_some_and(|gang| gang.until.is_some_and(|until| until <= self.now)) {
            self.gangs.unreviewed.insert(id);
            self.review_gangs();
        }
        let Some(Gang { initial_pods, until, .. }) = self.gangs.records.get(&id) else { return Move::Rest(None) };
        let (Some(&first), until) = (initial_pods.first(), *until) else { return Move::Rest(*until) };
        match self.found(initial_pods) {
            Ok(sending) => sending,
            Err(note) => {
                self.complain(first, note);
                Move::Rest(until)
            }
        }
    }

    fn found(&self, initial_pods: &[Id]) -> Result<Move, Event> {
        let pods = initial_pods.iter().filter_map(|id| self.jobs.get(id));
        let pods: Vec<_> = pods.filter_map(|job| Some((&**job, &job.membership.as_ref()?.pod))).collect();
        let Some(&(first, pod)) = pods.first() else { return Ok(Move::Rest(None)) };
        let read = |job: &JobRecord| Ok(Move::send(job.read_request(), &job.meta.resource_version, Vec::new()));
        let mut roles = BTreeMap::new();
        for (job, _) in &pods {
            job.digest.fault.as_ref().map_or(Ok(()), |problems| Err(cannot_be_queued(problems)))?;
            let (like, count) = roles.entry(job.digest.role()).or_insert((*job, 0_u32));
            if !job.digest.asks_the_same_as(&like.digest) {
                return Err(cannot_be_queued(format_args!(
                    "Pods {} and {} have the role {:?} but request different amounts; make them anew without the annotation \
                     kueue.x-k8s.io/role-hash",
                    like.meta.name,
                    job.meta.name,
                    job.digest.role()
                )));
            }
            *count += 1;
        }
        let priority = priority(&first.digest, &self.catalog)?;
        let workload = match &pod.group {
            None => match self.workload_from(first, 0, priority) {
                Some(made) => made?,
                None => return read(first),
            },
            Some(group) => {
                let mut roles = Vec::from_iter(roles.into_values());
                roles.sort_by_key(|(job, _)| job.meta.uid != first.meta.uid);
                if group.has_fast_admission {
                    roles = vec![(first, group.size)];
                }
                let mut sources = Vec::new();
                for (job, count) in roles {
                    let Some(source) = job.source() else { return read(job) };
                    sources.push((source, count));
                }
                let members = Vec::from_iter(pods.iter().map(|(job, pod)| (job.meta.identity(), &job.digest, *pod)));
                group_workload(&sources, &members, priority, &self.catalog).map_err(cannot_be_queued)?
            }
        };
        let (request, note) = creation(&first.meta.namespace, &workload);
        Ok(Move::send(request, &first.meta.resource_version, vec![first.event(note)]))
    }

    pub(super) fn gang_answered(&mut self, id: Id, verb: Verb, outcome: Outcome) {
        let Some(&first) = self.gangs.records.get(&id).and_then(|gang| gang.initial_pods.first()) else { return };
        match (verb, outcome) {
            (Verb::Get, Outcome::Done(pod)) => {
                let is_current = self.keep_source(*pod);
                if is_current {
                    self.resume(id);
                }
            }
            (Verb::Create, Outcome::Refused(why)) => drop(self.complain(first, cannot_be_queued(why))),
            _ => {}
        }
    }
}
