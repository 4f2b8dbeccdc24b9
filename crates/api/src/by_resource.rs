//! Annotations that give a value for each of several resources: `berth.dev/per-user-limit` and `berth.dev/price`.

use std::collections::BTreeMap;

use crate::names;
use crate::quantity::ExactQuantity;

/// In a limit for each user, this stands for the number of jobs.
pub const JOBS: &str = "jobs";

const MAX_RESOURCES: usize = 64;
const MAX_PRICE: f64 = 1e12;
const LIMIT_EXAMPLE: &str = "write a limit such as nvidia.com/gpu=4, jobs=10";
const PRICE_EXAMPLE: &str = "write the price of one hour, without a currency, such as nvidia.com/gpu=2.50, cpu=0.04";

/// Each resource is in lower case.
pub type Limit = BTreeMap<String, ExactQuantity>;

/// The price of holding one CPU, GiB or device for an hour. Each resource is in lower case.
pub type Prices = BTreeMap<String, f64>;

pub fn parse_limit(text: &str) -> Result<Limit, String> {
    let amount = |resource: &str, value: &str| match value.parse::<ExactQuantity>() {
        Ok(amount) if amount.is_negative() => Err("is negative".to_owned()),
        Ok(amount) if resource != "cpu" && amount.nanos() % 1_000_000_000 != 0 => {
            Err("is not a whole number".to_owned())
        }
        Ok(amount) if resource == "memory" && (1..1 << 20).contains(&amount.units()) => {
            Err("is in bytes, and needs a unit such as Gi".to_owned())
        }
        parsed => parsed.map_err(|why| why.to_string()),
    };
    parse(text, amount).map_err(|why| format!("{why}; {LIMIT_EXAMPLE}"))
}

pub fn parse_prices(text: &str) -> Result<Prices, String> {
    let price = |_: &str, value: &str| {
        let (number, period) = value.split_once('/').unwrap_or((value, "h"));
        let is_hourly = ["h", "hr", "hour"].iter().any(|hour| hour.eq_ignore_ascii_case(period.trim()));
        let price = number.trim().parse::<f64>().ok().filter(|price| is_hourly && (0.0..=MAX_PRICE).contains(price));
        price.map(f64::abs).ok_or_else(|| format!("is not a price for one hour from 0 to {MAX_PRICE:e}"))
    };
    parse(text, price).map_err(|why| format!("{why}; {PRICE_EXAMPLE}"))
}

fn parse<T>(text: &str, value_of: impl Fn(&str, &str) -> Result<T, String>) -> Result<BTreeMap<String, T>, String> {
    let mut values = BTreeMap::new();
    let items = text.trim_start_matches('\u{feff}').split([',', ';', '\n']).map(str::trim);
    for item in items.filter(|item| !item.is_empty()) {
        let (resource, value) = item.split_once(['=', ':']).ok_or_else(|| match item.parse::<f64>() {
            Ok(_) if !values.is_empty() => format!("has {item:?} after a comma; the decimal mark is a point"),
            _ => format!("has {item:?}, which is not of the form RESOURCE=NUMBER"),
        })?;
        let (resource, value) = (resource.trim().to_ascii_lowercase(), value.trim());
        names::qualified_name(&resource).map_err(|why| format!("has the resource {resource:?}, which {why}"))?;
        let value = value_of(&resource, value).map_err(|why| format!("has {resource}={value:?}, which {why}"))?;
        if values.insert(resource.clone(), value).is_some() {
            return Err(format!("has {resource} twice"));
        }
        if values.len() > MAX_RESOURCES {
            return Err(format!("has more than {MAX_RESOURCES} resources"));
        }
    }
    if values.is_empty() { Err("names no resource".to_owned()) } else { Ok(values) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_and_prices_mean_the_same_however_they_are_typed() {
        let limit = parse_limit("nvidia.com/gpu=4, jobs=10").unwrap();
        assert_eq!(limit[JOBS].units(), 10);
        assert_eq!(parse_limit("\u{feff} Jobs : 10 ;\r\n\r\nNVIDIA.com/GPU = 4,").unwrap(), limit);
        let prices = Prices::from([("cpu".into(), 0.04), ("nvidia.com/gpu".into(), 2.5)]);
        assert_eq!(parse_prices("nvidia.com/gpu = 2.50 / Hour;\r\nCPU=.04").unwrap(), prices);
    }

    #[test]
    fn the_error_says_what_is_wrong() {
        let limits = [
            ("", "names no resource"),
            ("4", "RESOURCE=NUMBER"),
            ("jobs=-1", "is negative"),
            ("jobs=1.5", "not a whole number"),
            ("cpu=many", "cpu=\"many\""),
            ("cpu=1,CPU=2", "cpu twice"),
            ("c p u=1", "has the resource"),
        ];
        for (text, expected) in limits {
            assert!(parse_limit(text).unwrap_err().contains(expected), "{text}: {:?}", parse_limit(text));
        }
        let prices = [("cpu=2,50", "decimal mark"), ("cpu=$2", "without a currency"), ("cpu=2/day", "for one hour")];
        for (text, expected) in prices.into_iter().chain([("cpu=NaN", "not a price"), ("cpu=-1", "not a price")]) {
            assert!(parse_prices(text).unwrap_err().contains(expected), "{text}: {:?}", parse_prices(text));
        }
    }
}
