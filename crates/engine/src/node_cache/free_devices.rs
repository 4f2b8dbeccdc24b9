//! Describes the devices that are free, for people: what a waiting pod lacks, and what is left on the nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::node_info::{NodeInfo, Occupancy, View, pods_within};
use super::{NodeCache, PodSetRequest};
use crate::devices::{DeviceOption, DeviceShortage, DeviceUse, Offer};
use crate::{Flavor, Name, NodeHealth, PodProfile};

impl NodeInfo {
    fn expected_device_use(&self, occupancy: Occupancy) -> Option<DeviceUse> {
        let load = self.device_load(&View::new(occupancy, None), true, &mut std::iter::empty());
        Some(load.expected(self.node.as_ref()?, self.published()).0)
    }

    /// How many of the offers could be taken together.
    fn count_free<'a>(&self, mut used: DeviceUse, offers: impl IntoIterator<Item = &'a Offer>) -> u32 {
        let (layout, mut free) = (&self.published().layout, 0);
        for offer in offers {
            if used.is_free(layout, offer) {
                used.take(layout, offer);
                free += 1;
            }
        }
        free
    }
}

fn whole(device: usize) -> Offer {
    Offer { device: device as u32, share: Box::default() }
}

impl NodeCache {
    /// Why no node could give a pod its devices, even if nothing else ran. None if its flavors may get other nodes.
    pub(super) fn device_mismatch(&self, request: &PodSetRequest) -> Option<DeviceShortage> {
        let footprint = &request.profile.footprint;
        let needs = self.device_needs(footprint)?;
        let (view, feasible) = (View::new(Occupancy::Empty, None), self.feasible(request));
        let could_hold = |&index: &usize| {
            let info = &self.infos[index];
            self.device_fit(index, (&view, false), &mut std::iter::empty(), (needs, 1)) > 0
                && info.node.as_ref().is_some_and(|node| pods_within(&info.free_in(&view), node, footprint) > 0)
        };
        let may_grow = request.flavors.iter().any(|flavor| !flavor.shapes.is_empty() || flavor.awaits_nodes);
        (!may_grow && !feasible.infos.iter().any(could_hold)).then(|| self.shortage(request, Occupancy::Empty))?
    }

    /// What the last of the requests lacks, if the pods would fit but for its devices.
    pub(crate) fn device_shortage(&self, requests: &[PodSetRequest]) -> Option<DeviceShortage> {
        let (last, earlier) = requests.split_last()?;
        self.device_needs(&last.profile.footprint)?;
        let footprint = Arc::new((*last.profile.footprint).clone().with_devices(None));
        let without =
            PodSetRequest { profile: Arc::new(PodProfile { footprint, ..(*last.profile).clone() }), ..last.clone() };
        let by_name =
            last.profile.footprint.devices.iter().flat_map(|needs| &needs.per_pod).any(|it| it.resource.is_some());
        let fits_otherwise = by_name || self.overlay(Occupancy::Now, None).fits(&[earlier, &[without]].concat());
        fits_otherwise.then(|| self.shortage(last, Occupancy::Now))?
    }

    /// Of the first request that no node has enough devices for, or else of the first request.
    fn shortage(&self, request: &PodSetRequest, occupancy: Occupancy) -> Option<DeviceShortage> {
        let (needs, feasible) = (request.profile.footprint.devices.as_ref()?, self.feasible(request));
        let infos = feasible.infos.iter().map(|&index| &self.infos[index]);
        let open = infos.filter(|info| occupancy == Occupancy::Empty || info.health == NodeHealth::Schedulable);
        let nodes = Vec::from_iter(open.filter_map(|info| Some((info, info.expected_device_use(occupancy)?))));
        let of_option = |option: &DeviceOption| {
            let free =
                nodes.iter().map(|(info, used)| info.count_free(used.clone(), info.published().offers_for(option)));
            let is_partition = |(info, _): &(&NodeInfo, _)| {
                let devices = info.published().layout.devices();
                info.published()
                    .offers_for(option)
                    .first()
                    .is_some_and(|offer| !devices[offer.device as usize].consumes.is_empty())
            };
            let offered = free.max().unwrap_or(0);
            let largest_free = (offered == 0 && nodes.iter().any(is_partition)).then(|| largest_free_partition(&nodes));
            DeviceShortage {
                label: option.label.clone(),
                asked: option.count.unwrap_or(1),
                offered,
                largest_free: largest_free.flatten(),
            }
        };
        let requests = needs.shared.iter().chain(&needs.per_pod);
        let shortages = requests.filter_map(|request| request.options.last()).map(of_option);
        shortages.min_by_key(|shortage| shortage.offered >= shortage.asked)
    }

    /// For each label of a device on the flavor's open nodes: how many such devices could still be allocated whole, and
    /// how many could if none were in use. Partitions overlap, so the numbers of different labels do not add up.
    pub fn free_devices(&self, flavor: &Flavor) -> BTreeMap<Name, [u32; 2]> {
        let mut totals = BTreeMap::<Name, [u32; 2]>::new();
        let infos = self.infos.iter().filter(|info| info.devices.is_some() && info.health == NodeHealth::Schedulable);
        for info in infos.filter(|info| info.node.as_ref().is_some_and(|node| node.belongs_to(flavor))) {
            let (Some(used), layout) = (info.expected_device_use(Occupancy::Now), &info.published().layout) else {
                continue;
            };
            let mut by_label = BTreeMap::<_, Vec<_>>::new();
            layout
                .devices()
                .iter()
                .enumerate()
                .for_each(|(index, device)| by_label.entry(&device.label).or_default().push(whole(index)));
            for (label, offers) in by_label {
                let [free, all] = totals.entry(label.clone()).or_default();
                *free += info.count_free(used.clone(), offers.iter().filter(|offer| !used.is_used(offer)));
                *all += info.count_free(DeviceUse::new(layout), &offers);
            }
        }
        totals
    }
}

/// Partitions are compared by the sum of their counters, of which memory is by far the largest.
fn largest_free_partition(nodes: &[(&NodeInfo, DeviceUse)]) -> Option<Name> {
    let free = nodes.iter().flat_map(|(info, used)| {
        let layout = &info.published().layout;
        let devices = layout.devices().iter().enumerate();
        devices.filter(|(index, device)| !device.consumes.is_empty() && used.is_free(layout, &whole(*index)))
    });
    let largest =
        free.max_by_key(|(_, device)| device.consumes.iter().map(|(_, amount)| i128::from(*amount)).sum::<i128>());
    largest.map(|(_, device)| device.label.clone())
}
