//! Single requests with untyped JSON, each with a timeout. Errors are messages for people.

use std::time::Duration;

use berth_install::openshift::{INITIALIZATION, embedded};
use http::header::CONTENT_TYPE;
use http::{Method, StatusCode};
use kube::Client;
use kube::api::{ListParams, Request};
use kube::core::ListMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{found, with_timeout};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(8);
const PAGE_SIZE: u32 = 500;
/// A `Value` takes many times the memory of its JSON, so pages of whole objects are smaller.
const UNTYPED_PAGE_SIZE: u32 = 100;
/// Applies under kubectl's field manager, so that a later `kubectl apply --server-side` has no conflict.
const APPLY_OPTIONS: &str = "?fieldManager=kubectl&force=true";

/// Returns None if the response has the status `tolerated`.
async fn call(
    client: &Client,
    method: Method,
    path: &str,
    body: Option<&Value>,
    tolerated: StatusCode,
) -> Result<Option<Value>, String> {
    let content = match method {
        Method::PATCH if path.ends_with(APPLY_OPTIONS) => "application/apply-patch+yaml",
        Method::PATCH => "application/merge-patch+json",
        _ => "application/json",
    };
    let request = http::Request::builder().method(method).uri(path).header(CONTENT_TYPE, content);
    let request = request.body(body.map(Value::to_string).unwrap_or_default().into_bytes().into());
    let exchange = async {
        let (head, body) = client.send(request.map_err(kube::Error::HttpError)?).await?.into_parts();
        Ok((head.status, body.collect_bytes().await?))
    };
    let (code, body) = with_timeout(TIMEOUT, exchange).await?;
    match serde_json::from_slice::<Value>(&body) {
        _ if code == tolerated => Ok(None),
        Ok(object) if code.is_success() => Ok(Some(object)),
        status => {
            Err(status.ok().and_then(|status| Some(status["message"].as_str()?.to_owned())).unwrap_or(code.to_string()))
        }
    }
}

/// None if there is no such object, or no such kind.
pub(crate) async fn get(client: &Client, path: &str) -> Result<Option<Value>, String> {
    call(client, Method::GET, path, None, StatusCode::NOT_FOUND).await
}

/// Gets the object from the first of `collections` that has it. They are the versions of one kind.
pub(crate) async fn get_any(client: &Client, collections: &[String], name: &str) -> Result<Option<Value>, String> {
    for collection in collections {
        if let Some(object) = get(client, &format!("{collection}/{name}")).await? {
            return Ok(Some(object));
        }
    }
    Ok(None)
}

#[derive(Deserialize)]
pub(super) struct Page<T> {
    pub(super) metadata: ListMeta,
    pub(super) items: Option<Vec<T>>,
}

/// Lists a collection page by page and keeps what `keep` returns for each object, so that only one page is in memory.
/// None if the cluster does not serve the collection.
async fn list_if_served<T: DeserializeOwned, Kept>(
    client: &Client,
    collection: &str,
    mut params: ListParams,
    mut keep: impl FnMut(T) -> Option<Kept>,
) -> Result<Option<Vec<Kept>>, String> {
    let mut kept = Vec::new();
    loop {
        let request = Request::new(collection).list(&params).map_err(|error| error.to_string())?;
        let page = async { found(client.request::<Page<T>>(request).await) };
        let Some(page) = with_timeout(TIMEOUT, page).await? else { return Ok(None) };
        kept.extend(page.items.into_iter().flatten().filter_map(&mut keep));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(Some(kept));
        }
    }
}

/// Lists the objects that match `params`, and keeps what `keep` returns for each.
pub(crate) async fn list<T: DeserializeOwned, Kept>(
    client: &Client,
    collection: &str,
    params: ListParams,
    keep: impl FnMut(T) -> Option<Kept>,
) -> Result<Vec<Kept>, String> {
    let kept = list_if_served(client, collection, params.limit(PAGE_SIZE), keep).await?;
    kept.ok_or_else(|| format!("the cluster does not serve {collection}"))
}

/// Like [`list`], for the first of `collections` that is served. They are the versions of one kind, and the result is
/// empty if the cluster has none of them.
pub(crate) async fn list_any<Kept>(
    client: &Client,
    collections: &[String],
    mut keep: impl FnMut(Value) -> Option<Kept>,
) -> Result<Vec<Kept>, String> {
    for collection in collections {
        let params = ListParams::default().limit(UNTYPED_PAGE_SIZE);
        if let Some(kept) = list_if_served(client, collection, params, &mut keep).await? {
            return Ok(kept);
        }
    }
    Ok(Vec::new())
}

/// The namespaces of OpenShift AI's dashboard and of its embedded Kueue.
pub(crate) async fn application_namespaces(client: &Client) -> Result<Vec<String>, String> {
    let initializations = list_any(client, &INITIALIZATION.collections(""), Some).await?;
    Ok(embedded::namespaces(&initializations).into_iter().map(str::to_owned).collect())
}

/// Posts an access review, and returns it with its status.
pub(crate) async fn review(client: &Client, collection: &str, body: &Value) -> Result<Value, String> {
    let answer = call(client, Method::POST, collection, Some(body), StatusCode::NOT_FOUND).await?;
    answer.ok_or_else(|| format!("the cluster does not serve {collection}"))
}

/// Also succeeds if the object exists already.
pub(crate) async fn create(client: &Client, collection: &str, object: &Value) -> Result<(), String> {
    call(client, Method::POST, collection, Some(object), StatusCode::CONFLICT).await.map(drop)
}

/// Sends a merge patch. Also succeeds if the patch names a resourceVersion that is out of date.
pub(crate) async fn patch(client: &Client, path: &str, patch: &Value) -> Result<(), String> {
    call(client, Method::PATCH, path, Some(patch), StatusCode::CONFLICT).await.map(drop)
}

/// Server-side apply. Unlike `create`, a role can allow it for a single name.
pub(crate) async fn apply(client: &Client, path: &str, object: &Value) -> Result<(), String> {
    call(client, Method::PATCH, &format!("{path}{APPLY_OPTIONS}"), Some(object), StatusCode::NOT_FOUND)
        .await?
        .map(drop)
        .ok_or_else(|| format!("the cluster does not serve {path}"))
}

/// Also succeeds if the object is gone already.
pub(crate) async fn delete(client: &Client, path: &str) -> Result<(), String> {
    call(client, Method::DELETE, path, None, StatusCode::NOT_FOUND).await.map(drop)
}
