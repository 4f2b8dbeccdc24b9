//! Fetches reports from a running Berth, through its aggregated API.

use std::sync::{Once, OnceLock};

use anyhow::{Context, bail};
use berth_api::aggregated;
use http::StatusCode;
use serde::de::DeserializeOwned;

use crate::cluster::client::ApiClient;
use crate::cluster::connection::Connection;
use crate::output::escape;

/// Berth is installed, but the API server cannot reach it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct BerthUnreachable(String);

/// Berth does not know what was asked about, or does not accept the query.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct BadRequest(String);

static WARNED_OF_SCOPE: Once = Once::new();

/// The flags of a command that shows a report, and the client that they select.
#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ReportClient {
    /// Show all namespaces, and fail if you may not [default: all if you may, or else the context's namespace]
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub(crate) all_namespaces: bool,
    #[command(flatten)]
    pub(crate) connection: Connection,
    #[arg(skip)]
    client: OnceLock<ApiClient>,
}

impl ReportClient {
    /// The client is created on first use.
    pub(crate) fn client(&self) -> anyhow::Result<&ApiClient> {
        match self.client.get() {
            Some(client) => Ok(client),
            None => self.connection.open().map(|client| self.client.get_or_init(|| client)),
        }
    }

    /// Fetches a report. `report` is its name and query string, such as `usage?by=day`. Without `-n` or `-A`, a user
    /// who may not read the whole cluster gets the context's namespace.
    pub(crate) fn fetch<T: DeserializeOwned>(&self, report: &str) -> anyhow::Result<T> {
        let client = self.client()?;
        let scope = self.connection.namespace.as_deref();
        let answer = get(client, scope, report)?;
        if !matches!(answer, (StatusCode::FORBIDDEN, _)) || scope.is_some() || self.all_namespaces {
            return parse_report(answer, scope);
        }
        let namespace = client.namespace();
        fetch_in(client, namespace, report).inspect(|_| {
            WARNED_OF_SCOPE
                .call_once(|| eprintln!("berth: only namespace {namespace} is shown, since you may not read all"));
        })
    }
}

pub(crate) fn fetch_in<T: DeserializeOwned>(client: &ApiClient, namespace: &str, report: &str) -> anyhow::Result<T> {
    parse_report(get(client, Some(namespace), report)?, Some(namespace))
}

fn get(client: &ApiClient, scope: Option<&str>, report: &str) -> anyhow::Result<(StatusCode, Vec<u8>)> {
    client.exchange(http::Request::get(aggregated::path(scope, report)), Vec::new())
}

pub(crate) fn parse_report<T: DeserializeOwned>(
    (code, body): (StatusCode, Vec<u8>),
    scope: Option<&str>,
) -> anyhow::Result<T> {
    let message = || serde_json::from_slice::<kube::core::Status>(&body).ok().map(|status| escape(&status.message));
    let place = || scope.map_or("the whole cluster".to_owned(), |name| format!("namespace {}", escape(name)));
    match code {
        _ if code.is_success() => serde_json::from_slice(&body)
            .context("cannot read Berth's answer; does the controller run another release?"),
        StatusCode::FORBIDDEN => {
            let other_scope = if scope.is_some() { "another" } else { "your" };
            bail!(
                "you may not read the reports of {}; name {other_scope} namespace with -n, or ask for kueue-batch-user-role",
                place()
            )
        }
        StatusCode::NOT_FOUND => {
            bail!(
                "the cluster does not serve {}/{}; apply the output of berth manifests",
                aggregated::GROUP,
                aggregated::VERSION
            )
        }
        _ => match message() {
            Some(message) if code == StatusCode::BAD_REQUEST => bail!(BadRequest(message)),
            Some(message) if code.is_client_error() || message.starts_with("Berth") => bail!(message),
            _ => bail!(BerthUnreachable(format!(
                "Berth does not answer ({code}); is it running, with VisibilityOnDemand on?"
            ))),
        },
    }
}
