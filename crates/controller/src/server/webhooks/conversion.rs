//! Converts Kueue's resources between v1beta1 and v1beta2.
//!
//! This does not use `kube::core::conversion`. Its request and its response hold every object as a `Value` at once,
//! `managedFields` included, and a call can carry all Workloads of a cluster. Here the objects stay JSON text, and only
//! one at a time is parsed.

use axum::Json;
use kube::core::Status;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::managed_fields::WithoutManagedFields;

/// A larger list is converted on another thread, so that it does not delay the admission webhooks. Most calls have one
/// object, since the API server converts every change for its v1beta1 watch cache. For those, switching threads would
/// cost more than the conversion.
const MAX_INLINE_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
pub(super) struct Review {
    request: Request,
}

#[derive(Deserialize)]
struct Request {
    uid: String,
    #[serde(rename = "desiredAPIVersion")]
    version: String,
    objects: Vec<Box<RawValue>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Reply {
    api_version: &'static str,
    kind: &'static str,
    response: Response,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    uid: String,
    result: Status,
    converted_objects: Vec<Box<RawValue>>,
}

pub(super) async fn convert(Json(Review { request }): Json<Review>) -> Json<Reply> {
    let Request { uid, version, objects } = request;
    let is_long = objects.iter().map(|object| object.get().len()).sum::<usize>() > MAX_INLINE_BYTES;
    let convert_one = move |object: Box<RawValue>| -> Result<_, Box<dyn std::error::Error + Send + Sync>> {
        let WithoutManagedFields(object) = serde_json::from_str(object.get())?;
        Ok(to_raw_value(&berth_api::conversion::convert(object, &version)?)?)
    };
    let convert_all = move || objects.into_iter().map(convert_one).collect();
    let converted = if is_long { tokio::task::spawn_blocking(convert_all).await } else { Ok(convert_all()) };
    let (result, converted_objects) = match converted.unwrap_or_else(|error| Err(error.into())) {
        Ok(objects) => (Status::success(), objects),
        Err(error) => (Status::failure(&error.to_string(), ""), Vec::new()),
    };
    let response = Response { uid, result, converted_objects };
    Json(Reply { api_version: "apiextensions.k8s.io/v1", kind: "ConversionReview", response })
}
