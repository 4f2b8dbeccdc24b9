//! The routes, and what every response has in common.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderMap, StatusCode, Uri};

use super::access::Access;
use super::failure::{Answer, Failure};
use super::frame::{self, Page};
use super::pages;
use super::visit::{Address, Visit};

const POLICY: &str = "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self'; \
    style-src-attr 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

type Shared = Arc<Access>;

pub(super) fn router(access: Access) -> Router {
    let access = Arc::new(access);
    let asset = |kind: &'static str, text: &'static str| get(async move || ([(CONTENT_TYPE, kind)], text));
    let pages = pages::ROUTES.iter().fold(Router::new(), |router, route| router.route(route.path, page(route.render)));
    pages
        .route("/usage.csv", handler(pages::usage_as_csv))
        .route("/style.css", asset("text/css; charset=utf-8", include_str!("style.css")))
        .route("/live.js", asset("text/javascript; charset=utf-8", include_str!("live.js")))
        .route("/healthz", asset("text/plain", "ok\n"))
        .fallback(page(|_| Err(Failure::not_found("No such page", "The menu has every page."))))
        .layer(middleware::from_fn_with_state(access.clone(), guard))
        .with_state(access)
}

fn page(render: fn(&Visit) -> Answer<Page>) -> MethodRouter<Shared> {
    handler(move |visit| {
        Ok(Html(frame::around(&visit.address, Some(visit), &render(visit)?).into_string()).into_response())
    })
}

/// `respond` may block.
fn handler(respond: impl Fn(&Visit) -> Answer<Response> + Copy + Send + Sync + 'static) -> MethodRouter<Shared> {
    get(async move |State(access): State<Shared>, uri: Uri, headers: HeaderMap| {
        let responding = tokio::task::spawn_blocking(move || {
            let address = Address::of(&uri, access.token());
            let failed = |visit: Option<&Visit>, failure: Failure| {
                let page = failure.page(access.login_path());
                (failure.status(), Html(frame::around(&address, visit, &page).into_string())).into_response()
            };
            match Visit::begin(&access, address.clone(), &headers) {
                Ok(visit) => respond(&visit).unwrap_or_else(|failure| failed(Some(&visit), failure)),
                Err(failure) => failed(None, failure),
            }
        });
        responding.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
    })
}

async fn guard(State(access): State<Shared>, request: Request, next: Next) -> Response {
    if let Err(refusal) = access.admit(request.uri(), request.headers()) {
        return (StatusCode::FORBIDDEN, refusal).into_response();
    }
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // The URL may contain the token.
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-store"),
    ];
    (headers, next.run(request).await).into_response()
}
