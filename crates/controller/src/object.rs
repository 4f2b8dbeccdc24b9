//! Objects as they come from the API server: named, but not decoded yet.

use std::sync::Arc;

use berth_api::accounting::PAGE_LABEL;
use berth_api::catalog::DEVICE_API;
use berth_api::config::LEASE_NAME;
use berth_api::jobs::{JOB_KINDS, JobKind, POD, RUNTIME_GROUP, RUNTIME_KINDS, RUNTIME_VERSION};
use berth_api::manifests::{MUTATING_CONFIGURATION, VALIDATING_CONFIGURATION};
use berth_api::openshift::{DATA_SCIENCE_CLUSTER, KUEUE, Kind};
use berth_api::problem::{FieldPath, Problems};
use berth_api::resources::{API_VERSION, Time};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use serde_path_to_error::Segment;

/// The most unreadable fields that are cut out of one object before giving up on all of it.
const MAX_CUTS: usize = 32;

/// A kind that is watched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Source {
    Namespace,
    LimitRange,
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
    pub(crate) const BESIDES_JOBS: [Self; 16] = [
        Self::Namespace,
        Self::LimitRange,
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
        is_optional.then(|| format!("{plural}.{}", berth_api::jobs::group_of(&api)))
    }

    fn is_of_devices(self) -> bool {
        matches!(self, Self::DeviceClass | Self::ResourceClaimTemplate)
    }

    /// Whether only some jobs depend on it, so that the others need not wait while it cannot be read.
    pub(crate) fn is_dispensable(self) -> bool {
        let is_batch_job = |index: usize| JOB_KINDS[index].group == "batch";
        matches!(self, Self::TrainingRuntime(_) | Self::Pod | Self::UsagePage)
            || matches!(self, Self::DataScienceCluster(_) | Self::RivalLease)
            || self.is_of_devices()
            || matches!(self, Self::Job(index) if !is_batch_job(index))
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
            Self::ProvisioningRequest => (berth_api::provisioning::REQUEST_API, "provisioningrequests"),
            Self::Cohort => (API_VERSION, "cohorts"),
            Self::ClusterQueue => (API_VERSION, "clusterqueues"),
            Self::LocalQueue => (API_VERSION, "localqueues"),
            Self::MutatingWebhooks => (WEBHOOKS, "mutatingwebhookconfigurations"),
            Self::ValidatingWebhooks => (WEBHOOKS, "validatingwebhookconfigurations"),
            Self::Workload => (API_VERSION, "workloads"),
            Self::RivalLease => ("coordination.k8s.io/v1", "leases"),
            Self::Kueue => return (KUEUE.api_version(), KUEUE.plural),
            Self::DataScienceCluster(index) => {
                let Kind { group, versions, plural, .. } = DATA_SCIENCE_CLUSTER;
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

pub(crate) fn collection(api_version: &str, plural: &str, namespace: &str) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let scope = if namespace.is_empty() { "" } else { "/namespaces/" };
    format!("/{root}/{api_version}{scope}{namespace}/{plural}")
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Meta {
    pub(crate) name: Arc<str>,
    /// Empty for kinds that have none.
    pub(crate) namespace: Arc<str>,
    pub(crate) uid: Arc<str>,
    pub(crate) resource_version: Arc<str>,
    pub(crate) generation: i64,
    pub(crate) creation_timestamp: Option<Time>,
    deletion_timestamp: Option<serde::de::IgnoredAny>,
    pub(crate) finalizers: Vec<String>,
    pub(crate) owner_references: Vec<OwnerReference>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct OwnerReference {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    pub(crate) name: String,
    pub(crate) uid: Arc<str>,
    pub(crate) controller: bool,
}

impl Meta {
    /// Enough to write to the object.
    pub(crate) fn at((namespace, name): &(Arc<str>, Arc<str>), uid: &Arc<str>, version: &Arc<str>) -> Self {
        let (uid, resource_version) = (uid.clone(), version.clone());
        Self { namespace: namespace.clone(), name: name.clone(), uid, resource_version, ..Self::default() }
    }

    pub(crate) fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub(crate) fn key(&self) -> (Arc<str>, Arc<str>) {
        (self.namespace.clone(), self.name.clone())
    }

    /// Its name and its UID.
    pub(crate) fn identity(&self) -> (&str, &str) {
        (&self.name, &self.uid)
    }

    pub(crate) fn created_at(&self) -> jiff::Timestamp {
        self.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default()
    }

    pub(crate) fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == name)
    }

    pub(crate) fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }
}

impl OwnerReference {
    pub(crate) fn job_kind(&self) -> Option<&'static JobKind> {
        JobKind::of(&self.api_version, &self.kind)
    }
}

/// Only the metadata is read along with a list or a watch event, so no object's content can stall its watch.
#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub(crate) meta: Meta,
    pub(crate) json: Box<RawValue>,
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            #[serde(default)]
            metadata: Meta,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let head: Head = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        Ok(Self { meta: head.metadata, json })
    }
}

/// Decodes as much as can be, and names the fields that were left out.
pub(crate) fn decode<T: DeserializeOwned + Default>(json: &RawValue) -> (T, Problems) {
    let mut problems = Problems::default();
    if let Ok(whole) = serde_json::from_str(json.get()) {
        return (whole, problems);
    }
    let mut rest = serde_json::from_str(json.get()).unwrap_or_else(|error| {
        problems.add(FieldPath::default(), format_args!("the object cannot be read: {error}"));
        Value::Null
    });
    for _ in 0..MAX_CUTS {
        let error = match serde_path_to_error::deserialize(&rest) {
            Ok(readable) => return (readable, problems),
            Err(error) => error,
        };
        let Some(value) = cut(&mut rest, &error.path().iter().collect::<Vec<_>>()) else { break };
        problems.invalid(
            FieldPath::new(error.path().to_string()),
            &value,
            format_args!("cannot be read: {}", error.inner()),
        );
    }
    (T::default(), problems)
}

fn cut(value: &mut Value, path: &[&Segment]) -> Option<Value> {
    match (path, value) {
        ([Segment::Map { key }], Value::Object(fields)) => fields.remove(key),
        ([Segment::Seq { index }], Value::Array(items)) => (*index < items.len()).then(|| items.remove(*index)),
        ([Segment::Map { key }, rest @ ..], value) => cut(value.get_mut(key)?, rest),
        ([Segment::Seq { index }, rest @ ..], value) => cut(value.get_mut(index)?, rest),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use berth_api::resources::WorkloadStatus;
    use serde_json::json;
    use serde_json::value::to_raw_value;

    use super::decode;

    #[test]
    fn an_unreadable_field_does_not_hide_the_others() {
        let status = json!({"admission": {"clusterQueue": "research"}, "requeueState": {"count": "many"}});
        let (status, problems) = decode::<WorkloadStatus>(&to_raw_value(&status).unwrap());
        assert_eq!(status.admission.unwrap().cluster_queue, "research");
        assert!(problems.to_string().starts_with(r#"requeueState.count: "many" cannot be read"#), "{problems}");
    }
}
