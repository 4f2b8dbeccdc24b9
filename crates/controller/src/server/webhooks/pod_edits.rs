//! The webhook that denies edits of queued pods that would take them past their quota.

use axum::Json;
use axum::extract::State;
use berth_api::json::{annotation, label};
use berth_api::resources::Workload;
use berth_api::{keys, names};
use berth_model::catalog::Catalog;
use berth_model::digest::SpecDigest;
use berth_model::jobs::{check_pod_edit, check_pod_resize, waits_for_admission, workload_of_pod};
use serde_json::Value;

use super::cache::LOOKUP_TIMEOUT;
use super::review::{LookupError, Response, Review};
use super::{Context, Shared};
use crate::client::send::{FIELD_MANAGER, send};
use crate::object::decode;
use crate::request::{Outcome, Request};
use crate::watched_kind::WatchedKind;

pub(super) async fn validate(State(context): Shared, Json(review): Json<Review>) -> Result<Response, LookupError> {
    let (pod, Some(old)) = (review.object(), review.old_object()) else { return Ok(review.allow()) };
    if review.subresource() != Some("resize") {
        // The webhook's match conditions exclude Berth's own writes, but only if Berth runs under the manifests'
        // service account.
        let lifts_gate = review.field_manager() == Some(FIELD_MANAGER) && pod["spec"] != old["spec"];
        return Ok(if lifts_gate { review.allow() } else { review.validate(check_pod_edit(pod, old), || None) });
    }
    let workload = match workload_of_pod(old) {
        Some(name) => read_workload(&context, review.namespace(), name).await?,
        None if waits_for_admission(old) => None,
        None => return Ok(review.allow()),
    };
    let (snapshot, bare) = (context.cache.snapshot(), Catalog::new(context.settings()));
    let catalog = snapshot.as_ref().map_or(&bare, |snapshot| &snapshot.catalog);
    Ok(review.validate(check_pod_resize(pod, old, workload.as_ref(), (catalog, review.namespace())), || None))
}

/// Whether the update brings a pod that was not queued under an admitted Workload that was made for it.
pub(super) async fn is_imported(context: &Context, review: &Review) -> Result<bool, String> {
    let pod = review.object();
    let was_not_queued = |old: &Value| label(old, keys::MANAGED).is_none() && workload_of_pod(old).is_none();
    let name = annotation(pod, keys::PREBUILT_WORKLOAD).filter(|_| review.old_object().is_some_and(was_not_queued));
    let Some(name) = name else { return Ok(false) };
    Ok(get_workload(context, review.namespace(), name).await?.is_some_and(|workload| {
        let made_for = workload.metadata.labels.as_ref().and_then(|labels| labels.get(keys::JOB_UID));
        workload.status.admission.is_some() && made_for.is_some_and(|uid| pod["metadata"]["uid"] == **uid)
    }))
}

pub(super) async fn read_workload(
    context: &Context,
    namespace: &str,
    name: &str,
) -> Result<Option<SpecDigest>, String> {
    Ok(get_workload(context, namespace, name).await?.as_ref().map(SpecDigest::of))
}

async fn get_workload(context: &Context, namespace: &str, name: &str) -> Result<Option<Workload>, String> {
    // The name comes from an annotation that a user can edit, and it becomes part of a URL.
    if names::dns_label(namespace).and(names::dns_subdomain(name)).is_err() {
        return Ok(None);
    }
    let request = Request::get(WatchedKind::Workload, namespace, name);
    match send((&context.client, &context.settings()), request, LOOKUP_TIMEOUT).await {
        Outcome::Done(workload) => Ok(Some(decode(&workload.json).0)),
        Outcome::NotFound => Ok(None),
        other => Err(format!("cannot read the pod's Workload {name}: {other:?}")),
    }
}
