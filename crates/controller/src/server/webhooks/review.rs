//! The AdmissionReview that a webhook receives, and the responses to it.

use std::borrow::Cow;

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use berth_api::problem::Problems;
use k8s_openapi::api::authentication::v1::UserInfo;
use kube::Resource;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview, ConvertAdmissionReviewError};
use kube::core::response::reason;
use kube::core::{DynamicResourceScope, ObjectMeta};
use serde::Deserialize;
use serde_json::Value;

use crate::managed_fields::WithoutManagedFields;

/// The most problems that one denial lists.
const MAX_PROBLEMS: usize = 100;
/// The API server truncates warnings once they exceed 4,096 characters in total.
const MAX_WARNINGS: usize = 10;

/// The object under review. It stays JSON, so that a patch never drops a field that Berth does not know.
///
/// kube's `DynamicObject` would drop unknown metadata, decode `managedFields`, and need a second pass to become a
/// `Value`. `AdmissionRequest` demands a [`Resource`] but calls none of its methods, so they are stubs.
#[derive(Deserialize)]
#[serde(transparent)]
struct ReviewedObject {
    json: WithoutManagedFields,
    #[serde(skip)]
    unused_meta: ObjectMeta,
}

impl Resource for ReviewedObject {
    type DynamicType = ();
    type Scope = DynamicResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        Cow::default()
    }

    fn group((): &()) -> Cow<'_, str> {
        Cow::default()
    }

    fn version((): &()) -> Cow<'_, str> {
        Cow::default()
    }

    fn plural((): &()) -> Cow<'_, str> {
        Cow::default()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.unused_meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.unused_meta
    }
}

#[derive(Deserialize)]
#[serde(try_from = "AdmissionReview<ReviewedObject>")]
pub(super) struct Review(AdmissionRequest<ReviewedObject>);

impl TryFrom<AdmissionReview<ReviewedObject>> for Review {
    type Error = ConvertAdmissionReviewError;

    fn try_from(review: AdmissionReview<ReviewedObject>) -> Result<Self, Self::Error> {
        review.try_into().map(Self)
    }
}

impl Review {
    pub(super) fn object(&self) -> &Value {
        self.0.object.as_ref().map_or(&Value::Null, |object| &object.json.0)
    }

    pub(super) fn old_object(&self) -> Option<&Value> {
        self.0.old_object.as_ref().map(|object| &object.json.0)
    }

    pub(super) fn namespace(&self) -> &str {
        self.0.namespace.as_deref().unwrap_or_default()
    }

    pub(super) fn sender(&self) -> &UserInfo {
        &self.0.user_info
    }

    pub(super) fn subresource(&self) -> Option<&str> {
        self.0.sub_resource.as_deref()
    }

    pub(super) fn is_dry_run(&self) -> bool {
        self.0.dry_run
    }

    pub(super) fn field_manager(&self) -> Option<&str> {
        self.0.options.as_ref()?.0["fieldManager"].as_str()
    }

    pub(super) fn allow(&self) -> Response {
        Response(AdmissionResponse::from(&self.0))
    }

    /// Allows the request, with a patch that does what `change` does to the object.
    pub(super) fn mutate(&self, change: impl FnOnce(&mut Value)) -> Response {
        let mut changed = self.object().clone();
        change(&mut changed);
        let patch = json_patch::diff(self.object(), &changed);
        if patch.is_empty() {
            return self.allow();
        }
        Response(AdmissionResponse::from(&self.0).with_patch(patch).unwrap_or_else(AdmissionResponse::invalid))
    }

    /// Like [`Self::mutate`], with the warning that `change` returns.
    pub(super) fn mutate_and_warn(&self, change: impl FnOnce(&mut Value) -> Option<String>) -> Response {
        let mut warning = None;
        self.mutate(|object| warning = change(object)).with_warnings(warning.as_slice())
    }

    /// Denies the request if there are problems. Otherwise allows it, with the warnings.
    pub(super) fn validate(&self, problems: Problems, warnings: impl FnOnce() -> Option<Vec<String>>) -> Response {
        if problems.is_empty() {
            return self.allow().with_warnings(&warnings().unwrap_or_default());
        }
        let mut listed: Vec<_> = problems.iter().take(MAX_PROBLEMS).map(ToString::to_string).collect();
        let unlisted = problems.iter().count() - listed.len();
        listed.extend((unlisted > 0).then(|| format!("and {unlisted} more")));
        let (kind, name) = (self.object()["kind"].as_str().unwrap_or("object"), &self.object()["metadata"]["name"]);
        let message =
            format!("{kind} {} is not valid: {}", name.as_str().unwrap_or_default().escape_debug(), listed.join("; "));
        Response(AdmissionResponse::from(&self.0).deny(message)).denied_as(StatusCode::FORBIDDEN, reason::FORBIDDEN)
    }
}

pub(super) struct Response(AdmissionResponse);

impl Response {
    pub(super) fn with_warnings(mut self, warnings: &[String]) -> Self {
        // Warnings travel in an HTTP header, and the API server drops any that has a control character.
        let printable = |warning: &String| warning.replace(char::is_control, " ");
        self.0.warnings = (!warnings.is_empty()).then(|| warnings.iter().take(MAX_WARNINGS).map(printable).collect());
        self
    }

    /// Sets the status that the client gets, if the request is denied.
    pub(super) fn denied_as(mut self, code: StatusCode, reason: &str) -> Self {
        if !self.0.allowed {
            (self.0.result.code, self.0.result.reason) = (code.as_u16(), reason.to_owned());
        }
        self
    }
}

impl IntoResponse for Response {
    fn into_response(self) -> axum::response::Response {
        Json(self.0.into_review()).into_response()
    }
}

/// Berth could not read what it needs to decide. Unlike a denial, this leaves the outcome to the failure policy.
pub(super) struct LookupError(String);

impl From<String> for LookupError {
    fn from(why: String) -> Self {
        Self(why)
    }
}

impl IntoResponse for LookupError {
    /// The API server passes the text on to the client only with status 500.
    fn into_response(self) -> axum::response::Response {
        (StatusCode::INTERNAL_SERVER_ERROR, self.0).into_response()
    }
}
