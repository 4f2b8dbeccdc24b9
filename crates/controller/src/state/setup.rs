//! Follows what administrators set up, and has everything judged again that depends on a change.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_api::problem::Problems;
use berth_api::resources::{
    AdmissionCheck, Cohort, PriorityClassKind, ProvisioningRequestConfig, WorkloadPriorityClass,
};
use berth_engine::Name;
use berth_model::catalog::{ClaimKey, Stored, set};
use k8s_openapi::api::core::v1::Namespace;
use rustc_hash::FxHashSet;
use serde::de::DeserializeOwned;

use super::directory::Key;
use super::lanes::Lane;
use super::upkeep::Pace;
use super::{Id, State};
use crate::lifecycle::conditions::ACTIVE;
use crate::managed_fields::without_managed_fields;
use crate::object::{Object, decode};
use crate::source::Source;

/// An object other than a Workload or a job that Berth writes to. Its rights allow only whole updates.
pub(super) struct SetupRecord {
    pub(super) source: Source,
    pub(super) object: Object,
    pub(super) pace: Pace,
}

/// What has changed since conclusions were last drawn.
#[derive(Default, PartialEq)]
pub(super) struct Staleness {
    /// Flavors, topologies, checks, cohorts or ClusterQueues.
    quotas: bool,
    /// Checks or their configs.
    checks: bool,
    cluster_queues: BTreeSet<Name>,
    namespaces: BTreeSet<Arc<str>>,
    priority_classes: BTreeSet<Arc<str>>,
    volume_claims: BTreeSet<ClaimKey>,
    /// RuntimeClasses or DeviceClasses.
    pod_classes: bool,
    training_runtimes: bool,
}

fn read<T: DeserializeOwned + Default>(object: Option<&Object>, problems: &mut Problems) -> Option<T> {
    let (typed, found) = decode(&object?.json);
    problems.append(found);
    Some(typed)
}

impl State {
    pub(super) fn observe_setup(&mut self, source: Source, id: Id, object: Object) {
        use Source::{LimitRange, Namespace, PriorityClass, RuntimeClass, WorkloadPriorityClass};
        self.enter(source, &object.meta.key(), Some(&object));
        if !matches!(
            source,
            Namespace
                | LimitRange
                | Source::PersistentVolume
                | RuntimeClass
                | PriorityClass
                | WorkloadPriorityClass
                | Source::ProvisioningRequestConfig
                | Source::TrainingRuntime(_)
                | Source::DeviceClass
                | Source::ResourceClaimTemplate
        ) {
            let pace = self.setup.remove(&id).map(|old| old.pace).unwrap_or_default();
            self.setup.insert(id, SetupRecord { source, object, pace });
            self.lanes.push(Lane::Setup, id, self.now);
        }
    }

    pub(super) fn forget_setup(&mut self, source: Source, id: Id, key: &Key) {
        self.setup.remove(&id);
        self.enter(source, key, None);
    }

