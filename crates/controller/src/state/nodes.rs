//! Follows the nodes, and has all that was said of them said anew when they change.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use berth_engine::{Name, NodeHealth, PodControl, Synced};
use berth_model::jobs::SuspendMode;
use berth_model::node::{NodeDigest, PartialNode};
use berth_model::unavailable_nodes::{NodeUnavailability, UnavailablePools};
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::feeds::Feed;
use super::lanes::Lane;
use super::workloads::Standing;
use super::{Id, State, Surroundings};
use crate::lifecycle::{StoredWorkload, after};
use crate::object::{Object, decode};
use crate::source::Source;

/// A kubelet that restarts is not ready for a moment, and its pods go on.
const UNREADY_PATIENCE: Duration = Duration::from_secs(30);
/// Work that goes over many objects is not repeated before this long has passed for each.
const PAUSE_PER_OBJECT: Duration = Duration::from_micros(100);

/// Work that follows a version of something, but not too often.
#[derive(Default)]
struct Chore {
    done_for: (u64, u64),
    rests_until: Timestamp,
}

impl Chore {
    fn due_at(&self, version: (u64, u64)) -> Option<Timestamp> {
        (self.done_for != version).then_some(self.rests_until)
    }

    fn is_due(&self, version: (u64, u64), now: Timestamp) -> bool {
        self.due_at(version).is_some_and(|moment| moment <= now)
    }

    fn done(version: (u64, u64), objects: usize, now: Timestamp) -> Self {
        Self {
            done_for: version,
            rests_until: after(now, PAUSE_PER_OBJECT * u32::try_from(objects).unwrap_or(u32::MAX)),
        }
    }
}

#[derive(Default)]
pub(super) struct Nodes {
    /// Those that are not ready, and have not failed yet.
    ailing: FxHashMap<Id, Name>,
    /// Rises with each change of the catalog.
    pub(super) catalog_version: u64,
    /// The nodes that take no new pods, by name.
    pub(super) unavailable: FxHashMap<Name, NodeUnavailability>,
    /// Rises with each change of `closures`.
    pub(super) unavailable_version: u64,
    /// With the versions that they were worked out for.
    pub(super) unavailable_pools: RefCell<([u64; 3], Arc<UnavailablePools>)>,
    reasons: Chore,
    publication: Chore,
}

impl Nodes {
    fn set_closure(&mut self, name: &str, unavailability: Option<NodeUnavailability>) {
        self.unavailable_version += u64::from(self.unavailable.remove(name) != unavailability);
        self.unavailable.extend(unavailability.map(|unavailability| (name.into(), unavailability)));
    }
}

impl State {
    pub(super) fn observe_node(&mut self, id: Id, Object { meta, json }: Object) {
        let (parts, problems) = decode::<PartialNode>(&json);
        if !problems.is_empty() {
            tracing::warn!(node = %meta.name, %problems, "Parts of a Node cannot be read and are ignored");
        }
        let NodeDigest { node, is_open, unavailability, unready_since } = parts.digest();
        self.nodes.set_closure(&meta.name, unavailability);
        let fails_at = unready_since.map(|since| after(since, UNREADY_PATIENCE));
        let health = match fails_at {
            Some(moment) if moment <= self.now => NodeHealth::Failed,
            _ if is_open => NodeHealth::Schedulable,
            _ => NodeHealth::Unschedulable,
        };
        let fails_at = fails_at.filter(|_| health != NodeHealth::Failed);
        self.timers.set(id, fails_at);
        self.nodes.ailing.remove(&id);
        if self.has_failed(&meta.name) != (health == NodeHealth::Failed) {
            self.pod_charges.recount_excess();
        }
        self.nodes.ailing.extend(fails_at.map(|_| (id, meta.name)));
        self.engine.node_cache_mut().put_node(node, health);
        if !std::mem::replace(&mut self.catalog.has_nodes, true) {
            let mut all = Vec::from_iter(self.workloads.keys().copied());
            all.sort_unstable();
            all.into_iter().for_each(|id| self.place(id));
        }
    }

    /// The engine takes quota from a Workload that no node could hold only if it knows which of its pods run.
    pub(super) fn report_pod_list(&mut self) {
        let is_listed = self.feeds.of(Source::Pod) == Feed::Listed && self.feeds.is_readable(Source::Pod);
        self.engine.node_cache_mut().set_pods_listed(is_listed);
    }

    pub(super) fn pod_control(&self, stored: &StoredWorkload) -> PodControl {
        match self.catalog.has_nodes.then(|| self.queued_kind(stored)).flatten().map(|kind| &kind.suspend_mode) {
            // The pods of an elastic job that grows still run under its earlier Workload.
            Some(_) if self.predecessor(stored).is_some() => PodControl::External,
            Some(SuspendMode::Field(_)) => PodControl::Suspend,
            Some(_) => PodControl::Delete,
            None => PodControl::External,
        }
    }

    pub(super) fn forget_node(&mut self, id: Id, name: &str) {
        self.nodes.ailing.remove(&id);
        self.nodes.set_closure(name, None);
        self.engine.node_cache_mut().remove_node(name);
        self.pod_charges.recount_excess();
    }

    pub(super) fn node_timer_rang(&mut self, id: Id) {
        if let Some(name) = self.nodes.ailing.remove(&id) {
            self.engine.node_cache_mut().set_health(&name, NodeHealth::Failed);
            self.pod_charges.recount_excess();
        }
    }

    fn versions(&self) -> Option<[(u64, u64); 2]> {
        let generation = self.engine.node_cache().generation();
        let is_known = self.unlisted.is_empty() && self.engine.synced() > Synced::Nothing;
        is_known.then_some([(generation, self.nodes.unavailable_version), (generation, self.nodes.catalog_version)])
    }

    pub(super) fn next_chore(&self) -> Option<Timestamp> {
        let [reasons, publication] = self.versions()?;
        self.nodes.reasons.due_at(reasons).into_iter().chain(self.nodes.publication.due_at(publication)).min()
    }

    pub(super) fn renew_reasons(&mut self) {
        let Some([version, _]) = self.versions().filter(|[version, _]| self.nodes.reasons.is_due(*version, self.now))
        else {
            return;
        };
        let mut affected = Vec::new();
        for (id, record) in &mut self.workloads {
            let Standing::InLine(workload) = &record.standing else { continue };
            // The engine gives no reason in a cohort tree whose nodes it does not know yet.
            if record.needs_reason || self.catalog.checks_nodes(&workload.queue) {
                record.needs_reason = true;
                affected.push(*id);
            }
        }
        affected.sort_unstable();
        self.nodes.reasons = Chore::done(version, affected.len(), self.now);
        affected.into_iter().for_each(|id| self.lanes.push(Lane::Reasons, id, self.now));
    }

    /// If they have changed since the last call, and it is time.
    pub(crate) fn take_surroundings(&mut self) -> Option<Surroundings> {
        let [_, version] = self.versions().filter(|[_, version]| self.nodes.publication.is_due(*version, self.now))?;
        let objects = self.setup.len() + self.catalog.namespaces.len() + self.engine.node_cache().nodes().count();
        self.nodes.publication = Chore::done(version, objects, self.now);
        Some(self.surroundings())
    }
}
