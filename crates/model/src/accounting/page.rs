//! A page of one day's record, and the ConfigMap that keeps it.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_engine::{Name, Time};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Account, DAY, Day, Item, ResourceSeconds, date_of, day_of, start_of};

pub const PAGE_LABEL: &str = "berth.dev/usage";
const NAME_PREFIX: &str = "berth-usage-";
const KEY: &str = "usage.json";
const VERSION: u64 = 1;
/// Half of what a ConfigMap holds. Further rows go on the day's next page.
const MAX_BYTES: usize = 512 << 10;
/// The most that punctuation and two numbers add to a row.
const ROW_OVERHEAD: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PageId {
    pub day: Day,
    /// From 1. Most days have one page.
    pub number: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Page {
    /// Its rows count the use before this moment. On a day's first page, that holds for all pages of the day.
    pub(super) through: Time,
    /// In order.
    pub(super) rows: Vec<(Arc<Item>, ResourceSeconds)>,
    /// Its ConfigMap cannot be read, and must not be written.
    pub(super) is_sealed: bool,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u64,
    through: Timestamp,
    /// Namespace, LocalQueue, flavor, resource, seconds used, seconds lost.
    rows: Vec<(Name, Name, Name, Name, f64, f64)>,
}

impl PageId {
    pub fn first_of(day: Day) -> Self {
        Self { day, number: 1 }
    }

    pub fn is_first(self) -> bool {
        self.number == 1
    }

    /// Such as `berth-usage-2027-03-01`, and then `berth-usage-2027-03-01.2`.
    pub fn name(self) -> String {
        let name = format!("{NAME_PREFIX}{}", date_of(self.day.saturating_mul(DAY)));
        if self.is_first() { name } else { format!("{name}.{}", self.number) }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        let rest = name.strip_prefix(NAME_PREFIX)?;
        let (date, number) = rest.split_once('.').unwrap_or((rest, "1"));
        let id = Self { day: day_of(start_of(date.parse().ok()?)), number: number.parse().ok()? };
        (id.number > 0 && id.name() == name).then_some(id)
    }
}

fn size(Item { account: (namespace, queue), flavor, resource }: &Item) -> usize {
    namespace.len() + queue.len() + flavor.len() + resource.len() + ROW_OVERHEAD
}

impl Page {
    /// Stands in for a page that cannot be read. If that is the first of its day, the rest of the day is not recorded.
    pub fn sealed(id: PageId) -> Self {
        let through = if id.is_first() { id.day + 1 } else { id.day } * DAY;
        Self { through, rows: Vec::new(), is_sealed: true }
    }

    pub fn read(day: Day, config_map: &Value) -> Result<Self, String> {
        let text = config_map["data"][KEY].as_str().ok_or(format!("it has no {KEY}"))?;
        let content: Value = serde_json::from_str(text).map_err(|error| format!("{KEY} is not JSON: {error}"))?;
        if content["version"] != VERSION {
            return Err(format!("it has version {}, and this release reads version {VERSION}", content["version"]));
        }
        let stored = Stored::deserialize(content).map_err(|error| format!("{KEY} cannot be read: {error}"))?;
        let mut rows = BTreeMap::<_, ResourceSeconds>::new();
        for (namespace, queue, flavor, resource, used, lost) in stored.rows {
            let item = Item { account: (namespace, queue), flavor, resource };
            *rows.entry(Arc::new(item)).or_default() += ResourceSeconds { used, lost };
        }
        let through = stored.through.as_millisecond().clamp(day * DAY, (day + 1) * DAY);
        Ok(Self { through, rows: rows.into_iter().collect(), is_sealed: false })
    }

    pub fn config_map(&self, id: PageId) -> Value {
        let rounded = |seconds: f64| (seconds * 1000.0).round() / 1000.0;
        let rows = self.rows.iter().map(|(item, charge)| {
            let Item { account: (namespace, queue), flavor, resource } = Item::clone(item);
            (namespace, queue, flavor, resource, rounded(charge.used), rounded(charge.lost))
        });
        let through = Timestamp::from_millisecond(self.through).unwrap_or_default();
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": id.name(), "labels": {PAGE_LABEL: "true"}},
            "data": {KEY: json!(Stored { version: VERSION, through, rows: rows.collect() }).to_string()},
        })
    }

    pub(super) fn extended<'a>(
        &self,
        added: impl IntoIterator<Item = (&'a Item, ResourceSeconds)>,
        through: Time,
    ) -> Self {
        let mut rows = BTreeMap::from_iter(self.rows.iter().cloned());
        for (item, charge) in added {
            match rows.get_mut(item) {
                Some(known) => *known += charge,
                None => drop(rows.insert(Arc::new(item.clone()), charge)),
            }
        }
        Self { through, rows: rows.into_iter().collect(), is_sealed: false }
    }

    /// Takes from the front of `new` as many rows as fit. An empty page takes at least one.
    pub(super) fn take_fitting<'a>(
        &self,
        new: &mut Vec<(&'a Item, ResourceSeconds)>,
    ) -> Vec<(&'a Item, ResourceSeconds)> {
        let mut bytes: usize = self.rows.iter().map(|(item, _)| size(item)).sum();
        let fitting = new.iter().take_while(|(item, _)| {
            let was_empty = bytes == 0;
            bytes += size(item);
            was_empty || bytes <= MAX_BYTES
        });
        let count = fitting.count();
        new.drain(..count).collect()
    }

    /// The same totals by resource, under empty names. None if it has no names.
    pub(super) fn summed_by_resource(&self) -> Option<Self> {
        self.rows.last().filter(|(item, _)| item.account != Account::default())?;
        let nameless = |item: &Item| Item { resource: item.resource.clone(), ..Item::default() };
        let rows = Vec::from_iter(self.rows.iter().map(|(item, charge)| (nameless(item), *charge)));
        Some(Self::default().extended(rows.iter().map(|(item, charge)| (item, *charge)), self.through))
    }

    pub(super) fn has(&self, item: &Item) -> bool {
        self.rows.binary_search_by(|(known, _)| Item::cmp(known, item)).is_ok()
    }

    pub fn accounts(&self) -> impl Iterator<Item = &Account> {
        self.rows.iter().map(|(item, _)| &item.account)
    }

    pub(super) fn rows_of<'a>(
        &'a self,
        account: &'a Account,
    ) -> impl Iterator<Item = &'a (Arc<Item>, ResourceSeconds)> {
        let first = self.rows.partition_point(|(item, _)| item.account < *account);
        self.rows[first..].iter().take_while(move |(item, _)| item.account == *account)
    }
}
