//! How a command puts its question to a running Berth.

use std::sync::{Once, OnceLock};

use anyhow::{Context, bail};
use berth_api::answers;
use http::StatusCode;
use serde::de::DeserializeOwned;

use crate::connection::Connection;
use crate::output::plain;
use crate::session::Session;

static NARROWED: Once = Once::new();

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct Options {
    /// All namespaces, or else fail [default: all, or the context's own if your rights end there]
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    #[command(flatten)]
    pub(crate) connection: Connection,
    #[arg(skip)]
    session: OnceLock<Session>,
}

impl Options {
    /// Opened at the first use.
    pub(crate) fn session(&self) -> anyhow::Result<&Session> {
        match self.session.get() {
            Some(session) => Ok(session),
            None => self.connection.open().map(|session| self.session.get_or_init(|| session)),
        }
    }

    /// `report` is the name of one, with its query.
    pub(crate) fn ask<T: DeserializeOwned>(&self, report: &str) -> anyhow::Result<T> {
        let session = self.session()?;
        let get = |scope| session.exchange(http::Request::get(answers::path(scope, report)), Vec::new());
        let mut scope = self.connection.namespace.as_deref();
        let mut answer = get(scope)?;
        if answer.0 == StatusCode::FORBIDDEN && scope.is_none() && !self.all_namespaces {
            let own = session.namespace();
            scope = Some(own);
            answer = get(scope)?;
            if answer.0.is_success() {
                NARROWED.call_once(|| eprintln!("berth: only namespace {own} is shown, since you may not read all"));
            }
        }
        understand(answer, scope)
    }
}

fn understand<T: DeserializeOwned>((code, body): (StatusCode, Vec<u8>), scope: Option<&str>) -> anyhow::Result<T> {
    let message = || serde_json::from_slice::<kube::core::Status>(&body).ok().map(|status| plain(&status.message));
    let place = || scope.map_or("the whole cluster".to_owned(), |name| format!("namespace {}", plain(name)));
    match code {
        _ if code.is_success() => {
            serde_json::from_slice(&body).context("cannot read Berth's answer; is it of another release?")
        }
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
