//! Past usage, and the scores that follow from it: of LocalQueues under admission fair sharing, of the users of a
//! LocalQueue, and of the members of a cohort. An account is a LocalQueue, or one user in a LocalQueue.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Entry;
use crate::borrowing_history::BorrowingHistory;
use crate::tree::SortKey;
use crate::usage_history::{AccountRef, UsageHistory};
use crate::{
    AccountScore, Admission, Allocation, Borrower, ClusterQueue, Engine, Name, PastBorrowing, Policy, Time,
    UsageSnapshot, UserRanking, Workload, WorkloadId,
};

/// A run that was over before the engine heard of it.
pub struct PastRun {
    pub queue: Name,
    pub account: Name,
    pub user: Option<UserRanking>,
    pub admission: Admission,
    pub span: [Time; 2],
}

/// The past usage of users and of borrowers, in the form in which it is stored.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PastUsage {
    /// By the ClusterQueue and the user's [`UserRanking::account`].
    pub users: BTreeMap<(Name, Name), UsageSnapshot>,
    pub borrowers: BTreeMap<Borrower, PastBorrowing>,
}

#[derive(Clone, Default)]
pub(crate) struct Histories {
    pub(crate) local_queues: UsageHistory,
    pub(crate) users: UsageHistory,
    pub(crate) borrowers: BorrowingHistory,
}

fn of_local_queue<'a>(policy: &Policy, queue: &'a Name, name: &'a Name) -> Option<AccountRef<'a>> {
    Some(AccountRef { queue, name, decay: policy.usage_decay? })
}

fn of_user<'a>(policy: &Policy, queue: &'a Name, user: &'a UserRanking) -> AccountRef<'a> {
    AccountRef { queue, name: &user.account, decay: policy.decay_with(user.half_life) }
}

impl Histories {
    /// Takes in that a Workload's entry was replaced.
    pub(super) fn record(&mut self, policy: &Policy, [old, new]: [Option<(&Workload, &Allocation)>; 2], now: Time) {
        let Some((workload, _)) = new.or(old) else { return };
        let allocations = [old, new].map(|held| Some(held?.1));
        if let Some(account) = of_local_queue(policy, &workload.queue, &workload.account) {
            self.local_queues.record_change(account, allocations, now);
        }
        let [old_user, new_user] = [old, new].map(|held| held?.0.ranking());
        let changes = match old_user.zip(new_user) {
            Some((before, after)) if before.account == after.account => [None, Some((after, allocations))],
            _ => [old_user.zip(Some([allocations[0], None])), new_user.zip(Some([None, allocations[1]]))],
        };
        for (user, change) in changes.into_iter().flatten() {
            let account = of_user(policy, &workload.queue, user);
            self.users.open(account, now);
            self.users.record_change(account, change, now);
        }
    }

    pub(super) fn step_back(&mut self, from: Time, to: Time) {
        self.local_queues.step_back(from, to);
        self.users.step_back(from, to);
    }
}

impl Engine {
    /// Adds a LocalQueue's account or changes its weight. A weight of None removes the account and forgets its usage.
    pub fn set_account(&mut self, queue: &Name, account: &Name, weight: Option<f64>) {
        if let Some(account) = of_local_queue(&self.policy, queue, account) {
            self.histories.local_queues.set_weight(account, weight, self.now);
        }
        self.about_to_change(queue);
    }

    /// Rebuilds all past usage from what was stored, and from the runs since. The snapshots of the LocalQueues are
    /// keyed by queue and account. `half_life_of` knows the accounts of the users that are still ranked.
    pub fn restore_usage(
        &mut self,
        (local_queues, others): (&FxHashMap<(Name, Name), UsageSnapshot>, &PastUsage),
        half_life_of: impl Fn(&str) -> Option<Time>,
        ended: &[PastRun],
    ) {
        self.record_borrowing();
        let Self { policy, histories, now, .. } = self;
        let now = *now;
        histories.local_queues.clear(now);
        histories.users.clear(now);
        for ((queue, name), known) in local_queues {
            if let Some(account) = of_local_queue(policy, queue, name) {
                histories.local_queues.add_snapshot(account, known, now);
            }
        }
        for ((queue, name), known) in &others.users {
            let Some(half_life) = half_life_of(name) else { continue };
            let account = AccountRef { queue, name, decay: policy.decay_with(half_life) };
            histories.users.open(account, now);
            histories.users.add_snapshot(account, known, now);
        }
        others.borrowers.iter().for_each(|(member, past)| histories.borrowers.restore(member, *past));

        let running = self.entries.values().filter_map(|Entry { workload, allocation }| {
            let (Allocation { admission, started, .. }, user) = (allocation.as_ref()?, workload.ranking());
            Some((&workload.queue, &workload.account, user, &**admission, [(*started)?, now]))
        });
        let ended = ended.iter().map(|run| (&run.queue, &run.account, run.user.as_ref(), &run.admission, run.span));
        for (queue, name, user, admission, [from, to]) in running.chain(ended) {
            let since = |known: Option<&UsageSnapshot>| [known.map_or(from, |known| known.at.max(from)), to];
            if let Some(account) = of_local_queue(policy, queue, name) {
                let span = since(local_queues.get(&(queue.clone(), name.clone())));
                histories.local_queues.add_run(account, admission, span, now);
            }
            if let Some(user) = user {
                let (account, key) = (of_user(policy, queue, user), (queue.clone(), user.account.clone()));
                histories.users.open(account, now);
                histories.users.add_run(account, admission, since(others.users.get(&key)), now);
            }
        }
        self.timed.iter().for_each(|&tree| self.dirty.mark(tree));
    }

