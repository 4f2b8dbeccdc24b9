//! The prices that each flavor has had, so that usage costs what it cost at its time.

use std::collections::BTreeMap;

use berth_api::by_resource::{Prices, parse_prices};
use berth_engine::{Name, Time};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const HOUR: f64 = 3_600_000.0;

/// Past this size the oldest prices are forgotten. The costs that were worked out from them stay on record.
const MAX_BYTES: usize = 256 << 10;

/// What a time and the punctuation add to the size of a change.
const CHANGE_OVERHEAD: usize = 64;

/// For each flavor, its prices and since when they have held, oldest first. Empty prices mean that it has none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Vec<StoredChange>", try_from = "Vec<StoredChange>")]
pub struct PriceList(BTreeMap<Name, BTreeMap<Time, Prices>>);

#[derive(Serialize, Deserialize)]
struct StoredChange {
    flavor: Name,
    since: Timestamp,
    /// As the annotation has it.
    price: String,
}

fn written(prices: &Prices) -> String {
    Vec::from_iter(prices.iter().map(|(resource, price)| format!("{resource}={price}"))).join(", ")
}

impl From<PriceList> for Vec<StoredChange> {
    fn from(list: PriceList) -> Self {
        let stored = |(flavor, since, prices): (&Name, Time, &Prices)| StoredChange {
            flavor: flavor.clone(),
            since: Timestamp::from_millisecond(since).unwrap_or_default(),
            price: written(prices),
        };
        list.changes().map(stored).collect()
    }
}

impl TryFrom<Vec<StoredChange>> for PriceList {
    type Error = String;

    fn try_from(changes: Vec<StoredChange>) -> Result<Self, String> {
        let mut list = Self::default();
        for StoredChange { flavor, since, price } in changes {
            let prices = if price.is_empty() { Prices::new() } else { parse_prices(&price)? };
            list.0.entry(flavor).or_default().insert(since.as_millisecond(), prices);
        }
        Ok(list)
    }
}

impl PriceList {
    fn changes(&self) -> impl Iterator<Item = (&Name, Time, &Prices)> {
        self.0.iter().flat_map(|(flavor, all)| all.iter().map(move |(since, prices)| (flavor, *since, prices)))
    }

    fn latest(&self, flavor: &str) -> Option<(&Time, &Prices)> {
        self.0.get(flavor)?.last_key_value()
    }

    pub fn is_current(&self, flavor: &str, prices: &Prices) -> bool {
        self.latest(flavor).map_or(prices.is_empty(), |(_, latest)| latest == prices)
    }

    /// The flavor has these prices from now on.
    pub fn set(&mut self, flavor: &str, prices: &Prices, now: Time) {
        let since = self.latest(flavor).map_or(now, |(last, _)| now.max(last + 1));
        self.0.entry(flavor.into()).or_default().insert(since, prices.clone());
        let size = |flavor: &Name, prices: &Prices| flavor.len() + written(prices).len() + CHANGE_OVERHEAD;
        let mut bytes: usize = self.changes().map(|(flavor, _, prices)| size(flavor, prices)).sum();
        while bytes > MAX_BYTES {
            let outdated = self.0.iter_mut().filter(|(_, all)| all.len() > 1);
            let Some((flavor, all)) = outdated.min_by_key(|(_, all)| all.keys().nth(1).copied()) else { return };
            bytes -= all.pop_first().map_or(0, |(_, prices)| size(flavor, &prices));
        }
    }

    /// This list, with the changes of `other` that are later than all that this list has for their flavors.
    #[must_use]
    pub fn with_later_changes(&self, other: &Self) -> Self {
        let mut list = self.clone();
        for (flavor, since, prices) in other.changes() {
            if self.latest(flavor).is_none_or(|(last, _)| *last < since) && !list.is_current(flavor, prices) {
                list.0.entry(flavor.clone()).or_default().insert(since, prices.clone());
            }
        }
        list
    }

    /// What it costs to hold one CPU, GiB or device between two times.
    pub fn cost_of_one(&self, flavor: &str, resource: &str, [from, to]: [Time; 2]) -> f64 {
        let (mut cost, mut until) = (0.0, to);
        for (&since, prices) in self.0.get(flavor).into_iter().flat_map(|all| all.range(..to).rev()) {
            if until <= from {
                break;
            }
            let price = prices.iter().find(|(priced, _)| priced.eq_ignore_ascii_case(resource));
            cost += price.map_or(0.0, |(_, price)| price * until.saturating_sub(since.max(from)) as f64 / HOUR);
            until = since;
        }
        cost
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Time = 3_600_000;

    fn list(changes: &[(Time, &str)]) -> PriceList {
        let mut list = PriceList::default();
        changes.iter().for_each(|(hour, text)| list.set("h100", &parse_prices(text).unwrap_or_default(), hour * HOUR));
        list
    }

    #[test]
    fn each_hour_costs_what_was_asked_at_the_time() {
        let list = list(&[(10, "gpu=2"), (12, "gpu=5, cpu=1"), (13, "")]);
        let cost = |resource, hours: [Time; 2]| list.cost_of_one("h100", resource, hours.map(|hour| hour * HOUR));
        assert_eq!(
            [cost("gpu", [0, 20]), cost("gpu", [11, 12]), cost("gpu", [0, 10]), cost("cpu", [0, 20])],
            [9.0, 2.0, 0.0, 1.0]
        );
    }

    #[test]
    fn a_stored_list_is_read_back_exactly_and_keeps_the_changes_that_are_not_stored_yet() {
        let both = list(&[(1, "gpu=0.12345678901234567"), (2, "")]);
        assert_eq!(serde_json::from_str::<PriceList>(&serde_json::to_string(&both).unwrap()).unwrap(), both);
        assert_eq!(list(&[(1, "gpu=0.12345678901234567")]).with_later_changes(&both), both);
    }

    #[test]
    fn the_list_stays_small_and_keeps_the_present_prices() {
        let mut list = list(&[(0, "gpu=2")]);
        let many = |price| Vec::from_iter((0..60).map(|index| format!("example.com/device-{index}={price}"))).join(",");
        (0..200).for_each(|change| list.set("spot", &parse_prices(&many(change)).unwrap(), change));
        assert!(serde_json::to_string(&list).unwrap().len() <= MAX_BYTES);
        assert_eq!(list.cost_of_one("h100", "gpu", [0, HOUR]), 2.0);
    }
}
