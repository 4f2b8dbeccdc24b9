//! The optional PostgreSQL database, which keeps every run. It is used on the servers' thread, so no decision waits for it.
//!
//! Every replica copies the pages that the cluster holds, and a run that the database has is skipped. So nothing has to
//! be remembered across a restart or an outage: all the pages are copied again.

mod connection;
mod select;

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use berth_api::finding::{Check, Finding};
use berth_model::history::{HistoryPage, Run};
use berth_report::answers::Selection;
use tokio::sync::{Semaphore, watch};
use tokio_postgres::Client;
use tokio_postgres::types::ToSql;

const VERSION: i32 = 1;
const TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_secs(3);
/// An idle connection is tested at this interval.
const CHECK_INTERVAL: Duration = Duration::from_secs(10);
const MAX_QUERIES: usize = 4;

/// The pages that the cluster holds, oldest first.
#[derive(Default)]
pub(crate) struct Pages {
    pub(crate) version: u64,
    pub(crate) pages: Vec<Arc<HistoryPage>>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    Settings(String),
    #[error("{}{}", .0, std::error::Error::source(.0).map(|cause| format!(": {cause}")).unwrap_or_default())]
    Postgres(#[from] tokio_postgres::Error),
    #[error("it has not answered within {} seconds", TIMEOUT.as_secs())]
    Timeout(#[from] tokio::time::error::Elapsed),
    #[error("its tables have version {0}, and this release writes version {VERSION}")]
    Version(i32),
}

#[derive(Clone)]
pub(crate) struct Database(Arc<Shared>);

struct Shared {
    url_file: Box<Path>,
    queries: Semaphore,
    /// Why runs cannot be copied, if they cannot.
    failure: Mutex<Option<String>>,
}

async fn in_time<T, E: Into<Error>>(work: impl Future<Output = Result<T, E>>) -> Result<T, Error> {
    tokio::time::timeout(TIMEOUT, work).await?.map_err(Into::into)
}

/// Creates the tables, unless they exist. Returns whether they are new.
async fn prepare(client: &Client) -> Result<bool, Error> {
    let are_new = client.query_one("SELECT to_regclass('berth_schema') IS NULL", &[]).await?.try_get(0)?;
    if are_new {
        client.batch_execute(include_str!("schema.sql")).await?;
    }
    match client.query_one("SELECT coalesce(max(version), 0) FROM berth_schema", &[]).await?.try_get(0)? {
        VERSION => Ok(are_new),
        other => Err(Error::Version(other)),
    }
}

async fn insert(client: &Client, runs: &[Run]) -> Result<u64, Error> {
    in_time(client.execute(include_str!("insert.sql"), &[&serde_json::json!(runs).to_string()])).await
}

/// Whether the database refuses a value, as opposed to failing.
fn is_bad_data(error: &Error) -> bool {
    matches!(error, Error::Postgres(error) if error.code().is_some_and(|state| ["22", "54"].iter().any(|class| state.code().starts_with(class))))
}

async fn insert_page(client: &Client, page: &HistoryPage) -> Result<(), Error> {
    let runs = page.runs_with(&[]);
    match insert(client, &runs).await {
        Err(error) if is_bad_data(&error) => {}
        outcome => return outcome.map(drop),
    }
    for run in runs.chunks(1) {
        match insert(client, run).await {
            Err(error) if is_bad_data(&error) => tracing::warn!(%error, "The history's database refuses a run"),
            outcome => _ = outcome?,
        }
    }
    Ok(())
}

impl Database {
    pub(crate) fn new(url_file: &Path) -> Self {
        Self(Arc::new(Shared {
            url_file: url_file.into(),
            queries: Semaphore::new(MAX_QUERIES),
            failure: Mutex::default(),
        }))
    }

    /// Copies each page that is new or has changed, for as long as the process runs.
    pub(crate) async fn copy(self, mut pages: watch::Receiver<Pages>) {
        loop {
            let failure = match in_time(connection::connect(&self.0.url_file)).await {
                Ok(Some((client, url))) => self.copy_through((&client, &url), &mut pages).await.err(),
                outcome => outcome.err(),
            };
            self.set_failure(failure.map(|error| error.to_string()));
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }

    /// Returns when the file no longer has this URL.
    async fn copy_through(
        &self,
        (client, url): (&Client, &str),
        pages: &mut watch::Receiver<Pages>,
    ) -> Result<(), Error> {
        let mut copied = Vec::new();
        while connection::read_url(&self.0.url_file).await?.as_deref() == Some(url) {
            if in_time(prepare(client)).await? {
                copied.clear();
            }
            let present = pages.borrow_and_update().pages.clone();
            for page in present.iter().filter(|page| !copied.iter().any(|old| Arc::ptr_eq(old, page))) {
                insert_page(client, page).await?;
            }
            copied = present;
            self.set_failure(None);
            tokio::select! {
            Ok(()) = pages.changed() => {}
            () = tokio::time::sleep(CHECK_INTERVAL) => {} }
        }
        Ok(())
    }

    fn set_failure(&self, failure: Option<String>) {
        let mut known = self.0.failure.lock().unwrap_or_else(PoisonError::into_inner);
        match &failure {
            _ if *known == failure => {}
            Some(error) => tracing::warn!(error, "Cannot copy the history to its database; trying again"),
            None => tracing::info!("The history's database no longer fails"),
        }
        *known = failure;
    }

    /// Every user may read it, so the cause is only in the log.
    pub(crate) fn finding(&self) -> Option<Finding> {
        self.0.failure.lock().unwrap_or_else(PoisonError::into_inner).as_ref().map(|_| {
            let fix = "see the controller's log for the cause; the cluster keeps only recent runs meanwhile";
            Check::Controller.warning("Runs cannot be copied to the history's database", fix)
        })
    }

    /// One run more than the query's limit, if there are so many. None if there is no database.
    pub(crate) async fn select(&self, selection: &Selection) -> Result<Option<Vec<Run>>, Error> {
        let selecting = async {
            let _turn = self.0.queries.acquire().await;
            let Some((client, _)) = connection::connect(&self.0.url_file).await? else { return Ok(None) };
            client.batch_execute(&format!("SET statement_timeout = {}", TIMEOUT.as_millis())).await?;
            let (statement, values) = select::statement(selection);
            let rows = client
                .query(&statement, &Vec::from_iter(values.iter().map(|value| value as &(dyn ToSql + Sync))))
                .await?;
            Ok::<_, Error>(Some(
                rows.iter().filter_map(|row| serde_json::from_str(row.try_get(0).ok()?).ok()).collect(),
            ))
        };
        in_time(selecting).await.inspect_err(|error| tracing::warn!(%error, "Cannot read the history's database"))
    }
}
