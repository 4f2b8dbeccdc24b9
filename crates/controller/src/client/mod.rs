//! The client for the API server: connecting, single calls, the scheduler's requests, and watches.

pub(crate) mod calls;
pub(crate) mod send;
pub(crate) mod watch;
mod watcher;
pub(crate) mod workers;

use std::{error::Error, path::Path, time::Duration};

use http::{HeaderValue, header::USER_AGENT};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
    config::Kubeconfig,
};
use tower::{BoxError, ServiceBuilder};

pub const AGENT: &str = concat!("berth/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(90);

/// A watch can be silent for a long time, so only TCP keepalives reveal that its server has gone.
const KEEPALIVE_PERIOD: Duration = Duration::from_secs(10);
const KEEPALIVE_PROBES: u32 = 3;

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use the kubeconfig {path}: {cause}")]
    Kubeconfig { path: String, cause: String },
    #[error("found no cluster; pass --kubeconfig or run in a pod: {0}")]
    NoCluster(String),
    #[error("cannot set up the connection to {server}: {cause}")]
    Connection { server: String, cause: String },
}

/// Makes a client from the kubeconfig, or else from `KUBECONFIG`, `~/.kube/config` or the pod's service account.
///
/// It never repeats a request and puts no time limit on one: both are the caller's to decide.
/// [`Client::default_namespace`] is the context's namespace, or the pod's.
pub async fn connect(kubeconfig: Option<&Path>) -> Result<Client, ConnectError> {
    let config = match kubeconfig {
        None => Config::infer().await.map_err(|error| ConnectError::NoCluster(error.to_string()))?,
        Some(path) => Kubeconfig::read_from(path)
            .and_then(Config::try_from)
            .map_err(|error| ConnectError::Kubeconfig { path: path.display().to_string(), cause: error.to_string() })?,
    };
    let server = config.cluster_url.to_string();
    if config.proxy_url.is_some() {
        tracing::warn!(server, "HTTPS_PROXY and proxy-url are not supported; connecting to the API server directly");
    }
    build(config).map_err(|error| ConnectError::Connection { server, cause: describe(&error) })
}

/// Builds kube's default stack without its retry, timeout and tracing layers.
fn build(mut config: Config) -> kube::Result<Client> {
    config.headers.push((USER_AGENT, HeaderValue::from_static(AGENT)));
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(KEEPALIVE_PERIOD));
    tcp.set_keepalive_interval(Some(KEEPALIVE_PERIOD));
    tcp.set_keepalive_retries(Some(KEEPALIVE_PROBES));
    let pool = legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .build::<_, Body>(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(Client::new(service, config.default_namespace))
}

/// The API server's message or, for other errors, kube's message with the root cause that it often leaves out.
pub fn describe(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error {
        return status.message.clone();
    }
    let summary = error.to_string();
    let root = std::iter::successors(error.source(), |&cause| cause.source()).last().map(ToString::to_string);
    match root {
        Some(root) if !summary.contains(&root) => format!("{summary}: {root}"),
        _ => summary,
    }
}

/// Awaits `call` for at most `timeout`, and turns any failure into a message.
pub(crate) async fn with_timeout<T>(
    timeout: Duration,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, String> {
    let answer = tokio::time::timeout(timeout, call).await.map_err(|_| "the API server is silent")?;
    answer.map_err(|error| describe(&error))
}

/// Whether the error is a 409: someone else wrote or created the object first.
pub(crate) fn is_conflict(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == http::StatusCode::CONFLICT)
}

/// Turns a 404 into None.
pub(crate) fn found<T>(result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Err(kube::Error::Api(status)) if status.code == http::StatusCode::NOT_FOUND => Ok(None),
        result => result.map(Some),
    }
}
