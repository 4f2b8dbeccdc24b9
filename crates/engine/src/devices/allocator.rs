//! Chooses devices on one node as kube-scheduler does: for one pod at a time, the first devices that are free.
//!
//! Berth sends a pod to a node, but cannot choose its devices. Nor can it know in which order kube-scheduler will take
//! the pods, or the ResourceSlices. So where pods with different needs wait for the same node, they count as fitting
//! only if no order is found in which one of them would get no devices.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashSet};

use super::{
    CounterAmount, DeviceLayout, DeviceNeeds, DeviceOption, DeviceRequest, MAX_DEVICES_OF_CLAIM, NodeDevices, Offer,
};
use crate::Node;

/// After trying this many devices for one pod, the pod counts as not fitting.
const MAX_TRIES: u32 = 2000;
/// Few pods have more than one claim.
const MAX_DEVICES_OF_POD: usize = 256;
/// How many pods are placed, at most, in the search for an order that leaves one without devices.
const MAX_STEPS: u32 = 1000;

/// The devices that one pod gets.
pub(crate) type Choice = Vec<Offer>;

/// What is in use of a node's devices.
#[derive(Clone)]
pub(crate) struct DeviceUse {
    /// By counter.
    left: Vec<i64>,
    /// By device.
    users: Vec<u32>,
    /// By physical device.
    parent_users: Vec<u32>,
}

impl DeviceUse {
    pub(crate) fn new(layout: &DeviceLayout) -> Self {
        let parents = layout.devices.iter().map(|device| device.parent as usize + 1).max().unwrap_or(0);
        Self { left: layout.counters.clone(), users: vec![0; layout.devices.len()], parent_users: vec![0; parents] }
    }

    pub(crate) fn is_free(&self, layout: &DeviceLayout, offer: &Offer) -> bool {
        let device = &layout.devices[offer.device as usize];
        let has =
            |amounts: &[CounterAmount]| amounts.iter().all(|&(counter, amount)| self.left[counter as usize] >= amount);
        let is_usable =
            if self.users[offer.device as usize] == 0 { has(&device.consumes) } else { device.capacities.is_some() };
        is_usable && has(&offer.share)
    }

    pub(crate) fn is_used(&self, offer: &Offer) -> bool {
        self.users[offer.device as usize] > 0
    }

    pub(crate) fn take(&mut self, layout: &DeviceLayout, offer: &Offer) {
        self.change(layout, offer, 1);
    }

    fn change(&mut self, layout: &DeviceLayout, offer: &Offer, by: i32) {
        let (device, users) = (&layout.devices[offer.device as usize], &mut self.users[offer.device as usize]);
        let was_unused = *users == 0;
        *users = users.saturating_add_signed(by);
        let consumed = if was_unused || *users == 0 { &device.consumes[..] } else { &[] };
        for &(counter, amount) in consumed.iter().chain(&offer.share) {
            let left = &mut self.left[counter as usize];
            *left = left.saturating_sub(amount.saturating_mul(by.into()));
        }
        let parent_users = &mut self.parent_users[device.parent as usize];
        *parent_users = parent_users.saturating_add_signed(by);
    }

    /// How many physical devices nobody uses any part of.
    fn whole(&self) -> usize {
        self.parent_users.iter().filter(|users| **users == 0).count()
    }
}

/// The search for the devices of one pod.
struct Search<'a> {
    node: &'a Node,
    devices: &'a NodeDevices,
    used: &'a mut DeviceUse,
    first_slice: u32,
    chosen: Vec<(&'a Offer, &'a DeviceOption)>,
    tries: u32,
}

impl<'a> Search<'a> {
    /// On success the devices stay taken.
    fn serve(&mut self, requests: &'a [DeviceRequest]) -> bool {
        let Some((request, rest)) = requests.split_first() else { return true };
        if request.is_provided_by(self.node) {
            return self.serve(rest);
        }
        request.options.iter().any(|option| {
            let offers = self.devices.offers_for(option);
            let count = option.count.map_or(offers.len().max(1), |count| count as usize);
            let free = offers.iter().filter(|offer| self.used.is_free(&self.devices.layout, offer));
            count <= MAX_DEVICES_OF_CLAIM
                && self.chosen.len() + count <= MAX_DEVICES_OF_POD
                && free.take(count).count() == count
                && self.pick((option, offers), (0, count), rest)
        })
    }

