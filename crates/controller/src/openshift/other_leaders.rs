//! Detects another Kueue controller by its Lease. Any user can create a Lease with Kueue's name, so the holder is
//! checked.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use berth_api::json::namespace_of;
use berth_install::other_controllers;
use kube::Client;
use serde_json::Value;

use crate::client::calls::{application_namespaces, get, review};

/// Results expire, since the holder's rights can change without any change to the Lease.
const CACHE_TTL: Duration = Duration::from_secs(10);

/// For each Lease's namespace: whether the holder can admit Workloads, and when that was checked.
#[derive(Default)]
pub(super) struct OtherLeaders(BTreeMap<String, (bool, Instant)>);

impl OtherLeaders {
    /// The namespace of the first of `leases` that a Kueue controller holds.
    pub(super) async fn find(&mut self, client: &Client, leases: &[&Value], has_platform: bool) -> Option<String> {
        self.0.retain(|namespace, _| leases.iter().any(|lease| namespace_of(lease) == namespace));
        for lease in leases {
            let namespace = namespace_of(lease);
            let known = self.0.get(namespace).copied();
            if known.is_none_or(|(_, asked_at)| asked_at.elapsed() >= CACHE_TTL) {
                let is_other_leader = is_of_controller(client, lease, has_platform).await.unwrap_or_else(|why| {
                    tracing::warn!(namespace, why, "Cannot find out whether a Lease belongs to another Kueue");
                    // Assume another leader until the check succeeds. A delay costs less than two controllers that
                    // admit at once.
                    known.is_none_or(|(was_other_leader, _)| was_other_leader)
                });
                self.0.insert(namespace.to_owned(), (is_other_leader, Instant::now()));
            }
            if self.0.get(namespace).is_some_and(|(is_other_leader, _)| *is_other_leader) {
                return Some(namespace.to_owned());
            }
        }
        None
    }
}

/// A Lease in one of the platform's namespaces always counts, since only administrators can write there. Elsewhere it
/// counts if its holder may admit Workloads.
async fn is_of_controller(client: &Client, lease: &Value, has_platform: bool) -> Result<bool, String> {
    let namespace = namespace_of(lease);
    if other_controllers::is_reserved(namespace)
        || (has_platform && application_namespaces(client).await?.iter().any(|name| name == namespace))
    {
        return Ok(true);
    }
    let holder = match other_controllers::holder_path(lease) {
        Some(path) => get(client, &path).await.unwrap_or_default(),
        None => None,
    };
    let answer = review(
        client,
        other_controllers::ACCESS_REVIEWS_PATH,
        &other_controllers::access_review(namespace, other_controllers::account_of(holder.as_ref())),
    )
    .await?;
    Ok(answer["status"]["allowed"] == true)
}
