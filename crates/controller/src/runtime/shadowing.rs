//! The process in shadow mode: watches in, differences out. It listens on no port and takes no lease.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use berth_api::config::Settings;
use berth_report::answers::Difference;
use jiff::Timestamp;
use tokio::runtime::Builder;
use tokio::time::{Instant, interval_at, sleep};

use super::Error;
use super::device_thread::DeviceThread;
use super::signals::Signals;
use crate::client;
use crate::client::watch::Watches;
use crate::shadow::{Compared, Shadow, complete_view};

const MAX_SLEEP: Duration = Duration::from_millis(250);
const LOG_PERIOD: Duration = Duration::from_secs(600);

/// Runs until SIGTERM or SIGINT, or until `report` fails.
pub fn shadow(
    settings: Settings,
    kubeconfig: Option<&Path>,
    mut report: impl FnMut(&Difference) -> std::io::Result<()>,
) -> Result<(), Error> {
    Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut signals = Signals::listen()?;
        let mut watches = Watches::start(&client::connect(kubeconfig).await?, &settings);
        let mut shadow = Shadow::new(Arc::new(settings), Timestamp::now());
        let (mut observations, mut has_caught_up, mut differences) = (Vec::new(), false, 0);
        let mut logging = interval_at(Instant::now() + LOG_PERIOD, LOG_PERIOD);
        let mut device_thread = DeviceThread::default();
        loop {
            for difference in shadow.advance(Timestamp::now()) {
                differences += 1;
                report(&difference).map_err(Error::Report)?;
            }
            watches.set_on_demand(&shadow.controller.demanded());
            device_thread.start(&mut shadow.controller)?;
            if !has_caught_up && complete_view(&shadow.controller).is_some() {
                has_caught_up = true;
                tracing::info!("Shadowing, and caught up with the cluster");
            }
            tokio::select! {
                () = signals.received() => break,
                _ = logging.tick() => log(shadow.compared, differences),
                () = watches.receive(&mut observations) => {}
                result = device_thread.result() => shadow.controller.finish_device_work(result?),
                () = sleep(MAX_SLEEP) => {}
            }
            let now = Timestamp::now();
            observations.drain(..).for_each(|(kind, observation)| shadow.observe(kind, observation, now));
        }
        log(shadow.compared, differences);
        Ok(())
    })
}

fn log(Compared { admissions, preemptions }: Compared, differences: u64) {
    tracing::info!(admissions, preemptions, differences, "Compared so far");
}
