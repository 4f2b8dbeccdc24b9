//! How far the watch of each kind has got.
//!
//! Most kinds are watched from the start. ProvisioningRequests are watched only while an admission check needs them.
//! Pods are watched once it is known whether the pods outside the queues matter too.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::config::Settings;
use berth_model::jobs::{JobKind, SuspendMode};

use crate::watched_kind::{Demand, Observation, WatchedKind, watched_kinds};

/// The state of a watch that is started on demand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WatchState {
    Off,
    /// Its list has not begun. Any observation until then is left over from an earlier watch.
    Starting,
    Listing,
    Listed,
    /// The API server does not have the kind.
    Unserved,
}

#[derive(Default)]
pub(crate) struct Watches {
    /// The kinds that must be listed before anything is decided.
    pub(super) unlisted: BTreeSet<WatchedKind>,
    /// The kinds whose list is under way.
    pub(super) listing: BTreeSet<WatchedKind>,
    /// The kinds that the API server refuses to list.
    pub(crate) unreadable: BTreeSet<WatchedKind>,
    /// The kinds whose CRD is not installed.
    pub(super) unserved: BTreeSet<WatchedKind>,
    /// Those of [`WatchedKind::ON_DEMAND`] that are watched.
    pub(super) on_demand: BTreeMap<WatchedKind, WatchState>,
    /// Whether pods are kept even if they have nothing to do with a queue.
    pub(crate) keeps_all_pods: bool,
    pub(crate) has_listed_pods: bool,
    /// Whether the requests for devices have yet to be matched for the first time.
    pub(super) awaits_devices: bool,
}

impl Watches {
    /// From here on, every kind counts as not listed yet.
    pub(super) fn expect_lists(&mut self, settings: &Settings) {
        self.unlisted = watched_kinds(settings).filter(|kind| kind.only_name().is_none()).collect();
        self.unlisted.extend([WatchedKind::Pod, WatchedKind::Node]);
        self.awaits_devices = self.unlisted.contains(&WatchedKind::ResourceSlice);
        self.on_demand.values_mut().for_each(|state| *state = WatchState::Starting);
    }

    /// The kinds of which the store has taken in a whole list and every change since.
    pub(crate) fn complete_kinds(&self, settings: &Settings) -> Vec<WatchedKind> {
        let on_demand = self.on_demand.keys().copied().filter(|kind| self.is_listed(*kind));
        let is_complete =
            |kind: &WatchedKind| !self.unlisted.contains(kind) && !self.is_listing(*kind) && self.is_readable(*kind);
        // Whether a kind with only one watched object has been listed is not tracked.
        watched_kinds(settings).filter(|kind| kind.only_name().is_none()).chain(on_demand).filter(is_complete).collect()
    }

    /// Advances the state of an on-demand watch. Returns false if the observation is to be ignored.
    pub(super) fn accept(&mut self, kind: WatchedKind, observation: &Observation) -> bool {
        if !WatchedKind::ON_DEMAND.contains(&kind) {
            return true;
        }
        let state = match (self.state(kind), observation) {
            (WatchState::Starting, Observation::Listing | Observation::Resuming) => WatchState::Listing,
            (WatchState::Off | WatchState::Starting, _) => return false,
            (_, Observation::Listed) => WatchState::Listed,
            (_, Observation::Unserved) => WatchState::Unserved,
            _ => return true,
        };
        self.on_demand.insert(kind, state);
        self.has_listed_pods |= self.is_listed(WatchedKind::Pod);
        true
    }

    /// For a kind that is watched on demand.
    pub(crate) fn state(&self, kind: WatchedKind) -> WatchState {
        self.on_demand.get(&kind).copied().unwrap_or(WatchState::Off)
    }

    /// For a kind that is watched on demand.
    pub(crate) fn is_listed(&self, kind: WatchedKind) -> bool {
        self.state(kind) == WatchState::Listed
    }

    pub(crate) fn is_listing(&self, kind: WatchedKind) -> bool {
        self.listing.contains(&kind)
    }

    pub(crate) fn are_all_listed(&self) -> bool {
        self.unlisted.is_empty() && !self.awaits_devices
    }

    pub(crate) fn are_all_listed_but_pods(&self) -> bool {
        self.unlisted.iter().all(|kind| *kind == WatchedKind::Pod)
    }

    pub(crate) fn is_readable(&self, kind: WatchedKind) -> bool {
        !self.unreadable.contains(&kind)
    }

    /// Whether every kind can be listed that jobs of this kind depend on. If not, only those jobs are held up.
    pub(crate) fn can_read(&self, kind: &JobKind) -> bool {
        let runtimes = WatchedKind::training_runtimes().filter(|_| kind.uses_runtimes);
        let pods = (kind.suspend_mode == SuspendMode::GatePodGroups).then_some(WatchedKind::Pod);
        self.unreadable.is_empty()
            || runtimes.chain(pods).chain([WatchedKind::of_job(kind)]).all(|kind| self.is_readable(kind))
    }

    /// The on-demand watches that must be running.
    pub(crate) fn demanded(&self) -> impl Iterator<Item = Demand> {
        self.on_demand.keys().map(|&kind| (kind, kind != WatchedKind::Pod || self.keeps_all_pods))
    }
}
