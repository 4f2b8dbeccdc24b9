//! Converts quantities to the engine's amounts and back, and formats them for messages. An amount counts CPUs in
//! thousandths and everything else in whole units, rounded up.

use std::collections::BTreeSet;
use std::fmt::Display;

use berth_api::quantity::{ExactQuantity, Format, Quantity};
use berth_engine::{Admission, Amount, Name, PodSet, is_accelerator};

const CPU: &str = "cpu";
pub(crate) const GIB: f64 = (1_u64 << 30) as f64;

pub fn amount(resource: &str, quantity: ExactQuantity) -> Amount {
    if resource == CPU { quantity.milli() } else { quantity.units() }
}

/// A name without a domain that ends in `memory` is one that the Configuration has made up, such as `gpu-memory`.
pub fn is_bytes(resource: &str) -> bool {
    resource == "ephemeral-storage"
        || resource.starts_with("hugepages-")
        || (resource.ends_with("memory") && !resource.contains('/'))
}

/// The amount of one CPU, one GiB or one device: the units of reports and budgets.
pub fn unit(resource: &str) -> f64 {
    if is_bytes(resource) { GIB } else { one(resource) }
}

/// The amount that the quantity `1` stands for.
pub fn one(resource: &str) -> f64 {
    if resource == CPU { 1000.0 } else { 1.0 }
}

/// Converts an amount to a quantity. Bytes get a binary or a decimal suffix, whichever is shorter.
pub fn quantity(resource: &str, amount: Amount) -> Quantity {
    if resource == CPU {
        return ExactQuantity::from_milli(amount, Format::Decimal).into();
    }
    let written = |format| Quantity::from(ExactQuantity::from_units(amount, format));
    let decimal = written(Format::Decimal);
    if is_bytes(resource) || amount % (1 << 20) == 0 {
        std::cmp::min_by_key(written(Format::Binary), decimal, |text| text.as_str().len())
    } else {
        decimal
    }
}

/// Converts an amount to CPUs, GiB or devices.
pub fn in_units(resource: &str, amount: Amount) -> f64 {
    amount as f64 / unit(resource)
}

/// `a, b, c and 4 more`. None if there are none.
pub fn some_of(names: impl IntoIterator<Item = String>) -> Option<String> {
    const MOST: usize = 3;
    let mut names = names.into_iter();
    let first = Vec::from_iter(names.by_ref().take(MOST)).join(", ");
    match names.count() {
        0 => Some(first).filter(|names| !names.is_empty()),
        more => Some(format!("{first} and {more} more")),
    }
}

/// `1 pod`, `2 pods`.
pub fn several(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// `CPU`, `GPU`, or the name as it is.
pub fn short_name(resource: &str) -> &str {
    match resource {
        CPU => "CPU",
        _ if resource.ends_with("/gpu") => "GPU",
        _ => resource,
    }
}

/// `8 GPUs`, `1.5 CPUs`, `16Gi memory`.
pub fn in_words(resource: &str, amount: Amount) -> String {
    match short_name(resource) {
        short if short != resource => several(in_units(resource, amount), short),
        _ => format!("{} {resource}", quantity(resource, amount)),
    }
}

/// The number of [`in_words`] alone: `8`, `1.5`, `16Gi`.
pub fn number_in_words(resource: &str, amount: Amount) -> String {
    if short_name(resource) == resource {
        quantity(resource, amount).to_string()
    } else {
        in_units(resource, amount).to_string()
    }
}

/// The request that best describes a pod's size: an accelerator or a part of a GPU, or else CPU, or else any other.
pub fn dominant_request(requests: &[(Name, Amount)]) -> Option<&(Name, Amount)> {
    requests
        .iter()
        .filter(|(_, each)| *each > 0)
        .min_by_key(|(name, _)| (!is_accelerator(name), !name.contains("gpu"), &**name != CPU))
}

/// `a100 and spot`.
pub fn flavors_in_words(admission: &Admission) -> String {
    Vec::from_iter(BTreeSet::from_iter(admission.resources().map(|assigned| &*assigned.flavor))).join(" and ")
}

/// `1 pod × 2 CPUs + 4 pods × 8 GPUs`.
pub fn size_in_words(pod_sets: &[PodSet]) -> String {
    let of_set = |pods: &PodSet| {
        let each = dominant_request(&pods.requests).map(|(name, each)| format!(" × {}", in_words(name, *each)));
        several(pods.count, "pod") + &each.unwrap_or_default()
    };
    Vec::from_iter(pod_sets.iter().map(of_set)).join(" + ")
}

#[cfg(test)]
mod tests {
    use super::{amount, quantity};

    fn round_trip(resource: &str, text: &str) -> String {
        quantity(resource, amount(resource, text.parse().unwrap())).to_string()
    }

    #[test]
    fn amounts_are_written_as_people_write_them() {
        assert_eq!(round_trip("cpu", "1.5"), "1500m");
        assert_eq!(round_trip("memory", "4096Mi"), "4Gi");
        assert_eq!(round_trip("memory", "2G"), "2G");
        assert_eq!(round_trip("nvidia.com/gpu", "1024"), "1024");
    }

    #[test]
    fn fractions_of_whole_things_round_up() {
        assert_eq!(round_trip("cpu", "100u"), "1m");
        assert_eq!(round_trip("example.com/licence", "1200m"), "2");
    }
}
