//! The scores by which a queue orders its LocalQueues under admission fair sharing, and the users within a LocalQueue.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Pending, SortKey};
use crate::engine::Histories;
use crate::tree::quota::layout::{Layout, Member};
use crate::usage_history::{UsageHistory, weight_of, weighted};
use crate::{AccountScore, Admission, AssignedResource, Name, Time, UsageDecay, Workload};

/// The score and the weight of each account. None if the queue does not rank these accounts, so that all are equal.
#[derive(Clone, Default)]
struct Table(Option<Arc<FxHashMap<Name, (f64, f64)>>>);

#[derive(Clone, Default)]
pub(crate) struct Scores {
    local_queues: Table,
    users: Table,
}

/// Where a Workload stands before its sort key counts. Lower numbers go first.
#[derive(Clone, Copy)]
pub(crate) struct Standing<'a> {
    pub(crate) account: u64,
    /// If its LocalQueue ranks its users: that LocalQueue, and where the user stands in it.
    pub(crate) user: Option<(&'a Name, u64)>,
}

impl Standing<'_> {
    /// The candidate that goes first. A LocalQueue that ranks its users puts forward the candidate of its first user.
    /// Among what the LocalQueues put forward, their scores decide, and then the sort keys.
    pub(crate) fn first<T>(candidates: impl Iterator<Item = (Self, SortKey, T)>) -> Option<T> {
        let mut of_local_queue = FxHashMap::<&Name, (u64, Self, SortKey, T)>::default();
        let others = candidates.filter_map(|(standing, key, item)| {
            let Some((local_queue, user)) = standing.user else { return Some((standing, key, item)) };
            if of_local_queue.get(local_queue).is_none_or(|(known, _, known_key, _)| (user, key) < (*known, *known_key))
            {
                of_local_queue.insert(local_queue, (user, standing, key, item));
            }
            None
        });
        let order = |(standing, key, _): &(Self, SortKey, T)| (standing.account, *key);
        let best_other = others.min_by_key(order);
        let put_forward = of_local_queue.into_values().map(|(_, standing, key, item)| (standing, key, item));
        put_forward.chain(best_other).min_by_key(order).map(|(.., item)| item)
    }
}

impl Table {
    fn new(history: &UsageHistory, queue: &Name, weights: Option<&[(Name, f64)]>, now: Time) -> Self {
        Self(weights.map(|weights| {
            let scored = history.accounts_of(queue).filter_map(|account| {
                let AccountScore { score, weight, .. } = history.score((queue, account), weights, now)?;
                Some((account.clone(), (score, weight)))
            });
            Arc::new(scored.collect())
        }))
    }

    fn of(&self, account: &Name) -> f64 {
        self.0.as_ref().and_then(|scores| scores.get(account)).map_or(0.0, |(score, _)| *score)
    }

    fn order_alike(&self, other: &Self) -> bool {
        let accounts = [self, other].into_iter().flat_map(|table| &table.0).flat_map(|scores| scores.keys());
        let mut pairs = Vec::from_iter(accounts.map(|account| (self.of(account), other.of(account))));
        pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
        pairs.windows(2).all(|two| two[0].0.total_cmp(&two[1].0) == two[0].1.total_cmp(&two[1].1))
    }

    fn charge(&mut self, account: &Name, admission: &Admission, (weights, decay): (&[(Name, f64)], UsageDecay)) {
        let share = decay.share_of(decay.interval);
        let points =
            |assigned: &AssignedResource| assigned.amount as f64 * share * weight_of(weights, &assigned.resource);
        let scores = Arc::make_mut(self.0.get_or_insert_default());
        let (score, weight) = scores.entry(account.clone()).or_insert((0.0, 1.0));
        *score += weighted(admission.resources().map(points).sum(), *weight);
    }
}

impl Scores {
    pub(crate) fn new(histories: &Histories, (layout, queue): (&Layout, Member), now: Time) -> Self {
        let name = layout.name(queue);
        Self {
            local_queues: Table::new(&histories.local_queues, name, layout.resource_weights(queue), now),
            users: Table::new(&histories.users, name, layout.queues[queue].user_weights.as_deref(), now),
        }
    }

    /// Whether the LocalQueues have scores. Only those order victims.
    pub(crate) fn are_in_use(&self) -> bool {
        self.local_queues.0.is_some()
    }

    /// The score of a LocalQueue's account.
    pub(crate) fn of(&self, account: &Name) -> f64 {
        self.local_queues.of(account)
    }

    /// The account and the user of the `preferred` Workload stand before any score.
    pub(crate) fn standing<'a>(&self, workload: &'a Workload, preferred: Option<&Workload>) -> Standing<'a> {
        // Floats that are not negative sort as their bits do.
        let place = |score: f64, is_preferred: bool| if is_preferred { 0 } else { score.to_bits() + 1 };
        let has_account = self.are_in_use() && preferred.is_some_and(|preferred| preferred.account == workload.account);
        let user = workload
            .ranking()
            .map(|user| place(self.users.of(&user.account), preferred.and_then(Workload::ranking) == Some(user)));
        Standing { account: place(self.of(&workload.account), has_account), user: workload.ranking_queue().zip(user) }
    }

    /// The candidate that goes first.
    pub(crate) fn first<'a>(&self, candidates: impl Iterator<Item = &'a Arc<Pending>>) -> Option<&'a Arc<Pending>> {
        Standing::first(candidates.map(|pending| (self.standing(&pending.workload, None), pending.key, pending)))
    }

    /// Whether one Workload goes before the other, if only these two are pending.
    pub(crate) fn goes_before(&self, one: &Pending, other: &Pending) -> bool {
        let both =
            [(one, true), (other, false)].map(|(it, is_one)| (self.standing(&it.workload, None), it.key, is_one));
        Standing::first(both.into_iter()) == Some(true)
    }

    /// Whether the score of one Workload is more than `factor` times the other's. Two Workloads of a LocalQueue that
    /// ranks its users are compared by their users' scores.
    pub(crate) fn exceeds(&self, one: &Workload, factor: f64, other: &Workload) -> bool {
        match one.ranking().zip(other.ranking()).filter(|_| one.ranking_queue() == other.ranking_queue()) {
            Some((one, other)) => self.users.of(&one.account) > factor * self.users.of(&other.account),
            None => self.of(&one.account) > factor * self.of(&other.account),
        }
    }

    pub(crate) fn order_alike(&self, other: &Self) -> bool {
        self.local_queues.order_alike(&other.local_queues) && self.users.order_alike(&other.users)
    }

    /// Adds what the usage history will charge for the admission in advance, so that the rest of the round sees it.
    pub(crate) fn charge(&mut self, layout: &Layout, Pending { queue, workload, .. }: &Pending, admission: &Admission) {
        if let Some(rules) = layout.resource_weights(*queue).zip(layout.policy.usage_decay) {
            self.local_queues.charge(&workload.account, admission, rules);
        }
        if let Some((user, weights)) = workload.ranking().zip(layout.queues[*queue].user_weights.as_deref()) {
            self.users.charge(&user.account, admission, (weights, layout.policy.decay_with(user.half_life)));
        }
    }
}