    /// Enters an object, or its absence, in the catalog.
    fn enter(&mut self, source: Source, (namespace, name): &Key, object: Option<&Object>) {
        let (catalog, found, rules) = (&mut self.catalog, &mut Problems::default(), self.rules);
        let has_changed = match source {
            Source::Namespace => {
                let labels =
                    read::<Namespace>(object, found).map(|namespace| namespace.metadata.labels.unwrap_or_default());
                let has_turned = if object.is_some_and(|object| object.meta.is_deleting()) {
                    catalog.terminating_namespaces.insert(name.to_string())
                } else {
                    catalog.terminating_namespaces.remove(&**name)
                };
                set(&mut catalog.namespaces, name, labels) | has_turned
            }
            Source::LimitRange => catalog.set_limit_range((namespace, name), read(object, found).as_ref(), found),
            Source::PersistentVolume => {
                self.stale.volume_claims.extend(catalog.set_volume(name, read(object, found)));
                false
            }
            Source::RuntimeClass => catalog.set_runtime_class(name, read(object, found).as_ref(), found),
            Source::PriorityClass => catalog.set_priority_class(name, read(object, found).as_ref()),
            Source::WorkloadPriorityClass => set(
                &mut catalog.workload_priorities,
                name,
                read::<WorkloadPriorityClass>(object, found).map(|class| class.value),
            ),
            Source::ResourceFlavor => catalog.set_flavor(name, read(object, found), found),
            Source::Topology => catalog.set_topology(name, read(object, found)),
            Source::AdmissionCheck => {
                let check = read::<AdmissionCheck>(object, found);
                let is_active = |own: &AdmissionCheck| {
                    own.status.conditions.iter().any(|c| c.type_ == ACTIVE && c.status == "True")
                };
                catalog.set_check(name, check.as_ref().map(|check| (check, is_active(check))))
            }
            Source::TrainingRuntime(_) => catalog
                .training_runtimes
                .set((namespace, name), object.map(|object| without_managed_fields(&object.json)).as_ref()),
            Source::ProvisioningRequestConfig => {
                let config = read::<ProvisioningRequestConfig>(object, found);
                set(&mut catalog.provisioning_configs, name, config.map(|config| config.spec))
            }
            Source::Cohort => set(
                &mut catalog.cohorts,
                name,
                read::<Cohort>(object, found).map(|cohort| Stored::cohort(&cohort, rules)),
            ),
            Source::ClusterQueue => catalog.set_cluster_queue(name, read(object, found).as_ref(), found),
            Source::LocalQueue => self.enter_local_queue((namespace, name), read(object, found), found),
            Source::DeviceClass => catalog.set_device_class(name, read(object, found).as_ref()),
            Source::ResourceClaimTemplate => {
                catalog.set_claim_template((namespace, name), read(object, found).as_ref())
            }
            _ => false,
        };
        if !found.is_empty() {
            tracing::warn!(kind = ?source, %namespace, %name, problems = %found, "Parts of an object cannot be read and are ignored");
        }
        if has_changed {
            self.stale.note(source, namespace, name);
        }
    }

    pub(super) fn refresh_stale(&mut self) {
        if self.stale == Staleness::default() {
            return;
        }
        let stale = std::mem::take(&mut self.stale);
        let rebuilt = if stale.quotas { self.reconfigure() } else { FxHashSet::default() };
        self.nodes.catalog_version += 1;
        self.statistics.forget_the_deleted(&self.catalog);
        if stale.checks {
            self.revisit_holders();
        }
        let mut affected = Vec::new();
        for (id, record) in &mut self.workloads {
            let (meta, spec) = (&record.stored.meta, &record.stored.spec);
            let class =
                spec.priority_class.as_ref().filter(|class| class.kind == PriorityClassKind::WorkloadPriorityClass);
            record.class_has_changed |= class.is_some_and(|class| stale.priority_classes.contains(class.name.as_str()));
            let routed =
                || self.catalog.local_queue(&meta.namespace, &spec.queue).map(|local| &local.spec.cluster_queue);
            let queue = record.stored.admission().map(|given| &given.cluster_queue).or_else(routed).map(String::as_str);
            let is_rebuilt = queue.is_some_and(|queue| rebuilt.contains(queue) || stale.cluster_queues.contains(queue));
            let has_moved = |claim: &String| stale.volume_claims.contains(&(meta.namespace.to_string(), claim.clone()));
            let has_new_volume = !stale.volume_claims.is_empty() && spec.volume_claims().any(has_moved);
            if is_rebuilt
                || record.class_has_changed
                || stale.pod_classes
                || has_new_volume
                || stale.namespaces.contains(&meta.namespace)
            {
                record.needs_reason = true;
                // It may have to be evicted, or be let back in line.
                let is_urgent = record.stored.admission().is_some() || record.stored.is_backing_off();
                affected.push((*id, is_rebuilt && record.assumed.is_some(), is_urgent));
            }
        }
        affected.sort_unstable();
        for (id, is_in_question, is_urgent) in affected {
            // Quota may have shrunk under an admission that is not sent yet.
            if is_in_question && !self.exchanges.is_unsettled(id) {
                self.drop_intents(id);
            }
            self.place(id);
            self.lanes.push(if is_urgent { Lane::Urgent } else { Lane::Reasons }, id, self.now);
        }
        if stale.namespaces.iter().any(|name| self.catalog.terminating_namespaces.contains(&**name)) {
            self.gangs.review_all();
        }
        if stale.quotas || stale.pod_classes {
            self.pod_charges.recount_all();
        }
        self.pod_charges.recount_in(&stale.namespaces);
        self.revisit_jobs(&stale);
        self.revisit_setup(&stale, &rebuilt);
        self.tenancies
            .extend(stale.namespaces.into_iter().map(|name| (name.clone(), self.catalog.namespace_policy(&name))));
    }

