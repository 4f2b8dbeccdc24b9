//! What-ifs, for copies of the engine. In them, whoever is told to stop does so at once.

use std::sync::Arc;

use crate::engine::Entry;
use crate::{Admission, Allocation, Cluster, Decision, Engine, Node, Policy, Reason, Workload, WorkloadId};

/// The queues and the nodes with nothing on them. What cannot start there never will.
pub struct EmptyCluster(Engine);

impl EmptyCluster {
    pub fn new<'a>(policy: Policy, cluster: &Cluster, nodes: impl Iterator<Item = &'a Arc<Node>>) -> Self {
        let mut engine = Engine::new(policy);
        engine.configure(cluster);
        nodes.filter(|_| !engine.watchful.is_empty()).for_each(|node| engine.nodes.put_open_node(node.clone()));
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

    /// Puts a victim back in line, with its run counted against its time limit.
    pub(crate) fn requeue(&mut self, id: WorkloadId) {
        let Some(Entry { workload, allocation }) = self.entries.get(&id) else { return };
        let started =
            allocation.as_ref().and_then(|allocation| allocation.started).filter(|_| !workload.limit_restarts);
        let run = started.map_or(0, |started| self.now.saturating_sub(started).max(0));
        let time_used = workload.time_used.saturating_add(run);
        let workload = Arc::new(Workload { time_used, was_preempted: true, ..Workload::clone(workload) });
        self.end(id);
        self.put(id, workload, None);
    }

    pub(crate) fn finish_starting(&mut self, id: WorkloadId) {
        let entry = self.entries.get(&id).filter(|_| self.policy.one_start_at_a_time).cloned();
        if let Some(Entry { workload, allocation: Some(allocation) }) = entry {
            self.put(id, workload, Some(Allocation { starting: false, ..allocation }));
        }
    }

    /// The Workloads that hold quota, in order, each with whether it is evicted.
    pub fn admitted(&self) -> Vec<(WorkloadId, bool)> {
        let holders = self.entries.iter().filter_map(|(id, entry)| Some((*id, entry.allocation.as_ref()?.evicted)));
        let mut holders = Vec::from_iter(holders);
        holders.sort_unstable();
        holders
    }

    /// The victims that the Workload has preempted, and that have not stopped yet.
    pub fn victims_of(&self, id: WorkloadId) -> Vec<WorkloadId> {
        let claims = self.tree_of(id).into_iter().flat_map(|tree| self.trees[tree].saved_claims());
        claims.filter(|claim| claim.preemptor == id).flat_map(|claim| claim.victims).collect()
    }

    /// Completes the starts and the stops that are under way.
    pub fn complete_transitions(&mut self) {
        Vec::from_iter(self.nodes.leaving_pods()).into_iter().for_each(|pod| self.nodes.remove_pod(pod));
        for (id, is_evicted) in self.admitted() {
            if !is_evicted {
                self.finish_starting(id);
            } else if self.is_victim(id) {
                self.requeue(id);
            } else {
                self.end(id);
            }
        }
    }

    /// Decides until nothing more happens at this moment. Returns the admissions and the preemptions.
    pub fn run_until_idle(&mut self) -> Vec<Decision> {
        self.settle_unless(|_, _| false)
    }

    /// The same, but a victim that `is_slow` goes on holding its quota.
    pub(crate) fn settle_unless(&mut self, is_slow: impl Fn(&Self, WorkloadId) -> bool) -> Vec<Decision> {
        let (mut all, mut has_more) = (Vec::new(), true);
        while std::mem::take(&mut has_more) {
            for decision in self.schedule(self.now) {
                match decision {
                    Decision::Admit { id, .. } => {
                        self.finish_starting(id);
                        has_more |= self.policy.one_start_at_a_time;
                    }
                    Decision::Preempt { victim, .. } if is_slow(self, victim) => {}
                    Decision::Preempt { victim, .. } => {
                        self.requeue(victim);
                        has_more = true;
                    }
                    Decision::NewReason(_) => continue,
                }
                all.push(decision);
            }
        }
        all
    }

    /// The place of the first variant that would start now in the Workload's stead, and what it would get.
    pub fn first_to_start<'a>(
        &self,
        id: WorkloadId,
        variants: impl Iterator<Item = &'a Arc<Workload>>,
    ) -> Option<(usize, Arc<Admission>)> {
        let mut unspoilt = None;
        for (place, variant) in variants.enumerate() {
            let mut trial = unspoilt.take().unwrap_or_else(|| self.clone());
            trial.put(id, variant.clone(), None);
            let is_unspoilt = trial.schedule(self.now).iter().all(|own| matches!(own, Decision::NewReason(_)));
            if let Some(allocation) = trial.allocation(id).filter(|_| !trial.awaits_node(id)) {
                return Some((place, allocation.admission.clone()));
            }
            unspoilt = is_unspoilt.then_some(trial);
        }
        None
    }
}
