//! The APIs that the API server hands on to Berth: Kueue's visibility API, and Berth's own reports.

mod desk;
mod discovery;
mod front_proxy;
mod pods;
mod reports;
mod resource;
mod visibility;

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, Router};
use axum_server::tls::TlsInfo;
use berth_api::aggregated::{GROUP, PLANS, REPORTS, VERSION, VISIBILITY_GROUP, VISIBILITY_VERSIONS};
use berth_report::answers::{PlanQuery, UsageQuery};
use http::{HeaderMap, Method, StatusCode, Uri};
use kube::Client;
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::desk::Desk;
use self::front_proxy::FrontProxy;
use self::resource::Resource;
use crate::platform::certificates::ServingCertificate;
use crate::serving::{Census, Questions, Refusal, User, authorize};

struct Server {
    client: Client,
    certificate: ServingCertificate,
    front_proxy: FrontProxy,
    questions: Questions,
    /// For one job, which must not wait behind a whole line's forecast.
    quick_desk: Desk,
    slow_desk: Desk,
    census: Census,
}

/// The certificate is the webhooks', to report on.
pub(crate) fn router(client: Client, questions: Questions, certificate: ServingCertificate) -> Router {
    let (front_proxy, quick_desk, slow_desk, census) = Default::default();
    let server = Server { client, certificate, front_proxy, questions, quick_desk, slow_desk, census };
    Router::new().fallback(serve).layer(DefaultBodyLimit::max(PlanQuery::MAX_BYTES)).with_state(Arc::new(server))
}

/// What is authorised and what is answered come from one reading of the path.
async fn serve(
    State(server): State<Arc<Server>>,
    Extension(connection): Extension<Arc<TlsInfo>>,
    (method, uri, headers): (Method, Uri, HeaderMap),
    body: Bytes,
) -> Result<Response, Refusal> {
    let user = server.front_proxy.identify(&server.client, &connection.peer_certificates, &headers).await?;
    let (path, resource) = (uri.path(), Resource::at(uri.path()));
    if method != if resource.as_ref().is_some_and(|own| own.plural == PLANS) { Method::POST } else { Method::GET } {
        return Err(Refusal::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "plans can only be created, and all else only be read",
        ));
    }
    authorize(&server.client, user.clone(), path, resource.as_ref().map(Resource::attributes)).await?;
    let not_found = || Refusal::new(StatusCode::NOT_FOUND, format!("nothing is served at {path}"));
    let Some(asked) = resource else { return json(discovery::document(path).ok_or_else(not_found)?) };
    let (questions, scope) = (&server.questions, asked.namespace.map(str::to_owned));
    let known = async || server.known_namespace(user, &asked).await;
    match (asked.group, asked.plural, asked.name, asked.subresource, scope.clone()) {
        (VISIBILITY_GROUP, "clusterqueues", _, Some(visibility::PENDING), None)
        | (VISIBILITY_GROUP, "localqueues", _, Some(visibility::PENDING), Some(_))
            if VISIBILITY_VERSIONS.contains(&asked.version) =>
        {
            json(visibility::pending(questions, &asked, parameters(&uri)?).await?)
        }
        _ if (asked.group, asked.version, asked.subresource) != (GROUP, VERSION, None) => Err(not_found()),
        (_, REPORTS, "usage", ..) => {
            let query: UsageQuery = parameters(&uri)?;
            json(questions.ask(move |state| state.usage(scope.as_deref(), query)).await?)
        }
        (_, REPORTS, "share", ..) => json(questions.ask(move |state| state.share(scope.as_deref())).await?),
        (_, REPORTS, "top", ..) => json(questions.ask(move |state| state.top(scope.as_deref())).await?),
        (_, REPORTS, "queue", ..) => json(server.line(scope, parameters(&uri)?).await?),
        (_, REPORTS, "nodes", ..) => json(server.nodes(scope).await?),
        (_, REPORTS, "health", ..) => json(server.health(scope).await?),
        (_, REPORTS, "why", _, Some(namespace)) => json(server.why(namespace, known().await, parameters(&uri)?).await?),
        (_, PLANS, "", ..) => {
            let unreadable =
                |why| Refusal::new(StatusCode::BAD_REQUEST, format!("the body is no list of items: {why}"));
            json(server.plan(scope, known().await, serde_json::from_slice(&body).map_err(unreadable)?).await?)
        }
        _ => Err(not_found()),
    }
}

impl Server {
    /// None if the user may have the same answer for the whole cluster.
    async fn known_namespace(&self, user: User, asked: &Resource<'_>) -> Option<String> {
        let (namespace, everywhere) = (asked.namespace?, Resource { namespace: None, ..*asked }.attributes());
        authorize(&self.client, user, "", Some(everywhere)).await.err().map(|_| namespace.to_owned())
    }
}

fn json(answer: impl Serialize) -> Result<Response, Refusal> {
    Ok(Json(answer).into_response())
}

fn parameters<T: DeserializeOwned>(uri: &Uri) -> Result<T, Refusal> {
    let parsed = Query::try_from_uri(uri).map_err(|why| Refusal::new(StatusCode::BAD_REQUEST, why.body_text()));
    parsed.map(|Query(parameters)| parameters)
}
