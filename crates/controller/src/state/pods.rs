//! Follows the pods, and tells the engine which room they take and for whom.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_api::keys;
use berth_engine::{BoundPod, HOSTNAME, Labels, Name, NodeHealth, PodId, PodSetKey, PodState, Synced};
use berth_model::pod::{PartialPod, PodDigest};
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::directory::Key;
use super::lanes::Lane;
use super::{Id, State};
use crate::lifecycle::{TERMINATION_SLACK, after};
use crate::object::{Object, decode};

pub(super) struct PodRecord {
    pub(super) key: Key,
    pub(super) uid: Arc<str>,
    pub(super) version: Arc<str>,
    pub(super) digest: PodDigest,
    /// The node selector that it is being released with.
    pub(super) destination: Option<Labels>,
    /// Whether its elastic gate is being lifted.
    pub(super) is_let_through: bool,
    /// Since when its Workload has held no quota.
    orphaned_at: Option<Timestamp>,
}

#[derive(Default)]
pub(super) struct Pods {
    pub(super) records: FxHashMap<Id, Box<PodRecord>>,
    /// By the namespace and the name of their Workload.
    members: FxHashMap<Key, BTreeSet<Id>>,
}

impl PodRecord {
    pub(super) fn workload(&self) -> Option<Key> {
        Some((self.key.0.clone(), self.digest.member_of.as_ref()?.0.clone()))
    }

    pub(super) fn elastic_gate(&self) -> Option<usize> {
        self.digest.unbound.as_ref()?.elastic_gate
    }

    /// Whether it has a gate that nobody will lift any more.
    pub(super) fn is_forsaken(&self, now: Timestamp) -> bool {
        self.digest.unbound.as_ref().is_some_and(|unbound| unbound.gate.or(unbound.elastic_gate).is_some())
            && self.digest.stops_by.is_none()
            && self.orphaned_at.is_some_and(|since| after(since, TERMINATION_SLACK) <= now)
    }

    /// Whether it has only its topology gate left, and has not been given a place.
    pub(super) fn is_waiting(&self) -> bool {
        self.digest.unbound.as_ref().is_some_and(|unbound| unbound.gate.is_some() && unbound.elastic_gate.is_none())
            && self.destination.is_none()
            && self.digest.stops_by.is_none()
    }

    /// The selector of a pod that is released, or about to be, and not bound yet.
    pub(super) fn selector(&self) -> Option<&Labels> {
        let unbound =
            self.digest.unbound.as_ref().filter(|_| self.digest.stops_by.is_none() && self.elastic_gate().is_none())?;
        if unbound.gate.is_some() { self.destination.as_ref() } else { Some(&unbound.selector) }
    }
}

impl Pods {
    pub(super) fn of(&self, workload: &Key) -> impl Iterator<Item = (Id, &PodRecord)> {
        self.members.get(workload).into_iter().flatten().filter_map(|id| Some((*id, &**self.records.get(id)?)))
    }
}

impl State {
    pub(super) fn observe_pod(&mut self, id: Id, object @ Object { meta, json }: &Object) {
        let may_be_queued = self.may_be_queued(object);
        let read = decode::<PartialPod>(json).0.digest_with_charge();
        let Some((digest, charge)) = read.filter(|(digest, _)| may_be_queued || digest.node.is_some()) else {
            return self.forget_pod(id);
        };
        if may_be_queued {
            let has_moved = self.pods.records.get(&id).map(|record| &record.digest).is_none_or(|old| {
                digest.node.is_none()
                    || (&old.node, old.stops_by, old.is_past_grace)
                        != (&digest.node, digest.stops_by, digest.is_past_grace)
            });
            self.pod_charges.track(id, meta, charge, has_moved);
        }
        let old = self.pods.records.remove(&id);
        let is_new = old.is_none();
        let mut record = PodRecord {
            key: meta.key(),
            uid: meta.uid.clone(),
            version: meta.resource_version.clone(),
            is_let_through: old.as_ref().is_some_and(|old| old.is_let_through),
            digest,
            destination: None,
            orphaned_at: old.as_ref().and_then(|old| old.orphaned_at),
        };
        let (was_member_of, was_leaving) =
            old.as_ref().map_or((None, false), |old| (old.workload(), old.digest.stops_by.is_some()));
        let gates = |pod: &PodRecord| [pod.digest.unbound.as_ref().and_then(|own| own.gate), pod.elastic_gate()];
        let changes =
            old.iter().flat_map(|old| gates(old)).zip(gates(&record)).zip([keys::TOPOLOGY_GATE, keys::ELASTIC]);
        for (_, gate) in changes.filter(|((before, after), _)| before.is_some() && after.is_none()) {
            was_member_of.as_ref().and_then(|workload| self.count_ungating(workload, gate));
        }
        if old.as_ref().is_some_and(|old| old.elastic_gate().is_some() && !old.is_let_through)
            && record.elastic_gate().is_none()
        {
            self.pod_charges.note_release_by_hand(id);
        }
        record.destination = old.and_then(|old| old.destination).filter(|_| record.is_waiting());
        let workload = record.workload();
        if workload != was_member_of {
            was_member_of.inspect(|key| self.unlist_member(key, id));
            workload.iter().for_each(|key| _ = self.pods.members.entry(key.clone()).or_default().insert(id));
        }
        record.is_let_through &= record.elastic_gate().is_some();
        if record.destination.is_some() || record.is_let_through {
            self.lanes.push(Lane::Urgent, id, self.now);
        }
        if record.is_waiting()
            || record.elastic_gate().is_some()
            || (record.digest.unbound.is_some() && is_new)
            || record.digest.stops_by.is_some() != was_leaving
        {
            workload.inspect(|key| self.pods_changed(key));
        }
        self.pods.records.insert(id, Box::new(record));
        self.lodge(id);
    }

