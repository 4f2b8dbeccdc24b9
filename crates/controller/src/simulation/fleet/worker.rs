//! A worker with its own Berth, and the manager's link to it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use berth_api::config::Settings;
use berth_api::keys;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::site::Site;
use crate::controller::Controller;
use crate::remote::{Failure, RemoteKind, WorkerEvent};
use crate::simulation::api_server::to_object;
use crate::simulation::object_ext::ObjectExt;
use crate::simulation::rng::Rng;
use crate::watched_kind::{Observation, WatchedKind};

pub(super) struct Worker {
    pub(super) site: Site,
    settings: Arc<Settings>,
    controller: Controller,
    /// When each cut of the link began and ended, or will end.
    pub(super) cuts: Vec<[Timestamp; 2]>,
    /// What each watch of the manager has yet to deliver. A kind that is missing must be listed.
    pub(super) watches: BTreeMap<WatchedKind, VecDeque<Observation>>,
}

fn is_watched(kind: WatchedKind, object: &Value) -> bool {
    RemoteKind::Known(kind).label_selector("").is_none() || !object.label(keys::ORIGIN).is_empty()
}

impl Worker {
    pub(super) fn new(name: &'static str, cpus: u64, settings: &Arc<Settings>, now: Timestamp) -> Self {
        let (site, controller) =
            (Site::new(name, cpus, json!({}), now), Controller::new(settings.clone(), String::new(), now));
        let mut worker =
            Self { site, settings: settings.clone(), controller, cuts: Vec::new(), watches: BTreeMap::new() };
        worker.restart();
        worker
    }

    pub(super) fn restart(&mut self) {
        self.publish();
        self.controller = Controller::new(self.settings.clone(), String::new(), self.site.server.now);
        self.controller.lead();
        self.site.list_all(&mut self.controller, &self.settings);
    }

    pub(super) fn is_cut(&self) -> bool {
        self.cuts.last().is_some_and(|[_, end]| *end > self.site.server.now)
    }

    pub(super) fn publish(&mut self) {
        for revision in std::mem::take(&mut self.site.revisions) {
            self.controller.observe(revision.kind, revision.observation());
            if let Some(watch) =
                self.watches.get_mut(&revision.kind).filter(|_| is_watched(revision.kind, &revision.object))
            {
                watch.push_back(revision.observation());
            }
        }
    }

    /// Runs its controllers until they have nothing more to do at this moment.
    pub(super) fn settle(&mut self) {
        self.site.collect_garbage();
        self.site.run_jobs();
        loop {
            self.publish();
            self.controller.advance(self.site.server.now);
            let Some((ticket, request)) = self.controller.next_request(true) else { return };
            let outcome = self.site.serve(&request);
            self.controller.finish_request(ticket, outcome, self.site.server.now);
        }
    }

    /// What the link reports now. With `has_faults`, each watch lags and breaks on its own.
    pub(super) fn events(&mut self, rng: &mut Rng, has_faults: bool) -> Vec<WorkerEvent> {
        self.publish();
        let mut events = Vec::new();
        if self.is_cut() {
            events.extend(
                std::mem::take(&mut self.watches).into_keys().map(|kind| WorkerEvent::Broken(RemoteKind::Known(kind))),
            );
            events.push(WorkerEvent::Failed(Failure::of_connection("the link is cut")));
            return events;
        }
        for remote in RemoteKind::on_workers(&self.settings) {
            let RemoteKind::Known(kind) = remote else { continue };
            if has_faults && rng.percent(40) {
                continue;
            } else if has_faults && rng.percent(2) {
                events.extend(self.watches.remove(&kind).map(|_| WorkerEvent::Broken(remote)));
                continue;
            }
            let watch = self.watches.entry(kind).or_insert_with(|| {
                let objects = self.site.server.list(kind).filter(|object| is_watched(kind, object));
                let objects = objects.map(|object| Observation::Present(to_object(object)));
                [Observation::Listing].into_iter().chain(objects).chain([Observation::Listed]).collect()
            });
            events.extend(watch.drain(..).map(|observation| WorkerEvent::Observed(remote, observation)));
        }
        events
    }
}
