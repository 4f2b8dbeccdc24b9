//! The process. The scheduler's thread watches, decides and writes. A second thread runs the servers and renews the
//! lease.

mod api_services;
mod batching;
pub mod certificates;
mod device_thread;
pub(crate) mod driver;
mod event_loop;
mod installer;
pub mod lease;
mod manager;
mod permissions;
mod shadowing;
mod signals;
mod throttle;

use std::path::Path;

use berth_api::config::Settings;
use tokio::runtime::Builder;

use self::batching::Batching;
use self::certificates::CertificateError;
pub use self::installer::{install, wait_for_signal};
use self::lease::LeaseError;
use self::manager::Manager;
pub use self::shadowing::shadow;
use crate::client::{self, ConnectError};
use crate::database::Database;
use crate::openshift::Verbosity;
use crate::server::https::HttpsError;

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
    #[error("the thread that evaluates the selectors of devices has stopped")]
    DeviceThreadStopped,
    #[error("cannot install Berth: {0}")]
    Install(String),
    #[error("cannot report a difference: {0}")]
    Report(std::io::Error),
}

/// Runs the controller until SIGTERM or SIGINT. `database_url` is the file that names the history's database, if it exists.
pub fn run(
    settings: Settings,
    kubeconfig: Option<&Path>,
    database_url: &Path,
    verbosity: Verbosity,
) -> Result<(), Error> {
    let serving = Builder::new_multi_thread().worker_threads(1).thread_name("server").enable_all().build()?;
    let batching = Batching::default();
    let scheduling = Builder::new_current_thread().on_thread_park(batching.park_hook()).enable_all().build()?;
    let (queries, query_receiver) = crate::server::queries::channel();
    // Each thread has its own connections, so that a busy scheduler delays neither webhooks nor lease renewals.
    let manager = serving.block_on(async {
        Manager::start(settings, verbosity, client::connect(kubeconfig).await?, (queries, Database::new(database_url)))
            .await
    })?;
    let Some(mut manager) = manager else { return Ok(()) };
    let outcome = scheduling.block_on(async {
        event_loop::run(client::connect(kubeconfig).await?, &mut manager, query_receiver, batching).await
    });
    drop(scheduling);
    serving.block_on(manager.stop(outcome.as_ref().is_ok_and(|has_no_write_in_flight| *has_no_write_in_flight)));
    outcome.map(|_| ())
}
