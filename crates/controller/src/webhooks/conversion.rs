//! Converts Kueue's resources between v1beta1 and v1beta2.

use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::review::Reply;
use crate::lean::Lean;

/// A longer list goes to another thread, so as not to hold up admissions. Most calls are for one object, since the API
/// server converts every change for its cache of v1beta1, and the hand-over would cost more than the work.
const MOST_BYTES_INLINE: usize = 64 << 10;

#[derive(Deserialize)]
pub(super) struct Review {
    request: Request,
}

/// Objects are unpacked one at a time, since a list may have very many.
#[derive(Deserialize)]
struct Request {
    uid: String,
    #[serde(rename = "desiredAPIVersion")]
    version: String,
    objects: Vec<Box<RawValue>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Response {
    uid: String,
    result: Value,
    converted_objects: Vec<Box<RawValue>>,
}

pub(super) async fn convert(Json(Review { request }): Json<Review>) -> Json<Reply<Response>> {
    let Request { uid, version, objects } = request;
    let is_long = objects.iter().map(|object| object.get().len()).sum::<usize>() > MOST_BYTES_INLINE;
    let one = move |object: Box<RawValue>| -> Result<_, Box<dyn std::error::Error + Send + Sync>> {
        let Lean(object) = serde_json::from_str(object.get())?;
        Ok(to_raw_value(&berth_api::conversion::convert(object, &version)?)?)
    };
    let all = move || objects.into_iter().map(one).collect();
    let converted = if is_long { tokio::task::spawn_blocking(all).await } else { Ok(all()) };
    let (result, converted_objects) = match converted.unwrap_or_else(|error| Err(error.into())) {
        Ok(objects) => (json!({"status": "Success"}), objects),
        Err(error) => (json!({"status": "Failure", "message": error.to_string()}), Vec::new()),
    };
    let response = Response { uid, result, converted_objects };
    Json(Reply { api_version: "apiextensions.k8s.io/v1", kind: "ConversionReview", response })
}
