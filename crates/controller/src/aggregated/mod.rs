//! The APIs that the API server hands on to Berth: Kueue's visibility API, and Berth's own reports.

mod access;
mod discovery;
mod front_proxy;
mod line;
mod questions;
mod refusal;
mod visibility;

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, Router};
use axum_server::tls::TlsInfo;
use berth_api::answers::{GROUP, REPORTS, UsageQuery, VERSION, VISIBILITY_GROUP, VISIBILITY_VERSIONS};
use http::{HeaderMap, Method, StatusCode, Uri};
use kube::Client;
use serde::de::DeserializeOwned;

use self::access::{Resource, authorize};
use self::front_proxy::FrontProxy;
use self::line::Forecaster;
pub(crate) use self::questions::{Inbox, Questions, channel};
use self::refusal::Refusal;

struct Server {
    client: Client,
    front_proxy: FrontProxy,
    questions: Questions,
    forecaster: Forecaster,
}

pub(crate) fn router(client: Client, questions: Questions) -> Router {
    Router::new().fallback(serve).with_state(Arc::new(Server {
        client,
        front_proxy: FrontProxy::default(),
        questions,
        forecaster: Forecaster::default(),
    }))
}

/// What is authorised and what is answered come from one reading of the path.
async fn serve(
    State(server): State<Arc<Server>>,
    Extension(connection): Extension<Arc<TlsInfo>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let user = server.front_proxy.identify(&server.client, &connection.peer_certificates, &headers).await?;
    if method != Method::GET {
        return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this API can only be read"));
    }
    let (path, resource) = (uri.path(), Resource::at(uri.path()));
    authorize(&server.client, user, path, resource.as_ref()).await?;
    let not_found = || Refusal::new(StatusCode::NOT_FOUND, format!("nothing is served at {path}"));
    let Some(asked) = resource else {
        return Ok(Json(discovery::document(path).ok_or_else(not_found)?).into_response());
    };
    let namespace = asked.namespace.map(str::to_owned);
    match (asked.group, asked.plural, asked.name, asked.subresource, namespace.is_some()) {
        (VISIBILITY_GROUP, "clusterqueues", _, Some(visibility::PENDING), false)
        | (VISIBILITY_GROUP, "localqueues", _, Some(visibility::PENDING), true)
            if VISIBILITY_VERSIONS.contains(&asked.version) =>
        {
            Ok(Json(visibility::pending(&server.questions, &asked, parameters(&uri)?).await?).into_response())
        }
        (GROUP, REPORTS, "usage", None, _) if asked.version == VERSION => {
            let query: UsageQuery = parameters(&uri)?;
            Ok(Json(server.questions.ask(move |state| state.usage(namespace.as_deref(), query)).await?).into_response())
        }
        (GROUP, REPORTS, "share", None, _) if asked.version == VERSION => {
            Ok(Json(server.questions.ask(move |state| state.share(namespace.as_deref())).await?).into_response())
        }
        (GROUP, REPORTS, "queue", None, _) if asked.version == VERSION => {
            Ok(Json(server.forecaster.line(&server.questions, namespace, parameters(&uri)?).await?).into_response())
        }
        _ => Err(not_found()),
    }
}

fn parameters<T: DeserializeOwned>(uri: &Uri) -> Result<T, Refusal> {
    let parsed = Query::try_from_uri(uri).map_err(|why| Refusal::new(StatusCode::BAD_REQUEST, why.body_text()));
    parsed.map(|Query(parameters)| parameters)
}
