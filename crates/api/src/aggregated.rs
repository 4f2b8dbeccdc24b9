//! The names and paths of the aggregated APIs that the controller serves.

pub const VISIBILITY_GROUP: &str = "visibility.kueue.x-k8s.io";
/// The preferred version comes first.
pub const VISIBILITY_VERSIONS: [&str; 2] = ["v1beta2", "v1beta1"];
pub const GROUP: &str = "berth.dev";
pub const VERSION: &str = "v1";
/// The resource that serves reports. The name of the object selects the report.
pub const REPORTS: &str = "reports";
/// The resource for what-if requests. Creating a plan stores nothing; the response holds the result.
pub const PLANS: &str = "plans";

/// The URL path of a report about one namespace or, given none, about the whole cluster.
pub fn path(namespace: Option<&str>, report: &str) -> String {
    format!("{}/{report}", collection(namespace, REPORTS))
}

pub fn collection(namespace: Option<&str>, resource: &str) -> String {
    crate::paths::collection(&format!("{GROUP}/{VERSION}"), resource, namespace.unwrap_or_default())
}
