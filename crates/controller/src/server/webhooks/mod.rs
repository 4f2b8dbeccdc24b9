//! Admission and conversion webhooks, under Kueue's paths. They never wait for the scheduler.

mod cache;
mod conversion;
mod jobs;
mod multikueue;
mod openshift;
mod pod_edits;
mod reservations;
mod review;
mod rights;
mod unqueued;
mod users;
mod warnings;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::post;
use axum::{Json, Router};
use berth_api::config::Settings;
use berth_api::json::annotation;
use berth_api::keys;
use berth_api::problem::Problems;
use berth_api::resources::{Reservation, Resource, Workload};
use berth_api::validation::{self, WEBHOOKS};
use berth_install::crd::CONVERSION_PATH;
use berth_install::manifests::{MUTATE_ANY_JOB, MUTATE_USER, VALIDATE_ANY_JOB, VALIDATE_POD_EDIT};
use berth_install::openshift::{children, enforcement};
use berth_model::dependencies::After;
use berth_model::jobs::JOB_KINDS;
use http::StatusCode;
use kube::Client;
use kube::core::response::reason;

pub(crate) use self::cache::WebhookCache;
use self::review::{LookupError, Review};
use self::rights::Rights;
use crate::live_settings::SettingsReceiver;

/// Enough for `object` and `oldObject` at the API server's limit of 3 MiB each, with JSON escapes.
const MAX_REVIEW_BYTES: usize = 16 << 20;
/// A conversion carries a whole list.
const MAX_CONVERSION_BYTES: usize = 256 << 20;

/// Kueue has no webhook for these kinds, so clients expect status 422, as for a violation of the CRD's schema.
const CHECKED_BY_CRD_IN_KUEUE: [&str; 5] =
    ["AdmissionCheck", "LocalQueue", "MultiKueueConfig", "ProvisioningRequestConfig", "Topology"];

struct Context {
    settings: SettingsReceiver,
    cache: WebhookCache,
    client: Client,
    rights: Rights,
}

impl Context {
    fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().settings.clone()
    }
}

type Shared = State<Arc<Context>>;

/// For a Workload. A problem that it already had is not reported.
fn check_dependencies(review: &Review) -> Problems {
    let [new, old] = [Some(review.object()), review.old_object()].map(|object| annotation(object?, keys::AFTER));
    new.filter(|_| new != old).and_then(After::read).and_then(|after| after.check().err()).unwrap_or_default()
}

pub(crate) fn router(settings: SettingsReceiver, cache: WebhookCache, client: Client) -> Router {
    let mut router = Router::new();
    for webhook in WEBHOOKS {
        let validate = async move |State(context): Shared, Json(review): Json<Review>| {
            let mut problems =
                validation::validate(webhook.kind, review.object(), review.old_object(), context.settings().rules());
            if webhook.kind == Workload::KIND {
                problems.append(context.check_user_of_workload(&review).await?);
                problems.append(check_dependencies(&review));
            }
            let response = review.validate(problems, || {
                Some(warnings::for_resource(&*context.cache.snapshot()?, webhook.kind, &review))
            });
            Ok::<_, LookupError>(if CHECKED_BY_CRD_IN_KUEUE.contains(&webhook.kind) {
                response.denied_as(StatusCode::UNPROCESSABLE_ENTITY, reason::INVALID)
            } else {
                response
            })
        };
        let mutate = async move |State(context): Shared, Json(review): Json<Review>| {
            let is_new_workload = webhook.kind == Workload::KIND && review.old_object().is_none();
            let user = if is_new_workload { Some(context.user_of_new_workload(&review).await?) } else { None };
            Ok::<_, LookupError>(review.mutate_and_warn(|object| {
                validation::apply_defaults(webhook.kind, object, context.settings().rules());
                users::set_user(object, user?.as_deref())
            }))
        };
        router = router.route(webhook.validate_path, post(validate));
        if let Some(path) = webhook.mutate_path {
            router = router.route(path, post(mutate));
        }
    }
    for kind in JOB_KINDS {
        router = router
            .route(&kind.webhook_path("mutate"), post(jobs::mutate))
            .route(&kind.webhook_path("validate"), post(jobs::validate));
    }
    router
        .route(MUTATE_ANY_JOB, post(jobs::mutate))
        .route(VALIDATE_ANY_JOB, post(jobs::validate))
        .route(Reservation::VALIDATE_PATH, post(reservations::validate))
        .route(MUTATE_USER, post(users::mutate_update))
        .route(VALIDATE_POD_EDIT, post(pod_edits::validate))
        .route(enforcement::MUTATE_PATH, post(openshift::mutate))
        .route(enforcement::VALIDATE_PATH, post(openshift::validate))
        .route(children::MUTATE_PATH, post(openshift::mutate_part))
        .layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES))
        .route(CONVERSION_PATH, post(conversion::convert).layer(DefaultBodyLimit::max(MAX_CONVERSION_BYTES)))
        .with_state(Arc::new(Context { settings, cache, client, rights: Rights::default() }))
}
