//! Elastic jobs: the Workloads that take over from one another, and the gate that keeps pods within the quota held.
//!
//! A job's growth waits in line as what it adds. Once that is stored as admitted, it holds the whole job's quota.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_engine::{Amount, Assignment, EmptyCluster};
use berth_model::catalog::engine_policy;
use berth_model::growth::RunningSlice;
use rustc_hash::FxHashMap;

use super::directory::Key;
use super::feeds::Feed;
use super::lanes::Lane;
use super::pods::PodRecord;
use super::workloads::WorkloadRecord;
use super::{Id, State};
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::FINISHED;
use crate::source::Source;

#[derive(Default)]
pub(super) struct Slices {
    /// Those that have not finished, by the name of their job's first.
    live: FxHashMap<Key, BTreeSet<Id>>,
    /// Those that have not finished, by the name of the Workload that each is to take over from.
    replacing: FxHashMap<Key, BTreeSet<Id>>,
    /// The jobs, named alike, that may have pods to let through.
    untended: BTreeSet<Key>,
}

impl Slices {
    /// The pod of any job has the elastic gate if its pod set was full when it was made.
    pub(super) fn expect_gated_pods(&mut self, workload: &Key) {
        self.untended.insert(workload.clone());
    }

    pub(super) fn enter(&mut self, id: Id, record: &WorkloadRecord) {
        if record.stored.slice.is_some() && !record.stored.is(FINISHED) {
            self.live.entry(record.key()).or_default().insert(id);
            if let Some(replaced) = record.stored.replaced_name() {
                self.replacing.entry(replaced).or_default().insert(id);
            }
        }
    }

    pub(super) fn remove(&mut self, id: Id, record: &WorkloadRecord) {
        let entries = [(&mut self.live, Some(record.key())), (&mut self.replacing, record.stored.replaced_name())];
        for (index, key) in entries.into_iter().filter_map(|(index, key)| Some((index, key?))) {
            if index.get_mut(&key).is_some_and(|slices| slices.remove(&id) && slices.is_empty()) {
                index.remove(&key);
            }
        }
    }

    pub(super) fn touch(&mut self, first: &Key) {
        self.untended.extend(self.live.contains_key(first).then(|| first.clone()));
    }
}

