//! The kinds that Berth watches, where the API server serves each, and what a watch reports.

use berth_api::config::{Gate, LEASE_NAME, Settings};
use berth_api::paths::collection;
use berth_api::resources::{API_VERSION, Reservation, Resource};
use berth_install::manifests::{MUTATING_CONFIGURATION, VALIDATING_CONFIGURATION};
use berth_install::openshift::{DATA_SCIENCE_CLUSTER, KUEUE, OptionalKind};
use berth_model::accounting::PAGE_LABEL;
use berth_model::devices::DEVICE_API;
use berth_model::history::HISTORY_LABEL;
use berth_model::jobs::{JOB_KINDS, JobKind, POD, RUNTIME_GROUP, RUNTIME_KINDS, RUNTIME_VERSION, SuspendMode};

use crate::object::Object;

/// What the watch of one kind reports.
#[derive(Clone, Debug)]
pub(crate) enum Observation {
    /// A list begins. Any object that it does not show is gone.
    Listing,
    /// Stands in for a list: the changes since the last observation of the kind follow, and then [`Self::Listed`].
    Resuming,
    Present(Box<Object>),
    Deleted(Box<Object>),
    /// The list has ended.
    Listed,
    /// The API server does not have the kind.
    Unserved,
    /// The API server keeps refusing to list the kind.
    Unreadable,
}

/// A kind to watch on demand, and whether all its objects are needed. When that changes, the kind is listed again.
pub(crate) type Demand = (WatchedKind, bool);

