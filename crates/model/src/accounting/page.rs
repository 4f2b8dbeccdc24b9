//! One page of a day's usage, and the ConfigMap that stores it.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_engine::{Name, Time};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Account, Consumer, DAY, Day, ResourceSeconds, UsageKey, date_of, day_of, start_of};

pub const PAGE_LABEL: &str = "berth.dev/usage";
const NAME_PREFIX: &str = "berth-usage-";
const KEY: &str = "usage.json";
const VERSION: u64 = 2;
/// Half of what a ConfigMap holds. Further rows go on the day's next page.
const MAX_BYTES: usize = 512 << 10;
/// The most that punctuation and three numbers add to a row.
const ROW_OVERHEAD: usize = 79;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PageId {
    pub day: Day,
    /// From 1. Most days have one page.
    pub number: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Page {
    /// The cut-off time: the rows count the usage before it. The cut-off of a day's first page is reached by all pages
    /// of that day.
    pub(super) through: Time,
    /// Sorted by key.
    pub(super) rows: Vec<(Arc<UsageKey>, ResourceSeconds)>,
    /// Its ConfigMap cannot be read, and must not be written.
    pub(super) is_sealed: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredPage {
    version: u64,
    through: Timestamp,
    rows: Vec<StoredRow>,
}

/// Namespace, LocalQueue, flavor, resource, seconds used, seconds lost, ClusterQueue, user, cost, worker. A row of version 1
/// ends after the seconds lost.
#[derive(Serialize, Deserialize)]
struct StoredRow(
    Name,
    Name,
    Name,
    Name,
    f64,
    f64,
    #[serde(default)] Name,
    #[serde(default)] Name,
    #[serde(default)] f64,
    #[serde(default, skip_serializing_if = "str::is_empty")] Name,
);

impl PageId {
    pub(crate) fn first_of(day: Day) -> Self {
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

fn size(UsageKey { consumer, flavor, resource }: &UsageKey) -> usize {
    let Consumer { account: (namespace, queue), cluster_queue, user, cluster } = consumer;
    // The row is JSON inside a string of JSON, but a ConfigMap's limit is for the string's content.
    let escapes = user.matches(['"', '\\']).count();
    [namespace, queue, cluster_queue, user, cluster, flavor, resource].map(|name| name.len()).iter().sum::<usize>()
        + escapes
        + ROW_OVERHEAD
}

impl Page {
    /// A placeholder for a page that cannot be read. If that is the first page of its day, the rest of the day is not
    /// recorded.
    pub fn sealed(id: PageId) -> Self {
        let through = if id.is_first() { id.day + 1 } else { id.day } * DAY;
        Self { through, rows: Vec::new(), is_sealed: true }
    }

    pub fn read(day: Day, config_map: &Value) -> Result<Self, String> {
        let text = config_map["data"][KEY].as_str().ok_or(format!("it has no {KEY}"))?;
        let content: Value = serde_json::from_str(text).map_err(|error| format!("{KEY} is not JSON: {error}"))?;
        if content["version"].as_u64().is_none_or(|version| !(1..=VERSION).contains(&version)) {
            return Err(format!(
                "it has version {}, and this release reads up to version {VERSION}",
                content["version"]
            ));
        }
        let stored = StoredPage::deserialize(content).map_err(|error| format!("{KEY} cannot be read: {error}"))?;
        let mut rows = BTreeMap::<_, ResourceSeconds>::new();
        for StoredRow(namespace, queue, flavor, resource, used, lost, cluster_queue, user, cost, cluster) in stored.rows
        {
            let key = UsageKey {
                consumer: Consumer { account: (namespace, queue), cluster_queue, user, cluster },
                flavor,
                resource,
            };
            *rows.entry(Arc::new(key)).or_default() += ResourceSeconds { used, lost, cost };
        }
        let through = stored.through.as_millisecond().clamp(day * DAY, (day + 1) * DAY);
        Ok(Self { through, rows: rows.into_iter().collect(), is_sealed: false })
    }

    pub fn config_map(&self, id: PageId) -> Value {
        let rounded = |seconds: f64| (seconds * 1000.0).round() / 1000.0;
        let rows = self.rows.iter().map(|(key, charge)| {
            let UsageKey { consumer, flavor, resource } = UsageKey::clone(key);
            let Consumer { account: (namespace, queue), cluster_queue, user, cluster } = consumer;
            let cost = (charge.cost * 1e9).round() / 1e9;
            StoredRow(
                namespace,
                queue,
                flavor,
                resource,
                rounded(charge.used),
                rounded(charge.lost),
                cluster_queue,
                user,
                cost,
                cluster,
            )
        });
        let through = Timestamp::from_millisecond(self.through).unwrap_or_default();
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": id.name(), "labels": {PAGE_LABEL: "true"}},
            "data": {KEY: json!(StoredPage { version: VERSION, through, rows: rows.collect() }).to_string()},
        })
    }

    pub(super) fn extended<'a>(
        &self,
        added: impl IntoIterator<Item = (&'a UsageKey, ResourceSeconds)>,
        through: Time,
    ) -> Self {
        let mut rows = BTreeMap::from_iter(self.rows.iter().cloned());
        for (key, charge) in added {
            match rows.get_mut(key) {
                Some(known) => *known += charge,
                None => drop(rows.insert(Arc::new(key.clone()), charge)),
            }
        }
        Self { through, rows: rows.into_iter().collect(), is_sealed: false }
    }

    /// Takes from the front of `new` as many rows as fit. An empty page takes at least one.
    pub(super) fn take_fitting<'a>(
        &self,
        new: &mut Vec<(&'a UsageKey, ResourceSeconds)>,
    ) -> Vec<(&'a UsageKey, ResourceSeconds)> {
        let mut bytes: usize = self.rows.iter().map(|(key, _)| size(key)).sum();
        let fitting = new.iter().take_while(|(key, _)| {
            let was_empty = bytes == 0;
            bytes += size(key);
            was_empty || bytes <= MAX_BYTES
        });
        let count = fitting.count();
        new.drain(..count).collect()
    }

    /// The page with its rows summed by resource, and with the other names left empty. None if it has been summed
    /// already.
    pub(super) fn summed_by_resource(&self) -> Option<Self> {
        self.rows.last().filter(|(key, _)| key.consumer.account != Account::default())?;
        let nameless = |key: &UsageKey| UsageKey { resource: key.resource.clone(), ..UsageKey::default() };
        let rows = Vec::from_iter(self.rows.iter().map(|(key, charge)| (nameless(key), *charge)));
        Some(Self::default().extended(rows.iter().map(|(key, charge)| (key, *charge)), self.through))
    }

    pub(super) fn has(&self, key: &UsageKey) -> bool {
        self.rows.binary_search_by(|(known, _)| UsageKey::cmp(known, key)).is_ok()
    }

    pub fn accounts(&self) -> impl Iterator<Item = &Account> {
        self.rows.iter().map(|(key, _)| &key.consumer.account)
    }

    pub(super) fn rows_of<'a>(
        &'a self,
        account: &'a Account,
    ) -> impl Iterator<Item = &'a (Arc<UsageKey>, ResourceSeconds)> {
        let first = self.rows.partition_point(|(key, _)| key.consumer.account < *account);
        self.rows[first..].iter().take_while(move |(key, _)| key.consumer.account == *account)
    }
}
