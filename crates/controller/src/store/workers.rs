//! The workers of MultiKueue, and what their watches have shown.

use std::collections::BTreeMap;

use berth_api::annotations::ClusterState;
use berth_api::problem::Problems;
use berth_api::resources::{MultiKueueCluster, MultiKueueConfig, MultiKueueConfigSpec};
use berth_engine::Name;
use jiff::Timestamp;

use super::remote_objects::{RemoteCopy, RemoteJob, RemoteObject, RemoteQueue};
use crate::change::{Change, Changes};
use crate::ids::NamespacedName;
use crate::lifecycle::conditions::ACTIVE;
use crate::object::{Object, decode};
use crate::remote::{Failure, HOME, RemoteKind, Source, WorkerEvent};
use crate::watched_kind::Observation;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum KindState {
    /// What was seen before may be outdated.
    #[default]
    Unknown,
    Listed,
    Unserved,
    Forbidden,
}

type Objects = BTreeMap<NamespacedName, RemoteObject>;

#[derive(Default)]
struct KindStore {
    state: KindState,
    objects: Objects,
    /// The list that is under way.
    incoming: Option<Objects>,
}

pub(crate) struct Worker {
    pub(crate) name: Name,
    pub(crate) source: Source,
    /// A worker that is being deleted is drained.
    pub(crate) state: ClusterState,
    /// What is wrong with its annotations. It is cordoned meanwhile.
    pub(crate) problems: Problems,
    /// Set from a failure until its Workloads are listed again.
    pub(crate) failure: Option<(Failure, Timestamp)>,
    /// When an earlier process found it lost. It counts until this process has reached the worker.
    lost_before: Option<Timestamp>,
    has_been_listed: bool,
    /// When the state of any kind last changed.
    pub(crate) changed_at: Timestamp,
    kinds: BTreeMap<RemoteKind, KindStore>,
    /// By the index of the external framework.
    resources: BTreeMap<usize, [String; 2]>,
}

impl Worker {
    fn new(name: Name, source: Source) -> Self {
        let (state, problems, failure, lost_before, has_been_listed, changed_at, kinds, resources) = Default::default();
        Self { name, source, state, problems, failure, lost_before, has_been_listed, changed_at, kinds, resources }
    }

    pub(crate) fn kind_state(&self, kind: RemoteKind) -> KindState {
        self.kinds.get(&kind).map(|store| store.state).unwrap_or_default()
    }

    pub(crate) fn is_listed(&self, kind: RemoteKind) -> bool {
        self.kind_state(kind) == KindState::Listed
    }

    pub(crate) fn is_connected(&self) -> bool {
        self.is_listed(RemoteKind::WORKLOAD)
    }

    pub(crate) fn lost_since(&self) -> Option<Timestamp> {
        let (_, since) = self.failure.as_ref()?;
        Some(self.lost_before.filter(|_| !self.has_been_listed).map_or(*since, |before| before.min(*since)))
    }

    /// Whether it has any job or Workload of this manager, as far as is known.
    pub(crate) fn is_in_use(&self) -> bool {
        let is_sent = |kind: &RemoteKind| kind.label_selector("").is_some();
        self.kinds.iter().any(|(kind, store)| is_sent(kind) && !store.objects.is_empty())
    }

    /// The path of the kind's collection on this worker.
    pub(crate) fn collection(&self, kind: RemoteKind, namespace: &str) -> String {
        match kind {
            RemoteKind::Known(kind) => kind.collection(namespace),
            RemoteKind::External(index) => self
                .resources
                .get(&index)
                .map(|[api, plural]| berth_api::paths::collection(api, plural, namespace))
                .unwrap_or_default(),
        }
    }

    pub(crate) fn names(&self, kind: RemoteKind) -> impl Iterator<Item = &NamespacedName> {
        self.kinds.get(&kind).into_iter().flat_map(|store| store.objects.keys())
    }

