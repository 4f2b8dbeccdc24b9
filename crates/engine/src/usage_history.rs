//! The recent usage of each account: a moving average of what it holds, integrated exactly between changes.
//!
//! An admission is charged one interval of usage in advance, so that one account cannot win every admission of a round.
//! When the quota is released, the run is set against that advance, so the account pays for the longer of the two.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::{Admission, Allocation, Amount, MAX_REQUEST, Name, Time, UsageDecay, Workload};

/// An account's usage as it was stored.
pub struct UsageSnapshot {
    pub at: Time,
    pub consumed: Vec<(Name, f64)>,
}

/// An account's score in its queue. The lowest score is admitted first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AccountScore {
    /// Infinite for an account of weight zero.
    pub score: f64,
    pub weight: f64,
    pub parts: Vec<ResourceScore>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ResourceScore {
    pub resource: Name,
    /// In the resource's own amounts.
    pub consumed: f64,
    /// What that adds to the score, before the account's weight.
    pub points: f64,
}

#[derive(Clone, Copy, Default)]
struct Use {
    held: Amount,
    consumed: f64,
}

#[derive(Clone, Default)]
struct Account {
    /// None once the account is removed. It is kept while it holds anything.
    weight: Option<f64>,
    at: Time,
    uses: BTreeMap<Name, Use>,
}

#[derive(Clone, Default)]
pub(crate) struct UsageHistory {
    usage_decay: Option<UsageDecay>,
    /// By queue, then name.
    accounts: FxHashMap<Name, FxHashMap<Name, Account>>,
}

impl Use {
    fn after(self, span: Time, usage_decay: UsageDecay) -> f64 {
        self.consumed * usage_decay.remnant_after(span) + self.held as f64 * usage_decay.share_of(span)
    }
}

impl Account {
    fn advance(&mut self, now: Time, usage_decay: UsageDecay) {
        let span = now.saturating_sub(std::mem::replace(&mut self.at, now));
        self.uses.values_mut().for_each(|used| used.consumed = used.after(span, usage_decay));
    }

    fn is_obsolete(&self) -> bool {
        self.weight.is_none() && self.uses.values().all(|used| used.held == 0)
    }
}

fn amounts(admission: &Admission) -> impl Iterator<Item = (&Name, Amount)> {
    admission.resources().map(|assigned| (&assigned.resource, assigned.amount.clamp(0, MAX_REQUEST)))
}

pub(crate) fn weight_of(resource_weights: &[(Name, f64)], resource: &Name) -> f64 {
    resource_weights.iter().find(|(name, _)| name == resource).map_or(0.0, |(_, weight_of)| *weight_of)
}

pub(crate) fn weighted(points: f64, weight: f64) -> f64 {
    if weight > 0.0 { points / weight } else { f64::INFINITY }
}

impl UsageHistory {
    pub(crate) fn new(usage_decay: Option<UsageDecay>) -> Self {
        Self { usage_decay, accounts: FxHashMap::default() }
    }

    fn change(&mut self, (queue, name): (&Name, &Name), now: Time, change: impl FnOnce(&mut Account, UsageDecay)) {
        let Some(usage_decay) = self.usage_decay else { return };
        let accounts = self.accounts.entry(queue.clone()).or_default();
        let account = accounts.entry(name.clone()).or_default();
        account.advance(now, usage_decay);
        change(account, usage_decay);
        if account.is_obsolete() && accounts.remove(name).is_some() && accounts.is_empty() {
            self.accounts.remove(queue);
        }
    }

    /// A weight of None removes the account.
    pub(crate) fn set_weight(&mut self, account: (&Name, &Name), weight: Option<f64>, now: Time) {
        self.change(account, now, |account, _| account.weight = weight);
    }

