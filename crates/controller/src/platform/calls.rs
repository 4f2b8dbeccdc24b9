//! Single requests to the API server, each with a time limit. A failure is a sentence.

use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{Method, StatusCode};
use kube::Client;
use serde_json::Value;

use crate::platform::client::within;

const TIMEOUT: Duration = Duration::from_secs(8);
const PAGE_SIZE: u32 = 100;
/// As kubectl would, so that the next `kubectl apply --server-side` meets no conflict.
const APPLY_OPTIONS: &str = "?fieldManager=kubectl&force=true";

/// None if the answer has the code that is `harmless`.
async fn call(
    client: &Client,
    (method, path): (Method, &str),
    body: Option<&Value>,
    harmless: StatusCode,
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
    let (code, body) = within(TIMEOUT, exchange).await?;
    match serde_json::from_slice::<Value>(&body) {
        _ if code == harmless => Ok(None),
        Ok(object) if code.is_success() => Ok(Some(object)),
        status => {
            Err(status.ok().and_then(|own| Some(own["message"].as_str()?.to_owned())).unwrap_or(code.to_string()))
        }
    }
}

/// None if there is no such object, or no such kind.
pub(crate) async fn find(client: &Client, path: &str) -> Result<Option<Value>, String> {
    call(client, (Method::GET, path), None, StatusCode::NOT_FOUND).await
}

/// The first that is found with `tail` after one of these.
pub(crate) async fn find_any(client: &Client, paths: Vec<String>, tail: &str) -> Result<Option<Value>, String> {
    for path in paths {
        if let Some(found) = find(client, &format!("{path}{tail}")).await? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// Hands over the items of the first of these collections that is served, a page at a time.
pub(crate) async fn list(client: &Client, paths: Vec<String>, mut take: impl FnMut(Value)) -> Result<(), String> {
    let mut next = String::new();
    loop {
        let query = serde_urlencoded::to_string([("limit", PAGE_SIZE.to_string()), ("continue", next)]);
        let tail = format!("?{}", query.map_err(|error| error.to_string())?);
        let Some(mut page) = find_any(client, paths.clone(), &tail).await? else { return Ok(()) };
        page.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten().for_each(|item| take(item.take()));
        next = page["metadata"]["continue"].as_str().unwrap_or_default().to_owned();
        if next.is_empty() {
            return Ok(());
        }
    }
}

/// Posts a review, and gives the answer.
pub(crate) async fn ask(client: &Client, collection: &str, review: &Value) -> Result<Value, String> {
    let answer = call(client, (Method::POST, collection), Some(review), StatusCode::NOT_FOUND).await?;
    answer.ok_or_else(|| format!("the cluster does not serve {collection}"))
}

/// It is no failure if somebody else was first.
pub(crate) async fn create(client: &Client, collection: &str, object: &Value) -> Result<(), String> {
    call(client, (Method::POST, collection), Some(object), StatusCode::CONFLICT).await.map(drop)
}

/// It is no failure if the patch names a resourceVersion, and that has moved.
pub(crate) async fn patch(client: &Client, path: &str, patch: &Value) -> Result<(), String> {
    call(client, (Method::PATCH, path), Some(patch), StatusCode::CONFLICT).await.map(drop)
}

/// Creates or changes an object by its name, which a role can allow for that name alone.
pub(crate) async fn apply(client: &Client, path: &str, object: &Value) -> Result<(), String> {
    call(client, (Method::PATCH, &format!("{path}{APPLY_OPTIONS}")), Some(object), StatusCode::NOT_FOUND)
        .await?
        .map(drop)
        .ok_or_else(|| format!("the cluster does not serve {path}"))
}

/// It is no failure if the object is gone already.
pub(crate) async fn delete(client: &Client, path: &str) -> Result<(), String> {
    call(client, (Method::DELETE, path), None, StatusCode::NOT_FOUND).await.map(drop)
}