    /// Returns the ClusterQueues whose quota, neighbours or state have changed.
    fn reconfigure(&mut self) -> FxHashSet<Name> {
        let names = || self.catalog.cluster().queues.keys();
        let before: Vec<_> =
            names().filter_map(|name| Some((name.clone(), self.catalog.why_inactive(name)?.clone()))).collect();
        self.catalog.resolve();
        let warnings = self.catalog.weight_warnings();
        warnings
            .iter()
            .filter(|new| !self.weight_warnings.contains(new))
            .for_each(|warning| tracing::warn!("{warning}"));
        self.weight_warnings = warnings;
        self.lodging.is_room_checked = self.catalog.cluster().queues.values().any(|queue| queue.checks_room());
        self.provisioning.asks_autoscaler = self.catalog.asks_autoscaler();
        let mut changed = self.engine.configure(self.catalog.cluster());
        changed.extend(
            before.into_iter().filter(|(name, why)| self.catalog.why_inactive(name) != Some(why)).map(|(name, _)| name),
        );
        changed
    }

    fn revisit_jobs(&mut self, stale: &Staleness) {
        if stale.training_runtimes {
            self.reread_runtime_users();
        }
        let classes_changed = !stale.priority_classes.is_empty();
        let unfinished = self.jobs.iter().filter(|(_, job)| job.digest.progress.outcome.is_none());
        let affected = unfinished.filter(|(_, job)| {
            classes_changed
                || stale.namespaces.contains(&job.meta.namespace)
                || (stale.quotas && job.complaint().is_some())
        });
        let mut affected: Vec<_> = affected.map(|(id, job)| (*id, job.meta.uid.clone())).collect();
        affected.sort_unstable();
        for (id, uid) in affected {
            self.lanes.push(Lane::Urgent, id, self.now);
            self.job_changed(&uid, Lane::Reasons);
            self.member_changed(id);
        }
    }

    fn revisit_setup(&mut self, stale: &Staleness, rebuilt: &FxHashSet<Name>) {
        let is_affected = |SetupRecord { source, object: Object { meta, .. }, .. }: &SetupRecord| match source {
            Source::ClusterQueue => rebuilt.contains(&meta.name),
            Source::LocalQueue => {
                let local = self.catalog.local_queue(&meta.namespace, &meta.name);
                local.is_some_and(|local| rebuilt.contains(local.spec.cluster_queue.as_str()))
            }
            Source::MutatingWebhooks | Source::ValidatingWebhooks => !stale.namespaces.is_empty(),
            _ => stale.quotas,
        };
        let mut affected: Vec<_> =
            self.setup.iter().filter(|(_, record)| is_affected(record)).map(|(id, _)| *id).collect();
        affected.sort_unstable();
        affected.into_iter().for_each(|id| self.lanes.push(Lane::Setup, id, self.now));
    }
}

impl Staleness {
    pub(super) fn note(&mut self, source: Source, namespace: &Arc<str>, name: &Arc<str>) {
        match source {
            Source::Namespace => drop(self.namespaces.insert(name.clone())),
            Source::LimitRange | Source::ResourceQuota | Source::LocalQueue | Source::ResourceClaimTemplate => {
                _ = self.namespaces.insert(namespace.clone())
            }
            Source::PriorityClass | Source::WorkloadPriorityClass => drop(self.priority_classes.insert(name.clone())),
            Source::RuntimeClass | Source::DeviceClass => self.pod_classes = true,
            Source::TrainingRuntime(_) => self.training_runtimes = true,
            Source::ClusterQueue => {
                self.cluster_queues.insert(name.clone());
                self.quotas = true;
            }
            Source::AdmissionCheck | Source::ProvisioningRequestConfig => (self.quotas, self.checks) = (true, true),
            _ => self.quotas = true,
        }
    }
}
