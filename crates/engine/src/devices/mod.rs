//! Devices that pods claim through dynamic resource allocation: what a node has, and what a pod needs.
//!
//! The engine evaluates no selector. The caller gives each distinct request a [`QueryId`], and says for each node
//! which devices that request could get.

mod allocator;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use rustc_hash::FxHashMap;

pub(crate) use self::allocator::{Choice, DeviceUse, Load};
use crate::Name;

/// Stands for a DeviceClass together with the selectors, capacities and tolerations of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QueryId(pub u64);

/// The hash of the name of a device, an attribute or a capacity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NameHash(pub u64);

/// An index into the counters of a [`DeviceLayout`], and an amount of that counter.
pub type CounterAmount = (u32, i64);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    pub name: NameHash,
    /// What users call it, such as `3g.40gb`.
    pub label: Name,
    /// The index of its ResourceSlice among those of the node.
    pub slice: u32,
    /// The index of the physical device. The partitions of one GPU have the same.
    pub parent: u32,
    /// What it takes for as long as any pod uses it. Only a partition takes anything.
    pub consumes: Box<[CounterAmount]>,
    /// If several pods may use it at once: each of its capacities, with the counter that stands for that.
    pub capacities: Option<Box<[(NameHash, u32)]>>,
}

/// The devices of a node, in the order of their ResourceSlices. Nodes that are alike can share one.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct DeviceLayout {
    devices: Vec<Device>,
    counters: Vec<i64>,
    by_name: FxHashMap<NameHash, u32>,
}

impl DeviceLayout {
    /// Each index in `devices` must be within `counters`, and each `parent` below the number of devices.
    pub fn new(devices: Vec<Device>, counters: Vec<i64>) -> Self {
        let by_name = devices.iter().map(|device| device.name).zip(0..).collect();
        Self { devices, counters, by_name }
    }

    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// None if the node no longer has the device.
    pub(crate) fn offer_for(&self, allocated: &AllocatedDevice) -> Option<Offer> {
        let device = *self.by_name.get(&allocated.name)?;
        let capacities = self.devices[device as usize].capacities.iter().flatten();
        let consumed = |(name, counter): &(NameHash, u32)| {
            allocated.consumed.iter().find(|(known, _)| known == name).map(|(_, amount)| (*counter, *amount))
        };
        Some(Offer { device, share: capacities.filter_map(consumed).collect() })
    }
}

impl std::hash::Hash for DeviceLayout {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (&self.devices, &self.counters).hash(state);
    }
}

/// A device that a request could get.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Offer {
    /// Its index in the layout.
    pub device: u32,
    /// What the request would take of a device that several pods may use.
    pub share: Box<[CounterAmount]>,
}

#[derive(Debug, Default, PartialEq)]
pub struct NodeDevices {
    pub layout: Arc<DeviceLayout>,
    /// Sorted by device. A query that matches nothing here may be left out.
    pub offers: FxHashMap<QueryId, Arc<[Offer]>>,
    /// For each attribute that a [`DeviceConstraint`] names: a number for each device's value, if it has one.
    pub attributes: FxHashMap<NameHash, Arc<[Option<u32>]>>,
}

/// A device in the status of a ResourceClaim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AllocatedDevice {
    pub name: NameHash,
    /// By capacity. Empty unless several pods may use the device.
    pub consumed: Box<[(NameHash, i64)]>,
}

/// Kubernetes' limit.
pub const MAX_DEVICES_OF_CLAIM: usize = 32;

/// The devices that one pod needs on its node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceNeeds {
    pub per_pod: Vec<DeviceRequest>,
    /// Of the ResourceClaims that all pods of the set share, and that are not allocated yet.
    pub shared: Vec<DeviceRequest>,
    /// The names of those claims.
    pub shared_claims: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceRequest {
    /// The best first.
    pub options: Vec<DeviceOption>,
    /// The extended resource that the pod asks for the devices by. A node that lists it provides it without a claim.
    pub resource: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceOption {
    pub query: QueryId,
    /// None for all the matching devices of the node.
    pub count: Option<u32>,
    pub constraints: Vec<DeviceConstraint>,
    /// What users call the devices that match.
    pub label: Name,
}

/// The devices of all options with an equal constraint must have the attribute, with the same value or distinct ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceConstraint {
    /// Tells apart the constraints of one pod.
    pub number: u32,
    pub attribute: NameHash,
    pub is_distinct: bool,
}

/// What a pod needs of one kind of device, and what the best node has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceShortage {
    pub label: Name,
    pub asked: u32,
    pub offered: u32,
    /// The largest partition that is free on any node, if the pod asks for partitions.
    pub largest_free: Option<Name>,
}
