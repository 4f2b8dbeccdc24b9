//! Keeps the nodes in the engine's node cache, and decides when a node that is not ready counts as failed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use berth_engine::{Engine, Name, NodeHealth, Synced};
use berth_model::node::NodeDigest;
use berth_model::unavailable_nodes::UnavailablePools;
use jiff::Timestamp;

use super::Context;
use crate::change::Change;
use crate::lifecycle::after;
use crate::queue::Timers;
use crate::store::Store;
use crate::watched_kind::WatchedKind;

/// How long a node may be not ready before it counts as failed. A kubelet that restarts is not ready for a moment, and
/// its pods go on.
const NOT_READY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct NodeTracker {
    /// When each node that is not ready will count as failed.
    failure_timers: Timers<Name>,
    /// Cached with the versions of its inputs, since the message of every pending Workload needs it.
    unavailable_pools: RefCell<([u64; 3], Arc<UnavailablePools>)>,
}

pub(crate) fn has_failed(engine: &Engine, node: &str) -> bool {
    engine.synced() > Synced::Nothing && engine.node_cache().health(node) == NodeHealth::Failed
}

impl NodeTracker {
    pub(super) fn on_change(&mut self, change: &Change, engine: &mut Engine, cx: &mut Context) {
        match change {
            Change::Node { digest, .. } => self.put(digest, engine, cx),
            Change::NodeDeleted(name) => {
                self.failure_timers.set(name.clone(), None);
                engine.node_cache_mut().remove_node(name);
                cx.report(Change::NodeHealth);
            }
            _ => {}
        }
    }

    fn put(
        &mut self,
        NodeDigest { node, is_open, unready_since, .. }: &NodeDigest,
        engine: &mut Engine,
        cx: &mut Context,
    ) {
        let fails_at = unready_since.map(|since| after(since, NOT_READY_TIMEOUT));
        let is_failed = fails_at.is_some_and(|time| time <= cx.store.now);
        self.failure_timers.set(node.name.clone(), fails_at.filter(|_| !is_failed));
        if has_failed(engine, &node.name) != is_failed {
            cx.report(Change::NodeHealth);
        }
        let health = match (is_failed, is_open) {
            (true, _) => NodeHealth::Failed,
            (false, true) => NodeHealth::Schedulable,
            (false, false) => NodeHealth::Unschedulable,
        };
        engine.node_cache_mut().put_node(node.clone(), health);
    }

    pub(super) fn fire_timers(&mut self, engine: &mut Engine, cx: &mut Context) {
        while let Some(name) = self.failure_timers.pop_due(cx.store.now) {
            engine.node_cache_mut().set_health(&name, NodeHealth::Failed);
            cx.report(Change::NodeHealth);
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Timestamp> {
        self.failure_timers.next()
    }

    /// The flavors that have nodes which take no new pods.
    pub(crate) fn unavailable_pools(&self, store: &Store, engine: &Engine) -> Arc<UnavailablePools> {
        let (node_cache, unavailable) = (engine.node_cache(), &store.nodes.unavailable);
        let versions = [node_cache.generation(), store.nodes.version, store.setup.version];
        let (cached_versions, pools) = &mut *self.unavailable_pools.borrow_mut();
        if *cached_versions != versions {
            let flavors = store.catalog.cluster().queues.values().flat_map(|queue| queue.flavors());
            let flavors = flavors.filter(|_| !unavailable.is_empty()).map(|flavor| (&flavor.name, &**flavor));
            let nodes = Vec::from_iter(node_cache.nodes().map(|node| (&**node, unavailable.get(&node.name).copied())));
            *pools = Arc::new(UnavailablePools::of(BTreeMap::from_iter(flavors).into_values(), &nodes));
            *cached_versions = versions;
        }
        pools.clone()
    }
}

/// Tells the engine whether its node cache has all the nodes, and all their pods.
pub(super) fn update_synced(engine: &mut Engine, cx: &mut Context) {
    let watches = &cx.store.watches;
    let synced = match (watches.is_listed(WatchedKind::Node), watches.is_listed(WatchedKind::Pod)) {
        (true, true) if watches.keeps_all_pods => Synced::NodesAndPods,
        (true, _) => Synced::Nodes,
        (false, _) => Synced::Nothing,
    };
    if synced != engine.synced() {
        engine.set_synced(synced);
        cx.report(Change::NodeCacheSynced);
    }
}
