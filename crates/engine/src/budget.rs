//! Budgets: how long a LocalQueue may hold a resource in each day, week or month.
//!
//! A spent budget keeps the Workloads that request its resource out of their queue until it renews. Running Workloads
//! go on. The caller keeps the record of usage and the calendar, and reports from them as [`Spending`].

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::time::Duration;

use crate::{Name, PODS, PodSet, Time};

/// One budget, and what has been drawn on it in its present period.
pub struct Spending<'a> {
    /// The budget as messages name it.
    pub name: &'a dyn Display,
    pub resource: &'a str,
    /// For how long one CPU, GiB or device may be held in each period.
    pub allowance: Duration,
    /// In seconds of one CPU, GiB or device.
    pub used: f64,
    /// The CPUs, GiB or devices that are held now.
    pub rate: f64,
    pub period_end: Time,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpentBudget {
    pub name: Name,
    resource: Name,
    /// None for a budget of zero.
    pub renews_at: Option<Time>,
}

impl SpentBudget {
    fn applies_to(&self, pod_sets: &[PodSet]) -> bool {
        let is_for = |resource: &str| self.resource.eq_ignore_ascii_case(resource);
        let mut requests = pod_sets.iter().filter(|pods| pods.count > 0).flat_map(|pods| &pods.requests);
        is_for(PODS) || requests.any(|(resource, amount)| *amount > 0 && is_for(resource))
    }
}

/// The state of one LocalQueue's budgets.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BudgetStatus {
    pub spent: Vec<SpentBudget>,
    /// When a budget next runs out or renews, if the LocalQueue goes on holding the same.
    pub until: Option<Time>,
}

impl BudgetStatus {
    pub fn of<'a>(budgets: impl Iterator<Item = Spending<'a>>, now: Time) -> Self {
        let mut status = Self::default();
        for Spending { name, resource, allowance, used, rate, period_end } in budgets {
            let left = (allowance.as_secs_f64() - used) * 1000.0;
            let until = if left < 1.0 {
                let renews_at = (!allowance.is_zero()).then_some(period_end);
                status.spent.push(SpentBudget { name: name.to_string().into(), resource: resource.into(), renews_at });
                renews_at
            } else {
                (rate > 0.0).then(|| now.saturating_add((left / rate).ceil() as Time).min(period_end))
            };
            status.until = status.until.into_iter().chain(until).min();
        }
        status
    }

    /// Of the spent budgets that these pods would draw on, the one that renews last. None if they may be queued.
    pub fn blocking(&self, pod_sets: &[PodSet]) -> Option<&SpentBudget> {
        let binding = self.spent.iter().filter(|spent| spent.applies_to(pod_sets));
        binding.max_by_key(|spent| spent.renews_at.unwrap_or(Time::MAX))
    }
}

/// A namespace, and the name of a LocalQueue in it.
type LocalQueue = (Name, Name);

/// Keeps the status of every LocalQueue that has budgets, and knows when each must be worked out again.
#[derive(Clone, Default)]
pub struct BudgetTracker {
    statuses: BTreeMap<LocalQueue, BudgetStatus>,
    /// The LocalQueues whose budgets or usage have changed.
    dirty: BTreeSet<LocalQueue>,
    /// Each status's `until`.
    deadlines: BTreeSet<(Time, LocalQueue)>,
}

impl BudgetTracker {
    pub fn statuses(&self) -> &BTreeMap<LocalQueue, BudgetStatus> {
        &self.statuses
    }

    /// Call it when the LocalQueue's budgets or its usage have changed.
    pub fn mark_dirty(&mut self, queue: LocalQueue) {
        self.dirty.insert(queue);
    }

    pub fn mark_all_dirty(&mut self) {
        self.dirty.extend(self.statuses.keys().cloned());
    }

    /// When [`Self::update`] must be called again, even if nothing changes.
    pub fn next_deadline(&self) -> Option<Time> {
        self.deadlines.first().map(|(at, _)| *at)
    }

    /// Works out the statuses that are dirty or due. `status_of` gives None for a LocalQueue without budgets.
    /// Returns the LocalQueues whose spent budgets have changed, so that their Workloads must be checked again.
    pub fn update(&mut self, now: Time, status_of: impl Fn(&LocalQueue) -> Option<BudgetStatus>) -> Vec<LocalQueue> {
        let due = self.deadlines.iter().take_while(|(at, _)| *at <= now);
        self.dirty.extend(due.map(|(_, queue)| queue.clone()));
        let mut changed = Vec::new();
        for queue in std::mem::take(&mut self.dirty) {
            let (old, new) = (self.statuses.remove(&queue).unwrap_or_default(), status_of(&queue));
            if let Some(until) = old.until {
                self.deadlines.remove(&(until, queue.clone()));
            }
            if old.spent != new.as_ref().map_or(&[][..], |new| &new.spent) {
                changed.push(queue.clone());
            }
            if let Some(new) = new {
                self.deadlines.extend(new.until.map(|until| (until, queue.clone())));
                self.statuses.insert(queue, new);
            }
        }
        changed
    }
}
