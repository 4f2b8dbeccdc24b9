//! SIGTERM and SIGINT. As PID 1 of a container, Berth receives only the signals that it has a handler for.

use tokio::signal::unix::{Signal, SignalKind, signal};

pub(super) struct Signals([Signal; 2]);

impl Signals {
    pub(super) fn listen() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub(super) async fn received(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