impl State {
    fn slices_of(&self, first: &Key) -> impl Iterator<Item = (Id, &WorkloadRecord)> + use<'_> {
        self.slices.live.get(first).into_iter().flatten().filter_map(|id| Some((*id, &**self.workloads.get(id)?)))
    }

    /// The Workload that pods with this name on them run under.
    pub(super) fn holder_of(&self, name: &Key) -> Option<Id> {
        let mut slices = self.slices_of(name);
        let holder = slices.find(|(_, own)| own.stored.admission().is_some() && self.replaced_by(own).is_none());
        holder.map(|(id, _)| id).or_else(|| self.directory.find(Source::Workload, name))
    }

    /// The Workload that this one is to take over from, until that has finished.
    pub(super) fn predecessor(&self, stored: &StoredWorkload) -> Option<(Id, &WorkloadRecord)> {
        let id = self.directory.find(Source::Workload, &stored.replaced_name()?)?;
        let record = &**self.workloads.get(&id)?;
        self.may_replace(stored, &record.stored).then_some((id, record))
    }

    fn may_replace(&self, new: &StoredWorkload, old: &StoredWorkload) -> bool {
        let [new_job, old_job] = [new, old].map(|stored| stored.meta.controller().map(|owner| &owner.uid));
        if new_job != old_job || old.is(FINISHED) || old.is_group {
            return false;
        }
        if self.queued_kind(new).is_some() {
            let [new_first, old_first] = [new, old].map(|stored| stored.slice.as_ref().map(|slice| &slice.first));
            return new_job.is_some() && new_first == old_first;
        }
        // Somebody else makes these Workloads. With no quota to take over, the new one waits for all that it asks.
        let routed = || Some(&self.catalog.local_queue(&new.meta.namespace, &new.spec.queue)?.spec.cluster_queue);
        let queue = new.status.admission.as_ref().map(|given| &given.cluster_queue).or_else(routed);
        old.admission().is_some_and(|held| Some(&held.cluster_queue) == queue)
    }

    /// The Workload that this one names as replaced, and those that name this one.
    pub(super) fn linked_slices(&self, id: Id) -> Vec<Id> {
        let Some(WorkloadRecord { stored, .. }) = self.workloads.get(&id).map(|record| &**record) else {
            return Vec::new();
        };
        let named = stored.replaced_name().and_then(|name| self.directory.find(Source::Workload, &name));
        self.slices.replacing.get(&stored.meta.key()).into_iter().flatten().copied().chain(named).collect()
    }

    pub(super) fn successors<'a>(
        &'a self,
        stored: &'a StoredWorkload,
    ) -> impl Iterator<Item = (Id, &'a WorkloadRecord)> {
        let naming = self.slices.replacing.get(&stored.meta.key()).into_iter().flatten();
        let naming = naming.filter_map(|id| Some((*id, &**self.workloads.get(id)?)));
        naming.filter(|(_, next)| {
            self.predecessor(&next.stored).is_some_and(|(_, before)| before.stored.meta.uid == stored.meta.uid)
        })
    }

    pub(super) fn replaced_by<'a>(&'a self, record: &'a WorkloadRecord) -> Option<&'a StoredWorkload> {
        self.successors(&record.stored).map(|(_, next)| &next.stored).find(|next| next.admission().is_some())
    }

    /// What a successor adds to. None unless its predecessor runs.
    pub(super) fn base<'a>(&self, predecessor: &'a StoredWorkload) -> Option<RunningSlice<'a>> {
        let admission = predecessor.admission().filter(|_| predecessor.may_run())?;
        let held =
            predecessor.spec.held(admission, self.catalog.effective_reclaimable(&predecessor.status.reclaimable_pods));
        Some(RunningSlice { spec: &predecessor.spec, held })
    }

    /// Why a job without pods must be queued again, if it must: its growth can never fit the flavors that it was started
    /// on, and other flavors could hold it. A job's node selector cannot change while it runs, and no work is lost.
    pub(super) fn reason_to_change_flavors(&self, holder: &StoredWorkload) -> Option<String> {
        let (id, WorkloadRecord { stored: growth, .. }) = self.successors(holder).next()?;
        self.queued_kind(holder)?;
        if self.base(holder)?.held.pods() > 0 || !self.engine.explain(id)?.is_permanent() {
            return None;
        }
        let queue = self.engine.workload(id)?.queue.clone();
        let pod_sets = self.catalog.pod_sets(&growth.meta.namespace, &growth.spec, &[]).ok()?;
        let whole = Arc::new(self.for_engine(growth, queue, pod_sets));
        let mut idle = EmptyCluster::new(
            engine_policy(&self.catalog.settings),
            self.catalog.cluster(),
            self.engine.node_cache().nodes(),
        );
        let why = "Queued again, since it has grown from no pods to more than its flavor can ever hold";
        idle.permanent_reason(whole).is_none().then(|| why.to_owned())
    }

    /// Each of a job's Workloads stands as the others do. The `linked` ones need not name the same first slice.
    pub(super) fn place_slices(&mut self, first: &Key, linked: Vec<Id>) {
        let mut slices = self.slices.live.get(first).cloned().unwrap_or_default();
        slices.extend(linked.into_iter().filter(|id| self.workloads.get(id).is_some_and(|it| !it.stored.is(FINISHED))));
        for id in slices {
            self.place(id);
            self.lanes.push(Lane::Urgent, id, self.now);
        }
        self.slices.touch(first);
    }

    pub(super) fn wake_slices(&mut self, id: Id) {
        let first = self.workloads.get(&id).filter(|record| record.stored.slice.is_some()).map(|record| record.key());
        let (linked, of_job) = (self.linked_slices(id), first.and_then(|first| self.slices.live.get(&first)));
        for other in of_job.into_iter().flatten().copied().chain(linked).filter(|other| *other != id) {
            self.lanes.push(Lane::Urgent, other, self.now);
        }
    }

    /// Takes a Ray job's counts from its cluster.
    pub(super) fn follow_child(&mut self, id: Id) {
        let Some(job) = self.jobs.get(&id) else { return };
        let Some(name) = job.digest.resized_child() else { return };
        let child = self.child_named(job, name).map(|child| (child.digest.clone(), child.meta.generation));
        let child = child.as_ref().map(|(digest, generation)| (digest, *generation));
        self.jobs.entry(id).and_modify(|job| job.digest.follow_child(child));
    }

    pub(super) fn tend_slices(&mut self) {
        while self.feeds.of(Source::Pod) == Feed::Listed
            && let Some(first) = self.slices.untended.pop_first()
        {
            for pod in self.pods_to_let_through(&first).unwrap_or_default() {
                self.pods.records.entry(pod).and_modify(|record| record.is_let_through = true);
                self.pod_charges.recount_pod(pod);
                self.lanes.push(Lane::Urgent, pod, self.now);
            }
            self.count_pods();
        }
    }

    fn pods_to_let_through(&self, first: &Key) -> Option<Vec<Id>> {
        let stored = Some(&self.workloads.get(&self.holder_of(first)?)?.stored).filter(|stored| stored.may_run())?;
        let (held, queue) = (self.base(stored)?.held, &stored.admission()?.cluster_queue);
        let mut vacancies = Vec::from_iter(held.pod_sets.iter().map(|given| given.count));
        let (waiting, through): (Vec<_>, Vec<_>) =
            self.pods.of(first).partition(|(_, pod)| pod.elastic_gate().is_some() && !pod.is_let_through);
        let mut stopping = vec![0_u32; vacancies.len()];
        let place_of = |pod: &PodRecord| {
            stored.spec.pod_set_index(&pod.digest.member_of.as_ref()?.1).filter(|place| *place < held.pod_sets.len())
        };
        for (place, pod) in through.into_iter().filter_map(|(_, pod)| Some((place_of(pod)?, pod))) {
            if pod.digest.stops_by.is_none() {
                vacancies[place] = vacancies[place].saturating_sub(1);
            } else {
                stopping[place] += u32::from(self.may_run(pod));
            }
        }
        // A pod may start beyond its Workload's quota if the queue has that to spare: beside the one that it replaces, or
        // as one more of a job that cannot ask for more. What is spare goes to one pod set, and is charged before the next.
        let is_of_second_cluster = self.is_of_second_cluster(first);
        let (mut chosen, mut spare) = (Vec::new(), None);
        for (id, pod) in waiting.into_iter().filter(|(_, pod)| pod.digest.stops_by.is_none()) {
            let Some(place) = place_of(pod)
                .filter(|place| vacancies[*place] > 0 || stored.slice.is_none() || is_of_second_cluster(id))
            else {
                continue;
            };
            if vacancies[place] <= stopping[place] {
                let (pod_set, pods) =
                    spare.get_or_insert_with(|| (place, self.spare_pods(queue, &held.pod_sets[place])));
                if *pod_set != place || *pods == 0 {
                    continue;
                }
                *pods -= 1;
            }
            vacancies[place] = vacancies[place].saturating_sub(1);
            chosen.push(id);
        }
        Some(chosen)
    }

    /// For how many more pods like these the queue has quota.
    fn spare_pods(&self, queue: &str, pods: &Assignment) -> Amount {
        let limits = pods.resources.iter().filter_map(|grant| {
            let available = self.engine.available(queue, &grant.flavor, &grant.resource)?;
            available.max(0).saturating_mul(pods.count.into()).checked_div(grant.amount)
        });
        limits.min().unwrap_or(if pods.count == 0 { 0 } else { Amount::MAX })
    }
}
