//! A blocking client for the API server, with one-line error messages.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use berth_api::json::items_mut;
use berth_controller::client::{AGENT, describe};
use http::header::{ACCEPT, USER_AGENT, WARNING};
use http::{HeaderValue, Request, StatusCode, request};
use http_body_util::BodyExt;
use kube::core::Status;
use kube::{Client, Config};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::cluster::mutation::Mutation;
use crate::output::escape;

/// The default number of objects per page of a list.
pub(crate) const PAGE_SIZE: u32 = 500;

pub(crate) struct ApiClient {
    client: Client,
    server: String,
    timeout: Duration,
    runtime: Runtime,
}

/// A request extension that suppresses the API server's warnings.
#[derive(Clone)]
pub(crate) struct SuppressWarnings;

/// An error response from the API server. Other failures, such as an unreachable server, have other types.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct ApiError {
    kind: ApiErrorKind,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ApiErrorKind {
    Unauthorized,
    Forbidden,
    Conflict,
    NotFound,
    /// The cluster has no such kind of object.
    NotServed,
    Other,
}

/// Classifies an error that may be a response from the API server.
pub(crate) trait ApiErrorExt {
    fn api_kind(&self) -> Option<ApiErrorKind>;

    fn is_forbidden(&self) -> bool {
        self.api_kind() == Some(ApiErrorKind::Forbidden)
    }

    fn is_not_found(&self) -> bool {
        self.api_kind() == Some(ApiErrorKind::NotFound)
    }
}

impl ApiErrorExt for anyhow::Error {
    fn api_kind(&self) -> Option<ApiErrorKind> {
        self.downcast_ref::<ApiError>().map(|error| error.kind)
    }
}

impl ApiClient {
    pub(crate) fn new(mut config: Config, timeout: Duration) -> anyhow::Result<Self> {
        // The worker thread notices when the server closes an idle connection between requests.
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        config.headers.push((USER_AGENT, HeaderValue::from_static(AGENT)));
        // kube would retry a 503 for minutes, and 503 is the response while Berth is down.
        config.default_retry = false;
        let client = runtime.block_on(async { Client::try_from(config) });
        let client = client.map_err(|error| anyhow!("cannot connect to {server}: {}", cause(&error)))?;
        Ok(Self { client, server, timeout, runtime })
    }

    pub(crate) fn server(&self) -> &str {
        &self.server
    }

    /// The namespace of `-n`, or else of the context. It is a valid DNS label, and so safe in a path.
    pub(crate) fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Sends a request and returns the status and the body, for any status but 401. After a success, the API server's
    /// warnings are printed to standard error.
    pub(crate) fn exchange(&self, request: request::Builder, body: Vec<u8>) -> anyhow::Result<(StatusCode, Vec<u8>)> {
        let request = request.body(body.into())?;
        let hides_warnings = request.extensions().get::<SuppressWarnings>().is_some();
        let exchange = async {
            let (head, body) = self.client.send(request).await?.into_parts();
            Ok((head, body.collect_bytes().await?))
        };
        let (head, body) = (self.runtime.block_on(async { tokio::time::timeout(self.timeout, exchange).await }))
            .map_err(|_| anyhow!("the cluster at {} does not answer in time; see --request-timeout", self.server))?
            .map_err(|error| anyhow!("cannot reach the cluster at {}: {}", self.server, cause(&error)))?;
        for warning in head.headers.get_all(WARNING).iter().filter(|_| head.status.is_success() && !hides_warnings) {
            let text = String::from_utf8_lossy(warning.as_bytes());
            let text = text.trim_start_matches("299 - ");
            eprintln!("Warning: {}", escape(&serde_json::from_str(text).unwrap_or_else(|_| text.to_owned())));
        }
        if head.status == StatusCode::UNAUTHORIZED {
            let message = "the cluster does not accept your credentials; log in again".to_owned();
            bail!(ApiError { kind: ApiErrorKind::Unauthorized, message });
        }
        Ok((head.status, body.into()))
    }

    /// Sends a request and parses the response. An error status becomes an `ApiError`.
    pub(crate) fn call<T: DeserializeOwned>(&self, request: request::Builder, body: Vec<u8>) -> anyhow::Result<T> {
        let path = request.uri_ref().map(|uri| uri.path().to_owned()).unwrap_or_default();
        match self.exchange(request, body)? {
            (code, body) if code.is_success() => {
                serde_json::from_slice(&body).with_context(|| format!("cannot read the answer to {path}"))
            }
            (code, body) => Err(api_error(code, &body, &path).into()),
        }
    }

    /// Calls `take` for each piece of the response as it arrives, for as long as that returns true. Only the start of the
    /// response has a time limit.
    pub(crate) fn stream(&self, path: &str, mut take: impl FnMut(&[u8]) -> bool) -> anyhow::Result<()> {
        let request = Request::get(path).body(Vec::new().into())?;
        let unreachable =
            |error: kube::Error| anyhow!("cannot reach the cluster at {}: {}", self.server, cause(&error));
        self.runtime.block_on(async {
            let response = tokio::time::timeout(self.timeout, self.client.send(request))
                .await
                .context("the cluster does not answer in time")?;
            let (head, mut body) = response.map_err(unreachable)?.into_parts();
            if !head.status.is_success() {
                bail!(api_error(head.status, &body.collect_bytes().await.map_err(unreachable)?, path));
            }
            while let Some(frame) = body.frame().await {
                if frame.map_err(unreachable)?.data_ref().is_some_and(|piece| !take(piece)) {
                    break;
                }
            }
            Ok(())
        })
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        self.call(Request::get(path), Vec::new())
    }

