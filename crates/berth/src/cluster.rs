//! How a command puts its question to a running Berth.

use std::sync::{Once, OnceLock};

use anyhow::{Context, bail};
use berth_api::answers;
use http::StatusCode;
use serde::de::DeserializeOwned;

use crate::connection::Connection;
use crate::output::plain;
use crate::session::Session;

/// Berth is installed, but the API server cannot reach it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Silence(String);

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
        let scope = self.connection.namespace.as_deref();
        let answer = get(session, scope, report)?;
        if answer.0 != StatusCode::FORBIDDEN || scope.is_some() || self.all_namespaces {
            return understand(answer, scope);
        }
        let own = session.namespace();
        ask_in(session, own, report).inspect(|_| {
            NARROWED.call_once(|| eprintln!("berth: only namespace {own} is shown, since you may not read all"));
        })
    }
}

pub(crate) fn ask_in<T: DeserializeOwned>(session: &Session, namespace: &str, report: &str) -> anyhow::Result<T> {
    understand(get(session, Some(namespace), report)?, Some(namespace))
}

fn get(session: &Session, scope: Option<&str>, report: &str) -> anyhow::Result<(StatusCode, Vec<u8>)> {
    session.exchange(http::Request::get(answers::path(scope, report)), Vec::new())
}

pub(crate) fn understand<T: DeserializeOwned>(
    (code, body): (StatusCode, Vec<u8>),
    scope: Option<&str>,
) -> anyhow::Result<T> {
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
        _ => match message() {
            Some(message) if code.is_client_error() || message.starts_with("Berth") => bail!(message),
            _ => bail!(Silence(format!("Berth does not answer ({code}); is it running, with VisibilityOnDemand on?"))),
        },
    }
}
