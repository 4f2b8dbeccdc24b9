//! The cohort trees that have changed since they were last scheduled.

use std::collections::VecDeque;

#[derive(Clone, Default)]
pub(super) struct DirtyTrees {
    /// The tree that has waited longest comes first.
    queue: VecDeque<usize>,
    /// By tree. A tree stays marked while it is being scheduled, so that its own decisions do not queue it again.
    is_marked: Vec<bool>,
}

impl DirtyTrees {
    pub(super) fn add_tree(&mut self, is_dirty: bool) {
        self.queue.extend(is_dirty.then_some(self.is_marked.len()));
        self.is_marked.push(is_dirty);
    }

    pub(super) fn into_marks(self) -> Vec<bool> {
        self.is_marked
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(super) fn mark(&mut self, tree: usize) {
        if !std::mem::replace(&mut self.is_marked[tree], true) {
            self.queue.push_back(tree);
        }
    }

    pub(super) fn sort_by<K: Ord>(&mut self, key: impl Fn(usize) -> K) {
        self.queue.make_contiguous().sort_by_cached_key(|&tree| key(tree));
    }

    /// The next tree to schedule. Call [`Self::done`] afterwards.
    pub(super) fn pop(&mut self) -> Option<usize> {
        self.queue.pop_front()
    }

    pub(super) fn done(&mut self, tree: usize) {
        self.is_marked[tree] = false;
    }
}
