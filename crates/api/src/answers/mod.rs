//! What the aggregated API answers. As JSON, these are also the output of the commands that ask.

mod line;
mod share;
mod usage;

pub use self::line::{Line, LineQuery, Outlook, QueueLength, Start, Waiter};
pub use self::share::{Balance, LocalShare, Member, Points, Share};
pub use self::usage::{Grouping, Since, Usage, UsageQuery, UsageRow};

pub const VISIBILITY_GROUP: &str = "visibility.kueue.x-k8s.io";
/// The preferred one first.
pub const VISIBILITY_VERSIONS: [&str; 2] = ["v1beta2", "v1beta1"];
pub const GROUP: &str = "berth.dev";
pub const VERSION: &str = "v1";
/// The one resource of Berth's own group. Its objects are named for the questions that they answer.
pub const REPORTS: &str = "reports";

/// Without a namespace, for the whole cluster.
pub fn path(namespace: Option<&str>, report: &str) -> String {
    let scope = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    format!("/apis/{GROUP}/{VERSION}{scope}/{REPORTS}/{report}")
}
