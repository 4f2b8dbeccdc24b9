//! Why a page cannot be shown, with the status and the page that say so.

use http::StatusCode;
use maud::html;

use super::frame::Page;
use crate::cluster::client::{ApiErrorExt, ApiErrorKind};

pub(super) type Answer<T> = Result<T, Failure>;

#[derive(Debug)]
pub(super) enum Failure {
    /// The API server does not accept the visitor's credentials.
    NotLoggedIn,
    Forbidden(String),
    BadRequest(String),
    NotFound {
        title: &'static str,
        cause: String,
    },
    /// Berth or the API server gives no answer.
    Unavailable(String),
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        match error.api_kind() {
            Some(ApiErrorKind::Unauthorized) => Self::NotLoggedIn,
            _ => Self::Unavailable(format!("{error:#}")),
        }
    }
}

impl Failure {
    pub(super) fn not_found(title: &'static str, cause: impl Into<String>) -> Self {
        Self::NotFound { title, cause: cause.into() }
    }

    pub(super) fn status(&self) -> StatusCode {
        match self {
            Self::NotLoggedIn => StatusCode::UNAUTHORIZED,
            Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::BadRequest(_) => StatusCode::BAD_REQUEST,
            Self::NotFound { .. } => StatusCode::NOT_FOUND,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    /// `login_path` is set behind a proxy.
    pub(super) fn page(&self, login_path: Option<&str>) -> Page {
        let (title, cause) = match (self, login_path) {
            (Self::NotLoggedIn, Some(path)) => (
                "Not logged in",
                html! { "The cluster does not accept your login. " a href=(path) { "Log in again" } "." },
            ),
            (Self::NotLoggedIn, None) => {
                let advice = "The cluster does not accept your credentials. Log in again in a terminal, as you would \
                    for kubectl. This page then recovers by itself.";
                ("Not logged in", html! { (advice) })
            }
            (Self::Forbidden(cause), _) => ("Not allowed", html! { (cause) }),
            (Self::BadRequest(cause), _) => ("This address is not valid", html! { (cause) }),
            (Self::NotFound { title, cause }, _) => (*title, html! { (cause) }),
            (Self::Unavailable(cause), _) => ("No answer from Berth", html! { (cause) }),
        };
        let is_outage = matches!(self, Self::NotLoggedIn | Self::Unavailable(_));
        Page::new(title, html! { p.card.failure.outage[is_outage] { (cause) } })
    }
}
