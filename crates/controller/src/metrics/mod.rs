//! Serves the metrics as Kueue does: over TLS, to the bearer of a token that may get `/metrics`.

pub(crate) mod families;
mod series;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use berth_engine::is_accelerator;
use berth_report::answers::{NodeMap, Occupant};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, StatusCode};
use kube::Client;

pub(crate) use self::series::{Family, Labels, MetricScope, Registry};
use crate::platform::certificates::ServingCertificate;
use crate::serving::{Census, Questions, Refusal, authenticate, authorize};

const PATH: &str = "/metrics";
/// How long a token that has passed is not reviewed again.
const TRUST: Duration = Duration::from_secs(60);

/// Prometheus gives a scrape ten seconds.
const LIST_PATIENCE: Duration = Duration::from_secs(3);

struct Server {
    client: Client,
    questions: Questions,
    certificate: ServingCertificate,
    census: Census,
    trusted: Mutex<HashMap<String, Instant>>,
}

/// The certificate is the webhooks', to report on.
pub(crate) fn router(client: Client, questions: Questions, certificate: ServingCertificate) -> Router {
    let server = Server { client, questions, certificate, census: Census::default(), trusted: Mutex::default() };
    Router::new().route(PATH, get(scrape)).with_state(Arc::new(server))
}

impl Server {
    /// A slow list goes on, for the next scrape.
    async fn listed_pods(&self) -> Option<Arc<Vec<Occupant>>> {
        tokio::time::timeout(LIST_PATIENCE, self.census.occupants(&self.client)).await.ok()?.ok()
    }

    async fn admit(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let credentials = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let token =
            credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        let unnamed = || Refusal::new(StatusCode::UNAUTHORIZED, "send the bearer token of a service account");
        let (token, trusted) =
            (token.ok_or_else(unnamed)?, || self.trusted.lock().unwrap_or_else(PoisonError::into_inner));
        trusted().retain(|_, since| since.elapsed() < TRUST);
        if !trusted().contains_key(token) {
            authorize(&self.client, authenticate(&self.client, token).await?, PATH, None).await?;
            trusted().insert(token.to_owned(), Instant::now());
        }
        Ok(())
    }
}

async fn scrape(State(server): State<Arc<Server>>, headers: HeaderMap) -> Result<impl IntoResponse, Refusal> {
    server.admit(&headers).await?;
    let (mut readings, role, gpus) =
        server.questions.ask(|state| (state.readings(), state.role(), state.gpu_survey())).await?;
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
    readings.add(&MetricScope::Process, families::BUILD_INFO, &build, 1.0);
    if let Some([_, end]) = server.certificate.validity() {
        readings.add(&MetricScope::Process, families::CERTIFICATE_EXPIRY, &[], end as f64);
    }
    let gpus = match gpus {
        Some((survey, Some(watched))) => Some((survey, Arc::new(watched))),
        Some((survey, None)) => server.listed_pods().await.map(|listed| (survey, listed)),
        None => None,
    };
    let encoding = tokio::task::spawn_blocking(move || {
        gpus.into_iter().for_each(|(survey, occupants)| add_idle_gpus(&mut readings, &survey.map(&occupants, None)));
        readings.encode(role).ok()
    });
    let text = encoding.await.ok().flatten();
    let text =
        text.ok_or_else(|| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "Berth could not write its metrics"))?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}

fn add_idle_gpus(readings: &mut Registry, map: &NodeMap) {
    for node in map.nodes.iter().filter(|node| node.is_open && is_accelerator(&node.resource)) {
        for flavor in &node.flavors {
            let labels = [("flavor", &**flavor), ("resource", &*node.resource)];
            readings.add(&MetricScope::Process, families::IDLE_GPUS, &labels, node.free);
            readings.add(
                &MetricScope::Process,
                families::STRANDED_GPUS,
                &labels,
                if node.is_stranded { node.free } else { 0.0 },
            );
        }
    }
}