    fn get(&self, kind: RemoteKind, name: &NamespacedName) -> Option<&RemoteObject> {
        self.kinds.get(&kind)?.objects.get(name)
    }

    pub(crate) fn copy(&self, name: &NamespacedName) -> Option<&RemoteCopy> {
        if let RemoteObject::Copy(copy) = self.get(RemoteKind::WORKLOAD, name)? { Some(copy) } else { None }
    }

    pub(crate) fn job(&self, kind: RemoteKind, name: &NamespacedName) -> Option<&RemoteJob> {
        if let RemoteObject::Job(job) = self.get(kind, name)? { Some(job) } else { None }
    }

    /// The ClusterQueue behind the LocalQueue.
    pub(crate) fn queue(&self, local: &NamespacedName) -> Option<&RemoteQueue> {
        let RemoteObject::LocalQueue(name) = self.get(RemoteKind::LOCAL_QUEUE, local)? else { return None };
        let found = self.get(RemoteKind::CLUSTER_QUEUE, &(Name::default(), name.clone()))?;
        if let RemoteObject::ClusterQueue(queue) = found { Some(queue) } else { None }
    }

    pub(crate) fn lacks_local_queue(&self, local: &NamespacedName) -> bool {
        self.is_listed(RemoteKind::LOCAL_QUEUE) && self.get(RemoteKind::LOCAL_QUEUE, local).is_none()
    }

    /// Whether both lead to one cluster, as the UID of this object or of a ClusterQueue shows.
    pub(crate) fn is_same_cluster(&self, other: &Self, (kind, name): (RemoteKind, &NamespacedName)) -> bool {
        let queue = self.names(RemoteKind::CLUSTER_QUEUE).next().map(|name| (RemoteKind::CLUSTER_QUEUE, name));
        queue.into_iter().chain([(kind, name)]).any(|(kind, name)| {
            let uid = self.get(kind, name).and_then(RemoteObject::uid);
            uid.is_some() && uid == other.get(kind, name).and_then(RemoteObject::uid)
        })
    }

    fn disconnect(&mut self) {
        self.kinds.values_mut().for_each(|store| (store.state, store.incoming) = (KindState::Unknown, None));
    }

    fn apply(&mut self, event: WorkerEvent, now: Timestamp, changes: &mut Changes) {
        let summary = |it: &Self| (it.failure.clone(), Vec::from_iter(it.kinds.values().map(|store| store.state)));
        let before = summary(self);
        match event {
            WorkerEvent::Disconnected => self.disconnect(),
            WorkerEvent::Failed(failure) => {
                self.kinds.entry(RemoteKind::WORKLOAD).or_default().state = KindState::Unknown;
                self.failure = Some((failure, self.failure.as_ref().map_or(now, |(_, since)| *since)))
            }
            WorkerEvent::Resource(index, resource) => _ = self.resources.insert(index, resource),
            WorkerEvent::Broken(kind) => self.kinds.entry(kind).or_default().state = KindState::Unknown,
            WorkerEvent::Observed(kind, observation) => self.observe(kind, observation, changes),
        }
        if self.is_connected() {
            (self.failure, self.has_been_listed) = (None, true);
        }
        if summary(self) != before {
            self.changed_at = now;
            changes.push_back(Change::Workers);
        }
    }

