//! Lists and watches. Each kind keeps its own order, and lags and breaks on its own.

use std::collections::VecDeque;

use super::coverage::Fault;
use super::process::ProcessId;
use super::server::{Revision, on_the_wire};
use super::world::{Action, SECOND, World};
use crate::watched_kind::WatchedKind;
use crate::watched_kind::{Observation, watched_kinds};

#[derive(Default)]
pub(super) struct Feed {
    /// None until the kind is listed.
    undelivered: Option<VecDeque<Observation>>,
    is_planned: bool,
}

impl World {
    /// Discards whatever the process has not been told yet.
    pub(super) fn start_feeds(&mut self, id: ProcessId) {
        let demanded = Vec::from_iter(self.processes[&id].controller.demanded().into_iter().map(|(source, _)| source));
        watched_kinds(&self.scenario.settings.clone()).chain(demanded).for_each(|source| self.start_feed(id, source));
    }

    fn start_feed(&mut self, id: ProcessId, source: WatchedKind) {
        // Kinds without any object roll no dice, so that the seeds that are kept as tests keep their stories.
        let is_empty = matches!(
            source,
            WatchedKind::Topology | WatchedKind::ProvisioningRequestConfig | WatchedKind::Node | WatchedKind::Pod
        );
        if source == WatchedKind::UsagePage && !self.scenario.keeps_books {
            return self.processes.get_mut(&id).unwrap().controller.observe(source, Observation::Unreadable);
        }
        if source == WatchedKind::DeviceClass || source.is_only_advisory() || (is_empty && !self.scenario.has_nodes) {
            let controller = &mut self.processes.get_mut(&id).unwrap().controller;
            return [Observation::Listing, Observation::Listed]
                .into_iter()
                .for_each(|step| controller.observe(source, step));
        }
        self.feed(id, source).undelivered = None;
        self.plan_delivery(id, source);
    }

    /// A feed that is no longer demanded goes on, as what is left of a watch may.
    pub(super) fn meet_demand(&mut self, id: ProcessId) {
        let process = self.processes.get_mut(&id).unwrap();
        let demanded = process.controller.demanded();
        let before = std::mem::replace(&mut process.demanded, demanded.clone());
        for (source, _) in demanded.into_iter().filter(|own| !before.contains(own)) {
            self.start_feed(id, source);
            // A kind without objects is listed at once, and no delivery would wake the process to act on that.
            self.wake_after(id, 1);
        }
    }

    fn feed(&mut self, id: ProcessId, source: WatchedKind) -> &mut Feed {
        self.processes.get_mut(&id).unwrap().feeds.entry(source).or_default()
    }

    fn plan_delivery(&mut self, id: ProcessId, source: WatchedKind) {
        let feed = self.feed(id, source);
        let is_starting = feed.undelivered.is_none();
        if !std::mem::replace(&mut feed.is_planned, true) {
            let longest = if !is_starting && self.strikes(Fault::LateEvents) { 20 * SECOND } else { 20 };
            let delay = self.dice.delay(longest);
            self.plan(delay, Action::Deliver(id, source));
        }
    }

    pub(super) fn broadcast(&mut self, revision: &Revision) {
        let object = on_the_wire(&revision.object);
        let observation = if revision.is_gone { Observation::Deleted(object) } else { Observation::Present(object) };
        for id in self.processes.keys().copied().collect::<Vec<_>>() {
            if let Some(undelivered) = &mut self.feed(id, revision.source).undelivered {
                undelivered.push_back(observation.clone());
                self.plan_delivery(id, revision.source);
            }
        }
    }

    pub(super) fn deliver(&mut self, id: ProcessId, source: WatchedKind) {
        if !self.processes.contains_key(&id) {
            return;
        }
        let mut undelivered = std::mem::take(self.feed(id, source)).undelivered.unwrap_or_else(|| {
            let objects = self.server.list(source).map(|object| Observation::Present(on_the_wire(object)));
            [Observation::Listing].into_iter().chain(objects).chain([Observation::Listed]).collect()
        });
        let count = undelivered.len().min(self.dice.pick(&[1, 4, usize::MAX]));
        for observation in undelivered.drain(..count) {
            let mut times = 1;
            if let Observation::Present(object) | Observation::Deleted(object) = &observation {
                let meta = &object.meta;
                self.checkers.pods.note_seen(id, source, &meta.name);
                self.trace(format_args!("process {id} sees {source:?} {} @{}", meta.name, meta.resource_version));
                times += usize::from(self.strikes(Fault::RepeatedEvent));
            } else {
                self.trace(format_args!("process {id}: {source:?} {observation:?}"));
            }
            let controller = &mut self.processes.get_mut(&id).unwrap().controller;
            std::iter::repeat_n(observation, times).for_each(|observation| controller.observe(source, observation));
        }
        self.wake_soon(id);
        if self.strikes(Fault::MissedEvents) {
            self.feed(id, source).is_planned = true;
            let outage = self.dice.delay(10 * SECOND);
            return self.plan(outage, Action::Deliver(id, source));
        }
        let has_more = !undelivered.is_empty();
        self.feed(id, source).undelivered = Some(undelivered);
        if has_more {
            self.plan_delivery(id, source);
        }
    }
}
