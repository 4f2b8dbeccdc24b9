//! ResourceSlices, the allocations of ResourceClaims, and the work of matching requests against devices.

use std::sync::Arc;

use berth_engine::ClaimId;
use berth_model::devices::{ClaimAllocation, DeviceIndex, Matcher, Queries, SliceList, Slices};
use k8s_openapi::api::resource::v1::{ResourceClaim, ResourceSlice};
use rustc_hash::FxHashMap;

use super::index::Index;
use super::{Listener, Store};
use crate::change::Change;
use crate::ids::NamespacedName;
use crate::object::{Object, decode};
use crate::watched_kind::WatchedKind;

#[derive(Default)]
pub(crate) struct Devices {
    slices: Slices,
    /// The claims that have devices of one node, each with its namespace.
    allocations: FxHashMap<ClaimId, (Arc<str>, ClaimAllocation)>,
    by_pod: Index<NamespacedName, u64>,
    /// Whether a slice, a class, a template or a claim has changed since the last [`DeviceWork`] was made.
    pub(super) is_outdated: bool,
    is_matching: bool,
    /// None before the first [`DeviceWork`], and while one has it.
    matcher: Option<Matcher>,
}

/// Matches requests against devices. It may take seconds, and needs a large stack.
pub(crate) struct DeviceWork {
    matcher: Matcher,
    slices: SliceList,
    queries: Queries,
}

pub(crate) struct DeviceResult(Matcher, DeviceIndex);

impl DeviceWork {
    pub(crate) fn run(mut self) -> DeviceResult {
        let index = self.matcher.run(&self.slices, &self.queries);
        DeviceResult(self.matcher, index)
    }
}

impl Devices {
    pub(crate) fn allocation(&self, id: ClaimId) -> Option<&(Arc<str>, ClaimAllocation)> {
        self.allocations.get(&id)
    }

    pub(crate) fn claims_of(&self, pod: &NamespacedName) -> impl Iterator<Item = ClaimId> + use<'_> {
        self.by_pod.get(pod).iter().copied().map(ClaimId)
    }

    pub(super) fn set_slice(&mut self, name: &str, object: Option<&Object>) {
        let slice = object.map(|object| decode::<ResourceSlice>(&object.json).0);
        self.is_outdated |= self.slices.set(name, slice.map(|slice| slice.spec));
    }
}

impl Store {
    pub(super) fn set_claim(&mut self, number: u64, (namespace, name): &NamespacedName, object: Option<&Object>) {
        let (claim, devices) = (object.map(|object| decode::<ResourceClaim>(&object.json).0), &mut self.devices);
        if self.catalog.set_claim((namespace, name), claim.as_ref()) {
            self.setup.unresolved.namespaces.insert(namespace.clone());
            devices.is_outdated = true;
        }
        let (id, new) = (ClaimId(number), claim.as_ref().and_then(ClaimAllocation::read));
        let old = devices.allocations.remove(&id).map(|(_, old)| old);
        let pods = |it: &Option<ClaimAllocation>| {
            Vec::from_iter(it.iter().flat_map(|it| &it.pods).map(|pod| (namespace.clone(), pod.clone())))
        };
        pods(&old).into_iter().for_each(|pod| devices.by_pod.update(number, Some(pod), None));
        pods(&new).into_iter().for_each(|pod| devices.by_pod.update(number, None, Some(pod)));
        if old != new {
            self.unreported.push_back(Change::Claim { id, old_node: old.map(|old| old.node) });
        }
        devices.allocations.extend(new.map(|new| (id, (namespace.clone(), new))));
    }

    /// None unless something has changed, all kinds of device are listed, and no other work is under way.
    pub(crate) fn take_device_work(&mut self) -> Option<DeviceWork> {
        let (devices, watches) = (&mut self.devices, &self.watches);
        let mappings = &self.catalog.settings.resources.device_class_mappings;
        let is_listing = watches.unlisted.iter().chain(&watches.listing).any(|kind| kind.is_of_devices());
        if !devices.is_outdated || devices.is_matching || is_listing || mappings.is_empty() {
            return None;
        }
        (devices.is_outdated, devices.is_matching) = (false, true);
        let matcher = devices.matcher.take().unwrap_or_else(|| Matcher::new(mappings));
        Some(DeviceWork { matcher, slices: devices.slices.list(), queries: self.catalog.device_queries() })
    }

    pub(crate) fn finish_device_work(&mut self, DeviceResult(matcher, index): DeviceResult, listener: Listener) {
        self.devices.is_outdated |= !matcher.is_done();
        (self.devices.matcher, self.devices.is_matching) = (Some(matcher), false);
        self.watches.awaits_devices = false;
        let knows_slices =
            [WatchedKind::ResourceSlice, WatchedKind::DeviceClass].iter().all(|kind| self.watches.is_readable(*kind));
        let (old, knows_allocations) =
            (self.catalog.device_index().cloned(), self.watches.is_readable(WatchedKind::ResourceClaim));
        let unresolved = &mut self.setup.unresolved;
        unresolved.pod_classes |=
            std::mem::replace(&mut self.catalog.knows_allocations, knows_allocations) != knows_allocations;
        match self.catalog.set_device_index(knows_slices.then(|| Arc::new(index))) {
            Some(namespaces) => unresolved.namespaces.extend(namespaces),
            None => unresolved.pod_classes = true,
        }
        listener(self, Change::Devices { old });
    }
}