    /// Takes `count` more of the offers, from the position `from` on, and then serves the `rest`.
    fn pick(
        &mut self,
        (option, offers): (&'a DeviceOption, &'a [Offer]),
        (from, count): (usize, usize),
        rest: &'a [DeviceRequest],
    ) -> bool {
        if count == 0 {
            return self.serve(rest);
        }
        let layout = &*self.devices.layout;
        let first = offers.partition_point(|offer| layout.devices[offer.device as usize].slice < self.first_slice);
        for position in from..=offers.len() - count {
            let offer = &offers[(first + position) % offers.len()];
            if !self.used.is_free(layout, offer) || !self.meets_constraints(offer, option) {
                continue;
            }
            self.tries += 1;
            if self.tries > MAX_TRIES {
                return false;
            }
            self.used.take(layout, offer);
            self.chosen.push((offer, option));
            if self.pick((option, offers), (position + 1, count - 1), rest) {
                return true;
            }
            self.chosen.pop();
            self.used.change(layout, offer, -1);
        }
        false
    }

    fn meets_constraints(&self, offer: &Offer, option: &DeviceOption) -> bool {
        option.constraints.iter().all(|constraint| {
            let values = self.devices.attributes.get(&constraint.attribute);
            let value_of = |offer: &Offer| *values?.get(offer.device as usize)?;
            let mut others = self.chosen.iter().filter(|(_, other)| other.constraints.contains(constraint));
            value_of(offer).is_some()
                && others.all(|(other, _)| (value_of(other) == value_of(offer)) != constraint.is_distinct)
        })
    }
}

impl DeviceRequest {
    pub(crate) fn is_provided_by(&self, node: &Node) -> bool {
        self.resource.as_ref().is_some_and(|resource| node.allocatable(resource) > 0)
    }
}

impl NodeDevices {
    pub(crate) fn offers_for(&self, option: &DeviceOption) -> &[Offer] {
        self.offers.get(&option.query).map_or(&[], |offers| offers)
    }

    /// Takes devices for the requests. None, with nothing taken, if there are too few.
    pub(crate) fn allocate(&self, node: &Node, used: &mut DeviceUse, requests: &[DeviceRequest]) -> Option<Choice> {
        let mut search = Search { node, devices: self, used, first_slice: 0, chosen: Vec::new(), tries: 0 };
        search.serve(requests).then(|| search.chosen.iter().map(|(offer, _)| (*offer).clone()).collect())
    }

    /// Takes devices for one pod. The first pod of a set also gets the devices that all share.
    fn allocate_pod(
        &self,
        node: &Node,
        used: &mut DeviceUse,
        (needs, is_first): (&DeviceNeeds, bool),
        first_slice: u32,
    ) -> bool {
        let mut search = Search { node, devices: self, used, first_slice, chosen: Vec::new(), tries: 0 };
        (!is_first || search.serve(&needs.shared)) && search.serve(&needs.per_pod)
    }

    /// Takes devices for up to so many pods, and returns for how many there were any.
    fn allocate_pods(&self, node: &Node, used: &mut DeviceUse, needs: &DeviceNeeds, pods: u32) -> u32 {
        (0..pods).take_while(|pod| self.allocate_pod(node, used, (needs, *pod == 0), 0)).count() as u32
    }
}

/// The search for an order of pods and ResourceSlices in which some pod gets no devices.
struct OrderSearch<'a> {
    node: &'a Node,
    devices: &'a NodeDevices,
    kinds: &'a [(&'a DeviceNeeds, u32)],
    slices: u32,
    seen: FxHashSet<u64>,
    steps: u32,
}

impl OrderSearch<'_> {
    /// `served` says how many pods of each kind have their devices.
    fn strands_a_pod(&mut self, used: &DeviceUse, served: &mut [u32]) -> bool {
        let (kinds, slices) = (self.kinds, self.slices);
        if !self.seen.insert(FxBuildHasher.hash_one((&used.users, &*served))) {
            return false;
        }
        for (kind, slice) in (0..kinds.len()).flat_map(|kind| (0..slices).map(move |slice| (kind, slice))) {
            if served[kind] == kinds[kind].1 || self.steps == MAX_STEPS {
                continue;
            }
            self.steps += 1;
            let (mut used, is_first) = (used.clone(), served[kind] == 0);
            served[kind] += 1;
            if !self.devices.allocate_pod(self.node, &mut used, (kinds[kind].0, is_first), slice)
                || self.strands_a_pod(&used, served)
            {
                return true;
            }
            served[kind] -= 1;
        }
        false
    }
}

