//! The answers that come from the history: from the pages in the cluster, and from the database if there is one.

use berth_report::answers::{History, HistoryQuery, Selection, UserFilter, Why};
use http::StatusCode;

use super::Server;
use crate::query::history;
use crate::server::error::ApiError;

const DATABASE_IS_DOWN: &str =
    "The history's database does not answer, so older runs may be missing; berth doctor tells more";

impl Server {
    /// `visible` is the only namespace whose jobs the answer may name.
    pub(super) async fn history(&self, selection: Selection, visible: Option<String>) -> Result<History, ApiError> {
        selection.query.check().map_err(|why| ApiError::new(StatusCode::BAD_REQUEST, why))?;
        let asked = selection.clone();
        let recent = self.slow_limiter.run(
            &self.queries,
            move |view| (history::snapshot(view, &asked), asked),
            |(snapshot, asked)| snapshot.search(&asked),
        );
        let mut found = recent.await?;
        let mut warning = None;
        match self.database.select(&selection).await {
            Ok(Some(older)) => {
                found.runs.extend(older);
                found.kept_since = None;
            }
            Ok(None) => {}
            Err(_) => warning = Some(DATABASE_IS_DOWN.to_owned()),
        }
        let answer = selection.answer(found.runs, visible.as_deref(), &found.prices, found.at);
        Ok(History { kept_since: found.kept_since, warning, ..answer })
    }

    /// For a job that no longer exists. None if the history does not have it either.
    pub(super) async fn why_from_history(&self, namespace: String, job: &str, visible: Option<String>) -> Option<Why> {
        let query = HistoryQuery { job: Some(job.to_owned()), ..HistoryQuery::default() };
        let found = self.history(Selection::new(query, Some(namespace), UserFilter::default()), visible).await.ok()?;
        Why::from_history(&found.runs, found.at)
    }
}
