//! The metrics endpoint. As in Kueue, it needs a bearer token that may get `/metrics`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use berth_engine::is_accelerator;
use berth_report::answers::{NodeMap, PodOnNode};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, StatusCode};
use kube::Client;

use super::auth::{authenticate, authorize};
use super::error::ApiError;
use super::pod_lister::PodLister;
use super::queries::QuerySender;
use crate::metrics::{MetricScope, Registry, families};
use crate::query::{gauges, hardware};
use crate::server::certificate::ServingCertificate;

const PATH: &str = "/metrics";
/// How long an accepted token is not reviewed again.
const TOKEN_CACHE_TTL: Duration = Duration::from_secs(60);

/// Prometheus times a scrape out after ten seconds by default.
const LIST_TIMEOUT: Duration = Duration::from_secs(3);

struct Server {
    client: Client,
    queries: QuerySender,
    certificate: ServingCertificate,
    pod_lister: PodLister,
    accepted_tokens: Mutex<HashMap<String, Instant>>,
}

/// `certificate` is the webhooks' certificate, whose expiry is a metric.
pub(super) fn router(client: Client, queries: QuerySender, certificate: ServingCertificate) -> Router {
    let server =
        Server { client, queries, certificate, pod_lister: PodLister::default(), accepted_tokens: Mutex::default() };
    Router::new().route(PATH, get(scrape)).with_state(Arc::new(server))
}

impl Server {
    /// A list that takes too long continues in the background, for the next scrape.
    async fn listed_pods(&self) -> Option<Arc<Vec<PodOnNode>>> {
        tokio::time::timeout(LIST_TIMEOUT, self.pod_lister.pods(&self.client)).await.ok()?.ok()
    }

    async fn check_token(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let credentials = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let token =
            credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        let missing_token = || ApiError::new(StatusCode::UNAUTHORIZED, "send the bearer token of a service account");
        let (token, accepted_tokens) =
            (token.ok_or_else(missing_token)?, || self.accepted_tokens.lock().unwrap_or_else(PoisonError::into_inner));
        accepted_tokens().retain(|_, since| since.elapsed() < TOKEN_CACHE_TTL);
        if !accepted_tokens().contains_key(token) {
            authorize(&self.client, authenticate(&self.client, token).await?, PATH, None).await?;
            accepted_tokens().insert(token.to_owned(), Instant::now());
        }
        Ok(())
    }
}

async fn scrape(State(server): State<Arc<Server>>, headers: HeaderMap) -> Result<impl IntoResponse, ApiError> {
    server.check_token(&headers).await?;
    let (mut registry, role, gpus) = server
        .queries
        .ask(|view| (gauges::all_metrics(view), gauges::replica_role(view), hardware::gpu_inventory(view)))
        .await?;
    let platform = format!("{}/{}", std::env::consts::OS, std::env::consts::ARCH);
    let version = concat!("berth-v", env!("CARGO_PKG_VERSION"));
    let build = [
        ("git_version", version),
        ("git_commit", ""),
        ("build_date", ""),
        ("go_version", ""),
        ("compiler", "rustc"),
        ("platform", &platform),
    ];
    registry.add(&MetricScope::Process, families::BUILD_INFO, &build, 1.0);
    if let Some(validity) = server.certificate.validity() {
        registry.add(&MetricScope::Process, families::CERTIFICATE_EXPIRY, &[], validity.end as f64);
    }
    let gpus = match gpus {
        Some((inventory, Some(watched))) => Some((inventory, Arc::new(watched))),
        Some((inventory, None)) => server.listed_pods().await.map(|listed| (inventory, listed)),
        None => None,
    };
    let encoding = tokio::task::spawn_blocking(move || {
        gpus.into_iter().for_each(|(inventory, pods)| add_idle_gpus(&mut registry, &inventory.map(&pods, None, None)));
        registry.encode(role).ok()
    });
    let text = encoding.await.ok().flatten();
    let text =
        text.ok_or_else(|| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "Berth could not write its metrics"))?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}

fn add_idle_gpus(registry: &mut Registry, map: &NodeMap) {
    for node in map.nodes.iter().filter(|node| node.is_open && is_accelerator(&node.resource)) {
        for flavor in &node.flavors {
            let labels = [("flavor", &**flavor), ("resource", &*node.resource)];
            registry.add(&MetricScope::Process, families::IDLE_GPUS, &labels, node.free);
            registry.add(
                &MetricScope::Process,
                families::STRANDED_GPUS,
                &labels,
                if node.is_stranded { node.free } else { 0.0 },
            );
        }
    }
}
