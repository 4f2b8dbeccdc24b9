//! The objects that administrators set up, such as queues, flavors and priority classes, and what they mean for a
//! Workload.
//!
//! The controller fills a catalog from its watches and the simulator from files, so both interpret the objects in the
//! same way.

mod device_charges;
mod device_needs;
mod devices;
mod flavors;
mod live_pods;
mod manifests;
mod multikueue;
mod namespaces;
mod policy;
mod priority;
mod profiles;
mod provisioning;
mod quota_pods;
mod quotas;
mod reservations;
mod routing;
#[cfg(test)]
mod tests;
mod tolerations;
mod training_runtimes;
mod users;
mod volumes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_engine::{Cluster, Labels, Name};
use k8s_openapi::api::core::v1::LimitRange;
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::scheduling::v1::PriorityClass;

use self::devices::Devices;
pub use self::namespaces::NamespacePolicy;
pub use self::policy::engine_policy;
pub use self::priority::{MissingClass, Priority};
pub use self::profiles::PodAdditions;
pub use self::provisioning::{CHECK_CAPACITY, PROVISIONING_CONTROLLER, Provisioner};
pub use self::reservations::{ReservationFault, StoredReservation};
pub use self::training_runtimes::TrainingRuntimes;
pub use self::users::split_user_account;
pub use self::volumes::ClaimKey;
use berth_api::annotations::{self, LocalQueueAnnotations, QueueAnnotations};
use berth_api::budget::Budget;
use berth_api::capacity::FlavorAnnotations;
use berth_api::config::Settings;
use berth_api::problem::{FieldPath, Problems};
use berth_api::resources::{
    AdmissionCheck, ClusterQueue, ClusterQueueSpec, Cohort, CohortSpec, LocalQueue, LocalQueueSpec,
    ProvisioningRequestConfigSpec, ResourceFlavorSpec,
};

use self::users::LocalQueueRules;
use self::volumes::Volumes;
use crate::pending::InactiveReason;
use crate::pod::{Amounts, LimitRangeDigest, PodSetInfo};

/// The spec of a stored object, which may be invalid or being deleted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stored<T> {
    pub spec: T,
    pub is_deleting: bool,
    /// The validation errors that make the spec unusable.
    pub fault: Option<Problems>,
}

impl<T> From<T> for Stored<T> {
    fn from(spec: T) -> Self {
        Self { spec, is_deleting: false, fault: None }
    }
}

/// What a RuntimeClass adds to its pods.
#[derive(Clone, PartialEq)]
struct RuntimeClassDigest {
    overhead: Amounts,
    info: PodSetInfo,
}

/// After changing flavors, topologies, ClusterQueues, cohorts, Reservations, checks or their configs, call [`Catalog::resolve`].
///
/// Each `set_…` method stores an object, or removes it if it is given None, and returns whether anything changed.
#[derive(Clone, Default)]
pub struct Catalog {
    pub settings: Arc<Settings>,
    /// Whether a node has been seen. Until then, flavors with the capacity check `Warn` need no pod profiles.
    pub has_nodes: bool,
    /// Whether the ResourceClaims can be read, and so which devices are free.
    pub knows_allocations: bool,
    pub flavors: BTreeMap<String, ResourceFlavorSpec>,
    pub cluster_queues: BTreeMap<String, Stored<ClusterQueueSpec>>,
    pub cohorts: BTreeMap<String, Stored<CohortSpec>>,
    pub reservations: BTreeMap<String, StoredReservation>,
    /// Whether each AdmissionCheck is active.
    checks: BTreeMap<String, bool>,
    /// The name of each provisioning check's ProvisioningRequestConfig. It is empty if the check's parameters refer to
    /// another kind.
    provisioning_checks: BTreeMap<String, String>,
    /// Likewise for the MultiKueueConfigs.
    multikueue_checks: BTreeMap<String, String>,
    pub provisioning_configs: BTreeMap<String, ProvisioningRequestConfigSpec>,
    /// By namespace, then name.
    pub local_queues: BTreeMap<String, BTreeMap<String, Stored<LocalQueueSpec>>>,
    pub namespaces: BTreeMap<String, Labels>,
    /// The namespaces that are being deleted. Kubernetes deletes their pods first, and allows no new pods.
    pub terminating_namespaces: BTreeSet<String>,
    pub workload_priorities: BTreeMap<String, i32>,
    pub training_runtimes: TrainingRuntimes,
    /// The value of each PriorityClass, and whether it is the global default.
    pod_priorities: BTreeMap<String, (i32, bool)>,
    /// By namespace, then name.
    limit_ranges: BTreeMap<String, BTreeMap<String, LimitRangeDigest>>,
    runtimes: BTreeMap<String, RuntimeClassDigest>,
    flavor_annotations: BTreeMap<String, FlavorAnnotations>,
    queue_annotations: BTreeMap<String, QueueAnnotations>,
    /// By namespace, then LocalQueue. LocalQueues without any are left out.
    local_queue_rules: BTreeMap<String, BTreeMap<String, LocalQueueRules>>,
    /// For the Cohorts that rank their members by what they have borrowed.
    borrowing_half_lives: BTreeMap<String, i64>,
    devices: Devices,
    volumes: Arc<Volumes>,
    /// The node labels of each Topology's levels.
    topologies: BTreeMap<String, Vec<Name>>,
    cluster: Cluster,
    /// The ClusterQueues that check for room on the nodes.
    checking: BTreeSet<Name>,
    inactive: BTreeMap<String, InactiveReason>,
}

