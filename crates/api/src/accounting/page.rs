//! One day's record, and the ConfigMap that keeps it.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_engine::{Name, Time};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Account, Charge, DAY, Day, Item, date_of, day_of, start_of};

pub const PAGE_LABEL: &str = "berth.dev/usage";
const NAME_PREFIX: &str = "berth-usage-";
const KEY: &str = "usage.json";
const VERSION: u64 = 1;
/// Half of what a ConfigMap holds. Past it, new items are summed by resource alone.
const MAX_BYTES: usize = 512 << 10;
/// The most that punctuation and two numbers add to a row.
const ROW_OVERHEAD: usize = 48;

#[derive(Clone, Debug, PartialEq)]
pub struct Page {
    /// All before this moment is on it, or on earlier pages.
    pub(super) through: Time,
    /// In order.
    pub(super) rows: Vec<(Arc<Item>, Charge)>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u64,
    through: Timestamp,
    /// Namespace, LocalQueue, flavor, resource, seconds used, seconds lost.
    rows: Vec<(Name, Name, Name, Name, f64, f64)>,
}

pub fn name_of_day(day: Day) -> String {
    format!("{NAME_PREFIX}{}", date_of(day.saturating_mul(DAY)))
}

pub fn day_of_name(name: &str) -> Option<Day> {
    Some(day_of(start_of(name.strip_prefix(NAME_PREFIX)?.parse().ok()?))).filter(|day| name_of_day(*day) == name)
}

fn size(Item { account: (namespace, queue), flavor, resource }: &Item) -> usize {
    namespace.len() + queue.len() + flavor.len() + resource.len() + ROW_OVERHEAD
}

impl Page {
    /// Stands in for one that cannot be read. Nothing can be added to it, so it is never written.
    pub fn sealed(day: Day) -> Self {
        Self { through: (day + 1) * DAY, rows: Vec::new() }
    }

    pub fn read(day: Day, config_map: &Value) -> Result<Self, String> {
        let text = config_map["data"][KEY].as_str().ok_or(format!("it has no {KEY}"))?;
        let content: Value = serde_json::from_str(text).map_err(|error| format!("{KEY} is not JSON: {error}"))?;
        if content["version"] != VERSION {
            return Err(format!("it has version {}, and this release reads version {VERSION}", content["version"]));
        }
        let stored = Stored::deserialize(content).map_err(|error| format!("{KEY} cannot be read: {error}"))?;
        let mut rows = BTreeMap::<_, Charge>::new();
        for (namespace, queue, flavor, resource, used, lost) in stored.rows {
            let item = Item { account: (namespace, queue), flavor, resource };
            *rows.entry(Arc::new(item)).or_default() += Charge { used, lost };
        }
        let through = stored.through.as_millisecond().clamp(day * DAY, (day + 1) * DAY);
        Ok(Self { through, rows: rows.into_iter().collect() })
    }

    pub fn config_map(&self, day: Day) -> Value {
        let rounded = |seconds: f64| (seconds * 1000.0).round() / 1000.0;
        let rows = self.rows.iter().map(|(item, charge)| {
            let Item { account: (namespace, queue), flavor, resource } = Item::clone(item);
            (namespace, queue, flavor, resource, rounded(charge.used), rounded(charge.lost))
        });
        let through = Timestamp::from_millisecond(self.through).unwrap_or_default();
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": name_of_day(day), "labels": {PAGE_LABEL: "true"}},
            "data": {KEY: json!(Stored { version: VERSION, through, rows: rows.collect() }).to_string()},
        })
    }

    pub(super) fn extended<'a>(
        old: Option<&Self>,
        added: impl Iterator<Item = (&'a Item, Charge)>,
        through: Time,
    ) -> Self {
        let mut rows = BTreeMap::from_iter(old.into_iter().flat_map(|page| page.rows.iter().cloned()));
        let mut bytes: usize = rows.keys().map(|item| size(item)).sum();
        for (item, charge) in added.filter(|(_, charge)| charge.used > 0.0 || charge.lost > 0.0) {
            if let Some(known) = rows.get_mut(item) {
                *known += charge;
                continue;
            }
            bytes += size(item);
            let item = if bytes <= MAX_BYTES {
                item.clone()
            } else {
                Item { resource: item.resource.clone(), ..Item::default() }
            };
            *rows.entry(Arc::new(item)).or_default() += charge;
        }
        Self { through, rows: rows.into_iter().collect() }
    }

    pub(super) fn rows_of<'a>(&'a self, account: &'a Account) -> impl Iterator<Item = &'a (Arc<Item>, Charge)> {
        let first = self.rows.partition_point(|(item, _)| item.account < *account);
        self.rows[first..].iter().take_while(move |(item, _)| item.account == *account)
    }
}
