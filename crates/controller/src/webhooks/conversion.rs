//! Converts Kueue's resources between v1beta1 and v1beta2.

use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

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
pub(super) struct Answer {
    api_version: &'static str,
    kind: &'static str,
    response: Response,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    uid: String,
    result: Value,
    converted_objects: Vec<Box<RawValue>>,
}

pub(super) async fn convert(Json(Review { request }): Json<Review>) -> Json<Answer> {
    let Request { uid, version, objects } = request;
    let one = move |object: Box<RawValue>| -> Result<_, Box<dyn std::error::Error + Send + Sync>> {
        Ok(to_raw_value(&berth_api::conversion::convert(serde_json::from_str(object.get())?, &version)?)?)
    };
    // A long list must not hold up admissions, which share this thread.
    let converted = tokio::task::spawn_blocking(move || objects.into_iter().map(one).collect()).await;
    let (result, converted_objects) = match converted.unwrap_or_else(|error| Err(error.into())) {
        Ok(objects) => (json!({"status": "Success"}), objects),
        Err(error) => (json!({"status": "Failure", "message": error.to_string()}), Vec::new()),
    };
    let response = Response { uid, result, converted_objects };
    Json(Answer { api_version: "apiextensions.k8s.io/v1", kind: "ConversionReview", response })
}
