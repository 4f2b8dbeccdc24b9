//! The kinds that are watched.

use berth_api::config::LEASE_NAME;
use berth_api::paths::collection;
use berth_api::resources::API_VERSION;
use berth_install::manifests::{MUTATING_CONFIGURATION, VALIDATING_CONFIGURATION};
use berth_install::openshift::{DATA_SCIENCE_CLUSTER, KUEUE, OptionalKind};
use berth_model::accounting::PAGE_LABEL;
use berth_model::catalog::DEVICE_API;
use berth_model::jobs::{JOB_KINDS, JobKind, POD, RUNTIME_GROUP, RUNTIME_KINDS, RUNTIME_VERSION};

/// A kind that is watched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Source {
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
    MutatingWebhooks,
    ValidatingWebhooks,
    Workload,
    /// By its place among the job kinds.
    Job(usize),
    /// By its place among the kinds of Kubeflow Trainer's runtimes.
    TrainingRuntime(usize),
    DeviceClass,
    ResourceClaimTemplate,
    /// A ConfigMap with one day's usage.
    UsagePage,
    Node,
    Pod,
    ProvisioningRequest,
    /// OpenShift's resource of that name.
    Kueue,
    /// By its place among the kind's versions.
    DataScienceCluster(usize),
    /// Kueue's lease, in whichever namespace.
    RivalLease,
}

impl Source {
    pub(crate) const BESIDES_JOBS: [Self; 18] = [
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
        Self::MutatingWebhooks,
        Self::ValidatingWebhooks,
        Self::Workload,
        Self::UsagePage,
    ];

    /// Only the decisions that need these wait for them.
    pub(crate) const ON_DEMAND: [Self; 3] = [Self::Node, Self::Pod, Self::ProvisioningRequest];

    pub(crate) fn of_job(kind: &JobKind) -> Self {
        let place = JOB_KINDS.iter().position(|known| *known == kind).filter(|_| kind != POD);
        place.map_or(Self::Pod, Self::Job)
    }

    pub(crate) fn training_runtimes() -> impl Iterator<Item = Self> {
        (0..RUNTIME_KINDS.len()).map(Self::TrainingRuntime)
    }

    /// The name of its CRD, if the API server may not have the kind.
    pub(crate) fn definition(self) -> Option<String> {
        let (api, plural) = self.api_and_plural();
        let is_optional = match self {
            Self::Job(index) => !JOB_KINDS[index].is_built_in(),
            Self::TrainingRuntime(_) | Self::ProvisioningRequest | Self::Kueue | Self::DataScienceCluster(_) => true,
            other => other.is_of_devices(),
        };
        is_optional.then(|| format!("{plural}.{}", berth_api::paths::group_of(&api)))
    }

    fn is_of_devices(self) -> bool {
        matches!(self, Self::DeviceClass | Self::ResourceClaimTemplate)
    }

    /// Whether only some jobs depend on it, so that the others need not wait while it cannot be read.
    pub(crate) fn is_dispensable(self) -> bool {
        let is_batch_job = |index: usize| JOB_KINDS[index].group == "batch";
        matches!(self, Self::TrainingRuntime(_) | Self::Pod | Self::Node | Self::UsagePage)
            || self.is_only_advisory()
            || matches!(self, Self::DataScienceCluster(_) | Self::RivalLease)
            || self.is_of_devices()
            || matches!(self, Self::Job(index) if !is_batch_job(index))
    }

    /// Whether jobs are admitted without regard to it while it cannot be read, as under Kueue's role.
    pub(crate) fn is_only_advisory(self) -> bool {
        matches!(self, Self::ResourceQuota | Self::PersistentVolume)
    }

    /// The one object that is watched, where rights go by name. Scheduling does not wait for these.
    pub(crate) fn only_name(self) -> Option<&'static str> {
        match self {
            Self::MutatingWebhooks => Some(MUTATING_CONFIGURATION),
            Self::ValidatingWebhooks => Some(VALIDATING_CONFIGURATION),
            _ => None,
        }
    }

    pub(crate) fn field_selector(self) -> Option<String> {
        self.only_name()
            .or((self == Self::RivalLease).then_some(LEASE_NAME))
            .map(|name| format!("metadata.name={name}"))
    }

    pub(crate) fn label_selector(self) -> Option<String> {
        (self == Self::UsagePage).then(|| PAGE_LABEL.to_owned())
    }

    /// The path that is listed and watched, by a Berth in that namespace.
    pub(crate) fn watched(self, home: &str) -> String {
        self.collection(if self == Self::UsagePage { home } else { "" })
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
            Self::UsagePage => ("v1", "configmaps"),
            Self::Node => ("v1", "nodes"),
            Self::Pod => ("v1", "pods"),
            Self::ProvisioningRequest => (berth_model::provisioning::REQUEST_API, "provisioningrequests"),
            Self::Cohort => (API_VERSION, "cohorts"),
            Self::ClusterQueue => (API_VERSION, "clusterqueues"),
            Self::LocalQueue => (API_VERSION, "localqueues"),
            Self::MutatingWebhooks => (WEBHOOKS, "mutatingwebhookconfigurations"),
            Self::ValidatingWebhooks => (WEBHOOKS, "validatingwebhookconfigurations"),
            Self::Workload => (API_VERSION, "workloads"),
            Self::RivalLease => ("coordination.k8s.io/v1", "leases"),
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

    /// Names of the kinds that are written are DNS names, and need no escaping.
    pub(crate) fn path(self, namespace: &str, name: &str) -> String {
        format!("{}/{name}", self.collection(namespace))
    }
}
