//! An AdmissionReview, and the answers to it.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use berth_api::problem::Problems;
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::lean::Lean;

/// The most problems that one refusal lists.
const MAX_PROBLEMS: usize = 100;
/// Past 4,096 characters in all, the API server cuts warnings short.
const MAX_WARNINGS: usize = 10;

pub(super) type Answer = Json<Reply<Value>>;

/// Berth could not find out. Unlike a refusal, that leaves the outcome to the webhook's failure policy.
pub(super) struct Undecided(String);

impl From<String> for Undecided {
    fn from(why: String) -> Self {
        Self(why)
    }
}

impl IntoResponse for Undecided {
    /// Only with this status does the API server pass the text on.
    fn into_response(self) -> Response {
        (StatusCode::INTERNAL_SERVER_ERROR, self.0).into_response()
    }
}

/// The envelope of an answer to a review.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Reply<Body> {
    pub(super) api_version: &'static str,
    pub(super) kind: &'static str,
    pub(super) response: Body,
}

/// Objects stay JSON, so that a patch never drops a field that Berth does not know.
#[derive(Deserialize)]
pub(super) struct Review {
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    object: Lean,
    old_object: Option<Lean>,
    #[serde(default)]
    sub_resource: Option<String>,
    #[serde(default)]
    dry_run: Option<bool>,
    #[serde(default)]
    options: Value,
}

pub(super) fn warn(mut answer: Answer, warnings: &[String]) -> Answer {
    if !warnings.is_empty() {
        // They travel in a header, and the API server drops one that has a control character.
        let plain = |warning: &String| warning.replace(char::is_control, " ");
        answer.0.response["warnings"] = warnings.iter().take(MAX_WARNINGS).map(plain).collect();
    }
    answer
}

/// Gives a refusal the status with which the API server refuses an object that breaks its schema.
pub(super) fn as_invalid(mut answer: Answer) -> Answer {
    if let Some(status) = answer.0.response.get_mut("status") {
        (status["code"], status["reason"]) = (422.into(), "Invalid".into());
    }
    answer
}

impl Review {
    pub(super) fn object(&self) -> &Value {
        &self.request.object.0
    }

    pub(super) fn old_object(&self) -> Option<&Value> {
        self.request.old_object.as_ref().map(|old| &old.0)
    }

    pub(super) fn namespace(&self) -> &str {
        &self.request.namespace
    }

    pub(super) fn subresource(&self) -> Option<&str> {
        self.request.sub_resource.as_deref()
    }

    pub(super) fn is_dry_run(&self) -> bool {
        self.request.dry_run == Some(true)
    }

    pub(super) fn field_manager(&self) -> Option<&str> {
        self.request.options["fieldManager"].as_str()
    }

    fn answer(&self, mut response: Value) -> Answer {
        response["uid"] = self.request.uid.as_str().into();
        Json(Reply { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response })
    }

    pub(super) fn approval(&self) -> Answer {
        self.answer(json!({"allowed": true}))
    }

    pub(super) fn mutation(&self, change: impl FnOnce(&mut Value)) -> Answer {
        let mut changed = self.object().clone();
        change(&mut changed);
        let patch = json_patch::diff(self.object(), &changed);
        if patch.is_empty() {
            return self.approval();
        }
        let patch = ByteString(patch.to_string().into_bytes());
        self.answer(json!({"allowed": true, "patchType": "JSONPatch", "patch": patch}))
    }

    /// Only what is allowed is warned of.
    pub(super) fn verdict(&self, problems: Problems, warnings: impl FnOnce() -> Option<Vec<String>>) -> Answer {
        if problems.is_empty() {
            return warn(self.approval(), &warnings().unwrap_or_default());
        }
        let mut listed: Vec<_> = problems.iter().take(MAX_PROBLEMS).map(ToString::to_string).collect();
        let unlisted = problems.iter().count() - listed.len();
        listed.extend((unlisted > 0).then(|| format!("and {unlisted} more")));
        let (kind, name) = (self.object()["kind"].as_str().unwrap_or("object"), &self.object()["metadata"]["name"]);
        let message =
            format!("{kind} {} is not valid: {}", name.as_str().unwrap_or_default().escape_debug(), listed.join("; "));
        self.answer(json!({"allowed": false, "status": {"code": 403, "reason": "Forbidden", "message": message}}))
    }
}
