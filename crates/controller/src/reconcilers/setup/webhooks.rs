//! Keeps the webhook configurations failing closed in the namespaces where a job without a queue label is queued too.
//! Such a job would otherwise start without quota while Berth is down.

use berth_install::manifests::{GuardedNamespaces, set_guarded_namespaces};
use berth_model::catalog::Catalog;
use berth_model::jobs::JOB_KINDS;
use serde_json::Value;

/// The webhook configuration as it should be. None if it is so already.
pub(super) fn updated(mut configuration: Value, catalog: &Catalog) -> Option<Value> {
    let namespaces = catalog.namespaces.keys().filter_map(|name| Some((name, catalog.namespace_policy(name)?)));
    let guarded = if catalog.settings.manage_jobs_without_queue_name {
        GuardedNamespaces::AllBut(
            namespaces
                .filter(|(_, namespace_policy)| !namespace_policy.is_managed)
                .map(|(name, _)| name.clone())
                .collect(),
        )
    } else {
        let queued = namespaces
            .filter(|(_, namespace_policy)| namespace_policy.is_managed && namespace_policy.has_default_queue);
        GuardedNamespaces::Only(queued.map(|(name, _)| name.clone()).collect())
    };
    let kinds = Vec::from_iter(JOB_KINDS.iter().copied().filter(|kind| kind.is_followed(&catalog.settings)));
    set_guarded_namespaces(&mut configuration, &guarded, &kinds).then_some(configuration)
}