/// The kinds to watch under these settings, besides the kinds that are watched on demand.
pub(crate) fn watched_kinds(settings: &Settings) -> impl Iterator<Item = WatchedKind> {
    let kinds = || JOB_KINDS.iter().copied().filter(|kind| kind.is_watched(settings));
    let runtimes = WatchedKind::training_runtimes().filter(move |_| kinds().any(|kind| kind.uses_runtimes));
    // Pods are watched on demand, and all that matters of a Deployment is in its pods.
    let jobs = kinds().filter(|kind| matches!(kind.suspend_mode, SuspendMode::Field(_) | SuspendMode::GatePodGroups));
    let classes = settings.gates.enabled(Gate::KueueDRAIntegration).then_some(WatchedKind::DeviceClass);
    let has_mappings = !settings.resources.device_class_mappings.is_empty();
    let devices = WatchedKind::FOR_MAPPED_DEVICES.into_iter().filter(move |_| has_mappings);
    let workers = settings.multikueue.as_ref().map(|_| [WatchedKind::MultiKueueCluster, WatchedKind::MultiKueueConfig]);
    WatchedKind::ALWAYS
        .into_iter()
        .chain(classes)
        .chain(workers.into_iter().flatten())
        .chain(devices)
        .chain(runtimes)
        .chain(jobs.map(WatchedKind::of_job))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum WatchedKind {
    Namespace,
    LimitRange,
    ResourceQuota,
    PersistentVolume,
    RuntimeClass,
    PriorityClass,
    WorkloadPriorityClass,
    ResourceFlavor,
    Topology,
    AdmissionCheck,
    ProvisioningRequestConfig,
    Cohort,
    ClusterQueue,
    LocalQueue,
    Reservation,
    MultiKueueCluster,
    MultiKueueConfig,
    MutatingWebhooks,
    ValidatingWebhooks,
    Workload,
    /// By its index in [`JOB_KINDS`]. Pods are [`Self::Pod`].
    Job(usize),
    /// A kind of Kubeflow Trainer's runtimes, by its index in [`RUNTIME_KINDS`].
    TrainingRuntime(usize),
    DeviceClass,
    ResourceClaimTemplate,
    ResourceClaim,
    ResourceSlice,
    /// A ConfigMap with one day's usage.
    UsagePage,
    /// A ConfigMap with runs, with the prices, or with the past usage of users and borrowers.
    History,
    Node,
    Pod,
    ProvisioningRequest,
    /// OpenShift's resource of that name.
    Kueue,
    /// By the index of the API version.
    DataScienceCluster(usize),
    /// Kueue's lease, in whichever namespace.
    KueueLease,
}

impl WatchedKind {
    const ALWAYS: [Self; 20] = [
        Self::Namespace,
        Self::LimitRange,
        Self::ResourceQuota,
        Self::PersistentVolume,
        Self::RuntimeClass,
        Self::PriorityClass,
        Self::WorkloadPriorityClass,
        Self::ResourceFlavor,
        Self::Topology,
        Self::AdmissionCheck,
        Self::ProvisioningRequestConfig,
        Self::Cohort,
        Self::ClusterQueue,
        Self::LocalQueue,
        Self::Reservation,
        Self::MutatingWebhooks,
        Self::ValidatingWebhooks,
        Self::Workload,
        Self::UsagePage,
        Self::History,
    ];

    /// Watched only if the Configuration maps a DeviceClass.
    pub(crate) const FOR_MAPPED_DEVICES: [Self; 3] =
        [Self::ResourceClaimTemplate, Self::ResourceClaim, Self::ResourceSlice];

    /// The kinds whose watches are started and stopped while Berth runs.
    pub(crate) const ON_DEMAND: [Self; 3] = [Self::Node, Self::Pod, Self::ProvisioningRequest];

    pub(crate) fn of_job(kind: &JobKind) -> Self {
        let index = JOB_KINDS.iter().position(|known| *known == kind).filter(|_| kind != POD);
        index.map_or(Self::Pod, Self::Job)
    }

    pub(crate) fn training_runtimes() -> impl Iterator<Item = Self> {
        (0..RUNTIME_KINDS.len()).map(Self::TrainingRuntime)
    }

    /// The name of its CRD, if the API server may not have the kind.
    pub(crate) fn definition(self) -> Option<String> {
        let (api, plural) = self.api_and_plural();
        let is_optional = match self {
            Self::Job(index) => !JOB_KINDS[index].is_built_in(),
            Self::TrainingRuntime(_)
            | Self::ProvisioningRequest
            | Self::Reservation
            | Self::Kueue
            | Self::DataScienceCluster(_) => true,
            other => other.is_of_devices(),
        };
        is_optional.then(|| format!("{plural}.{}", berth_api::paths::group_of(&api)))
    }

    pub(crate) fn is_of_devices(self) -> bool {
        self == Self::DeviceClass || Self::FOR_MAPPED_DEVICES.contains(&self)
    }

    /// Whether only some jobs depend on the kind, so that the other jobs need not wait while it cannot be listed.
    pub(crate) fn is_dispensable(self) -> bool {
        let is_batch_job = |index: usize| JOB_KINDS[index].is_batch_job();
        matches!(self, Self::TrainingRuntime(_) | Self::Pod | Self::Node | Self::UsagePage | Self::History)
            || self.is_only_advisory()
            || matches!(self, Self::DataScienceCluster(_) | Self::KueueLease)
            || self.is_of_devices()
            || matches!(self, Self::Job(index) if !is_batch_job(index))
    }

    /// Whether jobs are admitted without regard to the kind while it cannot be listed. Kueue's role may not list these.
    pub(crate) fn is_only_advisory(self) -> bool {
        matches!(self, Self::ResourceQuota | Self::PersistentVolume | Self::Reservation)
    }

    /// The name of the only object that is watched, for a kind where Berth's role covers that name alone. Scheduling
    /// does not wait for these kinds.
    pub(crate) fn only_name(self) -> Option<&'static str> {
        match self {
            Self::MutatingWebhooks => Some(MUTATING_CONFIGURATION),
            Self::ValidatingWebhooks => Some(VALIDATING_CONFIGURATION),
            _ => None,
        }
    }

    pub(crate) fn field_selector(self) -> Option<String> {
        self.only_name()
            .or((self == Self::KueueLease).then_some(LEASE_NAME))
            .map(|name| format!("metadata.name={name}"))
    }

    pub(crate) fn label_selector(self) -> Option<String> {
        match self {
            Self::UsagePage => Some(PAGE_LABEL.to_owned()),
            Self::History => Some(HISTORY_LABEL.to_owned()),
            _ => None,
        }
    }

    /// The path to list and watch. `home` is the namespace that Berth runs in.
    pub(crate) fn watched(self, home: &str) -> String {
        self.collection(if matches!(self, Self::UsagePage | Self::History) { home } else { "" })
    }

    fn api_and_plural(self) -> (String, &'static str) {
        const WEBHOOKS: &str = "admissionregistration.k8s.io/v1";
        let (api, plural) = match self {
            Self::Namespace => ("v1", "namespaces"),
            Self::LimitRange => ("v1", "limitranges"),
            Self::ResourceQuota => ("v1", "resourcequotas"),
            Self::PersistentVolume => ("v1", "persistentvolumes"),
            Self::RuntimeClass => ("node.k8s.io/v1", "runtimeclasses"),
            Self::PriorityClass => ("scheduling.k8s.io/v1", "priorityclasses"),
            Self::WorkloadPriorityClass => (API_VERSION, "workloadpriorityclasses"),
            Self::ResourceFlavor => (API_VERSION, "resourceflavors"),
            Self::AdmissionCheck => (API_VERSION, "admissionchecks"),
            Self::Topology => (API_VERSION, "topologies"),
            Self::ProvisioningRequestConfig => (API_VERSION, "provisioningrequestconfigs"),
            Self::DeviceClass => (DEVICE_API, "deviceclasses"),
            Self::ResourceClaimTemplate => (DEVICE_API, "resourceclaimtemplates"),
            Self::ResourceClaim => (DEVICE_API, "resourceclaims"),
            Self::ResourceSlice => (DEVICE_API, "resourceslices"),
            Self::UsagePage | Self::History => ("v1", "configmaps"),
            Self::Node => ("v1", "nodes"),
            Self::Pod => ("v1", "pods"),
            Self::ProvisioningRequest => (berth_model::provisioning::REQUEST_API, "provisioningrequests"),
            Self::Cohort => (API_VERSION, "cohorts"),
            Self::MultiKueueCluster => (API_VERSION, "multikueueclusters"),
            Self::MultiKueueConfig => (API_VERSION, "multikueueconfigs"),
            Self::ClusterQueue => (API_VERSION, "clusterqueues"),
            Self::LocalQueue => (API_VERSION, "localqueues"),
            Self::Reservation => (Reservation::API_VERSION, Reservation::PLURAL),
            Self::MutatingWebhooks => (WEBHOOKS, "mutatingwebhookconfigurations"),
            Self::ValidatingWebhooks => (WEBHOOKS, "validatingwebhookconfigurations"),
            Self::Workload => (API_VERSION, "workloads"),
            Self::KueueLease => ("coordination.k8s.io/v1", "leases"),
            Self::Kueue => return (KUEUE.api_version(), KUEUE.plural),
            Self::DataScienceCluster(index) => {
                let OptionalKind { group, versions, plural, .. } = DATA_SCIENCE_CLUSTER;
                return (format!("{group}/{}", versions[index]), plural);
            }
            Self::Job(index) => return (JOB_KINDS[index].api_version(), JOB_KINDS[index].plural),
            Self::TrainingRuntime(index) => {
                return (format!("{RUNTIME_GROUP}/{RUNTIME_VERSION}"), RUNTIME_KINDS[index].1);
            }
        };
        (api.to_owned(), plural)
    }

    /// The path of its collection, in one namespace or, given none, in all.
    pub(crate) fn collection(self, namespace: &str) -> String {
        let (api, plural) = self.api_and_plural();
        collection(&api, plural, namespace)
    }

    /// The objects that Berth writes to have DNS names, which need no escaping.
    pub(crate) fn path(self, namespace: &str, name: &str) -> String {
        format!("{}/{name}", self.collection(namespace))
    }
}
