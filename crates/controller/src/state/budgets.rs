//! Follows which budgets are spent, and has the Workloads judged again when that changes.

use std::collections::{BTreeMap, BTreeSet};

use berth_engine::BudgetStatus;
use berth_engine::PodSet;
use berth_model::pending::PendingReason;

use super::directory::Key;
use super::timers::Timers;
use super::{State, next_second};
use crate::lifecycle::StoredWorkload;
use crate::source::Source;

#[derive(Default)]
pub(super) struct Budgets {
    /// For each LocalQueue that has any.
    pub(super) reviews: BTreeMap<Key, BudgetStatus>,
    /// The LocalQueues whose budgets or usage have changed.
    pub(super) due: BTreeSet<Key>,
    pub(super) timers: Timers,
}

impl Budgets {
    pub(super) fn doubt_all(&mut self) {
        self.due.extend(self.reviews.keys().cloned());
    }

    pub(super) fn doubt<'a>(&mut self, queues: impl Iterator<Item = &'a Key>) {
        self.due.extend(queues.filter(|key| self.reviews.contains_key(key)).cloned());
    }
}

impl State {
    pub(super) fn review_budgets(&mut self) {
        while let Some(id) = self.budgets.timers.pop_due(self.now) {
            self.budgets.due.extend(self.setup.get(&id).map(|record| record.object.meta.key()));
        }
        for key in std::mem::take(&mut self.budgets.due) {
            let budgets = self.catalog.budgets(&key.0, &key.1);
            let review = berth_model::budget::status(budgets, &key, &self.books.ledger, self.now.as_millisecond());
            if self.budgets.reviews.remove(&key).unwrap_or_default().spent != review.spent {
                self.stale.note(Source::LocalQueue, &key.0, &key.1);
            }
            if let Some(id) = self.directory.find(Source::LocalQueue, &key) {
                self.budgets.timers.set(id, review.until.map(next_second));
            }
            self.budgets.reviews.extend((!budgets.is_empty()).then_some((key, review)));
        }
    }

    pub(super) fn check_budgets(&self, stored: &StoredWorkload, pod_sets: &[PodSet]) -> Result<(), PendingReason> {
        let (local, reviews) = (&stored.spec.queue, &self.budgets.reviews);
        let review =
            (!reviews.is_empty()).then(|| reviews.get(&(stored.meta.namespace.clone(), local.as_str().into())));
        review.flatten().map_or(Ok(()), |review| berth_model::budget::check(review, local, pod_sets))
    }
}
