//! The scores by which a queue that admits by usage orders its accounts.

use std::cmp::Ordering;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Pending;
use crate::tree::quota::layout::Layout;
use crate::usage_history::{UsageHistory, weight_of, weighted};
use crate::{AccountScore, Admission, AssignedResource, Name, Time};

/// The score and the weight of each account. None in a queue that does not admit by usage, where all accounts are
/// equal.
#[derive(Clone, Default)]
pub(crate) struct Scores(Option<Arc<FxHashMap<Name, (f64, f64)>>>);

impl Scores {
    pub(crate) fn are_in_use(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn of(&self, account: &Name) -> f64 {
        self.0.as_ref().and_then(|scores| scores.get(account)).map_or(0.0, |(score, _)| *score)
    }

    /// Orders by the account's score, then by sort key.
    pub(crate) fn compare(&self, one: &Pending, other: &Pending) -> Ordering {
        self.of(&one.workload.account).total_cmp(&self.of(&other.workload.account)).then(one.key.cmp(&other.key))
    }

    pub(crate) fn order_alike(&self, other: &Self) -> bool {
        let accounts = [self, other].into_iter().flat_map(|scores| &scores.0).flat_map(|scores| scores.keys());
        let mut pairs = Vec::from_iter(accounts.map(|account| (self.of(account), other.of(account))));
        pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
        pairs.windows(2).all(|two| two[0].0.total_cmp(&two[1].0) == two[0].1.total_cmp(&two[1].1))
    }

    pub(crate) fn new(history: &UsageHistory, queue: &Name, weights: &[(Name, f64)], now: Time) -> Self {
        let scored = history.accounts_of(queue).filter_map(|account| {
            let AccountScore { score, weight, .. } = history.score((queue, account), weights, now)?;
            Some((account.clone(), (score, weight)))
        });
        Self(Some(Arc::new(scored.collect())))
    }

    /// Adds what the usage history will charge for the admission in advance, so that the rest of the round sees it.
    pub(crate) fn charge(&mut self, layout: &Layout, pending: &Pending, admission: &Admission) {
        let Some((weights, decay)) = layout.resource_weights(pending.queue).zip(layout.policy.usage_decay) else {
            return;
        };
        let share = decay.share_of(decay.interval);
        let points =
            |assigned: &AssignedResource| assigned.amount as f64 * share * weight_of(weights, &assigned.resource);
        let scores = Arc::make_mut(self.0.get_or_insert_default());
        let (score, weight) = scores.entry(pending.workload.account.clone()).or_insert((0.0, 1.0));
        *score += weighted(admission.resources().map(points).sum(), *weight);
    }
}
