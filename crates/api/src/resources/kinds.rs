//! The names, versions and scope of each kind of resource.

use std::fmt::Debug;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{DeserializeOwned, Error, Unexpected};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{
    AdmissionCheck, ClusterQueue, Cohort, LocalQueue, MultiKueueCluster, MultiKueueConfig, ObjectMeta,
    ProvisioningRequestConfig, ResourceFlavor, Topology, Workload, WorkloadPriorityClass,
};

pub const GROUP: &str = "kueue.x-k8s.io";
/// The version that is stored, and that the types here describe.
pub const VERSION: &str = "v1beta2";
pub const API_VERSION: &str = "kueue.x-k8s.io/v1beta2";
/// The deprecated version, which is served by conversion.
pub const OLD_VERSION: &str = "v1beta1";
pub const OLD_API_VERSION: &str = "kueue.x-k8s.io/v1beta1";

pub trait Resource: Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned + JsonSchema {
    const KIND: &'static str;
    const PLURAL: &'static str;

    fn metadata(&self) -> &ObjectMeta;

    fn name(&self) -> &str {
        self.metadata().name.as_deref().unwrap_or_default()
    }
}

/// The constants of a [`Resource`], as a value.
#[derive(Clone, Copy, Debug)]
pub struct ResourceInfo {
    pub kind: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
    pub short_names: &'static [&'static str],
    pub has_status: bool,
    pub(crate) schema: fn(&mut SchemaGenerator) -> Schema,
}

macro_rules! resources {
    ($($kind:ident $plural:literal $short_names:tt namespaced: $namespaced:literal status: $status:literal;)*) => {
        $(impl Resource for $kind {
            const KIND: &'static str = stringify!($kind);
            const PLURAL: &'static str = $plural;

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata
            }
        })*

        pub const RESOURCES: [ResourceInfo; 11] = [$(ResourceInfo {
            kind: $kind::KIND,
            plural: $plural,
            namespaced: $namespaced,
            short_names: &$short_names,
            has_status: $status,
            schema: $kind::json_schema,
        }),*];
    };
}

resources! {
    AdmissionCheck "admissionchecks" ["ac"] namespaced: false status: true;
    ClusterQueue "clusterqueues" ["cq"] namespaced: false status: true;
    Cohort "cohorts" ["co"] namespaced: false status: true;
    LocalQueue "localqueues" ["queue", "queues", "lq"] namespaced: true status: true;
    MultiKueueCluster "multikueueclusters" ["mkc"] namespaced: false status: true;
    MultiKueueConfig "multikueueconfigs" ["mkconf"] namespaced: false status: false;
    ProvisioningRequestConfig "provisioningrequestconfigs" ["prc"] namespaced: false status: false;
    ResourceFlavor "resourceflavors" ["flavor", "flavors", "rf"] namespaced: false status: false;
    Topology "topologies" ["topo"] namespaced: false status: false;
    Workload "workloads" ["kwl", "kueueworkload", "kueueworkloads"] namespaced: true status: true;
    WorkloadPriorityClass "workloadpriorityclasses" ["wpc"] namespaced: false status: false;
}

/// The `apiVersion` field. It refuses any other version, whose fields would silently be misread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ApiVersion;

/// The `kind` field of `T`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kind<T>(PhantomData<fn() -> T>);

impl Serialize for ApiVersion {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(API_VERSION)
    }
}

impl<'de> Deserialize<'de> for ApiVersion {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        expect_text(deserializer, API_VERSION).map(|()| Self)
    }
}

impl<T: Resource> Serialize for Kind<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(T::KIND)
    }
}

impl<'de, T: Resource> Deserialize<'de> for Kind<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        expect_text(deserializer, T::KIND).map(|()| Self(PhantomData))
    }
}

fn expect_text<'de, D: Deserializer<'de>>(deserializer: D, expected: &str) -> Result<(), D::Error> {
    let found = String::deserialize(deserializer)?;
    if found == expected { Ok(()) } else { Err(Error::invalid_value(Unexpected::Str(&found), &expected)) }
}
