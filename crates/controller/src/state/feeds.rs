//! The kinds that only some decisions need. Pods and ProvisioningRequests are watched only while one does.

use std::collections::BTreeSet;

use berth_engine::Knowledge;

use super::{Observation, State};
use crate::lifecycle::conditions::EVICTED;
use crate::object::Source;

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

#[derive(Default)]
pub(super) struct Feeds([Feed; Source::ON_DEMAND.len()]);

impl Feeds {
    fn place(source: Source) -> Option<usize> {
        Source::ON_DEMAND.iter().position(|own| *own == source)
    }

    pub(super) fn of(&self, source: Source) -> Feed {
        Self::place(source).map_or(Feed::Off, |place| self.0[place])
    }

    pub(super) fn expect_lists(&mut self) {
        self.0.iter_mut().filter(|feed| **feed != Feed::Off).for_each(|feed| *feed = Feed::Awaited);
    }
}

impl State {
    /// Those of [`Source::ON_DEMAND`] that are to be watched now.
    pub(crate) fn demanded(&self) -> impl Iterator<Item = Source> {
        Source::ON_DEMAND.into_iter().filter(|source| self.feeds.of(*source) != Feed::Off)
    }

    /// Says whether the observation counts.
    pub(super) fn follow_feed(&mut self, source: Source, observation: &Observation) -> bool {
        let Some(place) = Feeds::place(source) else { return true };
        let before = self.feeds.0[place];
        self.feeds.0[place] = match (before, observation) {
            (Feed::Awaited, Observation::Listing) => Feed::Listing,
            (Feed::Off | Feed::Awaited, _) => return false,
            (_, Observation::Listed) => Feed::Listed,
            (_, Observation::Unserved) => Feed::Unserved,
            (feed, _) => feed,
        };
        if source == Source::ProvisioningRequest && self.feeds.0[place] != before {
            self.revisit_holders();
        }
        true
    }

    /// Has those looked at again whose checks or evictions depend on what is known of requests and nodes.
    pub(super) fn revisit_holders(&mut self) {
        let holders = self.workloads.iter().filter(|(_, record)| {
            let stored = &record.stored;
            stored.admission().is_some() && (stored.is(EVICTED) || !stored.status.admission_checks.is_empty())
        });
        let checks = self.setup.iter().filter(|(_, record)| record.source == Source::AdmissionCheck);
        let affected = BTreeSet::from_iter(holders.map(|(id, _)| *id).chain(checks.map(|(id, _)| *id)));
        affected.into_iter().for_each(|id| self.lanes.push(self.lane_of(id), id, self.now));
    }

    /// Switches feeds on and off, and tells the engine how much it knows.
    pub(super) fn adjust_feeds(&mut self) {
        let needs_pods = self.lodging.is_room_checked || !self.lodging.placed.is_empty();
        let demand = [true, needs_pods, self.provisioning.asks_autoscaler];
        for (place, (source, is_needed)) in Source::ON_DEMAND.into_iter().zip(demand).enumerate() {
            if is_needed == (self.feeds.0[place] == Feed::Off) {
                self.feeds.0[place] = if is_needed { Feed::Awaited } else { Feed::Off };
                self.directory.begin_list(source);
                self.directory.end_list(source).into_iter().for_each(|(id, key)| self.forget(source, id, &key));
            }
        }
        let knowledge = match [Source::Node, Source::Pod].map(|source| self.feeds.of(source) == Feed::Listed) {
            [true, true] => Knowledge::NodesAndPods,
            [true, false] => Knowledge::Nodes,
            [false, _] => Knowledge::Nothing,
        };
        if knowledge != self.engine.knowledge() {
            self.engine.set_knowledge(knowledge);
            self.lodging.untended.extend(&self.lodging.placed);
            self.revisit_holders();
        }
    }
}
