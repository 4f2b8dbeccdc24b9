//! The writes that commands send to the API server.

use http::header::CONTENT_TYPE;
use http::{Method, Request, request};
use kube::api::DeleteParams;
use serde_json::{Value, to_vec};

use crate::cluster::client::SuppressWarnings;

pub(crate) enum Mutation {
    /// Sent to the path of the collection. All other writes are sent to the path of the object.
    Create(Value),
    Replace(Value),
    Merge(Value),
    JsonPatch(json_patch::Patch),
    /// A forced server-side apply under kubectl's field manager, so that a later `kubectl apply` meets no conflict.
    Apply(Value),
    Delete(DeleteParams),
}

impl Mutation {
    /// The object or the partial object that is written, if the write has that form.
    pub(crate) fn manifest(&self) -> Option<&Value> {
        match self {
            Self::Create(object) | Self::Replace(object) | Self::Merge(object) | Self::Apply(object) => Some(object),
            Self::JsonPatch(_) | Self::Delete(_) => None,
        }
    }

    /// `kube::core::Request` cannot build these: it escapes the name itself, and `path` is escaped already.
    pub(super) fn request(&self, path: &str, is_dry_run: bool) -> serde_json::Result<(request::Builder, Vec<u8>)> {
        let (method, content_type, body) = match self {
            Self::Create(object) => (Method::POST, "application/json", to_vec(object)),
            Self::Replace(object) => (Method::PUT, "application/json", to_vec(object)),
            Self::Merge(patch) => (Method::PATCH, "application/merge-patch+json", to_vec(patch)),
            Self::JsonPatch(patch) => (Method::PATCH, "application/json-patch+json", to_vec(patch)),
            Self::Apply(object) => (Method::PATCH, "application/apply-patch+yaml", to_vec(object)),
            // The API server ignores the query of a deletion that has a body.
            Self::Delete(params) => {
                (Method::DELETE, "application/json", to_vec(&DeleteParams { dry_run: is_dry_run, ..params.clone() }))
            }
        };
        let uri = format!("{path}?{}", if is_dry_run { "dryRun=All&" } else { "" });
        let request = Request::builder().method(method).header(CONTENT_TYPE, content_type);
        let request = match self {
            Self::Apply(_) => request.uri(uri + "fieldManager=kubectl&force=true").extension(SuppressWarnings),
            _ => request.uri(uri),
        };
        Ok((request, body?))
    }
}
