//! `berth dashboard`: renders Berth's reports as web pages. `live.js` reloads their content periodically.

mod cohorts;
mod frame;
mod job;
mod nodes;
mod parts;
mod pending;
mod pools;
mod token;
mod usage;

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::extract::{Query, Request, State};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use berth_report::answers::Top;
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HOST, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use http::uri::Authority;
use http::{StatusCode, Uri};
use maud::Markup;
use serde_json::json;

use self::token::Token;
use crate::cluster::reports::ReportClient;
use crate::output::Format;

const POLICY: &str = "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self'; \
    style-src-attr 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

/// Serve a live web page of pools, cohorts, pending jobs, nodes and usage, until Ctrl-C
#[derive(clap::Args)]
#[command(after_help = "\
It listens on 127.0.0.1 alone, only reads, and shows what your credentials may. Open the address that it
prints: that has a random token, and requests without it are refused.

Examples:
  berth dashboard
  berth dashboard -n nlp --port 0")]
pub(crate) struct Options {
    /// The port to listen on; 0 picks a free one
    #[arg(short, long, default_value_t = 8484)]
    port: u16,
    /// How the dashboard's address is printed
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
    #[command(flatten)]
    reports: ReportClient,
}

const NO_TOKEN: &str =
    "The dashboard needs its token. Open the address that berth dashboard printed when it started.\n";

struct Site {
    reports: ReportClient,
    token: Token,
}

type Shared = State<Arc<Site>>;

/// A page in the navigation.
struct Tab {
    path: &'static str,
    title: &'static str,
    content: fn(&Site) -> anyhow::Result<Markup>,
}

const TABS: [Tab; 5] = [
    Tab { path: "/", title: "Pools", content: pools::page },
    Tab { path: "/cohorts", title: "Cohorts", content: |site| cohorts::page(&site.reports) },
    Tab { path: "/line", title: "Line", content: pending::page },
    Tab { path: "/nodes", title: "Nodes", content: |site| nodes::page(&site.reports) },
    Tab { path: "/usage", title: "Usage", content: |site| usage::page(&site.reports) },
];

pub(crate) fn run(Options { port, output, reports }: Options) -> anyhow::Result<()> {
    reports.fetch::<Top>("top")?;
    let site = Arc::new(Site { reports, token: Token::random()? });
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
        let url = format!("http://{}{}", listener.local_addr()?, site.token.link("/"));
        match output {
            Format::Json => println!("{}", json!({"url": url})),
            Format::Table => println!("The dashboard is at {url} until Ctrl-C."),
        }
        Ok(axum::serve(listener, router(site.clone())).await?)
    })
}

fn router(site: Arc<Site>) -> Router {
    let asset = |kind: &'static str, text: &'static str| get(async move || ([(CONTENT_TYPE, kind)], text));
    let tabs = TABS.iter().fold(Router::new(), |router, tab| {
        router.route(tab.path, get(async |State(site): Shared, uri: Uri| page(site, uri, tab.title, tab.content).await))
    });
    let job = async |State(site): Shared, uri: Uri, Query(query): Query<job::JobQuery>| {
        page(site, uri, "Job", move |site| job::page(&site.reports, query)).await
    };
    tabs.route("/job", get(job))
        .route("/style.css", asset("text/css; charset=utf-8", include_str!("style.css")))
        .route("/live.js", asset("text/javascript; charset=utf-8", include_str!("live.js")))
        .layer(middleware::from_fn_with_state(site.clone(), guard))
        .with_state(site)
}

async fn page(
    site: Arc<Site>,
    uri: Uri,
    title: &str,
    content: impl FnOnce(&Site) -> anyhow::Result<Markup> + Send + 'static,
) -> (StatusCode, Html<String>) {
    let shared = site.clone();
    let made = tokio::task::spawn_blocking(move || content(&shared)).await.unwrap_or_else(|error| Err(error.into()));
    let code = if made.is_ok() { StatusCode::OK } else { StatusCode::BAD_GATEWAY };
    let content = made.unwrap_or_else(|error| frame::failure(&error));
    (code, Html(frame::around(uri.path(), title, &site.token, &content).into_string()))
}

/// Checks the host and the token, and adds security headers. The host check stops DNS rebinding: a foreign site whose
/// name resolves to this machine sends that name as the host.
async fn guard(State(site): Shared, request: Request, next: Next) -> Response {
    let host = request.headers().get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_own =
        |host: Authority| ["127.0.0.1", "localhost", "[::1]"].iter().any(|name| host.host().eq_ignore_ascii_case(name));
    if !host.is_some_and(is_own) {
        return (StatusCode::FORBIDDEN, "The dashboard answers only as localhost or 127.0.0.1.\n").into_response();
    }
    if !site.token.is_in(request.uri()) {
        return (StatusCode::FORBIDDEN, NO_TOKEN).into_response();
    }
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // The URL contains the token.
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-store"),
    ];
    (headers, next.run(request).await).into_response()
}