/// What is allocated on a node, and the pods that are yet to get their devices there.
#[derive(Clone)]
pub(crate) struct Load {
    pub(crate) used: DeviceUse,
    /// Each with a number of pods. No two are equal.
    waiting: Vec<(Arc<DeviceNeeds>, u32)>,
}

impl Load {
    pub(crate) fn new(layout: &DeviceLayout) -> Self {
        Self { used: DeviceUse::new(layout), waiting: Vec::new() }
    }

    pub(crate) fn add(&mut self, needs: &Arc<DeviceNeeds>, pods: u32) {
        match self.waiting.iter_mut().find(|(known, _)| known == needs) {
            Some((_, known)) => *known = known.saturating_add(pods),
            None => self.waiting.extend((pods > 0).then(|| (needs.clone(), pods))),
        }
    }

    fn waiting_with(&self, needs: &DeviceNeeds) -> u32 {
        self.waiting.iter().find(|(known, _)| **known == *needs).map_or(0, |(_, pods)| *pods)
    }

    /// Whether a pod might fit now that did not fit `before`.
    pub(crate) fn has_gained_on(&self, before: &Self) -> bool {
        self.used.users.iter().zip(&before.used.users).any(|(now, before)| now < before)
            || before.waiting.iter().any(|(needs, pods)| self.waiting_with(needs) < *pods)
    }

    /// What will be in use once the waiting pods have their devices, and whether all of them get any.
    pub(crate) fn expected(&self, node: &Node, devices: &NodeDevices) -> (DeviceUse, bool) {
        let (mut used, mut fits) = (self.used.clone(), true);
        for (needs, pods) in &self.waiting {
            fits &= devices.allocate_pods(node, &mut used, needs, *pods) == *pods;
        }
        (used, fits)
    }

    /// How many more such pods get their devices, up to `most`.
    pub(crate) fn fit(&self, node: &Node, devices: &NodeDevices, needs: &DeviceNeeds, most: u32) -> u32 {
        let alike = self.waiting_with(needs);
        let in_all = devices.allocate_pods(node, &mut self.used.clone(), needs, alike.saturating_add(most));
        let (mut low, mut high) = (0, in_all.saturating_sub(alike));
        let mut kinds = Vec::from_iter(
            self.waiting.iter().map(|(other, pods)| (&**other, *pods)).filter(|(other, _)| *other != needs),
        );
        if kinds.is_empty() {
            return high;
        }
        while low < high {
            let pods = (low + 1).midpoint(high);
            kinds.push((needs, alike + pods));
            (low, high) = if self.fits_in_any_order(node, devices, &kinds) { (pods, high) } else { (low, pods - 1) };
            kinds.pop();
        }
        low
    }

    /// Tries each kind of pod last, with the others packed and with the others spread. Then it tries all orders, as far
    /// as there is time for.
    fn fits_in_any_order(&self, node: &Node, devices: &NodeDevices, kinds: &[(&DeviceNeeds, u32)]) -> bool {
        let slices = devices.layout.devices.last().map_or(1, |last| last.slice + 1);
        let fits = |first: usize, stride: u32| {
            let (mut used, order) = (self.used.clone(), kinds[first..].iter().chain(&kinds[..first]));
            let mut pods = order.flat_map(|(needs, pods)| (0..*pods).map(move |pod| (*needs, pod == 0))).zip(0..);
            pods.all(|((needs, is_first), turn)| {
                devices.allocate_pod(node, &mut used, (needs, is_first), turn * stride % slices)
            })
        };
        let mut search = OrderSearch { node, devices, kinds, slices, seen: FxHashSet::default(), steps: 0 };
        (0..kinds.len()).all(|first| fits(first, 0) && fits(first, 1))
            && !search.strands_a_pod(&self.used, &mut vec![0; kinds.len()])
    }

    /// Lower for a node that is better for such a pod: how many whole devices the pod would break into, and how many the
    /// node has.
    pub(crate) fn looseness(&self, node: &Node, devices: &NodeDevices, needs: &DeviceNeeds) -> (usize, usize) {
        let (mut used, _) = self.expected(node, devices);
        let whole = used.whole();
        devices.allocate_pods(node, &mut used, needs, 1);
        (whole - used.whole(), whole)
    }
}
