//! Sorts the ResourceSlices by node, and describes each node's devices to the engine.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_engine::{self as engine, DeviceLayout, Name, NameHash};
use rustc_hash::FxHashMap;

use super::interner::Interner;
use super::slice::{Device, Slice, SliceList};
use super::{device_name, hash, qualified};

/// A device that a pod could get.
#[derive(Clone, Copy)]
pub(super) struct Published<'a> {
    pub(super) slice: &'a Slice,
    pub(super) device: &'a Device,
    /// The index of its node, and its index in that node's layout. None if it can be used from several nodes.
    pub(super) place: Option<(u32, u32)>,
    /// False while some ResourceSlices of its pool are missing.
    pub(super) is_complete: bool,
}

pub(super) struct NodeSlices<'a> {
    pub(super) name: &'a Name,
    pub(super) slices: Vec<&'a Slice>,
}

/// The devices of the newest generation of each pool.
pub(super) struct Inventory<'a> {
    /// Only with complete pools.
    pub(super) nodes: Vec<NodeSlices<'a>>,
    /// In the order of `nodes`, followed by the others.
    pub(super) devices: Vec<Published<'a>>,
}

impl<'a> Inventory<'a> {
    pub(super) fn of(SliceList(slices): &'a SliceList) -> Self {
        let mut pools = BTreeMap::<_, Vec<&Slice>>::new();
        slices.iter().for_each(|slice| pools.entry((&slice.driver, &slice.pool)).or_default().push(slice));
        let (mut by_node, mut others) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for mut pool in pools.into_values() {
            let newest = pool.iter().map(|slice| slice.generation).max();
            pool.retain(|slice| Some(slice.generation) == newest);
            let is_complete = pool.iter().all(|slice| slice.slices_in_pool == pool.len() as i64);
            for slice in pool {
                match slice.node.as_ref().filter(|_| is_complete) {
                    Some(node) => by_node.entry(node).or_default().push(slice),
                    None => others.extend(slice.devices.iter().map(|device| Published {
                        slice,
                        device,
                        place: None,
                        is_complete,
                    })),
                }
            }
        }
        let nodes = Vec::from_iter(by_node.into_iter().map(|(name, slices)| NodeSlices { name, slices }));
        let local = nodes.iter().zip(0..).flat_map(|(of_node, node)| {
            let devices = of_node.devices().zip(0..);
            devices.map(move |((slice, device), index)| Published {
                slice,
                device,
                place: Some((node, index)),
                is_complete: true,
            })
        });
        Self { devices: local.chain(others).collect(), nodes }
    }
}

impl<'a> NodeSlices<'a> {
    fn devices(&self) -> impl Iterator<Item = (&'a Slice, &'a Device)> {
        self.slices.iter().flat_map(|slice| slice.devices.iter().map(|device| (*slice, device)))
    }

    pub(super) fn layout(&self, labels: &mut Interner<str>) -> DeviceLayout {
        let (mut counters, mut indexes) = (Vec::new(), FxHashMap::default());
        let mut add_counter = |amount| {
            counters.push(amount);
            counters.len() as u32 - 1
        };
        for (slice, counter) in
            self.slices.iter().flat_map(|slice| slice.counters.iter().map(move |counter| (slice, counter)))
        {
            indexes.insert((&slice.driver, &slice.pool, &counter.set, &counter.name), add_counter(counter.amount));
        }
        let (mut devices, mut parents) = (Vec::new(), FxHashMap::default());
        for (slice, slice_index) in self.slices.iter().filter(|slice| !slice.devices.is_empty()).zip(0..) {
            for Device { name, description, consumes } in &slice.devices {
                let (set, next_parent) = (consumes.first().map(|counter| &*counter.set), parents.len() as u32);
                // A device that consumes a counter which does not exist can never be allocated.
                let consumes = consumes.iter().map(|it| {
                    (
                        *indexes
                            .entry((&slice.driver, &slice.pool, &it.set, &it.name))
                            .or_insert_with(|| add_counter(0)),
                        it.amount,
                    )
                });
                let consumes = consumes.collect();
                let capacities =
                    description.capacities.iter().map(|it| (NameHash(hash(&*it.name)), add_counter(it.value)));
                devices.push(engine::Device {
                    name: device_name(self.name, (&slice.driver, &slice.pool), name),
                    label: labels.intern(description.label().unwrap_or(&slice.driver)),
                    slice: slice_index,
                    parent: *parents.entry((&slice.driver, &slice.pool, set.ok_or(name))).or_insert(next_parent),
                    consumes,
                    capacities: description.allows_multiple_allocations.then(|| capacities.collect()),
                });
            }
        }
        DeviceLayout::new(devices, counters)
    }

    /// For each device, a number that stands for its value of the attribute.
    pub(super) fn values_of(&self, attribute: &str) -> Arc<[Option<u32>]> {
        let mut numbers = FxHashMap::default();
        let values = self.devices().map(|(slice, device)| {
            let (value, next) =
                (device.description.attribute(qualified(&slice.driver, attribute))?, numbers.len() as u32);
            Some(*numbers.entry(value).or_insert(next))
        });
        values.collect()
    }
}
