//! The aggregated APIs, which the API server proxies to Berth: Kueue's visibility API, and Berth's own reports.

mod discovery;
mod front_proxy;
mod history;
mod limiter;
mod pods;
mod reports;
mod resource;
mod visibility;
mod workers;

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, Router};
use axum_server::tls::TlsInfo;
use berth_api::aggregated::{GROUP, PLANS, REPORTS, VERSION, VISIBILITY_GROUP, VISIBILITY_VERSIONS};
use berth_api::user::normalized;
use berth_report::answers::{HistoryQuery, PlanQuery, QueueQuery, Selection, UsageQuery, UserFilter};
use http::{HeaderMap, Method, StatusCode, Uri};
use kube::Client;
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::front_proxy::FrontProxy;
use self::limiter::QueryLimiter;
use self::resource::RequestTarget;
use super::auth::{User, authorize, is_master};
use super::error::ApiError;
use super::pod_lister::PodLister;
use super::queries::QuerySender;
use crate::client::workers::WorkerClients;
use crate::database::Database;
use crate::query::{hardware, pending};
use crate::server::certificate::ServingCertificate;

struct Server {
    client: Client,
    certificate: ServingCertificate,
    front_proxy: FrontProxy,
    queries: QuerySender,
    /// For queries about one job, which must not wait behind the forecast of a whole queue.
    quick_limiter: QueryLimiter,
    slow_limiter: QueryLimiter,
    pod_lister: PodLister,
    database: Database,
    workers: WorkerClients,
}

/// `certificate` is the webhooks' certificate, whose expiry the health report checks.
pub(super) fn router(
    client: Client,
    queries: QuerySender,
    certificate: ServingCertificate,
    (database, workers): (Database, WorkerClients),
) -> Router {
    let (front_proxy, quick_limiter, slow_limiter, pod_lister) = Default::default();
    let server = Server {
        client,
        certificate,
        front_proxy,
        queries,
        quick_limiter,
        slow_limiter,
        pod_lister,
        database,
        workers,
    };
    Router::new().fallback(serve).layer(DefaultBodyLimit::max(PlanQuery::MAX_BYTES)).with_state(Arc::new(server))
}

/// The path is parsed once, so that the request that is authorized is the request that is answered.
async fn serve(
    State(server): State<Arc<Server>>,
    Extension(connection): Extension<Arc<TlsInfo>>,
    (method, uri, headers): (Method, Uri, HeaderMap),
    body: Bytes,
) -> Result<Response, ApiError> {
    let user = server.front_proxy.identify(&server.client, &connection.peer_certificates, &headers).await?;
    let (path, resource) = (uri.path(), RequestTarget::parse(uri.path()));
    let is_plan = resource.as_ref().is_some_and(|target| target.plural == PLANS);
    let allowed_method = if is_plan { Method::POST } else { Method::GET };
    if method != allowed_method {
        return Err(ApiError::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "plans can only be created, and everything else can only be read",
        ));
    }
    authorize(&server.client, user.clone(), path, resource.as_ref().map(RequestTarget::attributes)).await?;
    let not_found = || ApiError::new(StatusCode::NOT_FOUND, format!("nothing is served at {path}"));
    let Some(target) = resource else { return json(discovery::document(path).ok_or_else(not_found)?) };
    let (queries, scope) = (&server.queries, target.namespace.map(str::to_owned));
    let visible = async || server.visible_namespace(user.clone(), &target).await;
    let whose = |named: &Option<String>, is_mine| match is_mine {
        true => UserFilter {
            name: user.user.as_deref().and_then(normalized).map(|name| name.to_string()),
            includes_nobody: is_master(&user),
        },
        false => UserFilter { name: named.clone(), includes_nobody: false },
    };
    match (target.group, target.plural, target.name, target.subresource, scope.clone()) {
        (VISIBILITY_GROUP, "clusterqueues", _, Some(visibility::PENDING), None)
        | (VISIBILITY_GROUP, "localqueues", _, Some(visibility::PENDING), Some(_))
            if VISIBILITY_VERSIONS.contains(&target.version) =>
        {
            json(visibility::pending(queries, &target, parameters(&uri)?).await?)
        }
        // The API server lets a request for a subresource named `log` last as long as it likes.
        (GROUP, REPORTS, "pods", Some("log"), Some(namespace)) if target.version == VERSION => {
            server.log_on_worker(user, &namespace, parameters(&uri)?).await
        }
        _ if (target.group, target.version, target.subresource) != (GROUP, VERSION, None) => Err(not_found()),
        (_, REPORTS, "usage", ..) => {
            let query: UsageQuery = parameters(&uri)?;
            query.check().map_err(|why| ApiError::new(StatusCode::BAD_REQUEST, why))?;
            json(queries.ask(move |view| view.usage(scope.as_deref(), query)).await?)
        }
        (_, REPORTS, "share", ..) => json(queries.ask(move |view| pending::share(view, scope.as_deref())).await?),
        (_, REPORTS, "top", ..) => json(queries.ask(move |view| hardware::top(view, scope.as_deref())).await?),
        (_, REPORTS, "queue", ..) => {
            let query: QueueQuery = parameters(&uri)?;
            json(server.queue(scope, whose(&query.user, query.mine), query).await?)
        }
        (_, REPORTS, "history", ..) => {
            let query: HistoryQuery = parameters(&uri)?;
            let user = whose(&query.user, query.mine);
            json(server.history(Selection::new(query, scope, user), visible().await).await?)
        }
        (_, REPORTS, "jobs", ..) => json(server.jobs(scope, visible().await, parameters(&uri)?).await?),
        (_, REPORTS, "timeline", ..) => json(server.timeline(scope, parameters(&uri)?).await?),
        (_, REPORTS, "nodes", ..) => json(server.nodes(scope, parameters(&uri)?).await?),
        (_, REPORTS, "pods", _, Some(namespace)) => {
            json(server.pods_on_worker(user, &namespace, parameters(&uri)?).await?)
        }
        (_, REPORTS, "health", ..) => json(server.health(scope).await?),
        (_, REPORTS, "why", _, Some(namespace)) => {
            json(server.why(namespace, visible().await, parameters(&uri)?).await?)
        }
        (_, PLANS, "", ..) => {
            let unreadable =
                |why| ApiError::new(StatusCode::BAD_REQUEST, format!("the body is not a list of items: {why}"));
            let sender = user.user.as_deref().filter(|_| !is_master(&user)).and_then(normalized);
            json(server.plan(scope, visible().await, sender, serde_json::from_slice(&body).map_err(unreadable)?).await?)
        }
        _ => Err(not_found()),
    }
}

impl Server {
    /// The only namespace whose jobs the answer may name. None if the user may make the same request for the whole
    /// cluster.
    async fn visible_namespace(&self, user: User, target: &RequestTarget<'_>) -> Option<String> {
        let (namespace, everywhere) = (target.namespace?, RequestTarget { namespace: None, ..*target }.attributes());
        authorize(&self.client, user, "", Some(everywhere)).await.err().map(|_| namespace.to_owned())
    }
}

fn json(answer: impl Serialize) -> Result<Response, ApiError> {
    Ok(Json(answer).into_response())
}

fn parameters<T: DeserializeOwned>(uri: &Uri) -> Result<T, ApiError> {
    let parsed = Query::try_from_uri(uri).map_err(|why| ApiError::new(StatusCode::BAD_REQUEST, why.body_text()));
    parsed.map(|Query(parameters)| parameters)
}
