//! The watches of all kinds, joined into one stream of observations.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use berth_api::config::Settings;
use kube::Client;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};

use super::watcher::{Delivery, Position, Shared, Watcher};
use crate::watched_kind::{Demand, Observation, WatchedKind, watched_kinds};

/// With this many observations unread, the watches stop reading and the API server buffers.
const BUFFER_SIZE: usize = 256;

type Observed = (WatchedKind, Observation);

/// A set of running watches. Dropping it ends them, and discards the observations that have not been received.
pub(crate) struct Watches {
    shared: Shared,
    received: mpsc::Receiver<Delivery>,
    tasks: JoinSet<()>,
    on_demand: BTreeMap<Demand, AbortHandle>,
    /// How far each kind has been received.
    positions: BTreeMap<WatchedKind, Position>,
}

impl Watches {
    pub(crate) fn start(client: &Client, settings: &Settings) -> Self {
        Self::of(client, &settings.namespace, watched_kinds(settings))
    }

    /// `namespace` is the namespace that Berth runs in.
    pub(crate) fn of(client: &Client, namespace: &str, sources: impl Iterator<Item = WatchedKind>) -> Self {
        let ((sender, received), (workloads_listed, was_restored)) = (mpsc::channel(BUFFER_SIZE), Default::default());
        let shared =
            Shared { client: client.clone(), namespace: namespace.to_owned(), sender, workloads_listed, was_restored };
        let (tasks, on_demand, positions) = Default::default();
        let mut watches = Self { shared, received, tasks, on_demand, positions };
        sources.for_each(|source| drop(watches.spawn(source, None)));
        watches
    }

    /// New watches, each of which first catches up with all that is stored by now. The `resumable` kinds may do that from
    /// the last observation that was received. The others are listed.
    pub(crate) fn restart(self, settings: &Settings, resumable: &[WatchedKind]) -> Self {
        let earlier = |kind| self.positions.get(&kind).copied().filter(|_| resumable.contains(&kind));
        let mut new = Self::of(&self.shared.client, &settings.namespace, std::iter::empty());
        watched_kinds(settings).for_each(|kind| drop(new.spawn(kind, earlier(kind))));
        for &demand in self.on_demand.keys().filter(|(kind, _)| resumable.contains(kind)) {
            let task = new.spawn(demand.0, earlier(demand.0));
            new.on_demand.insert(demand, task);
        }
        new
    }

    fn spawn(&mut self, source: WatchedKind, earlier: Option<Position>) -> AbortHandle {
        self.tasks.spawn(Watcher::new(self.shared.clone(), source).run(earlier))
    }

    /// Whether the resourceVersion has gone back, as after a restore of etcd. No earlier observation can then be relied
    /// on.
    pub(crate) fn was_restored(&self) -> bool {
        self.shared.was_restored.load(Ordering::Relaxed)
    }

    /// Starts and stops on-demand watches, so that exactly those in `demand` run.
    pub(crate) fn set_on_demand(&mut self, demand: &[Demand]) {
        self.on_demand.extract_if(.., |running, _| !demand.contains(running)).for_each(|(_, task)| task.abort());
        while self.tasks.try_join_next().is_some() {}
        for &wanted in demand {
            if !self.on_demand.contains_key(&wanted) {
                let task = self.spawn(wanted.0, None);
                self.on_demand.insert(wanted, task);
            }
        }
    }

    /// Waits until a watch has news, and appends all observations that are ready. A bookmark adds none.
    ///
    /// Taking all of them matters: a `Resuming` left over from a watch that is then replaced would pass for the new one's.
    pub(crate) async fn receive(&mut self, into: &mut Vec<Observed>) {
        let mut deliveries = Vec::new();
        self.received.recv_many(&mut deliveries, BUFFER_SIZE).await;
        for Delivery { kind, observation, position } in deliveries {
            match position {
                Some(position) => self.positions.insert(kind, position),
                None => self.positions.remove(&kind),
            };
            into.extend(observation.map(|observation| (kind, observation)));
        }
    }
}