/// Stores or removes an entry, and returns whether that changed anything.
pub fn set<T: PartialEq>(map: &mut BTreeMap<String, T>, name: &str, value: Option<T>) -> bool {
    let changes = map.get(name) != value.as_ref();
    match value {
        Some(value) => map.insert(name.to_owned(), value),
        None => map.remove(name),
    };
    changes
}

/// Like [`set`], for namespaced objects.
fn set_in<T: PartialEq>(
    map: &mut BTreeMap<String, BTreeMap<String, T>>,
    (namespace, name): (&str, &str),
    value: Option<T>,
) -> bool {
    let inner = map.entry(namespace.to_owned()).or_default();
    let changes = set(inner, name, value);
    if inner.is_empty() {
        map.remove(namespace);
    }
    changes
}

impl Catalog {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, ..Self::default() }
    }

    pub fn set_limit_range(&mut self, key: (&str, &str), range: Option<&LimitRange>, problems: &mut Problems) -> bool {
        set_in(&mut self.limit_ranges, key, range.map(|range| LimitRangeDigest::read(range, problems)))
    }

    pub fn set_runtime_class(&mut self, name: &str, class: Option<&RuntimeClass>, problems: &mut Problems) -> bool {
        let overhead = class.and_then(|class| class.overhead.as_ref()?.pod_fixed.as_ref()).map(|fixed| {
            let parsed = fixed.iter().filter_map(|(resource, quantity)| {
                let at = || FieldPath::new("overhead.podFixed").at(resource);
                Some((resource.clone(), quantity.0.parse().map_err(|why| problems.invalid(at(), quantity, why)).ok()?))
            });
            parsed.collect()
        });
        let runtime = class.map(|class| {
            let scheduling = class.scheduling.clone().unwrap_or_default();
            let info = PodSetInfo {
                node_selector: scheduling.node_selector.unwrap_or_default(),
                tolerations: scheduling.tolerations.unwrap_or_default(),
                ..PodSetInfo::default()
            };
            RuntimeClassDigest { overhead: overhead.unwrap_or_default(), info }
        });
        set(&mut self.runtimes, name, runtime)
    }

    pub fn set_cluster_queue(&mut self, name: &str, queue: Option<&ClusterQueue>, problems: &mut Problems) -> bool {
        let stored = queue.map(|queue| {
            let is_deleting = queue.metadata.deletion_timestamp.is_some();
            let known = self.cluster_queues.get(name).filter(|known| known.is_deleting == is_deleting);
            let checked = || Stored::cluster_queue(queue, self.settings.rules());
            known.filter(|known| known.spec == queue.spec).cloned().unwrap_or_else(checked)
        });
        let annotations = queue.map(|queue| QueueAnnotations::read(&queue.metadata, problems));
        set(&mut self.queue_annotations, name, annotations) | set(&mut self.cluster_queues, name, stored)
    }

    pub fn set_local_queue(&mut self, key: (&str, &str), queue: Option<LocalQueue>, problems: &mut Problems) -> bool {
        let annotations = queue.as_ref().map(|queue| LocalQueueAnnotations::read(&queue.metadata, problems));
        let rules = annotations.filter(|given| *given != LocalQueueAnnotations::default()).map(LocalQueueRules::from);
        let stored =
            queue.map(|queue| Stored { is_deleting: queue.metadata.deletion_timestamp.is_some(), ..queue.spec.into() });
        set_in(&mut self.local_queue_rules, key, rules) | set_in(&mut self.local_queues, key, stored)
    }

    pub fn set_cohort(&mut self, name: &str, cohort: Option<&Cohort>, problems: &mut Problems) -> bool {
        let half_life = cohort.and_then(|cohort| annotations::borrowing_half_life(&cohort.metadata, problems));
        let stored = cohort.map(|cohort| Stored::cohort(cohort, self.settings.rules()));
        set(&mut self.borrowing_half_lives, name, half_life) | set(&mut self.cohorts, name, stored)
    }

    /// `check` is the AdmissionCheck and whether it is active.
    pub fn set_check(&mut self, name: &str, check: Option<(&AdmissionCheck, bool)>) -> bool {
        set(&mut self.checks, name, check.map(|(_, is_active)| is_active))
            | self.set_multikueue_check(name, check.map(|(check, _)| check))
            | self.set_provisioning_check(name, check.map(|(check, _)| check))
    }

    pub fn set_priority_class(&mut self, name: &str, class: Option<&PriorityClass>) -> bool {
        set(&mut self.pod_priorities, name, class.map(|class| (class.value, class.global_default == Some(true))))
    }

    /// The ClusterQueues and cohorts in the engine's types, as of the last [`Self::resolve`].
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn checks_nodes(&self, queue: &str) -> bool {
        self.checking.contains(queue)
    }

    pub fn why_inactive(&self, queue: &str) -> Option<&InactiveReason> {
        self.inactive.get(queue)
    }

    pub fn budgets(&self, namespace: &str, local: &str) -> &[Budget] {
        self.rules_of(namespace, local).map_or(&[], |rules| &rules.budgets)
    }

    pub fn local_queue(&self, namespace: &str, name: &str) -> Option<&Stored<LocalQueueSpec>> {
        self.local_queues.get(namespace)?.get(name)
    }
}
