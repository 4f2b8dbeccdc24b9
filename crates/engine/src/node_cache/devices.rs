//! The devices of each node, and the ResourceClaims that have got some of them.
//!
//! A claim's devices count for as long as any of its pods does. An assumed pod that has no allocated claim yet counts
//! with what it needs.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use super::node_info::{Binding, NodeInfo, Occupancy, PodId, PodSetKey, View};
use super::{NodeCache, NodeIndex};
use crate::devices::{AllocatedDevice, Choice, DeviceNeeds, Load, NodeDevices};
use crate::{Footprint, Name, QueryId};

/// Chosen by the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClaimId(pub u64);

/// A ResourceClaim with devices of one node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AllocatedClaim {
    pub devices: Vec<AllocatedDevice>,
    /// The pods that it is reserved for. Without any on the node, it is about to give its devices back.
    pub pods: Vec<PodId>,
    /// Whether something other than a pod keeps it.
    pub is_kept: bool,
}

/// Who has devices that the engine has allocated itself.
#[derive(Clone, Copy, PartialEq)]
enum Holder {
    Pod(PodId),
    Assumed(PodSetKey),
    /// The claims that the pods of a set share.
    Shared(PodSetKey),
}

#[derive(Clone, Default)]
pub(super) struct DeviceState {
    published: Arc<NodeDevices>,
    claims: Vec<(ClaimId, Arc<AllocatedClaim>)>,
    /// Empty unless [`NodeCache::allocate_devices_itself`] was called.
    simulated: Vec<(Holder, Choice)>,
    /// This field and the flags below are as of the last call of [`NodeInfo::recount_devices`].
    now: Option<Load>,
    has_unused_claim: bool,
    pub(super) is_overbooked: bool,
}

static NO_DEVICES: LazyLock<DeviceState> = LazyLock::new(DeviceState::default);

impl NodeCache {
    /// Replaces the devices of all nodes. Until this is called, the devices that pods need are not checked.
    ///
    /// `is_lasting` says whether both the old and the new devices answer a query. A query that has just come or gone is
    /// used by no Workload, so a new ResourceClaimTemplate disturbs none.
    pub fn set_devices<'a>(
        &mut self,
        by_node: impl IntoIterator<Item = (&'a Name, &'a Arc<NodeDevices>)>,
        is_lasting: impl Fn(&QueryId) -> bool,
    ) {
        let mut new = BTreeMap::from_iter(by_node.into_iter().map(|(name, devices)| (self.index_of(name), devices)));
        let mut has_changed = !std::mem::replace(&mut self.knows_devices, true);
        for index in 0..self.infos.len() {
            let (new, info) = (new.remove(&index), &mut self.infos[index]);
            if new.is_none() && info.devices.is_none() {
                continue;
            }
            let (state, new) = (Arc::make_mut(info.devices.get_or_insert_default()), new.cloned().unwrap_or_default());
            let old = std::mem::replace(&mut state.published, new.clone());

            let differs = |one: &NodeDevices, other: &NodeDevices| {
                one.offers.iter().any(|(query, offers)| is_lasting(query) && other.offers.get(query) != Some(offers))
            };
            if old.layout != new.layout || differs(&old, &new) || differs(&new, &old) || state.now.is_none() {
                state.simulated.clear();
                state.now = None;
                has_changed = true;
                self.refresh(index);
            }
        }
        if has_changed {
            self.invalidate();
        }
    }

    /// Stores a claim on its node or, given None, removes it.
    pub fn set_claim(&mut self, id: ClaimId, node: &Name, claim: Option<AllocatedClaim>) {
        let index = self.index_of(node);
        let claims = &mut Arc::make_mut(self.infos[index].devices.get_or_insert_default()).claims;
        claims.retain(|(known, _)| *known != id);
        claims.extend(claim.map(|claim| (id, Arc::new(claim))));
        // The claim may have taken what a preemptor waits for.
        let has_nomination = self.infos[index].assumed.iter().any(|assumed| assumed.binding == Binding::Nominated);
        self.changes.infos.extend(has_nomination.then_some(index));
        self.refresh(index);
    }

    /// For simulations and forecasts, which have no kube-scheduler: from now on, a pod gets its devices as soon as it
    /// is admitted, and gives them back as soon as it is gone.
    pub fn allocate_devices_itself(&mut self) {
        if !std::mem::replace(&mut self.allocates_devices, true) {
            let with_devices = (0..self.infos.len()).filter(|&index| self.infos[index].devices.is_some());
            Vec::from_iter(with_devices).into_iter().for_each(|index| self.refresh(index));
        }
    }

    /// None if the pod needs no devices, or they are not checked.
    pub(super) fn device_needs<'a>(&self, footprint: &'a Footprint) -> Option<&'a DeviceNeeds> {
        footprint.devices.as_deref().filter(|_| self.knows_devices)
    }

    /// How many such pods get their devices on the node, up to `most`. `is_present` says that the view leaves out no pod.
    pub(super) fn device_fit(
        &self,
        index: NodeIndex,
        (view, is_present): (&View, bool),
        added: &mut dyn Iterator<Item = &(Arc<Footprint>, u32)>,
        (needs, most): (&DeviceNeeds, u32),
    ) -> u32 {
        let info = &self.infos[index];
        let Some(node) = &info.node else { return 0 };
        info.device_load(view, is_present, added).fit(node, info.published(), needs, most)
    }
}