    pub(super) fn forget_pod(&mut self, id: Id) {
        self.engine.node_cache_mut().remove_pod(PodId(id.0));
        self.pod_charges.untrack(id);
        self.timers.set(id, None);
        self.pods.records.remove(&id).and_then(|record| record.workload()).inspect(|key| self.unlist_member(key, id));
    }

    fn unlist_member(&mut self, workload: &Key, id: Id) {
        if self.pods.members.get_mut(workload).is_some_and(|members| members.remove(&id) && members.is_empty()) {
            self.pods.members.remove(workload);
        }
        self.pods_changed(workload);
    }

    pub(super) fn pod_timer_rang(&mut self, id: Id) {
        self.lodge(id);
        self.pod_charges.recount_pod(id);
        if self.pods.records.get(&id).is_some_and(|record| record.is_forsaken(self.now)) {
            self.lanes.push(Lane::Urgent, id, self.now);
        }
        self.pods.records.get(&id).and_then(|record| record.workload()).inspect(|key| self.pods_changed(key));
    }

    /// Its Workload has got or lost its quota.
    pub(super) fn lodge_members(&mut self, workload: &Key) {
        for id in self.pods.members.get(workload).cloned().unwrap_or_default() {
            // When one slice takes over from another, the releases that are under way still count.
            if self.pods.records.get(&id).is_some_and(|record| self.owner_of(record).is_none()) {
                self.pods.records.entry(id).and_modify(|own| (own.destination, own.is_let_through) = (None, false));
            }
            self.lodge(id);
        }
    }

    pub(super) fn owner_of(&self, record: &PodRecord) -> Option<PodSetKey> {
        let id = self.holder_of(&record.workload()?)?;
        let stored = &self.workloads.get(&id).filter(|workload| workload.stored.admission().is_some())?.stored;
        Some((id, stored.spec.pod_set_index(&record.digest.member_of.as_ref()?.1)?))
    }

    /// Tells the engine where the pod is, if anywhere.
    pub(super) fn lodge(&mut self, id: Id) {
        if self.has_stale_topology_gate(id) {
            self.lanes.push(Lane::Urgent, id, self.now);
        }
        let owner = self.pods.records.get(&id).and_then(|record| self.owner_of(record));
        let (Some(record), now) = (self.pods.records.get_mut(&id), self.now) else { return };
        let is_orphan = record.digest.member_of.is_some() && owner.is_none();
        record.orphaned_at = record.orphaned_at.or(Some(now)).filter(|_| is_orphan);
        let expected_gone =
            record.digest.stops_by.or(record.orphaned_at).map(|moment| after(moment, TERMINATION_SLACK));
        let fleet = self.engine.node_cache_mut();
        let sent_to = || -> Option<Name> { Some(fleet.node_at(record.selector()?.get(HOSTNAME)?)?.name.clone()) };
        let place = match (record.digest.node.clone(), expected_gone) {
            (Some(node), Some(moment)) if moment > now => Some((node, PodState::Terminating, owner)),
            // One that is overdue keeps no seat from its successor.
            (Some(node), overdue) => Some((node, PodState::Bound, owner.filter(|_| overdue.is_none()))),
            (None, _) => owner.and_then(|_| sent_to()).map(|node| (node, PodState::Unbound, owner)),
        };
        self.timers.set(id, expected_gone.filter(|moment| *moment > now));
        match place {
            Some((node, stage, owner)) => {
                fleet.put_pod(
                    PodId(id.0),
                    &node,
                    BoundPod { owner, footprint: record.digest.footprint.clone(), state: stage },
                );
            }
            None => fleet.remove_pod(PodId(id.0)),
        }
    }

    /// Whether it runs, or may be about to. Nobody waits for one that is overdue, or whose node cannot stop it.
    pub(super) fn may_run(&self, record: &PodRecord) -> bool {
        match (&record.digest.node, record.digest.stops_by) {
            (Some(node), end) => {
                end.is_none_or(|end| after(end, TERMINATION_SLACK) > self.now) && !self.has_failed(node)
            }
            (None, _) => record.selector().is_some(),
        }
    }

    pub(super) fn has_failed(&self, node: &str) -> bool {
        let fleet = self.engine.node_cache();
        self.engine.synced() > Synced::Nothing && fleet.health(node) == NodeHealth::Failed
    }
}
