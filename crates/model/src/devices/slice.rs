//! A compact form of the ResourceSlices.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::device_selector::{Property, PropertyValue};
use berth_engine::{Name, Taint};
use k8s_openapi::api::resource::v1 as resource;

use super::interner::Interner;
use super::{milli, qualified};

#[derive(PartialEq)]
pub(super) struct Slice {
    pub(super) driver: Name,
    pub(super) pool: Name,
    pub(super) generation: i64,
    pub(super) slices_in_pool: i64,
    /// None if its devices can be used from several nodes.
    pub(super) node: Option<Name>,
    pub(super) devices: Box<[Device]>,
    /// Up to Kubernetes 1.34 they are in the slice of their devices. From 1.35 on they are in a slice of their own.
    pub(super) counters: Arc<[Counter]>,
}

#[derive(PartialEq)]
pub(super) struct Device {
    pub(super) name: Name,
    pub(super) description: Arc<Description>,
    pub(super) consumes: Arc<[Counter]>,
}

/// All of a device but its name and its counters.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Description {
    pub(super) driver: Name,
    pub(super) allows_multiple_allocations: bool,
    /// Its attributes and its capacities.
    pub(super) properties: Box<[Arc<Property>]>,
    pub(super) capacities: Arc<[Capacity]>,
    /// Only those that keep pods away.
    pub(super) taints: Box<[Taint]>,
}

/// Amounts are in thousandths.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Counter {
    pub(super) set: Box<str>,
    pub(super) name: Box<str>,
    pub(super) amount: i64,
}

/// Amounts are in thousandths.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Capacity {
    /// As the slice writes it, with or without a domain.
    pub(super) name: Box<str>,
    pub(super) value: i64,
    pub(super) default: Option<i64>,
    pub(super) valid_values: Box<[i64]>,
    pub(super) valid_range: Option<ValidRange>,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct ValidRange {
    pub(super) min: i64,
    pub(super) max: Option<i64>,
    pub(super) step: Option<i64>,
}

impl Description {
    pub(super) fn attribute(&self, (domain, name): (&str, &str)) -> Option<&PropertyValue> {
        let named = self.properties.iter().filter(|it| *it.name == *name && *it.domain == *domain);
        named.map(|it| &it.value).find(|value| !matches!(value, PropertyValue::Capacity(_)))
    }

    /// What users call the device. Kubernetes has no attribute for that, so these are the names that drivers use.
    pub(super) fn label(&self) -> Option<&str> {
        ["profile", "productName", "model"].into_iter().find_map(|name| match self.attribute((&self.driver, name))? {
            PropertyValue::Text(text) => Some(&**text),
            _ => None,
        })
    }
}

/// The ResourceSlices at one moment, in the order of their names.
#[derive(Clone, Default, PartialEq)]
pub struct SliceList(pub(super) Vec<Arc<Slice>>);

#[derive(Default)]
pub struct Slices {
    by_name: BTreeMap<Name, Arc<Slice>>,
    names: Interner<str>,
    properties: Interner<Property>,
    capacities: Interner<[Capacity]>,
    descriptions: Interner<Description>,
    counters: Interner<[Counter]>,
}

impl Slices {
    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    pub fn list(&self) -> SliceList {
        SliceList(self.by_name.values().cloned().collect())
    }

    /// Stores or removes a slice, and returns whether that changed anything.
    pub fn set(&mut self, name: &str, spec: Option<resource::ResourceSliceSpec>) -> bool {
        let Some(spec) = spec else { return self.by_name.remove(name).is_some() };
        let driver = self.names.intern(spec.driver);
        let counters = spec.shared_counters.into_iter().flatten().map(|set| (set.name, set.counters));
        let slice = Arc::new(Slice {
            pool: self.names.intern(spec.pool.name),
            generation: spec.pool.generation,
            slices_in_pool: spec.pool.resource_slice_count,
            node: spec.node_name.filter(|name| !name.is_empty()).map(|name| self.names.intern(name)),
            devices: spec.devices.into_iter().flatten().map(|device| self.device(&driver, device)).collect(),
            counters: self.counters(counters),
            driver,
        });
        self.by_name.insert(name.into(), slice.clone()).is_none_or(|old| old != slice)
    }

    fn counters(
        &mut self,
        sets: impl Iterator<Item = (String, BTreeMap<String, resource::Counter>)>,
    ) -> Arc<[Counter]> {
        let counters = sets.flat_map(|(set, counters)| {
            counters.into_iter().map(move |(name, it)| Counter {
                set: set.as_str().into(),
                name: name.into(),
                amount: milli(&it.value),
            })
        });
        self.counters.intern(Vec::from_iter(counters))
    }

    fn device(&mut self, driver: &Name, device: resource::Device) -> Device {
        let attributes = device.attributes.iter().flatten().filter_map(|(name, value)| Some((name, attribute(value)?)));
        let amounts = device
            .capacity
            .iter()
            .flatten()
            .filter_map(|(name, it)| Some((name, PropertyValue::Capacity(it.value.0.parse().ok()?))));
        let properties = attributes.chain(amounts).map(|(written, value)| {
            let (domain, name) = qualified(driver, written);
            self.properties.intern(Property { domain: domain.into(), name: name.into(), value })
        });
        let taints =
            device.taints.into_iter().flatten().filter(|taint| matches!(&*taint.effect, "NoSchedule" | "NoExecute"));
        let description = Description {
            driver: driver.clone(),
            allows_multiple_allocations: device.allow_multiple_allocations == Some(true),
            properties: properties.collect(),
            capacities: self.capacities.intern(Vec::from_iter(device.capacity.into_iter().flatten().map(capacity))),
            taints: taints
                .map(|it| Taint { key: it.key, value: it.value.unwrap_or_default(), effect: it.effect })
                .collect(),
        };
        Device {
            name: self.names.intern(device.name),
            description: self.descriptions.intern(description),
            consumes: self
                .counters(device.consumes_counters.into_iter().flatten().map(|it| (it.counter_set, it.counters))),
        }
    }
}

fn attribute(value: &resource::DeviceAttribute) -> Option<PropertyValue> {
    (value.string.as_deref().map(|text| PropertyValue::Text(text.into())))
        .or(value.int.map(PropertyValue::Integer))
        .or(value.bool.map(PropertyValue::Boolean))
        .or_else(|| Some(PropertyValue::Version(value.version.as_deref()?.into())))
}

fn capacity((name, capacity): (String, resource::DeviceCapacity)) -> Capacity {
    let policy = capacity.request_policy.unwrap_or_default();
    Capacity {
        name: name.into(),
        value: milli(&capacity.value),
        default: policy.default.as_ref().map(milli),
        valid_values: policy.valid_values.iter().flatten().map(milli).collect(),
        valid_range: policy.valid_range.map(|range| ValidRange {
            min: milli(&range.min),
            max: range.max.as_ref().map(milli),
            step: range.step.as_ref().map(milli),
        }),
    }
}
