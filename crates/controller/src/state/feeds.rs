//! The kinds that are watched on demand: ProvisioningRequests only while a check needs them, and pods once it is known
//! whether those outside the queues matter too.
//!
//! A kind of job that cannot be listed holds up only its own jobs.

use std::collections::BTreeSet;

use berth_engine::Synced;
use berth_model::jobs::{JobKind, SuspendMode};

use super::lanes::Lane;
use super::{Observation, State};
use crate::object::Object;
use crate::source::Source;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Feed {
    #[default]
    Off,
    /// Whatever comes before its list begins is left over from an earlier watch.
    Awaited,
    Listing,
    Listed,
    /// The API server does not have the kind.
    Unserved,
}

/// A kind to watch, and whether all its objects are needed. When that changes, the kind must be listed anew.
pub(crate) type Demand = (Source, bool);

#[derive(Default)]
pub(super) struct Feeds {
    on_demand: [Feed; Source::ON_DEMAND.len()],
    /// Whether pods matter even if they have nothing to do with a queue.
    pub(super) keeps_all_pods: bool,
    has_listed_pods: bool,
    pub(super) unreadable: BTreeSet<Source>,
}

impl Feeds {
    fn place(source: Source) -> Option<usize> {
        Source::ON_DEMAND.iter().position(|own| *own == source)
    }

    pub(super) fn of(&self, source: Source) -> Feed {
        Self::place(source).map_or(Feed::Off, |place| self.on_demand[place])
    }

    pub(super) fn awaits_first_pods(&self) -> bool {
        !self.has_listed_pods
    }

    pub(super) fn are_all_readable(&self) -> bool {
        self.unreadable.is_empty()
    }

    pub(super) fn is_readable(&self, source: Source) -> bool {
        !self.unreadable.contains(&source)
    }

    pub(super) fn expect_lists(&mut self) {
        self.on_demand.iter_mut().filter(|feed| **feed != Feed::Off).for_each(|feed| *feed = Feed::Awaited);
    }
}

impl State {
    /// Those of [`Source::ON_DEMAND`] that are to be watched now.
    pub(crate) fn demanded(&self) -> impl Iterator<Item = Demand> {
        let watched = Source::ON_DEMAND.into_iter().filter(|source| self.feeds.of(*source) != Feed::Off);
        watched.map(|source| (source, source != Source::Pod || self.feeds.keeps_all_pods))
    }

    pub(super) fn is_of_interest(&self, pod: &Object) -> bool {
        self.feeds.keeps_all_pods || self.may_be_queued(pod)
    }

    /// Whether all is known that the jobs of this kind depend on.
    pub(super) fn can_read(&self, kind: &JobKind) -> bool {
        let runtimes = Source::training_runtimes().filter(|_| kind.uses_runtimes);
        let pods = (kind.suspend_mode == SuspendMode::GatePodGroups).then_some(Source::Pod);
        self.feeds.are_all_readable()
            || runtimes.chain(pods).chain([Source::of_job(kind)]).all(|source| self.feeds.is_readable(source))
    }

    pub(super) fn set_readable(&mut self, source: Source, is_readable: bool) {
        let unreadable = &mut self.feeds.unreadable;
        if if is_readable { unreadable.remove(&source) } else { unreadable.insert(source) } {
            self.gangs.review_all();
            for id in BTreeSet::from_iter(self.workloads.keys().chain(self.jobs.keys()).copied()) {
                self.place(id);
                self.lanes.push(Lane::Urgent, id, self.now);
            }
        }
    }

    /// Says whether the observation counts.
    pub(super) fn follow_feed(&mut self, source: Source, observation: &Observation) -> bool {
        let Some(place) = Feeds::place(source) else { return true };
        let before = self.feeds.on_demand[place];
        self.feeds.on_demand[place] = match (before, observation) {
            (Feed::Awaited, Observation::Listing) => Feed::Listing,
            (Feed::Off | Feed::Awaited, _) => return false,
            (_, Observation::Listed) => Feed::Listed,
            (_, Observation::Unserved) => Feed::Unserved,
            (feed, _) => feed,
        };
        self.feeds.has_listed_pods |= self.feeds.of(Source::Pod) == Feed::Listed;
        if source != Source::Node && self.feeds.on_demand[place] != before {
            self.revisit_holders();
        }
        true
    }

    /// Has those looked at again whose checks or evictions depend on what is known of requests, pods and nodes.
    pub(super) fn revisit_holders(&mut self) {
        let holders = self.workloads.iter().filter(|(_, record)| {
            let stored = &record.stored;
            stored.admission().is_some() && (stored.is_releasing_quota() || !stored.status.admission_checks.is_empty())
        });
        let checks = self.setup.iter().filter(|(_, record)| record.source == Source::AdmissionCheck);
        let affected = BTreeSet::from_iter(holders.map(|(id, _)| *id).chain(checks.map(|(id, _)| *id)));
        affected.into_iter().for_each(|id| self.lanes.push(self.lane_of(id), id, self.now));
    }

    /// Switches feeds on and off, and tells the engine how much it knows.
    pub(super) fn adjust_feeds(&mut self) {
        let keeps_all_pods = self.lodging.is_room_checked || !self.lodging.placed.is_empty();

        // Until the rest is known, so is not which pods are needed.
        let needs_pods = self.knows_all_but_pods() || self.feeds.of(Source::Pod) != Feed::Off;

        let has_changed = std::mem::replace(&mut self.feeds.keeps_all_pods, keeps_all_pods) != keeps_all_pods;
        let demand = [true, needs_pods, self.provisioning.needs_watch()];
        for (place, (source, is_needed)) in Source::ON_DEMAND.into_iter().zip(demand).enumerate() {
            if is_needed == (self.feeds.on_demand[place] == Feed::Off) {
                self.feeds.on_demand[place] = if is_needed { Feed::Awaited } else { Feed::Off };
                self.directory.begin_list(source);
                self.directory.end_list(source).into_iter().for_each(|(id, key)| self.forget(source, id, &key));
            } else if is_needed && source == Source::Pod && has_changed {
                self.feeds.on_demand[place] = Feed::Awaited;
            }
        }
        let knowledge = match [Source::Node, Source::Pod].map(|source| self.feeds.of(source) == Feed::Listed) {
            [true, true] if keeps_all_pods => Synced::NodesAndPods,
            [true, _] => Synced::Nodes,
            [false, _] => Synced::Nothing,
        };
        if knowledge != self.engine.synced() {
            self.engine.set_synced(knowledge);
            self.pod_charges.recount_all();
            self.lodging.untended.extend(&self.lodging.placed);
            self.revisit_holders();
        }
    }
}
