//! Tracks which Workloads fit no node, as nodes and pods change and time passes.

use super::Entry;
use crate::{Decision, Engine, Time, WorkloadId};

/// The state of the node cache when the trees were last brought up to date.
#[derive(Clone, Default)]
pub(super) struct NodeSync {
    generation: u64,
    knew_sizes: bool,
    pod_changes: u64,
    /// No scale-up attempt begins or ends by time alone before this.
    pub(super) deadline: Option<Time>,
}

impl Engine {
    /// Whether the Workload's pods fit no node, so that it gives up its quota to any other Workload.
    pub fn is_provisional(&self, id: WorkloadId) -> bool {
        self.tree_of(id).is_some_and(|tree| self.trees[tree].is_provisional(id))
    }

    /// Whether the Workload holds quota of a flavor under `Warn` whose nodes cannot hold its pods.
    pub fn awaits_node(&self, id: WorkloadId) -> bool {
        self.tree_of(id).is_some_and(|tree| self.trees[tree].is_unplaceable(id))
    }

    pub(super) fn sync_with_nodes(&mut self, decisions: &mut Vec<Decision>) {
        let (generation, pod_changes, now) = (self.nodes.generation(), self.nodes.pod_changes, self.now);
        if std::mem::replace(&mut self.node_sync.generation, generation) != generation {
            let knows_sizes = self.nodes.knows_sizes();
            if std::mem::replace(&mut self.node_sync.knew_sizes, knows_sizes) || knows_sizes {
                self.refit_all(decisions);
            }
        }
        let is_due = self.node_sync.deadline.take_if(|deadline| *deadline <= now).is_some();
        if std::mem::replace(&mut self.node_sync.pod_changes, pod_changes) == pod_changes && !is_due {
            return;
        }
        for index in 0..self.trees.len() {
            let tree = &mut self.trees[index];
            let has_deadline = is_due && tree.scale_up_deadline(now).is_some();
            tree.end_scale_ups(now);
            if tree.review_provisional(&self.nodes) || has_deadline {
                self.dirty.mark(index);
            }
        }
    }

    fn refit_all(&mut self, decisions: &mut Vec<Decision>) {
        let mut changed = Vec::new();
        for (&id, Entry { workload, allocation }) in &self.entries {
            let member = self.queues.get(&workload.queue);
            let Some(&(index, queue)) = member.filter(|_| workload.pod_sets.iter().any(|pods| pods.profile.is_some()))
            else {
                continue;
            };
            let tree = &mut self.trees[index];
            let Some(allocation) = allocation else {
                let head = tree.strict_head(queue);
                if tree.refit(queue, id, workload, &mut self.nodes) {
                    changed.push((index, Some(id)));
                    changed.extend([head, tree.strict_head(queue)].map(|head| (index, head)));
                }
                continue;
            };
            let was_provisional = tree.declassify(id);
            tree.classify((queue, id), (workload, allocation), &self.nodes);
            changed.extend((was_provisional || tree.is_provisional(id)).then_some((index, None)));
        }
        changed.sort_unstable();
        changed.dedup();
        for (tree, waiting) in changed {
            self.dirty.mark(tree);
            decisions.extend(waiting.map(Decision::NewReason));
        }
    }

    pub(super) fn note_scale_up_deadline(&mut self, tree: usize) {
        let deadline = self.trees[tree].scale_up_deadline(self.now);
        self.node_sync.deadline = self.node_sync.deadline.into_iter().chain(deadline).min();
    }
}