    /// None if there is no such object.
    pub(crate) fn find<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<Option<T>> {
        match self.get(path) {
            Err(error) if error.is_not_found() => Ok(None),
            found => found.map(Some),
        }
    }

    /// Lists all objects, `page` per request. `query` has pairs such as `("labelSelector", "a=b")`.
    pub(crate) fn list(&self, path: &str, query: &[(&str, &str)], page: u32) -> anyhow::Result<Vec<Value>> {
        let mut items = Vec::new();
        self.pages((path, "application/json"), query, page, |mut list| {
            items.append(list.get_mut("items").and_then(Value::as_array_mut).unwrap_or(&mut Vec::new()));
        })?;
        Ok(items)
    }

    /// Like [`Self::list`], but empty if the cluster does not serve the resource.
    pub(crate) fn list_if_served(&self, path: &str, query: &[(&str, &str)]) -> anyhow::Result<Vec<Value>> {
        let mut found = Vec::new();
        self.visit(path, query, |object| found.push(object.take())).map(|_| found)
    }

    /// Calls `take` for each object, with only one page in memory. Returns whether the cluster serves the resource.
    pub(crate) fn visit(
        &self,
        path: &str,
        query: &[(&str, &str)],
        mut take: impl FnMut(&mut Value),
    ) -> anyhow::Result<bool> {
        let of_page = |mut page: Value| items_mut(&mut page, "/items").for_each(&mut take);
        match self.pages((path, "application/json"), query, PAGE_SIZE, of_page) {
            Err(error) if error.api_kind() == Some(ApiErrorKind::NotServed) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// Lists the objects that have this name, in any namespace.
    pub(crate) fn list_named(&self, path: &str, name: &str) -> anyhow::Result<Vec<Value>> {
        self.list(path, &[("fieldSelector", &format!("metadata.name={name}"))], PAGE_SIZE)
    }

    /// Calls `take` for each page of a list. `accept` is the media type to ask for.
    pub(crate) fn pages(
        &self,
        (path, accept): (&str, &str),
        query: &[(&str, &str)],
        page: u32,
        mut take: impl FnMut(Value),
    ) -> anyhow::Result<()> {
        let (mut next, limit) = (String::new(), page.to_string());
        loop {
            let paging = [("limit", &*limit), ("continue", &*next)];
            let pairs = Vec::from_iter(query.iter().chain(&paging).filter(|(_, value)| !value.is_empty()));
            let request = Request::get(format!("{path}?{}", serde_urlencoded::to_string(pairs)?));
            let list: Value = self.call(request.header(ACCEPT, accept), Vec::new())?;
            next = list["metadata"]["continue"].as_str().unwrap_or_default().to_owned();
            take(list);
            if next.is_empty() {
                return Ok(());
            }
        }
    }

    /// Sends a write, and returns the API server's response.
    pub(crate) fn write(&self, path: &str, mutation: &Mutation, is_dry_run: bool) -> anyhow::Result<Value> {
        let (request, body) = mutation.request(path, is_dry_run)?;
        self.call(request, body)
    }
}

/// The error's message, without the prefixes that the HTTP layers add.
fn cause(error: &kube::Error) -> String {
    escape(describe(error).trim_start_matches("ServiceError: ").trim_start_matches("client error (Connect): "))
}

fn api_error(code: StatusCode, body: &[u8], path: &str) -> ApiError {
    let status = serde_json::from_slice::<Status>(body).ok();
    let names_object =
        status.as_ref().and_then(|status| status.details.as_ref()).is_some_and(|details| !details.name.is_empty());
    let detail = status.map(|status| escape(&status.message)).filter(|message| !message.is_empty());
    let detail = detail.unwrap_or_else(|| format!("the cluster answers {code} to {path}"));
    let (kind, message) = match (code, Vec::from_iter(path.split('/').skip(1)).as_slice()) {
        (StatusCode::FORBIDDEN, _) => (ApiErrorKind::Forbidden, format!("{detail}; ask the cluster's administrator")),
        (StatusCode::NOT_FOUND, [_, _, _, "namespaces", namespace, _, _, ..]) if names_object => {
            (ApiErrorKind::NotFound, format!("{detail} in namespace {namespace}"))
        }
        (StatusCode::NOT_FOUND, _) if names_object => (ApiErrorKind::NotFound, detail),
        (StatusCode::NOT_FOUND, ["apis", group, version, ..]) if group.ends_with("kueue.x-k8s.io") => (
            ApiErrorKind::NotServed,
            format!("the cluster does not serve {group}/{version}; apply the output of berth manifests"),
        ),
        (StatusCode::NOT_FOUND, _) => (ApiErrorKind::NotServed, format!("the cluster does not serve {path}")),
        (StatusCode::CONFLICT, _) => (ApiErrorKind::Conflict, detail),
        _ => (ApiErrorKind::Other, detail),
    };
    ApiError { kind, message }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_object_is_told_from_a_missing_api() {
        let path = "/apis/kueue.x-k8s.io/v1beta2/namespaces/nlp/localqueues/a";
        let gone = api_error(StatusCode::NOT_FOUND, br#"{"message": "a not found", "details": {"name": "a"}}"#, path);
        assert_eq!((gone.kind, &*gone.message), (ApiErrorKind::NotFound, "a not found in namespace nlp"));
        let bare = api_error(StatusCode::NOT_FOUND, b"404 page not found", path);
        assert!(bare.kind == ApiErrorKind::NotServed && bare.message.contains("berth manifests"), "{bare}");
    }
}