impl DeviceState {
    pub(super) fn is_empty(&self) -> bool {
        self.claims.is_empty() && self.published.layout.devices().is_empty()
    }
}

impl NodeInfo {
    fn device_state(&self) -> &DeviceState {
        self.devices.as_deref().unwrap_or(&NO_DEVICES)
    }

    pub(super) fn published(&self) -> &NodeDevices {
        &self.device_state().published
    }

    pub(super) fn device_load(
        &self,
        view: &View,
        is_present: bool,
        added: &mut dyn Iterator<Item = &(Arc<Footprint>, u32)>,
    ) -> Cow<'_, Load> {
        let state = self.device_state();
        let is_as_counted = match view.occupancy {
            Occupancy::Now => is_present,
            Occupancy::AfterTermination => is_present && !self.has_terminating && !state.has_unused_claim,
            _ => false,
        };
        let mut load = match &state.now {
            Some(now) if is_as_counted => Cow::Borrowed(now),
            _ => Cow::Owned(self.count_devices(view)),
        };
        for (needs, pods) in added.filter_map(|(footprint, pods)| Some((footprint.devices.as_ref()?, *pods))) {
            load.to_mut().add(needs, pods);
        }
        load
    }

    fn pod(&self, id: PodId) -> Option<&super::BoundPod> {
        self.pods.iter().find(|(known, _)| *known == id).map(|(_, pod)| pod)
    }

    fn is_unused_claim(&self, claim: &AllocatedClaim) -> bool {
        !claim.is_kept && claim.pods.iter().all(|pod| self.pod(*pod).is_none())
    }

    fn count_devices(&self, view: &View) -> Load {
        let state = self.device_state();
        let (layout, mut load) = (&state.published.layout, Load::new(&state.published.layout));
        if view.occupancy == Occupancy::Empty {
            return load;
        }
        let counts_pod = |id: PodId| self.pod(id).is_some_and(|pod| view.counts(pod));
        let counts_unused = matches!(view.occupancy, Occupancy::Now | Occupancy::Bound);
        for (_, claim) in &state.claims {
            if claim.is_kept
                || claim.pods.iter().any(|pod| counts_pod(*pod))
                || (counts_unused && self.is_unused_claim(claim))
            {
                claim
                    .devices
                    .iter()
                    .filter_map(|device| layout.offer_for(device))
                    .for_each(|offer| load.used.take(layout, &offer));
            }
        }
        for (holder, choice) in &state.simulated {
            let keeps = |owner| self.assumed_of(owner).is_some_and(|assumed| view.keeps(assumed));
            let is_counted = match *holder {
                Holder::Pod(id) => counts_pod(id),
                Holder::Assumed(owner) => keeps(owner),
                Holder::Shared(owner) => keeps(owner) || self.pods_of(owner, |pod| view.counts(pod)) > 0,
            };
            choice.iter().filter(|_| is_counted).for_each(|offer| load.used.take(layout, offer));
        }
        for assumed in self.assumed.iter().filter(|assumed| view.keeps(assumed)) {
            let Some(needs) = &assumed.footprint.devices else { continue };
            let waiting = assumed.count.saturating_sub(self.served(assumed.owner, view));
            if self.holds(Holder::Shared(assumed.owner)) {
                load.add(&Arc::new(DeviceNeeds { per_pod: needs.per_pod.clone(), ..DeviceNeeds::default() }), waiting);
            } else {
                load.add(needs, waiting);
            }
        }
        load
    }

    fn holds(&self, holder: Holder) -> bool {
        self.device_state().simulated.iter().any(|(known, _)| *known == holder)
    }

    fn has_devices(&self, pod: PodId) -> bool {
        self.holds(Holder::Pod(pod)) || self.device_state().claims.iter().any(|(_, claim)| claim.pods.contains(&pod))
    }

    /// How many pods of the set, real or assumed, have their devices.
    fn served(&self, owner: PodSetKey, view: &View) -> u32 {
        let real =
            self.pods.iter().filter(|(id, pod)| pod.owner == Some(owner) && view.counts(pod) && self.has_devices(*id));
        let assumed = self.device_state().simulated.iter().filter(|(holder, _)| *holder == Holder::Assumed(owner));
        (real.count() + assumed.count()) as u32
    }

    /// Returns whether a pod might fit that did not fit before.
    pub(super) fn recount_devices(&mut self, allocates: bool) -> bool {
        if self.devices.is_none() {
            return false;
        }
        if allocates {
            self.give_back_devices();
            self.allocate_devices();
        }
        let now = self.count_devices(&View::new(Occupancy::Now, None));
        let is_overbooked = self.node.as_ref().is_some_and(|node| !now.expected(node, self.published()).1);
        let has_unused_claim = self.device_state().claims.iter().any(|(_, claim)| self.is_unused_claim(claim));
        let state = Arc::make_mut(self.devices.get_or_insert_default());
        let has_gained = state.now.as_ref().is_none_or(|before| now.has_gained_on(before));
        (state.now, state.is_overbooked, state.has_unused_claim) = (Some(now), is_overbooked, has_unused_claim);
        has_gained
    }

    /// Passes the devices of assumed pods on to the real pods that have come, and frees those that nobody needs.
    fn give_back_devices(&mut self) {
        let mut state = self.device_state().clone();
        state.claims.retain(|(_, claim)| !self.is_unused_claim(claim));
        for (id, pod) in self.pods.iter().filter(|(id, pod)| pod.footprint.devices.is_some() && !self.has_devices(*id))
        {
            let kept = state.simulated.iter_mut().find(|(holder, _)| Some(*holder) == pod.owner.map(Holder::Assumed));
            kept.into_iter().for_each(|(holder, _)| *holder = Holder::Pod(*id));
        }
        let mut kept = Vec::new();
        state.simulated.retain(|(holder, _)| match *holder {
            Holder::Pod(id) => self.pod(id).is_some(),
            Holder::Shared(owner) => self.assumed_of(owner).is_some() || self.pods_of(owner, |_| true) > 0,
            Holder::Assumed(owner) => {
                kept.push(owner);
                let open = self.assumed_of(owner).map_or(0, |assumed| assumed.open);
                kept.iter().filter(|known| **known == owner).count() <= open as usize
            }
        });
        self.devices = Some(Arc::new(state));
    }

    fn allocate_devices(&mut self) {
        let (Some(node), view) = (self.node.clone(), View::new(Occupancy::Now, None)) else { return };
        let real = self.pods.iter().filter(|(id, _)| !self.has_devices(*id));
        let mut waiting = Vec::from_iter(
            real.filter_map(|(id, pod)| Some((Holder::Pod(*id), pod.owner, pod.footprint.devices.clone()?))),
        );
        for assumed in self.assumed.iter().filter(|assumed| assumed.binding != Binding::Nominated) {
            let Some(needs) = &assumed.footprint.devices else { continue };
            let coming = waiting.iter().filter(|(_, owner, _)| *owner == Some(assumed.owner)).count() as u32;
            let pods = assumed.count.saturating_sub(self.served(assumed.owner, &view) + coming).min(assumed.open);
            waiting.extend((0..pods).map(|_| (Holder::Assumed(assumed.owner), Some(assumed.owner), needs.clone())));
        }
        let mut used = self.count_devices(&view).used;
        let state = Arc::make_mut(self.devices.get_or_insert_default());
        for (holder, owner, needs) in waiting {
            let shared = owner
                .map(Holder::Shared)
                .filter(|shared| !needs.shared.is_empty() && state.simulated.iter().all(|(known, _)| known != shared));
            for (holder, requests) in
                shared.map(|shared| (shared, &needs.shared)).into_iter().chain([(holder, &needs.per_pod)])
            {
                let choice = state.published.allocate(&node, &mut used, requests);
                state.simulated.extend(choice.map(|choice| (holder, choice)));
            }
        }
    }
}
