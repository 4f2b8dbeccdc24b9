//! What-ifs, for copies of the engine. In a what-if, an evicted Workload stops at once.

use std::sync::Arc;

use super::Entry;
use crate::{
    Admission, Allocation, Cluster, Decision, Engine, JobState, Node, Policy, Preempted, Reason, Time, Workload,
    WorkloadId,
};

/// An engine with the queues and the nodes, but no Workloads or pods. What cannot start there never will.
pub struct EmptyCluster(Engine);

impl EmptyCluster {
    pub fn new<'a>(policy: Policy, cluster: &Cluster, nodes: impl Iterator<Item = &'a Arc<Node>>) -> Self {
        let mut engine = Engine::new(policy);
        engine.configure(cluster);
        nodes
            .filter(|_| !engine.node_checking.is_empty())
            .for_each(|node| engine.nodes.put_schedulable_node(node.clone()));
        Self(engine)
    }

    pub fn permanent_reason(&mut self, workload: Arc<Workload>) -> Option<Reason> {
        const ONLY: WorkloadId = WorkloadId(0);
        self.0.put(ONLY, workload, None);
        let reason = self.0.explain(ONLY);
        self.0.remove(ONLY);
        reason.filter(Reason::is_permanent)
    }
}

impl Engine {
    /// Removes the Workload with its pods.
    pub fn end(&mut self, id: WorkloadId) {
        self.nodes.remove_workload(id);
        self.remove(id);
    }

    /// The victim as it will be requeued if it stops now. `preempted` is None if the stored Workload already reflects
    /// the preemption.
    pub fn requeued(&self, victim: WorkloadId, preempted: Option<Preempted>) -> Option<Arc<Workload>> {
        let Entry { workload, allocation } = self.entries.get(&victim)?;
        let started = allocation.as_ref().and_then(|allocation| allocation.started);
        let was_trial = allocation.as_ref().is_some_and(|allocation| allocation.is_trial);
        let run = started.filter(|_| !was_trial).map_or(0, |started| self.now.saturating_sub(started));
        // A Workload that has run has shown that it does not fail at once.
        Some(Arc::new(Workload { may_have_trial: false, ..workload.requeued(run, preempted, &self.policy) }))
    }

    /// How long the Workload would go on running after it is evicted. A trial run has nothing to save.
    pub fn notice_for(&self, victim: WorkloadId) -> Time {
        let held = self.entries.get(&victim).and_then(Entry::held).filter(|(_, allocation)| !allocation.is_trial);
        held.and_then(|(workload, _)| self.queue(&workload.queue)).map_or(0, |queue| queue.eviction_notice)
    }

    pub(super) fn requeue(&mut self, victim: WorkloadId, preempted: Option<Preempted>) {
        let Some(workload) = self.requeued(victim, preempted) else { return };
        self.end(victim);
        self.put(victim, workload, None);
    }

    pub(super) fn finish_starting(&mut self, id: WorkloadId) {
        let entry = self.entries.get(&id).filter(|_| self.policy.one_start_at_a_time).cloned();
        if let Some(Entry { workload, allocation: Some(allocation) }) = entry {
            self.put(id, workload, Some(Allocation { starting: false, ..allocation }));
        }
    }

    /// The Workloads that hold quota, in order, each with whether it is evicted.
    pub fn admitted(&self) -> Vec<(WorkloadId, bool)> {
        let admitted = self.entries.iter().filter_map(|(id, entry)| Some((*id, entry.allocation.as_ref()?.evicted)));
        let mut admitted = Vec::from_iter(admitted);
        admitted.sort_unstable();
        admitted
    }

    /// The victims that the Workload has preempted, and that have not stopped yet.
    pub fn victims_of(&self, id: WorkloadId) -> Vec<WorkloadId> {
        let nominations = self.tree_of(id).into_iter().flat_map(|tree| self.trees[tree].nominations.saved());
        nominations.filter(|nomination| nomination.preemptor == id).flat_map(|nomination| nomination.victims).collect()
    }

    /// Completes the starts and the stops that are under way.
    pub fn complete_transitions(&mut self) {
        self.nodes.allocate_devices_itself();
        Vec::from_iter(self.nodes.terminating_pods()).into_iter().for_each(|pod| self.nodes.remove_pod(pod));
        for (id, is_evicted) in self.admitted() {
            if !is_evicted {
                self.finish_starting(id);
            } else if self.is_victim(id) {
                self.requeue(id, None);
            } else {
                self.end(id);
            }
        }
    }

    /// Schedules until nothing more happens at this moment. Returns the admissions and the preemptions.
    pub fn run_until_idle(&mut self) -> Vec<Decision> {
        self.run_until_idle_unless(|_, _| false)
    }

    /// Like [`Self::run_until_idle`], but a victim for which `is_slow` is true keeps its quota.
    pub(super) fn run_until_idle_unless(&mut self, is_slow: impl Fn(&Self, WorkloadId) -> bool) -> Vec<Decision> {
        let (mut all, mut has_more) = (Vec::new(), true);
        while std::mem::take(&mut has_more) {
            for decision in self.schedule(self.now) {
                match decision {
                    Decision::Admit { id, .. } => {
                        self.finish_starting(id);
                        has_more |= self.policy.one_start_at_a_time;
                        has_more |= self.trial_end(id).is_none() && self.set_workload_progress(id, JobState::Started);
                    }
                    Decision::RunsOn(id) => has_more |= self.set_workload_progress(id, JobState::Started),
                    Decision::Preempt { victim, .. } if is_slow(self, victim) => {}
                    Decision::Preempt { victim, cause, .. } => {
                        self.requeue(victim, Some(Preempted { cause, at: self.now }));
                        has_more = true;
                    }
                    Decision::NewReason(_) => continue,
                }
                all.push(decision);
            }
        }
        all
    }

    /// Tries each variant in place of the Workload. Returns the index of the first that would start now, and its
    /// admission.
    pub fn first_to_start<'a>(
        &self,
        id: WorkloadId,
        variants: impl Iterator<Item = &'a Arc<Workload>>,
    ) -> Option<(usize, Arc<Admission>)> {
        let mut reusable = None;
        for (index, variant) in variants.enumerate() {
            let mut copy = reusable.take().unwrap_or_else(|| self.clone());
            copy.put(id, Arc::new(Workload { may_have_trial: false, ..Workload::clone(variant) }), None);
            let is_reusable = copy.schedule(self.now).iter().all(|decision| matches!(decision, Decision::NewReason(_)));
            if let Some(allocation) = copy.allocation(id).filter(|_| !copy.awaits_node(id)) {
                return Some((index, allocation.admission.clone()));
            }
            reusable = is_reusable.then_some(copy);
        }
        None
    }
}
