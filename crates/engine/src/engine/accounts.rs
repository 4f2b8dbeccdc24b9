//! Admission fair sharing: the usage and the score of each account. An account is a LocalQueue.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::tree::SortKey;
use crate::{AccountScore, Admission, ClusterQueue, Engine, Name, Time, UsageSnapshot, Workload, WorkloadId};

/// A run that was over before the engine heard of it.
pub struct PastRun {
    pub queue: Name,
    pub account: Name,
    pub admission: Admission,
    pub span: [Time; 2],
}

impl Engine {
    /// Adds an account or changes its weight. A weight of None removes the account and forgets its usage.
    pub fn set_account(&mut self, queue: &Name, account: &Name, weight: Option<f64>) {
        self.usage_history.set_weight((queue, account), weight, self.now);
        self.about_to_change(queue);
    }

    /// Rebuilds the usage of all accounts from their stored snapshots, keyed by queue and account, and from the runs
    /// since.
    pub fn restore_usage(&mut self, snapshots: &FxHashMap<(Name, Name), UsageSnapshot>, ended: &[PastRun]) {
        let (usage_history, now) = (&mut self.usage_history, self.now);
        usage_history.clear(now);
        snapshots.iter().for_each(|((queue, account), known)| usage_history.add_snapshot((queue, account), known, now));
        let running = self.entries.values().filter_map(|entry| {
            let (workload, allocation) = (&entry.workload, entry.allocation.as_ref()?);
            Some(((&workload.queue, &workload.account), &*allocation.admission, [allocation.started?, now]))
        });
        let ended = ended.iter().map(|run| ((&run.queue, &run.account), &run.admission, run.span));
        for ((queue, account), admission, [from, to]) in running.chain(ended) {
            let known_until = snapshots.get(&(queue.clone(), account.clone())).map_or(from, |known| known.at);
            usage_history.add_run((queue, account), admission, [from.max(known_until), to], now);
        }
        self.timed.iter().for_each(|&tree| self.dirty.mark(tree));
    }

    /// Sorts Workloads of one queue into the order in which they are considered now.
    pub fn sort_in_queue_order(&self, waiting: &mut [(WorkloadId, Arc<Workload>)]) {
        let Some(name) = waiting.first().map(|(_, workload)| workload.queue.clone()) else { return };
        let (fallback, mut scores) = (ClusterQueue::default(), FxHashMap::default());
        let queue = self.queue(&name).unwrap_or(&fallback);
        let is_by_usage = queue.resource_weights.is_some();
        let holder = self.reservation(&name).and_then(|reservation| self.entries.get(&reservation.holder));
        waiting.sort_by_cached_key(|(id, workload)| {
            let is_behind_holder =
                is_by_usage && holder.is_some_and(|holder| holder.workload.account != workload.account);
            let score = scores.entry(workload.account.clone()).or_insert_with(|| {
                let account = self.account_score(&workload.queue, &workload.account).filter(|_| is_by_usage);
                account.map_or(0.0, |account| account.score)
            });
            let key = SortKey::of(*id, workload, queue).in_reservation_order(queue.overdue_cutoff(self.now));
            // Floats that are not negative sort as their bits do.
            (is_behind_holder, score.to_bits(), key)
        });
    }

    /// None if no usage is recorded. In a queue that does not admit by usage, every score is zero.
    pub fn account_score(&self, queue: &str, account: &str) -> Option<AccountScore> {
        let resource_weights =
            self.queues.get(queue).and_then(|&(tree, queue)| self.trees[tree].layout.resource_weights(queue));
        self.usage_history.score((queue, account), resource_weights.unwrap_or_default(), self.now)
    }
}
