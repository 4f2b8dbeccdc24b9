//! `resources.deviceClassMappings`: the resources that stand for devices claimed through DRA.

use std::collections::{BTreeMap, BTreeSet};

use super::section::{Section, unique};
use super::{FeatureGates, Gate};
use crate::names;

const KEY: &str = "deviceClassMappings";
const MAX_MAPPINGS: usize = 16;
const MAX_CLASSES: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceClassMapping {
    /// The resource's name in quotas.
    pub name: String,
    pub device_class_names: Vec<String>,
    /// Whether the mapping counts parts of devices, by a counter or a capacity.
    pub has_sources: bool,
}

enum DeviceSource {
    Counter(String),
    Capacity,
}

impl DeviceSource {
    fn counter(self) -> Option<String> {
        if let Self::Counter(name) = self { Some(name) } else { None }
    }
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
        let (has_sources, counter) = (!sources.is_empty(), sources.into_iter().next().and_then(DeviceSource::counter));
        let device_class_names = classes(entry, counter, &mut class_counters);
        DeviceClassMapping { name: name.unwrap_or_default(), device_class_names, has_sources }
    });
    if mappings.len() > MAX_MAPPINGS {
        resources.add(KEY, format_args!("may have at most {MAX_MAPPINGS} entries"));
    }
    if !gates.enabled(Gate::KueueDRAIntegration) {
        return Vec::new();
    }
    if mappings.iter().any(|mapping| mapping.has_sources) {
        resources.warn("sources in deviceClassMappings are not supported yet: jobs that claim such devices are held");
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
    let capacities = sources.iter().filter(|source| matches!(source, DeviceSource::Capacity)).count();
    if capacities > 0 && capacities < sources.len() {
        entry.add("sources", "must be all counters or all capacities");
    }
    sources
}

fn source(item: &mut Section<'_>, gates: &FeatureGates) -> Option<DeviceSource> {
    let counter = item.optional("counter", |counter| {
        check_device_selection(counter);
        DeviceSource::Counter(
            counter.required("name", |name| names::dns_label(&name).map(|()| name)).unwrap_or_default(),
        )
    });
    let capacity = item.optional("capacity", |capacity| {
        check_device_selection(capacity);
        capacity.required_text("name");
        DeviceSource::Capacity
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

fn check_device_selection(source: &mut Section<'_>) {
    source.required("driver", |driver| match driver.len() {
        ..=63 => names::dns_subdomain(&driver),
        _ => Err("must be at most 63 characters"),
    });
    source.section("deviceSelector", |selector| selector.section("cel", |cel| cel.required_text("expression")));
}
