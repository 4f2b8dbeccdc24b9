//! Sends a [`Request`] once, without retries, and classifies the response as an [`Outcome`].

use std::time::Duration;

use berth_api::config::Settings;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use http::{Method, StatusCode};
use kube::Client;
use kube::core::Status;

use super::describe;
use crate::owner_chain::queued_ancestor;
use crate::request::{Outcome, Request, Verb};

pub(crate) const FIELD_MANAGER: &str = "berth";
const MAX_RETRY_AFTER_SECONDS: u64 = 60;
/// Only the resourceVersion of a write's response is used.
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
/// The API server reports these with status 500, although it is certain that nothing was stored.
const NOT_STORED: [&str; 2] = ["etcdserver: request is too large", "message larger than max"];

pub(crate) async fn send((client, settings): (&Client, &Settings), request: Request, timeout: Duration) -> Outcome {
    let attempt = async {
        if request.verb == Verb::GetQueuedAncestor {
            get_queued_ancestor(client, settings, &request).await
        } else {
            send_http(client, &request, timeout).await
        }
    };
    let outcome = tokio::time::timeout(timeout, attempt).await;
    let outcome = outcome.unwrap_or_else(|_| Ok(Outcome::Unknown(format!("no answer within {timeout:.0?}"))));
    let outcome = outcome.unwrap_or_else(|error| Outcome::Unknown(describe(&error)));
    let (verb, path) = (request.verb, request.path);
    match &outcome {
        Outcome::Refused(why) | Outcome::Unknown(why) if !path.ends_with("/events") => {
            tracing::warn!(?verb, path, why, "A request failed and will be tried again");
        }
        Outcome::Done(_) => tracing::debug!(?verb, path, "The request succeeded"),
        other => tracing::debug!(?verb, path, outcome = ?other, "The request did not succeed"),
    }
    outcome
}

async fn get_queued_ancestor(client: &Client, settings: &Settings, request: &Request) -> kube::Result<Outcome> {
    let owner = serde_json::from_slice(&request.body).map_err(kube::Error::SerdeError)?;
    match queued_ancestor(client, settings, (&request.path, owner)).await {
        Err(kube::Error::Api(status)) if status.is_forbidden() => Ok(Outcome::Refused(status.message)),
        found => Ok(found?.map_or(Outcome::NotFound, |ancestors| Outcome::Done(Box::new(ancestors.queued)))),
    }
}

pub(super) async fn send_http(client: &Client, request: &Request, timeout: Duration) -> kube::Result<Outcome> {
    let (method, content_type) = match request.verb {
        Verb::Get | Verb::GetQueuedAncestor => (Method::GET, "application/json"),
        Verb::Create => (Method::POST, "application/json"),
        Verb::Update => (Method::PUT, "application/json"),
        Verb::Delete => (Method::DELETE, "application/json"),
        Verb::JsonPatch => (Method::PATCH, "application/json-patch+json"),
        Verb::Apply(_) => (Method::PATCH, "application/apply-patch+yaml"),
    };
    let options = match request.verb {
        Verb::Get | Verb::Delete => String::new(),
        Verb::Apply(manager) => format!("&fieldManager={manager}&force=true&fieldValidation=Ignore"),
        _ => format!("&fieldManager={FIELD_MANAGER}&fieldValidation=Ignore"),
    };
    let sent = http::Request::builder()
        .method(method)
        .uri(format!("{}?timeout={}ms{options}", request.path, timeout.as_millis()))
        .header(CONTENT_TYPE, content_type)
        .header(
            ACCEPT,
            if matches!(request.verb, Verb::Get | Verb::Delete) { "application/json" } else { METADATA_ONLY },
        )
        .body(request.body.clone().into());
    let (head, body) = client.send(sent.map_err(kube::Error::HttpError)?).await?.into_parts();
    let body = body.collect_bytes().await?;
    let message =
        || serde_json::from_slice::<Status>(&body).map_or_else(|_| head.status.to_string(), |status| status.message);
    Ok(match head.status {
        status if status.is_success() => Outcome::Done(serde_json::from_slice(&body).map_err(kube::Error::SerdeError)?),
        StatusCode::CONFLICT => Outcome::Conflict,
        StatusCode::NOT_FOUND => Outcome::NotFound,
        StatusCode::TOO_MANY_REQUESTS => {
            let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            Outcome::Throttled(Duration::from_secs(seconds.unwrap_or(1).min(MAX_RETRY_AFTER_SECONDS)))
        }
        status if status.is_client_error() && status != StatusCode::REQUEST_TIMEOUT => Outcome::Refused(message()),
        _ if NOT_STORED.iter().any(|text| message().contains(text)) => Outcome::Refused(message()),
        _ => Outcome::Unknown(message()),
    })
}
