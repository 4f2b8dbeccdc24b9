//! How a command puts its question to a running Berth.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use berth_api::{answers, names};
use berth_controller::platform::client::{connect_as, describe};
use http::StatusCode;
use kube::Client;
use serde::de::DeserializeOwned;

use crate::output::plain;

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct Options {
    /// Only this namespace [default: all, or the context's own if your rights end there]
    #[arg(short, long, value_parser = |name: &str| names::dns_label(name).map(|()| name.to_owned()))]
    namespace: Option<String>,
    /// All namespaces, or else fail
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// How to reach the cluster [default: $KUBECONFIG or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    #[arg(skip)]
    has_warned: Cell<bool>,
}

impl Options {
    /// `report` is the name of one, with its query.
    pub(crate) fn ask<T: DeserializeOwned>(&self, report: &str) -> anyhow::Result<T> {
        let asking = async {
            let client = connect_as(self.kubeconfig.as_deref(), self.context.as_deref()).await?;
            let mut scope = self.namespace.as_deref();
            let mut answer = get(&client, scope, report).await?;
            if answer.0 == StatusCode::FORBIDDEN && scope.is_none() && !self.all_namespaces {
                scope = Some(client.default_namespace());
                answer = get(&client, scope, report).await?;
                if answer.0.is_success() && !self.has_warned.replace(true) {
                    eprintln!(
                        "berth: only namespace {} is shown, since you may not read all",
                        plain(client.default_namespace())
                    );
                }
            }
            understand(answer, scope)
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            tokio::time::timeout(TIMEOUT, asking).await.map_err(|_| anyhow!("the cluster does not answer"))?
        })
    }
}

async fn get(client: &Client, scope: Option<&str>, report: &str) -> anyhow::Result<(StatusCode, Vec<u8>)> {
    let request = http::Request::get(answers::path(scope, report)).body(Vec::new().into())?;
    let unreachable = |error| anyhow!("cannot reach the cluster: {}", plain(&describe(&error)));
    let (head, body) = client.send(request).await.map_err(unreachable)?.into_parts();
    Ok((head.status, body.collect_bytes().await.map_err(unreachable)?.into()))
}

fn understand<T: DeserializeOwned>((code, body): (StatusCode, Vec<u8>), scope: Option<&str>) -> anyhow::Result<T> {
    let message = || serde_json::from_slice::<kube::core::Status>(&body).ok().map(|status| plain(&status.message));
    let place = || scope.map_or("the whole cluster".to_owned(), |name| format!("namespace {}", plain(name)));
    match code {
        _ if code.is_success() => {
            serde_json::from_slice(&body).context("cannot read Berth's answer; is it of another release?")
        }
        StatusCode::UNAUTHORIZED => bail!("the cluster does not accept your credentials; log in again"),
        StatusCode::FORBIDDEN => {
            bail!(
                "you may not read the reports of {}; name your namespace with -n, or ask for kueue-batch-user-role",
                place()
            )
        }
        StatusCode::NOT_FOUND => {
            bail!(
                "the cluster does not serve {}/{}; apply the output of berth manifests",
                answers::GROUP,
                answers::VERSION
            )
        }
        _ => {
            bail!(message().unwrap_or_else(|| format!(
                "Berth does not answer ({code}); is it running, with VisibilityOnDemand on?"
            )))
        }
    }
}
