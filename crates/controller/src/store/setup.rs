//! What administrators set up: queues, flavors, namespaces, priority classes and so on. It all goes into the catalog.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_api::problem::Problems;
use berth_api::resources::{AdmissionCheck, LocalQueue, ProvisioningRequestConfig, Reservation, WorkloadPriorityClass};

use berth_engine::Name;
use berth_model::catalog::{Catalog, StoredReservation, set};
use k8s_openapi::api::core::v1::Namespace;
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;

use crate::change::{CatalogChange, Change, Changes};
use crate::ids::{NamespacedName, SetupId};
use crate::lifecycle::conditions::ACTIVE;
use crate::managed_fields::without_managed_fields;
use crate::object::{Object, decode};
use crate::watched_kind::WatchedKind;

/// An object that Berth writes to. It is kept whole, since Berth may update these kinds but not patch them.
pub(crate) struct SetupRecord {
    pub(crate) kind: WatchedKind,
    pub(crate) object: Object,
}

#[derive(Default)]
pub(crate) struct Setup {
    pub(crate) records: FxHashMap<SetupId, SetupRecord>,

    pub(super) unresolved: CatalogChange,
    /// Rises each time that the catalog is resolved.
    pub(crate) version: u64,
    /// Whether any ClusterQueue needs to know the free room on the nodes.
    pub(crate) checks_room: bool,
    /// Whether any AdmissionCheck asks an autoscaler for nodes.
    pub(crate) asks_autoscaler: bool,
    /// Whether past usage ranks the users of any LocalQueue, or the borrowers of any cohort.
    pub(crate) ranks_by_usage: bool,
    logged_weight_warnings: Vec<String>,
}

/// Whether Berth writes to objects of this kind. It only reads the other kinds that administrators set up.
pub(super) fn is_written(kind: WatchedKind) -> bool {
    use WatchedKind::{AdmissionCheck, ClusterQueue, Cohort, LocalQueue, Reservation, ResourceFlavor, Topology};
    matches!(kind, ClusterQueue | LocalQueue | Cohort | ResourceFlavor | Topology | AdmissionCheck | Reservation)
        || kind == WatchedKind::MultiKueueCluster
        || kind.only_name().is_some()
}

fn read<T: DeserializeOwned + Default>(object: Option<&Object>, problems: &mut Problems) -> Option<T> {
    let (typed, found) = decode(&object?.json);
    problems.append(found);
    Some(typed)
}

impl Setup {
    /// The objects of one kind, in no order.
    pub(crate) fn of_kind(&self, kind: WatchedKind) -> impl Iterator<Item = &Object> {
        self.records.values().filter(move |record| record.kind == kind).map(|record| &record.object)
    }

    pub(super) fn put(
        &mut self,
        kind: WatchedKind,
        id: SetupId,
        object: Object,
        catalog: &mut Catalog,
        changes: &mut Changes,
    ) {
        self.update_catalog(kind, &object.meta.key(), Some(&object), catalog, changes);
        if is_written(kind) {
            self.records.insert(id, SetupRecord { kind, object });
            changes.push_back(Change::Setup(id));
        }
    }

    pub(super) fn remove(
        &mut self,
        kind: WatchedKind,
        id: SetupId,
        name: &NamespacedName,
        catalog: &mut Catalog,
        changes: &mut Changes,
    ) {
        self.records.remove(&id);
        self.update_catalog(kind, name, None, catalog, changes);
    }

    /// `object` is None if it was deleted.
    fn update_catalog(
        &mut self,
        kind: WatchedKind,
        key @ (namespace, name): &NamespacedName,
        object: Option<&Object>,
        catalog: &mut Catalog,
        changes: &mut Changes,
    ) {
        let problems = &mut Problems::default();
        let has_changed = match kind {
            WatchedKind::Namespace => set_namespace(catalog, name, object, problems),
            WatchedKind::LimitRange => {
                catalog.set_limit_range((namespace, name), read(object, problems).as_ref(), problems)
            }
            WatchedKind::PersistentVolume => {
                self.unresolved.volume_claims.extend(catalog.set_volume(name, read(object, problems)));
                false
            }
            WatchedKind::RuntimeClass => catalog.set_runtime_class(name, read(object, problems).as_ref(), problems),
            WatchedKind::PriorityClass => catalog.set_priority_class(name, read(object, problems).as_ref()),
            WatchedKind::WorkloadPriorityClass => {
                let class = read::<WorkloadPriorityClass>(object, problems);
                set(&mut catalog.workload_priorities, name, class.map(|class| class.value))
            }
            WatchedKind::ResourceFlavor => catalog.set_flavor(name, read(object, problems), problems),
            WatchedKind::Topology => catalog.set_topology(name, read(object, problems)),
            WatchedKind::AdmissionCheck => {
                let check = read::<AdmissionCheck>(object, problems);
                catalog.set_check(name, check.as_ref().map(|check| (check, is_active(check))))
            }
            WatchedKind::TrainingRuntime(_) => catalog
                .training_runtimes
                .set((namespace, name), object.map(|object| without_managed_fields(&object.json)).as_ref()),
            WatchedKind::ProvisioningRequestConfig => {
                let config = read::<ProvisioningRequestConfig>(object, problems);
                set(&mut catalog.provisioning_configs, name, config.map(|config| config.spec))
            }
            WatchedKind::Cohort => catalog.set_cohort(name, read(object, problems).as_ref(), problems),
            WatchedKind::ClusterQueue => catalog.set_cluster_queue(name, read(object, problems).as_ref(), problems),
            WatchedKind::LocalQueue => self.set_local_queue(key, read(object, problems), catalog, problems, changes),
            WatchedKind::Reservation => self.set_reservation(name, read(object, problems), catalog),
            WatchedKind::DeviceClass => catalog.set_device_class(name, read(object, problems).as_ref()),
            WatchedKind::ResourceClaimTemplate => {
                catalog.set_claim_template((namespace, name), read(object, problems).as_ref())
            }
            _ => false,
        };
        if !problems.is_empty() {
            tracing::warn!(?kind, %namespace, %name, %problems, "Parts of an object cannot be read and are ignored");
        }
        if has_changed {
            self.note_change(kind, key);
        }
    }

