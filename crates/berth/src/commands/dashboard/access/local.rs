//! The dashboard on a user's own machine, with the credentials of that user's kubeconfig.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use berth_report::answers::Top;
use http::header::HOST;
use http::uri::Authority;
use http::{HeaderMap, StatusCode, Uri, request};

use super::teams::{Teams, TeamsCache};
use super::{Token, Visitor};
use crate::cluster::client::ApiClient;
use crate::cluster::connection::Connection;
use crate::cluster::reports::ReportClient;
use crate::commands::dashboard::failure::{Answer, Failure};

/// The kubeconfig is read again no more often than this, since that may run a credential plugin.
const REOPEN_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) struct Local {
    pub(super) token: Token,
    connection: Connection,
    needs_all_namespaces: bool,
    /// With the time at which the kubeconfig was last read.
    client: Mutex<(Arc<ApiClient>, Instant)>,
    teams: TeamsCache<()>,
}

impl Local {
    /// Fails if the user cannot read Berth's reports.
    pub(super) fn start(reports: ReportClient) -> anyhow::Result<Self> {
        reports.fetch::<Top>("top")?;
        let client = Mutex::new((Arc::new(reports.connection.open()?), Instant::now()));
        let (needs_all_namespaces, connection) = (reports.all_namespaces, reports.connection);
        Ok(Self { token: Token::random()?, connection, needs_all_namespaces, client, teams: TeamsCache::new() })
    }

    /// The check of the host stops DNS rebinding: a foreign site whose name resolves to this machine sends that name.
    pub(super) fn admit(&self, uri: &Uri, headers: &HeaderMap) -> Result<(), &'static str> {
        let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let is_own = |host: Authority| {
            ["127.0.0.1", "localhost", "[::1]"].iter().any(|name| host.host().eq_ignore_ascii_case(name))
        };
        if !host.is_some_and(is_own) {
            return Err("The dashboard answers only as localhost or 127.0.0.1.\n");
        }
        if !self.token.is_in(uri) {
            return Err(
                "The dashboard needs its token. Open the address that berth dashboard printed when it started.\n",
            );
        }
        Ok(())
    }

    pub(super) fn teams(&self) -> Answer<Teams> {
        if let Some(namespace) = &self.connection.namespace {
            return Ok(Teams::only([namespace.clone()]));
        }
        let of_context = || match self.needs_all_namespaces {
            true => Err(Failure::Forbidden("You may no longer see the whole cluster.".to_owned())),
            false => Ok(Teams::only([self.client().namespace().to_owned()])),
        };
        self.teams.get_or(&(), || Teams::all_or(&Visitor::Owner(self), of_context))
    }

    fn client(&self) -> Arc<ApiClient> {
        self.client.lock().unwrap_or_else(PoisonError::into_inner).0.clone()
    }

    /// If the request fails, the user may have logged in again since, so it is repeated with the kubeconfig as it is
    /// now. An expired client certificate can fail the handshake, so this is not limited to the status 401.
    pub(super) fn exchange(
        &self,
        scope: Option<&str>,
        request: impl Fn() -> request::Builder,
    ) -> Answer<(StatusCode, Vec<u8>)> {
        if let Some(only) = self.connection.namespace.as_deref().filter(|only| scope != Some(only)) {
            return Err(Failure::Forbidden(format!("This dashboard was started for the namespace {only} alone.")));
        }
        match self.client().exchange(request(), Vec::new()) {
            Err(_) if let Some(renewed) = self.reopen()? => Ok(renewed.exchange(request(), Vec::new())?),
            answer => Ok(answer?),
        }
    }

    /// None if the kubeconfig was read a moment ago, or cannot be used.
    fn reopen(&self) -> Answer<Option<Arc<ApiClient>>> {
        let mut current = self.client.lock().unwrap_or_else(PoisonError::into_inner);
        let (client, read_at) = &mut *current;
        if read_at.elapsed() < REOPEN_INTERVAL {
            return Ok(None);
        }
        let renewed = self.connection.open();
        *read_at = Instant::now();
        let Ok(renewed) = renewed else { return Ok(None) };
        if renewed.server() != client.server() {
            return Err(Failure::Unavailable(format!(
                "This dashboard shows the cluster at {}, but your kubeconfig now points to {}. Switch back, or start \
                 the dashboard again.",
                client.server(),
                renewed.server()
            )));
        }
        *client = Arc::new(renewed);
        Ok(Some(client.clone()))
    }
}
