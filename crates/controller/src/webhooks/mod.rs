//! Admission and conversion webhooks, under Kueue's paths. They never wait for the scheduler.

mod conversion;
mod review;
mod view;
mod warnings;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use berth_api::admission::{self, WEBHOOKS};
use berth_api::config::Settings;
use berth_api::crd::CONVERSION_PATH;
use berth_api::jobs::{JOB_KINDS, JobKind, default_job, validate_job};
use berth_api::keys;
use kube::Client;

use self::review::{Answer, Review};
pub(crate) use self::view::View;

/// Holds an object and its predecessor at the API server's limit of 3 MiB each, escaped as JSON.
const MAX_REVIEW_BYTES: usize = 16 << 20;
/// A conversion carries a whole list.
const MAX_CONVERSION_BYTES: usize = 256 << 20;

struct Context {
    settings: Arc<Settings>,
    view: View,
    client: Client,
}

type Shared = State<Arc<Context>>;

pub(crate) fn router(settings: Arc<Settings>, view: View, client: Client) -> Router {
    let rules = settings.rules();
    let mut router = Router::new();
    for own in WEBHOOKS {
        let validate = async move |State(context): Shared, Json(review): Json<Review>| {
            let problems = admission::validate(own.kind, review.object(), review.old_object(), rules);
            review.verdict(problems, || Some(context.view.surroundings()?.on_resource(own.kind, &review)))
        };
        let mutate = async move |Json(review): Json<Review>| {
            review.mutation(|object| admission::apply_defaults(own.kind, object, rules))
        };
        router = router.route(own.validate_path, post(validate));
        if let Some(path) = own.mutate_path {
            router = router.route(path, post(mutate));
        }
    }
    for &kind in JOB_KINDS {
        router = router
            .route(&kind.webhook_path("mutate"), post(move |context, review| mutate_job(kind, context, review)))
            .route(&kind.webhook_path("validate"), post(move |context, review| check_job(kind, context, review)));
    }
    router
        .fallback(post(other_kind))
        .layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES))
        .route(CONVERSION_PATH, post(conversion::convert).layer(DefaultBodyLimit::max(MAX_CONVERSION_BYTES)))
        .with_state(Arc::new(Context { settings, view, client }))
}

impl Context {
    fn queues(&self, kind: &JobKind) -> bool {
        self.settings.integrations.frameworks.contains(&kind.framework)
    }
}

async fn mutate_job(kind: &JobKind, State(context): Shared, Json(review): Json<Review>) -> Answer {
    if !context.queues(kind) || review.old_object().is_some() {
        return review.approval();
    }
    match context.view.tenancy(review.namespace(), &context.settings, &context.client).await {
        Ok(tenancy) => review.mutation(|job| default_job(kind, job, tenancy, &context.settings)),
        Err(failure) => review.failure(&failure),
    }
}

async fn check_job(kind: &'static JobKind, State(context): Shared, Json(review): Json<Review>) -> Answer {
    if !context.queues(kind) {
        return review.approval();
    }
    match context.view.tenancy(review.namespace(), &context.settings, &context.client).await {
        Ok(tenancy) => {
            let (job, old) = (review.object(), review.old_object());
            let is_queued = tenancy.queues(!job["metadata"]["labels"][keys::QUEUE].is_null(), &context.settings);
            let warnings =
                || Some(context.view.surroundings().filter(|_| is_queued && old.is_none())?.on_job(kind, &review));
            review.verdict(validate_job(kind, job, old, tenancy, context.settings.rules()), warnings)
        }
        Err(failure) => review.failure(&failure),
    }
}

/// Kueue's own webhook configurations send kinds that Berth does not queue yet. A new one that names a queue is
/// refused, since it would run at once.
async fn other_kind(uri: Uri, Json(review): Json<Review>) -> Response {
    if !["/mutate-", "/validate-"].iter().any(|prefix| uri.path().starts_with(prefix)) {
        return StatusCode::NOT_FOUND.into_response();
    }
    let mut problems = berth_api::problem::Problems::default();
    let queue = &review.object()["metadata"]["labels"][keys::QUEUE];
    if !queue.is_null() && review.old_object().is_none() && !review.is_made_by_queued_job() {
        let path = berth_api::problem::FieldPath::new("metadata.labels").at(keys::QUEUE);
        problems.invalid(
            path,
            queue,
            "cannot be honoured, since Berth does not queue this kind yet; use a Job, or remove the label",
        );
    }
    review.verdict(problems, || None).into_response()
}
