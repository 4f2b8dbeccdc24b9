//! Warns about a job that names a queue but will run without quota, because Berth does not manage its kind or its
//! namespace.

use berth_api::config::Settings;
use berth_api::keys;
use berth_model::catalog::NamespacePolicy;
use berth_model::jobs::{JobKind, queue};
use jiff::Timestamp;
use serde::Deserialize;

use super::Context;
use super::cache::LOOKUP_TIMEOUT;
use super::review::Review;
use crate::client::send::send;
use crate::lifecycle::Event;
use crate::object::Meta;
use crate::queue::{NOT_QUEUED, ObjectEvent};

/// The warning for a job that has just got a queue label. None if the job will be queued, or has no pods to queue.
pub(super) fn warning(
    kind: &JobKind,
    review: &Review,
    namespace_policy: NamespacePolicy,
    settings: &Settings,
) -> Option<String> {
    let job = review.object();
    queue(job).filter(|_| review.old_object().and_then(queue).is_none() && !kind.is_exempt(job))?;
    let is_gated_by_its_set = berth_api::json::annotation(job, keys::SUSPENDING_PARENT).is_some();
    let cause = if !namespace_policy.is_managed {
        format!("namespace {} does not match the Configuration's managedJobsNamespaceSelector", review.namespace())
    } else if kind.is_enabled(settings) || is_gated_by_its_set {
        return None;
    } else if let Some(gate) = kind.gate.filter(|gate| !settings.gates.enabled(*gate)) {
        format!("the feature gate {gate:?} is off")
    } else {
        format!("{} is not listed under integrations.frameworks", kind.framework)
    };
    Some(format!(
        "This {} names a queue, but runs without quota, since {cause}; an administrator can change that",
        kind.kind
    ))
}

impl Context {
    /// Logs the warning and records it as an Event, since nobody reads the output of `kubectl apply` in a pipeline.
    pub(super) fn report_unqueued(&self, kind: &JobKind, review: &Review, warning: &str) {
        let Ok(meta) = Meta::deserialize(&review.object()["metadata"]) else { return };
        if review.is_dry_run() {
            return;
        }
        tracing::warn!(kind = kind.kind, namespace = %meta.namespace, name = %meta.name.escape_debug(), "{warning}");
        let event = ObjectEvent::new((kind.api_version(), kind.kind), &meta, Event::new(NOT_QUEUED, warning).warning());
        let (request, client, settings) =
            (event.request((Timestamp::now(), 0), "webhook"), self.client.clone(), self.settings());
        tokio::spawn(async move { send((&client, &settings), request, LOOKUP_TIMEOUT).await });
    }
}
