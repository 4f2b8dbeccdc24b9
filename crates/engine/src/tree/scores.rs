//! The scores by which a queue that admits by usage orders its accounts.

use std::cmp::Ordering;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Tree;
use super::demand::Demand;
use crate::history::{History, price, weighted};
use crate::{Admission, Name, Time};

/// Each with its account's weight. In other queues there are none, and all are level.
#[derive(Clone, Default)]
pub(super) struct Scores(Option<Arc<FxHashMap<Name, (f64, f64)>>>);

impl Scores {
    pub(super) fn are_in_use(&self) -> bool {
        self.0.is_some()
    }

    pub(super) fn of(&self, account: &Name) -> f64 {
        self.0.as_ref().and_then(|scores| scores.get(account)).map_or(0.0, |(score, _)| *score)
    }

    /// Who comes first in line.
    pub(super) fn compare(&self, one: &Demand, other: &Demand) -> Ordering {
        self.of(&one.workload.account).total_cmp(&self.of(&other.workload.account)).then(one.place.cmp(&other.place))
    }

    fn order_alike(&self, other: &Self) -> bool {
        let accounts = [self, other].into_iter().flat_map(|scores| &scores.0).flat_map(|scores| scores.keys());
        let mut pairs = Vec::from_iter(accounts.map(|account| (self.of(account), other.of(account))));
        pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
        pairs.windows(2).all(|two| two[0].0.total_cmp(&two[1].0) == two[0].1.total_cmp(&two[1].1))
    }
}

impl Tree {
    pub(super) fn rank_accounts(&mut self, history: &History, now: Time) {
        self.ranked_at = now;
        for (queue, holders) in self.holders.iter_mut().enumerate() {
            let (Some(resource_weights), name) = (self.layout.resource_weights(queue), self.layout.name(queue)) else {
                continue;
            };
            let scored = history.accounts_of(name).filter_map(|account| {
                let standing = history.standing((name, account), resource_weights, now)?;
                Some((account.clone(), (standing.score, standing.weight)))
            });
            let old = std::mem::replace(&mut holders.scores, Scores(Some(Arc::new(scored.collect()))));
            self.version += u64::from(!holders.scores.order_alike(&old));
        }
    }

    /// Adds what the history will charge in advance, so that the next turn of this very round goes by it.
    pub(super) fn charge(&mut self, demand: &Demand, admission: &Admission) {
        let Some((resource_weights, usage_decay)) =
            self.layout.resource_weights(demand.queue).zip(self.layout.policy.usage_decay)
        else {
            return;
        };
        let share = usage_decay.share_of(usage_decay.interval);
        let points = admission
            .resources()
            .map(|assigned| assigned.amount as f64 * share * price(resource_weights, &assigned.resource))
            .sum();
        let scores = Arc::make_mut(self.holders[demand.queue].scores.0.get_or_insert_default());
        let (score, weight) = scores.entry(demand.workload.account.clone()).or_insert((0.0, 1.0));
        *score += weighted(points, *weight);
    }
}