    fn set_local_queue(
        &mut self,
        key @ (namespace, name): &NamespacedName,
        queue: Option<LocalQueue>,
        catalog: &mut Catalog,
        problems: &mut Problems,
        changes: &mut Changes,
    ) -> bool {
        let old_cluster_queue =
            catalog.local_queue(namespace, name).map(|queue| Name::from(queue.spec.cluster_queue.as_str()));
        let ranked_users = catalog.user_half_life(namespace, name).is_some();
        if !catalog.set_local_queue((namespace, name), queue, problems) {
            return false;
        }
        // A ClusterQueue weighs the usage of users only if one of its LocalQueues ranks them.
        self.unresolved.quotas |= ranked_users || catalog.user_half_life(namespace, name).is_some();
        self.unresolved.quotas |= !catalog.reserving_queue(namespace, name).is_empty();
        changes.push_back(Change::LocalQueue { name: key.clone(), old_cluster_queue });
        true
    }

    fn set_reservation(&mut self, name: &str, reservation: Option<Reservation>, catalog: &mut Catalog) -> bool {
        let new = reservation.map(|reservation| StoredReservation::new(reservation, 0));
        let versions = [catalog.reservations.get(name), new.as_ref()];
        let queues =
            versions.into_iter().flatten().filter(|_| versions[0] != versions[1]).flat_map(|it| &it.spec.local_queues);
        self.unresolved.namespaces.extend(queues.filter_map(|queue| Some(queue.split_once('/')?.0.into())));
        catalog.set_reservation(name, new)
    }

    fn note_change(&mut self, kind: WatchedKind, (namespace, name): &NamespacedName) {
        let change = &mut self.unresolved;
        match kind {
            WatchedKind::Namespace => _ = change.namespaces.insert(name.clone()),
            WatchedKind::LimitRange | WatchedKind::LocalQueue | WatchedKind::ResourceClaimTemplate => {
                change.namespaces.insert(namespace.clone());
            }
            WatchedKind::PriorityClass | WatchedKind::WorkloadPriorityClass => {
                change.priority_classes.insert(name.clone());
            }
            WatchedKind::RuntimeClass | WatchedKind::DeviceClass => change.pod_classes = true,
            WatchedKind::TrainingRuntime(_) => change.training_runtimes = true,
            WatchedKind::ClusterQueue => {
                change.cluster_queues.insert(name.clone());
                change.quotas = true;
            }
            WatchedKind::AdmissionCheck | WatchedKind::ProvisioningRequestConfig => {
                change.checks = true;
                change.quotas = true;
            }
            _ => change.quotas = true,
        }
    }

    /// None if nothing has changed.
    pub(super) fn resolve(&mut self, catalog: &mut Catalog, namespaces: BTreeSet<Arc<str>>) -> Option<CatalogChange> {
        self.unresolved.namespaces.extend(namespaces);
        let mut change = Some(std::mem::take(&mut self.unresolved)).filter(|change| *change != Default::default())?;
        self.version += 1;
        if !change.quotas {
            return Some(change);
        }
        let queues = catalog.cluster().queues.keys();
        let mut inactive =
            Vec::from_iter(queues.filter_map(|name| Some((name.clone(), catalog.why_inactive(name)?.clone()))));
        catalog.resolve();
        inactive.retain(|(name, why)| catalog.why_inactive(name) != Some(why));
        change.formerly_inactive = inactive.into_iter().map(|(name, _)| name).collect();

        let warnings = catalog.weight_warnings();
        for warning in warnings.iter().filter(|warning| !self.logged_weight_warnings.contains(warning)) {
            tracing::warn!("{warning}");
        }
        self.logged_weight_warnings = warnings;
        self.checks_room = catalog.cluster().queues.values().any(|queue| queue.checks_room());
        self.asks_autoscaler = catalog.asks_autoscaler();
        self.ranks_by_usage = catalog.longest_half_life().is_some();
        Some(change)
    }
}

fn is_active(check: &AdmissionCheck) -> bool {
    check.status.conditions.iter().any(|condition| condition.type_ == ACTIVE && condition.status == "True")
}

/// Says whether anything changed.
fn set_namespace(catalog: &mut Catalog, name: &str, object: Option<&Object>, problems: &mut Problems) -> bool {
    let labels = read::<Namespace>(object, problems).map(|namespace| namespace.metadata.labels.unwrap_or_default());
    let has_new_phase = if object.is_some_and(|object| object.meta.is_deleting()) {
        catalog.terminating_namespaces.insert(name.to_owned())
    } else {
        catalog.terminating_namespaces.remove(name)
    };
    set(&mut catalog.namespaces, name, labels) || has_new_phase
}
