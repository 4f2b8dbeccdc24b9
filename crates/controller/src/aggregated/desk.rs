//! Where an answer is worked out from copies, away from the thread that decides.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use tokio::sync::Mutex;

use crate::serving::{Questions, Refusal};
use crate::state::State;

const PATIENCE: Duration = Duration::from_secs(15);
/// While admissions are being stored, the desk stays empty for this many times as long as it was in use.
const REST: u32 = 4;
const LONGEST_REST: Duration = Duration::from_secs(4);

/// Lets one question at a time have its copies and a processor. It holds the end of its rest.
pub(super) struct Desk(Arc<Mutex<Instant>>);

impl Default for Desk {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }
}

impl Desk {
    pub(super) async fn work<Copies: Send + 'static, T: Send + 'static>(
        &self,
        questions: &Questions,
        copy: impl FnOnce(&State) -> Copies + Send + 'static,
        work: impl FnOnce(Copies) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let busy = |_| Refusal::new(StatusCode::TOO_MANY_REQUESTS, "Berth has too many answers to work out; try again");
        let mut turn = tokio::time::timeout(PATIENCE, self.0.clone().lock_owned()).await.map_err(busy)?;
        tokio::time::sleep_until((*turn).into()).await;
        let started = Instant::now();
        let (copies, is_busy) = questions.ask(move |state| (copy(state), state.has_urgent_work())).await?;
        // The turn ends with the work, even if the asker has hung up.
        let working = tokio::task::spawn_blocking(move || {
            let answer = work(copies);
            *turn = Instant::now() + if is_busy { LONGEST_REST.min(started.elapsed() * REST) } else { Duration::ZERO };
            answer
        });
        working
            .await
            .map_err(|_| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "Berth could not work out the answer"))
    }
}
