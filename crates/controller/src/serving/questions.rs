//! Carries questions to the thread that owns the state, without letting them crowd out its decisions.

use std::time::{Duration, Instant};

use http::StatusCode;
use tokio::sync::{mpsc, oneshot};

use super::refusal::Refusal;
use crate::state::State;

const BACKLOG: usize = 64;
const PATIENCE: Duration = Duration::from_secs(20);
/// After an answer, the thread is left alone for this many times as long as that took.
const REST: u32 = 4;

type Question = Box<dyn FnOnce(&State) + Send>;

#[derive(Clone)]
pub(crate) struct Questions(mpsc::Sender<Question>);

pub(crate) struct Inbox {
    received: mpsc::Receiver<Question>,
    taken: Option<Question>,
    rests_until: Instant,
}

pub(crate) fn channel() -> (Questions, Inbox) {
    let (sender, received) = mpsc::channel(BACKLOG);
    (Questions(sender), Inbox { received, taken: None, rests_until: Instant::now() })
}

impl Questions {
    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&State) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let (reply, answer) = oneshot::channel();
        let asked = self.0.try_send(Box::new(move |state| {
            if !reply.is_closed() && state.is_informed() {
                drop(reply.send(question(state)));
            }
        }));
        let unavailable = |why| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, why);
        asked.map_err(|_| {
            Refusal::new(StatusCode::TOO_MANY_REQUESTS, "Berth has too many questions to answer; try again")
        })?;
        let answer =
            tokio::time::timeout(PATIENCE, answer).await.map_err(|_| unavailable("Berth is busy; try again"))?;
        answer.map_err(|_| unavailable("Berth is still reading the cluster; try again"))
    }
}

impl Inbox {
    /// Resolves when there is a question to answer.
    pub(crate) async fn arrival(&mut self) {
        if self.rests_until > Instant::now() {
            tokio::time::sleep_until(self.rests_until.into()).await;
        }
        self.taken = self.received.recv().await;
        if self.taken.is_none() {
            std::future::pending().await
        }
    }

    pub(crate) fn answer(&mut self, state: &State) {
        let started = Instant::now();
        // Under load the loop never gets to wait for an arrival.
        let waiting = || (self.rests_until <= started).then(|| self.received.try_recv().ok()).flatten();
        if let Some(question) = self.taken.take().or_else(waiting) {
            question(state);
            self.rests_until = Instant::now() + started.elapsed() * REST;
        }
    }
}
