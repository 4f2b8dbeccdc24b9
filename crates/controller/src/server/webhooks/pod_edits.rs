//! The webhook that denies edits of queued pods that would take them past their quota.

use axum::Json;
use axum::extract::State;
use berth_api::names;
use berth_api::resources::Workload;
use berth_model::catalog::Catalog;
use berth_model::digest::SpecDigest;
use berth_model::jobs::{check_pod_edit, check_pod_resize, waits_for_admission, workload_of_pod};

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

pub(super) async fn read_workload(
    context: &Context,
    namespace: &str,
    name: &str,
) -> Result<Option<SpecDigest>, String> {
    // The name comes from an annotation that a user can edit, and it becomes part of a URL.
    if names::dns_label(namespace).and(names::dns_subdomain(name)).is_err() {
        return Ok(None);
    }
    let request = Request::get(WatchedKind::Workload, namespace, name);
    match send((&context.client, &context.settings()), request, LOOKUP_TIMEOUT).await {
        Outcome::Done(workload) => Ok(Some(SpecDigest::of(&decode::<Workload>(&workload.json).0))),
        Outcome::NotFound => Ok(None),
        other => Err(format!("cannot read the pod's Workload {name}: {other:?}")),
    }
}
