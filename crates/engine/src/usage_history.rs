//! The recent usage of each account: a moving average of what it holds, integrated exactly between changes.
//!
//! An admission is charged one interval of usage in advance, so that one account cannot win every admission of a round.
//! When the quota is released, the run is set against that advance, so the account pays for the longer of the two.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::{Admission, Allocation, Amount, MAX_REQUEST, Name, Time, UsageDecay};

/// After this many half-lives, less than a millionth of an account's usage is left.
const HALF_LIVES_REMEMBERED: Time = 20;

/// An account's usage as it was stored.
#[derive(Clone, Debug, PartialEq)]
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
    decay: UsageDecay,
    at: Time,
    uses: BTreeMap<Name, Use>,
}

/// Names an account, and says how its usage decays.
#[derive(Clone, Copy)]
pub(crate) struct AccountRef<'a> {
    /// The ClusterQueue.
    pub(crate) queue: &'a Name,
    pub(crate) name: &'a Name,
    pub(crate) decay: UsageDecay,
}

#[derive(Clone, Default)]
pub(crate) struct UsageHistory {
    /// By queue, then name.
    accounts: FxHashMap<Name, FxHashMap<Name, Account>>,
}

impl Use {
    fn after(self, span: Time, usage_decay: UsageDecay) -> f64 {
        self.consumed * usage_decay.remnant_after(span) + self.held as f64 * usage_decay.share_of(span)
    }
}

impl Account {
    fn advance(&mut self, now: Time) {
        let span = now.saturating_sub(std::mem::replace(&mut self.at, now));
        self.uses.values_mut().for_each(|used| used.consumed = used.after(span, self.decay));
    }

    fn is_idle(&self) -> bool {
        self.uses.values().all(|used| used.held == 0)
    }

    fn is_forgotten(&self, now: Time) -> bool {
        self.is_idle() && self.at.saturating_add(self.decay.half_life.saturating_mul(HALF_LIVES_REMEMBERED)) < now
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
    fn change(
        &mut self,
        AccountRef { queue, name, decay }: AccountRef,
        now: Time,
        change: impl FnOnce(&mut Account, UsageDecay),
    ) {
        let accounts = self.accounts.entry(queue.clone()).or_default();
        let account = accounts.entry(name.clone()).or_default();
        account.advance(now);
        account.decay = decay;
        change(account, decay);
        if account.weight.is_none() && account.is_idle() && accounts.remove(name).is_some() && accounts.is_empty() {
            self.accounts.remove(queue);
        }
    }

    /// A weight of None removes the account.
    pub(crate) fn set_weight(&mut self, account: AccountRef, weight: Option<f64>, now: Time) {
        self.change(account, now, |account, _| account.weight = weight);
    }

    /// Adds the account of a user, unless it exists. Nothing says when a user has left, so the queue's accounts that
    /// have long been idle are removed at the same time.
    pub(crate) fn open(&mut self, account: AccountRef, now: Time) {
        let accounts = self.accounts.entry(account.queue.clone()).or_default();
        if !accounts.contains_key(account.name) {
            accounts.retain(|_, other| !other.is_forgotten(now));
            self.set_weight(account, Some(1.0), now);
        }
    }

    pub(crate) fn record_change(&mut self, account: AccountRef, [old, new]: [Option<&Allocation>; 2], now: Time) {
        self.change(account, now, |account, usage_decay| {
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
        account: AccountRef,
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

    pub(crate) fn add_run(&mut self, account: AccountRef, admission: &Admission, [from, to]: [Time; 2], now: Time) {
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
        let account = self.accounts.get(queue)?.get(name)?;
        let resource_score = |(resource, used): (&Name, &Use)| {
            let consumed = used.after(now.saturating_sub(account.at), account.decay);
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

    /// The usage of each account that is not forgotten, by its queue and its name.
    pub(crate) fn snapshots(&self, now: Time) -> impl Iterator<Item = ((Name, Name), UsageSnapshot)> {
        let all = self.accounts.iter().flat_map(|(queue, accounts)| accounts.iter().map(move |entry| (queue, entry)));
        all.filter(move |(_, (_, account))| !account.is_forgotten(now)).map(move |(queue, (name, account))| {
            let span = now.saturating_sub(account.at);
            let consumed =
                account.uses.iter().map(|(resource, used)| (resource.clone(), used.after(span, account.decay)));
            ((queue.clone(), name.clone()), UsageSnapshot { at: now, consumed: consumed.collect() })
        })
    }

    pub(crate) fn accounts_of(&self, queue: &str) -> impl Iterator<Item = &Name> {
        self.accounts.get(queue).into_iter().flat_map(|accounts| accounts.keys())
    }
}