    fn observe(&mut self, kind: RemoteKind, observation: Observation, changes: &mut Changes) {
        let store = self.kinds.entry(kind).or_default();
        let is_queue = kind.label_selector("").is_none();
        let changed = |name, is_new| {
            if is_queue {
                Change::RemoteQuota
            } else {
                Change::Remote { worker: self.name.clone(), kind, name, is_new }
            }
        };
        match observation {
            Observation::Listing | Observation::Resuming => store.incoming = Some(Objects::new()),
            Observation::Present(object) => {
                let (name, new) = (object.meta.key(), RemoteObject::read(kind, *object));
                match &mut store.incoming {
                    Some(incoming) => _ = incoming.insert(name, new),
                    None if store.objects.get(&name).is_some_and(|old| old.is_same_queue(&new)) => {}
                    None => changes.push_back(changed(name.clone(), store.objects.insert(name, new).is_none())),
                }
            }
            Observation::Deleted(object) => {
                store.objects.remove(&object.meta.key());
                changes.push_back(changed(object.meta.key(), false));
            }
            Observation::Unreadable => store.state = KindState::Forbidden,
            end @ (Observation::Listed | Observation::Unserved) => {
                store.state = if matches!(end, Observation::Listed) { KindState::Listed } else { KindState::Unserved };
                let old = std::mem::replace(&mut store.objects, store.incoming.take().unwrap_or_default());
                let gone = old.into_keys().filter(|name| !store.objects.contains_key(name));
                changes.extend(
                    gone.chain(store.objects.keys().cloned())
                        .take(if is_queue { 1 } else { usize::MAX })
                        .map(|name| changed(name, false)),
                );
            }
        }
    }
}

pub(crate) struct Workers {
    by_name: BTreeMap<Name, Worker>,
    pub(crate) home: Worker,
    pub(crate) configs: BTreeMap<Name, MultiKueueConfigSpec>,
}

impl Default for Workers {
    fn default() -> Self {
        Self { by_name: BTreeMap::new(), home: Worker::new(HOME.into(), Source::Home), configs: BTreeMap::new() }
    }
}

impl Workers {
    pub(crate) fn get(&self, name: &str) -> Option<&Worker> {
        self.by_name.get(name)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Worker> {
        self.by_name.values()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// The workers of a MultiKueueConfig that exist, in its order.
    pub(crate) fn of_config(&self, name: &str) -> impl Iterator<Item = &Worker> + use<'_> {
        self.configs.get(name).into_iter().flat_map(|config| &config.clusters).filter_map(|name| self.get(name))
    }

    pub(super) fn disconnect_all(&mut self) {
        self.by_name.values_mut().chain([&mut self.home]).for_each(Worker::disconnect);
    }

    pub(super) fn apply(&mut self, name: &str, event: WorkerEvent, now: Timestamp, changes: &mut Changes) {
        let worker = if name == HOME { Some(&mut self.home) } else { self.by_name.get_mut(name) };
        if let Some(worker) = worker {
            worker.apply(event, now, changes);
        }
    }

    pub(super) fn set_cluster(&mut self, name: &Name, object: Option<&Object>, changes: &mut Changes) {
        let Some(object) = object else { return changes.extend(self.by_name.remove(name).map(|_| Change::Workers)) };
        let (MultiKueueCluster { metadata, spec, status, .. }, mut problems) =
            (decode(&object.json).0, Problems::default());
        let state = match ClusterState::read(&metadata, &mut problems) {
            _ if object.meta.is_deleting() => ClusterState::Draining,
            ClusterState::Open if !problems.is_empty() => ClusterState::Cordoned,
            state => state,
        };
        let (source, is_new) = (Source::of(spec), !self.by_name.contains_key(name));
        let worker = self.by_name.entry(name.clone()).or_insert_with(|| Worker::new(name.clone(), source.clone()));
        changes.extend((is_new || worker.state != state).then_some(Change::Workers));
        let inactive = status.conditions.iter().find(|it| it.type_ == ACTIVE && it.status == "False");
        worker.lost_before = inactive.map(|it| it.last_transition_time.0);
        (worker.source, worker.state, worker.problems) = (source, state, problems);
    }

    pub(super) fn set_config(&mut self, name: &Name, object: Option<&Object>, changes: &mut Changes) {
        match object {
            Some(object) => self.configs.insert(name.clone(), decode::<MultiKueueConfig>(&object.json).0.spec),
            None => self.configs.remove(name),
        };
        changes.push_back(Change::Workers);
    }
}
