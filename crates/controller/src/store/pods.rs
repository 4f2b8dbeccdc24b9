//! Pods that take room on a node or may belong to a queue. Pods that have ended are left out.

use std::sync::Arc;

use berth_api::keys;
use berth_engine::{Name, PodSetKey};
use berth_model::jobs::{POD, QueuedPod, workload_name};
use berth_model::pod::{PartialPod, PodDigest};
use rustc_hash::FxHashMap;

use super::Store;
use super::index::Index;
use super::stuck_pods::StuckPod;
use crate::change::{Change, PreviousPod};
use crate::ids::{JobId, NamespacedName, PodId};
use crate::lifecycle::{Event, StoredWorkload};
use crate::managed_fields::without_managed_fields;
use crate::object::{Meta, Object, decode};
use crate::queue::ObjectEvent;
use crate::watched_kind::WatchedKind;

pub(crate) struct PodRecord {
    pub(crate) id: PodId,
    pub(crate) namespace: Arc<str>,
    name: Arc<str>,
    uid: Arc<str>,
    version: Arc<str>,
    pub(crate) digest: PodDigest,
}

#[derive(Default)]
pub(crate) struct Pods {
    records: FxHashMap<PodId, Box<PodRecord>>,
    /// By the Workload name that they carry.
    by_workload: Index<NamespacedName, PodId>,
}

impl PodRecord {
    pub(crate) fn key(&self) -> NamespacedName {
        (self.namespace.clone(), self.name.clone())
    }

    /// Enough metadata to write to the pod.
    pub(crate) fn meta(&self) -> Meta {
        Meta::at(&self.key(), &self.uid, &self.version)
    }

    pub(crate) fn event(&self, event: Event) -> ObjectEvent {
        ObjectEvent::about_job(POD, &self.meta(), event)
    }

    /// The Workload name that the pod carries.
    pub(crate) fn workload(&self) -> Option<NamespacedName> {
        let (workload, _) = self.digest.member_of.as_ref()?;
        Some((self.namespace.clone(), workload.clone()))
    }

    /// The pod set name that the pod carries.
    pub(crate) fn pod_set(&self) -> Option<&Name> {
        self.digest.member_of.as_ref().map(|(_, pod_set)| pod_set)
    }

    /// The index of the topology gate among its scheduling gates.
    pub(crate) fn topology_gate(&self) -> Option<usize> {
        self.digest.unbound.as_ref()?.gate
    }

    /// The index of the elastic gate among its scheduling gates.
    pub(crate) fn elastic_gate(&self) -> Option<usize> {
        self.digest.unbound.as_ref()?.elastic_gate
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.digest.stops_by.is_some()
    }

    /// Whether only the topology gate keeps it from being scheduled.
    pub(crate) fn waits_at_topology_gate(&self) -> bool {
        self.topology_gate().is_some() && self.elastic_gate().is_none() && !self.is_terminating()
    }
}

impl Pods {
    pub(crate) fn get(&self, id: PodId) -> Option<&PodRecord> {
        self.records.get(&id).map(|pod| &**pod)
    }

    /// In no order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &PodRecord> {
        self.records.values().map(|pod| &**pod)
    }

    /// The pods that carry this Workload name, oldest first.
    pub(crate) fn of(&self, workload: &NamespacedName) -> impl Iterator<Item = &PodRecord> + use<'_> {
        self.by_workload.get(workload).iter().filter_map(|id| self.get(*id))
    }
}

impl Store {
    pub(crate) fn pod_named(&self, name: &NamespacedName) -> Option<&PodRecord> {
        self.pods.get(PodId(self.ids.find(WatchedKind::Pod, name)?))
    }

    /// The admitted Workload and the pod set that the pod's labels name.
    pub(crate) fn admitted_pod_set(&self, pod: &PodRecord) -> Option<(PodSetKey, &StoredWorkload)> {
        let (id, workload) = self.workload_for_pods(&pod.workload()?)?;
        workload.admission()?;
        Some(((id, workload.spec.pod_set_index(pod.pod_set()?)?), workload))
    }

    pub(super) fn put_pod(&mut self, id: PodId, object: Object) {
        self.stuck_pods.remove(&id);
        if let Some(stuck) =
            self.catalog.settings.features().failure_recovery.then(|| StuckPod::read(&object)).flatten()
        {
            self.stuck_pods.insert(id, stuck);
            self.unreported.push_back(Change::StuckPod(id));
        }
        self.put_pod_record(id, &object);
        self.put_queued_pod(id, object);
        self.assign_pod(id);
    }