    pub(crate) fn record_change(&mut self, workload: &Workload, [old, new]: [Option<&Allocation>; 2], now: Time) {
        if self.usage_decay.is_none() || (old.is_none() && new.is_none()) {
            return;
        }
        self.change((&workload.queue, &workload.account), now, |account, usage_decay| {
            let mut changes = BTreeMap::<_, Amount>::new();
            for (allocation, sign) in old.map(|old| (old, -1)).into_iter().chain(new.map(|new| (new, 1))) {
                for (resource, amount) in amounts(&allocation.admission) {
                    *changes.entry(resource).or_default() += sign * amount;
                    account.uses.entry(resource.clone()).or_default().held +=
                        allocation.started.map_or(0, |_| sign * amount);
                }
            }
            // The start may be reported late. The refund counts the run from its start, so the usage must count from
            // there too.
            let newly_started = new.filter(|_| old.is_some_and(|old| old.started.is_none()));
            if let Some((allocation, start)) =
                newly_started.and_then(|allocation| Some((allocation, allocation.started?)))
            {
                let share = usage_decay.share_of(now.saturating_sub(start));
                for (resource, amount) in amounts(&allocation.admission) {
                    account.uses.entry(resource.clone()).or_default().consumed += amount as f64 * share;
                }
            }
            let advance = usage_decay.share_of(usage_decay.interval);
            let refund = old.map_or(0.0, |old| {
                let left = advance * usage_decay.remnant_after(now.saturating_sub(old.since));
                old.started.map_or(left, |start| left.min(usage_decay.share_of(now.saturating_sub(start))))
            });
            for (resource, change) in changes {
                let used = account.uses.entry(resource.clone()).or_default();
                used.consumed = (used.consumed + change as f64 * if change > 0 { advance } else { refund }).max(0.0);
            }
        });
    }

    /// Shifts all times when the clock is set back, so that the step itself counts as no time.
    pub(crate) fn step_back(&mut self, from: Time, to: Time) {
        for account in self.accounts.values_mut().flat_map(|accounts| accounts.values_mut()) {
            account.at = account.at.saturating_sub(from.saturating_sub(to));
        }
    }

    /// Forgets all use, but not what is held.
    pub(crate) fn clear(&mut self, now: Time) {
        for account in self.accounts.values_mut().flat_map(|accounts| accounts.values_mut()) {
            account.at = now;
            account.uses.values_mut().for_each(|used| used.consumed = 0.0);
        }
    }

    pub(crate) fn add_snapshot(
        &mut self,
        account: (&Name, &Name),
        UsageSnapshot { at, consumed }: &UsageSnapshot,
        now: Time,
    ) {
        self.change(account, now, |account, usage_decay| {
            for (resource, amount) in consumed {
                let remnant = amount.max(0.0) * usage_decay.remnant_after(now.saturating_sub(*at));
                account.uses.entry(resource.clone()).or_default().consumed += remnant;
            }
        });
    }

    pub(crate) fn add_run(&mut self, account: (&Name, &Name), admission: &Admission, [from, to]: [Time; 2], now: Time) {
        self.change(account, now, |account, usage_decay| {
            let share = usage_decay.share_of(to.min(now).saturating_sub(from))
                * usage_decay.remnant_after(now.saturating_sub(to));
            for (resource, amount) in amounts(admission) {
                account.uses.entry(resource.clone()).or_default().consumed += amount as f64 * share;
            }
        });
    }

    pub(crate) fn score(
        &self,
        (queue, name): (&str, &str),
        resource_weights: &[(Name, f64)],
        now: Time,
    ) -> Option<AccountScore> {
        let (account, usage_decay) = (self.accounts.get(queue)?.get(name)?, self.usage_decay?);
        let resource_score = |(resource, used): (&Name, &Use)| {
            let consumed = used.after(now.saturating_sub(account.at), usage_decay);
            ResourceScore {
                resource: resource.clone(),
                consumed,
                points: consumed * weight_of(resource_weights, resource),
            }
        };
        let (parts, weight) = (Vec::from_iter(account.uses.iter().map(resource_score)), account.weight.unwrap_or(1.0));
        Some(AccountScore {
            score: weighted(parts.iter().fold(0.0, |sum, resource_score| sum + resource_score.points), weight),
            weight,
            parts,
        })
    }

    pub(crate) fn accounts_of(&self, queue: &str) -> impl Iterator<Item = &Name> {
        self.accounts.get(queue).into_iter().flat_map(|accounts| accounts.keys())
    }
}
