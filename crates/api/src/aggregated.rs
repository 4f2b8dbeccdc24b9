//! The names and paths of the aggregated APIs that the controller serves.

pub const VISIBILITY_GROUP: &str = "visibility.kueue.x-k8s.io";
/// The preferred one first.
pub const VISIBILITY_VERSIONS: [&str; 2] = ["v1beta2", "v1beta1"];
pub const GROUP: &str = "berth.dev";
pub const VERSION: &str = "v1";
/// Its objects are named for the questions that they answer.
pub const REPORTS: &str = "reports";
/// Creating one stores nothing, and is answered with a plan.
pub const PLANS: &str = "plans";

/// Without a namespace, for the whole cluster.
pub fn path(namespace: Option<&str>, report: &str) -> String {
    format!("{}/{report}", collection(namespace, REPORTS))
}

pub fn collection(namespace: Option<&str>, resource: &str) -> String {
    crate::paths::collection(&format!("{GROUP}/{VERSION}"), resource, namespace.unwrap_or_default())
}
