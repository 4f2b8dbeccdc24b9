//! Connects the trees with the node cache: keeps room for admitted Workloads, and passes changes of nodes on to the
//! trees.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Entry;
use crate::expected_end::ExpectedEnd;
use crate::node_cache::{PodSetRequest, Seniority};
use crate::{Admission, Engine, NodeCache, Synced, WorkloadId};

impl Engine {
    pub fn node_cache(&self) -> &NodeCache {
        &self.nodes
    }

    pub fn node_cache_mut(&mut self) -> &mut NodeCache {
        &mut self.nodes
    }

    pub fn synced(&self) -> Synced {
        self.synced
    }

    pub fn set_synced(&mut self, synced: Synced) {
        if std::mem::replace(&mut self.synced, synced) != synced {
            self.nodes.is_unlisted = synced == Synced::Nothing;
            self.nodes.invalidate();
            self.assume_all(self.entries.keys().copied().collect());
        }
    }

    /// Workloads with a stored placement go first, so that the others are placed around them.
    pub(super) fn assume_all(&mut self, mut ids: Vec<WorkloadId>) {
        let is_floating = |id: &WorkloadId| {
            self.allocation(*id).map(|held| held.admission.pod_sets.iter().all(|given| given.placement.is_none()))
        };
        ids.retain(|id| is_floating(id).is_some());
        ids.sort_by_cached_key(|id| (is_floating(id), *id));
        ids.into_iter().for_each(|id| self.assume_pods(id));
    }

    /// Keeps room on nodes for an admitted Workload.
    pub(super) fn assume_pods(&mut self, id: WorkloadId) {
        self.publish_expected_end(id);
        match self.requests(id).filter(|_| self.synced == Synced::NodesAndPods) {
            Some((requests, admission)) => self.nodes.sync_assumed(id, requests, &admission),
            None => self.nodes.forget(id),
        }
    }

    /// Lets the reservations of other cohort trees count on the room that the Workload will leave.
    pub(super) fn publish_expected_end(&mut self, id: WorkloadId) {
        let expected_end = self.entries.get(&id).and_then(|Entry { workload, allocation }| {
            let allocation =
                allocation.as_ref().filter(|_| workload.pod_sets.iter().any(|pods| pods.profile.is_some()))?;
            Some((ExpectedEnd::of(id, self.queue(&workload.queue)?, workload, allocation), workload.queue.clone()))
        });
        self.nodes.set_expected_end(id, expected_end);
    }

    /// Has other cohort trees work out their reservations again, if the admitted Workload has taken their room.
    pub(super) fn review_overruled_reservations(&mut self, id: WorkloadId) {
        let Some(workload) = self.workload(id) else { return };
        let admitted = Seniority { priority: Reverse(workload.priority), queued_at: workload.queued_at, id };
        let trees = self.nodes.reservations_overruled_by(admitted).filter_map(|queue| Some(self.queues.get(queue)?.0));
        for tree in Vec::from_iter(trees.filter(|&tree| Some(tree) != self.tree_of(id))) {
            self.trees[tree].reconsider(false, &self.nodes);
            self.dirty.mark(tree);
        }
    }

    fn requests(&self, id: WorkloadId) -> Option<(Vec<PodSetRequest>, Arc<Admission>)> {
        let Entry { workload, allocation } = self.entries.get(&id)?;
        let admission =
            &allocation.as_ref().filter(|_| workload.pod_sets.iter().any(|p| p.profile.is_some()))?.admission;
        Some((PodSetRequest::all(self.queue(&workload.queue), workload, admission), admission.clone()))
    }

    /// Finds nodes for the pods of an admitted Workload that have lost theirs, or that waited for nodes to be
    /// provisioned. The Workload holds the returned admission from now on. Nothing is preempted for it.
    pub fn relocate(&mut self, id: WorkloadId) -> Option<Arc<Admission>> {
        let (mut requests, old) = self.requests(id).filter(|_| self.synced == Synced::NodesAndPods)?;
        let is_placed = |request: &PodSetRequest| old.pod_sets[request.pod_set].placement.is_some();
        requests.retain(|request| {
            request.count > 0 && (request.needs_room() || is_placed(request) || !request.levels().is_empty())
        });
        // Kueue also assigns nodes to pods that the scheduler might refuse there. Such an assignment can move too.
        for request in requests
            .iter_mut()
            .filter(|request| is_placed(request) && !request.levels().is_empty() && !request.profile.is_modelled)
        {
            Arc::make_mut(&mut request.profile).is_modelled = true;
        }
        let (assignment, mut admission) = (self.nodes.reassign(id, &requests)?, (*old).clone());
        self.nodes.write_placements(&requests, &assignment, &mut admission);
        for request in &requests {
            // Pods that were started without a scheduling gate cannot be given a placement. Gated pods must keep one.
            let (given, before) = (&mut admission.pod_sets[request.pod_set], &old.pod_sets[request.pod_set].placement);
            if before.is_some() && given.placement.is_none() {
                return None;
            }
            given.placement.take_if(|_| before.is_none() && request.levels().is_empty());
        }
        self.nodes.assume(id, &requests, &assignment, Some(&admission));
        let allocation = self.entries.get_mut(&id)?.allocation.as_mut()?;
        allocation.admission = Arc::new(admission);
        Some(allocation.admission.clone())
    }

    /// Marks the trees dirty whose nodes have changed or gained room. Returns whether any node has changed.
    pub(super) fn apply_node_changes(&mut self) -> bool {
        let Some(changes) = self.nodes.take_changes() else { return false };
        let mut concerned = FxHashMap::default();
        for index in self.node_checking.clone() {
            let tree = &mut self.trees[index];
            let mut flavors = tree.layout.checked_flavors.iter();
            if tree.has_waiting()
                && flavors.any(|flavor| {
                    *concerned.entry(flavor.name.clone()).or_insert_with(|| self.nodes.concerns(&changes, flavor))
                })
            {
                tree.reconsider(changes.has_node_set_changed, &self.nodes);
                if self.nodes.windows.has_team_nodes() {
                    tree.unpark_for_reservations(&self.nodes);
                }
                self.dirty.mark(index);
            }
        }
        true
    }
}
