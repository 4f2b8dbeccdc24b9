//! The usage that is on no page yet. Entering a change, and asking when a page is due, do not depend on the number of rows.

use std::collections::BTreeMap;

use berth_engine::{Amount, AssignedResource, Time};
use rustc_hash::FxHashMap;

use super::{Account, Consumer, PriceList, ResourceSeconds, UsageKey};
use crate::amounts::unit;

/// A change in one row at one time.
#[derive(Clone, Copy, Default)]
pub(super) struct Change {
    pub(super) held: Amount,
    pub(super) lost: f64,
    pub(super) is_end: bool,
}

pub(super) struct UnrecordedRow {
    pub(super) key: UsageKey,
    /// The amount held at the ledger's cut-off time.
    held: Amount,
    changes: BTreeMap<Time, Change>,
}

#[derive(Default)]
pub(super) struct Unrecorded {
    /// Each LocalQueue's rows, sorted by their keys.
    by_account: FxHashMap<Account, Vec<UnrecordedRow>>,
    /// How many rows held something at the cut-off time.
    holding: usize,
    first_change: Option<Time>,
    first_end: Option<Time>,
}

impl UnrecordedRow {
    /// The usage between two times, and the amount held at the end. Lost work counts if it was lost at `from` or later,
    /// and before `to`.
    pub(super) fn charge(&self, prices: &PriceList, [from, to]: [Time; 2]) -> (ResourceSeconds, f64) {
        let UsageKey { flavor, resource, .. } = &self.key;
        let (mut held, mut since, mut used, mut lost, mut cost) = (self.held, from, 0.0, 0.0, 0.0);
        for (&time, change) in self.changes.range(..=to).chain([(&to, &Change::default())]) {
            let until = time.max(since);
            used += held as f64 * (until - since) as f64;
            cost += held as f64 * prices.cost_of_one(flavor, resource, [since, until]);
            (held, since) = (held + change.held, until);
            lost += if (from..to).contains(&time) { change.lost } else { 0.0 };
        }
        let unit = unit(resource);
        (
            ResourceSeconds { used: used / unit / 1000.0, lost: lost / unit / 1000.0, cost: cost / unit },
            held as f64 / unit,
        )
    }

    pub(super) fn begins_at(&self, through: Time) -> Option<Time> {
        if self.held == 0 { self.changes.keys().next().copied() } else { Some(through) }
    }
}

fn earlier(one: Option<Time>, other: Option<Time>) -> Option<Time> {
    one.into_iter().chain(other).min()
}

impl Unrecorded {
    /// `through` is the ledger's cut-off time.
    pub(super) fn add(
        &mut self,
        (consumer, assigned): (&Consumer, &AssignedResource),
        [at, through]: [Time; 2],
        new: Change,
    ) {
        let AssignedResource { flavor, resource, .. } = assigned;
        let rows = self.by_account.entry(consumer.account.clone()).or_default();
        let found = rows.binary_search_by(|row| {
            let UsageKey { consumer: Consumer { cluster_queue, user, cluster, .. }, flavor: known, resource: of_row } =
                &row.key;
            (cluster_queue, user, cluster, known, of_row).cmp(&(
                &consumer.cluster_queue,
                &consumer.user,
                &consumer.cluster,
                flavor,
                resource,
            ))
        });
        let index = found.unwrap_or_else(|index| {
            let key = UsageKey { consumer: consumer.clone(), flavor: flavor.clone(), resource: resource.clone() };
            rows.insert(index, UnrecordedRow { key, held: 0, changes: BTreeMap::new() });
            index
        });
        let row = &mut rows[index];
        if at < through {
            self.holding -= usize::from(row.held != 0);
            row.held += new.held;
            self.holding += usize::from(row.held != 0);
            return;
        }
        let old = row.changes.entry(at).or_default();
        *old = Change { held: old.held + new.held, lost: old.lost + new.lost, is_end: old.is_end | new.is_end };
        self.first_change = earlier(self.first_change, Some(at));
        self.first_end = earlier(self.first_end, new.is_end.then_some(at));
    }

    /// Drops the changes before a new cut-off time.
    pub(super) fn cut_off(&mut self, through: Time) {
        (self.holding, self.first_change, self.first_end) = (0, None, None);
        for row in self.by_account.values_mut().flatten() {
            row.held += row.changes.extract_if(..through, |_, _| true).map(|(_, old)| old.held).sum::<Amount>();
            self.holding += usize::from(row.held != 0);
            self.first_change = earlier(self.first_change, row.changes.keys().next().copied());
            self.first_end =
                earlier(self.first_end, row.changes.iter().find(|(_, change)| change.is_end).map(|(at, _)| *at));
        }
        self.by_account.retain(|_, rows| {
            rows.retain(|row| row.held != 0 || !row.changes.is_empty());
            !rows.is_empty()
        });
    }

    /// When the usage begins. `through` is the ledger's cut-off time.
    pub(super) fn begins_at(&self, through: Time) -> Option<Time> {
        if self.holding == 0 { self.first_change } else { Some(through) }
    }

    /// When the first run ended.
    pub(super) fn first_end(&self) -> Option<Time> {
        self.first_end
    }

    pub(super) fn rows_of(&self, account: &Account) -> &[UnrecordedRow] {
        self.by_account.get(account).map_or(&[], Vec::as_slice)
    }

    /// Sorted by their keys.
    pub(super) fn rows(&self) -> impl Iterator<Item = &UnrecordedRow> {
        BTreeMap::from_iter(&self.by_account).into_values().flatten()
    }
}