    pub(super) fn remove_pod(&mut self, id: PodId) {
        self.ended_pods.set(id, None);
        self.stuck_pods.remove(&id);
        self.remove_pod_record(id);
        self.remove_queued_pod(id);
    }

    fn put_pod_record(&mut self, id: PodId, object @ Object { meta, json }: &Object) {
        let may_be_charged = self.may_be_charged(object);
        let (pod, _) = decode::<PartialPod>(json);
        self.ended_pods.set(id, pod.ended_on().map(|(workload, node)| ((meta.namespace.clone(), workload), node)));
        let read = pod.digest_with_charge();
        let Some((digest, charge)) = read.filter(|(digest, _)| may_be_charged || digest.node.is_some()) else {
            return self.remove_pod_record(id);
        };
        let ((namespace, name), old) = (meta.key(), self.pods.records.remove(&id));
        let new =
            PodRecord { id, namespace, name, uid: meta.uid.clone(), version: meta.resource_version.clone(), digest };
        if may_be_charged {
            let is_as_before = old.as_ref().is_some_and(|old| has_same_node_and_phase(&old.digest, &new.digest));
            self.charged_pods.put(id, meta, charge, is_as_before, &mut self.unreported);
        }
        let (old_workload, new_workload) = (old.as_ref().and_then(|old| old.workload()), new.workload());
        if let Some((old, workload)) = old.as_ref().zip(old_workload.as_ref()) {
            for (gate, before, after) in [
                (keys::TOPOLOGY_GATE, old.topology_gate(), new.topology_gate()),
                (keys::ELASTIC, old.elastic_gate(), new.elastic_gate()),
            ] {
                let is_lifted = before.is_some() && after.is_none();
                self.unreported.extend(is_lifted.then(|| Change::GateLifted { workload: workload.clone(), gate }));
            }
            self.unreported.extend((old_workload != new_workload).then(|| Change::WorkloadPods(workload.clone())));
        }
        self.pods.by_workload.update(id, old_workload, new_workload);
        self.pods.records.insert(id, Box::new(new));
        let old = old.map(|old| PreviousPod {
            was_terminating: old.is_terminating(),
            had_elastic_gate: old.elastic_gate().is_some(),
        });
        self.unreported.push_back(Change::Pod { id, old });
    }

    fn remove_pod_record(&mut self, id: PodId) {
        self.charged_pods.remove(id, &mut self.unreported);
        let Some(old) = self.pods.records.remove(&id) else { return };
        self.pods.by_workload.update(id, old.workload(), None);
        self.unreported.push_back(Change::PodDeleted(id));
        self.unreported.extend(old.workload().map(Change::WorkloadPods));
    }

    /// Takes in the pod as a job, if it is queued by itself or in a pod group.
    fn put_queued_pod(&mut self, id: PodId, object: Object) {
        let text = object.json.get();
        let may_be_queued = text.contains(keys::MANAGED) || text.contains(keys::SUSPENDING_PARENT);
        let read = may_be_queued.then(|| QueuedPod::read(&without_managed_fields(&object.json), &self.catalog));
        let Some((digest, pod)) = read.flatten() else { return self.remove_queued_pod(id) };

        let was_gated = self.jobs.queued_pod(id).and_then(|old| old.pod.as_ref()).is_some_and(|old| old.is_gated);
        if let Some(group) = self.pod_groups.of(id).filter(|_| was_gated && !pod.is_gated) {
            let workload = group.workload.clone();
            self.unreported.push_back(Change::GateLifted { workload, gate: keys::ADMISSION_GATE });
        }
        let workload = match (&pod.group, &pod.set, &digest.prebuilt_workload) {
            _ if !pod.is_managed => None,
            (Some(group), ..) => Some(group.name.clone()),
            (None, Some(_), _) => None,
            (None, None, Some(prebuilt)) => Some(prebuilt.clone()),
            (None, None, None) => {
                Some(self.workload_name_for(&object.meta, workload_name(POD, object.meta.identity(), None)).into())
            }
        };
        let workload = workload.map(|name| (object.meta.namespace.clone(), name));
        self.pod_groups.set_group(id, workload, &mut self.unreported);
        self.put_job(JobId::Pod(id), object, digest, Some(Box::new(pod)));
    }

    fn remove_queued_pod(&mut self, id: PodId) {
        self.pod_groups.set_group(id, None, &mut self.unreported);
        self.remove_job(JobId::Pod(id));
    }
}

/// False for a pod without a node, whose gates and node selector may have changed.
fn has_same_node_and_phase(old: &PodDigest, new: &PodDigest) -> bool {
    new.node.is_some() && (&old.node, old.stops_by, old.is_past_grace) == (&new.node, new.stops_by, new.is_past_grace)
}
