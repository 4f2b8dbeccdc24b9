//! The simulated kubelet's port, which serves container logs and nothing else. Any user of the machine can reach it, so
//! a log says only when its container started and ended.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::routing::get;
use axum_server::tls_rustls::RustlsConfig;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client};
use serde::Deserialize;

use super::status::Phase;
use crate::Result;
use crate::error::During;
use crate::pki::Authority;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    follow: bool,
    timestamps: bool,
}

/// The server runs for as long as the returned future does.
pub(crate) async fn serve(
    client: Client,
    port: u16,
    authority: &Authority,
) -> Result<impl Future<Output = ()> + use<>> {
    let pair = authority.loopback_server()?;
    let tls = RustlsConfig::from_pem(pair.certificate.into(), pair.key.into())
        .await
        .during("load the kubelet's certificate")?;
    let router = Router::new().route("/containerLogs/{namespace}/{pod}/{container}", get(log)).with_state(client);
    let serving = axum_server::bind_rustls(std::net::SocketAddr::from(([127, 0, 0, 1], port)), tls)
        .serve(router.into_make_service());
    Ok(async { drop(serving.await.inspect_err(|error| tracing::warn!(%error, "cannot serve the logs of pods"))) })
}

async fn log(
    State(client): State<Client>,
    Path((namespace, name, _)): Path<(String, String, String)>,
    Query(options): Query<Options>,
) -> Body {
    let pods = Api::<Pod>::namespaced(client, &namespace);
    let Ok(mut pod) = pods.get(&name).await else { return Body::empty() };
    let started =
        pod.status.as_ref().and_then(|status| status.start_time.as_ref()).map_or(Timestamp::UNIX_EPOCH, |time| time.0);
    let line = move |text: &str| if options.timestamps { format!("{started} {text}\n") } else { format!("{text}\n") };
    let first = line("The simulated container has started. It runs no command.");
    let last = async move {
        while options.follow && Phase::of(&pod) == Some(Phase::Running) {
            tokio::time::sleep(POLL_INTERVAL).await;
            pod = pods.get(&name).await.unwrap_or_default();
        }
        if Phase::of(&pod) == Some(Phase::Running) { String::new() } else { line("The simulated container has ended.") }
    };
    Body::from_stream(stream::iter([first]).chain(stream::once(last)).map(Ok::<_, Infallible>))
}