    /// What [`Self::restore_usage`] needs after a restart, besides the statuses of the LocalQueues.
    pub fn past_usage(&self) -> PastUsage {
        let Histories { users, borrowers, .. } = &self.histories;
        PastUsage { users: users.snapshots(self.now).collect(), borrowers: borrowers.snapshots(self.now).collect() }
    }

    /// Notes what the members of the ranking cohorts borrow from now on. Call it before the time moves on.
    pub fn record_borrowing(&mut self) {
        for &tree in &self.timed {
            for (member, per_mille, decay) in self.trees[tree].take_new_borrowing() {
                self.histories.borrowers.record(member, per_mille, decay, self.now);
            }
        }
    }

    /// Forgets the members that have left the ranking cohorts.
    pub(super) fn forget_unranked_borrowers(&mut self) {
        let layouts = self.trees.iter().map(|tree| &tree.layout);
        let ranked = layouts.flat_map(|layout| layout.ranked_borrowers().map(|(member, _)| layout.borrower(member)));
        let ranked = BTreeSet::from_iter(ranked);
        self.histories.borrowers.retain(|member| ranked.contains(member));
    }

    /// Sorts Workloads of one queue into the order in which they are considered now.
    pub fn sort_in_queue_order(&self, waiting: &mut [(WorkloadId, Arc<Workload>)]) {
        let Some(name) = waiting.first().map(|(_, workload)| workload.queue.clone()) else { return };
        let fallback = ClusterQueue::default();
        let queue = self.queue(&name).unwrap_or(&fallback);
        let key_of = |id: WorkloadId, workload: &Workload| {
            SortKey::of(id, workload, queue).in_reservation_order(queue.overdue_cutoff(self.now))
        };

        // A Workload of a ranked user waits for all that its LocalQueue puts before it. So it takes the latest of their
        // keys. Floats that are not negative sort as their bits do.
        let mut user_scores = FxHashMap::default();
        let mut ranked = Vec::from_iter(waiting.iter().filter_map(|(id, workload)| {
            let account = &workload.ranking()?.account;
            let score =
                user_scores.entry(account).or_insert_with(|| self.user_score(&name, account).map(|user| user.score));
            Some((workload.ranking_queue()?, score.unwrap_or(0.0).to_bits(), key_of(*id, workload)))
        }));
        ranked.sort_unstable();
        let mut turns = FxHashMap::default();
        for of_local_queue in ranked.chunk_by(|a, b| a.0 == b.0) {
            let mut latest = SortKey::FRONT;
            for (turn, (.., key)) in of_local_queue.iter().enumerate() {
                latest = latest.max(*key);
                turns.insert(key.id, (latest, turn));
            }
        }

        let (is_by_usage, mut scores) = (queue.resource_weights.is_some(), FxHashMap::default());
        let holder = self.reservation(&name).and_then(|reservation| self.entries.get(&reservation.holder));
        waiting.sort_by_cached_key(|(id, workload)| {
            let is_behind_holder =
                is_by_usage && holder.is_some_and(|holder| holder.workload.account != workload.account);
            let score = scores.entry(workload.account.clone()).or_insert_with(|| {
                let account = self.account_score(&workload.queue, &workload.account).filter(|_| is_by_usage);
                account.map_or(0.0, |account| account.score)
            });
            (
                self.dependencies.holds_back(*id),
                is_behind_holder,
                score.to_bits(),
                turns.get(id).copied().unwrap_or_else(|| (key_of(*id, workload), 0)),
            )
        });
    }

    /// None if no usage is recorded. In a queue that does not admit by usage, every score is zero.
    pub fn account_score(&self, queue: &str, account: &str) -> Option<AccountScore> {
        let resource_weights =
            self.queues.get(queue).and_then(|&(tree, queue)| self.trees[tree].layout.resource_weights(queue));
        self.histories.local_queues.score((queue, account), resource_weights.unwrap_or_default(), self.now)
    }

    /// None if no usage is recorded under this [`UserRanking::account`].
    pub fn user_score(&self, queue: &str, account: &str) -> Option<AccountScore> {
        let &(tree, member) = self.queues.get(queue)?;
        let weights = self.trees[tree].layout.queues[member].user_weights.as_ref()?;
        self.histories.users.score((queue, account), weights, self.now)
    }

    /// The [`UserRanking::account`] of each user who has lately used the ClusterQueue.
    pub fn user_accounts(&self, queue: &str) -> impl Iterator<Item = &Name> {
        self.histories.users.accounts_of(queue)
    }

    /// The moving average of what the member has borrowed, in per mille. None unless its cohort ranks by that.
    pub fn past_borrowing(&self, member: &Borrower) -> Option<f64> {
        self.histories.borrowers.average(member, self.now)
    }
}
