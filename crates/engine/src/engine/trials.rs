//! Ends trial runs: a Workload whose turn has come runs on, and any other is evicted.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Entry;
use crate::{Allocation, Decision, Engine, PreemptionCause, Time, Workload, WorkloadId};

/// When each trial run ends.
#[derive(Clone, Default)]
pub(super) struct TrialEnds {
    by_time: BTreeSet<(Time, WorkloadId)>,
    by_id: FxHashMap<WorkloadId, Time>,
}

impl TrialEnds {
    pub(super) fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub(super) fn set(&mut self, id: WorkloadId, end: Option<Time>) {
        self.by_id.remove(&id).inspect(|old| _ = self.by_time.remove(&(*old, id)));
        self.by_id.extend(end.map(|end| (id, end)));
        self.by_time.extend(end.map(|end| (end, id)));
    }

    pub(super) fn next(&self) -> Option<(Time, WorkloadId)> {
        self.by_time.first().copied()
    }
}

impl Engine {
    /// When the Workload's trial run ends. None if it is not on one, or has been evicted.
    pub fn trial_end(&self, id: WorkloadId) -> Option<Time> {
        self.trials.by_id.get(&id).copied()
    }

    pub(super) fn end_trials(&mut self, decisions: &mut Vec<Decision>) {
        while let Some((_, id)) = self.trials.next().filter(|(end, _)| *end <= self.now) {
            self.trials.set(id, None);
            let Some(Entry { workload, allocation: Some(allocation) }) = self.entries.get(&id).cloned() else {
                continue;
            };
            let so_far = self.now.saturating_sub(allocation.started.unwrap_or(allocation.since));
            let rest = Workload {
                time_used: workload.time_used.saturating_add(so_far),
                may_have_trial: false,
                ..(*workload).clone()
            };
            let has_turn = self.queues.get(&workload.queue).is_some_and(|&(tree, queue)| {
                self.trees[tree].would_admit(
                    (queue, id),
                    (&workload, &allocation),
                    Arc::new(rest),
                    (&self.nodes, self.now),
                )
            });
            if has_turn {
                self.put(id, workload, Some(Allocation { is_trial: false, ..allocation }));
                decisions.push(Decision::RunsOn(id));
            } else {
                decisions.push(self.evict(id, PreemptionCause::TrialOver, None));
            }
        }
    }
}
