//! `resources.deviceClassMappings`: the resources that stand for devices claimed through DRA.

use std::collections::{BTreeMap, BTreeSet};

use super::section::{Section, unique};
use super::{FeatureGates, Gate};
use crate::device_selector::DeviceSelector;
use crate::names;

const KEY: &str = "deviceClassMappings";
const MAX_MAPPINGS: usize = 16;
const MAX_CLASSES: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceClassMapping {
    /// The resource's name in quotas.
    pub name: String,
    pub device_class_names: Vec<String>,
    /// If empty, the mapping counts devices. Otherwise all are counters, or all are capacities.
    pub sources: Vec<DeviceSource>,
}

/// What is charged for a device in place of 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceSource {
    /// Whether `name` is a counter that partitions consume, as opposed to a capacity of the device.
    pub is_counter: bool,
    pub name: String,
    /// The source is for the devices of this driver that pass the CEL selector.
    pub driver: String,
    pub selector: String,
}

/// For each device class, the counter that each of its mappings reads, if any.
type ClassCounters = BTreeMap<String, BTreeSet<Option<String>>>;

pub(super) fn mappings(resources: &mut Section<'_>, gates: &FeatureGates) -> Vec<DeviceClassMapping> {
    let (mut seen, mut class_counters) = (BTreeSet::new(), ClassCounters::new());
    let mappings = resources.sections(KEY, |entry| {
        let name = entry.required("name", |name| {
            names::qualified_name(&name)?;
            unique(&mut seen, name)
        });
        let sources = if entry.only_in_v1beta2("sources") { sources(entry, gates) } else { Vec::new() };
        let counter = sources.first().filter(|source| source.is_counter).map(|source| source.name.clone());
        let device_class_names = classes(entry, counter, &mut class_counters);
        DeviceClassMapping { name: name.unwrap_or_default(), device_class_names, sources }
    });
    if mappings.len() > MAX_MAPPINGS {
        resources.add(KEY, format_args!("may have at most {MAX_MAPPINGS} entries"));
    }
    if !gates.enabled(Gate::KueueDRAIntegration) {
        return Vec::new();
    }

    mappings
}

fn classes(entry: &mut Section<'_>, counter: Option<String>, class_counters: &mut ClassCounters) -> Vec<String> {
    let mut written = 0;
    let classes = entry.parsed_list("deviceClassNames", |class: String| {
        written += 1;
        names::qualified_name(&class)?;
        let counters = class_counters.entry(class.clone()).or_default();
        let is_allowed = counters.insert(counter.clone()) && (counters.len() == 1 || !counters.contains(&None));
        is_allowed.then_some(class).ok_or("is mapped twice, which is allowed only to read different counters")
    });
    if !(1..=MAX_CLASSES).contains(&written) {
        entry.add("deviceClassNames", format_args!("must have 1 to {MAX_CLASSES} names"));
    }
    classes
}

fn sources(entry: &mut Section<'_>, gates: &FeatureGates) -> Vec<DeviceSource> {
    let sources: Vec<_> = entry.sections("sources", |item| source(item, gates)).into_iter().flatten().collect();
    let capacities = sources.iter().filter(|source| !source.is_counter).count();
    if capacities > 0 && capacities < sources.len() {
        entry.add("sources", "must be all counters or all capacities");
    }
    sources
}

fn source(item: &mut Section<'_>, gates: &FeatureGates) -> Option<DeviceSource> {
    let counter = item.optional("counter", |counter| {
        let name = counter.required("name", |name| names::dns_label(&name).map(|()| name));
        with_selection(counter, true, name)
    });
    let capacity = item.optional("capacity", |capacity| {
        let name = capacity.required("name", |name| check_capacity_name(&name).map(|()| name));
        with_selection(capacity, false, name)
    });
    let needs = [
        ("counter", Gate::KueueDRAIntegrationPartitionableDevices),
        ("capacity", Gate::KueueDRAIntegrationConsumableCapacity),
    ];
    for (key, gate) in needs {
        if item.has(key) && !gates.enabled(gate) {
            item.add(key, format_args!("needs the feature gate {gate:?}"));
        }
    }
    counter.xor(capacity).or_else(|| {
        item.add("counter", "or capacity is required, and only one of them");
        None
    })
}

fn check_capacity_name(name: &str) -> Result<(), &'static str> {
    let (domain, identifier) = name.split_once('/').map_or((None, name), |(domain, rest)| (Some(domain), rest));
    let is_identifier = identifier.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && identifier.starts_with(|c: char| !c.is_ascii_digit());
    if !is_identifier
        || identifier.len() > 32
        || domain.is_some_and(|it| it.len() > 63 || names::dns_subdomain(it).is_err())
    {
        return Err(
            "must be a name such as memory or gpu.example.com/memory, with up to 32 letters, digits or underscores",
        );
    }
    Ok(())
}

fn with_selection(source: &mut Section<'_>, is_counter: bool, name: Option<String>) -> DeviceSource {
    let driver = source.required("driver", |driver| match driver.len() {
        ..=63 => names::dns_subdomain(&driver).map(|()| driver),
        _ => Err("must be at most 63 characters"),
    });
    let compiled = |expression: String| DeviceSelector::compile(&expression).map(|_| expression);
    let selector = source
        .section("deviceSelector", |selector| selector.section("cel", |cel| cel.required("expression", compiled)));
    DeviceSource {
        is_counter,
        name: name.unwrap_or_default(),
        driver: driver.unwrap_or_default(),
        selector: selector.unwrap_or_default(),
    }
}
