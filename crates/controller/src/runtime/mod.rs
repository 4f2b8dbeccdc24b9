//! The process: one thread decides and writes, another serves the webhooks and probes and keeps the lease.

mod api_services;
mod batching;
mod driver;
mod front;
mod installer;
mod probes;
mod rights;
pub(crate) mod send;
mod servers;
mod shadowing;
mod signals;
mod throttle;
mod watch;

use std::path::Path;

use berth_api::config::Settings;
use tokio::runtime::Builder;

use self::batching::Batching;
use self::driver::Driver;
use self::front::Front;
pub use self::installer::{install, wait_for_signal};
pub use self::shadowing::shadow;
pub(crate) use self::watch::Watches;
use crate::openshift::Verbosity;
use crate::platform::certificates::CertificateError;
use crate::platform::client::{self, ConnectError};
use crate::platform::https::HttpsError;
use crate::platform::lease::LeaseError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start: {0}")]
    Start(#[from] std::io::Error),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Certificate(#[from] CertificateError),
    #[error(transparent)]
    Serve(#[from] HttpsError),
    #[error(transparent)]
    Lease(#[from] LeaseError),
    #[error("the lease was lost, so another replica may lead; stopping")]
    Deposed,
    #[error("the server for webhooks, probes, metrics or aggregated APIs has stopped")]
    ServerStopped,
    #[error("cannot install Berth: {0}")]
    Install(String),
    #[error("cannot report a difference: {0}")]
    Report(std::io::Error),
}

/// Runs the controller until SIGTERM or SIGINT.
pub fn run(settings: Settings, kubeconfig: Option<&Path>, verbosity: Verbosity) -> Result<(), Error> {
    let serving = Builder::new_multi_thread().worker_threads(1).thread_name("front").enable_all().build()?;
    let batching = Batching::default();
    let deciding = Builder::new_current_thread().on_thread_park(batching.napper()).enable_all().build()?;
    let (questions, inbox) = crate::serving::channel();
    // Each thread has connections of its own, so that a busy scheduler delays no webhook and no renewal.
    let front = serving
        .block_on(async { Front::start((settings, verbosity), client::connect(kubeconfig).await?, questions).await })?;
    let Some(mut front) = front else { return Ok(()) };
    let outcome = deciding.block_on(async {
        Driver::new(client::connect(kubeconfig).await?, &front, batching).run(&mut front, inbox).await
    });
    drop(deciding);
    serving.block_on(front.stop(outcome.as_ref().is_ok_and(|is_settled| *is_settled)));
    outcome.map(|_| ())
}
