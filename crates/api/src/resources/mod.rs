//! The resources of `kueue.x-k8s.io` in the stored version, and Berth's own `Reservation`.
//!
//! The schemas are derived from these types. Their doc comments are what `kubectl explain` prints, and their `schemars`
//! attributes are the bounds that validation enforces. A field that is always serialized is required, unless it has a
//! default or its struct lists the required fields. Deserializing is lenient, so that an invalid stored object can
//! still be read and reported.

mod admission_check;
mod cluster_queue;
mod cohort;
mod kinds;
mod local_queue;
mod multikueue;
mod priority_class;
mod provisioning;
mod quota;
mod reservation;
mod resource_flavor;
mod topology;
mod workload;
mod workload_status;

pub use admission_check::*;
pub use cluster_queue::*;
pub use cohort::*;
pub use k8s_openapi::api::core::v1::{Taint, Toleration};
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector, ObjectMeta, Time};
pub use kinds::*;
pub use local_queue::*;
pub use multikueue::*;
pub use priority_class::*;
pub use provisioning::*;
pub use quota::*;
pub use reservation::*;
pub use resource_flavor::*;
pub use topology::*;
pub use workload::*;
pub use workload_status::*;

/// Amounts by the name of their resource.
pub type ResourceList = std::collections::BTreeMap<String, crate::quantity::Quantity>;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Marks a list as a map for server-side apply. `keys` are the fields that identify an item, separated by commas.
fn keyed_by(keys: &'static str) -> impl FnMut(&mut schemars::Schema) {
    move |list| {
        list.insert("x-kubernetes-list-type".into(), "map".into());
        list.insert("x-kubernetes-list-map-keys".into(), keys.split(',').collect());
    }
}
