//! Answers with the line and its estimates, which are worked out away from the thread that decides.

use std::sync::Arc;
use std::time::Duration;

use berth_api::answers::{Line, LineQuery};
use http::StatusCode;
use tokio::sync::Mutex;

use super::questions::Questions;
use super::refusal::Refusal;

/// For each forecast.
const TIME_TO_THINK: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(15);

/// Lets one question at a time have a copy of the engine and a processor.
#[derive(Default)]
pub(super) struct Forecaster(Arc<Mutex<()>>);

impl Forecaster {
    pub(super) async fn line(
        &self,
        questions: &Questions,
        scope: Option<String>,
        query: LineQuery,
    ) -> Result<Line, Refusal> {
        let busy =
            |_| Refusal::new(StatusCode::TOO_MANY_REQUESTS, "Berth has too many estimates to work out; try again");
        let turn = tokio::time::timeout(PATIENCE, self.0.clone().lock_owned()).await.map_err(busy)?;
        let place = scope.as_ref().map(|name| format!(" that namespace {name} can use")).unwrap_or_default();
        let name = query.queue.as_deref().unwrap_or_default();
        let unknown = format!("there is no ClusterQueue or LocalQueue {name:?}{place}; berth queue lists them");
        let sketch = questions.ask({
            let scope = scope.clone();
            move |state| state.sketch(scope.as_deref(), &query)
        });
        let sketch = sketch.await?.ok_or_else(|| Refusal::new(StatusCode::BAD_REQUEST, unknown))?;
        // The turn ends with the work, even if the asker has hung up.
        let (estimated, _) = tokio::task::spawn_blocking(move || (sketch.estimate(TIME_TO_THINK), drop(turn)))
            .await
            .map_err(|_| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "Berth could not work out the estimates"))?;
        questions.ask(move |state| state.name_awaited(scope.as_deref(), estimated)).await
    }
}
