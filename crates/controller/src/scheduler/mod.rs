//! Keeps the engine in step with the store, and holds the engine's decisions until they are stored.
//!
//! The scheduler sends no request and queues no key. It reports what it has decided as a [`Change`], and the
//! reconcilers write it. Each field of [`Scheduler`] may use the fields that are declared above it.

mod accounts;
mod cache;
mod decisions;
pub(crate) mod dependencies;
mod devices;
mod elastic_gates;
pub(crate) mod engine_input;
mod nodes;
pub(crate) mod notice;
mod placement;
mod pod_charges;
mod pods;
mod preemption_messages;
mod queue_usage;
mod resource_quotas;
mod runs;
mod shared_claims;
mod topology_gates;
mod unused_room;
mod usage;

use std::sync::Arc;

use berth_api::config::Settings;
use berth_engine::{Engine, Synced};
use berth_model::unavailable_nodes::UnavailablePools;
use jiff::Timestamp;

use self::cache::Cache;
pub(crate) use self::cache::{Entry, QueueState, Relocation};
use self::dependencies::DependencyTracker;
use self::elastic_gates::ElasticGates;
use self::nodes::NodeTracker;
pub(crate) use self::nodes::has_failed;
use self::placement::Placement;
pub(crate) use self::pod_charges::FullPodSets;
use self::pod_charges::PodCharges;
use self::pods::PodTracker;
pub(crate) use self::queue_usage::{QueueTotals, ResourceTotals};
pub(crate) use self::runs::RunRecorder;
use self::unused_room::UnusedRoom;
use crate::change::{Change, Changes};
use crate::ids::WorkloadId;
use crate::queue::{Events, InFlight, ObjectEvent, next_second};
use crate::store::Store;
use crate::watched_kind::WatchedKind;

/// What the scheduler is given to work with.
pub(crate) struct Context<'a> {
    pub(crate) store: &'a Store,
    pub(crate) in_flight: &'a InFlight,
    pub(crate) events: &'a mut Events,
    pub(crate) changes: &'a mut Changes,
    pub(crate) is_leading: bool,
}

impl Context<'_> {
    fn report(&mut self, change: Change) {
        self.changes.push_back(change);
    }

    fn record_event(&mut self, event: ObjectEvent) {
        self.events.push(event, self.store.now);
    }

    fn is_deciding(&self) -> bool {
        self.is_leading && self.store.watches.are_all_listed()
    }
}

pub(crate) struct Scheduler {
    pub(crate) cache: Cache,
    nodes: NodeTracker,
    pub(crate) pods: PodTracker,
    pub(crate) placement: Placement,
    pub(crate) pod_charges: PodCharges,
    elastic_gates: ElasticGates,
    pub(crate) dependencies: DependencyTracker,
    unused_room: UnusedRoom,
}

impl Scheduler {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            cache: Cache::new(settings),
            nodes: NodeTracker::default(),
            pods: PodTracker::default(),
            placement: Placement::default(),
            pod_charges: PodCharges::default(),
            elastic_gates: ElasticGates::default(),
            dependencies: DependencyTracker::default(),
            unused_room: UnusedRoom::default(),
        }
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.cache.engine
    }

    pub(crate) fn entry(&self, id: WorkloadId) -> &Entry {
        self.cache.entry(id)
    }

    pub(crate) fn on_change(&mut self, change: &Change, cx: &mut Context) {
        self.nodes.on_change(change, &mut self.cache.engine, cx);
        devices::on_change(change, &mut self.cache.engine, cx.store);
        self.cache.on_change(change, cx);
        self.pods.on_change(change, &mut self.cache.engine, cx);
        self.placement.on_change(change, cx.store);
        self.pod_charges.on_change(change, cx.store);
        self.elastic_gates.on_change(change, cx.store);
        self.dependencies.on_change(change, &mut self.cache.engine, cx);
        self.unused_room.on_change(change, cx.store);
    }

    /// Whether pods that have nothing to do with a queue must be kept too, for the room that they take.
    pub(crate) fn needs_all_pods(&self, store: &Store) -> bool {
        store.setup.checks_room || self.placement.has_topology_assignments()
    }

    /// A number that rises with each change of the nodes. None until the nodes and all other kinds are known.
    pub(crate) fn node_generation(&self, store: &Store) -> Option<u64> {
        let is_known = store.watches.are_all_listed() && self.engine().synced() > Synced::Nothing;
        is_known.then(|| self.engine().node_cache().generation())
    }

    /// The flavors that have nodes which take no new pods.
    pub(crate) fn unavailable_pools(&self, store: &Store) -> Arc<UnavailablePools> {
        self.nodes.unavailable_pools(store, self.engine())
    }

    /// Tells the engine whether it knows all the nodes, and all their pods.
    pub(crate) fn update_synced(&mut self, cx: &mut Context) {
        nodes::update_synced(&mut self.cache.engine, cx);
    }

    /// Call it once every kind has been listed for the first time.
    pub(crate) fn start(&mut self, cx: &mut Context) {
        self.pod_charges.start(cx.store.now);
        self.count_pods(cx);
        accounts::restore_usage(&mut self.cache.engine, cx.store);
        self.cache.runs.start(&mut self.cache.usage, cx);
    }

    pub(crate) fn follow_prices(&mut self, cx: &mut Context) {
        self.cache.usage.follow_prices(cx);
    }

    pub(crate) fn search_history_for_dependencies(&mut self, cx: &mut Context) {
        self.dependencies.search_history(&mut self.cache.engine, &self.cache.runs, cx);
    }

    pub(crate) fn meter_unused_room(&mut self, cx: &mut Context) {
        self.unused_room.update(&mut self.cache, cx);
    }

    /// Takes in the failures of nodes and the ends of grace periods whose time has come.
    pub(crate) fn fire_timers(&mut self, cx: &mut Context) {
        self.nodes.fire_timers(&mut self.cache.engine, cx);
        self.pods.fire_timers(&mut self.cache.engine, cx);
    }

    /// Brings the charges for pods up to date. It must come before any decision.
    pub(crate) fn count_pods(&mut self, cx: &mut Context) {
        self.pod_charges.count(&mut self.cache, &self.pods, cx);
    }

    /// Decides which pods of one Workload pass the elastic gate. Returns false if no Workload was due.
    pub(crate) fn lift_elastic_gates(&mut self, cx: &mut Context) -> bool {
        self.elastic_gates.lift_next(&self.cache.engine, &mut self.pods, cx)
    }

    /// Sends the pods of admitted Workloads to their nodes, and relocates the Workloads whose nodes no longer fit.
    pub(crate) fn place_pods(&mut self, cx: &mut Context) {
        self.placement.run(&mut self.cache, &mut self.pods, cx);
    }

    /// When something will be due even if nothing is observed.
    pub(crate) fn next_deadline(&self, store: &Store, is_deciding: bool) -> Option<Timestamp> {
        let may_schedule = is_deciding && !store.watches.is_listing(WatchedKind::Workload);
        let deadlines = [
            self.engine().next_deadline().filter(|_| may_schedule).map(next_second),
            self.cache.usage.next_deadline().filter(|_| store.watches.are_all_listed_but_pods()),
            self.nodes.next_deadline(),
            self.pods.next_deadline(),
            self.pod_charges.next_deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }
}
